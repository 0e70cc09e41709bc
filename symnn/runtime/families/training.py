"""Trains a family from its members: sparse interpolation over the parameters, checked on members it never saw."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from symnn.program import Program
from symnn.runtime.enclosures import Boxes, Search
from symnn.runtime.families.axes import Axis
from symnn.runtime.families.members import inputs
from symnn.runtime.families.snapshots import MemberFailure, Snapshots, without_top_degrees
from symnn.runtime.families.sparse import Interpolant, fresh_points
from symnn.runtime.families.surrogate import Surrogate
from symnn.runtime.goals import read_goals
from symnn.runtime.hp.failure import Failure
from symnn.runtime.points import Extent
from symnn.runtime.result import Result, Session
from symnn.status import Status

CHECKS = {True: 128, False: 16}  # fresh members, with and without batches
MARGIN = 2.5  # on their root mean square error, which so few points can understate
MOST_MEMBERS = 30_000  # beyond which the surrogate is little quicker to evaluate than a batch is to solve
PATIENCE = 3  # times as many members, with which the estimate must have halved
LEAST_PATIENCE = {True: 300, False: 32}  # members, before which it need not: waves must first be resolved
WIDE = 2  # the ratio of a positive range's ends from which its logarithm may be the better variable
CLEARLY = 0.25  # of the plain variable's squared difference: where neither resolves a wave, both are alike
NARROW = 1 / 32  # of a parameter's range: a feature that the fresh members could all miss
MOST_FEATURES = 16
FAR_TAIL = 4.5  # standard deviations, beyond which a member may fail: such are 3 in a million
GOAL_EFFORT = 4  # times the members that the fields took, up to which the reports may ask for more
GOAL_TIME = 0.25  # of `seconds`, after which the reports ask for no more: they must still be read
VANISHING = 1e-2  # an unknown that two converged solves share to fewer digits than this is round-off
ROUGH = (
    "The members do not vary smoothly enough, or vary too fast: {count:,} of them leave an error of {estimate:.0e}. "
    "Look for a switch, a resonance or a pole among their values, and narrow the ranges or loosen `tolerance`."
)
ANY_VALUE = " A `normal` parameter takes every value, zero too: one that must be positive can be `lognormal`."


@torch.no_grad()
def train(program: Program, session: Session) -> Result:
    training = _Training(Extent(program, session.device), session)
    try:
        training.run()
    except Failure as failure:
        normal = any(axis.normal and not axis.logarithmic for axis in training.axes)
        advice = ANY_VALUE * (normal and session.halt() is None)
        result = training.result(failure.status, failure.message + advice)
        return replace(result, error_estimate=math.inf) if isinstance(failure, MemberFailure) else result
    return training.result(Status.CONVERGED)


def restore(program: Program, arrays: Mapping[str, Tensor]) -> Surrogate:
    return Surrogate.from_arrays(program, arrays)


@dataclass
class _Stage:
    """The interpolant when it had its first so many terms."""

    outer: np.ndarray
    estimate: float
    goals: dict | None = None


class _Training:
    def __init__(self, extent: Extent, session: Session) -> None:
        self.extent, self.program, self.session = extent, extent.program, session
        self.snapshots = Snapshots(extent, session)
        self.parameters = self.program.coordinates[inputs(self.program) :]
        self.axes = [Axis.of(each) for each in self.parameters]
        self.interpolant, self.fresh = Interpolant(self.axes, extent.lo), extent.lo.new_zeros(0)
        self.best: _Stage | None = None
        self.history: list[dict[str, float]] = []
        self.notes: dict[tuple[int, bool], str] = {}

    def run(self) -> None:
        self.axes = [self._better_variable(j) for j in range(len(self.axes))]
        while True:
            try:
                return self._adapt()
            except MemberFailure as failure:
                self._leave_out_tail(failure)

    def _solve(self, z: Tensor) -> Tensor:
        def moved(onto: Callable[[Tensor], Tensor]) -> None:
            self.fresh = onto(self.fresh) if len(self.fresh) else self.fresh
            if len(self.interpolant):
                self.interpolant.surpluses = onto(self.interpolant.surpluses)

        return self.snapshots.solve(torch.stack([axis.value(z[:, j]) for j, axis in enumerate(self.axes)], 1), moved)

    def _better_variable(self, j: int) -> Axis:
        """The parameter or its logarithm: that in which five members across its range are nearer a cubic."""
        plain, coordinate = self.axes[j], self.parameters[j]
        if coordinate.distribution or not 0 < WIDE * coordinate.lo <= coordinate.hi:
            return plain
        logarithmic, z = Axis.of(coordinate, True), self.extent.tensor(np.cos(np.linspace(0, np.pi, 5)))
        values = (plain.value(z) * logarithmic.value(z)).sqrt()
        points = z.new_full((len(z), len(self.axes)), 0.3)  # off the centre, where a source may vanish
        points[:, j] = plain.standard(values)
        weights = self._solve(points)[:, 0]
        sizes = self.snapshots.squares(weights).amax(0).clamp(min=1e-300)

        def fourth_difference(axis: Axis) -> float:
            gaps = axis.standard(values)[:, None] - axis.standard(values) + torch.eye(len(z)).to(z)
            return float((self.snapshots.squares(torch.tensordot(1 / gaps.prod(1), weights, 1)) / sizes).max())

        return logarithmic if fourth_difference(logarithmic) < CLEARLY * fourth_difference(plain) else plain

    def _adapt(self) -> None:
        tolerance, snapshots = self.snapshots.tolerance, self.snapshots
        self.best, self.fresh = None, self.extent.lo.new_zeros(0)
        interpolant = self.interpolant = Interpolant(self.axes, self.extent.lo)
        indices, (points, shares) = interpolant.first(), self._checks()
        self.fresh = self._solve(points)
        least = LEAST_PATIENCE[snapshots.batched]
        aim, most, progress = tolerance, MOST_MEMBERS, (least, math.inf)
        while len(indices) and len(interpolant) + len(indices) <= most:
            interpolant.add(indices, self._solve(interpolant.nodes(indices)))
            sizes, miss = self._errors(points, shares)
            outer = float(sizes[interpolant.outer].norm())
            own = float(np.sqrt(np.mean(np.square(snapshots.estimates))))
            stage = _Stage(interpolant.outer.copy(), max(MARGIN * miss, outer / MARGIN) + own)
            self._offer(stage)
            if stage.estimate <= aim:
                stage.goals = read_goals(self.extent, *self._networks(stage), stage.estimate)
                if (excess := max((goal.excess(tolerance) for goal in stage.goals.values()), default=0)) <= 1:
                    return
                most = min(most, GOAL_EFFORT * max(len(interpolant), least))
                if (aim := stage.estimate / (2 * excess)) < own and stage.estimate < 2 * own:
                    return
                aim = max(aim, 1.5 * own)
            if aim < tolerance and self.session.elapsed() > GOAL_TIME * self.session.seconds:
                return
            if stage.estimate < progress[1] / 2:
                progress = max(len(interpolant), least), stage.estimate
            elif len(interpolant) > PATIENCE * progress[0]:
                break
            indices = interpolant.following(sizes, widely=miss > MARGIN * outer, stride=self._stride)
        estimate = self.best.estimate if self.best else math.inf
        if not estimate <= tolerance:
            raise Failure(Status.STALLED, ROUGH.format(count=len(interpolant), estimate=estimate))

    @property
    def _stride(self) -> int:
        """A batch of a few members costs hardly more than one."""
        return 3 if self.snapshots.batched and len(self.axes) < 3 else 1

    def _checks(self) -> tuple[Tensor, Tensor]:
        """Fresh members, and one in each narrow feature of the parameters, which counts for its probability."""
        extent, first = self.extent, inputs(self.program)
        points, shares = fresh_points(self.axes, CHECKS[self.snapshots.batched], self.program.settings.seed, extent.lo)
        whole = extent.lo[None].cpu().numpy(), extent.hi[None].cpu().numpy()
        found = [Boxes(*whole, np.zeros(1, dtype=int), np.ones(1))]
        for axis, coordinate in enumerate(self.parameters, first):
            for ends in pairwise(sorted({coordinate.lo, *coordinate.breaks, coordinate.hi})):
                found.append(found[0][[0]])
                found[-1].lo[0, axis], found[-1].hi[0, axis] = ends
        for term in self.program.terms:
            found += Search(term.kernel.bounds).features(*whole) if term.kernel.bounds else ()
        boxes = Boxes.joined(found)
        lo, hi = (self._standard(extent.tensor(end[:, first:])) for end in (boxes.lo, boxes.hi))
        masses = torch.stack(
            [a.measure.below(hi[:, j]) - a.measure.below(lo[:, j]) for j, a in enumerate(self.axes)], 1
        )
        centres, limits = (lo + hi) / 2, extent.tensor([[axis.lo, axis.hi] for axis in self.axes]).T
        kept = (masses < NARROW).any(1) & (centres == centres.clamp(*limits)).all(1) & (centres.abs() < FAR_TAIL).all(1)
        table = torch.cat([centres, masses.prod(1, keepdim=True)], 1)[kept].unique(dim=0)
        table = table[torch.randperm(len(table), generator=torch.Generator().manual_seed(0))[:MOST_FEATURES]]
        places, first_of = np.unique(table[:, :-1].cpu().numpy(), axis=0, return_index=True)
        return torch.cat([points, extent.tensor(places)]), torch.cat([shares, table[first_of, -1]])

    def _standard(self, values: Tensor) -> Tensor:
        return torch.stack([axis.standard(values[:, j]) for j, axis in enumerate(self.axes)], 1)

    def _errors(self, points: Tensor, shares: Tensor) -> tuple[Tensor, float]:
        """Each term's size, and the error at the fresh members, relative to the family's size in its worst unknown."""
        squares, surpluses, fresh = self.snapshots.squares, self.interpolant.surpluses[:, 0], self.fresh[:, 0]
        size, change = shares @ squares(fresh), shares @ squares(fresh - self.fresh[:, 1])
        size = torch.where(change > max(VANISHING, self.snapshots.tolerance) ** 2 * size, torch.inf, size)
        size = size.clamp(min=1e-300)
        misses = shares @ squares(torch.tensordot(self.interpolant.newton(points), surpluses, 1) - fresh)
        return (squares(surpluses) / size).amax(1).sqrt() * self.interpolant.norms(), float(
            (misses / size).max().sqrt()
        )

    def _offer(self, stage: _Stage) -> None:
        if self.best is None or stage.estimate < self.best.estimate:
            self.best = stage
        count, tolerance = len(self.interpolant), self.snapshots.tolerance
        self.history.append(
            {"step": len(self.history) + 1, "loss": stage.estimate**2, "estimate": stage.estimate, "members": count}
        )
        done = math.log(min(max(stage.estimate, tolerance), 1)) / math.log(tolerance)
        self.session.progress(done, f"{count:,} members, error {stage.estimate:.0e}")
        self.session.checkpoint(lambda: self.result(Status.UNFINISHED))

    def _leave_out_tail(self, failure: MemberFailure) -> None:
        """Raises the failure unless the member is far out along a normal parameter, as where a rate turns negative."""
        z = self._standard(failure.values[None])[0]
        j = int(z.abs().argmax())
        if abs(far := float(z[j])) < FAR_TAIL:
            raise failure
        axis, edge = self.axes[j], far - math.copysign(0.25, far)
        self.axes = [*self.axes[:j], replace(axis, hi=edge) if far > 0 else replace(axis, lo=edge), *self.axes[j + 1 :]]
        limit, chance = float(axis.value(z.new_tensor(edge))), float(axis.measure.below(z.new_tensor(-abs(edge))))
        self.notes[j, far > 0] = (
            f"Members with {self.parameters[j].name} {'above' if far > 0 else 'below'} {limit:.4g}, whose probability "
            f"is {chance:.0e}, are not in the estimate, since one of them ended as `{failure.status}`. Statistics take "
            "them to be like their neighbours, and count that in the uncertainty."
        )

    def _networks(self, stage: _Stage) -> tuple[Surrogate, Surrogate]:
        """The comparison has the members' own comparisons, and lacks the outermost terms."""
        interpolant, count, space = self.interpolant, len(stage.outer), self.snapshots.space
        surpluses = interpolant.surpluses[:count].clone()
        surpluses[stage.outer, 1] = 0
        rich, rough = interpolant.series(surpluses).unbind(1)
        indices = torch.as_tensor(interpolant.indices[:count], device=space.device)
        first, second = (rich.contiguous(), without_top_degrees(space, rough))
        return Surrogate(self.program, space, self.axes, indices, first), Surrogate(
            self.program, space, self.axes, indices, second
        )

    def result(self, status: Status, message: str = "") -> Result:
        notes = [*self.snapshots.notes, *self.notes.values()]
        if self.best is None:
            return Result([], status, math.inf, 0, len(self.history), message, self.history, notes=notes)
        (network, comparison), space = self._networks(self.best), self.snapshots.space
        return Result(
            [network],
            status,
            self.best.estimate,
            network.weights.numel(),
            len(self.history),
            message,
            self.history,
            comparison=comparison,
            goals=self.best.goals,
            notes=notes,
            details={"tiles": len(space.mesh), "degree": space.degree, "members": len(self.snapshots.estimates)},
        )
