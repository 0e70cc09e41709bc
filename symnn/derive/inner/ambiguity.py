"""Refuses inner conditions that overlap, or whose meaning depends on the side that they are read from."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from sympy import Basic, Symbol

from symnn.derive.algebra.identities import Samples
from symnn.derive.singularities.fluxes import space_order
from symnn.diagnostics import error
from symnn.geometry import build
from symnn.model.core.calculus import switches
from symnn.model.core.distributions import Jump, found_in
from symnn.model.core.problem import Problem, Term
from symnn.model.core.trees import substitute
from symnn.model.regions.inner_places import Spots, passes, spots
from symnn.program import Jet, Normal

TRIED = 4  # points of an interface at which the two sides are compared
ALIKE = 1e-6  # the two sides are read a billionth of the domain apart
NEWTON_STEPS = 8


def spots_of(problem: Problem, term: Term) -> Spots:
    """Where the unknown of the term's slot lives on both sides."""
    found = spots(problem.symbols, problem.coordinates, problem.shape, term.where)
    if term.against and (region := problem.unknowns[term.against.unknown].region):
        return found.take(build(region).contains(found.before) & build(region).contains(found.beyond))
    return found


def refuse_overlaps(problem: Problem, term: Term, placed: Sequence[Term]) -> list[Term]:
    """Returns the terms that hold on some of this one's place, itself among them."""
    symbols, own, sharing = problem.symbols, spots_of(problem, term), []
    if not len(own.points):
        raise error(
            None, "this lies on the outline of its unknown's region, or outside it", "make it a condition there"
        )
    for other in placed:
        if other.where.fixed:
            ((axis, place),) = symbols.by_axis(other.where.fixed).items()
            crossed = (own.before[:, axis] < place) != (own.beyond[:, axis] < place)
        else:
            shape = build(other.where.within or ())
            crossed = shape.contains(own.before) != shape.contains(own.beyond)
        timed = any(
            each.where.test is not None and symbols.variables(each.where.test) - {*symbols.space_coordinates}
            for each in (term, other)
        )
        if timed and other is not term and other.where != term.where:
            continue
        if passes(symbols, problem.coordinates, other.where.test, own.points[crossed]).any():
            sharing.append(other)
    for other in sharing[: sharing.index(term)]:
        if other.against == term.against:
            message = f"line {other.span.line} already sets the same jump at this place"
            raise error(None, message, "remove one, or write them as one condition with `jump`")
    return sharing


def refuse_two_values(problem: Problem, term: Term, sharing: Sequence[Term], fluxes: Sequence[Term]) -> None:
    """What stands outside `jump` must be the same on both sides, for any jets that keep the fluxes continuous.

    An unknown's own value is excused beside a `jump`: it is the mean of the two.
    """
    symbols, jumps = problem.symbols, found_in(problem.symbols, term.expr, Jump)
    bare = substitute(term.expr, {node: Symbol(f"jump {index}") for index, node in enumerate(jumps)})
    taken = {(each.against.unknown, sum(each.against.orders)) for each in sharing if each.against}
    kept = [
        each.expr for each in fluxes if each.against and (each.against.unknown, sum(each.against.orders)) not in taken
    ]
    holds_value = not jumps and term.against and not any(term.against.orders)

    def may_jump(jet: Jet) -> bool:
        order, unknown = space_order(symbols, jet), problem.unknowns[jet.unknown]
        free = (jet.unknown, order) in taken and bool(order or holds_value)
        return bool(set(unknown.axes) & set(symbols.space)) and (free or order >= unknown.continuous > 0)

    if not switches(symbols, bare) and not any(map(may_jump, symbols.jets_in(bare).values())):
        return
    rough = {s: jet for expr in (bare, *kept) for s, jet in symbols.jets_in(expr).items() if may_jump(jet)}
    own = spots_of(problem, term)
    for row in range(0, len(own.points), 1 + len(own.points) // TRIED):
        before, beyond = Sides(problem, own.take(row), rough).compare(bare, kept)
        if abs(before - beyond) > ALIKE * (abs(before) + abs(beyond)):
            hint = (
                "write the whole flux, as in `k*T_x` or `k*dn(T)`, and give a coefficient the one value that is meant"
            )
            raise error(None, "something here differs between the two sides of this place, so it is ambiguous", hint)


class Sides:
    """Random jets at one spot. Those that may jump gain a step along the normal on the far side."""

    def __init__(self, problem: Problem, spot: Spots, rough: dict[Symbol, Jet]) -> None:
        self.symbols, self.spot, self.rough = problem.symbols, spot, rough
        self.place = Samples(problem).places(1)[0]
        self.steps = sorted({self._step_of(jet) for jet in rough.values()})

    def _step_of(self, jet: Jet) -> tuple[int, ...]:
        return jet.unknown, space_order(self.symbols, jet), *jet.orders[len(self.symbols.space) :]

    def along(self, jet: Jet) -> float:
        """How much of a step in the normal derivative of its order the jet takes."""
        return math.prod(map(pow, self.spot.normals.tolist(), jet.orders))

    def value(self, expr: Basic, steps: Any = None) -> float:
        symbols, side = self.symbols, self.spot.before if steps is None else self.spot.beyond
        point = self.place | dict(zip(symbols.space_coordinates, side.tolist(), strict=True))
        for symbol in symbols.variables(expr) - point.keys():
            probe = symbols.probes.get(symbol)
            drawn = random.Random(symbol.name).uniform(0.2, 0.9)
            point[symbol] = float(self.spot.normals[probe.axis]) if isinstance(probe, Normal) else drawn
            if steps is not None and symbol in self.rough:
                jet = self.rough[symbol]
                point[symbol] += self.along(jet) * float(steps[self.steps.index(self._step_of(jet))])
        return float(symbols.value(expr, point))

    def compare(self, expr: Basic, fluxes: Sequence[Basic]) -> tuple[float, float]:
        """The expression on each side, with steps from Newton's method on the fluxes' jumps."""
        steps = np.linspace(0.3, 0.6, len(self.steps))
        fluxes = [each for each in fluxes if self.symbols.variables(each) & self.rough.keys()]
        wanted = np.array([self.value(each) for each in fluxes])
        for _ in range(NEWTON_STEPS if fluxes else 0):
            values = np.array([self.value(each, steps) for each in fluxes])
            if not (abs(values - wanted) > ALIKE**2 * abs(wanted)).any():
                break
            moves = np.diag(1e-4 * np.maximum(abs(steps), 1))
            slopes = np.array([[self.value(each, steps + move) for each in fluxes] for move in moves]).T
            slopes = np.nan_to_num((slopes - values[:, None]) / moves.diagonal())
            sizes = abs(slopes).max(1).clip(1e-300)
            steps = steps + np.linalg.lstsq(slopes / sizes[:, None], np.nan_to_num(wanted - values) / sizes)[0]
        return self.value(expr), self.value(expr, steps)
