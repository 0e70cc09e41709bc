"""The mean, standard deviation or quantile of a kernel over the random parameters.

A smooth quantity gets a sparse polynomial of its own, whose coefficients give the mean and the variance. A quantile,
or any statistic of a quantity that jumps or kinks, comes from `lines`. The uncertainty adds the surrogate's error in
the quantity, that of the polynomial or the rule, and what lies beyond the ends of the ranges.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from symnn import limits
from symnn.program import Statistic
from symnn.runtime.families.lines import RULES, UNSEEN, Lines, has_narrow_peak, moment, scouted
from symnn.runtime.families.quantiles import POLYNOMIAL_LINES, Quantile
from symnn.runtime.families.quantity import Quantity
from symnn.runtime.families.sparse import Interpolant, Products, fresh_points
from symnn.runtime.integrals import probe_kernel, spread
from symnn.runtime.reading.estimates import ROUND_OFF, Estimate
from symnn.runtime.reading.evaluation import Errors
from symnn.runtime.reading.gradients import tracked, with_slopes

CHECKS = 32  # fresh points for each random parameter
MARGIN = 2.5  # on the root mean square of an error at those points
SHARE = 1e-2  # of the tolerance, for the polynomial
GROWTH = 4  # times the surrogate's terms, beyond which a quantity counts as rough
LEAST_TERMS, MOST_ADDED = 60, 4000  # that it may take all the same, and that it may add at most
HEAVY = 0.1  # of a statistic: with so much of it at the ends of the range, it may be infinite
AS_GOOD_AS_LINES = 1e-4  # a polynomial in several parameters with this error is no worse than line sampling
MANY_ROWS = 600  # of a column of quantiles over two parameters, and fewer over more, that are worked out in full
ROUGH = 1e-3  # of the spread: the terms that are then left out, taken together, are far less
ROWS_AT_ONCE = 2048
JUST_INSIDE = 0.999  # of the way to the end of a range
FAR = 5  # times the range of a normal parameter, beyond which the probability underflows


def statistic(quantity: Quantity, probe: Statistic, errors: Errors, checked: bool) -> Estimate:
    """A column has no uncertainty, so its rules need not be `checked` by others."""
    points = quantity.place.points
    if len(points) > ROWS_AT_ONCE:
        places = (quantity.place.take(slice(n, n + ROWS_AT_ONCE)) for n in range(0, len(points), ROWS_AT_ONCE))
        return Estimate.joined([statistic(replace(quantity, place=each), probe, errors, checked) for each in places])
    z, shares = fresh_points(quantity.axes, CHECKS * len(quantity.axes), 0, points.detach())
    with torch.no_grad():
        fresh = quantity.table(z, min(errors, Errors.NEARBY))
    known = fresh.value.isfinite()
    size, error, floor = (_root_mean_square(each, shares, known) for each in (fresh.size, fresh.error, fresh.floor))
    searched = quantity.switches > 1 or (not quantity.switches and has_narrow_peak(quantity))
    across, rules = len(quantity.axes) - 1, RULES if checked else 1
    if smooth := not (quantity.switches or searched):
        interpolant, series, miss = _polynomial(quantity, z, shares, fresh)
        allowed = max(quantity.evaluation.tolerance, AS_GOOD_AS_LINES * bool(across)) * _shared(size)
        smooth = bool((((miss <= error + allowed) & known.all(0)) | ~known.any(0)).all())
    if smooth and probe.kind != "quantile":
        mean, rule = series[0], miss
        value = mean if probe.kind == "mean" else series[1:].norm(dim=0)
    else:
        with torch.no_grad():
            if smooth:
                rough = not checked and len(quantity) * across**2 > MANY_ROWS
                slopes = series[interpolant.indices.sum(1) == 1].T.flip(1)  # the indices are in ascending order
                function = _summed(interpolant, series, miss.maximum(rough * ROUGH * series[1:].norm(dim=0)))
                lines = Lines.laid(quantity, slopes, rules, POLYNOMIAL_LINES)
            else:
                rough, function = False, lambda *at: quantity.at(*at).value
                lines, miss = Lines.laid(quantity, scouted(quantity, searched), rules), 0 * size
            if probe.kind == "quantile":
                value, rule, there = Quantile(lines, function, probe.level, rough).solve(errors)
                mean, error, rule = value, error.maximum(there), rule + miss
            else:
                mean, value, rule, change = moment(lines, probe.kind == "std", errors > Errors.ROUND_OFF)
                error = change if quantity.switches else error.maximum(change)
                floor = error if across else floor  # too costly to read again for more digits
        value = with_slopes(value, points, None) if tracked(points) else value
    with torch.no_grad():
        if probe.kind == "std":  # a spread is worth its own digits, unless there is none
            size = torch.where(value > error + rule, value, size)
        tails = _tails(quantity, probe, mean, value)
        if (heavy := tails > HEAVY * size.maximum(value.abs())).any() and probe.kind != "quantile":
            ends = _ends(quantity)  # a quantity that is level there, as a rare event's is, has no heavy tail
            heavy &= (quantity.table(ends).value != quantity.table(JUST_INSIDE * ends).value).any(0)
        rule = rule + ROUND_OFF * size + torch.where(heavy, torch.inf, tails)
        if quantity.switches and probe.kind != "quantile" and (unmet := value == 0).any():
            step, chance = _unmet_step(quantity), UNSEEN * len(quantity.axes)
            rule = rule + torch.where(unmet, step * (chance if probe.kind == "mean" else chance**0.5), 0)
        unbounded = torch.zeros_like(known[0])
        if errors == Errors.SINGULAR:
            unbounded = quantity.table(z[:1] * 0, errors).unbounded[0]
    return Estimate(value, error + rule, size, unbounded, floor + rule)


def _shared(sizes: Tensor) -> Tensor:
    """Rows that are far smaller than others need none of their own digits, as in the error of a field."""
    return sizes.maximum(sizes.max() / 10)


def _root_mean_square(table: Tensor, shares: Tensor, known: Tensor) -> Tensor:
    return (shares @ torch.where(known, table, 0).square()).sqrt()


def _polynomial(quantity: Quantity, z: Tensor, shares: Tensor, fresh: Estimate) -> tuple[Interpolant, Tensor, Tensor]:
    """The quantity's own interpolant, its series, and its error in each row. It starts from the surrogate's terms."""
    network: Any = quantity.evaluation.jets.network.network
    terms = network.indices[:, -len(quantity.axes) :].unique(dim=0).tolist()
    interpolant, known = Interpolant(quantity.axes, z), fresh.value.isfinite()
    indices, most = (
        interpolant.lacking(map(tuple, terms)),
        min(max(GROWTH * len(terms), LEAST_TERMS), len(terms) + MOST_ADDED),
    )
    size, floor = (_root_mean_square(each, shares, known) for each in (fresh.size, fresh.floor))
    aim = (SHARE * quantity.evaluation.tolerance * _shared(size) + floor).clamp(min=1e-300)
    while True:
        limits.check()
        interpolant.add(indices, quantity.table(interpolant.nodes(indices)).value)
        surpluses = interpolant.surpluses.detach()
        miss = MARGIN * _root_mean_square(interpolant.newton(z) @ surpluses - fresh.value, shares, known)
        sizes = (surpluses.abs() / aim).nan_to_num(0, 0).amax(1) * interpolant.norms()
        excess = float((miss / aim).nan_to_num(torch.inf).max())
        if not 1 < excess < 1e300:
            break
        indices = interpolant.following(sizes, excess > MARGIN**2 * float(sizes[interpolant.outer].norm()), 2)
        if not len(indices) or len(interpolant) + len(indices) > most:
            break
    return interpolant, interpolant.series(interpolant.surpluses), miss


def _summed(interpolant: Interpolant, series: Tensor, miss: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """The polynomial, from rows and standard variables, without the terms that are lost in its error."""
    kept = (series.abs() * len(series) ** 0.5 >= miss / MARGIN).any(1)
    kept[0] = True
    plain = [replace(axis, centre=0.0, scale=1.0, logarithmic=False) for axis in interpolant.axes]
    products, series = Products(plain, interpolant.indices[kept.cpu().numpy()]), series[kept]

    def function(rows: Tensor, z: Tensor) -> Tensor:
        if series.shape[1] == 1:
            return products.sum(z, series[:, 0])
        parts = zip(rows.split(ROWS_AT_ONCE), z.split(ROWS_AT_ONCE), strict=True)
        return torch.cat([(products.at(points).T * series[:, own]).sum(0) for own, points in parts])

    return function


def _tails(quantity: Quantity, probe: Statistic, mean: Tensor, value: Tensor) -> Tensor:
    """What may lie beyond the nodes, from the quantity at their ends. It is large where the statistic is infinite."""
    total = torch.zeros_like(mean)
    for j, axis in enumerate(quantity.axes):
        if axis.normal:
            z = mean.new_zeros(2, len(quantity.axes))
            z[:, j] = mean.new_tensor([axis.lo, axis.hi])
            gaps = (quantity.table(z).value - mean).abs().nan_to_num(0, torch.inf)
            if probe.kind == "std":
                total += torch.hypot(value, (axis.measure.density(z[:, j]) @ gaps.square()).sqrt()) - value
            elif probe.kind == "mean":
                total += axis.measure.density(z[:, j]) @ gaps
            elif max(axis.lo, -axis.hi) > -axis.measure.reach:
                total += axis.measure.density(z[:, j]) @ gaps / min(probe.level, 1 - probe.level)
    return total


def _ends(quantity: Quantity) -> Tensor:
    """The standard variables at both ends of each axis."""
    ends = quantity.place.points.new_tensor([[axis.lo, axis.hi] for axis in quantity.axes])
    return torch.cat([ends[:, 0].diag(), ends[:, 1].diag()])


def _unmet_step(quantity: Quantity) -> Tensor:
    """How much a switch that no member meets may change each row: as much as a probability, or as it does far out.

    There are no members there, so the kernel's arguments are extrapolated from the centre through each end.
    """
    z = torch.nn.functional.pad(_ends(quantity), (0, 0, 1, 0))
    place = quantity.moved(torch.arange(len(quantity)).repeat(len(z)), z.repeat_interleave(len(quantity), 0))
    probes = (quantity.evaluation.read(probe_kernel(each), Errors.ROUND_OFF, place) for each in quantity.kernel.probes)
    tables = (each.view(len(z), -1) for each in (*place.arguments(), *(found.value for found in probes)))
    far = [table[0] + FAR * (table - table[0]) for table in tables]
    steps = spread(quantity.kernel.call(*far)[0], far[0]).abs().nan_to_num(0, 0).amax(0)
    return torch.where(steps > 0, steps, 1.0)
