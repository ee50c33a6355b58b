"""Records a PyTorch job without annotations. docs/pytorch.md says what is recorded, and how."""

from __future__ import annotations

import os

from stepwatch import _imports, start

_is_watching = False


def watch(folder: str | os.PathLike[str] | None = None) -> None:
    """Record steps, their phases, `record_function` ranges and memory, as `run --torch` does.

    With `folder`, it starts a recording there. Without, all goes to the one that `stepwatch.start`
    or `stepwatch run` makes. A second call adds nothing.
    """
    global _is_watching
    if folder is not None:
        start(folder)
    if not _is_watching:
        _is_watching = True
        _imports.when_imported("torch", _install)


def _install(_: object) -> None:
    from stepwatch.torch import _neighbours, _observers, _phases

    _phases.install()
    _observers.install()
    _neighbours.install()
