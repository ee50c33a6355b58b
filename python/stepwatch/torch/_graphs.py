"""Lets the replay of a CUDA or NPU graph count as the passes and updates that it has captured."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from stepwatch._hooks import patch
from stepwatch._recorder import begin_phase, end_phase
from stepwatch.torch._compile import is_compiling
from stepwatch.torch._events import REPLAY, UPDATE

_Call = Callable[..., Any]
# The optimizers that update in a graph. One without a pass or an update has none of these.
_Content = list[weakref.ref[Any]]

_contents: weakref.WeakKeyDictionary[Any, _Content] = weakref.WeakKeyDictionary()
# The graph that is being captured, if any.
capturing: list[Any] = []


def note(optimizer: Any = None) -> None:
    """Add a pass, or this optimizer's update, to that graph."""
    content = _contents.setdefault(capturing[0], [])
    if optimizer is not None:
        content.append(weakref.ref(optimizer))


def _wrap_begin(call: _Call) -> _Call:
    def capture_begin(graph: Any, *args: Any, **kwargs: Any) -> Any:
        result = call(graph, *args, **kwargs)
        _contents.pop(graph, None)
        capturing[:] = [graph]
        return result

    return capture_begin


def _wrap_end(call: _Call) -> _Call:
    def capture_end(graph: Any, *args: Any, **kwargs: Any) -> Any:
        capturing.clear()
        return call(graph, *args, **kwargs)

    return capture_end


def _wrap_replay(call: _Call) -> _Call:
    def replay(graph: Any) -> Any:
        if is_compiling() or graph not in _contents or not begin_phase(REPLAY, graph):
            return call(graph)
        try:
            result = call(graph)
        finally:
            end_phase(REPLAY)
        for reference in _contents[graph]:
            if (optimizer := reference()) is not None:
                end_phase(UPDATE, optimizer)
        return result

    return replay


def watch(graph_class: type) -> None:
    """Hook into `CUDAGraph` or its like."""
    patch(_wrap_begin, "capture_begin", graph_class)
    patch(_wrap_end, "capture_end", graph_class)
    patch(_wrap_replay, "replay", graph_class)
