"""A problem's residuals on one layout, weighted so that no loss weight is left to set."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symnn.program import Jet, SpaceIntegral, Term, Where
from symnn.runtime.hp.adapt.sampling import switches_on_unknowns
from symnn.runtime.hp.assembly.coupling_rows import CouplingRows, Reading
from symnn.runtime.hp.assembly.ellipticity import elliptic_axes
from symnn.runtime.hp.assembly.interfaces import interface_rows
from symnn.runtime.hp.assembly.joins import joins
from symnn.runtime.hp.assembly.local_rows import LocalRows, is_local
from symnn.runtime.hp.assembly.mass import MassMatrix
from symnn.runtime.hp.assembly.points import Quadrature, cell_ends, quadratures
from symnn.runtime.hp.assembly.weighting import Rows, weigh
from symnn.runtime.hp.failure import Failure, require_memory
from symnn.runtime.hp.linalg.dissection import Plan, plan
from symnn.runtime.hp.linalg.factor import DenseFactor, Factor, SparseFactor
from symnn.runtime.hp.linalg.jacobian import Jacobian
from symnn.runtime.hp.rewrites import reads_space
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.integrals import jet_kernel
from symnn.runtime.quadrature import rule_on

QR_WORK = 4e9


@dataclass(frozen=True)
class Incoming:
    """Where a slab starts: for each order of time derivative, weights that do not vary in time."""

    time: float
    derivatives: list[Tensor]


class System:
    def __init__(self, space: FunctionSpace, terms: tuple[Term, ...], incoming: Incoming | None = None) -> None:
        self.space, self.incoming, self.height = space, incoming, 0
        require_memory(len(space.mesh) * (len(space.mesh) + 6 * space.width**2), space.device)
        self.linear, self.switches = True, False  # the latter on a line, at places that the solution decides
        self.parts: list[tuple[Term | None, Rows]] = []
        self.fixed_factors: dict[str, float] = {}  # by kind of term, for rows whose weights are not derived
        self._plan: Plan | None = None
        self._joined = False
        self._integral_equation = any(term.kind == "equation" and not is_local(term.kernel) for term in terms)
        self._quadratures: dict[Where, list[Quadrature]] = {}
        for term in terms:
            if term.kind in ("equation", "condition"):
                self._add_term(term)
        if incoming:
            self._add_incoming(incoming)
        for interface in interface_rows(space, terms, self.height):
            self.add(None, interface)
        self.emphasis = space.lo.new_ones(len(space.mesh))  # each cell's factor on rows in the unknowns' units

    def add(self, term: Term | None, rows: Rows) -> None:
        self.linear &= not term or term.kernel.linear
        self.parts.append((term, rows))
        self.height += rows.rows.numel()

    def quadratures(self, where: Where) -> list[Quadrature]:
        if where not in self._quadratures:
            self._quadratures[where] = quadratures(self.space, where)
        return self._quadratures[where]

    @cached_property
    def mass(self) -> MassMatrix:
        return MassMatrix(self.space, self.quadratures(Where()))

    def _add_term(self, term: Term) -> None:
        if is_local(term.kernel):
            line = self.space.dim == 1 and term.kind == "equation" and not term.kernel.linear
            ends = [cell_ends(self.space)] if line and switches_on_unknowns(self.space.domain, term) else []
            self.switches |= bool(ends)
            for quadrature in self.quadratures(term.where) + ends:
                self.add(term, LocalRows(term.kernel, quadrature, self.height))
            return
        space = self.space
        home = self._home(term)
        for where in [home, *self._far_sides(term)]:
            for quadrature in self.quadratures(where):
                real = quadrature.roots > 0
                cells, place = quadrature.cells[:, None].expand_as(real)[real], quadrature.place.take(real)
                for axis, value in home.fixed:
                    place.points[:, axis] = value
                reading = Reading(space, term.kernel, place, cells if where is home else None)
                self.add(term, CouplingRows(reading, cells, quadrature.roots[real], self.height))

    def _far_sides(self, term: Term) -> list[Where]:
        """The other walls that a condition reads, which may be tiled more finely than its own."""
        fixed = dict(term.where.fixed)
        if self.space.dim - bool(self.space.program.axes("time")) < 2 or len(fixed) != 1:
            return []
        places = {
            probe.at for probe in term.kernel.probes if isinstance(probe, Jet) and set(dict(probe.at)) == set(fixed)
        }
        return [Where(((axis, value),)) for ((axis, value),) in sorted(places, key=str) if not isinstance(value, str)]

    def _home(self, term: Term) -> Where:
        """Where a term that reads several cells is trained. A constraint is the same all over space."""
        moving = reads_space(self.space.program, term.kernel)
        integral = any(isinstance(probe, SpaceIntegral) for probe in term.kernel.probes)
        if term.kind == "equation" or moving or not integral or term.where.boundary:
            return term.where
        domain, mesh = self.space.domain, self.space.mesh
        inside = rule_on(domain, Where(), mesh.lo[:1], mesh.hi[:1], 3, self.space.device).points[0].tolist()
        return replace(
            term.where, fixed=tuple((dict(enumerate(inside[: domain.dim])) | dict(term.where.fixed)).items())
        )

    def _add_incoming(self, incoming: Incoming) -> None:
        space, time = self.space, self.space.domain.dim
        where = Where(fixed=((time, incoming.time),))
        for index, unknown in enumerate(space.program.unknowns):
            for order in range(unknown.orders[time]):
                kernel = jet_kernel(Jet(index, tuple(order * (axis == time) for axis in range(space.dim))))
                for quadrature in self.quadratures(where):
                    weights = incoming.derivatives[order][quadrature.cells, space.columns[index]]
                    target = quadrature.jets(space.bases[index], weights, ((0,) * space.dim,))[:, 0]
                    self.add(Term("condition", kernel, 0, where), LocalRows(kernel, quadrature, self.height, target))

    def _add_joins(self) -> None:
        """They come last, since which are needed depends on the equations' slopes."""
        equations = [r for term, r in self.parts if term and term.kind == "equation" and isinstance(r, LocalRows)]
        for rows in joins(self.space, elliptic_axes(self.space, equations), self.height):
            self.add(None, rows)
        self._joined = True

    def values(self, weights: Tensor) -> list[Tensor]:
        """Each part's unweighted rows. The parts keep their slopes there, for `linearised`."""
        values = [rows.values(weights) for _, rows in self.parts]
        if not self._joined:
            self._add_joins()
            values += [rows.values(weights) for _, rows in self.parts[len(values) :]]
        return values

    def weighted(self, values: list[Tensor]) -> Tensor:
        return torch.cat([rows.weighted(value).ravel() for value, (_, rows) in zip(values, self.parts, strict=True)])

    def residuals(self, weights: Tensor) -> Tensor:
        return self.weighted(self.values(weights))

    def linearise(self, weights: Tensor, scales: Tensor | None = None) -> tuple[Tensor, Jacobian]:
        return self.linearised(self.values(weights), scales)

    def linearised(self, values: list[Tensor], scales: Tensor | None) -> tuple[Tensor, Jacobian]:
        """The residuals and their Jacobian at the latest `values`. Given the unknowns' scales, it weighs anew."""
        if scales is not None:
            self.emphasis = weigh(self.space, self.parts, scales.expand(len(self.emphasis), -1), self.fixed_factors)
        jacobian = Jacobian(self.height, (len(self.space.mesh), self.space.width))
        for _, rows in self.parts:
            if isinstance(rows, LocalRows):
                jacobian.local.append(rows.blocks())
            else:
                jacobian.coupling += rows.blocks()
        residuals = self.weighted(values)
        if not residuals.isfinite().all():
            raise self._not_finite(values, residuals)
        return residuals, jacobian

    def _not_finite(self, values: list[Tensor], residuals: Tensor) -> Failure:
        for found in (values, [residuals[rows.rows] for _, rows in self.parts]):
            for value, (term, _) in zip(found, self.parts, strict=True):
                if term and term.line and not value.isfinite().all():
                    return Failure.not_finite(term.line)
        return Failure.not_finite(0)

    def factor(self, jacobian: Jacobian) -> Factor:
        count, width = jacobian.shape
        weights = count * width
        delicate = bool(self.fixed_factors.get("smoothing")) and self.height * weights**2 <= QR_WORK
        if jacobian.small or delicate or self._integral_equation:
            require_memory(2 * weights * (weights + self.height), self.space.device)
            return DenseFactor(jacobian, delicate)
        if self._plan is None:
            frames = self.space.mesh.cells
            rows, cells = jacobian.coupling_entries()
            self._plan = plan(rows, cells, frames.lo + frames.hi)
        require_memory(self._plan.entries(width) + count * width**2, self.space.device)
        return SparseFactor(jacobian, self._plan)

    def oscillation(self, residuals: Tensor) -> Tensor:
        """The part of each cell's misfit that is too fine to have spread from elsewhere: sources it cannot follow."""
        total = torch.zeros_like(self.emphasis)
        for term, rows in self.parts:
            if (
                term
                and term.kind in ("equation", "condition")
                and isinstance(rows, LocalRows)
                and rows.quadrature.moments
            ):
                total.index_add_(0, rows.cells, rows.quadrature.moments.remainder(residuals[rows.rows]).square().sum(1))
        return total.sqrt() / self.emphasis

    def residual_norms(self, residuals: Tensor) -> Tensor:
        """Each cell's residual, relative to the unknowns' scales. Cells share that of a row between them."""
        rows, cells, shares = self._attribution
        total = torch.zeros_like(self.emphasis).index_add_(0, cells, residuals[rows].square() * shares)
        return total.sqrt() / self.emphasis

    @cached_property
    def _attribution(self) -> tuple[Tensor, Tensor, Tensor]:
        """Entries of a row, a cell that answers for it, and that cell's share."""
        entries = []
        for term, part in self.parts:
            if not (term and term.kind in self.fixed_factors):
                rows, sides = part.rows.view(len(part.rows), -1), torch.atleast_2d(part.cells)
                shares = self.emphasis.new_full([rows.numel()], 1 / len(sides))
                entries += [(rows.ravel(), cells.repeat_interleave(rows.shape[1]), shares) for cells in sides]
        rows, cells, shares = map(torch.cat, zip(*entries, strict=True))
        return rows, cells, shares
