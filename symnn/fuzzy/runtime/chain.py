"""The chain rule through the tree: from each node's generated derivatives to gradients and Hessians in the weights."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from symnn.fuzzy.runtime.tree import Pair, Signal, Tree

Triple = tuple[Tensor, Tensor, Tensor]  # second derivatives by a node's sums: (bad bad, bad good, good good)


def finite(values: Iterable[Any]) -> Any:
    """A fractional power has no finite slope at zero. There the score is constant or has a kink, so zero serves."""
    return tuple(value.nan_to_num(0.0, 0.0, 0.0) if isinstance(value, Tensor) else value for value in values)


class Chain:
    """The tree at one set of weights. Derivatives by weights that are not free are zero.

    A loss enters through `seeds`: its derivatives by the sums of the nodes that it reads.
    """

    def __init__(self, tree: Tree, weights: Tensor, earlier: Chain | None = None) -> None:
        self.tree, self.weights = tree, weights
        self.signals: list[Signal] = tree.signals(weights, earlier.signals if earlier else ())
        self._slopes: dict[int, Pair] = {}

    def slope(self, index: int) -> Pair:
        """A node's score differentiated by its sums."""
        if index not in self._slopes:
            self._slopes[index] = finite(self.tree.units[index].formula.score.slope(*self.signals[index].sums))
        return self._slopes[index]

    def curvature(self, index: int) -> Triple:
        return finite(self.tree.units[index].formula.score.curvature(*self.signals[index].sums))

    def gradient(self, seeds: Mapping[int, Pair]) -> Tensor:
        by_sums, parts = self._backward(seeds)[0], []
        for index, unit in enumerate(self.tree.units):
            if unit.free and index in by_sums:
                (slope,) = finite([unit.formula.weight.slope(self.weights[unit.span])])
                parts.append(_times(self._by_factors(index, by_sums[index]), slope))
            else:
                parts.append(self.weights.new_zeros(len(unit.inputs)))
        return torch.cat(parts)

    def jacobian(self, index: int) -> Tensor:
        """A node's scores differentiated by all weights: weights by alternatives."""
        reach, tangent = self.tree.reach[index], self._tangents[index][1]
        if len(reach) == len(self.weights):
            return tangent
        return self.weights.new_zeros(len(self.weights), len(self.tree)).index_copy_(0, reach, tangent)

    def outer(self, index: int, curvature: Triple, into: Tensor) -> None:
        """Adds what second derivatives by a node's sums contribute to a Hessian."""
        (bad, good), reach = self._tangents[index][0], self.tree.reach[index]
        both, mixed, other = curvature
        block = bad @ (both * bad).addcmul_(mixed, good).T + good @ (other * good).addcmul_(mixed, bad).T
        into[reach[:, None], reach] += block

    def inner(self, seeds: Mapping[int, Pair], into: Tensor) -> None:
        """Adds what the curvature of the sums themselves contributes, node by node."""
        by_sums, by_score = self._backward(seeds)
        for index, pull in by_score.items():
            both, mixed, other = self.curvature(index)
            self.outer(index, (pull * both, pull * mixed, pull * other), into)
        for index, pulls in by_sums.items():
            unit, signal = self.tree.units[index], self.signals[index]
            own, formula = self.weights[unit.span], unit.formula
            slopes, bends = finite([formula.weight.slope(own), formula.weight.curvature(own)])
            if unit.free:
                into.diagonal()[unit.span] += bends * self._by_factors(index, pulls)
            for place, child in enumerate(unit.children, len(unit.criteria)):
                score, tangent, reach = self.signals[child].score, self._tangents[child][1], self.tree.reach[child]
                bend = _dot(pulls, finite(formula.input.curvature(score)))
                if bend.any():
                    into[reach[:, None], reach] += (tangent * (signal.factors[place] * bend)) @ tangent.T
                if unit.free:
                    mixed = tangent @ _dot(pulls, finite(formula.input.slope(score)))
                    mixed *= slopes[place] if isinstance(slopes, Tensor) else slopes
                    into[unit.start + place, reach] += mixed
                    into[reach, unit.start + place] += mixed

    def _backward(self, seeds: Mapping[int, Pair]) -> tuple[dict[int, Pair], dict[int, Tensor]]:
        """The loss differentiated by each node's sums, and by each score that feeds another node."""
        by_sums: dict[int, Pair] = {}
        by_score: dict[int, Tensor] = {}
        for index in reversed(range(len(self.tree.units))):
            pulls = seeds.get(index)
            if index in by_score:
                bad, good = (by_score[index] * slope for slope in self.slope(index))
                pulls = (bad, good) if pulls is None else (bad + pulls[0], good + pulls[1])
            if pulls is None:
                continue
            by_sums[index], unit, signal = pulls, self.tree.units[index], self.signals[index]
            if unit.children:
                by_children = _dot(pulls, finite(unit.formula.input.slope(signal.children)))
                by_children = signal.factors[len(unit.criteria) :, None] * by_children
                for child, pull in zip(unit.children, by_children.unbind(), strict=True):
                    if self.tree.moves[child]:
                        by_score[child] = by_score[child] + pull if child in by_score else pull
        return by_sums, by_score

    def _by_factors(self, index: int, pulls: Pair) -> Tensor:
        """The loss differentiated by the factors of a node's weights."""
        return _joined([torch.addmv(near.mv(pulls[0]), far, pulls[1]) for near, far in self.signals[index].inputs])

    @cached_property
    def _tangents(self) -> list[tuple[Pair, Tensor]]:
        """Each node's sums and score differentiated by the weights in its reach."""
        tangents: list[tuple[Pair, Tensor]] = []
        for index, (unit, reach) in enumerate(zip(self.tree.units, self.tree.reach, strict=True)):
            bad, good = self.weights.new_zeros(2, len(reach), len(self.tree))
            for place, child in enumerate(unit.children, len(unit.criteria)):
                rows, factor = torch.searchsorted(reach, self.tree.reach[child]), self.signals[index].factors[place]
                slopes = finite(unit.formula.input.slope(self.signals[child].score))
                for total, slope in zip((bad, good), slopes, strict=True):
                    total.index_add_(0, rows, tangents[child][1] * (factor * slope))
            if unit.free:
                (slope,) = finite([unit.formula.weight.slope(self.weights[unit.span, None])])
                for total, factors in zip((bad, good), zip(*self.signals[index].inputs, strict=True), strict=True):
                    total[-len(unit.inputs) :] = slope * _joined(factors)  # its own weights come after all that feed it
            by_bad, by_good = self.slope(index)
            tangents.append(((bad, good), (bad * by_bad).addcmul_(good, by_good)))
        return tangents


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def _times(values: Tensor, slope: Any) -> Tensor:
    """Slopes of distance 1 are the plain numbers 1 and -1, and on a small table every operation counts."""
    return values if not isinstance(slope, Tensor) and slope == 1 else values * slope


def _dot(pulls: Pair, slopes: tuple[Any, Any]) -> Tensor:
    first = _times(pulls[0], slopes[0])
    return first.addcmul(pulls[1], slopes[1]) if isinstance(slopes[1], Tensor) else first.add(pulls[1], alpha=slopes[1])
