"""A stand-in for torch_npu, over that for Ascend's runtime.

Work waits in a queue on the host until `synchronize`. Whatever would drain the queue ends the
process instead.
"""

import os
from ctypes import CDLL, byref, c_int, c_int64, c_void_p
from types import SimpleNamespace

import torch

_acl = CDLL("libascendcl.so")
_acl.fake_init()
_RAW_STREAM = c_void_p(16)
_queue = []


def launch(nanoseconds):
    _queue.append(lambda: _acl.fake_work(_RAW_STREAM, c_int64(nanoseconds)))


def _synchronize():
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
    elapsed_time = _drain

    def __init__(self, enable_timing):
        assert enable_timing
        self._raw, self._is_queued = c_void_p(), False
        _acl.aclrtCreateEventExWithFlag(byref(self._raw), 8)
        self.npu_event = self._raw.value

    def record(self, _stream):
        def run():
            _acl.aclrtRecordEvent(self._raw, _RAW_STREAM)
            self._is_queued = False

        self._is_queued = True
        _queue.append(run)

    def query(self):
        status = c_int()
        if not self._is_queued:
            _acl.aclrtQueryEventStatus(self._raw, byref(status))
        return status.value == 1


torch.npu = npu = SimpleNamespace(
    Event=Event,
    mstx=type("mstx", (), {}),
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
