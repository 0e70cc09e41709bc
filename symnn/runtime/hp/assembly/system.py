"""A problem's residual rows on one function space. `weighted.py` makes a least-squares problem of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor

from symnn.program import Jet, SpaceIntegral, Term, Where
from symnn.runtime.hp.assembly.coupling_rows import CouplingRows, CouplingValues, Reading
from symnn.runtime.hp.assembly.ellipticity import elliptic_axes
from symnn.runtime.hp.assembly.inner_rows import interface_rows, within
from symnn.runtime.hp.assembly.interfaces import InterfaceRows, InterfaceValues, after_instant
from symnn.runtime.hp.assembly.joins import Joins, joins
from symnn.runtime.hp.assembly.local_rows import LocalRows, LocalValues, is_local
from symnn.runtime.hp.assembly.mass import MassMatrix
from symnn.runtime.hp.assembly.points import Quadrature, quadratures
from symnn.runtime.hp.failure import require_memory
from symnn.runtime.hp.linalg.dissection import Plan
from symnn.runtime.hp.rewrites import reads_space
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.quadrature import rule_on

Rows = LocalRows | CouplingRows | InterfaceRows


@dataclass(frozen=True)
class Incoming:
    """Where a slab starts: for each order of time derivative, weights that do not vary in time."""

    time: float
    derivatives: list[Tensor]


@dataclass(frozen=True)
class Evaluation:
    """A system's unweighted rows at some weights, with their derivatives there."""

    weights: Tensor
    parts: list[tuple[Term | None, LocalValues | CouplingValues | InterfaceValues]]

    @property
    def equations(self) -> list[LocalValues]:
        return [part for term, part in self.parts if term and term.kind == "equation" and isinstance(part, LocalValues)]

    def is_finite(self) -> bool:
        return all(bool(part.values.isfinite().all()) for _, part in self.parts)


@dataclass
class Couplings:
    """The joins that follow a system's own rows, and the plan of elimination that their pattern decides."""

    joins: list[Joins]
    height: int
    plan: Plan | None = None  # made by the first factorisation that needs it


class System:
    """Once its rows are added it does not change: all that depends on weights is in the values that it returns."""

    def __init__(self, space: FunctionSpace, terms: tuple[Term, ...], incoming: Incoming | None = None) -> None:
        self.space, self.incoming, self.height = space, incoming, 0
        require_memory(len(space.mesh) * (len(space.mesh) + 6 * space.width**2), space.device)
        self.linear = True
        self.parts: list[tuple[Term | None, Rows]] = []
        self._couplings: dict[tuple[int, bytes], Couplings] = {}
        self.integral_equation = any(term.kind == "equation" and not is_local(term.kernel) for term in terms)
        self._quadratures: dict[Where, list[Quadrature]] = {}
        for term in terms:
            if term.kind in ("equation", "condition"):
                self._add_term(term)
        if incoming:
            self._add_incoming(incoming)
        for owner, interface in interface_rows(space, terms, self.height):
            self.linear &= interface.kernel.linear
            self.add(owner, interface)

    def add(self, term: Term | None, rows: Rows) -> None:
        self.linear &= not term or term.kernel.linear
        self.parts.append((term, rows))
        self.height += rows.rows.numel()

    def quadratures(self, where: Where) -> list[Quadrature]:
        if where not in self._quadratures:
            self._quadratures[where] = (
                within(self.quadratures(replace(where, within=None)), where.within)
                if where.within
                else quadratures(self.space, where)
            )
        return self._quadratures[where]

    @cached_property
    def sources(self) -> list[float]:
        """The mean size of each part's rows when every unknown is zero."""
        parts = self.evaluate(self.space.zeros()).parts
        return [float(part.values.abs().mean().nan_to_num(0, 0, 0)) for _, part in parts]

    @cached_property
    def mass(self) -> MassMatrix:
        return MassMatrix(self.space, self.quadratures(Where()))

    def _add_term(self, term: Term) -> None:
        if is_local(term.kernel):
            for quadrature in self.quadratures(term.where):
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
                jet = Jet(index, tuple(order * (axis == time) for axis in range(space.dim)))
                kernel = after_instant(space.program.terms, jet, incoming.time)
                for quadrature in self.quadratures(where):
                    weights = incoming.derivatives[order][quadrature.cells, space.columns[index]]
                    target = quadrature.jets(space.bases[index], weights, ((0,) * space.dim,))[:, 0]
                    self.add(Term("condition", kernel, 0, where), LocalRows(kernel, quadrature, self.height, target))

    def evaluate(self, weights: Tensor) -> Evaluation:
        return Evaluation(weights, [(term, rows.evaluate(weights)) for term, rows in self.parts])

    def couplings(self, at: Evaluation) -> Couplings:
        """Which joins are needed depends on the equations' slopes."""
        elliptic = elliptic_axes(self.space, at.equations)
        if (key := (self.height, elliptic.tobytes())) not in self._couplings:
            found = joins(self.space, elliptic, self.height)
            self._couplings[key] = Couplings(found, self.height + sum(rows.rows.numel() for rows in found))
        return self._couplings[key]
