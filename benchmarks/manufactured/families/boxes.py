"""Families of manufactured problems on intervals and boxes. Each docstring says why the solution is unique."""

from __future__ import annotations

import itertools
import math

import sympy as sp

from manufactured.draft import Draft, T, X, Y, Z, absorption, elliptic, featured, positive, smooth

KINDS = ("value", "value", "flux", "mixed")


def close(draft: Draft, u: sp.Expr, kinds: tuple[str, ...] = KINDS, axes: tuple[sp.Symbol, ...] = ()) -> bool:
    """Puts a condition on each face, and says whether any of them holds the value."""
    chosen = []
    for symbol, end in itertools.product(axes or draft.space, (0, 1)):
        outward = (2 * end - 1) * u.diff(symbol)
        chosen.append(draft.pick(*kinds))
        forms = {"value": u, "flux": outward, "mixed": outward + draft.decades(-0.5, 2) * u}
        draft.condition(forms[chosen[-1]], symbol, end)
    return set(chosen) != {"flux"}


def _steady(draft: Draft, *symbols: sp.Symbol) -> None:
    draft.coordinates(*symbols)
    u = draft.unknown("u", featured(draft, symbols))
    held = close(draft, u)
    draft.equation(elliptic(draft, u) + (0 if held and draft.chance(0.3) else absorption(draft, u)))


def two_point(draft: Draft) -> None:
    """Maximum principle."""
    _steady(draft, X)


def rectangle(draft: Draft) -> None:
    """Maximum principle."""
    _steady(draft, X, Y)


def brick(draft: Draft) -> None:
    """Maximum principle."""
    draft.tolerance = max(draft.tolerance, 1e-6)
    _steady(draft, X, Y, Z)


def layer(draft: Draft) -> None:
    """Maximum principle. The layer solves the homogeneous equation, so nothing in the source gives it away."""
    symbols = draft.pick((X,), (X,), (X,), (X, Y))
    draft.coordinates(*symbols)
    width, sign = draft.decades(-6 if len(symbols) == 1 else -3, -1.5), draft.pick(1, -1)
    gentle, steep = smooth(draft, symbols), draft.number(0.5, 2) * sp.exp((X - 1) / width if sign > 0 else -X / width)
    u = draft.unknown("u", gentle + steep)
    diffusion = -width * sum(u.diff(symbol, 2) for symbol in symbols)
    left = draft.pick(diffusion + sign * u.diff(X), width * diffusion + u)
    draft.equation(left, left.subs(u, gentle).doit())
    close(draft, u, ("value",))


def conductivity(draft: Draft) -> None:
    """A conductivity that depends on the unknown: Kirchhoff's transform makes the problem monotone."""
    draft.coordinates(*draft.pick((X,), (X, Y)))
    u = draft.unknown("u", smooth(draft, draft.symbols))
    k = draft.pick(1 + draft.number(0.2, 2) * u**2, sp.exp(draft.number(-1, 1) * u))
    draft.equation(-sum(sp.Derivative(k * u.diff(symbol), symbol) for symbol in draft.symbols))
    close(draft, u, ("value",))


def helmholtz(draft: Draft) -> None:
    """The squared wave number lies well inside a gap between eigenvalues."""
    symbols = draft.pick((X,), (X, Y))
    draft.coordinates(*symbols)
    modes = sorted({sum(n * n for n in mode) for mode in itertools.product(range(1, 42), repeat=len(symbols))})
    gap = int(draft.rng.integers(40 if len(symbols) == 1 else 25))
    between = modes[gap] + draft.rng.uniform(0.25, 0.75) * (modes[gap + 1] - modes[gap])
    k = sp.Rational(f"{math.pi * math.sqrt(between):.3f}")
    phase = X if len(symbols) == 1 else (3 * X + 4 * Y) / 5
    gentle = smooth(draft, symbols)
    u = draft.unknown("u", gentle + sp.sin(k * phase + draft.number(0, 3)))
    left = sum(u.diff(symbol, 2) for symbol in symbols) + k**2 * u
    draft.equation(left, left.subs(u, gentle).doit())
    close(draft, u, ("value",))


def ring(draft: Draft) -> None:
    """Periodic along x, with a maximum principle."""
    draft.coordinates(*draft.pick((X,), (X, Y), (X, T)))
    wave = sp.exp(draft.number(0.3, 1) * sp.sin(2 * sp.pi * draft.pick(1, 2, 3) * X + draft.number(0, 3)))
    u = draft.unknown("u", wave * smooth(draft, draft.symbols[1:]) / 3)
    left = draft.number(-2, 2) * u.diff(X) - sum(draft.number(0.1, 1) * u.diff(symbol, 2) for symbol in draft.space)
    draft.equation(left + absorption(draft, u) + u.diff(T))
    draft.lines.append("periodic x")
    if Y in draft.symbols:
        close(draft, u, axes=(Y,))
    if T in draft.symbols:
        draft.condition(u, T, 0)


def beam(draft: Draft) -> None:
    """Clamped at one end, so the bending energy is positive."""
    draft.coordinates(X)
    u = draft.unknown("u", smooth(draft, (X,)) + draft.pick(0, 1) * sp.sin(draft.number(5, 30) * X) / 10)
    stiffness = positive(draft, (X,))
    draft.equation(sp.Derivative(stiffness * u.diff(X, 2), X, X) + draft.pick(0, absorption(draft, u)))
    for end, orders in enumerate([(0, 1), draft.pick((0, 1), (0, 2), (2, 3))]):
        for order in orders:
            draft.condition(u.diff(X, order), X, end)


def system(draft: Draft) -> None:
    """Two fields of unrelated sizes with a skew coupling, which adds nothing to the positive energy."""
    draft.coordinates(*draft.pick((X,), (X, Y), (X, T)))
    u, v = draft.unknown("u", featured(draft, draft.symbols)), draft.unknown("v", smooth(draft, draft.symbols))
    coupling = draft.number(0.5, 8)
    for own, other in ((u, v), (v, -u)):
        a = positive(draft, draft.space)
        diffusion = -sum(sp.Derivative(a * own.diff(symbol), symbol) for symbol in draft.space)
        draft.equation(own.diff(T) + diffusion + absorption(draft, own) + coupling * other)
        close(draft, own)
        if T in draft.symbols:
            draft.condition(own, T, 0)


def motion(draft: Draft) -> None:
    """Initial values for an oscillator, or for a pair of rates that may be stiff. Neither gains energy."""
    draft.coordinates(T)
    u = draft.unknown("u", featured(draft, (T,)))
    if draft.chance(0.5):
        spring = draft.decades(0, 3.5) * u + draft.pick(0, draft.number(1, 10)) * u**3
        draft.equation(u.diff(T, 2) + draft.pick(0, draft.number(0.1, 5)) * u.diff(T) + spring)
        draft.condition(u.diff(T), T, 0)
    else:
        rate, coupling = draft.decades(0, 5), draft.number(1, 20)
        v = draft.unknown("v", smooth(draft, (T,)) + sp.exp(-rate * T))
        draft.equation(u.diff(T) + absorption(draft, u) + coupling * v)
        draft.equation(v.diff(T) + rate * v - coupling * u)
        draft.condition(v, T, 0)
    draft.condition(u, T, 0)


def diffusion(draft: Draft) -> None:
    """Parabolic, with Burgers' term at times."""
    draft.coordinates(X, T)
    u, steepens = draft.unknown("u", featured(draft, (X, T))), draft.chance(0.3)
    extra = u * u.diff(X) if steepens else draft.pick(0, absorption(draft, u))
    draft.equation(u.diff(T) + draft.decades(-1 if steepens else -2, 0.5) * elliptic(draft, u) + extra)
    close(draft, u, ("value",) if steepens else KINDS)
    draft.condition(u, T, 0)


def waves(draft: Draft) -> None:
    """Hyperbolic: a string, or transport with its value given where it flows in."""
    draft.coordinates(X, T)
    u, speed = draft.unknown("u", featured(draft, (X, T))), positive(draft, (X,))
    if draft.chance(0.6):
        draft.equation(u.diff(T, 2) - speed**2 * u.diff(X, 2) + draft.pick(0, u, sp.sin(u), u.diff(T)))
        close(draft, u, ("value", "flux"))
        draft.condition(u.diff(T), T, 0)
    else:
        inflow = draft.pick(0, 1)
        draft.equation(u.diff(T) + (1 - 2 * inflow) * speed * u.diff(X) + draft.pick(0, absorption(draft, u)))
        draft.condition(u, X, inflow)
    draft.condition(u, T, 0)


SHARES = {
    two_point: 12,
    layer: 9,
    motion: 8,
    beam: 4,
    helmholtz: 5,
    conductivity: 4,
    ring: 4,
    system: 7,
    rectangle: 9,
    brick: 1,
    diffusion: 8,
    waves: 5,
}
