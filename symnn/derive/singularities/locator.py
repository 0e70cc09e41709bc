"""Where an expression jumps or kinks: at constants of a coordinate, or on outlines to cut along."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

import sympy as sp
from sympy import Basic, Expr, S

from symnn.model.core.calculus import is_switch
from symnn.model.core.memberships import SIDE, materials_in
from symnn.model.core.opaque import inner_knots
from symnn.model.core.probes import Inside
from symnn.model.core.problem import Problem
from symnn.model.core.symbols import Symbols, exact
from symnn.model.core.trees import OPAQUE, TABLE, measure, partial, postorder, substitute
from symnn.model.regions.shapes import primitives
from symnn.model.regions.thresholds import (
    SCAN,
    degree,
    gap,
    linear_root,
    needs_scan,
    roots,
    sole_axis,
    turning_levels,
    within,
)
from symnn.program import ShapeData

MOST_BREAKS = 2000
MOST_PIECES = 64
MOST_SCANNED = 400  # parts of curved functions whose zeros are searched for
KINKS = (sp.Abs, sp.Min, sp.Max)


def is_kink(symbols: Symbols, node: Basic) -> bool:
    if node.func is OPAQUE:
        return bool(inner_knots(symbols, node)) and not is_switch(symbols, node)
    return node.func in KINKS or (node.func is TABLE and node.args[1] == 0)


def rough_parts(symbols: Symbols, expr: Basic) -> list[Basic]:
    """The jumps and kinks of an expression. Those inside a test only shape its outline."""
    parts = list(postorder(expr))
    if tests := [node for node in parts if node.is_Relational]:
        parts = list(postorder(expr, skip=set(tests)))
    return [node for node in parts + tests if is_kink(symbols, node) or is_switch(symbols, node)]


class Locator:
    """Gathers the planes and outlines on which parts of expressions jump or kink."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.symbols = problem, problem.symbols
        self.planes: dict[int, list[float]] = defaultdict(list)
        self.outlines: list[ShapeData] = []
        self._done: dict[Basic, bool] = {}
        self._places: dict[Basic, list[float]] = {}  # of the jumps and kinks inside tests
        self._scanned = 0

    def add(self, node: Basic) -> bool:
        """Whether all of this jump or kink could be located."""
        if node not in self._done:
            probe = self.symbols.probes.get(node)
            if isinstance(probe, Inside):
                self._done[node] = self.add_shape(probe.shape)
            elif self.symbols.is_constant(node):
                self._done[node] = True
            elif not self.symbols.variables(node) <= set(self.symbols.coordinates):
                levels = self._levels(node) if node.func is TABLE else None  # `k(x, T)` still kinks along x
                known = [each for each in levels or () if self.symbols.variables(each) <= {*self.symbols.coordinates}]
                self._done[node] = all([self._add_level(level) for level in known]) and known == levels
            else:
                levels = self._levels(node)
                self._done[node] = levels is not None and all([self._add_level(level) for level in levels])
        return self._done[node]

    def _levels(self, node: Basic) -> list[Expr] | None:
        """Functions that are zero where the node switches."""
        first = node.args[0]
        if levels := turning_levels(node):
            return levels
        if node.func in (TABLE, OPAQUE):
            knots = inner_knots(self.symbols, node)
            return [argument - exact(knot) for argument, knot in knots] if len(knots) <= MOST_BREAKS else None
        steps = first / node.args[1] if isinstance(node, sp.Mod) else first
        lowest, highest = self.extent(steps)
        if not highest - lowest <= MOST_BREAKS:
            return None
        return [steps - step for step in range(math.ceil(lowest), math.floor(highest) + 1)]

    def extent(self, expr: Expr) -> tuple[float, float]:
        """The least and greatest value over the ranges, from a grid: exact for what is linear."""
        symbols, points = self.symbols, [dict[Basic, float]()]
        axes = [axis for axis, symbol in enumerate(symbols.coordinates) if symbol in symbols.variables(expr)]
        if len(axes) > 6:
            return -math.inf, math.inf
        steps = 1 if degree(symbols, expr) <= 1 else max(2, round(SCAN ** (1 / len(axes))))
        for axis in axes:
            each = self.problem.coordinates[axis]
            places = [each.lo + (each.hi - each.lo) * step / steps for step in range(steps + 1)]
            points = [{**point, symbols.coordinates[axis]: place} for point in points for place in places]
        values = [value for point in points if not math.isnan(value := float(symbols.value(expr, point)))]
        return min(values, default=0.0), max(values, default=0.0)

    def _add_level(self, level: Expr) -> bool:
        symbols, pending, count, located = self.symbols, [level], 0, True
        while pending:
            level, count = pending.pop(), count + 1
            if symbols.is_constant(level):
                continue
            if level.func is SIDE:
                self.outlines += materials_in(level)
                continue
            if count > MOST_PIECES:
                return False
            if (axis := sole_axis(symbols, level)) is not None:
                if needs_scan(symbols, level):
                    self._scanned += measure(level, {})[0]
                    if self._scanned > MOST_SCANNED:
                        return False
                marks = self._marks(level, axis)
                located &= marks is not None
                self.planes[axis] += roots(symbols, level, axis, self.problem.coordinates[axis], marks)
            elif simpler := self._simpler(level):
                pending += simpler
            else:
                located &= self._add_surface(level)
        return located

    def _marks(self, level: Expr, axis: int) -> list[float] | None:
        """The jumps and kinks inside a function of one coordinate, if all can be located."""
        marks, located = [], True
        for node in (n for n in postorder(level) if is_kink(self.symbols, n) or is_switch(self.symbols, n)):
            start, known = len(self.planes[axis]), node in self._done
            located &= self.add(node)
            if not known:
                self._places[node] = self.planes[axis][start:]
            marks += self._places.get(node, self.planes[axis])
        return marks if located else None

    def _simpler(self, level: Expr) -> Sequence[Expr]:
        """Other functions whose zeros include this one's."""
        if level.is_Mul or level.is_Pow:
            return level.args if level.is_Mul else [level.base]
        for node in postorder(level):
            if isinstance(node, (*KINKS, sp.Piecewise)) and not self.symbols.is_constant(node):
                branches = [pair.args[0] for pair in node.args] if node.is_Piecewise else list(node.args)
                branches += [-node.args[0]] * isinstance(node, sp.Abs)
                tests = [gap(each) for each in postorder(node) if isinstance(each, sp.Rel)]
                return [*tests, *(substitute(level, {node: branch}) for branch in branches)]
            if node.is_Pow and node.exp == S.Half and not self.symbols.is_constant(node):
                root = sp.Dummy(real=True)
                if (radius := linear_root(self.symbols, substitute(level, {node: root}), root)) is not None:
                    return [node.base - radius**2]
        return ()

    def _add_surface(self, level: Expr) -> bool:
        symbols = self.symbols
        space = symbols.space_coordinates
        if degree(symbols, level) > 2 or len(space) > 3 or not symbols.variables(level) <= set(space):
            return False
        # About the domain's middle, since a small circle far from the origin would lose its radius to rounding.
        curved, ranges = degree(symbols, level) == 2, self.problem.coordinates[: len(space)]
        middle = tuple((each.lo + each.hi) / 2 * curved for each in ranges)
        origin, slopes = dict(zip(space, middle, strict=True)), [partial(level, symbol) for symbol in space]
        linear = tuple(float(symbols.value(slope, origin)) for slope in slopes)
        square = tuple(tuple(float(symbols.value(partial(slope, s), origin)) / 2 for s in space) for slope in slopes)
        constant = float(symbols.value(level, origin))
        if self._changes_sign(square, linear, constant):
            self.outlines.append(
                ("quadric", square, linear, constant, middle) if curved else ("halfspace", linear, -constant)
            )
        return True

    @staticmethod
    def _changes_sign(square: Sequence[Sequence[float]], linear: Sequence[float], constant: float) -> bool:
        """`x^2 + y^2 > 0` has no outline: its homogeneous form is semidefinite."""
        import numpy as np

        half = np.array(linear)[:, None] / 2
        form = np.block([[np.array(square), half], [half.T, np.array([[constant]])]])
        if form[form.diagonal() == 0].any():  # as for every plane, in whatever units
            return True
        scale = np.sqrt(np.where(form.diagonal() == 0, 1, abs(form.diagonal())))
        eigenvalues = np.linalg.eigvalsh(form / scale / scale[:, None])
        return bool(eigenvalues[0] < -1e-14 and eigenvalues[-1] > 1e-14)

    def add_shape(self, shape: ShapeData) -> bool:
        """A shape made of boxes needs no cut: its walls are breaks."""
        parts = primitives(shape)
        if not all(part[0] == "box" or len(self.symbols.space) == 1 for part in parts):
            self.outlines.append(shape)
            return len(self.symbols.space) <= 3
        for _, first, second in parts:
            corners = (first, second) if isinstance(second, tuple) else ((first[0] - second,), (first[0] + second,))
            for axis, places in enumerate(zip(*corners, strict=True)):
                self.planes[axis] += within(places, self.problem.coordinates[axis])
        return True
