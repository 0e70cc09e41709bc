"""What a solve keeps for an adjoint solve, if its program has parameters to differentiate by."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from symnn.runtime.hp.drivers.newton import Fit

MOST_ENTRIES = 2e7  # in the cells' blocks of all the slabs whose factors are kept: about a gigabyte of factors


def for_adjoint(earlier: list[Fit], fit: Fit) -> list[Fit]:
    """The fits so far. A long march keeps its later slabs without their factors, which are then made again."""
    if fit.space.program.variation is None:
        return []
    if earlier and (len(earlier) + 1) * len(fit.space.mesh) * fit.space.width**2 > MOST_ENTRIES:
        dropped: Any = None
        fit = replace(fit, jacobian=dropped, factor=dropped)
    return [*earlier, fit]
