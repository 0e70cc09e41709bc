"""Mends the tetrahedra that would fold, or nearly, once they are curved. It runs in the worker.

The mesher judges cells while they are straight. One with two sides on a convex face opens to 180 degrees between them
when it is curved, and there its map has no inverse. The cells around one of its inner edges are then joined anew to one
of their vertices, or else a new vertex is put in a cavity around it, whichever leaves the worst curved cell best.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from netgen import meshing

from symnn.geometry.triangulation import lattice, without_each

POOR = 0.06  # a cell's least Jacobian over the cube of its edges' size, which is 0.7 for a regular one
UNEVEN = 3.0  # or over so many times its largest, since a quadratic map understates the fold of a large cell
BETTER = 0.01  # at least, for a change to be made
PASSES = 6
DEPTHS = (0.3, 0.7, 1.3)  # of a new vertex, from the middle of a cell towards that of the vertices around it
LARGEST_CAVITY = 40  # cells
PAIRS = np.array(list(itertools.combinations(range(4), 2)))
KEY = 1 << 31
Row = tuple[int, ...]
Change = tuple[list[int], list[Row]]  # some cells, and what would replace them


class Cells:
    """Vertices are numbered from 1, as in netgen. A cell that has been replaced is None."""

    def __init__(self, mesh: Any) -> None:
        elements = mesh.Elements3D().NumPy()
        cells, self.solids = elements["nodes"][:, :4].astype(int), elements["index"].tolist()
        self.points = np.concatenate([np.zeros((1, 3)), mesh.Coordinates(), np.zeros((len(cells), 3))])
        self.count = len(self.points) - len(cells)
        self.rows: list[Any] = list(map(tuple, cells.tolist()))
        self.around: dict[int, set[int]] = defaultdict(set)
        for cell, row in enumerate(self.rows):
            for vertex in row:
                self.around[vertex].add(cell)
        facets = mesh.Elements2D().NumPy()["nodes"][:, :3].astype(int)
        self.on_faces = set(map(tuple, np.sort(facets[:, without_each(3)], 2).reshape(-1, 2).tolist()))
        self.facets = set(map(tuple, np.sort(facets, 1).tolist()))
        mesh.Curve(2)
        middles = np.zeros((len(cells), len(PAIRS), 3))
        mesh.CalcElementMapping(np.ascontiguousarray(lattice(3, 1)[PAIRS].mean(1)[:, :3]), middles)
        mesh.Curve(1)
        self.keys, first = np.unique(np.sort(cells[:, PAIRS], 2) @ [KEY, 1], return_index=True)
        self.bulges = (middles - self.points[cells[:, PAIRS]].mean(2)).reshape(-1, 3)[first]
        self.sign = np.sign(np.linalg.det(self.points[cells[:, 1:]] - self.points[cells[:, :1]]).sum())

    def bends(self, cells: np.ndarray) -> np.ndarray:
        """Cells by vertices by vertices: how far the middle of each edge lies from its chord's."""
        keys = np.minimum(cells[:, None], cells[..., None]) * KEY + np.maximum(cells[:, None], cells[..., None])
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.bulges[places] * (self.keys[places] == keys)[..., None]

    def quality(self, cells: np.ndarray) -> np.ndarray:
        """From the Jacobians of the quadratic map at the vertices, and that of the straight one."""
        corners = self.points[cells]
        chords = corners[:, None] - corners[:, :, None]
        tangents = (chords + 4 * self.bends(cells))[:, np.arange(4)[:, None], without_each(4)]
        jacobians = np.column_stack([np.linalg.det(tangents) * [1, -1, 1, -1], np.linalg.det(chords[:, 0, 1:])])
        cubes = ((chords**2).sum((1, 2, 3)) / 12) ** 1.5
        return (self.sign * jacobians).min(1) / np.maximum(cubes, UNEVEN * abs(jacobians).max(1))

    def _swaps(self, cell: int) -> Iterator[Change]:
        """The cells around each inner edge, and those that would join them to one of their vertices."""
        for edge in itertools.combinations(sorted(self.rows[cell]), 2):
            star = [] if edge in self.on_faces else sorted(self.around[edge[0]] & self.around[edge[1]])
            for apex in sorted({vertex for each in star for vertex in self.rows[each]} - set(edge)):
                kept = [self.rows[each] for each in star if apex not in self.rows[each]]
                yield star, [tuple(apex if v == end else v for v in row) for row in kept for end in edge]

    def _insertions(self, cell: int) -> Iterator[Change]:
        """A cavity grows about a new vertex until that has a good view of each of its walls."""
        row = self.rows[cell]
        near = [each for vertex in row for each in self.around[vertex] if self.solids[each] == self.solids[cell]]
        middle, far = (self.points[list(own)].mean(0) for own in (row, {v for e in near for v in self.rows[e]}))
        for apex, depth in enumerate(DEPTHS, self.count):
            self.points[apex], cavity = middle + depth * (far - middle), {cell}
            while len(cavity) <= LARGEST_CAVITY:
                walls = [(each, side, self._beyond(each, side)) for each in sorted(cavity) for side in range(4)]
                walls = [wall for wall in walls if wall[2] not in cavity]
                new = [(*self.rows[each][:side], apex, *self.rows[each][side + 1 :]) for each, side, _ in walls]
                qualities = self.quality(np.array(new))
                if qualities.min() > 0 and self._keeps_all([self.rows[each] for each in cavity], new):
                    yield sorted(cavity), new
                # Walls that it cannot see go first, since a needless step may take in a face that it cannot see either.
                poor = qualities <= (0 if qualities.min() <= 0 else 2 * POOR)
                more = {wall[2] for wall, bad in zip(walls, poor, strict=True) if bad}
                if not more or -1 in more:
                    break
                cavity |= more

    def _beyond(self, cell: int, side: int) -> int:
        """The neighbour across a side, or -1 if that lies on a face."""
        a, b, c = corners = tuple(sorted(self.rows[cell][:side] + self.rows[cell][side + 1 :]))
        return -1 if corners in self.facets else min(self.around[a] & self.around[b] & self.around[c] - {cell})

    def _keeps_all(self, old: list[Row], new: list[Row]) -> bool:
        """No vertex may be swallowed."""
        return {vertex for row in old for vertex in row} <= {vertex for row in new for vertex in row}

    def _best(self, changes: list[Change]) -> tuple[float, Change | None]:
        groups = [rows for old, new in changes for rows in (new, [self.rows[each] for each in old])]
        if not groups:
            return 0.0, None
        starts = np.cumsum([0, *map(len, groups)])[:-1]
        after, before = np.minimum.reduceat(self.quality(np.concatenate(groups)), starts).reshape(-1, 2).T
        scores = np.where(after > before + BETTER, after, 0)
        return (scores.max(), changes[scores.argmax()]) if scores.max() > 0 else (0.0, None)

    def improve(self, cell: int) -> None:
        """A new vertex costs cells, so it is tried only where no swap is good enough."""
        best = self._best(list(self._swaps(cell)))
        if best[0] < POOR and self.count + len(DEPTHS) <= len(self.points):
            best = max(best, self._best(list(self._insertions(cell))), key=lambda found: found[0])
        if best[1] is None:
            return
        star, new = best[1]
        if (apex := max(new[0])) >= self.count:
            self.points[self.count] = self.points[apex]
            new = [tuple(self.count if vertex == apex else vertex for vertex in row) for row in new]
            self.count += 1
        for each in star:
            for vertex in self.rows[each]:
                self.around[vertex].remove(each)
            self.rows[each] = None
        for row in new:
            for vertex in row:
                self.around[vertex].add(len(self.rows))
            self.rows.append(row)
            self.solids.append(self.solids[star[0]])


def mend(mesh: Any) -> None:
    """In place. The faces keep their triangles."""
    cells, count = Cells(mesh), mesh.ne
    given = cells.count
    for _ in range(PASSES):
        live = np.array([cell for cell, row in enumerate(cells.rows) if row])
        rows, start = np.array([cells.rows[cell] for cell in live]), len(cells.rows)
        curved = abs(cells.bends(rows)).max((1, 2, 3)) > 1e-9 * np.ptp(cells.points[rows], axis=1).max(1)
        qualities = cells.quality(rows)
        for cell in (live[index] for index in qualities.argsort() if curved[index] and qualities[index] < POOR):
            if cells.rows[cell]:
                cells.improve(cell)
        if len(cells.rows) == start:
            break
    if len(cells.rows) == count:
        return
    mesh.Elements3D().NumPy()["nodes"][[row is None for row in cells.rows[:count]], 0] = 0  # for `Compress` to drop
    for point in cells.points[given : cells.count]:
        mesh.Add(meshing.MeshPoint(meshing.Pnt(*point)))
    for row, solid in zip(cells.rows[count:], cells.solids[count:], strict=True):
        if row:
            mesh.Add(meshing.Element3D(solid, list(map(meshing.PointId, row))))
    mesh.Compress()
    mesh.Curve(1)
