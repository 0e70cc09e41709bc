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
from torch import Tensor

from symnn.program import Jet
from symnn.runtime.hp.assembly.interfaces import InterfaceRows
from symnn.runtime.hp.assembly.joins import Joins
from symnn.runtime.hp.assembly.local_rows import LocalValues
from symnn.runtime.hp.assembly.system import Evaluation
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.quadrature import Array

HARMLESS = 30.0  # a gain that the boosts on low moments cover: only the excess counts, so ordinary meshes have none


@dataclass(frozen=True)
class Gains:
    by_order: Tensor  # cells by axes by orders of derivative below the equations'
    top: Tensor  # each cell's largest, which is that of its equations
    contrast: Tensor  # the part of it that is due to F

    def on_jets(self, cells: Tensor, jets: Sequence[Jet]) -> Tensor:
        """Cells by jets."""
        orders = cells.new_tensor([jet.orders for jet in jets]).clamp(max=self.by_order.shape[2] - 1)
        return self.by_order[cells].gather(2, orders.T.expand(len(cells), -1, -1)).amax(1)


@dataclass(frozen=True)
class _Operator:
    """One equation's terms in the unknown that leads it. Arrays are cells by axes of space."""

    unknown: int
    leading: Array  # the size of the highest derivative along each axis, per unit of the unknown
    local: Array  # the length, in cell widths, at which another term matches it
    absorbing: Array  # the same, for terms with no derivative in space


def gains(space: FunctionSpace, at: Evaluation, joins: Sequence[Joins], scales: Tensor) -> Gains | None:
    """None if all are harmless, or if the fields lack a common, even order, so that no derivative is the flux."""
    dim, order, program = space.domain.dim, space.order, space.program
    fields = [unknown.orders[:dim] for unknown in program.unknowns if set(unknown.axes) & set(range(dim))]
    if order % 2 or set(fields) != {(order,) * dim}:
        return None
    widths = 2 * space.mesh.half[:, :dim]
    spans, jumps = space.domain.size[:dim] / widths, any(term.kind == "flux" for term in program.terms)
    if not jumps and spans.max() ** (order - 1) <= HARMLESS:
        return None
    operators, found, contrasts = _operators(space, at, scales), [], []
    for operator in operators:
        lengths = np.minimum(operator.local, spans).clip(min=1)
        if not jumps and lengths.max() ** (order - 1) <= HARMLESS:
            return None
        # In coordinates that make the operator isotropic, so that lengths along different axes compare.
        coefficients = operator.leading * widths**order
        coefficient = np.exp(np.log(coefficients).mean(1))
        sides = widths * (coefficient[:, None] / coefficients) ** (1 / order)
        extent, absorbed = (sides * spans).max(1), (sides * operator.absorbing).min(1)
        # Without fluxes to join, the equation could be divided by its coefficient, which then says nothing.
        conductivity = coefficient / coefficient.min() if jumps else np.ones(len(sides))
        supports = np.minimum(
            absorbed * np.maximum(absorbed / extent, 1) ** (order - 1), _walls(space, at, scales, operator, sides)
        )
        resistances = np.minimum(supports / conductivity, extent)
        reach = conductivity * _least_resistances(space, at, joins, sides / conductivity[:, None], resistances)
        contrasts.append(np.maximum(reach / np.minimum(extent, absorbed), 1))
        flux = np.minimum(reach[:, None] / (lengths * sides), 1) * contrasts[-1][:, None]
        orders = np.arange(order)
        found.append((lengths[..., None] ** orders * flux[..., None] ** (2 * orders >= order)).clip(min=1))
    if not found or (table := np.min(found, 0)).max() <= HARMLESS:
        return None
    excess = 1 - math.log(HARMLESS) / np.log(table.max((1, 2)).clip(min=HARMLESS))
    table = np.pad(table ** excess[:, None, None], ((0, 0), (0, space.dim - dim), (0, 0)), constant_values=1)
    top = table.max((1, 2))
    return Gains(*map(space.tensor, (table, top, np.minimum(np.min(contrasts, 0) ** excess, top))))


def _operators(space: FunctionSpace, at: Evaluation, scales: Tensor) -> list[_Operator]:
    dim, order = space.domain.dim, space.order
    found: dict[tuple[int, int], _Operator] = {}
    for equation in at.equations:
        rows = equation.rows
        sizes, cells = equation.sizes(scales).cpu().numpy(), rows.cells.cpu().numpy()
        orders = np.array([jet.orders[:dim] for jet in rows.jets])
        for unknown in rows.spans:
            highest = [Jet(unknown, tuple(order * (b == a) for b in range(space.dim))) for a in range(dim)]
            if not set(highest) <= set(rows.jets):
                continue
            leading = sizes[:, [rows.jets.index(jet) for jet in highest]]
            with np.errstate(all="ignore"):
                lengths = (leading[:, None] / sizes[..., None]) ** (1 / (order - orders))
            lengths = np.where((orders < order) & (sizes[..., None] > 0), lengths, np.inf)
            own = found.setdefault((id(rows.kernel), unknown), _Operator(unknown, *np.ones((3, len(scales), dim))))
            own.leading[cells] = leading / scales[rows.cells, unknown, None].cpu().numpy()
            own.local[cells] = lengths.min(1)
            own.absorbing[cells] = lengths[:, ~orders.any(1)].min(1, initial=np.inf)
    operators = list(found.values())
    return operators if all(((0 < each.leading) & (each.leading < np.inf)).all() for each in operators) else []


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
    faces = {id(rows.cells): (rows.cells, rows.axis) for rows in joins if rows.axis < space.domain.dim}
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
