"""What runs on the workers. Functions of a module, so that any executor can send them."""

from collections.abc import Callable
from typing import TypeVar

from stepwatch import _analysis

_FAN_IN = 8
_Part = TypeVar("_Part")


def list_files(paths: list[bytes], base: bytes) -> bytes:
    return _analysis.list_files(paths, base)


def run(task: bytes, base: bytes) -> bytes:
    return _analysis.run_task(task, base)


def merge(*parts: bytes) -> bytes:
    return _analysis.merge_partial_results(list(parts))


def merge_as_tree(
    parts: list[_Part], merge_each: Callable[[list[list[_Part]]], list[_Part]]
) -> list[_Part]:
    """`merge_each` has `merge` called on each of some groups of parts, or of their futures.

    The last few are left to the client, so that no worker has to hold the whole job.
    """
    while len(parts) > _FAN_IN:
        parts = merge_each([parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN)])
    return parts
