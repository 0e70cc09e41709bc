"""Which cells and points lie in a shape whose outline the cells follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symnn.program import ShapeData
from symnn.runtime.hp.space.basis import Orders
from symnn.runtime.hp.space.mesh import Mesh, nearest_box
from symnn.runtime.quadrature import Array

ON_OUTLINE = 5.0  # nudges within which a point is on a region's outline: half the step that a report takes beside one


@lru_cache(maxsize=64)
def built(shape: ShapeData) -> Any:
    from symnn.geometry import build

    return build(shape)


@lru_cache(maxsize=16)
def cells_within(mesh: Mesh, shape: ShapeData | None) -> Array:
    """With no shape, all are."""
    if shape is None:
        return np.ones(len(mesh), dtype=bool)
    cells, dim = mesh.cells, mesh.domain.dim
    points = (cells.lo + cells.hi)[:, :dim] / 2
    for cell in np.flatnonzero(cells.cut):
        tile = cells.tile[cell]
        nodes, weights = mesh.domain.ask("volume_rule", cells.region[cell], mesh.lo[tile], mesh.hi[tile], 6)
        points[cell] = nodes[weights.argmax()]
    return built(shape).contains(points)


def regional_jets(
    mesh: Mesh, points: Tensor, wanted: Sequence[tuple[int, Orders]], read: Callable[..., Tensor]
) -> Tensor:
    """Each unknown from its own side of its region's outline, and NaN beyond. `read` takes each point's cell too."""
    plain, domain = points.detach().cpu().numpy(), mesh.domain
    located, rows = mesh.locate(plain), dict[int, Tensor]()
    regions = [domain.program.unknowns[unknown].region for unknown, _ in wanted]
    for region in dict.fromkeys(regions):
        within, cells = cells_within(mesh, region), located.copy()
        outside = ~within[located]
        if region and outside.any():
            near = np.flatnonzero(outside)
            near = near[built(region).contains(plain[near, : domain.dim], ON_OUTLINE * domain.nudge.max())]
            cells[near], outside[near] = _nearest(mesh, np.flatnonzero(within), plain[near]), False
        own = [index for index, each in enumerate(regions) if each == region]
        values = read(points, [wanted[index] for index in own], cells)
        rows |= dict(
            zip(own, values.masked_fill(torch.as_tensor(outside, device=points.device), torch.nan), strict=True)
        )
    return torch.stack([rows[index] for index in range(len(wanted))])


def _nearest(mesh: Mesh, cells: Array, points: Array) -> Array:
    """Of these cells, one of a material that each point touches."""
    domain, found = mesh.domain, np.zeros(len(points), dtype=int)
    for region in np.unique(mesh.cells.region[cells]):
        own, rows = cells[mesh.cells.region[cells] == region], np.ones(len(points), dtype=bool)
        if domain.regions and region != mesh.cells.region[cells].min():
            rows = domain.regions[region].contains(points[:, : domain.dim], ON_OUTLINE * domain.nudge.max())
        if rows.any():
            found[rows] = own[nearest_box(mesh.cells.lo[own], mesh.cells.hi[own], points[rows], domain.size)]
    return found
