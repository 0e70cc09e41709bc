"""Sizes of functions, read off their weights."""

from __future__ import annotations

import torch
from torch import Tensor

from symnn.runtime.tiles.factor import cholesky
from symnn.runtime.tiles.features import Features
from symnn.runtime.tiles.jacobian import square
from symnn.runtime.tiles.layout import Layout
from symnn.runtime.tiles.sites import PatternSite, Site


class Measure:
    def __init__(self, layout: Layout, interior: list[Site]) -> None:
        self.layout, self.volume = layout, layout.tensor(layout.tiling.volume)
        parts = [site for site in interior if not isinstance(site, PatternSite)]
        self._triangles: dict[Features, Tensor] = {}
        if parts:
            self.cut = torch.cat([site.cells for site in parts])
            self._triangles = {own: torch.cat([self._triangle(own, s) for s in parts]) for own in set(layout.features)}

    def _triangle(self, own: Features, site: Site) -> Tensor:
        """For each cut cell, the matrix that takes weights to those on features orthonormal over the cell itself."""
        gram = square(own.matrix(site.table, (0,) * self.layout.dim).mul_(site.roots[..., None]))
        return cholesky(gram, gram.diagonal(dim1=1, dim2=2)).mT

    def orthonormal(self, weights: Tensor, transposed: bool = False) -> Tensor:
        """Weights whose squares sum to the function's mean square on each cell, degree by degree."""
        if not self._triangles:
            return weights
        weights = weights.clone()
        for own, columns in zip(self.layout.features, self.layout.columns, strict=True):
            triangle = self._triangles[own] if transposed else self._triangles[own].mT
            weights[..., self.cut, columns] = torch.einsum(
                "...ci,cij->...cj", weights[..., self.cut, columns], triangle
            )
        return weights

    def squares(self, weights: Tensor) -> Tensor:
        """Each unknown's mean square on each cell."""
        return self.orthonormal(weights).square() @ self.layout.owners

    def norms(self, weights: Tensor) -> Tensor:
        """Each unknown's root mean square over the tiling. A complex one's parts both take that of the whole."""
        return (self.volume @ self.squares(weights) @ self.layout.kin).sqrt()

    def flat(self, weights: Tensor) -> Tensor:
        """Vectors whose dot products are the mean products of the functions."""
        return (self.orthonormal(weights) * self.volume[:, None].sqrt()).flatten(-2)

    def mass(self, weights: Tensor) -> Tensor:
        """The gradient of half the mean square."""
        return self.orthonormal(self.orthonormal(weights) * self.volume[:, None], transposed=True)
