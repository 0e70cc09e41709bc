"""Reports' uncertainties where the tiled solver has solved a program's `reference`, and not the program itself.

That solution's outputs are the unknowns, not the network behind their trial functions, so it cannot be the comparison.
"""

from __future__ import annotations

import math
from dataclasses import replace

from symnn.runtime.goals import read_goals
from symnn.runtime.neural.correction import Corrected
from symnn.runtime.neural.norm import MARGIN, ErrorNorm, Estimate
from symnn.runtime.points import Extent
from symnn.runtime.result import Network


def through_reference(norm: ErrorNorm, rough: Estimate, tiled: Estimate) -> Estimate:
    """The correction is scaled to the true distance, and no report is surer than its gap from the reference's."""
    program, step = norm.program, rough.comparison
    if tiled.comparison is step or tiled.comparison is None or program.reference is None:
        return tiled
    comparison: Network = norm.network
    if isinstance(step, Corrected) and (size := MARGIN * norm.distance(step)) > 0:
        comparison = Corrected(step.network, step.step * tiled.error / size)
    own = read_goals(Extent(program), norm.network, None, 0.0)
    theirs = read_goals(Extent(program.reference), tiled.comparison, None, 0.0)
    gaps = {name: MARGIN * abs(goal.value - theirs[name].value) for name, goal in own.items() if name in theirs}
    gaps = {name: gap for name, gap in gaps.items() if math.isfinite(gap)}
    return replace(tiled, comparison=comparison, uncertainty=rough.uncertainty | gaps)
