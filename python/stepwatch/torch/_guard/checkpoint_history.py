"""The checkpoints that the job can go back to, and since when each has been whole."""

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

    def note_saved(self, step: int, *, keep: int) -> None:
        """Note that all ranks have saved, and forget all but the latest `keep`."""
        self._times[step] = now()
        self.forget(sorted(self._times)[:-keep])

    def note_loaded(self, step: int) -> None:
        """Note that the weights are those of a checkpoint."""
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
