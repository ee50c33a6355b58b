"""Fetches the batches of `Guard(loader=)`, and finds its place in them again."""

from __future__ import annotations

import contextlib
import copy
import logging
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from stepwatch.torch._guard import plain, private, randomness, tensors, trees

_log = logging.getLogger("stepwatch")
_END = object()
# The attributes by which a loader leads to its samplers and its dataset.
_PARTS = "base_dataloader", "batch_sampler", "sampler", "dataset"


def _parts_of(loader: object) -> list[Any]:
    parts = [loader]
    for part in parts:
        inner = (getattr(part, name, None) for name in _PARTS)
        parts += [one for one in inner if one is not None and all(one is not x for x in parts)]
    return parts


def _copy_of(batch: object) -> object:
    # On its own, deepcopy would take all the storage of which a tensor is a slice.
    clones = {id(one): one.clone() for one in trees.tensors_in(batch).values()}
    return copy.deepcopy(batch, clones)


class Feed:
    """One batch for each step, epoch after epoch. Its position is part of the rank's own state.

    A loader with a `state_dict` is put back by that. Any other reads its epoch again, from the
    random state that the epoch began with. That is the job's own, so the order is that of a plain
    loop. For its later batches the loader has random numbers of its own, which is why they come
    out the same although the steps between them are left out.
    """

    def __init__(self, loader: Iterable[Any], world_size: int) -> None:
        self._loader: Any = loader
        # Accelerate's holds a collective whenever an epoch begins. Its state lacks the order.
        self.is_collective = hasattr(loader, "base_dataloader")
        self._is_stateful = hasattr(loader, "load_state_dict") and not self.is_collective
        if not isinstance(loader, Iterable) or (
            isinstance(loader, Iterator) and not self._is_stateful
        ):
            raise TypeError(
                f"`loader` is a {type(loader).__name__}, which cannot be read again: "
                "give the DataLoader itself, or any iterable that begins anew each time"
            )
        self._parts = _parts_of(loader)
        found = (one for part in self._parts for one in getattr(part, "__dict__", {}).values())
        self._generators = list(filter(randomness.is_generator, found))
        self._unusable: int | None = None
        # `index` counts the epoch's batches, and `start` is the random state before them.
        self._origin: dict[str, Any] = {"ranks": world_size, "batches": 0, "epoch": -1, "index": 0}
        self._position = self._origin
        self._iterator: Iterator[Any] | None = None
        self._random: dict[str, Any] = {}
        self._batch: object = _END
        self._spare: object = _END

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the latest batch."""
        return self._position

    def load_state_dict(self, position: dict[str, Any]) -> None:
        """Go there at the next `fetch`. With other ranks to share the data, it means nothing."""
        if position["ranks"] != self._origin["ranks"] or position["batches"] == self._unusable:
            position = self._origin
        if position["batches"] != self._position["batches"]:
            self._position, self._iterator, self._spare = position, None, _END

    def forget(self, step: int) -> None:
        """Do without the position before this step, as a rank that has lost it must."""
        self._unusable = step
        self.load_state_dict(self._origin)

    def fetch(self, step: int) -> None:
        """Get a step's batch ready, unless it is."""
        if self._position["batches"] == step + 1 and self._spare is not _END:
            return
        if self._position["batches"] > step:
            self._position, self._iterator = self._origin, None
        if self._iterator is None and self._position["batches"]:
            self._seek()
        if self._position["batches"] < step:
            self._skip_to(step)
        self._batch = self._advance()
        self._spare = _copy_of(self._batch)

    def batch(self) -> object:
        """Return it as the loader made it, whatever an earlier try has done to it."""
        if self._spare is _END:
            raise RuntimeError("the step's batch could not be fetched")
        batch, self._batch = self._batch, _END
        return _copy_of(self._spare) if batch is _END else batch

    def _skip_to(self, step: int) -> None:
        _log.warning(
            "stepwatch: the loader's position is not known, so %d batches are skipped. If it "
            "shuffles without a seed of its own, this epoch has another order than before",
            step,
        )
        with randomness.kept():
            while self._position["batches"] < step:
                self._advance()

    def _advance(self) -> object:
        self._spare = _END
        position = self._position | {"batches": self._position["batches"] + 1}
        batch = _END if self._iterator is None else self._next()
        if batch is _END:
            position |= {"epoch": position["epoch"] + 1, "index": 0, "start": self._take_random()}
            batch = self._begin(position["epoch"])
            position["first"] = trees.tensor_checksums(batch)
        position["index"] += 1
        if self._is_stateful:
            with self._own_random():
                position["now"] = plain.dumps((self._take_random(), self._loader.state_dict()))
        self._position = position
        return batch

    def _begin(self, epoch: int) -> object:
        """Return the epoch's first batch."""
        self._open(epoch)
        assert self._iterator is not None
        batch = next(self._iterator, _END)
        if batch is _END:
            raise ValueError(f"the loader has no batch in epoch {epoch}")
        seed = zlib.crc32(tensors.to_bytes(torch.get_rng_state())) + epoch
        self._random = randomness.take()
        with self._own_random():
            randomness.seed(seed)
        return batch

    def _open(self, epoch: int, state: object = None) -> None:
        for part in self._parts:
            if hasattr(part, "set_epoch"):
                part.set_epoch(epoch)
        private.drop_workers(self._loader)
        if state is not None:
            self._loader.load_state_dict(state)
        self._iterator = iter(self._loader)

    def _next(self) -> object:
        assert self._iterator is not None
        with self._own_random():
            return next(self._iterator, _END)

    def _seek(self) -> None:
        """Open the loader where the position says, and leave the job's random state alone."""
        position = self._position
        with randomness.kept():
            self._restore_random(position["start"])
            if self._is_stateful and "now" in position:
                random, state = plain.loads(position["now"])
                self._open(position["epoch"], state)
                self._restore_random(random)
                self._random = randomness.take()
                return
            if trees.tensor_checksums(self._begin(position["epoch"])) != position["first"]:
                _log.warning(
                    "stepwatch: epoch %d has other data than before: the loader has changed, or "
                    "has a source of randomness that the guard cannot put back",
                    position["epoch"],
                )
            for index in range(1, position["index"]):
                if self._next() is _END:
                    raise ValueError(
                        f"the loader has {index} batches in epoch {position['epoch']}, "
                        f"but the job had taken {position['index']}"
                    )

    @contextlib.contextmanager
    def _own_random(self) -> Iterator[None]:
        with randomness.kept():
            randomness.restore(self._random)
            try:
                yield
            finally:
                self._random = randomness.take()

    def _take_random(self) -> bytes:
        generators = list(map(randomness.state_of, self._generators))
        return plain.dumps((randomness.take(), generators))

    def _restore_random(self, data: bytes) -> None:
        state, generators = plain.loads(data)
        randomness.restore(state)
        for generator, its_state in zip(self._generators, generators, strict=False):
            randomness.put_back(generator, its_state)
