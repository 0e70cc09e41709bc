"""The same function on a larger network, for one that has stopped gaining."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.neural.blocks import Block, Deep, Products
from symnn.runtime.neural.network import NamedNetwork

WIDENING = 1.5
MORE_DEGREES = 4
TAIL_SHARE = (
    1.0  # of the residual: with a larger tail the degree is what holds a sum of products back, not their number
)


def widened(
    network: NamedNetwork, weights: Tensor, residual: float, random: np.random.Generator
) -> tuple[NamedNetwork, Tensor]:
    """Nothing listens to the new units yet. `residual` is the root of the balanced loss."""
    ((kind, widths),) = network.design
    if kind == "products" and _tail(network, weights) > TAIL_SHARE * residual:
        widths = widths[0], widths[1] + MORE_DEGREES
    elif kind == "products":
        widths = math.ceil(WIDENING * widths[0]), widths[1]
    else:
        widths = tuple(math.ceil(WIDENING * width) for width in widths)
    wider = network.redesigned(((kind, widths),))
    grown = wider.draw(random, 1.0)
    for old, new in zip(network.parts, wider.parts, strict=True):
        outer = weights[old.outer]
        if isinstance(old.block, Deep):  # the bias stays last
            outer = torch.cat([outer[:-1], outer.new_zeros(new.block.outer - len(outer)), outer[-1:]])
        grown[new.outer][: len(outer)] = outer
        tables = zip(_tables(old.block, weights[old.inner]), _tables(new.block, grown[new.inner]), strict=True)
        for before, after in tables:
            rows, columns = before.shape
            after[:, :columns] = 0
            if isinstance(old.block, Products):
                after[:rows, :columns] = before
            else:
                after[: rows - 1, :columns], after[-1, :columns] = before[:-1], before[-1]
    return wider, grown


def _tables(block: Block, inner: Tensor) -> list[Tensor]:
    """Views of the inner weights, with a column for each unit."""
    if isinstance(block, Deep):
        return block.layers(inner)
    if isinstance(block, Products):
        return list(block.factors(inner))
    return [inner.view(-1, block.outer)] if block.inner else []


def _tail(network: NamedNetwork, weights: Tensor) -> float:
    """The most that the two highest degrees of one factor add to a sum of products."""
    tails = []
    for part in network.parts:
        if isinstance(block := part.block, Products):
            factors = block.factors(weights[part.inner]) * block.units[:, None]
            sizes = factors.norm(dim=1)
            shares = factors[:, -2:].norm(dim=1) / sizes
            tails.append(float((shares * sizes.prod(0) * weights[part.outer].abs()).max()))
    return max(tails)
