"""A solution as a torch module with no branch on its input, which `torch.export` can therefore take out of symnn."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from symnn.geometry.logic import holds
from symnn.program import Jet, Program
from symnn.runtime.integrals import Place
from symnn.runtime.named.network import NamedNetwork, Site
from symnn.runtime.points import SLACK, Extent
from symnn.runtime.result import Network
from symnn.runtime.tiles.network import TiledNetwork


class SolutionModule(nn.Module):
    """Maps points by `inputs` to points by `outputs`, in float64. It gives NaN outside the domain."""

    def __init__(self, extent: Extent, networks: Sequence[Network], outputs: Sequence[str]) -> None:
        super().__init__()
        self.program = extent.program
        self.inputs, self.outputs = [each.name for each in self.program.coordinates], list(outputs)
        self.modes = nn.ModuleList(
            _Tiles(each) if isinstance(each, TiledNetwork) else _Named(each) for each in networks
        )
        self.domain = None if extent.shape is None else _Regions([extent.shape], extent.size[: extent.space])
        self.lo, self.periodic = nn.Buffer(extent.lo), nn.Buffer(extent.periodic)
        self.hi = nn.Buffer(torch.minimum(extent.hi, networks[0].boxes()[1].amax(0)))

    def forward(self, points: Tensor) -> Tensor:
        points = points.double()
        given, size = points.detach(), self.hi - self.lo
        wrapped = torch.where(self.periodic, self.lo + (given - self.lo) % size, given)
        folded = wrapped.nan_to_num().clamp(self.lo, self.hi)
        inside = ((wrapped - folded).abs() <= SLACK * size).all(1)
        if self.domain is not None:
            inside = inside & self.domain(folded)[1]
        place = Place(folded + (points - given))
        columns = [column for mode in self.modes for column in _unknowns(self.program, mode, place)]
        return torch.where(inside[:, None], torch.stack(columns, 1), torch.nan)


def _unknowns(program: Program, network: nn.Module, place: Place) -> list[Tensor]:
    def read(jet: Any) -> Tensor:
        return network(place.moved(program, jet), jet.unknown, jet.orders)

    return [
        read(Jet(index, (0,) * len(program.coordinates)))
        if each.trial is None
        else each.trial.call(*place.arguments(), *map(read, each.trial.probes))[0]
        for index, each in enumerate(program.unknowns)
        if each.axes
    ]


class _Named(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network: NamedNetwork = network

    def forward(self, points: Tensor, unknown: int, orders: tuple[int, ...]) -> Tensor:
        return Site(self.network, unknown, points, [orders])(self.network.weights).values[0]


class _Tiles(nn.Module):
    """Finds each point's cell in a table over the grid of all the cells' edges."""

    def __init__(self, network: TiledNetwork) -> None:
        super().__init__()
        self.layout = layout = network.layout
        cells, domain = layout.tiling.cells, layout.domain
        edges = [np.unique([cells.lo[:, axis], cells.hi[:, axis]]) for axis in range(layout.dim)]
        table = np.full((max(1, len(domain.regions)), *(len(line) - 1 for line in edges)), -1, dtype=np.int32)
        for cell in range(len(cells)):
            ends = zip(edges, cells.lo[cell], cells.hi[cell], strict=True)
            table[(cells.region[cell], *(slice(*line.searchsorted([lo, hi])) for line, lo, hi in ends))] = cell
        for axis in range(1, table.ndim):  # a point on a cell's outer face falls in the empty entry beside it
            for shift in (1, -1):
                before = np.clip(np.arange(table.shape[axis]) - shift, 0, table.shape[axis] - 1)
                table = np.where(table < 0, table.take(before, axis), table)
        self.edges = [layout.tensor(line[1:-1]) for line in edges]
        self.table = nn.Buffer(layout.tensor(table.clip(0)))
        self.weights = nn.Buffer(network.weights.data)
        self.regions = _Regions(domain.regions, layout.tensor(domain.size[: domain.dim])) if len(table) > 1 else None

    def forward(self, points: Tensor, unknown: int, orders: tuple[int, ...]) -> Tensor:
        layout, given = self.layout, points.detach()
        index = [torch.bucketize(given[:, axis].contiguous(), line, right=True) for axis, line in enumerate(self.edges)]
        region = torch.zeros_like(index[0]) if self.regions is None else self.regions(given)[0]
        cells = self.table[(region, *index)].long()
        units = layout.line((points - layout.lo[cells]) / layout.half[cells] - 1)
        terms = self.weights[:, layout.columns[unknown]][cells]
        for axis, order in enumerate(orders):
            along = units[:, axis]
            if order:
                along = along @ torch.as_tensor(layout.line.derivative(order)) / layout.half[cells, axis, None] ** order
            terms = terms * along[:, layout.features[unknown].index[axis]]
        return terms.sum(1)


class _Regions(nn.Module):
    """Which of some shapes holds each point, and whether any does. A point on an outline is nudged off it."""

    def __init__(self, shapes: Sequence[Any], size: Tensor) -> None:
        super().__init__()
        self.shapes, self.dim, self.slack = list(shapes), len(size), SLACK * float(size.max())
        steps = np.concatenate([np.eye(self.dim), -np.eye(self.dim)])
        if self.dim <= 3:
            steps = np.array(list(itertools.product((0, 1, -1), repeat=self.dim)))[1:]
        skew = 1e-6 * np.sqrt(np.arange(2, 2 + self.dim))  # keeps a nudged point off seams between surfaces
        self.nudges = nn.Buffer(size.new_tensor(np.concatenate([[0 * skew], 1e-3 * steps, steps]) + skew) * self.slack)
        corners = shapes[0].corners().points if len(shapes) == 1 and self.dim <= 3 else np.zeros((0, self.dim))
        self.corners = nn.Buffer(size.new_tensor(corners))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        space = points[:, None, : self.dim]
        nudged = space + self.nudges
        inside = torch.stack([_contains(shape, nudged) for shape in self.shapes], -1).flatten(1)
        at_corner = ((space - self.corners).abs() <= self.slack).all(2).any(1)
        return inside.int().argmax(1) % len(self.shapes), inside.any(1) | at_corner


def _contains(shape: Any, points: Tensor) -> Tensor:
    def below(number: int) -> Tensor:
        surface = shape.surfaces[number]
        offset = points - points.new_tensor(surface.origin)
        slope = points.new_tensor(surface.linear) + (
            offset @ points.new_tensor(surface.square) if surface.square else 0
        )
        return (offset * slope).sum(-1) + surface.constant < 0

    return holds(shape.formula, below)
