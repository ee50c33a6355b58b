"""Host memory of a peer, read into buffers of OpenCL. PoCL runs them on the processor."""

import ctypes
from ctypes import POINTER, byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

import pytest

from peer import MIB, pattern
from stepwatch import _guard
from stepwatch.transport import Worker

pytestmark = pytest.mark.release_only

ALL_DEVICES, READ_WRITE, ALLOC_HOST_PTR, MAP_READ_WRITE = 0xFFFFFFFF, 1, 1 << 4, 3
SIZE, STAGING = 37 * MIB + 5, 32 * MIB


class OpenCl:
    def __init__(self):
        self._library = ctypes.CDLL("libOpenCL.so.1")
        platform, device = c_void_p(), c_void_p()
        self._call("clGetPlatformIDs", 1, byref(platform), None)
        self._call("clGetDeviceIDs", platform, c_uint64(ALL_DEVICES), 1, byref(device), None)
        self._context = self._make("clCreateContext", None, 1, byref(device), None, None)
        self._queue = self._make("clCreateCommandQueue", self._context, device, c_uint64(0))

    def _call(self, name, *arguments):
        assert getattr(self._library, name)(*arguments) == 0, name

    def _make(self, name, *arguments):
        function, status = getattr(self._library, name), c_int()
        function.restype = c_void_p
        made = c_void_p(function(*arguments, byref(status)))
        assert status.value == 0, name
        return made

    def buffer(self, size, flags=READ_WRITE):
        return self._make("clCreateBuffer", self._context, c_uint64(flags), c_size_t(size), None)

    def pinned(self, size):
        buffer = self.buffer(size, READ_WRITE | ALLOC_HOST_PTR)
        place = c_uint64(MAP_READ_WRITE), c_size_t(0), c_size_t(size), c_uint(0), None, None
        address = self._make("clEnqueueMapBuffer", self._queue, buffer, 1, *place)
        return memoryview(ctypes.cast(address, POINTER(ctypes.c_ubyte * size)).contents)

    def copy(self, way, buffer, offset, view):
        host = (
            (ctypes.c_char * len(view)).from_buffer_copy(view)
            if view.readonly
            else (ctypes.c_char * len(view)).from_buffer(view)
        )
        place = c_size_t(offset), c_size_t(len(view)), host, 0, None, None
        self._call(f"clEnqueue{way}Buffer", self._queue, buffer, 1, *place)

    def content(self, buffer, size):
        self.copy("Read", buffer, 0, memoryview(data := bytearray(size)))
        return data


@pytest.fixture(scope="module")
def opencl(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl")))
        return OpenCl()


def register(worker, opencl, buffer, size):
    def to_device(offset, view):
        opencl.copy("Write", buffer, offset, view)

    # A buffer has a handle, and no address.
    return worker.register_device(buffer.value, size, to_device=to_device)


def offer_from_arena(peer):
    return peer(
        "region = worker.arena(size + MIB).allocate(size); region.buffer[:] = pattern(size); "
        "region.descriptor",
        size=SIZE,
    )


def test_a_peers_arena_is_read_into_a_buffer_through_pinned_memory(opencl, peer, transport):
    buffer = opencl.buffer(SIZE)
    with Worker(transport, staging=opencl.pinned(STAGING)) as worker:
        region = register(worker, opencl, buffer, SIZE)
        worker.wait(worker.read(offer_from_arena(peer), region, verify=True), 30)
    assert opencl.content(buffer, SIZE) == pattern(SIZE)


def test_a_refill_takes_one_buffer_from_two_donors(opencl, spawn, worker, transport):
    buffer, donors = opencl.buffer(SIZE), [[offer_from_arena(spawn(transport))] for _ in range(2)]
    region = register(worker, opencl, buffer, SIZE)
    _guard.copy_from_donors(worker._native, [region._native], donors, 30)
    assert opencl.content(buffer, SIZE) == pattern(SIZE)
