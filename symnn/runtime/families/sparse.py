"""Dimension-adaptive sparse interpolation of any tensor over some parameters.

    I f = sum over multi-indices a of  s_a h_a(z),   h_a = the product of Newton's polynomials along each axis.

Each index has one node, and its surplus s_a is what the earlier terms miss there. The largest terms gain their forward
neighbours, so that degrees go only to the axes and the interactions that need them. See Chkifa, Cohen and Schwab,
Found. Comput. Math. 14 (2014), 601-633.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.families.axes import TERMS, Axis
from symnn.runtime.quadrature import Array

BULK = 0.8  # of the squared sizes of the outermost terms: the share that one round builds on
VANISHED = 1e-5  # of the terms one degree lower: no smooth function falls so fast, unless it is a polynomial
POINTS_AT_ONCE = 2048  # which keeps the products in cache

Index = tuple[int, ...]


class Interpolant:
    def __init__(self, axes: Sequence[Axis], like: Tensor) -> None:
        self.axes, self.like = axes, like
        self.indices = np.zeros((0, len(axes)), dtype=int)
        self.surpluses = like.new_zeros(0)
        self.outer = np.zeros(0, dtype=bool)  # the terms that nothing was built on yet
        self._known: dict[Index, int] = {}
        self._highest = [TERMS - 1] * len(axes)  # the degrees that may be added
        self._below: list[Array] = []  # for each term, those whose polynomials are not zero at its node

    def __len__(self) -> int:
        return len(self.indices)

    def lacking(self, wanted: Iterable[Index]) -> Array:
        """These indices and all below them that are not yet here, lowest first."""
        found, pending = set[Index](), list(wanted)
        while pending:
            if (index := pending.pop()) not in self._known and index not in found:
                found.add(index)
                pending += [(*index[:j], n - 1, *index[j + 1 :]) for j, n in enumerate(index) if n]
        return np.array(sorted(found, key=lambda index: (sum(index), index)), dtype=int).reshape(-1, len(self.axes))

    def first(self) -> Array:
        """Enough to see each axis, and each pair of them."""
        steps = np.eye(len(self.axes), dtype=int)
        return self.lacking(tuple((a + b).tolist()) for a in steps for b in steps)

    def nodes(self, indices: Array) -> Tensor:
        """In the standard variables."""
        return self.like.new_tensor(np.stack([a.nodes.places[n] for a, n in zip(self.axes, indices.T, strict=True)], 1))

    def add(self, indices: Array, values: Tensor) -> None:
        """`values` has a row for each of the `lacking` indices."""
        known = self.surpluses.reshape(len(self), values[0].numel())
        self.indices = np.concatenate([self.indices, indices])
        self._known |= {index: row for row, index in enumerate(map(tuple, indices.tolist()), len(known))}
        degrees = indices.sum(1)
        for level in np.split(np.arange(len(indices)), np.flatnonzero(np.diff(degrees)) + 1):  # none needs another
            self._below += [self._rows_below(index) for index in indices[level].tolist()]
            rows, columns = self._pairs(range(len(known), len(self._below)))
            earlier = columns < len(known)
            rows, columns = rows[earlier], columns[earlier]
            matrix = self._matrix("values", rows, columns, len(known), (len(level), len(known)))
            known = torch.cat([known, values[level].reshape(len(level), -1) - matrix @ known])
        self.surpluses = known.view(len(self), *values.shape[1:])
        self.outer = np.append(self.outer, [True] * len(indices))
        self._mark_outer(np.flatnonzero(self.outer))

    def _mark_outer(self, rows: Array) -> None:
        for row, index in zip(rows, self.indices[rows].tolist(), strict=True):
            self.outer[row] = max(index) == TERMS - 1 or any(each not in self._known for each in self._ahead(index))

    def _rows_below(self, index: list[int]) -> Array:
        lower = [self._known[(*index[:j], n - 1, *index[j + 1 :])] for j, n in enumerate(index) if n]
        return np.unique(np.concatenate([[self._known[tuple(index)]], *(self._below[row] for row in lower)]))

    def _pairs(self, rows: range) -> tuple[Array, Array]:
        """Each of some terms, with each that is below it."""
        below = [self._below[row] for row in rows]
        return np.repeat(rows, list(map(len, below))), np.concatenate(below)

    def _ahead(self, index: Sequence[int]) -> list[Index]:
        return [(*index[:j], n + 1, *index[j + 1 :]) for j, n in enumerate(index) if n < self._highest[j]]

    def norms(self) -> Tensor:
        """Of each term's polynomial."""
        factors = [axis.nodes.norms[n] for axis, n in zip(self.axes, self.indices.T, strict=True)]
        return self.like.new_tensor(np.prod(factors, 0))

    def following(self, sizes: Tensor, widely: bool = False, stride: int = 1) -> Array:
        """The next indices, given each term's size. `widely` also builds on the lowest terms, however small.

        With a `stride`, each goes on by so many degrees along the axis in which it has the most.
        """
        self._limit_degrees(sizes.cpu().numpy(), widely)
        squares = sizes.square().cpu().numpy() * self.outer
        order = np.argsort(-squares)
        chosen = order[: 1 + np.searchsorted(np.cumsum(squares[order]), BULK * squares.sum())]
        if widely:
            degrees = self.indices.sum(1)
            chosen = np.union1d(
                chosen, np.flatnonzero(self.outer & (degrees == degrees[self.outer].min(initial=len(self))))
            )
        bases = self.indices[chosen]
        far = np.minimum(bases + stride * np.eye(len(self.axes), dtype=int)[bases.argmax(1)], self._highest)
        return self.lacking([*map(tuple, far.tolist()), *(n for index in bases.tolist() for n in self._ahead(index))])

    def _limit_degrees(self, sizes: Array, widely: bool) -> None:
        """An axis whose highest terms all vanish gets no more of them, as where a parameter scales a source."""
        highest = [TERMS - 1] * len(self.axes)
        for j, degrees in enumerate(() if widely else self.indices.T):
            top = sizes[degrees == degrees.max()]
            if degrees.max() > 1 and len(top) > 1 and top.max() < VANISHED * sizes[degrees == degrees.max() - 1].max():
                highest[j] = int(degrees.max()) - 1
        if highest != self._highest:
            self._highest = highest
            self._mark_outer(np.arange(len(self)))

    def series(self, surpluses: Tensor) -> Tensor:
        """The coefficients of the orthonormal polynomials with the same indices. The first is the mean."""
        count = len(surpluses)
        matrix = self._matrix("series", *self._pairs(range(count))[::-1], 0, (count, count))
        return (matrix @ surpluses.reshape(count, -1)).view(surpluses.shape)

    def newton(self, z: Tensor) -> Tensor:
        """Each term's polynomial at each point."""
        product = z.new_ones(len(z), len(self))
        for axis, column, degrees in zip(self.axes, z.T, self.indices.T, strict=True):
            terms = degrees.max() + 1
            units = axis.measure.polynomials(column, terms) @ z.new_tensor(axis.nodes.series[:terms, :terms])
            product *= units[:, degrees]
        return product

    def _matrix(self, table: str, rows: Array, columns: Array, first: int, shape: tuple[int, int]) -> Tensor:
        """Some entries of the product over the axes of one of the nodes' tables, from the `first` row on."""
        entries = np.ones(len(rows))
        for axis, degrees in zip(self.axes, self.indices.T, strict=True):
            entries *= getattr(axis.nodes, table)[degrees[rows], degrees[columns]]
        places = torch.as_tensor(np.stack([rows - first, columns]), device=self.like.device)
        return torch.sparse_coo_tensor(places, self.like.new_tensor(entries), shape, check_invariants=False)


class Products:
    """The orthonormal polynomials of some indices, as products of two halves, of which there are far fewer."""

    def __init__(self, axes: Sequence[Axis], indices: Array) -> None:
        self.axes, self.terms = axes, (indices.max(0) + 1).tolist()
        groups = np.array_split(np.arange(len(axes)), 2)
        found = [np.unique(indices[:, group], axis=0, return_inverse=True) for group in groups]
        self.halves = [(group.tolist(), degrees) for group, (degrees, _) in zip(groups, found, strict=True)]
        self.pairs = tuple(torch.as_tensor(which.ravel()) for _, which in found)

    def at(self, values: Tensor, orders: Sequence[int] | None = None) -> Tensor:
        """A derivative by the parameters, as points by terms. Parameters that the points lack are left out."""
        first, second = self._halves(values, orders)
        return (first[self.pairs[0]] * second[self.pairs[1]]).T

    def sum(self, values: Tensor, series: Tensor, orders: Sequence[int] | None = None) -> Tensor:
        """One series at many points."""
        table = series.new_zeros([len(degrees) for _, degrees in self.halves]).index_put(self.pairs, series)
        halves = (self._halves(part, orders) for part in values.split(POINTS_AT_ONCE))
        return torch.cat([(first * (table @ second)).sum(0) for first, second in halves])

    def _halves(self, values: Tensor, orders: Sequence[int] | None) -> list[Tensor]:
        found = []
        for axes, degrees in self.halves:
            found.append(values.new_ones(len(degrees), values.shape[0]))
            for j, column in zip(axes, degrees.T.tolist(), strict=True):
                if j < values.shape[1]:
                    units = self.axes[j].units(values[:, j], self.terms[j], orders[j] if orders else 0)
                    found[-1] = found[-1] * units.T.contiguous()[column]
        return found


def fresh_points(axes: Sequence[Axis], count: int, seed: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Points to check an interpolant at, and their weights. They crowd the ends and the tails, where it is worst."""
    levels = torch.quasirandom.SobolEngine(len(axes), scramble=True, seed=seed).draw(count, dtype=torch.float64)
    columns, weights = [], like.new_ones(count)
    widening = 1 + 1 / max(sum(axis.normal for axis in axes), 1) ** 0.5  # more would leave few points with any weight
    for axis, level in zip(axes, levels.to(like).T, strict=True):
        if axis.normal:
            lo, hi = axis.measure.below(like.new_tensor([axis.lo, axis.hi]) / widening)
            columns.append(widening * torch.special.ndtri(lo + (hi - lo) * level))
            weights *= axis.measure.density(columns[-1]) / axis.measure.density(columns[-1] / widening)
        else:
            columns.append((torch.pi * level).cos())
    return torch.stack(columns, 1), weights / weights.sum()
