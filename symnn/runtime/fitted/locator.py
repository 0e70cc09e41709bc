"""Finds the cell that holds a point, and the point's barycentric coordinates, by Newton's method on the maps.

It starts from the tangent of a map at some sample in the cell. A straight cell needs only the one at its centre.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import Buffer
from torch.nn.functional import pad

from symnn.geometry.triangulation import lattice
from symnn.runtime.fitted.mesh import Mesh
from symnn.runtime.fitted.quadrature import inverted
from symnn.runtime.fitted.simplex import monomials

SAMPLES = 3  # the degree of a lattice in each curved cell: a sliver can bulge by many times its thickness
AFAR = 0.3  # on a tangent's reach, against its forecast
CANDIDATES = (3, 24)  # tangents that are tried in turn
NEWTON_STEPS = 6  # from a tangent's forecast to round-off
SETTLED = 1e-6  # a step whose square is below the error of any map
MOST_BULGE = 0.2  # of a cell: its map means nothing further out
UNSETTLED = 10  # on the last step, against a candidate that lies inside by chance
ON_FACE = 1e-10  # of a cell: a point that is further outside may belong to a neighbour of another material
FORECASTS_AT_ONCE = 2**20
FEW_CHILDREN = 16  # past which a product for each parent beats gathering them for each point


class Locator(torch.nn.Module):
    def __init__(self, mesh: Mesh) -> None:
        super().__init__()
        parents, counts, dim = mesh.parents, np.bincount(mesh.parent), mesh.dim
        self.degree, self.bent = parents.degree, bool(parents.curved.any())
        self.origin, self.curved = Buffer(parents.origin.clone()), Buffer(mesh.tensor(parents.curved))
        self.to_cell = Buffer(mesh.tensor(np.linalg.inv(mesh.frames)))
        self.maps = Buffer(parents.reference.in_monomials(parents.maps))
        places = (np.cumsum(counts) - counts)[:, None] + np.arange(counts.max()) % counts[:, None]
        self.offspring = Buffer(mesh.tensor(np.argsort(mesh.parent, kind="stable")[places]))
        inner, curved = (
            (SAMPLES * lattice(dim, SAMPLES) + 1 / (dim + 1)) / (SAMPLES + 1),
            np.flatnonzero(parents.curved),
        )
        samples = np.concatenate([np.full((len(counts), dim + 1), 1 / (dim + 1)), np.tile(inner, (len(curved), 1))])
        self.owners = Buffer(mesh.tensor(np.append(np.arange(len(counts)), curved.repeat(len(inner)))))
        self.samples = Buffer(mesh.tensor(samples))
        # One product for each kind of sample, since gathering a map for every sample takes seconds.
        centres, others = (monomials(mesh.tensor(each), self.degree).T for each in (samples[:1], inner))
        mapped = [(self.maps @ centres).movedim(3, 1), (self.maps[self.curved] @ others).movedim(3, 1)]
        at_origin, slopes = self._from(self.origin, torch.cat([each.flatten(0, 1) for each in mapped]), self.samples)
        self.tangents = Buffer(torch.cat([slopes, at_origin[:, None]], 1).permute(2, 1, 0).contiguous())

    @property
    def width(self) -> int:
        """About how many numbers it takes to find one point."""
        return max(self.offspring.shape[1], self.maps[0].numel())

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each point's parent, its coordinates there, and its cell, with no branch on the points. `find` is quicker."""
        parents, inside, _ = self._among(points, len(self.samples), CANDIDATES[-1] if self.bent else 1, early=False)
        return parents, inside, self._cells(parents, inside)

    @torch.no_grad()
    def find(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        parents, inside, depth = self._in_parts(points, len(self.maps), 1)
        rows = torch.arange(len(points), device=points.device)
        for count in CANDIDATES * self.bent:
            if not len(rows := rows[depth < -ON_FACE]):
                break
            parents[rows], inside[rows], depth = self._in_parts(points[rows], len(self.samples), count)
        if self.offspring.shape[1] <= FEW_CHILDREN:
            return parents, inside, self._cells(parents, inside)
        cells, (found, counts) = torch.empty_like(parents), parents.unique(return_counts=True)
        for children, own in zip(self.offspring[found], parents.argsort().split(counts.tolist()), strict=True):
            cells[own] = children[(inside[own] @ self.to_cell[children].permute(2, 1, 0)).amin(0).argmax(1)]
        return parents, inside, cells

    def step(self, points: Tensor, parents: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
        """Better coordinates, and their gradients as points by axes by vertices."""
        mapped = (monomials(inside, self.degree)[:, None] @ self.maps[parents].flatten(1, 2).mT).view(
            points.shape[0], *self.maps.shape[1:3]
        )
        return self._from(points, mapped, inside)

    def _from(self, points: Tensor, mapped: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
        inverse = inverted(mapped[:, 1:].permute(1, 2, 0))[0].permute(2, 0, 1)
        slopes = torch.cat([-inverse.sum(2, keepdim=True), inverse], 2)
        return inside + ((points - self.origin - mapped[:, 0])[:, None] @ slopes)[:, 0], slopes

    def _in_parts(self, points: Tensor, tangents: int, count: int) -> list[Tensor]:
        size = 1 + FORECASTS_AT_ONCE // max(tangents, count * self.maps[0].numel() // 4)
        found = [self._among(part, tangents, count, early=True) for part in points.split(size)]
        return [torch.cat(each) for each in zip(*found, strict=True)]

    def _among(self, points: Tensor, tangents: int, count: int, early: bool) -> tuple[Tensor, Tensor, Tensor]:
        """From the best few of the first so many tangents: the parent, the coordinates there, and their least."""
        forecasts = pad(points - self.origin, (0, 1), value=1.0) @ self.tangents[..., :tangents]
        scores = forecasts.amin(0)
        if count > 1:
            reaches = (forecasts - self.samples[:tangents].T[:, None]).abs().amax(0)
            scores = scores - AFAR * reaches * self.curved[self.owners[:tangents]]
        chosen = scores.topk(count := min(count, tangents)).indices
        inside = forecasts.gather(2, chosen.expand(len(forecasts), -1, -1)).flatten(1).T
        tried, parents = points[:, None].expand(-1, count, -1).flatten(0, 1), self.owners[chosen.flatten()]
        moved, curved = torch.zeros_like(inside[:, 0]), self.curved[parents]
        for _ in range(NEWTON_STEPS * self.bent):
            if not early:
                better, moved = self._bounded_step(tried, parents, inside)
                inside, moved = torch.where(curved[:, None], better, inside), moved * curved
            elif len(rows := curved.nonzero()[:, 0]):
                inside[rows], moved[rows] = self._bounded_step(tried[rows], parents[rows], inside[rows])
                # One that lies outside by more than its last step will stay there, which in the end may be the best.
                curved &= (moved > SETTLED) & ((inside.amin(1) > -2 * moved) | (count == CANDIDATES[-1]))
        depth, best = (inside.amin(1) - UNSETTLED * moved * (moved > SETTLED)).view(-1, count).max(1)
        best = best + count * torch.arange(points.shape[0], device=points.device)
        return parents[best], inside[best], depth

    def _bounded_step(self, points: Tensor, parents: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
        before = inside.clamp(min=-MOST_BULGE)
        before = before / before.sum(1, keepdim=True)
        after = self.step(points, parents, before)[0].nan_to_num(-1)
        return after, (after - before).abs().amax(1)

    def _cells(self, parents: Tensor, inside: Tensor) -> Tensor:
        children = self.offspring[parents]
        depths = (inside[:, None, :, None] * self.to_cell[children]).sum(2).amin(2)
        return children.gather(1, depths.argmax(1)[:, None])[:, 0]
