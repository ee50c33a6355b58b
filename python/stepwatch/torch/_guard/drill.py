"""Rehearsals of a fault, from STEPWATCH_DRILL."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator

import torch

from stepwatch.torch._guard.communicator import restart_count
from stepwatch.torch._guard.training import Training

_PHASES = "before-forward", "forward", "backward", "after-backward", "update", "after-update"


class DrillError(RuntimeError):
    """Stands for the exception of a device."""


def _parse(text: str, world_size: int) -> tuple[int, int, str]:
    given = dict(part.partition("=")[::2] for part in re.sub(r"\s", "", text).split(","))
    rank, step = given.pop("rank", ""), given.pop("step", "")
    phase = given.pop("phase", "backward").replace("_", "-")
    if given or not (rank.isdecimal() and step.isdecimal()) or phase not in _PHASES:
        raise ValueError(
            f"STEPWATCH_DRILL: `{text}` is not like `rank=1,step=20,phase=backward`, "
            f"with a phase of {', '.join(_PHASES)}"
        )
    if int(rank) >= world_size:
        raise ValueError(f"STEPWATCH_DRILL: there is no rank {rank} among {world_size}")
    return int(rank), int(step), phase


class Drills:
    """Each happens once, and none after a restart."""

    def __init__(
        self,
        rank: int,
        replica_sets: list[int],
        has_mirror: bool,
        model: torch.nn.Module,
        training: Training,
        on_wreck: Callable[[], None],
    ) -> None:
        texts = filter(str.strip, os.environ.get("STEPWATCH_DRILL", "").split(";"))
        drills = [_parse(text, len(replica_sets)) for text in texts]
        for victim, _, _ in drills:
            if not has_mirror and replica_sets.count(replica_sets[victim]) == 1:
                raise ValueError(
                    f"STEPWATCH_DRILL: rank {victim} has neither a replica nor a mirror"
                )
        self._phases = {
            step: phase for victim, step, phase in drills if victim == rank and not restart_count()
        }
        self._model = model
        self._training = training
        self._on_wreck = on_wreck

    def strike(self, step: int, *phases: str) -> None:
        """If a drill is due in one of these phases, overwrite the state with NaN and raise."""
        if self._phases.get(step) not in phases:
            return
        del self._phases[step]
        self._on_wreck()
        for part in self._training.shared.parts().values():
            part.data.fill_(torch.nan if part.is_floating_point() else 1)
        raise DrillError

    @contextlib.contextmanager
    def around_passes(self, step: int) -> Iterator[None]:
        """Strike before the passes, halfway through the model in one of them, or after them."""
        self.strike(step, "before-forward")
        with contextlib.ExitStack() as hooks:
            if step in self._phases:
                hooks.enter_context(self._training.counting())
                layers = [
                    one for one in self._model.modules() if any(True for _ in one.parameters(False))
                ]

                def after_layer(_layer: object, _inputs: object, output: object) -> None:
                    self.strike(step, "forward")
                    if isinstance(output, torch.Tensor) and output.requires_grad:
                        output.register_hook(lambda _: self.strike(step, "backward"))  # type: ignore[no-untyped-call]

                hooks.enter_context(layers[len(layers) // 2].register_forward_hook(after_layer))
            yield
        # A compiled model calls no hook that was added later.
        self.strike(step, "forward", "backward", "after-backward")
