"""Trial functions on any outline: it is cut into patches, each on one surface, with a distance function for each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy as sp
from sympy import Basic, Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.trial.distances import (
    TINY,
    blended,
    corner_factor,
    edge_distance,
    product,
    r_function,
    rounded,
    squared_distance,
    trimmed,
)
from symnn.derive.trial.shape import ON_SURFACE, Outline
from symnn.derive.trial.traces import given_value
from symnn.derive.variational.pieces import Piece
from symnn.diagnostics import error
from symnn.geometry.edges import Edge, Section
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import exact
from symnn.model.core.trees import partial, postorder, substitute
from symnn.model.regions.selections import evaluated
from symnn.model.regions.thresholds import gap

MOST_FACTORS = 8  # a product of more distances is nearly zero over most of the domain, so they are blended instead
MOST_PATCHES = 64  # each costs about a tenth of a second to compile
STRAIGHT = 1e-6  # radians within which a corner's angle is pi
INWARD = math.pi - STRAIGHT  # from this angle on, an edge's distance must end at the corner
OBTUSE = 0.56 * math.pi  # at a wider corner a solution is far from the product of the edges' distances
EDGE_POINTS = 64
MEETING = 0.05  # of the domain's size: two patches meet if their sample points come this near


class Patch(NamedTuple):
    """A part of one surface. `edge` is its index among those of the section, if it is an edge that ends inside."""

    number: int
    distance: Expr
    points: np.ndarray
    piece: Piece
    ends: Expr | None = None  # if its distance grows from its ends as a root: about the squared distance from them
    edge: int | None = None


class Given(NamedTuple):
    """A value on the outline, and the order of the factor's zero there, which is 2 beside a slope."""

    value: Expr
    power: int


class Patchwork(Outline):
    def __init__(self, problem: Problem, samples: Samples, terms: list[Term]) -> None:
        super().__init__(problem, samples, terms)
        self.size = rounded(float(f"{np.ptp(self.closure, axis=0).max():.1g}"))

    def lift_and_factor(self, unknown: int) -> tuple[Expr, Expr] | None:
        groups: dict[Given, list[Piece]] = {}
        for piece in self.pieces:
            if given := self._given(piece, unknown):
                groups.setdefault(given, []).append(piece)
        if not groups:
            return None
        free = [piece for piece in self.pieces if not self._given(piece, unknown)]
        patches = [(given, patch) for given, pieces in groups.items() for patch in self._patches(pieces)]
        if len(patches) > MOST_PATCHES:
            message = f"this holds on {len(patches)} edges or faces, and {MOST_PATCHES} is the most"
            raise error(patches[0][1].piece.conditions[0].span, message)
        for _, patch in patches:
            self._check_positive(patch, free)
        for value in (given.value for given in groups):
            if all(self._agree_at(value, given.value, patch.points) for given, patch in patches):
                patches = [(given._replace(value=value), patch) for given, patch in patches]
                break
        obtuse = self.section and any(OBTUSE < edge.angle < INWARD for edge in self.section.edges)
        chains = self._chains(patches)
        if len({value for value, _ in chains}) == 1 and len(chains) <= MOST_FACTORS and not obtuse:
            return chains[0][0], self.scaled(product([distance for _, distance in chains]))
        lift, factor = blended(chains)
        return lift, self.scaled(factor)

    def conditioned(self) -> list[Patch]:
        """The patches of each piece that has a condition."""
        return [each for piece in self.pieces if piece.conditions for each in self._patches([piece])]

    def meet(self, patch: Patch, other: Patch) -> bool:
        return bool(np.linalg.norm(patch.points[:, None] - other.points, axis=2).min() < MEETING * float(self.size))

    def _patches(self, pieces: Sequence[Piece]) -> Iterator[Patch]:
        """Those that make up some pieces together."""
        test = sp.Or(*(S.true if (own := piece.sides[0].where.test) is None else own for piece in pieces))
        test = self.symbols.numeric(test)
        surfaces = {number: piece for piece in pieces for number in self._surfaces(piece)}
        for number, piece in surfaces.items():
            if number in self._ending:
                yield from self._edges(number, test, piece)
                continue
            if self._cuts(number):
                message = f"the outline turns inwards at {piece.name}, and the solid is no prism"
                raise error(piece.conditions[0].span, message)
            points = self._inner_points(number)
            held = self._values(test, points).astype(bool)
            if held.all():
                yield Patch(number, self.whole(number), points, piece)
                continue
            height, trim = self._trim(number, test, points)
            ends = (height**2 + trim**2) / self.size**2
            yield Patch(number, self.scaled(trimmed(height, trim)), points[held], piece, ends)

    def height(self, patch: Patch) -> tuple[Expr, list[Expr]]:
        """A smooth function that is the distance into the domain near a patch, and its gradient on the patch."""
        surface, space = self.shape.surfaces[patch.number], self.symbols.space_coordinates
        level, point = self._polynomial(patch.number), patch.points[len(patch.points) // 2]
        steps = np.linalg.norm(surface.gradients(patch.points), axis=1)
        slope = np.array([float(self._values(partial(level, each), point[None])[0]) for each in space])
        length = float(np.linalg.norm(slope))
        level *= 1 if self.shape.contains(point + 1e3 * self.slack * slope / length) else -1
        slopes = [partial(level, each) for each in space]
        enclosing = np.abs(self._values(level, self.closure)).max() <= length * float(self.size)
        if surface.square is None or (enclosing and np.ptp(steps) < ON_SURFACE * steps.max()):
            scale = 1 / rounded(length)
        else:
            scale = 1 / sp.sqrt(sp.Add(*(each**2 for each in slopes)) + (level / self.size) ** 2)
        return scale * level, [scale * each for each in slopes]

    def _given(self, piece: Piece, unknown: int) -> Given | None:
        own = [term for term in piece.conditions if self.symbols.unknowns_in(term.expr) == {unknown}]
        values = [given[1] for term in own if (given := given_value(self.samples, term))]
        flat = any(self._gives_slope(term) and self._is_flat(term, values[0]) for term in own) if values else False
        return Given(values[0], 1 + flat) if values else None

    def _is_flat(self, slope: Term, value: Expr) -> bool:
        """Whether a constant value's slope is given as zero, so that a double zero of the factor meets both."""
        rest = substitute(slope.expr, dict.fromkeys(self.symbols.jets_in(slope.expr), S.Zero))
        return rest == 0 and self.symbols.is_constant(value)

    @cached_property
    def section(self) -> Section | None:
        return Section.of(self.shape)

    @cached_property
    def _ending(self) -> set[int]:
        """The surfaces that go on into the domain, or along another part of the outline, past the end of an edge."""
        edges = self.section.edges if self.section else []
        inward = [edge for edge in edges if edge.angle > INWARD]
        ending = {each.number for edge in inward for each in (edge, edges[edge.following])}
        return ending | {edge.number for edge in edges if self._cuts(edge.number)}

    def _edges(self, number: int, test: Basic, piece: Piece) -> Iterator[Patch]:
        """At a corner that turns outwards an edge is drawn on past its end, so that its distance is smooth there."""
        section = self.section
        assert section
        before = {edge.following: edge for edge in section.edges}
        for index, edge in enumerate(section.edges):
            if edge.number != number or not self._values(test, section.placed(np.array([edge.middle])))[0]:
                continue
            if not section.is_round(edge):
                raise error(piece.conditions[0].span, f"the outline turns inwards on an ellipse, at {piece.name}")
            start = edge.start if before[index].angle > INWARD else section.beyond(edge, -1)
            end = edge.end if edge.angle > INWARD else section.beyond(edge, 1)
            if start is None or end is None:
                raise error(piece.conditions[0].span, f"the outline nearly touches itself at {piece.name}")
            points = section.path(edge, (np.arange(EDGE_POINTS) + 0.5) / EDGE_POINTS)
            distance = edge_distance(self._plane, start, complex(points[EDGE_POINTS // 2]), end)
            ends = squared_distance(self._plane, start) * squared_distance(self._plane, end) / self.size**4
            yield Patch(number, distance, section.placed(points), piece, ends, index)

    def _chains(self, patches: list[tuple[Given, Patch]]) -> list[tuple[Expr, Expr]]:
        """A value and a distance for each patch, or for each chain of edges that end on one another."""
        values = [given.value for given, _ in patches]
        members = {index: [index] for index in range(len(patches))}
        factors = [[patch.distance**given.power] for given, patch in patches]
        own = {patch.edge: index for index, (_, patch) in enumerate(patches) if patch.edge is not None}
        for index, edge in enumerate(self.section.edges if self.section and own else ()):
            if edge.angle < INWARD or not (held := [own[each] for each in (index, edge.following) if each in own]):
                continue
            (given, patch), (other, following) = patches[held[0]], patches[held[-1]]
            if abs(edge.angle - math.pi) > STRAIGHT:
                factors[held[0]].append(
                    self._corner(edge, (index in own, edge.following in own), patch.piece) ** given.power
                )
                if given.value != other.value and given.power == other.power == 1:
                    values[held[0]] += self._tilt(edge, patch, other.value - given.value, arriving=True)
                    values[held[1]] += self._tilt(edge, following, given.value - other.value, arriving=False)
            first, last = (next(key for key in members if each in members[key]) for each in (held[0], held[-1]))
            members[first] += members.pop(last) if last != first else []
        return [
            (
                blended([(values[each], patches[each][1].distance ** 2) for each in chain])[0],
                self.scaled(product([factor for each in chain for factor in factors[each]])),
            )
            for chain in members.values()
        ]

    def _tilt(self, edge: Edge, patch: Patch, excess: Expr, arriving: bool) -> Expr:
        """Zero on a patch. It gives the patch's formula the other's slope at the corner, so their blend is smooth."""
        assert self.section
        following, height = self.section.edges[edge.following], self.height(patch)[0]
        way = np.exp(1j * (following.heading + (0 if arriving else edge.angle)))
        corner = dict(zip(self._plane, (rounded(edge.end.real), rounded(edge.end.imag)), strict=True))
        rise, run = (
            substitute(
                sum(
                    exact(round(part, 12)) * partial(each, x)
                    for part, x in zip((way.real, way.imag), corner, strict=True)
                ),
                corner,
            )
            for each in (excess, height)
        )
        near, far = (
            squared_distance(self._plane, end) for end in (edge.end, edge.start if arriving else following.end)
        )
        return rise / run * height * far / (near + far)

    def _corner(self, edge: Edge, held: tuple[bool, bool], piece: Piece) -> Expr:
        assert self.section
        behind = self.section.behind(edge.end, self.section.edges[edge.following].heading + edge.angle / 2 + math.pi)
        if behind is None:
            raise error(piece.conditions[0].span, f"the outline nearly touches itself at {piece.name}")
        return corner_factor(self._plane, edge.end, behind, edge.angle, held)

    @property
    def _plane(self) -> tuple[Expr, Expr]:
        assert self.section
        first, second = (self.symbols.coordinates[axis] for axis in self.section.axes)
        return first, second

    def _trim(self, number: int, test: Basic, points: np.ndarray) -> tuple[Expr, Expr]:
        """The distance from a surface, and that along it from where a test stops holding."""
        space = self.symbols.space_coordinates
        height, inward = self.height(Patch(number, S.One, points, self.pieces[0]))
        truths = {node: self._values(node, points) for node in postorder(test) if isinstance(node, sp.Rel)}
        settled = {node: S(bool(truth[0])) for node, truth in truths.items() if truth.all() or not truth.any()}

        def level(node: Basic) -> Expr:
            excess = gap(node) * (1 if isinstance(node, (sp.Gt, sp.Ge)) else -1)
            nearest = points[np.abs(self._values(excess, points)).argmin(), None]
            slope, normal = (
                np.array([self._values(each, nearest)[0] for each in vector])
                for vector in ([partial(excess, each) for each in space], inward)
            )
            across, along = round(float(slope @ normal), 9), float(np.linalg.norm(slope - slope @ normal * normal))
            return (excess - exact(across) * height) / exact(float(f"{along or 1:.9g}"))

        return height, r_function(substitute(test, settled), level)

    def _inner_points(self, number: int) -> np.ndarray:
        """Points of the outline that lie on this surface and no other."""
        points = self.on(number)
        return points[sum(self._on(other, points) for other in self.shape.surfaces) == 1]

    def _check_positive(self, patch: Patch, free: list[Piece]) -> None:
        """A zero anywhere else would hold the solution where the file does not."""
        places = [("the domain", self.closure[len(self.edge) :]), *((piece.name, piece.points) for piece in free)]
        for name, points in places:
            assert points is not None
            if not (self._values(patch.distance, points) > float(TINY)).all():
                raise error(patch.piece.conditions[0].span, f"no factor was found that is zero here but not on {name}")

    def _values(self, expr: Basic, points: np.ndarray) -> np.ndarray:
        known = dict(zip(self.symbols.space_coordinates, points.T, strict=True))
        return np.broadcast_to(evaluated([expr], known)[0], len(points))

    def scaled(self, distance: Expr) -> Expr:
        """At most about 1, so that the network keeps the size of the unknown."""
        return exact(float(f"{1 / self._values(distance, self.closure[len(self.edge) :]).max():.1g}")) * distance
