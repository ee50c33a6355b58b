"""The communication and vitals of stepwatch.h, and NCCL's side of its plugin, through ctypes."""

import os
from ctypes import (
    CDLL,
    CFUNCTYPE,
    Structure,
    byref,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint64,
    c_void_p,
    sizeof,
)

library = CDLL(os.environ["NVTX_INJECTION64_PATH"])
library.stepwatch_group_create.restype = c_void_p
library.stepwatch_operation_issue.restype = library.stepwatch_wait_start.restype = c_uint64


class Operation(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("kind", c_char_p),
        ("group", c_void_p),
        *((name, c_int64) for name in ("sequence", "bytes", "peer", "is_captured")),
    )


def group(name, description, ranks):
    members = (c_int64 * len(ranks))(*ranks)
    return library.stepwatch_group_create(name, description, members, c_size_t(len(ranks)))


def issue(kind, group, sequence=-1, size=-1, peer=-1):
    operation = Operation(sizeof(Operation), kind, group, sequence, size, peer)
    return library.stepwatch_operation_issue(byref(operation), None)


def wait_start(*operations):
    ids = (c_uint64 * len(operations))(*operations)
    return library.stepwatch_wait_start(ids, c_size_t(len(ids)), None)


class _Collective(Structure):
    _fields_ = (
        ("sequence", c_uint64),
        ("function", c_char_p),
        ("source", c_void_p),
        ("target", c_void_p),
        ("count", c_size_t),
        ("root", c_int),
        ("type", c_char_p),
        ("channels", c_uint8),
    )


class _Channel(Structure):
    _fields_ = (("number", c_uint8), ("start", c_uint64))


class Nccl:
    """One communicator, which calls the plugin as NCCL's src/plugin/profiler.cc does."""

    def __init__(self, version, ranks, rank):
        plugin = CDLL(os.environ["NCCL_PROFILER_PLUGIN"])
        _, *slots = (c_void_p * 6).in_dll(plugin, f"ncclProfiler_v{version}")
        initialise, self._start, self._stop, self._change, self._finalise = (
            CFUNCTYPE(c_int)(slot) for slot in slots
        )
        self._kind, self._context, mask = c_uint8 if version == 4 else c_uint64, c_void_p(), c_int()
        identity = (byref(mask), None, c_uint64(0xABC))
        if version == 5:
            identity = (identity[2], *identity[:2])
        assert initialise(byref(self._context), *identity, 1, ranks, rank, None) == 0
        assert mask.value == 2 | 4 | 64

    def _begin(self, kind, parent, body):
        fields = (("kind", self._kind), ("parent", c_void_p), ("rank", c_int), ("body", type(body)))
        event, handle = type("Event", (Structure,), {"_fields_": fields}), c_void_p()
        assert self._start(self._context, byref(handle), byref(event(kind, parent, 0, body))) == 0
        return handle

    def run(self, function, sequence, count, channels):
        """`channels` are each one's start and end. NCCL announces none of them, as it may."""
        body = _Collective(sequence, function, None, None, count, 0, b"ncclBfloat16", 0)
        batch = self._begin(1, None, c_uint64())
        if not batch:
            return
        collective = self._begin(2, batch, body)
        self._stop(batch)
        self._stop(collective)
        for number, (start, end) in enumerate(channels):
            channel = self._begin(64, collective, _Channel(number, start))
            self._change(channel, 22, byref(c_uint64(end)))
            self._stop(channel)

    def close(self):
        self._finalise(self._context)
