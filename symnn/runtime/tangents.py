"""Solves a program's tangent problems, from its own solution, for the reports that differentiate by a parameter."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from symnn.program import Program
from symnn.runtime import train as trainers
from symnn.runtime.evaluate import values
from symnn.runtime.points import Extent
from symnn.runtime.result import Network, Result, Session
from symnn.status import SOLVED, Status

SAME_BRANCH = (
    1e-2  # of an unknown's size: two solutions that differ by more are not the same one, whatever their errors
)
HALTED = (Status.OUT_OF_TIME, Status.OUT_OF_MEMORY, Status.INTERRUPTED)
REPEATED = "the eigenvalue is repeated, so it has no derivative"
SINGULAR = (Status.NOT_UNIQUE, Status.NO_SOLUTION)


@dataclass(frozen=True)
class Tangent:
    """A tangent problem's outcome for one mode. Without a `result`, `why` says why its reports have no value."""

    extent: Extent
    mode: int
    result: Result | None
    why: str = ""
    halted: Status | None = None


def solve_tangents(program: Program, session: Session, result: Result) -> list[Tangent]:
    extents = [Extent(each, session.device) for each in program.tangents]
    modes = range(len(result.networks))
    return [solve_tangent(program, extent, session, result, mode) for extent in extents for mode in modes]


def solve_tangent(program: Program, extent: Extent, session: Session, result: Result, mode: int) -> Tangent:
    if result.status not in SOLVED:
        return Tangent(extent, mode, None, "the problem itself was not solved")
    if is_repeated(program, result, mode):
        return Tangent(extent, mode, None, REPEATED)
    with _starting(session, result.networks[mode]):
        found = trainers.train(extent.program, session)
    if found.status in SINGULAR:
        why = "the linearised equations are singular, as at a fold or a bifurcation, so there is no derivative"
    elif found.status not in (*SOLVED, Status.STALLED, Status.ROUND_OFF) or not found.error_estimate < SAME_BRANCH:
        why = f"its tangent equations ended as `{found.status}`. {found.message}".rstrip(". ")
    elif not is_same_branch(program, extent, result, mode, found.networks[0]):
        why = "its tangent equations led to another solution of the problem"
    else:
        return Tangent(extent, mode, found)
    return Tangent(extent, mode, None, why, found.status if found.status in HALTED else None)


def is_repeated(program: Program, result: Result, mode: int) -> bool:
    """The modes of a repeated eigenvalue, and only those, are turned two ways for their reports' uncertainties."""
    if program.spectrum is None or not result.deviations:
        return False
    turned = (each[mode].arrays()["weights"] for each in (result.deviations, result.mode_comparisons))
    return not torch.equal(*turned)


@contextmanager
def _starting(session: Session, start: Network) -> Iterator[None]:
    """The same clock and Ctrl-C, but no checkpoints: those are of the problem itself."""
    before = session.start, session.checkpoint
    session.start, session.checkpoint = start, lambda best: None
    try:
        yield
    finally:
        session.start, session.checkpoint = before


def is_same_branch(program: Program, extent: Extent, result: Result, mode: int, found: Network) -> bool:
    if all(term.kernel.linear for term in program.terms):
        return True
    points = extent.scatter(64)
    before = values(program, result.networks[mode], points)
    after = values(extent.program, found, points)[: len(before)]
    if program.spectrum is not None:  # a mode that is not repeated is known by its eigenvalue
        first, second = (float(each[program.spectrum.unknown, 0]) for each in (before, after))
        others = [abs(value - first) for index, value in enumerate(result.eigenvalues) if index != mode]
        return abs(second - first) <= SAME_BRANCH * min([*others, max(abs(first), 1e-6 * max(others, default=1))])
    slack = max(SAME_BRANCH, 10 * result.error_estimate)
    sizes = before.abs().amax(1)
    return bool(((after - before).abs().amax(1) <= slack * (sizes + result.error_estimate * sizes.max())).all())
