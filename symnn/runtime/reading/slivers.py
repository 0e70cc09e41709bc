"""What a quadrature rule misses where a switch cuts off only a corner of a panel, or a layer along an outline.

A switch's argument that is all but linear on a panel has its extremes at the corners and on the outline. If it passes
its level there by d, and ranges over R, the part cut off is at most about d/R of the panel. Arguments that are far from
linear are left to `enclosures.Search`, which has split the panels around them.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from symnn.program import Bounds
from symnn.runtime import intervals
from symnn.runtime.affine import Array, Interval
from symnn.runtime.integrals import Place
from symnn.runtime.reading.estimates import Estimate, Reading
from symnn.runtime.reading.measures import OverSpace, Panels

INSET = 1e-11  # of a panel: its corners are read in its own cell
THIN = 4  # over the order squared: the share of a panel that holds no more than one row of Gauss nodes
OUTLINE_ORDER = 3  # a few points will do, since a layer runs all along the outline

Inputs = Callable[[Place], list[Estimate]]


@np.errstate(all="ignore")
def slivers(read: Reading, bounds: Bounds, inputs: Inputs, measure: OverSpace, panels: Panels) -> Array:
    """Each panel's error along each axis. `inputs` reads the probes of the bounds."""
    dim = len(measure.free)
    errors = np.zeros((len(panels), dim))
    if not measure.dimension == dim > 1 or not len(panels):
        return errors
    owners, place, density = _extreme_points(measure, panels)

    def extremes(values: Array) -> tuple[Array, Array]:
        lo, hi = np.full((2, len(panels)), np.nan)
        np.fmin.at(lo, owners, values)
        np.fmax.at(hi, owners, values)
        return lo, hi

    share = np.zeros(len(panels))
    for whole, argument in switch_arguments(bounds, inputs, place):
        lo, hi = extremes(argument)
        level = np.floor(hi) if whole else 0.0
        depth = np.minimum(level - lo, hi - level) / (hi - lo)
        share = np.fmax(share, np.where(depth < THIN / panels.order**2, depth, 0))
    lo, hi = extremes(read(place).value.cpu().numpy())
    volumes = (panels.hi - panels.lo)[:, measure.free].prod(1) * extremes(density)[1]
    return errors + np.nan_to_num(share * (hi - lo) * volumes, posinf=0)[:, None] / dim


def switch_arguments(bounds: Bounds, inputs: Inputs, place: Place) -> list[tuple[bool, Array]]:
    """Of each switch: whether it steps at every whole number and not only at zero, and its argument at the points."""
    columns = [*place.table().T, *(each.value.cpu().numpy() for each in inputs(place))]
    none = np.zeros((1, len(place.points)))
    points = [Interval(column, none, none) for column in columns]
    arguments = bounds.call(intervals, *points)
    switches = ((kind, index) for kind, index, _ in bounds.operations if kind in ("sign", "whole"))
    return [(kind == "whole", points[0].like(arguments[index]).lo) for kind, index in switches]


def _extreme_points(measure: OverSpace, panels: Panels) -> tuple[Array, Place, Array]:
    """The corners and outline points that count: the panel of each, its place, and the measure's density there."""
    domain, free = measure.domain, measure.free
    local = abs(np.indices((2,) * len(free)).reshape(len(free), -1).T - INSET)
    corners = panels.lo[:, None, free] + (panels.hi - panels.lo)[:, None, free] * local
    owners, points = [np.arange(len(panels)).repeat(len(local))], [corners.reshape(-1, len(free))]
    if domain.regions and len(free) == domain.dim:
        from symnn import geometry

        inside = domain.shape.contains(points[0])
        owners, points = [owners[0][inside]], [points[0][inside]]
        cut = np.flatnonzero(panels.cut)
        for index in cut[domain.shape.classify(panels.lo[cut], panels.hi[cut]) == 0] if len(cut) else ():
            points.append(geometry.surface_rule(domain.shape, panels.lo[index], panels.hi[index], OUTLINE_ORDER)[0])
            owners.append(np.full(len(points[-1]), index))
    owner, like = np.concatenate(owners), measure.place.points
    rows = torch.as_tensor(panels.rows[owner], device=like.device)
    place, density = measure.at(rows, like.new_tensor(np.concatenate(points)))
    return owner, place, density.cpu().numpy()
