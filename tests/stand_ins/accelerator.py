"""A stand-in for an accelerator whose streams run by themselves, and for its collectives.

Each stream is a thread that works through a queue, in real time, so the host runs ahead. Tensors
stay on the CPU and no data moves between ranks. PyTorch's own DDP and FSDP2 run on it unchanged.

The collectives follow ProcessGroupNCCL and ProcessGroupHCCL. A call returns once it is queued. It
runs on the group's stream, after what the current stream has been given, and `wait` holds up the
current stream. NCCL runs a synchronous call on the current stream instead, and returns no Work.
"""

import contextlib
import itertools
import os
import queue
import threading
import time
import warnings
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

TRANSFER = 0.001


class Device(NamedTuple):
    type: str = "xpu"
    index: int = 0


class Event:
    def __init__(self, enable_timing=False):
        self._passed = None

    def record(self, stream=None):
        passed = self._passed = threading.Event()

        def note():
            passed.time = time.monotonic()
            passed.set()

        (stream or current_stream()).put(note)

    def wait(self, stream=None):
        if self._passed:
            (stream or current_stream()).put(self._passed.wait)

    def query(self):
        return self._passed.is_set()

    def synchronize(self):
        self._passed.wait()

    def elapsed_time(self, end):
        return 1e3 * (end._passed.time - self._passed.time)


class Stream:
    device = Device()
    _ids = itertools.count()

    def __init__(self, priority=0):
        self.stream_id, self._queue = next(self._ids), queue.SimpleQueue()
        self.put = self._queue.put
        threading.Thread(target=self._work, daemon=True).start()

    def _work(self):
        while True:
            self._queue.get()()

    def record_event(self, event=None):
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event):
        event.wait(self)

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def natively_after(self, other=None):
        """As C++ does it, where no hook in Python sees it. Returns what waits for all so far."""
        if other:
            self.put(other.natively_after())
        done = threading.Event()
        self.put(done.set)
        return done.wait


_current = []


def current_stream(device=None):
    return _current[-1]


@contextlib.contextmanager
def stream(chosen):
    _current.append(chosen)
    try:
        yield
    finally:
        _current.pop()


def launch(milliseconds):
    current_stream().put(lambda: time.sleep(milliseconds / 1e3))


def synchronize(device=None):
    current_stream().natively_after()()


class Collectives:
    def __init__(self, meeting, library):
        self._meeting, self._library, self._stream = meeting, library, Stream()
        self._latest = lambda: None
        # Works are held, so that each keeps its Python object.
        self._ends = {}

    def _run(self):
        self._meeting.wait()
        time.sleep(TRANSFER)

    def _launch(self, on):
        """A communicator runs its operations in order, on whichever streams."""
        on.put(self._latest)
        on.put(self._run)
        self._latest = on.natively_after()
        return self._latest

    def issue(self, outputs, is_async):
        if not is_async and self._library == "nccl":
            self._launch(current_stream())
            return dist.Work.boxed(None)
        self._stream.natively_after(current_stream())
        end = self._launch(self._stream)
        if is_async and self.is_reducer():
            # DDP's reducer waits once the pass has run its last operator.
            torch.autograd.Variable._execution_engine.queue_callback(lambda: self.join(end))
        (done := torch.futures.Future()).set_result(outputs)
        work = torch._C._distributed_c10d._create_work_from_future(done)
        self._ends[work] = end
        return work.boxed()

    @staticmethod
    def is_reducer():
        return torch._C._current_graph_task_id() != -1

    def join(self, end=None):
        current_stream().put(end or self._latest)

    def wait(self, work):
        self.join(self._ends.pop(work))
        return True

    def kernel(self, schema):
        names = [argument.name for argument in schema.arguments]

        def run(*args):
            first = args[0]
            outputs = [first] if torch.is_tensor(first) else first
            if "allgather_" in schema.name and isinstance(outputs[0], list):
                outputs = [one.copy_(args[1][0]) for one in outputs[0]]
            elif names[0].startswith("output"):
                first.data.zero_()
            work = self.issue(outputs, dict(zip(names, args, strict=False)).get("async_op", True))
            return (first, work) if len(schema.returns) == 2 else work

        return run


def install(rank, meeting, library):
    """Call it in each rank, before stepwatch looks. `meeting` is a barrier of all ranks."""
    _current.append(Stream())
    threading.excepthook = lambda failure: os.abort()
    for module in (torch.cpu, torch.xpu):
        vars(module).update(
            Stream=Stream,
            Event=Event,
            current_stream=current_stream,
            stream=stream,
            synchronize=synchronize,
        )
    vars(torch.xpu).update(
        is_initialized=lambda: True,
        is_current_stream_capturing=lambda: False,
        current_device=lambda: 0,
        memory_stats_as_nested_dict=lambda _: {},
    )
    torch.Tensor.record_stream = lambda *_: None

    collectives = Collectives(meeting, library)
    collectives.kernels = torch.library.Library("c10d", "IMPL")
    names = "allreduce_ broadcast_ allgather_ _allgather_base_ _reduce_scatter_base_"
    with warnings.catch_warnings(action="ignore"):
        for name in names.split():
            schema = getattr(torch.ops.c10d, name).default._schema
            collectives.kernels.impl(name, collectives.kernel(schema), "CPU")
    dist.Work.wait = lambda work: collectives.wait(work)
    broadcast = dist._broadcast_coalesced
    dist._broadcast_coalesced = lambda *args: (broadcast(*args), collectives.join())
    return lambda: dist.init_process_group(
        "fake", rank=rank, world_size=meeting.parties, store=FakeStore()
    )
