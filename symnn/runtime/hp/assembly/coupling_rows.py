"""Residual rows that read several cells: conditions between places, and integrals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symnn.program import Caputo, Extreme, Jet, Kernel, Normal, Probe, Statistic
from symnn.runtime.hp.linalg.jacobian import Block
from symnn.runtime.hp.space.basis import Table
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.integrals import Place, spread, sums

MOST_FOLLOWED = 32  # rows whose rules follow a switch on the unknown; with more, the mesh is refined at the kink


@dataclass(frozen=True)
class Gradient:
    """Row `rows[i]` changes by `vectors[i]` times the weights of cell `cells[i]`."""

    rows: Tensor
    cells: Tensor
    vectors: Tensor
    sizes: Tensor  # each entry's change, by unknown, when that unknown is of size 1

    def times(self, factors: Tensor) -> Gradient:
        factor = factors[self.rows, None]
        return replace(self, vectors=self.vectors * factor, sizes=self.sizes * factor.abs())


def _total(parts: list[Gradient], count: int) -> Gradient:
    """The sum, with one entry for each row and cell."""
    keys, index = torch.cat([part.rows * count + part.cells for part in parts]).unique(return_inverse=True)
    vectors, sizes = (tensor.new_zeros(len(keys), tensor.shape[1]) for tensor in (parts[0].vectors, parts[0].sizes))
    for part, own in zip(parts, index.split([len(part.rows) for part in parts]), strict=True):
        vectors.index_add_(0, own, part.vectors)
        sizes.index_add_(0, own, part.sizes)
    return Gradient(keys // count, keys % count, vectors, sizes)


class Reading:
    """A kernel at a flat list of points. Calling it gives the values and, if asked, their gradient."""

    def __init__(self, space: FunctionSpace, kernel: Kernel, place: Place, cells: Tensor | None = None) -> None:
        self.space, self.kernel, self.place, self._cells = space, kernel, place, cells
        self._tables: dict[object, tuple[Tensor, Table]] = {}
        self.inputs = [self._reader(probe) for probe in kernel.probes]

    def _reader(self, probe: Probe) -> _Linear | _Integral | Tensor:
        assert not isinstance(probe, Extreme), "the compiler keeps extremes to reports"
        space, place = self.space, self.place
        if isinstance(probe, Normal):
            assert place.normals is not None
            return place.normals[:, probe.axis]
        if isinstance(probe, Jet):
            return self._jet(probe)
        integral = _Integral(space, probe, place)
        if not all(reading.kernel.linear for reading, _, _ in integral.parts):
            return integral
        offset, gradient = integral(space.zeros(), True)
        if gradient is None:
            return offset
        if isinstance(probe, Caputo):  # its weights nearly cancel, so their sum says nothing of its size
            half = space.half[gradient.cells, probe.axis, None]
            own = gradient.cells == space.tensor(space.mesh.locate(place.points.cpu().numpy()))[gradient.rows]
            gradient = replace(
                gradient, sizes=(gradient.sizes > 0) * own[:, None] * (space.waves / half) ** probe.order
            )
        return _Linear(offset, gradient)

    def _jet(self, jet: Jet) -> _Linear:
        space = self.space
        if jet.at not in self._tables:
            points = self.place.moved(space.program, jet)
            cells = self._cells
            if cells is None or jet.at:
                cells = space.tensor(space.mesh.locate(points.cpu().numpy()))
            self._tables[jet.at] = cells, space.table(cells, points[:, None])
        cells, table = self._tables[jet.at]
        stretch = space.stretch(cells, [jet.orders])
        vectors, sizes = stretch.new_zeros(len(cells), space.width), stretch.new_zeros(len(cells), len(space.columns))
        vectors[:, space.columns[jet.unknown]] = space.bases[jet.unknown].matrix(table, jet.orders)[:, 0] * stretch
        sizes[:, jet.unknown] = stretch[:, 0] * space.waves ** sum(jet.orders)
        rows = torch.arange(len(cells), device=cells.device)
        return _Linear(stretch.new_zeros(len(cells)), Gradient(rows, cells, vectors, sizes))

    def __call__(self, weights: Tensor, linearise: bool) -> tuple[Tensor, Gradient | None]:
        read = [(source, None) if isinstance(source, Tensor) else source(weights, linearise) for source in self.inputs]
        value, slopes = self.kernel.call(*self.place.arguments(), *(values for values, _ in read))
        like = self.place.points[:, 0]
        parts = [part.times(spread(slope, like)) for (_, part), slope in zip(read, slopes, strict=True) if part]
        return spread(value, like), _total(parts, len(weights)) if parts else None


@dataclass(frozen=True)
class _Linear:
    offset: Tensor
    gradient: Gradient

    def __call__(self, weights: Tensor, linearise: bool) -> tuple[Tensor, Gradient | None]:
        own = self.gradient
        return self.offset.index_add(0, own.rows, (own.vectors * weights[own.cells]).sum(1)), own if linearise else None


class _Integral:
    def __init__(self, space: FunctionSpace, probe: Probe, place: Place) -> None:
        assert not isinstance(probe, Jet | Normal | Extreme | Statistic)
        self.space, self.probe, self.place, self.count = space, probe, place, len(place.points)
        self.parts = self._parts(None)
        self._follows_switches = self.count <= MOST_FOLLOWED and any(part.kernel.switches for part, _, _ in self.parts)

    def _parts(self, network: TiledNetwork | None) -> list[tuple[Reading, Tensor, Tensor]]:
        space = self.space
        found = sums(space.domain, self.probe, self.place, (space.mesh.lo, space.mesh.hi, space.degree + 2), network)
        return [(Reading(space, part.kernel, part.place), part.rows, part.weights) for part in found]

    def __call__(self, weights: Tensor, linearise: bool) -> tuple[Tensor, Gradient | None]:
        total, parts = weights.new_zeros(self.count), []
        rules = self._parts(TiledNetwork(self.space, weights)) if self._follows_switches else self.parts
        for reading, rows, shares in rules:
            values, gradient = reading(weights, linearise)
            total.index_add_(0, rows, values * shares)
            if gradient:
                parts.append(replace(gradient.times(shares), rows=rows[gradient.rows]))
        return total, _total(parts, len(weights)) if parts else None


class CouplingRows:
    """A reading, less a target. `cells` answer for each row's residual."""

    def __init__(
        self, reading: Reading, cells: Tensor, roots: Tensor, first_row: int, target: Tensor | float = 0.0
    ) -> None:
        self.reading, self.cells, self.roots, self.target = reading, cells, roots, target
        self.rows = first_row + torch.arange(len(roots), device=roots.device)

    def evaluate(self, weights: Tensor) -> CouplingValues:
        return CouplingValues(self, self.reading(weights, False)[0] - self.target, weights)


@dataclass(frozen=True)
class CouplingValues:
    rows: CouplingRows
    values: Tensor
    weights: Tensor

    @cached_property
    def gradient(self) -> Gradient:
        found = self.rows.reading(self.weights, True)[1]
        assert found
        return found

    def sizes(self, scales: Tensor) -> Tensor:
        own = self.gradient
        return torch.zeros_like(self.rows.roots).index_add_(0, own.rows, (own.sizes * scales[own.cells]).sum(1))

    def weighted(self, factors: Tensor) -> Tensor:
        return self.values * factors

    def blocks(self, factors: Tensor) -> list[Block]:
        own = self.gradient
        vectors = own.vectors * factors[own.rows, None]
        return [Block(self.rows.rows[own.rows, None], own.cells, slice(None), vectors[:, None])]
