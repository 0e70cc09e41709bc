"""The velocity field on a shape. Each surface g(x, p) = 0 asks that  V . grad g = -dg/dp  on it.

A polynomial of low degree often meets them all. Otherwise each circle, ellipse or sphere that has room carries its own
affine motion, which fades out across a collar, and a polynomial is fitted to the other surfaces.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
import sympy as sp
from sympy import Expr, S, Symbol

from symnn.derive.sensitivity.variation import no_derivative, unsupported
from symnn.derive.sensitivity.velocity import Features, levels_of, smooth_step
from symnn.derive.singularities.locator import Locator
from symnn.geometry import build
from symnn.geometry.factors import centred
from symnn.geometry.primitives import enclosure
from symnn.model.core.problem import Problem
from symnn.model.core.symbols import exact
from symnn.model.core.tracking import TrackedSymbols, origin, origins
from symnn.model.core.trees import OPAQUE, TABLE, call, partial, piecewise
from symnn.model.regions.shapes import primitives
from symnn.program import ShapeData

SAMPLES = 400  # of a surface: several times the coefficients that a polynomial has on it
NEWTON_STEPS = 12
ASIDE = 1e-7  # of the domain's size: far above the slack of any test, and far below any feature
MET = 1e-12  # of the largest speed: a miss that is round-off
LOW_DEGREE = 3  # up to which one polynomial is cheaper to solve with than collars
HIGHEST_DEGREE = 8
CALM = 30  # times the largest speed: a field beyond it would cost digits, as the tangent is a difference of its terms
WIDEST, THINNEST = 2.0, 1.02  # a collar's outer radius over its surface's

Field = list[Expr]


@dataclass(frozen=True)
class Surface:
    level: Expr
    points: np.ndarray
    normals: np.ndarray
    speeds: np.ndarray  # along the normals

    def only(self, keep: np.ndarray) -> Surface:
        return Surface(self.level, self.points[keep], self.normals[keep], self.speeds[keep])


def surface_velocity(problem: Problem, found: Features, name: str) -> tuple[Field, tuple[ShapeData, ...]]:
    """The components along space, and the outlines of the collars."""
    survey = _Survey(problem, name)
    surfaces = [each for each in survey.surfaces(found) if len(each.points)]
    fitter = _Fitter(survey, surfaces)
    if not fitter.speed:
        return [S.Zero] * len(survey.space), ()
    if any(0 < len(set(each.axes) & set(problem.symbols.space)) < len(survey.space) for each in problem.unknowns):
        raise unsupported(name, "it moves a shape, and an unknown depends on only some of its coordinates")
    periodic = any(coordinate.periodic for coordinate in problem.coordinates[: len(survey.space)])
    if (whole := fitter.polynomial(surfaces, 1 if periodic else LOW_DEGREE, CALM)) is not None:
        return fitter.written(whole), ()
    collars = [collar for each in surfaces if (collar := fitter.collar(each, closed=periodic))]
    rest = [each for each in surfaces if all(each is not collar.surface for collar in collars)]
    if (base := fitter.polynomial(rest, 1 if periodic else HIGHEST_DEGREE, CALM**3)) is None:
        why = "no smooth motion of the plane carries all its edges and corners along"
        raise unsupported(name, why.replace("the plane", "space"), "solve at two nearby values with `symnn sweep`")
    field, outlines = fitter.written(base), []
    order = max(1, *(unknown.orders[axis] for unknown in problem.unknowns for axis in problem.symbols.space))
    for collar in (each for each in collars if not fitter.meets(base, each.surface).all()):
        field = collar.blended(field, fitter.written(collar.motion), survey.space, order)
        outlines += collar.outlines()
    return field, tuple(outlines)


class _Survey:
    """Points on each surface, with their normals and speeds."""

    def __init__(self, problem: Problem, name: str) -> None:
        assert isinstance(problem.symbols, TrackedSymbols)
        self.problem, self.symbols, self.name = problem, problem.symbols, name
        self.space = self.symbols.space_coordinates
        corners = zip(*self.symbols.bounds[: len(self.space)], strict=True)
        self.data = problem.shape or ("box", *(tuple(map(self.symbols.number, each)) for each in corners))
        self.domain, self.rng = build(self.data), np.random.default_rng(0)
        self.lo, self.hi = self.domain.bounds()
        self.step = ASIDE * float((self.hi - self.lo).max())
        self._functions: dict[Expr, object] = {}

    def surfaces(self, found: Features) -> list[Surface]:
        faces, kept = dict[object, tuple[ShapeData, Surface]](), list[Surface]()
        for shape in {(each, origins(each)): each for each in (self.data, *found.shapes)}.values():
            for part in primitives(shape):
                for level, lo, hi in _faces(part, self.space):
                    if (key := (level, part)) not in faces:
                        face = self._on([level], np.maximum(lo, self.lo), np.minimum(hi, self.hi))
                        faces[key] = part, face.only(self._divides(part, face))
                    face = faces[key][1]
                    face = face.only(self._divides(shape, face) & self.domain.contains(face.points, self.step / 2))
                    if not any(each.level == level and len(each.points) >= len(face.points) for each in kept):
                        kept.append(face)
        self._refuse_parting(list(faces.values()))
        for level in self._levels(found.switches):
            jump = self._on([level], self.lo, self.hi)
            kept.append(jump.only(self.domain.contains(jump.points, self.step / 2)))
        walls = [face.level for _, face in faces.values()]
        for level in self._levels(found.tests):
            points = self._on([level], self.lo, self.hi).points
            if not any(self._touches(wall, points).all() for wall in walls):  # else the test only names that wall
                ends = [self._on([level, wall], self.lo, self.hi) for wall in walls]
                kept += [each.only(self._on_outline(each.points)) for each in ends]
        return kept

    def _levels(self, switches: Sequence[sp.Basic]) -> list[Expr]:
        own = [node for node in switches if self.symbols.variables(node) <= set(self.space)]
        levels = list(dict.fromkeys(level for node in own for level in levels_of(self.problem, node, self.name)))
        if any(level.has(TABLE, OPAQUE) for level in levels):
            raise unsupported(self.name, "it moves a shape on which a test reads a table")
        return levels

    def _read(self, level: Expr, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A level's values, gradients and derivatives by the parameter."""
        if level not in self._functions:
            wanted = level, self.symbols.rate(level, self.name), *(partial(level, x) for x in self.space)
            numeric = [self.symbols.numeric(each) for each in wanted]
            self._functions[level] = sp.lambdify(self.space, numeric, [np], dummify=True, docstring_limit=0)
        with np.errstate(all="ignore"):
            value, rate, *slopes = (np.broadcast_to(each, len(points)) for each in self._functions[level](*points.T))  # type: ignore[operator]
        return value.astype(float), np.stack(slopes, 1).astype(float), rate.astype(float)

    def _on(self, levels: Sequence[Expr], lo: np.ndarray, hi: np.ndarray) -> Surface:
        """Random points of a box, moved by Newton's method to where all the levels are zero. The first gives speeds."""
        points = lo + (hi - lo) * self.rng.uniform(size=(SAMPLES * (lo <= hi + self.step).all(), len(lo)))
        for _ in range(NEWTON_STEPS):
            values, slopes, _ = zip(*(self._read(level, points) for level in levels), strict=True)
            rows, misses = np.nan_to_num(np.stack(slopes, 1), posinf=0, neginf=0), np.stack(values, 1)[..., None]
            inverse = (
                np.linalg.pinv(rows) if len(levels) > 1 else rows.mT / (rows**2).sum((1, 2), keepdims=True).clip(1e-300)
            )
            step = np.nan_to_num(inverse @ misses)[..., 0]
            points = points - step
            if (abs(step) <= MET * self.step / ASIDE).all():
                break
        points = points[np.all([self._touches(level, points, 1e-7) for level in levels], 0)]
        _, slope, rate = self._read(levels[0], points)
        size = np.linalg.norm(slope, axis=1)
        return Surface(levels[0], points, slope / size[:, None], -rate / size)

    def _touches(self, level: Expr, points: np.ndarray, steps: float = 1.0) -> np.ndarray:
        value, slope, _ = self._read(level, points)
        return abs(value) < steps * self.step * np.linalg.norm(slope, axis=1)

    def _divides(self, shape: ShapeData, surface: Surface) -> np.ndarray:
        built, aside = build(shape), self.step * surface.normals
        return built.contains(surface.points + aside) != built.contains(surface.points - aside)

    def _on_outline(self, points: np.ndarray) -> np.ndarray:
        return self.domain.contains(points, self.step) & ~self.domain.contains(points, -self.step)

    def _refuse_parting(self, faces: Sequence[tuple[ShapeData, Surface]]) -> None:
        """Faces that lie on each other must move together, or a gap or a sliver would open."""
        for (_, first), (part, second) in combinations(faces, 2):
            if first.speeds.any() or second.speeds.any():
                shared = first.only(self._touches(second.level, first.points, 1e-3) & self._divides(part, first))
                _, slope, rate = self._read(second.level, shared.points)
                if not np.allclose(shared.speeds, -rate / (slope * shared.normals).sum(1), rtol=1e-8, atol=0):
                    place = ", ".join(f"{x:.3g}" for x in shared.points[0])
                    why = f"two faces lie on each other near ({place}), and it would move them apart"
                    raise no_derivative(self.name, why, "write both with the same expression, or let them overlap")


def _faces(part: ShapeData, space: Sequence[Symbol]) -> Iterator[tuple[Expr, np.ndarray, np.ndarray]]:
    """A level for each face of a simple shape, and a box around that face."""

    def vector(numbers: Sequence[float]) -> sp.Matrix:
        return sp.Matrix([origin(number) for number in numbers])

    kind, x, (lo, hi) = part[0], sp.Matrix(space), enclosure(part)
    if kind == "box":
        yield from ((offset, lo, hi) for corner in part[1:] for offset in x - vector(corner))
    elif kind in ("ball", "ellipse"):
        radii = vector(part[2:] if kind == "ellipse" else part[2:] * len(space))
        yield sp.Add(*((offset / r) ** 2 for offset, r in zip(x - vector(part[1]), radii, strict=True))) - 1, lo, hi
    elif kind == "polygon":
        for start, end in zip(part[1], part[1][1:] + part[1][:1], strict=True):
            along, offset = vector(end) - vector(start), x - vector(start)
            yield along[0] * offset[1] - along[1] * offset[0], np.minimum(start, end), np.maximum(start, end)
    else:
        axis, offset = vector(part[2]) - vector(part[1]), x - vector(part[1])
        yield from ((axis.dot(x - vector(end)), lo, hi) for end in part[1:3])
        yield offset.dot(offset) - offset.dot(axis) ** 2 / axis.dot(axis) - origin(part[3]) ** 2, lo, hi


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
    def __init__(self, survey: _Survey, surfaces: Sequence[Surface]) -> None:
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
