"""One track of a march through time: the slabs solved so far, and the state that the next one starts from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from symnn.program import Jet
from symnn.runtime.hp.adapt.estimate import Gap, compare, richer_degree
from symnn.runtime.hp.adapt.indicators import ORDER, Indicators
from symnn.runtime.hp.assembly.system import Incoming, System
from symnn.runtime.hp.drivers.newton import FAINT, Fit, gauss_newton
from symnn.runtime.hp.drivers.starts import constant
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.mesh import join_meshes
from symnn.runtime.hp.space.transfer import transfer, transform, with_degree

FAINTEST = 1e-4  # of an unknown's peak so far: below it, slabs stop following a decay relatively
TINIEST = 1e-130  # the floor of a relative march, since squares of its errors must not underflow
ROUND_OFF_OF_ZERO = 1e-8  # the most that a solve leaves in an unknown that should be zero, whose scale is then 1
STEPS = 10  # a slab that needs more is too long


class Slab(NamedTuple):
    space: FunctionSpace
    weights: Tensor
    residual_norm: float
    lasting: float | None  # the share of its error that will not die out

    @classmethod
    def of(cls, fit: Fit, found: Indicators) -> Slab:
        return cls(fit.space, fit.weights, found.residual_norm(), found.lasting)


class Track:
    def __init__(self, run: Run, relative: bool) -> None:
        """A `relative` track follows each unknown to its own size, however small that becomes."""
        self.run, self.time, self.relative = run, run.domain.dim, relative
        self.slabs: list[Slab] = []
        self.peaks = torch.zeros(len(run.program.unknowns), dtype=torch.float64, device=run.session.device)
        self.expected = self.peaks  # sizes that the unknowns are known to be growing to
        # The largest scale that an unknown may take from the others: its own peak, once it is known not to be noise.
        self.ceiling = torch.full_like(self.peaks, 0.0 if relative else torch.inf)
        self._absent = self.peaks  # 1 for the unknowns that were found to stay at zero
        self.care = 1.0  # a factor on the accuracy that is asked
        self.decay = 0.0  # the fastest rate at which an unknown fell from the last slab but one to the last
        self._norms = self.peaks
        self.faded = False  # whether an unknown is halfway to its floor, in digits
        self._later = tuple(term for term in run.program.terms if self.time not in dict(term.where.fixed))

    def system(self, space: FunctionSpace) -> System:
        if not self.slabs:
            return System(space, self.run.program.terms)
        last, weights, *_ = self.slabs[-1]
        start, end = space.mesh.lo[0, self.time], space.mesh.hi[0, self.time]
        old = FunctionSpace(last.mesh.during(start, end), last.degree, last.device)
        matrices = torch.eye(last.degree + 1, dtype=torch.float64, device=last.device).repeat(1, last.dim, 1, 1)
        matrices[0, self.time] = 0
        derivatives = []
        for order in range(max(1, *(unknown.orders[self.time] for unknown in last.program.unknowns))):
            at_end = last.line.ends[0] @ last.line.derivative(order) / last.half[0, self.time] ** order
            matrices[0, self.time, 0] = at_end
            derivatives.append(transfer(old, transform(last, weights, matrices), space))
        return System(space, self._later, Incoming(start, derivatives))

    def solve(self, system: System, weights: Tensor, accuracy: float) -> Fit:
        accuracy *= self.care
        faintest = (FAINTEST * self.peaks).clamp(max=TINIEST if self.relative else None, min=0)
        floor = torch.maximum(faintest, self.expected * (self.peaks < self.expected))
        if self.peaks.all():
            return gauss_newton(self.run, system, weights, accuracy, STEPS, floor, ceiling=self.ceiling)
        # An unknown that stays at zero, as an absent species does, would chase its own round-off, which may grow.
        owners = system.space.owners
        unborn = (self.peaks == 0) & (weights.abs().sum(0) @ owners == 0)
        trace = TINIEST * self._absent * unborn  # at zero itself it would be given the others' scale
        start = weights + constant(system.space, trace)
        fit = gauss_newton(self.run, system, start, accuracy, STEPS, floor.maximum(trace), ceiling=self.ceiling)
        norms = system.mass.norms(fit.weights)
        suspects = unborn & (self._absent == 0) & (norms < ROUND_OFF_OF_ZERO)
        for most in norms[suspects].sort(descending=True).values if len(norms) > 1 else ():
            if _stay_zero(system, fit.weights, zeroed := suspects & (norms <= most)):
                self._absent = self._absent + zeroed
                return self.solve(system, weights, accuracy / self.care)
        return replace(fit, weights=fit.weights * (owners @ ((trace == 0) | (norms > trace)).double()))

    def enrich(self, slab: Slab, target: float) -> tuple[Fit, Indicators, Gap]:
        """Solves another track's slab with a higher degree, from this track's own state."""
        richer = FunctionSpace(slab.space.mesh, richer_degree(slab.space.degree, slab.space.dim), slab.space.device)
        fit = self.solve(self.system(richer), transfer(slab.space, slab.weights, richer), target / ORDER)
        found = Indicators(fit, target, slab.lasting)
        return fit, found, compare((slab.space, slab.weights), fit, found)

    def accept(self, fit: Fit, found: Indicators) -> None:
        self.slabs.append(Slab.of(fit, found))
        norms = fit.system.mass.norms(fit.weights)
        if len(self.slabs) > 1 and self.relative:
            apart = sum(slab.space.mesh.half[0, self.time] for slab in self.slabs[-2:])
            self.decay = float((self._norms / norms.clamp(min=fit.scales)).log().max()) / apart
        self._norms = norms
        self.peaks, self.faded = norms.clamp(min=self.peaks), bool((norms < FAINTEST**0.5 * self.peaks).any())
        self.ceiling = torch.where(
            norms > FAINT * fit.balances, (self.peaks / FAINT) * (self.ceiling > 0), self.ceiling
        )

    def state(self, changes: Mapping[int, Tensor] | None = None) -> State:
        """All slabs as one network, which is NaN at times not reached. `changes` are added, by slab."""
        states = [(slab.space, slab.weights + (changes or {}).get(index, 0)) for index, slab in enumerate(self.slabs)]
        last, weights = states[-1]
        if (now := last.mesh.hi[0, self.time]) < (end := self.run.domain.hi[self.time]):
            states.append((FunctionSpace(last.mesh.during(now, end), last.degree, last.device), weights * torch.nan))
        mesh = join_meshes([space.mesh for space, _ in states])
        whole = FunctionSpace(mesh, max(space.degree for space, _ in states), last.device)
        return whole, torch.cat([with_degree(space, weights, whole) for space, weights in states])


def driven_sizes(space: FunctionSpace) -> Tensor:
    """Roughly how far the sources alone would move each unknown of an ODE: their integral, over its top slope."""
    program, sizes = space.program, space.lo.new_zeros(len(space.columns))
    equations = tuple(term for term in program.terms if term.kind == "equation")
    for part in System(space, equations).evaluate(space.zeros()).equations:
        lengths = 2 * space.half[part.rows.cells, :1]
        for jet, slopes in zip(part.rows.jets, part.slopes.unbind(1), strict=True):
            if 0 < jet.orders[0] == program.unknowns[jet.unknown].orders[0]:
                pushes = (part.values / slopes).abs().nan_to_num(0, 0) * part.rows.roots.square()
                sizes[jet.unknown] += (pushes * lengths ** jet.orders[0]).sum()
    return sizes


def _stay_zero(system: System, weights: Tensor, zeroed: Tensor) -> bool:
    """Whether, with these unknowns at zero, their conditions and as many equations as they are hold exactly."""
    which = zeroed.nonzero()[:, 0].tolist()
    equations: dict[int, bool] = {}
    for term, part in system.evaluate(weights * (system.space.owners @ (~zeroed).double())).parts:
        if term and any(isinstance(probe, Jet) and probe.unknown in which for probe in term.kernel.probes):
            if term.kind == "equation":
                equations[id(term)] = equations.get(id(term), True) and not part.values.any()
            elif part.values.any():
                return False
    return sum(equations.values()) >= len(which)
