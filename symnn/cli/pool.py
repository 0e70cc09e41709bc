"""Shares independent runs among this machine's cores and, under `torchrun`, among ranks."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from typing import Any

from symnn.cli import Failure
from symnn.solution.interrupts import stop_requests
from symnn.status import Status

Outcome = dict[str, Any]
Progress = Callable[[float, str], None] | None

_KILLED = {"status": "killed", "message": "its process died; the machine may be out of memory"}
_SKIPPED = {"status": Status.INTERRUPTED, "message": "the sweep was stopped before this run"}
_LOST = {"status": "lost", "message": "the rank that had this run stopped answering"}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_out(
    work: Callable[[Any], Outcome], jobs: Sequence[Any], processes: int | None, progress: Progress, rank: int, size: int
) -> list[Outcome]:
    """The outcome of every job, in order. Of several ranks, only the first gets them."""
    available = max(1, cores() // (int(os.environ.get("LOCAL_WORLD_SIZE", "1")) if size > 1 else 1))
    mine = dict(list(enumerate(jobs))[rank::size])
    processes = max(1, min(processes or available, len(mine)))
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, available // processes)))
    if size == 1:
        done = _run_here(work, mine, processes, progress)
        return [done[index] for index in mine]
    import torch.distributed as distributed

    # Shares differ in length, and a death is seen at once whatever the timeout.
    distributed.init_process_group("gloo", timeout=timedelta(days=30))
    done = _run_here(work, mine, processes, progress)
    if rank:
        try:
            distributed.send_object_list([done], 0)
        except RuntimeError:
            raise Failure("the first rank stopped answering; this rank's runs are in their folders") from None
    for other in range(1, size if rank == 0 else 0):
        with suppress(RuntimeError):
            theirs: list[Any] = [None]
            distributed.recv_object_list(theirs, other)
            done |= theirs[0]
    return [done.get(index, _LOST) for index in range(len(jobs))]


def _run_here(
    work: Callable[[Any], Outcome], jobs: dict[int, Any], processes: int, progress: Progress
) -> dict[int, Outcome]:
    """A process that dies costs only its own run. After Ctrl-C, runs under way save their best and no more begin."""
    context = multiprocessing.get_context("spawn")
    waiting = deque(jobs)
    done: dict[int, Outcome] = {}
    busy: dict[Any, tuple[int, Any]] = {}

    def hand_out(pipe: Any, process: Any) -> None:
        index = waiting.popleft()
        busy[pipe] = index, process
        with suppress(OSError):  # a dead process shows when its answer is read
            pipe.send(jobs[index])

    def stop() -> None:
        waiting.clear()
        for _, process in busy.values():
            process.terminate()  # which a solve takes as the wish to stop

    with stop_requests(stop) as stopped:
        while waiting or busy:
            while waiting and len(busy) < processes:
                pipe, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(theirs, work), daemon=True)
                process.start()
                theirs.close()
                hand_out(pipe, process)
            if progress is not None:
                progress(len(done) / len(jobs), f"{len(done)} of {len(jobs)} runs")
            ready: list[Any] = wait(list(busy))
            for pipe in ready:
                index, process = busy.pop(pipe)
                try:
                    done[index] = pipe.recv()
                except (EOFError, OSError):
                    done[index] = _SKIPPED if stopped else _KILLED
                    continue
                if waiting:
                    hand_out(pipe, process)
                else:
                    pipe.close()
    return {index: done.get(index, _SKIPPED) for index in jobs}


def _serve(pipe: Connection, work: Callable[[Any], Outcome]) -> None:
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes it on
    threading.Thread(target=_follow_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(work(pipe.recv()))
    os._exit(0)


def _follow_parent() -> None:
    """If the sweep is killed, its runs must not train on unseen."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
