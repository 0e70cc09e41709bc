"""Proofs that no weights can meet the targets, put in words."""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import torch
from torch import Tensor

from symnn.fuzzy.program import DecisionProgram
from symnn.fuzzy.runtime.tree import Tree

MOST_COMPARED = 300  # targets that are checked against each other in pairs


def obstacles(program: DecisionProgram, tree: Tree, stated: Tensor, tolerance: float) -> Iterator[str]:
    """They all rest on one fact: no score falls when a membership rises."""
    lowest, highest = _extremes(tree, stated, highest=False), _extremes(tree, stated, highest=True)
    yield from _circle(program)
    yield from _preferences(program, _counted(tree, stated, len(tree.units) - 1), lowest[-1], highest[-1], tolerance)
    names, places = program.alternatives, {unit.name: index for index, unit in enumerate(tree.units)}
    for target in program.targets:
        index = places[target.node]
        lo, hi = lowest[index].tolist(), highest[index].tolist()
        for row, wanted in target.scores.items():
            if not lo[row] - tolerance <= wanted <= hi[row] + tolerance:
                reach = f"between {lo[row]:.6g} and {hi[row]:.6g} whatever the weights"
                if not tree.moves[index]:
                    reach = f"{lo[row]:.6g}, and no weight that it depends on is free to change"
                yield f"{names[row]} cannot score {wanted:g} on {target.node}: its score is {reach}"
        rows = list(target.scores)[:MOST_COMPARED]
        degrees, scores = _counted(tree, stated, index)[:, rows], stated.new_tensor([target.scores[i] for i in rows])
        clashes = (degrees[:, :, None] <= degrees[:, None]).all(0) & (scores[:, None] > scores + 2 * tolerance)
        for high, low in clashes.nonzero().tolist():
            comparison = _no_better(degrees[:, high], degrees[:, low])
            yield f"{names[rows[high]]} cannot score more than {names[rows[low]]} on {target.node}: {comparison}"


def _preferences(
    program: DecisionProgram, degrees: Tensor, lowest: Tensor, highest: Tensor, tolerance: float
) -> Iterator[str]:
    top = next((target.scores for target in program.targets if target.node == program.nodes[-1].name), {})
    for pair in program.preferences:
        a, b = pair.better, pair.worse
        cannot = f"line {pair.line}: {program.alternatives[a]} cannot lead {program.alternatives[b]} by {pair.margin:g}"
        most = float(highest[a] - lowest[b])
        if pair.margin > 0 and (degrees[:, a] <= degrees[:, b]).all():
            yield f"{cannot}: {_no_better(degrees[:, a], degrees[:, b])}"
        elif most < pair.margin - tolerance:
            yield f"{cannot}: it can score at most {highest[a]:.6g}, and the other scores at least {lowest[b]:.6g}"
        elif a in top and b in top and top[a] - top[b] < pair.margin - 3 * tolerance:
            yield f"{cannot}: their targets are {top[a]:g} and {top[b]:g}"


def _circle(program: DecisionProgram) -> Iterator[str]:
    order: TopologicalSorter[int] = TopologicalSorter()
    for pair in program.preferences:
        if pair.margin > 0:
            order.add(pair.worse, pair.better)
    try:
        order.prepare()
    except CycleError as circle:
        yield "the preferences run in a circle: " + " over ".join(program.alternatives[i] for i in circle.args[1])


def _no_better(own: Tensor, other: Tensor) -> str:
    if (own < other).all():
        return "it is worse on every criterion that counts"
    return "it is worse or equal on every criterion that counts" if (own < other).any() else "they are alike"


def _counted(tree: Tree, stated: Tensor, index: int) -> Tensor:
    """The memberships that can sway a node: all that feed it, but for those behind a fixed weight of zero."""
    nodes, criteria = {index}, set[int]()
    for place in range(index, -1, -1):
        unit = tree.units[place]
        if place in nodes:
            live = [unit.free or weight > 0 for weight in stated[unit.span].tolist()]
            criteria.update(row for row, counts in zip(unit.criteria, live, strict=False) if counts)
            nodes.update(
                child for child, counts in zip(unit.children, live[len(unit.criteria) :], strict=True) if counts
            )
    return torch.stack([tree.memberships[row] for row in sorted(criteria)])


def _extremes(tree: Tree, stated: Tensor, highest: bool) -> list[Tensor]:
    """Each node's highest or lowest scores. A free node gets there with all its weight on one input."""
    scores: list[Tensor] = []
    for index, unit in enumerate(tree.units):
        if unit.free:
            inputs = torch.stack(
                [*(tree.memberships[row] for row in unit.criteria), *(scores[i] for i in unit.children)]
            )
            chosen = inputs.amax(0) if highest else inputs.amin(0)
            scores.append(unit.formula.score.value(*unit.formula.input.value(chosen)))
        else:
            scores.append(tree.signal(index, stated[unit.span], scores).score)
    return scores
