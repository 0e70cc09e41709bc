"""How far a residual in a thin or a stiff cell moves the whole solution.

Take a*u^(m) = f, and a cell of width h whose nearest support is a length l away. By Green's function, a jump J in the
k-th derivative moves the solution by J*l^k, which is (l/h)^k times what it does within the cell, and a residual of the
equation counts as a jump in the derivative m - 1. A jump in a flux (2k >= m) counts F times more again, where F is
the resistance between the cell and a support over that of the cell's own material. So the gain on such a row is

    W_k = (l/h)^k * (F if 2k >= m else 1).

Rows that carry these gains measure the error that they cause, and their normal equations are as well conditioned as
those of an even mesh. Without them, least squares gives up the balance of fluxes first.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet
from symnn.runtime.hp.assembly.coupling_rows import CouplingRows
from symnn.runtime.hp.assembly.interfaces import InterfaceRows
from symnn.runtime.hp.assembly.joins import Joins
from symnn.runtime.hp.assembly.local_rows import LocalRows, LocalValues
from symnn.runtime.hp.assembly.system import Evaluation
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.quadrature import Array

HARMLESS = 30.0  # a gain that the boosts on low moments cover: only the excess counts, so ordinary meshes have none


@dataclass(frozen=True)
class Gains:
    by_order: Tensor  # cells by unknowns by axes by orders of derivative
    contrast: Tensor  # cells by unknowns: the part that is due to F
    leaders: dict[int, list[int]]  # by the identity of an equation's kernel, the unknowns of which it is the equation

    def on_equation(self, rows: LocalRows | CouplingRows | InterfaceRows) -> Tensor | float:
        if not (isinstance(rows, LocalRows) and (leaders := self.leaders.get(id(rows.kernel)))):
            return 1.0
        return self.by_order[rows.cells][:, leaders].amax((2, 3)).amin(1)

    def on_jets(self, rows: LocalRows) -> Tensor:
        """Groups by jets."""
        orders = rows.cells.new_tensor([jet.orders for jet in rows.jets]).clamp(max=self.by_order.shape[3] - 1)
        axes = torch.arange(orders.shape[1], device=orders.device)
        return self.by_order[rows.cells[:, None, None], rows.read_unknowns[:, None], axes, orders].amax(2)

    def on_joins(self, rows: Joins) -> Tensor:
        """Faces by rows. Only the level of a stiff body is loose: its shape is held as firmly as its fluxes."""
        by_order = self.by_order[rows.finer, rows.unknown, rows.axis]
        shaping = self.contrast[rows.finer, rows.unknown, None] ** rows.varying
        return torch.maximum(by_order[:, rows.order.clamp(max=by_order.shape[1] - 1)], shaping)


@dataclass(frozen=True)
class _Operator:
    """An equation, by the unknown whose highest derivatives along every axis of space it holds."""

    unknown: int
    order: int
    orders: Array  # jets by axes of space
    highest: list[int]  # for each axis, the jet that leads along it
    drifts: dict[int, int]  # by axis, the jet that is one order lower, if there is one
    parts: list[LocalValues]
    sizes: Array  # cells by jets


def gains(
    space: FunctionSpace, at: Evaluation, joins: Sequence[Joins], scales: Tensor, emphasis: Tensor
) -> Gains | None:
    """None if all are harmless. `emphasis` is the root of each cell's stiffness."""
    dim, count = space.domain.dim, len(space.mesh)
    if not dim or count == 1:
        return None
    finest = (space.domain.size[:dim] / (2 * space.mesh.half[:, :dim])).max()
    if max(finest ** (space.order - 1), float(emphasis.max() / emphasis.min()) ** 2) <= HARMLESS:
        return None
    table, contrast = np.ones((*scales.shape, space.dim, space.order)), np.ones(scales.shape)
    leaders: dict[int, list[int]] = {}
    for (kernel, unknown), operator in _operators(space, at, scales).items():
        if found := _of_operator(space, at, joins, scales, operator):
            leaders.setdefault(kernel, []).append(unknown)
            table[:, unknown, :dim, : operator.order], contrast[:, unknown] = found
    if not leaders:
        return None
    return Gains(space.tensor(np.maximum.accumulate(table, 3)), space.tensor(contrast), leaders)


def _of_operator(
    space: FunctionSpace, at: Evaluation, joins: Sequence[Joins], scales: Tensor, operator: _Operator
) -> tuple[Array, Array] | None:
    """W as cells by axes by orders, and F where it is above 1. None if none is needed."""
    dim, order, leading = space.domain.dim, operator.order, operator.sizes[:, operator.highest]
    widths = 2 * space.mesh.half[:, :dim]
    spans = space.domain.size[:dim] / widths
    coefficients = leading * widths**order / scales[:, operator.unknown, None].cpu().numpy()
    coefficient = np.exp(np.log(coefficients).mean(1))
    conductivity = coefficient / coefficient.min()
    # The length at which each term matches the highest derivative, in cell widths, as cells by jets by axes.
    with np.errstate(all="ignore"):
        matched = (leading[:, None] / operator.sizes[..., None]) ** (1 / (order - operator.orders))
    matched = np.where((operator.orders < order) & (operator.sizes[..., None] > 0), matched, np.inf)
    if _in_divergence_form(space, operator):
        matched[:, list(operator.drifts.values())] = np.inf
    elif not any(term.kind == "flux" for term in space.program.terms):
        conductivity = np.ones_like(conductivity)  # the equation could be divided by it, so it says nothing
    lengths = np.minimum(matched.min(1), spans).clip(min=1)
    if lengths.max() ** (order - 1) * conductivity.max() <= HARMLESS:
        return None
    # From here on lengths are in coordinates that make the operator isotropic, so that those along any axes compare.
    sides = widths * (coefficient[:, None] / coefficients) ** (1 / order)
    extent = (sides * spans).max(1)
    absorbed = (sides * matched[:, ~operator.orders.any(1)].min(1, initial=np.inf)).min(1)
    supports = np.minimum(
        absorbed * np.maximum(absorbed / extent, 1) ** (order - 1), _walls(space, at, scales, operator, sides)
    )
    direct = np.minimum(supports / conductivity, extent)
    reach = conductivity * _least_resistances(space, at, joins, sides / conductivity[:, None], direct)
    contrast = np.maximum(reach / np.minimum(extent, absorbed), 1)
    on_fluxes, orders = np.minimum(reach[:, None] / (lengths * sides), 1) * contrast[:, None], np.arange(order)
    table = (lengths[..., None] ** orders * on_fluxes[..., None] ** (2 * orders >= order)).clip(min=1)
    excess = 1 - math.log(HARMLESS) / np.log(table.max((1, 2)).clip(min=HARMLESS))
    return (table ** excess[:, None, None], contrast**excess) if table.max() > HARMLESS else None


def _operators(space: FunctionSpace, at: Evaluation, scales: Tensor) -> dict[tuple[int, int], _Operator]:
    """By the identity of the kernel, and the unknown."""
    dim, timed = space.domain.dim, bool(space.program.axes("time"))
    found: dict[tuple[int, int], _Operator] = {}

    def pure(unknown: int, axis: int, order: int) -> Jet:
        return Jet(unknown, tuple(order * (other == axis) for other in range(space.dim)))

    for equation in at.equations:
        rows, jets, cells = equation.rows, equation.rows.jets, equation.rows.cells.cpu().numpy()
        for unknown in rows.spans:
            order = max(space.program.unknowns[unknown].orders[:dim])
            highest = [jets.index(jet) for axis in range(dim) if (jet := pure(unknown, axis, order)) in jets]
            if order < 2 or len(highest) < dim or (timed and order % 2):  # dispersion spreads a residual as waves
                continue
            drifts = {axis: jets.index(jet) for axis in range(dim) if (jet := pure(unknown, axis, order - 1)) in jets}
            orders, sizes = np.array([jet.orders[:dim] for jet in jets]), np.zeros((len(scales), len(jets)))
            blank = _Operator(unknown, order, orders, highest, drifts, [], sizes)
            own = found.setdefault((id(rows.kernel), unknown), blank)
            own.parts.append(equation)
            own.sizes[cells] = equation.sizes(scales).cpu().numpy()
    return {key: own for key, own in found.items() if np.isfinite(own.sizes).all() and own.sizes[:, own.highest].all()}


def _in_divergence_form(space: FunctionSpace, operator: _Operator) -> bool:
    """Whether the terms a*u^(m) + b*u^(m-1) have b = (m/2)*a'.

    By parts, the mean of (1 - s^2)*(log a)' over a cell's own coordinate s in [-1, 1] is that of 2*s*log(a).
    """
    seen = unexplained = 0.0
    for part in operator.parts:
        rows, shares = part.rows, part.rows.roots.square()
        for axis, drift in operator.drifts.items():
            half, a = space.half[rows.cells, axis, None], part.slopes[:, operator.highest[axis]]
            s = (rows.quadrature.place.points[..., axis] - space.lo[rows.cells, axis, None]) / half - 1
            logs = a.abs().log()
            change = (shares * 2 * s * (logs - (shares * logs).sum(1, keepdim=True))).sum(1)
            foretold = (shares * (1 - s**2) * half * part.slopes[:, drift] / a).sum(1) * 2 / operator.order
            seen, unexplained = seen + float(change.abs().sum()), unexplained + float((change - foretold).abs().sum())
    return unexplained < seen / 2


def _walls(space: FunctionSpace, at: Evaluation, scales: Tensor, operator: _Operator, sides: Array) -> Array:
    """For each cell, the length of its own material that resists as its walls do: 0 if held, infinite if insulated."""
    dim, lengths = space.domain.dim, np.full(len(sides), np.inf)
    value = Jet(operator.unknown, (0,) * space.dim)
    for term, part in at.parts:
        on_wall = term and term.kind == "condition" and all(axis < dim for axis, _ in term.where.fixed)
        if on_wall and isinstance(part, LocalValues) and value in part.rows.jets:
            sizes, cells = part.sizes(scales).cpu().numpy(), part.rows.cells.cpu().numpy()
            across = sides[cells] @ np.array([np.sign(jet.orders[:dim]) for jet in part.rows.jets]).T
            with np.errstate(all="ignore"):
                np.fmin.at(lengths, cells, (sizes * across).sum(1) / sizes[:, part.rows.jets.index(value)])
    return lengths


def _least_resistances(
    space: FunctionSpace, at: Evaluation, joins: Sequence[Joins], crossings: Array, direct: Array
) -> Array:
    """From each cell to a support, by Dijkstra's algorithm. `crossings` are those of each cell along each axis."""
    faces: dict[int, tuple[Tensor, Array | int]] = {
        id(rows.cells): (rows.cells, rows.axis) for rows in joins if rows.axis < space.domain.dim
    }
    for _, part in at.parts:
        if isinstance(part.rows, InterfaceRows) and (normals := part.rows.behind.quadrature.place.normals) is not None:
            faces[id(part.rows.behind.cells)] = part.rows.cells, normals[:, 0].abs().argmax(1).cpu().numpy()
    neighbours: list[list[tuple[int, float]]] = [[] for _ in direct]
    for cells, axes in faces.values():
        pairs = cells.cpu().numpy()
        for first, second, step in zip(*pairs.tolist(), crossings[pairs, axes].mean(0).tolist(), strict=True):
            neighbours[first].append((second, step))
            neighbours[second].append((first, step))
    least = (direct + crossings.min(1) / 2).tolist()
    pending = sorted(zip(least, range(len(least)), strict=True))
    while pending:
        resistance, cell = heapq.heappop(pending)
        for other, step in neighbours[cell] if resistance == least[cell] else ():
            if resistance + step < least[other]:
                least[other] = resistance + step
                heapq.heappush(pending, (least[other], other))
    return np.array(least)
