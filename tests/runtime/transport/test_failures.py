"""Peers that die, stop or leave. A time here is a promise of the interface, not a speed."""

import os
import signal
import threading
import time

import pytest

from peer import MIB, digest, footprint, pattern
from stepwatch.transport import (
    BadDescriptorError,
    InvalidRequestError,
    PeerLostError,
    RegionInUseError,
    TransferCancelledError,
    TransferTimeoutError,
    Worker,
)

pytestmark = [pytest.mark.release_only, pytest.mark.timing]

SIZE = 32 * MIB

forks = pytest.mark.skipif(
    "LD_PRELOAD" in os.environ, reason="a sanitizer's allocator can deadlock in a forked child"
)


def endless(worker, direction, region, theirs):
    """A transfer that takes seconds, once it is well under way."""
    regions = [region] * 1000
    transfer = (
        worker.read(theirs, regions) if direction == "read" else worker.write(regions, theirs)
    )
    time.sleep(0.1)
    assert not transfer.done
    return transfer


@pytest.mark.parametrize("direction", ["read", "write"])
@pytest.mark.parametrize("has_child", [False, pytest.param(True, marks=forks)])
def test_a_killed_peer_is_an_error_within_a_second(worker, peer, direction, has_child):
    theirs, region = peer.offer(SIZE), worker.register(bytearray(SIZE))
    transfer = endless(worker, direction, region, theirs)
    if has_child:  # Like a data loader's, it holds the sockets open.
        peer("import time; os.fork() or (time.sleep(1.5), os._exit(0))")
    peer.kill()
    with pytest.raises(PeerLostError, match=f"process {peer.process.pid} on "):
        worker.wait(transfer, timeout=1)
    with pytest.raises(PeerLostError):
        worker.wait(worker.read(theirs, region), timeout=1)


@pytest.mark.parametrize("direction", ["read", "write", "before connecting"])
def test_a_stopped_peer_times_out_and_touches_nothing_when_it_goes_on(worker, peer, direction):
    theirs, data = peer.offer(SIZE), pattern(SIZE)
    region = worker.register(data)
    if direction == "before connecting":
        peer.stop()
        transfer = worker.read(theirs, region)
    else:
        transfer = endless(worker, direction, region, theirs)
        peer.stop()
    start = time.monotonic()
    with pytest.raises(TransferTimeoutError):
        worker.wait(transfer, timeout=0.3)
    assert 0.3 <= time.monotonic() - start < 1.2
    data[:] = bytes(SIZE)
    peer.resume()
    time.sleep(0.3)
    assert not any(data)
    # Their bytes and ours were the same, until the time-out.
    worker.wait(worker.read(theirs, region), 30)
    assert data == pattern(SIZE)


def test_one_deadline_covers_the_set_and_a_handler_may_forgive(worker, spawn, transport):
    stopped, dead, healthy = (spawn(transport) for _ in range(3))
    offers = [peer.offer(MIB) for peer in (dead, stopped, stopped, stopped, healthy)]
    stopped.stop()
    dead.kill()
    buffers = [bytearray(MIB) for _ in offers]
    transfers = [worker.read(o, worker.register(b)) for o, b in zip(offers, buffers, strict=True)]
    seen = []

    def forgive_losses(transfer, error):
        seen.append((transfers.index(transfer), type(error)))
        return isinstance(error, PeerLostError)

    start = time.monotonic()
    with pytest.raises(TransferTimeoutError):
        worker.wait(transfers, 1, forgive_losses)
    assert time.monotonic() - start < 2
    assert seen == [(0, PeerLostError), (1, TransferTimeoutError)]
    assert all(transfer.done for transfer in transfers)
    assert (transfers[-1].error, buffers[-1]) == (None, pattern(MIB))
    worker.wait(transfers, 0, lambda *_: True)
    with pytest.raises(ZeroDivisionError):
        worker.wait(transfers, 0, lambda *_: 1 / 0)


def test_cancelling_one_transfer_spares_the_others_with_that_peer(worker, peer):
    theirs, data = peer.offer(SIZE), bytearray(SIZE)
    for _ in range(10):
        data[:] = bytes(SIZE)
        doomed = worker.read(theirs, [worker.register(bytearray(MIB))] * 1000, size=MIB)
        spared = worker.read(theirs, worker.register(data))
        time.sleep(0.01)
        doomed.cancel()
        assert isinstance(doomed.error, TransferCancelledError)
        worker.wait(spared, 30)
        assert data == pattern(SIZE)


def test_waiting_lets_other_threads_run_and_yields_to_ctrl_c(worker, peer):
    theirs, region = peer.offer(10), worker.register(bytearray(10))
    peer.stop()
    transfer = worker.read(theirs, region)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        worker.wait(transfer, float("inf"))
    assert transfer.done


def test_an_owner_wakes_to_connections_that_were_given_up(worker, peer):
    theirs, region = peer.offer(10), worker.register(bytearray(10))
    for _ in range(30):
        peer.stop()
        with pytest.raises(TransferTimeoutError):
            worker.wait(worker.read(theirs, region), 0.02)
        peer.resume()
        time.sleep(0.02)
    worker.wait(worker.read(theirs, region), 10)


def test_a_region_cannot_be_freed_under_our_own_transfer(worker, peer):
    theirs, data = peer.offer(10), bytearray(10)
    region = worker.register(data)
    peer.stop()
    transfer = worker.read(theirs, region)
    with pytest.raises(RegionInUseError):
        region.close()
    with pytest.raises(BufferError):
        data.clear()
    transfer.cancel()
    region.close()
    data.clear()
    with pytest.raises(InvalidRequestError, match="region is closed"):
        worker.read(theirs, region)


@pytest.mark.parametrize("direction", ["read", "write"])
@pytest.mark.parametrize("state", ["running", "stopped"])
def test_a_region_is_freed_safely_under_a_peers_transfer(worker, peer, direction, state):
    data = bytearray(2 * SIZE)
    region = worker.register(data)
    peer.offer(2 * SIZE)
    arguments = "ours, [region] * 500" if direction == "read" else "[region] * 500, ours"
    peer(f"transfer = worker.{direction}({arguments}); None", ours=region.descriptor)
    time.sleep(0.2)
    if state == "stopped":
        peer.stop()
    region.close()
    data.clear()  # This unmaps it.
    peer.resume()
    with pytest.raises((BadDescriptorError, PeerLostError)):
        peer("worker.wait(transfer, 10)")
    ours = worker.register(b"again").descriptor
    assert peer("worker.wait(worker.read(ours, region), 10); data[:5]", ours=ours) == b"again"


@pytest.mark.parametrize("direction", ["read", "write"])
@pytest.mark.parametrize("is_reaped", [False, True])
def test_a_stopped_owner_wakes_to_the_requests_of_a_dead_peer(
    spawn, transport, direction, is_reaped
):
    owner, first, second = (spawn(transport) for _ in range(3))
    theirs = owner.offer(SIZE)
    first.offer(SIZE)
    arguments = "it, [region] * 500" if direction == "read" else "[region] * 500, it"
    first(f"worker.{direction}({arguments}); None", it=theirs)
    time.sleep(0.05)
    owner.stop()
    first.kill()
    if is_reaped:
        first.process.wait()
    time.sleep(0.3)
    owner.resume()
    second.offer(SIZE, seed=1)
    assert second("worker.wait(worker.read(it, region), 30); digest(data)", it=theirs) == digest(
        pattern(SIZE)
    )


@pytest.mark.parametrize("direction", ["read", "write"])
def test_the_owner_outlives_a_peer_that_is_killed_in_a_transfer(
    worker, spawn, transport, direction
):
    region = worker.register(pattern(SIZE))
    arguments = "ours, [region] * 500" if direction == "read" else "[region] * 500, ours"
    # Several, so that one dies in the middle of a send.
    for first in [spawn(transport) for _ in range(3)]:
        first.offer(SIZE)
        first(f"worker.{direction}({arguments}); None", ours=region.descriptor)
        time.sleep(0.1)
        first.kill()
    second = spawn(transport)
    second.offer(SIZE, seed=1)
    read = "worker.wait(worker.read(ours, region), 30); digest(data)"
    assert second(read, ours=region.descriptor) == digest(pattern(SIZE))


@pytest.mark.parametrize("when", ["before connecting", "connected", "in a transfer"])
def test_a_closed_worker_is_lost(worker, peer, when):
    theirs, region = peer.offer(SIZE), worker.register(bytearray(SIZE))
    if when == "connected":
        worker.connection(theirs)
    transfer = endless(worker, "read", region, theirs) if when == "in a transfer" else None
    peer("worker.close(); worker = Worker(*arguments); None")
    with pytest.raises(PeerLostError):
        worker.wait(transfer or worker.read(theirs, region), 5)


def test_a_slow_reader_hears_that_the_worker_was_closed(worker, peer):
    ours = worker.register(bytearray(SIZE)).descriptor
    peer.offer(SIZE)
    peer("transfer = worker.read(ours, [region] * 500); None", ours=ours)
    time.sleep(0.1)
    peer.stop()
    threading.Timer(0.1, peer.resume).start()
    time.sleep(0.02)
    worker.close()
    with pytest.raises(PeerLostError):
        peer("worker.wait(transfer, 5)")


def test_closing_a_worker_cancels_its_transfers(worker, peer):
    theirs, region = peer.offer(SIZE), worker.register(bytearray(SIZE))
    transfer = endless(worker, "read", region, theirs)
    worker.close()
    with pytest.raises(TransferCancelledError):
        worker.wait(transfer, 0)
    with pytest.raises(InvalidRequestError, match="worker is closed"):
        worker.register(b"")


@forks
def test_a_program_may_exit_in_a_transfer_and_its_forked_child_too(worker, peer):
    peer.offer(SIZE)
    ours = worker.register(bytearray(SIZE)).descriptor
    peer(
        "worker.read(ours, [Device(data).register(worker)] * 500); None",
        ours=ours,
    )
    child = "try:\n worker.register(b'')\nexcept InvalidRequestError:\n sys.exit(7)"
    status = peer("pid = os.fork(); pid or exec(child); os.waitpid(pid, 0)[1]", child=child)
    assert os.waitstatus_to_exitcode(status) == 7
    peer.process.stdin.close()
    peer.process.stdin = None
    assert peer.process.wait(30) == 0


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer keeps freed memory")
@pytest.mark.slow
def test_a_thousand_rounds_of_connecting_and_closing_leak_nothing(transport, peer):
    theirs = peer.offer(100_000)

    def after(rounds):
        for _ in range(rounds):
            with Worker(transport) as worker:
                worker.wait(worker.read(theirs, worker.register(bytearray(100_000))), 30)
        time.sleep(0.5)
        return footprint(), peer("footprint()")

    for before, now in zip(after(50), after(1000), strict=True):
        assert now.pop("mib") - before.pop("mib") < 8
        # An earlier test's garbage may have been collected meanwhile.
        assert all(now[kind] <= before[kind] for kind in now), (before, now)
