"""The gradient of a linear problem on one small hidden layer, in as few tensor operations as possible.

At the paper's size every operation costs about the same few microseconds, so their number is the cost of a step.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.named.blocks import Shallow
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
    """The residual is `offset + sum over jets and units of coefficient * a * w^orders * activation^(k)`."""

    def __init__(self, loss: ResidualLoss, block: Shallow) -> None:
        self.loss, self.hessian, self.linearise, self.units = loss.loss, loss.hessian, loss.linearise, block.outer
        self.activation = torch.sigmoid if block.kind == "sigmoid" else torch.tanh
        sites = [part.rows.readings[0].site for part in loss.squared]
        jets = sorted({jet for site in sites for jet in site.own})
        points = torch.cat([site.inputs for site in sites])
        self.inputs = torch.cat([torch.ones_like(points[:, :1]), points], 1).roll(-1, 1)
        self.offset = loss.residual(points.new_zeros(loss.network.size))
        columns = []
        for part, site in zip(loss.squared, sites, strict=True):
            assert part.rows.affine
            slopes = part.rows.affine[1][part.rows.readings[0].probes] * site.factors * part.roots
            own = slopes.new_zeros(len(jets), len(part.rows))
            columns.append(own.index_add(0, own.new_tensor([jets.index(jet) for jet in site.own]).long(), slopes))
        self.coefficients = torch.cat(columns, 1)

        # Each jet's derivative of the activation, and the next, as combinations of the activation's powers.
        self.highest = max(map(sum, jets)) + 2
        series = [polynomial(block.kind, sum(jet) + extra).coef[:] for extra in (0, 1) for jet in jets]
        self.series = points.new_tensor(np.array([np.pad(each, (0, self.highest + 1 - len(each))) for each in series]))
        self.powers = points.new_ones(self.highest + 1, len(points), block.outer)
        self.power_rows, self.flat_powers = self.powers.unbind(), self.powers.flatten(1)
        self.derivatives = points.new_empty(2 * len(jets), len(points), block.outer)
        self.flat_derivatives, self.own = self.derivatives.flatten(1), self.derivatives[: len(jets)]

        # One gather from [weights, 1] and one product give a * w^orders and its derivatives by a and by each w.
        monomials, inputs, one = Monomials(jets, points), block.inputs, loss.network.size
        unit = torch.arange(block.outer, device=points.device)
        factors = monomials.factors[:, :, None]
        places = torch.where(factors < inputs, (factors + 1) * block.outer + unit, one)
        rows = torch.cat([monomials.own[:, None], monomials.own[:, None], monomials.below], 1)
        outer = unit.repeat(len(jets), inputs + 2, 1, 1)
        outer[:, 1] = one
        self.places = torch.cat([outer, places[rows]], 2).permute(2, 1, 0, 3).contiguous()
        self.exponents = 2 * torch.cat([torch.ones_like(monomials.exponents[:, :1]), monomials.exponents], 1).transpose(
            0, 1
        )
        self.padded = points.new_ones(one + 1)
        self.given, self.layer = self.padded[:one], self.padded[block.outer : one].view(-1, block.outer)
        self.products = points.new_empty(inputs + 2, len(jets), block.outer)
        self.amplitudes, self.lowered = self.products[0], self.products[1:]
        self.amplitude_columns = self.amplitudes[:, :, None]
        # Moments of the residual against each derivative, plain and times each input.
        self.probes = (self.coefficients[:, None] * self.inputs.T).repeat(2, 1, 1)
        self.moments = points.new_empty(2 * len(jets), inputs + 1, block.outer)
        self.plain, self.next = self.moments[: len(jets), -1], self.moments[len(jets) :].transpose(0, 1)
        self.terms = points.new_zeros(inputs + 2, len(jets), block.outer)
        self.leading, self.trailing, self.last = self.terms[:-1], self.terms[1:], self.terms[-1]
        self.columns = self.coefficients[:, :, None]

    def gradient(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        self.given.copy_(weights)
        first = self.activation(self.inputs @ self.layer, out=self.power_rows[1])
        for lower, higher in zip(self.power_rows[1:], self.power_rows[2:], strict=False):
            torch.mul(lower, first, out=higher)
        torch.mm(self.series, self.flat_powers, out=self.flat_derivatives)
        torch.prod(self.padded.take(self.places), 0, out=self.products)
        residual = torch.bmm(self.own, self.amplitude_columns).mul_(self.columns).sum((0, 2)).add_(self.offset)
        torch.bmm(self.probes * residual, self.derivatives, out=self.moments)
        torch.mul(self.lowered * self.exponents, self.plain, out=self.leading)
        self.last.zero_()
        self.trailing.addcmul_(self.next, self.amplitudes, value=2)
        return residual.dot(residual), self.terms.sum(1).view(-1)
