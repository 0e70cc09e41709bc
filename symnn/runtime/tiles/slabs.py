"""One track of a march through time: the slabs solved so far, and the state that the next one starts from."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from symnn.runtime.tiles.descent import Fit, descend
from symnn.runtime.tiles.estimate import Gap, compare, richer_degree
from symnn.runtime.tiles.indicators import Indicators
from symnn.runtime.tiles.layout import Layout, State
from symnn.runtime.tiles.run import Run
from symnn.runtime.tiles.system import Incoming, System
from symnn.runtime.tiles.tiling import join_tilings
from symnn.runtime.tiles.transfer import transfer, transform, with_degree

FAINTEST = 1e-4  # of an unknown's peak so far: below it, slabs stop following a decay relatively
STEPS = 10  # a slab that needs more is too long


class Slab(NamedTuple):
    layout: Layout
    weights: Tensor
    misfit: float
    lasting: float | None  # the share of its error that will not die out

    @classmethod
    def of(cls, fit: Fit, found: Indicators) -> Slab:
        return cls(fit.layout, fit.weights, found.misfit(), found.lasting)


class Track:
    def __init__(self, run: Run) -> None:
        self.run, self.time = run, run.domain.dim
        self.slabs: list[Slab] = []
        self.peaks = torch.zeros(len(run.program.unknowns), dtype=torch.float64, device=run.session.device)
        self.expected = self.peaks  # sizes that the unknowns are known to be growing to
        self._later = tuple(term for term in run.program.terms if self.time not in dict(term.where.fixed))

    def system(self, layout: Layout) -> System:
        if not self.slabs:
            return System(layout, self.run.program.terms)
        last, weights, *_ = self.slabs[-1]
        start, end = layout.tiling.lo[0, self.time], layout.tiling.hi[0, self.time]
        old = Layout(last.tiling.during(start, end), last.degree, last.device)
        matrices = torch.eye(last.degree + 1, dtype=torch.float64, device=last.device).repeat(1, last.dim, 1, 1)
        matrices[0, self.time] = 0
        derivatives = []
        for order in range(max(1, *(unknown.orders[self.time] for unknown in last.program.unknowns))):
            at_end = last.line.ends[0] @ last.line.derivative(order) / last.half[0, self.time] ** order
            matrices[0, self.time, 0] = at_end
            derivatives.append(transfer(old, transform(last, weights, matrices), layout))
        return System(layout, self._later, Incoming(start, derivatives))

    def solve(self, system: System, weights: Tensor, accuracy: float) -> Fit:
        floor = torch.maximum(FAINTEST * self.peaks, self.expected * (self.peaks < self.expected))
        return descend(self.run, system, weights, accuracy, STEPS, floor)

    def outdo(self, slab: Slab, target: float) -> tuple[Fit, Indicators, Gap]:
        """Solves another track's slab with more features, from this track's own state."""
        richer = Layout(slab.layout.tiling, richer_degree(slab.layout.degree, slab.layout.dim), slab.layout.device)
        fit = self.solve(self.system(richer), transfer(slab.layout, slab.weights, richer), 0.1 * target)
        found = Indicators(fit, target, slab.lasting)
        return fit, found, compare((slab.layout, slab.weights), fit, found)

    def accept(self, fit: Fit, found: Indicators) -> None:
        self.slabs.append(Slab.of(fit, found))
        self.peaks = fit.system.measure.norms(fit.weights).clamp(min=self.peaks)

    def state(self) -> State:
        """All slabs as one network, which is NaN at times not reached."""
        states = [(slab.layout, slab.weights) for slab in self.slabs]
        last, weights = states[-1]
        if (now := last.tiling.hi[0, self.time]) < (end := self.run.domain.hi[self.time]):
            states.append((Layout(last.tiling.during(now, end), last.degree, last.device), weights * torch.nan))
        tiling = join_tilings([layout.tiling for layout, _ in states])
        whole = Layout(tiling, max(layout.degree for layout, _ in states), last.device)
        return whole, torch.cat([with_degree(layout, weights, whole) for layout, weights in states])
