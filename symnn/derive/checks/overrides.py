"""Refuses a `--set` that would silently change what a condition means."""

from __future__ import annotations

from collections.abc import Callable

from symnn.diagnostics import Span, error
from symnn.model.core.calculus import resolve
from symnn.model.core.problem import Problem


def refuse_moved_conditions(problem: Problem, as_written: Callable[[], Problem | None]) -> None:
    """`u(1) = 0` on [0, L] is a boundary condition only while L is 1."""
    if not (now := _inner_places(problem)) or not (original := as_written()):
        return
    before = _inner_places(original)
    for (span, axis), place in now.items():
        if (span, axis) not in before:
            coordinate = problem.coordinates[axis]
            where = f"{coordinate.name} = {place:g} is now inside the range from {coordinate.lo:g} to {coordinate.hi:g}"
            hint = "write its place with the same parameter as the range, as in `u(L)`"
            raise error(span, f"`--set` has moved this condition off the boundary: {where}", hint)


def _inner_places(problem: Problem) -> dict[tuple[Span, int], float]:
    """By statement and axis, the places of conditions that are at neither end of the range."""
    symbols, places = problem.symbols, {}
    for term in problem.of_kind("condition"):
        jets = symbols.jets_in(resolve(symbols, term.expr)).values()
        for axis, place in (*symbols.by_axis(term.where.fixed).items(), *(pair for jet in jets for pair in jet.at)):
            if isinstance(place, float) and problem.coordinates[axis].lo < place < problem.coordinates[axis].hi:
                places[term.span, axis] = place
    return places
