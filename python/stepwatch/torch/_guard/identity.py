"""What tells one run from another whose checkpoints have the same shapes."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import torch

from stepwatch.torch._guard import replicas, stateful, trees

# They choose an implementation, or say where a scheduler is, and not what it does.
_NO_SETTINGS = {"training", "inplace", "foreach", "fused", "capturable", "verbose", "last_epoch"}
# PyTorch's seed is far greater unless the program has chosen it.
_GREATEST_CHOSEN_SEED = 2**32


class Identity(TypedDict):
    """A job as its script made it, before any step or checkpoint had changed it."""

    settings: dict[str, str]
    seed: int | None
    weights: int


# A later guard for the same optimizer finds its rate and its weights changed by training.
_known: weakref.WeakKeyDictionary[object, Identity] = weakref.WeakKeyDictionary()


def _settings_in(values: Mapping[str, Any], owner: str, *, with_floats: bool) -> dict[str, str]:
    kinds = (bool, int, float) if with_floats else (bool, int)

    def is_setting(value: object) -> bool:
        return all(type(leaf) in kinds for leaf in trees.leaves_of(value).values())

    return {
        f"`{name}` of {owner}": repr(value)
        for name, value in values.items()
        if name not in _NO_SETTINGS and not name.startswith("_") and is_setting(value)
    }


def _settings_of(
    model: torch.nn.Module, optimizers: Sequence[torch.optim.Optimizer], schedulers: Sequence[Any]
) -> dict[str, str]:
    modules = dict(model.named_modules())
    settings = {"the number of modules": str(len(modules))}
    for name, module in modules.items():
        owner, home = f"`{name}`" if name else "the model", type(module).__module__
        settings[f"the class of {owner}"] = type(module).__name__
        # A float in the user's class may be a time, and a wrapper's settings only change speed.
        if (is_layer := home.startswith("torch.nn.modules")) or not home.startswith("torch."):
            settings |= _settings_in(vars(module), owner, with_floats=is_layer)
    for number, optimizer in enumerate(optimizers):
        settings[f"the class of optimizer {number}"] = type(optimizer).__name__
        for place, group in enumerate(optimizer.param_groups):
            values = {
                name: one.item() if isinstance(one, torch.Tensor) and not one.dim() else one
                for name, one in group.items()
            }
            owner = f"group {place} in optimizer {number}"
            settings |= _settings_in(values, owner, with_floats=True)
    settings["the number of schedulers"] = str(len(schedulers))
    for number, scheduler in enumerate(schedulers):
        settings[f"the class of scheduler {number}"] = type(scheduler).__name__
        state = stateful.state_of(scheduler)
        settings |= _settings_in(state, f"scheduler {number}", with_floats=True)
    return settings


def identify(
    model: torch.nn.Module, optimizers: Sequence[torch.optim.Optimizer], schedulers: Sequence[Any]
) -> Identity:
    """Return this rank's."""
    key = optimizers[0] if optimizers else model
    if key not in _known:
        seed = torch.initial_seed()
        weights = {name: trees.checksum(one) for name, one in model.named_parameters()}
        _known[key] = Identity(
            settings=_settings_of(model, optimizers, schedulers),
            seed=seed if seed < _GREATEST_CHOSEN_SEED else None,
            weights=replicas.digest(weights),
        )
    return _known[key]


def difference(ours: Identity, theirs: Identity) -> str | None:
    """Say what shows that they are two runs. A setting that only one has may be a new PyTorch's."""
    for name, value in ours["settings"].items():
        if theirs["settings"].get(name, value) != value:
            return f"{name} is {theirs['settings'][name]} there and {value} here"
    seeds = theirs["seed"], ours["seed"]
    if ours["weights"] != theirs["weights"] and None not in seeds and seeds[0] != seeds[1]:
        return f"it began with other weights, from the seed {seeds[0]} and not {seeds[1]}"
    return None


def is_doubtful(ours: Identity, theirs: Identity) -> bool:
    """Tell whether one seed gave other weights: another model's, or some made before seeding."""
    return ours["seed"] is not None and ours["weights"] != theirs["weights"]
