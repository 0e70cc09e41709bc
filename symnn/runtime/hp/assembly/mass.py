"""Sizes of functions, read off their weights."""

from __future__ import annotations

import torch
from torch import Tensor

from symnn.runtime.hp.assembly.points import PatternQuadrature, Quadrature
from symnn.runtime.hp.linalg.factor import cholesky
from symnn.runtime.hp.linalg.jacobian import square
from symnn.runtime.hp.space.basis import Basis
from symnn.runtime.hp.space.function_space import FunctionSpace


class MassMatrix:
    def __init__(self, space: FunctionSpace, interior: list[Quadrature]) -> None:
        self.space, self.volume = space, space.tensor(space.mesh.volume)
        parts = [quadrature for quadrature in interior if not isinstance(quadrature, PatternQuadrature)]
        self._triangles: dict[Basis, Tensor] = {}
        if parts:
            self.cut = torch.cat([quadrature.cells for quadrature in parts])
            self._triangles = {own: torch.cat([self._triangle(own, s) for s in parts]) for own in set(space.bases)}

    def _triangle(self, own: Basis, quadrature: Quadrature) -> Tensor:
        """For each cut cell, the matrix that takes weights to those on a basis orthonormal over the cell itself."""
        gram = square(own.matrix(quadrature.table, (0,) * self.space.dim).mul_(quadrature.roots[..., None]))
        return cholesky(gram, gram.diagonal(dim1=1, dim2=2)).mT

    def orthonormal(self, weights: Tensor, transposed: bool = False) -> Tensor:
        """Weights whose squares sum to the function's mean square on each cell, degree by degree."""
        if not self._triangles:
            return weights
        weights = weights.clone()
        for own, columns in zip(self.space.bases, self.space.columns, strict=True):
            triangle = self._triangles[own] if transposed else self._triangles[own].mT
            weights[..., self.cut, columns] = torch.einsum(
                "...ci,cij->...cj", weights[..., self.cut, columns], triangle
            )
        return weights

    def squares(self, weights: Tensor) -> Tensor:
        """Each unknown's mean square on each cell."""
        return self.orthonormal(weights).square() @ self.space.owners

    def norms(self, weights: Tensor) -> Tensor:
        """Each unknown's root mean square over the mesh. A complex one's parts both take that of the whole."""
        return (self.volume @ self.squares(weights) @ self.space.kin).sqrt()

    def flat(self, weights: Tensor) -> Tensor:
        """Vectors whose dot products are the mean products of the functions."""
        return (self.orthonormal(weights) * self.volume[:, None].sqrt()).flatten(-2)

    def apply(self, weights: Tensor) -> Tensor:
        """The gradient of half the mean square."""
        return self.orthonormal(self.orthonormal(weights) * self.volume[:, None], transposed=True)
