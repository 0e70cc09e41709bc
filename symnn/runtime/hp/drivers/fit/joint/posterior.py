"""The linearised fit of the shared values, with a Gaussian prior on each law whose strength the data choose.

A law's Chebyshev coefficients beyond the straight line are c_j ~ N(0, (sigma*r*d_j)^2), where sigma is the noise and
d_j a rate of decay. With s_i and y_i the singular values of the slopes times d_j, and the data along their vectors,

    -2 log evidence = sum log(1 + r^2 s_i^2) + Q/sigma^2 + n log sigma^2,    Q = sum y_i^2/(1 + r^2 s_i^2) + the rest.

The fit takes the likeliest r and d, and the band averages over them all: MacKay, Neural Computation 4 (1992).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from symnn.runtime.held import Shared
from symnn.runtime.laws.series import TERMS
from symnn.runtime.quadrature import Array

FREE = 2  # coefficients with no prior: the straight line
_DEGREES = np.arange(FREE, TERMS) / FREE
# Analytic laws have coefficients that fall geometrically, and laws with a kink have ones that fall as a power.
DECAYS = np.array(
    [rate ** (FREE * (1 - _DEGREES)) for rate in (1.1, 1.2, 1.35, 1.6, 2, 3, 5, 10, 30, 300)]
    + [_DEGREES**-power for power in (2, 3, 4)]
).clip(min=1e-30)
STRENGTHS = 10.0 ** np.arange(-2, 11, 0.2)  # r, times the largest singular value
BINDING = 1e5  # the weight of a constraint, beside the data
DISTINCT = 1e-7  # constraints that differ by less are one
RIDGE = 1e-9  # keeps the step finite in a direction that nothing determines
DRAWS = 16  # of the priors, over which a band is averaged


@dataclass
class Priors:
    """Those that one law could have, as the noise over each coefficient's spread."""

    stiffness: Array  # priors by coefficients
    chances: Array

    def draws(self, seed: int) -> Array:
        picked = np.searchsorted(self.chances.cumsum(), (np.arange(DRAWS) + 0.5) / DRAWS)
        return self.stiffness[np.random.default_rng(seed).permutation(picked)]


class Posterior:
    """Minimises |misses + slopes step|^2 + |stiffness*(vector + step)|^2, where broken + broken_slopes step = 0."""

    def __init__(
        self, shared: Shared, misses: Array, slopes: Array, broken: Array, broken_slopes: Array, count: float
    ) -> None:
        """`count` is that of the independent measurements."""
        self.shared, self.vector, self.count = shared, shared.vector, count
        triangle = _triangle(np.column_stack([slopes, misses]))
        self.units = np.linalg.norm(triangle[:, :-1], axis=0)  # of the entries, in which all are alike
        for index in shared.windows:
            self.units[shared.places[index]] = self.units[shared.places[index]][: 2 * FREE].max()
        self.units[self.units == 0] = 1.0
        self.data = triangle / np.append(self.units, 1)
        self.constraints = _independent(broken, broken_slopes / self.units)
        # A conductivity's prior is on its shape, or it would shrink the law. So its first entry scales all the others.
        self.levels, self.basis = shared.levels(), np.eye(len(self.vector))
        for place in (shared.places[index] for index in shared.conductivities):
            self.basis[place, place.start] = self.vector[place] / self.levels[place]
        self.table = np.vstack([BINDING * self.constraints, self.data])
        self.table[:, :-1] = self.table[:, :-1] @ self.basis

    def _rows(self, stiffness: Array, damping: Array | float = 0.0) -> Array:
        """An entry with a prior is solved for itself and not for its step, so that a stiff prior cancels nothing."""
        diagonal = np.hypot((stiffness / self.levels + damping) / self.units, RIDGE)
        rows = np.vstack([self.table, np.eye(len(diagonal), len(diagonal) + 1) * diagonal[:, None]])
        rows[: len(self.table), -1] -= self.table[:, :-1] @ (self.units * self.vector * (stiffness > 0))
        return rows

    def solve(self, stiffness: Array, damping: Array | float = 0.0) -> tuple[Array, Array]:
        """The step, and columns whose products sum to the covariance under noise of 1. `damping` is Levenberg's."""
        sizes = np.maximum((stiffness / self.levels + damping) / self.units, 1)
        triangle = _triangle(self._rows(stiffness, damping) / np.append(sizes, 1))[: len(sizes)]
        spread = np.linalg.inv(triangle[:, :-1]) / (sizes * self.units)[:, None]
        return self.basis @ (-spread @ triangle[:, -1] - self.vector * (stiffness > 0)), self.basis @ spread

    def squares(self, step: Array) -> float:
        """Of the misses after a step."""
        return float(np.sum((self.data @ np.append(step * self.units, 1)) ** 2))

    def freedom(self, spread: Array) -> float:
        """The degrees of freedom that the fit takes from the data."""
        return float(np.sum((self.data[:, :-1] @ (spread * self.units[:, None])) ** 2))

    def priors(self, index: int, stiffness: Array, least_noise: float) -> Priors:
        """Weighs the priors of one law, with those of the others as they are."""
        own = np.arange(len(self.vector))[self.shared.places[index]][FREE:]
        others = np.setdiff1d(np.arange(len(self.vector)), own)
        stiffness = np.where(np.isin(np.arange(len(stiffness)), own), 0.0, stiffness)
        rows = self._rows(stiffness)
        ordered = np.column_stack([rows[:, others], rows[:, own], rows[:, -1]])
        left = _triangle(ordered)[len(others) :, len(others) :]
        slopes = left[:, :-1] * self.units[own]
        values = left[:, -1] - slopes @ self.vector[own]
        vectors, sizes, _ = np.linalg.svd(slopes * DECAYS[:, None], full_matrices=False)
        along = values @ vectors
        rest = np.sum((values - (vectors @ along[..., None])[..., 0]) ** 2, 1)
        ratios = STRENGTHS / sizes[:, :1]
        gains = 1 + (ratios[..., None] * sizes[:, None]) ** 2
        squares = rest[:, None] + (along[:, None] ** 2 / gains).sum(2)
        count = max(self.count + len(self.constraints) - np.count_nonzero(stiffness[others] == 0), 1)
        variance = np.maximum(squares / count, least_noise**2)
        logs = -(np.log(gains).sum(2) + squares / variance + count * np.log(variance)) / 2
        # Every gain in freedom is as likely as the next. Strong priors that all leave a straight line count as one.
        logs += np.log(np.gradient((1 - 1 / gains).sum(2), axis=1).clip(min=1e-12))
        chances = np.exp(logs - logs.max()).ravel()
        found = np.pad((1 / (ratios[..., None] * DECAYS[:, None])).reshape(len(chances), -1), ((0, 0), (FREE, 0)))
        return Priors(found * self.levels[own[0]], chances / chances.sum())

    def likeliest(self, stiffness: Array, least_noise: float) -> Array:
        """The stiffness of each entry under the likeliest priors, found one law at a time."""
        stiffness, laws = stiffness.copy(), list(self.shared.windows)
        for index in laws * min(len(laws), 2):
            priors = self.priors(index, stiffness, least_noise)
            stiffness[self.shared.places[index]] = priors.stiffness[priors.chances.argmax()]
        return stiffness

    def averaged(self, stiffness: Array, priors: Mapping[int, Priors], noise: float) -> Array:
        """Columns whose products sum to the mean square distance from the fit, over all the priors."""
        drawn, columns = np.tile(stiffness, (DRAWS, 1)), []
        for index, own in priors.items():
            drawn[:, self.shared.places[index]] = own.draws(index)
        fitted = self.solve(stiffness)[0]
        for each in drawn:
            step, spread = self.solve(each)
            columns.append(np.column_stack([noise * spread, step - fitted]))
        vectors, sizes, _ = np.linalg.svd(np.hstack(columns) * self.units[:, None], full_matrices=False)
        return vectors * sizes / self.units[:, None] / np.sqrt(DRAWS)


def _triangle(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _independent(values: Array, slopes: Array) -> Array:
    """Orthonormal rows of slopes that say the same as these, each followed by its value."""
    lengths = np.linalg.norm(slopes, axis=1)
    if not (kept := lengths > 0).any():
        return np.zeros((0, slopes.shape[1] + 1))
    vectors, sizes, rows = np.linalg.svd(slopes[kept] / lengths[kept, None], full_matrices=False)
    own = sizes > DISTINCT * sizes[0]
    return np.column_stack([rows[own], (values[kept] / lengths[kept]) @ vectors[:, own] / sizes[own]])
