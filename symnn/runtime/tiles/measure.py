"""Sizes of functions, read off their weights."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.tiles.features import Features
from symnn.runtime.tiles.network import Layout
from symnn.runtime.tiles.sites import PatternSite, Site


class Measure:
    def __init__(self, layout: Layout, interior: list[Site]) -> None:
        self.layout, self.volume = layout, layout.tensor(layout.tiling.volume)
        self.cut = layout.tensor(np.flatnonzero(layout.tiling.cells.cut))
        parts = [site for site in interior if not isinstance(site, PatternSite)]
        self._triangles = {own: self._triangle(own, parts[0]) for own in set(layout.features)} if parts else {}

    def _triangle(self, own: Features, site: Site) -> Tensor:
        """For each cut cell, the matrix that takes weights to those on features orthonormal over the cell itself."""
        values = own.matrix(site.table, (0,) * self.layout.dim) * site.roots[..., None]
        stacks = values.flatten(0, 1).split((site.cells.unique(return_counts=True)[1] * values.shape[1]).tolist())
        triangles = [torch.linalg.qr(stack, mode="r")[1] for stack in stacks]
        return torch.stack([torch.nn.functional.pad(r, (0, 0, 0, own.size - len(r))) for r in triangles])

    def orthonormal(self, weights: Tensor, transposed: bool = False) -> Tensor:
        """Weights whose squares sum to the function's mean square on each cell, degree by degree."""
        if not self._triangles:
            return weights
        weights = weights.clone()
        for own, columns in zip(self.layout.features, self.layout.columns, strict=True):
            triangle = self._triangles[own] if transposed else self._triangles[own].mT
            weights[..., self.cut, columns] = torch.einsum("...ci,cij->...cj", weights[..., self.cut, columns], triangle)
        return weights

    def squares(self, weights: Tensor) -> Tensor:
        """Each unknown's mean square on each cell."""
        return self.orthonormal(weights).square() @ self.layout.owners

    def norms(self, weights: Tensor) -> Tensor:
        """Each unknown's root mean square over the tiling."""
        return (self.volume @ self.squares(weights)).sqrt()

    def flat(self, weights: Tensor) -> Tensor:
        """Vectors whose dot products are the mean products of the functions."""
        return (self.orthonormal(weights) * self.volume[:, None].sqrt()).flatten(-2)

    def mass(self, weights: Tensor) -> Tensor:
        """The gradient of half the mean square."""
        return self.orthonormal(self.orthonormal(weights) * self.volume[:, None], transposed=True)
