"""One rank's model and optimizers: the two halves of a step, and the ways to repeat the first."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections import Counter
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
        if getattr(one, "_overlap_with_ddp", False):
            raise TypeError(
                "the guard updates after the vote, so it cannot take an optimizer with "
                "overlap_with_ddp=True"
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


def _uses_collectives(optimizer: object) -> bool:
    """Tell whether its class comes from a module, not PyTorch's, that has imported them."""
    homes = (kind.__module__ for kind in type(optimizer).__mro__)
    modules = (sys.modules.get(home) for home in homes if not home.startswith("torch."))
    return any(
        one is dist for module in modules for one in getattr(module, "__dict__", {}).values()
    )


def _surface_errors() -> None:
    """Wait for the device, which reports its errors late."""
    if device := _devices.accelerator():
        device.synchronize(*_devices.device())


def _skipping_since(before: dict[str, int] | None) -> contextlib.AbstractContextManager[None]:
    now = private.count_collectives()
    if before is None or now is None:
        raise RuntimeError("this step's collectives cannot be counted")
    return private.skipping_collectives({name: now[name] - before.get(name, 0) for name in now})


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
        self._identify = functools.partial(
            identity.identify, model, optimizers, schedulers, max_grad_norm
        )
        self.identity: identity.Identity | None = None
        self.has_scaler = scaler is not None and scaler.is_enabled()
        self.may_share_out_state = any(map(_uses_collectives, optimizers))
        # How many collectives each group had issued when the step began.
        self.issued_before: dict[str, int] | None = None
        self._counted: Counter[str] | None = None
        self._norm: torch.Tensor | None = None
        # Those that have yet to end their step, and the counts when the first of them began it.
        self._unfinished: list[Any] = []
        self._issued_before_optimizer: dict[str, int] | None = None
        self.update_communicates = False

    def identify(self) -> None:
        """Note how the job begins. That takes a checksum of all weights."""
        self.identity = self._identify()

    def find_replicas(self, *, may_be_alone: bool) -> list[int]:
        """Return the ranks that DDP or the device mesh says hold the same state as this one."""
        if any(_has_base(one, "ZeroRedundancyOptimizer") for one in self._plain_optimizers):
            return [dist.get_rank()]
        in_step = self.wrappers.reduced_parameters()
        sharded: list[Any] = list(filter(tensors.is_sharded, self.shared.parameters.values()))
        for name, one in self.shared.parameters.items():
            if one.requires_grad and one not in in_step and not tensors.is_sharded(one):
                if may_be_alone:
                    return [dist.get_rank()]
                raise ValueError(
                    f"neither DDP nor a mesh says which ranks hold the same `{name}`, "
                    "so the guard needs `replicas` or a mirror"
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
        self.issued_before = self._counted = None
        self.wrappers.begin_step()
        if self.feed:
            self.feed.fetch(step)
        if self.wrappers.can_repeat_step:
            self.issued_before = private.count_collectives()

    def counting(self) -> contextlib.AbstractContextManager[None]:
        """Count the passes' calls here, at some cost. NCCL's own count leaves out sends."""
        self._counted = Counter()
        return private.skipping_collectives({}, self._counted)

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
            self._norm = torch.nn.utils.clip_grad_norm_(parameters, self._max_grad_norm)
        _surface_errors()
        return result

    def are_gradients_finite(self) -> bool:
        """Tell it of the latest passes. With a scaler they overflow by design, so all count."""
        if self.has_scaler:
            return True
        if self._norm is not None:
            return math.isfinite(tensors.local(self._norm))
        gradients = [one.grad for one in self.shared.parameters.values()]
        return tensors.are_finite([one for one in gradients if one is not None])

    def update(self, halfway: Callable[[], None]) -> None:
        """Step the optimizers and schedulers, and note when."""
        self._unfinished = list(self._optimizers)
        self._issued_before_optimizer = private.count_collectives()
        latest_update.note_start()
        self._step_optimizers()
        halfway()
        if self._own_scaler:
            self._own_scaler.update()
        for scheduler in self._schedulers:
            scheduler.step()
        _surface_errors()
        latest_update.note_end()

    def _step_optimizers(self) -> None:
        scaler = self._own_scaler
        with updates.by_guard():
            while self._unfinished:
                scaler.step(self._unfinished[0]) if scaler else self._unfinished[0].step()
                del self._unfinished[0]
                before, now = self._issued_before_optimizer, private.count_collectives()
                self.update_communicates |= now != before
                self._issued_before_optimizer = now

    def replay_update(self) -> None:
        """Issue the rest of a failed update's collectives, as ZeRO's peers need."""
        with _skipping_since(self._issued_before_optimizer):
            self._step_optimizers()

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
        if self._counted is not None and self.wrappers.can_repeat_step:
            skipping = private.skipping_collectives(self._counted, self._counted)
        else:
            skipping = _skipping_since(self.issued_before)
        self.wrappers.rewind()
        self.restore(start)
        # The weights are lost anyway, and zeros trip fewer of the step's checks than garbage does.
        for parameter in self.shared.parameters.values():
            tensors.local(parameter).data.zero_()
        with skipping:
            self.compute(train_step, step)
