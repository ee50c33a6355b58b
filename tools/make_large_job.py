"""Write a job of many ranks and steps as Kineto traces, quickly and with little in each step.

One rank is always slow in `mlp`, and its neighbour stalls once, briefly, in `data`.
"""

import argparse
import random
from pathlib import Path

# Microseconds.
USUAL = {"data": 1000, "attention": 20000, "mlp": 30000, "backward": 80000, "optimizer": 6000}
SLOW_BY = 15000
STALL = 3000
TRANSFER = 4000
PATTERNS = 101


def slow_rank(ranks: int) -> int:
    return ranks * 2 // 3


def stall(ranks: int, steps: int) -> tuple[int, int]:
    """Return its rank and step."""
    return slow_rank(ranks) ^ 1, steps * 3 // 5


def span(name: str, start: int, length: int, thread: int = 1) -> str:
    where = f'"pid":1,"tid":{thread},"ts":{start},"dur":{length}'
    return f'{{"ph":"X","cat":"user_annotation","name":"{name}",{where}}}'


def write_job(folder: Path, ranks: int, steps: int, usual: dict[str, int] = USUAL) -> Path:
    chance = random.Random(1)
    patterns = [
        {name: round(time * chance.uniform(0.98, 1.02)) for name, time in usual.items()}
        for _ in range(PATTERNS)
    ]
    length = round(1.02 * sum(usual.values())) + SLOW_BY + TRANSFER
    folder.mkdir(parents=True, exist_ok=True)
    for rank in range(ranks):
        events = []
        for step, plan in enumerate(chance.choices(patterns, k=steps)):
            if rank == slow_rank(ranks):
                plan = plan | {"mlp": plan["mlp"] + SLOW_BY}
            if (rank, step) == stall(ranks, steps):
                plan = plan | {"data": plan["data"] + STALL}
            at = step * length
            events.append(span(f"ProfilerStep#{step}", at, length))
            for name, time in plan.items():
                events.append(span(name, at, time))
                at += time
            events.append(span("gloo:all_reduce", at, (step + 1) * length - at, thread=2))
        header = f'"distributedInfo":{{"rank":{rank},"world_size":{ranks}}}'
        text = f'{{{header},"traceEvents":[{",".join(events)}]}}'
        (folder / f"rank{rank}.json").write_text(text)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    write_job(options.out, options.ranks, options.steps)
