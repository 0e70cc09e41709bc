"""A mesh of curved simplices as plain arrays, which need no CAD kernel."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np


class NoMesh(Exception):
    """The shape cannot be given to the kernel, or the kernel or the mesher failed on it."""


class Triangulation(NamedTuple):
    cells: np.ndarray  # the vertices of each
    nodes: np.ndarray  # each cell's map, at the points of `lattice`
    degree: int  # of the maps
    facets: np.ndarray  # the vertices of those that lie on a face of the shape or of a cut
    patches: np.ndarray  # the face that each lies on
    error: float  # of the maps, relative to their cells


def lattice(dim: int, degree: int) -> np.ndarray:
    """The evenly spaced points of a simplex, in barycentric coordinates."""
    choices = np.array(list(itertools.combinations_with_replacement(range(dim + 1), degree)))
    return (choices[..., None] == np.arange(dim + 1)).mean(1)
