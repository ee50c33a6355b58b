"""Times the wait for reduced gradients at the end of a backward pass.

DDP reduces gradients while the pass goes on, so a reduction that is waiting for a peer does not
mean that the rank is. The rank waits only in a callback that autograd runs after the last operator.
We queue one of our own before that, and from there to the end of the pass is `communication`.
"""

from __future__ import annotations

import sys
from typing import Any

import torch

from stepwatch import _recorder
from stepwatch._hooks import guarded
from stepwatch.torch import _devices

_engine: Any = torch.autograd.Variable._execution_engine

reruns_failed_passes = False
"""Set by the guard. A pass that raises can leave reductions in gloo's queue, and those then count
as overlapped however late they start, since only the same pass comes next."""


def _queue_wait(_: object) -> None:
    _engine.queue_callback(
        _recorder.begin_device_wait if _devices.waits_on_device else _recorder.begin_host_wait
    )


@guarded("the wait after a backward pass")
def watch(outputs: tuple[Any, ...]) -> Any:
    """Return a hook to remove after the pass, or None if it cannot be watched."""
    first_node = getattr(outputs[0], "grad_fn", None) if outputs else None
    # Compiled autograd would try to compile the hook.
    compiler = sys.modules.get("torch._dynamo.compiled_autograd")
    if first_node is None or getattr(compiler, "compiled_autograd_enabled", False):
        return None
    hook = first_node.register_prehook(_queue_wait)
    _recorder.overlap_reductions(True)
    return hook
