"""Whether a memory error can be repaired from a peer, and what became of one.

The `tft_` and `get_` functions are those of MindIO TFT. Times are integer microseconds. None of
this imports PyTorch. `stepwatch.torch.Guard` does the repairing.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from stepwatch._update_times import now

if TYPE_CHECKING:
    from stepwatch.compat.mindio import (
        get_event_time,
        get_l2_hbm_error_time,
        get_update_start_end_time,
        tft_can_do_uce_repair,
        tft_set_update_end_time,
        tft_set_update_start_time,
    )

__all__ = [
    "NeedsCheckpoint",
    "Recovery",
    "get_event_time",
    "get_l2_hbm_error_time",
    "get_update_start_end_time",
    "now",
    "tft_can_do_uce_repair",
    "tft_set_update_end_time",
    "tft_set_update_start_time",
]

Outcome = Literal["redone", "rolled_forward", "rolled_back", "repeated", "stopped"]

_REASONS = {
    "time_unknown": "the error may be older than the last update",
    "stale_error": "the error is older than the last update, and may have reached every replica",
    "no_healthy_replica": "no replica is healthy",
    "replicas_differ": "ranks that should be replicas hold different state",
    "sticky_device_error": "the device cannot be used again in this process",
    "keeps_faulting": "a rank keeps faulting",
    "exception": "a rank raised an exception",
    "process_lost": "a rank died or lost its connection",
    "hang": "the job stands still",
    "terminated": "the job was told to end",
    "second_fault": "more faults came during the repair",
    "failed_copy": "the state could not be copied to the faulty rank",
}


def _listed(ranks: list[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"


@dataclass(frozen=True)
class Recovery:
    """Faults that were dealt with together. docs/repair.md lists the codes."""

    step: int
    causes: dict[int, str]
    outcome: Outcome
    seconds: float
    reason: str | None = None
    donors: dict[int, list[int]] = field(default_factory=dict)
    bytes: int = 0
    transport: str | None = None
    checkpoint_step: int | None = None
    detail: str = ""

    @property
    def ranks(self) -> list[int]:
        """The ranks that had the faults."""
        return sorted(self.causes)

    def __str__(self) -> str:
        """Say it in one line."""
        if self.reason == "suspect_checkpoint":
            return (
                f"{self.detail} may hold a memory error, and there is no earlier checkpoint: "
                "remove SUSPECT from it to resume anyway, or move it away to start afresh"
            )
        # The detail says which replicas differ, and the result says which ranks were lost.
        lost = self._lost_ranks()
        named = [
            rank
            for rank in self.ranks
            if self.causes[rank] != "replicas_differ" and rank not in lost
        ]
        faults = ", ".join(f"{self.causes[rank]} on rank {rank}" for rank in named)
        result = self._result()
        detail = f" [{self.detail}]" if self.detail else ""
        if (self.reason, self.outcome) == ("replicas_differ", "stopped"):
            detail += (
                ". If each rank is meant to have its own state, pass replicas=[rank] to the guard"
            )
        cost = f"{self.seconds * 1000:,.0f} ms"
        return f"step {self.step}: {faults}{': ' if faults else ''}{result}, in {cost}{detail}"

    def _lost_ranks(self) -> list[int]:
        return [rank for rank in self.ranks if self.causes[rank] == self.reason == "process_lost"]

    def _result(self) -> str:
        ending = {
            "redone": "redid the step",
            "rolled_forward": "rolled forward",
            "rolled_back": f"went back to step {self.checkpoint_step}",
            "repeated": "redid the step with the same result",
            "stopped": "stopped without a last checkpoint"
            if self.checkpoint_step is None
            else f"stopped with a checkpoint at step {self.checkpoint_step}",
        }[self.outcome]
        if lost := self._lost_ranks():
            whose = "its" if len(lost) == 1 else "their"
            return f"{_listed(lost)} died or lost {whose} connection ({self.reason}); {ending}"
        if self.reason is not None:
            return f"{_REASONS[self.reason]} ({self.reason}); {ending}"
        unit, name = (2**20, "MiB") if self.bytes >= 2**20 else (2**10, "KiB")
        size = f"{self.bytes / unit:,.1f} {name}"
        if self.transport == "mirror":
            return f"restored {size} from the mirror, and {ending}"
        if donors := sorted({donor for some in self.donors.values() for donor in some}):
            return f"copied {size} from {_listed(donors)} over {self.transport}, and {ending}"
        return ending


class NeedsCheckpoint(RuntimeError):
    """The job cannot go on in these processes. `checkpoint` is the last one, if this rank saved."""

    def __init__(self, recovery: Recovery, checkpoint: Path | None = None) -> None:
        super().__init__(recovery, checkpoint)
        self.recovery = recovery
        self.reason = recovery.reason
        self.checkpoint = checkpoint

    def __str__(self) -> str:
        return str(self.recovery)


if not TYPE_CHECKING:
    # MindIO's functions are imported on first use, so that the guard does without them.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'stepwatch.repair' has no attribute {name!r}")
        from stepwatch.compat import mindio

        return getattr(mindio, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
