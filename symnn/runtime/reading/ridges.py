"""Goes on along a ridge that is kinked, or too narrow and slanted for a stencil to step along.

The simplex of Nelder and Mead (Computer Journal 7, 1965) stretches along the ridge. It can stall too, so it is started
afresh until that gains nothing.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from torch import Tensor

RESTARTS = 6
EVALUATIONS = 150  # for each axis, in one start


def along_ridge(
    height: Callable[[Tensor], float], point: Tensor, top: float, widths: Tensor, free: list[int]
) -> tuple[float, Tensor, float]:
    """The highest value found, its point, and what the last start still gained."""
    from scipy.optimize import minimize

    def moved(steps: np.ndarray) -> Tensor:
        trial = point.clone()
        trial[free] += point.new_tensor(steps) * widths[free]
        return trial

    count, random, gain = len(free), np.random.default_rng(0), 0.0
    for restart in range(RESTARTS):
        simplex = np.vstack([np.zeros(count), np.linalg.qr(random.normal(size=(count, count)))[0]]) / 4**restart
        options = {"initial_simplex": simplex, "xatol": 1e-12, "fatol": np.inf, "maxfev": EVALUATIONS * count}
        with np.errstate(invalid="ignore"):
            found = minimize(lambda steps: -height(moved(steps)), simplex[0], method="Nelder-Mead", options=options)
        gain = max(float(-found.fun) - top, 0.0)
        point, top = moved(found.x) if gain else point, top + gain
        if gain <= 1e-13 * abs(top):
            break
    return top, point, gain
