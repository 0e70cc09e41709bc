"""The velocity field on a shape. Each surface g(x, p) = 0 asks that  V . grad g = -dg/dp  on it.

A polynomial of low degree often meets them all. Where flat faces across the axes move, as a heat sink's do, steps along
each axis may. Otherwise each circle, ellipse or sphere that has room carries its own affine motion, which fades out
across a collar, and a polynomial is fitted to the other surfaces.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import sympy as sp
from sympy import Expr, S, Symbol

from symnn.derive.sensitivity.survey import MET, Surface, Survey
from symnn.derive.sensitivity.variation import unsupported
from symnn.derive.sensitivity.velocity import Features, Knot, Velocity, smooth_step, through
from symnn.derive.singularities.locator import Locator
from symnn.geometry.factors import centred
from symnn.model.core.problem import Problem
from symnn.model.core.symbols import exact
from symnn.model.core.trees import call, piecewise
from symnn.model.regions.thresholds import linear_root
from symnn.program import ShapeData

LOW_DEGREE = 3  # up to which one polynomial is cheaper to solve with than collars
HIGHEST_DEGREE = 8
CALM = 30  # times the largest speed: a field beyond it would cost digits, as the tangent is a difference of its terms
MARGIN = 0.05  # of a surface's extent: by which its samples may fall short of it
WIDEST, THINNEST = 2.0, 1.02  # a collar's outer radius over its surface's

Field = list[Expr]


def surface_velocity(problem: Problem, found: Features, name: str) -> Velocity:
    """Its components along space."""
    survey = Survey(problem, name)
    surfaces = [each for each in survey.surfaces(found) if len(each.points)]
    fitter = _Fitter(survey, surfaces)
    if not fitter.speed:
        return Velocity((S.Zero,) * len(survey.space), {})
    if any(0 < len(set(each.axes) & set(problem.symbols.space)) < len(survey.space) for each in problem.unknowns):
        raise unsupported(name, "it moves a shape, and an unknown depends on only some of its coordinates")
    periodic = any(coordinate.periodic for coordinate in problem.coordinates[: len(survey.space)])
    if (whole := fitter.polynomial(surfaces, 1 if periodic else LOW_DEGREE, CALM)) is not None:
        return Velocity(tuple(fitter.written(whole)), {})
    if stepped := fitter.stepped():
        return stepped
    collars = [collar for each in surfaces if (collar := fitter.collar(each, closed=periodic))]
    rest = [each for each in surfaces if all(each is not collar.surface for collar in collars)]
    if (base := fitter.polynomial(rest, 1 if periodic else HIGHEST_DEGREE, CALM**3)) is None:
        why = "no smooth motion of space was found that carries all the edges and corners along"
        raise unsupported(name, why, "solve at two nearby values with `symnn sweep`")
    field, outlines = fitter.written(base), []
    order = max(1, *(unknown.orders[axis] for unknown in problem.unknowns for axis in problem.symbols.space))
    for collar in (each for each in collars if not fitter.meets(base, each.surface).all()):
        field = collar.blended(field, fitter.written(collar.motion), survey.space, order)
        outlines += collar.outlines()
    return Velocity(tuple(field), {}, tuple(outlines))


@dataclass(frozen=True)
class _Polynomial:
    powers: np.ndarray  # terms by axes
    coefficients: np.ndarray  # axes by terms
    centre: np.ndarray
    half: np.ndarray

    def terms(self, points: np.ndarray) -> np.ndarray:
        return (((points - self.centre) / self.half)[:, None] ** self.powers).prod(2)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.terms(points) @ self.coefficients.T


@dataclass(frozen=True)
class _Collar:
    """Its surface is (x - centre) . form (x - centre) = 1, and it reaches from `inner` to `outer` in that measure."""

    surface: Surface
    motion: _Polynomial
    centre: np.ndarray
    form: np.ndarray
    inner: float  # 0 if all that is inside moves with the surface
    outer: float

    def outlines(self) -> list[ShapeData]:
        form, centre = tuple(map(tuple, self.form.tolist())), tuple(self.centre.tolist())
        return [("quadric", form, (0.0,) * len(centre), -end, centre) for end in (self.inner, self.outer) if end]

    def blended(self, field: Field, motion: Field, space: Sequence[Symbol], order: int) -> Field:
        offsets = [x - exact(middle) for x, middle in zip(space, self.centre, strict=True)]
        pairs = product(range(len(space)), repeat=2)
        measure = sp.Add(*(exact(self.form[i, j]) * offsets[i] * offsets[j] for i, j in pairs))

        def mixed(own: Expr, other: Expr, end: float) -> Expr:
            return other + smooth_step((measure - exact(end)) / (1 - exact(end)), order) * (own - other)

        def component(own: Expr, other: Expr) -> Expr:
            core = [(other, self.inner), (mixed(own, other, self.inner), 1)] if self.inner else [(own, 1)]
            branches = [*core, (mixed(own, other, self.outer), self.outer)]
            return piecewise(*((value, call(sp.Lt, measure, exact(end))) for value, end in branches), (other, S.true))

        return list(map(component, motion, field))


class _Fitter:
    def __init__(self, survey: Survey, surfaces: Sequence[Surface]) -> None:
        self.survey, self.surfaces = survey, surfaces
        self.speed = max((float(abs(each.speeds).max()) for each in surfaces), default=0.0)

    def meets(self, field: _Polynomial, surface: Surface) -> np.ndarray:
        return abs((field(surface.points) * surface.normals).sum(1) - surface.speeds) <= MET * self.speed

    def polynomial(
        self, surfaces: Sequence[Surface], highest: int, calm: float, box: tuple[np.ndarray, np.ndarray] | None = None
    ) -> _Polynomial | None:
        """That of the lowest degree which meets the surfaces, with the smallest coefficients."""
        lo, hi = box or (self.survey.lo, self.survey.hi)
        columns = zip(*((each.points, each.normals, each.speeds) for each in surfaces), strict=True)
        points, normals, speeds = map(np.concatenate, columns) if surfaces else (lo[None], 0 * lo[None], np.zeros(1))
        for degree in range(highest + 1):
            powers = np.array([each for each in product(range(degree + 1), repeat=len(lo)) if sum(each) <= degree])
            field = _Polynomial(powers, np.zeros(0), _rounded((lo + hi) / 2), _rounded((hi - lo) / 2))
            rows = (normals[:, :, None] * field.terms(points)[:, None]).reshape(len(points), -1)
            fitted = np.linalg.lstsq(rows[::2], speeds[::2], rcond=1e-11)[0]  # the other half checks it
            fitted = _rounded(fitted * (abs(fitted) > 0.1 * MET * self.speed))
            field = replace(field, coefficients=fitted.reshape(len(lo), -1))
            if abs(fitted).max() <= calm * self.speed and all(self.meets(field, each).all() for each in surfaces):
                return field
        return None

    def stepped(self) -> Velocity | None:
        """Each component from its own coordinate alone. Across any other surface it is constant."""
        survey, problem = self.survey, self.survey.problem
        knots: list[dict[float, Knot]] = [{} for _ in survey.space]
        for each in self.surfaces:
            axes = np.flatnonzero(abs(each.normals).max(0) > MET).tolist()
            axis = axes[0]
            if len(axes) == 1 and (place := linear_root(survey.symbols, each.level, survey.space[axis])) is not None:
                knots[axis][survey.symbols.number(place)] = Knot(place, survey.symbols.rate(place, survey.name))
            elif (rigid := self.polynomial([each], 0, np.inf)) is None:
                return None
            else:
                room = MARGIN * np.ptp(each.points, axis=0) + survey.step
                for axis in axes:
                    for end in (each.points[:, axis].min() - room[axis], each.points[:, axis].max() + room[axis]):
                        if survey.lo[axis] + room[axis] < (end := float(f"{end:.6g}")) < survey.hi[axis] - room[axis]:
                            knots[axis][end] = Knot(exact(end), exact(rigid.coefficients[axis, 0]))
        field, places = [], {}
        for axis, own in enumerate(knots):
            ordered = [own[place] for place in sorted(own)] or [Knot(S.Zero, S.Zero)]
            first, last = (
                Knot(exact(end[axis]), knot.speed) for end, knot in ((survey.lo, ordered[0]), (survey.hi, ordered[-1]))
            )
            before, after = min(own, default=np.inf) - survey.lo[axis], survey.hi[axis] - max(own, default=-np.inf)
            ordered = [first] * bool(before > survey.step) + ordered * bool(own) + [last] * bool(after > survey.step)
            component, places[axis] = through(problem, axis, ordered, survey.name)
            field.append(component)
        return Velocity(tuple(field), places) if survey.meets(field, self.surfaces, MET * self.speed) else None

    def collar(self, surface: Surface, closed: bool) -> _Collar | None:
        """It reaches nearly half way to the first surface that its motion does not suit, or if `closed`, to any."""
        locator = Locator(self.survey.problem)
        locator.add(call(sp.Lt, surface.level, S.Zero))
        if [outline[0] for outline in locator.outlines] != ["quadric"]:
            return None
        quadric = centred(*locator.outlines[0][1:])
        form, centre = np.array(quadric.square) / -quadric.constant, np.array(quadric.origin)
        if any(quadric.linear) or np.linalg.eigvalsh(form)[0] <= 0:
            return None
        half = np.sqrt(np.diag(np.linalg.inv(form)))
        others = [each for each in self.surfaces if each is not surface]
        if (motion := self.polynomial([surface], 1, np.inf, (centre - half, centre + half))) is None:
            return None
        offsets = (
            np.concatenate(
                [each.points[closed | ~self.meets(motion, each)] for each in others] or [np.zeros((0, len(half)))]
            )
            - centre
        )
        radii = np.sqrt(((offsets @ form) * offsets).sum(1))
        outer = min(1 + 0.45 * (radii[radii >= 1].min(initial=np.inf) - 1), WIDEST)
        inner = 1 - 0.45 * (1 - radii[radii < 1].max()) if (radii < 1).any() else 0.0
        if outer < THINNEST or inner > 1 / THINNEST:
            return None
        return _Collar(surface, motion, _rounded(centre), _rounded(form), round(inner**2, 3), round(outer**2, 3))

    def written(self, field: _Polynomial) -> Field:
        scaled = [
            (x - exact(c)) / exact(h) for x, c, h in zip(self.survey.space, field.centre, field.half, strict=True)
        ]
        terms = [sp.Mul(*(s ** int(power) for s, power in zip(scaled, each, strict=True))) for each in field.powers]
        return [sp.Add(*(exact(c) * term for c, term in zip(row, terms, strict=True))) for row in field.coefficients]


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """So that what is 1/2 but for round-off reads so."""
    return np.array([float(f"{number:.14g}") for number in numbers.ravel()]).reshape(numbers.shape)
