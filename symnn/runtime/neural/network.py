"""The torch module: for each unknown, a sum of blocks, with all weights in one vector."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from symnn.program import MODULE, Program
from symnn.runtime.neural import blocks
from symnn.runtime.neural.blocks import Block, Column, Orders, Pass
from symnn.runtime.neural.supplied import Supplied
from symnn.runtime.quadrature import grid_boxes

Design = Sequence[tuple[str, tuple[int, ...]]]
NUMBER: Design = (("legendre", (1,)),)
CHUNK = 1 << 19  # numbers in one intermediate table: small enough to stay in cache
ORDER = 12
STATE = "module."  # begins the names of a module's tensors among the saved arrays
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
        # A module's columns share its weights, and each is the first part of its unknown.
        self.module: Supplied | None = program.module if MODULE[0] in self.design else None
        columns, own = self._columns(lo, hi), [each for each in self.design if each not in MODULE]
        built = [
            (index, blocks.build(kind, widths, lo[list(unknown.axes)], hi[list(unknown.axes)]))
            for index, unknown in enumerate(program.unknowns)
            for kind, widths in (own if unknown.axes else NUMBER if own or index not in columns else ())
        ]
        shared = (self.module.outer, self.module.size - self.module.outer) if self.module else (0, 0)
        self.outer = shared[0] + sum(block.outer for _, block in built)
        outer, inner = shared[0], self.outer + shared[1]
        self.parts = [Part(index, each, slice(0, outer), slice(self.outer, inner)) for index, each in columns.items()]
        for index, block in built:
            self.parts.append(Part(index, block, slice(outer, outer + block.outer), slice(inner, inner + block.inner)))
            outer, inner = outer + block.outer, inner + block.inner
        self.size, self.fields = inner, sum(bool(unknown.axes) for unknown in program.unknowns)
        self.weights = torch.nn.Parameter(centre.new_zeros(inner), requires_grad=False)

    def _columns(self, lo: Tensor, hi: Tensor) -> dict[int, Column]:
        """By unknown. A coordinate that an unknown lacks is held at the middle of its range."""
        if self.module is None:
            return {}
        unknowns, found = self.program.unknowns, dict[int, Column]()
        for index, unknown in enumerate(unknowns):
            if unknown.axes or self.module.outputs == len(unknowns):
                axes, held = list(unknown.axes), (lo + hi) / 2 * self.radius
                held[axes] = 0
                scale = partial(lambda index: self.scales[index], index)
                found[index] = Column(
                    self.module, len(found), lo[axes], hi[axes], self.radius.diag()[axes], held, scale
                )
        return found

    @classmethod
    def create(cls, program: Program, design: Design, device: torch.device, rescale: bool) -> NamedNetwork:
        """With `rescale`, inputs are mapped to [-1, 1], or only divided where they are raised to powers."""
        ranges = [(each.lo, each.hi) for each in program.coordinates]
        lo, hi = torch.tensor(ranges, dtype=torch.float64, device=device).T
        if not rescale:
            return cls(program, design, torch.zeros_like(lo), torch.ones_like(lo))
        if design == MODULE:  # by a power of two, so that the module's own points come back exactly
            return cls(program, design, torch.zeros_like(lo), 2 ** ((hi - lo) / 2).log2().round())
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
        """Random inner weights and zero outer ones. A module starts from the weights that it came with."""
        if self.module:
            return self.with_module(self.centre.new_zeros(self.size), self.module.initial)
        inner = [part.block.draw(random, spread) for part in self.parts]
        return torch.cat([self.centre.new_zeros(self.outer), *inner])

    def module_places(self) -> dict[str, slice]:
        """Where each of the module's parameters lies among the weights."""
        assert self.module
        places, start = {}, 0
        for number, (name, shape) in enumerate(self.module.shapes.items()):
            start = self.outer if number == self.module.outer_tensors else start
            places[name], start = slice(start, start + shape.numel()), start + shape.numel()
        return places

    def with_module(self, weights: Tensor, own: Tensor) -> Tensor:
        """These weights, with the module's own put in their places."""
        weights, part = weights.clone(), self.parts[0]
        weights[part.outer], weights[part.inner] = own[: part.outer.stop], own[part.outer.stop :]
        return weights

    def module_state(self) -> dict[str, Tensor]:
        assert self.module
        return self.module.state(torch.cat([self.weights[self.parts[0].outer], self.weights[self.parts[0].inner]]))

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
        if self.module:  # by name, so that they can be read without symnn; only the unknown numbers remain
            numbers |= {STATE + name: value for name, value in self.module_state().items()}
            numbers["weights"] = self.weights.data[self.module.outer : self.outer]
        return {"design": design} | numbers


def restore(program: Program, arrays: Mapping[str, Tensor]) -> NamedNetwork:
    """The network whose `arrays()` these are."""
    design = json.loads(bytes(arrays["design"].tolist()))
    if program.module:
        state = {name.removeprefix(STATE): value for name, value in arrays.items() if name.startswith(STATE)}
        program = replace(
            program, module=Supplied(program.module.copy, program.module.points.to(arrays["centre"]), state)
        )
    network = NamedNetwork(program, design, arrays["centre"], arrays["radius"])
    network.scales = arrays["scales"]
    if network.module:
        network.weights.copy_(network.with_module(network.weights.data, network.module.initial))
        network.weights[network.module.outer : network.outer] = arrays["weights"]
    else:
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
