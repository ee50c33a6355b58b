"""Records each collective, send and receive as it is issued. _waits.py does the waiting for it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from stepwatch import _recorder
from stepwatch._hooks import guarded, patch
from stepwatch._imports import when_imported
from stepwatch._streams import Resolved
from stepwatch.torch import _compile, _devices, _dispatcher, _groups, _waits
from stepwatch.torch._dispatcher import Kernel, Operator
from stepwatch.torch._events import RECEIVING
from stepwatch.torch._groups import UNKNOWN
from stepwatch.torch._waits import thread

# By a part of the operator's name. The first that fits counts.
_KINDS = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "alltoall": "all_to_all",
    **{kind: kind for kind in ("barrier", "broadcast", "reduce", "gather", "scatter")},
    **{kind: kind for kind in ("send", "recv")},
}


# The arguments of `_recorder.issue`: the kind, group, sequence, size, peer and stream, and whether
# it is captured. A named tuple takes ten times as long to make.
_Issue = tuple[str, int, int, int, int, Resolved | None, bool]


def _flatten(value: Any) -> list[Any]:
    if type(value) is not list:
        return [value]
    if value and type(value[0]) is list:
        return [tensor for part in value for tensor in part]
    return value


def _size_of(tensors: list[Any]) -> int:
    # A generator would cost more than all the rest of this.
    size = 0
    for tensor in tensors:
        if tensor.layout is torch.strided:
            size += tensor.nbytes
    return size


def _describe(kind: str, group: Any, member: int | None, size: int, tensor: Any) -> _Issue:
    known = _groups.find(group)
    if kind in ("send", "recv"):
        sequence, peer = known.count_message(kind, member)
    else:
        sequence, peer = known.count_collective(), UNKNOWN
    stream, is_unseen = None, False
    if known.is_queued(group, tensor):
        stream = _devices.current_stream()
        is_unseen = stream is None or _devices.is_capturing()
    return kind, known.handle, sequence, size or UNKNOWN, peer, stream, is_unseen


def _note_receive(issue: _Issue) -> None:
    # A stage's input comes from a lower rank. What comes from a higher is the loss, to be logged.
    kind, _, _, _, peer, _, _ = issue
    if kind == "recv" and peer != UNKNOWN and dist.is_initialized() and peer < dist.get_rank():
        _recorder.begin_phase(RECEIVING)


def _make_kernel(operator: Operator) -> Kernel:
    kind = next((kind for part, kind in _KINDS.items() if part in operator.name), operator.name)
    group_at = operator.arguments.index("process_group")
    peer_at = operator.place_of("dst", "src")
    async_at = operator.place_of("async_op") or len(operator.arguments)
    redispatch, results = operator.redispatch, operator.results
    unbox = dist.ProcessGroup.unbox

    @guarded(f"c10d::{operator.name}")
    def describe(args: tuple[Any, ...]) -> tuple[_Issue, list[Any]] | None:
        outputs = _flatten(args[0])
        inputs = _flatten(args[1]) if group_at > 1 else outputs
        first = (outputs or inputs)[0]
        # The compiler is only working out shapes.
        if first.is_meta:
            return None
        size = 0 if kind == "barrier" else _size_of(outputs)
        if inputs is not outputs:
            size = max(size, _size_of(inputs))
        member = None if peer_at is None else args[peer_at]
        return _describe(kind, unbox(args[group_at]), member, size, first), outputs

    def kernel(keys: Any, args: tuple[Any, ...]) -> Any:
        described = None if thread.is_covered else describe(args)
        if described is None or thread.is_hidden:
            return redispatch(keys, *args)
        issue, outputs = described
        if kind == "recv":
            _note_receive(issue)
        operation = _recorder.issue(*issue)
        is_queued = issue[5] is not None
        is_async = len(args) <= async_at or args[async_at]
        blocks = results == 0 or (is_queued and not is_async)
        wait = _waits.before_issuing(operation, is_queued=is_queued, blocks=blocks)
        _recorder.set_in_kernel(True)
        try:
            result = redispatch(keys, *args)
        except BaseException:
            if wait:
                _recorder.note_failed_wait()
            raise
        finally:
            _recorder.set_in_kernel(False)
            if wait:
                _waits.end(wait)
        if operation and results:
            work = result if results == 1 else result[-1]
            _waits.expect(operation, work, outputs if is_async else [], is_queued=is_queued)
        return result

    return kernel


@guarded("HCCL's batches of sends and receives")
def _describe_batch(legs: list[Any]) -> list[_Issue]:
    issues = []
    for leg in legs:
        group = leg.group or dist.group.WORLD
        kind = "send" if "send" in leg.op.__name__ else "recv"
        member = _groups.find(group).member_of(leg.peer)
        issues.append(_describe(kind, group, member, _size_of([leg.tensor]), leg.tensor))
    return issues


def _is_on_npu(legs: object) -> bool:
    first = legs[0] if isinstance(legs, list) and legs else None
    return isinstance(first, dist.P2POp) and first.tensor.device.type == "npu"


def _wrap_batch(issue_all: Callable[[list[Any]], list[Any]]) -> Callable[..., Any]:
    def batch_isend_irecv(p2p_op_list: list[Any]) -> list[Any]:
        if _compile.is_compiling() or not _is_on_npu(p2p_op_list):
            return issue_all(p2p_op_list)
        issues = _describe_batch(p2p_op_list) or []
        for issue in issues:
            _note_receive(issue)
        operations = tuple(_recorder.issue(*issue) for issue in issues)
        thread.is_covered = True
        try:
            works = issue_all(p2p_op_list)
        finally:
            thread.is_covered = False
        _waits.expect_batch(operations, works)
        return works

    return batch_isend_irecv


def _watch_hccl_batches(_: object) -> None:
    """torch_npu's `batch_isend_irecv` calls its backend directly, and not the dispatcher."""
    patch(_wrap_batch, "batch_isend_irecv", dist, dist.distributed_c10d)


@guarded("collectives")
def install() -> None:
    """Count from now on, also while nothing records."""
    if not dist.is_available():
        return
    _compile.never_compile(sys.modules[__name__], _dispatcher, _groups, _waits, with_callees=True)
    _groups.note_existing()
    _waits.install()
    _dispatcher.record_with(_make_kernel)
    when_imported("torch_npu", _watch_hccl_batches)
