"""Families solved by a named network, to a tolerance."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import erf

from manufactured.draft import Draft, T, X, absorption, elliptic, smooth


def named_smooth(draft: Draft) -> None:
    """Maximum principle. The network is large enough for the tolerance."""
    draft.coordinates(X)
    u = draft.unknown("u", smooth(draft, (X,)))
    draft.condition(u, X, 0)
    draft.condition(u, X, 1)
    draft.equation(elliptic(draft, u) + absorption(draft, u))
    draft.tolerance = max(draft.tolerance, 1e-6)
    draft.lines.append(f"network {draft.pick('legendre(32)', 'legendre(40)', 'tanh(16)')}")


def named_pulse(draft: Draft) -> None:
    """A dose too brief for the network, which must fail and say so."""
    draft.coordinates(T)
    (start, length), size = draft.ranges[T], draft.size()
    centre, width, dose = (float(n) for n in (draft.number(0.1, 0.9), draft.decades(-7, -3), draft.decades(-2, 1)))
    z = f"((T - {centre})/{width:g})"
    pulse, area, step = draft.pick(
        (f"exp(-{z}^2)", math.sqrt(math.pi), erf),
        (f"2^(-{z}^2/log(2))", math.sqrt(math.pi), erf),
        (f"1/(1 + {z}^2)^1.5", 2, lambda z: z / np.sqrt(1 + z**2)),
        (f"(1 - tanh({z})^2)", 2, np.tanh),
        (f"(1 if abs({z}) < 1 else 0)", 2, lambda z: np.clip(z, -1, 1)),
    )
    draft.lines += [
        "unknown u(t)",
        f"Lt*u' = {size:g}*(cos(T) + {dose / width:g}*{pulse})",
        f"u(t0) = {size:g}",
        f"network {draft.pick('legendre(12)', 'legendre(20)', 'legendre(30)')}",
    ]
    t = np.linspace(0, 1, 997)
    truth = 1 + np.sin(t) + dose * area / 2 * (step((t - centre) / width) - step(-centre / width))
    draft.measure = lambda solution: float(
        np.linalg.norm(solution(t=start + length * t) / size - truth) / np.linalg.norm(truth)
    )


SHARES = {named_smooth: 2, named_pulse: 0}  # a family that cannot converge is run only by name
