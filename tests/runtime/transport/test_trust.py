"""Whom a worker keeps out by default. transport_test.cpp tries wrong secrets."""

import os
import socket
from pathlib import Path

import pytest

from peer import MIB, pattern
from stepwatch.transport import PeerLostError, UnavailableError, Worker

pytestmark = pytest.mark.release_only

VARIABLES = ["NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "HCCL_SOCKET_IFNAME", "UCX_NET_DEVICES"]
FAMILIES = "{family for family, _ in sockets()}"


@pytest.mark.parametrize(
    "settings", [{}, {"UCX_TLS": "all"}, *({name: "lo"} for name in VARIABLES)], ids=str
)
def test_a_default_worker_serves_this_host_without_a_network_socket(spawn, settings):
    owner, reader = (spawn("auto", env=settings) for _ in range(2))
    reader.offer(MIB, seed=1)
    read = "worker.wait(worker.read(it, region), 30); data"
    assert reader(read, it=owner.offer(MIB)) == pattern(MIB)
    for peer in (owner, reader):
        assert peer(FAMILIES) == {socket.AF_UNIX}
        assert peer("worker.devices") == ["sysv/memory"]


@pytest.mark.parametrize("variable", VARIABLES)
def test_the_jobs_own_network_stays_closed_and_the_error_says_what_to_name(hosts, spawn, variable):
    owner, reader = (spawn("auto", prefix=host, env={variable: "wire"}) for host in hosts)
    with pytest.raises(UnavailableError, match=r"another host .* as in interfaces="):
        reader("worker.connection(it)", it=owner.offer(1))
    assert owner(FAMILIES) == reader(FAMILIES) == {socket.AF_UNIX}


def test_without_shared_memory_a_default_worker_does_not_turn_to_the_network(spawn):
    with pytest.raises(UnavailableError, match="under UCX_TLS=tcp, and a network opens only where"):
        spawn("auto", env={"UCX_TLS": "tcp"})


def test_only_the_user_may_attach_its_shared_memory(spawn):
    owner = spawn("auto")
    with Worker() as worker:
        worker.wait(worker.read(owner.offer(9 * MIB), worker.register(bytearray(9 * MIB))), 30)
        names, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
    segments = [dict(zip(names, row, strict=True)) for row in rows]
    for pid in (os.getpid(), owner.process.pid):
        assert {one["perms"][-3:] for one in segments if one["cpid"] == str(pid)} == {"600"}


@pytest.mark.skipif(os.geteuid() != 0, reason="becoming another user needs root")
@pytest.mark.parametrize("stranger", ["reader", "owner"])
def test_another_user_of_the_same_group_is_not_connected_even_with_a_descriptor(spawn, stranger):
    peers = {"owner": spawn(), "reader": spawn()}
    peers[stranger]("available(); os.setuid(65534)")
    for peer in peers.values():
        peer("worker = Worker(); None")
    with pytest.raises(PeerLostError, match="Permission denied"):
        peers["reader"]("worker.connection(it)", it=peers["owner"].offer(1))


def test_an_empty_datagram_to_its_wake_up_socket_does_no_harm(spawn):
    owner = spawn("shm")
    theirs = owner.offer(10)
    [(_, address)] = owner("sockets()")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"", address)
    owner("import time; time.sleep(0.3)")
    with Worker() as worker:
        data = bytearray(10)
        worker.wait(worker.read(theirs, worker.register(data)), 30)
    assert data == pattern(10)
