"""Puts the range `checkpoint` around the calls that save one."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

from stepwatch import _recorder
from stepwatch._hooks import patch
from stepwatch._imports import when_imported
from stepwatch.torch._compile import is_compiling


class _Thread(threading.local):
    # What another thread saves holds up no step.
    may_hold_up = False


_thread = _Thread()


def note_training_thread() -> None:
    """Say that this thread runs the steps."""
    _thread.may_hold_up = True


def _wrap(save: Callable[..., Any]) -> Callable[..., Any]:
    def timed(*args: Any, **kwargs: Any) -> Any:
        # Pickling a tensor saves its storage.
        if is_compiling() or not _thread.may_hold_up or torch.is_storage(args[0] if args else None):
            return save(*args, **kwargs)
        _thread.may_hold_up = False
        token = _recorder.range_start("checkpoint")
        try:
            return save(*args, **kwargs)
        finally:
            _thread.may_hold_up = True
            _recorder.range_end(token)

    return timed


def _watch_distributed(saver: Any) -> None:
    for name in ("save", "async_save"):
        is_exported = hasattr(package := sys.modules[saver.__package__], name)
        patch(_wrap, name, saver, *[package] * is_exported)


def install() -> None:
    """Hook into PyTorch, and into the other savers when the job imports them."""
    patch(_wrap, "save", torch.serialization, torch)
    when_imported("torch.distributed.checkpoint.state_dict_saver", _watch_distributed)
    when_imported("safetensors.torch", lambda module: patch(_wrap, "save_file", module))
