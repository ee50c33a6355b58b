"""For PyTorch jobs: `watch` records one (docs/pytorch.md), and `Guard` repairs it (docs/repair.md).

Importing this does not import PyTorch.
"""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING

from stepwatch import _imports, start

if TYPE_CHECKING:
    from stepwatch.repair import NeedsCheckpoint, Recovery
    from stepwatch.torch._guard.adapters.accelerate import AccelerateGuard
    from stepwatch.torch._guard.adapters.trainer import TrainerGuard
    from stepwatch.torch._guard.communicator import init_process_group
    from stepwatch.torch._guard.guard import Guard

__all__ = [
    "AccelerateGuard",
    "Guard",
    "NeedsCheckpoint",
    "Recovery",
    "TrainerGuard",
    "init_process_group",
    "watch",
]

_HOMES = {
    "AccelerateGuard": "stepwatch.torch._guard.adapters.accelerate",
    "Guard": "stepwatch.torch._guard.guard",
    "NeedsCheckpoint": "stepwatch.repair",
    "Recovery": "stepwatch.repair",
    "TrainerGuard": "stepwatch.torch._guard.adapters.trainer",
    "init_process_group": "stepwatch.torch._guard.communicator",
}
_is_watching = False


def watch(folder: str | os.PathLike[str] | None = None) -> None:
    """Record steps, phases, collectives, modules and memory, as `run --torch` does.

    With `folder`, it starts a recording there. Without, all goes to the one that `stepwatch.start`
    or `stepwatch run` makes. A second call adds nothing.
    """
    global _is_watching
    if folder is not None:
        start(folder)
    if not _is_watching:
        _is_watching = True
        _imports.when_torch_is_imported(_install)


def _install(_: object) -> None:
    from stepwatch.torch import _collectives, _integrations, _observers, _phases

    _phases.install()
    _collectives.install()
    _observers.install()
    _integrations.install()


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'stepwatch.torch' has no attribute {name!r}")
