"""Eigenvalue problems whose modes are easy to miss or to mix: narrow wells, walls that bind, and close pairs."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize

from manufactured.draft import Draft, X, Y


def _ask(draft: Draft, levels: Sequence[float], count: int, near: float | None = None) -> str:
    """Asks for eigenvalues in random units, and returns the eigenvalue as the unit box's equations read it."""
    unit = draft.size()
    wanted = sorted(levels)[:count] if near is None else [min(levels, key=lambda level: abs(level - near))]
    draft.lines.append(f"eigenvalue E {f'lowest {count}' if near is None else f'near {near * unit!r}'}")
    draft.measure = lambda solution: float(np.max(np.abs(np.array(solution.eigenvalues) / unit / wanted - 1)))
    return f"(E/{unit:g})"


def hidden_wells(draft: Draft) -> None:
    """A narrow harmonic or Morse well, alone or beside a second unknown whose smooth modes are easier to find."""
    draft.coordinates(X)
    place, floor = float(draft.number(0.3, 0.7)) + 1 / 700, float(draft.number(1, 9))
    if draft.chance(0.6):
        width, step = float(draft.decades(-3.3, -1.7)), float(draft.number(0.5, 4))
        operator = f"{step * width**2!r}*(-Lx^2*u'') + ({floor} + {step / width**2!r}*(X - {place!r})^2)*u"
        levels = [floor + step * (2 * n + 1) for n in range(8)]
    else:
        rate, depth = float(draft.number(60, 150)), float(draft.number(7.1, 14))
        fall = f"exp(-{rate}*(X - {place / 10!r}))"
        operator = f"-Lx^2*u''/{rate}^2 + {depth}^2*({fall}^2 - 2*{fall})*u"
        levels = [-((depth - n - 0.5) ** 2) for n in range(6)]
    draft.lines += ["unknown u(x)", "u = 0 on boundary"]
    if system := draft.chance(0.5):
        levels += [(n * math.pi) ** 2 for n in range(1, 8)]
    value = _ask(draft, levels, int(draft.rng.integers(1, 6)))
    draft.lines.append(f"{operator} = {value}*u")
    draft.lines += ["unknown v(x)", "v = 0 on boundary", f"-Lx^2*v'' = {value}*v"] * system


def surface_states(draft: Draft) -> None:
    """One wall attracts, with dn(u) = s*u, and binds a mode far below the rest."""
    flat = draft.chance(0.75)
    draft.coordinates(*((X,) if flat else (X, Y)), on_shape=not flat)
    rate, end = float(draft.decades(0.7, 4.5 if flat else 2.7)), draft.pick(0, 1)
    decay = optimize.brentq(lambda k: k - rate * math.tanh(k), 1, 2 * rate, rtol=1e-15)
    waves = [
        optimize.brentq(lambda k: k * math.cos(k) - rate * math.sin(k), n * math.pi, (n + 0.5) * math.pi, rtol=1e-15)
        for n in range(1, 5)
    ]
    levels = [-(decay**2), *(k**2 for k in waves)]
    if not flat:
        draft.tolerance = max(draft.tolerance, 1e-6)
        draft.lines += ["domain x in [x0, x0 + Lx]", "domain y in [y0, y0 + Ly]"]
        draft.lines += ["dn(u) = 0 on y = y0", "dn(u) = 0 on y = y0 + Ly"]
    value = _ask(draft, levels, int(draft.rng.integers(1, 5)) if flat else 1)
    wall, other = ("x0", "x0 + Lx")[:: 1 - 2 * end]
    slope = draft.pick("dn(u)", f"{2 * end - 1}*u_x")
    draft.lines += [f"unknown u({'x' if flat else 'x, y'})", f"-Lx^2*laplace(u) = {value}*u", f"u = 0 on x = {other}"]
    draft.lines.append(draft.pick(f"Lx*{slope} = {rate}*u", f"u - Lx*({slope})/{rate} = 0") + f" on x = {wall}")


def double_wells(draft: Draft) -> None:
    """Two equal wells, whose modes lie half in each however small the gap between their eigenvalues is."""
    draft.coordinates(X)
    count, half = int(draft.rng.integers(1, 4)), draft.number(0.08, 0.2)
    height = float(draft.number(4, 40) / (2 * half)) ** 2 + 1000
    square = f"({height:.5g} if abs(X - 0.5) < {float(half)} else 0)"
    potential = draft.pick(square, f"144*(144*(X - 0.5)^2 - {float(draft.number(3, 9))})^2")
    draft.lines += ["unknown u(x)", f"eigenvalue E lowest {count}", "u = 0 on boundary"]
    draft.lines += [
        f"-Lx^2*u'' + {potential}*u = {draft.size():g}*E*u",
        "report left = integral(u^2 if X < 0.5 else 0)",
    ]
    draft.truths |= {f"left_{mode}" if count > 1 else "left": (0.5, 0.5) for mode in range(1, count + 1)}


def high_modes(draft: Draft) -> None:
    """Many modes of a string, or one far up the ladder of a string or an oscillator."""
    draft.coordinates(X)
    draft.lines += ["unknown u(x)", "u = 0 on boundary"]
    string = [(n * math.pi) ** 2 for n in range(1, 402)]
    index, share = int(draft.rng.integers(30, 400)), draft.pick(-1, 1) * float(draft.number(0.05, 0.4))
    if draft.chance(0.3):
        draft.lines.append(f"-Lx^2*u'' = {_ask(draft, string, 25 + index // 10)}*u")
    elif draft.chance(0.4):
        draft.lines.append(f"-Lx^2*u'' = {_ask(draft, string, 1, ((index + share) * math.pi) ** 2)}*u")
    else:
        span, levels = round(2 * math.sqrt(2 * index) + 14), [n + 0.5 for n in range(402)]
        value = _ask(draft, levels, 1, index + 0.5 + share)
        draft.lines.append(f"-(Lx/{span})^2*u''/2 + ({span}*(X - 0.5))^2*u/2 = {value}*u")


def drifting_modes(draft: Draft) -> None:
    """Convection leaves the eigenvalues real, but makes them ill-conditioned."""
    draft.coordinates(X)
    speed = draft.pick(-1, 1) * float(draft.number(5, 32))
    value = _ask(draft, [speed**2 / 4 + (n * math.pi) ** 2 for n in range(1, 5)], int(draft.rng.integers(1, 5)))
    draft.lines += ["unknown u(x)", "u = 0 on boundary", f"-Lx^2*u'' + {speed}*Lx*u' = {value}*u"]


SHARES = {hidden_wells: 3, surface_states: 2, double_wells: 2, high_modes: 2, drifting_modes: 2}
