"""Weights for the rows, from the sizes of the operators on each cell.

Each row is first divided by its operator's size, which puts it in units of the unknowns whatever the user's units.
Each cell's rows are then multiplied by the root of its volume times its stiffness, as in an energy norm; without
that, a very small cell would act as a hinge between its neighbours.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from symnn.program import Term
from symnn.runtime.tiles.coupling_rows import CouplingRows
from symnn.runtime.tiles.joins import Joins
from symnn.runtime.tiles.local_rows import WAVES, LocalRows
from symnn.runtime.tiles.network import Layout

Parts = Sequence[tuple[Term | None, LocalRows | CouplingRows | Joins]]
LIGHTEST_WALL = 0.003
LIGHTEST_JOIN = 1e-3


def weigh(layout: Layout, parts: Parts, scales: Tensor, fixed: dict[str, float]) -> Tensor:
    """Sets every part's `weight`, and returns each cell's factor. `scales` are cells by unknowns."""
    count, unknowns = len(layout.tiling), layout.program.unknowns
    depth = max(1, *(max(unknown.orders) for unknown in unknowns))
    # How much of some equation's size comes from derivatives above each order, by cell, unknown and axis.
    shares = scales.new_zeros(count, len(unknowns) * layout.dim * depth)
    stiffness: dict[int, Tensor] = {}
    for term, rows in parts:
        if term and term.kind in fixed:
            continue
        if isinstance(rows, LocalRows) and term:
            # A mean of roots, so that a coefficient that is singular at a wall does not mute its cell.
            by_jet = (rows.sizes(scales).sqrt() * rows.roots[:, None] ** 2).sum(2).square()
            size = by_jet.sum(1)
            rows.weight = rows.roots * _inverse(size)[:, None]
            if term.kind == "equation":
                above = [
                    [jet.unknown == u and jet.orders[axis] > k for u in range(len(unknowns)) for axis in range(layout.dim) for k in range(depth)]
                    for jet in rows.jets
                ]
                own = (by_jet * _inverse(size)[:, None]) @ size.new_tensor(above)
                shares.scatter_reduce_(0, rows.cells[:, None].expand_as(own), own, "amax")
                stiffness.setdefault(id(term), size.new_zeros(count)).scatter_reduce_(0, rows.cells, size, "amax")
        elif isinstance(rows, CouplingRows):
            size = rows.sizes(scales)
            rows.weight = rows.roots * _inverse(size)
            if term and term.kind == "equation":
                stiffness.setdefault(id(term), size.new_zeros(count)).scatter_reduce_(0, rows.cells[0], size, "amax")
    shares = torch.where(shares > 0, shares, 1.0).sqrt().view(count, len(unknowns), layout.dim, depth)

    emphasis = scales.new_ones(count)
    if stiffness:
        sizes = torch.stack(list(stiffness.values()))
        relative = (sizes / sizes.median(1, keepdim=True).values).nan_to_num(1, 1, 1).clamp(min=1e-30)
        emphasis = (relative.amax(0) * (layout.half / layout.half.amax(0)).prod(1)).sqrt()
        emphasis = emphasis / emphasis.median()
    for term, rows in parts:
        if isinstance(rows, Joins):
            share = shares[rows.cells, rows.unknown, rows.axis].amax(0)[:, rows.order].clamp(min=LIGHTEST_JOIN)
            rows.weight = share * rows.boost * (emphasis[rows.finer] / scales[rows.cells, rows.unknown].amax(0))[:, None]
        elif term and term.kind in fixed:
            rows.weight = rows.roots * fixed[term.kind]
        elif isinstance(rows, CouplingRows):
            rows.weight = rows.weight * emphasis[rows.cells].amax(0)
        elif term:
            factor = emphasis[rows.cells] * (_wall(layout, term, rows, shares) if term.kind == "condition" else 1)
            rows.weight = rows.weight * factor[:, None]
    return emphasis


def _inverse(size: Tensor) -> Tensor:
    return torch.where(size > 0, 1 / size, 1.0)


def _wall(layout: Layout, term: Term, rows: LocalRows, shares: Tensor) -> Tensor | float:
    """A wall is light where the highest derivative across it is weak.

    The misfit of a boundary layer that is not yet resolved then stays at the wall instead of spreading evenly.
    """
    axes = range(layout.domain.dim) if term.where.boundary else [a for a, _ in term.where.fixed if a < layout.domain.dim]
    orders = [(u, axis, layout.program.unknowns[u].orders[axis]) for u in rows.spans for axis in axes]
    tops = [shares[rows.cells, u, axis, order - 1] for u, axis, order in orders if order]
    return torch.stack(tops).amax(0).square().mul(2).clamp(LIGHTEST_WALL, 1) if tops else 1.0


def balances(layout: Layout, parts: Parts, norms: Tensor) -> Tensor:
    """For each unknown, the least size at which it would matter in an equation beside the other unknowns."""
    extent = layout.tensor(layout.tiling.hi.max(0) - layout.tiling.lo.min(0))
    least = torch.full_like(norms, torch.inf)
    for term, rows in parts:
        if isinstance(rows, LocalRows) and term and term.kind == "equation" and len(rows.spans) > 1:
            waves = ((WAVES / extent) ** extent.new_tensor([jet.orders for jet in rows.jets])).prod(1)
            typical = rows.slopes.abs().mean(2).median(0).values * waves
            effects = torch.zeros_like(norms).index_add_(0, layout.tensor([jet.unknown for jet in rows.jets]), typical)
            others = (effects * norms * (1 - torch.eye(len(norms), device=norms.device))).sum(1)
            least = torch.where((effects > 0) & (others > 0), torch.minimum(least, others / effects), least)
    return least.nan_to_num(0, 0, 0)
