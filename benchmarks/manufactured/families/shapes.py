"""Families of manufactured problems on random shapes and in two materials, all within the unit box."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from matplotlib.path import Path

from manufactured.draft import Draft, T, X, Y, absorption, elliptic, featured, smooth, spell

CENTRE = (0.5, 0.5)


class Figure(NamedTuple):
    """A shape's text, and a membership test that owes nothing to symnn."""

    text: str
    member: Callable[[Any, Any], Any]

    def plus(self, other: Figure) -> Figure:
        return Figure(f"({self.text} + {other.text})", lambda x, y: self.member(x, y) | other.member(x, y))

    def meet(self, other: Figure) -> Figure:
        return Figure(f"({self.text} & {other.text})", lambda x, y: self.member(x, y) & other.member(x, y))


def _point(x: float, y: float) -> str:
    return f"(x0 + {x:.15g}*Lx, y0 + {y:.15g}*Lx)".replace("+ -", "- ")


def _ellipse(x0: float, y0: float, a: float, b: float) -> Figure:
    text = f"disk({_point(x0, y0)}, {a:g}*Lx)" if a == b else f"ellipse({_point(x0, y0)}, {a:g}*Lx, {b:g}*Lx)"
    return Figure(text, lambda x, y: np.hypot((x - x0) / a, (y - y0) / b) < 1)


def _polygon(vertices: Any) -> Figure:
    text = f"polygon({', '.join(_point(*vertex) for vertex in vertices)})"
    return Figure(text, lambda x, y: Path(vertices).contains_points(np.stack([x, y], axis=1)))


def _primitive(draft: Draft, centre: tuple[float, float], radius: float) -> Figure:
    """A shape that holds `centre` and lies within `radius` of it along each axis."""
    (x0, y0), kind = centre, draft.pick("disk", "ellipse", "rectangle", "polygon")
    a, b = (float(f"{radius * draft.rng.uniform(0.5, 1):.2g}") for _ in range(2))
    if kind == "rectangle":
        text = f"rectangle({_point(x0 - a, y0 - b)}, {_point(x0 + a, y0 + b)})"
        return Figure(text, lambda x, y: (abs(x - x0) < a) & (abs(y - y0) < b))
    if kind == "polygon":
        count = int(draft.rng.integers(3, 8))
        angles = (np.arange(count) + draft.rng.uniform(0, 0.3, count)) * math.tau / count + draft.rng.uniform(0, 6)
        spokes = radius * draft.rng.uniform(0.55, 1, (count, 1)) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return _polygon((centre + spokes).round(4))
    return _ellipse(x0, y0, a, a if kind == "disk" else b)


def _places(draft: Draft, body: Figure, reach: float) -> list[Any]:
    """Random points of a body, within `reach` of the centre along each axis."""
    places = (CENTRE + draft.rng.uniform(-reach, reach, (200, 2))).round(3)
    return list(places[body.member(*places.T)])


def _domain(draft: Draft, *symbols: sp.Symbol) -> bool:
    """Declares a random body, and says whether it has `holes`."""
    draft.coordinates(*symbols, on_shape=True)
    body, holes = _primitive(draft, CENTRE, 0.5), None
    if draft.chance(0.4):
        body = draft.pick(body.plus, body.plus, body.meet)(_primitive(draft, _places(draft, body, 0.15)[0], 0.35))
    if draft.chance(0.15):
        wall = float(draft.decades(-1.7, -1))
        inner = round(0.5 - wall, 4)
        body, holes = _ellipse(*CENTRE, 0.5, 0.5), _ellipse(0.5 + wall / 2, 0.5, inner, inner)
    else:
        for centre in _places(draft, body, 0.4)[: draft.pick(0, 1, 1, 2)]:
            hole = _primitive(draft, centre, float(draft.decades(-2, -1)))
            holes = holes.plus(hole) if holes else hole
    draft.lines += [f"shape body = {body.text}", f"domain x, y in body{' - holes' if holes else ''}"]
    draft.lines += [f"shape holes = {holes.text}"] if holes else []
    draft.member = (lambda x, y: body.member(x, y) & ~holes.member(x, y)) if holes else body.member
    return holes is not None


def _hold(draft: Draft, u: sp.Expr, place: str) -> None:
    draft.lines.append(f"{spell(u)} = {spell(draft.value(u))} on {place}")


def _close(draft: Draft, u: sp.Expr, has_holes: bool) -> None:
    """The value outside, and a condition of any kind on the holes."""
    if not has_holes or draft.chance(0.25):
        _hold(draft, u, "boundary")
        return
    _hold(draft, u, "boundary and not holes")
    exchange = draft.pick(0, draft.decades(0, 1.5)) * u
    slope = " + ".join(f"normal[{str(each).lower()}]*({spell(draft.value(u.diff(each)))})" for each in draft.space)
    left = f"Lx*dn({u.name})/{u.name.upper()} + {spell(exchange)}"
    draft.lines.append(f"{left} = {slope} + ({spell(draft.value(exchange))}) on holes")


def plate(draft: Draft) -> None:
    """Maximum principle: every piece of the domain has some of the outer edge."""
    has_holes = _domain(draft, X, Y)
    u = draft.unknown("u", featured(draft, (X, Y)))
    draft.equation(elliptic(draft, u) + draft.pick(0, absorption(draft, u)))
    _close(draft, u, has_holes)


def cooling_plate(draft: Draft) -> None:
    """Parabolic."""
    draft.tolerance = max(draft.tolerance, 1e-6)
    has_holes = _domain(draft, X, Y, T)
    u = draft.unknown("u", smooth(draft, (X, Y, T)))
    draft.equation(u.diff(T) - draft.decades(-1, 0) * (u.diff(X, 2) + u.diff(Y, 2)))
    _close(draft, u, has_holes)
    draft.condition(u, T, 0)


def elastic_plate(draft: Draft) -> None:
    """Navier's equations with the displacement given all round."""
    _domain(draft, X, Y)
    u, v = (draft.unknown(name, smooth(draft, (X, Y))) for name in "uv")
    lame, swelling = draft.decades(0, 1.3), u.diff(X) + v.diff(Y)
    for own, symbol in ((u, X), (v, Y)):
        draft.equation(own.diff(X, 2) + own.diff(Y, 2) + lame * swelling.diff(symbol))
        _hold(draft, own, "boundary")


def corner(draft: Draft) -> None:
    """Laplace's equation with the singular solution of a re-entrant corner, hidden in the outer edges' values."""
    draft.tolerance = max(draft.tolerance, 1e-6)
    draft.coordinates(X, Y, on_shape=True)
    (c, s), slope = draft.pick((1, 0), (0, -1), (sp.Rational(3, 5), sp.Rational(4, 5))), draft.number(0.3, 1)
    # In the turned frame (p, q), a notch opens from the centre towards negative p.
    p, q = c * (X - sp.S.Half) + s * (Y - sp.S.Half), c * (Y - sp.S.Half) - s * (X - sp.S.Half)
    outline = 0.35 * np.array([(0, 0), (-1, -slope), (0, -1.2), (1, -1), (1, 1), (0, 1.2), (-1, slope)], dtype=float)
    figure = _polygon((CENTRE + outline @ np.array([(c, s), (-s, c)], dtype=float)).round(12))
    draft.lines.append(f"domain x, y in {figure.text}")
    draft.member = figure.member
    power, gentle = sp.pi / (2 * (sp.pi - sp.atan(slope))), smooth(draft, (X, Y))
    u = draft.unknown("u", gentle + (p**2 + q**2) ** (power / 2) * sp.cos(power * sp.atan2(q, p)))
    draft.equation(u.diff(X, 2) + u.diff(Y, 2), gentle.diff(X, 2) + gentle.diff(Y, 2))
    _hold(draft, u, "boundary")


def materials(draft: Draft) -> None:
    """u = c + w/k, where w vanishes on the interface: value and flux are continuous whatever the contrast."""
    kind = draft.pick("rod", "layers", "slanted", "inclusion")
    draft.coordinates(*((X,) if kind == "rod" else (X, Y)), on_shape=True)
    draft.lines += [f"domain {name} in [{name}0, {name}0 + Lx]" for name in map(str.lower, map(str, draft.symbols))]
    place = draft.number(0.3, 0.7)
    if kind == "inclusion":
        radius = draft.number(0.1, 0.28)
        level, test = (X - place) ** 2 + (Y - sp.S.Half) ** 2 - radius**2, "inside(core)"
        draft.lines.append(f"shape core = {_ellipse(float(place), 0.5, float(radius), float(radius)).text}")
    else:
        level = X - place + (draft.number(-0.5, 0.5) * (Y - sp.S.Half) if kind == "slanted" else 0)
        test = f"{spell(level)} < 0"
    contrast, offset, w = draft.decades(-4, 4), draft.number(-1, 1), level * smooth(draft, draft.symbols)
    exact = offset + w / sp.Piecewise((contrast, level < 0), (1, True))
    draft.unknown("u", exact, written=f"{offset} + ({spell(w)})/k")
    source = sum(w.diff(symbol, 2) for symbol in draft.symbols)
    draft.lines += [
        f"let k = {float(contrast):g} if {test} else 1",
        f"Lx^2*div(k*grad(u))/U = {spell(source)}",
        f"u/U = {offset} + ({spell(w)})/k on boundary",
    ]


SHARES = {
    plate: 13,
    elastic_plate: 2,
    cooling_plate: 1,
    corner: 2,
    materials: 6,
}
