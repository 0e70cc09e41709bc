"""A march's account of its error and its progress."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from torch import Tensor

from symnn.runtime.hp.adapt.estimate import Gap, margin
from symnn.runtime.hp.adapt.indicators import Indicators
from symnn.runtime.hp.drivers.march.endings import HIGHEST, cannot_go_on
from symnn.runtime.hp.drivers.march.perturbation import GROWN, Perturbation, carry
from symnn.runtime.hp.drivers.march.slabs import Slab, Track
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import Answer, Run
from symnn.runtime.hp.space.transfer import with_degree
from symnn.runtime.quadrature import Array

CRAWL = 50  # slabs that together gain under a thousandth of the time left, and are not lengthening
SHARED = 0.3  # if more units leave this much of a residual, both tracks have left out the same thing


class ErrorHistory:
    def __init__(self, run: Run, coarse: Track, rich: Track, target: float) -> None:
        self.coarse, self.rich, self.target = coarse, rich, target
        self.run, self.time = run, run.program.coordinates[run.domain.dim]
        self.gap: Gap | None = None
        self.lost_at = math.inf  # when the error passed the tolerance
        self.perturbation: Perturbation | None = None
        self.amplification = 1.0  # the most that it has grown, relative to the solution
        self.regrew = False  # whether it has grown after an unknown was below its floor
        self._floored = False
        self._loss = 0.0  # the most that both tracks have left out of a slab, relatively
        self._added = 0.0  # the most that was added to the perturbation, relative to the unknowns' peaks
        self._grown: dict[int, Tensor] = {}  # the perturbation, on the slabs where it counts
        self._times = [self.time.lo]
        self._heights: list[float] = []
        self._last = math.inf  # the latest slab's own relative gap
        self._residual_norms = np.zeros(2)  # sums of squares, of the coarse and the rich track

    @property
    def estimate(self) -> float:
        return self._relative(self.gap) if self.gap else 0.0

    @property
    def progress(self) -> float:
        return (self._times[-1] - self.time.lo) / (self.time.hi - self.time.lo)

    @property
    def residual_ratio(self) -> float:
        """How much of the coarse track's misfit the rich one has left."""
        return math.sqrt(self._residual_norms[1] / max(self._residual_norms[0], 1e-300))

    def answer(self) -> Answer:
        assert self.gap
        notes, whole = self.gap.notes(self.run.program, self.run.tolerance), bool(self.progress >= 1)
        if not whole:
            reached = f"{self.time.name} = {self._times[-1]:.8g}"
            notes.append(f"Solved up to {reached}, with an error of about {self.estimate:.0e}.")
        comparison = self.coarse.state(self._grown)
        return Answer([self.rich.state()], self.estimate if whole else math.inf, whole, comparison, notes)

    def perturb(self, fit: Fit) -> Perturbation:
        """The perturbation on the next slab."""
        return carry(self.perturbation, fit, self._loss)

    def _relative(self, gap: Gap) -> float:
        return gap.estimate(self.run.program, self.run.tolerance)

    def enter(self, coarse: Slab, rich: Fit, found: Indicators, gap: Gap, perturbation: Perturbation) -> None:
        """Adds a slab to the rich track, and fails if the march has all but stopped."""
        self.rich.accept(rich, found)
        mesh, residual_norms = rich.space.mesh, (coarse.residual_norm, found.residual_norm())
        end, height = mesh.hi[0, self.rich.time], float(rich.system.mass.squares(rich.weights).max().sqrt())
        # A slab's gap was mostly made earlier, so earlier misfits count towards its margin, unless it has died away.
        size = self._relative(gap)
        self._residual_norms = self._residual_norms * min(size / self._last, 1) ** 2 + np.square(residual_norms)
        gap, self._last = gap.times(max(margin(*residual_norms), margin(*np.sqrt(self._residual_norms)))), size
        gap = replace(gap, difference=gap.difference + self._follow(perturbation, coarse))
        if residual_norms[1] > SHARED * residual_norms[0]:
            self._loss = max(self._loss, min((residual_norms[1] - found.noise) * (found.lasting or 0), self.target))
        self.gap = self.gap + gap if self.gap else gap
        self.lost_at = math.inf if self.estimate <= self.run.tolerance else min(self.lost_at, end)
        self._times.append(end)
        self._heights.append(height)
        self.run.log(rich.space, time=end, estimate=self.estimate)
        self.run.session.progress(self.progress, f"{self.time.name} = {end:.4g}, {len(mesh)} tiles")
        if height > HIGHEST or self._crawling():
            raise self.stuck()

    def _follow(self, perturbation: Perturbation, coarse: Slab) -> Array | float:
        """Keeps a slab's perturbation, and returns what it adds to the integrals of the squared error."""
        self.perturbation, space = perturbation, perturbation.space
        added, size = ((each / self.rich.peaks).nan_to_num(0, 0).max() for each in perturbation[2:4])
        self._added = max(self._added, float(added))
        self._floored |= perturbation.floored
        if not (perturbation.grown and self._added):
            return 0.0
        self.amplification = max(self.amplification, float(size) / self._added)
        self.regrew |= self._floored and self.amplification > GROWN
        self._grown[len(self._heights)] = with_degree(space, perturbation.weights, coarse.space)
        volume = (2 * space.mesh.half / space.domain.size).prod(1) @ space.mesh.cells.fill
        return volume * perturbation.sizes.cpu().numpy() ** 2

    def _crawling(self) -> bool:
        if len(self._times) <= CRAWL:
            return False
        early, middle, late = self._times[-CRAWL - 1 :: CRAWL // 2]
        return late - early < 1e-3 * (self.time.hi - late) and late - middle < 2 * (middle - early)

    def stuck(self) -> Failure:
        return cannot_go_on(self.time.name, self._times, self._heights, self.amplification)
