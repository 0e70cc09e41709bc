"""The `symnn` command."""

from __future__ import annotations

import gc
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from symnn.diagnostics import InputError
from symnn.limits import is_failed_allocation

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main() -> NoReturn:
    """Runs one command in a process of its own, which lets it skip work that a host program would need."""
    gc.disable()  # imports make millions of objects and no garbage; `settle` turns collection on again
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's work here is small, and its idle threads spin
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"  # type: ignore[assignment]
    status = run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # everything is on disk, and taking torch and sympy apart would cost half a second


def settle() -> None:
    """Ends the start-up: what has been imported stays, so the collector need never look at it."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


def run(arguments: Sequence[str]) -> int:
    """The exit status of a command. Every failure is a message, unless SYMNN_TRACEBACK is set."""
    from symnn.cli.commands import app

    try:
        app(list(arguments), prog_name="symnn")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as failure:
        if os.environ.get("SYMNN_TRACEBACK"):
            traceback.print_exc()
        print(describe(failure), file=sys.stderr)
        missing = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
        return BAD_INPUT if isinstance(failure, (InputError, *missing)) else FAILED
    return 0


class Failure(Exception):
    """Something went wrong that is not the input's fault. `str` of it is the text to show."""


def describe(failure: Exception) -> str:
    if isinstance(failure, InputError | Failure):
        return str(failure)
    if isinstance(failure, OSError):
        return f"{failure.filename or 'symnn'}: {failure.strerror or failure}"
    if is_failed_allocation(failure):
        return "symnn ran out of memory; ask for a looser tolerance or a smaller network"
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if "symnn" in Path(frame.filename).parts]
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return (
        f"internal error{place}: {type(failure).__name__}: {failure}\n"
        "This is a fault in symnn, not in your file. SYMNN_TRACEBACK=1 shows where it happened."
    )
