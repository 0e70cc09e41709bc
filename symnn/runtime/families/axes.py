"""A parameter's probability measure, its orthonormal polynomials, and nested nodes for interpolation.

The nodes are weighted Leja points: each maximises sqrt(density) times its distances from the earlier ones. See Narayan
and Jakeman, SIAM J. Sci. Comput. 36 (2014), A2952-A2983.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from symnn.program import NORMAL_REACH, Coordinate
from symnn.runtime.quadrature import Array, gauss

TERMS = 64  # along one axis
FIRST_NODE = 0.0731  # off the centre, where symmetry could make a surplus vanish and hide those after it


@dataclass(frozen=True)
class Measure:
    """On a standard variable z: uniform on [-1, 1], or a normal one that is cut off at `NORMAL_REACH`."""

    normal: bool
    reach: float
    steps: Array  # of the recurrence  z p_n = steps[n + 1] p_{n+1} + steps[n] p_{n-1}
    places: Array  # a rule that is exact for products of two polynomials
    weights: Array
    table: Array  # the polynomials at those places

    def density(self, z: Tensor) -> Tensor:
        return (-(z**2) / 2).exp() / math.sqrt(2 * math.pi) if self.normal else torch.full_like(z, 0.5)

    def below(self, z: Tensor) -> Tensor:
        """The probability of less than z."""
        return torch.special.erfc(-z / math.sqrt(2)) / 2 if self.normal else (z + 1) / 2

    def at_level(self, levels: Tensor) -> Tensor:
        return torch.special.ndtri(levels).clamp(-self.reach, self.reach) if self.normal else 2 * levels - 1

    def polynomials(self, z: Tensor, terms: int) -> Tensor:
        """Along a new last axis."""
        columns, steps = [torch.zeros_like(z), torch.ones_like(z)], self.steps.tolist()
        for n in range(terms - 1):
            columns.append((z * columns[-1] - steps[n] * columns[-2]) / steps[n + 1])
        return torch.stack(columns[1:], -1)

    def derivative(self, terms: int) -> Array:
        """Each column holds the series of a polynomial's derivative."""
        times_z = np.diag(self.steps[1:terms], 1) + np.diag(self.steps[1:terms], -1)
        slopes = [np.zeros(terms), np.zeros(terms)]
        for n in range(terms - 1):
            slopes.append((np.eye(terms)[n] + times_z @ slopes[-1] - self.steps[n] * slopes[-2]) / self.steps[n + 1])
        return np.stack(slopes[1:], 1)

    def rule(self, order: int) -> tuple[Array, Array]:
        """Gauss's for this measure, by Golub and Welsch's method."""
        nodes, vectors = np.linalg.eigh(np.diag(self.steps[1:order], -1))
        return nodes, vectors[0] ** 2


@cache
def measure(normal: bool) -> Measure:
    """By Stieltjes's procedure, on Gauss rules in 16 panels."""
    reach, (nodes, weights) = NORMAL_REACH if normal else 1.0, gauss(TERMS)
    places = reach * ((np.arange(16)[:, None] + (nodes[:, 0] + 1) / 2) / 8 - 1).ravel()
    weights = np.tile(weights, 16) * (np.exp(-(places**2) / 2) if normal else 1)
    weights, steps, columns = weights / weights.sum(), [0.0], [0 * places, 1 + 0 * places]
    for _ in range(2 * TERMS):
        column = places * columns[-1] - steps[-1] * columns[-2]
        steps.append(math.sqrt(weights @ column**2))
        columns.append(column / steps[-1])
    return Measure(normal, reach, np.array(steps), places, weights, np.stack(columns[1 : TERMS + 1], 1))


@dataclass(frozen=True)
class Nodes:
    """Newton's polynomials h_k, each 1 at its own node and 0 at the earlier ones."""

    places: Array
    values: Array  # nodes by polynomials
    series: Array  # orthonormal polynomials by Newton's
    norms: Array


@cache
def nodes(normal: bool, lo: float, hi: float) -> Nodes:
    own, candidates = measure(normal), measure(normal).reach * np.cos(np.linspace(0, np.pi, 2001))
    candidates = candidates[(lo <= candidates) & (candidates <= hi)]
    places, merit = [FIRST_NODE], np.exp(-(candidates**2) / 4) if normal else np.ones_like(candidates)
    while len(places) < TERMS:
        merit = merit * abs(candidates - places[-1])
        places.append(candidates[merit.argmax()])
    at = np.concatenate([places, own.places])
    table = np.cumprod(np.column_stack([1 + 0 * at, at[:, None] - places[:-1]]), 1)
    table = table / table.diagonal()
    series = np.triu((own.table.T * own.weights) @ table[TERMS:])
    return Nodes(np.array(places), table[:TERMS], series, np.linalg.norm(series, axis=0))


@dataclass(frozen=True)
class Axis:
    """A parameter, or its logarithm, is `centre + scale*z`. Nodes keep to z from `lo` to `hi`."""

    centre: float
    scale: float
    logarithmic: bool
    normal: bool
    lo: float
    hi: float

    @classmethod
    def of(cls, coordinate: Coordinate, logarithmic: bool = False) -> Axis:
        """A range that is not random may be `logarithmic`."""
        kind, first, second = coordinate.distribution or ("uniform", coordinate.lo, coordinate.hi)
        if kind != "uniform":
            return cls(first, second, kind == "lognormal", True, -NORMAL_REACH, NORMAL_REACH)
        lo, hi = (math.log(first), math.log(second)) if logarithmic else (first, second)
        return cls((lo + hi) / 2, (hi - lo) / 2, logarithmic, False, -1.0, 1.0)

    @property
    def measure(self) -> Measure:
        return measure(self.normal)

    @property
    def nodes(self) -> Nodes:
        return nodes(self.normal, self.lo, self.hi)

    def value(self, z: Tensor) -> Tensor:
        return (self.centre + self.scale * z).exp() if self.logarithmic else self.centre + self.scale * z

    def standard(self, values: Tensor) -> Tensor:
        return ((values.log() if self.logarithmic else values) - self.centre) / self.scale

    def units(self, values: Tensor, terms: int, order: int = 0) -> Tensor:
        """A derivative of each polynomial by the parameter itself."""
        found = self.measure.polynomials(self.standard(values), terms)
        for done in range(order):
            slope = self.measure.derivative(terms) / self.scale - done * self.logarithmic * np.eye(terms)
            found = found @ found.new_tensor(slope)
        return found / values[..., None] ** order if order and self.logarithmic else found
