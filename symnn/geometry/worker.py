"""Runs the CAD kernel and the mesher in a child process, since native code can crash, and cannot be interrupted."""

from __future__ import annotations

import atexit
import faulthandler
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any

from symnn import limits
from symnn.geometry.triangulation import NoMesh, TooLarge

DEADLINE = 60.0  # seconds for one request: a mesh that the solver could train on takes a few
REMEMBERED = 32  # answers, as the compiler and the solver ask about the same shapes

_lock = threading.Lock()
_workers: dict[int, Worker] = {}  # by the parent's id, since a fork must not share its parent's pipes


class Worker:
    def __init__(self) -> None:
        script = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; import {__name__} as worker; worker.serve()"
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        self.process: Any = subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe, stderr=quiet)
        self.answers: queue.Queue[Any] = queue.Queue()
        threading.Thread(target=self._listen, name="symnn CAD kernel", daemon=True).start()

    def _listen(self) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError), open(os.dup(self.process.stdout.fileno()), "rb") as f:
            while True:
                self.answers.put(pickle.load(f))
        self.answers.put(None)

    def answer(self, request: tuple[Any, ...]) -> Any:
        with suppress(OSError):  # the listener reports its end
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
        end = time.monotonic() + DEADLINE
        while time.monotonic() < end:
            limits.check()
            with suppress(queue.Empty):
                if (found := self.answers.get(timeout=limits.POLL_SECONDS)) is None:
                    raise NoMesh("the CAD kernel crashed on it")
                return found
        raise TooLarge(f"the CAD kernel did not finish with it in {DEADLINE:g} s", "leave out its smallest features")

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError):
            self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait()


def ask(module: str, function: str, *arguments: Any) -> Any:
    """The result of a function in this package. It is shared among callers, who must not change it."""
    return _answer((module, function, _plain(arguments)))


@lru_cache(maxsize=REMEMBERED)
def _answer(request: tuple[Any, ...]) -> Any:
    with _lock:
        if os.getpid() not in _workers:
            _workers[os.getpid()] = Worker()
        try:
            found = _workers[os.getpid()].answer(request)
        except BaseException:
            _stop()
            raise
    if isinstance(found, NoMesh):
        raise found
    return found


def _plain(data: Any) -> Any:
    """Without lists, or the compiler's own kinds of float, for which the child would import sympy."""
    if isinstance(data, (tuple, list)):
        return tuple(map(_plain, data))
    return float(data) if isinstance(data, float) else data


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        worker.stop()


def serve() -> None:
    """The child's loop. It ends when its parent closes the pipe."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the kernel prints
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        module, function, arguments = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(2 * DEADLINE, exit=True)  # should the parent be killed meanwhile
        try:
            found = getattr(import_module(f"symnn.geometry.{module}"), function)(*arguments)
        except Exception as cause:  # the kernel's bindings raise many kinds
            found = cause if isinstance(cause, NoMesh) else NoMesh(f"the CAD kernel failed on it ({cause})")
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(found, answers)
        answers.flush()
