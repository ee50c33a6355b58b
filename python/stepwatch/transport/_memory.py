"""Registered memory."""

from __future__ import annotations

from typing import Any, NamedTuple

from stepwatch import _guard
from stepwatch.transport._errors import InvalidRequestError


class HostMemory(NamedTuple):
    """Where a buffer's bytes are, for as long as `owner` lives."""

    owner: object
    address: int
    size: int
    is_writable: bool


def locate(buffer: Any) -> HostMemory:
    """Find the bytes of a tensor on the host, or of anything with the buffer protocol."""
    if hasattr(buffer, "data_ptr"):
        if buffer.device.type != "cpu":
            raise InvalidRequestError(f"a tensor on {buffer.device} needs register_device")
        if not buffer.is_contiguous():
            raise InvalidRequestError("the tensor is not contiguous")
        # Its storage, since `tensor.data = ...` would free that under the tensor.
        return HostMemory(buffer.untyped_storage(), buffer.data_ptr(), buffer.nbytes, True)
    view = memoryview(buffer)
    if not view.contiguous:
        raise InvalidRequestError("the buffer is not contiguous")
    return HostMemory(view, _guard.address_of(view), view.nbytes, not view.readonly)


def check_count(name: str, count: int) -> int:
    """Return a size, offset or address that fits the native type."""
    if not 0 <= count < 1 << 64:
        raise InvalidRequestError(f"{name} cannot be {count}")
    return count


class Region:
    """Registered memory. It and its buffer stay until it, or its worker, is closed."""

    def __init__(self, native: _guard.Region, held: object, open_regions: set[Region]) -> None:
        self._native = native
        self._held = held
        self._open_regions = open_regions
        open_regions.add(self)

    @property
    def address(self) -> int:
        """Where it is in this process."""
        return self._native.address()

    @property
    def size(self) -> int:
        """Its size in bytes."""
        return self._native.size()

    @property
    def descriptor(self) -> bytes:
        """Bytes that let a peer read the region, and write it unless it is read-only.

        They hold the worker's secret, so give them only to the job.
        """
        return self._native.descriptor()

    @property
    def buffer(self) -> memoryview:
        """The bytes of an arena's region. They are not handed out again while a view lives."""
        view = self._native.view()
        if view is None:
            raise InvalidRequestError("only an open region of an arena has a buffer of its own")
        return view

    def close(self) -> None:
        """Unregister it. This is refused while a transfer of this worker uses it.

        A peer gets a second to finish what it has been granted, and is then cut off.
        """
        self._native.close()
        self._held = None
        self._open_regions.discard(self)

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Arena:
    """One mapping that hands out regions."""

    def __init__(self, native: _guard.Arena, open_regions: set[Region]) -> None:
        self._native = native
        self._open_regions = open_regions

    @property
    def free_bytes(self) -> int:
        """How much is not handed out."""
        return self._native.free_bytes()

    @property
    def numa_node(self) -> int | None:
        """The node that it is bound to."""
        return self._native.numa_node()

    def allocate(self, size: int, alignment: int = 64) -> Region:
        """Hand out a region, whose content is unspecified. Closing it gives it back."""
        native = self._native.allocate(
            check_count("size", size), check_count("alignment", alignment)
        )
        return Region(native, None, self._open_regions)
