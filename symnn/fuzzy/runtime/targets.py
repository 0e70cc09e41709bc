"""Targets and preferences, and the error of a set of weights against them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symnn.fuzzy.program import DecisionProgram, Smooth
from symnn.fuzzy.runtime.chain import Chain, finite
from symnn.fuzzy.runtime.tree import TIE, Pair, Tree

HEADROOM = 20 * TIE  # added to every margin, so that round-off leaves it met


@dataclass(frozen=True)
class Aim:
    """The targets of one node, with an entry for every alternative that has one."""

    node: int
    error: Smooth
    scores: Tensor
    given: Tensor | None  # which entries are targets, unless all are


@dataclass(frozen=True)
class Targets:
    """The loss is the error of the targets plus half the square of each preference's shortfall."""

    tree: Tree  # on the alternatives that a target names
    rows: Tensor  # their rows in the whole table
    aims: tuple[Aim, ...]
    better: Tensor
    worse: Tensor
    margins: Tensor
    slack: float = 0.0  # a score this near its target has no error

    @classmethod
    def of(cls, program: DecisionProgram, tree: Tree, loss: str) -> Targets:
        named = {row for target in program.targets for row in target.scores}
        rows = sorted(named.union(*((each.better, each.worse) for each in program.preferences)))
        place, like = {row: index for index, row in enumerate(rows)}, tree.memberships[0]
        nodes = {unit.name: index for index, unit in enumerate(tree.units)}
        aims = []
        for target in program.targets:
            error = tree.units[nodes[target.node]].formula.errors[loss]
            scores = like.new_tensor([target.scores.get(row, 0.5) for row in rows])
            given = like.new_tensor([row in target.scores for row in rows], dtype=torch.bool)
            aims.append(Aim(nodes[target.node], error, scores, None if given.all() else given))
        better = like.new_tensor([place[each.better] for each in program.preferences], dtype=torch.long)
        worse = like.new_tensor([place[each.worse] for each in program.preferences], dtype=torch.long)
        margins = like.new_tensor([each.margin + HEADROOM for each in program.preferences])
        chosen = like.new_tensor(rows, dtype=torch.long)
        return cls(tree.among(chosen), chosen, tuple(aims), better, worse, margins)

    @property
    def count(self) -> int:
        return sum(len(aim.scores) if aim.given is None else int(aim.given.sum()) for aim in self.aims)

    def offsets(self, scores: Sequence[Tensor]) -> list[Tensor]:
        """Score minus target, for each aim."""
        return [_only(scores[aim.node] - aim.scores, aim.given) for aim in self.aims]

    def shortfalls(self, scores: Sequence[Tensor]) -> Tensor:
        """How much each preference lacks; negative where it has room to spare."""
        return self.margins - (scores[-1][..., self.better] - scores[-1][..., self.worse])

    def misses(self, scores: Sequence[Tensor]) -> Tensor:
        """The size of every miss, along the last axis."""
        sizes = [offset.abs() for offset in self.offsets(scores)]
        if self.slack:
            sizes = [(size - self.slack).clamp_min(0) for size in sizes]
        if len(self.margins):
            sizes.append(self.shortfalls(scores).clamp_min(0))
        return torch.cat(sizes, -1)

    def raised(self, original: Targets, scores: Sequence[Tensor], share: float) -> Targets:
        """The original targets, overshot by a share of what these still miss: the method of multipliers."""
        aims = [
            replace(aim, scores=aim.scores - share * (offset - offset.clamp(-self.slack, self.slack)))
            for aim, offset in zip(original.aims, self.offsets(scores), strict=True)
        ]
        margins = original.margins + share * self.shortfalls(scores).clamp_min(0)
        return replace(original, aims=tuple(aims), margins=margins)


class Error:
    """The loss of the targets at one set of weights, with its derivatives."""

    def __init__(self, targets: Targets, weights: Tensor, earlier: Error | None = None) -> None:
        self.targets, self.weights = targets, weights
        self.chain: Chain = Chain(targets.tree, weights, earlier.chain if earlier else None)
        self.scores = [signal.score for signal in self.chain.signals]
        self.top = len(self.scores) - 1
        self.terms = [self._term(aim) for aim in targets.aims]
        self.shortfalls = targets.shortfalls(self.scores).clamp_min(0) if len(targets.margins) else None

    @cached_property
    def largest_miss(self) -> float:
        return float(self.targets.misses(self.scores).max())

    @cached_property
    def value(self) -> Tensor:
        parts = [_only(aim.error.value(*arguments), counted).sum() for aim, arguments, counted in self.terms]
        if self.shortfalls is not None:
            parts.append(self.shortfalls @ self.shortfalls / 2)
        return sum(parts[1:], parts[0])

    @cached_property
    def gradient(self) -> Tensor:
        return self.chain.gradient(self._seeds())

    def hessian(self, exact: bool = True) -> Tensor:
        """The second derivatives by the weights, or else their Gauss-Newton part."""
        hessian = self.weights.new_zeros(len(self.weights), len(self.weights))
        for aim, arguments, counted in self.terms:
            kernel = aim.error.curvature if exact else aim.error.gauss_newton
            both, mixed, other = (_only(part, counted) for part in finite(kernel(*arguments)))
            self.chain.outer(aim.node, (both, mixed, other), hessian)
        if self.shortfalls is not None:
            unmet, jacobian = self.shortfalls > 0, self.chain.jacobian(self.top)
            gaps = jacobian[:, self.targets.better[unmet]] - jacobian[:, self.targets.worse[unmet]]
            hessian += gaps @ gaps.T
            if exact:
                both, mixed, other = (self._pull(self.shortfalls) * part for part in self.chain.curvature(self.top))
                self.chain.outer(self.top, (both, mixed, other), hessian)
        if exact:
            self.chain.inner(self._seeds(), hessian)
        return hessian

    def remainder(self, step: Tensor) -> Tensor:
        """What the gradient of the squared error would gain from the bend of the scores along this step."""
        moved = self.targets.tree.scores(self.weights + step)

        def bend(node: int) -> Tensor:
            return moved[node] - self.scores[node] - step @ self.chain.jacobian(node)

        pulls = [(aim.node, _only(bend(aim.node), counted)) for aim, _, counted in self.terms]
        if self.shortfalls is not None:
            top = bend(self.top)
            narrowing = (top[self.targets.worse] - top[self.targets.better]) * (self.shortfalls > 0)
            pulls.append((self.top, self._pull(narrowing)))
        return torch.stack([self.chain.jacobian(node) @ pull for node, pull in pulls]).sum(0)

    def _term(self, aim: Aim) -> tuple[Aim, tuple[Tensor, Tensor, Tensor], Tensor | None]:
        """An aim, the arguments of its error, and which of its entries count."""
        wanted, counted = aim.scores, aim.given
        if slack := self.targets.slack:
            offset = _only(self.scores[aim.node] - wanted, counted)
            wanted, counted = wanted + slack * offset.sign(), offset.abs() > slack
        return aim, (*self.chain.signals[aim.node].sums, wanted), counted

    def _pull(self, shortfalls: Tensor) -> Tensor:
        """The preferences' loss differentiated by the top scores."""
        pull = torch.zeros_like(self.scores[-1])
        return pull.index_add_(0, self.targets.worse, shortfalls).index_add_(0, self.targets.better, -shortfalls)

    def _seeds(self) -> dict[int, Pair]:
        seeds: dict[int, Pair] = {}
        for aim, arguments, counted in self.terms:
            bad, good = finite(aim.error.slope(*arguments))
            seeds[aim.node] = _only(bad, counted), _only(good, counted)
        if self.shortfalls is not None:
            pull, earlier = self._pull(self.shortfalls), seeds.get(self.top, (0.0, 0.0))
            bad, good = self.chain.slope(self.top)
            seeds[self.top] = earlier[0] + pull * bad, earlier[1] + pull * good
        return seeds


def _only(values: Tensor, counted: Tensor | None) -> Tensor:
    return values if counted is None else values * counted
