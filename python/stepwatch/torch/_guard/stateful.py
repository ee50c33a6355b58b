"""The kinds of thing that `state` and `replicated` take."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, MutableMapping
from typing import Any

import torch
from torch.utils.data import DataLoader


def state_of(thing: Any) -> Any:
    """Return its state, which need not be a copy."""
    if isinstance(thing, torch.optim.lr_scheduler.LRScheduler):
        # It lists all attributes, and functions among them are no state.
        return {name: one for name, one in thing.state_dict().items() if not inspect.isroutine(one)}
    if hasattr(thing, "state_dict"):
        return thing.state_dict()
    return thing.get_state() if isinstance(thing, torch.Generator) else thing


def put_back(thing: Any, state: Any) -> None:
    """Give it a state that `state_of` returned."""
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


def check_kinds(things: Mapping[str, object]) -> dict[str, Any]:
    """Return them if all can be restored."""
    for name, thing in things.items():
        if isinstance(thing, DataLoader):
            raise TypeError(
                f"the guard cannot restore `{name}`, since your loop's iterator would not follow: "
                "pass the loader as `loader=`, and take each batch in train_step(step, batch)"
            )
        kinds: Any = torch.Generator, torch.Tensor, list, MutableMapping
        if not hasattr(thing, "load_state_dict") and not isinstance(thing, kinds):
            raise TypeError(
                f"the guard cannot restore `{name}`, a {type(thing).__name__}: it takes tensors, "
                "generators, lists, dicts, and objects with state_dict and load_state_dict"
            )
    return dict(things)
