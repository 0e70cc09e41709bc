"""What an integral may gain or lose where a switch's argument comes within its error of the level and turns back.

Two solves can both stay on one side, so their change shows nothing, while the width in doubt is about the root of the
error. The integrand's own error is therefore summed on points that crowd towards each closest approach.
"""

from __future__ import annotations

import numpy as np
import torch

from symnn.program import Bounds
from symnn.runtime.integrals import Place
from symnn.runtime.quadrature import Array
from symnn.runtime.reading.estimates import Reading
from symnn.runtime.reading.measures import Measure
from symnn.runtime.reading.slivers import Inputs, switch_arguments

ZOOM = np.linspace(-1, 1, 17)
ZOOMS = 9  # each by a factor of eight, after which a crest is flat to round-off
EDGES = 0.5 ** np.arange(32.0)  # of the rings around a closest approach, in spacings of the first samples
MOST_GRAZES = 256


@np.errstate(all="ignore")
def grazes(full: Reading, bounds: Bounds, inputs: Inputs, measure: Measure) -> Array:
    """The error of each row, from a line along each axis of each panel. `full` reads the error nearby."""
    panels, like = measure.panels, measure.place.points
    total, dim = np.zeros(len(like)), len(measure.free)
    panels = panels.take(~panels.cut)
    if not len(panels):
        return total
    lo, widths, count = panels.lo[:, measure.free], (panels.hi - panels.lo)[:, measure.free], 2 * panels.order.max()

    def on(lines: Array, shares: Array) -> tuple[Place, torch.Tensor]:
        owners, along = lines // dim, np.eye(dim, dtype=bool)[lines % dim, None]
        points = lo[owners, None] + widths[owners, None] * np.where(along, shares[..., None], 0.5)
        rows = torch.as_tensor(panels.rows[owners].repeat(shares.shape[1]), device=like.device)
        return measure.at(rows, like.new_tensor(points.reshape(-1, dim)))

    def gaps(lines: Array, shares: Array) -> Array:
        """Of each switch from its nearest level."""
        found = switch_arguments(bounds, inputs, on(lines, shares)[0])
        return np.reshape([each - whole * each.round() for whole, each in found], (-1, *shares.shape))

    lines = np.arange(len(panels) * dim)
    table = np.pad(
        gaps(lines, np.tile(np.linspace(0, 1, count + 1), (len(lines), 1))), [(0, 0), (0, 0), (1, 1)], "edge"
    )
    before, own, after = abs(table[..., :-2]), abs(table[..., 1:-1]), abs(table[..., 2:])
    dips = (own <= np.minimum(before, after)) & (2 * own <= np.maximum(before, after))
    dips &= table[..., :-2] * table[..., 2:] >= 0
    switch, lines, sample = (each[:MOST_GRAZES] for each in np.nonzero(dips))
    if not len(lines):
        return total
    centres, each = sample / count, np.arange(len(lines))
    for zoom in range(ZOOMS):
        shares = (centres[:, None] + ZOOM / (count * 8.0**zoom)).clip(0, 1)
        centres = shares[each, np.nan_to_num(abs(gaps(lines, shares)[switch, each]), nan=np.inf).argmin(1)]
    edges = (centres[:, None] + np.concatenate([-EDGES, EDGES[::-1]]) / count).clip(0, 1)
    place, density = on(lines, (edges[:, 1:] + edges[:, :-1]) / 2)
    errors = (full(place).error * density.abs()).nan_to_num(0, 0).cpu().numpy().reshape(len(lines), -1)
    return np.bincount(
        panels.rows[lines // dim], (errors * np.diff(edges)).sum(1) * widths.prod(1)[lines // dim], len(like)
    )
