"""A march's account of its error and its progress."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from torch import Tensor

from symnn.runtime.hp.adapt.estimate import Gap, margin
from symnn.runtime.hp.adapt.indicators import TINY, Indicators
from symnn.runtime.hp.drivers.kept import for_adjoint
from symnn.runtime.hp.drivers.march.endings import HIGHEST, cannot_go_on
from symnn.runtime.hp.drivers.march.perturbation import EPSILON, GROWN, Perturbation, carry
from symnn.runtime.hp.drivers.march.slabs import Slab, Track
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import Answer, Run
from symnn.runtime.hp.space.transfer import with_degree
from symnn.runtime.quadrature import Array
from symnn.status import Status

CRAWL = 400, 80  # slabs of an ODE and of a PDE: a few seconds' worth, and more than it takes to pass a switch
SLIGHT = 1e-3  # of the time gone: so many slabs that gain less are closing in on one instant
PATIENCE = 8  # a march gives up after this part of its `seconds`, if it would need this many times them
SHARED = 0.3  # if more units leave this much of a residual, both tracks have left out the same thing


class ErrorHistory:
    def __init__(self, run: Run, coarse: Track, rich: Track, target: float, stops: Array) -> None:
        self.coarse, self.rich, self.target, self.stops = coarse, rich, target, stops
        self.run, self.time = run, run.program.coordinates[run.domain.dim]
        self.gap: Gap | None = None
        self.fits: list[Fit] = []
        self.lost_at = math.inf  # when the error passed the tolerance
        self.perturbation: Perturbation | None = None
        self.amplification = 1.0  # the most that it has grown, relative to the solution
        self.regrew = False  # whether it has grown after an unknown was below its floor
        self.floored = False  # whether some unknown has been below its floor
        self._loss = 0.0  # the most that both tracks have left out of a slab, relatively
        self._added = 0.0  # the most that was added to the perturbation, relative to the unknowns' peaks
        self._grown: dict[int, Tensor] = {}  # the perturbation, on the slabs where it counts
        self.rates: list[tuple[float, float]] = []  # at which unresolved waves grow, by slab
        self._waves = np.zeros(len(run.program.unknowns))
        self._times = [self.time.lo]
        self._heights: list[float] = []
        self._clock: list[float] = []  # seconds, at the end of each slab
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
        """How much of the coarse track's residual the rich one has left."""
        return math.sqrt(self._residual_norms[1] / max(self._residual_norms[0], TINY))

    def answer(self) -> Answer:
        assert self.gap
        notes, whole = self.gap.notes(self.run.program, self.run.tolerance), bool(self.progress >= 1)
        if not whole:
            reached = f"{self.time.name} = {self._times[-1]:.8g}"
            notes.append(f"Solved up to {reached}, with an error of about {self.estimate:.0e}.")
        comparison = self.coarse.state(self._grown)
        estimate = self.estimate if whole else math.inf
        return Answer([self.rich.state()], estimate, whole, comparison, notes, fits=self.fits)

    def perturb(self, fit: Fit) -> Perturbation:
        """The perturbation on the next slab."""
        # Where solves are slow, both tracks stop short in the same direction, by up to the accuracy that they ask.
        return carry(self.perturbation, fit, max(self._loss, self.rich.care * self.target * (self.rich.care < 1)))

    def _relative(self, gap: Gap) -> float:
        return gap.estimate(self.run.program, self.run.tolerance)

    def enter(
        self,
        coarse: Slab,
        rich: Fit,
        found: Indicators,
        gap: Gap,
        perturbation: Perturbation,
        modes: tuple[float, float],
    ) -> None:
        """Adds a slab to the rich track, with the rate and seed of its unresolved `modes`. Fails if it is stuck."""
        self.rich.accept(rich, found)
        self.fits = for_adjoint(self.fits, rich)
        self.rates.append(modes)
        mesh, residual_norms = rich.space.mesh, (coarse.residual_norm, found.residual_norm())
        end, height = mesh.hi[0, self.rich.time], float(rich.system.mass.squares(rich.weights).max().sqrt())
        # A slab's gap was mostly made earlier, so earlier residuals count towards its margin, unless it has died away.
        size = self._relative(gap)
        self._residual_norms = self._residual_norms * min(size / self._last, 1) ** 2 + np.square(residual_norms)
        gap, self._last = gap.times(max(margin(*residual_norms), margin(*np.sqrt(self._residual_norms)))), size
        shared = residual_norms[1] > SHARED * residual_norms[0]
        loss = max(residual_norms[1] - found.noise, 0) * (found.lasting or 0) * shared
        unseen = self._follow(perturbation, coarse) ** 2 + self._unresolved(rich, max(loss, modes[1]), modes[0]) ** 2
        volume = (2 * mesh.half / mesh.domain.size).prod(1) @ mesh.cells.fill
        gap = replace(gap, difference=gap.difference + volume * unseen)
        gap.residual_norm, self._loss = (
            math.hypot(gap.residual_norm, self._misplaced(rich)),
            max(self._loss, min(loss, self.target)),
        )
        self.gap = self.gap + gap if self.gap else gap
        self.lost_at = math.inf if self.estimate <= self.run.tolerance else min(self.lost_at, end)
        self._times.append(end)
        self._heights.append(height)
        self.run.log(rich.space, time=end, estimate=self.estimate, amplification=self.amplification)
        self.run.session.progress(self.progress, f"{self.time.name} = {end:.4g}, {len(mesh)} tiles")
        if height > HIGHEST:
            raise self.stuck()
        self._check_pace()

    def _follow(self, perturbation: Perturbation, coarse: Slab) -> Array | float:
        """Keeps a slab's perturbation, and returns each unknown's size of it where that counts as error."""
        self.perturbation, space = perturbation, perturbation.space
        added, size = ((each / self.rich.peaks).nan_to_num(0, 0).max() for each in perturbation[2:4])
        self._added = max(self._added, float(added))
        self.floored |= perturbation.floored
        if not (perturbation.grown and self._added):
            return 0.0
        self.amplification = max(self.amplification, float(size) / self._added)
        self.regrew |= self.floored and self.amplification > GROWN
        self._grown[len(self._heights)] = with_degree(space, perturbation.weights, coarse.space)
        return perturbation.sizes.cpu().numpy()

    def _unresolved(self, fit: Fit, loss: float, rate: float) -> Array | float:
        """Each unknown's size of the waves that both tracks left out, if they grow. The perturbation lacks them too."""
        growth = math.exp(rate * 2 * fit.space.mesh.half[0, self.rich.time])
        self._waves = growth * np.maximum(self._waves, loss * fit.scales.cpu().numpy())
        return self._waves * (rate > 0)

    def _misplaced(self, fit: Fit) -> float:
        """What a window in the data adds or loses because floats cannot place its ends, relative to the peaks."""
        space, time = fit.space, self.rich.time
        start, end = space.mesh.lo[0, time], space.mesh.hi[0, time]
        if start not in self.stops or end not in self.stops:
            return 0.0
        change = fit.system.mass.norms(fit.weights * space.tensor(space.modes[:, time] > 0)) / self.rich.peaks
        return 12**0.5 * float(change.nan_to_num(0, 0).max()) * EPSILON * max(-start, end) / (end - start)

    def _check_pace(self) -> None:
        """Fails if the latest slabs are not lengthening, and have all but stopped or cannot end in the time allowed."""
        count, session = CRAWL[self.coarse.time > 0], self.run.session
        self._clock.append(session.elapsed())
        if len(self._clock) <= count:
            return
        early, middle, late = self._times[-count - 1 :: count // 2]
        if late - middle > 2 * (middle - early):
            return
        if late - early < SLIGHT * min(late - self.time.lo, self.time.hi - late):
            raise self.stuck()
        needed = (self._clock[-1] - self._clock[-count - 1]) * (self.time.hi - late) / (late - early)
        if PATIENCE * self._clock[-1] > session.seconds and needed > PATIENCE * session.seconds:
            cause = f"At its pace up to {self.time.name} = {late:.4g}, the march would take {needed:.0e} seconds."
            raise Failure(Status.OUT_OF_TIME, cause)

    def stuck(self) -> Failure:
        return cannot_go_on(self.time.name, self._times, self._heights, self.amplification)
