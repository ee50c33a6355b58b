"""Keeps all but the guard from updating the weights."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence

from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

_claims: weakref.WeakSet[UpdateClaim] = weakref.WeakSet()
_is_guard_updating = False


def _parameters_of(optimizer: Optimizer) -> set[int]:
    return {id(one) for group in optimizer.param_groups for one in group["params"]}


def _refuse_others(optimizer: Optimizer, *_: object) -> None:
    for claim in () if _is_guard_updating else _claims:
        claim.refuse(optimizer)


@contextlib.contextmanager
def by_guard() -> Iterator[None]:
    """Let optimizers step."""
    global _is_guard_updating
    _is_guard_updating = True
    try:
        yield
    finally:
        _is_guard_updating = False


class UpdateClaim:
    """While it is held, no optimizer may step the parameters of these, not even another one."""

    def __init__(self, optimizers: Sequence[Optimizer]) -> None:
        self._optimizers = optimizers
        self._unhook: weakref.finalize[[], UpdateClaim] | None = None
        self._is_in_passes = False

    def hold(self) -> None:
        """Begin, unless it is held already."""
        if self._unhook is None:
            _claims.add(self)
            hook = register_optimizer_step_pre_hook(_refuse_others)
            self._unhook = weakref.finalize(self, hook.remove)

    def release(self) -> None:
        """Give the optimizers back."""
        if self._unhook is not None:
            _claims.discard(self)
            self._unhook()
            self._unhook = None

    @contextlib.contextmanager
    def in_passes(self) -> Iterator[None]:
        """Blame `train_step` for an update."""
        self._is_in_passes = True
        try:
            yield
        finally:
            self._is_in_passes = False

    def refuse(self, optimizer: Optimizer) -> None:
        """Raise if it is about to update what is claimed."""
        theirs = _parameters_of(optimizer)
        if all(theirs.isdisjoint(_parameters_of(one)) for one in self._optimizers):
            return
        if self._is_in_passes:
            raise RuntimeError(
                "train_step must not step the optimizer: the guard does, after the vote"
            )
        raise RuntimeError(
            "the guard has stepped the optimizer already, and this would update the weights twice. "
            "Take `optimizer.step()` out of your loop, or use TrainerGuard for Hugging Face's "
            "Trainer. To train on without the guard, close it first"
        )
