"""The gradient of a linear problem on one small hidden layer, in as few tensor operations as possible.

At the paper's size every operation costs about the same few microseconds, so their number is the cost of a step.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.neural.blocks import Orders, Shallow
from symnn.runtime.neural.blocks.activations import SLOPES, polynomial
from symnn.runtime.neural.blocks.shallow import Monomials
from symnn.runtime.neural.losses import ResidualLoss
from symnn.runtime.neural.optimizers import Objective

MOST_ENTRIES = 200_000  # jets by points by units; above it, arithmetic outweighs the overhead that this saves


def fuse(loss: ResidualLoss) -> Objective:
    """An objective with the same gradient, which is cheaper where that is possible."""
    parts, block = loss.network.parts, loss.network.parts[0].block
    plain = type(loss) is ResidualLoss and loss.team.size == 1 and len(parts) == 1
    if not (plain and isinstance(block, Shallow) and block.kind in SLOPES):
        return loss
    if not all(part.rows.affine and len(part.rows.readings) == 1 for part in loss.squared):
        return loss
    readings = [part.rows.readings[0] for part in loss.squared]
    jets = len({jet for reading in readings for jet in reading.site.own})
    if jets * sum(len(part.rows) for part in loss.squared) * block.outer > MOST_ENTRIES:
        return loss
    return loss if any(reading.repeats is not None for reading in readings) else Fused(loss, block)


class Fused:
    """Every derivative of the activation is a polynomial in its value, so one table of powers serves them all.

    Each step writes into the same tables. Their views are made once, as a view costs as much as a product.
    """

    def __init__(self, loss: ResidualLoss, block: Shallow) -> None:
        self.loss, self.hessian, self.linearise = loss.loss, loss.hessian, loss.linearise
        self.activation = torch.sigmoid if block.kind == "sigmoid" else torch.tanh
        jets, points, slopes = _operator(loss)
        inputs, units, count = block.inputs, block.outer, loss.network.size
        self.inputs = torch.cat([points, torch.ones_like(points[:, :1])], 1)
        self.padded = points.new_ones(count + 1)
        self.given, self.layer = self.padded[:count], self.padded[units:count].view(-1, units)

        # Each product doubles the powers known. No derivative of a sigmoid has a constant term.
        lowest, highest = int(block.kind == "sigmoid"), max(map(sum, jets)) + 2
        powers = points.new_ones(highest + 1, len(points), units)
        self.first_power, self.doublings = powers[1], []
        for known in (2**k for k in range((highest - 1).bit_length())):
            new = powers[known + 1 : 2 * known + 1]
            self.doublings.append((powers[1 : len(new) + 1], powers[known], new))
        self.powers = powers[lowest:].flatten(0, 1)
        self.powers_by_unit = self.powers.T

        # The operator applied to each power: as it is, and for a change of a unit's argument along each input.
        own, following = (
            points.new_tensor(_series(block.kind, jets, extra, highest))[:, lowest:, None] for extra in (0, 1)
        )
        operator, by_input = own * slopes[:, None], following * (self.inputs.T[:, None] * slopes)[:, :, None]
        self.operator, self.adjoint = operator.flatten(1), 2 * torch.cat([operator[None], by_input]).flatten(0, 2)

        # The residual is the sum of the rows of `summands`, of which the first does not depend on the weights.
        self.summands = torch.cat([loss.residual(points.new_zeros(count))[None], operator.flatten(0, 1)])
        self.fields, self.ones = self.summands[1:].view_as(self.operator), points.new_ones(1, len(self.summands))
        self.residual = points.new_empty(len(points))
        self.residual_row = self.residual[None]

        # A moment sums the residual times a row of the adjoint over points and powers, for each jet and unit.
        self.pulled, self.moments = torch.empty_like(self.adjoint), points.new_empty((inputs + 2) * len(jets), units)
        self.pulled_rows, self.plain_moments = self.pulled.view(len(self.moments), -1), self.moments[: len(jets)]

        # The gradient sums terms that are each a moment times a product of weights.
        places, self.collect = _gathering(Monomials(jets, points), inputs, units)
        self.places, self.gathered = places.flatten(), points.new_empty(places.numel())
        self.first_factor, self.second_factor, *self.more_factors = self.gathered.view(places.shape)
        self.products = torch.empty_like(self.first_factor)
        self.amplitudes = self.products[len(jets) : 2 * len(jets)]
        self.direct, self.lowered = (
            self.products[: len(self.moments)],
            self.products[len(self.moments) :].view(inputs, -1, units),
        )

    def gradient(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        self.given.copy_(weights)
        self.activation(self.inputs.mm(self.layer), out=self.first_power)
        for lower, known, higher in self.doublings:
            torch.mul(lower, known, out=higher)
        torch.index_select(self.padded, 0, self.places, out=self.gathered)
        torch.mul(self.first_factor, self.second_factor, out=self.products)
        for factor in self.more_factors:
            self.products.mul_(factor)
        torch.mm(self.amplitudes, self.powers_by_unit, out=self.fields).mul_(self.operator)
        torch.mm(self.ones, self.summands, out=self.residual_row)
        torch.mul(self.adjoint, self.residual, out=self.pulled)
        self.direct.mul_(torch.mm(self.pulled_rows, self.powers, out=self.moments))
        self.lowered.mul_(self.plain_moments)
        return self.residual.dot(self.residual), self.collect.mm(self.products).view(-1)


def _series(kind: str, jets: list[Orders], extra: int, highest: int) -> np.ndarray:
    """For each jet, the activation's derivative of that order plus `extra`, as coefficients of its powers."""
    rows = [polynomial(kind, sum(jet) + extra).coef for jet in jets]
    return np.array([np.pad(row, (0, highest + 1 - len(row))) for row in rows])


def _operator(loss: ResidualLoss) -> tuple[list[Orders], Tensor, Tensor]:
    """The jets of all terms, all their points, and the weighted slope by each jet at each point."""
    sites = [part.rows.readings[0].site for part in loss.squared]
    jets, columns = sorted({jet for site in sites for jet in site.own}), []
    for part, site in zip(loss.squared, sites, strict=True):
        assert part.rows.affine
        slopes = part.rows.affine[1][part.rows.readings[0].index] * site.factors * part.roots
        columns.append(slopes.new_tensor([[jet == own for own in site.own] for jet in jets]) @ slopes)
    return jets, torch.cat([site.inputs for site in sites]), torch.cat(columns, 1)


def _gathering(monomials: Monomials, inputs: int, units: int) -> tuple[Tensor, Tensor]:
    """Where each product's factors lie among the weights, which a 1 follows; and the matrix that sums the terms.

    The products come in groups, with a row for each jet: `w^orders`, for the outer weights `a`; `a * w^orders`, for
    each row of the layer; and `a * w^orders` less one `w`, for each input, where the exponent comes down.
    """
    unit, one = torch.arange(units, device=monomials.own.device), (inputs + 2) * units
    factors = monomials.factors[:, :, None]
    inner = torch.where(factors < inputs, (factors + 1) * units + unit, one)
    rows = torch.cat([monomials.own.expand(inputs + 2, -1), monomials.below.T])
    outer = unit.repeat(*rows.shape, 1, 1)
    outer[0] = one
    places = torch.cat([outer, inner[rows]], 2).flatten(0, 1).transpose(0, 1)
    exponents = monomials.exponents[:, :, 0].T
    targets = torch.eye(inputs + 2, dtype=exponents.dtype, device=exponents.device)[:, :, None]
    collect = torch.cat([targets.expand(-1, -1, exponents.shape[1]), targets[:, 1:-1] * exponents], 1)
    return places, collect.flatten(1)
