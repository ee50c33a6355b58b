"""Runs a step again whose loss or gradients are not finite, to tell a fault from bad data."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import torch

from stepwatch.torch._guard import tensors
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.training import Training

# The gradient of an early layer has passed through all later ones.
_EARLY_PARAMETERS = 3
# Kernels need not be deterministic, but another batch gives another loss.
_SAME_LOSS = 1e-4


class Sign(enum.IntFlag):
    """What is not finite on a rank. The first say the most about where it began."""

    OWN_GRADIENT = 1
    LOSS = 2
    REDUCED_GRADIENT = 4


def find_source(signs: Sequence[int], *, share_gradients: bool) -> int | None:
    """Return the one rank of a data-parallel job with a sign that no reduction can have spread."""
    for sign in Sign:
        ranks = [rank for rank, its in enumerate(signs) if its & sign]
        if len(ranks) == 1 and (share_gradients or sign is not Sign.REDUCED_GRADIENT):
            return ranks[0]
    return None


def _loss_in(result: object) -> float | None:
    if isinstance(result, torch.Tensor) and result.is_floating_point() and result.numel() == 1:
        return float(tensors.local(result).sum())
    return result if isinstance(result, float) else None


class Reruns:
    """Looks at each run of a step, and compares the second with the first."""

    def __init__(self, comm: Communicator, training: Training, timeout: float) -> None:
        self._comm, self._training, self._timeout = comm, training, timeout
        self._is_data_parallel = not comm.all_max([not training.wrappers.is_data_parallel()])[0]
        self._hooks: list[Any] = []
        self._watches_all = False
        self._own_sums: list[torch.Tensor] = []
        self._loss: float | None = None
        self._signs = 0
        # Of the first run, while the second is under way: all ranks' signs, and this one's loss.
        self._first: tuple[list[int], float | None] | None = None
        # Once the weights have turned to NaN, every step would run twice.
        self.is_repeating = False

    @property
    def is_under_way(self) -> bool:
        """Whether the step is being run again."""
        return self._first is not None

    def prepare(self) -> None:
        """Get to see gradients before they are reduced. FSDP has such only from its second step."""
        self._own_sums.clear()
        self._signs = 0
        if self._hooks or not self._is_data_parallel or self._training.has_scaler:
            return
        watched: list[Any] = self._training.wrappers.unreduced_parameters()
        if not self._watches_all:
            watched = sorted(watched[:_EARLY_PARAMETERS], key=torch.Tensor.numel)[:1]
        self._hooks = [one.register_hook(self._note_gradient) for one in watched]

    def _note_gradient(self, gradient: torch.Tensor | None) -> None:
        if gradient is not None and gradient.is_floating_point() and not gradient.is_sparse:
            self._own_sums.append(gradient.detach().sum(dtype=torch.float32))

    def close(self) -> None:
        """Leave the parameters as they were."""
        for hook in self._hooks:
            hook.remove()
        self._hooks = []

    def inspect(self, result: object) -> None:
        """Look at what the passes have left."""
        self._loss = _loss_in(result)
        if self._loss is not None and not math.isfinite(self._loss):
            self._signs |= Sign.LOSS
        if not self._training.are_gradients_finite():
            self._signs |= Sign.REDUCED_GRADIENT
        if self._signs and not all(map(math.isfinite, self._own_sums)):
            self._signs |= Sign.OWN_GRADIENT

    @property
    def has_sign(self) -> bool:
        """Whether this rank asks for a second run."""
        return bool(self._signs) and self._training.wrappers.can_repeat_step

    def begin(self) -> None:
        """Keep what the first run has shown."""
        self._first = self._comm.gather(self._signs, self._timeout), self._loss

    def forget(self) -> None:
        """Drop that, since a fault has explained it."""
        self._first = None

    def conclude(self, *, has_repeated: bool) -> tuple[int | None, str]:
        """Return the faulty rank if it is known, and a sentence."""
        assert self._first is not None
        (signs, first), self._first, self.is_repeating = self._first, None, has_repeated
        what = "the loss" if any(one & Sign.LOSS for one in signs) else "a gradient"
        source = None
        if self._is_data_parallel:
            source = find_source(signs, share_gradients=self._training.wrappers.has_ddp)
        if has_repeated:
            place = "" if source is None else f" of rank {source}"
            return (
                None,
                f"{what} was not finite in both runs, so the batch{place} or the weights cause it",
            )
        is_other_batch = (
            first is not None
            and math.isfinite(first)
            and not math.isclose(first, self._loss or 0, rel_tol=_SAME_LOSS)
        )
        text = f"{what} was not finite in the first run only"
        if self._comm.all_max([is_other_batch], self._timeout)[0]:
            return (
                None,
                f"{text}, but train_step gives other losses each time, so no rank is blamed",
            )
        if source is not None:
            return source, text
        self._watches_all = True
        self.close()
        return None, f"{text}, so some rank has miscalculated, but nothing shows which"
