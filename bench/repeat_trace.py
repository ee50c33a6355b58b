"""usage: repeat_trace.py IN.json.gz OUT.json.gz TIMES

Writes a Kineto trace with whole-microsecond times as if the run had gone on TIMES as long.
"""

from __future__ import annotations

import gzip
import json
import re
import sys
from pathlib import Path


def shifted(events: str, time: int, identity: int, step: int) -> str:
    """Move events on, as text, so that their layout stays the profiler's own."""
    for before, amount in (
        ('"ts": ', time),
        ('"(?:correlation|id|External id)": ', identity),
        ("ProfilerStep#", step),
    ):

        def add(match: re.Match[str], amount: int = amount) -> str:
            return f"{match[1]}{int(match[2]) + amount}"

        events = re.sub(rf"({before})(\d+)", add, events)
    return events


def main() -> None:
    """Repeat the events of a trace."""
    text = gzip.decompress(Path(sys.argv[1]).read_bytes()).decode()
    start = text.index("[", text.index('"traceEvents"'))
    events, end = json.JSONDecoder().raw_decode(text, start)
    times = [event["ts"] for event in events if "ts" in event]
    period = max(times) - min(times) + 1_000_000
    steps = sum(event["name"].startswith("ProfilerStep#") for event in events)
    with gzip.open(sys.argv[2], "wt", compresslevel=6) as output:
        output.write(text[: end - 1])
        for i in range(1, int(sys.argv[3])):
            output.write("," + shifted(text[start + 1 : end - 1], i * period, i * 10**8, i * steps))
        output.write(text[end - 1 :])


if __name__ == "__main__":
    main()
