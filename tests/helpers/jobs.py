"""Small synchronous jobs as Kineto traces, with exact times in microseconds."""

import json
import random

from support import annotation, kernel, span, step, trace

TRANSFER = 500
USUAL = {"data": 1000, "attention": 2000, "mlp": 3000, "backward": 4000}


def write_job(folder, delay=None, ranks=4, steps=10, noise=0.0, seed=0, **options):
    """`delay(rank, step)` gives extra time by range. Each step ends in an all-reduce in `backward`.

    collective: "gloo" on the host, "nccl" with all work on a device, or None for an unseen one.
    work(rank): the ranges and their times.  args(rank): the collective's.  host(rank): its name.
    """
    collective = options.get("collective", "gloo")
    chance = random.Random(seed)
    events = [[] for _ in range(ranks)]
    now = 0
    for number in range(1, steps + 1):
        plans = []
        for rank in range(ranks):
            plan = dict(options.get("work", lambda _: USUAL)(rank))
            for name, extra in ((delay and delay(rank, number)) or {}).items():
                plan = plan | {name: plan[name] + extra} if name in plan else {name: extra} | plan
            plans.append({n: round(t * chance.gauss(1, noise)) for n, t in plan.items()})
        end = now + max(sum(plan.values()) for plan in plans) + TRANSFER
        for rank, plan in enumerate(plans):
            args = options.get("args", lambda _: {})(rank)
            events[rank] += step_events(number, now, end, plan, collective, args)
        now = end
    folder.mkdir(parents=True, exist_ok=True)
    for rank in range(ranks):
        document = trace(events[rank], rank, world_size=ranks)
        if "host" in options:
            document["host_name"] = options["host"](rank)
        (folder / f"rank{rank}.json").write_text(json.dumps(document))
    return folder


def step_events(number, start, end, plan, collective, args):
    events = [step(number, start, end - start)]
    at = start
    for i, (name, time) in enumerate(plan.items()):
        if collective == "nccl":
            launched = start + 10 * i
            events += [annotation(name, launched, 9), *kernel(f"{name}_k", launched, at, time)]
        else:
            is_last = i == len(plan) - 1
            events.append(annotation(name, at, end - at if is_last else time))
        at += time
    if collective == "nccl":
        events += kernel("ncclDevKernel_AllReduce", launched + 5, at, end - at, **args)
    elif collective == "gloo":
        events.append(span("user_annotation", "gloo:all_reduce", at, end - at, thread=2, **args))
    if "mlp" in plan and collective != "nccl":
        first, last = (next(e for e in events if e["name"] == n) for n in ("attention", "mlp"))
        events.append(annotation("forward", first["ts"], last["ts"] + last["dur"] - first["ts"]))
    return events


def slow(ranks, name, extra, steps=None):
    """A `delay` for write_job."""
    return lambda rank, number: rank in ranks and number in (steps or [number]) and {name: extra}
