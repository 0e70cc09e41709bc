"""Integrals of a fitted network by its own cells, with fluxes and reactions taken from the weak form.

Where u is given, the weak terms tested by a function c sum to the integral there of c times the outward flux. That
sum converges as the energy does, and the flux itself far more slowly beside an edge. So an integrand that is c times
the flux is corrected by their difference (Babuska and Miller, Int. J. Numer. Methods Eng. 20 (1984), 1085-1109).
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Kernel, Normal, Where
from symnn.runtime.fitted.assembly import Slopes, weak_terms
from symnn.runtime.fitted.boundary import Boundary, facet_corners
from symnn.runtime.fitted.first_mesh import is_narrow_in_jets, narrow_data, too_wide
from symnn.runtime.fitted.network import FittedNetwork
from symnn.runtime.fitted.quadrature import Batch, batches, called, local_points, row_of
from symnn.runtime.fitted.survey import CellSurvey
from symnn.runtime.integrals import spread
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import Domain
from symnn.runtime.reading.estimates import CHANGE_MARGIN, Estimate
from symnn.runtime.reading.peaks import Function, Survey

DIVERGING = 0.02  # of its size: an integral that changes by more may be infinite, which only shells can tell


def _is_local(kernel: Kernel) -> bool:
    return all(isinstance(p, Normal) or (isinstance(p, Jet) and sum(p.orders) < 2 and not p.at) for p in kernel.probes)


class CellIntegrals:
    """Of a network and its comparison, which have the same cells."""

    def __init__(self, domain: Domain, network: FittedNetwork, comparison: FittedNetwork) -> None:
        self.domain, self.network, self.mesh, self.degree = domain, network, network.mesh, network.degree
        self.series, self.terms = (network.weights.data, comparison.weights.data), domain.program.galerkin

    @cached_property
    def boundary(self) -> Boundary:
        return Boundary(self.domain, self.mesh)

    def integral(self, kernel: Kernel, where: Where, tolerance: float) -> Estimate | None:
        """None unless a plain rule on each cell is shown to be enough."""
        if not _is_local(kernel) or kernel.switches or (where != Where() and self.boundary.marks(where) is None):
            return None
        if self._is_narrow(kernel, where):
            return None
        (value, size), (rough, _) = (self._sums(kernel, where, series, self.degree + 2) for series in self.series)
        rule = (self._sums(kernel, where, self.series[0], self.degree + 1)[0] - value).abs()
        if where != Where() and any(isinstance(p, Jet) and any(p.orders) for p in kernel.probes):
            factors = self._factors(kernel, where)
            value, rough = (
                total + (factors * own).sum() for total, own in zip((value, rough), self._defects, strict=True)
            )
        if rule > tolerance * size and self.domain.meshed:
            # No other rule fits such a shape. One of twice the order shows what a kink or a root costs.
            own, finer = (self._sums(kernel, where, self.series[0], n * (self.degree + 2))[0] for n in (1, 2))
            rule, tolerance = CHANGE_MARGIN * (rule + (finer - own).abs()), DIVERGING
        if not (rule <= tolerance * size and (change := (value - rough).abs()) <= DIVERGING * size):
            return None
        return Estimate.of(value[None], CHANGE_MARGIN * change + rule, size[None])

    def survey(self, kernel: Kernel, function: Function, extent: Extent) -> Survey | None:
        """None if the function may vary too fast for the cells."""
        return (
            None
            if kernel.waves or not _is_local(kernel) or self._is_narrow(kernel, Where())
            else CellSurvey(function, extent, self.network)
        )

    def _is_narrow(self, kernel: Kernel, where: Where) -> bool:
        found = narrow_data(self.domain, kernel, where)
        if found and len(too_wide(self.mesh, found, np.arange(len(self.mesh)))):
            return True
        return bool(kernel.bounds and kernel.bounds.probes) and is_narrow_in_jets(self.domain, kernel, self._ranges)

    @cached_property
    def _ranges(self) -> Tensor:
        jets = torch.cat([self._jets(batch, self.series[0]).flatten(2) for batch in self._batches(Where(), 3)], 2)
        return torch.stack(torch.aminmax(jets, dim=2))

    def _batches(self, where: Where, order: int) -> Iterator[Batch]:
        cells, sides = (np.arange(len(self.mesh)), None) if where == Where() else self.boundary.facets(self.mesh, where)
        return batches(self.domain, self.mesh, cells, order, sides)

    def _jets(self, batch: Batch, series: Tensor) -> Tensor:
        return batch.jets(series[batch.index], batch.table(self.degree, hierarchical=False))

    def _sums(self, kernel: Kernel, where: Where, series: Tensor, order: int) -> Tensor:
        """Of the integrand, and of the sizes of its terms."""
        total = series.new_zeros(2)
        for batch in self._batches(where, order):
            value, slopes = called(kernel, batch, jets := self._jets(batch, series))
            read = zip(kernel.probes, slopes, strict=True)
            terms = sum(abs(slope * jets[row_of(p), p.unknown]) for p, slope in read if isinstance(p, Jet))
            size = spread(abs(value), batch.weights).fmax(spread(terms, batch.weights).nan_to_num(0, 0))
            total += torch.stack([(each * batch.weights).sum() for each in (value, size)])
        return total

    def _bulk(self, batch: Batch, jets: Tensor) -> tuple[Tensor, Slopes]:
        """The weak terms of the domain. On a facet they are read just inside, where its own material is."""
        return weak_terms([term for term in self.terms if term.where == Where()], batch.from_inside(), jets)

    @cached_property
    def _held(self) -> list[tuple[Where, int]]:
        conditions = (term for term in self.terms if term.kind == "condition" and term.where != Where())
        return [(term.where, p.unknown) for term in conditions for p in term.kernel.probes if isinstance(p, Jet)]

    @cached_property
    def _defects(self) -> list[Tensor]:
        """For each network, vertices by unknowns: the weak terms less the flux through held faces, against hats."""
        mesh, order = self.mesh, self.degree + 1
        defects = self.series[0].new_zeros(2, mesh.cells.max() + 1, self.series[0].shape[1])
        held = [facet_corners(mesh, *self.boundary.facets(mesh, where)).ravel() for where, _ in self._held]
        near = np.flatnonzero(np.isin(mesh.cells, np.concatenate([[], *held])).any(1))
        for where in dict.fromkeys(term.where for term in self.terms if term.kind == "weak"):
            terms = [term for term in self.terms if term.where == where and term.kind == "weak"]
            for batch in (
                batches(self.domain, mesh, near, order) if where == Where() else self._batches(where, order + 1)
            ):
                for own, series in zip(defects, self.series, strict=True):
                    tested = batch.tested(weak_terms(terms, batch, self._jets(batch, series))[0], batch.table(1))
                    own.index_add_(0, mesh.tensor(mesh.cells[batch.cells].ravel()), tested.mT.flatten(0, 1))
        for where, unknown in self._held:
            for batch in self._batches(where, order + 1):
                hats = mesh.tensor(local_points(batch.pattern)[0])
                for own, series in zip(defects, self.series, strict=True):
                    flux = (self._bulk(batch, self._jets(batch, series))[0][1:, unknown] * batch.normals).sum(0)
                    own[:, unknown].index_add_(
                        0, mesh.tensor(mesh.cells[batch.cells].ravel()), (flux * batch.weights @ hats).ravel(), alpha=-1
                    )
        return list(defects)

    def _factors(self, kernel: Kernel, where: Where) -> Tensor:
        """Vertices by unknowns: the c that matches the integrand's slopes best, where the unknown is held."""
        mesh, count = self.mesh, self.series[0].shape[1]
        sums, held = torch.zeros_like(torch.stack(self._defects)), self.series[0].new_zeros(mesh.cells.max() + 1, count)
        for batch in self._batches(where, 1):
            jets = self._jets(batch, self.series[0])
            wanted, fluxes = torch.zeros_like(jets), jets.new_zeros(count, *jets.shape)
            for probe, slope in zip(kernel.probes, called(kernel, batch, jets)[1], strict=True):
                if isinstance(probe, Jet):
                    wanted[row_of(probe), probe.unknown] += slope
            for (row, unknown, *by), slope in self._bulk(batch, jets)[1].items():
                fluxes[(unknown, *by)] += slope * batch.normals[row - 1] if row else 0
            factors = torch.linalg.pinv(fluxes[:, 1:].flatten(1, 2)[..., 0].permute(2, 1, 0)) @ wanted[1:].flatten(
                0, 1
            ).permute(1, 0, 2)
            corners = mesh.tensor(facet_corners(mesh, batch.cells, np.full(len(batch.cells), batch.pattern[2])))
            own = torch.stack([factors[..., 0], torch.ones_like(factors[..., 0])]).nan_to_num(0, 0, 0)
            sums.index_add_(1, corners.ravel(), own.repeat_interleave(mesh.dim, 1))
        for place, unknown in self._held:
            held[facet_corners(mesh, *self.boundary.facets(mesh, place)), unknown] = 1
        return held * sums[0] / sums[1].clamp(min=1)
