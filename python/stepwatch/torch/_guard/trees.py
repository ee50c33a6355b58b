"""Nested dicts, lists and tuples, as `state_dict` returns them."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import torch

from stepwatch.torch._guard import tensors

# The way from the root to a leaf.
Key: TypeAlias = tuple[Any, ...]


def dotted(key: Iterable[object]) -> str:
    """Return it as a name."""
    return ".".join(map(str, key))


def map_leaves(tree: Any, change: Callable[[Key, Any], Any], key: Key = ()) -> Any:
    """Return a tree of the same shape with each leaf changed."""
    if isinstance(tree, dict):
        changed = copy.copy(tree)
        # A Counter's `update` would count the pairs.
        for name, item in tree.items():
            changed[name] = map_leaves(item, change, (*key, name))
        return changed
    if type(tree) in (list, tuple):
        return type(tree)(
            map_leaves(item, change, (*key, place)) for place, item in enumerate(tree)
        )
    return change(key, tree)


def split(tree: Any, found: list[torch.Tensor]) -> Any:
    """Return it with None for each tensor, and add those to `found`. This is for every step."""
    if isinstance(tree, torch.Tensor):
        found.append(tree)
        return None
    if type(tree) is dict:
        return {name: split(item, found) for name, item in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)([split(item, found) for item in tree])
    return map_leaves(tree, lambda _, leaf: split(leaf, found)) if isinstance(tree, dict) else tree


def leaves_of(tree: Any) -> dict[Key, Any]:
    """Return all of them."""
    found: dict[Key, Any] = {}
    map_leaves(tree, found.__setitem__)
    return found


def tensors_in(tree: Any) -> dict[Key, torch.Tensor]:
    """Return the leaves that are tensors."""
    return {key: leaf for key, leaf in leaves_of(tree).items() if isinstance(leaf, torch.Tensor)}


def checksum(leaf: Any, *, is_quick: bool = False) -> int:
    """Return a number that is the same in any process. Of an unknown class, the name counts.

    A quick one leaves a tensor on its device, and can be compared only with another such.
    """
    if isinstance(leaf, torch.Tensor):
        return (tensors.fingerprint if is_quick else tensors.checksum)(tensors.local(leaf))
    if hasattr(leaf, "tobytes"):
        return zlib.crc32(leaf.tobytes())
    is_simple = isinstance(leaf, int | float | complex | str | bytes)
    return zlib.crc32(repr(leaf if is_simple else type(leaf).__name__).encode())


def tensor_checksums(tree: Any) -> list[int]:
    """Return that of each tensor."""
    return list(map(checksum, tensors_in(tree).values()))
