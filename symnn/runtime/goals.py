"""The numeric reports as goals of a solve: each one's value, numerical uncertainty and size."""

from __future__ import annotations

import math

import torch

from symnn.program import Jet, Report
from symnn.runtime.integrals import Place, probe_kernel
from symnn.runtime.points import Extent
from symnn.runtime.reading.evaluation import Errors
from symnn.runtime.reading.reader import Reader
from symnn.runtime.result import Goal, Network


@torch.no_grad()
def read_goals(extent: Extent, network: Network, comparison: Network | None, estimate: float) -> dict[str, Goal]:
    """Every report that is one number. `estimate` is the network's relative error as a whole."""
    reader = Reader(extent, network, comparison, estimate)
    return {report.name: _goal(reader, report) for report in extent.program.reports if not report.axes}


@torch.no_grad()
def read_numbers(extent: Extent, network: Network, comparison: Network | None, estimate: float) -> dict[str, Goal]:
    """The same for the unknowns that depend on no coordinate."""
    reader, plain = Reader(extent, network, comparison, estimate), (0,) * len(extent.lo)
    return {
        unknown.name: _goal(reader, Report(unknown.name, unknown.trial or probe_kernel(Jet(index, plain)), 0))
        for index, unknown in enumerate(extent.program.unknowns)
        if not unknown.axes
    }


def _goal(reader: Reader, report: Report) -> Goal:
    point, why = reader.extent.place(dict(report.fixed)), "it is undefined there"
    if report.crossing is None:
        found = reader.evaluation(report).read(report.kernel, Errors.SINGULAR, Place(point))
    else:
        (found, touch), why = reader.crossing(report, point), "the level is never crossed"
        if touch.isfinite():
            name = reader.extent.program.coordinates[report.crossing].name
            why += f", though at {name} = {float(touch):.4g} it is closer than the error can tell"
    value, error, size = float(found.value), float(found.error), float(found.size)
    if found.unbounded or math.isinf(value):
        return Goal(math.nan, math.nan, math.nan, "it is unbounded", unbounded=True)
    if math.isnan(value):
        return Goal(math.nan, math.nan, math.nan, why)
    if math.isinf(error):
        why = f"it may be unbounded, since it still grows where the solution's digits end (at {value:.3g})"
        return Goal(math.nan, math.nan, math.nan, why, unbounded=True)
    return Goal(value, error, size, floor=float(found.floor))
