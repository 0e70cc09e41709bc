"""Chooses the length of each slab."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass
class StepController:
    """A proportional-integral controller of the length.

    A slab of length h[n] shows the ideal length H[n], at which its error would have been `safety` times the target.
    The next is

        h[n + 1] = H[n] * max(1, H[n]/H[n - 1])^proportional,

    within the limits below. The first factor is the integral part, and the second is Gustafsson's prediction
    (Control-theoretic techniques for stepsize selection in implicit Runge-Kutta methods, 1994). It follows only a
    rising trend, as after a jump: following a falling one costs more slabs than the rejections that it saves.
    """

    length: float
    safety: float = 0.3  # errors vary about threefold from what the last slab foretells
    proportional: float = 0.4  # the usual gain; more makes the lengths swing
    factor_max: float = 4.0  # a slab's tail says little of one that is more than this much longer or shorter
    factor_retry: float = 0.7  # the most that is kept of a rejected length, so that retries are few
    recovery: float = 1.3  # by slab, of the length at which Gauss-Newton is trusted after it has failed

    _ideal: float = 0.0
    _ceiling: float = math.inf
    _longest: float = 0.0
    _leap: float = 1.0
    _kink_before: float = -math.inf

    def __post_init__(self) -> None:
        self._longest = self.length

    def accept(self, now: float, factor: float, exact: bool, most: float = math.inf) -> None:
        """Plans the slab from `now`. The last one's ideal length was `factor` times its own, and `most` is a limit.

        If it was `exact` to round-off, the lengths return ever faster to what they were before they had to shrink.
        """
        ideal, self._longest = factor * self.length, max(self._longest, self.length)
        trend = max(ideal / self._ideal, 1) if self._ideal else 1
        planned = self.length * min(factor * trend**self.proportional, self.factor_max)
        if now < self._kink_before:  # a longer slab would only meet the kink again
            planned, self._leap = min(planned, self.length), 1.0
        elif exact:
            planned, self._leap = max(planned, min(self._leap * planned, self._longest)), self._leap * self.factor_max
        else:
            self._leap = 1.0
        self.length, self._ideal = min(planned, most * self.length, self._ceiling), ideal
        self._ceiling *= self.recovery

    def resume(self, longest: float) -> None:
        """Forgets, up to a limit, the short slabs that a feature of the data needed, once it has died away."""
        self.length = max(self.length, min(self.factor_max * self._longest, self._ceiling, longest))

    def reject(self, factor: float) -> None:
        """Shortens a slab whose ideal length is `factor` times its own."""
        self.length *= min(factor, self.factor_retry)
        self._leap, self._kink_before = 1.0, -math.inf

    def reject_rough(self, kink_before: float = -math.inf) -> None:
        """Shortens a slab whose error hardly depends on its length, as around a kink before the given time."""
        self.reject(1 / self.factor_max)
        self._kink_before = kink_before

    def reject_unsolved(self) -> None:
        """Shortens a slab on which Gauss-Newton did not settle, and keeps the next ones short."""
        self._ceiling = self.factor_retry * self.length
        self.reject(self.factor_retry / 2)
