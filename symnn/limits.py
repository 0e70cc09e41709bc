"""Makes `seconds` and the memory limit hold in every stage, without passing them down.

Long loops call `check`, which stops a solve at a place of its own choosing. Code that never asks, as sympy does not, is
watched by a thread, which raises `Exceeded` in it as Ctrl-C would. Neither can cut short one call into a compiled
library, so the linear algebra keeps its calls short.
"""

from __future__ import annotations

import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from symnn.status import Status

POLL_SECONDS = 0.1  # often enough to see memory filling, and too seldom to cost anything
RESERVE = 0.15  # of the memory that watched work has taken: with less than this left, its next step would be killed

_checker: ContextVar[Callable[[], None] | None] = ContextVar("checker", default=None)
_watching: ContextVar[bool] = ContextVar("watching", default=True)


class Exceeded(BaseException):
    """Like `KeyboardInterrupt`, it may come anywhere, and no `except Exception` stops it."""

    status: Status


class OutOfTime(Exceeded):
    status = Status.OUT_OF_TIME


class OutOfMemory(Exceeded):
    status = Status.OUT_OF_MEMORY


def check() -> None:
    """Raises what the caller of `checking` chose, if it is time to stop."""
    if (checker := _checker.get()) is not None:
        checker()


@contextmanager
def checking(checker: Callable[[], None]) -> Iterator[None]:
    token = _checker.set(checker)
    try:
        yield
    finally:
        _checker.reset(token)


def stop_checking() -> None:
    """Lets work that has been told to stop put its best result together."""
    _checker.set(None)


@contextmanager
def unwatched() -> Iterator[None]:
    token = _watching.set(False)
    try:
        yield
    finally:
        _watching.reset(token)


@contextmanager
def watched(seconds: float, clock: Callable[[], float] = time.perf_counter) -> Iterator[None]:
    """Raises `Exceeded` in the block once it has taken this long, or nearly all the memory that it may."""
    watch = _Watch(clock() + seconds, clock)
    try:
        with suppress(RuntimeError):  # where no thread can be started, `check` still holds
            if _watching.get():
                watch.start()
        yield
    except (MemoryError, RuntimeError) as failure:
        if is_failed_allocation(failure):
            raise OutOfMemory from None
        raise
    finally:
        watch.end()


def is_failed_allocation(failure: BaseException) -> bool:
    """torch has no class of its own for one on the CPU."""
    return isinstance(failure, MemoryError) or any(
        text in str(failure) for text in ("allocate memory", "out of memory")
    )


class _Watch(threading.Thread):
    def __init__(self, deadline: float, clock: Callable[[], float]) -> None:
        super().__init__(name="symnn limits", daemon=True)
        self.deadline, self.clock, self.watched = deadline, clock, ctypes.c_ulong(threading.get_ident())
        self.ended, self.lock = threading.Event(), threading.Lock()

    def run(self) -> None:
        least = math.inf
        while not self.ended.wait(POLL_SECONDS):
            from symnn import memory  # a quick solve ends before this is needed

            least = min(least, used := memory.used())
            if (late := self.clock() > self.deadline) or memory.free() < RESERVE * (used - least):
                with self.lock:
                    if not self.ended.is_set():
                        self._raise(OutOfTime if late else OutOfMemory)
                return

    def end(self) -> None:
        """An exception that is already on its way arrives in here at the latest, and so still in the block."""
        with self.lock:
            self.ended.set()

    def _raise(self, kind: type[Exceeded]) -> None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(self.watched, ctypes.py_object(kind))
