"""Solved members that share their tiles, and a network that gives each one's values at its own parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symnn.program import Extreme, Jet, Kernel, LineIntegral, Located, Probe, Report, SpaceIntegral
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.network import VALUES_AT_ONCE
from symnn.runtime.integrals import Place
from symnn.runtime.points import Extent
from symnn.runtime.reading.estimates import CHANGE_MARGIN, EPSILON, Estimate
from symnn.runtime.reading.evaluation import Errors
from symnn.runtime.reading.jets import Jets, Wanted
from symnn.runtime.reading.reader import Reader


@dataclass(frozen=True)
class Stack:
    """Every tensor has a row for each member."""

    space: FunctionSpace
    rows: Tensor  # its place among the members that were asked for
    values: Tensor  # of the parameters
    weights: Tensor
    rough: Tensor  # the weights of a less accurate solution
    estimates: Tensor

    def take(self, keep: Tensor) -> Stack:
        return Stack(self.space, *(column[keep] for column in [*vars(self).values()][1:]))


def with_parameters(extent: Extent, space: FunctionSpace) -> tuple[Tensor, Tensor, int]:
    """A member's tiles as boxes of the family."""
    lo, hi = (end.repeat(len(space.mesh.lo), 1) for end in (extent.lo, extent.hi))
    lo[:, : space.dim], hi[:, : space.dim] = extent.tensor(space.mesh.lo), extent.tensor(space.mesh.hi)
    return lo, hi, space.degree + 2


class StackNetwork:
    """Members on a line. It has values only at their own parameters, which must differ."""

    def __init__(self, extent: Extent, stack: Stack, weights: Tensor) -> None:
        self.extent, self.space, self.weights = extent, stack.space, weights
        self.keys, self.order = row_keys(stack.values).sort()
        self._series: dict[tuple[int, int], Tensor] = {}

    def locate(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The member and the tile of each point."""
        given = points.detach()
        members = self.order[torch.searchsorted(self.keys, row_keys(given[:, 1:])).clamp(max=len(self.keys) - 1)]
        return members, torch.bucketize(given[:, 0].contiguous(), self.space.lo[1:, 0].contiguous(), right=True)

    def series(self, unknown: int, order: int) -> Tensor:
        """A derivative's Legendre series, as members by tiles by terms."""
        if (unknown, order) not in self._series:
            own = self.weights[..., self.space.columns[unknown]]
            self._series[unknown, order] = own @ self.space.line.derivative(order).T / self.space.half**order
        return self._series[unknown, order]

    def jets(self, points: Tensor, wanted: Sequence[Wanted]) -> Tensor:
        space, parts = self.space, []
        for part in points.split(VALUES_AT_ONCE // (space.degree + 1)):
            members, tiles = self.locate(part)
            units = space.line((part[:, 0] - space.lo[tiles, 0]) / space.half[tiles, 0] - 1)
            parts.append(torch.stack([(self.series(u, k[0])[members, tiles] * units).sum(1) for u, k in wanted]))
        return torch.cat(parts, 1)

    def largest(self, points: Tensor, wanted: Sequence[Wanted]) -> Tensor:
        """A bound on each jet over the tile of each point."""
        members, tiles = self.locate(points)
        return torch.stack([(self.series(u, k[0]).abs() @ self.space.line.ends[0])[members, tiles] for u, k in wanted])

    def boxes(self) -> tuple[Tensor, Tensor, int]:
        return with_parameters(self.extent, self.space)

    def arrays(self) -> dict[str, Tensor]:
        return {"weights": self.weights}


def is_readable(kernel: Kernel) -> bool:
    """Whether it reads nothing but the member itself, as a derivative by a parameter would."""

    def allowed(probe: Probe) -> bool:
        match probe:
            case Jet(_, orders, at):
                return not any(orders[1:]) and dict(at).keys() <= {0}
            case SpaceIntegral(parts):
                return all(is_readable(integrand) for integrand, _ in parts)
            case Located():
                return False
            case LineIntegral(inner, _, _) | Extreme(inner, _):
                return is_readable(inner)
        return False

    return all(map(allowed, kernel.probes))


def row_keys(values: Tensor) -> Tensor:
    """A 64-bit hash of each row's digits."""
    keys = torch.zeros(len(values), dtype=torch.int64, device=values.device)
    for column in (values + 0.0).contiguous().view(torch.int64).T:  # the sum makes one of 0.0 and -0.0
        keys = (keys ^ column) * 0x2545F4914F6CDD1D
        keys = keys ^ (keys >> 29 & 2**35 - 1)
    return keys


class _Jets(Jets):
    """Points nearby in the family are no members, so a jet's error is bounded over its own tile instead."""

    def __init__(self, extent: Extent, stack: Stack) -> None:
        self.shares = stack.estimates  # of a jet on its tile, which both solves may have in common
        self.own, self.change = (StackNetwork(extent, stack, w) for w in (stack.weights, stack.weights - stack.rough))
        super().__init__(extent, self.own, StackNetwork(extent, stack, stack.rough), 0.0)

    def estimates(self, points: Tensor, wanted: Sequence[Wanted], nearby: bool) -> list[Estimate]:
        values, largest = self.network.jets(points, wanted), self.own.largest(points, wanted)
        errors = CHANGE_MARGIN * self.change.largest(points, wanted) + self.shares[self.own.locate(points)[0]] * largest
        slopes = self.own.largest(points, [(unknown, (orders[0] + 1,)) for unknown, orders in wanted])
        errors = errors + EPSILON * points[:, 0].detach().abs() * slopes  # the place itself is rounded
        sizes = torch.where(values.abs() > errors, values.abs(), largest)
        return [Estimate.of(*each) for each in zip(values, errors, sizes, strict=True)]


class StackReader(Reader):
    stack: Stack

    def __init__(self, extent: Extent, stack: Stack) -> None:
        super().__init__(extent, StackNetwork(extent, stack, stack.weights))
        vars(self)["stack"] = stack

    @cached_property
    def jets(self) -> Jets:
        return _Jets(self.extent, self.stack)

    def number(self, report: Report) -> Estimate:
        """A report for each member. Its error is NaN where it has no value, unless a level is plainly not crossed."""
        columns = dict(enumerate(self.stack.values.T, 1)) | dict(report.fixed)
        points = self.extent.place(columns, len(self.stack.rows))
        if report.crossing is None:
            found = self.evaluation(report).read(report.kernel, Errors.NEARBY, Place(points))
            plain = torch.zeros_like(found.unbounded)
        else:
            found, touch = self.crossing(report, points)
            plain = found.value.isnan() & touch.isnan()
        error = found.error.maximum(self.stack.estimates * found.value.abs())
        error = torch.where(found.value.isfinite() & ~found.unbounded, error, torch.nan)
        return replace(found, error=torch.where(plain, 0.0, error))
