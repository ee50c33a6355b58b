"""The window of each step of a Kineto trace, worked out without stepwatch."""

import gzip
import json
from decimal import Decimal

TASKS = {"kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"}
CALLS = {"cuda_runtime", "cuda_driver", "Runtime"}


def windows(path):
    """By step, the length and the idle time in nanoseconds. Idle is None without any task."""
    data = path.read_bytes()
    trace = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data, parse_float=Decimal)
    spans = [event for event in trace["traceEvents"] if event.get("ph") == "X"]
    called = {e["args"].get("correlation"): e["ts"] for e in spans if e.get("cat") in CALLS}
    tasks = sorted(
        (e["ts"], e["ts"] + e["dur"], called.get(e["args"].get("correlation"), -1))
        for e in spans
        if e.get("cat") in TASKS
    )
    steps = sorted(
        (e["ts"], e["ts"] + e["dur"], int(e["name"].split("#")[1]))
        for e in spans
        if e["name"].startswith("ProfilerStep#") and e["cat"] != "gpu_user_annotation"
    )
    result, end = {}, 0
    for host_start, host_end, number in steps:
        start = max(host_start, end)
        end = max([start, host_end, *(b for _, b, call in tasks if host_start <= call < host_end)])
        busy, covered = 0, start
        for first, last, _ in tasks:
            busy += max(0, min(last, end) - max(first, covered))
            covered = max(covered, min(last, end))
        idle = round(1000 * (end - start - busy)) if tasks else None
        result[number] = (round(1000 * (end - start)), idle)
    return result
