"""Networks with no inner weights: fixed bases."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.legendre import legendre
from symnn.runtime.neural.blocks.block import Block, Evaluator, Orders, Pass


def highest_degrees(kind: str, widths: tuple[int, ...], inputs: int) -> list[int]:
    """The highest total degree of the polynomials that involve one input, two inputs, and so on."""
    return [widths[0] - 1] * min(inputs, widths[0] - 1) if kind == "legendre" else list(widths[:inputs])


def count_polynomials(highest: Sequence[int], inputs: int) -> int:
    return 1 + sum(math.comb(inputs, size) * math.comb(degree, size) for size, degree in enumerate(highest, 1))


def _products(highest: Sequence[int], inputs: int) -> Iterator[list[tuple[int, int]]]:
    """Each polynomial as its (axis, degree) factors."""
    yield []
    for size, degree in enumerate(highest, 1):
        for sums in itertools.combinations(range(1, degree + 1), size):
            degrees = np.diff(sums, prepend=0).tolist()
            yield from (list(zip(axes, degrees, strict=True)) for axes in itertools.combinations(range(inputs), size))


def legendre_jets(block: Block, points: Tensor, terms: int, jets: Sequence[Orders]) -> list[Tensor]:
    """For each order up to the jets' highest, that derivative on the block's box: points by inputs by polynomials."""
    radius = (block.hi - block.lo) / 2
    unit = (points - block.lo) / radius - 1
    return [legendre(unit, terms, order) / radius[:, None] ** order for order in range(max(map(max, jets)) + 1)]


class Legendre(Block):
    """Products of Legendre polynomials; with no inputs, a number.

    `legendre(n)` has all those of total degree below n. `sparse(a, b, ...)` has those of degree up to a in any one
    input, up to b in any two, and so on.
    """

    def __init__(self, kind: str, widths: tuple[int, ...], lo: Tensor, hi: Tensor) -> None:
        super().__init__(kind, widths, lo, hi)
        highest = highest_degrees(kind, widths, self.inputs)
        products = [
            factors + [(0, 0)] * (len(highest) + 1 - len(factors)) for factors in _products(highest, self.inputs)
        ]
        self.axes, self.degrees = np.array(products).T[:, : max(1, len(highest))]
        self.outer, self.terms = len(products), max(highest, default=0) + 1
        self.breadth = self.outer

    def at(self, points: Tensor, jets: Sequence[Orders], laplacian: Mapping[int, float]) -> Evaluator:
        if not self.inputs:
            tables = [(slice(None), points.new_ones(points.shape[0], 1))] * len(jets)
            return lambda outer, inner: _SparsePass(tables, outer)
        along = torch.stack(legendre_jets(self, points, self.terms, jets), 1).flatten(1)
        found = [self._table(along, np.array(jet)) for jet in jets]
        return lambda outer, inner: _SparsePass(found, outer)

    def _table(self, along: Tensor, jet: np.ndarray) -> tuple[Tensor | slice, Tensor]:
        """The polynomials whose derivative is not zero, which in many dimensions are few, and its values."""
        orders = jet[self.axes] * (self.degrees > 0)
        live = np.flatnonzero((orders.sum(0) == jet.sum()) & (orders <= self.degrees).all(0))
        places = ((orders * self.inputs + self.axes) * self.terms + self.degrees)[:, live]
        first, *others = torch.as_tensor(places, device=along.device)
        table = along.index_select(1, first)
        for factor in others:
            table = table * along.index_select(1, factor)
        return slice(None) if len(live) == self.outer else torch.as_tensor(live, device=along.device), table


class Hat(Block):
    """Piecewise-linear functions on evenly spaced nodes. The weights are the values at the nodes."""

    def at(self, points: Tensor, jets: Sequence[Orders], laplacian: Mapping[int, float]) -> Evaluator:
        spacing = (self.hi - self.lo) / (self.outer - 1)
        place = (points - self.lo) / spacing
        left = place.detach().floor().clamp(0, self.outer - 2)
        share, slope = place - left, torch.ones_like(place) / spacing
        pairs = [torch.cat(pair, 1) for pair in ([1 - share, share], [-slope, slope], [0 * slope] * 2)]
        nodes, shares = torch.cat([left, left + 1], 1).long(), torch.stack([pairs[min(jet[0], 2)] for jet in jets])
        return lambda outer, inner: _HatPass(nodes, shares, outer)


class _HatPass(Pass):
    def __init__(self, nodes: Tensor, shares: Tensor, outer: Tensor) -> None:
        self.nodes, self.shares, self.count = nodes, shares, len(outer)
        self.values = (shares * outer[nodes]).sum(2)

    def features(self, slopes: Tensor) -> Tensor:
        entries = (slopes[:, :, None] * self.shares).sum(0)
        return slopes.new_zeros(len(entries), self.count).scatter(1, self.nodes, entries)


class _SparsePass(Pass):
    def __init__(self, tables: Sequence[tuple[Tensor | slice, Tensor]], outer: Tensor) -> None:
        self.tables, self.count = tables, len(outer)
        self.values = torch.stack([table @ outer[columns] for columns, table in tables])

    def features(self, slopes: Tensor) -> Tensor:
        features = slopes.new_zeros(slopes.shape[1], self.count)
        for slope, (columns, table) in zip(slopes, self.tables, strict=True):
            features[:, columns] += slope[:, None] * table
        return features
