"""The lift and the factor of a trial function on a shape, from the planes and quadrics that bound it."""

from __future__ import annotations

import numpy as np
import sympy as sp
from sympy import Expr

from symnn.derive.algebra.identities import Samples
from symnn.derive.trial.distances import simplest
from symnn.derive.trial.traces import given_value
from symnn.derive.variational.pieces import Piece, pieces
from symnn.diagnostics import error
from symnn.geometry import sample_inside, sample_outline
from symnn.model.core.calculus import highest_order
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import exact
from symnn.model.core.trees import substitute
from symnn.model.regions.outline import surface_value

POINTS = 2000
ON_SURFACE = 1e-9  # of the size of the shape
MEETING = 0.02  # two parts meet if one's function falls this low, beside its largest value, on the other


class Outline:
    """A problem's shape, with the pieces of its outline under some conditions."""

    def __init__(self, problem: Problem, samples: Samples, terms: list[Term]) -> None:
        self.samples, self.symbols, self.shape = samples, problem.symbols, samples.shape
        self.pieces = pieces(problem, terms)
        rng = np.random.default_rng(0)
        self.edge = sample_outline(self.shape, POINTS, rng)[0]
        self.closure = np.concatenate([self.edge, sample_inside(self.shape, POINTS, rng)])
        self.slack = ON_SURFACE * float(np.ptp(self.closure, axis=0).max())

    def lift_and_factor(self, unknown: int) -> tuple[Expr, Expr] | None:
        """None if no value is given. A slope given beside a value doubles the zero of the factor."""
        data: dict[Expr, set[int]] = {}
        powers: dict[int, int] = {}
        blamed: dict[int, tuple[Term, Piece]] = {}
        for piece in self.pieces:
            own = [term for term in piece.conditions if self.symbols.unknowns_in(term.expr) == {unknown}]
            for term in own:
                if (given := given_value(self.samples, term)) is not None:
                    for number in self._surfaces(piece):
                        data.setdefault(given[1], set()).add(number)
                        powers[number], blamed[number] = 1 + any(map(self._gives_slope, own)), (term, piece)
        for number, (term, piece) in blamed.items():
            self._check_zeros(number, unknown, term, piece)
        if not data:
            return None
        factor = sp.Mul(*(self.whole(number) ** power for number, power in powers.items()))
        return self._lift(data, powers, blamed), factor

    def _lift(self, data: dict[Expr, set[int]], powers: dict[int, int], blamed: dict[int, tuple[Term, Piece]]) -> Expr:
        """One of the values if it does for all; otherwise their mean, each weighted by the others' functions."""
        for value in data:
            if all(self._agree_at(value, other, self.on(each)) for other in data for each in data[other]):
                return value
        for numbers in data.values():
            for number in numbers:
                for other in set(powers) - numbers:
                    heights = np.abs(self.shape.surfaces[other].values(self.on(number)))
                    if heights.min() < MEETING * heights.max():
                        message = f"this meets a part with another formula for its values, at {blamed[other][1].name}"
                        raise error(blamed[number][0].span, message)
        weights = {
            value: sp.Mul(*(self.whole(other) ** powers[other] for other in powers if other not in numbers))
            for value, numbers in data.items()
        }
        return sp.Add(*(value * weight for value, weight in weights.items())) / sp.Add(*weights.values())

    def _agree_at(self, value: Expr, other: Expr, points: np.ndarray) -> bool:
        space = self.symbols.space_coordinates
        slack = ON_SURFACE * 1e-3 * self.samples.largest(value)
        places = (dict(zip(space, point, strict=True)) for point in points[:: -(-len(points) // 8)].tolist())
        return value == other or all(
            abs(gap) <= slack for place in places for gap in self.samples.values(value - other, place, 2)
        )

    def _gives_slope(self, term: Term) -> bool:
        return highest_order(self.symbols, term.expr) == 1

    def _on(self, number: int, points: np.ndarray) -> np.ndarray:
        return np.abs(self.shape.surfaces[number].distances(points)) < self.slack

    def on(self, number: int) -> np.ndarray:
        """The points of the outline that lie on a surface."""
        points = np.concatenate([self.edge, *(piece.points for piece in self.pieces if piece.points is not None)])
        return points[self._on(number, points)]

    def _surfaces(self, piece: Piece) -> list[int]:
        """The surfaces that a piece lies along, rather than merely touches at a corner."""
        assert piece.points is not None
        on = np.array([self._on(number, piece.points) for number in self.shape.surfaces])
        return np.flatnonzero(on[:, on.sum(axis=0) == 1].any(axis=1)).tolist()

    def _cuts(self, number: int) -> bool:
        """Whether the domain lies on both sides of a surface."""
        distances = self.shape.surfaces[number].distances(self.closure)
        return bool(distances.min() < -self.slack and distances.max() > self.slack)

    def _check_zeros(self, number: int, unknown: int, term: Term, piece: Piece) -> None:
        if self._cuts(number):
            raise error(term.span, f"the outline turns inwards, so no smooth factor is zero just on {piece.name}")
        for other in self.pieces:
            givens = [given_value(self.samples, each) for each in other.conditions]
            if number in self._surfaces(other) and unknown not in [given[0] for given in givens if given]:
                raise error(term.span, f"this holds on only part of {other.name}")

    def whole(self, number: int) -> Expr:
        """The polynomial of a surface, positive in the domain and at most about 1."""
        surface = self.shape.surfaces[number]
        unit = 1.0 if surface.square else max(map(abs, surface.linear))
        return exact(float(f"{unit / max(surface.values(self.closure), key=abs):.1g}")) * self._polynomial(number)

    def _polynomial(self, number: int) -> Expr:
        surface = self.shape.surfaces[number]
        unit = 1.0 if surface.square else max(map(abs, surface.linear))
        value = surface_value(surface, self.symbols.space_coordinates) / exact(unit)
        return substitute(value, {number: simplest(number) for number in value.atoms(sp.Rational)})
