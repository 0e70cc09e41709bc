"""One Gauss-Newton step in a richer space, on fresh points. The size of that correction is the error."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.program import Caputo, Settings
from symnn.runtime.evaluate import values
from symnn.runtime.neural.blocks import Orders
from symnn.runtime.neural.network import NamedNetwork, Site
from symnn.runtime.neural.norm import MARGIN, ErrorNorm, Estimate
from symnn.runtime.neural.optimizers import Team
from symnn.runtime.neural.plan import Plan, even_sampling
from symnn.runtime.result import Session
from symnn.runtime.train import MOST_TILED_COORDINATES
from symnn.status import Status

POLYNOMIALS, HIGHEST_DEGREE, MONOMIALS = 350, 48, 14
MOST_COLUMNS, ROWS_PER_COLUMN = 1200, 3
RIDGE = 1e-12
TRUSTED_REMAINDER = 0.1  # of the residual, after the correction
RESOLVED = 1e-7  # beside a singular trial function, only so small a correction shows that the network is smooth
NOISE = 1e-11  # a balanced residual this small is mostly round-off, which no correction removes
LARGEST_GAIN = 1e6  # from balanced residual to error; beyond it some function all but solves the homogeneous problem
EXACT_DATA_WEIGHT = 1e-8  # beside the equations, which must hold exactly


class Corrected:
    """A network plus a multiple of its derivative by each weight."""

    def __init__(self, network: NamedNetwork, step: Tensor) -> None:
        self.network, self.step = network, step
        self.arrays = network.arrays

    def boxes(self) -> tuple[Tensor, Tensor, int]:
        """Of another order, so that comparing integrals shows the error of the rule too."""
        lo, hi, order = self.network.boxes()
        return lo, hi, order - 1

    def jets(self, points: Tensor, wanted: Sequence[tuple[int, Orders]]) -> Tensor:
        network, size = self.network, len(self.step)

        def change(unknown: int, orders: Orders, chunk: Tensor) -> Tensor:
            site, matrix = Site(network, unknown, chunk, [orders])(network.weights), chunk.new_zeros(len(chunk), size)
            site.add_jacobian(torch.ones_like(site.values), matrix)
            return site.values[0] + matrix @ self.step

        chunks = points.split(max(64, (1 << 21) // size))
        return torch.stack([torch.cat([change(*jet, chunk) for chunk in chunks]) for jet in wanted])


def _enriched(network: NamedNetwork) -> NamedNetwork:
    """The same function, with polynomials of zero weight added."""
    dim = max(1, *(len(unknown.axes) for unknown in network.program.unknowns))
    below = max(2, *(n for n in range(1, HIGHEST_DEGREE) if math.comb(n - 1 + dim, dim) <= POLYNOMIALS))
    # Only a sum of powers keeps its fractional derivatives in closed form.
    fractional = any(isinstance(probe, Caputo) for term in network.program.terms for probe in term.kernel.probes)
    powers = fractional and all(kind == "muntz" for kind, _ in network.design)
    richer = network.redesigned((*network.design, ("muntz", (MONOMIALS,)) if powers else ("legendre", (below,))))
    for part in richer.parts:  # whole powers, for the added terms of a sum of powers
        richer.weights[part.inner] = torch.arange(part.block.inner, device=richer.centre.device)
    for unknown in range(len(network.scales)):
        for old, new in zip(network.parts_of(unknown), richer.parts_of(unknown), strict=False):
            richer.weights[new.outer] = network.weights[old.outer]
            richer.weights[new.inner] = network.weights[old.inner]
    return richer


def estimate_by_correction(
    network: NamedNetwork, norm: ErrorNorm, random: np.random.Generator
) -> tuple[Estimate, bool]:
    """The estimate, and whether it can be trusted."""
    richer = _enriched(network)
    program, weights = richer.program, richer.weights.data
    width = richer.size if richer.size <= 8 * MOST_COLUMNS else richer.outer
    spare = min(width - richer.outer, max(0, MOST_COLUMNS - richer.outer))
    columns = [*range(richer.outer), *(richer.outer + np.sort(random.choice(width - richer.outer, spare, False)))]
    plan = Plan(richer, Settings(), "equation", Team(), Session())
    plan.balance(richer, weights)
    plan.data_weight = EXACT_DATA_WEIGHT
    count = max(1000, ROWS_PER_COLUMN * len(columns) // len(program.unknowns))
    batch = plan.draw(count, even_sampling(program), random)
    residual, matrix = plan.loss(richer, batch).squares(weights, width)
    matrix = matrix[:, columns]
    if not (residual.isfinite().all() and matrix.isfinite().all()):
        return Estimate(math.inf), False

    # A second right-hand side of noise finds how much the problem can amplify a residual.
    lengths = _lengths(richer, matrix, columns)
    noise = residual.new_tensor(random.normal(size=len(residual) + len(columns)))
    targets = torch.stack([torch.cat([-residual, 0 * lengths]), noise], 1)
    stacked = torch.cat([torch.cat([matrix, torch.diag(RIDGE * lengths)]), targets], 1)
    triangle, size = torch.linalg.qr(stacked, mode="r")[1], len(columns)
    solved = torch.linalg.solve_triangular(triangle[:size, :size], triangle[:size, size:], upper=True)
    steps = weights.new_zeros(2, width)
    steps[:, columns] = solved.T

    measured = sum(len(column.values) for column in program.data)
    equations = slice(0, len(residual) - measured)
    removed, before = matrix @ solved, residual[equations].norm()
    after = (residual + removed[:, 0])[equations].norm()
    corrected = Corrected(richer, steps[0])
    # The part of the residual that the correction leaves is taken to do as much harm as the part that it removes.
    shortfall = max(1.0, float(before / removed[equations, 0].norm()))
    found = Estimate(MARGIN * norm.distance(corrected) * shortfall, corrected)
    explained = bool(after <= TRUSTED_REMAINDER * before or before <= NOISE)
    if not explained and len(richer.centre) <= MOST_TILED_COORDINATES:
        found.error = max(found.error, min(1.0, float(after)))
    if measured:
        found.uncertainty = _standard_errors(richer, columns, triangle[:size, :size], residual[equations.stop :])
        return found, True
    disturbed = Corrected(richer, steps[1] * (1e-12 / removed[:, 1].norm()))
    if norm.own.any():
        gain = norm.distance(disturbed) / 1e-12
    else:  # beside a solution that is zero, any change would look large
        gain = float((values(program, disturbed, norm.sample.points).T / network.scales).abs().max()) / 1e-12
    if gain > LARGEST_GAIN:
        advice = "the conditions do not seem to fix the solution: add one, such as a value at a point"
        return Estimate(max(found.error, 1.0), corrected, (Status.NOT_UNIQUE, advice)), False
    return found, explained and found.error < (RESOLVED if program.reference else 0.1)


def _lengths(network: NamedNetwork, matrix: Tensor, columns: list[int]) -> Tensor:
    """Of each column, but not far below the longest of the same unknown: one that short is mostly round-off."""
    owners = matrix.new_zeros(network.size, dtype=torch.long)
    for part in network.parts:
        owners[part.outer] = owners[part.inner] = part.unknown
    lengths, owners = matrix.norm(dim=0), owners[columns]
    longest = torch.zeros_like(network.scales).scatter_reduce(0, owners, lengths, "amax")[owners]
    return torch.where(longest > 0, torch.maximum(lengths, 1e-6 * longest), 1.0)


def _standard_errors(network: NamedNetwork, columns: list[int], triangle: Tensor, misfits: Tensor) -> dict[str, float]:
    """Of the unknown numbers, from the scatter of the data about the fit."""
    program = network.program
    numbers = {unknown.name: index for index, unknown in enumerate(program.unknowns) if not unknown.axes}
    scatter = misfits.norm() / math.sqrt(max(1, len(misfits) - len(numbers)))
    found = {}
    for name, index in numbers.items():
        site = Site(network, index, network.centre[None], [(0,) * len(network.centre)])(network.weights)
        site.add_jacobian(torch.ones_like(site.values), slopes := triangle.new_zeros(1, network.size))
        unit = slopes[:, columns].T
        found[name] = float(scatter * torch.linalg.solve_triangular(triangle.T, unit, upper=False).norm())
    return found
