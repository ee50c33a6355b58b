"""Runs code as soon as a module has been imported, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from stepwatch._hooks import guarded


class _Watcher:
    """A finder that finds one module as the others would, and then hears of its loading."""

    def __init__(self, name: str, action: Callable[[ModuleType], object]) -> None:
        self._name = name
        self._action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if hasattr(spec.loader, "exec_module"):
                spec.loader = _Loader(spec.loader, self._finish)  # type: ignore[assignment]
            return spec
        return None

    def _finish(self, module: ModuleType) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            self._action(module)


class _Loader:
    """Stands in for a loader until the module runs, which never sees it."""

    def __init__(self, loader: Any, finish: Callable[[ModuleType], None]) -> None:
        self._loader = loader
        self._finish = finish

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._finish(module)


def when_imported(name: str, action: Callable[[ModuleType], object]) -> None:
    """Call `action` with the module: now if it has been imported, or else once it has."""
    if sys.modules.get(name) is not None:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


def watch_torch_when_imported() -> None:
    """Do what `stepwatch run --torch` promises."""

    @guarded("PyTorch")
    def watch(_: ModuleType) -> None:
        from stepwatch import torch

        torch.watch()

    when_imported("torch", watch)
