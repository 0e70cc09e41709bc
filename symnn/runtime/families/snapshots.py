"""Solves the members that a surrogate asks for, and brings them into one function space."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from symnn.runtime import train as trainers
from symnn.runtime.families.batch import can_batch, solve_batch
from symnn.runtime.families.members import inputs, member
from symnn.runtime.families.stack import Stack
from symnn.runtime.families.tiling import holding
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.failure import Failure, require_memory
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.points import Extent
from symnn.runtime.result import DEFAULT_TOLERANCE, Session
from symnn.status import SOLVED, Status

MEMBER_SHARE = 1 / 10  # of the tolerance: interpolation amplifies the members' own errors
ENOUGH = 1 / 3  # of the tolerance, for a member that cannot reach its share
FINEST = 1e-13  # that a member is asked for
SHORT_OF_DIGITS = (Status.ROUND_OFF, Status.STALLED)


class MemberFailure(Failure):
    def __init__(self, status: Status, cause: str, values: Tensor) -> None:
        super().__init__(status, cause)
        self.message, self.values = cause, values  # which has the advice already


class Snapshots:
    """Weights come as members by (solution, comparison) by cells by columns."""

    def __init__(self, extent: Extent, session: Session) -> None:
        self.extent, self.program, self.session = extent, extent.program, session
        self.tolerance = self.program.settings.tolerance or DEFAULT_TOLERANCE
        self.accuracy, self.batched = max(MEMBER_SHARE * self.tolerance, FINEST), can_batch(self.program)
        self.space: Any = None
        self.start: Any = None  # the first member that was solved alone, whose tiles suit the others too
        self.estimates: list[float] = []
        self.notes: dict[str, None] = {}

    def solve(self, values: Tensor, moved: Callable[[Callable[[Tensor], Tensor]], None]) -> Tensor:
        """If the space must be refined, `moved` gets the function that takes earlier weights there."""
        stacks = solve_batch(self.extent, values, self.accuracy) if self.batched else []
        done = {row for stack in stacks for row in stack.rows.tolist()}
        stacks += [self._alone(row, values) for row in range(len(values)) if row not in done]
        old = space = self.space or stacks[0].space
        for stack in stacks:
            space = holding(space, stack.space, stack.weights, self.accuracy)
            self.estimates += stack.estimates.tolist()
        require_memory(6 * len(self.estimates) * len(space.mesh) * space.width, space.device)
        if space is not self.space:
            self.space, self.mass = space, System(space, space.program.terms).mass
            moved(lambda weights: transfer(old, weights, space))
        found = values.new_zeros(len(values), 2, len(space.mesh), space.width)
        for stack in stacks:
            found[stack.rows] = transfer(stack.space, torch.stack([stack.weights, stack.rough], 1), space)
        return found

    def _alone(self, row: int, values: Tensor) -> Stack:
        program = member(self.program, values[row].tolist())
        program = replace(program, settings=replace(program.settings, tolerance=self.accuracy))
        session = replace(self.session, start=self.start, checkpoint=lambda best: None, progress=lambda *_: None)
        vars(session)["halt"] = self.session.halt
        result = trainers.train(program, session)
        if status := self.session.halt():
            raise Failure.halted(status)
        nearly = result.status in SHORT_OF_DIGITS and result.error_estimate <= ENOUGH * self.tolerance
        if result.status not in SOLVED and not nearly:
            pairs = zip(self.program.coordinates[inputs(self.program) :], values[row].tolist(), strict=True)
            place = ", ".join(f"{coordinate.name} = {value:.6g}" for coordinate, value in pairs)
            raise MemberFailure(result.status, f"The member with {place} failed. {result.message}", values[row])
        self.notes |= dict.fromkeys(result.notes)
        rich, rough = list[Any]([result.networks[0], result.comparison or result.networks[0]])
        if not self.program.axes("time"):
            self.start = self.start or rich
        weights = rich.weights.data[None], transfer(rough.space, rough.weights.data, rich.space)[None]
        estimate = values.new_tensor([result.error_estimate])
        return Stack(rich.space, torch.tensor([row], device=values.device), values[row, None], *weights, estimate)

    def squares(self, weights: Tensor) -> Tensor:
        """Each unknown's mean square. The two parts of a complex one both take that of the whole."""
        return self.mass.volume @ self.mass.squares(weights) @ self.space.kin


def without_top_degrees(space: FunctionSpace, weights: Tensor) -> Tensor:
    """A comparison that lacks these also shows what was lost in coming to the common space."""
    return weights * space.tensor(space.modes.sum(1) < space.degree - 1)
