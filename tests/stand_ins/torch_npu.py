"""A stand-in for torch_npu, over that for Ascend's runtime.

Work waits in a queue on the host until `synchronize`. Whatever would drain the queue ends the
process instead. The queue fails as torch_npu's does, in the states of its NPUQueue.cpp.
"""

import os
import sys
from ctypes import CDLL, byref, c_int, c_int64, c_void_p
from pathlib import Path
from types import SimpleNamespace

import torch

_acl = CDLL("libascendcl.so")
_acl.fake_init()
_RAW_STREAM = c_void_p(16)
_queue = []


# ERROR_EXIT is reported once, and CAN_EXIT then drops all work. The other two are reported always.
_REPORTS = {
    "ERROR_EXIT": "The Inner error is reported as above.",
    "UCE_EXIT": "UCE ERROR",
    "STOP_EXIT": "FORCE STOP.",
}
queue = SimpleNamespace(state="RUN", before_enqueue=lambda: None)


def _report_failure():
    report = _REPORTS.get(queue.state)
    if queue.state == "ERROR_EXIT":
        queue.state = "CAN_EXIT"
    if report:
        raise RuntimeError(report)


def _enqueue(work):
    queue.before_enqueue()
    _report_failure()
    if queue.state == "RUN":
        _queue.append(work)


def launch(nanoseconds):
    _enqueue(lambda: _acl.fake_work(_RAW_STREAM, c_int64(nanoseconds)))


def _synchronize():
    _report_failure()
    while _queue:
        _queue.pop(0)()


def _drain(*_):
    os.abort()


class _Device(tuple):
    type, index = "npu", 0


class Stream:
    device, stream_id, wait_stream = _Device(), 1, None
    npu_stream = property(_drain)
    __hash__ = _drain


class Event:
    elapsed_time = wait = _drain

    def __init__(self, enable_timing):
        assert enable_timing
        self._raw, self._is_queued = c_void_p(), False
        _acl.aclrtCreateEventExWithFlag(byref(self._raw), 8)
        self.npu_event = self._raw.value

    def record(self, _stream=None):
        def run():
            _acl.aclrtRecordEvent(self._raw, _RAW_STREAM)
            self._is_queued = False

        self._is_queued = True
        _enqueue(run)

    def __del__(self):
        """Its destructor joins the queue, and drops what that reports."""
        if queue.state == "ERROR_EXIT":
            queue.state = "CAN_EXIT"

    def query(self):
        status = c_int()
        if not self._is_queued:
            _acl.aclrtQueryEventStatus(self._raw, byref(status))
        return status.value == 1


class _Mstx:
    """It calls MSTX only while the profiler is on, and through the queue if there is a stream."""

    client = None
    ranges = []  # noqa: RUF012

    @staticmethod
    def _call(stream, work):
        if _Mstx.client is not None:
            _enqueue(lambda: work(_RAW_STREAM)) if stream else work(None)

    def mark(self, message, stream=None):
        self._call(stream, lambda raw: self.client.mark(message.encode(), raw))

    @staticmethod
    def range_start(message, stream=None):
        if _Mstx.client is None:
            return 0
        ids = []
        _Mstx._call(stream, lambda raw: ids.append(_Mstx.client.start(message.encode(), raw)))
        _Mstx.ranges.append((stream, ids))
        return len(_Mstx.ranges)

    @staticmethod
    def range_end(range_id):
        stream, ids = _Mstx.ranges[range_id - 1]
        _Mstx._call(stream, lambda _: _Mstx.client.end(*ids))


def start_profiler():
    sys.path.append(str(Path(__file__).parent.parent / "helpers"))
    import mstx_client

    mstx_client.load_cann()()
    _Mstx.client = mstx_client.Client()


class GradScaler:
    def step(self, optimizer):
        """It has a step of its own. This one always finds an overflow."""


torch.npu = npu = SimpleNamespace(
    Event=Event,
    mstx=_Mstx,
    amp=SimpleNamespace(GradScaler=GradScaler),
    synchronize=_synchronize,
    current_stream=Stream,
    current_device=lambda: 0,
    set_device=lambda _: _acl.fake_init(),
    is_initialized=lambda: True,
    memory_stats_as_nested_dict=lambda _: {
        "allocated_bytes": {"all": {"current": 100, "peak": 300}},
        "reserved_bytes": {"all": {"current": 1000}},
    },
)
