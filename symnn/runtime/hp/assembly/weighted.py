"""A system with a weight on every row: the least-squares problem itself."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from symnn.runtime.hp.assembly.local_rows import LocalRows, LocalValues
from symnn.runtime.hp.assembly.mass import MassMatrix
from symnn.runtime.hp.assembly.system import Couplings, Evaluation, System
from symnn.runtime.hp.assembly.weighting import Weighting, weigh
from symnn.runtime.hp.failure import Failure, require_memory
from symnn.runtime.hp.linalg.dissection import plan, slab_plan
from symnn.runtime.hp.linalg.factor import DenseFactor, Factor, SparseFactor, least_squares
from symnn.runtime.hp.linalg.jacobian import Jacobian
from symnn.runtime.hp.linalg.orthogonal import OrthogonalFactor

QR_WORK = 4e9  # operations that a dense QR may take
PATIENT_ITERATIONS = 8  # of conjugate gradients: a factor that needs more for one digit is dearer than QR
RECOVERED = 0.1


class WeightedSystem:
    """It never changes, so its residuals depend on the weights alone. To weigh the rows anew, make another."""

    def __init__(
        self, system: System, couplings: Couplings, weighting: Weighting, fixed_factors: Mapping[str, float]
    ) -> None:
        self.unweighted, self.couplings, self.weighting = system, couplings, weighting
        self.space, self.parts, self.linear = system.space, system.parts, system.linear
        self.height, self.emphasis, self.fixed_factors = couplings.height, weighting.emphasis, fixed_factors

    @classmethod
    def at(
        cls,
        system: System,
        at: Evaluation,
        scales: Tensor,
        fixed_factors: Mapping[str, float] | None = None,
        couplings: Couplings | None = None,
    ) -> WeightedSystem:
        """Weighs the rows by their operators at `at`, for unknowns of these sizes, overall or by cell.

        `fixed_factors` are by kind of term, for rows whose weights are not derived.
        """
        couplings, fixed, space = couplings or system.couplings(at), fixed_factors or {}, system.space
        weighting = weigh(space, at, couplings.joins, scales.expand(len(space.mesh), -1), fixed)
        return cls(system, couplings, weighting, fixed)

    @property
    def mass(self) -> MassMatrix:
        return self.unweighted.mass

    def residuals(self, weights: Tensor) -> Tensor:
        return self.weighted(self.unweighted.evaluate(weights))

    def weighted(self, at: Evaluation) -> Tensor:
        own = [part.weighted(factors) for (_, part), factors in zip(at.parts, self.weighting.parts, strict=True)]
        joins = zip(self.couplings.joins, self.weighting.joins, strict=True)
        return torch.cat([rows.ravel() for rows in own + [rows.weighted(at.weights, on) for rows, on in joins]])

    def linearise(self, at: Evaluation) -> tuple[Tensor, Jacobian]:
        """The residuals and their Jacobian. Fails if they are not finite."""
        jacobian = Jacobian(self.height, (len(self.space.mesh), self.space.width))
        for (_, part), factors in zip(at.parts, self.weighting.parts, strict=True):
            if isinstance(part, LocalValues):
                jacobian.local.append(part.blocks(factors))
            else:
                jacobian.coupling += part.blocks(factors)
        for rows, factors in zip(self.couplings.joins, self.weighting.joins, strict=True):
            jacobian.coupling += rows.blocks(factors)
        residuals = self.weighted(at)
        if not residuals.isfinite().all():
            raise self._not_finite(at, residuals)
        return residuals, jacobian

    def _not_finite(self, at: Evaluation, residuals: Tensor) -> Failure:
        for found in ([part.values for _, part in at.parts], [residuals[rows.rows] for _, rows in self.parts]):
            for value, (term, _) in zip(found, self.parts, strict=True):
                if term and term.line and not value.isfinite().all():
                    return Failure.not_finite(term.line)
        return Failure.not_finite(0)

    def factor(self, jacobian: Jacobian) -> Factor:
        """Cholesky's, unless its round-off hides a direction that QR can see."""
        weights = jacobian.shape[0] * jacobian.shape[1]
        if self.fixed_factors.get("smoothing") and self.height * weights**2 <= QR_WORK:
            return self._factor(jacobian, orthogonal=True, dense=True)
        factor = self._factor(jacobian, orthogonal=False)
        # In a slab every direction is held by the incoming state, and with data some are meant to be loose.
        # Without gains the cells are alike, and a weak direction is the problem's own, which the last check finds.
        ordinary = self.unweighted.incoming or self.fixed_factors or not self.weighting.gains
        if ordinary or not self.hides(jacobian, factor):
            return factor
        finer = self.orthogonal_factor(jacobian)
        return factor if self.hides(jacobian, finer) else finer

    def orthogonal_factor(self, jacobian: Jacobian) -> Factor:
        return self._factor(jacobian, orthogonal=True)

    def _factor(self, jacobian: Jacobian, orthogonal: bool, dense: bool = False) -> Factor:
        (count, width), couplings = jacobian.shape, self.couplings
        if dense or jacobian.small or self.unweighted.integral_equation:
            require_memory(2 * count * width * (count * width + self.height), self.space.device)
            return DenseFactor(jacobian, orthogonal)
        if couplings.plan is None:
            frames = self.space.mesh.cells
            rows, cells = jacobian.coupling_entries()
            centres, time = frames.lo + frames.hi, self.space.domain.dim
            if self.unweighted.incoming:
                centres[:, time] = 0
            couplings.plan = (slab_plan if self.unweighted.incoming else plan)(rows, cells, centres)
        require_memory((1 + 2 * orthogonal) * couplings.plan.entries(width) + count * width**2, self.space.device)
        return (OrthogonalFactor if orthogonal else SparseFactor)(jacobian, couplings.plan)

    def hides(self, jacobian: Jacobian, factor: Factor) -> bool:
        """Whether a solve with the factor fails to find a known answer: constants, which weak directions resemble."""
        scales, constants = self.weighting.scales.amin(0), self.space.zeros().repeat(len(self.space.columns), 1, 1)
        for own, columns, scale in zip(constants, self.space.columns, scales, strict=True):
            own[:, columns.start] = scale
        images = jacobian.apply(constants)
        known = constants[images.any(1)].sum(0)  # no factor can find a level that is quite free

        def found(_: Tensor, total: Tensor) -> bool:
            return bool((self.mass.norms(total[0] - known) < RECOVERED * scales).all())

        total, iterations = least_squares(jacobian, factor, images.sum(0)[None], found, PATIENT_ITERATIONS)
        return iterations == PATIENT_ITERATIONS and not found(total, total)

    def oscillation(self, residuals: Tensor) -> Tensor:
        """The part of each cell's residual that is too fine to have spread from elsewhere: sources it cannot follow."""
        total = torch.zeros_like(self.emphasis)
        for term, rows in self.parts:
            stated = term and term.kind in ("equation", "condition")
            if stated and isinstance(rows, LocalRows) and rows.quadrature.moments:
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
        derived = [
            (rows.rows, rows.cells) for term, rows in self.parts if not (term and term.kind in self.fixed_factors)
        ]
        for rows, cells in derived + [(rows.rows, rows.cells) for rows in self.couplings.joins]:
            rows, sides = rows.view(len(rows), -1), torch.atleast_2d(cells)
            shares = self.emphasis.new_full([rows.numel()], 1 / len(sides))
            entries += [(rows.ravel(), side.repeat_interleave(rows.shape[1]), shares) for side in sides]
        rows, cells, shares = map(torch.cat, zip(*entries, strict=True))
        return rows, cells, shares
