"""Training points, in equal groups that each lie in one cell."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from symnn.program import Where
from symnn.runtime.integrals import Place
from symnn.runtime.quadrature import Array, extrude, rule_on, wall_normal
from symnn.runtime.tiles.features import Features, Orders, Table
from symnn.runtime.tiles.jacobian import Block, SharedBlock
from symnn.runtime.tiles.layout import Layout
from symnn.runtime.tiles.moments import Moments
from symnn.runtime.tiles.patterns import Pattern, local_points, pattern_jets, pattern_moments
from symnn.runtime.tiles.tiling import group


class Site:
    """Scattered points. `roots` are square roots of weights that sum to 1 in each cell, and are 0 on padding."""

    def __init__(self, layout: Layout, cells: Tensor, place: Place, roots: Tensor) -> None:
        self.layout, self.cells, self.place, self.roots = layout, cells, place, roots

    @cached_property
    def table(self) -> Table:
        return self.layout.table(self.cells, self.place.points)

    @cached_property
    def moments(self) -> Moments | None:
        layout = self.layout
        return Moments.at(self.table, self.roots, tuple(range(layout.dim)), layout.dim, layout.degree, layout.order)

    def jets(self, own: Features, weights: Tensor, wanted: tuple[Orders, ...]) -> Tensor:
        """Derivatives on the reference box, as groups by derivatives by points."""
        full = own.unpack(weights)
        return torch.stack([own.evaluate(full, self.table, orders) for orders in wanted], 1)

    def block(self, rows: Tensor, unknown: int, wanted: tuple[Orders, ...], slopes: Tensor) -> Block:
        own = self.layout.features[unknown]
        values = own.matrix(self.table, wanted[0]).mul_(slopes[:, 0, :, None])
        for index, orders in enumerate(wanted[1:], 1):
            values.addcmul_(own.matrix(self.table, orders), slopes[:, index, :, None])
        return Block(
            rows, self.cells, self.layout.columns[unknown], self.moments.columns(values) if self.moments else values
        )


class PlainSite(Site):
    """Points whose rows count as they are."""

    moments = None


def cell_ends(layout: Layout) -> Site:
    """Just inside both ends of each cell of a line, where a switch could hide from the Gauss points."""
    points = layout.lo[:, None] + layout.half[:, None] * layout.lo.new_tensor([[1e-9], [2 - 1e-9]])
    cells = torch.arange(len(points), device=layout.device)
    return PlainSite(layout, cells, Place(points), torch.full_like(points[..., 0], 0.5**0.5))


class PatternSite(Site):
    """The same local points in every cell, so that the cells share their matrices."""

    def __init__(self, layout: Layout, cells: Array, pattern: Pattern, normal: Array | None = None) -> None:
        index, (local, roots) = layout.tensor(cells), local_points(pattern, layout.dim, layout.device)
        points = torch.addcmul(layout.lo[index, None], layout.half[index, None], local + 1)
        for axis, side in pattern[1]:  # exactly on the wall, where data may be singular just outside
            points[..., axis] = layout.tensor(
                (layout.tiling.cells.hi if side > 0 else layout.tiling.cells.lo)[cells, axis, None]
            )
        normals = None if normal is None else layout.tensor(normal).expand(*points.shape[:2], -1)
        super().__init__(layout, index, Place(points, normals=normals), roots.expand(len(cells), -1))
        self.pattern = pattern

    @cached_property
    def moments(self) -> Moments:
        return pattern_moments(self.pattern, self.layout.dim, self.layout.line, self.layout.order)

    def jets(self, own: Features, weights: Tensor, wanted: tuple[Orders, ...]) -> Tensor:
        return pattern_jets(own, self.pattern, wanted).apply(weights)

    def block(self, rows: Tensor, unknown: int, wanted: tuple[Orders, ...], slopes: Tensor) -> Block:
        jets = pattern_jets(self.layout.features[unknown], self.pattern, wanted)
        return SharedBlock(
            rows, self.cells, self.layout.columns[unknown], slopes, jets, self.moments, self.layout.order
        )


def training_order(layout: Layout) -> int:
    """Gauss points along each axis. A total degree leaves spare points already when there are several axes."""
    return layout.degree + (4, 2, 1)[min(layout.dim, 3) - 1]


def sites(layout: Layout, where: Where) -> list[Site]:
    """The training points of a term."""
    tiling, cells, order = layout.tiling, layout.tiling.cells, training_order(layout)
    ends = {axis: (tiling.lo[:, axis].min(), tiling.hi[:, axis].max()) for axis, _ in where.fixed}
    on_walls = all(value in ends[axis] for axis, value in where.fixed)
    if (
        where.boundary
        or where.test
        or not on_walls
        or (tiling.domain.regions and any(a < tiling.domain.dim for a in ends))
    ):
        rule = rule_on(layout.domain, where, tiling.lo, tiling.hi, order, layout.device)
        owners = tiling.cell_table[rule.boxes.cpu().numpy(), rule.regions.cpu().numpy()]
        keep = layout.tensor(owners >= 0)
        return scattered(
            layout, owners[owners >= 0], Place(rule.points, normals=rule.normals).take(keep), rule.weights[keep]
        )
    touching, lo, hi = np.ones(len(cells), dtype=bool), cells.lo.copy(), cells.hi.copy()
    for axis, value in where.fixed:
        touching &= (lo[:, axis] == value) | (hi[:, axis] == value)
        lo[:, axis] = hi[:, axis] = value
    pattern = order, tuple((axis, 1.0 if value == ends[axis][1] else -1.0) for axis, value in where.fixed)
    whole, cut = np.flatnonzero(touching & ~cells.cut), np.flatnonzero(touching & cells.cut)
    found: list[Site] = [PatternSite(layout, whole, pattern, wall_normal(layout.domain, where))] if len(whole) else []
    pieces = []
    for cell in cut:
        tile = cells.tile[cell]
        inside, weights = layout.domain.ask("volume_rule", cells.region[cell], tiling.lo[tile], tiling.hi[tile], order)
        pieces.append(extrude(inside, weights, inside, lo[cell], hi[cell], order, list(ends))[:2])
    if pieces:
        points, weights = (layout.tensor(np.concatenate(column)) for column in zip(*pieces, strict=True))
        found += scattered(layout, cut.repeat([len(piece[1]) for piece in pieces]), Place(points), weights)
    return found


def scattered(layout: Layout, cells: Array, place: Place, weights: Tensor) -> list[Site]:
    found = groups(layout, cells, weights)
    return [Site(layout, layout.tensor(cells)[rows[:, 0]], place.take(rows), roots) for rows, roots in found]


def groups(layout: Layout, owners: Array, weights: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each set of owners with like counts of points: a row of points for each owner, and the points' roots."""
    counts = np.bincount(owners)[owners]
    classes = np.ceil(np.log(np.maximum(counts, 32)) / np.log(1.5))
    for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
        _, index, real = group(owners[members], counts[members].max())
        rows = layout.tensor(members[index])
        shares = weights[rows] * layout.tensor(real)
        yield rows, (shares / shares.sum(1, keepdim=True)).sqrt()
