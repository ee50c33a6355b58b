"""Workers and their transfers."""

from __future__ import annotations

import atexit
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from stepwatch import _guard
from stepwatch.transport._errors import InvalidRequestError, TransportError
from stepwatch.transport._memory import Arena, Region, check_count, locate

Copy: TypeAlias = Callable[[int, memoryview], object]
_Counts: TypeAlias = int | Sequence[int]


@dataclass(frozen=True)
class Availability:
    """A transport and its devices, or why it has none. It is true if it can be used."""

    name: str
    devices: list[str]
    obstacle: str | None

    def __bool__(self) -> bool:
        return bool(self.devices)


@dataclass(frozen=True)
class Connection:
    """What carries the data to a peer, and why."""

    transport: str
    devices: list[str]
    reason: str


def _names(interfaces: str | Iterable[str]) -> list[str]:
    names = interfaces.split(",") if isinstance(interfaces, str) else interfaces
    return [name.strip() for name in names if name.strip()]


def available(interfaces: str | Iterable[str] = ()) -> dict[str, Availability]:
    """Say what a worker would open if it named each transport. This listens nowhere."""
    found = _guard.available(_names(interfaces))
    return {name: Availability(name, devices, why or None) for name, devices, why in found}


class Transfer:
    """A read or write that is under way. It goes on without this handle."""

    def __init__(self, native: _guard.Transfer) -> None:
        self._native = native

    @property
    def done(self) -> bool:
        """Whether it is over, in success or failure."""
        return self._native.is_over()

    @property
    def error(self) -> TransportError | None:
        """Why it failed, once it has."""
        return self._native.error()

    def cancel(self) -> None:
        """Fail it unless it is over. Afterwards nothing touches its local memory."""
        self._native.cancel()


def _spread(**arguments: Any) -> Iterable[tuple[Any, ...]]:
    """Zip the arguments that are lists, and repeat the others."""
    lists = {
        name: value
        for name, value in arguments.items()
        if isinstance(value, Sequence)
        and not isinstance(value, bytes | bytearray | memoryview | str)
    }
    lengths = {name: len(value) for name, value in lists.items()}
    if len(set(lengths.values())) > 1:
        raise InvalidRequestError(f"the lists differ in length: {lengths}")
    count = max(lengths.values(), default=1)
    return zip(
        *(lists.get(name, [value] * count) for name, value in arguments.items()), strict=True
    )


class Worker:
    """Serves its regions to peers from a thread of its own, and moves data to and from theirs.

    `transport` is `auto`, `shm`, `tcp`, `rdma`, or the name of any one transport of UCX. `auto`
    is shared memory, and whatever runs on `interfaces`. A network that either argument names is
    not authenticated: whoever reaches the worker over it can read and write the whole process.
    `staging` is pinned memory of at least 8 MiB for device memory to pass through.

    It stays open until it is closed or the program ends.
    """

    def __init__(
        self, transport: str = "auto", interfaces: str | Iterable[str] = (), staging: object = None
    ) -> None:
        self._staging = locate(bytearray() if staging is None else staging)
        if not self._staging.is_writable:
            raise InvalidRequestError("the staging memory is read-only")
        self._native = _guard.Worker(
            transport, _names(interfaces), self._staging.address, self._staging.size
        )
        self._regions: set[Region] = set()
        atexit.register(self.close)

    @property
    def devices(self) -> list[str]:
        """The transports and devices that it has opened."""
        return self._native.devices()

    def connection(self, descriptor: bytes, timeout: float = 5.0) -> Connection:
        """Connect to the owner of a descriptor if need be, and say what carries the data."""
        return Connection(*self._native.connection(bytes(descriptor), timeout))

    def register(self, buffer: object) -> Region:
        """Register a contiguous buffer, array or tensor on the host, without copying it."""
        owner, address, size, is_writable = locate(buffer)
        return Region(
            self._native.register_memory(address, size, is_writable), owner, self._regions
        )

    def register_device(
        self,
        address: int,
        size: int,
        *,
        to_host: Copy | None = None,
        to_device: Copy | None = None,
        kind: str = "",
    ) -> Region:
        """Register memory that the processor cannot address.

        With a `kind` of `cuda` or `rocm`, UCX moves it where it can. Otherwise a thread of the
        worker calls `to_host(offset, view)` or `to_device(offset, view)` for each stretch. They
        return when the copy is complete, and do not keep the view.
        """
        place = check_count("address", address), check_count("size", size)
        native = self._native.register_device(*place, to_host, to_device, kind)
        return Region(native, (to_host, to_device), self._regions)

    def arena(
        self, size: int, *, register_whole: bool = True, numa_node: int | None = None
    ) -> Arena:
        """Map memory to hand out as regions, and register it once or else region by region.

        By default it is bound to the NUMA node of the network device, where that is known.
        """
        native = self._native.arena(check_count("size", size), register_whole, numa_node)
        return Arena(native, self._regions)

    def read(
        self,
        descriptor: bytes | Sequence[bytes],
        into: Region | Sequence[Region],
        *,
        local_offset: _Counts = 0,
        remote_offset: _Counts = 0,
        size: _Counts | None = None,
        verify: bool = False,
    ) -> Transfer:
        """Start to copy a peer's region, by default all of it from the offset on.

        Lists, of one length, make one transfer of many pieces, from any number of peers.
        """
        return self._start(into, descriptor, local_offset, remote_offset, size, False, verify)

    def write(
        self,
        region: Region | Sequence[Region],
        to: bytes | Sequence[bytes],
        *,
        local_offset: _Counts = 0,
        remote_offset: _Counts = 0,
        size: _Counts | None = None,
        verify: bool = False,
    ) -> Transfer:
        """Start to copy a region into a peer's. The rest is as for `read`."""
        return self._start(region, to, local_offset, remote_offset, size, True, verify)

    def _start(
        self,
        regions: Region | Sequence[Region],
        descriptors: bytes | Sequence[bytes],
        local_offsets: _Counts,
        remote_offsets: _Counts,
        sizes: _Counts | None,
        is_write: bool,
        verify: bool,
    ) -> Transfer:
        pieces = []
        for region, descriptor, local, remote, size in _spread(
            regions=regions,
            descriptors=descriptors,
            local_offset=local_offsets,
            remote_offset=remote_offsets,
            size=sizes,
        ):
            if not isinstance(region, Region):
                raise TypeError(f"a registered Region is needed, not {type(region).__name__}")
            if not isinstance(descriptor, bytes | bytearray | memoryview):
                raise TypeError(f"a descriptor is bytes, not {type(descriptor).__name__}")
            offsets = check_count("local_offset", local), check_count("remote_offset", remote)
            count = None if size is None else check_count("size", size)
            pieces.append((region._native, bytes(descriptor), *offsets, count))
        return Transfer(self._native.start(pieces, is_write, bool(verify)))

    def wait(
        self,
        transfers: Transfer | Iterable[Transfer],
        timeout: float,
        handler: Callable[[Transfer, TransportError], object] | None = None,
    ) -> None:
        """Wait for all, and cancel those that are not over after `timeout` seconds in all.

        Then raise the first error for which `handler` does not return true. Either way, nothing
        touches their local memory again.
        """
        listed = [transfers] if isinstance(transfers, Transfer) else list(transfers)

        def forgive(index: int, error: TransportError) -> bool:
            return handler is not None and bool(handler(listed[index], error))

        _guard.wait([transfer._native for transfer in listed], timeout, forgive)

    def close(self) -> None:
        """Cancel its transfers, cut off its peers, and close its regions."""
        atexit.unregister(self.close)
        self._native.close()
        for region in list(self._regions):
            region.close()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
