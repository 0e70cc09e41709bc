"""Points on the outline and on the surfaces inside it, with how fast a parameter moves each along its normal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import sympy as sp
from sympy import Expr, Symbol

from symnn.derive.sensitivity.variation import no_derivative, unsupported
from symnn.derive.sensitivity.velocity import Features, levels_of
from symnn.geometry import build
from symnn.geometry.primitives import enclosure, moved_box
from symnn.model.core.problem import Problem
from symnn.model.core.tracking import TrackedSymbols, origin
from symnn.model.core.trees import OPAQUE, TABLE, partial
from symnn.model.regions.shapes import primitives
from symnn.program import ShapeData

SAMPLES = 400  # of a surface: several times the coefficients that a polynomial has on it
NEWTON_STEPS = 12
ASIDE = 1e-7  # of the domain's size: far above the slack of any test, and far below any feature
MET = 1e-12  # of the largest speed: a miss that is round-off


@dataclass(frozen=True)
class Surface:
    level: Expr
    points: np.ndarray
    normals: np.ndarray
    speeds: np.ndarray  # along the normals

    def only(self, keep: np.ndarray) -> Surface:
        return Surface(self.level, self.points[keep], self.normals[keep], self.speeds[keep])


class Survey:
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
        faces, visible = dict[object, Surface](), dict[object, np.ndarray]()
        for shape in {(each, self.symbols.origins(each)): each for each in (self.data, *found.shapes)}.values():
            for part in primitives(shape):
                for level, lo, hi in _faces(part, self.space):
                    if (key := (level, part)) not in faces:
                        face = self._on([level], np.maximum(lo, self.lo), np.minimum(hi, self.hi))
                        beside = (lo - self.step <= face.points) & (face.points <= hi + self.step)
                        faces[key] = face.only(self._divides(part, face) & beside.all(1))
                    face = faces[key]
                    seen = self._divides(shape, face) & self.domain.contains(face.points, self.step / 2)
                    visible[key] = seen | visible.get(key, False)
        kept = [face.only(visible[key]) for key, face in faces.items()]
        self._refuse_parting(list(faces.values()))
        for level in self._levels(found.switches):
            jump = self._on([level], self.lo, self.hi)
            kept.append(jump.only(self.domain.contains(jump.points, self.step / 2)))
        walls = [face.level for face in faces.values()]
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

    def meets(self, field: Sequence[Expr], surfaces: Sequence[Surface], slack: float) -> bool:
        function = sp.lambdify(self.space, [self.symbols.numeric(each) for each in field], "numpy", dummify=True)
        return all(
            (abs(sum(map(np.multiply, function(*each.points.T), each.normals.T)) - each.speeds) <= slack).all()
            for each in surfaces
        )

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

    def _refuse_parting(self, faces: Sequence[Surface]) -> None:
        """Faces that lie on each other must move together, or a gap or a sliver would open."""
        for first, second in combinations(faces, 2):
            if len(second.points) and (first.speeds.any() or second.speeds.any()):
                lo, hi = second.points.min(0) - self.step, second.points.max(0) + self.step
                near = ((lo <= first.points) & (first.points <= hi)).all(1)
                shared = first.only(near & self._touches(second.level, first.points, 1e-3))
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
    elif kind == "prism":
        yield from ((x[2] - origin(end), lo, hi) for end in part[2:])
        yield from ((f, np.append(a, lo[2]), np.append(b, hi[2])) for f, a, b in _faces(part[1], space[:2]))
    elif kind == "moved":
        matrix = sp.Matrix([list(vector(row)) for row in part[2]])
        back = dict(zip(space, matrix.T * (x - vector(part[3])) / matrix[0, :].dot(matrix[0, :]), strict=True))
        yield from ((f.xreplace(back), *moved_box(a, b, *part[2:])) for f, a, b in _faces(part[1], space))
    elif kind == "polygon":
        for start, end in zip(part[1], part[1][1:] + part[1][:1], strict=True):
            along, offset = vector(end) - vector(start), x - vector(start)
            yield along[0] * offset[1] - along[1] * offset[0], np.minimum(start, end), np.maximum(start, end)
    else:
        axis, offset = vector(part[2]) - vector(part[1]), x - vector(part[1])
        yield from ((axis.dot(x - vector(end)), lo, hi) for end in part[1:3])
        yield offset.dot(offset) - offset.dot(axis) ** 2 / axis.dot(axis) - origin(part[3]) ** 2, lo, hi
