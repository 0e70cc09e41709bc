"""Solves an evolution problem slab by slab, and beside it a second time with more features for the estimate."""

from __future__ import annotations

import math

import numpy as np
from torch import Tensor

from symnn.runtime.quadrature import grid_boxes
from symnn.runtime.tiles.coarsening import coarsen
from symnn.runtime.tiles.descent import Fit
from symnn.runtime.tiles.failure import Failure
from symnn.runtime.tiles.indicators import Indicators
from symnn.runtime.tiles.landmarks import Landmarks, first_degree
from symnn.runtime.tiles.layout import Layout
from symnn.runtime.tiles.ledger import Ledger
from symnn.runtime.tiles.refinement import FINEST, axes_to_split, better_degree, refine
from symnn.runtime.tiles.run import Run
from symnn.runtime.tiles.slabs import Slab, Track
from symnn.runtime.tiles.starts import saved_state, starts
from symnn.runtime.tiles.system import System
from symnn.runtime.tiles.tiling import Tiling, halve
from symnn.runtime.tiles.transfer import transfer
from symnn.runtime.tiles.verdicts import check_unique

STRETCHES = 2.0 ** np.linspace(-2, 2, 33)
OPENING = 1 / 8  # of the whole interval: the first slab tried
SLAB_SHARE = 1 / 12  # of the tolerance, since the slabs' errors add up
LEEWAY = 2.5  # a slab this far over its target is still cheaper to keep than to solve again
DEAR = 2e5  # entries in the cells' blocks, past which arithmetic outweighs the cost of setting up
ATTEMPTS = 60  # at one slab
LOST = 0.1  # an error past which a march learns nothing more


class March:
    """One attempt at the whole interval, with a target for each slab's own error."""

    def __init__(self, run: Run, landmarks: Landmarks, target: float) -> None:
        self.run, self.landmarks, self.target = run, landmarks, target
        self.time, self.name = run.domain.dim, run.program.coordinates[run.domain.dim].name
        self.coarse, self.rich = Track(run), Track(run)
        self.lines = [landmarks.grid(axis) for axis in range(len(run.domain.lo))]
        self.stops = self.lines[self.time]
        first = [self.stops[:2] if axis == self.time else lines for axis, lines in enumerate(self.lines)]
        self.tiling = Tiling(run.domain, *grid_boxes(first))
        self.degree = first_degree(run.program, target / SLAB_SHARE)
        self.now, self.opening = self.stops[0], OPENING * run.domain.size[self.time]
        self.length = self.opening
        self.ceiling = math.inf  # Gauss-Newton failed on a slab about this long
        self.age = 0.0  # of the latest slab's end, since the last jump in the data, in openings
        self.ledger, self.saved = Ledger(run, self.coarse, self.rich), saved_state(run)

    def finish(self) -> float:
        run, ledger, (start, end) = self.run, self.ledger, self.stops[[0, -1]]
        try:
            while self.now < end:
                self._advance()
                # The very first slabs after a jump may be wholly wrong and do no harm.
                if self.age > 1e-3 and ledger.estimate > LOST:
                    if self.length < 1e-4 * (self.now - start):  # errors grow near any singularity
                        raise ledger.stuck()
                    break
                run.offer_later(ledger.answer)
        finally:
            if ledger.gap:
                run.offer(ledger.answer())
        return ledger.estimate if self.now >= end else 1.0

    def _advance(self) -> None:
        """Adds one slab to both tracks."""
        fit, found = self._slab()
        rich, after, gap = self.rich.outdo(Slab.of(fit, found), self.target)
        if not self.coarse.slabs:
            check_unique(rich, after)
        self.coarse.accept(fit, found)
        self.now = fit.layout.tiling.hi[0, self.time]
        self.ledger.enter(self.coarse.slabs[-1], rich, after, gap)
        self._plan_next(fit, found)
        if self.ledger.estimate > 10 * self.run.tolerance and self.now - self.ledger.lost_at > self.opening:
            # This march is lost, and goes on only to learn how errors grow. It need not add smaller ones than it has.
            self.target = max(self.target, min(0.003 * self.ledger.estimate, 1e-6))

    def _interval(self) -> tuple[float, float]:
        stop = self.stops[np.searchsorted(self.stops, self.now, side="right")]
        count = math.ceil((stop - self.now) / self.length - 0.05)
        self.length = (stop - self.now) / max(count, 1) if count < 4 else self.length
        return self.now, stop if count <= 1 else self.now + self.length

    def _recalled(self) -> tuple[Layout, Tensor] | None:
        """The saved solution's slab that starts now, if there is one."""
        if not self.saved:
            return None
        whole, weights = self.saved
        own = whole.tiling.lo[:, self.time] == self.now
        if not own.any() or not (weights := weights[whole.tensor(own[whole.tiling.cells.tile])]).isfinite().all():
            return None
        return Layout(
            Tiling(whole.domain, whole.tiling.lo[own], whole.tiling.hi[own]), whole.degree, whole.device
        ), weights

    def _slab(self) -> tuple[Fit, Indicators]:
        """Shortens and splits the next slab until every cell meets the target."""
        earlier, failure = self._recalled(), None
        if earlier:
            self.tiling, self.length = earlier[0].tiling, earlier[0].tiling.hi[0, self.time] - self.now
        for _ in range(ATTEMPTS):
            if self.length < FINEST * max(abs(self.now), 1e-30 * self.opening):
                break
            interval = self._interval()
            layout = Layout(self.tiling.during(*interval), self.degree, self.run.session.device)
            try:
                fit = self._train(self.coarse.system(layout), earlier and transfer(*earlier, layout))
            except Failure as error:
                if error.status != "not_finite":
                    raise
                failure, self.length, earlier = error, self.length / 16, None
                continue
            # What a jump in the data spoils in the first instants after it mostly dies out.
            self.age = (interval[1] - self.stops[self.stops <= self.now].max()) / self.opening
            found = Indicators(fit, self.target, min(self.age, 1.0))
            self.run.log(layout, time=self.now, length=self.length, excess=found.excess.max())
            if fit.unsettled > max(1e-3, found.misfits.max()):
                self.ceiling, self.length, earlier = 0.6 * self.length, self.length / 3, None
                continue
            # Just after a jump in the data, the shortest slabs that floats allow must do. The estimate judges them.
            if found.excess.max() <= LEEWAY or self.age * self.opening < 300 * FINEST * abs(self.now):
                return fit, found
            if self.time and not self.coarse.slabs and fit.unsettled < 1e-3:
                # A field that grows from nothing is judged by where it is going, or its start would never end.
                self.coarse.expected = self.rich.expected = (fit.scales / 3).clamp(min=self.coarse.expected)
            failure, earlier = None, (layout, fit.weights)
            self._retry(layout, found)
        if failure:
            raise Failure(failure.status, f"At {self.name} = {self.now:.8g}, {failure.message}")
        raise self.ledger.stuck()

    def _train(self, system: System, weights: Tensor | None) -> Fit:
        if weights is None and system.incoming:
            weights = self._sketch(system)
        if weights is None:
            tried = (start for _, start in starts(self.run, system.layout, resume=False))
            weights = next(
                (start for start in tried if system.residuals(start).isfinite().all()), system.layout.zeros()
            )
        return self.coarse.solve(system, weights, 0.1 * self.target)

    def _sketch(self, system: System) -> Tensor:
        """A start for a slab: the incoming state held still, or, if steps are dear, a solve with half the degree."""
        layout, degree = system.layout, system.layout.degree // 2 + 2
        assert system.incoming
        if system.linear or len(layout.tiling) * layout.width**2 < DEAR or degree <= layout.order + 2:
            return system.incoming.derivatives[0]
        plain = self.coarse.system(Layout(layout.tiling, degree, layout.device))
        assert plain.incoming
        fit = self.coarse.solve(plain, plain.incoming.derivatives[0], 1e-3)
        return transfer(plain.layout, fit.weights, layout) if fit.unsettled < 0.01 else system.incoming.derivatives[0]

    def _retry(self, layout: Layout, found: Indicators) -> None:
        failing = found.excess > max(0.3, 0.01 * found.excess.max())
        if self.time > 1 and (degree := better_degree(layout, found, failing, LEEWAY)):
            self.degree = degree
            return
        axes = axes_to_split(layout.tiling, found) & failing[:, None]
        late = axes[:, self.time] & (found.shares[:, self.time] >= 0.8 * found.shares.max(1))
        axes[:, self.time] = False
        if finer := refine(layout.tiling, found, axes, self.landmarks):
            self.tiling = finer
        if found.rough[late].any():
            self.length /= 4
        elif late.any() or not finer:
            enough = (found.stretched(self.time, STRETCHES)[late & ~axes.any(1)] <= 0.3).all(0)
            self.length *= min(STRETCHES[enough].max(initial=0.25), 0.7)

    def _plan_next(self, fit: Fit, found: Indicators) -> None:
        """Lengthens the slab, splits cells that are close to failing, and merges those with digits to spare."""
        allowed = np.maximum(0.3, 1.5 * found.excess * (found.shares[:, self.time] < 0.4))[:, None]
        stretch = STRETCHES[(found.stretched(self.time, STRETCHES) <= allowed).all(0)].max(initial=0.5)
        stretch = max(stretch, 1.5) if found.excess.max() > LEEWAY else stretch
        self.length, self.ceiling = min(stretch * self.length, self.ceiling), 1.3 * self.ceiling
        tiling = fit.layout.tiling
        if fit.layout.dim > 1:
            near_failing = 0.3 if fit.layout.dim == 2 else LEEWAY  # in more dimensions a split costs too much to risk
            axes = axes_to_split(tiling, found) & ((found.excess > near_failing) & ~found.rough)[:, None]
            axes[:, self.time] = False
            merged = coarsen(fit, found, self.lines, tiling.by_tile(axes), self.target)
            self.tiling = Tiling(tiling.domain, *halve(*merged))
