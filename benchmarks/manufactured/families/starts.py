"""Problems in which the start matters: several roots, an operator that vanishes at rest, and warm starts."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import erf

from manufactured.draft import Draft, X
from manufactured.families.conditioning import at_end, declare, derivative, insulate_sides, line_or_strip


def radiator(draft: Draft) -> None:
    """A heated wall that loses heat by an even power of its temperature. Of its two roots, only one is stable."""
    strip = line_or_strip(draft, 0.2)
    power, sign, face = draft.pick(4, 4, 4, 2), draft.pick(1, 1, 1, -1), draft.pick(0, 1)
    biot, ambient = float(draft.decades(-3, 1)), draft.pick(0, float(draft.number(0.1, 0.9)))
    zero = draft.pick(0, 0, float(draft.number(0.2, 0.9)))  # of the scale of temperature
    lost, inside = biot * (1 - ambient**power), draft.pick(0, 0.5, 1)  # the share of the heat that is made inside

    def truth(x: np.ndarray, *_: np.ndarray) -> np.ndarray:
        depth = abs(x - face)
        return sign * (1 - zero + lost * depth * (1 - inside * depth / 2))

    declare(draft, truth)
    outward, across = sign * (2 * face - 1), " + Ly^2*u_yy/U" if strip else ""
    draft.lines += [
        f"{derivative(2)}{across} = {-sign * lost * inside!r}",
        f"{-outward}*{derivative(1)} = {biot}*(({sign}*u/U + {zero})^{power} - {ambient}^{power}) {at_end(face)}",
        f"{-outward}*{derivative(1)} = {lost * (1 - inside)!r} {at_end(1 - face)}",
    ]
    if strip:
        insulate_sides(draft)


def power_law(draft: Draft) -> None:
    """A flux that is a power of the gradient, so that the operator is zero or infinite at rest. It is monotone."""
    draft.coordinates(X)
    draft.tolerance = max(draft.tolerance, 1e-6)
    power, sign = draft.pick(1.5, 2.5, 3, 3, 4), draft.pick(1, -1)
    crest = draft.pick(0.5, 0.0, float(draft.number(-0.5, -0.1)))  # where the flux is zero
    exponent = power / (power - 1)

    def truth(x: np.ndarray) -> np.ndarray:
        return sign * ((1 - crest) ** exponent - abs(x - crest) ** exponent) / exponent

    declare(draft, truth)
    slope, unit = f"({derivative(1)})", f"{draft.size():g}"
    size = draft.pick(f"abs{slope}^{power - 2}", f"({slope}^2)^{(power - 2) / 2}")
    draft.lines += [f"-Lx*diff({unit}*{size}*{slope}, x) = {sign}*{unit}", f"u = 0 {at_end(1)}"]
    draft.lines.append(f"u/U = {float(truth(np.array(0.0)))!r} {at_end(0)}")


def moved_source(draft: Draft) -> None:
    """Starts from the solution for a narrow source that was elsewhere, or absent. Maximum principle."""
    draft.coordinates(X)
    centre, width, cubic = float(draft.number(0.1, 0.9)), float(draft.decades(-4.5, -2.5)), draft.chance(0.5)

    def potential(x: np.ndarray) -> np.ndarray:
        scaled = (x - centre) / width
        bend = width / 2 * (scaled * erf(scaled) + np.exp(-(scaled**2)) / math.sqrt(math.pi))
        return 1 - x**2 / 2 - bend

    def truth(x: np.ndarray) -> np.ndarray:
        return 2 * np.sinh(np.arcsinh(1.5 * potential(x)) / 3) if cubic else potential(x)  # of u + u^3/3

    declare(draft, truth)
    draft.lines += [f"u/U = {float(truth(np.array(float(end))))!r} {at_end(end)}" for end in (0, 1)]
    left = f"-Lx*diff({'(1 + (u/U)^2)*' if cubic else ''}{derivative(1)}, x)"

    def equation(place: float) -> str:
        return f"{left} = 1 + exp(-((X - {place})/{width})^2)/({width}*sqrt(pi))"

    before = draft.pick(f"{left} = 1", equation(float(draft.number(0.1, 0.9))), equation(centre + 30 * width))
    draft.earlier = "\n".join([*draft.lines, before, ""])
    draft.lines.append(equation(centre))


SHARES = {radiator: 3, power_law: 2, moved_source: 3}
