"""Solves an evolution problem slab by slab, and beside it a second time with more features for the estimate."""

from __future__ import annotations

import math

import numpy as np
from torch import Tensor

from symnn.runtime.hp.adapt.coarsening import coarsen
from symnn.runtime.hp.adapt.indicators import Indicators
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh, first_degree
from symnn.runtime.hp.adapt.refinement import FINEST, axes_to_split, better_degree, refine
from symnn.runtime.hp.adapt.verdicts import check_unique
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.drivers.march.history import ErrorHistory
from symnn.runtime.hp.drivers.march.slabs import Slab, Track
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.drivers.starts import saved_state, starts
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.mesh import Mesh, halve
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.quadrature import grid_boxes
from symnn.status import Status

STRETCHES = 2.0 ** np.linspace(-2, 2, 33)
OPENING = 1 / 8  # of the whole interval: the first slab tried
SLAB_SHARE = 1 / 12  # of the tolerance, since the slabs' errors add up
LEEWAY = 2.5  # a slab this far over its target is still cheaper to keep than to solve again
DEAR = 2e5  # entries in the cells' blocks, past which arithmetic outweighs the cost of setting up
ATTEMPTS = 60  # at one slab
LOST = 0.1  # an error past which a march learns nothing more


class March:
    """One attempt at the whole interval, with a target for each slab's own error."""

    def __init__(self, run: Run, initial: InitialMesh, target: float) -> None:
        self.run, self.initial, self.target = run, initial, target
        self.time, self.name = run.domain.dim, run.program.coordinates[run.domain.dim].name
        self.coarse, self.rich = Track(run), Track(run)
        self.lines = [initial.grid(axis) for axis in range(len(run.domain.lo))]
        self.stops = self.lines[self.time]
        first = [self.stops[:2] if axis == self.time else lines for axis, lines in enumerate(self.lines)]
        self.mesh = Mesh(run.domain, *grid_boxes(first))
        self.degree = first_degree(run.program, target / SLAB_SHARE)
        self.now, self.opening = self.stops[0], OPENING * run.domain.size[self.time]
        self.length = self.opening
        self.ceiling = math.inf  # Gauss-Newton failed on a slab about this long
        self.age = 0.0  # of the latest slab's end, since the last jump in the data, in openings
        self.history, self.saved = ErrorHistory(run, self.coarse, self.rich), saved_state(run)

    def finish(self) -> float:
        run, history, (start, end) = self.run, self.history, self.stops[[0, -1]]
        try:
            while self.now < end:
                self._advance()
                # The very first slabs after a jump may be wholly wrong and do no harm.
                if self.age > 1e-3 and history.estimate > LOST:
                    if self.length < 1e-4 * (self.now - start):  # errors grow near any singularity
                        raise history.stuck()
                    break
                run.offer_later(history.answer)
        finally:
            if history.gap:
                run.offer(history.answer())
        return history.estimate if self.now >= end else 1.0

    def _advance(self) -> None:
        """Adds one slab to both tracks."""
        fit, found = self._slab()
        rich, after, gap = self.rich.enrich(Slab.of(fit, found), self.target)
        if not self.coarse.slabs:
            check_unique(rich, after)
        self.coarse.accept(fit, found)
        self.now = fit.space.mesh.hi[0, self.time]
        self.history.enter(self.coarse.slabs[-1], rich, after, gap)
        self._plan_next(fit, found)
        if self.history.estimate > 10 * self.run.tolerance and self.now - self.history.lost_at > self.opening:
            # This march is lost, and goes on only to learn how errors grow. It need not add smaller ones than it has.
            self.target = max(self.target, min(0.003 * self.history.estimate, 1e-6))

    def _interval(self) -> tuple[float, float]:
        stop = self.stops[np.searchsorted(self.stops, self.now, side="right")]
        count = math.ceil((stop - self.now) / self.length - 0.05)
        self.length = (stop - self.now) / max(count, 1) if count < 4 else self.length
        return self.now, stop if count <= 1 else self.now + self.length

    def _recalled(self) -> tuple[FunctionSpace, Tensor] | None:
        """The saved solution's slab that starts now, if there is one."""
        if not self.saved:
            return None
        whole, weights = self.saved
        own = whole.mesh.lo[:, self.time] == self.now
        if not own.any() or not (weights := weights[whole.tensor(own[whole.mesh.cells.tile])]).isfinite().all():
            return None
        return FunctionSpace(
            Mesh(whole.domain, whole.mesh.lo[own], whole.mesh.hi[own]), whole.degree, whole.device
        ), weights

    def _slab(self) -> tuple[Fit, Indicators]:
        """Shortens and splits the next slab until every cell meets the target."""
        earlier, failure = self._recalled(), None
        if earlier:
            self.mesh, self.length = earlier[0].mesh, earlier[0].mesh.hi[0, self.time] - self.now
        for _ in range(ATTEMPTS):
            if self.length < FINEST * max(abs(self.now), 1e-30 * self.opening):
                break
            interval = self._interval()
            space = FunctionSpace(self.mesh.during(*interval), self.degree, self.run.session.device)
            try:
                fit = self._train(self.coarse.system(space), earlier and transfer(*earlier, space))
            except Failure as error:
                if error.status != Status.NOT_FINITE:
                    raise
                failure, self.length, earlier = error, self.length / 16, None
                continue
            # What a jump in the data spoils in the first instants after it mostly dies out.
            self.age = (interval[1] - self.stops[self.stops <= self.now].max()) / self.opening
            found = Indicators(fit, self.target, min(self.age, 1.0))
            self.run.log(space, time=self.now, length=self.length, excess=found.excess.max())
            if fit.unsettled > max(1e-3, found.residual_norms.max()):
                self.ceiling, self.length, earlier = 0.6 * self.length, self.length / 3, None
                continue
            # Just after a jump in the data, the shortest slabs that floats allow must do. The estimate judges them.
            if found.excess.max() <= LEEWAY or self.age * self.opening < 300 * FINEST * abs(self.now):
                return fit, found
            if self.time and not self.coarse.slabs and fit.unsettled < 1e-3:
                # A field that grows from nothing is judged by where it is going, or its start would never end.
                self.coarse.expected = self.rich.expected = (fit.scales / 3).clamp(min=self.coarse.expected)
            failure, earlier = None, (space, fit.weights)
            self._retry(space, found)
        if failure:
            raise Failure(failure.status, f"At {self.name} = {self.now:.8g}, {failure.cause}")
        raise self.history.stuck()

    def _train(self, system: System, weights: Tensor | None) -> Fit:
        if weights is None and system.incoming:
            weights = self._sketch(system)
        if weights is None:
            tried = (start for _, start in starts(self.run, system.space, resume=False))
            weights = next((start for start in tried if system.evaluate(start).is_finite()), system.space.zeros())
        return self.coarse.solve(system, weights, 0.1 * self.target)

    def _sketch(self, system: System) -> Tensor:
        """A start for a slab: the incoming state held still, or, if steps are dear, a solve with half the degree."""
        space, degree = system.space, system.space.degree // 2 + 2
        assert system.incoming
        if system.linear or len(space.mesh) * space.width**2 < DEAR or degree <= space.order + 2:
            return system.incoming.derivatives[0]
        plain = self.coarse.system(FunctionSpace(space.mesh, degree, space.device))
        assert plain.incoming
        fit = self.coarse.solve(plain, plain.incoming.derivatives[0], 1e-3)
        return transfer(plain.space, fit.weights, space) if fit.unsettled < 0.01 else system.incoming.derivatives[0]

    def _retry(self, space: FunctionSpace, found: Indicators) -> None:
        failing = found.excess > max(0.3, 0.01 * found.excess.max())
        if self.time > 1 and (degree := better_degree(space, found, failing, LEEWAY)):
            self.degree = degree
            return
        axes = axes_to_split(space.mesh, found) & failing[:, None]
        late = axes[:, self.time] & (found.shares[:, self.time] >= 0.8 * found.shares.max(1))
        axes[:, self.time] = False
        if finer := refine(space.mesh, found, axes, self.initial):
            self.mesh = finer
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
        mesh = fit.space.mesh
        if fit.space.dim > 1:
            near_failing = 0.3 if fit.space.dim == 2 else LEEWAY  # in more dimensions a split costs too much to risk
            axes = axes_to_split(mesh, found) & ((found.excess > near_failing) & ~found.rough)[:, None]
            axes[:, self.time] = False
            merged = coarsen(fit, found, self.lines, mesh.by_tile(axes), self.target)
            self.mesh = Mesh(mesh.domain, *halve(*merged))
