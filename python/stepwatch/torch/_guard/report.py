"""What a rank tells the others of a fault."""

from __future__ import annotations

import json
from typing import NamedTuple

from stepwatch import _guard
from stepwatch._guard import Age, Cause

NO_CHECKPOINT = -1


class Report(NamedTuple):
    """As in src/runtime/guard/plan.h, with a few words for people."""

    rank: int
    cause: Cause
    age: Age = Age.fresh
    is_half_updated: bool = False
    faults_in_step: int = 0
    clean_checkpoint: int = NO_CHECKPOINT
    is_in_passes: bool = False
    clean_version: int = NO_CHECKPOINT
    detail: str = ""

    def native(self) -> _guard.Report:
        """Return what the plan needs."""
        return _guard.Report(*self[:-1])

    def encode(self) -> str:
        """Return it as JSON, for a store that others can write to as well."""
        return json.dumps([self.rank, self.cause.name, self.age.name, *self[3:]])

    @classmethod
    def decode(cls, data: bytes, world_size: int) -> Report:
        """Return what `encode` was given, or raise ValueError."""
        match json.loads(data):
            case [
                int(rank),
                str(cause),
                str(age),
                bool(is_half_updated),
                int(faults),
                int(checkpoint),
                bool(is_in_passes),
                int(version),
                str(detail),
            ] if (
                _guard.NO_RANK <= rank < world_size
                and (rank != _guard.NO_RANK or cause == Cause.hang.name)
                and cause in Cause.__members__
                and age in Age.__members__
            ):
                rest = is_half_updated, faults, checkpoint, is_in_passes, version
                return cls(rank, Cause[cause], Age[age], *rest, printable(detail))
        raise ValueError("it is no report")


def printable(text: str) -> str:
    """Return it without what a terminal would act on."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
