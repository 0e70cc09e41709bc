"""The tiled network: a tiling, the shared hidden layer, and each cell's output weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Program
from symnn.runtime.quadrature import Array, Domain
from symnn.runtime.tiles.features import Orders, Table, features, line
from symnn.runtime.tiles.tiling import Cells, Tiling, group

VALUES_AT_ONCE = 2**18  # keeps the intermediate arrays of a large evaluation in cache


def equation_order(program: Program) -> int:
    probes = (probe for term in program.terms if term.kind == "equation" for probe in term.kernel.probes)
    return max([1, *(sum(probe.orders) for probe in probes if isinstance(probe, Jet))])


class Layout:
    """Which weight belongs to which cell, unknown and feature. Weights are a matrix of cells by columns.

    An unknown that lacks a coordinate has no features along it, so a number is a constant in every cell.
    """

    def __init__(self, tiling: Tiling, degree: int, device: torch.device) -> None:
        self.tiling, self.degree, self.device = tiling, degree, device
        self.domain, self.program = tiling.domain, tiling.domain.program
        self.dim, self.line = len(self.domain.lo), line(degree, device)
        self.order = equation_order(self.program)
        self.waves = 2.0 * max(self.order, 2)  # the wavenumber, on the reference box, at which operators are sized
        self.features = [features(unknown.axes, self.dim, degree, device) for unknown in self.program.unknowns]
        edges = [0, *accumulate(own.size for own in self.features)]
        self.columns, self.width = [slice(*pair) for pair in pairwise(edges)], edges[-1]
        self.lo, self.half = self.tensor(tiling.cells.lo), self.tensor(tiling.half)

    def tensor(self, array: Array | list[int]) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def zeros(self) -> Tensor:
        return self.lo.new_zeros(len(self.tiling), self.width)

    def table(self, cells: Tensor, points: Tensor) -> Table:
        """The units at a group of points in each of the cells."""
        return Table(self.line, (points - self.lo[cells, None]) / self.half[cells, None] - 1)

    def stretch(self, cells: Tensor, orders: Sequence[Orders]) -> Tensor:
        """What turns each derivative on the reference box into the real one, as cells by derivatives."""
        return (self.half[cells, None] ** -self.half.new_tensor(orders)).prod(-1)

    @cached_property
    def owners(self) -> Tensor:
        """Columns by unknowns: 1 where the column is that unknown's."""
        return torch.block_diag(*(self.lo.new_ones(own.size, 1) for own in self.features))

    @cached_property
    def kin(self) -> Tensor:
        """Unknowns by unknowns: 1 for the same one, and for the two parts of a complex one."""
        names = np.array([unknown.part_of or unknown.name for unknown in self.program.unknowns])
        return self.tensor(names[:, None] == names).double()

    @cached_property
    def modes(self) -> Array:
        """Each column's degree along each axis."""
        return np.concatenate([own.modes for own in self.features])


State = tuple[Layout, Tensor]


class TiledNetwork(torch.nn.Module):
    def __init__(self, layout: Layout, weights: Tensor) -> None:
        super().__init__()
        self.layout = layout
        self.weights = torch.nn.Parameter(weights, requires_grad=False)

    def forward(self, points: Tensor) -> Tensor:
        """The outputs in tensor operations alone, so that they can be exported. `jets` is much quicker."""
        layout, column = self.layout, points[:, None]
        outside = ((column - layout.lo - layout.half).abs() - layout.half) / layout.tensor(layout.domain.size)
        distances = outside.amax(2)
        if len(layout.domain.regions) > 1:
            inside = torch.stack(
                [holds_points(region, points[:, : layout.domain.dim]) for region in layout.domain.regions], 1
            )
            distances = distances + (~inside[:, layout.tensor(layout.tiling.cells.region)])
        cells = distances.argmin(1)
        table, weights = layout.table(cells, column), self.weights[cells]
        hidden = torch.cat([own.matrix(table, (0,) * layout.dim)[:, 0] for own in layout.features], 1)
        return (hidden * weights) @ layout.owners

    def jets(self, points: Tensor, wanted: Sequence[tuple[int, Orders]]) -> Tensor:
        layout, count = self.layout, len(points)
        found = points.new_zeros(len(wanted), count + 1)  # the last column takes the padding
        if not count:
            return found[:, :0]
        located = layout.tiling.locate(points.detach().cpu().numpy())
        width = int(np.clip(count // len(layout.tiling) // 2, 1, 256))
        owners, index, real = group(located, width)
        per_row = max(width, layout.degree + 1) * (layout.degree + 1) ** max(layout.dim - 1, 1)
        batches = (
            layout.tensor(a).split(1 + VALUES_AT_ONCE // per_row) for a in (owners, index, np.where(real, index, count))
        )
        for cells, rows, places in zip(*batches, strict=True):
            table, stretch = layout.table(cells, points[rows]), layout.stretch(cells, [orders for _, orders in wanted])
            full = {u: layout.features[u].unpack(self.weights[cells, layout.columns[u]]) for u, _ in wanted}
            values = torch.stack([layout.features[u].evaluate(full[u], table, orders) for u, orders in wanted])
            found.index_copy_(1, places.ravel(), (values * stretch.T[..., None]).flatten(1))
        return found[:, :count]

    def boxes(self) -> tuple[Tensor, Tensor, int]:
        layout = self.layout
        return layout.tensor(layout.tiling.lo), layout.tensor(layout.tiling.hi), layout.degree + 2

    def arrays(self) -> dict[str, Tensor]:
        tiling = self.layout.tiling
        plain = {"tile_lo": tiling.lo, "tile_hi": tiling.hi, "degree": np.array(self.layout.degree)}
        plain |= {f"cell_{name}": array for name, array in vars(tiling.cells).items()}
        return {name: torch.as_tensor(array) for name, array in plain.items()} | {"weights": self.weights.data.cpu()}

    @classmethod
    def from_arrays(cls, domain: Domain, arrays: Mapping[str, Tensor]) -> TiledNetwork:
        plain = {name: tensor.cpu().numpy() for name, tensor in arrays.items()}
        cells = Cells(**{name: plain[f"cell_{name}"] for name in Cells.__dataclass_fields__})
        weights = arrays["weights"]
        if not 0 <= int(plain["degree"]) <= 64:
            raise ValueError("the saved degree is out of range")
        layout = Layout(Tiling(domain, plain["tile_lo"], plain["tile_hi"], cells), int(plain["degree"]), weights.device)
        if weights.shape != (len(cells), layout.width) or cells.lo.shape != (len(cells), layout.dim):
            raise ValueError("the saved weights do not fit the problem's unknowns")
        return cls(layout, weights)


def holds_points(shape: Any, points: Tensor, formula: Any = None) -> Tensor:
    """A shape's test for its inside, on tensors."""
    formula = shape.formula if formula is None else formula
    if isinstance(formula, int):
        surface = shape.surfaces[formula]
        offsets = points - points.new_tensor(surface.origin)
        slopes = points.new_tensor(surface.linear) + (
            offsets @ points.new_tensor(surface.square) if surface.square else 0
        )
        return (slopes * offsets).sum(1) + surface.constant < 0
    parts = [holds_points(shape, points, part) for part in formula[1:]]
    return ~parts[0] if formula[0] == "not" else reduce(getattr(torch, f"logical_{formula[0]}"), parts)


def with_degree(old: Layout, weights: Tensor, new: Layout) -> Tensor:
    """The same function on the same cells with more or fewer features, which are ordered by degree."""
    moved = weights.new_zeros(*weights.shape[:-1], new.width)
    for source, target in zip(old.columns, new.columns, strict=True):
        count = min(source.stop - source.start, target.stop - target.start)
        moved[..., target.start : target.start + count] = weights[..., source.start : source.start + count]
    return moved


def transfer(old: Layout, weights: Tensor, new: Layout) -> Tensor:
    """Projects a function onto another tiling of the same box. Where cells were only split, it is unchanged."""
    weights = with_degree(old, weights, new) if old.degree != new.degree else weights
    before, after = old.tiling.cells, new.tiling.cells
    if before.same_as(after):
        return weights
    meet = after.region[:, None] == before.region
    for axis in range(new.dim):
        meet &= (after.lo[:, axis, None] < before.hi[:, axis]) & (before.lo[:, axis] < after.hi[:, axis, None])
    target, source = np.nonzero(meet)
    lo, hi = np.maximum(after.lo[target], before.lo[source]), np.minimum(after.hi[target], before.hi[source])
    inner = (new.tiling.lo[after.tile[target]] >= old.tiling.lo[before.tile[source]]) & (
        new.tiling.hi[after.tile[target]] <= old.tiling.hi[before.tile[source]]
    )
    lo, hi = np.where(inner, after.lo[target], lo), np.where(inner, after.hi[target], hi)

    def onto_overlap(cells: Cells, index: Array) -> Tensor:
        half = (cells.hi[index] - cells.lo[index]) / 2
        return new.line.restriction(*((end - cells.lo[index]) / half - 1 for end in (lo, hi)))

    share = new.tensor((hi - lo) / (after.hi[target] - after.lo[target]))[..., None, None]
    matrices = share * onto_overlap(after, target).mT @ onto_overlap(before, source)
    stack = weights.reshape(-1, *weights.shape[-2:])[:, new.tensor(source)]
    moved = [new.zeros().index_add_(0, new.tensor(target), transform(new, own, matrices)) for own in stack]
    return torch.stack(moved).view(*weights.shape[:-2], -1, new.width)


def transform(layout: Layout, weights: Tensor, matrices: Tensor) -> Tensor:
    """Applies to each row of weights its matrix along each axis."""
    parts = zip(layout.features, layout.columns, strict=True)
    return torch.cat([own.transform(weights[:, columns], matrices) for own, columns in parts], 1)
