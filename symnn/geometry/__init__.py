"""Exact constructive geometry: membership, bounds, and quadrature on the part of a shape that lies in a box."""

from symnn.geometry.kinds import is_meshed
from symnn.geometry.loops import Corners
from symnn.geometry.rules import surface_rule, volume_rule
from symnn.geometry.sampling import sample_inside, sample_outline, volume
from symnn.geometry.shape import Shape, build, clipped_bounds

__all__ = [
    "Corners",
    "Shape",
    "build",
    "clipped_bounds",
    "is_meshed",
    "sample_inside",
    "sample_outline",
    "surface_rule",
    "volume",
    "volume_rule",
]
