"""Families of evolution problems in which something too small to see matters later, or in a report."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp
from scipy import integrate, special

from manufactured.draft import Draft, T, X, spell


def _dip(draft: Draft, least: float, most: float) -> sp.Expr:
    """An exponent that falls from 0 by some e-folds, and returns to about 0."""
    shape = draft.pick(4 * T * (1 - T), sp.sin(sp.pi * T) ** 2, 27 * T**2 * (1 - T) / 4, sp.sin(sp.pi * T))
    return draft.number(-1, 1) * T - round(draft.rng.uniform(least, most)) * shape


def _homogeneous(draft: Draft, left: sp.Expr) -> None:
    draft.equation(left, sp.Integer(0))


def regrowth(draft: Draft) -> None:
    """A linear decay by up to 1e-90 and back: alone, beside a large component, or turning as it goes."""
    draft.coordinates(T)
    exponent, kind = _dip(draft, 15, 200), draft.pick("alone", "beside", "turning")
    rate, turn = exponent.diff(T), draft.number(10, 150) if kind == "turning" else 0
    u = draft.unknown("u", sp.exp(exponent) * sp.cos(turn * T))
    if kind == "turning":
        v = draft.unknown("v", sp.exp(exponent) * sp.sin(turn * T))
        _homogeneous(draft, u.diff(T) - rate * u + turn * v)
        _homogeneous(draft, v.diff(T) - rate * v - turn * u)
    else:
        _homogeneous(draft, u.diff(T) - rate * u)
    if kind == "beside":
        v = draft.unknown("v", 2 + sp.sin(draft.number(1, 9) * T))
        draft.equation(v.diff(T) + v - u)
    for unknown in draft.exact:
        draft.condition(unknown, T, 0)


def outbreak(draft: Draft) -> None:
    """A population that all but dies out, and returns when its food has. The truth is scipy's, for its logarithm."""
    draft.coordinates(T)
    (start, length), size = draft.ranges[T], draft.size()
    rate, first, power = float(draft.number(150, 600)), float(draft.number(0.1, 0.5)), draft.pick(1, 2)
    supply = round(2.6 * (1 - first), 2)
    draft.lines += [
        "unknown s(t), n(t)",
        f"Lt*s' = {supply} - 5*s*n/{size:g}",
        f"Lt*n' = {rate}*(s - 1 - (n/{size:g})^{power})*n",
        f"s(t0) = {first}",
        f"n(t0) = 0.1*{size:g}",
    ]

    def slopes(_: float, y: np.ndarray) -> list[float]:
        n = math.exp(min(y[1], 5))
        return [supply - 5 * y[0] * n, rate * (y[0] - 1 - n**power)]

    def measure(solution: Callable[..., Any]) -> float:
        times = (np.arange(4000) + 0.5) / 4000
        options = {"rtol": 1e-13, "atol": 1e-13, "max_step": 1e-3}
        s, logs = integrate.solve_ivp(slopes, (0, 1), [first, math.log(0.1)], "DOP853", times, **options).y
        found, truths = solution(t=start + length * times), {"s": s, "n": size * np.exp(logs)}
        return max(np.linalg.norm(found[name] - truth) / np.linalg.norm(truth) for name, truth in truths.items())

    draft.measure = measure


def seeded(draft: Draft) -> None:
    """A faint seed on a level background, which grows: a short wave in a field, or a fast swing in time."""
    draft.tolerance = max(draft.tolerance, 1e-6)
    rate = draft.number(8, 14)
    seed = draft.decades(-2.5, -0.5) * sp.Rational(f"{math.exp(-rate):.1e}")
    if draft.chance(0.5):
        draft.coordinates(T)
        turn = draft.number(200, 900)
        u = draft.unknown("u", 1 + seed / 100 * sp.exp(rate * T) * sp.cos(turn * T))
        _homogeneous(draft, u.diff(T, 2) - 2 * rate * u.diff(T) + (rate**2 + turn**2) * (u - 1))
        draft.condition(u.diff(T), T, 0)
    else:
        draft.coordinates(X, T)
        draft.tolerance, k = 1e-4, 2 * sp.pi * int(draft.rng.integers(6, 16))
        u = draft.unknown("u", 1 + seed * sp.exp(rate * T) * sp.cos(k * X + draft.number(0, 3)))
        _homogeneous(draft, u.diff(T) + rate * (2 * u.diff(X, 2) / k**2 + u.diff(X, 4) / k**4))
        draft.lines.append("periodic x")
    draft.condition(u, T, 0)


def regrowing_field(draft: Draft) -> None:
    """The slowest mode of a rod fades and returns, so no other mode can outgrow it."""
    draft.coordinates(X, T)
    draft.tolerance = max(draft.tolerance, 1e-6)
    exponent, diffusivity, held = _dip(draft, 15, 60), draft.decades(-1, 0.5), draft.chance(0.5)
    u = draft.unknown("u", sp.exp(exponent) * sp.sin(sp.pi * X / (1 if held else 2)))
    rate = exponent.diff(T) + diffusivity * sp.pi**2 / (1 if held else 4)
    _homogeneous(draft, u.diff(T) - diffusivity * u.diff(X, 2) - rate * u)
    draft.condition(u, X, 0)
    draft.condition(u if held else u.diff(X), X, 1)
    draft.condition(u, T, 0)


def small_report(draft: Draft) -> None:
    """Reports far below the field's size: a level crossed early, a late value, or a flux beside an offset."""
    size, length, kind = draft.size(), draft.size(), draft.pick("level", "late", "offset")
    if kind == "level":
        capacity, level = float(draft.decades(6, 16)), float(draft.decades(0.3, 3))
        draft.lines += [f"time t in [0, {length * (math.log(capacity) + 25):g}]", "unknown n(t)", f"n(0) = {size:g}"]
        draft.lines += [f"{length:g}*n' = n*(1 - n/({capacity:g}*{size:g}))"]
        crossing = length * math.log(level * (capacity - 1) / (capacity - level))
        draft.report("early", f"t where n = {level:g}*{size:g}", crossing)
    elif kind == "late":
        folds = float(draft.number(20, 90))
        draft.lines += [f"time t in [0, {length:g}]", "unknown c(t)", f"c(0) = {size:g}"]
        draft.lines += [f"{length:g}*c' = -{folds}*c*(1 + c/{size:g})"]
        draft.report("left", f"c({length:g})", size / (2 * math.exp(folds) - 1))
        draft.report("clear", f"t where c = 1e-8*{size:g}", length * math.log((1e8 + 1) / 2) / folds)
    else:
        draft.tolerance = 1e-4
        step, when = float(draft.decades(-5, -2)), float(draft.decades(-3, -2))
        draft.lines += ["domain x in [0, 1]", f"time t in [0, 0.1*{length:g}]", "unknown u(x, t)"]
        draft.lines += [f"{length:g}*u_t = u_xx", f"u(x, 0) = {size:g}", f"u(0, t) = {size:g}*(1 + {step:g})"]
        draft.lines += ["u_x(1, t) = 0"]
        draft.report("flux", f"u_x(0, {when:g}*{length:g})", -size * step / math.sqrt(math.pi * when))
        rise = size * step * special.erfc(0.02 / math.sqrt(when))
        draft.report("rise", f"u(0.04, {when:g}*{length:g}) - {size:g}", rise, size)


def restarted_march(draft: Draft) -> None:
    """A warm start from a rod whose narrow heater was elsewhere, or off. The rod keeps all the heat."""
    draft.coordinates(X, T)
    draft.tolerance, width = 1e-4, draft.decades(-4.5, -3)
    draft.lines += ["unknown u(x, t)", "u(x, t0) = 1", "dn(u) = 0 on boundary"]

    def heated(power: int) -> str:
        heater = power * sp.exp(-(((X - draft.number(0.1, 0.9)) / width) ** 2)) / (width * sp.sqrt(sp.pi))
        return f"Lt*u_t = Lx^2*u_xx + T*{spell(heater)}"

    draft.earlier = "\n".join([*draft.lines, heated(draft.pick(0, 1)), "train tolerance = 1e-4", ""])
    draft.lines.append(heated(1))
    draft.report("heat", "integral(u)/Lx at t = t0 + Lt", 1.5)


SHARES = {regrowth: 3, outbreak: 2, seeded: 2, regrowing_field: 2, small_report: 3, restarted_march: 2}
