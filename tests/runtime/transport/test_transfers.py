"""Data between real processes."""

import array
import mmap
import random
import threading
import time
from pathlib import Path

import pytest

from peer import MIB, Device, digest, pattern
from stepwatch.transport import (
    BadDescriptorError,
    ChecksumError,
    CopyError,
    InvalidRequestError,
    UnavailableError,
    Worker,
)

pytestmark = pytest.mark.release_only


@pytest.fixture(params=["0", "1"], ids=["segments", "one-sided"])
def either_way(request, monkeypatch):
    """UCX's emulation stands in for the gets and puts of an RDMA card."""
    monkeypatch.setenv("STEPWATCH_ONE_SIDED", request.param)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("verify", [False, True])
def test_every_size_arrives_whole(worker, peer, verify):
    for size in (0, 1, 63, 8192, 61_441, 4 * MIB - 1, 4 * MIB, 4 * MIB + 1, 37 * MIB + 5):
        theirs = peer.offer(size, seed=1)
        data = bytearray(size)
        with worker.register(data) as region:
            worker.wait([worker.read(theirs, into=region, verify=verify)], timeout=30)
            assert data == pattern(size, seed=1)
            data[:] = pattern(size, seed=2)
            worker.wait([worker.write(region, to=theirs, verify=verify)], timeout=30)
            assert peer("digest(data)") == digest(data)


@pytest.mark.slow
def test_past_4_gib(worker, peer):
    size = 4096 * MIB + 12_345
    marks = [0, 2048 * MIB - 3, 4096 * MIB - 3, size - 8]
    available = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) << 10
    if available < 1.5 * size:
        pytest.skip("this needs 6 GiB of memory")
    # The source is private and untouched but for the marks, and so takes no memory.
    theirs = peer(
        "import mmap; data = mmap.mmap(-1, size, mmap.MAP_PRIVATE); "
        "[data.__setitem__(slice(at, at + 8), (~at).to_bytes(8, signed=True, byteorder='big'))"
        " for at in marks]; "
        "worker.register(data).descriptor",
        size=size,
        marks=marks,
    )
    data = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    data.madvise(mmap.MADV_HUGEPAGE)
    worker.wait(worker.read(theirs, into=worker.register(data), verify=True), timeout=300)
    assert [~int.from_bytes(data[at : at + 8], "big", signed=True) for at in marks] == marks


def test_offsets_move_just_that_stretch(worker, peer):
    theirs = peer.offer(100)
    data = bytearray(50)
    region = worker.register(data)
    worker.wait(worker.read(theirs, region, local_offset=10, remote_offset=70), 5)
    assert data == bytes(10) + pattern(100)[70:] + bytes(10)
    worker.wait(worker.write(region, theirs, remote_offset=97, size=3), 5)
    assert peer("data") == pattern(100)[:97] + bytes(3)


@pytest.mark.usefixtures("either_way")
def test_one_transfer_takes_many_regions_of_several_peers(worker, spawn, transport):
    draw = random.Random(6)
    sizes = [int(2 ** draw.uniform(-1, 17)) for _ in range(400)] + [9 * MIB]
    offer = "[worker.register(pattern(size, size + seed)).descriptor for size in sizes]"
    offered = [spawn(transport)(offer, sizes=sizes, seed=seed) for seed in (0, 1)]
    buffers = [bytearray(size) for size in sizes]
    theirs = [offered[i % 2][i] for i in range(len(sizes))]
    worker.wait(worker.read(theirs, [worker.register(b) for b in buffers], verify=True), 30)
    assert buffers == [pattern(size, size + i % 2) for i, size in enumerate(sizes)]
    worker.wait(worker.read([], []), 0)


def test_threads_read_from_each_other_at_once(worker, peer):
    theirs = peer.offer(9 * MIB)
    ours = worker.register(pattern(9 * MIB, seed=5)).descriptor
    results = []

    def read():
        for _ in range(5):
            data = bytearray(9 * MIB)
            with worker.register(data) as region:
                worker.wait(worker.read(theirs, region), 60)
            results.append(data == pattern(9 * MIB))

    threads = [threading.Thread(target=read) for _ in range(3)]
    for thread in threads:
        thread.start()
    assert peer(
        "got = bytearray(9 * MIB); "
        "worker.wait(worker.read(ours, worker.register(got)), 60); digest(got)",
        ours=ours,
    ) == digest(pattern(9 * MIB, seed=5))
    for thread in threads:
        thread.join()
    assert results == [True] * 15


def test_any_contiguous_buffer_registers(worker):
    import numpy
    import torch

    source = worker.register(bytes(range(48)))
    targets = [
        array.array("d", [0] * 6),
        numpy.zeros((3, 4), "f4", order="F"),
        mmap.mmap(-1, 48),
        torch.zeros(25, dtype=torch.bfloat16)[1:],
    ]
    worker.wait(worker.read(source.descriptor, [worker.register(t) for t in targets]), 5)
    seen = [targets[0], targets[1].T, targets[2], targets[3].view(torch.uint8).numpy()]
    assert [bytes(target) for target in seen] == [bytes(range(48))] * 4
    for strided in (numpy.zeros(8)[::2], torch.zeros(8)[::2]):
        with pytest.raises(InvalidRequestError, match="not contiguous"):
            worker.register(strided)
    with pytest.raises(InvalidRequestError, match="needs register_device"):
        worker.register(torch.zeros(8, device="meta"))


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({}, "100 bytes at offset 0 are out of the bounds of the local region of 50"),
        ({"remote_offset": 101}, "peer's region"),
        ({"remote_offset": 90, "size": 11}, "peer's region"),
        ({"local_offset": 2**64 - 1, "size": 2}, "local region"),
        ({"size": -1}, "size cannot be -1"),
        ({"size": [1, 51]}, "piece 1: 51 bytes"),
        ({"size": [1, 2], "local_offset": [0]}, "differ in length"),
    ],
)
def test_bounds_are_checked_before_anything_moves(where, cause):
    with Worker() as worker:
        data = bytearray(50)
        with worker.register(data) as region, pytest.raises(InvalidRequestError, match=cause):
            worker.read(worker.register(b"x" * 100).descriptor, region, **where)
    assert data == bytes(50)


def test_read_only_memory_is_never_written(worker):
    fixed, free = worker.register(b"fixed"), worker.register(bytearray(5))
    with pytest.raises(InvalidRequestError, match="read-only"):
        worker.read(free.descriptor, into=fixed)
    with pytest.raises(InvalidRequestError, match="read-only"):
        worker.write(free, to=fixed.descriptor)


def test_every_damage_to_a_descriptor_is_an_error(worker):
    region = worker.register(bytearray(8))
    good = region.descriptor
    flipped = [good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :] for i in range(len(good))]
    for bad in [*flipped, *(good[:i] for i in range(len(good))), good + b"\0", b"\x7fELF" * 99]:
        with pytest.raises(BadDescriptorError):
            worker.read(bad, into=region)


def test_a_descriptor_of_unmapped_memory_is_stale(worker, peer):
    theirs = peer.offer(64 * MIB)
    peer("region.close(); del data; None")
    region = worker.register(bytearray(64 * MIB))
    for transfer in (worker.read(theirs, region), worker.write(region, theirs, size=0)):
        with pytest.raises(BadDescriptorError, match="stale"):
            worker.wait(transfer, 5)
    worker.wait(worker.read(peer.offer(10), region), 5)


def test_verification_notices_that_other_bytes_arrived(worker, peer):
    # Two pieces land on the same bytes, so the first is not what was sent.
    theirs, region = peer.offer(200), worker.register(pattern(200, seed=1))
    worker.wait(worker.read(theirs, region, remote_offset=[0, 100], size=100), 5)
    with pytest.raises(ChecksumError):
        worker.wait(worker.read(theirs, region, remote_offset=[0, 100], size=100, verify=True), 5)
    region = worker.register(pattern(200, seed=1))
    with pytest.raises(ChecksumError):
        worker.wait(worker.write(region, theirs, local_offset=[0, 100], size=100, verify=True), 5)


@pytest.mark.parametrize("register_whole", [True, False])
@pytest.mark.usefixtures("either_way")
def test_an_arena_hands_out_regions_and_takes_them_back(worker, peer, register_whole):
    arena = worker.arena(MIB, register_whole=register_whole)
    first, second = arena.allocate(1001), arena.allocate(5000, alignment=4096)
    assert (second.address - first.address, arena.free_bytes) == (4096, MIB - 6001)
    worker.wait(worker.read(peer.offer(1001), first), 5)
    view = first.buffer
    peer("worker.wait(worker.write(region, to), 5)", to=second.descriptor)
    assert view == second.buffer[:1001] == pattern(1001)
    with pytest.raises(UnavailableError, match="no room"):
        arena.allocate(MIB)
    first.close()
    second.close()
    assert arena.free_bytes == MIB - 1001
    del view
    view = arena.allocate(MIB).buffer
    worker.close()
    del arena
    assert view[:1001] == pattern(1001)


def test_an_arena_is_bound_to_its_numa_node():
    maps = Path("/proc/self/numa_maps")
    if not maps.exists():
        pytest.skip("this kernel has no NUMA")
    with Worker() as worker:
        assert worker.arena(MIB).numa_node is None
        arena = worker.arena(MIB, numa_node=0)
        assert f"{arena.allocate(1).address:x} bind:0" in maps.read_text()
        with pytest.raises(UnavailableError, match="NUMA node 999"):
            worker.arena(MIB, numa_node=999)


@pytest.mark.parametrize("staging", [None, 8 * MIB])
@pytest.mark.usefixtures("either_way")
def test_device_memory_passes_through_the_host_at_both_ends(transport, peer, staging):
    size = 41 * MIB + 3
    theirs = peer("device = Device(pattern(size)); device.register(worker).descriptor", size=size)
    device = Device(bytearray(size))
    lent = staging and bytearray(staging)
    with Worker(transport, staging=lent) as worker:
        region = device.register(worker, kind="cuda")
        worker.wait(worker.read(theirs, region, verify=True), 30)
        assert device.data == pattern(size)
        assert device.copies == [4 * MIB] * 10 + [MIB + 3]
        device.data = pattern(size, seed=1)
        worker.wait(worker.write(region, theirs), 30)
    assert peer("digest(device.data)") == digest(device.data)
    assert lent is None or any(lent)


def test_the_next_batches_move_while_one_is_copied_to_the_device(peer, transport):
    staging, overlapped = bytearray(32 * MIB), []
    expected = pattern(16 * MIB)

    def to_device(offset, view):
        deadline = time.monotonic() + 20
        while offset == 0 and staging[: 16 * MIB] != expected and time.monotonic() < deadline:
            time.sleep(0.01)
        overlapped.append(staging[: 16 * MIB] == expected)

    with Worker(transport, staging=staging) as worker:
        region = worker.register_device(8, 16 * MIB, to_device=to_device)
        worker.wait(worker.read(peer.offer(16 * MIB), region), 30)
    assert overlapped == [True] * 4


def test_a_copy_function_that_fails_or_is_missing_is_an_error(worker):
    host = worker.register(bytearray(10))
    broken = Device(bytearray(10)).register(worker, to_host=lambda *_: 1 / 0, to_device=None)
    for transfer in (worker.read(broken.descriptor, host), worker.write(broken, host.descriptor)):
        with pytest.raises(CopyError, match="ZeroDivisionError"):
            worker.wait(transfer, 5)
    with pytest.raises(InvalidRequestError, match="no function to_device"):
        worker.wait(worker.write(host, broken.descriptor), 5)
    with pytest.raises(UnavailableError, match="needs copy functions"):
        worker.register_device(8, 10, kind="npu")
