"""The job of most bug reports, as Kineto events with exact times in microseconds."""

from support import annotation, column, kernel, span, step, write_trace

MS = 1_000_000
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)"


def rank_2_is_slow(rank, _):
    return 6000 * (rank == 2)


def lockstep(name=ALL_REDUCE, host_range="nccl:all_reduce", extra=rank_2_is_slow, **options):
    """Each rank's events. In a step, `forward` launches a kernel of 10 ms and `extra(rank, step)`.

    Then comes the collective `name`, which ends 1 ms after the last rank has arrived.
    """
    ranks = [[] for _ in range(options.get("ranks", 4))]
    now = options.get("start", 5_000_000)
    for number in options.get("steps", range(1, 9)):
        busy = [10_000 + extra(r, number) + (7 * r + 13 * number) % 5 for r in range(len(ranks))]
        end = now + 100 + max(busy) + 1000
        for events, own in zip(ranks, busy, strict=True):
            arrival = now + 100 + own
            if marker := options.get("marker", "ProfilerStep#{}"):
                events.append(annotation(marker.format(number), now, end + 100 - now))
            events += [
                annotation("forward", now + 10, 40),
                *kernel("gemm", now + 20, now + 100, own),
            ]
            events += [annotation(host_range, now + 60, 25)] if host_range else []
            events += kernel(name, now + 70, arrival, end - arrival, **options.get("args", {}))
        now = end + 100
    return ranks


def served(**options):
    """Two ranks and three passes without steps. Rank 0 computes for 30 ms and waits for 18."""
    usual = {"ranks": 2, "steps": range(3), "marker": None, "host_range": None}
    return lockstep(extra=lambda rank, _: 6000 * rank, **usual | options)


def in_process(events, process):
    return [event | {"pid": process} if event["cat"] != "kernel" else event for event in events]


def write_ranks(folder, ranks, name="rank{}.json", **info):
    for rank, events in enumerate(ranks):
        if events is not None:
            write_trace(folder / name.format(rank), events, rank, world_size=len(ranks), **info)
    return folder


def in_ms(rows, field):
    return [time if time is None else round(time / MS) for time in column(rows, field)]


def check_that_rank_2_is_slow(report):
    assert column(report["stragglers"], "rank") == [2]
    row = next(row for row in report["steps"] if row["rank"] == 0)
    fields = ("compute_ns", "communication_ns", "wait_ns")
    assert [in_ms([row], field) for field in fields] == [[10], [7], [6]]


def launch_only(name, start):
    return span("cuda_runtime", name, start, 1, correlation=10**12 + start)


def steps_of(count, length, events_of):
    """`events_of(start)` in each of `count` steps."""
    return [
        event
        for number in range(1, count + 1)
        for event in (step(number, number * length, length), *events_of(number * length))
    ]
