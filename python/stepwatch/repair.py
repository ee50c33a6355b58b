"""Whether a memory error can be repaired from a peer, and what became of one.

The `tft_` and `get_` functions are those of MindIO TFT. Times are integer microseconds. None of
this imports PyTorch. `stepwatch.torch.Guard` does the repairing.
"""

from __future__ import annotations

import operator
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from stepwatch import _guard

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

Outcome = Literal["redone", "rolled_forward", "rolled_back", "stopped"]


class _Stamp(NamedTuple):
    time: int | None = None
    # None for a time that the caller gave, who answers for its clock.
    clock: Literal["host", "device"] | None = None


_start = _end = _Stamp()


def _npu() -> Any:
    npu = vars(sys.modules["torch"]).get("npu") if "torch" in sys.modules else None
    return npu if npu is not None and npu.is_initialized() else None


def get_event_time() -> int:
    """Return the time by the NPU's clock, once its stream has caught up; 0 if it cannot tell."""
    npu = _npu()
    if npu is None or not hasattr(npu.Event, "recorded_time"):
        return 0
    event = npu.Event(enable_timing=True)
    event.record()
    event.synchronize()
    return int(event.recorded_time())


def _stamp(time: int | None) -> _Stamp:
    if time is not None:
        return _Stamp(operator.index(time))
    return _Stamp(get_event_time(), "device") if _npu() else _Stamp(_guard.host_time(), "host")


def now() -> int:
    """Return the time by this rank's clock: its NPU's if it uses one, and else wall time."""
    return _stamp(None).time or 0


def tft_set_update_start_time(start_time: int | None = None) -> None:
    """Note when the latest optimizer update began; by default, now."""
    global _start
    _start = _stamp(start_time)


def tft_set_update_end_time(end_time: int | None = None) -> None:
    """Note when the latest optimizer update ended; by default, now."""
    global _end
    _end = _stamp(end_time)


def get_update_start_end_time() -> tuple[int | None, int | None]:
    """Return what was noted last."""
    return _start.time, _end.time


def _forget_update() -> None:
    global _start, _end
    _start = _end = _Stamp()


def _age_of(error: _Stamp, start: _Stamp | None = None, end: _Stamp | None = None) -> _guard.Age:
    stamps = error, start or _start, end or _end
    if len({stamp.clock for stamp in stamps} - {None}) > 1:
        return _guard.Age.unknown
    return _guard.age_of(*(stamp.time or 0 for stamp in stamps))


def tft_can_do_uce_repair(
    hbm_error_time: int | None, start_time: int | None = None, end_time: int | None = None
) -> bool:
    """Tell whether an error came after the latest update began. None means the time noted."""
    start, end = (None if time is None else _stamp(time) for time in (start_time, end_time))
    return _age_of(_Stamp(hbm_error_time), start, end) is _guard.Age.fresh


def get_l2_hbm_error_time(log_string: str) -> int | None:
    """Return the number after `time us=`."""
    return _guard.decode_error_time(log_string.encode(errors="replace"))


_REASONS = {
    "time_unknown": "it cannot be shown to be newer than the last update",
    "stale_error": "it is older than the last update, and may have reached every replica",
    "no_healthy_replica": "no replica is healthy",
    "replicas_differ": "ranks that should be replicas hold different state",
    "sticky_device_error": "the device needs a new process",
    "keeps_faulting": "a rank keeps faulting",
    "exception": "a rank raised an exception",
    "process_lost": "the ranks cannot all be reached",
    "terminated": "the job was told to end",
    "second_fault": "more faults came during the repair",
    "failed_copy": "the copy failed",
}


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
        # The detail says which replicas differ.
        named = [rank for rank in self.ranks if self.causes[rank] != "replicas_differ"]
        faults = ", ".join(f"{self.causes[rank]} on rank {rank}" for rank in named)
        if self.reason is None:
            donors = sorted({donor for some in self.donors.values() for donor in some})
            unit, name = (2**20, "MiB") if self.bytes >= 2**20 else (2**10, "KiB")
            result = (
                f"copied {self.bytes / unit:,.1f} {name} from rank{'s' * (len(donors) > 1)} "
                f"{', '.join(map(str, donors))} over {self.transport}, and "
                + ("redid the step" if self.outcome == "redone" else "rolled forward")
            )
        else:
            result = f"{_REASONS[self.reason]} ({self.reason}); "
            if self.outcome == "rolled_back":
                result += f"went back to step {self.checkpoint_step}"
            elif self.checkpoint_step is None:
                result += "stopped without a last checkpoint"
            else:
                result += f"stopped with a checkpoint at step {self.checkpoint_step}"
        detail = f" [{self.detail}]" if self.detail else ""
        if (self.reason, self.outcome) == ("replicas_differ", "stopped"):
            detail += ". If each rank is meant to have its own, pass replicas=[rank] to the guard"
        cost = f"{self.seconds * 1000:,.0f} ms"
        return f"step {self.step}: {faults}{': ' if faults else ''}{result}, in {cost}{detail}"


class NeedsCheckpoint(RuntimeError):
    """The job cannot go on in these processes. `checkpoint` is the last one, if this rank saved."""

    def __init__(self, recovery: Recovery, checkpoint: Path | None = None) -> None:
        super().__init__(recovery, checkpoint)
        self.recovery = recovery
        self.reason = recovery.reason
        self.checkpoint = checkpoint

    def __str__(self) -> str:
        return str(self.recovery)
