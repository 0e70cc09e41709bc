"""Controls and designs whose optimum is known: the state and the adjoint are chosen, and the cost is made to fit."""

from __future__ import annotations

import math

import sympy as sp
from scipy.optimize import brentq

from manufactured.draft import Draft, T, X, Y, absorption, elliptic, smooth, spell


def _control(draft: Draft, adjoint: sp.Expr, bounded: bool) -> sp.Expr:
    """With the cost f^2/2 and the adjoint p of `... = f`, the best control is -p, cut off at its bounds."""
    best, bounds = -adjoint, ""
    if bounded:
        middle = float(best.subs(dict.fromkeys(draft.symbols, 0.5)))
        lo, hi = (sp.Rational(f"{middle + way * abs(middle) * draft.number(0.2, 0.7):.2e}") for way in (-1, 1))
        best = (lo + hi + sp.Abs(best - lo, evaluate=False) - sp.Abs(best - hi, evaluate=False)) / 2
        bounds = f" in [F*({lo}), F*({hi})]"
    f = draft.unknown("f", best)
    draft.lines[-3] = draft.lines[-3].replace("unknown", "control") + bounds
    return f


def _adjoint_side(draft: Draft, left: sp.Expr, u: sp.Expr, adjoint: sp.Expr) -> sp.Expr:
    """The Euler operator of `adjoint*left`, by sympy's own rule."""
    (equation,) = sp.euler_equations((adjoint * left).doit() + u**2, u, draft.symbols)
    return draft.value(equation.lhs - 2 * u)


def _objective(draft: Draft, cost: str) -> None:
    size = f"{draft.size():g}"
    draft.lines.append(draft.pick(f"minimize {size}*({cost})", f"maximize -{size}*({cost})"))


def tracking(draft: Draft) -> None:
    """A source brings a diffusing field near a target, at rest or in time."""
    symbols = draft.pick((X,), (X,), (X, Y), (X, T))
    draft.tolerance = max(draft.tolerance, 1e-6 if len(symbols) > 1 else 0)
    draft.coordinates(*symbols)
    u = draft.unknown("u", smooth(draft, symbols) / 2)
    walls = sp.Mul(*(1 - each if each == T else each * (1 - each) for each in symbols))
    adjoint = walls * (2 + smooth(draft, symbols) / 2) / 4
    f = _control(draft, adjoint, len(symbols) == 1 and draft.chance(0.6))
    left = elliptic(draft, u) + absorption(draft, u) + (u.diff(T) if T in symbols else 0)
    draft.equation(left - f)
    for symbol, end in ((symbol, end) for symbol in symbols for end in (0, 1) if (symbol, end) != (T, 1)):
        draft.condition(u, symbol, end)
    weight = 20  # enough that the nonlinear term cannot make a saddle
    target = draft.exact[u] - _adjoint_side(draft, left, u, adjoint) / weight
    cost = f"integral({weight}*({spell(u - target)})^2/2 + {spell(f)}^2/2)"
    _objective(draft, f"integral({cost}, t, t0, t0 + Lt)" if T in symbols else cost)


def steering(draft: Draft) -> None:
    """A force moves a nonlinear oscillator, whose end is fixed, charged for, or held by an inequality."""
    draft.coordinates(T)
    u, adjoint = draft.unknown("u", smooth(draft, [T]) / 2), (2 + smooth(draft, [T]) / 2) / 8
    f, damping = _control(draft, adjoint, draft.chance(0.4)), draft.number(0, 1)
    left = u.diff(T, 2) + damping * u.diff(T) + absorption(draft, u)
    draft.equation(left - f)
    draft.condition(u, T, 0)
    draft.condition(u.diff(T), T, 0)
    weight = 50
    target = draft.exact[u] - _adjoint_side(draft, left, u, adjoint) / weight
    cost = f"integral({weight}*({spell(u - target)})^2/2 + {spell(f)}^2/2, t, t0, t0 + Lt)/Lt"
    for value, price in ((u, damping * adjoint - adjoint.diff(T)), (u.diff(T), adjoint)):
        end, reached, price = spell(value, "(t0 + Lt)"), draft.value(value).subs(T, 1), price.subs(T, 1)
        match draft.pick("fixed", "charged", "charged", "held"):
            case "fixed":
                draft.lines.append(f"{end} = {spell(reached)}")
            case "held":
                draft.lines.append(f"require {end} {'<=' if price > 0 else '>='} {spell(reached)}")
            case "charged":
                cost += f" + ({spell(price)})*{end} + ({end} - ({spell(reached)}))^2"
                draft.lines += [f"require {end} <= {spell(reached + 1)}"] * draft.chance(0.3)
    _objective(draft, cost)


def _design(draft: Draft, name: str, truth: float, lo: float, hi: float) -> None:
    """Declares `name` in random units, with its plain value as the upper-case name."""
    unit = draft.size()
    draft.lines += [f"design {name} in [{lo * unit:.3g}, {hi * unit:.3g}]", f"let {name.upper()} = {name}/{unit:g}"]
    draft.truths[name] = truth * unit, truth * unit


def sizing(draft: Draft) -> None:
    """A fin of length S and parameter M sheds tanh(M*S)/M."""
    length, m = float(draft.number(0.4, 1.5)), float(draft.number(0.5, 2))
    kind = draft.pick("goal", "least", "trade", "both", "pair")
    _design(draft, "s", length, length * draft.decades(-2, -0.1), length * draft.decades(0.1, 1))
    if kind in ("both", "pair"):
        _design(draft, "m", m, m * draft.decades(-1, -0.1), m * draft.decades(0.1, 0.7))
    else:
        draft.lines.append(f"param M = {m}")
    draft.lines += ["domain x in [0, S]", "unknown u(x)", "u'' = M^2*u", "u(0) = 1", "u'(S) = 0", "let q = -u'(0)/M^2"]
    shed, tip = math.tanh(m * length) / m, 1 / math.cosh(m * length)
    by_m = length * tip**2 / m - shed / m
    if kind in ("goal", "least", "both", "pair"):
        draft.lines.append(f"require q {'=' if kind in ('goal', 'pair') else '>='} {shed!r}")
    if kind == "pair":
        draft.lines.append(f"require minimum(u) = {tip!r}")
    elif kind != "goal":
        both = f"{tip**2!r}*S + {by_m!r}*M + (M - {m})^2 + (S - {length})^2"
        _objective(draft, {"least": "S^2 + S", "trade": f"{tip**2!r}*S - q", "both": both}[kind])
    draft.report("tip", "u(S)", tip)


def tuning(draft: Draft) -> None:
    """An oscillator's end value has many minima in its frequency, of which a penalty makes one the least."""
    count, centre, spread = draft.pick(0, 1, 2), float(draft.number(-1, 1)), float(draft.number(0.005, 0.05))
    centre += (2 * count + 1) * math.pi
    best = brentq(lambda w: 2 * spread * (w - centre) - math.sin(w), centre - 1.5, centre + 1.5, xtol=1e-15)
    _design(draft, "w", best, 0.1, float(draft.number(18, 24)))
    draft.lines += ["time t in [0, 1]", "unknown u(t)", "u'' = -W^2*u", "u(0) = 1", "u'(0) = 0"]
    _objective(draft, f"u(1) + {spread}*(W - {centre!r})^2")


SHARES = {tracking: 2, steering: 2, sizing: 1, tuning: 1}
