"""Watches a loop that fetches its own batches, for steps that would get the wrong data."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import torch

from stepwatch.torch._guard import private, randomness, tensors, trees
from stepwatch.torch._guard.own_state import Snapshot

_ADVICE = (
    "Pass the loader as Guard(loader=), which goes on from this checkpoint and keeps the "
    "position from then on"
)
# So many gaps between steps in a row are no beginnings of epochs.
_GAPS_OF_A_PATTERN = 2
_MOST_SKIPPED_DRAWS = 1 << 16
_SAMPLED = 64


def _generator_at(snapshot: Snapshot) -> torch.Generator:
    return torch.Generator().set_state(tensors.from_bytes(snapshot["torch"]))


def _has_drawn_since(snapshot: Snapshot) -> bool:
    return bool(tensors.to_bytes(torch.get_rng_state()) != snapshot["torch"])


def _draw_seeds(count: int, generator: torch.Generator | None = None) -> list[int]:
    """Draw as a DataLoader without a generator does: one for each epoch, and one to shuffle it."""
    return torch.empty(count, dtype=torch.int64, device="cpu").random_(generator=generator).tolist()


def _shuffles_globally(epoch: private.Epoch) -> bool:
    return getattr(epoch.sampler, "generator", 0) is None


def _restore_random_state(loaded: Snapshot, step: int) -> None:
    """Undo what the loop has drawn to skip batches or epochs of a DataLoader."""
    # An epoch takes one of these unless the loop has seeded it.
    seeds = _draw_seeds(_MOST_SKIPPED_DRAWS, _generator_at(loaded))

    def has_skipped(epoch: private.Epoch) -> bool:
        draws = epoch.batches and step // epoch.batches * (1 + _shuffles_globally(epoch))
        return epoch.batches_done > 1 or (draws > 0 and epoch.seed in seeds[draws : draws + 1])

    epochs = list(filter(has_skipped, private.open_epochs()))
    if not epochs:
        return
    if any(_shuffles_globally(one) and one.seed in seeds for one in epochs):
        raise RuntimeError(
            f"the order of the data at step {step} is lost, since the DataLoader shuffles without "
            f"`generator=`. {_ADVICE}"
        )
    if loaded.get("gaps_with_draws", 0) < _GAPS_OF_A_PATTERN:
        randomness.restore(loaded)
        # An epoch that begins at this step has to draw its seed.
        _draw_seeds(sum(one.batches_done <= 1 for one in epochs))
    elif torch.initial_seed() == _generator_at(loaded).initial_seed():
        raise RuntimeError(
            f"step {step} would not get the data that it should, since the loop draws global "
            f"random numbers for each batch, and has drawn more to skip some. {_ADVICE}"
        )


class UserLoop:
    """The guard cannot see such a loop's data, only the random state and the model's input."""

    def __init__(self, model: torch.nn.Module) -> None:
        # A loop may call a part of the model, and not the model. TorchScript takes no hooks.
        self._entries = [
            one for one in model.modules() if not isinstance(one, torch.jit.ScriptModule)
        ]
        trained = [one for one in model.parameters() if one.requires_grad]
        self._sampled = trained[:1] + trained[-1:]
        # Of the weights as the latest step left them, until the next begins.
        self._sample: list[bytes] | None = None
        self._changes_weights = False
        self._entry: list[torch.nn.Module] = []
        # Checksums of the input of each step that the job could go back to.
        self._inputs: dict[int, list[int]] = {}
        self._repeats: int | None = None
        self._was_loaded = False
        # How many of the latest gaps between steps have moved the random state.
        self.gaps_with_draws = 0

    def note_loading(self, step: int) -> None:
        """Note that the job is now at a checkpoint."""
        self._repeats, self._was_loaded = step, True

    def _take_sample(self) -> list[bytes]:
        return [tensors.to_bytes(tensors.local(one).flatten()[:_SAMPLED]) for one in self._sampled]

    def note_weights(self) -> None:
        """Note them as a step hands them to the loop."""
        self._sample = self._take_sample()

    def has_swapped_weights(self) -> bool:
        """Tell whether the model holds others for now, such as an average for an evaluation."""
        is_watched = self._sample is not None and not self._changes_weights
        return is_watched and self._sample != self._take_sample()

    def forget_weights(self) -> None:
        """Note that the guard itself may change them."""
        self._sample = None

    def take_back_weights(self) -> None:
        """Note that the loop is done with them. If it has changed them, it did so for good."""
        self._changes_weights |= self.has_swapped_weights()
        self._sample = None

    def before_step(self, step: int, last_end: Snapshot) -> None:
        """Take over from the loop."""
        has_drawn = _has_drawn_since(last_end)
        if self._was_loaded:
            self._was_loaded, self.gaps_with_draws = False, last_end.get("gaps_with_draws", 0)
            if has_drawn:
                _restore_random_state(last_end, step)
        elif step:
            self.gaps_with_draws = self.gaps_with_draws + 1 if has_drawn else 0

    @contextlib.contextmanager
    def around_passes(self, step: int, asked: int, checkpoints: Collection[int]) -> Iterator[None]:
        """Raise if a step after a rollback gets other data. The loop has prepared for `asked`."""
        if self._was_loaded and (
            self.gaps_with_draws >= _GAPS_OF_A_PATTERN
            or (step != asked and not self._inputs.get(step))
        ):
            raise RuntimeError(
                f"the job went back to step {step}, "
                f"but your loop may have prepared the data of step {asked}. {_ADVICE}"
            )
        self._was_loaded = False
        seen: list[list[int]] = []

        def note(module: torch.nn.Module, *inputs: Any) -> None:
            if not torch.compiler.is_compiling() and not seen:
                seen.append(trees.tensor_checksums(inputs))
                self._entry = [module]

        # With a mirror this comes in every step, so it looks first where it has found the input.
        entries, self._entry = self._entry or self._entries, []
        with contextlib.ExitStack() as hooks:
            for module in entries if step in checkpoints else ():
                hooks.enter_context(module.register_forward_pre_hook(note, with_kwargs=True))
            yield
        if not seen:
            return
        if step == self._repeats and self._inputs.get(step, seen[0]) != seen[0]:
            raise RuntimeError(
                f"the job went back to step {step}, "
                f"and the model got other input than it had in that step. {_ADVICE}"
            )
        kept = {one: self._inputs[one] for one in checkpoints if one in self._inputs}
        self._inputs = kept | {step: seen[0]}
