"""Random decision models, and their scores written straight from the definition."""

from dataclasses import dataclass

import numpy as np
import torch

from symnn.compiler import compile_text
from symnn.fuzzy.runtime.decide import Decision
from symnn.fuzzy.runtime.learn import learn
from symnn.loader import load_program
from symnn.runtime.result import Session

SHAPES = [(1, 2), (1, 2), (2, 2), (2, 1), (1, 1), (3, 2), (1.5, 2.5)]


def decision(text, files=None, **options):
    compiled = compile_text(text, "model.pde", files=files, **options)
    return Decision(load_program(compiled.source, compiled.data))


def learned(text):
    """The decision, and what learning made of it."""
    model = decision(text)
    return model, learn(model.program, model.tree, model.stated, Session())


@dataclass
class RandomModel:
    table: dict  # criterion to memberships
    nodes: dict  # name to (inputs, distance, power); the last is the top
    stated: np.ndarray

    @classmethod
    def draw(cls, rng, alternatives=5, shapes=SHAPES):
        """A tree of two to four nodes, in which one input may feed a second node."""
        table = {f"c{i}": rng.uniform(0.05, 0.95, alternatives).round(3) for i in range(rng.integers(5, 8))}
        loose, nodes = list(table), {}
        while len(loose) > 1:
            inputs = [str(name) for name in rng.permutation(loose)[: rng.integers(2, 5)]]
            loose = [name for name in loose if name not in inputs]
            shared = [name for name in (*table, *nodes) if name not in inputs and name not in loose]
            if shared and rng.random() < 0.3:
                inputs.append(str(rng.choice(shared)))
            loose.append(f"n{len(nodes)}")
            nodes[loose[-1]] = (inputs, *shapes[rng.integers(len(shapes))])
        model = cls(table, nodes, np.empty(0))
        model.stated = model.random_weights(rng, 4.0)
        return model

    @property
    def top(self):
        return list(self.nodes)[-1]

    @property
    def places(self):
        return [(node, name) for node, (inputs, _, _) in self.nodes.items() for name in inputs]

    def span(self, node):
        return [index for index, place in enumerate(self.places) if place[0] == node]

    def random_weights(self, rng, evenness=1.0):
        return np.concatenate([rng.dirichlet([evenness] * len(inputs)) for inputs, _, _ in self.nodes.values()])

    def flat(self, named):
        return np.array([named[node][name] for node, name in self.places])

    def text(self, *more):
        count = len(self.table["c0"])
        lines = ["alternatives " + ", ".join(f"a{row}" for row in range(count))]
        lines += [f"membership {name} = {degrees.tolist()}" for name, degrees in self.table.items()]
        for node, (inputs, distance, power) in self.nodes.items():
            weights = ", ".join(f"{name}: {w}" for name, w in zip(inputs, self.stated[self.span(node)], strict=True))
            lines.append(f"fuzzy {node} = {{{weights}}} with distance = {distance}, power = {power}")
        return "\n".join([*lines, *more])

    def powers(self, weights):
        """Each node's distances from the worst and from the best, raised to its power."""
        lift = torch.as_tensor if isinstance(weights, torch.Tensor) else np.asarray
        signals, found = {name: lift(degrees) for name, degrees in self.table.items()}, {}
        for node, (inputs, distance, power) in self.nodes.items():
            pairs = [(weights[i], signals[name]) for i, name in zip(self.span(node), inputs, strict=True)]
            bad = sum((w * r) ** distance for w, r in pairs) ** (1 / distance)
            good = sum((w * (1 - r)) ** distance for w, r in pairs) ** (1 / distance)
            found[node] = bad**power, good**power
            signals[node] = bad**power / (bad**power + good**power)
        return found

    def scores(self, weights, node=None):
        bad, good = self.powers(weights)[node or self.top]
        return bad / (bad + good)


def target(node, scores):
    return f"target {node} = {{{', '.join(f'a{row}: {float(score)}' for row, score in scores.items())}}}"
