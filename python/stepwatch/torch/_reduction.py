"""Times the wait for reduced gradients at the end of a backward pass.

DDP reduces gradients while the pass goes on, so a reduction that is waiting for a peer does not
mean that the rank is. The rank waits only in a callback that autograd runs after the last operator.
We queue one of our own before that, and from there to the end of the pass is `communication`.
"""

from __future__ import annotations

import sys
from typing import Any

import torch

from stepwatch import _native
from stepwatch._hooks import guarded
from stepwatch.torch import _devices

_engine: Any = torch.autograd.Variable._execution_engine


class Reduction:
    """The end of one backward pass. It takes over that pass's range."""

    def __init__(self, first_node: Any, backward: int, stream: object) -> None:
        self._backward = backward
        self._stream = stream
        self._wait = 0
        self._hook = first_node.register_prehook(self._queue)
        _native.overlap_reductions(stream is None)

    def _queue(self, _: object) -> None:
        _engine.queue_callback(self._begin_wait)

    def _begin_wait(self) -> None:
        # Time on a stream cannot be taken out of a range afterwards, so there the pass ends here.
        if self._stream is not None:
            _native.range_end(self._backward)
            self._backward = 0
        self._wait = _native.collective_start("gradient reduction", self._stream)

    def finish(self) -> None:
        """End the ranges."""
        _native.range_end(self._wait)
        _native.range_end(self._backward)
        _native.overlap_reductions(False)
        self._hook.remove()


@guarded("the wait after a backward pass")
def watch(outputs: tuple[Any, ...], backward: int) -> Reduction | None:
    """Return None if the pass has no such wait: without DDP, or a collective on a device."""
    is_on_device = _devices.accelerator() is not None and _devices.waits_on_device()
    if not (is_on_device or _native.has_seen_ddp()):
        return None
    first_node = getattr(outputs[0], "grad_fn", None) if outputs else None
    # Compiled autograd would try to compile the hook.
    compiler = sys.modules.get("torch._dynamo.compiled_autograd")
    if first_node is None or getattr(compiler, "compiled_autograd_enabled", False):
        return None
    return Reduction(first_node, backward, _devices.current_stream() if is_on_device else None)
