"""A joint fit from start to end: its results for each experiment, and the shared values with their uncertainty."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Program, Report
from symnn.runtime.evaluate import evaluate
from symnn.runtime.goals import read_goals
from symnn.runtime.held import Shared
from symnn.runtime.hp.adapt.indicators import NOISE
from symnn.runtime.hp.drivers.fit.inverse import RESOLVED
from symnn.runtime.hp.drivers.fit.joint.cascade import Cascade, Step
from symnn.runtime.hp.drivers.fit.joint.experiment import Experiment, Linearised, row_unit
from symnn.runtime.hp.drivers.fit.joint.search import MOST_SEARCHED, PLAUSIBLE, Search, first_values, judged
from symnn.runtime.hp.drivers.fit.joint.verdicts import check_determined, check_levels, check_scale_is_fixed, noise_of
from symnn.runtime.hp.drivers.fit.joint.visits import check_ranges, narrow_windows, traced, visits
from symnn.runtime.hp.drivers.fit.statistics import SHARED_PULL, principal_changes, sensitivity
from symnn.runtime.hp.drivers.floors import check_floor
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import Answer
from symnn.runtime.hp.solver import NO_ANSWER
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.laws.learnt import LearntLaw
from symnn.runtime.misses import Misses
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import Array
from symnn.runtime.result import Result, Session
from symnn.status import Status

NOT_FOUND = (Status.STALLED, Status.NOT_CONVERGED)
WINDOW_MOVES = 3
FAINTEST = 1e-4  # of the largest deviation: a smaller one is not worth a reading of the reports
CONSTRAINT_SLACK = 10  # times the tolerance


@dataclass
class JointFit:
    """It is filled in as the fit goes, so that one which is stopped from outside still has its best."""

    shared: Shared
    experiments: list[Experiment]
    status: Status = Status.CONVERGED
    message: str = ""
    notes: list[str] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)
    deviations: Array | None = None  # columns: changes of the shared vector, whose products sum to its covariance
    noise: float = math.nan  # in the file's units, or in those of the stated noise
    parts: list[Linearised] = field(default_factory=list)
    laws: dict[int, LearntLaw] = field(default_factory=dict)

    @classmethod
    @torch.inference_mode()
    def of(cls, programs: Sequence[Program], session: Session) -> JointFit:
        shared = Shared(programs[0])
        first_values(programs[0], shared)
        return cls(shared, [Experiment(program, shared, session) for program in programs])

    @torch.inference_mode()
    def solve(self) -> None:
        cascade = Cascade(self.experiments, self.shared)
        self.history, tolerance = cascade.history, cascade.run.tolerance
        for each in self.experiments:
            check_floor(each.initial, tolerance)
        search = Search(cascade)
        check_scale_is_fixed(search.cascade.experiments, self.shared)
        first = search.until_plausible()
        coarse, rich, misses = self._finish(cascade)
        if misses.fault and not (first.misses.fault or first.misses.unproven):
            search.to_the_end()
            coarse, rich, misses = self._finish(cascade)
        if misses.fault:
            raise Failure(Status.POOR_FIT, misses.fault)
        self.notes += misses.notes
        noise = noise_of(cascade, rich)
        # Both solves share some of the data's pull, and the last step is itself a little wrong.
        numerical = [
            rich.change - coarse.change,
            max(SHARED_PULL * tolerance, rich.size**2, NOISE) * self.shared.vector,
        ]
        self.notes, self.noise = self.notes + noise.notes, noise.level
        self.deviations, self.parts = np.column_stack([noise.deviations, *numerical]), rich.parts
        reach = 1.96 + 2.37 / noise.spare + 2.82 / noise.spare**2 if noise.spare > 0 else math.nan  # Student's factor
        for index, visited in visits(cascade, measured=True).items():
            name, place = self.shared.unknowns[index].name, self.shared.places[index]
            self.laws[index] = LearntLaw(name, self.shared.series(index), self.deviations[place], visited, reach)

    def _finish(self, cascade: Cascade) -> tuple[Step, Step, Misses]:
        """From a sketch to the tolerance."""
        if len(self.experiments) > MOST_SEARCHED:
            cascade.sketch()
        for _ in range(WINDOW_MOVES):
            if not narrow_windows(cascade, visits(cascade)):
                break
            cascade.sketch()
        check_ranges(self.shared, visits(cascade), RESOLVED)
        try:
            coarse, rich = cascade.finish()
        except Failure as failure:
            if failure.status in NOT_FOUND:  # there may be a plainer reason
                step = cascade.step([each.linearised(each.fit) for each in self.experiments], None)
                if fault := self._judge(cascade, step, PLAUSIBLE).fault:
                    raise Failure(Status.POOR_FIT, fault) from None
            raise
        self._last_step(coarse, rich)
        check_ranges(self.shared, visits(cascade), cascade.run.tolerance)
        return coarse, rich, self._judge(cascade, rich, cascade.run.tolerance)

    def _last_step(self, coarse: Step, rich: Step) -> None:
        """It is so short that the solutions can follow it along their tangents."""
        self.shared.vector = self.shared.vector + rich.change
        for each, rough, part in zip(self.experiments, coarse.parts, rich.parts, strict=True):
            each.state = part.fit.space, part.fit.weights + part.moved(rich.change)
            comparison = rough.fit.space, rough.fit.weights + rough.moved(coarse.change)
            estimate = max(each.run.best.estimate, rich.size)
            each.run.best = replace(each.run.best, states=[each.state], comparison=comparison, estimate=estimate)

    def _judge(self, cascade: Cascade, step: Step, error: float) -> Misses:
        check_determined(cascade, step)
        for part in step.parts:
            left, sizes = (
                part.broken + part.broken_slopes @ step.change,
                abs(part.broken_slopes) @ abs(self.shared.vector),
            )
            if (abs(left) > CONSTRAINT_SLACK * error * sizes.max(initial=0)).any():
                cause = "The conditions on the shared values cannot all hold, in every experiment."
                raise Failure(Status.NO_SOLUTION, f"{cause} Drop one, or give it as a measurement.")
        misses = judged(cascade, error, step.posterior.freedom(step.spread))
        if self.shared.conductivities and not misses.fault:
            check_levels(self.shared, noise_of(cascade, step).deviations)
        return misses

    def results(self) -> list[Result]:
        found = []
        for each in self.experiments:
            best = each.run.best
            if self.deviations is None:
                checked = best.checked and self.status == Status.POOR_FIT
                best = Answer([each.state] if hasattr(each, "state") else [], best.estimate if checked else math.inf)
            best = replace(best, deviations=[], estimate=math.inf if self.status in NO_ANSWER else best.estimate)
            found.append(each.run.result(self.status, self.message, best))
        return found

    @torch.inference_mode()
    def report_noise(self, place: int) -> dict[str, float]:
        """The standard error that the noise gives each report of one experiment. NaN where a law is not known."""
        assert self.deviations is not None
        each, known = self.experiments[place], np.isfinite(self.deviations).all()
        reports = [report for report in each.stated.reports if not report.axes]
        if not (reports and known):
            return {report.name: math.nan for report in reports}
        part, weights = self.parts[place], each.state[1]
        moved = [(change, weights + part.moved(change)) for change in self._telling_deviations()]
        if (own := sensitivity(part.fit)).freedom > 0.5:  # noise also moves what its conditions leave open
            changes = principal_changes(part.fit, own.responses) * self.noise * row_unit(part.fit)
            moved += [(0 * self.shared.vector, weights + change) for change in changes]
        return {report.name: self._spread(each, report, moved) for report in reports}

    def _spread(self, experiment: Experiment, report: Report, moved: Sequence[tuple[Array, Tensor]]) -> float:
        shared, (space, weights) = self.shared, experiment.state
        extent = Extent(replace(experiment.stated, reports=(report,)), space.device)
        point = extent.place(dict(report.fixed))

        def read(weights: Tensor) -> float:
            network = TiledNetwork(space, weights)
            if report.crossing is None and all(isinstance(probe, Jet) for probe in report.kernel.probes):
                return float(evaluate(extent.program, network, report.kernel, point))  # a tenth of the cost
            return read_goals(extent, network, None, 0.0)[report.name].value

        shared.traced.clear()
        with shared.using("trace"):
            value, squares = read(weights), 0.0
        if not all(law.knows(*used) for index, law in self.laws.items() for used in traced(shared, index)):
            return math.nan
        for change, own in moved:
            with shared.using(vector=shared.vector + change):
                squares += (read(own) - value) ** 2
        return math.sqrt(squares)

    def _telling_deviations(self) -> Array:
        """As few as give the same covariance."""
        assert self.deviations is not None
        sizes = np.linalg.norm(self.deviations, axis=1)
        for index in self.laws:
            sizes[self.shared.places[index]] = sizes[self.shared.places[index]].max()
        vectors, lengths, _ = np.linalg.svd(self.deviations / sizes.clip(min=1e-300)[:, None], full_matrices=False)
        return (sizes[:, None] * vectors * lengths).T[lengths > FAINTEST * lengths.max(initial=0)]
