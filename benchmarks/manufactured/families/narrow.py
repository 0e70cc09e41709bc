"""Something narrow between the points: in time, in space, on a boundary, or in an unknown's value."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import quad

from manufactured.draft import Draft, T, X, Y


class Pulse(NamedTuple):
    """An even function of `Z`, with a height and a width of about one."""

    spelling: str
    value: Callable[[float], float]
    reach: float  # past which it is zero to round-off

    def of(self, argument: str) -> str:
        return "(" + self.spelling.replace("Z", f"({argument})") + ")"

    def moment(self, weight: Callable[[float], float] = lambda z: 1.0, limit: float = math.inf) -> float:
        """The integral of the pulse times a weight, from 0 to `limit`."""
        end = min(self.reach, limit)
        edges = [0.0, *(edge for edge in 2.0 ** np.arange(0, 60) if edge < end), end]
        pieces = zip(edges, edges[1:], strict=False)
        return sum(quad(lambda z: self.value(z) * weight(z), a, b, epsabs=1e-15, epsrel=1e-12)[0] for a, b in pieces)


SMOOTH = (
    Pulse("exp(-Z^2)", lambda z: math.exp(-z * z), 7),
    Pulse("2^(-Z^4)", lambda z: 2 ** -(z**4), 3),
    Pulse("sech(Z)^2", lambda z: math.cosh(z) ** -2, 20),
    Pulse("(1 - tanh(Z^2))", lambda z: 1 - math.tanh(z * z), 5),
    Pulse("(erf(Z + 1) - erf(Z - 1))", lambda z: math.erf(z + 1) - math.erf(z - 1), 8),
    Pulse("1/(1 + Z^12)", lambda z: 1 / (1 + z**12), 30),
    Pulse("(1 + Z^2/50)^(-50)", lambda z: (1 + z * z / 50) ** -50, 9),
)
ROUGH = (
    Pulse("1 if -1 < Z < 1 else 0", lambda z: 1.0, 1),
    Pulse("1 if Z^2 < 1 else 0", lambda z: 1.0, 1),
    Pulse("(sign(Z + 1) - sign(Z - 1))/2", lambda z: 1.0, 1),
    Pulse("max(0, 1 - abs(Z))", lambda z: 1 - z, 1),
    Pulse("max(0, 1 - Z^2)^2", lambda z: (1 - z * z) ** 2, 1),
)


def _width(draft: Draft, finest: float = -7) -> float:
    """The round-off of a coordinate with an offset must stay below the tolerance, across the width."""
    return float(draft.decades(max(finest, math.log10(1e-13 / draft.tolerance)), -3))


def _unknown(draft: Draft, arguments: str) -> float:
    size = draft.size()
    draft.lines += [f"unknown u({arguments})", f"param U = {size:g}"]
    return size


def _judge_at(draft: Draft, places: Any, truths: Any) -> None:
    ((symbol, (start, length)),) = draft.ranges.items()

    def measure(solution: Callable[..., Any]) -> float:
        found = np.asarray(solution(**{str(symbol).lower(): start + length * np.asarray(places)}))
        return float(np.linalg.norm(found - truths) / np.linalg.norm(truths))

    draft.measure = measure


def doses(draft: Draft) -> None:
    """Decay, and one or many pulses."""
    draft.coordinates(T)
    size, pulse, count = _unknown(draft, "t"), draft.pick(*SMOOTH, *ROUGH), draft.pick(1, 1, 2, 5, 12)
    width, rate, dose = _width(draft) / count, float(draft.number(0.1, 3)), float(draft.decades(-3, 1))
    phase, first = float(draft.number(0.2, 0.8)) + 0.0013, draft.pick(0, 1, 1)
    if count > 2:
        source = pulse.of(f"(mod(T, 1/{count}) - {phase}/{count})/{width:.17g}")
    else:
        source = " + ".join(pulse.of(f"(T - {k + phase}/{count})/{width:.17g}") for k in range(count))
    draft.lines += [f"Lt*u'/U = -{rate}*u/U + {dose}/{width:.17g}*({source})", f"u(t0) = {first}*U"]
    gain = 2 * dose * pulse.moment(lambda z: math.cosh(rate * width * z))
    places, centres = (np.arange(count) + 1) / count, (np.arange(count) + phase) / count
    after = places[:, None] - centres
    truths = size * (first * np.exp(-rate * places) + gain * (np.exp(-rate * after) * (after > 0)).sum(1))
    draft.report("last", "u(t0 + Lt)", truths[-1])


def thin_load(draft: Draft) -> None:
    """A string under an even load and a narrow one."""
    draft.coordinates(X)
    size, pulse, width = _unknown(draft, "x"), draft.pick(*SMOOTH, *ROUGH), _width(draft)
    place, load, even = float(draft.number(0.1, 0.9)) + 0.0017, float(draft.decades(-3, 1)), draft.pick(0, 1, 1)
    draft.lines += [f"-Lx^2*u''/U = {even} + {load}/{width}*{pulse.of(f'(X - {place})/{width}')}", "u = 0 on boundary"]
    x = np.array([each for each in np.linspace(0.005, 0.995, 100) if abs(each - place) > pulse.reach * width])
    green = np.minimum(x, place) * (1 - np.maximum(x, place))
    _judge_at(draft, x, size * (even * x * (1 - x) / 2 + 2 * load * pulse.moment() * green))
    draft.report("pull", "Lx*u'(x0)/U", even / 2 + 2 * load * pulse.moment() * (1 - place))


def latent_heat(draft: Draft) -> None:
    """Steady heating through a narrow range of temperature with a large capacity."""
    draft.coordinates(T)
    size, pulse, width = _unknown(draft, "t"), draft.pick(*SMOOTH, *ROUGH), _width(draft, -5)
    level, latent = float(draft.number(0.1, 0.4)), float(draft.decades(-3, -0.8))
    capacity = f"1 + {latent}/{width}*{pulse.of(f'(u/U - {level})/{width}')}"
    draft.lines += [f"({capacity})*Lt*u'/U = 1", "u(t0) = 0"]
    draft.report("last", "u(t0 + Lt)", size * (1 - 2 * latent * pulse.moment()))


def wall(draft: Draft) -> None:
    """A particle meets a narrow barrier that is too high for it."""
    draft.coordinates(T)
    _unknown(draft, "t")
    width, gap = float(draft.decades(-4, -2.5)), float(draft.number(0.1, 0.6))
    barrier = draft.pick(*SMOOTH).of(f"s/{width}")
    draft.lines += [f"let V(s) = {float(draft.number(1, 5))}*{barrier}", "Lt^2*u''/U = -V'(u/U)"]
    draft.lines += [f"u(t0) = -{gap}*U", "u'(t0) = U/Lt"]
    draft.report("speed", "Lt*u'(t0 + Lt)/U", -1.0)


def hot_spot(draft: Draft) -> None:
    """All that a narrow source gives leaves through the edges."""
    draft.tolerance = 1e-4
    draft.coordinates(X, Y, on_shape=True)
    draft.lines += ["domain x in [x0, x0 + Lx], y in [y0, y0 + Ly]"]
    _unknown(draft, "x, y")
    pulse, width, power = draft.pick(*SMOOTH), float(draft.decades(-6, -2.5)), float(draft.decades(-2, 0.5))
    across, up = (f"({name} - {float(draft.number(0.2, 0.8)) + 0.0011})/{width}" for name in "XY")
    if draft.chance(0.5):
        source, total = f"{pulse.of(across)}*{pulse.of(up)}", (2 * pulse.moment()) ** 2
    else:
        source, total = pulse.of(f"sqrt(({across})^2 + ({up})^2)"), 2 * math.pi * pulse.moment(lambda z: z)
    draft.lines += [f"-Lx^2*laplace(u)/U = 1 + {power}/{width}^2*{source}", "u = 0 on boundary"]
    draft.report("out", "-integral(dn(u) on boundary)/U", 1 + power * total)


def hot_edge(draft: Draft) -> None:
    """At the centre of a disk, a harmonic function is the mean of its values on the rim."""
    draft.tolerance = 1e-4
    size, radius, pulse = _unknown(draft, "x, y"), draft.size(), draft.pick(*SMOOTH)
    width, angle, height = float(draft.decades(-3.5, -2)), float(draft.number(-2.5, 2.5)), float(draft.decades(0, 2))
    draft.lines += [f"domain x, y in disk((0, 0), {radius:g})", "laplace(u) = 0"]
    draft.lines += [f"u = U*(1 + {height}*{pulse.of(f'(atan2(y, x) - {angle})/{width}')}) on boundary"]
    draft.report("centre", "u(0, 0)", size * (1 + height * width * pulse.moment() / math.pi))


SHARES = {doses: 4, thin_load: 4, latent_heat: 3, wall: 2, hot_spot: 1, hot_edge: 1}
