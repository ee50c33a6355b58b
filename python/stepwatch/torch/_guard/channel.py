"""Messages between two ranks, over the guard's own gloo group."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch

from stepwatch.torch._guard import plain, private, tensors


class CommunicationError(Exception):
    """A rank is gone, or has not answered in time."""


@contextlib.contextmanager
def communicating() -> Iterator[None]:
    """Tell the guard's own failures from those of the job."""
    try:
        # Sends and receives in a step would leave its waits unknown.
        with private.unrecorded():
            yield
    except RuntimeError as error:
        raise CommunicationError(str(error)) from error


@dataclass(frozen=True)
class Channel:
    """Channels with different tags may be used by different threads at once."""

    gloo: Any
    rank: int
    tag: int
    # Without one, the job's own holds.
    timeout: float | None

    def send(self, data: torch.Tensor, rank: int) -> None:
        """Send a tensor on the host."""
        with communicating():
            self.gloo.send([data], rank, self.tag).wait(timedelta(seconds=self.timeout or 0))

    def receive(self, data: torch.Tensor, rank: int) -> torch.Tensor:
        """Fill a tensor on the host, and return it."""
        with communicating():
            self.gloo.recv([data], rank, self.tag).wait(timedelta(seconds=self.timeout or 0))
        return data

    def send_object(self, value: object, rank: int) -> None:
        """Send plain data."""
        data = tensors.from_bytes(plain.dumps(value))
        self.send(torch.tensor([len(data)], device="cpu"), rank)
        self.send(data, rank)

    def receive_object(self, rank: int) -> Any:
        """Return what `send_object` sent."""
        size = int(self.receive(torch.tensor([0], device="cpu"), rank))
        return plain.loads(tensors.to_bytes(self.receive(tensors.on_host(size), rank)))
