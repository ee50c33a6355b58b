"""Runs code as soon as a module has been imported, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from stepwatch._hooks import guarded

_Action = Callable[[ModuleType], object]


class _Watcher:
    """A finder that finds modules as the others would, and then hears of their loading."""

    def __init__(self) -> None:
        # The modules that have not finished loading, and what is to be done with each.
        self.awaited: dict[str, list[_Action]] = {}
        # Those that it has found. One that was put into sys.modules by hand is never heard of.
        self.found: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.awaited:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if hasattr(spec.loader, "exec_module"):
                self.found.add(name)
                spec.loader = _Loader(spec.loader, self._finish)  # type: ignore[assignment]
            return spec
        return None

    def _finish(self, name: str, module: ModuleType) -> None:
        for action in self.awaited.pop(name, ()):
            action(module)


class _Loader:
    """Stands in for a loader until the module runs, which never sees it."""

    def __init__(self, loader: Any, finish: Callable[[str, ModuleType], None]) -> None:
        self._loader = loader
        self._finish = finish

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        name = module.__spec__.name
        self._loader.exec_module(module)
        self._finish(name, module)


_watcher = _Watcher()


def _await(name: str) -> None:
    if sys.modules.get(name) is None:
        _watcher.awaited.setdefault(name, [])
        # Ahead of the finders that have come since, any of which may find the module.
        sys.meta_path[:] = [_watcher, *(one for one in sys.meta_path if one is not _watcher)]


def when_imported(name: str, action: _Action) -> None:
    """Call `action` with the module: now if it has been imported, or else once it has."""
    _await(name)
    is_loading = name in _watcher.awaited and name in _watcher.found
    if is_loading or sys.modules.get(name) is None:
        _watcher.awaited[name].append(action)
    else:
        action(sys.modules[name])


def when_torch_is_imported(action: _Action) -> None:
    """Do the same, and let `action` wait for the modules that may be importing PyTorch."""
    _await("torch_npu")
    _await("triton")
    when_imported("torch", action)


def watch_torch_when_imported() -> None:
    """Do what `stepwatch run --torch` promises."""

    @guarded("PyTorch")
    def watch(_: ModuleType) -> None:
        from stepwatch import torch

        torch.watch()

    when_torch_is_imported(watch)
