"""Training points, in equal groups that each lie in one cell."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from symnn.program import Where
from symnn.runtime.hp.assembly.moments import Moments
from symnn.runtime.hp.assembly.patterns import Pattern, local_points, pattern_jets, pattern_moments
from symnn.runtime.hp.linalg.jacobian import Block, SharedBlock
from symnn.runtime.hp.space.basis import Basis, Orders, Table
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.mesh import group
from symnn.runtime.integrals import Place
from symnn.runtime.quadrature import Array, extrude, rule_on, wall_normal


class Quadrature:
    """Scattered points. `roots` are square roots of weights that sum to 1 in each cell, and are 0 on padding."""

    def __init__(self, space: FunctionSpace, cells: Tensor, place: Place, roots: Tensor) -> None:
        self.space, self.cells, self.place, self.roots = space, cells, place, roots

    @cached_property
    def table(self) -> Table:
        return self.space.table(self.cells, self.place.points)

    @cached_property
    def moments(self) -> Moments | None:
        space = self.space
        return Moments.at(self.table, self.roots, tuple(range(space.dim)), space.dim, space.degree, space.order)

    def jets(self, own: Basis, weights: Tensor, wanted: tuple[Orders, ...]) -> Tensor:
        """Derivatives on the reference box, as groups by derivatives by points."""
        full = own.unpack(weights)
        return torch.stack([own.evaluate(full, self.table, orders) for orders in wanted], 1)

    def block(self, rows: Tensor, unknown: int, wanted: tuple[Orders, ...], slopes: Tensor) -> Block:
        own = self.space.bases[unknown]
        values = own.matrix(self.table, wanted[0]).mul_(slopes[:, 0, :, None])
        for index, orders in enumerate(wanted[1:], 1):
            values.addcmul_(own.matrix(self.table, orders), slopes[:, index, :, None])
        return Block(
            rows, self.cells, self.space.columns[unknown], self.moments.columns(values) if self.moments else values
        )


class PlainQuadrature(Quadrature):
    """Points whose rows count as they are."""

    moments = None


class PatternQuadrature(Quadrature):
    """The same local points in every cell, so that the cells share their matrices."""

    def __init__(self, space: FunctionSpace, cells: Array, pattern: Pattern, normal: Array | None = None) -> None:
        index, (local, roots) = space.tensor(cells), local_points(pattern, space.dim, space.device)
        points = torch.addcmul(space.lo[index, None], space.half[index, None], local + 1)
        for axis, side in pattern[1]:  # exactly on the wall, where data may be singular just outside
            points[..., axis] = space.tensor(
                (space.mesh.cells.hi if side > 0 else space.mesh.cells.lo)[cells, axis, None]
            )
        normals = None if normal is None else space.tensor(normal).expand(*points.shape[:2], -1)
        super().__init__(space, index, Place(points, normals=normals), roots.expand(len(cells), -1))
        self.pattern = pattern

    @cached_property
    def moments(self) -> Moments:
        return pattern_moments(self.pattern, self.space.dim, self.space.line, self.space.order)

    def jets(self, own: Basis, weights: Tensor, wanted: tuple[Orders, ...]) -> Tensor:
        return pattern_jets(own, self.pattern, wanted).apply(weights)

    def block(self, rows: Tensor, unknown: int, wanted: tuple[Orders, ...], slopes: Tensor) -> Block:
        jets = pattern_jets(self.space.bases[unknown], self.pattern, wanted)
        return SharedBlock(rows, self.cells, self.space.columns[unknown], slopes, jets, self.moments, self.space.order)


def training_order(space: FunctionSpace) -> int:
    """Gauss points along each axis. A total degree leaves spare points already when there are several axes."""
    return space.degree + (4, 2, 1)[min(space.dim, 3) - 1]


def quadratures(space: FunctionSpace, where: Where) -> list[Quadrature]:
    """The training points of a term."""
    mesh, cells, order = space.mesh, space.mesh.cells, training_order(space)
    ends = {axis: (mesh.lo[:, axis].min(), mesh.hi[:, axis].max()) for axis, _ in where.fixed}
    on_walls = all(value in ends[axis] for axis, value in where.fixed)
    if where.boundary or where.test or not on_walls or (mesh.domain.regions and any(a < mesh.domain.dim for a in ends)):
        rule = rule_on(space.domain, where, mesh.lo, mesh.hi, order, space.device)
        owners = mesh.cell_table[rule.boxes.cpu().numpy(), rule.regions.cpu().numpy()]
        keep = space.tensor(owners >= 0)
        return scattered(
            space, owners[owners >= 0], Place(rule.points, normals=rule.normals).take(keep), rule.weights[keep]
        )
    touching, lo, hi = np.ones(len(cells), dtype=bool), cells.lo.copy(), cells.hi.copy()
    for axis, value in where.fixed:
        touching &= (lo[:, axis] == value) | (hi[:, axis] == value)
        lo[:, axis] = hi[:, axis] = value
    pattern = order, tuple((axis, 1.0 if value == ends[axis][1] else -1.0) for axis, value in where.fixed)
    whole, cut = np.flatnonzero(touching & ~cells.cut), np.flatnonzero(touching & cells.cut)
    found: list[Quadrature] = (
        [PatternQuadrature(space, whole, pattern, wall_normal(space.domain, where))] if len(whole) else []
    )
    pieces = []
    for cell in cut:
        tile = cells.tile[cell]
        inside, weights = space.domain.ask("volume_rule", cells.region[cell], mesh.lo[tile], mesh.hi[tile], order)
        pieces.append(extrude(inside, weights, inside, lo[cell], hi[cell], order, list(ends))[:2])
    if pieces:
        points, weights = (space.tensor(np.concatenate(column)) for column in zip(*pieces, strict=True))
        found += scattered(space, cut.repeat([len(piece[1]) for piece in pieces]), Place(points), weights)
    return found


def scattered(space: FunctionSpace, cells: Array, place: Place, weights: Tensor) -> list[Quadrature]:
    found = groups(space, cells, weights)
    return [Quadrature(space, space.tensor(cells)[rows[:, 0]], place.take(rows), roots) for rows, roots in found]


def groups(space: FunctionSpace, owners: Array, weights: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each set of owners with like counts of points: a row of points for each owner, and the points' roots."""
    counts = np.bincount(owners)[owners]
    classes = np.ceil(np.log(np.maximum(counts, 32)) / np.log(1.5))
    for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
        _, index, real = group(owners[members], counts[members].max())
        rows = space.tensor(members[index])
        shares = weights[rows] * space.tensor(real)
        yield rows, (shares / shares.sum(1, keepdim=True)).sqrt()
