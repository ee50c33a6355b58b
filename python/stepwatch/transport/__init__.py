"""Move memory between the processes of a job, over UCX.

    with Worker() as worker:
        region = worker.register(buffer)
        ...  # give region.descriptor to peers, and get theirs
        worker.wait([worker.read(peer_descriptor, into=region)], timeout=5.0)

Whoever can reach a worker can read and write its whole process. By default, only this host can.
"""

from stepwatch.transport._errors import (
    BadDescriptorError,
    ChecksumError,
    CopyError,
    InvalidRequestError,
    PeerLostError,
    RegionInUseError,
    TransferCancelledError,
    TransferTimeoutError,
    TransportError,
    UnavailableError,
)
from stepwatch.transport._memory import Arena, Region
from stepwatch.transport._worker import Availability, Connection, Transfer, Worker, available

__all__ = [
    "Arena",
    "Availability",
    "BadDescriptorError",
    "ChecksumError",
    "Connection",
    "CopyError",
    "InvalidRequestError",
    "PeerLostError",
    "Region",
    "RegionInUseError",
    "Transfer",
    "TransferCancelledError",
    "TransferTimeoutError",
    "TransportError",
    "UnavailableError",
    "Worker",
    "available",
]
