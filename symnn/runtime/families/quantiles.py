"""Quantiles by line sampling: on each line, the places where the quantity crosses a value give its probability."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from symnn import limits
from symnn.runtime.families.lines import NEGLIGIBLE, NORMAL, UNSEEN, Lines, agreed
from symnn.runtime.families.search import peak, root, summits
from symnn.runtime.reading.estimates import EPSILON
from symnn.runtime.reading.evaluation import Errors

POLYNOMIAL_LINES = 2**12  # over all rules and rows: these cost far less than lines on the quantity itself
NODES = 33  # along a line, between which a crossing is looked for; 16 times as many if there are few lines
FEW_LINES, LINES_AT_ONCE = 64, 1024
STENCIL = 6
RESOLVED = 1e-13  # of a bracket's ends: a search for a root comes at least this close
DIGITS = 1e-10  # of a quantile: if the search may be further off, it goes on in that narrower bracket
ZOOMS = 24  # such brackets lead from the largest number down to 1
CHECKED = 16  # crossings of each row, at which the error is read

Function = Callable[[Tensor, Tensor], Tensor]
"""From some lines, and a row of places on each, to values there."""


def on_lines(lines: Lines, quantity: Callable[[Tensor, Tensor], Tensor]) -> Function:
    """`quantity` takes rows and standard variables."""

    def function(chosen: Tensor, places: Tensor) -> Tensor:
        return quantity(*lines.points(chosen.repeat_interleave(places.shape[1]), places.ravel())).view(places.shape)

    return function


def _interpolated(table: Tensor, chosen: Tensor, places: Tensor) -> Tensor:
    """By Newton's formula through the nearest of the evenly spaced nodes."""
    places = (places / NORMAL.reach + 1) / 2 * (table.shape[1] - 1)
    first = (places.long() - STENCIL // 2 + 1).clamp(0, table.shape[1] - STENCIL)
    differences, total, factor = table.unfold(1, STENCIL, 1)[chosen[:, None], first], 0 * places, 1 + 0 * places
    for order in range(STENCIL):
        total, factor = total + factor * differences[..., 0], factor * (places - first - order) / (order + 1)
        differences = differences.diff()
    return total


class Quantile:
    """Each rule of each row is solved for apart, and is called a case."""

    def __init__(self, lines: Lines, quantity: Callable[[Tensor, Tensor], Tensor], level: float, rough: bool) -> None:
        """If it may be `rough`, the quantity is read only at the nodes of each line, and interpolated between them."""
        self.sign, self.chance = (1, level) if level <= 0.5 else (-1, 1 - level)  # a small chance keeps its digits
        self.lines, function = lines, on_lines(lines, quantity)
        self.function: Function = lambda chosen, z: self.sign * function(chosen, z)
        rows, rules = len(lines.quantity), len(lines.shares)
        self.cases = (rules * torch.arange(rows, device=lines.starts.device)[:, None] + lines.shares.argmax(0)).ravel()
        self.shares, self.zeros = lines.shares.sum(0).repeat(rows), lines.starts.new_zeros(rows * rules)
        self.enough = 1e-6 if rough else 1e-12  # standard deviations
        self.z, self.table = self._tabulated(rough)

    def _tabulated(self, rough: bool) -> tuple[Tensor, Tensor]:
        """Places on every line and the values there. Each turning point is among them, so no crossing is missed."""
        count, lines = NODES * (1 if len(self.lines) > FEW_LINES else 16), torch.arange(len(self.lines))
        z = self.zeros.new_tensor(np.linspace(-1, 1, count) * NORMAL.reach).repeat(len(lines), 1)
        table = torch.cat([self.function(part, z[part]) for part in lines.to(z.device).split(LINES_AT_ONCE)])

        if rough:
            self.function = partial(_interpolated, table.clone())

        def height(sign: int, chosen: Tensor, places: Tensor) -> Tensor:
            return sign * self.function(chosen, places)

        for sign in (1, -1):
            chosen, before = summits(sign * table)[:, 1:-1].nonzero().T
            if len(chosen):
                found, top = peak(partial(height, sign, chosen), z[chosen, before], z[chosen, before + 2])
                z[chosen, before + 1], table[chosen, before + 1] = found, sign * top
        z, order = z.sort(1)
        return z, table.gather(1, order)

    def _crossings(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The line and the place of each crossing of its case's value, and the chance of no more on each line."""
        under = self.table <= values[self.cases, None]
        lines, cells = (under[:, 1:] != under[:, :-1]).nonzero().T
        wanted, chances = values[self.cases[lines]], under[:, -1].double()
        if not len(lines):
            return lines, wanted, chances

        def gap(places: Tensor) -> Tensor:
            return self.function(lines, places[:, None])[:, 0] - wanted

        places = root(gap, self.z[lines, cells], self.z[lines, cells + 1], self._noise(lines, cells, wanted))
        return lines, places, chances.index_add_(0, lines, NORMAL.below(places) * (2 * under[lines, cells] - 1))

    def _noise(self, lines: Tensor, cells: Tensor, values: Tensor) -> Tensor:
        """A gap from these values at which a crossing is found well enough."""
        rises = (self.table[lines, cells + 1] - self.table[lines, cells]).abs()
        return 4 * EPSILON * values.abs() + self.enough / 100 * rises

    def _excess(self, chance: float, values: Tensor) -> Tensor:
        """In standard deviations, in which it is nearly linear."""
        limits.check()
        total = self.zeros.index_add(0, self.cases, self.shares * self._crossings(values)[2])
        return torch.special.ndtri(total.clamp(1e-300, 1 - 1e-16)) - torch.special.ndtri(total.new_tensor(chance))

    def _value(self, chance: float, lo: Tensor, hi: Tensor) -> Tensor:
        """Of each case. With a heavy tail, the extremes are so far out that their round-off exceeds it."""
        excess = partial(self._excess, chance)
        values = root(excess, lo, hi, self.enough)
        for _ in range(ZOOMS):
            slack = RESOLVED * lo.abs().maximum(hi.abs())
            if not (coarse := slack > DIGITS * values.abs()).any():
                break
            if not (coarse := coarse & (excess(values).abs() > self.enough)).any():
                break
            lo, hi = (values - coarse * slack).maximum(lo), (values + coarse * slack).minimum(hi)
            values = root(excess, lo, hi, self.enough)
        return values

    def solve(self, errors: Errors) -> tuple[Tensor, Tensor, Tensor]:
        """The quantile of each row, the error of the rules, and that of the quantity where it has that value."""
        extremes = {"amin": self.table.nan_to_num(torch.inf).amin(1), "amax": self.table.nan_to_num(-torch.inf).amax(1)}
        lo, hi = (self.zeros.scatter_reduce(0, self.cases, v, how, include_self=False) for how, v in extremes.items())
        values = self._value(self.chance, lo, hi)
        lost = (NORMAL.below(self.z).diff(dim=1) * self.table[:, 1:].isnan()).sum(1)
        undefined = self.zeros.index_add(0, self.cases, self.shares * lost) > NEGLIGIBLE * self.chance
        found = self.sign * values.masked_fill(undefined, torch.nan)
        value, spread = agreed(found.view(len(self.lines.quantity), -1))
        if (blur := EPSILON + UNSEEN) > self.enough * self.chance:  # the level is rounded, and the lines end
            other = self._value(self.chance - blur, lo, hi)
            spread = spread + (other - values).abs().view(len(value), -1).mean(1)
        return value, spread, self._error(values) if errors else torch.zeros_like(value)

    def _error(self, values: Tensor) -> Tensor:
        """The largest at some crossings of each row, picked by their probability."""
        lines, places, _ = self._crossings(values)
        rows, points = self.lines.points(lines, places)
        errors, weights = values.new_zeros(len(self.lines.quantity)), self.shares[lines] * NORMAL.density(places)
        if not len(lines):
            return errors
        totals = (weights / errors.index_add(0, rows, weights)[rows]).cumsum(0)
        marks = (torch.arange(CHECKED * len(rows.unique()), device=totals.device) + 0.5) / CHECKED
        picks = torch.searchsorted(totals, marks.double()).clamp(max=len(rows) - 1).unique()
        found = self.lines.quantity.at(rows[picks], points[picks], Errors.NEARBY)
        miss = self.sign * self.function(lines[picks], places[picks, None])[:, 0] - found.value
        return errors.scatter_reduce(0, rows[picks], found.error + miss.abs(), "amax")
