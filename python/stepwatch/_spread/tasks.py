"""What runs on the workers. Functions of a module, so that any executor can send them."""

from stepwatch import _analysis

FAN_IN = 8


def list_files(paths: list[bytes], base: bytes) -> bytes:
    return _analysis.list_files(paths, base)


def digest(order: bytes, base: bytes) -> bytes:
    return _analysis.digest_order(order, base)


def merge(*shares: bytes) -> bytes:
    return _analysis.merge_shares(list(shares))
