"""A family's network: orthonormal polynomials in the parameters, whose coefficients are tiled networks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from symnn.program import Program
from symnn.runtime.families.axes import TERMS, Axis
from symnn.runtime.families.members import inputs, member
from symnn.runtime.families.sparse import Products
from symnn.runtime.families.stack import row_keys, with_parameters
from symnn.runtime.hp.space.basis import Orders
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import Domain

INDICES = "indices"  # among the saved arrays, of this kind of network alone
ENTRIES_AT_ONCE = 2**21  # of points by terms


class Surrogate(torch.nn.Module):
    def __init__(
        self, program: Program, space: FunctionSpace, axes: Sequence[Axis], indices: Tensor, weights: Tensor
    ) -> None:
        """`weights` are terms by cells by columns."""
        super().__init__()
        self.program, self.axes, self.products = program, axes, Products(axes, indices.cpu().numpy())
        self.tiles = TiledNetwork(space, weights[0])
        self.indices, self.weights = torch.nn.Buffer(indices), torch.nn.Parameter(weights, requires_grad=False)

    def forward(self, points: Tensor) -> Tensor:
        """The outputs in tensor operations alone, so that they can be exported. `jets` is much quicker."""
        space = self.tiles.space
        (cells, hidden), outer = self.tiles.hidden(points[:, : space.dim]), self.products.at(points[:, space.dim :])
        if len(space.mesh) > len(self.weights):
            weights = torch.einsum("pn,npw->pw", outer, self.weights[:, cells])
        else:
            everywhere = torch.einsum("pn,ncw->pcw", outer, self.weights)
            weights = everywhere.gather(1, cells[:, None, None].expand(-1, 1, space.width))[:, 0]
        return (hidden * weights) @ space.owners

    def jets(self, points: Tensor, wanted: Sequence[tuple[int, Orders]]) -> Tensor:
        """Points often share their places or their parameters, as on a lattice, and each is then worked out once."""
        space = self.tiles.space
        dim, rows = space.dim, []
        if not len(points):
            return points.new_zeros(len(wanted), 0)
        (places, place), (members, which) = _distinct(points[:, :dim]), _distinct(points[:, dim:])
        if len(members) == 1:
            for unknown, orders in wanted:
                weights = torch.tensordot(self.products.at(members, orders[dim:])[0], self.weights, 1)
                rows.append(self._terms(points[:, :dim], weights[None], unknown, orders[:dim])[:, 0])
            return torch.stack(rows)
        if len(places) == 1:
            for unknown, orders in wanted:
                series = self._terms(places, self.weights, unknown, orders[:dim])[0]
                rows.append(self.products.sum(points[:, dim:], series, orders[dim:]))
            return torch.stack(rows)
        if len(points) > (most := max(ENTRIES_AT_ONCE // len(self.weights), 1)) and len(places) + len(members) > most:
            return torch.cat([self.jets(half, wanted) for half in points.tensor_split(2)], 1)
        outer = {orders: self.products.at(members, orders) for orders in {orders[dim:] for _, orders in wanted}}
        for unknown, orders in wanted:
            inner, own = self._terms(places, self.weights, unknown, orders[:dim]), outer[orders[dim:]]
            on_lattice = len(places) * len(members) <= max(8 * len(points), ENTRIES_AT_ONCE // 64) or len(points) > most
            rows.append((inner @ own.T)[place, which] if on_lattice else (inner[place] * own[which]).sum(1))
        return torch.stack(rows)

    def _terms(self, places: Tensor, weights: Tensor, unknown: int, orders: Orders) -> Tensor:
        """A jet of each term's tiled network, as places by terms."""
        space = self.tiles.space
        located = space.mesh.locate(places.detach().cpu().numpy())
        order, parts = np.argsort(located, kind="stable"), []
        cells = space.tensor(located[order])
        hidden = space.bases[unknown].matrix(space.table(cells, places[order][:, None]), orders)[:, 0]
        owners, counts = np.unique(located, return_counts=True)
        for cell, own in zip(owners, (hidden * space.stretch(cells, [orders])).split(counts.tolist()), strict=True):
            parts.append(own @ weights[:, cell, space.columns[unknown]].T)
        return torch.cat(parts)[np.argsort(order)]

    def mean(self, program: Program) -> torch.nn.Module:
        """Over the random parameters, which `program` lacks: the terms that are constant in them."""
        count = len(program.axes("parameter"))
        kept, space = ~self.indices[:, count:].any(1), self.tiles.space
        if not count:
            return self.tiles
        return Surrogate(program, space, self.axes[:count], self.indices[kept, :count], self.weights[kept])

    def spread(self, points: Tensor, unknown: int) -> Tensor:
        """The standard deviation over the parameters that the points lack, by Parseval's identity."""
        dim, parts = self.tiles.space.dim, []
        groups = self.indices[:, points.shape[1] - dim :].unique(dim=0, return_inverse=True)[1]
        for part in points.split(max(ENTRIES_AT_ONCE // len(self.weights), 1)):
            terms = self._terms(part[:, :dim], self.weights, unknown, (0,) * dim) * self.products.at(part[:, dim:])
            parts.append(torch.zeros_like(terms).index_add_(1, groups, terms)[:, 1:].norm(dim=1))
        return torch.cat(parts)

    def boxes(self) -> tuple[Tensor, Tensor, int]:
        return with_parameters(Extent(self.program, self.weights.device), self.tiles.space)

    def arrays(self) -> dict[str, Tensor]:
        logarithmic = torch.tensor([axis.logarithmic for axis in self.axes])
        ends = torch.tensor([(axis.lo, axis.hi) for axis in self.axes], dtype=torch.float64)
        own = {INDICES: self.indices.cpu(), "logarithmic": logarithmic, "ends": ends}
        return self.tiles.arrays() | own | {"weights": self.weights.data.cpu()}

    @classmethod
    def from_arrays(cls, program: Program, arrays: Mapping[str, Tensor]) -> Surrogate:
        parameters, indices, weights = program.coordinates[inputs(program) :], arrays[INDICES], arrays["weights"]
        indices = indices.to(weights.device)
        if indices.shape != (len(weights), len(parameters)) or not 0 <= indices.min() <= indices.max() < TERMS:
            raise ValueError("the saved polynomials do not fit the problem's parameters")
        saved = zip(parameters, arrays["logarithmic"].tolist(), arrays["ends"].tolist(), strict=True)
        axes = [replace(Axis.of(each, logarithmic), lo=lo, hi=hi) for each, logarithmic, (lo, hi) in saved]
        domain = Domain(member(program, [each.hi for each in parameters]))
        return cls(
            program, TiledNetwork.from_arrays(domain, {**arrays, "weights": weights[0]}).space, axes, indices, weights
        )


def _distinct(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The different rows, and which of them each is. Where gradients are wanted, each needs its own."""
    if rows.requires_grad and torch.is_grad_enabled():
        return rows, torch.arange(len(rows), device=rows.device)
    keys, inverse = row_keys(rows).unique(return_inverse=True)
    return rows[inverse.new_zeros(len(keys)).scatter_(0, inverse, torch.arange(len(rows), device=rows.device))], inverse
