"""Copies each version to a rank on another host, while the step runs."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from stepwatch import transport
from stepwatch._guard import MirrorSlot
from stepwatch.torch._guard import background, tensors
from stepwatch.torch._guard.background import Background, Job
from stepwatch.torch._guard.communicator import Communicator

_log = logging.getLogger("stepwatch")


def choose_holders(hosts: Sequence[int]) -> dict[int, int]:
    """Return each rank's, on the next host and spread evenly there. One host has none."""
    by_host: dict[int, list[int]] = {}
    for rank, host in enumerate(hosts):
        by_host.setdefault(host, []).append(rank)
    ring = list(by_host.values())
    return {
        rank: following[place % len(following)]
        for ranks, following in zip(ring, ring[1:] + ring[:1], strict=True)
        for place, rank in enumerate(ranks)
        if following is not ranks
    }


def _pieces_of(slot: MirrorSlot) -> list[torch.Tensor]:
    return list(tensors.pieces_of(torch.frombuffer(slot.view(), dtype=torch.uint8)))


class Exchange:
    """Every rank calls `start` for every version, whether or not it could take that itself."""

    def __init__(
        self,
        comm: Communicator,
        holder: int | None,
        held: Mapping[int, Sequence[MirrorSlot]],
        worker: Mapping[str, Any] | None,
        timeout: float,
    ) -> None:
        """`held` is by owner. Without the arguments for a `worker`, the data goes over gloo."""
        self._comm = comm
        self._holder = holder
        self._held = held
        self._timeout = timeout
        self._worker = None
        if worker and holder is not None:
            with contextlib.suppress(transport.TransportError):
                self._worker = transport.Worker(**worker)
        self._regions: dict[MirrorSlot, transport.Region] = {}
        # One sends, and one receives from each owner.
        self._threads = [Background() for _ in range(1 + len(held))]
        self._jobs: list[Job] = []
        self._can_read = self._worker is not None
        self._has_complained = False

    def start(self, slot: MirrorSlot, number: int, rest: Callable[[], None] | None) -> None:
        """Seal and send this rank's slot `number` once `rest` has filled it. Receive others."""
        works = [functools.partial(self._send, slot, number, rest)]
        works += [functools.partial(self._receive, owner) for owner in self._held]
        self._jobs = list(map(Background.submit, self._threads, works))

    def finish(self) -> None:
        """Wait for that, or raise CommunicationError."""
        background.finish(self._jobs)

    def close(self) -> None:
        """Stop serving."""
        for thread in self._threads:
            thread.close(self._timeout)
        if self._worker:
            self._worker.close()

    def _region(self, slot: MirrorSlot) -> transport.Region:
        assert self._worker is not None
        view, region = slot.view(), self._regions.get(slot)
        if region is None or region.size != len(view):
            if region is not None:
                self._regions.pop(slot).close()
            region = self._regions[slot] = self._worker.register(view)
        return region

    def _send(self, slot: MirrorSlot, number: int, rest: Callable[[], None] | None) -> None:
        if rest is not None:
            rest()
        checksum = slot.stamp() and slot.seal()
        if self._holder is None:
            return
        # The holder may be late by a whole evaluation, so only the job's own time-out applies.
        channel, descriptor = self._comm.channel_of(self._comm.rank, None), None
        if self._worker and slot.stamp():
            with contextlib.suppress(transport.TransportError):
                descriptor = self._region(slot).descriptor
        offer = number, slot.stamp(), len(slot.view()), checksum, descriptor
        channel.send_object(offer, self._holder)
        if channel.receive_object(self._holder):
            for piece in _pieces_of(slot):
                channel.send(piece, self._holder)

    def _receive(self, owner: int) -> None:
        channel = self._comm.channel_of(owner, None)
        number, stamp, size, checksum, descriptor = channel.receive_object(owner)
        slot = self._held[owner][number]
        try:
            slot.clear(size)
        except RuntimeError as error:
            self._complain(owner, error)
            stamp = None
        needs_bytes = stamp is not None and not self._read(descriptor, slot)
        channel.send_object(needs_bytes, owner)
        for piece in _pieces_of(slot) if needs_bytes else ():
            channel.receive(piece, owner)
        if stamp is None:
            return
        if slot.seal() == checksum:
            slot.commit(stamp)
        else:
            self._complain(owner, "what arrived is not what it sent")

    def _read(self, descriptor: bytes | None, slot: MirrorSlot) -> bool:
        if self._worker is None or descriptor is None or not self._can_read:
            return False
        try:
            self._worker.wait(self._worker.read(descriptor, self._region(slot)), self._timeout)
        except transport.TransportError as error:
            _log.warning("stepwatch: the mirror goes over gloo from now on: %s", error)
            self._can_read = False
        return self._can_read

    def _complain(self, owner: int, cause: object) -> None:
        if not self._has_complained:
            _log.error("stepwatch: rank %d's mirror has no copy on another host: %s", owner, cause)
        self._has_complained = True
