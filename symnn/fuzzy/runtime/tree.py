"""The network: a node's two sums, its score, and the order in which nodes are worked out."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symnn.fuzzy.program import DecisionProgram, Formula

TIE = 1e-13  # scores closer than this differ by round-off alone

Pair = tuple[Tensor, Tensor]  # something for each of a node's sums: (bad, good)


@dataclass(frozen=True)
class Unit:
    """A node and its place in the flat vector of weights, where its criteria come before its child nodes."""

    name: str
    formula: Formula
    inputs: tuple[str, ...]
    criteria: tuple[int, ...]
    children: tuple[int, ...]
    start: int
    fixed: bool

    @cached_property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.inputs))

    @cached_property
    def free(self) -> bool:
        return not self.fixed and len(self.inputs) > 1


@dataclass
class Signal:
    """What one node worked out. Each has a last axis of alternatives."""

    factors: Tensor  # of the weights
    children: Tensor | None  # their scores, a row each; only if no child has an axis of trials
    inputs: list[Pair]  # the factors of the criteria, and then of those scores
    sums: Pair
    score: Tensor


class Tree:
    """The nodes over a table of memberships, criteria by alternatives."""

    def __init__(self, units: Sequence[Unit], memberships: Sequence[Tensor]) -> None:
        self.units, self.memberships = tuple(units), list(memberships)
        self._leaves: dict[int, Pair] = {}

    @classmethod
    def of(cls, program: DecisionProgram, memberships: Sequence[Tensor]) -> Tree:
        criteria = {criterion.name: index for index, criterion in enumerate(program.criteria)}
        nodes = {node.name: index for index, node in enumerate(program.nodes)}
        units, start = [], 0
        for node in program.nodes:
            leaves = [name for name in node.weights if name in criteria]
            below = [name for name in node.weights if name not in criteria]
            rows, children = tuple(criteria[name] for name in leaves), tuple(nodes[name] for name in below)
            units.append(Unit(node.name, node.formula, (*leaves, *below), rows, children, start, node.fixed))
            start += len(node.weights)
        return cls(units, memberships)

    def __len__(self) -> int:
        return len(self.memberships[0])

    def among(self, rows: Tensor) -> Tree:
        """The same nodes on some of the alternatives."""
        return Tree(self.units, [degrees[rows] for degrees in self.memberships])

    def shaped(self, formula: Formula) -> Tree:
        """The same tree with one formula at every node."""
        return Tree([replace(unit, formula=formula) for unit in self.units], self.memberships)

    def leaves(self, index: int) -> Pair:
        """The factors of a node's criteria, which no weight changes."""
        if index not in self._leaves:
            unit = self.units[index]
            self._leaves[index] = unit.formula.input.value(torch.stack([self.memberships[i] for i in unit.criteria]))
        return self._leaves[index]

    def signal(self, index: int, weights: Tensor, scores: Sequence[Tensor]) -> Signal:
        """One node, from its own weights and the scores of all before it. Both may have a first axis of trials."""
        unit = self.units[index]
        factors, count = unit.formula.weight.value(weights), len(unit.criteria)
        below = [scores[child] for child in unit.children]
        children = torch.stack(below) if below and all(score.dim() == 1 for score in below) else None
        inputs = [self.leaves(index)] if count else []
        if children is not None:
            inputs.append(unit.formula.input.value(children))
        sums = None
        shares = factors.tensor_split([count], -1) if count and below else [factors]
        for share, (near, far) in zip(shares, inputs, strict=False):
            sums = (share @ near, share @ far) if sums is None else (sums[0] + share @ near, sums[1] + share @ far)
        for factor, score in zip(shares[-1].split(1, -1), below, strict=True) if below and children is None else ():
            near, far = unit.formula.input.value(score)
            if sums is None:
                sums = factor * near, factor * far
            else:
                sums = torch.addcmul(sums[0], factor, near), torch.addcmul(sums[1], factor, far)
        assert sums is not None
        return Signal(factors, children, inputs, sums, unit.formula.score.value(*sums).clamp_max(1))

    def signals(self, weights: Tensor, earlier: Sequence[Signal] = ()) -> list[Signal]:
        """`earlier` signals are kept for the nodes that no free weight feeds."""
        signals: list[Signal] = []
        scores: list[Tensor] = []
        for index, unit in enumerate(self.units):
            kept = earlier and not self.moves[index]
            signals.append(earlier[index] if kept else self.signal(index, weights[unit.span], scores))
            scores.append(signals[-1].score)
        return signals

    def scores(self, weights: Tensor) -> list[Tensor]:
        """Every node's scores; the last are the top's."""
        return self.rescore([], weights, range(len(self.units)))

    def rescore(self, known: Sequence[Tensor], weights: Tensor, changed: Collection[int]) -> list[Tensor]:
        """Like `scores`, but keeps the known ones that nothing in `changed` feeds."""
        scores: list[Tensor] = []
        stale = set(changed)
        for index, unit in enumerate(self.units):
            if not stale.isdisjoint(unit.children):
                stale.add(index)
            scores.append(self.signal(index, weights[..., unit.span], scores).score if index in stale else known[index])
        return scores

    def with_memberships(self, changed: Mapping[int, Tensor]) -> tuple[Tree, list[int]]:
        """The tree with some criteria replaced, and the nodes that read them."""
        tree = Tree(self.units, [changed.get(index, degrees) for index, degrees in enumerate(self.memberships)])
        readers = [index for index, unit in enumerate(self.units) if not changed.keys().isdisjoint(unit.criteria)]
        tree._leaves = {index: pair for index, pair in self._leaves.items() if index not in readers}
        return tree, readers

    @cached_property
    def moves(self) -> list[bool]:
        """For each node, whether any free weight feeds it."""
        return [len(places) > 0 for places in self.reach]

    @cached_property
    def reach(self) -> list[Tensor]:
        """For each node, the places of the free weights that its score depends on, in order."""
        found: list[set[int]] = []
        for unit in self.units:
            own = range(unit.span.start, unit.span.stop) if unit.free else ()
            found.append(set(own).union(*(found[child] for child in unit.children)))
        return [torch.tensor(sorted(places), dtype=torch.long, device=self.memberships[0].device) for places in found]


def stated_weights(program: DecisionProgram, tree: Tree) -> Tensor:
    pairs = zip(program.nodes, tree.units, strict=True)
    return tree.memberships[0].new_tensor([node.weights[name] for node, unit in pairs for name in unit.inputs])


def ranking(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The alternatives, best first, and their ranks. Ties share a rank and keep the order of the file."""
    descending, order = scores.sort(descending=True, stable=True)
    places = torch.arange(1, len(scores) + 1, device=scores.device)
    places[1:][descending.diff() > -TIE] = 0
    ranks = torch.empty_like(places).index_copy_(0, order, places.cummax(0).values)
    ranks, order = ranks.sort(stable=True)
    return order, ranks
