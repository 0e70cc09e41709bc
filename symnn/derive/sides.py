"""The boundary in parts, each with the conditions that hold on all of it, and how the equations behave there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath
import sympy as sp
from sympy import Basic, Expr

from symnn.derive.identities import Point, Samples
from symnn.model.numbers import DIGITS
from symnn.model.problem import Problem, Term
from symnn.model.regions import end_of, moments, on_plane, settled, space_shape
from symnn.model.trees import partial

SPOTS = 8
NEAR, NEARER = 1e-6, 1e-12  # of the domain's size: what grows between the two is singular at the boundary


@dataclass(frozen=True)
class Side:
    name: str
    conditions: tuple[Term, ...]
    spots: tuple[tuple[Point, Sequence[float]], ...]  # sample points, each with its outward normal in space
    axis: int | None = None  # of a box's face
    end: int = 0
    example: str = "on ..."


def plane_axis(term: Term) -> int | None:
    """The axis, if a condition fixes one coordinate and no more."""
    return term.where.fixed[0][0] if len(term.where.fixed) == 1 else None


def is_local(problem: Problem, term: Term) -> bool:
    """Whether a condition lies at one end of an axis, and does not tie that end to another place."""
    axis, symbols = plane_axis(term), problem.symbols
    if axis is None or not end_of(symbols, axis, term.where.fixed[0][1]):
        return term.where.boundary
    return not any(axis in dict(jet.at) for jet in symbols.jets_in(term.expr).values())


def sides(samples: Samples, conditions: Sequence[Term]) -> list[Side]:
    problem, symbols = samples.problem, samples.symbols
    local = [term for term in conditions if is_local(problem, term)]
    if problem.shape is not None:
        return list(_parts(samples, [term for term in local if term.where.boundary], sp.true))
    found = []
    for axis in (axis for axis in symbols.space if not problem.coordinates[axis].periodic):
        coordinate = problem.coordinates[axis]
        for end, place in zip((-1, 1), symbols.bounds[axis], strict=True):
            own = [term for term in local if plane_axis(term) == axis]
            own = [term for term in own if end_of(symbols, axis, term.where.fixed[0][1]) == end]
            where = f"{coordinate.name} = {symbols.number(place):g}"
            if any(term.where.test is not None for term in own):
                parts = _parts(samples, own, on_plane(symbols, coordinate, axis, place))
                found += [Side(part.name, part.conditions, part.spots, axis, end) for part in parts]
                continue
            normal = [end * (each == axis) for each in symbols.space]
            spots = [
                ({**point, symbols.coordinates[axis]: symbols.value(place)}, normal) for point in samples.places[:SPOTS]
            ]
            noun = {1: "end", 2: "edge"}.get(len(symbols.space), "face")
            found.append(Side(f"the {noun} {where}", tuple(own), tuple(spots), axis, end, f"on {where}"))
    return found


def _parts(samples: Samples, conditions: Sequence[Term], within: Basic) -> Iterator[Side]:
    from symnn.model.outline import outline_parts

    problem, symbols = samples.problem, samples.symbols
    space = symbols.space_coordinates
    tests = [*(sp.true if term.where.test is None else term.where.test for term in conditions), within]
    for moment in moments(symbols, problem.coordinates, sp.Tuple(*tests)):
        now = [symbols.numeric(settled(symbols, test, moment)) for test in tests]
        when = {symbol: symbols.number(value) for symbol, value in moment.items()}
        for part in outline_parts(space_shape(problem.coordinates, problem.shape), space, now):
            if len(conditions) in part.selected:
                rows = sorted({round((len(part.points) - 1) * (step + 0.5) / SPOTS) for step in range(SPOTS)})
                spots = tuple(
                    (
                        {**point, **dict(zip(space, part.points[row].tolist(), strict=True)), **when},
                        part.normals[row].tolist(),
                    )
                    for row, point in zip(rows, samples.places, strict=False)
                )
                name = part.place + "".join(f" at {symbol} = {value:.3g}" for symbol, value in when.items())
                yield Side(name, tuple(term for index, term in enumerate(conditions) if index in part.selected), spots)


class Coefficients:
    """The factor of each derivative in a system's equations, as numbers at given points."""

    def __init__(self, samples: Samples, equations: Sequence[Term]) -> None:
        self.samples, self.symbols = samples, samples.symbols
        self.rows = [
            {jet: partial(term.expr, symbol) for symbol, jet in self.symbols.jets_in(term.expr).items()}
            for term in equations
        ]
        coordinates = set(self.symbols.coordinates)
        self.uniform = all(coordinates.isdisjoint(self.symbols.variables(c)) for row in self.rows for c in row.values())

    def at(self, expr: Expr, point: Point) -> Any:
        return self.symbols.value(expr, {**self.samples.point(expr, 1), **point})

    def leading(self, axis: int) -> Iterator[tuple[list[Expr], list[Expr]]]:
        """For each equation with a derivative along an axis, the factors of its highest ones, and of the rest."""
        for row in self.rows:
            if order := max((jet.orders[axis] for jet in row), default=0):
                yield tuple(
                    [c for jet, c in row.items() if (jet.orders[axis] == order) == top] for top in (True, False)
                )  # type: ignore[misc]

    def singular(self, point: Point, direction: Sequence[float]) -> bool:
        """Whether the highest derivative across the boundary fades beside the rest, as at r = 0."""
        if self.uniform:
            return False
        axis = max(range(len(direction)), key=lambda each: abs(direction[each]))
        coordinate = self.samples.problem.coordinates[axis]
        for top, rest in self.leading(axis):
            sizes = []
            for depth in (NEAR, NEARER):
                with mpmath.workdps(DIGITS):
                    moved = zip(self.symbols.coordinates, direction, strict=False)
                    inside = {
                        **point,
                        **{s: point[s] - mpmath.mpf(depth * (coordinate.hi - coordinate.lo) * n) for s, n in moved},
                    }
                sizes.append([sum(abs(self.at(factor, inside)) for factor in factors) for factors in (top, rest)])
            (top_near, rest_near), (top_nearer, rest_nearer) = sizes
            if not 3 * top_nearer > top_near or rest_nearer * top_near > 3 * rest_near * top_nearer:
                return True
        return False

    def turns(self, axis: int) -> bool:
        """Whether the factor of a highest derivative changes sign, so that the equation changes its kind."""
        tops = [factor for top, _ in self.leading(axis) for factor in top] if not self.uniform else []
        return any(self.samples.changes_sign(factor) for factor in tops if not self.symbols.unknowns_in(factor))

    def is_fixed(self, axis: int) -> bool:
        """Whether the factors of the highest derivatives along an axis keep their signs, whatever the solution."""
        tops = [factor for top, _ in self.leading(axis) for factor in top]
        return not any(self.symbols.unknowns_in(factor) for factor in tops) and not self.turns(axis)

    def is_hyperbolic(self, axis: int) -> bool:
        """Whether a lone equation of second order is a wave equation, with this axis for its time."""
        if len(self.rows) != 1 or self.samples.problem.axes("time") or len(self.symbols.space) < 2:
            return False
        second = {jet.orders.index(2): c for jet, c in self.rows[0].items() if sum(jet.orders) == 2 == max(jet.orders)}
        if axis not in second or len(second) < 2 or max(sum(jet.orders) for jet in self.rows[0]) > 2:
            return False
        if any(self.symbols.unknowns_in(factor) for factor in second.values()):
            return False
        signs = {other: self.at(factor, self.samples.places[0]) > 0 for other, factor in second.items()}
        return all(sign != signs[axis] for other, sign in signs.items() if other != axis)
