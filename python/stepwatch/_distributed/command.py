"""`--scheduler`. The executable has made the request, and has become this process."""

import json
import signal
import sys
from pathlib import Path

from distributed import Client
from distributed.comm.addressing import resolve_address

from stepwatch import Error, _analysis
from stepwatch._distributed import distribute


def _connect(scheduler: str) -> Client:
    try:
        if ":" not in scheduler or Path(scheduler).is_file():
            scheduler = json.loads(Path(scheduler).read_bytes())["address"]
        # A client would keep trying an address that can never work.
        resolve_address(scheduler)
        return Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Error(f"{scheduler}: no Dask scheduler is there: {error}") from error


def main(scheduler: str, request_file: str) -> None:
    # An exception, unlike the signal itself, lets unfinished output be removed.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        request = _analysis.decode_request(Path(request_file).read_bytes())
        with _connect(scheduler) as client:
            if not client.nthreads():
                print("Waiting for a worker.", file=sys.stderr)
            coordinator = distribute(request, client)
        sys.exit(_analysis.present(request, coordinator))
    except Error as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
