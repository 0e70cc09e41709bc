"""An optimizer from `torch.optim`, or any that has its interface."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from symnn.runtime.neural.optimizers.objective import Iterates, Objective, Projection


@dataclass(frozen=True)
class Foreign:
    """The tensors that the user's optimizer moves, and where each lies among the weights."""

    optimizer: torch.optim.Optimizer
    scheduler: Any  # stepped after each step, if there is one
    parameters: list[tuple[Tensor, slice]]

    @classmethod
    def of(cls, given: Any, parameters: list[tuple[Tensor, slice]], others: list[Tensor]) -> Foreign:
        """From an optimizer, a scheduler of one, or a function from parameters to either.

        `others` are the parameters that an optimizer which is already built cannot know of.
        """
        made = given([each for each, _ in parameters]) if callable(given) else given
        optimizer = made if isinstance(made, torch.optim.Optimizer) else made.optimizer
        if others and not callable(given):
            optimizer.add_param_group({"params": others})
        return cls(optimizer, None if made is optimizer else made, parameters)

    def __call__(self, objective: Objective, weights: Tensor, project: Projection) -> Iterates:
        seen: list[tuple[Tensor, float]] = []

        def gathered() -> Tensor:
            whole = weights.clone()
            for parameter, place in self.parameters:
                whole[place] = parameter.detach().flatten()
            return whole

        def closure() -> Tensor:
            loss, slope = objective.gradient(now := gathered())
            for parameter, place in self.parameters:
                parameter.grad = slope[place].view_as(parameter).to(parameter, copy=True)
            seen.append((now, float(loss)))
            return loss

        for parameter, place in self.parameters:
            parameter.data.copy_(weights[place].view_as(parameter))
        while True:
            seen.clear()
            self.optimizer.step(closure)  # type: ignore[arg-type]
            yield seen[0]
            if self.scheduler is not None:
                plateau = isinstance(self.scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau)
                self.scheduler.step(*[seen[0][1]] * plateau)
            elif torch.equal(gathered(), seen[0][0]):
                return
