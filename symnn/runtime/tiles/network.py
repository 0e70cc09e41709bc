"""The tiled network: a tiling, the shared hidden layer, and each cell's output weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.points import holds_points
from symnn.runtime.quadrature import Domain
from symnn.runtime.tiles.features import Orders
from symnn.runtime.tiles.layout import Layout
from symnn.runtime.tiles.tiling import Cells, Tiling, group

VALUES_AT_ONCE = 2**18  # keeps the intermediate arrays of a large evaluation in cache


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
            space = points[:, : layout.domain.dim]
            inside = torch.stack([holds_points(region, space) for region in layout.domain.regions], 1)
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
