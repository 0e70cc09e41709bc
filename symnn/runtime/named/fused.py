"""The gradient of a linear problem on one small hidden layer, in as few tensor operations as possible.

At the paper's size every operation costs about the same few microseconds, so their number is the cost of a step.
"""

from __future__ import annotations

import itertools

import torch
from torch import Tensor

from symnn.runtime.named.blocks import Orders, Shallow
from symnn.runtime.named.blocks.activations import SLOPES, polynomial
from symnn.runtime.named.blocks.shallow import Monomials
from symnn.runtime.named.losses import ResidualLoss
from symnn.runtime.optimizers import Objective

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
    """Every derivative of the activation is a polynomial in its value, so one table of powers serves them all."""

    def __init__(self, loss: ResidualLoss, block: Shallow) -> None:
        self.loss, self.hessian, self.linearise = loss.loss, loss.hessian, loss.linearise
        self.activation = torch.sigmoid if block.kind == "sigmoid" else torch.tanh
        jets, points, slopes = _operator(loss)
        inputs, units, count = block.inputs, block.outer, loss.network.size
        self.offset = loss.residual(points.new_zeros(count))
        self.inputs = torch.cat([points, torch.ones_like(points[:, :1])], 1)
        self.padded = points.new_ones(count + 1)
        self.given, self.layer = self.padded[:count], self.padded[units:count].view(-1, units)

        # The operator applied to each power: for the residual, and for the gradient's two kinds of term.
        degrees = max(map(sum, jets)) + 3
        series = [[polynomial(block.kind, sum(jet) + extra).coef for jet in jets] for extra in (0, 1)]
        own, following = points.new_tensor([[[*each, *[0] * (degrees - len(each))] for each in row] for row in series])
        self.operator = (own[:, :, None] * slopes[:, None]).flatten(0, 1)
        by_input = following[:, :, None] * (self.inputs.T[:, None] * slopes)[:, :, None]
        self.adjoint = 2 * torch.cat([(own[:, :, None] * slopes[:, None])[None], by_input])
        self.powers = points.new_ones(degrees, len(points), units)
        self.power_rows, self.flat_powers = self.powers.unbind()[1:], self.powers.flatten(0, 1)
        self.unit_powers = self.flat_powers.T
        self.fields = torch.empty_like(self.operator)
        self.flat_fields, self.field_columns = self.fields.view(len(jets), -1), self.fields.T
        self.pulled = torch.empty_like(self.adjoint)
        self.flat_pulled = self.pulled.view(-1, degrees * len(points))
        self.moments = points.new_empty(inputs + 2, len(jets), units)
        self.flat_moments, self.plain = self.moments.flatten(0, 1), self.moments[0]
        self.ones = points.new_ones(len(self.operator))

        # One gather and one product give a * w^orders, and its derivatives by a and by each w.
        self.places, self.exponents = _gathering(Monomials(jets, points), inputs, units)
        self.products = points.new_empty(inputs + 2, len(jets), units)
        self.amplitudes, self.lowered = self.products[0], self.products[1:]
        self.terms = torch.empty_like(self.products)
        self.leading = self.terms[:-1]
        self.inner_only = (torch.arange(inputs + 2, device=points.device) > 0).to(points)[:, None, None]

    def gradient(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        self.given.copy_(weights)
        first = self.activation(self.inputs.mm(self.layer), out=self.power_rows[0])
        for lower, higher in itertools.pairwise(self.power_rows):
            torch.mul(lower, first, out=higher)
        torch.prod(self.padded.take(self.places), 0, out=self.products)
        torch.mm(self.amplitudes, self.unit_powers, out=self.flat_fields)
        self.fields.mul_(self.operator)
        residual = self.offset.addmv(self.field_columns, self.ones)
        torch.mul(self.adjoint, residual, out=self.pulled)
        torch.mm(self.flat_pulled, self.flat_powers, out=self.flat_moments)
        torch.mul(self.moments, self.amplitudes * self.inner_only, out=self.terms)
        self.leading.addcmul_(self.lowered * self.exponents, self.plain)
        return residual.dot(residual), self.terms.sum(1).view(-1)


def _operator(loss: ResidualLoss) -> tuple[list[Orders], Tensor, Tensor]:
    """The jets of all terms, all their points, and the weighted slope by each jet at each point."""
    sites = [part.rows.readings[0].site for part in loss.squared]
    jets, columns = sorted({jet for site in sites for jet in site.own}), []
    for part, site in zip(loss.squared, sites, strict=True):
        assert part.rows.affine
        slopes = part.rows.affine[1][part.rows.readings[0].probes] * site.factors * part.roots
        columns.append(slopes.new_tensor([[jet == own for own in site.own] for jet in jets]) @ slopes)
    return jets, torch.cat([site.inputs for site in sites]), torch.cat(columns, 1)


def _gathering(monomials: Monomials, inputs: int, units: int) -> tuple[Tensor, Tensor]:
    """Where each product's factors lie among the weights, which a 1 follows; and the exponents that come down."""
    unit, one = torch.arange(units, device=monomials.own.device), (inputs + 2) * units
    factors = monomials.factors[:, :, None]
    inner = torch.where(factors < inputs, (factors + 1) * units + unit, one)
    rows = torch.cat([monomials.own[:, None], monomials.own[:, None], monomials.below], 1)
    outer = unit.repeat(len(rows), inputs + 2, 1, 1)
    outer[:, 1] = one
    exponents = torch.cat([torch.ones_like(monomials.exponents[:, :1]), monomials.exponents], 1)
    return torch.cat([outer, inner[rows]], 2).permute(2, 1, 0, 3).contiguous(), exponents.transpose(0, 1).contiguous()
