"""The outline of a mesh as curved facets, and the point of it that is nearest to another."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from symnn.geometry.triangulation import Triangulation, lattice, sides_of

STRAIGHT = 1e-11  # of a facet's size: one that bulges less is flat
STEPS = 3  # of Gauss and Newton: from a chord to round-off, for a point that is near the facet
GAIN = 0.2  # at least, on the doubt in a distance, with each step
PAIRS_AT_ONCE = 2**19
SQUARELY = 1e-3  # of facets that are equally near, as at an edge, the one that faces a point tells its side
ZOOMS = 32  # after which the highest point of a facet has its height to round-off


class Nearest(NamedTuple):
    distances: np.ndarray  # negative inside, and infinite beyond the reach that was asked for
    points: np.ndarray
    normals: np.ndarray
    curved: np.ndarray  # whether the facet is


class Skin:
    """Points of a facet are given by barycentric coordinates."""

    def __init__(self, found: Triangulation) -> None:
        self.dim = dim = found.nodes.shape[2]
        sides, numbers = sides_of(found.cells, found.facets)
        cells, opposite = np.nonzero(np.bincount(sides.ravel())[sides] == 1)
        faces = np.zeros(sides.max() + 1, dtype=int)
        faces[numbers] = found.patches
        self.faces = faces[sides[cells, opposite]]
        grid = lattice(dim, found.degree)
        on_side = np.array([np.flatnonzero(column == 0) for column in grid.T])
        nodes, local = found.nodes[cells[:, None], on_side[opposite]], lattice(dim - 1, found.degree)
        self.corners = nodes[:, local.argmax(0)]
        self.powers = np.rint(local[:, 1:] * found.degree).astype(int)
        bulges = nodes - local @ self.corners
        self.radii = np.linalg.norm(nodes - self.corners.mean(1, keepdims=True), axis=2).max(1)
        self.sags = 1.5 * np.linalg.norm(bulges, axis=2).max(1)
        self.curved = self.sags > STRAIGHT * self.radii
        self.bends = np.linalg.solve(self._monomials(local)[:, 0], bulges) * self.curved[:, None, None]
        apexes = found.nodes[cells, grid.argmax(0)[opposite]]
        chords = self._normals(self.corners[:, 1:] - self.corners[:, :1])
        self.signs = np.sign(_dot(self.corners[:, 0] - apexes, chords))
        self.centres = self.sampled(np.full((1, dim), 1 / dim))[0][:, 0]

    def _monomials(self, local: np.ndarray) -> np.ndarray:
        """Points by (value, then the slope along each edge from the first corner) by powers."""
        exponents = np.arange(self.powers.max() + 1)
        flat = np.vander((local[:, 1:] - 1 / self.dim).ravel(), len(exponents), True)
        tables = flat.reshape(len(local), self.dim - 1, -1)
        values = [tables[:, axis, powers] for axis, powers in enumerate(self.powers.T)]
        slopes = [tables[:, axis, powers - 1] * powers for axis, powers in enumerate(self.powers.T)]
        rows = [values[0], slopes[0]]
        return np.stack(rows if self.dim == 2 else [*(row * values[1] for row in rows), values[0] * slopes[1]], 1)

    def _normals(self, tangents: np.ndarray) -> np.ndarray:
        first = tangents[..., 0, :]
        normals = first[..., ::-1] * [1, -1] if self.dim == 2 else np.cross(first, tangents[..., 1, :])
        return normals / np.linalg.norm(normals, axis=-1, keepdims=True).clip(1e-300)

    def sampled(self, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Facets by points by coordinates: the same places on each, and the outward normals there."""
        bent = (self._monomials(local).reshape(-1, len(self.powers)) @ self.bends).reshape(-1, *local.shape, self.dim)
        tangents = (self.corners[:, 1:] - self.corners[:, :1])[:, None] + bent[:, :, 1:]
        return local @ self.corners + bent[:, :, 0], self._normals(tangents) * self.signs[:, None, None]

    def _at(self, facets: np.ndarray, local: np.ndarray, curved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One point on each of some facets, or on its chord if it is not marked as curved, and the tangents there."""
        corners = self.corners[facets]
        jets = np.concatenate([local[:, None] @ corners, corners[:, 1:] - corners[:, :1]], 1)
        if curved.any():
            jets[curved] += self._monomials(local[curved]) @ self.bends[facets[curved]]
        return jets[:, 0], jets[:, 1:]

    def nearest(
        self, points: np.ndarray, reach: float = math.inf, among: np.ndarray | None = None, close: float = math.inf
    ) -> Nearest:
        """Of all facets, or `among` some. A point that is plainly not `close` gets the nearest of their chords."""
        found = Nearest(
            np.full(len(points), np.inf), points.copy(), np.zeros_like(points), np.zeros(len(points), dtype=bool)
        )
        among, middle = np.arange(len(self.faces)) if among is None else among, self.centres.mean(0)
        centres, radii = self.centres[among] - middle, (1.01 * self.radii + self.sags)[among]
        finite = np.flatnonzero(np.isfinite(points).all(1))
        for own in np.array_split(finite, 1 + len(finite) * len(among) // PAIRS_AT_ONCE):
            offsets = points[own] - middle
            apart = np.sqrt(abs((offsets**2).sum(1)[:, None] - 2 * offsets @ centres.T + (centres**2).sum(1)))
            rows, columns = np.nonzero(apart - radii <= apart.min(1, keepdims=True).clip(max=reach))
            if len(rows):
                self._among(points, own[rows], among[columns], reach, close, found)
        return found

    def _among(
        self, points: np.ndarray, rows: np.ndarray, facets: np.ndarray, reach: float, close: float, found: Nearest
    ) -> None:
        corners, sags, least = self.corners[facets], self.sags[facets], np.full(len(points), reach)
        local, gaps = _closest(points[rows] - corners[:, 0], corners[:, 1:] - corners[:, :1])
        np.minimum.at(least, rows, gaps + sags)
        kept = gaps - sags <= (1 + SQUARELY) * least[rows]
        doubtful = np.zeros(len(points), dtype=bool)
        doubtful[rows[gaps - sags <= close]] = True
        for step in range(STEPS + 1):
            rows, facets, local, gaps, sags = (each[kept] for each in (rows, facets, local, gaps, sags))
            curved = self.curved[facets] & doubtful[rows]
            if step == STEPS or not curved.any():
                break
            feet, tangents = self._at(facets[curved], local[curved], curved[curved])
            start = feet - (local[curved, None, 1:] @ tangents)[:, 0]
            local[curved], gaps[curved] = _closest(points[rows[curved]] - start, tangents)
            sags, least = sags * np.where(curved, GAIN, 1), np.full(len(points), np.inf)
            np.minimum.at(least, rows, gaps + sags)
            kept = gaps - sags <= (1 + SQUARELY) * least[rows]
        feet, tangents = self._at(facets, local, curved)
        normals, offsets = self._normals(tangents) * self.signs[facets, None], points[rows] - feet
        gaps, heights = np.linalg.norm(offsets, axis=1), (offsets * normals).sum(1)
        order = np.lexsort((gaps - SQUARELY * abs(heights), rows))
        best = order[np.unique(rows[order], return_index=True)[1]]
        found.distances[rows[best]] = np.copysign(gaps, heights)[best]
        found.points[rows[best]], found.curved[rows[best]] = feet[best], self.curved[facets[best]]
        found.normals[rows[best]] = normals[best]

    def highest(self, direction: np.ndarray) -> float:
        """By lattices that shrink about their best point."""
        heights = (self.corners @ direction).max(1)
        facets = np.flatnonzero(self.curved & (heights + self.sags >= heights.max()))
        stencil, frames = lattice(self.dim - 1, 6), np.tile(np.eye(self.dim), (len(facets), 1, 1))
        best = float(heights.max())
        for _ in range(ZOOMS):
            if not len(facets):
                break
            local = stencil @ frames
            rows = facets.repeat(len(stencil))
            own = self._at(rows, local.reshape(-1, self.dim), self.curved[rows])[0] @ direction
            own = own.reshape(len(facets), -1)
            best, frames = max(best, own.max()), (local[np.arange(len(own)), own.argmax(1), None] + 2 * frames) / 3
            hopeful = own.max(1) + np.ptp(own, axis=1) >= best
            facets, frames = facets[hopeful], frames[hopeful]
        return best


def _closest(offsets: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The barycentric coordinates of the nearest point in each flat simplex, and its distance."""
    count = edges.shape[1] + 1
    corners = np.concatenate([np.zeros_like(edges[:, :1]), edges], 1)
    local, least = np.zeros((len(edges), count)), np.full(len(edges), np.inf)
    for i, j in itertools.combinations(range(count), 2):
        along, offset = corners[:, j] - corners[:, i], offsets - corners[:, i]
        share = (_dot(offset, along) / _dot(along, along).clip(1e-300)).clip(0, 1)
        rest = offset - share[:, None] * along
        better = (square := _dot(rest, rest)) < least
        local[better], least[better] = 0, square[better]
        local[better, i], local[better, j] = 1 - share[better], share[better]
    if count == 3:
        first, second = edges[:, 0], edges[:, 1]
        a, b, c = _dot(first, first), _dot(first, second), _dot(second, second)
        d, e = _dot(offsets, first), _dot(offsets, second)
        s, t = np.array([c * d - b * e, a * e - b * d]) / (a * c - b * b).clip(1e-300)
        within = (s >= 0) & (t >= 0) & (s + t <= 1)
        rest = (offsets - s[:, None] * first - t[:, None] * second)[within]
        local[within], least[within] = np.column_stack([1 - s - t, s, t])[within], _dot(rest, rest)
    return local, np.sqrt(least)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)
