"""Tells where one step ends and the next begins, from what a training loop does."""

from __future__ import annotations

from collections.abc import Callable, Set

from stepwatch import _native

# stepwatch_boundary, and the time that means now.
_NEXT_STEP, _NO_STEP, _ABANDON_STEP = 0, 1, 2
_NOW = 0


class Steps:
    """A step is all up to an update of the weights, and on until the loop comes round again.

    So accumulated batches are one step, and logging and checkpoints belong to the step before them.
    Optimizers, and whatever clears gradients, are known by their ids.
    """

    def __init__(
        self,
        live_optimizers: Callable[[], Set[int]],
        on_begin: Callable[[], object],
        on_complete: Callable[[], object],
    ) -> None:
        self._live_optimizers = live_optimizers
        self._on_begin = on_begin
        self._on_complete = on_complete
        self._is_open = False
        # The optimizers that updated in the previous step, and those that have in this one.
        self._expected: Set[int] | None = None
        self._updated: set[int] = set()
        self._is_complete = False
        # The ticks of the latest update, and of the first activity since the latest backward pass.
        self._updated_at = 0
        self._resumed_at = 0
        # Backward passes so far, and how many there were at the latest update and at each clearing.
        self._passes = 0
        self._passes_applied = 0
        self._passes_cleared: dict[int, int] = {}

    def before_data(self) -> None:
        """Fetching a batch after any update begins a step."""
        if self._updated:
            self._is_complete = True
        self.before_pass()

    def before_pass(self) -> None:
        """A pass begins one only when every optimizer has had its turn, as in a GAN."""
        if self._is_complete or not self._is_open:
            self._begin(_NOW)
        elif not self._resumed_at:
            self._resumed_at = _native.ticks()

    def after_backward(self) -> None:
        """Note that there are gradients."""
        self._passes += 1
        self._resumed_at = 0

    def before_update(self, optimizer: int) -> None:
        """An optimizer whose turn comes again shows that the loop has come round."""
        if not self._is_open or optimizer in self._updated:
            self._begin(_NOW)

    def after_update(self, optimizer: int) -> None:
        """Also for an update that a gradient scaler has skipped."""
        self._updated.add(optimizer)
        self._passes_applied = self._passes
        expected = self._live_optimizers() if self._expected is None else self._expected
        if not self._is_complete and self._updated >= expected:
            self._is_complete = True
            self._on_complete()
        self._updated_at = _native.ticks()

    def before_clearing(self, owner: int) -> None:
        """Gradients that are cleared unused were a step too, whose update the loop has skipped."""
        # Of several optimizers, one may clear its own between two passes for the others.
        first_time = 0 if len(self._live_optimizers()) <= 1 else self._passes
        cleared = self._passes_cleared.get(owner, first_time)
        self._passes_cleared[owner] = self._passes
        if self._passes <= max(cleared, self._passes_applied):
            return
        self._passes_applied = self._passes
        self._on_complete()
        if self._resumed_at:
            self._begin(self._resumed_at)
        else:
            self._is_complete = True
            self._updated_at = _native.ticks()

    def finish(self) -> None:
        """End the last step at its update. What has no update, such as an evaluation, is no step."""
        if self._is_open and (self._updated or self._is_complete):
            _native.automatic_step(self._updated_at, _NO_STEP)
        elif self._is_open:
            _native.automatic_step(_NOW, _ABANDON_STEP)
        self.forget()

    def forget(self) -> None:
        """Leave the step to whoever began it, as a forked child has to."""
        self._is_open = self._is_complete = False
        self._updated = set()

    def _begin(self, ticks: int) -> None:
        self._on_begin()
        _native.automatic_step(ticks, _NEXT_STEP)
        if self._updated:
            self._expected, self._updated = self._updated, set()
        self._is_open, self._is_complete = True, False
        self._resumed_at = 0
