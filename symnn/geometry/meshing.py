"""The coarsest mesh of curved simplices that fits a shape, from netgen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from netgen import meshing, occ

from symnn.geometry.cad import Frame, regions
from symnn.geometry.triangulation import NoMesh, Triangulation, lattice
from symnn.program import ShapeData

DEGREES = (4, 6, 8, 10, 12)  # of the cells' maps, each of which shows the error of the one before
COARSEST = {"segmentsperedge": 0.3, "grading": 0.7, "closeedgefac": None}  # the solver refines where it needs to


def triangulate(
    shape: ShapeData, cuts: Sequence[ShapeData], lo: np.ndarray, hi: np.ndarray, accuracy: float, fineness: float
) -> Triangulation:
    """`fineness` is the number of cells for each radius of curvature."""
    frame = Frame(lo, hi)
    try:
        geometry = occ.OCCGeometry(regions(frame, shape, cuts), dim=frame.dim)
        mesh = geometry.GenerateMesh(curvaturesafety=fineness, **COARSEST)
    except (occ.OCCException, meshing.NgException, RuntimeError) as cause:
        raise NoMesh(str(cause)) from None
    by_dimension = (mesh.Elements1D, mesh.Elements2D, mesh.Elements3D)
    cells, facets = (by_dimension[dim - 1]().NumPy() for dim in (frame.dim, frame.dim - 1))
    if not len(cells):
        raise NoMesh("the mesher gave no cells")
    nodes, degree, error = _maps(mesh, len(cells), frame.dim, accuracy)
    vertices = (
        each["nodes"][:, :count].astype(int) - 1 for each, count in ((cells, frame.dim + 1), (facets, frame.dim))
    )
    return Triangulation(next(vertices), frame.back(nodes), degree, next(vertices), facets["index"].astype(int), error)


def _maps(mesh: Any, count: int, dim: int, accuracy: float) -> tuple[np.ndarray, int, float]:
    """The nodes, degree and error of the lowest maps that are accurate enough."""

    def mapped(degree: int) -> np.ndarray:
        points = np.ascontiguousarray(lattice(dim, degree)[:, :dim])
        nodes = np.zeros((count, len(points), dim))
        mesh.CalcElementMapping(points, nodes)
        return nodes

    corners, degree = mapped(1), 1
    sizes, nodes, sample = np.ptp(corners, axis=1).max(1), corners, mapped(DEGREES[0] + 1)
    for higher in DEGREES:
        mesh.Curve(higher)
        before, sample = sample, mapped(DEGREES[0] + 1)
        if (error := float((abs(sample - before).max((1, 2)) / sizes).max())) <= accuracy or higher == DEGREES[-1]:
            break
        nodes, degree = mapped(higher), higher
    return nodes, degree, error
