"""What a worker opens, whom it reaches, and what it leaves alone."""

import re
import subprocess
import time

import pytest

from peer import MIB, digest, pattern
from stepwatch.transport import (
    PeerLostError,
    TransferTimeoutError,
    UnavailableError,
    Worker,
    available,
)

pytestmark = pytest.mark.release_only


def listening(peer):
    table = subprocess.check_output(["ss", "-Hltunp"], text=True).splitlines()
    own = [line for line in table if f"pid={peer.process.pid}," in line]
    return {line.split()[4].rpartition(":")[0] for line in own}


def test_it_says_what_is_available():
    found = available()
    assert (found["shm"].devices, found["tcp"].devices) == (["sysv/memory"], ["tcp/lo"])
    assert not found["rdma"]
    for name in ("rdma", "urma", "tpc"):
        with pytest.raises(UnavailableError, match=rf"`{name}` is not available: .*\[shm, tcp\]"):
            Worker(name)
    with pytest.raises(UnavailableError, match="no interface `nic9`"):
        Worker(interfaces="nic9")


@pytest.mark.parametrize(
    ("ours", "theirs", "settings", "used", "reason"),
    [
        ("auto", "auto", {}, "sysv/memory", "on this host"),
        ("auto", "auto", {"UCX_TLS": "all"}, "sysv/memory", "on this host"),
        ("auto lo", "auto lo", {}, "sysv/memory", "on this host"),
        ("auto lo", "tcp", {}, "tcp/lo", "not shm: UCX cannot reach the peer by it; not rdma: "),
        ("tcp", "auto lo", {}, "tcp/lo", "`tcp` was asked for"),
        ("posix", "posix", {}, "posix/memory", "`posix` was asked for"),
        ("auto lo", "auto lo", {"UCX_TLS": "tcp"}, "tcp/lo", "not shm: .* under UCX_TLS=tcp"),
    ],
)
def test_it_says_what_a_connection_uses_and_why(spawn, ours, theirs, settings, used, reason):
    descriptor = spawn(*theirs.split()).offer(1)
    connection = spawn(*ours.split(), env=settings)("worker.connection(it)", it=descriptor)
    assert connection.devices == [used]
    assert connection.transport == ("tcp" if "tcp" in used else "shm")
    assert re.search(reason, connection.reason)


def test_workers_without_a_common_transport_say_so(spawn):
    with Worker("shm") as worker, pytest.raises(UnavailableError, match="no transport in common"):
        worker.connection(spawn("tcp").offer(1))


def test_workers_whose_queues_differ_in_size_are_not_connected(spawn):
    small = {"UCX_MM_SEG_SIZE": "8k"}
    theirs = spawn("auto", env=small).offer(MIB)
    with Worker() as worker, pytest.raises(UnavailableError, match=r"\[UCX_MM_SEG_SIZE=8k\]"):
        worker.connection(theirs)
    alike = spawn("auto", env=small)
    alike.offer(MIB, seed=1)
    assert alike("worker.wait(worker.read(it, region), 30); data", it=theirs) == pattern(MIB)


def test_nothing_is_loaded_or_listens_before_its_time_and_then_only_on_loopback(spawn):
    peer = spawn()
    assert "libucp" not in peer("Path('/proc/self/maps').read_text()")
    peer("available()")
    assert listening(peer) == set()
    peer("worker = Worker('tcp'); worker.connection(worker.register(b'').descriptor)")
    assert listening(peer) == {"127.0.0.1"}
    peer("worker.close()")
    assert listening(peer) == set()


def test_the_hosts_signal_handlers_functions_and_environment_are_untouched(spawn):
    state = """(
        [line for line in Path('/proc/self/status').read_text().splitlines() if 'SigCgt' in line],
        libc.sigaction(signal.SIGBUS, None, action), action.raw[:8],
        [ctypes.string_at(getattr(libc, name), 16) for name in ('mmap', 'munmap', 'madvise')],
        subprocess.check_output('env'),
    )"""
    peer = spawn()
    peer(
        "import ctypes, faulthandler, threading; faulthandler.enable(); "
        "threading.Thread().start(); "
        "libc = ctypes.CDLL(None); action = ctypes.create_string_buffer(256); None"
    )
    before = peer(state)
    peer("worker = Worker(); worker.connection(worker.register(b'').descriptor)")
    assert peer(state) == before


def test_the_users_own_settings_win(spawn):
    caught = "int(Path('/proc/self/status').read_text().split('SigCgt:')[1].split()[0], 16)"
    peer = spawn("auto", env={"UCX_DEBUG_SIGNO": "SIGUSR2"})
    assert peer(f"{caught} >> signal.SIGUSR2 - 1 & 1") == 1
    with pytest.raises(UnavailableError, match="under UCX_TLS=tcp"):
        spawn("shm", env={"UCX_TLS": "tcp"})
    # Ours keeps shared memory from being replaced.
    peer = spawn("auto", "lo", env={"UCX_SYSV_ERROR_HANDLING": "n"})
    assert peer("worker.connection(worker.register(b'').descriptor).transport") == "tcp"


def test_without_ucx_it_says_why(spawn):
    peer = spawn(env={"STEPWATCH_UCX": "libmissing.so"})
    assert "libmissing.so" in peer("available()['tcp'].obstacle")
    with pytest.raises(UnavailableError, match="UCX cannot be loaded"):
        peer("Worker()")


def test_another_host_is_reached_only_through_a_named_interface(hosts, spawn):
    theirs = spawn("auto", prefix=hosts[0]).offer(1)
    with pytest.raises(UnavailableError, match="both workers must name an interface"):
        spawn("auto", "wire", prefix=hosts[1])("worker.connection(it)", it=theirs)


@pytest.mark.parametrize(
    "setting", ["UCX_NET_DEVICES=wire", "GLOO_SOCKET_IFNAME=wire", "HCCL_SOCKET_IFNAME=^lo"]
)
def test_data_crosses_between_two_hosts(hosts, spawn, setting):
    owner = spawn("tcp", prefix=hosts[0], env=dict([setting.split("=")]))
    other = spawn("auto", "wire", prefix=hosts[1])
    other.offer(21 * MIB, seed=1)
    connection = other("worker.connection(it)", it=owner.offer(21 * MIB))
    assert connection.devices == ["tcp/wire"]
    assert connection.reason.startswith("the peer is on another host; not rdma: ")
    read = "worker.wait(worker.read(it, region, verify=True), 30); digest(data)"
    assert other(read) == digest(pattern(21 * MIB))
    other("data.reverse(); worker.wait(worker.write(region, it), 30)")
    assert owner("digest(data)") == digest(pattern(21 * MIB)[::-1])


@pytest.mark.parametrize("loss", ["killed", "unplugged"])
@pytest.mark.timing
def test_a_peer_on_another_host_is_lost(hosts, spawn, loss):
    owner, other = (spawn("tcp", "wire", prefix=host) for host in hosts)
    other.offer(32 * MIB)
    other(
        "import time; transfer = worker.read(it, [region] * 999); time.sleep(0.1)",
        it=owner.offer(32 * MIB),
    )
    if loss == "killed":
        owner.kill()
    else:
        subprocess.run([*hosts[0], "ip", "addr", "flush", "dev", "wire"], check=True)
    start = time.monotonic()
    for transfer in ("transfer", "worker.read(it, region)"):
        with pytest.raises(PeerLostError if loss == "killed" else TransferTimeoutError):
            other(f"worker.wait({transfer}, 1)")
    assert time.monotonic() - start < 4
