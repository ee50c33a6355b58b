"""`stepwatch run --torch` puts this on PYTHONPATH, so that every Python runs it at its start.

It has to work in any Python that a job starts, with or without stepwatch installed.
"""

from __future__ import annotations

import importlib
import os
import sys


class _WarnAtTorch:
    """Stays silent in the Pythons that have nothing to do with training."""

    def __init__(self, error: Exception) -> None:
        self.message = f"stepwatch: warning: {sys.executable} is not recorded: {error}\n"

    def find_spec(self, name: str, *_: object) -> None:
        """Find nothing, and warn once if PyTorch is being imported."""
        if name == "torch" and self.message:
            sys.stderr.write(self.message)
            self.message = ""


def _watch_torch() -> None:
    try:
        from stepwatch import _imports
    except Exception as error:
        sys.meta_path.insert(0, _WarnAtTorch(error))
    else:
        _imports.watch_torch_when_imported()


def _run_the_users_own() -> None:
    here = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow down every start
    sys.path[:] = [folder for folder in sys.path if folder != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_watch_torch()
_run_the_users_own()
