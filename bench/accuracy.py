"""How often the verdict names the right rank and range, and how often it accuses the innocent."""

from __future__ import annotations

import json
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import make_ascend_profile as generator
from measure import STEPWATCH, show_figure
from scenarios import Scenario, draw
from speed import run_msprof

SEED = 2026
JOBS = 360
JOBS_FOR_MSPROF = 45
LEAST_LOSS = 0.05


@dataclass(frozen=True)
class Outcome:
    """What a tool said of a job."""

    scenario: Scenario
    loss: float
    ranges_by_rank: dict[int, str | None]

    @property
    def is_costly(self) -> bool:
        """Whether the job loses enough that the verdict must find out why."""
        return self.loss >= LEAST_LOSS

    @property
    def ranks_right(self) -> bool:
        """Whether exactly the slow ranks were named."""
        return set(self.ranges_by_rank) == set(self.scenario.slow_ranks)

    @property
    def all_right(self) -> bool:
        """Whether the range of each was right too."""
        return self.ranges_by_rank == dict.fromkeys(
            self.scenario.slow_ranks, self.scenario.slow_range
        )


def generate(scenario: Scenario, folder: Path) -> float:
    """Write the job, and return the share of its steps that it loses to its healthy twin."""
    healthy = generator.parse_options(["--out", str(folder), *scenario.healthy])
    troubled = generator.parse_options(["--out", str(folder), *scenario.healthy, *scenario.trouble])
    first = 1 if healthy.warm_up else 0
    actual = sum(generator.simulate(troubled)[first:])
    if not scenario.trouble:
        return 0.0
    return 1 - sum(generator.simulate(healthy, write=False)[first:]) / actual


def ask_stepwatch(scenario: Scenario, executable: Path = STEPWATCH) -> Outcome:
    """Generate a job and get our verdict on it."""
    with tempfile.TemporaryDirectory() as folder:
        loss = generate(scenario, Path(folder))
        command = [str(executable), "summary", folder, "--format", "json"]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return Outcome(scenario, loss, {row["rank"]: row["range"] for row in report["stragglers"]})


def ask_msprof(scenario: Scenario) -> Outcome:
    """Read msprof-analyze's votes kindly: take as many top ranks as are slow, or else one."""
    with tempfile.TemporaryDirectory() as folder:
        loss = generate(scenario, Path(folder))
        _, database = run_msprof("slow_rank", Path(folder))
    if not database.exists():
        return Outcome(scenario, loss, {})
    with closing(sqlite3.connect(database)) as connection:
        votes = connection.execute("SELECT rankId FROM SlowRank ORDER BY slowAffectCount DESC")
        named = [rank for (rank,) in votes.fetchall()][: max(1, len(scenario.slow_ranks))]
    return Outcome(scenario, loss, dict.fromkeys(named))


def show_share(
    label: str, outcomes: Sequence[Outcome], holds: Callable[[Outcome], bool], **target: float
) -> None:
    """Print for what share of some outcomes something holds."""
    count = sum(map(holds, outcomes))
    share = 100 * count / max(len(outcomes), 1)
    show_figure(f"{label} ({count} of {len(outcomes)})", share, "%", **target)


def bench_verdict() -> None:
    """the verdict on generated jobs of 2 to 128 ranks, a third of them balanced"""
    scenarios = [draw(number, SEED) for number in range(JOBS)]
    with ProcessPoolExecutor() as pool:
        ours = list(pool.map(ask_stepwatch, scenarios))
    costly = [outcome for outcome in ours if outcome.is_costly]
    balanced = [outcome for outcome in ours if not outcome.scenario.slow_ranks]
    cheap = [outcome for outcome in ours if outcome.scenario.slow_ranks and not outcome.is_costly]
    show_share("rank and range right", costly, lambda o: o.all_right, at_least=98)
    for kind in sorted({outcome.scenario.kind for outcome in costly}):
        show_share(
            f"  {kind}", [o for o in costly if o.scenario.kind == kind], lambda o: o.all_right
        )
    show_share("balanced, yet accused", balanced, lambda o: not o.ranks_right, at_most=1)
    show_share("loss under 5%: rank right", cheap, lambda o: o.ranks_right)
    show_share(
        "any job: an innocent named",
        ours,
        lambda o: bool(set(o.ranges_by_rank) - set(o.scenario.slow_ranks)),
    )
    for outcome in (*costly, *balanced):
        if not outcome.all_right:
            options = " ".join((*outcome.scenario.healthy, *outcome.scenario.trouble))
            print(f"    wrong: {options} loses {outcome.loss:.0%}, got {outcome.ranges_by_rank}")

    print(f"  on the first {JOBS_FOR_MSPROF} jobs, by rank alone:")
    theirs = [ask_msprof(scenario) for scenario in scenarios[:JOBS_FOR_MSPROF]]
    for name, outcomes in (("stepwatch", ours[:JOBS_FOR_MSPROF]), ("slow_rank", theirs)):
        show_share(f"  {name} right", [o for o in outcomes if o.is_costly], lambda o: o.ranks_right)
        innocent = [outcome for outcome in outcomes if not outcome.scenario.slow_ranks]
        show_share(f"  {name} accuses balanced", innocent, lambda o: not o.ranks_right)
