"""Hooks into Triton and torch_npu, if and when the job imports them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from stepwatch import _recorder
from stepwatch._hooks import guarded
from stepwatch._imports import when_imported
from stepwatch._levels import Level, subscribe


class _Launch(threading.local):
    start = 0


class _Triton:
    hooks: Any = None
    level: Level | None = None
    # What Inductor compiles while a hook is set keeps a slower launcher for good. So a level that
    # the job starts with gets its hooks only after the warm-up.
    steps_to_wait = 3


_launch = _Launch()


def _before_launch(_: object) -> None:
    _launch.start = _recorder.now()


@guarded("Triton launches")
def _after_launch(metadata: Any) -> None:
    end = _recorder.now()
    start, _launch.start = _launch.start, 0
    if start:
        _recorder.report_launch(metadata.get()["name"], start, end)


def _set_hook(owner: Any, name: str, hook: Callable[[Any], None], is_on: bool) -> None:
    present = getattr(owner, name)
    if hasattr(present, "add"):
        (present.add if is_on else present.remove)(hook)
    # Up to Triton 3.4 there is room for one hook only, and the job's own stays.
    elif present is None or present is hook:
        setattr(owner, name, hook if is_on else None)


@guarded("Triton launches")
def _follow(level: Level) -> None:
    _Triton.level = level
    is_on = level in ("l0", "l1") and _Triton.steps_to_wait <= 0
    _set_hook(_Triton.hooks, "launch_enter_hook", _before_launch, is_on)
    _set_hook(_Triton.hooks, "launch_exit_hook", _after_launch, is_on)


def _follow_change(level: Level) -> None:
    if _Triton.level is not None:
        _Triton.steps_to_wait = 0
    _follow(level)


def count_step() -> None:
    """Call it at each of the first steps."""
    _Triton.steps_to_wait -= 1
    if _Triton.steps_to_wait == 0 and _Triton.level is not None:
        _follow(_Triton.level)


@guarded("Triton launches")
def _watch_triton(triton: Any) -> None:
    has_knobs = hasattr(triton, "knobs")
    _Triton.hooks = triton.knobs.runtime if has_knobs else triton.compiler.CompiledKernel
    subscribe(_follow_change)


@guarded("torch_npu's annotations")
def _route_mstx(torch_npu: Any) -> None:
    from stepwatch.compat import torch_npu_routing

    torch_npu_routing.route(torch_npu.npu.mstx)
    _recorder.find_profiler()


def install() -> None:
    """Wait for each."""
    when_imported("triton", _watch_triton)
    when_imported("torch_npu", _route_mstx)
