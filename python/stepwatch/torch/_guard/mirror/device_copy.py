"""Copies a device's tensors into a slot. On CUDA that runs beside the step, on its own stream."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from stepwatch.torch._guard import tensors

_cuda: Any = torch.cuda


def _unpin(memory: torch.Tensor) -> None:
    _cuda.cudart().cudaHostUnregister(memory.data_ptr())


def _source(part: torch.Tensor) -> torch.Tensor:
    return part if part.is_contiguous() else tensors.memory_of(part.detach())


class DeviceCopy:
    """It is good for one slot, while neither the slot nor the layout changes."""

    def __init__(self, view: memoryview, placed: Sequence[tuple[torch.Tensor, int]]) -> None:
        """`placed` has each tensor with its offset."""
        memory = torch.frombuffer(view, dtype=torch.uint8)
        self.address = memory.data_ptr()
        self._rooms = []
        for part, offset in placed:
            source = _source(part)
            room = memory[offset : offset + source.nbytes]
            self._rooms.append(room.view(source.dtype).view(source.shape))
        self._stream: Any = None
        self._unpin: Callable[[], object] = tuple
        devices = {part.device for part, _ in placed}
        if len(devices) == 1 and (device := devices.pop()).type == "cuda":
            self._pin(memory, device)

    def _pin(self, memory: torch.Tensor, device: torch.device) -> None:
        with _cuda.device(device):
            if int(_cuda.cudart().cudaHostRegister(self.address, len(memory), 0)) == 0:
                self._unpin = weakref.finalize(self, _unpin, memory)
                self._stream = _cuda.Stream(device)
                return
            # CUDA would report the refusal after the job's next kernel.
            with contextlib.suppress(RuntimeError):
                torch.ones(1, device=device)

    def close(self) -> None:
        """Unpin the slot."""
        self._unpin()

    @torch.no_grad()
    def start(self, parts: Sequence[torch.Tensor]) -> Callable[[], None] | None:
        """Copy them. If that is still under way, return what waits for it, on any thread."""
        sources = list(map(_source, parts))
        if self._stream is None:
            torch._foreach_copy_(self._rooms, sources)
            return None
        self._stream.wait_stream(_cuda.current_stream(self._stream.device))
        with _cuda.stream(self._stream):
            torch._foreach_copy_(self._rooms, sources, non_blocking=True)
            done = _cuda.Event(blocking=True)
            done.record()

        def wait() -> None:
            done.synchronize()
            # Until now, their memory must not go to another tensor.
            sources.clear()

        return wait
