"""What the `stream` argument of a mark or a range can be."""

from __future__ import annotations

import operator
import os
import sys
from typing import Any, Literal, NamedTuple

from stepwatch._hooks import raise_if_signalled

_NO_STREAM = (0, 0)
# The number of each driver in stepwatch.h, and its library.
_DRIVERS = {
    "cuda": (1, "libcuda.so.1"),
    "acl": (2, "libascendcl.so"),
    "opencl": (3, "libOpenCL.so.1"),
}


class Stream(NamedTuple):
    """A raw CUstream, aclrtStream or cl_command_queue, with the driver that it belongs to."""

    driver: Literal["cuda", "acl", "opencl"]
    handle: int


class Resolved(NamedTuple):
    """A stream as the recorder takes it."""

    driver: int
    handle: int


def number_of(driver: str) -> int:
    """Return the number that stepwatch.h gives a driver."""
    return _DRIVERS[driver][0]


def _is_loaded(driver: str) -> bool:
    import ctypes

    try:
        ctypes.CDLL(_DRIVERS[driver][1], mode=os.RTLD_NOLOAD)
    except OSError as error:
        raise_if_signalled(error)
        return False
    return True


_only_driver: str | None = None


def _resolve_raw(handle: int) -> tuple[int, int]:
    # One driver's handle would crash another, so there is no guessing.
    global _only_driver
    if _only_driver is None:
        drivers = [driver for driver in _DRIVERS if _is_loaded(driver)]
        if not drivers:
            return _NO_STREAM
        if len(drivers) > 1:
            raise ValueError(
                f"{' and '.join(drivers)} are both loaded; say whose stream this is, "
                f"as in stepwatch.Stream({drivers[0]!r}, handle)"
            )
        _only_driver = drivers[0]
    return _DRIVERS[_only_driver][0], handle


def _resolve_torch(stream: Any) -> tuple[int, int]:
    device = getattr(stream, "device", None)
    if device is None or device.type == "cpu":
        return _NO_STREAM
    torch = sys.modules["torch"]
    # torch_npu, and torch.cuda before 2.11, take a generic stream for their own and read past it.
    if type(stream) is getattr(torch, "Stream", None):
        names = ("stream_id", "device_index", "device_type")
        stream = getattr(torch, device.type).Stream(**{one: getattr(stream, one) for one in names})
    # On ROCm a "CUDA" stream is not NVIDIA's. And to the driver, 0 is the current device's default.
    if (
        hasattr(stream, "cuda_stream")
        and not torch.version.hip
        and (stream.cuda_stream or device.index == torch.cuda.current_device())
    ):
        return _DRIVERS["cuda"][0], stream.cuda_stream
    from stepwatch import _torch_events

    return _torch_events.resolve(stream)


def resolve(stream: Any) -> tuple[int, int]:
    """Return the driver's number and the handle; 0 and 0 for a stream that has no device."""
    if isinstance(stream, Resolved):
        return stream
    if isinstance(stream, Stream):
        if stream.driver not in _DRIVERS:
            raise ValueError(f"a driver is one of {', '.join(_DRIVERS)}, not {stream.driver!r}")
        return _DRIVERS[stream.driver][0], operator.index(stream.handle)
    if isinstance(stream, int):
        return _resolve_raw(stream)
    if type(stream).__module__.partition(".")[0] == "pyopencl":
        return _DRIVERS["opencl"][0], stream.int_ptr
    if hasattr(stream, "wait_stream"):
        return _resolve_torch(stream)
    raise TypeError(
        f"a stream is a torch stream, a stepwatch.Stream or an int, not {type(stream).__name__}"
    )
