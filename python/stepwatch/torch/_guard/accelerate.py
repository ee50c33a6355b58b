"""What Hugging Face's Accelerate adds to a job. Nothing here imports it."""

from __future__ import annotations

import gc
import sys
from typing import Any


def is_prepared(thing: object) -> bool:
    """Tell whether it is the plain wrapper of `prepare`, and not DeepSpeed's or Megatron's."""
    return type(thing).__name__ in ("AcceleratedOptimizer", "AcceleratedScheduler")


def unwrap(thing: Any, attribute: str) -> Any:
    """Return the optimizer or scheduler that was prepared, or else the thing itself."""
    return getattr(thing, attribute) if is_prepared(thing) else thing


class Accumulation:
    """The count of microbatches, by which `accumulate()` decides when gradients are reduced."""

    def __init__(self) -> None:
        # Neither a prepared model nor its optimizer leads to the Accelerator.
        kind = getattr(sys.modules.get("accelerate.accelerator"), "Accelerator", None)
        self._accelerators: list[Any] = (
            [one for one in gc.get_objects() if issubclass(type(one), kind)] if kind else []
        )

    def state_dict(self) -> dict[str, Any]:
        """Return the count of each Accelerator."""
        return {"counts": [one.step for one in self._accelerators]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Put them back."""
        for accelerator, count in zip(self._accelerators, state["counts"], strict=False):
            accelerator.step = count

    def check_is_complete(self) -> None:
        """Raise if the step has ended in the middle of an accumulation."""
        if not all(one.sync_gradients for one in self._accelerators):
            raise RuntimeError(
                "train_step ended before Accelerate reduced the gradients: the guard updates after "
                "every step, so run all microbatches of an update within one train_step"
            )
