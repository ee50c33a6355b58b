"""The global random state, and that of single generators."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator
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


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """Put it back afterwards."""
    state = take()
    try:
        yield
    finally:
        restore(state)


def seed(number: int) -> None:
    """Seed all that `take` covers, and no device."""
    random.seed(number)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(number % 2**32)
    torch.default_generator.manual_seed(number)


def is_generator(thing: object) -> bool:
    """Tell whether it is one of PyTorch's, Python's or NumPy's."""
    numpy = sys.modules.get("numpy.random")
    kinds = (
        torch.Generator,
        random.Random,
        *([numpy.Generator, numpy.RandomState] if numpy else []),
    )
    return isinstance(thing, kinds) and not isinstance(thing, random.SystemRandom)


def state_of(generator: Any) -> object:
    """Return it as plain data."""
    if isinstance(generator, torch.Generator):
        return tensors.to_bytes(generator.get_state())
    if isinstance(generator, random.Random):
        return generator.getstate()
    return (
        generator.get_state() if hasattr(generator, "get_state") else generator.bit_generator.state
    )


def put_back(generator: Any, state: Any) -> None:
    """Go back to what `state_of` returned."""
    if isinstance(generator, torch.Generator):
        generator.set_state(tensors.from_bytes(state))
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state
