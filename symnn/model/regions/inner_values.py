"""Gives a coefficient that jumps at the boundary its value from inside the domain.

`k = 20 if y < d else 150` is 150 on a wall at y = d, where there is no such material. So on the boundary each switch
(a test, `sign`, `floor`, `ceil` or `mod`) is read a tiny step inside. One that only crosses the boundary moves by no
more than that step. One that is the same throughout the domain, as `y >= 1` is under a lid at y = 1, may be there to
pick out a face: the caller says which of those are read as written.
"""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import sympy as sp
from sympy import Basic, Expr, S, Symbol

from symnn.model.core.calculus import is_switch, resolve
from symnn.model.core.probes import Inside
from symnn.model.core.symbols import Symbols, exact
from symnn.model.core.trees import call, postorder, substitute
from symnn.model.regions.thresholds import NARROWEST, ULPS, gap
from symnn.program import Coordinate, ShapeData

ROUND_OFF = 512 * sys.float_info.epsilon  # of a coordinate: what the points of an outline may be off by
SAMPLES = 64

AsWritten = Callable[[Basic, bool], bool]
"""Whether a switch that does not divide the domain keeps its own value, given whether the place is the initial time."""


def never(switch: Basic, at_start: bool) -> bool:
    return False


class InnerValues:
    def __init__(self, symbols: Symbols, coordinates: Sequence[Coordinate], shape: ShapeData | None) -> None:
        self.symbols, self.coordinates, self.shape = symbols, coordinates, shape
        self.settled = 0  # how many expressions `at` has changed
        self.sides: dict[tuple[int, float], int] = {}  # places on an interface, and the side that a switch took there

    def step(self, axis: int) -> float:
        together = self.symbols.space if self.shape and axis in self.symbols.space else (axis,)
        ranges = [self.coordinates[each] for each in together]
        length = max(max(NARROWEST * (each.hi - each.lo), ROUND_OFF * max(-each.lo, each.hi)) for each in ranges)
        return float(f"{length:.0e}")

    def switches(self, expr: Basic) -> list[Basic]:
        """Those that the coordinates alone decide."""
        symbols, known = self.symbols, set(self.symbols.coordinates)
        found = (node for node in postorder(expr) if is_switch(symbols, node))
        return [node for node in found if (used := symbols.variables(resolve(symbols, node))) and used <= known]

    def at(self, expr: Expr, fixed: Mapping[int, Expr], as_written: AsWritten = never) -> Expr:
        """The expression for use where some coordinates are fixed."""
        symbols, places = self.symbols, self.symbols.by_coordinate(fixed.items())
        switches = [node for node in self.switches(expr) if symbols.variables(resolve(symbols, node)) & places.keys()]
        inward = self._inward(symbols.by_axis(fixed.items())) if switches else {}

        def moved(node: Basic, ways: Mapping[int, float]) -> Basic:
            steps = {axis: place + exact(ways.get(axis, 0) * self.step(axis)) for axis, place in fixed.items()}
            return self._moved(node, symbols.by_coordinate(steps.items()))

        def read(node: Basic) -> Basic:
            used = symbols.variables(resolve(symbols, node))
            axes = [axis for axis in fixed if symbols.coordinates[axis] in used]
            ways = {axis: inward[axis] for axis in axes if axis in inward} or {axes[0]: 1}
            trials = [moved(node, each) for each in (ways, {}, {axis: -way for axis, way in ways.items()})]
            points = [{}] if used <= places.keys() else self._samples[:SAMPLES] if inward.keys() & ways else []
            rows = ((point, [self._value(trial, point) for trial in trials]) for point in points)
            tied = [(point, row) for point, row in rows if len(set(row)) > 1]  # float64 may round to the outer one
            if tied and not inward.keys() & ways and len(used) == 1:
                above, there, below = tied[0][1]
                self.sides[axes[0], symbols.number(fixed[axes[0]])] = (there == above) - (there == below)
            if not tied or not inward.keys() & ways or self._picks_face(node, ways, as_written):
                return node
            point, (inner, *_) = tied[0]
            if not point:
                return S(inner) if isinstance(inner, bool) else exact(inner)
            uniform = isinstance(trials[1], sp.Rel) and all(row[0] == inner for _, row in tied)
            return self._with_ties_as(inner, trials[1], point) if uniform else trials[0]

        result = _with_switches(expr, switches, read)
        self.settled += result != expr
        return result

    def on_outline(self, expr: Expr, as_written: AsWritten = never) -> Expr:
        """The expression for use on a shape's outline, where the step is along the normal."""
        symbols = self.symbols

        def read(node: Basic) -> Basic:
            used = symbols.variables(resolve(symbols, node))
            axes = [axis for axis in symbols.space if symbols.coordinates[axis] in used]
            if not axes or self._picks_face(node, {}, as_written):
                return node
            inner = {axis: symbols.coordinates[axis] - exact(self.step(axis)) * symbols.normal(axis) for axis in axes}
            return self._moved(node, symbols.by_coordinate(inner.items()))

        return _with_switches(expr, self.switches(expr), read)

    def throughout(self, expr: Expr) -> Expr:
        """The expression for use anywhere, the ends of the ranges included."""
        symbols = self.symbols

        def read(node: Basic) -> Basic:
            held = {}
            for axis, symbol in enumerate(symbols.coordinates[: symbols.first_parameter]):
                ends, step = symbols.bounds[axis], exact(self.step(axis))
                alone = symbols.variables(resolve(symbols, node)) == {symbol}
                if alone and any(self.at(node, {axis: end}) != node for end in ends):
                    held[symbol] = call(sp.Min, call(sp.Max, symbol, ends[0] + step), ends[1] - step)
            return self._moved(node, held) if held else node

        return _with_switches(expr, self.switches(expr), read)

    def _moved(self, switch: Basic, places: Mapping[Symbol, Expr]) -> Basic:
        if isinstance(probe := self.symbols.probes.get(switch), Inside):
            return self.symbols.symbol(Inside(probe.shape, substitute(probe.test, places)), "inside")
        return substitute(resolve(self.symbols, switch), places)

    def _value(self, switch: Basic, point: Mapping[Symbol, float] | None = None) -> Any:
        return self.symbols.value(resolve(self.symbols, switch), point or None)

    def _with_ties_as(self, truth: bool, test: Basic, point: Mapping[Symbol, float]) -> Basic:
        """For a test that runs along only part of a face, where a step would leave a sliver at that part's ends."""
        size = sum(abs(float(self._value(side, point))) for side in test.args)
        slack, below = (
            exact(float(f"{ULPS * math.ulp(size):.0e}")) if size else S.Zero,
            isinstance(test, (sp.Lt, sp.Le)),
        )
        excess = gap(test) if below else -gap(test)
        return call(sp.Le, excess, slack) if truth else call(sp.Lt, excess, -slack)

    def _picks_face(self, switch: Basic, ways: Mapping[int, float], as_written: AsWritten) -> bool:
        if not as_written(switch, [(self.coordinates[axis].role, way) for axis, way in ways.items()] == [("time", 1)]):
            return False
        return len({self._value(switch, point) for point in self._samples}) == 1

    @cached_property
    def _samples(self) -> list[dict[Symbol, float]]:
        """Points of the domain, two of them in opposite corners of a box."""
        rng, ranges = (
            random.Random(0),
            [(c.lo + self.step(a), c.hi - self.step(a)) for a, c in enumerate(self.coordinates)],
        )
        rows = [[rng.uniform(*each) for each in ranges] for _ in range(SAMPLES)]
        if self.shape:
            from numpy.random import default_rng

            from symnn.geometry import sample_inside

            inner = sample_inside(self._geometry, SAMPLES, default_rng(0)).tolist()
            rows = [point + row[len(point) :] for point, row in zip(inner, rows, strict=True)]
        else:
            rows += map(list, zip(*ranges, strict=True))
        return [dict(zip(self.symbols.coordinates, row, strict=True)) for row in rows]

    @cached_property
    def _geometry(self) -> Any:
        from symnn.geometry import build

        return build(self.shape or ())

    def _inward(self, fixed: Mapping[int, float]) -> dict[int, float]:
        """The direction into the domain, by axis. It is empty inside the domain."""
        ends = {
            axis: (at == self.coordinates[axis].lo) - (at == self.coordinates[axis].hi) for axis, at in fixed.items()
        }
        ways = {axis: float(way) for axis, way in ends.items() if way and axis < self.symbols.first_parameter}
        in_space = {axis: at for axis, at in fixed.items() if axis in self.symbols.space}
        if self.shape and 0 < len(in_space) <= 3:
            ways |= next(self._into_shape(in_space), {})
        return {axis: way for axis, way in ways.items() if way}

    def _into_shape(self, fixed: Mapping[int, float]) -> Iterator[dict[int, float]]:
        """Where a place is on the outline, the mean of the directions that lead from it into the shape."""
        import numpy as np

        axes, (lo, hi), step = list(fixed), self._geometry.bounds(), self.step(0)
        points = np.random.default_rng(0).uniform(lo, hi, (1 if len(axes) == len(lo) else SAMPLES, 1, len(lo)))
        points[..., axes] = list(fixed.values())
        around = np.zeros((7 ** len(axes), len(lo)))
        around[:, axes] = list(product(range(-3, 4), repeat=len(axes)))
        inside = self._geometry.contains(points + step * around, -step / 8)
        means = inside @ around / np.maximum(inside.sum(1, keepdims=True), 1)
        means = means[means.any(1)]
        if len(means) and (means == means[0]).all():
            yield {axis: round(float(means[0, axis] / abs(means[0]).max()), 2) for axis in axes}


def stepping_part(switch: Basic) -> Basic:
    """Of a `mod`, only the whole number of periods."""
    return call(sp.floor, switch.args[0] / switch.args[1]) if isinstance(switch, sp.Mod) else switch


def _with_switches(expr: Expr, switches: Sequence[Basic], read: Callable[[Basic], Basic]) -> Expr:
    """The expression with each switch as `read` gives it."""
    values = {}
    for node in switches:
        if (value := read(switch := stepping_part(node))) != switch:
            values[node] = node.args[0] - node.args[1] * value if isinstance(node, sp.Mod) else value
    return substitute(expr, values)
