"""Decides identities by evaluating to 50 digits at fixed random points, since `simplify` can hang."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import sympy as sp
from sympy import Basic, Expr, S, Symbol

from symnn.model.core.opaque import inner_knots
from symnn.model.core.problem import Problem
from symnn.model.core.symbols import exact
from symnn.model.core.tape import is_finite
from symnn.model.core.trees import OPAQUE, STEPS, TABLE, call, partial, postorder, substitute
from symnn.model.regions.thresholds import degree, turning_levels

if TYPE_CHECKING:
    from symnn.geometry import Shape

SAMPLES = 12
SEARCH_SAMPLES = 96
SEARCH_STEPS = 60
TOUCH = 1e-7  # a function this small beside its largest value counts as reaching zero
ELSEWHERE = sp.Rational(37, 100)  # a value that no identity holds for by chance
PULSES = (sp.exp, sp.tanh, sp.erf, sp.erfc, sp.Min, sp.Max, TABLE)

Point = dict[Symbol, Any]


class Samples:
    """Points of a problem's domain. Every other symbol takes a random value, so a claim holds for any function."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.symbols = problem, problem.symbols
        self._largest: dict[Expr, float] = {}
        self._others: dict[Basic, Sequence[Basic]] = {}
        self._places: list[Point] = []

    def places(self, count: int = SEARCH_SAMPLES) -> list[Point]:
        """The first of a fixed series of points. Most problems need only a few."""
        self._places += islice(self._series, max(0, count - len(self._places)))
        return self._places[:count]

    @cached_property
    def _series(self) -> Iterator[Point]:
        rng, ranges = random.Random(0), [(each.lo, each.hi) for each in self.problem.coordinates]
        for index, space in enumerate(self._in_shape() if self.problem.shape else [[]] * SEARCH_SAMPLES):
            row = [rng.uniform(lo, hi) for lo, hi in ranges]
            if index == SAMPLES - 1:  # narrow bumps tend to sit in the middle
                row = [lo + (hi - lo) * 0.5003 for lo, hi in ranges]
            yield dict(zip(self.symbols.coordinates, space + row[len(space) :], strict=True))

    def _in_shape(self) -> list[list[float]]:
        from numpy.random import default_rng

        from symnn.geometry import sample_inside

        return sample_inside(self.shape, SEARCH_SAMPLES, default_rng(0)).tolist()

    @cached_property
    def shape(self) -> Shape:
        from symnn.geometry import build  # numpy is slow to import, and a box does without it

        assert self.problem.shape is not None
        return build(self.problem.shape)

    def point(self, expr: Basic, index: int) -> Point:
        """Odd samples keep the unknowns positive, for roots and logarithms."""
        point = dict(self.places(index % SEARCH_SAMPLES + 1)[-1])
        for symbol in self.symbols.variables(expr) - point.keys():
            rng = random.Random(f"{symbol.name} {index}")
            point[symbol] = rng.uniform(0.2, 0.9) * (1 if index % 2 else rng.choice((-1, 1)))
        return point

    def values(self, expr: Basic, given: Mapping[Symbol, Any] | None = None, count: int = SAMPLES) -> Iterator[Any]:
        for index in range(count):
            yield self.symbols.value(expr, {**self.point(expr, index), **(given or {})})

    def vanishes(self, expr: Expr) -> bool:
        """Whether the expression is zero wherever it is defined.

        The samples can miss a small region. So it must still be zero with any switch or steep pulse at another value,
        unless that has a form in which it cannot be confined.
        """
        if expr == 0:
            return True
        if not self._is_zero_at_samples(expr):
            return False
        trials = [{node: other} for node in postorder(expr) for other in self._other_values(node)]
        together = {node: other for trial in reversed(trials) for node, other in trial.items()}
        trials += [together] * (len(together) > 1)
        return all(self._is_zero_at_samples(substitute(expr, trial), otherwise=True) for trial in trials)

    def _other_values(self, node: Basic) -> Sequence[Basic]:
        symbols, is_test = self.symbols, isinstance(node, sp.Rel)
        known = is_test or node.func in (*PULSES, *STEPS) or (node.is_Pow and not symbols.is_constant(node.args[1]))
        if not (known and set() < symbols.variables(node) <= set(symbols.coordinates)):
            return ()
        if node not in self._others:
            values = list(self.values(node))
            if is_test or node.func in STEPS:
                found = [sp.true, sp.false] if is_test else [ELSEWHERE]
                self._others[node] = found * self._may_switch(node)
            else:  # a pulse is flat, to 50 digits, at nearly all samples
                self._others[node] = [ELSEWHERE] * (len({f"{float(abs(each)):.12f}" for each in values}) <= 2)
        return self._others[node]

    def _may_switch(self, node: Basic) -> bool:
        """False only for a plane that misses the domain's box."""
        levels, ranges = turning_levels(node), self.problem.coordinates
        if len(levels) != 1 or degree(self.symbols, levels[0]) > 1:
            return True
        middle = {
            symbol: (each.lo + each.hi) / 2 for symbol, each in zip(self.symbols.coordinates, ranges, strict=True)
        }
        slopes = (self.symbols.value(partial(levels[0], symbol), middle) for symbol in middle)
        reach = sum(abs(slope) * (each.hi - each.lo) / 2 for slope, each in zip(slopes, ranges, strict=True))
        return bool(abs(self.symbols.value(levels[0], middle)) < reach)

    def _is_zero_at_samples(self, expr: Expr, otherwise: bool = False) -> bool:
        """`otherwise` is the answer if it is defined at none."""
        branches = expr.has(sp.Piecewise, sp.Min, sp.Max, *STEPS)
        defined = otherwise
        for value in self.values(expr, count=SEARCH_SAMPLES if branches else SAMPLES):
            if is_finite(value):
                if value != 0:
                    return False
                defined = True
        return defined

    def largest(self, expr: Expr) -> float:
        if expr not in self._largest:
            sizes = (float(abs(value)) for value in self.values(expr) if is_finite(value))
            self._largest[expr] = max(sizes, default=0.0)
        return self._largest[expr]

    def without(self, expr: Expr, variables: set[Symbol] | frozenset[Symbol]) -> Expr | None:
        """The same function with no mention of these symbols, unless it really depends on them."""
        present = self.symbols.variables(expr) & variables
        if not all(self.vanishes(partial(expr, symbol)) for symbol in present):
            return None
        point = self.point(expr, 1)
        for trial in (dict.fromkeys(present, S.Zero), dict.fromkeys(present, S.One), point):
            plain = substitute(expr, {symbol: exact(trial[symbol]) for symbol in present})
            if not plain.has(sp.nan, sp.zoo) and self.vanishes(plain - expr):
                return plain
        return None

    def changes_sign(self, expr: Expr) -> bool:
        values = list(self.values(expr, count=SEARCH_SAMPLES))
        return any(value > 0 for value in values) and any(value < 0 for value in values)

    def reaches_zero(self, expr: Expr) -> bool:
        """Whether a function of the coordinates crosses or touches zero in the closed domain."""
        if self.symbols.is_constant(expr):
            return bool(self.symbols.value(expr) == 0)
        sizes = [abs(value) for value in self.values(expr, count=SEARCH_SAMPLES)]
        if self.changes_sign(expr) or not all(is_finite(size) for size in sizes):
            return True
        least = min(sizes)
        point, step = self.point(expr, sizes.index(least)), 0.25
        for _ in range(SEARCH_STEPS):
            near = [(abs(self.symbols.value(expr, each)), each) for each in self._neighbours(expr, point, step)]
            size, best = min(near, key=lambda pair: pair[0], default=(least, point))
            point, least, step = (best, size, step) if size < least else (point, least, step / 2)
        return bool(least <= TOUCH * sorted(sizes)[len(sizes) // 10])

    def rough_part(self, expr: Expr, singular: bool = True) -> Basic | None:
        """A part at which the expression jumps, kinks or (if that is asked) is singular somewhere in the domain."""
        coordinates = set(self.symbols.coordinates)
        for node in postorder(expr):
            if not node.args or not (variables := self.symbols.variables(node)) or not variables <= coordinates:
                continue
            if node.func is TABLE or any(map(self.changes_sign, _switch_arguments(node))):
                return node
            if node.func is OPAQUE and inner_knots(self.symbols, node):
                return node
            if singular and any(map(self.reaches_zero, self._singular_arguments(node))):
                return node
        return None

    def _neighbours(self, expr: Expr, point: Point, step: float) -> Iterator[Point]:
        for symbol, coordinate in zip(self.symbols.coordinates, self.problem.coordinates, strict=True):
            for way in (-step, step) if symbol in self.symbols.variables(expr) else ():
                moved = min(max(point[symbol] + way * (coordinate.hi - coordinate.lo), coordinate.lo), coordinate.hi)
                if self._holds(near := {**point, symbol: moved}):
                    yield near

    def _holds(self, point: Point) -> bool:
        if self.problem.shape is None:
            return True
        place = [point[self.symbols.coordinates[axis]] for axis in self.symbols.space]
        return bool(self.shape.contains(place))

    def _singular_arguments(self, node: Basic) -> list[Expr]:
        """Functions whose zeros are the poles and branch points of an operation."""
        first, last = node.args[0], node.args[-1]
        if node.is_Pow:
            whole = self.symbols.is_constant(last) and (power := self.symbols.number(last)) >= 0 and power % 1 == 0
            return [] if whole else [first]
        if node.func in (sp.log, sp.gamma, sp.bessely):
            return [last]
        if node.func in (sp.asin, sp.acos, sp.atanh, sp.acosh):
            return [1 - first**2]
        if node.func == sp.atan2:
            return [sp.sqrt(first**2 + last**2) + last]
        return [call(sp.cos, first)] if node.func == sp.tan else []


def _switch_arguments(node: Basic) -> list[Expr]:
    """Functions whose changes of sign are the jumps and kinks of an operation."""
    first = node.args[0]
    if isinstance(node, (sp.floor, sp.ceiling, sp.Mod)):
        return [call(sp.sin, sp.pi * (first / node.args[1] if isinstance(node, sp.Mod) else first))]
    return turning_levels(node)
