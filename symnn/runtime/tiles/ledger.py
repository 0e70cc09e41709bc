"""A march's account of its error and its progress."""

from __future__ import annotations

import math

import numpy as np

from symnn.runtime.tiles.estimate import Gap, margin
from symnn.runtime.tiles.failure import Failure
from symnn.runtime.tiles.run import Run
from symnn.runtime.tiles.verdicts import cannot_go_on

CRAWL = 50  # slabs that together gain under a thousandth of the time left, and are not lengthening
HIGHEST = 1e140  # a solution whose square would soon overflow


class Ledger:
    def __init__(self, run: Run) -> None:
        self.run, self.time = run, run.program.coordinates[run.domain.dim]
        self.gap: Gap | None = None
        self.lost_at = math.inf  # when the error passed the tolerance
        self._times = [self.time.lo]
        self._heights: list[float] = []
        self._last = math.inf  # the latest slab's own relative gap
        self._misfits = np.zeros(2)  # sums of squares, of the coarse and the rich track

    @property
    def estimate(self) -> float:
        return self._relative(self.gap) if self.gap else 0.0

    def _relative(self, gap: Gap) -> float:
        return gap.estimate(self.run.program, self.run.tolerance)

    def is_leap(self, gap: Gap) -> bool:
        """Whether this slab alone takes a march that was safe up to the tolerance."""
        return 8 * self._last < self.run.tolerance < 3 * self._relative(gap) and self._relative(gap) > 5 * self._last

    def enter(self, gap: Gap, misfits: tuple[float, float], end: float, height: float) -> None:
        """Adds a slab, and fails if the march has all but stopped."""
        # A slab's gap was mostly made earlier, so earlier misfits count towards its margin, unless it has died away.
        size = self._relative(gap)
        self._misfits = self._misfits * min(size / self._last, 1) ** 2 + np.square(misfits)
        gap, self._last = gap.times(max(margin(*misfits), margin(*np.sqrt(self._misfits)))), size
        self.gap = self.gap + gap if self.gap else gap
        self.lost_at = math.inf if self.estimate <= self.run.tolerance else min(self.lost_at, end)
        self._times.append(end)
        self._heights.append(height)
        if height > HIGHEST or self._crawling():
            raise self.stuck()

    def _crawling(self) -> bool:
        if len(self._times) <= CRAWL:
            return False
        early, middle, late = self._times[-CRAWL - 1 :: CRAWL // 2]
        return late - early < 1e-3 * (self.time.hi - late) and late - middle < 2 * (middle - early)

    def stuck(self) -> Failure:
        return cannot_go_on(self.time.name, self._times[-1], self._heights)
