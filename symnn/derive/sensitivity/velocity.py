"""A velocity field V = dx/dp that carries along everything on which the solution is not smooth.

Those are the ends of the ranges, the outline, the places where a coefficient or a source jumps, and those where one
condition gives way to another. Between them V is free, and the derivative does not depend on the choice.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from sympy import Basic, Expr, S

from symnn.derive.sensitivity.variation import no_derivative, unsupported
from symnn.derive.singularities.locator import Locator
from symnn.model.core.calculus import is_switch, resolve
from symnn.model.core.opaque import inner_knots
from symnn.model.core.probes import Inside, LineIntegral, Region, SpaceIntegral, inner_expressions
from symnn.model.core.problem import Problem
from symnn.model.core.symbols import exact
from symnn.model.core.tracking import TrackedSymbols, origin
from symnn.model.core.trees import OPAQUE, TABLE, call, partial, piecewise, postorder, substitute
from symnn.model.regions.shapes import primitives
from symnn.model.regions.thresholds import linear_root, sole_axis, turning_levels
from symnn.program import ShapeData

TOGETHER = 1e-8  # of a range: covers the slack that the tests after `on` are given
MOST_PIECES = 100  # of V along one axis


class Knot(NamedTuple):
    """A place on an axis and its velocity."""

    place: Expr
    speed: Expr
    fitted: bool = False  # found as numbers
    loose: bool = False  # read from a test with a slack, so it gives way to another at the same place


@dataclass
class Features:
    """What V must carry along."""

    switches: list[Basic] = field(default_factory=list)  # jumps of expressions in the coordinates
    tests: list[Basic] = field(default_factory=list)  # comparisons that select a part of the boundary
    shapes: list[ShapeData] = field(default_factory=list)


class Velocity(NamedTuple):
    components: tuple[Expr, ...]
    knots: dict[int, list[float]]  # where it is not smooth, by axis
    outlines: tuple[ShapeData, ...] = ()  # the same, in space
    fitted: bool = False  # to numbers, so that it holds only at the parameters' present values


def features(problem: Problem, placed: Sequence[tuple[Basic, Region]], shapes: Sequence[ShapeData]) -> Features:
    """Those of expressions as they were written, each with the place where it holds."""
    symbols, pending, seen = problem.symbols, list(placed), set()
    pending += [(term.expr, term.where) for term in problem.of_kind("flux") if len(symbols.space) == 1]  # point terms
    materials = [probe for probe in symbols.probes.values() if isinstance(probe, Inside)]
    found, spelled_out = (
        Features(shapes=[*shapes, *(each.shape for each in materials)]),
        {*postorder(*(each.test for each in materials))},
    )
    while pending:
        if (item := pending.pop()) in seen:
            continue
        seen.add(item)
        expr, where = resolve(symbols, item[0], shapes=False), item[1]
        tests = {node for node in postorder(expr) if node.is_Relational}
        jumps = [node for node in (*postorder(expr, skip=tests), *tests) if is_switch(symbols, node)]
        for node in sorted((node for node in jumps if not node.is_Symbol and node not in spelled_out), key=str):
            there = substitute(node, symbols.by_coordinate(where.fixed))
            if symbols.variables(there) and symbols.variables(there) <= set(symbols.coordinates):
                found.switches.append(there)
        found.tests += [] if where.test is None else [node for node in postorder(where.test) if node.is_Relational]
        for probe in symbols.probes_in(expr).values():
            if isinstance(probe, SpaceIntegral):
                pending += probe.parts
            elif isinstance(probe, LineIntegral):
                jets = symbols.jets_in(probe.integrand).values()
                axes = [axis for jet in jets for axis, place in jet.at if place == probe.dummy.name]
                along = {probe.dummy: symbols.coordinates[min(axes)]} if axes else {}
                own = [node for node in postorder(probe.integrand) if symbols.variables(node) == {probe.dummy}]
                pending += [(substitute(node, along), Region()) for node in own if is_switch(symbols, node)]
                pending.append((probe.integrand, where))
            else:
                pending += [(inner, where) for inner in inner_expressions(probe)]
    return found


def velocity(problem: Problem, found: Features, name: str) -> Velocity:
    symbols = problem.symbols
    assert isinstance(symbols, TrackedSymbols)
    shapes = [*([problem.shape] if problem.shape else []), *found.shapes]
    parts = [part for shape in shapes for part in primitives(shape)]
    levels = [each for each in found.switches + found.tests if sole_axis(symbols, each) is None]
    curved = bool(problem.shape or any(part[0] != "box" for part in parts) and len(symbols.space) > 1)
    curved |= any(symbols.variables(each) <= set(symbols.space_coordinates) for each in levels)
    moved = [axis for axis in range(symbols.first_parameter) if _moves(problem, found, parts, axis, name)]
    components, places = [S.Zero] * len(symbols.coordinates), dict[int, list[float]]()
    outlines: tuple[ShapeData, ...] = ()
    in_space = [each for each in levels if symbols.variables(each) <= set(symbols.space_coordinates)]
    fitted = curved and (bool(set(moved) & set(symbols.space)) or any(name in symbols.sources(e) for e in in_space))
    if fitted:
        from symnn.derive.sensitivity.surfaces import surface_velocity

        components[: len(symbols.space)], places, outlines, _ = surface_velocity(problem, found, name)
    for axis in (axis for axis in moved if not (curved and axis in symbols.space)):
        knots = _ordered(problem, axis, list(_knots(problem, found, parts, axis, name)), name)
        components[axis], places[axis] = through(problem, axis, knots, name)
        fitted |= any(knot.fitted for knot in knots)
    for node in (node for node in levels if node not in in_space):
        used = [axis for axis, x in enumerate(symbols.coordinates) if x in symbols.variables(node)]
        if name in symbols.sources(node) or any(components[axis] != 0 for axis in used):
            why = f"it moves the jump of `{node}`, which lies across space and time, or changes within a family"
            raise unsupported(name, why, "make the change gradual, with `tanh`")
    for node in (node for node in found.switches if (sole_axis(symbols, node) or 0) >= symbols.first_parameter):
        if name in symbols.sources(node):
            raise no_derivative(name, f"it moves the step `{node}` within the family")
    return Velocity(tuple(components), places, outlines, fitted)


def numbers_in(data: object) -> Iterator[float]:
    if isinstance(data, tuple):
        for each in data:
            yield from numbers_in(each)
    elif isinstance(data, float):
        yield data


def _moves(problem: Problem, found: Features, parts: Sequence[ShapeData], axis: int, name: str) -> bool:
    symbols = problem.symbols
    assert isinstance(symbols, TrackedSymbols)
    own = [node for node in found.switches + found.tests if sole_axis(symbols, node) == axis]
    sizes = [origin(number) for part in parts for number in numbers_in(part)] * (axis in symbols.space)
    return any(name in symbols.sources(each) for each in (*symbols.bounds[axis], *own, *sizes))


def levels_of(problem: Problem, node: Basic, name: str) -> list[Expr]:
    """Functions that are zero where a switch jumps."""
    if levels := turning_levels(node):
        return levels
    if node.func in (TABLE, OPAQUE):
        return [argument - exact(knot) for argument, knot in inner_knots(problem.symbols, node)]
    steps = node.args[0] / node.args[1] if isinstance(node, sp.Mod) else node.args[0]
    lowest, highest = Locator(problem).extent(steps)
    if not highest - lowest <= MOST_PIECES:
        raise unsupported(name, f"`{node}` has more than {MOST_PIECES} steps, which it moves")
    return [steps - step for step in range(math.ceil(lowest), math.floor(highest) + 1)]


def _knots(problem: Problem, found: Features, parts: Sequence[ShapeData], axis: int, name: str) -> Iterator[Knot]:
    symbols = problem.symbols
    assert isinstance(symbols, TrackedSymbols)
    places = list(symbols.bounds[axis])
    for _, first, second in parts if axis in symbols.space else ():
        middle = origin(first[axis])
        places += (
            [middle, origin(second[axis])]
            if isinstance(second, tuple)
            else [middle - origin(second), middle + origin(second)]
        )
    yield from (Knot(place, symbols.rate(place, name)) for place in places)
    for node in dict.fromkeys(each for each in found.switches + found.tests if sole_axis(symbols, each) == axis):
        for level in levels_of(problem, node, name):
            yield from (knot._replace(loose=node not in found.switches) for knot in _zeros(problem, level, axis, name))


def _zeros(problem: Problem, level: Expr, axis: int, name: str) -> Iterator[Knot]:
    """Each place where a function of one coordinate changes sign, with its velocity."""
    symbols, x = problem.symbols, problem.symbols.coordinates[axis]
    assert isinstance(symbols, TrackedSymbols)
    if (root := linear_root(symbols, level, x)) is not None:
        yield Knot(root, symbols.rate(root, name))
        return
    for inner in (node for node in postorder(level) if is_switch(symbols, node)):
        for each in levels_of(problem, inner, name):
            yield from _zeros(problem, each, axis, name)
    locator = Locator(problem)
    if not locator.add(call(sp.sign, level)):
        raise unsupported(name, f"the places where `{level}` changes sign cannot be found")
    for place in dict.fromkeys(locator.planes[axis]):
        slope, height = (float(symbols.value(each, {x: place})) for each in (partial(level, x), level))
        if abs(height) < TOGETHER * abs(slope) * (problem.coordinates[axis].hi - problem.coordinates[axis].lo):
            speed = -float(symbols.value(symbols.rate(level, name), {x: place})) / slope
            yield Knot(exact(place), exact(speed), bool(symbols.sources(level)))


def _ordered(problem: Problem, axis: int, knots: list[Knot], name: str) -> list[Knot]:
    """Those in the range, one for each place."""
    symbols, coordinate = problem.symbols, problem.coordinates[axis]
    slack, kept = TOGETHER * (coordinate.hi - coordinate.lo), list[Knot]()
    for knot in sorted(knots, key=lambda knot: knot.loose):
        place = symbols.number(knot.place)
        reach = slack if knot.loose else 1e-3 * slack
        if not coordinate.lo - reach <= place <= coordinate.hi + reach:
            continue
        twin = next((other for other in kept if abs(symbols.number(other.place) - place) <= reach), None)
        if twin is None:
            kept.append(knot)
        elif not knot.loose and not math.isclose(
            symbols.number(twin.speed), symbols.number(knot.speed), rel_tol=TOGETHER
        ):
            why = f"two jumps or ends meet at {coordinate.name} = {place:g}, and it would move them apart"
            raise no_derivative(name, why, "write both places with the same expression, or move one")
    return sorted(kept, key=lambda knot: symbols.number(knot.place))


def through(problem: Problem, axis: int, knots: list[Knot], name: str) -> tuple[Expr, list[float]]:
    """One straight line if that meets every knot. Else smooth steps, which leave tangents as smooth as unknowns."""
    symbols, x = problem.symbols, problem.symbols.coordinates[axis]
    assert isinstance(symbols, TrackedSymbols)

    def between(left: Knot, right: Knot, order: int) -> Expr:
        if symbols.vanishes(rise := right.speed - left.speed):
            return left.speed
        return left.speed + rise * smooth_step((x - left.place) / (right.place - left.place), order)

    line = between(knots[0], knots[-1], 1)
    if all(symbols.vanishes(substitute(line, {x: knot.place}) - knot.speed) for knot in knots[1:-1]):
        return line, []
    # Fluxes are read a hair to each side of an interface, where V's derivatives must still be zero.
    order = max(1, *(unknown.orders[axis] for unknown in problem.unknowns)) + bool(problem.coordinates[axis].jumps)
    pieces = [(between(left, right, order), right.place) for left, right in pairwise(knots)]
    pieces = [piece for piece, after in pairwise(pieces) if piece[0] != after[0]] + pieces[-1:]
    if len(pieces) > MOST_PIECES:
        raise unsupported(name, f"it moves more than {MOST_PIECES} jumps along `{x}` unevenly")
    branches = [(value, call(sp.Lt, x, end)) for value, end in pieces[:-1]]
    return piecewise(*branches, (pieces[-1][0], S.true)), [float(symbols.number(end)) for _, end in pieces[:-1]]


def smooth_step(s: Expr, order: int) -> Expr:
    """From 0 at s = 0 to 1 at s = 1, with its derivatives below `order` zero at both."""
    return s**order * sp.Add(*(math.comb(order - 1 + k, k) * (1 - s) ** k for k in range(order)))
