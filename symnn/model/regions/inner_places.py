"""Places inside the domain that a condition can be `on`: planes across an axis, and the outlines of shapes.

Such a `Region` fixes one coordinate or is `within` a shape. Its normal points along the axis, or out of the shape.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from sympy import Basic, S

from symnn.geometry import build, sample_outline
from symnn.model.core.calculus import resolve
from symnn.model.core.context import BOUNDARY, NEAR, Context
from symnn.model.core.probes import Region
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import substitute
from symnn.model.regions.outline import outline_test
from symnn.model.regions.point_sets import equalities, moments, settled, space_shape, with_slack
from symnn.model.regions.selections import selections
from symnn.program import Coordinate, ShapeData

SPOTS = 2000  # so that a part of a five-hundredth of an interface is seldom missed


class Spots(NamedTuple):
    """Sample points of an inner place, with the normal and a point on either side."""

    points: Any
    normals: Any
    before: Any
    beyond: Any

    def take(self, rows: Any) -> Spots:
        return Spots(*(each[rows] for each in self))


def inner_region(context: Context, test: Basic) -> Region | None:
    """The place that one alternative of a test selects inside the domain, if any."""
    symbols = context.symbols
    test = substitute(resolve(symbols, test), {BOUNDARY: S.false})
    parts = test.args if isinstance(test, sp.And) else (test,)
    if symbols.variables(test) - {*context.outlines, *symbols.coordinates} or not 0 < len(symbols.space) <= 3:
        return None
    fixed = equalities(context, test)[0]
    if shapes := sorted((part for part in parts if part in context.outlines), key=list(context.outlines).index):
        region, rest = Region(within=context.outlines[shapes[0]].data), substitute(test, {shapes[0]: S.true})
    elif len(fixed) == 1 and (axis := min(fixed)) in symbols.space:
        region = Region(tuple(fixed.items()))
        rest = sp.And(*(part for part in parts if not equalities(context, part)[0]))
        rest = settled(symbols, rest, {symbols.coordinates[axis]: fixed[axis]})
    else:
        return None
    others = {name: on_outline(symbols, context.coordinates, each.data) for name, each in context.outlines.items()}
    rest = substitute(with_slack(context, rest), others)
    region = region._replace(test=None if rest == S.true else rest)
    return region if rest != S.false and len(spots(symbols, context.coordinates, context.shape, region)[0]) else None


def on_outline(symbols: Symbols, coordinates: Sequence[Coordinate], shape: ShapeData) -> Basic:
    return outline_test(shape, symbols.space_coordinates, space_shape(coordinates, None))


def spots(symbols: Symbols, coordinates: Sequence[Coordinate], shape: ShapeData | None, region: Region) -> Spots:
    """Those with the domain on both sides, at which the region's test holds at some time."""
    domain, rng = build(space_shape(coordinates, shape)), np.random.default_rng(0)
    lo, hi = domain.bounds()
    if region.fixed:
        ((axis, place),) = region.fixed
        points = rng.uniform(lo, hi, (SPOTS if len(lo) > 1 else 1, len(lo)))
        points[:, axis], normals = symbols.number(place), np.tile(np.eye(len(lo))[axis], (len(points), 1))
    else:
        # A shape may be far larger than the domain, or have no end.
        around = ("box", tuple(lo - (hi - lo) / 8), tuple(hi + (hi - lo) / 8))
        points, _, normals = sample_outline(build(("intersection", region.within, around)), SPOTS, rng)
    step = NEAR * np.maximum(hi - lo, 1e-3 * np.abs([lo, hi]).max(0)) * normals
    found = Spots(points, normals, points - step, points + step)
    found = found.take(domain.contains(found.before) & domain.contains(found.beyond))
    return found.take(passes(symbols, coordinates, region.test, found.points))


def passes(symbols: Symbols, coordinates: Sequence[Coordinate], test: Basic | None, points: Any) -> Any:
    """At which points of space a test holds at some time."""
    if test is None or not len(points):
        return np.ones(len(points), dtype=bool)
    tests = [symbols.numeric(settled(symbols, test, moment)) for moment in moments(symbols, coordinates, test)]
    return selections(tests, dict(zip(symbols.space_coordinates, points.T, strict=True)), len(points)).any(1)
