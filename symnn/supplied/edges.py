"""Finds a jump or a kink on a segment from values alone, by closing in on the largest second difference.

As the spacing h shrinks, that difference stays at a jump, falls as h at a kink, and as h^2 where all is smooth.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Array = np.ndarray
Values = Callable[[Array], Array]

POINTS, STEPS = 9, 28  # each step keeps a quarter of the segment, so the last is as short as round-off
OFFSETS = (0.5, 0.17, 0.79)  # where segments cross a box
MOST_SEGMENTS = {True: 4000, False: 300}  # on a line each is an edge of its own; elsewhere many lie on one
NOISE = 1e-11  # of the function's size: a smaller difference may be round-off
BLUR = 16  # floats by which round-off may move an argument
LOOK_BACK = 3  # steps, over which the difference falls 1-fold, about 64-fold or 4096-fold
SHORTEST = 4**8  # blurs in a segment, so that it has steps to look back on
JUMP, KINK = 1 / 2, 1 / 512
APART = 1e-9  # of a range: nearer edges are one, and one nearer to an end is outside


class Edges(NamedTuple):
    points: Array
    axes: Array  # across which each was found
    jumps: Array  # the height, or 0 at a kink
    slack: Array  # along each axis, within which two places are one


@np.errstate(all="ignore")
def find_edges(values: Values, boxes: Array, axes: Array, lo: Array, hi: Array, size: float) -> Edges:
    """One on each segment at most. `boxes` are pairs of corners, the likeliest first, each crossed along an axis."""
    slack = np.maximum(APART * (hi - lo), 256 * np.spacing(np.maximum(abs(lo), abs(hi))))
    on_line = bool((hi > lo).sum() == 1)
    boxes, axes, offsets = (
        boxes[: MOST_SEGMENTS[on_line]],
        axes[: MOST_SEGMENTS[on_line]],
        OFFSETS[: 1 if on_line else 3],
    )
    points = np.concatenate([boxes[:, 0] + (boxes[:, 1] - boxes[:, 0]) * share for share in offsets])
    boxes, axes, rows = np.concatenate([boxes] * len(offsets)), np.tile(axes, len(offsets)), np.arange(len(points))
    if not len(rows):
        return Edges(points, axes, np.zeros(0), slack)
    room = np.maximum(slack, SHORTEST * BLUR * np.spacing(np.maximum(abs(lo), abs(hi))))
    start, end = np.maximum(boxes[:, 0] - room, lo)[rows, axes], np.minimum(boxes[:, 1] + room, hi)[rows, axes]
    bends, clear, final = np.zeros((STEPS, len(rows))), np.zeros((STEPS, len(rows)), dtype=bool), np.zeros_like(rows)
    blur = BLUR * np.spacing(np.maximum(abs(start), abs(end)))
    for step in range(STEPS):
        places, tried = np.linspace(start, end, POINTS, axis=1), np.repeat(points[:, None], POINTS, 1)
        tried[rows, :, axes] = places
        found, spacing = values(tried), (end - start) / (POINTS - 1)
        second = np.diff(found, 2)
        best = abs(second - np.median(second, 1, keepdims=True)).argmax(1)  # less the smooth part
        noise = NOISE * np.maximum(size, abs(found).min(1)) + np.median(abs(np.diff(found)), 1) * blur / spacing
        bends[step], final = abs(second[rows, best]), np.where(spacing > blur, step, final)
        clear[step] = (spacing > blur) & (bends[step] > noise)
        start, end = places[rows, best], places[rows, best + 2]
    points[rows, axes] = (start + end) / 2
    last = STEPS - 1 - clear[::-1].argmax(0)
    kept = bends[last, rows] / bends[np.maximum(last - LOOK_BACK, 0), rows]
    jumps = np.where((last == final) & (kept > JUMP), bends[last, rows], 0.0)
    inside = ((points > lo + slack) & (points < hi - slack))[rows, axes]
    real = inside & clear[last, rows] & (last >= LOOK_BACK) & (kept > KINK) & ~np.isnan(bends[final, rows])
    return Edges(points[real], axes[real], jumps[real], slack)
