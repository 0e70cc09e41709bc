"""Weights for the rows, from the sizes of the operators on each cell.

Each row is first divided by its operator's size, which puts it in units of the unknowns whatever the user's units.
Each cell's rows are then multiplied by the root of its volume times its stiffness, as in an energy norm; without
that, a very small cell would act as a hinge between its neighbours. Where cells are very thin or very stiff that is
not enough, and `influence.py` shifts the weight from their values to their fluxes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from symnn.program import Jet, Term
from symnn.runtime.hp.assembly.coupling_rows import CouplingValues
from symnn.runtime.hp.assembly.influence import Gains, gains
from symnn.runtime.hp.assembly.interfaces import InterfaceValues
from symnn.runtime.hp.assembly.joins import Joins
from symnn.runtime.hp.assembly.local_rows import LocalRows, LocalValues
from symnn.runtime.hp.assembly.system import Evaluation
from symnn.runtime.hp.space.function_space import FunctionSpace

LIGHTEST_WALL = 0.003
LIGHTEST_JOIN = 1e-3
ABSENT = 1e-9


@dataclass(frozen=True)
class Weighting:
    parts: list[Tensor]  # the factors on the rows of each of the system's parts
    joins: list[Tensor]
    emphasis: Tensor  # each cell's factor on rows in the unknowns' units
    scales: Tensor  # those units, by cell and unknown
    gains: Gains | None


def weigh(
    space: FunctionSpace, at: Evaluation, joins: Sequence[Joins], scales: Tensor, fixed: Mapping[str, float]
) -> Weighting:
    """`scales` are cells by unknowns. `fixed` gives, by kind of term, the factors that are not derived."""
    count, unknowns = len(space.mesh), space.program.unknowns
    shape = len(unknowns), space.dim, max(1, *(max(unknown.orders) for unknown in unknowns))
    # How much of some equation's size comes from derivatives above each order, by cell, unknown and axis.
    shares = scales.new_zeros(count, *shape).flatten(1)
    sizes: dict[int, Tensor] = {}  # of the equations' operators, by part
    for index, (term, part) in enumerate(at.parts):
        if term and term.kind == "equation" and not isinstance(part, InterfaceValues):
            sizes[index] = part.sizes(scales)
            if isinstance(part, LocalValues):
                by_jet, sizes[index] = sizes[index], sizes[index].sum(1)
                own = (by_jet * _inverse(sizes[index])[:, None]) @ _above(tuple(part.rows.jets), shape, space.device)
                shares.scatter_reduce_(0, part.rows.cells[:, None].expand_as(own), own, "amax")
    shares = torch.where(shares > 0, shares, 1.0).view(count, *shape)
    emphasis = _emphasis(space, at, sizes)
    if gain := gains(space, at, joins, scales, emphasis):
        sizes = {index: size / gain.on_equation(at.parts[index][1].rows) for index, size in sizes.items()}
        emphasis = _emphasis(space, at, sizes)

    factors = []
    for index, (term, part) in enumerate(at.parts):
        if term and term.kind in fixed:
            factors.append(part.rows.roots * fixed[term.kind])
            continue
        factor = emphasis[part.rows.cells]
        if isinstance(part, InterfaceValues):
            size = _size(part.behind, scales, gain) + _size(part.before, scales, gain)
            # The softer side gives way in value, and the stiffer one in flux.
            factor = factor.amax(0) if part.rows.flux else factor.amin(0)
        else:
            size = sizes[index] if index in sizes else _size(part, scales, gain)
        if isinstance(part, LocalValues) and term and term.kind == "condition":
            factor = factor * _wall(space, term, part.rows, shares)
        factors.append((part.rows.roots.t() * (factor * _inverse(size))).t())
    on_joins = []
    for rows in joins:
        share = shares[rows.cells, rows.unknown, rows.axis].amax(0)[:, rows.order].sqrt().clamp(min=LIGHTEST_JOIN)
        share = share * gain.on_joins(rows) if gain else share
        on_joins.append(share * rows.boost * (emphasis[rows.finer] / scales[rows.cells, rows.unknown].amax(0))[:, None])
    return Weighting(factors, on_joins, emphasis, scales, gain)


def _size(part: LocalValues | CouplingValues, scales: Tensor, gain: Gains | None) -> Tensor:
    """That of a condition's operator, with each derivative taken over the length on which it acts."""
    if isinstance(part, CouplingValues):
        return part.sizes(scales)
    return (part.sizes(scales) / gain.on_jets(part.rows) if gain else part.sizes(scales)).sum(1)


def _inverse(size: Tensor) -> Tensor:
    return torch.where(size > 0, 1 / size, 1.0)


@cache
def _above(jets: tuple[Jet, ...], shape: tuple[int, int, int], device: torch.device) -> Tensor:
    """For each jet: 1 at its unknown, each axis, and each order below its own."""
    table = torch.zeros(len(jets), *shape, dtype=torch.float64, device=device)
    for row, jet in zip(table, jets, strict=True):
        for axis, order in enumerate(jet.orders):
            row[jet.unknown, axis, :order] = 1
    return table.flatten(1)


def _emphasis(space: FunctionSpace, at: Evaluation, by_part: dict[int, Tensor]) -> Tensor:
    if not by_part or len(space.mesh) == 1:
        return space.lo.new_ones(len(space.mesh))
    stiffness: dict[int, Tensor] = {}
    for index, size in by_part.items():
        term, part = at.parts[index]
        stiffness.setdefault(id(term), size.new_zeros(len(space.mesh))).scatter_reduce_(
            0, part.rows.cells, size, "amax"
        )
    sizes = torch.stack(list(stiffness.values()))
    regional = any(unknown.region for unknown in space.program.unknowns)  # an equation then has no size in some cells
    usual = (torch.where(sizes > 0, sizes, torch.nan) if regional else sizes).nanmedian(1, keepdim=True).values
    relative = (sizes / usual).nan_to_num(1, 1, 1).clamp(min=1e-30)
    emphasis = (relative.amax(0) * (space.half / space.half.amax(0)).prod(1)).sqrt()
    return emphasis / emphasis.median()


def _wall(space: FunctionSpace, term: Term, rows: LocalRows, shares: Tensor) -> Tensor | float:
    """A wall is light where the highest derivative across it is weak.

    The residual of a boundary layer that is not yet resolved then stays at the wall instead of spreading evenly.
    """
    axes = range(space.domain.dim) if term.where.boundary else [a for a, _ in term.where.fixed if a < space.domain.dim]
    orders = [(u, axis, space.program.unknowns[u].orders[axis]) for u in rows.spans for axis in axes]
    tops = [shares[rows.cells, u, axis, order - 1] for u, axis, order in orders if order]
    return torch.stack(tops).amax(0).mul(2).clamp(LIGHTEST_WALL, 1) if tops else 1.0


def balances(space: FunctionSpace, at: Evaluation, norms: Tensor, sources: Sequence[float] = ()) -> Tensor:
    """For each unknown, the least size at which it would matter in an equation beside the other unknowns.

    Given each part's `sources`, it is beside those too, and the stated conditions that have one count as well.
    """
    extent, equations, given = space.tensor(space.mesh.hi.max(0) - space.mesh.lo.min(0)), [], []
    for (term, equation), source in zip(at.parts, sources or [0.0] * len(at.parts), strict=True):
        if not (term and term.line and isinstance(equation, LocalValues) and term.kind in ("equation", "condition")):
            continue
        # A control's multiplier may show in one derived condition alone, which is `against` the varied unknown.
        if source or (len(equation.rows.spans) > 1 and (term.kind == "equation" or term.against)):
            rows = equation.rows
            given.append(source)
            waves = ((space.waves / extent) ** extent.new_tensor([jet.orders for jet in rows.jets])).prod(1)
            by_cell = equation.slopes.abs().mean(2)
            # A number matters if it does anywhere, as the place of a pulse does in one cell only.
            number = space.tensor([not space.program.unknowns[jet.unknown].axes for jet in rows.jets])
            typical = torch.where(number, by_cell.mean(0), by_cell.median(0).values) * waves
            unknowns = space.tensor([jet.unknown for jet in rows.jets])
            equations.append(torch.zeros_like(norms).index_add_(0, unknowns, typical))
    if not equations:
        return torch.zeros_like(norms)
    effects, others = torch.stack(equations), 1 - torch.eye(len(norms), dtype=norms.dtype, device=norms.device)
    # Two unknowns that are both zero must not take each other's round-off for a yardstick.
    present = norms > ABSENT * ((effects * norms) @ others / effects).nan_to_num(0, 0, 0).amax(0)
    sizes = (((effects * norms * present) @ others + norms.new_tensor(given)[:, None]) / effects).nan_to_num(0, 0, 0)
    return torch.where(sizes > 0, sizes, torch.inf).amin(0).nan_to_num(0, 0, 0)
