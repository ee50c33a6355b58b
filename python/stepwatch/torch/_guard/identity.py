"""What tells one run from another whose checkpoints have the same shapes."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import torch

from stepwatch.torch._guard import replicas, stateful, trees
from stepwatch.torch._guard.communicator import restart_count

# They choose an implementation, or say where a scheduler is, and not what it does.
_NO_SETTINGS = {"training", "inplace", "foreach", "fused", "capturable", "verbose", "last_epoch"}
# PyTorch's seed is far greater unless the program has chosen it.
_GREATEST_CHOSEN_SEED = 2**32
_SAMPLED_STEPS = 1, 10, 100, 1000, 10_000


class Identity(TypedDict):
    """A job as its script made it, before any step or checkpoint had changed it."""

    settings: dict[str, str]
    seed: int | None
    weights: int
    # Whether it drew numbers after seeding. If not, it may have drawn its weights before.
    is_reproducible: bool
    launch: str | None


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
        for place, factor in enumerate(getattr(scheduler, "lr_lambdas", ())):
            for step in _SAMPLED_STEPS:
                # It need not be defined that far.
                with contextlib.suppress(Exception):
                    name = f"the factor of scheduler {number} for group {place} at step {step}"
                    settings[name] = f"{float(factor(step)):.6g}"
    return settings


def launch() -> str | None:
    """Return the folder that torchrun has made for itself, and keeps through its restarts."""
    error_file = Path(os.environ.get("TORCHELASTIC_ERROR_FILE", ""))
    attempt = error_file.parent.parent
    return str(attempt.parent) if attempt.name.startswith("attempt_") else None


def identify(
    model: torch.nn.Module,
    optimizers: Sequence[torch.optim.Optimizer],
    schedulers: Sequence[Any],
    max_grad_norm: float | None,
) -> Identity:
    """Return this rank's."""
    key = optimizers[0] if optimizers else model
    if key not in _known:
        seed = torch.initial_seed()
        is_seeded = seed < _GREATEST_CHOSEN_SEED
        has_drawn = not torch.Generator().manual_seed(seed).get_state().equal(torch.get_rng_state())
        weights = {name: trees.checksum(one) for name, one in model.named_parameters()}
        clipping = {"`max_grad_norm`": repr(max_grad_norm and float(max_grad_norm))}
        _known[key] = Identity(
            settings=_settings_of(model, optimizers, schedulers) | clipping,
            seed=seed if is_seeded else None,
            weights=replicas.digest(weights),
            is_reproducible=is_seeded and has_drawn,
            launch=launch(),
        )
    return _known[key]


def has_other_weights(ours: Identity, theirs: Identity) -> bool:
    """Tell whether it began with other weights, and is no restart that may have drawn them anew."""
    is_restart = ours["launch"] is not None and ours["launch"] == theirs["launch"]
    return ours["weights"] != theirs["weights"] and not (is_restart and restart_count() > 0)


def difference(ours: Identity, theirs: Identity) -> str | None:
    """Say what shows that they are two runs. A setting that only one has may be a new PyTorch's."""
    for name, value in ours["settings"].items():
        if theirs["settings"].get(name, value) != value:
            return f"{name} is {theirs['settings'][name]} there and {value} here"
    seeds = theirs["seed"], ours["seed"]
    if None in seeds or not has_other_weights(ours, theirs):
        return None
    if seeds[0] != seeds[1]:
        return f"it began with other weights, from the seed {seeds[0]} and not {seeds[1]}"
    is_certain = ours["is_reproducible"] and theirs["is_reproducible"]
    return "it began with other weights, from the same seed" if is_certain else None
