"""Move memory between the processes of a job, over UCX.

    with Worker() as worker:
        region = worker.register(buffer)
        ...  # give region.descriptor to peers, and get theirs
        worker.wait([worker.read(peer_descriptor, into=region)], timeout=5.0)

By default a worker opens only shared memory, to its own user, and serves only peers that have one
of its descriptors. A network opens where `transport` or `interfaces` names it, and whoever reaches
the worker over it can read and write its whole process.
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
