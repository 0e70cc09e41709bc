"""Loads, impulses, inner conditions and regions. The solution is smooth on each side, and the data follow from it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

from manufactured.draft import Draft, T, X, Y, positive, smooth, spell


def _pieces(draft: Draft, test: sp.Basic, first: sp.Expr, second: sp.Expr) -> tuple[sp.Expr, str]:
    """The unknown, and the test as the file spells it."""
    written = spell(test)
    exact = sp.Piecewise((first, test), (second, True))
    return draft.unknown("u", exact, f"({spell(first)}) if {written} else ({spell(second)})"), written


def _place(draft: Draft) -> sp.Rational:
    return draft.pick(draft.number(0.1, 0.9), draft.number(0.1, 0.9), draft.decades(-3, -1))


def _flux(k: sp.Expr, value: sp.Expr, symbols: tuple[sp.Symbol, ...]) -> sp.Expr:
    return sum(sp.diff(k * value.diff(each), each) for each in symbols)


def _either(written: str, first: sp.Expr, second: sp.Expr) -> str:
    return f"(({spell(first)}) if {written} else ({spell(second)}))"


def _diffusion(draft: Draft, name: str, k: str) -> str:
    parts = [f"L{c}^2*diff({k}*{name}_{c}, {c})" for c in (str(each).lower() for each in draft.space)]
    return f"({' + '.join(parts)}{f' - Lt*{name}_t' * (T in draft.symbols)})/{name.upper()}"


def _source(draft: Draft, k: sp.Expr, value: sp.Expr) -> sp.Expr:
    return _flux(k, value, draft.space) - value.diff(T)


def point_forces(draft: Draft) -> None:
    """A string or a beam with a force, a spring or a couple."""
    draft.coordinates(X)
    a, order, size, base = _place(draft), draft.pick(2, 4), draft.number(1, 9), smooth(draft, [X])
    couple = order == 4 and draft.chance(0.3)
    step = size * (X - a) ** (order - 1 - couple) / math.factorial(order - 1 - couple)
    u, _ = _pieces(draft, a > X, base, base + step)
    load = f"{size}*{draft.pick(f'delta(X - {a})', f'Lx*delta(x - x0 - {a}*Lx)', f'3*delta(3*({a} - X))')}"
    if couple:
        load = f"{size}*Lx*diff(delta(X - {a}), x)"
    elif draft.chance(0.5):
        load += f" - {(-1) ** (order // 2) * draft.decades(-1, 6)}*(u/U - ({spell(base.subs(X, a))}))*delta(X - {a})"
    draft.lines.append(f"{spell(u.diff(X, order))} = {spell(base.diff(X, order))} + {load}")
    for end, exact in ((0, base), (1, base + step)):
        for count in range(order // 2):
            draft.lines.append(f"{spell(u.diff(X, count))} = {spell(exact.diff(X, count).subs(X, end))} on X = {end}")
    draft.report("under", f"integral(u*delta(X - {a}))/Lx/U", base.subs(X, a), 1)


def contacts(draft: Draft) -> None:
    """Two materials with a contact conductance over many decades, on a line, in the plane or in time."""
    draft.coordinates(*draft.pick((X,), (X,), (X, Y), (X, T)))
    a, ratio, h, first = _place(draft), draft.decades(-4, 4), draft.decades(-4, 5), smooth(draft, draft.symbols)
    slope = first.diff(X).subs(X, a)
    second = first.subs(X, a) + slope / h + slope / ratio * (X - a) + draft.number(-1, 1) * (X - a) ** 2
    _, written = _pieces(draft, a > X, first, second)
    sources = _either(written, _source(draft, 1, first), _source(draft, ratio, second))
    draft.lines += [f"let k = 1 if {written} else {ratio}", f"{_diffusion(draft, 'u', 'k')} = {sources}"]
    draft.lines.append(f"Lx*k*u_x = {h}*jump(u) on x = x0 + {a}*Lx")
    given = f"U*{_either(written, first, second)}"
    if draft.chance(0.3) and len(draft.symbols) == 1:  # the far side then hangs on the contact alone
        draft.lines += [f"u = {given} on X = 0", f"Lx*u_x/U = {spell(second.diff(X))} on X = 1"]
    else:
        draft.lines += [f"u = {given} on boundary", *[f"u = {given} on t = t0"] * (T in draft.symbols)]
    if len(draft.symbols) == 1:
        draft.report("gap", f"jump(u)/U at x = x0 + {a}*Lx", slope / h, max(1, abs(slope / h)))


def coated_disks(draft: Draft) -> None:
    """A round inclusion with a contact conductance, a load on its outline or a value held there."""
    draft.tolerance = max(draft.tolerance, 1e-6)
    draft.coordinates(X, Y, on_shape=True)
    (cx, cy), radius, ratio = (draft.number(0.4, 0.6) for _ in "xy"), draft.number(0.1, 0.35), draft.decades(-2, 2)
    square, h, kind = (X - cx) ** 2 + (Y - cy) ** 2, draft.decades(-1, 3), draft.pick("contact", "load", "held")
    level = square - radius**2
    first = 1 + level * (smooth(draft, [X, Y]) if kind == "held" else 1)
    second = 1 + {"contact": 2 * radius / h + level / ratio, "load": level * (1 + X), "held": level * Y}[kind]
    _, written = _pieces(draft, square < radius**2, first, second)
    load = f" + 4*({radius})^2*({ratio}*(1 + X) - 1)*delta({spell(level)})" * (kind == "load")
    draft.lines += [
        "domain x in [x0, x0 + Lx], y in [y0, y0 + Ly]",
        f"shape core = disk((x0 + {cx}*Lx, y0 + {cy}*Ly), {radius}*Lx)",
        f"let k = 1 if inside(core) else {ratio}",
        f"{_diffusion(draft, 'u', 'k')} = "
        f"{_either('inside(core)', _source(draft, 1, first), _source(draft, ratio, second))}{load}",
        f"u = U*({spell(second)}) on boundary",
        *{"contact": [f"Lx*k*dn(u) = {h}*jump(u) on core"], "load": [], "held": ["u = U on core"]}[kind],
    ]


def impulses(draft: Draft) -> None:
    """A damped oscillator that is struck."""
    draft.coordinates(T)
    at, size, rate, wave = (
        draft.pick(0, _place(draft)),
        draft.decades(-2, 2),
        draft.decades(-1, 1.5),
        draft.number(2, 40),
    )
    first = sp.exp(-rate * T) * sp.cos(wave * T)
    u, _ = _pieces(draft, at > T, first, first + size * sp.exp(-rate * (T - at)) * sp.sin(wave * (T - at)) / wave)
    draft.lines.append(
        f"{spell(u.diff(T, 2) + 2 * rate * u.diff(T) + (rate**2 + wave**2) * u)} = {size}*delta(T - {at})"
    )
    draft.lines += ["u(t0) = U", f"Lt*u'(t0) = -{rate}*U"]


def two_regions(draft: Draft) -> None:
    """An unknown on each side of a plane, of sizes and stiffnesses that differ widely."""
    draft.coordinates(*draft.pick((X,), (X, Y), (X, T)), on_shape=True)
    draft.lines += [f"domain {c} in [{c}0, {c}0 + L{c}]" for c in (str(each).lower() for each in draft.space)]
    a, ratio, fields = _place(draft), draft.decades(-4, 4), {name: smooth(draft, draft.symbols) for name in "uv"}
    ks, inputs = {"u": positive(draft, draft.space), "v": ratio}, ", ".join(map(str, draft.symbols)).lower()
    for name, (lo, hi) in {"u": (0, a), "v": (a, 1)}.items():
        first, last = (
            f"(x0 + {x}*Lx, y0 + {y}*Ly)" if Y in draft.symbols else f"x0 + {x}*Lx" for x, y in ((lo, 0), (hi, 1))
        )
        draft.amplitudes[name], given = draft.size(), f"{name} = {name.upper()}*({spell(fields[name])})"
        draft.lines += [
            f"unknown {name}({inputs}) in box({first}, {last})",
            f"param {name.upper()} = {draft.amplitudes[name]:g}",
            f"{_diffusion(draft, name, f'({spell(ks[name])})')} = {spell(_source(draft, ks[name], fields[name]))}",
            f"{given} on boundary",
            *[f"{given} on t = t0"] * (T in draft.symbols),
        ]
    gap, lost = fields["u"] - fields["v"], ks["u"] * fields["u"].diff(X) - ratio * fields["v"].diff(X)
    draft.lines += [
        f"u/U - v/V = {spell(gap)} on x = x0 + {a}*Lx",
        f"Lx*(({spell(ks['u'])})*u_x/U - {ratio}*v_x/V) = {spell(lost)} on x = x0 + {a}*Lx",
    ]

    def measure(solution: Callable[..., Any]) -> float:
        errors, nodes = [], (np.arange(40) + 0.5) / 40
        for name, (lo, hi) in {"u": (0, float(a)), "v": (float(a), 1)}.items():
            grid = [each.ravel() for each in np.meshgrid(lo + (hi - lo) * nodes, *[nodes] * (len(draft.symbols) - 1))]
            ranges = zip(draft.ranges.items(), grid, strict=True)
            found = solution(**{str(symbol).lower(): start + length * row for (symbol, (start, length)), row in ranges})
            truth = sp.lambdify(draft.symbols, fields[name], "numpy")(*grid)
            errors.append(np.linalg.norm(found[name] / draft.amplitudes[name] - truth) / np.linalg.norm(truth))
        return float(np.max(errors))

    draft.measure = measure


SHARES = {point_forces: 2, contacts: 2, coated_disks: 1, impulses: 1, two_regions: 1}
