"""The weak terms on a space: their residual, each cell's Jacobian, and the weights that conditions hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from symnn import limits
from symnn.program import Jet, Term, Where
from symnn.runtime.fitted.border import condition
from symnn.runtime.fitted.boundary import Boundary
from symnn.runtime.fitted.quadrature import Batch, Pattern, batches, called, row_of, table
from symnn.runtime.fitted.simplex import entities, rule
from symnn.runtime.fitted.space import Space, facet_units, per_entity
from symnn.runtime.hp.failure import Failure, require_memory
from symnn.runtime.integrals import spread
from symnn.runtime.quadrature import Domain

ENTRIES_AT_ONCE = 2**20  # of the products that are formed at each point
Slopes = dict[tuple[int, int, int, int], Any]  # by the test function's row and unknown, and then the solution's


class Linearisation(NamedTuple):
    matrices: Tensor  # cells by unknowns twice by units twice
    columns: Tensor  # for each unknown number, the residual's derivative by it
    rows: Tensor  # for each constraint, its derivative by each weight


def weak_terms(terms: Sequence[Term], batch: Batch, jets: Tensor) -> tuple[Tensor, Slopes]:
    """What multiplies the value and each derivative of each test function, and the slopes of that."""
    loads, slopes = torch.zeros_like(jets), Slopes()
    for term in terms:
        assert term.against
        test, (value, by_probe) = (row_of(term.against), term.against.unknown), called(term.kernel, batch, jets)
        loads[test] += value
        if not loads[test].sum().isfinite():
            raise Failure.not_finite(term.line)
        for probe, slope in zip(term.kernel.probes, by_probe, strict=True):
            if isinstance(probe, Jet):
                key = (*test, row_of(probe), probe.unknown)
                slopes[key] = slopes[key] + slope if key in slopes else slope
    return loads, slopes


class System:
    def __init__(self, domain: Domain, boundary: Boundary, space: Space, terms: Sequence[Term]) -> None:
        self.domain, self.boundary, self.space = domain, boundary, space
        self.linear = all(term.kernel.linear for term in terms)
        places = defaultdict[Where, list[Term]](list, {Where(): []})  # the domain comes first
        self.ranges: Tensor | None = None
        self.conditions = [term for term in terms if term.kind == "condition" and term.where != Where()]
        self.constraints = [term for term in terms if term.kind == "condition" and term.where == Where()]
        for term in terms:
            places[term.where] += [term] * (term.kind == "weak")
        self.parts = [(own, batch) for where, own in places.items() if own for batch in self.batches(where)]

    def batches(self, where: Where) -> Iterator[Batch]:
        """A point more than a straight cell's polynomials need, for data and for maps."""
        mesh, order = self.space.mesh, self.space.degree + 1
        if where == Where():
            return batches(self.domain, mesh, np.arange(len(mesh)), order)
        cells, sides = self.boundary.facets(mesh, where)
        return batches(self.domain, mesh, cells, order + 1, sides)

    def jets(self, batch: Batch, weights: Tensor) -> Tensor:
        space = self.space
        jets = batch.jets(weights[space.index[batch.index]], batch.table(space.degree))
        if space.constants:
            jets = torch.nn.functional.pad(jets, (0, 0, 0, 0, 0, space.constants))
            jets[0, space.unknowns :] = weights[-space.constants :, None, None]
        return jets

    def add_tested(self, total: Tensor, batch: Batch, loads: Tensor) -> None:
        tested = batch.tested(loads[:, : self.space.unknowns], batch.table(self.space.degree))
        total.index_add_(0, self.space.index[batch.index].ravel(), tested.ravel())

    def residual(self, weights: Tensor, found: Linearisation | None = None) -> Tensor:
        """By each unit, then of each constraint. It fills in the derivatives, and notes the `ranges` of the jets."""
        space, residual, ends = self.space, self.space.zeros(), list[Tensor]()
        for terms, batch in self.parts:
            limits.check()
            loads, slopes = weak_terms(terms, batch, jets := self.jets(batch, weights))
            self.add_tested(residual, batch, loads)
            ends += [] if self.linear else torch.aminmax(jets.flatten(2), dim=2)
            if found:
                self._add_slopes(found, batch, slopes, loads)
        self.ranges = torch.stack(torch.aminmax(torch.stack(ends), dim=0)) if ends else None
        for place, term in enumerate(self.constraints, -space.constants):
            residual[place], row = condition(self, term, weights)
            if found:
                found.rows[place] = row
        return residual

    def _add_slopes(self, found: Linearisation, batch: Batch, slopes: Slopes, loads: Tensor) -> None:
        space = self.space
        for number, column in enumerate(found.columns, space.unknowns):
            loads.zero_()
            for (row, unknown, _, by), slope in slopes.items():
                loads[row, unknown] += slope if by == number else 0
            self.add_tested(column, batch, loads)
        slopes = {key: slope for key, slope in slopes.items() if key[3] < space.unknowns}
        if batch.pattern[2] is None:
            found.matrices[batch.index] = _matrices(batch, slopes, space.unknowns, space.degree)
        elif slopes:
            found.matrices[batch.index] += _matrices(batch, slopes, space.unknowns, space.degree)

    def linearise(self, weights: Tensor) -> tuple[Tensor, Linearisation]:
        (count, unknowns, size), border = self.space.numbers.shape, (self.space.constants, self.space.size)
        require_memory(count * (unknowns * size) ** 2, weights.device)
        found = Linearisation(weights.new_empty(count, unknowns, unknowns, size, size), *weights.new_zeros(2, *border))
        return self.residual(weights, found), found

    def given(self) -> tuple[Tensor, Tensor]:
        """Which weights the conditions hold, and their values.

        The data are projected on each facet. Then the vertices, the edges and the faces are settled in turn, each at
        the mean of what its facets ask for, with the rest of each facet fitted again.
        """
        space, dim, numbers, data = self.space, self.space.mesh.dim, [], []
        for term in self.conditions:
            (unknown,) = (probe.unknown for probe in term.kernel.probes if isinstance(probe, Jet))
            for batch in self.batches(term.where):
                value, slopes = called(
                    term.kernel, batch, batch.weights.new_zeros(1, space.unknowns, *batch.weights.shape)
                )
                slope = next(s for s, probe in zip(slopes, term.kernel.probes, strict=True) if isinstance(probe, Jet))
                data.append(spread(-value / slope, batch.weights))
                numbers.append(space.numbers[batch.cells, unknown][:, facet_units(dim, space.degree)[batch.pattern[2]]])
                if not data[-1].isfinite().all():
                    raise Failure.not_finite(term.line)
        held, values = space.mesh.tensor(space.idle.copy()), space.zeros()
        if not data:
            return held, values
        index, roots = (
            space.mesh.tensor(np.concatenate(numbers)),
            space.mesh.tensor(rule(dim - 1, space.degree + 2)[1]).sqrt(),
        )
        units = table((dim - 1, space.degree + 2, None), space.degree, True, space.reference.device)[0] * roots[:, None]
        left, start = torch.cat(data) * roots, 0
        for size in range(1, min(dim, space.degree) + 1):
            end = start + len(entities(dim - 1, size)) * per_entity(size, space.degree)
            asked = left @ torch.linalg.pinv(units[:, start:])[: end - start].T
            values.scatter_reduce_(0, index[:, start:end].ravel(), asked.ravel(), "mean", include_self=False)
            values *= ~held
            left, start = left - values[index[:, start:end]] @ units[:, start:end].T, end
        return held.index_fill_(0, index.ravel(), True), values


def _matrices(batch: Batch, slopes: Slopes, unknowns: int, degree: int) -> Tensor:
    """Slopes that are constant on each cell need only the integrals of products of units."""
    rows, count, like = batch.pattern[0] + 1, len(batch.cells), batch.weights
    tensors = (spread(slope, like) for slope in slopes.values() if isinstance(slope, Tensor))
    varying = not all(torch.equal(slope, slope[:, :1].expand_as(like)) for slope in tensors)
    factors = like.new_zeros(count, like.shape[1] if varying else 1, unknowns, unknowns, rows, rows)
    for (a, i, b, j), slope in slopes.items():
        factors[:, :, i, j, a, b] = spread(slope, like)[:, : factors.shape[1]] if isinstance(slope, Tensor) else slope
    chain = like.new_zeros(*batch.determinants.shape, rows, rows)
    chain[..., 0, 0], chain[..., 1:, 1:] = 1, batch.inverse.permute(2, 3, 0, 1)
    units = batch.table(degree)
    if not (varying or batch.curved or any(each.power for each in batch.domain.program.coordinates)):
        local = chain[:, :, None].mT @ factors[:, 0] @ chain[:, :, None] * batch.sizes[..., None, None, None]
        return (local.view(-1, rows * rows) @ _products(batch.pattern, degree, batch.device)).view(
            count, unknowns, unknowns, *[units.shape[2]] * 2
        )
    used = sorted({key[side] for key in slopes for side in (0, 2)})
    chain, factors = chain[..., used, :], factors[..., used, :][..., used]
    step = 1 + ENTRIES_AT_ONCE // (units.numel() * (unknowns if varying else 1))
    parts = (slice(start, start + step) for start in range(0, count, step))
    return torch.cat([_by_points(chain[part], factors[part], batch.weights[part], units) for part in parts])


def _by_points(chain: Tensor, factors: Tensor, weights: Tensor, units: Tensor) -> Tensor:
    limits.check()
    (count, points), rows, size, unknowns = weights.shape, chain.shape[2], units.shape[2], factors.shape[2]
    scaled = (chain * weights.sqrt()[..., None, None]).transpose(0, 1).reshape(points, -1, len(units))
    jets = (scaled @ units.transpose(0, 1)).view(points, count, rows, size).transpose(0, 1)
    if factors.shape[1] > 1:
        tests = jets.flatten(1, 2).mT
        blocks = (tests @ (pair @ jets).flatten(1, 2) for pair in factors.flatten(2, 3).unbind(2))
        return torch.stack(list(blocks), 1).unflatten(1, (unknowns, unknowns))
    products = (jets.flatten(2).mT @ jets.flatten(2)).view(count, rows, size, rows, size).transpose(2, 3)
    return (factors.reshape(count, unknowns**2, -1) @ products.reshape(count, rows**2, -1)).view(
        count, unknowns, unknowns, size, size
    )


@lru_cache(maxsize=8)
def _products(pattern: Pattern, degree: int, device: torch.device) -> Tensor:
    """The means of each pair of derivatives of each pair of units."""
    units = table(pattern, degree, True, device)
    shares = units.new_tensor(rule(pattern[0] - (pattern[2] is not None), pattern[1])[1])
    return ((units * shares[:, None]).mT[:, None] @ units).flatten(0, 1).flatten(1)
