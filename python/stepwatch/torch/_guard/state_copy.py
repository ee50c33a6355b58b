"""Copies the shared state into victims, from replicas or from the holder of a mirror."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import torch

from stepwatch import _guard, transport
from stepwatch.torch._guard import tensors
from stepwatch.torch._guard.channel import Channel
from stepwatch.torch._guard.shared_state import SharedState
from stepwatch.torch._guard.trees import Key

_STAGING_BYTES = 32 << 20


class Source(Protocol):
    """The live state, or a version in the mirror."""

    def offer(self) -> tuple[dict[str, Any], dict[Key, torch.Tensor]]:
        """Return a description without the tensors' contents, and the parts that hold those."""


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

    def __init__(self, channel: Channel, worker: Mapping[str, Any] | None) -> None:
        """Without the arguments for a `worker`, the data goes over gloo, from one donor."""
        self._channel = channel
        self._worker = worker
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
        has_part = any(self._channel.rank in (victim, *some) for victim, some in chosen.items())
        return has_part and not self._has_exchanged_all

    def run(self, state: SharedState, donors: Mapping[int, list[int]]) -> None:
        """Do this rank's part. `donors` is by victim."""
        donors = self.choose(donors)
        victims = sorted(victim for victim, some in donors.items() if self._channel.rank in some)
        if victims:
            self.give(state, victims)
        elif self._channel.rank in donors:
            self.take(state, donors[self._channel.rank])

    def _regions(
        self, memories: Sequence[torch.Tensor]
    ) -> tuple[transport.Worker, list[transport.Region]]:
        staging = None
        if not all(one.is_cpu for one in memories):
            staging = torch.empty(_STAGING_BYTES, dtype=torch.uint8, device="cpu", pin_memory=True)
        worker = self._open.enter_context(transport.Worker(**self._worker or {}, staging=staging))
        return worker, [_register(worker, memory) for memory in memories]

    def give(self, source: Source, victims: Sequence[int]) -> None:
        """Offer it to ranks that `take`."""
        try:
            offer, parts = source.offer()
            memories = [tensors.memory_of(part) for part in parts.values()]
        except Exception:
            for victim in victims:
                self._channel.send_object(None, victim)
            self._has_exchanged_all = True
            raise
        offer["descriptors"] = []
        if self._worker:
            # A victim that gets no descriptors reports a failed copy.
            with contextlib.suppress(transport.TransportError):
                offer["descriptors"] = [one.descriptor for one in self._regions(memories)[1]]
        for victim in victims:
            self._channel.send_object(offer, victim)
            if not self._worker:
                checksums = []
                for piece in map(torch.Tensor.cpu, _pieces_of(memories)):
                    checksums.append(tensors.checksum(piece))
                    self._channel.send(piece, victim)
                self._channel.send_object(checksums, victim)
        self._has_exchanged_all = True

    def take(self, state: SharedState, donors: Sequence[int]) -> None:
        """Fill it from ranks that `give`."""
        offers = [self._channel.receive_object(donor) for donor in donors]
        self._has_exchanged_all = bool(self._worker) or None in offers
        if None in offers:
            raise transport.PeerLostError("a donor could not offer its state")
        slots = offers[0]["slots"]
        room = state.make_room(slots)
        memories = [tensors.memory_of(tensors.local(tensor)) for tensor in room.values()]
        if self._worker:
            alike = (
                offer for offer in offers if list(offer["slots"].items()) == list(slots.items())
            )
            descriptors = [offer["descriptors"] for offer in alike]
            worker, regions = self._regions(memories)
            natives = [region._native for region in regions]
            _guard.copy_from_donors(
                worker._native, natives, descriptors, self._channel.timeout or 60
            )
        else:
            self._take_over_gloo(memories, donors[0])
        state.adopt(offers[0]["state"], room)
        self.received = sum(map(len, memories))

    def _take_over_gloo(self, memories: Sequence[torch.Tensor], donor: int) -> None:
        checksums = []
        for piece in _pieces_of(memories):
            landing = piece if tensors.is_on_host(piece) else tensors.on_host(len(piece))
            checksums.append(tensors.checksum(self._channel.receive(landing, donor)))
            piece.copy_(landing)
        sent = self._channel.receive_object(donor)
        self._has_exchanged_all = True
        if checksums != sent:
            raise transport.ChecksumError(f"what arrived from rank {donor} is not what it sent")
