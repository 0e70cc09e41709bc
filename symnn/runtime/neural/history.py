"""The rows of `history.csv`. Their numbers stay on the device until they are asked for."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symnn.program import Where
from symnn.runtime.evaluate import evaluate
from symnn.runtime.neural.describe import in_problem_units, weight_names
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.plan import Plan
from symnn.runtime.neural.rows import Rows
from symnn.runtime.neural.start import unknown_kernel

ERROR_POINTS = 1000


@dataclass(frozen=True)
class _Entry:
    step: int
    loss: float
    names: list[str]
    numbers: list[Tensor]


class History:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._entries: list[_Entry] = []
        self._truths: tuple[NamedNetwork | None, list[tuple[Rows, Tensor]]] = None, []

    def add(self, step: int, network: NamedNetwork, weights: Tensor, loss: float) -> None:
        """A second row for one step replaces the first."""
        exact = self._exact(network)
        if not math.isfinite(loss):
            return
        if self._entries and self._entries[-1].step == step:
            self._entries.pop()
        names = weight_names(network)
        numbers = [in_problem_units(network, weights)] if names else []
        if gaps := [rows(weights).value - truth for rows, truth in exact]:
            largest = torch.cat(gaps).abs().nan_to_num(0.0, 0.0).amax(0, keepdim=True)
            names, numbers = ["error", *names], [largest, *numbers]
        self._entries.append(_Entry(step, loss, names, numbers))

    def rows(self) -> list[dict[str, float]]:
        parts = [part for entry in self._entries for part in entry.numbers]
        numbers = iter(torch.cat(parts).tolist() if parts else ())
        return [
            {"step": entry.step, "loss": entry.loss} | {name: next(numbers) for name in entry.names}
            for entry in self._entries
        ]

    def _exact(self, network: NamedNetwork) -> list[tuple[Rows, Tensor]]:
        """Each unknown that has an exact form, on a grid, and that form's values."""
        if self._truths[0] is not network:
            program, truths = network.program, []
            for index, unknown in enumerate(program.unknowns):
                if unknown.exact:
                    sample = self.plan.sampler.draw(Where(), ERROR_POINTS, "grid", np.random.default_rng(0))
                    rows = self.plan.rows(network, unknown_kernel(network, index), sample)
                    truths.append((rows, evaluate(program, network, unknown.exact, sample.points)))
            self._truths = network, truths
        return self._truths[1]
