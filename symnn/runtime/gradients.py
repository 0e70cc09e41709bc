"""The gradient of reports by the parameters, for one solved mode, from an adjoint solve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from symnn.program import Jet, Located, Probe, Program, Report
from symnn.runtime import train as trainers
from symnn.runtime.hp.assembly.coupling_rows import Reading
from symnn.runtime.hp.drivers.adjoint import Adjoint
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.integrals import Place
from symnn.runtime.points import Extent
from symnn.runtime.reading.evaluation import Evaluation
from symnn.runtime.reading.jets import Jets
from symnn.runtime.reading.located import found_points
from symnn.runtime.result import DEFAULT_TOLERANCE, Result, Session
from symnn.runtime.tangents import is_same_branch, phase_conditions
from symnn.status import SOLVED

ALLOWED = 30  # times the tolerance: the residual that a tangent may leave, which is a few times its error
TIGHTER = 1e-3  # on the tolerance, for a second solve whose tiles the tangents need
TIGHTEST = 1e-12
ROWS_AT_ONCE = 4096

Asked = tuple[int, Tensor, Tensor]
"""A report's index, its points, and the factor on its value at each."""


class ModeGradients:
    def __init__(self, extent: Extent, result: Result, mode: int, values: Tensor) -> None:
        self.extent, self.program, self.result, self.mode, self.values = extent, extent.program, result, mode, values
        self.tolerance = self.program.settings.tolerance or DEFAULT_TOLERANCE

    @cached_property
    def engine(self) -> tuple[Adjoint, TiledNetwork] | None:
        """None if the tiles that serve the solution cannot be made to serve its derivatives."""
        program, found, variation = self.program, self.result, self.program.variation
        if variation is None:
            return None
        terms = program.terms
        if program.spectrum is not None:
            norm = variation(*self.values).terms[-1]
            terms += (norm,)
            phase = phase_conditions(program, self.extent, found.networks[self.mode])
            program = replace(program, terms=terms + phase, spectrum=None)
        for tolerance in (self.tolerance, max(TIGHTER * self.tolerance, TIGHTEST)):
            if tolerance < self.tolerance or self.program.spectrum is not None:
                found = self._solved_again(program, tolerance)
            if found.status not in SOLVED or not found.fits:
                return None
            adjoint = Adjoint(found.fits, terms, lambda steps: variation(*steps).terms, self.tolerance)
            if adjoint.complete and adjoint.unresolved(self.values) <= ALLOWED * self.tolerance:
                assert isinstance(network := found.networks[0], TiledNetwork)
                return adjoint, network
        return None

    def _solved_again(self, program: Program, tolerance: float) -> Result:
        settings = replace(program.settings, tolerance=tolerance)
        session = Session(settings.seconds, self.extent.device, self.result.networks[self.mode])
        found = trainers.train(replace(program, settings=settings, reports=(), tangents=()), session)
        same = found.networks and is_same_branch(self.program, self.extent, self.result, self.mode, found.networks[0])
        return found if same else replace(found, fits=[])

    def gradient(self, variation: Callable[..., Program], asked: Sequence[Asked]) -> Tensor:
        """Of the sum of the reports' values times their factors. NaN if one has no derivative."""
        assert self.engine
        (adjoint, network), steps = self.engine, torch.zeros_like(self.values).requires_grad_()
        space, weights = network.space, network.weights.data
        evaluation = Evaluation(Jets(self.extent, network, None, self.result.error_estimate), ())
        pull, direct = space.zeros(), torch.zeros_like(self.values)
        with torch.enable_grad():
            reports = variation(*steps).reports
        for index, points, factors in asked:
            for part, shares in zip(points.split(ROWS_AT_ONCE), factors.split(ROWS_AT_ONCE), strict=True):
                with torch.enable_grad():
                    reading = _Reading(evaluation, space, reports[index], part)
                    values, gradient = reading(weights, True)
                if not values.isfinite().all():
                    return direct + torch.nan
                if values.requires_grad:
                    direct += torch.autograd.grad(values, steps, shares, retain_graph=True)[0]
                if gradient is not None:
                    pull.index_add_(0, gradient.cells, gradient.vectors.detach() * shares[gradient.rows, None])
        return direct + adjoint.gradient(space, pull, len(steps))


class _Reading(Reading):
    """One that can also read a kernel at an extreme or a crossing."""

    def __init__(self, evaluation: Evaluation, space: Any, report: Report, points: Tensor) -> None:
        self.evaluation, points = evaluation, points.clone()
        for axis, value in report.fixed:
            points[:, axis] = value
        super().__init__(space, report.kernel, Place(points))

    def _jet(self, jet: Jet) -> Any:
        """The unknowns repeat along a periodic axis, though the kernel's own terms need not."""
        stated, self.place = self.place, Place(self.evaluation.extent.fold(self.place.points))
        found, self.place = super()._jet(jet), stated
        return found

    def _reader(self, probe: Probe) -> Any:
        if not isinstance(probe, Located):
            return super()._reader(probe)
        with torch.no_grad():
            points = found_points(self.evaluation, probe, self.place.points)
        if not points.isfinite().all():
            return torch.full_like(points[:, 0], torch.nan)
        return _Reading(self.evaluation, self.space, Report("", probe.kernel, 0), points)
