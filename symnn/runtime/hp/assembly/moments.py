"""Makes the low moments of a residual count for more than the rest.

Plain least squares gives up a little conservation to shrink the residual's fine oscillation, and that little is what
carries error across the domain. Weighting low degrees up brings the answer close to a Galerkin one.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from symnn.runtime.hp.space.basis import Table, basis

CUT = 0.5  # of the network's degree: the moments above it count as they are


def boosts(degrees: Tensor, dim: int, degree: int, order: int) -> Tensor:
    """The factor on a residual's part of each degree, for a network of `degree` under an operator of `order`."""
    factors = (CUT * degree / (1.0 + degrees.double())).clamp(min=1) ** order
    return torch.where(degrees == 0, mean_boost(dim, order) * factors, factors)


def mean_boost(dim: int, order: int) -> float:
    """A further factor on the mean, so that little leaks from a body that is all but insulated.

    One dimension has no corners to leak from, and higher orders have no conditioning to spare.
    """
    return 10.0 if dim > 1 and order <= 2 else 1.0


def highest_moment(degree: int) -> int:
    return max(int(CUT * degree) - 2, 0)


def greatest_boost(degree: int, order: int) -> float:
    return max(CUT * degree, 1) ** order


@dataclass(frozen=True)
class Moments:
    """A symmetric map of each group's rows that multiplies their low-degree parts."""

    basis: Tensor  # rows by moments, orthonormal, for each group or for all
    extra: Tensor  # moments by rows: the basis again, times each moment's factor less 1

    @classmethod
    def at(cls, table: Table, roots: Tensor, axes: tuple[int, ...], dim: int, degree: int, order: int) -> Moments:
        low = basis(axes, dim, highest_moment(degree), roots.device)
        values = low.matrix(table, (0,) * dim) * roots[..., None]
        # On a curve or a sliver some moments repeat others. The ridge drops those.
        gram = values.mT @ values + 1e-6 * torch.eye(low.size, dtype=roots.dtype, device=roots.device)
        modes = torch.linalg.solve_triangular(torch.linalg.cholesky(gram).mT, values, upper=True, left=False)
        return cls(modes, (modes * (boosts(low.index.sum(0), dim, degree, order) - 1)).mT.contiguous())

    def rows(self, values: Tensor) -> Tensor:
        """Maps the last axis of groups by rows."""
        return values + self._through(values, self.extra)

    def remainder(self, values: Tensor) -> Tensor:
        """What is left of groups by rows without the low moments."""
        return values - self._through(values, self.basis.mT)

    def _through(self, values: Tensor, back: Tensor) -> Tensor:
        return values @ self.basis @ back if back.ndim == 2 else (values[:, None] @ self.basis @ back)[:, 0]

    def columns(self, values: Tensor) -> Tensor:
        """Maps, in place, each column of groups by rows by columns."""
        return values.baddbmm_(self.basis.expand(len(values), -1, -1), self.extra @ values)
