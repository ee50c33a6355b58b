"""What a rank can get back from a replica."""

from __future__ import annotations

import itertools
import pickle
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from stepwatch.torch._guard import plain, private, stateful, tensors, trees
from stepwatch.torch._guard.trees import Key

# Shape, strides, type, kind of device, and whether it is part of a DTensor.
Slot: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], torch.dtype, str, bool]
_flat = itertools.chain.from_iterable


def _slot_of(tensor: torch.Tensor) -> Slot:
    part = tensors.local(tensor)
    return (
        tuple(part.shape),
        part.stride(),
        part.dtype,
        part.device.type,
        tensors.is_sharded(tensor),
    )


def _parts_of(tree: dict[str, Any]) -> dict[Key, torch.Tensor]:
    return {key: tensors.local(tensor) for key, tensor in trees.tensors_in(tree).items()}


def _describe(tree: dict[str, Any], *, with_tensors: bool) -> dict[str, Any]:
    def change(_: Key, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        return tensors.local(leaf) if with_tensors else None

    slots = {key: _slot_of(tensor) for key, tensor in trees.tensors_in(tree).items()}
    return {"state": trees.map_leaves(tree, change), "slots": slots}


class SharedState:
    """What only an update changes, and so is the same on all replicas; and the buffers."""

    def __init__(
        self,
        model: torch.nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
        things: Mapping[str, object],
        own_things: Mapping[str, object],
    ) -> None:
        self.parameters = dict(model.named_parameters())
        self._buffers = private.Buffers(model)
        listed = set(map(id, own_things.values()))
        # The other buffers are in each rank's snapshot.
        self._common_buffers = {
            name for name in self._buffers.caches if id(self._buffers.by_name()[name]) not in listed
        }
        self._optimizers = optimizers
        self._things = stateful.check_kinds(things)
        self._is_on_host = any(one.is_cpu for one in self.parameters.values())
        self._addresses: list[int] = []
        self._ranges: list[tuple[int, int]] = []
        known = set(self.parameters.values())
        for number in range(len(optimizers)):
            for place, parameter in enumerate(self._trained_by(number)):
                if parameter not in known:
                    self.parameters[f"(optimizer {number}, parameter {place})"] = parameter
        # An average of the model holds the statistics of its own rank's BatchNorm.
        self._uncompared = {
            ("others", name, buffer)
            for name, thing in things.items()
            if isinstance(thing, torch.nn.Module)
            for buffer, _ in thing.named_buffers()
        }
        self.check_is_plain()
        # Such as a mask, or the lowest loss so far.
        self._may_be_infinite = {("buffers", name) for name in self._buffers.transient} | {
            key
            for key, part in self.parts().items()
            if not self._is_trained(key) and not tensors.is_finite(part)
        }

    def check_is_plain(self) -> None:
        """Raise if a peer or a restart could not read it."""
        try:
            plain.dumps(self.describe(with_tensors=False))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise TypeError(f"the guard can neither copy nor save the state: {error}") from error

    def _trained_by(self, number: int) -> list[torch.nn.Parameter]:
        return [one for group in self._optimizers[number].param_groups for one in group["params"]]

    def _tree(self) -> dict[str, Any]:
        # Not by the optimizer's load_state_dict, which rounds its state to the parameters' type.
        optimizers = [
            {
                "state": [optimizer.state.get(one) for one in self._trained_by(number)],
                "groups": [group | {"params": None} for group in optimizer.param_groups],
            }
            for number, optimizer in enumerate(self._optimizers)
        ]
        return {
            "parameters": self.parameters,
            "buffers": self._buffers.by_name(),
            "optimizers": optimizers,
            "others": {name: stateful.state_of(thing) for name, thing in self._things.items()},
        }

    def _is_trained(self, key: Key) -> bool:
        if key[0] == "parameters":
            return bool(self.parameters[key[1]].requires_grad)
        return bool(key[0] == "optimizers" and key[2] == "state")

    def _names(self, keys: Iterable[Key]) -> list[str]:
        """Return what the user would call these leaves, which is the same on all replicas."""
        names = {one: name for name, one in self.parameters.items()}
        trained = [self._trained_by(number) for number in range(len(self._optimizers))]

        def name_of(key: Key) -> str:
            match key:
                case "optimizers", number, "state", place, *path:
                    owner = f"`{names.get(trained[number][place], place)}` in optimizer {number}"
                    return f"`{trees.dotted(path)}` of {owner}" if path else owner
                case "optimizers", number, "groups", group, *path:
                    return f"`{trees.dotted(path)}` of group {group} in optimizer {number}"
            return f"`{trees.dotted(key[1:])}`"

        return list(map(name_of, keys))

    def checksums(self, *, only_trained: bool = False, is_quick: bool = False) -> dict[str, int]:
        """Return one for each value that is copied or saved as if all replicas held it.

        The user's loop may set what is not trained, so that is only alike right after an update.
        """
        leaves = {
            key: leaf
            for key, leaf in trees.leaves_of(self._tree()).items()
            if key[0] != "buffers" or key[1] in self._common_buffers
            if key not in self._uncompared
            if not only_trained or self._is_trained(key)
        }
        values = (trees.checksum(leaf, is_quick=is_quick) for leaf in leaves.values())
        return dict(zip(self._names(leaves), values, strict=True))

    def weights_checksums(self) -> dict[str, int]:
        """Return a quick one for each parameter."""
        return {name: trees.checksum(one, is_quick=True) for name, one in self.parameters.items()}

    def shapes(self) -> int:
        """Return a number for the names, shapes and types of this rank's parameters."""
        parts = ((name, tensors.local(one)) for name, one in self.parameters.items())
        return zlib.crc32(repr([(name, one.shape, one.dtype) for name, one in parts]).encode())

    def has_optimizer_state(self) -> bool:
        """Tell whether an update has left any."""
        return any(any(optimizer.state.values()) for optimizer in self._optimizers)

    def expected_bytes(self) -> int:
        """Return its size. An optimizer that has no state yet is taken to need as much as Adam."""
        size = sum(part.nbytes for part in self.parts().values())
        # The inner of two optimizers comes later, and is the one with the state.
        for number, optimizer in enumerate(self._optimizers):
            trained = self._trained_by(number)
            later = range(number + 1, len(self._optimizers))
            is_outer = any(not set(trained).isdisjoint(self._trained_by(one)) for one in later)
            if not is_outer and not any(optimizer.state.values()):
                size += 2 * sum(tensors.local(one).nbytes for one in trained if one.requires_grad)
        return size

    def find_non_finite(self) -> str | None:
        """Name a tensor that has turned to NaN or infinity, if one has."""
        for key, part in self.parts().items():
            if key not in self._may_be_infinite and not tensors.is_finite(part):
                return self._names([key])[0]
        return None

    def parts(self) -> dict[Key, torch.Tensor]:
        """Return this rank's part of each tensor."""
        return _parts_of(self._tree())

    def split(self) -> tuple[dict[str, Any], list[torch.Tensor]]:
        """Return it with None for each tensor, and this rank's parts of those in their order."""
        parts: list[torch.Tensor] = []
        return trees.split(self._tree(), parts), list(map(tensors.held, parts))

    def host_ranges(self) -> list[tuple[int, int]]:
        """Return where the parameters, buffers and optimizer state are on the host."""
        if not self._is_on_host:
            return self._ranges
        states = (map(dict.values, optimizer.state.values()) for optimizer in self._optimizers)
        found = [*self.parameters.values(), *self._buffers.now(), *_flat(_flat(states))]
        # This runs in every step, and they seldom move.
        addresses = tensors.addresses_of(found)
        if addresses != self._addresses:
            parts = (tensors.local(one) for one in found if isinstance(one, torch.Tensor))
            self._ranges = [tensors.range_of(part) for part in parts if part.is_cpu]
            self._addresses = addresses
        return self._ranges

    def describe(self, *, with_tensors: bool) -> dict[str, Any]:
        """Return all of it, or all but the tensors' contents, for `make_room` and `adopt`."""
        return _describe(self._tree(), with_tensors=with_tensors)

    def offer(self) -> tuple[dict[str, Any], dict[Key, torch.Tensor]]:
        """Return a description without the tensors' contents, and the parts that hold those."""
        tree = self._tree()
        return _describe(tree, with_tensors=False), _parts_of(tree)

    def make_room(self, slots: Mapping[Key, Slot]) -> dict[Key, torch.Tensor]:
        """Return a tensor for each slot: the one that is there, where it fits."""
        own = trees.tensors_in(self._tree())
        ours, theirs = ({k[1] for k in keys if k[0] == "parameters"} for keys in (own, slots))
        if ours != theirs:
            raise ValueError(f"the parameter `{min(ours ^ theirs)}` is on one side only")
        room = {}
        for key, slot in slots.items():
            shape, strides, dtype, kind, is_sharded = slot
            if key in own and _slot_of(own[key]) == slot:
                room[key] = own[key]
            elif key[0] == "parameters":
                raise ValueError(f"the parameter `{key[1]}` is {slot}, not {_slot_of(own[key])}")
            elif not is_sharded:
                devices = (
                    one.device for one in self.parameters.values() if one.device.type == kind
                )
                device = next(devices, torch.device(kind))
                room[key] = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            elif key[0] == "optimizers":
                room[key] = torch.empty_like(self._trained_by(key[1])[key[3]], dtype=dtype)
            if key not in room or _slot_of(room[key]) != slot:
                raise ValueError(f"there is no place for {key}, which is {slot}")
        return room

    def adopt(self, state: dict[str, Any], room: Mapping[Key, torch.Tensor]) -> None:
        """Take over a described state, whose tensors have been copied into `room`."""
        tree = trees.map_leaves(state, room.get)
        for name in self._buffers.by_name():
            self._buffers.replace(name, tree["buffers"][name])
        # Format 1 lacks the optimizers within others, which come last.
        for number, saved in enumerate(tree["optimizers"]):
            optimizer = self._optimizers[number]
            optimizer.state.clear()
            pairs = zip(self._trained_by(number), saved["state"], strict=True)
            optimizer.state.update(pair for pair in pairs if pair[1] is not None)
            for group, settings in zip(optimizer.param_groups, saved["groups"], strict=True):
                group.update(settings, params=group["params"])
        for name, thing in self._things.items():
            stateful.put_back(thing, tree["others"][name])

    def load(self, described: dict[str, Any]) -> int:
        """Take over a state that was described with its tensors, and return their bytes."""
        room = self.make_room(described["slots"])
        for key, tensor in trees.tensors_in(described["state"]).items():
            tensors.local(room[key]).copy_(tensor)
        self.adopt(described["state"], room)
        return sum(tensors.local(one).nbytes for one in room.values())
