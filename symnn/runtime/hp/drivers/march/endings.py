"""Why a march cannot reach its tolerance or its end."""

from __future__ import annotations

from symnn.runtime.hp.adapt.verdicts import stalled
from symnn.runtime.hp.failure import Failure
from symnn.status import Status

LAST_SLABS = 60  # over which a blow-up shows; a march is given up after about as many short ones


def error_grows(estimate: float, tolerance: float, time: str, since: float) -> Failure:
    if estimate < 1e-9:
        return stalled(estimate, tolerance)
    return Failure(
        Status.UNSTABLE,
        f"The error passes the tolerance at {time} = {since:.4g}, and tighter steps do not help. The problem is "
        "chaotic, unstable or ill-posed: shorten the interval, or check the signs of the highest derivatives.",
    )


def cannot_go_on(time: str, now: float, heights: list[float]) -> Failure:
    """Why the slabs have shrunk to nothing, from the solution's greatest size on each."""
    if len(heights) > 5 and heights[-1] > 100 * min(heights[-LAST_SLABS:]) and heights[-1] >= max(heights[:-3]):
        return Failure(Status.BLOW_UP, f"The solution blows up at {time} = {now:.8g}.")
    return Failure(
        Status.UNSTABLE,
        f"The solution cannot be followed past {time} = {now:.8g}. It may form a shock there, which needs a little "
        "diffusion, or the problem is ill-posed: check the conditions and the signs of the highest derivatives.",
    )
