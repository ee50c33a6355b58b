"""The process groups of a job, and the numbers by which their members' operations are matched."""

from __future__ import annotations

import collections
import weakref
from typing import Any

import torch.distributed as dist

from stepwatch import _recorder
from stepwatch.torch import _devices

UNKNOWN = -1


def _is_host_backend(group: Any, device: Any) -> bool:
    """Tell whether it makes the caller wait on the host, whatever device the tensors are on."""
    try:
        return group._get_backend(device).name() in ("gloo", "mpi")
    except RuntimeError:
        # A third party's backend need not have a name.
        return False


class Group:
    """What is known of one. A group that is made anew is another object, and counts from 0."""

    def __init__(self, group: Any, *, is_new: bool) -> None:
        self._ranks = list(dist.distributed_c10d._world.pg_group_ranks.get(group, ()))
        try:
            name, description = group.group_name, group.group_desc
        except RuntimeError:
            name, description, is_new = "", "", False
        self.handle = _recorder.create_group(name, description, self._ranks, group.size())
        self._are_collectives_counted = self._are_messages_counted = is_new
        # By peer and direction. The backends' own counts mix collectives and messages.
        self._counts: dict[object, int] = collections.defaultdict(int)
        # By whether the tensors are in host memory.
        self._is_queued: dict[bool, bool] = {}

    def count_collective(self) -> int:
        """Return the number of the next one."""
        self._counts[None] += 1
        return self._counts[None] - 1 if self._are_collectives_counted else UNKNOWN

    def count_message(self, kind: str, member: int | None) -> tuple[int, int]:
        """Return the number of the next one, and the peer's rank in the job."""
        if member is None or not 0 <= member < len(self._ranks):
            # It could have been anybody's message.
            self._are_messages_counted = False
            return UNKNOWN, UNKNOWN
        self._counts[kind, member] += 1
        number = self._counts[kind, member] - 1 if self._are_messages_counted else UNKNOWN
        return number, self._ranks[member]

    def member_of(self, rank: int) -> int | None:
        """Return the place in the group of a rank of the job."""
        return self._ranks.index(rank) if rank in self._ranks else None

    def is_queued(self, group: Any, tensor: Any) -> bool:
        """Tell whether the host only queues its operations on this tensor's device, as NCCL's."""
        if (is_cpu := tensor.is_cpu) not in self._is_queued:
            has_streams = not is_cpu or _devices.accelerator() is not None
            self._is_queued[is_cpu] = has_streams and not _is_host_backend(group, tensor.device)
        return self._is_queued[is_cpu]


_groups: weakref.WeakKeyDictionary[Any, Group] = weakref.WeakKeyDictionary()


def find(group: Any) -> Group:
    """Return what is known of a ProcessGroup."""
    try:
        return _groups[group]
    except KeyError:
        return _groups.setdefault(group, Group(group, is_new=True))


def note_existing() -> None:
    """Leave the groups that are in use already without numbers, which could differ by rank."""
    for group in list(dist.distributed_c10d._world.pg_map):
        _groups[group] = Group(group, is_new=False)
