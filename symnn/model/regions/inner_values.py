"""Gives a coefficient that jumps at the boundary its value from inside the domain.

`k = 20 if y < d else 150` is 150 on a wall at y = d, where there is no such material. So on the boundary each switch
(a test, `sign`, `floor`, `ceil` or `mod`) is read a tiny step inside. One that only crosses the boundary moves by no
more than that step. One that is the same throughout the domain, as `y >= 1` is under a lid at y = 1, may be there to
pick out a face: the caller says which of those are read as written.
"""

from __future__ import annotations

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
from symnn.model.regions.thresholds import NARROWEST, degree, gap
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
            ways = {axis: inward[axis] for axis in axes if axis in inward}
            if ways and not (isinstance(node, sp.Rel) and len(used) > 1 and self._is_slanted(node, places)):
                if not used <= places.keys():
                    return node if self._picks_face(node, ways, as_written) else moved(node, ways)
                outwards = {axis: -way for axis, way in ways.items()}  # to where float64 may round the place
                inner, *others = (self._value(moved(node, each)) for each in (ways, {}, outwards))
                if others != [inner] * 2 and not self._picks_face(node, ways, as_written):
                    return S(inner) if isinstance(inner, bool) else exact(inner)
            elif len(used) == len(axes) == 1:
                below, there, above = (self._value(moved(node, {axes[0]: way})) for way in (-1, 0, 1))
                if below != above and there in (below, above):
                    self.sides[axes[0], symbols.number(fixed[axes[0]])] = 1 if there == above else -1
            return node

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
        return self.symbols.value(resolve(self.symbols, switch), point)

    def _is_slanted(self, test: Basic, places: Mapping[Symbol, Expr]) -> bool:
        """Whether it is a plane that only crosses the place."""
        return degree(self.symbols, gap(test)) == 1 and not self.symbols.variables(test) <= places.keys()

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
