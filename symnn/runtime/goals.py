"""The numeric reports as goals of a solve: each one's value, numerical uncertainty and size."""

from __future__ import annotations

from symnn.runtime.points import Extent
from symnn.runtime.reports import CHANGE_MARGIN, Reader
from symnn.runtime.result import Goal, Network


def read_goals(extent: Extent, network: Network, comparison: Network, estimate: float) -> dict[str, Goal]:
    """Every report that is one number. `estimate` is the network's relative error as a whole."""
    found = {}
    for report in extent.program.reports:
        if not report.axes:
            value, rough = (Reader(extent, each).number(report) for each in (network, comparison))
            found[report.name] = Goal(value, max(estimate * abs(value), CHANGE_MARGIN * abs(value - rough)), abs(value))
    return found
