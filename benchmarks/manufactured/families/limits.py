"""Families whose reports sit at the end of the solution's digits: quotients, tiny extremes and weak singularities."""

from __future__ import annotations

import math

import sympy as sp

from manufactured.draft import Draft, T, X, Y, spell
from manufactured.families.reports import _held


def quotients(draft: Draft) -> None:
    """A 0/0 on a wall where the unknown is zero, with a finite limit or an infinite one."""
    rate, plane = draft.number(0.3, 2) * draft.pick(1, -1), draft.chance(0.3)
    zero = draft.pick(X, sp.sin(sp.pi * X), X * (1 - X), 1 - X)
    field = zero * sp.exp(rate * X) * (1 + Y * (1 - Y) if plane else 1)
    u, below = spell(_held(draft, field, *((X, Y) if plane else (X,)))), f"({spell(zero)})"
    most, least = math.exp(max(rate, 0)) * (1.25 if plane else 1), math.exp(min(rate, 0))
    draft.report("most", f"maximum({u}/{below})", most)
    draft.report("inverse", f"maximum({below}/{u})", 1 / least)
    draft.report("least", draft.pick(f"minimum({u}^2/{below}^2)", f"minimum({u}/{below})^2"), least**2)
    draft.report("pole", f"maximum({u}/abs{below}^{float(draft.number(1.2, 2))})", None)


def faint_values(draft: Draft) -> None:
    """A solution that falls by many digits: its least value, and quotients whose denominator is lost in the error."""
    draft.coordinates(T)
    depth, centre = draft.number(15, 60), draft.number(0.5, 0.8)
    u = draft.unknown("u", sp.exp(depth * (((T - centre) / centre) ** 2 - 1)))
    draft.equation(u.diff(T) - 2 * depth * (T - centre) / centre**2 * u, sp.Integer(0))
    draft.condition(u, T, 0)
    draft.report("least", draft.pick("minimum(u/U)", "-maximum(-u/U)", "sqrt(minimum((u/U)^2))"), math.exp(-depth))
    draft.report("inverse", "maximum(U/u)", math.exp(depth))


def lost_denominators(draft: Draft) -> None:
    """A steady layer that decays into round-off, where a quotient is finite and cannot be read."""
    rate, length = float(draft.number(45, 200)), draft.size()
    draft.lines += [f"domain x in [0, {length}]", "unknown u(x)", f"{length}^2*u'' = {rate}^2*u"]
    draft.lines += [f"u(0) = {draft.size()}", f"{length}*u'({length}) = -{rate}*u({length})"]
    draft.report("rate", f"maximum(-{length}*u'/u)", rate)
    draft.report("rising", f"maximum(x/{length} + {length}^2*u''/u/{rate}^2)", 2)
    draft.report("mean", "integral(-u'/u)", rate)
    draft.report("end", f"u(0)/u({length})", math.exp(rate))


def sharp_integrands(draft: Draft) -> None:
    """A resonance in the unknown's value, whose flanks grow as those of a pole do."""
    u = spell(_held(draft, X, X))
    level, width = float(draft.number(0.1, 0.9)), float(draft.decades(-10, -5))
    area = math.atan(level / width) + math.atan((1 - level) / width)
    draft.report("line", f"integral({width}/({width}^2 + ({u} - {level})^2))/Lx", area)
    draft.report("root", f"integral(1/sqrt({width}^2 + {u}^2))/Lx", math.asinh(1 / width))


def wall_fluxes(draft: Draft) -> None:
    """The flux after a jump in the data, however small, grows like t^-1/2."""
    draft.tolerance, length, span, level = 1e-4, draft.size(), draft.size(), draft.size()
    share, wall = float(draft.decades(-9, 0)), draft.pick(0, length)
    draft.lines += [f"domain x in [0, {length}]", f"time t in [0, {span}]", "unknown u(x, t)"]
    draft.lines += [f"u_t = {float(draft.decades(-1.5, 0))}*{length}^2/{span}*u_xx", f"u_x({length - wall}, t) = 0"]
    draft.lines += [f"u(x, 0) = {level}*(1 + cos(pi/2*(1 - abs(x - {wall})/{length})))"]
    draft.lines += [f"u({wall}, t) = {level}*(1 - {share})"]
    draft.report("peak", draft.pick(f"maximum(abs(u_x({wall}, t)))", "maximum(u_x^2)"), None)
    draft.report("first", f"u_x({wall}, 0)", None)


def weak_corners(draft: Draft) -> None:
    """A singular part far below the tolerance, at a jump in the data or at a re-entrant corner."""
    draft.tolerance, length, height, share = 1e-4, draft.size(), draft.size(), float(draft.decades(-8, -4))
    if draft.chance(0.5):
        place = draft.pick(0, float(draft.number(0.2, 0.8)))
        draft.lines += [f"domain x, y in [0, {length}]", f"let jump = {share} if x >= {place}*{length} else 0"]
        draft.lines += [f"u = {height}*(x/{length} + jump) on y = 0"]
        draft.lines += [f"u = {height}*x/{length} on boundary and not y = 0"]
    else:
        place, box, notch = 0, f"(-{length}, -{length}), ({length}, {length})", f"(0, -{length}), ({length}, 0)"
        draft.lines += [f"domain x, y in rectangle({box}) - rectangle({notch})"]
        draft.lines += [f"u = {height}*(x/{length} + {share}*(x^2 + y^2)/{length}^2) on boundary"]
    draft.lines += ["unknown u(x, y)", "laplace(u) = 0"]
    draft.report("stress", draft.pick("maximum(norm(grad(u)))", "maximum(u_x^2 + u_y^2)"), None)
    draft.report("tip", f"norm(grad(u)) at x = {place}*{length}, y = 0", None)


def nodes(draft: Draft) -> None:
    """The first node of each mode of a string. The lowest has none between its walls."""
    length, count = draft.size(), int(draft.rng.integers(2, 5))
    draft.lines += [f"domain x in [0, {length}]", "unknown u(x)", f"eigenvalue E lowest {count}", "-u'' = E*u"]
    draft.lines += ["u = 0 on boundary", "report node = x where u = 0", "report local = maximum(-u''/u)"]
    for mode in range(1, count + 1):
        energy = (mode * math.pi / length) ** 2
        draft.truths[f"node_{mode}"] = (length / mode if mode > 1 else None), length
        draft.truths[f"local_{mode}"] = energy, energy


def grazed_switches(draft: Draft) -> None:
    """The length over which a crest is above a level that it only just passes, or only just misses."""
    wave, gap = draft.number(2, 7), float(draft.decades(-16, -8))
    u = spell(_held(draft, sp.sin(wave * X), X))
    switch = draft.pick(f"1 if {u} - 1 > -{gap} else 0", f"(1 + sign({u} - 1 + {gap}))/2")
    limits = draft.pick("", ", x, x0, x0 + Lx")
    draft.report("above", f"integral({switch}{limits})/Lx", 2 * math.sqrt(2 * gap) / float(wave))


SHARES = dict.fromkeys([quotients, faint_values, lost_denominators, sharp_integrands, wall_fluxes], 1)
SHARES |= dict.fromkeys([weak_corners, nodes, grazed_switches], 1)
