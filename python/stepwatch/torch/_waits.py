"""Records each wait for a collective, wherever PyTorch has one.

A wait is tied to its operations by the address of their Work, or of their output's storage. Neither
object is held, since that would keep its tensors alive.

On an accelerator, a wait holds up a stream and not the host. It costs the step something only on
the stream that the job computes on, so that one gets a marker before and after. A wait on another
stream, as in FSDP, is passed on through its events until the compute stream waits for one of those.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from stepwatch import _recorder
from stepwatch._hooks import guarded, patch
from stepwatch._recorder import native_address
from stepwatch._streams import Resolved
from stepwatch.torch import _devices, _dispatcher
from stepwatch.torch._compile import is_compiling

_Call = Callable[..., Any]
_Operations = tuple[int, ...]
# And whether they are only queued by the host.
_Expected = tuple[_Operations, bool]

_native: Any = torch._C
_engine: Any = torch.autograd.Variable._execution_engine

# Of each of the tables below. Many a Work is waited for in C++, and so never looked up.
_MOST_KEPT = 4096
# For each stream. They pile up where the job joins it in a way that is not seen.
_MOST_BEHIND = 256


class _Aside(NamedTuple):
    """A wait of another stream than the one that computes."""

    operations: _Operations
    stream: Resolved


# Or the id of a range.
_Wait = _Aside | int


class _Thread(threading.local):
    # Its calls are the guard's, and no part of the job.
    is_hidden = False
    # Its calls have been recorded by their caller.
    is_covered = False
    # What it has issued in a batch, which is launched only when that ends.
    batch: list[int] | None = None
    # What it has issued in a call that waits inside C++, and the wait that is open there.
    inside: list[int] | None = None
    wait_inside: _Wait = 0


class _Reducer:
    """DDP's reducer waits in a callback that it queues with the last bucket of a backward pass."""

    exists = False
    graph_task = -1
    operations: list[int] = []  # noqa: RUF012 - the class is its only instance
    is_queued = False
    wait: _Wait = 0


thread = _Thread()
_by_work: dict[int, _Expected] = {}
_by_storage: dict[int, _Expected] = {}
_by_future: weakref.WeakKeyDictionary[Any, _Expected] = weakref.WeakKeyDictionary()
# Those that the job has yet to wait for, and among them those that each other stream has.
_open: dict[int, None] = {}
_behind: dict[Resolved, _Operations] = {}
_by_event: weakref.WeakKeyDictionary[Any, _Operations] = weakref.WeakKeyDictionary()
_tables: tuple[dict[int, Any], ...] = (_by_work, _by_storage, _open)


def _still_open(operations: _Operations) -> _Operations:
    return tuple(filter(_open.__contains__, operations))


def _pass_on(operations: _Operations, stream: Resolved) -> None:
    behind = dict.fromkeys(_still_open(_behind.get(stream, ())) + operations)
    _behind[stream] = tuple(behind)[-_MOST_BEHIND:]


def _begin(operations: _Operations, is_queued: bool) -> _Wait:
    computing = _devices.compute_stream()
    if is_queued and (stream := _devices.current_stream()) and stream != computing:
        return _Aside(operations, stream)
    for operation in operations:
        _open.pop(operation, None)
    return _recorder.wait_start(operations, computing)


def end(wait: _Wait) -> None:
    """End what `before_issuing` has begun."""
    if isinstance(wait, int):
        _recorder.range_end(wait)
        return
    _open.update(dict.fromkeys(wait.operations))
    _pass_on(*wait)
    if wait.operations:
        _recorder.finish(wait.operations[-1], wait.stream)


def before_issuing(operation: int, *, is_queued: bool, blocks: bool) -> _Wait:
    """Return the wait, or 0, that the call itself is."""
    if not operation:
        return 0
    if thread.batch is not None and is_queued:
        thread.batch.append(operation)
        return 0
    if thread.inside is not None:
        end(thread.wait_inside)
        thread.inside.append(operation)
        thread.wait_inside = _begin(tuple(thread.inside[-2:]), is_queued)
        return 0
    if blocks:
        return _begin((operation,), is_queued)
    _open[operation] = None
    if _Reducer.exists and (task := _native._current_graph_task_id()) != -1:
        if task != _Reducer.graph_task:
            _Reducer.graph_task, _Reducer.operations = task, []
            _engine.queue_callback(_begin_reduction)
        _Reducer.operations.append(operation)
        _Reducer.is_queued = is_queued
    return 0


def _begin_reduction() -> None:
    if operations := _still_open(tuple(_Reducer.operations)):
        _Reducer.wait = _begin(operations, _Reducer.is_queued)
        _engine.queue_callback(_end_reduction)


def _end_reduction() -> None:
    wait, _Reducer.wait = _Reducer.wait, 0
    if wait:
        end(wait)


def end_backward() -> None:
    """End the reducer's wait if an error has left it open."""
    if _Reducer.wait:
        _recorder.note_failed_wait()
        _end_reduction()


@guarded("the waits for collectives")
def expect(operation: int, boxed_work: Any, outputs: list[Any], *, is_queued: bool) -> None:
    """Note by what the job may come to wait for an operation."""
    expected = (operation,), is_queued
    # NCCL has no Work for a call that blocks its stream, or that is part of a batch.
    if (work := dist.Work.unbox(boxed_work)) is not None:
        _by_work[native_address(work)] = expected
    for output in outputs:
        if output.layout is torch.strided:
            _by_storage[_native._storage_address(output)] = expected
    if len(_by_work) + len(_by_storage) + len(_open) > 4 * _MOST_KEPT:
        for table in _tables:
            for key in list(table)[:-_MOST_KEPT]:
                table.pop(key, None)


def expect_batch(operations: _Operations, works: list[Any]) -> None:
    """Do the same for the legs of a batch on a device, which have one Work or one each."""
    for place, work in enumerate(works):
        own = operations[place : place + 1] if len(works) == len(operations) else operations
        if work is not None and all(own):
            _by_work[native_address(work)] = own, True


def _wait_for(expected: _Expected | None, call: _Call, /, *args: Any, **kwargs: Any) -> Any:
    if expected is None or thread.is_hidden:
        return call(*args, **kwargs)
    wait = _begin(*expected)
    try:
        return call(*args, **kwargs)
    except BaseException:
        _recorder.note_failed_wait()
        raise
    finally:
        end(wait)


def _wrap_work_wait(call: _Call) -> _Call:
    def wait(work: Any, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or thread.is_hidden:
            return call(work, *args, **kwargs)
        # A wait for who knows what still shows that something has passed us by.
        begun = _begin(*_by_work.pop(native_address(work), ((), True)))
        # pybind11 tells a subclass's call of its base by this frame's name and first argument.
        try:
            return call(work, *args, **kwargs)
        except BaseException:
            _recorder.note_failed_wait()
            raise
        finally:
            end(begun)

    return wait


def _wrap_get_future(call: _Call) -> _Call:
    def get_future(work: Any) -> Any:
        future = call(work)
        if not is_compiling() and (expected := _by_work.get(native_address(work))):
            _by_future[future] = expected
        return future

    return get_future


def _wrap_then(call: _Call) -> _Call:
    def then(future: Any, *args: Any, **kwargs: Any) -> Any:
        following = call(future, *args, **kwargs)
        if not is_compiling() and (expected := _by_future.get(future)):
            _by_future[following] = expected
        return following

    return then


def _wrap_future_wait(call: _Call) -> _Call:
    def wait(future: Any) -> Any:
        if is_compiling():
            return call(future)
        return _wait_for(_by_future.pop(future, None), call, future)

    return wait


def _wrap_batch_start(call: _Call) -> _Call:
    def start_coalescing(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        thread.batch = []
        return result

    return start_coalescing


def _wrap_batch_end(call: _Call) -> _Call:
    def end_coalescing(*args: Any, **kwargs: Any) -> Any:
        operations, thread.batch = tuple(thread.batch or ()), None
        # Without a Work, the call itself is what waits.
        work = _wait_for((operations, True) if operations else None, call, *args, **kwargs)
        expect_batch(operations, [work] if operations else [])
        return work

    return end_coalescing


def _wrap_waiting_inside(call: _Call) -> _Call:
    def wait_inside(*args: Any, **kwargs: Any) -> Any:
        if is_compiling() or thread.inside is not None:
            return call(*args, **kwargs)
        thread.inside = []
        try:
            return call(*args, **kwargs)
        except BaseException:
            _recorder.note_failed_wait()
            raise
        finally:
            wait, thread.wait_inside, thread.inside = thread.wait_inside, 0, None
            if wait:
                end(wait)

    return wait_inside


def _wrap_preparing(call: _Call) -> _Call:
    def prepare_for_backward(*args: Any) -> Any:
        _Reducer.exists = True
        return call(*args)

    return prepare_for_backward


def _wrap_event_record(call: _Call) -> _Call:
    def record(event: Any, stream: Any = None) -> Any:
        if _behind and not is_compiling():
            if operations := _behind.get(_devices.resolve(stream)):  # type: ignore[arg-type]
                _by_event[event] = operations
            else:
                _by_event.pop(event, None)
        return call(event, stream)

    return record


def _wrap_event_wait(call: _Call) -> _Call:
    def wait(event: Any, stream: Any = None) -> Any:
        operations = _still_open(_by_event.get(event, ())) if _behind and not is_compiling() else ()
        waiting = _devices.resolve(stream) if operations else None
        if waiting and waiting == _devices.compute_stream():
            return _wait_for((operations, False), call, event, stream)
        if waiting:
            _pass_on(operations, waiting)
        return call(event, stream)

    return wait


def _watch_events(module: Any) -> None:
    # A stream waits for another through these two as well.
    patch(_wrap_event_record, "record", module.Event)
    patch(_wrap_event_wait, "wait", module.Event)


class _Functional:
    library: Any = None


@guarded("the waits for functional collectives")
def _watch_functional_waits() -> None:
    redispatch = torch.ops._c10d_functional.wait_tensor.default._handle.redispatch_boxed
    below = _dispatcher.keys_below()

    @guarded("the waits for functional collectives")
    def find(tensor: Any) -> _Expected | None:
        is_plain = tensor.layout is torch.strided and not tensor.is_meta
        return _by_storage.pop(_native._storage_address(tensor), None) if is_plain else None

    def wait_tensor(keys: Any, tensor: Any) -> Any:
        return _wait_for(find(tensor), redispatch, keys & below, tensor)

    _Functional.library = torch.library.Library("_c10d_functional", "IMPL")  # type: ignore[no-untyped-call]
    _Functional.library.impl("wait_tensor", wait_tensor, "BackendSelect", with_keyset=True)


def install() -> None:
    """Hook into each way of waiting."""
    patch(_wrap_work_wait, "wait", dist.Work)
    patch(_wrap_get_future, "get_future", dist.Work)
    patch(_wrap_then, "then", _native.Future)
    patch(_wrap_future_wait, "wait", _native.Future)
    patch(_wrap_batch_start, "_start_coalescing", dist.ProcessGroup)
    patch(_wrap_batch_end, "_end_coalescing", dist.ProcessGroup)
    patch(_wrap_waiting_inside, "_broadcast_coalesced", dist)
    patch(_wrap_waiting_inside, "_verify_params_across_processes", dist)
    patch(_wrap_waiting_inside, "_rebuild_buckets", _native._distributed_c10d.Reducer)
    patch(_wrap_preparing, "prepare_for_backward", _native._distributed_c10d.Reducer)
    _watch_functional_waits()
    _devices.on_adoption.append(_watch_events)
