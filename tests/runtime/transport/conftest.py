import os
import subprocess
import time

import pytest

from peer import Peer
from stepwatch.transport import Worker


@pytest.fixture(autouse=True)
def only_this_host(monkeypatch):
    for name in (
        "GLOO_SOCKET_IFNAME",
        "NCCL_SOCKET_IFNAME",
        "HCCL_SOCKET_IFNAME",
        "UCX_NET_DEVICES",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["shm", "tcp"])
def transport(request):
    return request.param


@pytest.fixture
def worker(transport):
    with Worker(transport) as worker:
        yield worker


@pytest.fixture
def spawn():
    """Starts a peer, with a `worker` if that has arguments."""
    peers = []

    def start(*arguments, **options):
        peers.append(Peer(**options))
        if arguments:
            peers[-1]("worker = Worker(*arguments); None", arguments=arguments)
        return peers[-1]

    yield start
    for peer in peers:
        peer.close()


@pytest.fixture
def peer(spawn, transport):
    return spawn(transport)


@pytest.fixture
def hosts():
    """Prefixes that run a command on one of two hosts, which a cable `wire` joins."""
    names = [f"stepwatch-test-{os.getpid()}-{i}" for i in range(2)]
    if subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode != 0:
        pytest.skip("making a network namespace needs CAP_SYS_ADMIN")
    commands = [
        f"netns add {names[1]}",
        f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}",
    ]
    for i, name in enumerate(names):
        commands += [f"-n {name} addr add 10.77.0.{i + 1}/24 dev wire"]
        commands += [f"-n {name} link set {device} up" for device in ("lo", "wire")]
    try:
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        for name in names:
            while "state UP" not in subprocess.getoutput(f"ip -n {name} link show wire"):
                time.sleep(0.02)
        # Hosts share neither memory nor a table of processes.
        apart = ["unshare", "--ipc", "--pid", "--mount-proc", "--kill-child"]
        yield [["ip", "netns", "exec", name, *apart] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)
