"""Counts steps, keeps the best network and its history, and says when to stop."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from symnn.runtime.neural.estimate import estimate
from symnn.runtime.neural.history import History
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.norm import Estimate
from symnn.runtime.neural.plan import Plan
from symnn.runtime.result import Result, Session
from symnn.status import Status

EVERY_STEP_UNTIL = 200  # after which history rows thin out, to 200 for each factor of e
ESTIMATE_SHARE, ESTIMATE_SECONDS = 0.15, 8.0  # of the time allowed, what is kept back for a last step and the estimate

SLACK = 1.5  # by which the time of one estimate may differ from another's
REHEARSAL = 0.2  # of the time allowed, after which a run may well use the rest


class _Trial(NamedTuple):
    network: NamedNetwork
    weights: Tensor
    loss: float
    estimate: Estimate
    seconds: float


class Monitor:
    def __init__(
        self,
        plan: Plan,
        network: NamedNetwork,
        session: Session,
        tolerance: float | None,
        report: Callable[..., Result],
    ) -> None:
        self.plan, self.session, self.tolerance, self.team = plan, session, tolerance, plan.team
        self.network, self.weights, self.loss = network, network.weights.data, math.inf
        self.steps, self.expected_steps = 0, 0
        self.halt: Status | None = None
        self.history = History(plan)
        self.deadline = session.seconds - min(ESTIMATE_SHARE * session.seconds, ESTIMATE_SECONDS)
        self._next_row, self._next_estimate, self._least = 0, 10, math.inf
        self._estimate: tuple[Tensor, Estimate] | None = None
        self._report, self._polled = report, session.elapsed()
        self._trial: _Trial | None = None
        self.pace = 0.0  # seconds from one poll to the next, of late

    @torch.inference_mode(False)
    def _checkpoint(self) -> Result:
        return self._report(self, Status.INTERRUPTED, estimate(self.best(), None))

    def keep(self, network: NamedNetwork, weights: Tensor, loss: float) -> None:
        """These are now the weights to return."""
        self.network, self.weights, self.loss = network, weights, loss

    def offer(self, network: NamedNetwork, weights: Tensor, loss: float, slack: float) -> None:
        """Keeps these weights unless their loss is over `slack` times the least so far."""
        self._least = min(self._least, loss) if math.isfinite(self.loss) else loss
        if loss <= slack * self._least:
            self.keep(network, weights, loss)

    def best(self) -> NamedNetwork:
        return self.network.holding(self.weights)

    def tick(self, step: int) -> bool:
        """Notes that `step` steps are done, and returns whether to stop."""
        self.note(step, self.weights, self.loss)
        return self.poll()

    def note(self, step: int, weights: Tensor, loss: float) -> None:
        """Notes that `step` steps are done, and what the history is to show for them."""
        self.steps = step
        if step >= self._next_row:
            self._next_row = step + 1 + step // EVERY_STEP_UNTIL
            self.history.add(step, self.network, weights, loss)

    def poll(self) -> bool:
        """Reports progress, and returns whether to stop. If one process must, all do."""
        session, done = self.session, self.steps / self.expected_steps if self.expected_steps else 0.0
        session.progress(
            min(1.0, max(done, session.elapsed() / session.seconds)), f"step {self.steps}, loss {self.loss:.2e}"
        )
        session.checkpoint(self._checkpoint)
        self.pace = max(session.elapsed() - self._polled, self.pace / 2)
        if not self._trial and REHEARSAL * session.seconds < session.elapsed() < self.deadline:
            self._time_the_estimate()
        now = self._polled = session.elapsed()
        interrupted, late = session.interrupted, now + self.pace > self.deadline
        if self.team.size > 1:
            interrupted, late = self.team.total(self.weights.new_tensor([interrupted, late])).tolist()
        self.halt = Status.INTERRUPTED if interrupted else Status.OUT_OF_TIME if late else None
        return self.over

    @torch.inference_mode(False)
    def _time_the_estimate(self) -> None:
        """Training that may use all its time must leave enough for the estimate, whose cost only a trial tells."""
        began, found = self.session.elapsed(), estimate(self.best(), None)
        self._trial = _Trial(self.network, self.weights, self.loss, found, self.session.elapsed() - began)
        self.deadline = min(self.deadline, self.session.seconds - SLACK * self._trial.seconds)

    def fall_back(self) -> None:
        """Goes back to the weights of the trial estimate, if there is no time for another."""
        trial = self._trial
        if trial and self.team.size == 1 and self.session.elapsed() + trial.seconds / SLACK > self.session.seconds:
            self.keep(trial.network, trial.weights, trial.loss)
            self._estimate = trial.weights, trial.estimate

    def has_time_for(self, steps: float) -> bool:
        """Whether so many more steps would leave half of what was kept back. If one process has not, none has."""
        late = self.session.elapsed() + steps * self.pace > (self.deadline + self.session.seconds) / 2
        return not self.team.total(self.weights.new_tensor(late))

    @property
    def over(self) -> bool:
        """Whether the time or the steps allowed are used up, or the caller has asked for a stop."""
        allowed = self.plan.settings.steps
        return self.halt is not None or (allowed is not None and self.steps >= allowed)

    @torch.inference_mode(False)
    def estimate(self) -> Estimate:
        """The error of the best network. Every process works it out alone."""
        if self._estimate is None or self._estimate[0] is not self.weights:
            self._estimate = self.weights, estimate(self.best(), None if self.session.interrupted else self.session)
        return self._estimate[1]

    def agreed_error(self) -> float:
        error = self.estimate().error if self.team.rank == 0 else 0.0
        return float(self.team.total(self.weights.new_tensor(error)))

    def agreed_fault(self) -> bool:
        return bool(self.team.total(self.weights.new_tensor(self.team.rank == 0 and bool(self.estimate().fault))))

    def satisfied(self, now: bool = False) -> bool:
        """Whether the tolerance is met. An estimate costs many steps, so it is made at steps that grow apart."""
        if self.tolerance is None or (self.steps < self._next_estimate and not now):
            return False
        self._next_estimate = 2 * self.steps
        return self.agreed_error() <= self.tolerance
