"""Seeded jobs whose slow ranks are known, for evaluating the verdict."""

from __future__ import annotations

import random
from dataclasses import dataclass

SIZES = (2, 2, 3, 4, 4, 4, 6, 8, 8, 8, 12, 16, 16, 24, 32, 64, 128)
NOISES = (0.0, 0.01, 0.02, 0.03)
SLOW_RANGES = (
    "attention",
    "softmax",
    "mlp",
    "mlp",
    "layer0",
    "layer1",
    "bookkeeping",
    "micro_batch",
)


@dataclass(frozen=True)
class Scenario:
    """Options for make_ascend_profile.py: those of the healthy job, and the trouble added."""

    number: int
    kind: str
    ranks: int
    healthy: tuple[str, ...]
    trouble: tuple[str, ...] = ()
    slow_ranks: tuple[int, ...] = ()
    slow_range: str | None = None


def words(*items: object) -> tuple[str, ...]:
    """Turn options and their values into command-line words."""
    return tuple(map(str, items))


def healthy_job(chance: random.Random, ranks: int, steps: int) -> tuple[str, ...]:
    """Draw what any job may have without a rank being at fault."""
    options = words("--ranks", ranks, "--steps", steps, "--seed", chance.randrange(10**9))
    options += words("--noise", chance.choice(NOISES))
    if chance.random() < 0.3:
        options += words("--warm-up")
    if chance.random() < 0.5:
        options += words("--clock-skew-ms", chance.choice((1, 50, 5000)))
    if ranks >= 4 and chance.random() < 0.25:
        options += words("--stages", chance.choice((2, 4)) if ranks >= 8 else 2)
        options += chance.choice((words("--longer-stages"), words("--heavier-stages", 0.3)))
    return options


def draw(number: int, seed: int, most_ranks: int = 128) -> Scenario:
    """Return job `number` of a series. Every third is balanced."""
    chance = random.Random(f"{seed}/{number}")
    ranks = chance.choice([size for size in SIZES if size <= most_ranks])
    steps = chance.randint(8, 12 if ranks > 32 else 24)
    healthy = healthy_job(chance, ranks, steps)
    if number % 3 == 0:
        return Scenario(number, "balanced", ranks, healthy)

    kind = chance.choice(("constant", "constant", "intermittent", "two ranks"))
    if kind == "two ranks" and ranks < 4:
        kind = "constant"
    # Two slow ranks must leave a healthy peer in their stage, or there is nothing to go by.
    while True:
        slow = sorted(chance.sample(range(ranks), 2 if kind == "two ranks" else 1))
        stages = int(healthy[healthy.index("--stages") + 1]) if "--stages" in healthy else 1
        places = [rank * stages // ranks for rank in slow]
        if len(set(places)) == len(slow) or ranks // stages >= 4:
            break
    slow_range = chance.choice(SLOW_RANGES)
    trouble = words("--slow-rank", *slow, "--slow-range", slow_range)
    trouble += words("--slowdown", round(chance.uniform(1.2, 3), 2))
    if kind == "intermittent":
        count = max(3, round(steps * chance.uniform(0.2, 0.6)))
        trouble += words("--slow-steps", *sorted(chance.sample(range(2, steps + 1), count)))
    return Scenario(number, kind, ranks, healthy, trouble, tuple(slow), slow_range)
