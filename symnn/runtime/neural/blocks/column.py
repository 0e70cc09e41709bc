"""One output of a user's module. Autograd gives its jets, and their derivatives by the weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from symnn.runtime.neural.blocks.block import Block, Evaluator, Orders, Pass, lowered
from symnn.runtime.neural.supplied import Supplied

COPIED = 1 << 19  # weights, over all points, in one pass for the Jacobian: few enough to stay in cache
BREADTH = 256  # numbers for each point, as a guess at what autograd keeps


class Column(Block):
    """The module takes the problem's own coordinates and gives the unknown's own units, so both are converted.

    All the columns of a module share its weights.
    """

    def __init__(
        self, module: Supplied, index: int, lo: Tensor, hi: Tensor, spread: Tensor, held: Tensor, scale: Callable
    ) -> None:
        """The module's points are `inputs @ spread + held`. `scale()` is the unit of the output."""
        super().__init__("module", (BREADTH,), lo, hi)
        self.module, self.index, self.spread, self.held, self.scale = module, index, spread, held, scale
        self.outer, self.inner = module.outer, module.size - module.outer

    def at(self, points: Tensor, jets: Sequence[Orders], laplacian: Mapping[int, float]) -> Evaluator:
        return lambda outer, inner: _Pass(self, points, jets, torch.cat([outer, inner]))

    def jets(self, function: Callable[[Tensor], Tensor], inputs: Tensor, jets: Sequence[Orders]) -> Tensor:
        """Each row of the function depends on one point alone, so one backward pass differentiates them all."""
        if any(map(any, jets)) and not inputs.requires_grad:
            inputs = inputs.clone().requires_grad_()
        value, gradients = function(inputs @ self.spread + self.held)[:, self.index], dict[Orders, Tensor]()

        def jet(orders: Orders) -> Tensor:
            if not any(orders):
                return value
            axis = max(axis for axis, order in enumerate(orders) if order)
            if (lower := lowered(orders, axis)) not in gradients:
                (gradients[lower],) = _slopes(jet(lower).sum(), [inputs], create_graph=True)
            return gradients[lower][:, axis]

        return torch.stack([jet(orders) for orders in jets]) / self.scale()


def _slopes(total: Tensor, by: Sequence[Tensor], create_graph: bool = False) -> Sequence[Tensor]:
    if not total.requires_grad or not by:
        return [torch.zeros_like(each) for each in by]
    return torch.autograd.grad(total, by, retain_graph=True, create_graph=create_graph, materialize_grads=True)


class _Pass(Pass):
    def __init__(self, block: Column, points: Tensor, jets: Sequence[Orders], weights: Tensor) -> None:
        self.block, self.points, self.jets, self.weights = block, points, jets, weights
        self.graph: tuple[Tensor, Tensor] | None = None
        if not any(map(any, jets)):  # with no autograd, torch.export can trace it
            self.values = block.jets(partial(block.module, block.module.unflattened(weights)), points, jets)
        else:
            tracked = torch.is_grad_enabled() and (points.requires_grad or weights.requires_grad)
            self.values = self._graph()[1] if tracked else self._graph()[1].detach()

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _graph(self) -> tuple[Tensor, Tensor]:
        if self.graph is None:
            module, weights = self.block.module, self.weights
            weights = weights if weights.requires_grad else weights.clone().requires_grad_()
            self.graph = weights, self.block.jets(partial(module, module.unflattened(weights)), self.points, self.jets)
        return self.graph

    @torch.enable_grad()
    def gradient(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        weights, values = self._graph()
        (vector,) = _slopes((slopes * values).sum(), [weights], create_graph=self.weights.requires_grad)
        return vector[: self.block.outer], vector[self.block.outer :]

    def features(self, slopes: Tensor) -> Tensor:
        return self._rows(slopes, self.block.module.outer_tensors, self.block.outer)

    def jacobian(self, slopes: Tensor) -> tuple[Tensor, list[Tensor]]:
        matrix = self._rows(slopes, len(self.block.module.shapes), self.block.module.size)
        return matrix[:, : self.block.outer], [matrix[:, self.block.outer :]]

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _rows(self, slopes: Tensor, tensors: int, columns: int) -> Tensor:
        """Derivatives by the first so many tensors. Each point has its own copy of them, so one pass serves all."""
        module, matrix = self.block.module, slopes.new_zeros(len(self.points), columns)
        values, chunk = module.unflattened(self.weights.detach()), max(64, COPIED // max(1, columns))
        for start in range(0, len(matrix) if columns else 0, chunk):
            rows = slice(start, start + chunk)
            points = self.points[rows].detach()
            own = {name: values[name].expand(len(points), *values[name].shape) for name in list(values)[:tensors]}
            copies = [each.requires_grad_() for each in own.values()]
            alone = torch.vmap(lambda own, point: module(values | own, point[None])[0])
            total = (slopes[:, rows].detach() * self.block.jets(partial(alone, own), points, self.jets)).sum()
            matrix[rows] = torch.cat([each.reshape(len(points), -1) for each in _slopes(total, copies)], 1).detach()
        return matrix
