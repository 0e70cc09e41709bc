"""The boundary in parts, each with the conditions that hold on all of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp
from sympy import Basic

from symnn.derive.algebra.identities import Point, Samples
from symnn.model.core.problem import Problem, Term
from symnn.model.regions.point_sets import end_of, moments, on_plane, settled, space_shape

SPOTS = 8
CORNER = 1e-8  # of the domain: some times the widest slack that a test is given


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
        return list(_parts(samples, [term for term in local if term.where.boundary], _not_periodic(problem)))
    found = []
    for axis in (axis for axis in symbols.space if not problem.coordinates[axis].periodic):
        coordinate, across = problem.coordinates[axis], [term for term in local if plane_axis(term) == axis]
        for end, place in zip((-1, 1), symbols.bounds[axis], strict=True):
            own = [term for term in across if end_of(symbols, axis, term.where.fixed[0][1]) == end]
            where = f"{coordinate.name} = {symbols.number(place):g}"
            if any(term.where.test is not None for term in own):
                parts = _parts(samples, own, on_plane(symbols, coordinate, axis, place))
                found += [Side(part.name, part.conditions, part.spots, axis, end) for part in parts]
                continue
            normal = [end * (each == axis) for each in symbols.space]
            there = {symbols.coordinates[axis]: symbols.value(place)}
            spots = [(point | there, normal) for point in samples.places(SPOTS)]
            noun = {1: "end", 2: "edge"}.get(len(symbols.space), "face")
            found.append(Side(f"the {noun} {where}", tuple(own), tuple(spots), axis, end, f"on {where}"))
    return found


def _not_periodic(problem: Problem) -> Basic:
    """A region may reach the ends of a periodic box."""
    symbols = problem.symbols
    ends = [(axis, end) for axis in symbols.space if problem.coordinates[axis].periodic for end in symbols.bounds[axis]]
    return sp.Not(sp.Or(*(on_plane(symbols, problem.coordinates[axis], axis, end) for axis, end in ends)))


def _is_slack(samples: Samples, points: Any, normals: Any) -> bool:
    """Whether a part of a region's outline hugs a corner. Tests have the slack of the whole domain, which is larger."""
    import numpy as np

    problem, dim = samples.problem, points.shape[1]
    if dim == 1 or problem.shape is None or not any(each.region for each in problem.unknowns):
        return False
    reach = CORNER * max(each.hi - each.lo for each in problem.coordinates[:dim])
    along = np.concatenate([np.eye(dim), -np.eye(dim)])[:, None]
    moved = points + reach * (along - (along * normals).sum(2, keepdims=True) * normals)
    inner, outer = (samples.shape.contains(moved + side * reach / 100 * normals) for side in (-1, 1))
    return bool((~inner | outer).any(0).all())


def _parts(samples: Samples, conditions: Sequence[Term], within: Basic) -> Iterator[Side]:
    from symnn.model.regions.outline_parts import outline_parts

    problem, symbols = samples.problem, samples.symbols
    space = symbols.space_coordinates
    tests = [*(sp.true if term.where.test is None else term.where.test for term in conditions), within]
    for moment in moments(symbols, problem.coordinates, sp.Tuple(*tests)):
        now = [symbols.numeric(settled(symbols, test, moment)) for test in tests]
        when = {symbol: symbols.number(value) for symbol, value in moment.items()}
        for part in outline_parts(space_shape(problem.coordinates, problem.shape), space, now):
            if len(conditions) in part.selected and not _is_slack(samples, part.points, part.normals):
                rows = sorted({round((len(part.points) - 1) * (step + 0.5) / SPOTS) for step in range(SPOTS)})
                places = (dict(zip(space, place, strict=True)) | when for place in part.points[rows].tolist())
                points = (point | place for point, place in zip(samples.places(SPOTS), places, strict=False))
                spots = tuple(zip(points, part.normals[rows].tolist(), strict=True))
                name = part.place + "".join(f" at {symbol} = {value:.3g}" for symbol, value in when.items())
                yield Side(name, tuple(term for index, term in enumerate(conditions) if index in part.selected), spots)
