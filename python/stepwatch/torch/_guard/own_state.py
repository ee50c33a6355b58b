"""What a rank must get back from its own snapshot."""

from __future__ import annotations

import math
import pickle
from collections.abc import Mapping
from typing import Any, TypeAlias

import torch

from stepwatch import _guard
from stepwatch.torch import _devices
from stepwatch.torch._guard import plain, private, randomness, stateful, tensors, trees

Snapshot: TypeAlias = dict[str, Any]


class OwnState:
    """What a step changes on each rank in its own way: random state, buffers, and the user's."""

    def __init__(
        self, model: torch.nn.Module, things: Mapping[str, object], *, is_saved: bool
    ) -> None:
        self._things = stateful.check_kinds(things)
        # A snapshot that never leaves this process may hold anything.
        self._pickle: Any = plain if is_saved else pickle
        self._buffers = private.Buffers(model, without_caches=True)
        self._addresses: list[object] | None = None
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._ranges: list[tuple[int, int]] | None = None
        self._may_be_infinite = self._non_finite()

    def _states(self) -> dict[str, Any]:
        return {name: stateful.state_of(one) for name, one in self._things.items()}

    def _non_finite(self) -> list[trees.Key]:
        found = trees.tensors_in(self._states()).items()
        return [key for key, one in found if not tensors.is_finite(tensors.local(one))]

    def find_non_finite(self) -> str | None:
        """Name a tensor in `state` that has turned to NaN or infinity, if one has."""
        keys = (key for key in self._non_finite() if key not in self._may_be_infinite)
        return next((f"`{trees.dotted(key)}`" for key in keys), None)

    def _live_buffers(self) -> dict[str, torch.Tensor]:
        found = self._buffers.by_name().items()
        return {name: tensors.local(buffer) for name, buffer in found if buffer is not None}

    def has_buffer_at(self, address: int) -> bool:
        """Tell whether an address is inside a buffer."""
        ranges = map(tensors.range_of, self._live_buffers().values())
        return any(start <= address < end for start, end in ranges)

    def _copy_buffers(self) -> tuple[dict[str, tuple[int, ...]], bytes]:
        # This runs twice in every step, and they seldom move.
        addresses: list[object] = [
            None if one is None else (one.data_ptr(), one.shape) for one in self._buffers.now()
        ]
        if addresses != self._addresses:
            buffers = self._live_buffers()
            self._shapes = {name: tuple(one.shape) for name, one in buffers.items()}
            is_plain = not any(map(tensors.is_sharded, self._buffers.now())) and all(
                tensors.is_on_host(one) and one.is_contiguous() for one in buffers.values()
            )
            self._ranges = list(map(tensors.range_of, buffers.values())) if is_plain else None
            self._addresses = addresses
        if self._ranges is not None:
            return self._shapes, _guard.join_ranges(self._ranges)
        # One copy from the device, not one for each.
        parts = self._live_buffers().values()
        device = next((one.device for one in parts if not one.is_cpu), "cpu")
        flat = [
            one.to(device).contiguous().view(-1).view(torch.uint8) for one in parts if one.numel()
        ]
        return self._shapes, tensors.to_bytes(torch.cat(flat)) if flat else b""

    def take(self, buffers_of: Snapshot | None = None) -> Snapshot:
        """Return a copy on the host."""
        device = _devices.accelerator()
        return randomness.take() | {
            "device": device and tensors.to_bytes(device.get_rng_state(*_devices.device())),
            "buffers": buffers_of["buffers"] if buffers_of else self._copy_buffers(),
            "others": self._pickle.dumps(self._states()),
        }

    def restore(self, snapshot: Snapshot, *, with_buffers: bool = True) -> None:
        """Go back to a snapshot, which stays as it is."""
        randomness.restore(snapshot)
        if snapshot["device"] and (device := _devices.accelerator()):
            device.set_rng_state(tensors.from_bytes(snapshot["device"]), *_devices.device())
        saved = self._pickle.loads(snapshot["others"])
        for name, thing in self._things.items():
            # The guard's own things, whose names are in brackets, can do without a saved state.
            if name in saved or not name.startswith("("):
                stateful.put_back(thing, saved[name])
        shapes, data = snapshot["buffers"] if with_buffers else ({}, b"")
        end, buffers = 0, self._live_buffers()
        for name, shape in shapes.items():
            buffer = buffers[name]
            if buffer.shape != shape:
                self._buffers.replace(name, buffer := buffer.new_empty(shape))
            start, end = end, end + math.prod(shape) * buffer.element_size()
            if start < end:
                buffer.copy_(tensors.from_bytes(data[start:end]).view(buffer.dtype).view(shape))
