"""One rank's model and optimizers: the two halves of a step, and the ways to repeat the first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from stepwatch._update_times import latest_update
from stepwatch.torch import _devices
from stepwatch.torch._guard import accelerate, identity, private, tensors, trees, updates
from stepwatch.torch._guard.feed import Feed
from stepwatch.torch._guard.own_state import OwnState, Snapshot
from stepwatch.torch._guard.shared_state import SharedState
from stepwatch.torch._guard.user_loop import UserLoop

_Result = TypeVar("_Result")


def _listed(things: Any) -> list[Any]:
    return [] if things is None else list(things) if isinstance(things, Sequence) else [things]


def _has_base(thing: object, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(thing).__mro__)


def _refuse_unknown(
    model: torch.nn.Module, optimizers: Sequence[object], schedulers: Sequence[object]
) -> None:
    for one in optimizers:
        if _has_base(one, "ZeroRedundancyOptimizer"):
            raise TypeError(
                "the guard cannot repair ZeroRedundancyOptimizer: its state has no replica"
            )
        if not hasattr(one, "param_groups") or _has_base(one, "AcceleratedOptimizer"):
            raise TypeError(
                f"the guard takes an optimizer that it can step itself, not {type(one).__name__}"
            )
    if any(_has_base(one, "FullyShardedDataParallel") for one in model.modules()):
        raise TypeError("the guard takes DDP or `fully_shard`, not FullyShardedDataParallel")
    if any(_has_base(one, "ReduceLROnPlateau") for one in schedulers):
        raise TypeError(
            "step ReduceLROnPlateau yourself between steps, and list it in `replicated`"
        )


def _with_inner(optimizers: Sequence[Any]) -> list[Any]:
    """Add the optimizers in which these keep state, as Lookahead and ZeRO do."""
    found = list(optimizers)
    for outer in found:
        own = {
            name: one for name, one in vars(outer).items() if name not in ("state", "param_groups")
        }
        for inner in trees.leaves_of(own).values():
            if isinstance(inner, torch.optim.Optimizer) and all(
                inner.state is not one.state for one in found
            ):
                found.append(inner)
    return found


def _surface_errors() -> None:
    """Wait for the device, which reports its errors late."""
    if device := _devices.accelerator():
        device.synchronize(*_devices.device())


class Training:
    """It knows nothing of other ranks' faults."""

    def __init__(
        self,
        model: torch.nn.Module,
        optimizers: object,
        schedulers: object,
        scaler: Any,
        max_grad_norm: float | None,
        state: Mapping[str, object],
        replicated: Mapping[str, object],
        loader: Iterable[Any] | None,
        reset_device: Callable[[], object] | None,
        *,
        is_saved: bool,
    ) -> None:
        # These are stepped as they were given. What they hold is in what Accelerate has wrapped.
        self._optimizers, self._schedulers = _listed(optimizers), _listed(schedulers)
        optimizers = [accelerate.unwrap(one, "optimizer") for one in self._optimizers]
        schedulers = [accelerate.unwrap(one, "scheduler") for one in self._schedulers]
        _refuse_unknown(model, optimizers, schedulers)
        self._own_scaler = scaler
        for prepared in filter(accelerate.is_prepared, self._optimizers):
            if prepared.scaler is not None:
                scaler, self._own_scaler = prepared.scaler, None
        private.check(model, scaler)
        for parameter in model.parameters():
            _devices.note_parameter(parameter)
        self.reset_device = reset_device or (lambda: None)
        self._scaler = scaler
        self._max_grad_norm = max_grad_norm
        self._plain_optimizers = optimizers
        self._accumulation = accelerate.Accumulation()
        self.feed = None if loader is None else Feed(loader, dist.get_world_size())
        self.wrappers = private.Wrappers(model)
        self.update_claim = updates.UpdateClaim(optimizers)
        self.user_loop = UserLoop(model)
        ours = {f"(scheduler {number})": one for number, one in enumerate(schedulers)}
        ours |= {} if scaler is None else {"(scaler)": scaler}
        self.shared = SharedState(model, _with_inner(optimizers), ours | dict(replicated), state)
        ours = {"(accelerate)": self._accumulation}
        ours |= {} if self.feed is None else {"(loader)": self.feed}
        self.own = OwnState(model, ours | dict(state), is_saved=is_saved)
        self.identity = (
            identity.identify(model, optimizers, schedulers, max_grad_norm) if is_saved else None
        )
        self._issued_before: dict[str, int] | None = None

    def find_replicas(self) -> list[int]:
        """Return the ranks that DDP or the device mesh says hold the same weights as this one."""
        in_step = self.wrappers.reduced_parameters()
        sharded: list[Any] = list(filter(tensors.is_sharded, self.shared.parameters.values()))
        for name, one in self.shared.parameters.items():
            if one.requires_grad and one not in in_step and not tensors.is_sharded(one):
                raise ValueError(
                    f"neither DDP nor a mesh says which ranks hold the same `{name}`, "
                    "so the guard needs `replicas`"
                )
        ranks = set(range(dist.get_world_size()))
        for group in self.wrappers.groups:
            ranks &= set(dist.get_process_group_ranks(group))
        for mesh, placements in {(one.device_mesh, one.placements) for one in sharded}:
            own = zip(mesh.get_coordinate(), placements, strict=True)
            index = tuple(slice(None) if how.is_replicate() else place for place, how in own)
            ranks &= set(mesh.mesh[index].flatten().tolist())
        return sorted(ranks)

    def find_non_finite(self) -> str | None:
        """Name a tensor that has turned to NaN or infinity, if one has."""
        return self.shared.find_non_finite() or self.own.find_non_finite()

    def begin_step(self, step: int) -> None:
        """Fetch the batch, and note how far the collectives have got."""
        self._issued_before = None
        self.wrappers.begin_step()
        if self.feed:
            self.feed.fetch(step)
        if self.wrappers.can_repeat_step:
            self._issued_before = private.count_collectives()

    def compute(self, train_step: Callable[..., _Result], step: int) -> _Result:
        """Do all that comes before the update."""
        parameters = self.shared.parameters.values()
        for optimizer in self._plain_optimizers:
            optimizer.zero_grad()
        # An optimizer may have gradients of its own, but does not clear those that it does not
        # train, which would keep the values of a failed try.
        for parameter in parameters:
            parameter.grad = None
        with self.wrappers.steady(), self.update_claim.in_passes():
            result = train_step(step, self.feed.batch()) if self.feed else train_step(step)
        self._accumulation.check_is_complete()
        if self._max_grad_norm is not None:
            for optimizer in self._plain_optimizers if self._scaler else ():
                self._scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(parameters, self._max_grad_norm)
        _surface_errors()
        return result

    def update(self, halfway: Callable[[], None]) -> None:
        """Step the optimizers and schedulers, and note when."""
        latest_update.note_start()
        scaler = self._own_scaler
        with updates.by_guard():
            for optimizer in self._optimizers:
                scaler.step(optimizer) if scaler else optimizer.step()
        halfway()
        if scaler:
            scaler.update()
        for scheduler in self._schedulers:
            scheduler.step()
        _surface_errors()
        latest_update.note_end()

    def restore(self, snapshot: Snapshot, *, with_buffers: bool = True) -> None:
        """Undo what `compute` did to the rank's own state and to the scaler."""
        self.own.restore(snapshot, with_buffers=with_buffers)
        private.forget_unscaling(self._scaler)

    def replay_collectives(
        self, train_step: Callable[..., object], step: int, start: Snapshot
    ) -> None:
        """Issue the rest of a failed step's collectives, with no meaning, to release the peers.

        Only the step knows what they are, so it runs again, and those issued already are skipped.
        """
        before, now = self._issued_before, private.count_collectives()
        if before is None or now is None:
            raise RuntimeError("this step's collectives cannot be counted")
        self.wrappers.rewind()
        self.restore(start)
        # The weights are lost anyway, and zeros trip fewer of the step's checks than garbage does.
        for parameter in self.shared.parameters.values():
            tensors.local(parameter).data.zero_()
        with private.skipping_collectives({name: now[name] - before.get(name, 0) for name in now}):
            self.compute(train_step, step)
