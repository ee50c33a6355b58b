"""The checkpoints and versions that the job can go back to, and since when each has been whole."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from stepwatch._update_times import now


class CheckpointHistory(Collection[int]):
    """Their steps. The times are by this rank's clock, and tell which may hold an error."""

    def __init__(self) -> None:
        # When each was whole, or was loaded from before this guard.
        self._times: dict[int, int] = {}
        self._resumed: int | None = None

    def __contains__(self, step: object) -> bool:
        return step in self._times

    def __iter__(self) -> Iterator[int]:
        return iter(self._times)

    def __len__(self) -> int:
        return len(self._times)

    def note_saved(self, step: int, time: int, *, keep: int) -> None:
        """Note that all ranks have saved a state that was whole then. Keep the latest `keep`."""
        self._times[step] = time
        self.forget(sorted(self._times)[:-keep])

    def note_loaded(self, step: int) -> None:
        """Note a checkpoint from before this guard, unless it is known."""
        if step not in self._times:
            self._times[step], self._resumed = now(), step

    def forget(self, steps: Collection[int]) -> None:
        """Go back to none of these."""
        self._times = {step: time for step, time in self._times.items() if step not in steps}

    def before(self, time: int) -> list[int]:
        """Return those that an error at that time cannot be in. 0 is any time in this process."""
        if not time:
            return [step for step in self._times if step == self._resumed]
        return [step for step, whole_at in self._times.items() if 0 < whole_at < time]


class VersionHistory:
    """This rank's versions in the mirror. Another thread may note one."""

    def __init__(self) -> None:
        # By slot: the step, and when it was whole.
        self._slots: dict[int, tuple[int, int]] = {}
        # The step of the latest one that all replicas were found to share.
        self.verified: int | None = None

    def note(self, slot: int, step: int, time: int) -> None:
        """Note that a slot has been whole since then."""
        self._slots[slot] = step, time

    def forget(self, slot: int) -> None:
        """Note that it is being overwritten."""
        self._slots.pop(slot, None)

    def forget_after(self, last: int) -> None:
        """Go back to none of the later ones."""
        self._slots = {slot: one for slot, one in self._slots.copy().items() if one[0] <= last}
        self.verified = self.verified if self.verified_steps() else None

    def steps(self) -> list[int]:
        """Return that of each."""
        return [step for step, _ in self._slots.copy().values()]

    def verified_steps(self) -> list[int]:
        """Return that of the verified one, if it is still there."""
        return [step for step in self.steps() if step == self.verified]

    def before(self, time: int) -> list[int]:
        """Return those that an error at that time cannot be in."""
        return [step for step, whole_at in self._slots.copy().values() if 0 < whole_at < time]
