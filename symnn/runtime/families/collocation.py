"""Trains many members of a family of ODEs at once, on the same tiles.

An unknown of order m has for its weights its first m derivatives at the start, and its m-th at q Gauss points of each
tile, so it is smooth by construction. The loss is the squared residual at those points and in the conditions. There
are as many rows as weights, so Gauss-Newton is Newton's method, with one small dense matrix for each member. See
Ascher, Christiansen and Russell, Math. Comp. 33 (1979), 659-679.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from numpy.polynomial.legendre import legint, legvander
from torch import Tensor

from symnn.program import Kernel, Program
from symnn.runtime.quadrature import Array, gauss

MOST_STEPS = 12  # a member that needs more is left to the solver that can search
SETTLED = 1e-14  # of the weights: the next step would be round-off
NOISY = 1e-10  # a step this small that no longer shrinks is round-off too
STALE = 1e-2  # a longer step changes the Jacobian enough to pay for a new factor
TINY = 1e-300


class Layout:
    """One unknown on tiles of [0, 1]. `series[k]` takes its weights to the Legendre series of its k-th derivative."""

    def __init__(self, edges: tuple[float, ...], count: int, order: int) -> None:
        self.edges, self.order, halves = np.array(edges), order, np.diff(edges) / 2
        nodes, weights = gauss(count)
        self.points = (self.edges[:-1, None] + halves[:, None] * (nodes[:, 0] + 1)).ravel()
        top = (legvander(nodes[:, 0], count - 1) * (2 * np.arange(count) + 1)).T * weights
        series = np.kron(np.eye(len(halves)), top).reshape(len(halves), count, -1)
        self.series = [np.pad(series, ((0, 0), (0, 0), (order, 0)))]
        for below in reversed(range(order)):
            series = legint(self.series[0], lbnd=-1, axis=1) * halves[:, None, None]
            rises = series.sum(1)
            series[:, 0] += np.cumsum(rises, 0) - rises + np.eye(series.shape[2])[below]
            self.series.insert(0, series)
        self.inside = [self.at(k, self.points) for k in range(order + 1)]
        self.last = np.stack([series[-1].sum(0) for series in self.series])  # every derivative at the end

    def at(self, order: int, places: Array) -> Array:
        cells = np.searchsorted(self.edges[1:-1], places, "right")
        local = 2 * (places - self.edges[cells]) / np.diff(self.edges)[cells] - 1
        return np.einsum("pk,pkc->pc", legvander(local, self.series[order].shape[1] - 1), self.series[order][cells])


layout = lru_cache(maxsize=64)(Layout)


@dataclass(frozen=True)
class Rows:
    """A kernel at some points, with the matrix from an unknown's weights to each of its jets there."""

    kernel: Kernel
    places: Tensor
    jets: list[tuple[int, int, Tensor]]  # unknown, order, matrix


@dataclass
class Fit:
    weights: Tensor  # members by columns
    settled: Tensor  # whether Newton's method contracted all the way
    factor: tuple[Tensor, Tensor]  # of a Jacobian near the solution, whose rows have the size 1
    scales: Tensor  # what its rows were divided by

    def response(self, rows: Tensor) -> Tensor:
        return torch.linalg.lu_solve(*self.factor, rows[..., None])[..., 0]


class Collocation:
    """The equations from `start` over `length`. With a `state`, that takes the place of the conditions."""

    def __init__(
        self, program: Program, values: Tensor, start: float, length: float, edges: Sequence[float], count: int
    ) -> None:
        self.program, self.values, self.start, self.length = program, values, start, length
        self.layouts = [layout(tuple(edges), count, unknown.orders[0]) for unknown in program.unknowns]
        ends = [0, *accumulate(own.order + len(own.points) for own in self.layouts)]
        self.columns, self.width = [slice(*pair) for pair in pairwise(ends)], ends[-1]
        self.first = [ends[u] + k for u, own in enumerate(self.layouts) for k in range(own.order)]  # the state
        self.orders = values.new_tensor([k for own in self.layouts for k in range(own.order)])
        self.equations = [self._rows(term.kernel, None) for term in program.terms if term.kind == "equation"]
        self.state: Tensor | None = None

    @property
    def conditions(self) -> list[Rows]:
        terms = [term for term in self.program.terms if term.kind == "condition" and self.state is None]
        return [self._rows(term.kernel, dict(term.where.fixed).get(0, self.start)) for term in terms]

    def _rows(self, kernel: Kernel, place: float | None) -> Rows:
        jets, probes = [], list[Any](kernel.probes)
        for jet in probes:
            own, order, at = self.layouts[jet.unknown], jet.orders[0], dict(jet.at).get(0, place)
            matrix = own.inside[order] if at is None else own.at(order, np.array([(at - self.start) / self.length]))
            jets.append((jet.unknown, order, self.values.new_tensor(matrix / self.length**order)))
        places = self.start + self.length * self.layouts[0].points if place is None else [place]
        return Rows(kernel, self.values.new_tensor(places), jets)

    def call(self, rows: Rows, weights: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The residuals and their slopes, as members by points."""
        jets = [weights[:, self.columns[unknown]] @ matrix.T for unknown, _, matrix in rows.jets]
        value, slopes = rows.kernel.call(rows.places, *self.values.T[..., None], *jets)
        whole = [weights.new_tensor(each) if not isinstance(each, Tensor) else each for each in (value, *slopes)]
        residuals, *rest = (each.expand(len(weights), len(rows.places)) for each in whole)
        return residuals, rest

    def sizes(self, weights: Tensor) -> Tensor:
        """Members by unknowns."""
        return torch.stack([weights[:, columns].abs().amax(1) for columns in self.columns], 1)

    def linearised(self, parts: list[Rows], weights: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The residuals, the Jacobian with its rows scaled, and the scales."""
        called, row, scales = [self.call(rows, weights) for rows in parts], 0, []
        jacobian = weights.new_zeros(len(weights), sum(len(rows.places) for rows in parts), self.width)
        for rows, (_, slopes) in zip(parts, called, strict=True):
            pairs = list(zip(rows.jets, slopes, strict=True))
            terms = torch.stack([slope.abs() * sizes[:, u, None] / self.length**k for (u, k, _), slope in pairs])
            scales.append(terms.sum(0).clamp(min=TINY))
            for (unknown, _, matrix), slope in pairs:
                block = jacobian[:, row : row + len(rows.places), self.columns[unknown]]
                block.addcmul_((slope / scales[-1])[..., None], matrix)
            row += len(rows.places)
        return torch.cat([value for value, _ in called], 1), jacobian, torch.cat(scales, 1)

    def fit(self, weights: Tensor, least: Tensor | float = 0.0) -> Fit:
        """Newton's method with full steps. An unknown's size counts as `least` if it is less."""
        parts = [*self.equations, *self.conditions]
        linear, fresh = all(rows.kernel.linear for rows in parts), True
        alive, step = torch.ones(len(weights), dtype=torch.bool, device=weights.device), None
        for _ in range(MOST_STEPS):
            if fresh:
                sizes = self.sizes(weights).clamp(min=least)
                sizes = torch.where(sizes > 0, sizes, 1.0)
                residuals, jacobian, scales = self.linearised(parts, weights, sizes)
                if self.state is not None:
                    held = sizes[:, [u for u, own in enumerate(self.layouts) for _ in range(own.order)]]
                    rows = torch.eye(self.width, device=held.device, dtype=held.dtype)[self.first] / held[..., None]
                    jacobian, scales = torch.cat([jacobian, rows], 1), torch.cat([scales, held], 1)
                factor = torch.linalg.lu_factor_ex(jacobian)[:2]
            else:
                residuals = torch.cat([self.call(rows, weights)[0] for rows in parts], 1)
            if self.state is not None:
                residuals = torch.cat([residuals, weights[:, self.first] - self.state], 1)
            fit = Fit(weights, alive, factor, scales)
            before, step = step, fit.response(-residuals / scales)
            weights = weights + step
            sizes = self.sizes(weights).clamp(min=least).clamp(min=TINY)
            size = (self.sizes(step) / sizes).amax(1)
            rate = torch.ones_like(size) if before is None else size / (self.sizes(before) / sizes).amax(1)
            done = (size * rate.nan_to_num(0).clamp(max=1) < SETTLED) | ((size < NOISY) & (rate > 0.5))
            alive = alive & size.isfinite() & (done | (rate < 1) | (before is None))
            if (done | ~alive).all():
                break
            fresh = not linear and bool(((size > STALE) | ((rate > STALE) & (before is not None)))[alive & ~done].any())
        return Fit(weights, alive & done, factor, scales)

    def series(self, weights: Tensor) -> Tensor:
        """The orthonormal Legendre series: members by tiles by unknowns by terms."""
        terms, parts = max(own.series[0].shape[1] for own in self.layouts), []
        for own, columns in zip(self.layouts, self.columns, strict=True):
            matrix = np.pad(own.series[0], ((0, 0), (0, terms - own.series[0].shape[1]), (0, 0)))
            matrix = matrix / np.sqrt(2 * np.arange(terms) + 1)[:, None]
            parts.append(torch.einsum("tkc,mc->mtk", weights.new_tensor(matrix), weights[:, columns]))
        return torch.stack(parts, 2)

    def taken(self, other: Collocation, weights: Tensor) -> Tensor:
        """The weights of the same function as another's, on the same range."""
        parts = []
        for own, old, columns in zip(self.layouts, other.layouts, other.columns, strict=True):
            matrix = weights.new_tensor(old.at(old.order, own.points))
            parts += [weights[:, columns][:, : own.order], weights[:, columns] @ matrix.T]
        return torch.cat(parts, 1)
