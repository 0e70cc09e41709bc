"""A law that has been fitted, with its band."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from symnn.runtime.laws.series import Series
from symnn.runtime.quadrature import Array

NEAR = 0.02  # of the range that is visited: a gap, or a step beyond it, that a smooth law bridges
PLACES = 201  # along each range that the data visit


@dataclass(frozen=True)
class LearntLaw:
    """Call it with a number or an array. It is NaN where the data say nothing of it."""

    name: str
    series: Series
    deviations: Array  # columns: changes of the coefficients, whose products sum to their covariance
    visited: list[tuple[float, float]]
    reach: float  # of the 95% band, in standard errors

    def __call__(self, argument: Any) -> Any:
        return self._where_known(argument, self.series.at)

    def uncertainty(self, argument: Any) -> Any:
        """The standard error."""
        return self._where_known(
            argument, lambda at: np.linalg.norm(self.series.units_at(at) @ self.deviations, axis=1)
        )

    def band(self, argument: Any) -> tuple[Any, Any]:
        """The ends of an interval that holds the true law at each place with a chance of 95%."""
        value, margin = self(argument), self.reach * self.uncertainty(argument)
        return value - margin, value + margin

    def places(self) -> Array:
        """Even steps through each range that the data visit."""
        return np.unique([np.linspace(lo, hi, PLACES) for lo, hi in self.visited])

    def knows(self, lo: Any, hi: Any) -> Any:
        """Whether the data visit all of the range from `lo` to `hi`, or come very near to it."""
        slack = NEAR * sum(end - start for start, end in self.visited)
        return np.any([(start - slack <= lo) & (hi <= end + slack) for start, end in self.visited], axis=0)

    def _where_known(self, argument: Any, function: Any) -> Any:
        places = np.asarray(argument, dtype=float)
        values = np.where(self.knows(places, places), function(places.ravel()).reshape(places.shape), np.nan)
        return values if places.ndim else float(values)
