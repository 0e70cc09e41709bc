"""The torch module: for each unknown, a sum of blocks, with all weights in one vector."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symnn.program import Program
from symnn.runtime.neural import blocks
from symnn.runtime.neural.blocks import Block, Orders, Pass
from symnn.runtime.quadrature import grid_boxes

Design = Sequence[tuple[str, tuple[int, ...]]]
NUMBER: Design = (("legendre", (1,)),)
CHUNK = 1 << 19  # numbers in one intermediate table: small enough to stay in cache
ORDER = 12
PANELS = {1: 32, 2: 6, 3: 2}  # boxes along each axis for integrals, by number of coordinates


@dataclass(frozen=True)
class Part:
    """A block, and where its weights lie."""

    unknown: int
    block: Block
    outer: slice
    inner: slice


class NamedNetwork(torch.nn.Module):
    """Output i is `scales[i]` times a sum of blocks of `(x - centre) / radius`. All outer weights come first."""

    def __init__(self, program: Program, design: Design, centre: Tensor, radius: Tensor) -> None:
        super().__init__()
        self.program, self.design = program, tuple((kind, tuple(widths)) for kind, widths in design)
        self.centre, self.radius, self.scales = centre, radius, centre.new_ones(len(program.unknowns))
        lo, hi = (centre.new_tensor([(each.lo, each.hi) for each in program.coordinates]).T - centre) / radius
        built = [
            (index, blocks.build(kind, widths, lo[list(unknown.axes)], hi[list(unknown.axes)]))
            for index, unknown in enumerate(program.unknowns)
            for kind, widths in (self.design if unknown.axes else NUMBER)
        ]
        self.outer = sum(block.outer for _, block in built)
        self.parts: list[Part] = []
        outer, inner = 0, self.outer
        for index, block in built:
            self.parts.append(Part(index, block, slice(outer, outer + block.outer), slice(inner, inner + block.inner)))
            outer, inner = outer + block.outer, inner + block.inner
        self.size, self.fields = inner, sum(bool(unknown.axes) for unknown in program.unknowns)
        self.weights = torch.nn.Parameter(centre.new_zeros(inner), requires_grad=False)

    @classmethod
    def create(cls, program: Program, design: Design, device: torch.device, rescale: bool) -> NamedNetwork:
        """With `rescale`, inputs are mapped to [-1, 1], or only divided where they are raised to powers."""
        ranges = [(each.lo, each.hi) for each in program.coordinates]
        lo, hi = torch.tensor(ranges, dtype=torch.float64, device=device).T
        if not rescale:
            return cls(program, design, torch.zeros_like(lo), torch.ones_like(lo))
        if any(kind == "muntz" for kind, _ in design):
            return cls(program, design, torch.zeros_like(lo), torch.maximum(lo.abs(), hi.abs()))
        return cls(program, design, (lo + hi) / 2, (hi - lo) / 2)

    def redesigned(self, design: Design) -> NamedNetwork:
        """Another network in the same units, with zero weights."""
        other = NamedNetwork(self.program, design, self.centre, self.radius)
        other.scales = self.scales
        return other

    def holding(self, weights: Tensor) -> NamedNetwork:
        other = self.redesigned(self.design)
        other.scales = self.scales.clone()
        other.weights.copy_(weights)
        return other

    def draw(self, random: np.random.Generator, spread: float) -> Tensor:
        """Random inner weights and zero outer ones."""
        inner = [part.block.draw(random, spread) for part in self.parts]
        return torch.cat([self.centre.new_zeros(self.outer), *inner])

    def parts_of(self, unknown: int) -> list[Part]:
        return [part for part in self.parts if part.unknown == unknown]

    def has(self, kind: type[Block]) -> bool:
        return any(isinstance(part.block, kind) for part in self.parts)

    def forward(self, points: Tensor) -> Tensor:
        value = [(0,) * len(self.centre)]
        sites = [Site(self, unknown, points, value) for unknown in range(len(self.scales))]
        return torch.cat([site(self.weights).values for site in sites]).T

    def jets(self, points: Tensor, wanted: Sequence[tuple[int, Orders]]) -> Tensor:
        result = points.new_zeros(len(wanted), len(points))
        chunk = max(256, CHUNK // max(part.block.breadth for part in self.parts))
        for unknown in {unknown for unknown, _ in wanted}:
            rows = [row for row, (owner, _) in enumerate(wanted) if owner == unknown]
            for start in range(0, len(points), chunk):
                site = Site(self, unknown, points[start : start + chunk], [wanted[row][1] for row in rows])
                result[rows, start : start + chunk] = site(self.weights).values
        return result

    def lines(self) -> list[list[float]]:
        """Along each coordinate, its ends and the places where the data or a `hat` network have a kink."""
        lines = [{each.lo, each.hi, *each.breaks} for each in self.program.coordinates]
        for part in self.parts:
            if isinstance(part.block, blocks.Hat):
                (axis,) = self.program.unknowns[part.unknown].axes
                lines[axis].update(np.linspace(min(lines[axis]), max(lines[axis]), part.block.outer).tolist())
        return [sorted(line) for line in lines]

    def boxes(self) -> tuple[Tensor, Tensor, int]:
        dim = len(self.centre)
        lines = [np.union1d(line, np.linspace(line[0], line[-1], PANELS.get(dim, 1) + 1)) for line in self.lines()]
        lo, hi = (self.centre.new_tensor(corners) for corners in grid_boxes(lines))
        return lo, hi, ORDER

    def arrays(self) -> dict[str, Tensor]:
        design = torch.tensor(list(json.dumps(self.design).encode()), dtype=torch.uint8)
        numbers = {"weights": self.weights.data, "centre": self.centre, "radius": self.radius, "scales": self.scales}
        return {"design": design} | numbers


def restore(program: Program, arrays: Mapping[str, Tensor]) -> NamedNetwork:
    """The network whose `arrays()` these are."""
    design = json.loads(bytes(arrays["design"].tolist()))
    network = NamedNetwork(program, design, arrays["centre"], arrays["radius"])
    network.scales = arrays["scales"]
    network.weights.copy_(arrays["weights"])
    return network


class Site:
    """Some jets of one output at some points, as a function of the weights."""

    def __init__(
        self,
        network: NamedNetwork,
        unknown: int,
        points: Tensor,
        jets: Sequence[Orders],
        laplacian: Mapping[int, float] | None = None,
    ) -> None:
        self.unknown, self.points, self.jets, self.laplacian = unknown, points, tuple(jets), dict(laplacian or {})
        axes = list(network.program.unknowns[unknown].axes)
        own = [tuple(orders[axis] for axis in axes) for orders in jets]
        varies = points.new_tensor([sum(orders) == sum(kept) for orders, kept in zip(jets, own, strict=True)])
        self.per_unit = varies * (network.radius ** -points.new_tensor(jets)).prod(1)
        self.factors = (network.scales[unknown] * self.per_unit)[:, None]
        first = next(iter(self.laplacian), 0)
        summed = {
            row: share * float(self.per_unit[row] / self.per_unit[first]) for row, share in self.laplacian.items()
        }
        self.inputs = ((points - network.centre) / network.radius)[:, axes]
        self.parts, self.own = network.parts_of(unknown), own
        self.evaluators = [part.block.at(self.inputs, own, summed) for part in self.parts]

    def __call__(self, weights: Tensor) -> SitePass:
        pairs = zip(self.parts, self.evaluators, strict=True)
        return SitePass(self, [evaluate(weights[part.outer], weights[part.inner]) for part, evaluate in pairs])


class SitePass:
    def __init__(self, site: Site, passes: list[Pass]) -> None:
        self.site, self.passes = site, passes
        self.values = sum((each.values for each in passes[1:]), passes[0].values) * site.factors

    def _pairs(self) -> Iterator[tuple[Part, Pass]]:
        return zip(self.site.parts, self.passes, strict=True)

    def add_jacobian(self, slopes: Tensor, matrix: Tensor) -> None:
        """Adds the derivative of `(slopes * values).sum(0)` to a matrix with all columns, or only the outer ones."""
        slopes = slopes * self.site.factors
        for part, each in self._pairs():
            if part.inner.stop > matrix.shape[1]:
                matrix[:, part.outer].add_(each.features(slopes))
            else:
                outer, inner = each.jacobian(slopes)
                matrix[:, part.outer].add_(outer)
                start = part.inner.start
                for columns in inner:
                    matrix.narrow(1, start, columns.shape[1]).add_(columns)
                    start += columns.shape[1]

    def add_gradient(self, slopes: Tensor, vector: Tensor) -> None:
        slopes = slopes * self.site.factors
        for part, each in self._pairs():
            outer, inner = each.gradient(slopes)
            vector[part.outer].add_(outer)
            vector[part.inner].add_(inner)
