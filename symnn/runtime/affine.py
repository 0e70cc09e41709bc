"""Affine arithmetic, for enclosing a function on many boxes at once.

On a box with local coordinates e_i in [-1, 1], a value is  centre + sum_i slopes_i e_i + sum_i errors_i d_i  for some
d_i in [-1, 1], and also lies in [lo, hi]. The linear part lets terms cancel, as in x^2 - 2*x + 1, and the errors say
which axis to split. Rounding is not directed. See de Figueiredo and Stolfi, Numerical Algorithms 37 (2004), 147-158.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray


@dataclass(frozen=True)
class Truth:
    """A test on each box: whether it holds throughout, and whether it may hold somewhere."""

    surely: Array
    maybe: Array
    gap: Interval  # between the sides of a comparison that is undecided, if any is

    def __and__(self, other: Truth | bool) -> Truth:
        if not isinstance(other, Truth):
            return Truth(self.surely & other, self.maybe & other, self.gap)
        gap = self.gap.unless(self.surely, other.gap)
        return Truth(self.surely & other.surely, self.maybe & other.maybe, gap)

    def __invert__(self) -> Truth:
        return Truth(~self.maybe, ~self.surely, self.gap)

    def __or__(self, other: Truth | bool) -> Truth:
        return ~(~self & (~other if isinstance(other, Truth) else not other))

    def __xor__(self, other: Truth | bool) -> Truth:
        return (self | other) & ~(self & other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__


class Interval:
    """`slopes` and `errors` are axes by boxes. Where the function is undefined, `lo` and `hi` are NaN."""

    def __init__(self, centre: Array, slopes: Array, errors: Array, lo: Any = np.nan, hi: Any = np.nan) -> None:
        self.centre, self.slopes, self.errors = centre, slopes, errors
        self.spread = abs(slopes) + errors
        self.radius = self.spread.sum(0)
        self.lo, self.hi = np.fmax(centre - self.radius, lo), np.fmin(centre + self.radius, hi)

    @classmethod
    def coordinate(cls, lo: Array, hi: Array, axis: int) -> Interval:
        slopes = np.zeros(lo.shape[::-1])
        slopes[axis] = (hi[:, axis] - lo[:, axis]) / 2
        return cls(lo[:, axis] + slopes[axis], slopes, np.zeros_like(slopes), lo[:, axis], hi[:, axis])

    def shares(self) -> Array:
        """Each axis's share of the width."""
        spread = np.fmin(self.spread, 1e300 / len(self.spread))
        return spread / np.maximum(spread.sum(0), 1e-300)

    def between(self, lo: Any, hi: Any) -> Interval:
        """A function of this one of which only the range is known."""
        return Interval((lo + hi) / 2, np.zeros_like(self.slopes), _apportioned((hi - lo) / 2, self), lo, hi)

    def like(self, other: Interval | float) -> Interval:
        if isinstance(other, Interval):
            return other
        return Interval(np.full_like(self.centre, other), np.zeros_like(self.slopes), np.zeros_like(self.slopes))

    def unless(self, chosen: Array, other: Interval) -> Interval:
        """The other one on the chosen boxes."""
        names = "centre", "slopes", "errors", "lo", "hi"
        return Interval(*(np.where(chosen, getattr(other, name), getattr(self, name)) for name in names))

    def mapped(self, function: Callable[[Array], Array], special: Any = 0.0, least: float = -np.inf) -> Interval:
        """A function, defined from `least` up, that is monotone and convex or concave on each side of `special`.

        Its distance from the secant is then at most three times the largest at five points.
        """
        lo, hi = np.maximum(self.lo, least), np.where(self.hi < least, np.nan, self.hi)
        middle = np.clip(special, lo, hi)
        points = np.stack([lo, (lo + middle) / 2, middle, (middle + hi) / 2, hi])
        values = function(points)
        slope = np.where(hi > lo, (values[4] - values[0]) / (hi - lo), 0.0)
        error = 3 * abs(values - values[0] - slope * (points - lo)).max(0)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        centre, errors = values[0] + slope * (self.centre - lo), abs(slope) * self.errors + _apportioned(error, self)
        linear = Interval(centre, slope * self.slopes, errors, low, high)
        loose = ~(errors.sum(0) <= (high - low) / 2) | (lo > self.lo)
        return linear.unless(loose, self.between(low, high)) if loose.any() else linear

    def __add__(self, other: Interval | float) -> Interval:
        if not isinstance(other, Interval):
            return Interval(self.centre + other, self.slopes, self.errors, self.lo + other, self.hi + other)
        linear = self.centre + other.centre, self.slopes + other.slopes, self.errors + other.errors
        return Interval(*linear, self.lo + other.lo, self.hi + other.hi)

    def __mul__(self, other: Interval | float) -> Interval:
        if not isinstance(other, Interval):
            lo, hi = (self.lo, self.hi) if other >= 0 else (self.hi, self.lo)
            return Interval(other * self.centre, other * self.slopes, abs(other) * self.errors, other * lo, other * hi)
        ends = np.stack([a * b for a in (self.lo, self.hi) for b in (other.lo, other.hi)])
        errors = abs(self.centre) * other.errors + abs(other.centre) * self.errors
        errors += (self.radius * other.spread + other.radius * self.spread) / 2
        slopes = self.centre * other.slopes + other.centre * self.slopes
        return Interval(self.centre * other.centre, slopes, errors, np.fmin.reduce(ends), np.fmax.reduce(ends))

    def __pow__(self, power: Interval | float) -> Interval:
        if isinstance(power, Interval):
            return (power * self.mapped(np.log, least=0.0)).mapped(np.exp)
        found = self.mapped(lambda z: z ** float(power), least=0.0 if power % 1 else -np.inf)
        if power > 0 or power % 2 != 1:
            return found
        through, endless = (self.lo < 0) & (self.hi >= 0), np.full_like(self.lo, np.inf)
        top = np.where(self.hi > 0, endless, self.lo ** float(power))
        return found.unless(through, self.between(-endless, top)) if through.any() else found

    def __rpow__(self, base: float) -> Interval:
        return (self * np.log(base)).mapped(np.exp)

    def __neg__(self) -> Interval:
        return self * -1.0

    def __sub__(self, other: Interval | float) -> Interval:
        return self + -other

    def __rsub__(self, other: float) -> Interval:
        return -self + other

    def __truediv__(self, other: Interval | float) -> Interval:
        return self * (other**-1 if isinstance(other, Interval) else 1 / np.float64(other))

    def __rtruediv__(self, other: float) -> Interval:
        return self**-1 * other

    def __lt__(self, other: Interval | float) -> Truth:
        """Equality on the edge of a box has no measure, so `<` and `<=` are alike."""
        gap = self - other
        return Truth((gap.hi <= 0) & (gap.lo < 0), gap.lo < 0, gap)

    def __gt__(self, other: Interval | float) -> Truth:
        return -self < -other

    def __le__(self, other: Interval | float) -> Truth:
        return ~(self > other)

    def __ge__(self, other: Interval | float) -> Truth:
        return ~(self < other)

    def __eq__(self, other: Any) -> Any:
        return (self <= other) & (self >= other)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # so that a numpy number on the left defers to these


def _apportioned(error: Array, cause: Interval) -> Array:
    shares = cause.shares()
    return np.where(shares > 0, error * shares, 0.0)
