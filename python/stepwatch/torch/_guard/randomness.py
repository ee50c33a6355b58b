"""The global random state."""

from __future__ import annotations

import random
import sys
from typing import Any

import torch

from stepwatch.torch._guard import tensors


def take() -> dict[str, Any]:
    """Return that of Python, NumPy and PyTorch on the host."""
    numpy = sys.modules.get("numpy.random")
    return {
        "python": random.getstate(),
        "numpy": numpy and numpy.get_state(),
        "torch": tensors.to_bytes(torch.get_rng_state()),
    }


def restore(state: dict[str, Any]) -> None:
    """Go back to what `take` returned."""
    random.setstate(state["python"])
    if state["numpy"] and (numpy := sys.modules.get("numpy.random")):
        numpy.set_state(state["numpy"])
    torch.set_rng_state(tensors.from_bytes(state["torch"]))


def seed(number: int) -> None:
    """Seed all that `take` covers, and no device."""
    random.seed(number)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(number % 2**32)
    torch.default_generator.manual_seed(number)
