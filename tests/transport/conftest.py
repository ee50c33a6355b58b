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
