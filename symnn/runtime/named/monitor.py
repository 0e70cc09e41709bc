"""Counts steps, keeps the best network and the history, and says when to stop."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from symnn.program import Where
from symnn.runtime.evaluate import evaluate
from symnn.runtime.named.describe import named_weights
from symnn.runtime.named.estimate import Estimate, estimate
from symnn.runtime.named.network import NamedNetwork
from symnn.runtime.named.plan import Plan
from symnn.runtime.named.rows import Rows
from symnn.runtime.named.start import unknown_kernel
from symnn.runtime.result import Result, Session

HALTS = (None, "out_of_time", "interrupted")
EVERY_STEP_UNTIL = 200  # after which history rows thin out, to 200 for each factor of e
ERROR_POINTS = 1000
ESTIMATE_SHARE, ESTIMATE_SECONDS = 0.1, 5.0  # of the time allowed, what is kept back for the error estimate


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
        self.halt: str | None = None
        self.history: list[dict[str, float]] = []
        self.deadline = session.seconds - min(ESTIMATE_SHARE * session.seconds, ESTIMATE_SECONDS)
        self._next_row, self._next_estimate, self._least = 0, 10, math.inf
        self._estimate: tuple[Tensor, Estimate] | None = None
        self._truths: tuple[NamedNetwork | None, list[tuple[Rows, Tensor]]] = None, []
        self._report = report

    @torch.inference_mode(False)
    def _checkpoint(self) -> Result:
        return self._report(self, "interrupted", estimate(self.best(), None))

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

    def tick(self, step: int, shown: tuple[Tensor, float] | None = None) -> bool:
        """Notes that `step` steps are done, and returns whether to stop. History shows the best, or else `shown`."""
        self.steps = step
        if step >= self._next_row:
            self._next_row = step + 1 + step // EVERY_STEP_UNTIL
            self.record(*(shown or (self.weights, self.loss)))
            done = step / self.expected_steps if self.expected_steps else 0.0
            fraction = min(1.0, max(done, self.session.elapsed() / self.session.seconds))
            self.session.progress(fraction, f"step {step}, loss {self.loss:.2e}")
            self.session.checkpoint(self._checkpoint)
        code = 2 if self.session.interrupted else int(self.session.elapsed() > self.deadline)
        if self.team.size > 1:
            flags = self.team.total(self.weights.new_tensor([code == 1, code == 2]))
            code = 2 if flags[1] else int(flags[0] > 0)
        self.halt = HALTS[code]
        return self.over

    @property
    def over(self) -> bool:
        """Whether the time or the steps allowed are used up, or the caller has asked for a stop."""
        allowed = self.plan.settings.steps
        return self.halt is not None or (allowed is not None and self.steps >= allowed)

    def record(self, weights: Tensor, loss: float) -> None:
        if not math.isfinite(loss):
            return
        if self.history and self.history[-1]["step"] == self.steps:
            self.history.pop()
        errors = [(rows(weights).value - truth).abs().nan_to_num(0.0, 0.0).max() for rows, truth in self._exact()]
        error = {"error": float(torch.stack(errors).max())} if errors else {}
        self.history.append({"step": self.steps, "loss": loss} | error | named_weights(self.network, weights))

    def _exact(self) -> list[tuple[Rows, Tensor]]:
        network, program = self.network, self.network.program
        known = {index: unknown.exact for index, unknown in enumerate(program.unknowns) if unknown.exact}
        if known and self._truths[0] is not network:
            sample = self.plan.sampler.draw(Where(), ERROR_POINTS, "grid", np.random.default_rng(0))
            rows = [self.plan.rows(network, unknown_kernel(network, index), sample) for index in known]
            truths = [evaluate(program, network, exact, sample.points) for exact in known.values()]
            self._truths = network, list(zip(rows, truths, strict=True))
        return self._truths[1]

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
