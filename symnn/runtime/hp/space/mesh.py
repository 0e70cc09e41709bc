"""Boxes that tile the domain, and the cells into which materials and outlines cut them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symnn.runtime.quadrature import Array, Domain

THINNEST_FRAME = 0.25  # of its tile: a frame as thin as a sliver would loosen the joins through it


@dataclass(frozen=True)
class Cells:
    """Each cell is one material's part of a tile, and carries a network on the frame `lo` to `hi`."""

    tile: Array
    region: Array
    lo: Array
    hi: Array
    cut: Array  # whether the cell fills less than its frame
    fill: Array  # its share of the frame's volume

    def __len__(self) -> int:
        return len(self.tile)

    def same_as(self, other: Cells) -> bool:
        return self is other or all(np.array_equal(vars(self)[n], vars(other)[n]) for n in ("lo", "hi", "region"))


class Mesh:
    def __init__(self, domain: Domain, lo: Array, hi: Array, cells: Cells | None = None) -> None:
        self.domain = domain
        cells = _cut(domain, lo, hi) if cells is None else cells
        used, tile = np.unique(cells.tile, return_inverse=True)
        self.lo, self.hi = lo[used], hi[used]
        self.cells = Cells(tile, cells.region, cells.lo, cells.hi, cells.cut, cells.fill)
        self.half = (cells.hi - cells.lo) / 2

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def volume(self) -> Array:
        """Each cell's share of the mesh's volume."""
        volume = (self.half / self.domain.size).prod(1) * self.cells.fill
        return volume / volume.sum()

    @cached_property
    def cell_table(self) -> Array:
        """The cell of each tile and region, or -1."""
        table = np.full((len(self.lo), max(len(self.domain.regions), 1)), -1)
        table[self.cells.tile, self.cells.region] = np.arange(len(self))
        return table

    def of(self, domain: Domain) -> Mesh:
        """The same cells for another program on the same domain."""
        return self if domain is self.domain else Mesh(domain, self.lo, self.hi, self.cells)

    def by_tile(self, marks: Array) -> Array:
        """Marks on cells as marks on their tiles."""
        found = np.zeros(self.lo.shape, dtype=bool)
        np.logical_or.at(found, self.cells.tile, marks)
        return found

    def during(self, start: float, end: float) -> Mesh:
        """The same mesh of space over another interval of time."""
        time, cells = self.domain.dim, self.cells
        lo, hi, frame_lo, frame_hi = (array.copy() for array in (self.lo, self.hi, cells.lo, cells.hi))
        lo[:, time], hi[:, time], frame_lo[:, time], frame_hi[:, time] = start, end, start, end
        return Mesh(self.domain, lo, hi, Cells(cells.tile, cells.region, frame_lo, frame_hi, cells.cut, cells.fill))

    def locate(self, points: Array) -> Array:
        """The cell that holds each point, or the nearest one."""
        cells = self.cells
        if len(self.domain.regions) < 2:
            return nearest_box(cells.lo, cells.hi, points, self.domain.size)
        found, regions = np.zeros(len(points), dtype=int), self.domain.region_of(points)
        for region in np.unique(regions):
            own = np.flatnonzero((cells.region == region) | (region < 0))
            rows = regions == region
            found[rows] = own[nearest_box(cells.lo[own], cells.hi[own], points[rows], self.domain.size)]
        return found

    def neighbours(self, axis: int) -> tuple[Array, Array]:
        """Pairs of cells of one material whose frames share a face: the one below, and the one above."""
        cells, coordinate = self.cells, self.domain.program.coordinates[axis]
        top = cells.hi[:, axis]
        if coordinate.periodic:
            top = np.where(top == coordinate.hi, coordinate.lo, top)
        below, above = np.nonzero(top[:, None] == cells.lo[:, axis])
        overlap = np.minimum(cells.hi[below], cells.hi[above]) > np.maximum(cells.lo[below], cells.lo[above])
        overlap[:, axis] = True
        keep = overlap.all(1) & (cells.region[below] == cells.region[above])
        return below[keep], above[keep]


def halve(lo: Array, hi: Array, axes: Array) -> tuple[Array, Array]:
    """Halves each box along the axes marked in its row."""
    return split(lo, hi, np.where(axes, (lo + hi) / 2, np.nan))


def split(lo: Array, hi: Array, cuts: Array) -> tuple[Array, Array]:
    """Cuts each box at the coordinates in its row that are not NaN."""
    for axis in range(lo.shape[1]):
        marked = ~np.isnan(cuts[:, axis])
        upper_lo, upper_hi, hi = lo[marked], hi[marked], hi.copy()
        upper_lo[:, axis] = hi[marked, axis] = cuts[marked, axis]
        lo, hi, cuts = map(np.concatenate, ([lo, upper_lo], [hi, upper_hi], [cuts, cuts[marked]]))
    return lo, hi


def join_meshes(meshes: list[Mesh]) -> Mesh:
    offsets = np.cumsum([0] + [len(mesh.lo) for mesh in meshes[:-1]])
    tiles = np.concatenate([mesh.cells.tile + offset for mesh, offset in zip(meshes, offsets, strict=True)])
    names = "region", "lo", "hi", "cut", "fill"
    cells = Cells(tiles, *(np.concatenate([getattr(mesh.cells, name) for mesh in meshes]) for name in names))
    lo, hi = np.concatenate([mesh.lo for mesh in meshes]), np.concatenate([mesh.hi for mesh in meshes])
    return Mesh(meshes[0].domain, lo, hi, cells)


def _cut(domain: Domain, lo: Array, hi: Array) -> Cells:
    count, dim = len(lo), domain.dim
    if not domain.regions:
        return Cells(np.arange(count), np.zeros(count, dtype=int), lo, hi, np.zeros(count, dtype=bool), np.ones(count))
    kinds = np.stack([domain.classify(region, lo, hi) for region in range(len(domain.regions))], 1)
    tile, region = np.nonzero(kinds >= 0)
    frame_lo, frame_hi, fill = lo[tile], hi[tile], np.ones(len(tile))
    for cell in np.flatnonzero(kinds[tile, region] == 0):
        low, high = lo[tile[cell], :dim], hi[tile[cell], :dim]
        bounds = domain.ask("clipped_bounds", region[cell], low, high)
        volume = 0.0 if bounds is None else domain.ask("volume_rule", region[cell], low, high, 6)[1].sum()
        if volume <= 1e-20 * (high - low).prod():
            fill[cell] = 0
            continue
        width = high - low
        start = np.where(bounds[0] < low + 1e-9 * width, low, np.minimum(bounds[0], high - THINNEST_FRAME * width))
        end = np.where(bounds[1] > high - 1e-9 * width, high, np.maximum(bounds[1], start + THINNEST_FRAME * width))
        frame_lo[cell, :dim], frame_hi[cell, :dim] = start, end
        fill[cell] = volume / (end - start).prod()
    keep = fill > 0
    return Cells(tile[keep], region[keep], frame_lo[keep], frame_hi[keep], abs(fill[keep] - 1) > 1e-13, fill[keep])


def nearest_box(lo: Array, hi: Array, points: Array, size: Array) -> Array:
    """The box that holds each point, or else the nearest, by splitting boxes and points together."""
    found = np.zeros(len(points), dtype=int)
    columns = np.ascontiguousarray(points.T)

    def compare(boxes: Array, rows: Array) -> None:
        for part in np.array_split(rows, 1 + len(rows) * len(boxes) // 2**20):
            gaps = np.full((len(part), len(boxes)), -np.inf)
            for axis, column in enumerate(columns):
                values = column[part, None]
                gaps = np.maximum(gaps, np.maximum(lo[boxes, axis] - values, values - hi[boxes, axis]) / size[axis])
            found[part] = boxes[gaps.argmin(1)]

    pending = [(np.arange(len(lo)), np.arange(len(points)))]
    while pending:
        boxes, rows = pending.pop()
        if len(boxes) == 1:
            found[rows] = boxes[0]
            continue
        if len(boxes) * len(rows) < 4096:
            compare(boxes, rows)
            continue
        cuts = np.sort(lo[boxes], 0)[len(boxes) // 2]
        below, above = lo[boxes] < cuts, hi[boxes] > cuts
        axis = np.maximum(below.sum(0), above.sum(0)).argmin()
        if below[:, axis].all() or above[:, axis].all():
            compare(boxes, rows)
            continue
        low = columns[axis, rows] < cuts[axis]
        pending += [(boxes[below[:, axis]], rows[low]), (boxes[above[:, axis]], rows[~low])]
    missed = np.zeros(len(points), dtype=bool)
    for column, low, high in zip(columns, lo.T, hi.T, strict=True):
        missed |= (column < low[found]) | (column > high[found])
    compare(np.arange(len(lo)), np.flatnonzero(missed))
    return found


def group(cells: Array, width: int) -> tuple[Array, Array, Array]:
    """Deals points into rows of `width` that each lie in one cell.

    Returns each row's cell, its points, and which of them are real: a short row repeats its last point.
    """
    sizes = np.bincount(cells)
    order = np.argsort(cells.astype(np.min_scalar_type(len(sizes))), kind="stable")  # short integers sort by radix
    owners = np.flatnonzero(sizes)
    counts = sizes[owners]
    starts = np.cumsum(counts) - counts
    rows = -(-counts // width)
    owner = np.repeat(np.arange(len(owners)), rows)
    offsets = (np.arange(len(owner)) - (np.cumsum(rows) - rows)[owner])[:, None] * width + np.arange(width)
    last = counts[owner, None] - 1
    return owners[owner], order[starts[owner, None] + np.minimum(offsets, last)], offsets <= last
