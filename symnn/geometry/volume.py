"""Quadrature inside a region, and its extent, by reducing one dimension at a time."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from symnn.geometry.panels import Accuracy, gauss
from symnn.geometry.region import Region, off_centre
from symnn.geometry.sweep import Sweep
from symnn.geometry.trapezoids import area_rule, trapezoids

Rule = tuple[np.ndarray, np.ndarray]


def joined(rules: Iterable[Rule], dim: int) -> Rule:
    points, weights = zip((np.empty((0, dim)), np.empty(0)), *rules, strict=True)
    return np.concatenate(points), np.concatenate(weights)


def with_column(points: np.ndarray, axis: int, values: np.ndarray | float) -> np.ndarray:
    wider = np.empty((len(points), points.shape[1] + 1))
    wider[:, :axis], wider[:, axis], wider[:, axis + 1 :] = points[:, :axis], values, points[:, axis:]
    return wider


def _extruded(rule: Rule, axis: int, start: float, end: float, order: int) -> Rule:
    nodes, weights = gauss(order)
    points = with_column(np.tile(rule[0], (order, 1)), axis, np.repeat(start + (end - start) * nodes, len(rule[1])))
    return points, np.outer((end - start) * weights, rule[1]).ravel()


def _idle_axis(region: Region) -> int | None:
    """An axis along which all sections are the same."""
    surfaces = region.surfaces.values()
    return next((axis for axis in range(region.dim) if not any(q.varies_along(axis) for q in surfaces)), None)


def fill(region: Region, accuracy: Accuracy) -> Rule:
    region = region.pruned()
    if region.formula is False:
        return joined((), region.dim)
    single = np.empty((1, 0)), np.ones(1)
    if region.dim == 0:
        return single
    axis = _idle_axis(region)
    if axis is not None:
        section = fill(region.section(axis, region.lo[axis]), accuracy)
        return _extruded(section, axis, region.lo[axis], region.hi[axis], accuracy.order)
    if region.dim == 1:
        return joined((_extruded(single, 0, *interval, accuracy.order) for interval in region.intervals()), 1)
    if region.dim == 2:
        return area_rule(region, accuracy)
    sweeps = [Sweep(region, axis) for axis in range(region.dim)]
    plans = [[sweep.rule(*stretch, accuracy) for stretch in _occupied(sweep, sweep.stretches)] for sweep in sweeps]
    axis = min(range(region.dim), key=lambda axis: sum(len(nodes) for nodes, _ in plans[axis]) or np.inf)
    layers = []
    for nodes, widths in plans[axis]:
        for node, width in zip(nodes.tolist(), widths, strict=True):
            points, weights = fill(region.section(axis, node), accuracy)
            layers.append((with_column(points, axis, node), width * weights))
    return joined(layers, region.dim)


def _occupied(sweep: Sweep, stretches: Iterable[tuple[float, float]]) -> Iterable[tuple[float, float]]:
    return (stretch for stretch in stretches if not is_empty(sweep.region.section(sweep.axis, off_centre(*stretch))))


def is_empty(region: Region) -> bool:
    """Whether the region has no volume."""
    region = region.pruned()
    if not region.surfaces:
        return not region.formula
    if _is_simply_cut(region):
        return False
    axis = _idle_axis(region)
    if axis is not None:
        return is_empty(region.section(axis, region.lo[axis]))
    return extent(region, 0) is None


def _is_simply_cut(region: Region) -> bool:
    """Whether one surface, which is known to pass through the box, is the whole outline."""
    number, surface = next(iter(region.surfaces.items()))
    return region.formula in (number, ("not", number)) and surface.is_separable()


def extent(region: Region, axis: int) -> tuple[float, float] | None:
    """The least and greatest coordinate of a pruned region along an axis, or None if it has no volume."""
    spans: list[tuple[float, float]]
    if region.dim == 1:
        spans = region.intervals()
    elif region.dim == 2:
        spans = [(piece.start, piece.end) for piece in trapezoids(region, axis)]
    else:
        sweep = Sweep(region, axis)
        ends = (next(iter(_occupied(sweep, order)), None) for order in (sweep.stretches, sweep.stretches[::-1]))
        spans = [stretch for stretch in ends if stretch]
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None
