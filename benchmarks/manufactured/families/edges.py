"""Families whose difficulty lies at the edge of the domain: absent materials, free corners and brief windows."""

from __future__ import annotations

import math

import sympy as sp

from manufactured.draft import Draft, T, X, Y, smooth, spell


def _two_values(draft: Draft, level: str, inner: float, outer: float) -> str:
    """`inner` where -1 < level < 0 and `outer` just above 0. Spellings differ in what they give at 0."""
    return draft.pick(
        f"{inner} if {level} < 0 else {outer}",
        f"{inner} if {level} <= 0 else {outer}",
        f"{outer} if {level} >= 0 else {inner}",
        f"{outer} if 0 < {level} else {inner}",
        f"({inner} + {outer})/2 + ({outer} - {inner})*sign({level})/2",
        f"{outer} + ({outer} - {inner})*floor(({level})/4)",
        f"{inner} + ({outer} - {inner})*ceil(({level})/4)",
        f"{outer} if mod({level}, 8) < 4 else {inner}",
    )


def _materials(draft: Draft) -> tuple[float, float]:
    present = float(draft.decades(-1, 1))
    return present, float(f"{present * float(draft.decades(0.3, 2)) ** draft.pick(1, -1):.2g}")


def absent_layer(draft: Draft) -> None:
    """A second material that starts exactly at a face of a box, with a flux given there. Maximum principle."""
    draft.coordinates(*draft.pick((X,), (X,), (X, Y)))
    exact, (k, absent), end = smooth(draft, draft.symbols), _materials(draft), draft.pick(0, 1)
    u, flat = draft.unknown("u", exact), len(draft.symbols) == 1
    level, place = ("X - 1", "x0 + Lx") if end else ("-X", "x0")
    form = draft.pick("let", "function", "other name") if flat else "let"
    if form == "let":
        draft.lines.append(f"let k = {_two_values(draft, level, k, absent)}")
    else:
        name = "x" if form == "function" else "s"
        own = level.replace("X", f"(({name} - x0)/Lx)")
        draft.lines += [f"let c({name}) = {_two_values(draft, own, k, absent)}", "let k = c(x)"]
    operator = " + ".join(f"L{s}^2*diff(k*u_{s}, {s})" for s in "xy"[: len(draft.symbols)])
    draft.lines.append(f"({operator})/U = {k}*({spell(sum(exact.diff(s, 2) for s in draft.symbols))})")
    flux, call = (k * exact.diff(X)).subs(X, end), place if flat else f"{place}, y"
    there = f"{'k' if form == 'let' else 'c'}({call})*u_x({call})*Lx/U"
    draft.lines.append(draft.pick(f"k*u_x*Lx/U = {spell(flux)} on x = {place}", f"{there} = {spell(flux)}"))
    for symbol, side in [(X, 1 - end), *([] if flat else [(Y, 0), (Y, 1)])]:
        draft.condition(u, symbol, side)
    if flat:
        draft.report("flux", draft.pick(there, f"k*u_x*Lx/U at x = {place}"), flux, 10 * k)
    else:
        total = sp.Integral(flux, (Y, 0, 1)).evalf(20)
        draft.report("flux", f"integral(k*u_x on x = {place})*Lx/(U*Ly)", total, 10 * k)


def ledge(draft: Draft) -> None:
    """Blocks of two materials, whose interface goes on as a part of the boundary. The heat flows straight through."""
    draft.coordinates(X, Y, on_shape=True)
    (low, high), height = _materials(draft), float(draft.number(0.3, 0.7))
    left, right = float(draft.number(0.2, 0.45)), float(draft.number(0.55, 0.8))
    below, above = draft.pick(((0, 1), (0, right)), ((left, 1), (0, 1)), ((0, right), (left, 1)))

    def block(span: tuple[float, float], bottom: float, top: float) -> str:
        return f"rectangle((x0 + {span[0]}*Lx, y0 + {bottom}*Ly), (x0 + {span[1]}*Lx, y0 + {top}*Ly))"

    named = draft.pick(f"{low} if inside(lower) else {high}", f"{high} if inside(upper) else {low}")
    draft.lines += [
        f"shape lower = {block(below, 0, height)}",
        f"shape upper = {block(above, height, 1)}",
        "domain x, y in lower + upper",
        f"let k = {named if draft.chance(0.4) else _two_values(draft, f'Y - {height}', low, high)}",
    ]
    draft.member = lambda x, y: (
        ((y < height) & (below[0] < x) & (x < below[1])) | ((y > height) & (above[0] < x) & (x < above[1]))
    )
    exact = 1 + sp.Piecewise(((Y - height) / low, height > Y), ((Y - height) / high, True))
    draft.unknown("u", exact, written := f"1 + min(Y - {height}, 0)/{low} + max(Y - {height}, 0)/{high}")
    draft.lines += ["div(k*grad(u)) = 0", f"k*dn(u)*Lx/U + u/U = normal[y] + {written} on boundary"]
    step = f"y = y0 + {height}*Ly"
    net = (below[1] - below[0]) - (above[1] - above[0])
    draft.report("shed", f"integral(k*dn(u) on {step})/U", net, 10)
    place = f"x = x0 + {0.1 if below[0] != above[0] else 0.9}*Lx, {step}"
    draft.report("flux", f"k*u_y*Ly/U at {place}", 1, 10)


def absent_coat(draft: Draft) -> None:
    """A second material that starts exactly at a curved outline. Maximum principle."""
    draft.coordinates(X, Y, on_shape=True)
    (k, absent), bore = _materials(draft), draft.chance(0.5)
    radius, middle = float(draft.number(0.15, 0.3)) if bore else 0.5, "(x0 + Lx/2, y0 + Ly/2)"
    level = f"{-1 if bore else 1}*((X - 0.5)^2 + (Y - 0.5)^2 - {radius}^2)"
    named = f"{absent} if inside(rim) else {k}" if bore else f"{k} if inside(rim) else {absent}"
    tested = draft.pick(f"{k} if {level} < 0 else {absent}", f"{absent} if {level} >= 0 else {k}")
    draft.lines += [
        f"shape rim = disk({middle}, {radius}*Lx)",
        f"domain x, y in disk({middle}, Lx/2)" + " - rim" * bore,
        f"let k = {draft.pick(named, tested)}",
    ]
    draft.member = lambda x, y: (r := (x - 0.5) ** 2 + (y - 0.5) ** 2, (r < 0.25) & (r > bore * radius**2))[1]
    draft.unknown("u", exact := 1 + (X - 0.5) ** 2 + (Y - 0.5) ** 2 + draft.number(-1, 1) * X)
    flux = f"{k}*(normal[x]*({spell(exact.diff(X))}) + normal[y]*({spell(exact.diff(Y))}))"
    draft.lines += [
        f"Lx^2*div(k*grad(u))/U = 4*{k}",
        f"k*dn(u)*Lx/U + u/U = {flux} + {spell(exact)} on boundary",
    ]
    draft.report("shed", "integral(k*dn(u) on rim)/U", (-1 if bore else 1) * 4 * math.pi * k * radius**2, 10 * k)


def ends_of_time(draft: Draft) -> None:
    """A mass that changes exactly at the start and at the end, and a step from rest: initial value problems."""
    draft.coordinates(T)
    (mass, absent), level = _materials(draft), draft.pick("T - 1", "-T")
    rate, before = float(draft.number(0.5, 3)), float(draft.number(0.1, 0.5))
    draft.unknown("u", before + sp.sin(rate * T))
    draft.lines += [
        f"let m = {_two_values(draft, level, mass, absent)}",
        f"let rest = 1 if t > t0 else {before}",
        f"m*Lt^2*u_tt/U = {mass}*{rate}^2*({before}*rest - u/U)",
        "u(t0) = U*rest(t0)",
        f"m(t0)*u_t(t0)*Lt/U = {mass}*{rate}",
    ]
    formula = draft.pick("m(t0 + Lt)*u_t(t0 + Lt)*Lt/U", "m*u_t*Lt/U at t = t0 + Lt")
    draft.report("momentum", formula, mass * rate * math.cos(rate), 10 * mass * rate)


def free_corner(draft: Draft) -> None:
    """A Kirchhoff plate that is held on one edge or two. Its energy is that of the distance from a known shape."""
    draft.tolerance = max(draft.tolerance, 1e-6)
    draft.coordinates(X, Y)
    u, nu = draft.unknown("u", exact := smooth(draft, (X, Y))), draft.number(0, 0.45)
    xx, yy, xy = (f"({spell(u.diff(*along) - exact.diff(*along))})" for along in ((X, X), (Y, Y), (X, Y)))
    density = f"({xx} + {yy})^2 - 2*(1 - {nu})*({xx}*{yy} - {xy}^2)"
    draft.lines.append(f"minimize {draft.size():g}*integral({density})")
    held = draft.pick((X,), (Y,), (X, Y), (X, Y), (X, Y))
    hinged = len(held) == 2 and draft.chance(0.7)
    for symbol in held:
        draft.condition(u, symbol, end := draft.pick(0, 1))
        if not hinged:
            draft.condition(u.diff(symbol), symbol, end)


def brief_window(draft: Draft) -> None:
    """A source that is on for a tiny share of the time, once or in each of many periods."""
    length, count = float(draft.decades(-3, 5)), draft.pick(1, 1, 3, 8, 30)
    period, share = f"({length:g}/{count})", float(draft.decades(-10.3, -4)) * count
    clock = "t" if count == 1 else draft.pick(f"mod(t, {period})", f"(t - {period}*floor(t/{period}))")
    start, width = draft.pick(0, 0, 0.37), f"{share:.2e}*{period}"
    test = draft.pick(
        f"{start}*{period} <= {clock} < {start}*{period} + {width}",
        f"abs({clock} - {start}*{period} - {width}/2) < {width}/2",
    )
    draft.lines += [
        f"time t in [0, {length:g}]",
        "unknown u(t)",
        f"u' = (1/({width}) if {test} else 0)",
        "u(0) = 0",
    ]
    draft.tolerance = max(draft.tolerance, 1e-4 if start or count > 1 else 1e-8)  # float64 rounds the window's ends
    draft.report("doses", f"u({length:g})", count, count)


SHARES = {absent_layer: 3, ledge: 2, absent_coat: 2, ends_of_time: 2, free_corner: 2, brief_window: 2}
