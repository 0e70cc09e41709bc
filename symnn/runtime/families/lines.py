"""Line sampling: exact along lines in the direction in which a quantity changes most, and a rule across them.

Each parameter is written as a function of a standard normal variable, so that any direction will do. The integral along
a line is continuous in its place even where the quantity jumps. Across the lines several independent rules are used,
and their spread is the error. See Koutsourelakis, Pradlwarter and Schuëller, Probab. Eng. Mech. 19 (2004), 409-417.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.enclosures import resolving_boxes
from symnn.runtime.families.axes import measure
from symnn.runtime.families.poles import STEP, end_blur, end_chances, ladder, mean_within, suspects
from symnn.runtime.families.quantity import Quantity
from symnn.runtime.integrals import Place
from symnn.runtime.quadrature import Array
from symnn.runtime.reading.cubature import BUDGET, Sums, integrate, target_for
from symnn.runtime.reading.estimates import CHANGE_MARGIN, EPSILON, Estimate, Reading
from symnn.runtime.reading.measures import Measure, Panels

RULES = 8
SPREAD_MARGIN = 1.5  # on the largest gap between a rule and their mean, itself about four standard errors
LINES = 2**9  # over all rules and rows
LEAST_LINES = 8  # of one rule
GAUSS_ORDERS = (4 * RULES, 100)  # along an axis: with fewer, the rules are scrambled Sobol points instead
PANELS, ORDER = 6, 7  # along a line, at first
ROUGH_TARGET = 1e-4  # along each line, where the rules across them leave more than that
NEGLIGIBLE = 1e-9  # the probability of members so far out that the surrogate may leave the kernel's domain
WIDE, SCOUTS = 2.5, 4096  # the spread and the number of the points that look for a direction, rare events too
UNRESOLVED = 0.3  # of a mean: rules that differ by more may all have missed most of it
BULK = 4.0  # standard deviations, within which a narrow feature must be looked at
OFF_CENTRE = 0.37  # for a single line, since a factor may vanish at the centre


NORMAL = measure(True)
UNSEEN = math.erfc(NORMAL.reach / 2**0.5)  # the probability beyond the two ends of a line


@dataclass(frozen=True)
class Lines:
    """A line's number counts through all the `starts` for each row of the quantity in turn."""

    quantity: Quantity
    frames: Tensor  # for each row, an orthogonal matrix whose first column is the direction
    starts: Tensor  # along the other columns
    shares: Tensor  # rules by starts

    @classmethod
    def laid(cls, quantity: Quantity, directions: Tensor, count: int, most: int = LINES) -> Lines:
        """With one rule there is no estimate, and a product of Gauss rules serves down to a low order."""
        across, like = len(quantity.axes) - 1, directions
        each = 2 ** int(np.log2(max(most // (count * len(quantity)), LEAST_LINES * (1 if count > 1 else across or 1))))
        side, rules = min(int(each ** (1 / max(across, 1)) + 0.01), GAUSS_ORDERS[1]), []
        for rule in range(count if across else 0):
            if side >= (GAUSS_ORDERS[0] if count > 1 else 2):
                nodes, weights = map(like.new_tensor, NORMAL.rule(side - 3 * rule))
                points = torch.cartesian_prod(*[nodes] * across).view(-1, across)
                rules.append((points, reduce(torch.kron, [weights] * across)))
            else:
                rules.append((_normal_points(each, across, rule).to(like), like.new_full((each,), 1 / each)))
        rules = rules or [(like.new_zeros(1, 0), like.new_ones(1))]
        shares = torch.block_diag(*(weights[None] for _, weights in rules))
        frames = torch.linalg.qr(directions[:, :, None], "complete")[0]
        return cls(quantity, frames, torch.cat([points for points, _ in rules]), shares)

    def __len__(self) -> int:
        return len(self.quantity) * len(self.starts)

    def normal_points(self, lines: Tensor, places: Tensor) -> Tensor:
        local = torch.cat([places[:, None], self.starts[lines % len(self.starts)]], 1)
        return (self.frames[lines // len(self.starts)] * local[:, None]).sum(2)

    def points(self, lines: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The quantity's rows, and its standard variables."""
        return lines // len(self.starts), _standard(self.quantity, self.normal_points(lines, places))

    def panels(self, along: int | None) -> Panels:
        """On every line. If they run `along` an axis, they are halved where the kernel has a narrow feature."""
        quantity, lines = self.quantity, np.arange(len(self)).repeat(PANELS)
        edges, origin = np.linspace(-1, 1, PANELS + 1) * NORMAL.reach, np.arange(len(lines))
        lo, hi = (np.resize(end, len(lines)) for end in (edges[:-1], edges[1:]))
        if along is not None and quantity.kernel.bounds:
            index, tensor = torch.as_tensor(lines, device=self.starts.device), self.starts.new_tensor
            ends = [quantity.moved(*self.points(index, tensor(end))).table() for end in (lo, hi)]
            enclose = quantity.evaluation.enclose(*(name for name, _ in quantity.place.dummies))
            *corners, origin = resolving_boxes(quantity.kernel, np.minimum(*ends), np.maximum(*ends), enclose)
            axis, column = quantity.axes[along], quantity.place.points.shape[1] - len(quantity.axes) + along
            found = axis.standard(tensor(np.stack(corners)[..., column]))
            found = found if axis.normal else NORMAL.at_level(axis.measure.below(found).clamp(0, 1))
            found = found * self.frames[index[origin] // len(self.starts), along, 0]
            lo, hi = found.sort(0).values.cpu().numpy().clip(lo[origin], hi[origin])
        panels = Panels.first(lines[origin], lo[:, None], hi[:, None], origin, ORDER)
        return panels.take(hi > lo)

    def integral(self, function: Callable[[Tensor, Tensor], Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """A function's mean and the error along the lines, as rows by rules, and its largest size in each row."""
        quantity, highest = self.quantity, self.starts.new_zeros(len(self.quantity))
        on_axis = (self.frames[:, :, 0].abs() == 1).all(0).nonzero()[:, 0].tolist()
        along = _Along(self.starts, self.panels(on_axis[0] if on_axis else None))

        def read(place: Place) -> Estimate:
            lines, places = place.points[:, 0].long(), place.points[:, 1]
            rows, points = self.points(lines, places)
            values = function(quantity.at(rows, points).value, rows)
            highest.scatter_reduce_(0, rows, values.abs().nan_to_num(0, 0), "amax")
            remote = NORMAL.below(-self.normal_points(lines, places).norm(dim=1)) < NEGLIGIBLE
            return Estimate.of(torch.where(values.isnan() & remote, 0.0, values))

        target = target_for(along, quantity.evaluation.tolerance) if len(quantity.axes) < 3 else ROUGH_TARGET
        sums = integrate(read, along, target, BUDGET + 200 * len(self))
        totals = (
            np.bincount(sums.panels.rows, each, len(self)) for each in (sums.value, sums.errors[:, 0] + sums.noise)
        )
        value, error = (self.starts.new_tensor(each).view(len(quantity), -1) @ self.shares.T for each in totals)
        missing = self._missing(read, sums).view(len(quantity), -1)
        return value, error + (missing @ self.shares.T).nan_to_num(torch.inf, torch.inf), highest

    def _missing(self, read: Reading, sums: Sums) -> Tensor:
        """What each line's rule leaves out beyond its two ends, and beside any poles."""
        like, panels = self.starts, sums.panels.take(suspects(sums))

        def within(lines: Tensor, places: Tensor) -> Tensor:
            """From a ladder of places on two sides, for each line."""
            points = torch.stack(torch.broadcast_tensors(lines[:, None, None].to(like), places), -1)
            return mean_within(read(Place(points.view(-1, 2))).value.view(points.shape[:-1])).sum(1)

        chances, sides = end_chances(self.quantity.axes, like), like.new_tensor([[-1.0], [1.0]])
        missing = chances[0] * within(torch.arange(len(self)), sides * NORMAL.at_level(chances))
        if len(panels):
            lines, lo, hi = (like.new_tensor(each) for each in (panels.rows, panels.lo[:, 0], panels.hi[:, 0]))
            centres, nearest = (lo + hi) / 2, STEP * (hi - lo)
            means = within(lines, centres[:, None, None] + sides * ladder(nearest)[:, None])
            missing.index_add_(0, lines.long(), nearest * NORMAL.density(centres) * means)
        return missing


def _normal_points(count: int, dim: int, seed: int) -> Tensor:
    return NORMAL.at_level(torch.quasirandom.SobolEngine(dim, True, seed).draw(count, dtype=torch.float64))


def _standard(quantity: Quantity, normal: Tensor) -> Tensor:
    uniform = torch.tensor([not axis.normal for axis in quantity.axes], device=normal.device)
    last = 1 - 2 * end_blur(quantity.axes)  # no member is rounded onto an end, which may be singular
    return torch.where(uniform, (normal / 2**0.5).erf().clamp(-last, last), normal.clamp(-NORMAL.reach, NORMAL.reach))


def _unit_vectors(quantity: Quantity, axis: int) -> Tensor:
    return torch.eye(len(quantity.axes)).to(quantity.place.points)[axis].expand(len(quantity), -1)


def has_narrow_peak(quantity: Quantity) -> bool:
    """Whether fresh points could all miss something that the kernel does on an axis."""
    for along in range(len(quantity.axes) if quantity.kernel.bounds else 0):
        lines = Lines.laid(quantity, _unit_vectors(quantity, along), 1, 0)
        panels = replace(lines, starts=0 * lines.starts[:1]).panels(along)
        parts = np.bincount(panels.origin[abs(panels.lo[:, 0]) < BULK], minlength=1)
        if parts.max() > 3:
            return True
    return False


def scouted(quantity: Quantity, searched: bool) -> Tensor:
    """For each row, the direction in which the quantity differs most from its median, one way or both.

    Lines that must be `searched` for narrow features keep to the nearest axis.
    """
    dim = len(quantity.axes)
    if dim == 1:
        return _unit_vectors(quantity, 0)
    points = WIDE * _normal_points(max(SCOUTS // len(quantity), 256), dim, 0).to(quantity.place.points)
    values = quantity.table(_standard(quantity, points)).value.nan_to_num(0, 0, 0)
    gaps = values - values.median(0).values
    gaps = gaps.sign() * gaps.abs().minimum(gaps.abs().sum(0) / 16)  # or one wild value would decide
    gaps = gaps / gaps.abs().sum(0).clamp(min=1e-300)
    first, second = gaps.T @ points, torch.einsum("pr,pi,pj->rij", gaps.abs(), points, points)
    directions = torch.linalg.eigh(second + 16 * first[:, :, None] * first[:, None])[1][..., -1]
    return _unit_vectors(quantity, int(directions.square().sum(0).argmax())) if searched else directions


def moment(lines: Lines, spread: bool, errors: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The mean, the statistic, the error of the rules, and the change that the surrogate's comparison makes."""
    found, slack, highest = lines.integral(lambda values, rows: values)
    mean, rough = found.mean(1), lines.quantity.evaluation.rough

    def function(values: Tensor, rows: Tensor) -> Tensor:
        return (values - mean[rows]) ** 2 if spread else values

    if spread:
        found, slack, highest = lines.integral(function)
    (value, error), change = agreed(found), torch.zeros_like(mean)
    # Where the rules disagree, one more line could hold as much as the function ever has.
    error = error.maximum(highest / len(lines.starts) * (error > UNRESOLVED * value.abs())) + slack.mean(1)
    if errors and len(lines.quantity.axes) > 1:
        for axis in range(len(lines.quantity.axes)):  # the rules across the lines would step over a pole
            one = Lines.laid(lines.quantity, _unit_vectors(lines.quantity, axis), 1, 0)
            one = replace(one, starts=0 * one.starts[:1] + OFF_CENTRE, shares=one.shares.new_ones(1, 1))
            error = error + one.integral(function)[1][:, 0]
    if errors and rough:
        own = lines.shares[0] > 0  # one rule shows the change
        first = Lines(replace(lines.quantity, evaluation=rough), lines.frames, lines.starts[own], lines.shares[:1, own])
        change = CHANGE_MARGIN * (first.integral(function)[0] - found[:, :1])[:, 0].abs().nan_to_num(0)
    if spread:
        error, change = ((value + each).sqrt() - (value - each).clamp(min=0).sqrt() for each in (error, change))
    return mean, value.sqrt() if spread else value, error, change


def agreed(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean over the rules in each row, and its error."""
    mean = values.mean(1)
    return mean, SPREAD_MARGIN * (values - mean[:, None]).abs().amax(1)


class _Along(Measure):
    """One integral for each line. A place holds the line's number and the place on it."""

    def __init__(self, like: Tensor, panels: Panels) -> None:
        self.place, self.panels, self.free, self.dimension = Place(like.new_zeros(1, 2)), panels, [0], 1

    def at(self, rows: Tensor, points: Tensor) -> tuple[Place, Tensor]:
        return Place(torch.stack([rows.double(), points[:, 0]], 1)), NORMAL.density(points[:, 0])

    def blur(self, panels: Panels) -> Array:
        return np.full((len(panels), 1), EPSILON * NORMAL.reach)
