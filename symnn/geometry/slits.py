"""Opens a mesh along its slits, by giving each side its own vertices."""

from __future__ import annotations

import numpy as np

from symnn.geometry.triangulation import NoMesh, Triangulation, lattice, sides_of, without_each


def opened(found: Triangulation, slit: np.ndarray) -> Triangulation:
    """`slit` marks facets. Cells share a vertex only if they are joined around it by other facets, as at a tip."""
    sides, numbers = sides_of(found.cells, found.facets)
    cut = np.isin(sides, numbers[slit]) & (np.bincount(sides.ravel())[sides] == 2)
    if not cut.any():
        raise NoMesh("its slit lies nowhere inside it", "check the slit's ends")
    others = without_each(found.cells.shape[1])
    slots = np.arange(found.cells.size).reshape(found.cells.shape)[:, others][~cut]
    keys = sides[~cut][:, None] * (found.cells.max() + 1) + found.cells.ravel()[slots]
    groups = np.unique(keys.ravel(), return_inverse=True)[1]
    labels, before = np.arange(found.cells.size), None
    while not np.array_equal(labels, before):  # type: ignore[arg-type]
        before, least = labels.copy(), np.full(groups.max() + 1, labels.size)
        np.minimum.at(least, groups, labels[slots.ravel()])
        np.minimum.at(labels, slots.ravel(), least[groups])
    cells = np.unique(labels, return_inverse=True)[1].reshape(found.cells.shape)
    patches = np.zeros(sides.max() + 1, dtype=int)
    patches[numbers] = found.patches
    own = patches[sides]
    # The two sides become two faces, so that a tip is an edge between faces.
    middles = found.nodes.mean(1)[:, None].repeat(sides.shape[1], 1)[cut]
    pairs = np.argsort(sides[cut], kind="stable").reshape(-1, 2)
    corners = found.nodes[:, lattice(found.nodes.shape[2], found.degree).argmax(0)][:, others][cut][pairs[:, 0]]
    faces, other = own[cut], np.zeros(cut.sum(), dtype=int)
    for order, face in enumerate(np.unique(faces), 1):
        rows = faces[pairs[:, 0]] == face
        normal = np.linalg.svd(corners[rows][0, 1:] - corners[rows][0, :1])[2][-1]
        heights = (middles[pairs[rows]] @ normal) * np.sign(normal[abs(normal).argmax()])
        other[np.take_along_axis(pairs[rows], heights.argmax(1)[:, None], 1)] = found.patches.max() + order
    own[cut] = np.where(other, other, faces)
    after = sides_of(cells, cells[:0, 1:])[0]
    if (np.bincount(after.ravel())[after[cut]] != 1).any():
        raise NoMesh("the mesh is too coarse to open along the slit")
    return found._replace(cells=cells, facets=cells[:, others][own > 0], patches=own[own > 0])
