"""Solves an evolution problem slab by slab, and beside it a second time with a higher degree for the estimate."""

from __future__ import annotations

import math

import numpy as np
from torch import Tensor

from symnn.runtime.hp.adapt.coarsening import coarsen
from symnn.runtime.hp.adapt.indicators import ORDER, Indicators
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh, first_degree
from symnn.runtime.hp.adapt.refinement import ALIKE, FINEST, NEAREST, axes_to_split, better_degree, refine
from symnn.runtime.hp.adapt.verdicts import check_unique
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.drivers.march import events
from symnn.runtime.hp.drivers.march.controller import StepController
from symnn.runtime.hp.drivers.march.endings import ill_posed
from symnn.runtime.hp.drivers.march.growth import Growth, growth
from symnn.runtime.hp.drivers.march.history import ErrorHistory
from symnn.runtime.hp.drivers.march.perturbation import Perturbation
from symnn.runtime.hp.drivers.march.recall import agree, refines, saved_slab
from symnn.runtime.hp.drivers.march.slabs import FAINTEST, Slab, Track, driven_sizes
from symnn.runtime.hp.drivers.march.symbol import leaves_out_growth
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.drivers.starts import saved_state, starts
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.mesh import Mesh, halve
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.quadrature import Array, grid_boxes
from symnn.status import Status

OPENING = 1 / 8  # of the whole interval: the first slab tried
SLAB_SHARE = 1 / 12  # of the tolerance, since the slabs' errors add up
LEEWAY = 2.5  # a slab this far over its target is still cheaper to keep than to solve again
DEAR = 2e5  # entries in the cells' blocks, past which arithmetic outweighs the cost of setting up
ATTEMPTS = 60  # at one slab
OVERSHOOT = 0.05  # of a slab's length: a difference too small to be worth another slab
SETTLED = 1e-3  # Gauss-Newton that is still moving by more than this has not found the slab's solution
SHORTEST = 300 * FINEST  # of the time: the shortest slab whose own points floats still place well
CARE = 1e-5  # on the accuracy of solves that are slow to find a growing mode, whose seed may be far below the target
LOST = 0.1  # an error past which a march learns nothing more
YOUNG = 1e-3  # of an opening: so soon after a jump, slabs may be wholly wrong and do no harm
STUCK = 1e-4  # of the time so far: a slab this short, with a large error, is at a singularity
LOST_SHARE = 0.003  # of a lost march's error, which each further slab may add
LOOSEST = 1e-6  # the target of a lost march, beyond which it could not tell how errors grow
LEADING = 0.8  # of the largest share of a cell's tail: time with this much is at fault


class March:
    """One attempt at the whole interval, with a target for each slab's own error."""

    def __init__(self, run: Run, initial: InitialMesh, target: float, relative: bool) -> None:
        self.run, self.initial, self.target = run, initial, target
        self.time, self.name = run.domain.dim, run.program.coordinates[run.domain.dim].name
        self.coarse, self.rich = Track(run, relative), Track(run, relative)
        self.lines = [initial.grid(axis) for axis in range(len(run.domain.lo))]
        self.stops = self.lines[self.time]
        first = [self.stops[:2] if axis == self.time else lines for axis, lines in enumerate(self.lines)]
        self.mesh = Mesh(run.domain, *grid_boxes(first))
        self.degree = first_degree(run.program, target / SLAB_SHARE)
        self.now, self.opening = self.stops[0], OPENING * run.domain.size[self.time]
        self.steps = StepController(self.opening)
        self._before_event = 0.0  # the length planned for a slab that a switch then cut short
        self.overstated = 0.0  # of the latest slab's growth
        self.age = 0.0  # of the latest slab's end, since the last jump in the data, in openings
        self.history, self.saved = ErrorHistory(run, self.coarse, self.rich, target, self.stops), saved_state(run)
        self._recalled: State | None = None
        # The far tail of a pulse needs no digits of its own, unless it can trip a switch.
        if not (self.time or relative or any(t.kernel.switches for t in run.program.terms)) and len(self.stops) > 2:
            whole = FunctionSpace(initial.first_mesh(), self.degree, run.session.device)
            self.coarse.expected = self.rich.expected = FAINTEST**2 * driven_sizes(whole)

    def finish(self, budget: float = math.inf) -> float:
        """The estimate, or 1 if the march is lost or the run's Gauss-Newton steps reach the `budget`."""
        run, history, (start, end) = self.run, self.history, self.stops[[0, -1]]
        try:
            while self.now < end and len(run.history) < budget:
                self._advance()
                # An error relative to the far tail of a pulse says nothing yet.
                begun = self.time or (self.coarse.peaks >= self.coarse.expected).any()
                if self.age > YOUNG and history.estimate > LOST and begun:
                    if self.steps.length < STUCK * (self.now - start):
                        raise history.stuck()
                    break
                run.offer_later(history.answer)
        finally:
            if history.gap:
                run.offer(history.answer())
        return history.estimate if self.now >= end else 1.0

    def _advance(self) -> None:
        """Adds one slab to both tracks."""
        fit, found, perturbation, modes = self._slab()
        rich, after, gap = self.rich.enrich(Slab.of(fit, found), self.target)
        if not self.coarse.slabs:
            check_unique(rich, after)
        self.coarse.accept(fit, found)
        if self._before_event:
            gap.residual_norm = math.hypot(gap.residual_norm, ORDER * events.round_off(fit))
        if self.coarse.faded and not self.coarse.relative and leaves_out_growth(fit):
            self.coarse.relative = self.rich.relative = True  # only the solution itself can show a regrowth
        self.now, self.overstated = fit.space.mesh.hi[0, self.time], modes.overstated
        self.history.enter(self.coarse.slabs[-1], rich, after, gap, perturbation, (modes.unresolved, modes.loss))
        self._plan_next(fit, found, modes)
        self.steps.length, self._before_event = max(self.steps.length, self._before_event), 0.0
        if self.history.estimate > ORDER * self.run.tolerance and self.now - self.history.lost_at > self.opening:
            # This march is lost, and goes on only to learn how errors grow. It need not add smaller ones than it has.
            self.target = max(self.target, min(LOST_SHARE * self.history.estimate, LOOSEST))

    def _interval(self) -> tuple[float, float]:
        """The next slab. The last few before a stop share what is left, so that none is a sliver."""
        stop, steps = self.stops[np.searchsorted(self.stops, self.now, side="right")], self.steps
        count = math.ceil((stop - self.now) / steps.length - OVERSHOOT)
        steps.length = (stop - self.now) / max(count, 1) if count < steps.factor_max else steps.length
        return self.now, stop if count <= 1 else self.now + steps.length

    def _recall(self) -> State | None:
        """Takes a saved slab's length and tiles, if they keep all that was planned, and returns any first guess."""
        before, self._recalled = self._recalled, self.saved and saved_slab(self.saved, self.now)
        if not self._recalled:
            return None
        mesh = self._recalled[0].mesh
        if (length := mesh.hi[0, self.time] - self.now) <= self.steps.factor_max * self.steps.length:
            self.steps.length = length
        self.mesh = mesh if refines(mesh, self.mesh) else self.mesh
        return self._recalled if before and agree(before, self.coarse.slabs[-1][:2]) else None

    def _slab(self) -> tuple[Fit, Indicators, Perturbation, Growth]:
        """Shortens and splits the next slab until every cell meets the target, and resolves what can grow."""
        earlier, failure, steps, too_fast, left = self._recall(), None, self.steps, math.inf, math.inf
        event, tries = None, 0  # the switch at which to end an ODE's slab, and how many were tried
        for _ in range(ATTEMPTS):
            if steps.length < (finest := FINEST * max(abs(self.now), NEAREST * self.opening)):
                break
            interval, event = self._interval() if event is None else (self.now, event), None
            space = FunctionSpace(self.mesh.during(*interval), self.degree, self.run.session.device)
            try:
                fit = self._train(self.coarse.system(space), earlier and transfer(*earlier, space))
            except Failure as error:
                if error.status != Status.NOT_FINITE:
                    raise
                failure, earlier = error, None
                steps.reject(steps.factor_max**-2)
                continue
            stop = self.stops[np.searchsorted(self.stops, self.now, side="right")]
            if (event := events.next_end(fit, tries, stop)) is not None:
                self._before_event = self._before_event or steps.length
                steps.length, earlier, tries = event - self.now, None, tries + 1
                continue
            # What a jump in the data spoils in the first instants after it mostly dies out.
            self.age = (interval[1] - self.stops[self.stops <= self.now].max()) / self.opening
            found = Indicators(fit, self.target, min(self.age, 1.0))
            self.run.log(space, time=self.now, length=steps.length, excess=found.excess.max())
            if fit.unsettled > max(SETTLED, found.residual_norms.max()):
                steps.reject_unsolved()
                earlier = None
                continue
            failure, earlier = None, (space, fit.weights)
            # Just after a jump in the data, the shortest slabs that floats allow must do. The estimate judges them.
            shortest = self.age * self.opening < SHORTEST * abs(self.now)
            # So must the shortest across a switch, if the tolerance itself allows.
            allowed = SLAB_SHARE * self.run.tolerance / self.target if steps.length < steps.factor_max * finest else 0
            if found.excess.max() > max(LEEWAY, allowed) and not shortest:
                # Beside a large offset, Gauss-Newton's steps look small before it has converged. Then it goes on.
                if not fit.system.linear and found.inconsistent() and found.residual_norm() < left / 2:
                    left = found.residual_norm()
                else:
                    left = math.inf
                    self._retry(fit, found)
                continue
            perturbation = self.history.perturb(fit)
            modes = growth(fit, perturbation, self.overstated)
            if modes.ill_posed and not self.coarse.slabs:
                raise ill_posed(*modes.ill_posed)
            if modes.excess > 0 and perturbation.slow and self.coarse.care > CARE:
                self.coarse.care = self.rich.care = CARE
                continue
            if (wide := 2 * space.mesh.half > modes.widest).any():
                self.mesh = Mesh(space.domain, *halve(space.mesh.lo, space.mesh.hi, space.mesh.by_tile(wide)))
            # A rate that rises as fast as the slab shrinks is a singular coefficient's, which no length resolves.
            elif modes.excess <= 1 or shortest or math.isclose(modes.excess, too_fast, rel_tol=OVERSHOOT):
                return fit, found, perturbation, modes
            else:
                too_fast = modes.excess
                steps.reject(max(steps.factor_retry / modes.excess, steps.factor_max**-2))
        if failure:
            raise Failure(failure.status, f"At {self.name} = {self.now:.8g}, {failure.cause}")
        raise self.history.stuck()

    def _train(self, system: System, weights: Tensor | None) -> Fit:
        if weights is None and system.incoming:
            weights = self._sketch(system)
        if weights is None:
            tried = (start for _, start in starts(self.run, system.space, resume=False))
            weights = next((start for start in tried if system.evaluate(start).is_finite()), system.space.zeros())
        return self.coarse.solve(system, weights, self.target / ORDER)

    def _sketch(self, system: System) -> Tensor:
        """A start for a slab: the incoming state held still, or, if steps are dear, a solve with half the degree."""
        space, degree = system.space, system.space.degree // 2 + 2
        assert system.incoming
        if system.linear or len(space.mesh) * space.width**2 < DEAR or degree <= space.order + 2:
            return system.incoming.derivatives[0]
        plain = self.coarse.system(FunctionSpace(space.mesh, degree, space.device))
        assert plain.incoming
        fit = self.coarse.solve(plain, plain.incoming.derivatives[0], SETTLED)
        return (
            transfer(plain.space, fit.weights, space)
            if fit.unsettled < ORDER * SETTLED
            else system.incoming.derivatives[0]
        )

    def _retry(self, fit: Fit, found: Indicators) -> None:
        """Raises the degree, splits tiles or shortens the slab, whichever its failing cells call for."""
        space, steps = fit.space, self.steps
        if self.time and not self.coarse.slabs and fit.unsettled < SETTLED:
            # A field that grows from nothing is judged by where it is going, or its start would never end.
            self.coarse.expected = self.rich.expected = (fit.scales / 3).clamp(min=self.coarse.expected)
        elif not self.coarse.peaks.any() and fit.weights.any() and fit.system.linear:
            # Nor need the far tail of a pulse have digits of its own. A linear fit cannot be wildly too large.
            reached = fit.system.mass.norms(fit.weights) * FAINTEST**2
            self.coarse.expected = self.rich.expected = reached.clamp(min=self.coarse.expected)
        failing = found.excess > max(steps.safety, found.excess.max() / ORDER**2)
        if self.time > 1 and (degree := better_degree(space, found, failing, LEEWAY)):
            self.degree = degree
            return
        axes = axes_to_split(space.mesh, found) & failing[:, None]
        late = axes[:, self.time] & (found.shares[:, self.time] >= LEADING * found.shares.max(1))
        axes[:, self.time] = False
        if finer := refine(space.mesh, found, axes, self.initial):
            self.mesh = finer
        if found.rough[late].any() and self.now in self.stops:
            steps.reject_rough()
        elif found.rough[late].any() and not finer:
            steps.reject_rough(kink_before=self.now + steps.length)
        elif late.any() or not finer:
            steps.reject(self._ideal(found, np.where(late & ~axes.any(1), steps.safety, np.inf)))

    def _ideal(self, found: Indicators, allowed: Array) -> float:
        """The greatest factor on the slab's length at which no cell's excess would be more than it is allowed."""
        factors = self.steps.factor_max ** np.linspace(-1, 1, 33)
        return float(factors[(found.stretched(self.time, factors) <= allowed[:, None]).all(0)].max(initial=factors[0]))

    def _plan_next(self, fit: Fit, found: Indicators, modes: Growth) -> None:
        """Lengthens the slab, splits cells that are close to failing, and merges those with digits to spare."""
        steps, mesh = self.steps, fit.space.mesh
        # A cell whose error lies mostly along space gains nothing from a shorter slab.
        factor = self._ideal(found, np.maximum(steps.safety, 1.5 * found.excess * (found.shares[:, self.time] < ALIKE)))
        if found.excess.max() > LEEWAY:  # it was as short as floats allow
            factor = max(factor, steps.recovery)
        most = steps.factor_retry / modes.excess if 0 < modes.excess <= 1 else math.inf
        if self.time and self.coarse.relative and self.coarse.decay > 0:
            # A slab's error is relative to its mean, and the next would refine for it if it ended far below that.
            most = min(most, max(fit.space.degree / 4 / (self.coarse.decay * steps.length), 1 / steps.factor_max))
        longest = most * steps.length
        steps.accept(self.now, factor, exact := not found.excess.any(), most)
        if self.now in self.stops and (exact or steps.length < SHORTEST * abs(self.now)):
            steps.resume(longest)
        if fit.space.dim > 1:
            near_failing = steps.safety if fit.space.dim == 2 else LEEWAY  # in more, a split costs too much to risk
            axes = axes_to_split(mesh, found) & ((found.excess > near_failing) & ~found.rough)[:, None]
            axes[:, self.time] = False
            merged = coarsen(fit, found, self.lines, mesh.by_tile(axes), self.target, modes.widest)
            self.mesh = Mesh(mesh.domain, *halve(*merged))
