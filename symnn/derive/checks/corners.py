"""Refuses a problem of fourth or higher order whose edge conditions leave a corner undetermined.

Where two free edges of a plate meet, a force at the corner breaks no condition on either edge. Such a corner needs a
support, or a condition on the twisting moment.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from sympy import Expr

from symnn.derive.algebra.identities import Samples
from symnn.derive.checks.sides import is_local, sides
from symnn.diagnostics import Collector, Span, error
from symnn.model.core.problem import Term
from symnn.model.core.symbols import Symbols
from symnn.program import ShapeData

BESIDE = 1e-6  # of the domain's size: how far from a corner its edges are looked at, well past the slack in their tests


class Corner(NamedTuple):
    """A corner of a plane domain, or an edge of a solid box."""

    place: dict[int, float]
    sides: tuple[list[Term], ...]  # the conditions on each of the two edges that meet
    normals: tuple[Sequence[float], ...]
    angle: float = math.pi / 2


def holds_near(samples: Samples, term: Term, corner: Mapping[int, Expr]) -> bool:
    """Whether a condition holds at a corner of a box, or on a face right up to it."""
    symbols, place = samples.symbols, samples.symbols.by_axis(corner.items())
    own = symbols.by_axis(term.where.fixed)
    far = {each for jet in symbols.jets_in(term.expr).values() for each in jet.at}
    if not own or not (own.items() <= place.items() or far & place.items()):
        return False
    point = dict(samples.places(1)[0])
    for axis, at in place.items():
        each = samples.problem.coordinates[axis]
        point[symbols.coordinates[axis]] = own.get(axis, at + BESIDE * (each.lo + each.hi - 2 * at))
    return term.where.test is None or bool(symbols.value(term.where.test, point))


def corners(samples: Samples, conditions: Sequence[Term]) -> Iterator[Corner]:
    problem, symbols = samples.problem, samples.symbols
    local = [term for term in conditions if is_local(problem, term)]
    if problem.shape is not None:
        yield from _on_outline(samples, [term for term in local if term.where.boundary])
        return
    walled = [axis for axis in symbols.space if not problem.coordinates[axis].periodic]
    for axes, tops in product(combinations(walled, 2), product((0, 1), repeat=2)):
        ends = {axis: symbols.bounds[axis][top] for axis, top in zip(axes, tops, strict=True)}
        near = [term for term in local if holds_near(samples, term, ends)]
        edges = tuple([term for term in near if term.where.fixed[0][0] == axis] for axis in axes)
        yield Corner(symbols.by_axis(ends.items()), edges, ((1, 0), (0, 1)))


def _on_outline(samples: Samples, conditions: Sequence[Term]) -> Iterator[Corner]:
    from symnn.geometry import surface_rule

    shape, symbols = samples.shape, samples.symbols
    reach = BESIDE * math.dist(*shape.bounds())
    for point, angle in zip(*shape.corners(), strict=True) if shape.dim == 2 else ():
        points, _, normals = surface_rule(shape, point - reach, point + reach, 2)
        if not math.isclose(angle, math.pi, rel_tol=BESIDE):
            rows = 0, int((normals @ normals[0]).argmin())
            spots = (samples.places(1)[0] | dict(zip(symbols.coordinates, points[row], strict=False)) for row in rows)
            edges = tuple(
                [term for term in conditions if term.where.test is None or symbols.value(term.where.test, spot)]
                for spot in spots
            )
            yield Corner(dict(enumerate(point.tolist())), edges, tuple(normals[row] for row in rows), angle)


def orders(symbols: Symbols, terms: Sequence[Term]) -> list[int]:
    """The order in space of each condition, ascending."""
    jets = (symbols.jets_in(term.expr).values() for term in terms)
    return sorted(max((sum(jet.orders[axis] for axis in symbols.space) for jet in own), default=0) for own in jets)


def check_corners(samples: Samples, conditions: Sequence[Term], span: Span, found: Collector) -> list[Term]:
    """Returns the conditions that the corners use up."""
    problem, symbols, used = samples.problem, samples.symbols, []
    if len(symbols.space) < 2 or max(orders(symbols, conditions), default=0) < 3:
        return []
    held_by_loss = problem.settings.loss in ("ritz", "galerkin") or problem.data
    if problem.shape is not None and len(symbols.space) > 2 and len(samples.shape.surfaces) > 1 and not held_by_loss:
        if any(_essential(symbols, side.conditions) == 0 for side in sides(samples, conditions)):
            found.error(span, "the edges of a free face need conditions of their own, which a solid shape cannot take")
        return []
    for corner in corners(samples, conditions):
        if not (needed := _needed(symbols, corner)):
            continue
        given = [term for term in conditions if _is_at(samples, term, corner)]
        used += given[:needed]
        names = [symbols.coordinates[axis].name for axis in corner.place]
        size = max(problem.coordinates[axis].hi - problem.coordinates[axis].lo for axis in corner.place)
        spelled = (
            f"{at if abs(at) > size * BESIDE**2 or not problem.shape else 0:.12g}" for at in corner.place.values()
        )
        where = " and ".join(f"{name} = {at}" for name, at in zip(names, spelled, strict=True))
        if held_by_loss:
            continue
        if corner.angle > math.pi:
            message = (
                f"the free corner at {where} points inwards, where the moments are infinite and can take no condition"
            )
            found.error(span, message, "round the corner off")
        elif len(given) < needed:
            name = symbols.outputs[min(symbols.unknowns_in(corner.sides[0][0].expr))][0]
            message = f"the conditions on the edges leave a force at the free corner {where} undetermined"
            unloaded = f"if there is none, add `{_twist(name, names, corner)} = 0 on {where}`"
            hint = (
                f"{unloaded}; for a support, `{name} = 0 on {where}`"
                if needed == 1
                else f"it needs {needed} conditions"
            )
            found.error(span, message, hint)
    return used


def check_junctions(samples: Samples, axes: Sequence[int], outlines: Sequence[ShapeData]) -> None:
    """A line on which the twisting moment jumps has a corner force wherever it turns, is crossed or ends freely.

    `axes` are those across which the stiffness jumps.
    """
    problem, symbols = samples.problem, samples.symbols
    if problem.settings.network or problem.settings.loss in ("ritz", "galerkin"):
        return
    turns = len({*axes, *outlines}) > 1 or any(outline[0] != "halfspace" for outline in outlines)
    crossed = (side for side in sides(samples, problem.of_kind("condition")) if side.axis not in axes)
    if turns or any(_essential(symbols, side.conditions) in ((0, 1) if outlines else (0,)) for side in crossed):
        how = "turns or crosses another" if turns else "meets a free edge"
        message = f"no condition on the twisting moment can be derived where a step in the stiffness {how}"
        raise error(None, message, "make the change gradual, with `tanh`, or use `train loss = ritz`")


def _essential(symbols: Symbols, side: Sequence[Term]) -> int | None:
    """How many of an edge's m conditions are of order below m. None if one holds the value, or none is a shear."""
    own = orders(symbols, side)
    return None if len(own) < 2 or own[0] == 0 or own[-1] < 3 else sum(order < len(own) for order in own)


def _needed(symbols: Symbols, corner: Corner) -> int:
    """One for each derivative of order up to m - 2 that neither edge holds."""
    first, second = (_essential(symbols, side) for side in corner.sides)
    if first is None or second is None:
        return 0
    square = math.isclose(corner.angle, math.pi / 2, rel_tol=BESIDE)
    # An edge that holds the slope has no twisting moment, and at a right angle the other edge then has none either.
    free = len(corner.sides[0]) - 1 - (first + second if square else min(first, second))
    return max(free, 0) * (free + 1) // 2


def _is_at(samples: Samples, term: Term, corner: Corner) -> bool:
    own, ranges = samples.symbols.by_axis(term.where.fixed), samples.problem.coordinates
    return own.keys() == corner.place.keys() and all(
        abs(own[axis] - at) <= BESIDE * (ranges[axis].hi - ranges[axis].lo) for axis, at in corner.place.items()
    )


def _twist(name: str, axes: Sequence[str], corner: Corner) -> str:
    """The jump in an isotropic plate's twisting moment, but for a factor: that of `w_nt` between the two edges."""
    (c, s), (d, t), (x, y) = *corner.normals, axes
    mixed, pure = c * c - s * s - d * d + t * t, d * t - c * s
    if abs(pure) <= BESIDE * abs(mixed):
        return f"{name}_{x}{y}"
    ratio = round(mixed / pure, 10)
    return f"{name}_{x}{x} - {name}_{y}{y}" + f" {'+-'[bool(ratio < 0)]} {abs(ratio):.10g}*{name}_{x}{y}" * bool(ratio)
