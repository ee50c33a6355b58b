"""Tensors as plain memory."""

from __future__ import annotations

import ctypes
import sys

import torch


def is_sharded(tensor: torch.Tensor) -> bool:
    """Tell whether it is a DTensor."""
    return isinstance(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def local(tensor: torch.Tensor) -> torch.Tensor:
    """Return this rank's part, outside autograd."""
    plain = tensor.detach()
    return plain.to_local() if is_sharded(plain) else plain  # type: ignore[attr-defined]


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
