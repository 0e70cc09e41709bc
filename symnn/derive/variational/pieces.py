"""Splits the boundary of space into pieces, each with one set of conditions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy as sp
from sympy import Basic, Expr

from symnn.derive.trial.traces import axis_across, pinned, traces_in
from symnn.diagnostics import error
from symnn.geometry import is_meshed
from symnn.model.core.calculus import free_axes
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import exact
from symnn.model.regions.outline_parts import Part, outline_parts
from symnn.model.regions.point_sets import space_shape
from symnn.program import ShapeData


class Side(NamedTuple):
    where: Region
    normal: dict[int, Expr]


@dataclass(frozen=True)
class Piece:
    """A face of a box or part of one, two faces that a condition ties together, or part of an outline."""

    name: str
    sides: tuple[Side, ...]
    conditions: tuple[Term, ...]
    axis: int | None = None  # across which the faces lie; None on an outline
    points: np.ndarray | None = None  # samples of an outline


def pieces(problem: Problem, terms: list[Term]) -> list[Piece]:
    """The whole boundary, with those of the terms that hold on each piece."""
    if problem.shape is not None:
        return list(_outline_pieces(problem, [term for term in terms if term.where.boundary]))
    across = {term: axis_across(problem.symbols, term) for term in terms}
    return [
        piece
        for axis in problem.symbols.space
        if not problem.coordinates[axis].periodic
        for piece in _face_pieces(problem, axis, [term for term in terms if across[term] == axis])
    ]


def _face_pieces(problem: Problem, axis: int, terms: list[Term]) -> Iterator[Piece]:
    symbols, coordinate = problem.symbols, problem.coordinates[axis]
    ends = [symbols.number(end) for end in symbols.bounds[axis]]
    places = {term: {each.place for each in traces_in(symbols, pinned(symbols, term), axis).values()} for term in terms}
    sides = [
        Side(Region(((axis, end),)), {axis: sp.Integer(2 * top - 1)}) for top, end in enumerate(symbols.bounds[axis])
    ]
    if any(place == set(ends) for place in places.values()):
        both = tuple(term for term in terms if places[term] <= set(ends))
        if tested := [term for term in both if term.where.test is not None]:
            raise error(tested[0].span, "this holds on part of a face that another condition ties to the opposite one")
        yield Piece(f"the ends of {coordinate.name}", tuple(sides), both, axis)
        return
    box = space_shape(problem.coordinates, None)
    for end, side in zip(ends, sides, strict=True):
        here = [term for term in terms if places[term] == {end}]
        name = f"{coordinate.name} = {end:g}"
        if all(term.where.test is None for term in here):
            yield Piece(name, (side,), tuple(here), axis)
            continue
        column, outward = symbols.space.index(axis), float(side.normal[axis])
        for test, held, parts in _patterns(problem, box, here):
            if any((part.normals[:, column] * outward > 0.5).any() for part in parts):
                yield Piece(f"part of {name}", (side._replace(where=side.where._replace(test=test)),), held, axis)


def _outline_pieces(problem: Problem, terms: list[Term]) -> Iterator[Piece]:
    symbols = problem.symbols
    assert problem.shape is not None
    for test, held, parts in _patterns(problem, problem.shape, terms):
        normals = np.concatenate([part.normals for part in parts])
        normal = {axis: symbols.normal(axis) for axis in symbols.space}
        if (normals == normals[0].round()).all():  # so that `u_x = 0` on a flat part is seen to give the flux
            normal = dict(zip(symbols.space, map(exact, normals[0]), strict=True))
        points = np.concatenate([part.points for part in parts])
        on_axis = any(each.power and not points[:, axis].any() for axis, each in enumerate(problem.coordinates))
        if on_axis and not held and is_meshed(problem.shape):  # it has no area, and the tiles cannot take over
            continue
        yield Piece(parts[0].place, (Side(Region(boundary=True, test=test), normal),), held, points=points)


def _patterns(
    problem: Problem, shape: ShapeData, terms: list[Term]
) -> Iterator[tuple[Basic | None, tuple[Term, ...], list[Part]]]:
    """For each set of the terms that hold together somewhere: the test for that place, the terms, and its parts."""
    symbols = problem.symbols
    tests = list(dict.fromkeys(term.where.test for term in terms if term.where.test is not None))
    for term in terms:
        if term.where.test is not None and not free_axes(symbols, term.where.test) <= set(symbols.space):
            message = "this holds for only part of the time"
            raise error(term.span, message, "use `train loss = residual, boundary = penalty`")
    space = symbols.space_coordinates
    groups: dict[frozenset[int], list[Part]] = {}
    for part in outline_parts(shape, space, [symbols.numeric(test) for test in tests]):
        groups.setdefault(part.selected, []).append(part)
    for selected, parts in groups.items():
        chosen = [test if index in selected else sp.Not(test, evaluate=False) for index, test in enumerate(tests)]
        held = tuple(term for term in terms if term.where.test is None or tests.index(term.where.test) in selected)
        yield sp.And(*chosen, evaluate=False) if len(groups) > 1 else None, held, parts
