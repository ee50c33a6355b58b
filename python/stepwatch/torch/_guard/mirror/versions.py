"""A version's bytes: the tensors, a pickle of plain data, and at the end where that begins."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import torch

from stepwatch._guard import MirrorLayout, MirrorSlot
from stepwatch.torch._guard import plain, tensors, trees
from stepwatch.torch._guard.mirror.device_copy import DeviceCopy
from stepwatch.torch._guard.shared_state import SharedState
from stepwatch.torch._guard.trees import Key

_TRAILER = struct.Struct("<QQ")
_ALIGNMENT = 64
# So that the size seldom changes, and the slot can stay registered with the transport.
_SIZE_STEP = 16 << 10


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


class Packer:
    """It runs in every step, and tensors seldom move, so it keeps what it has worked out."""

    def __init__(self, state: SharedState) -> None:
        self._state = state
        self._placed: list[object] | None = None
        self._table = b""
        self._end = 0
        self._on_host = MirrorLayout([])
        # By their place among the tensors.
        self._device_offsets: dict[int, int] = {}
        self._copies: dict[MirrorSlot, DeviceCopy] = {}

    def close(self) -> None:
        """Let go of the slots."""
        while self._copies:
            self._copies.popitem()[1].close()

    def _lay_out(self, parts: list[torch.Tensor]) -> None:
        self.close()
        slots = self._state.describe(with_tensors=False)["slots"]
        offsets, on_host, self._end, self._device_offsets = [], [], 0, {}
        for place, part in enumerate(parts):
            memory = tensors.memory_of(part.detach())
            if tensors.is_on_host(memory) and type(memory) is torch.Tensor:
                on_host.append((memory.data_ptr(), len(memory), self._end))
            elif len(memory):
                self._device_offsets[place] = self._end
            offsets.append((self._end, len(memory)))
            self._end += _round_up(len(memory), _ALIGNMENT)
        self._table, self._on_host = plain.dumps((slots, offsets)), MirrorLayout(on_host)

    def pack(self, slot: MirrorSlot, notes: dict[str, Any]) -> Callable[[], None] | None:
        """Fill a slot with the present state, and with plain data that goes with it.

        If a device is still copying, return what waits for it.
        """
        skeleton, parts = self._state.split()
        placed: list[object] = [(one.data_ptr(), one.shape, one.dtype) for one in parts]
        if placed != self._placed:
            self._placed = None
            self._lay_out(parts)
            self._placed = placed
        text = plain.dumps((self._table, skeleton, notes))
        slot.clear(_round_up(self._end + len(text) + _TRAILER.size, _SIZE_STEP))
        view = slot.view()
        slot.fill(self._on_host)
        view[self._end : self._end + len(text)] = text
        view[-_TRAILER.size :] = _TRAILER.pack(self._end, len(text))
        on_device = [parts[place] for place in self._device_offsets]
        return self._copy_for(slot, on_device).start(on_device) if on_device else None

    def _copy_for(self, slot: MirrorSlot, parts: list[torch.Tensor]) -> DeviceCopy:
        view, copy = slot.view()[: self._end], self._copies.get(slot)
        if copy is None or copy.address != torch.frombuffer(view, dtype=torch.uint8).data_ptr():
            if copy is not None:
                copy.close()
            placed = list(zip(parts, self._device_offsets.values(), strict=True))
            copy = self._copies[slot] = DeviceCopy(view, placed)
        return copy


class Version:
    """What a slot holds. Its tensors are views, so the slot must not be filled meanwhile."""

    def __init__(self, slot: MirrorSlot) -> None:
        self._view = view = slot.view()
        start, size = _TRAILER.unpack(view[-_TRAILER.size :])
        table, self._skeleton, notes = plain.loads(bytes(view[start : start + size]))
        self._slots, self._offsets = plain.loads(table)
        self.notes: dict[str, Any] = notes

    def parts(self) -> dict[Key, torch.Tensor]:
        """Return the rank's part of each tensor."""
        parts = {}
        for (key, slot), (offset, size) in zip(self._slots.items(), self._offsets, strict=True):
            shape, strides, dtype, *_ = slot
            if size:
                count = size // dtype.itemsize
                flat = torch.frombuffer(self._view, dtype=dtype, count=count, offset=offset)
            else:
                flat = torch.empty(0, dtype=dtype, device="cpu")
            parts[key] = flat.as_strided(shape, strides)
        return parts

    def offer(self) -> tuple[dict[str, Any], dict[Key, torch.Tensor]]:
        """Do as `SharedState.offer` did when this was taken."""
        return {"state": self._skeleton, "slots": self._slots}, self.parts()

    def describe(self) -> dict[str, Any]:
        """Do as `SharedState.describe` did then, with the tensors."""
        return {"state": trees.map_leaves(self._skeleton, self.parts().get), "slots": self._slots}
