"""The Jacobian of the residuals by the weights, as batches of blocks that each touch one cell."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from symnn import limits
from symnn.runtime.hp.assembly.moments import Moments
from symnn.runtime.hp.assembly.patterns import PatternJets
from symnn.runtime.hp.linalg.dense import square

DENSE_WEIGHTS = 200
ENTRIES_AT_ONCE = 2**20  # of a block that is formed only to be multiplied, so that it stays in cache


@dataclass
class Block:
    """For each of a batch of cells, some rows' derivatives by some of the cell's columns."""

    rows: Tensor  # batch by rows
    cells: Tensor
    columns: slice
    values: Tensor  # batch by rows by columns

    def apply(self, weights: Tensor) -> Tensor:
        return (weights.transpose(0, 1) @ self.values.mT).transpose(0, 1)

    def adjoint(self, residuals: Tensor) -> Tensor:
        return (residuals.transpose(0, 1) @ self.values).transpose(0, 1)

    def dense(self, batch: Tensor | slice) -> Tensor:
        return self.values[batch]


@dataclass
class SharedBlock(Block):
    """Whole cells share their features' jets, so only the slopes are kept: `values` is batch by jets by rows."""

    jets: PatternJets
    moments: Moments
    order: int  # of the equations

    def apply(self, weights: Tensor) -> Tensor:
        return self.moments.rows((self.jets.apply(weights) * self.values).sum(-2))

    def adjoint(self, residuals: Tensor) -> Tensor:
        return self.jets.adjoint(self.moments.rows(residuals)[..., None, :] * self.values)

    def dense(self, batch: Tensor | slice) -> Tensor:
        slopes, jets = self.values[batch, ..., None], self.jets.dense
        total = slopes[:, 0] * jets[0]
        for jet in range(1, len(jets)):
            total.addcmul_(slopes[:, jet], jets[jet])
        return self.moments.columns(total)

    def is_constant(self) -> bool:
        slopes = self.values / self.jets.roots
        return torch.allclose(slopes, slopes[..., :1], rtol=1e-14, atol=0)

    def by_degree(self, batch: Tensor) -> Tensor:
        return self.jets.by_degree(self.values[batch, :, 0] / self.jets.roots[0], self.order)


@dataclass
class Jacobian:
    """`local` rows touch one cell, with a block for each unknown. `coupling` rows add up blocks of several cells."""

    height: int
    shape: tuple[int, int]
    local: list[list[Block]] = field(default_factory=list)
    coupling: list[Block] = field(default_factory=list)

    @property
    def small(self) -> bool:
        """Whether one dense matrix is quicker to multiply and to factor than the blocks are."""
        return self.shape[0] * self.shape[1] <= DENSE_WEIGHTS

    def blocks(self) -> list[Block]:
        return [block for blocks in self.local for block in blocks] + self.coupling

    def coupling_entries(self) -> np.ndarray:
        """The row and the cell of each row of each coupling block."""
        pairs = [torch.stack(torch.broadcast_tensors(block.rows, block.cells[:, None])) for block in self.coupling]
        return np.concatenate([np.zeros((2, 0), dtype=int), *(pair.flatten(1).cpu().numpy() for pair in pairs)], 1)

    def apply(self, weights: Tensor) -> Tensor:
        """The product with each of a stack of weights."""
        if self.small:
            return weights.flatten(1) @ self.dense.T
        total = weights.new_zeros(len(weights), self.height)
        for block in self.blocks():
            part = block.apply(weights[..., block.columns].index_select(1, block.cells))
            total.index_add_(1, block.rows.ravel(), part.flatten(1))
        return total

    def adjoint(self, residuals: Tensor) -> Tensor:
        if self.small:
            return (residuals @ self.dense).view(-1, *self.shape)
        total = residuals.new_zeros(len(residuals), *self.shape)
        for block in self.blocks():
            total[..., block.columns].index_add_(1, block.cells, block.adjoint(residuals[:, block.rows]))
        return total

    @cached_property
    def dense(self) -> Tensor:
        count, width = self.shape
        total = self.blocks()[0].values.new_zeros(self.height * count, width)
        for block in self.blocks():
            places = (block.rows * count + block.cells[:, None]).ravel()
            total[:, block.columns].index_add_(0, places, block.dense(slice(None)).flatten(0, 1))
        return total.view(self.height, -1)

    def local_gram(self) -> Tensor:
        """Each cell's block of the normal equations, from the local rows alone."""
        count, width = self.shape
        gram = self.blocks()[0].values.new_zeros(count, width, width)
        for blocks in self.local:
            cells, height = blocks[0].cells, blocks[0].rows.shape[1]
            kinds, kind_of = _alike(blocks)
            shared = [block for block in blocks if isinstance(block, SharedBlock)]
            constant = any(block.jets.large for block in shared) and all(block.is_constant() for block in shared)
            size = 1 + ENTRIES_AT_ONCE // (height * width)
            for start in range(0, len(kinds), size):
                limits.check()
                batch = kinds[start : start + size]
                members = ((kind_of >= start) & (kind_of < start + size)).nonzero()[:, 0]
                dense = [own.by_degree(batch) for own in shared] if constant else [own.dense(batch) for own in blocks]
                for index, (block, left) in enumerate(zip(blocks, dense, strict=True)):
                    for other, right in zip(blocks[index:], dense[index:], strict=True):
                        product = square(left) if other is block else left.mT @ right
                        if len(batch) == 1:
                            product = product.expand(len(members), -1, -1)
                        elif len(kinds) < len(cells):
                            product = product[kind_of[members] - start]
                        gram[:, block.columns, other.columns].index_add_(0, cells[members], product)
                        if other is not block:
                            gram[:, other.columns, block.columns].index_add_(0, cells[members], product.mT)
        return gram


def _alike(blocks: list[Block]) -> tuple[Tensor, Tensor]:
    """One member of each set of equal blocks, and each block's set. Constant coefficients make few sets."""
    everyone = torch.arange(len(blocks[0].cells), device=blocks[0].cells.device)
    if len(everyone) < 4 or not all(isinstance(block, SharedBlock) for block in blocks):
        return everyone, everyone
    slopes = torch.cat([block.values.flatten(1) for block in blocks], 1)
    ramp = torch.linspace(1, 2, slopes.shape[1], dtype=slopes.dtype, device=slopes.device).log()
    # Blocks that agree to single precision would spoil the factor, so the match is checked in full.
    kinds, kind_of = (slopes @ ramp).float().unique(return_inverse=True)
    first = everyone.new_zeros(len(kinds)).scatter_(0, kind_of, everyone)
    if len(kinds) == len(everyone) or not torch.allclose(slopes[first[kind_of]], slopes, rtol=1e-13, atol=0):
        return everyone, everyone
    return first, kind_of
