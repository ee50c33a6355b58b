"""Tells an evaluation from training, so that it begins no step.

Often only one rank evaluates. Its step has to go on meanwhile, as those of the ranks that wait do.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch


class _Training:
    # The model that was last run in training mode, and the address of the dataset that fed it.
    model: weakref.ref[Any] | None = None
    dataset = 0
    has_other_batch = False


def _model() -> Any:
    return None if _Training.model is None else _Training.model()


def note_training(model: Any) -> None:
    """Note a forward pass that keeps its graph."""
    _Training.has_other_batch = False
    if model.training:
        _Training.model = weakref.ref(model)
    elif model is _model():
        _Training.model = None


def is_fetching(iterator: Any) -> bool:
    """Tell whether this fetch is an evaluation's. It takes two signs, since each has other uses."""
    dataset = id(getattr(iterator, "_dataset", None))
    model = _model()
    _Training.has_other_batch = model is not None and (
        (dataset != _Training.dataset) + (not model.training) + (not torch.is_grad_enabled()) > 1
    )
    if not _Training.has_other_batch:
        _Training.dataset = dataset
    return _Training.has_other_batch


def is_running() -> bool:
    """Tell the same of a forward pass without gradients, which may also be a teacher's."""
    model = _model()
    return model is not None and (_Training.has_other_batch or not model.training)
