"""Exact reference totals for a Kineto Chrome trace. Standard library only; no floats.

Rules
  Only complete events (ph "X") count. Nothing is clipped, merged or dropped.
  rank         distributedInfo.rank, or null. The file name is not consulted.
  steps        category user_annotation, named exactly ProfilerStep#N; in start order.
               start_ns includes baseTimeNanoseconds when the trace has one.
  annotations  every other user_annotation event, by name. Inclusive time: a range nested in
               one of the same name counts twice. nccl:* and gloo:* ranges are included.
  kernels      category kernel (Kernel in old traces), by full name. Copies, fills,
               synchronisations and MTIA events are not kernels.
  A time is microseconds as an integer, a decimal or a string. Digits below one nanosecond are
  rounded half away from zero, per value, and counted in rounded_values.
"""

import gzip
import json
import re
from decimal import ROUND_HALF_UP, Decimal, getcontext
from pathlib import Path

getcontext().prec = 60
STEP_NAME = re.compile(r"ProfilerStep#([0-9]+)")
KERNEL_CATEGORIES = ("kernel", "Kernel")


class NotATrace(ValueError):
    pass


def read_bytes(path):
    data = Path(path).read_bytes()
    return gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data


def summarise(text):
    document = json.loads(text, parse_float=Decimal)
    header = document if isinstance(document, dict) else {"traceEvents": document}
    events = header.get("traceEvents")
    if not isinstance(events, list) or not all(isinstance(e, dict) for e in events):
        raise NotATrace("no array of trace events")

    rounded_values = 0

    def nanoseconds(microseconds):
        nonlocal rounded_values
        exact = Decimal(microseconds) * 1000
        whole = exact.to_integral_value(ROUND_HALF_UP)
        rounded_values += whole != exact
        return int(whole)

    def add(table, event):
        row = table.setdefault(event["name"], {"count": 0, "total_ns": 0})
        row["count"] += 1
        row["total_ns"] += nanoseconds(event["dur"])

    base_ns = header.get("baseTimeNanoseconds")
    steps, annotations, kernels = [], {}, {}
    for event in events:
        if event.get("ph") != "X":
            continue
        if event.get("cat") in KERNEL_CATEGORIES:
            add(kernels, event)
        elif event.get("cat") == "user_annotation":
            if step := STEP_NAME.fullmatch(event["name"]):
                steps.append(
                    {
                        "id": int(step[1]),
                        "start_ns": (base_ns or 0) + nanoseconds(event["ts"]),
                        "duration_ns": nanoseconds(event["dur"]),
                    }
                )
            else:
                add(annotations, event)

    return {
        "rank": header.get("distributedInfo", {}).get("rank"),
        "base_time_ns": base_ns,
        "events": len(events),
        "rounded_values": rounded_values,
        "steps": sorted(steps, key=lambda s: (s["start_ns"], s["id"])),
        "annotations": dict(sorted(annotations.items())),
        "kernels": dict(sorted(kernels.items())),
    }
