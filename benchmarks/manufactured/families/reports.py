"""Families whose fields are easy and whose reports are not: extremes, crossings, integrals and singular points."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import sympy as sp
from scipy import integrate, optimize, special

from manufactured.draft import Draft, T, X, Y, spell


def _held(draft: Draft, exact: sp.Expr, *symbols: sp.Symbol) -> sp.Expr:
    """Poisson's equation on a box, with the exact solution's values on the boundary."""
    draft.coordinates(*symbols)
    u = draft.unknown("u", exact)
    draft.equation(-sum(u.diff(symbol, 2) for symbol in symbols))
    for symbol in symbols:
        draft.condition(u, symbol, 0)
        draft.condition(u, symbol, 1)
    return u


def _bump(draft: Draft, distance: sp.Expr) -> sp.Expr:
    """A peak of height one and width about one, in one of several spellings."""
    square = distance**2
    return draft.pick(sp.exp(-square), 1 / (1 + square) ** 2, 1 / sp.cosh(distance), sp.exp(-sp.Abs(distance)))


def _quad(function: Callable[[float], float], cuts: Sequence[float]) -> float:
    edges = np.unique(np.clip([0, 1, *cuts], 0, 1))
    with np.errstate(over="ignore"):
        return sum(integrate.quad(function, a, b, epsabs=1e-14, epsrel=1e-12, limit=200)[0] for a, b in pairwise(edges))


def _around(centre: float, width: float) -> list[float]:
    return [centre, *(centre + sign * width * 4.0**power for sign in (-1, 1) for power in range(12))]


def quench(draft: Draft) -> None:
    """The wall's temperature jumps at the start. By the maximum principle the extremes are the two data."""
    draft.tolerance = draft.pick(1e-4, 1e-4, 1e-4, 1e-6)
    length, span, step = draft.size(), draft.size(), draft.size() * draft.pick(1, -1)
    before = float(f"{step * draft.pick(0, 0.25, -0.5, 4):.6g}")
    after, fourier = float(f"{before + step:.6g}"), float(draft.number(0.1, 1))
    wall, far = draft.pick((0, length), (length, 0))
    draft.lines += [f"domain x in [0, {length}]", f"time t in [0, {span}]", "unknown u(x, t)"]
    draft.lines += [f"u_t = {fourier}*{length}^2/{span}*u_xx", f"u(x, 0) = {before}"]
    draft.lines += [f"u({wall}, t) = {after}", f"u_x({far}, t) = 0"]
    size = max(abs(before), abs(after))
    draft.report("hot", "maximum(u)", max(before, after), size)
    draft.report("cold", "minimum(u)", min(before, after), size)
    draft.report("steepest", "maximum(abs(u_x))", None)


def peaks(draft: Draft) -> None:
    """A narrow peak in the report, many peaks of nearly one height, and a pole."""
    wave, growth = draft.number(20, 200), draft.decades(-3, -1)
    u = _held(draft, 2 + sp.sin(wave * X) * sp.exp(-growth * (X - sp.Rational(1, 2)) ** 2), X)
    exact = sp.lambdify(X, draft.value(u))

    def highest(function: Callable[[float], float], centre: float, reach: float) -> float:
        found = optimize.minimize_scalar(
            lambda s: -function(centre + reach * s), bounds=(-1, 1), method="bounded", options={"xatol": 1e-12}
        )
        return max(-found.fun, function(centre))

    crests = np.arange(math.pi / 2, float(wave) - 1, 2 * math.pi) / float(wave)
    draft.report("crest", "maximum(u/U)", max(highest(exact, crest, 1 / float(wave)) for crest in crests))
    centre, width = draft.number(0.1, 0.9) + sp.Rational(1, 700), draft.decades(-7, -3)
    weighted = u * (1 + 4 * _bump(draft, (X - centre) / width))
    truth = highest(sp.lambdify(X, draft.value(weighted)), float(centre), float(width))
    draft.report("spike", f"maximum({spell(weighted)})", truth)
    pole = draft.pick(u / sp.Abs(X - centre), 1 / (u - 2) ** 2, -sp.log(sp.Abs(X - centre)) * u)
    draft.report("pole", f"maximum({spell(pole)})", None)


def crossings(draft: Draft) -> None:
    """A sine and a relaxation, with levels behind poles, near a crest, in a pulse and on an asymptote."""
    draft.coordinates(T)
    wave, rate = draft.number(4, 60), draft.number(5, 200)
    u, v = draft.unknown("u", sp.sin(wave * T)), draft.unknown("v", 1 - sp.exp(-rate * T))
    draft.equation(u.diff(T, 2) + wave**2 * u, sp.Integer(0))
    draft.equation(v.diff(T) + rate * v, rate)
    for start in (u, u.diff(T), v):
        draft.condition(start, T, 0)
    start, span = draft.ranges[T]

    def crossing(name: str, equation: str, when: float | None) -> None:
        truth = None if when is None else start + span * when
        draft.report(name, f"t where {equation}", truth, span + abs(start))

    level, gap, omega = float(draft.decades(0.2, 4)), float(draft.decades(-4, -2)), float(wave)
    crossing("inverse", f"U/u = {-level}", (math.pi + math.asin(1 / level)) / omega)
    crossing("tangent", f"tan({wave}*T) = {level}", math.atan(level) / omega)
    crossing("behind", f"tan({wave}*T) = {-level}", (math.pi - math.atan(level)) / omega)
    crossing("crest", f"u/U = 1 - {gap}", math.asin(1 - gap) / omega)
    crossing("asymptote", "v = V", None)
    centre, width = float(draft.number(0.1, 0.9)) + 1 / 700, float(draft.decades(-7, -3))
    crossing("pulse", f"exp(-((T - {centre})/{width})^2) = 0.5", centre - width * math.sqrt(math.log(2)))
    late = float(draft.number(1, 4.5))
    crossing("settled", f"v/V = 1 - exp(-{late})", late / float(rate))


def report_integrals(draft: Draft) -> None:
    """Kinks, switches on the unknown and narrow weights: over a line, a rectangle, a wall or a dummy variable."""
    wave, level = draft.number(3, 25), draft.number(-0.6, 0.6)
    over = draft.pick("line", "line", "dummy", "dummy", "rectangle", "wall")
    flat = over in ("line", "dummy")
    u = _held(draft, sp.sin(wave * X) + (0 if flat else Y**2 * (1 - Y)), *((X,) if flat else (X, Y)))
    profile, omega, phase = sp.sin(wave * X), float(wave), math.asin(level)
    roots = [(turn + 2 * math.pi * n) / omega for n in range(5) for turn in (phase, math.pi - phase)]
    centre, width = draft.number(0.1, 0.9) + sp.Rational(1, 700), draft.decades(-6 if flat else -4, -2)
    weight = _bump(draft, (X - centre) / width) / width
    inner = f"({spell(u)} - Y^2*(1 - Y))" if over == "rectangle" else spell(u)
    integrands = {
        "kink": (f"abs({inner} - {float(level)})", sp.Abs(profile - level)),
        "switch": (f"(1 if {inner} > {float(level)} else 0)", sp.Heaviside(profile - level)),
        "narrow": (f"(2 + {inner})*{spell(weight)}", (2 + profile) * weight),
    }
    spellings = {
        "line": "integral({})/Lx",
        "dummy": "integral({}, x, x0, x0 + Lx)/Lx",
        "rectangle": "integral({})/(Lx*Ly)",
        "wall": "integral({} on y = y0)/Lx",
    }
    for name, (text, integrand) in integrands.items():
        truth = _quad(sp.lambdify(X, integrand), [*roots, *_around(float(centre), float(width))])
        draft.report(name, spellings[over].format(text), truth)
    if flat:
        draft.report("divergent", spellings[over].format(f"(2 + {inner})/{draft.pick('X', '(1 - X)^1.5')}"), None)


def corner_reports(draft: Draft) -> None:
    """r^a sin(a theta) at a point where a wall's condition changes kind, or at a re-entrant corner."""
    draft.tolerance = draft.pick(1e-3, 1e-4)
    length, height = draft.size(), draft.size()
    if draft.chance(0.5):
        power, angle = 1 / 2, "atan2(y, x)"
        draft.lines += [f"domain x in [-{length}, {length}], y in [0, {length}]", "unknown u(x, y)"]
        walls = ["u = 0 on y = 0 and x >= 0", "u_y = 0 on y = 0 and x < 0"]
        walls += [f"u = w on x = -{length} or x = {length} or y = {length}"]
    else:
        power, angle, walls = 2 / 3, "(atan2(-x - y, y - x) + 3*pi/4)", ["u = w on boundary"]
        box, notch = f"(-{length}, -{length}), ({length}, {length})", f"(0, -{length}), ({length}, 0)"
        draft.lines += [f"domain x, y in rectangle({box}) - rectangle({notch})", "unknown u(x, y)"]
    draft.lines += [f"let w = {height}*((x^2 + y^2)/{length}^2)^({power}/2)*sin({power}*{angle})", "laplace(u) = 0"]
    draft.lines += walls
    draft.report("stress", draft.pick("maximum(norm(grad(u)))", "maximum(u_y)", "minimum(-u_x^2 - u_y^2)"), None)
    draft.report("tip", draft.pick("u_y(0, 0)", "norm(grad(u)) at x = 0, y = 0"), None)
    draft.report("bending", "integral(u_xx^2)", None)
    near = float(draft.decades(-2, -0.3))
    slope = power * height / length * near ** (power - 1)
    draft.report("beside", f"norm(grad(u)) at x = 0, y = {near}*{length}", slope)


def mode_reports(draft: Draft) -> None:
    """Modes of a string or of a drum's axisymmetric vibration, with unit integral of their squares."""
    length, count = draft.size(), int(draft.rng.integers(2, 9))
    drum, place = draft.chance(0.4), float(draft.number(0.1, 0.9)) + 1 / 700
    draft.lines += [f"domain x in [0, {length}]", "unknown u(x)", f"eigenvalue E lowest {count}", f"u({length}) = 0"]
    draft.lines += ["-x*u'' - u' = E*x*u", "u'(0) = 0"] if drum else ["-u'' = E*u", "u(0) = 0"]
    draft.lines += [f"report area = integral(abs(u))/sqrt({length})", f"report top = maximum(u^2)*{length}"]
    draft.lines += [f"report bend = abs(u'''({place}*{length}))*{length}^3.5"]
    zeros = special.jn_zeros(0, count) if drum else math.pi * np.arange(1, count + 1)
    for mode, k in enumerate(zeros, 1):
        shape = sp.besselj(0, k * X) if drum else sp.sin(k * X)
        value, third = (sp.lambdify(X, each, "scipy") for each in (shape, shape.diff(X, 3)))
        norm = math.sqrt(_quad(lambda s, value=value: value(s) ** 2, zeros / k))
        area = _quad(lambda s, value=value: abs(value(s)), zeros / k) / norm
        draft.truths |= {f"area_{mode}": (area, area), f"top_{mode}": (norm**-2, norm**-2)}
        draft.truths[f"bend_{mode}"] = abs(third(place)) / norm, k**3


def integral_terms(draft: Draft) -> None:
    """A level fixed by an integral with a narrow weight or a kink. The integral grows with the level."""
    draft.coordinates(X)
    wave, level = draft.number(3, 12), draft.number(-0.6, 0.6)
    profile, phase = sp.sin(wave * X), math.asin(level)
    u = draft.unknown("u", profile)
    draft.equation(-u.diff(X, 2))
    draft.condition(u.diff(X), X, 0)
    centre, width = draft.number(0.1, 0.9) + sp.Rational(1, 700), draft.decades(-6, -2)
    narrow = u * _bump(draft, (X - centre) / width) / width
    integrand = draft.pick(narrow, narrow, 2 * u + sp.Abs(u - level))
    cuts = [(turn + 2 * math.pi * n) / float(wave) for n in range(3) for turn in (phase, math.pi - phase)]
    total = _quad(sp.lambdify(X, draft.value(integrand)), [*cuts, *_around(float(centre), float(width))])
    limits = draft.pick("", ", x, x0, x0 + Lx") if integrand is narrow else ""
    draft.lines.append(f"integral({spell(integrand)}{limits})/Lx = {total!r}")


def level_sets(draft: Draft) -> None:
    """The area of a thin layer along a rim, or of a small corner, that a level of the solution cuts off."""
    length, height, depth = draft.size(), draft.size(), float(draft.decades(-5, -2))
    if draft.chance(0.5):
        draft.lines += [f"domain x, y in disk(({length}, 0), {length})", f"-laplace(u) = 4*{height}/{length}^2"]
        wall, gap, area = "0", f"u/{height}", math.pi * depth
    else:
        draft.lines += [f"domain x, y in [0, {length}]", "laplace(u) = 0"]
        wall = f"{height}*{draft.pick('x', f'({length} - x)')}*y/{length}^2"
        gap, area = f"(1 - u/{height})", depth + (1 - depth) * math.log1p(-depth)
    draft.lines += ["unknown u(x, y)", f"u = {wall} on boundary"]
    switch = draft.pick(f"1 if {gap} < {depth} else 0", f"(1 + sign({depth} - {gap}))/2")
    draft.report("area", f"integral({switch})/{length}^2", area)


def fast_waves(draft: Draft) -> None:
    """A formula with up to a million waves on a rising line: its last crest is highest, and one is first to a level."""
    u = spell(_held(draft, X, X))
    wave, level = float(draft.decades(2.5, 6.5)), float(draft.number(1.1, 1.8))
    phase = draft.pick("X", u)
    name, shift = draft.pick(("sin", math.pi / 2), ("cos", 0.0))

    def height(x: float) -> float:
        return x + math.cos(wave * x - shift)

    crests = (shift + math.asin(1 / wave) + 2 * math.pi * np.arange(wave / 6)) / wave
    crests = crests[crests <= 1]
    first = crests[crests + math.sqrt(1 - wave**-2) > level][0]
    place = optimize.brentq(lambda x: height(x) - level, first - math.pi / wave, first, xtol=1e-15)
    start, span = draft.ranges[X]
    draft.report("top", f"maximum({u} + {name}({wave}*{phase}))", max(height(crests[-1]), height(1)), wave)
    draft.report("first", f"x where {u} + {name}({wave}*{phase}) = {level}", start + span * place, span + abs(start))


def slow_growth(draft: Draft) -> None:
    """Powers that only just converge, and poles that the solution places."""
    u = spell(_held(draft, X + X**2, X))
    power, level = float(draft.number(0.04, 0.2)), float(draft.number(0.2, 1.8))
    draft.report("pole", f"integral({draft.pick(f'1/({u} - {level})', f'tan({u} + 1.6 - {level})')})", None)
    if draft.ranges[X][0] == 0:  # elsewhere the coordinate has too few digits to tell
        draft.report("sum", f"integral(X^({power} - 1))/Lx", 1 / power)
    draft.report("cusp", f"maximum(1 - X^{power})", 1)


SHARES = {quench: 2, peaks: 2, crossings: 3, report_integrals: 3, corner_reports: 2, mode_reports: 2, integral_terms: 2}
SHARES |= {level_sets: 2, slow_growth: 2, fast_waves: 2}
