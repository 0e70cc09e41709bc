"""The arcs of a plane outline joined into loops, which have the shape on their left, and the corners between them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from symnn.geometry.arcs import Arc, arcs
from symnn.geometry.region import NEAR, Region
from symnn.geometry.surface import around

TANGENT = 1e-6  # radians within which two arcs leave a point in the same direction


class Corners(NamedTuple):
    """Vertices of an outline. In the plane each has its interior angle: pi where a line runs into an arc."""

    points: np.ndarray
    angles: np.ndarray


def _path(arc: Arc, shares: np.ndarray) -> np.ndarray:
    """Points at these shares of the way along an arc, with the shape on the left."""
    forward = (arc.facing * arc.branch < 0) != bool(arc.axis)
    start, end = (arc.start, arc.end) if forward else (arc.end, arc.start)
    return arc.points(start * (1 - shares) + end * shares)


class Loops:
    def __init__(self, region: Region) -> None:
        self.region = region = region.pruned(keep_touching=True)
        self.arcs: list[Arc] = []
        for number in region.crossing():
            local = around(region, number)
            self.arcs += arcs(local, number) if number in local.surfaces else ()
        self.ends = np.reshape([_path(arc, np.array([0.0, 1.0])) for arc in self.arcs], (-1, 2, 2))
        self.next: dict[int, int] = {}
        self.angles: dict[int, float] = {}
        for index in range(len(self.arcs)):
            self._link(index)

    def _link(self, index: int) -> None:
        """Find the arc that follows one. Where the outline touches itself, it is the first on the inside."""
        gaps = np.linalg.norm(self.ends[:, 0] - self.ends[index, 1], axis=1)
        pad = NEAR * self.region.tolerance
        gaps[index] = np.inf
        if gaps.min() > math.sqrt(pad * math.dist(*self.region.box)):
            return
        followers = np.flatnonzero(gaps <= gaps.min() + pad).tolist()
        (self.angles[index], _), self.next[index] = min((self._angle(index, other), other) for other in followers)

    def _angle(self, before: int, after: int) -> tuple[float, float]:
        """The interior angle, and for a tie the difference in curvature, which also tells a cusp from a crack."""
        point = self.ends[before, 1].tolist()
        headings, bends = [], []
        for arc in (self.arcs[before], self.arcs[after]):
            surface = self.region.surfaces[arc.number]
            x, y = (arc.facing * slope for slope in surface.gradient(point))
            headings.append(math.atan2(y, x))
            along = np.array([-y, x])
            curving = along @ np.array(surface.square) @ along if surface.square else 0.0
            bends.append(arc.facing * float(curving) / math.hypot(x, y) ** 3)
        angle = (math.pi + headings[0] - headings[1]) % math.tau
        if min(angle, math.tau - angle) < TANGENT:
            angle = 0.0 if sum(bends) < 0 else math.tau
        return angle, -sum(bends)

    def corners(self) -> Corners:
        turning = [
            index
            for index, following in self.next.items()
            if self.arcs[index].number != self.arcs[following].number or self.angles[index] == 0
        ]
        return Corners(self.ends[turning, 1], np.array([self.angles[index] for index in turning]))

    def polylines(self, count: int) -> list[np.ndarray]:
        """One line for each loop, with about `count` points on a full ellipse and none within a straight edge."""
        curved = np.linspace(0, 1, max(count // 4, 2))
        followers = set(self.next.values())
        left = dict.fromkeys(sorted(range(len(self.arcs)), key=lambda index: index in followers))
        lines = []
        while left:
            index: int | None = next(iter(left))
            parts: list[np.ndarray] = []
            while index is not None and index in left:
                del left[index]
                arc = self.arcs[index]
                path = _path(arc, curved) if self.region.surfaces[arc.number].square else self.ends[index]
                parts.append(path[1:] if parts else path)
                index = self.next.get(index)
            line = np.concatenate(parts)
            if index is not None:
                line[-1] = line[0]
            lines.append(line)
        return lines
