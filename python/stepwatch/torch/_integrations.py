"""Hooks into Triton and torch_npu, if and when the job imports them."""

from __future__ import annotations

import threading
from typing import Any

from stepwatch import _recorder
from stepwatch._hooks import guarded
from stepwatch._imports import when_imported
from stepwatch._levels import Level, subscribe


class _Launch(threading.local):
    start = 0


_launch = _Launch()


def _before_launch(_: object) -> None:
    _launch.start = _recorder.now()


@guarded("Triton launches")
def _after_launch(metadata: Any) -> None:
    end = _recorder.now()
    start, _launch.start = _launch.start, 0
    if start:
        _recorder.report_launch(metadata.get()["name"], start, end)


@guarded("Triton launches")
def _watch_triton(triton: Any) -> None:
    runtime = triton.knobs.runtime
    hooks = ((runtime.launch_enter_hook, _before_launch), (runtime.launch_exit_hook, _after_launch))
    changes = [(chain.add, chain.remove, hook) for chain, hook in hooks]

    def follow(level: Level) -> None:
        for add, remove, hook in changes:
            (add if level in ("l0", "l1") else remove)(hook)

    subscribe(follow)


@guarded("torch_npu's annotations")
def _route_mstx(torch_npu: Any) -> None:
    from stepwatch.compat import torch_npu_routing

    torch_npu_routing.route(torch_npu.npu.mstx)
    _recorder.find_profiler()


def install() -> None:
    """Wait for each."""
    when_imported("triton", _watch_triton)
    when_imported("torch_npu", _route_mstx)
