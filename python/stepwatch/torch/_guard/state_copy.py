"""Copies the shared state from donors into victims."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from stepwatch import _guard, transport
from stepwatch.torch._guard import tensors
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.shared_state import SharedState


def worker_options(name: str, interfaces: str | Sequence[str]) -> dict[str, Any] | None:
    """Return the arguments for a worker, or None if the data has to go over gloo.

    A fabric between hosts lets in whoever can reach it, so it opens only if the user names it.
    """
    if name == "auto" and not interfaces:
        return {"transport": "shm"} if transport.available()["shm"] else None
    if name == "gloo" or (name == "auto" and not any(transport.available(interfaces).values())):
        return None
    options: dict[str, Any] = {"transport": name, "interfaces": interfaces}
    if name != "auto":
        transport.Worker(**options).close()
    return options


def _register(worker: transport.Worker, memory: torch.Tensor) -> transport.Region:
    if tensors.is_on_host(memory):
        return worker.register(memory)

    def to_host(offset: int, view: memoryview) -> None:
        torch.frombuffer(view, dtype=torch.uint8).copy_(memory[offset : offset + len(view)])

    def to_device(offset: int, view: memoryview) -> None:
        memory[offset : offset + len(view)].copy_(torch.frombuffer(view, dtype=torch.uint8))

    return worker.register_device(
        memory.data_ptr(),
        len(memory),
        to_host=to_host,
        to_device=to_device,
        kind=memory.device.type,
    )


def _pieces_of(memories: Sequence[torch.Tensor]) -> Iterator[torch.Tensor]:
    return (piece for memory in memories for piece in tensors.pieces_of(memory))


class StateCopy:
    """One round of copying. A donor keeps it open until the victims have voted."""

    def __init__(
        self,
        comm: Communicator,
        state: SharedState,
        worker: Mapping[str, Any] | None,
        timeout: float,
    ) -> None:
        """Without the arguments for a `worker`, the data goes over gloo, from one donor."""
        self._comm = comm
        self._state = state
        self._worker = worker
        self._timeout = timeout
        self._open = contextlib.ExitStack()
        self.name = "ucx" if worker else "gloo"
        self.received = 0
        self._has_exchanged_all = False

    def close(self) -> None:
        """Stop serving. Nothing listens between two recoveries."""
        self._open.close()

    def choose(self, donors: Mapping[int, list[int]]) -> dict[int, list[int]]:
        """Return those of each victim's donors that are used."""
        return {victim: some if self._worker else some[:1] for victim, some in donors.items()}

    def has_left_peers_waiting(self, donors: Mapping[int, list[int]]) -> bool:
        """Tell whether `run` ended before this rank had sent and received all that is expected."""
        chosen = self.choose(donors)
        has_part = any(self._comm.rank in (victim, *some) for victim, some in chosen.items())
        return has_part and not self._has_exchanged_all

    def run(self, donors: Mapping[int, list[int]]) -> None:
        """Do this rank's part. `donors` is by victim."""
        donors = self.choose(donors)
        victims = sorted(victim for victim, some in donors.items() if self._comm.rank in some)
        if victims:
            self._give(victims)
        elif self._comm.rank in donors:
            self._take(donors[self._comm.rank])

    def _regions(
        self, memories: Sequence[torch.Tensor]
    ) -> tuple[transport.Worker, list[transport.Region]]:
        worker = self._open.enter_context(transport.Worker(**self._worker or {}))
        return worker, [_register(worker, memory) for memory in memories]

    def _give(self, victims: Sequence[int]) -> None:
        try:
            offer, parts = self._state.offer()
            memories = [tensors.memory_of(part) for part in parts.values()]
        except Exception:
            for victim in victims:
                self._comm.send_object(None, victim, self._timeout)
            self._has_exchanged_all = True
            raise
        offer["descriptors"] = []
        if self._worker:
            # A victim that gets no descriptors reports a failed copy.
            with contextlib.suppress(transport.TransportError):
                offer["descriptors"] = [one.descriptor for one in self._regions(memories)[1]]
        for victim in victims:
            self._comm.send_object(offer, victim, self._timeout)
            if not self._worker:
                checksums = []
                for piece in map(torch.Tensor.cpu, _pieces_of(memories)):
                    checksums.append(tensors.checksum(piece))
                    self._comm.send(piece, victim, self._timeout)
                self._comm.send_object(checksums, victim, self._timeout)
        self._has_exchanged_all = True

    def _take(self, donors: Sequence[int]) -> None:
        offers = [self._comm.receive_object(donor, self._timeout) for donor in donors]
        self._has_exchanged_all = bool(self._worker) or None in offers
        if None in offers:
            raise transport.PeerLostError("a donor could not offer its state")
        slots = offers[0]["slots"]
        room = self._state.make_room(slots)
        memories = [tensors.memory_of(tensors.local(tensor)) for tensor in room.values()]
        if self._worker:
            alike = (
                offer for offer in offers if list(offer["slots"].items()) == list(slots.items())
            )
            descriptors = [offer["descriptors"] for offer in alike]
            worker, regions = self._regions(memories)
            natives = [region._native for region in regions]
            _guard.copy_from_donors(worker._native, natives, descriptors, self._timeout)
        else:
            self._take_over_gloo(memories, donors[0])
        self._state.adopt(offers[0]["state"], room)
        self.received = sum(map(len, memories))

    def _take_over_gloo(self, memories: Sequence[torch.Tensor], donor: int) -> None:
        checksums = []
        for piece in _pieces_of(memories):
            landing = piece if tensors.is_on_host(piece) else tensors.on_host(len(piece))
            checksums.append(tensors.checksum(self._comm.receive(landing, donor, self._timeout)))
            piece.copy_(landing)
        sent = self._comm.receive_object(donor, self._timeout)
        self._has_exchanged_all = True
        if checksums != sent:
            raise transport.ChecksumError(f"what arrived from rank {donor} is not what it sent")
