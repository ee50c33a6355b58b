"""Tensors as plain memory."""

from __future__ import annotations

import contextlib
import ctypes
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from stepwatch import _guard

_PIECE_BYTES = 32 << 20
_WORDS = {1: torch.uint8, 2: torch.int16}


def is_sharded(tensor: torch.Tensor) -> bool:
    """Tell whether it is a DTensor."""
    return isinstance(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def local(tensor: torch.Tensor) -> torch.Tensor:
    """Return this rank's part, outside autograd."""
    plain = tensor.detach()
    return plain.to_local() if is_sharded(plain) else plain  # type: ignore[attr-defined]


def held(tensor: torch.Tensor) -> torch.Tensor:
    """Return this rank's part itself, which is far quicker than `local`, and only for reading."""
    return getattr(tensor, "_local_tensor", tensor)


def is_on_host(tensor: torch.Tensor) -> bool:
    """Tell whether the processor can address it."""
    return tensor.is_cpu


def memory_of(tensor: torch.Tensor) -> torch.Tensor:
    """Return a view of all bytes from its first element to its last, in whatever layout."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    count = 1 + sum((size - 1) * stride for size, stride in steps) if tensor.numel() else 0
    return tensor.as_strided((count,), (1,)).view(torch.uint8)


def range_of(tensor: torch.Tensor) -> tuple[int, int]:
    """Return the address of those bytes, and that of their end."""
    start = tensor.data_ptr()
    return start, start + (tensor.nbytes if tensor.is_contiguous() else len(memory_of(tensor)))


def addresses_of(things: list[Any]) -> list[int]:
    """Return that of each tensor among them."""
    with contextlib.suppress(TypeError, RuntimeError):
        if all(addresses := list(map(torch.Tensor.data_ptr, things))):
            return addresses
    # A DTensor has none of its own.
    return [held(one).data_ptr() for one in things if isinstance(one, torch.Tensor)]


def on_host(size: int) -> torch.Tensor:
    """Return so many bytes, whatever the default device is."""
    return torch.empty(size, dtype=torch.uint8, device="cpu")


def to_bytes(tensor: torch.Tensor) -> bytes:
    """Return its elements in order."""
    dense = tensor.cpu().contiguous()
    return ctypes.string_at(dense.data_ptr(), dense.nbytes)


def from_bytes(data: bytes) -> torch.Tensor:
    """Return a copy, as a tensor of bytes."""
    tensor = on_host(len(data))
    ctypes.memmove(tensor.data_ptr(), data, len(data))
    return tensor


def pieces_of(memory: torch.Tensor) -> Iterator[torch.Tensor]:
    """Cut bytes into views that are small enough to be copied to the host."""
    return (memory[start : start + _PIECE_BYTES] for start in range(0, len(memory), _PIECE_BYTES))


def checksum(tensor: torch.Tensor) -> int:
    """Return the xxh3 of its elements in order."""
    result = 0
    for piece in pieces_of(memory_of(tensor.to_dense().contiguous())):
        copy = piece.cpu()
        result = _guard.checksum(copy.data_ptr(), len(copy), result)
    return result


def fingerprint(tensor: torch.Tensor) -> int:
    """Return a number that any flipped bit changes. On a device it is a sum, taken there."""
    if tensor.is_cpu:
        return checksum(tensor)
    word = _WORDS.get(tensor.element_size(), torch.int32)
    pieces = pieces_of(memory_of(tensor.to_dense().contiguous()))
    return int(sum(piece.view(word).sum(dtype=torch.int32) for piece in pieces))


def are_finite(tensors: Iterable[torch.Tensor]) -> bool:
    """Tell whether no dense one has NaN or infinity. This is quick enough for every step."""
    floats, others = [], []
    for tensor in tensors:
        one = tensor if type(tensor) is torch.Tensor else held(tensor)
        if one.layout is not torch.strided:
            continue
        if one.dtype is torch.float32 and one.is_cpu and one.is_contiguous():
            floats.append((one.data_ptr(), one.numel()))
        elif one.numel() and one.is_floating_point() and one.element_size() > 1:
            others.append(one)
    largest = torch.nn.utils.get_total_norm(others, math.inf) if others else 0
    return _guard.are_finite(floats) and math.isfinite(largest)


def is_finite(tensor: torch.Tensor) -> bool:
    """Tell whether it has neither NaN nor infinity."""
    values = tensor.to_dense()
    values = torch.view_as_real(values) if values.is_complex() else values
    if not values.is_floating_point() or not values.numel():
        return True
    # Unlike `isfinite`, this takes one pass and no memory. It does not know the types of one byte.
    extremes = (values.float() if values.element_size() == 1 else values).aminmax()
    return all(math.isfinite(one) for one in extremes)
