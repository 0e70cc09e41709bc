"""Point terms, and the trial functions that are not smooth: what `explain` says of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import sympy as sp
from sympy import Basic, Expr

from symnn.derive.trial.singular import loaded_unknowns
from symnn.derive.variational.point_terms import jumps, places_of
from symnn.model.core.problem import Problem
from symnn.model.core.trees import measure
from symnn.output.explain_format import Formula

LONGEST = 150  # parts of a trial function that is still shown as a formula

Readable = Callable[[Basic], Basic]


def jump_conditions(problem: Problem, readable: Readable) -> Iterator[str | Formula]:
    found = list(jumps(problem))
    if found:
        yield "At a point term each flux jumps, from its value just before the point to that just after:"
    for place in places_of(problem.symbols, found):
        for jump in found:
            note = f"{problem.coordinates[0].name} = {place:g}; line {jump.span.line}"
            yield Formula(sp.Function("jump")(readable(jump.flux)), readable(jump.at(problem.symbols, place)), note)


def trial_function(problem: Problem, index: int, trial: Expr, readable: Readable) -> Iterator[str | Formula]:
    """A long one is told in words."""
    name = problem.unknowns[index].name
    if index in loaded_unknowns(problem):
        yield f"A point term makes `{name}` singular, so the deflection near it is added to the network."
    if measure(trial, {})[0] <= LONGEST or not (problem.shape or problem.reference):
        yield Formula(problem.symbols.jet(index), readable(trial))
    elif len(problem.symbols.space) == 1:
        yield f"`{name}` has the jumps of its derivatives at each point term, as `trial_{name}` in model.py shows."
    else:
        yield (
            f"`{name}` is a blend of the given values, plus N times a distance from where they are given, less the "
            f"distance from each given flux times what that is missed by. The formula is `trial_{name}` in model.py."
        )


def corner_weights(problem: Problem) -> Iterator[str]:
    cornered = problem.reference is not None and len(problem.symbols.space) > 1
    if cornered and problem.settings.loss == "residual" and not loaded_unknowns(problem):
        yield "Each residual is weighted by the distance to the outline's corners, where it is unbounded."
