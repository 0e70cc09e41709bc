"""Lines to draw a meshed shape by."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symnn.geometry.skin import Skin
from symnn.geometry.triangulation import lattice

CHORDS = 4  # along the edge of a facet, which turns by some thirty degrees
SAME = 1e-7  # of the shape's size


def loops(skin: Skin) -> list[np.ndarray]:
    """Those of a plane shape, which is on their left."""
    points, normals = skin.sampled(lattice(1, 3 * CHORDS))
    backward = ((points[:, 1] - points[:, 0])[:, ::-1] * [1, -1] * normals[:, 0]).sum(1) < 0
    points[backward] = points[backward, ::-1]
    return _chained([line if curved else line[[0, -1]] for line, curved in zip(points, skin.curved, strict=True)])


def section(skin: Skin, axis: int, value: float) -> list[np.ndarray]:
    """The loops in which a plane across an axis cuts a solid, in the other two coordinates."""
    local = lattice(2, CHORDS)
    number = {(i, j): index for index, (_, i, j) in enumerate(np.rint(local * CHORDS).astype(int).tolist())}
    shapes = [[(i + up, j + up), (i + 1, j), (i, j + 1)] for i, j in number for up in (0, 1)]
    small = np.array([[number[each] for each in corners] for corners in shapes if set(corners) <= number.keys()])
    points, normals = (each[:, small].reshape(-1, 3, 3) for each in skin.sampled(local))
    heights = points[..., axis] - value - np.pi * SAME * np.ptp(points[..., axis])  # so as to pass through no vertex
    cut = (heights > 0).any(1) & (heights <= 0).any(1)
    points, heights, normals = np.delete(points[cut], axis, 2), heights[cut], np.delete(normals[cut, 0], axis, 1)
    rows, starts = np.nonzero((heights > 0) != (np.roll(heights, -1, 1) > 0))
    first, second = (rows, starts), (rows, (starts + 1) % 3)
    shares = heights[first] / (heights[first] - heights[second])
    lines = (points[first] + shares[:, None] * (points[second] - points[first])).reshape(-1, 2, 2)
    backward = ((lines[:, 1] - lines[:, 0])[:, ::-1] * [1, -1] * normals).sum(1) < 0
    lines[backward] = lines[backward, ::-1]
    size = np.ptp(lines, axis=(0, 1)).max() if len(lines) else 0.0
    return _chained(list(lines[np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1) > 100 * SAME * size]))


def _chained(lines: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each line followed by the one that starts nearest to its end, until that is the first again."""
    starts, found = np.array([line[0] for line in lines]), []
    free = np.ones(len(lines), dtype=bool)
    while free.any():
        chain = [int(free.argmax())]
        while True:
            free[chain[-1]] = False
            gaps = np.linalg.norm(starts - lines[chain[-1]][-1], axis=1)
            following = int(np.where(free, gaps, np.inf).argmin())
            if not free[following] or gaps[chain[0]] < gaps[following]:
                break
            chain.append(following)
        found.append(np.concatenate([*(lines[index][:-1] for index in chain), starts[chain[:1]]]))
    return found
