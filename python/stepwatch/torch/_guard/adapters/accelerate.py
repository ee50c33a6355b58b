"""A guard for a job that Accelerate has prepared."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from stepwatch.torch._guard.guard import Guard


class Group(NamedTuple):
    """The batches of one update."""

    batches: list[Any]
    epoch: int
    # Of the epoch, with these.
    batches_done: int
    ends_epoch: bool


class Microbatches:
    """A loader's batches in groups, as plain tuples. An epoch's last group may be smaller."""

    def __init__(self, loader: Iterable[Any], count: int) -> None:
        # By this name, the feed finds the loader's samplers.
        self.base_dataloader = loader
        self._count = count
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Note which one begins."""
        self._epoch = epoch

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        batches, done = iter(self.base_dataloader), 0
        while group := list(itertools.islice(batches, self._count)):
            done += len(group)
            # A prepared loader looks ahead, so it knows this even without a length.
            is_last = getattr(self.base_dataloader, "end_of_dataloader", False)
            yield tuple(Group(group, self._epoch, done, is_last))


def accumulate(
    accelerator: Any, model: torch.nn.Module, passes: Callable[[Any], Any], batches: Sequence[Any]
) -> list[Any]:
    """Return the result of the passes for each batch. Only the last ones reduce the gradients."""
    state, results = accelerator.gradient_state, []
    for number, batch in enumerate(batches, 1):
        is_last = number == len(batches)
        state._set_sync_gradients(is_last)
        reduces = is_last or state.plugin_kwargs.get("sync_each_batch")
        with contextlib.nullcontext() if reduces else accelerator.no_sync(model):
            results.append(passes(batch))
    return results


class AccelerateGuard(Guard):
    """A guard whose step is one update, of as many batches as the Accelerator accumulates.

    `train_step(step, batch)` is called for each, and runs `accelerator.backward`. The model,
    optimizer, scheduler and loader are the prepared ones, and the options are those of `Guard`.
    """

    def __init__(
        self,
        accelerator: Any,
        model: torch.nn.Module,
        optimizer: Any,
        scheduler: Any = None,
        *,
        loader: Iterable[Any],
        **options: Any,
    ) -> None:
        self._accumulate = functools.partial(accumulate, accelerator, model)
        groups = Microbatches(loader, accelerator.gradient_accumulation_steps)
        super().__init__(model, optimizer, scheduler, loader=groups, **options)

    def _for_update(self, train_step: Callable[..., Any], step: int, group: Any) -> Any:
        results = self._accumulate(functools.partial(train_step, step), Group(*group).batches)
        if all(isinstance(one, torch.Tensor) and one.dim() == 0 for one in results):
            return sum(one.detach() for one in results) / len(results)
        return results

    def run(self, train_step: Callable[..., object], steps: int) -> None:
        """Take updates until `steps` are done in all, those from before a restart included."""
        super().run(functools.partial(self._for_update, train_step), steps)

    def step(self, train_step: Callable[..., Any]) -> Any:
        """Take one update. Return the mean of its losses, or a list of any other results."""
        return super().step(functools.partial(self._for_update, train_step))
