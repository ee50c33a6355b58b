"""What the transport raises."""


class TransportError(Exception):
    """Any failure of the transport."""


class UnavailableError(TransportError):
    """The transport, interface, NUMA node or memory that was asked for is not there."""


class InvalidRequestError(TransportError, ValueError):
    """The request is out of bounds, into read-only memory, or on something that is closed."""


class BadDescriptorError(TransportError, ValueError):
    """The descriptor is damaged, foreign, or of a region that has been closed."""


class PeerLostError(TransportError, ConnectionError):
    """The peer has ended, has closed its worker, or cannot be reached."""


class TransferTimeoutError(TransportError, TimeoutError):
    """The transfer was not over by the deadline."""


class TransferCancelledError(TransportError):
    """The transfer was cancelled, or its worker closed."""


class ChecksumError(TransportError):
    """What arrived is not what was sent."""


class CopyError(TransportError):
    """A function that copies to or from a device raised an exception."""


class RegionInUseError(TransportError):
    """A transfer of this worker still uses the region."""


# In the order of stepwatch::transport::Failure.
_KINDS = (
    UnavailableError,
    InvalidRequestError,
    BadDescriptorError,
    PeerLostError,
    TransferTimeoutError,
    TransferCancelledError,
    ChecksumError,
    CopyError,
    RegionInUseError,
)


def make(failure: int, message: bytes) -> TransportError:
    """Return the exception for a native error."""
    return _KINDS[failure](message.decode(errors="replace"))
