"""Which workers can reach which paths."""

import os
import socket
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# A file or folder has the same inode and time of change on every machine that mounts it, and two
# that are local to different machines do not. One that is being written to may pass for two, which
# does no harm: a file that is listed twice is read once.
Identity = tuple[int, int] | None


class View(NamedTuple):
    """What one worker sees of the paths."""

    host: str
    mounts: str
    """Equal for workers that have the same file systems."""
    identities: tuple[Identity, ...]


@dataclass
class Place:
    """Paths that the same workers can reach."""

    identities: dict[int, Identity]
    """By index among the paths."""
    workers: list[str]
    machines: set[tuple[str, str]]

    def is_seen_in(self, view: View) -> bool:
        return (view.host, view.mounts) in self.machines or all(
            view.identities[index] == identity for index, identity in self.identities.items()
        )


def look(paths: list[bytes], base: bytes) -> View:
    def identify(path: bytes) -> Identity:
        try:
            status = Path(os.fsdecode(base), os.fsdecode(path)).stat()
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns

    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    mounts = Path("/proc/self/ns/mnt").readlink()
    return View(socket.gethostname(), f"{boot}{mounts}", tuple(map(identify, paths)))


def find_places(views: dict[str, View]) -> list[Place]:
    """Put each file or folder that some worker sees into one place."""
    alike: dict[tuple[Identity, ...], list[str]] = defaultdict(list)
    for worker, view in views.items():
        alike[view.identities].append(worker)
    groups = list(alike.values())

    seen_by: dict[tuple[int, ...], dict[int, Identity]] = defaultdict(dict)
    for index, identities in enumerate(zip(*alike, strict=True)):
        seers: dict[Identity, list[int]] = defaultdict(list)
        for group, identity in enumerate(identities):
            seers[identity].append(group)
        # A path that is nowhere is listed all the same, for the warning.
        if len(seers) > 1:
            seers.pop(None, None)
        for identity, members in seers.items():
            seen_by[tuple(members)][index] = identity

    places = []
    for seeing, seen in seen_by.items():
        workers = [worker for group in seeing for worker in groups[group]]
        places.append(Place(seen, workers, {views[worker][:2] for worker in workers}))
    return places
