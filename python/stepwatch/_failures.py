"""Leaves the exception that ends a process in its recording, and the stack of one that hangs."""

from __future__ import annotations

import faulthandler
import sys
import threading
from collections.abc import Callable
from typing import Any

from stepwatch import _recorder
from stepwatch._hooks import guarded, patch
from stepwatch._imports import when_imported

_LONGEST_MESSAGE = 500


@guarded("exceptions")
def _note(error: BaseException | None) -> None:
    # torch.multiprocessing.spawn turns its child's exception into an exit.
    if isinstance(error, SystemExit) and error.code:
        error = error.__context__
    if not isinstance(error, Exception | KeyboardInterrupt):
        return
    import traceback

    message = str(error).strip().partition("\n")[0][:_LONGEST_MESSAGE]
    frames = [
        f'  File "{frame.f_code.co_filename}", line {line} in {frame.f_code.co_name}'
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    name = type(error).__name__
    _recorder.note_exception("\n".join([f"{name}: {message}" if message else name, *frames[::-1]]))


def _wrap_run(run: Callable[[Any], None]) -> Callable[[Any], None]:
    def run_child(process: Any) -> None:
        try:
            run(process)
        except BaseException as error:
            _note(error)
            raise

    return run_child


@guarded("stacks and exceptions")
def install() -> None:
    """Neither sets a signal's handler nor depends on `sys.excepthook`, which jobs replace."""
    _recorder.watch_stacks(faulthandler.register)
    # This comes before the wait for other threads, which may never end.
    threading._register_atexit(lambda: _note(vars(sys).get("last_value")))  # type: ignore[attr-defined]
    when_imported(
        "multiprocessing.process", lambda module: patch(_wrap_run, "run", module.BaseProcess)
    )
