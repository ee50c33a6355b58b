"""What a rank must get back: from a replica, or from its own snapshot."""

from __future__ import annotations

import copy
import inspect
import math
import pickle
import random
import sys
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, TypeAlias

import torch

from stepwatch import _bindings
from stepwatch.torch import _devices
from stepwatch.torch._guard import private, tensors

Key: TypeAlias = tuple[Any, ...]
# Shape, strides, type, kind of device, and whether it is part of a DTensor.
Slot: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], torch.dtype, str, bool]
Snapshot: TypeAlias = dict[str, Any]

# Larger buffers that are not even saved with the model are caches, such as masks.
_LARGEST_VARYING_CACHE = 1 << 20


def _state_of(thing: Any) -> Any:
    if isinstance(thing, torch.optim.lr_scheduler.LRScheduler):
        # It lists all attributes, and functions among them are no state.
        return {name: one for name, one in thing.state_dict().items() if not inspect.isroutine(one)}
    if hasattr(thing, "state_dict"):
        return thing.state_dict()
    return thing.get_state() if isinstance(thing, torch.Generator) else thing


def _put_back(thing: Any, state: Any) -> None:
    if hasattr(thing, "state_dict"):
        thing.load_state_dict(state)
    elif isinstance(thing, torch.Generator):
        thing.set_state(state)
    elif isinstance(thing, torch.Tensor):
        thing.detach().copy_(state)
    elif isinstance(thing, list):
        thing[:] = state
    else:
        thing.clear()
        thing.update(state)


def _check_kinds(things: Mapping[str, object]) -> dict[str, Any]:
    for name, thing in things.items():
        kinds: Any = torch.Generator, torch.Tensor, list, MutableMapping
        if not hasattr(thing, "load_state_dict") and not isinstance(thing, kinds):
            raise TypeError(
                f"the guard cannot restore `{name}`, a {type(thing).__name__}: it takes tensors, "
                "generators, lists, dicts, and objects with state_dict and load_state_dict"
            )
    return dict(things)


def _map(tree: Any, change: Callable[[Key, Any], Any], key: Key = ()) -> Any:
    if isinstance(tree, dict):
        changed = copy.copy(tree)
        changed.update((name, _map(item, change, (*key, name))) for name, item in tree.items())
        return changed
    if type(tree) in (list, tuple):
        return type(tree)(_map(item, change, (*key, place)) for place, item in enumerate(tree))
    return change(key, tree)


def _tensors_in(tree: Any) -> dict[Key, torch.Tensor]:
    found: dict[Key, Any] = {}
    _map(tree, found.__setitem__)
    return {key: leaf for key, leaf in found.items() if isinstance(leaf, torch.Tensor)}


def _slot_of(tensor: torch.Tensor) -> Slot:
    part = tensors.local(tensor)
    return (
        tuple(part.shape),
        part.stride(),
        part.dtype,
        part.device.type,
        tensors.is_sharded(tensor),
    )


class SharedState:
    """What only an update changes, and so is the same on all replicas; and the buffers."""

    def __init__(
        self,
        model: torch.nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
        things: Mapping[str, object],
    ) -> None:
        self.parameters = dict(model.named_parameters())
        self._buffers = private.Buffers(model)
        self._optimizers = optimizers
        self._things = _check_kinds(things)
        self._is_on_host = any(one.is_cpu for one in self.parameters.values())
        self._addresses: list[int] = []
        self._ranges: list[tuple[int, int]] = []
        known = set(self.parameters.values())
        for number in range(len(optimizers)):
            for place, parameter in enumerate(self._trained_by(number)):
                if parameter not in known:
                    self.parameters[f"(optimizer {number}, parameter {place})"] = parameter
        try:
            pickle.dumps(self.describe(with_tensors=False))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise TypeError(f"the guard could not send the state to a peer: {error}") from error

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
            "others": {name: _state_of(thing) for name, thing in self._things.items()},
        }

    def parts(self) -> dict[Key, torch.Tensor]:
        """Return this rank's part of each tensor."""
        return {key: tensors.local(tensor) for key, tensor in _tensors_in(self._tree()).items()}

    def host_ranges(self) -> list[tuple[int, int]]:
        """Return where the parameters, buffers and optimizer state are on the host."""
        if not self._is_on_host:
            return self._ranges
        found = [*self.parameters.values(), *self._buffers.now()]
        for optimizer in self._optimizers:
            found += [value for state in optimizer.state.values() for value in state.values()]
        # This runs in every step, and they seldom move.
        addresses = [one.data_ptr() for one in found if isinstance(one, torch.Tensor)]
        if addresses != self._addresses:
            parts = (tensors.local(one) for one in found if isinstance(one, torch.Tensor))
            self._ranges = [tensors.range_of(part) for part in parts if part.is_cpu]
            self._addresses = addresses
        return self._ranges

    def describe(self, *, with_tensors: bool) -> dict[str, Any]:
        """Return all of it, or all but the tensors' contents, for `make_room` and `adopt`."""

        def change(_: Key, leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            return tensors.local(leaf) if with_tensors else None

        tree = self._tree()
        slots = {key: _slot_of(tensor) for key, tensor in _tensors_in(tree).items()}
        return {"state": _map(tree, change), "slots": slots}

    def make_room(self, slots: Mapping[Key, Slot]) -> dict[Key, torch.Tensor]:
        """Return a tensor for each slot: the one that is there, where it fits."""
        own = _tensors_in(self._tree())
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
        tree = _map(state, room.get)
        for name in self._buffers.by_name():
            self._buffers.replace(name, tree["buffers"][name])
        for number, (optimizer, saved) in enumerate(
            zip(self._optimizers, tree["optimizers"], strict=True)
        ):
            optimizer.state.clear()
            pairs = zip(self._trained_by(number), saved["state"], strict=True)
            optimizer.state.update(pair for pair in pairs if pair[1] is not None)
            for group, settings in zip(optimizer.param_groups, saved["groups"], strict=True):
                group.update(settings, params=group["params"])
        for name, thing in self._things.items():
            _put_back(thing, tree["others"][name])

    def load(self, described: dict[str, Any]) -> None:
        """Take over a state that was described with its tensors."""
        room = self.make_room(described["slots"])
        for key, tensor in _tensors_in(described["state"]).items():
            tensors.local(room[key]).copy_(tensor)
        self.adopt(described["state"], room)


class OwnState:
    """What a step changes on each rank in its own way: random state, buffers, and the user's."""

    def __init__(self, model: torch.nn.Module, things: Mapping[str, object]) -> None:
        self._things = _check_kinds(things)
        self._buffers = private.Buffers(model, _LARGEST_VARYING_CACHE)
        self._addresses: list[object] | None = None
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._ranges: list[tuple[int, int]] | None = None

    def _live_buffers(self) -> dict[str, torch.Tensor]:
        found = self._buffers.by_name().items()
        return {name: tensors.local(buffer) for name, buffer in found if buffer is not None}

    def has_buffer_at(self, address: int) -> bool:
        """Tell whether an address is inside a buffer."""
        ranges = map(tensors.range_of, self._live_buffers().values())
        return any(start <= address < end for start, end in ranges)

    def _copy_buffers(self) -> tuple[dict[str, tuple[int, ...]], bytes]:
        # This runs twice in every step, and they seldom move.
        addresses: list[object] = [
            None if one is None else (one.data_ptr(), one.shape) for one in self._buffers.now()
        ]
        if addresses != self._addresses:
            buffers = self._live_buffers()
            self._shapes = {name: tuple(one.shape) for name, one in buffers.items()}
            is_plain = not any(map(tensors.is_sharded, self._buffers.now())) and all(
                tensors.is_on_host(one) and one.is_contiguous() for one in buffers.values()
            )
            self._ranges = list(map(tensors.range_of, buffers.values())) if is_plain else None
            self._addresses = addresses
        if self._ranges is not None:
            return self._shapes, _bindings.join_ranges(self._ranges)
        # One copy from the device, not one for each.
        parts = self._live_buffers().values()
        device = next((one.device for one in parts if not one.is_cpu), "cpu")
        flat = [
            one.to(device).contiguous().view(-1).view(torch.uint8) for one in parts if one.numel()
        ]
        return self._shapes, tensors.to_bytes(torch.cat(flat)) if flat else b""

    def take(self, buffers_of: Snapshot | None = None) -> Snapshot:
        """Return a copy on the host, made of nothing that needs PyTorch to unpickle."""
        numpy, device = sys.modules.get("numpy.random"), _devices.accelerator()
        return {
            "python": random.getstate(),
            "numpy": numpy and numpy.get_state(),
            "torch": tensors.to_bytes(torch.get_rng_state()),
            "device": device and tensors.to_bytes(device.get_rng_state()),
            "buffers": buffers_of["buffers"] if buffers_of else self._copy_buffers(),
            "others": pickle.dumps({name: _state_of(one) for name, one in self._things.items()}),
        }

    def restore(self, snapshot: Snapshot, *, with_buffers: bool = True) -> None:
        """Go back to a snapshot, which stays as it is."""
        random.setstate(snapshot["python"])
        if snapshot["numpy"] and "numpy.random" in sys.modules:
            sys.modules["numpy.random"].set_state(snapshot["numpy"])
        torch.set_rng_state(tensors.from_bytes(snapshot["torch"]))
        if snapshot["device"] and (device := _devices.accelerator()):
            device.set_rng_state(tensors.from_bytes(snapshot["device"]))
        saved = pickle.loads(snapshot["others"])
        for name, thing in self._things.items():
            _put_back(thing, saved[name])
        shapes, data = snapshot["buffers"] if with_buffers else ({}, b"")
        end, buffers = 0, self._live_buffers()
        for name, shape in shapes.items():
            buffer = buffers[name]
            if buffer.shape != shape:
                self._buffers.replace(name, buffer := buffer.new_empty(shape))
            start, end = end, end + math.prod(shape) * buffer.element_size()
            if start < end:
                buffer.copy_(tensors.from_bytes(data[start:end]).view(buffer.dtype).view(shape))
