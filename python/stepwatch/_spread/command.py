"""`stepwatch summary --scheduler`. The executable has checked the options, and passes them on."""

import argparse
import json
import os
import signal
import sys
from pathlib import Path

from distributed import Client
from distributed.comm.addressing import resolve_address

from stepwatch import Error, _analysis
from stepwatch._spread import gather


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for name in ("scheduler", "format", "run", "ranks", "steps"):
        parser.add_argument(f"--{name}")
    for name in ("top", "jobs"):
        parser.add_argument(f"--{name}", type=int)
    for name in ("domain", "name", "as_range"):
        parser.add_argument(f"--{name}", action="append", default=[])
    parser.add_argument("--output", type=os.fsencode)
    # argparse is quadratic in the number of paths.
    end = sys.argv.index("--")
    given = parser.parse_args(sys.argv[1:end])
    given.path = [os.fsencode(path) for path in sys.argv[end + 1 :]]
    return given


def _connect(scheduler: str) -> Client:
    try:
        if ":" not in scheduler or Path(scheduler).is_file():
            scheduler = json.loads(Path(scheduler).read_bytes())["address"]
        # A client would keep trying an address that can never work.
        resolve_address(scheduler)
        return Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Error(f"{scheduler}: no Dask scheduler is there: {error}") from error


def main() -> None:
    given = _parse()
    filters = _analysis.Filters(
        given.run, given.ranks, given.steps, given.domain, given.name, given.as_range, given.jobs
    )
    presentation = _analysis.Presentation(given.format, given.output, given.top)
    try:
        with _connect(given.scheduler) as client:
            if not client.nthreads():
                print("Waiting for a worker.", file=sys.stderr)
            gathering = gather(client, given.path, filters, presentation.needs_charts())
        sys.exit(_analysis.run_summary(given.path, filters, presentation, gathering))
    except Error as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
