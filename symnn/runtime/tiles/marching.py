"""Solves an evolution problem slab by slab, and a second time with more features for the error estimate."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symnn.program import Caputo, Jet, Kernel, LineIntegral, Program, SpaceIntegral, Term
from symnn.runtime.quadrature import Array, grid_boxes
from symnn.runtime.tiles.coarsening import coarsen
from symnn.runtime.tiles.descent import Fit, descend
from symnn.runtime.tiles.run import Answer, Run, State
from symnn.runtime.tiles.estimate import Gap, compare, richer_degree
from symnn.runtime.tiles.failure import Failure
from symnn.runtime.tiles.indicators import Indicators
from symnn.runtime.tiles.network import Layout, TiledNetwork, transfer, transform, with_degree
from symnn.runtime.tiles.refinement import FINEST, Landmarks, axes_to_split, better_degree, first_degree, refine
from symnn.runtime.tiles.starts import starts
from symnn.runtime.tiles.system import Incoming, System
from symnn.runtime.tiles.tiling import Tiling, halve, join_tilings
from symnn.runtime.tiles.verdicts import check_determined, stalled

STRETCHES = 2.0 ** np.linspace(-2, 2, 33)
OPENING = 1 / 8  # of the whole interval: the first slab tried
FAINTEST = 1e-4  # of an unknown's peak so far: below it, slabs stop following a decay relatively


def can_march(program: Program) -> bool:
    """Whether each instant depends on the past through the state alone."""
    if not program.axes("time") or program.data or program.spectrum:
        return False
    (time,) = program.axes("time")

    def instant(kernel: Kernel) -> bool:
        return all(
            not isinstance(probe, Caputo)
            and not (isinstance(probe, Jet) and time in dict(probe.at))
            and not (isinstance(probe, LineIntegral) and not instant(probe.integrand))
            and not (isinstance(probe, SpaceIntegral) and not all(instant(part) for part, _ in probe.parts))
            for probe in kernel.probes
        )

    start = program.coordinates[time].lo
    return all(time in unknown.axes for unknown in program.unknowns) and all(
        instant(term.kernel) and dict(term.where.fixed).get(time, start) == start for term in program.terms
    )


class Track:
    """One march: its slabs so far."""

    def __init__(self, run: Run) -> None:
        self.run, self.time = run, run.domain.dim
        self.slabs: list[tuple[Layout, Tensor]] = []
        self.peaks = self.expected = torch.zeros(len(run.program.unknowns), dtype=torch.float64, device=run.session.device)
        self.later = tuple(term for term in run.program.terms if self.time not in dict(term.where.fixed))

    def system(self, layout: Layout) -> System:
        if not self.slabs:
            return System(layout, self.run.program.terms)
        last, weights = self.slabs[-1]
        start, end = layout.tiling.lo[0, self.time], layout.tiling.hi[0, self.time]
        old = Layout(last.tiling.during(start, end), last.degree, last.device)
        matrices = torch.eye(last.degree + 1, dtype=torch.float64, device=last.device).repeat(1, last.dim, 1, 1)
        derivatives = []
        for order in range(max(1, *(unknown.orders[self.time] for unknown in last.program.unknowns))):
            matrices[0, self.time] = 0
            matrices[0, self.time, 0] = last.line.ends[0] @ last.line.derivative(order) / last.half[0, self.time] ** order
            derivatives.append(transfer(old, transform(last, weights, matrices), layout))
        return System(layout, self.later, Incoming(start, derivatives))

    def floor(self) -> Tensor:
        return torch.maximum(FAINTEST * self.peaks, self.expected)

    def solve(self, system: System, weights: Tensor, accuracy: float) -> Fit:
        return descend(self.run, system, weights, accuracy, 12, self.floor())

    def accept(self, fit: Fit) -> None:
        self.slabs.append((fit.layout, fit.weights))
        self.peaks = fit.system.measure.norms(fit.weights).clamp(min=self.peaks)
        self.expected = self.expected * (self.peaks < self.expected)

    def state(self) -> State:
        first, degree = self.slabs[0][0], max(layout.degree for layout, _ in self.slabs)
        whole = Layout(join_tilings([layout.tiling for layout, _ in self.slabs]), degree, first.device)
        return whole, torch.cat([with_degree(layout, weights, whole) for layout, weights in self.slabs])


def march(run: Run, landmarks: Landmarks) -> None:
    """Marches again with tighter slabs until the estimate meets the tolerance."""
    spare = 1e-3 if len(run.domain.lo) == 1 else 1.0  # digits cost an ODE far less than a second march does
    target, previous = spare * run.tolerance / 12, math.inf
    while True:
        estimate = March(run, landmarks, max(target, 1e-15), previous == math.inf).finish()
        if estimate <= run.tolerance:
            return
        if target <= 1e-15 or (estimate > 0.5 * previous and estimate < 1e-3):
            raise stalled(run.best.estimate, run.tolerance)
        target, previous = target * float(np.clip(0.3 * spare**0.5 * run.tolerance / estimate, 1e-6, 0.3)), estimate


class March:
    def __init__(self, run: Run, landmarks: Landmarks, target: float, hopeful: bool) -> None:
        self.hopeful = hopeful
        self.run, self.landmarks, self.target, self.time = run, landmarks, target, run.domain.dim
        self.coarse, self.rich = Track(run), Track(run)
        lines = [landmarks.grid(axis) for axis in range(len(run.domain.lo))]
        self.stops, self.roots = lines[self.time], lines
        self.tiling = Tiling(run.domain, *grid_boxes([*lines[: self.time], self.stops[:2], *lines[self.time + 1 :]]))
        self.degree = first_degree(run.program, 12 * target)
        self.now, self.length = self.stops[0], OPENING * run.domain.size[self.time]

    def finish(self) -> float:
        run, gap = self.run, None
        while self.now < self.stops[-1]:
            fit, found = self._slab()
            richer = Layout(fit.layout.tiling, richer_degree(fit.layout.degree, fit.layout.dim), fit.layout.device)
            rich = self.rich.solve(self.rich.system(richer), with_degree(fit.layout, fit.weights, richer), 0.01 * self.target)
            after = Indicators(rich, self.target, found.lasting)
            if gap is None:
                check_determined(fit, rich, after, math.inf)
            own = compare(fit, rich, found, after)
            gap = own if gap is None else gap + own
            run.log(rich, f"   t {self.now:.4g} dt {self.length:.2e} gap {own.estimate(run.program, run.tolerance):.1e}")
            self.coarse.accept(fit)
            self.rich.accept(rich)
            self.now = fit.layout.tiling.hi[0, self.time]
            self._plan_next(fit, found)
        estimate = gap.estimate(run.program, run.tolerance)
        run.offer(Answer([self.rich.state()], estimate, True, self.coarse.state(), gap.notes(run.program, run.tolerance)))
        return estimate

    def _interval(self) -> tuple[float, float]:
        stop = self.stops[np.searchsorted(self.stops, self.now, side="right")]
        self.epoch = self.stops[self.stops <= self.now].max()
        count = math.ceil((stop - self.now) / self.length - 0.05)
        self.length = (stop - self.now) / max(count, 1) if count < 4 else self.length
        return self.now, stop if count <= 1 else self.now + self.length

    def _slab(self) -> tuple[Fit, Indicators]:
        """Shortens and splits the next slab until every cell meets the target."""
        fit = None
        while True:
            if self.length < FINEST * max(abs(self.now), 1e-30 * self.run.domain.size[self.time]):
                raise Failure("blow_up", f"t = {self.now}")
            layout = Layout(self.tiling.during(*self._interval()), self.degree, self.run.session.device)
            system = self.coarse.system(layout)
            if fit is not None:
                weights = transfer(fit.layout, fit.weights, layout)
            else:
                weights = system.incoming.derivatives[0] if system.incoming else next(starts(self.run, layout))[1]
            fit = self.coarse.solve(system, weights, 0.01 * self.target)
            # What a jump in the data spoils in the first instants dies out. If not, a second march allows for it.
            age = (self.now + self.length - self.epoch) / (OPENING * self.run.domain.size[self.time])
            found = Indicators(fit, self.target, min(age, 1.0) if self.hopeful else 1.0)
            self.run.log(fit, f"t {self.now:.4g} dt {self.length:.2e} excess {found.excess.max():.1e} unsettled {fit.unsettled:.1e}")
            if fit.unsettled > max(1e-3, found.misfits.max()):
                self.length, fit = self.length / 4, None
                continue
            if found.excess.max() <= 1:
                return fit, found
            if self.hopeful and self.time and not self.coarse.slabs and fit.unsettled < 1e-3:
                # A solution that grows from nothing is judged by where it is going, or the start would never end.
                self.coarse.expected = self.rich.expected = (fit.scales / 3).clamp(min=self.coarse.expected)
            failing = found.excess > max(0.3, 0.01 * found.excess.max())
            if self.time > 1 and (degree := better_degree(self.degree, layout.dim, found, failing)):
                self.degree = degree
                continue
            axes = axes_to_split(layout.tiling, found) & failing[:, None]
            late = axes[:, self.time] & (found.shares[:, self.time] >= 0.8 * found.shares.max(1))
            axes[:, self.time] = False
            if finer := refine(layout.tiling, found, axes, self.landmarks):
                self.tiling = finer
            if late.any() or not finer:
                enough = (found.stretched(self.time, STRETCHES)[late & ~axes.any(1)] <= 0.3).all(0)
                self.length *= min(STRETCHES[enough].max(initial=0.25), 0.7) if not found.rough[late].any() else 0.25

    def _plan_next(self, fit: Fit, found: Indicators) -> None:
        """Lengthens the slab, splits cells that are close to failing, and merges those with digits to spare."""
        allowed = np.maximum(0.3, 1.5 * found.excess * (found.shares[:, self.time] < 0.4))[:, None]
        self.length *= STRETCHES[(found.stretched(self.time, STRETCHES) <= allowed).all(0)].max(initial=0.5)
        tiling = fit.layout.tiling
        if fit.layout.dim == 1:
            return
        axes = axes_to_split(tiling, found) & ((found.excess > 0.3) & ~found.rough)[:, None]
        axes[:, self.time] = False
        split = np.zeros(tiling.lo.shape, dtype=bool)
        np.logical_or.at(split, tiling.cells.tile, axes)
        self.tiling = Tiling(tiling.domain, *halve(*coarsen(fit, found, self.roots, split, self.target)))
