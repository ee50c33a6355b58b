"""How long `status` takes to find the root of a hang among many ranks."""

from __future__ import annotations

import json
import os
import struct
import subprocess
from pathlib import Path

from measure import STEPWATCH, Command, show_cost, show_figure, side_by_side
from overhead import RECORDER, scratch

RANKS, ABSENT = 10_000, 6_666
# In a recording's header.
PROCESS_AT, RANK_AT = 16, 384


def record_pair(folder: Path) -> list[bytearray]:
    """Return the recordings of a rank that has waited for a second, and of one that stayed away."""
    settings = os.environ | {"WORLD_SIZE": str(RANKS), "STEPWATCH_RUN_ID": "hang"}
    jobs = [
        subprocess.Popen([RECORDER, role, folder, str(RANKS)], env=settings | {"RANK": str(rank)})
        for rank, role in enumerate(("wait", "stay-away"))
    ]
    assert [job.wait() for job in jobs] == [0, 0]
    files = sorted(folder.iterdir())
    contents = [bytearray(file.read_bytes()) for file in files]
    for file in files:
        file.unlink()
    return contents


def bench_hang() -> None:
    """status of 10,000 ranks with 500 collectives each, which all wait for one"""
    with scratch() as folder:
        waiting, absent = record_pair(folder)
        for rank in range(RANKS):
            content = absent if rank == ABSENT else waiting
            struct.pack_into("<q", content, PROCESS_AT, rank + 2)
            struct.pack_into("<q", content, RANK_AT, rank)
            (folder / f"{rank}.stepwatch").write_bytes(content)
        status: Command = [STEPWATCH, "status", folder, "--hang-after", "500ms"]
        printed = subprocess.run([*status, "--format", "json"], capture_output=True, check=True)
        assert json.loads(printed.stdout)["hang"]["ranks"] == [ABSENT]
        floor, ours = side_by_side(["cat", *folder.iterdir()], status, rounds=5)
    show_cost("cat", floor)
    show_cost("status", ours)
    show_figure("  its time", ours.wall_s, " s", at_most=2)
