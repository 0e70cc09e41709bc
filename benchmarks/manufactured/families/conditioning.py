"""Linear problems with lengths or coefficients of very different sizes. Positive energies make them unique."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise

import numpy as np
from scipy.special import erf

from manufactured.draft import Draft, X, Y

Field = Callable[..., np.ndarray]


def declare(draft: Draft, truth: Field) -> None:
    """Declares u as U times `truth`, which is judged on an even grid."""
    names = [str(symbol).lower() for symbol in draft.symbols]
    amplitude = draft.size()
    draft.lines += [f"unknown u({', '.join(names)})", f"param U = {amplitude:g}"]
    count = 400 if len(names) == 1 else 40
    even = (np.arange(count) + 0.5) / count
    points = [axis.ravel() for axis in np.meshgrid(*[even] * len(names))]

    def measure(solution: Field) -> float:
        ranges = zip(names, draft.ranges.values(), points, strict=True)
        found = solution(**{name: start + length * row for name, (start, length), row in ranges})
        return float(np.linalg.norm(np.asarray(found) / amplitude - truth(*points)) / np.linalg.norm(truth(*points)))

    draft.measure = measure


def derivative(order: int) -> str:
    """That of u/U by X."""
    return f"Lx^{order}*u_{'x' * order}/U" if order else "u/U"


def at_end(end: int) -> str:
    return "on x = x0 + Lx" if end else "on x = x0"


def line_or_strip(draft: Draft, share: float) -> bool:
    """Declares X, and with this chance Y too. Says whether there is a Y, along which nothing varies."""
    strip = draft.chance(share)
    draft.coordinates(*((X, Y) if strip else (X,)))
    return strip


def insulate_sides(draft: Draft) -> None:
    draft.lines += ["u_y = 0 on y = y0", "u_y = 0 on y = y0 + Ly"]


def laminate(draft: Draft) -> None:
    """Layers of any thickness and conductivity, some of them heated."""
    strip, edges = line_or_strip(draft, 0.25), {Fraction(0), Fraction(1)}
    for _ in range(draft.pick(1, 2, 2, 3, 5)):
        edges.add(edge := Fraction(draft.number(0.05, 0.9)))
        if draft.chance(0.4):
            edges.add(edge + Fraction(draft.decades(-5, -2)))
    layers = list(pairwise(sorted(edges)))
    ks = [Fraction(draft.pick(1, draft.decades(-10, 0), draft.decades(-10, -6))) for _ in layers]
    resistance = sum((b - a) / k for (a, b), k in zip(layers, ks, strict=True))
    sources = [Fraction(f"{draft.pick(0, 0, 1, 3) / float(resistance):.1e}") for _ in layers]
    value, flux, pieces = Fraction(draft.number(0, 1)), Fraction(f"{1 / float(resistance):.1e}"), []
    ends = [(value, -flux)]
    for (a, b), k, source in zip(layers, ks, sources, strict=True):
        pieces.append([float(each) for each in (a, value, flux / k, -source / (2 * k))])
        value, flux = value + (flux - source * (b - a) / 2) * (b - a) / k, flux - source * (b - a)
    ends.append((value, flux))
    table = np.array(pieces)

    def truth(x: np.ndarray, *_: np.ndarray) -> np.ndarray:
        start, level, slope, bend = table[np.searchsorted(table[:, 0], x) - 1].T
        return level + (x - start) * (slope + (x - start) * bend)

    def by_layer(values: list[Fraction]) -> str:
        tests = [
            f"{float(each)!r} if X < {float(b)!r} else " for each, (_, b) in zip(values, layers[:-1], strict=False)
        ]
        return "".join(tests) + repr(float(values[-1]))

    declare(draft, truth)
    across = " - Ly^2*diff(k*u_y, y)/U" if strip else ""
    draft.lines += [f"let k = {by_layer(ks)}", f"let q = {by_layer(sources)}", f"-Lx^2*diff(k*u_x, x)/U{across} = q"]
    kinds = draft.pick(("value", "value"), ("value", "flux"), ("flux", "value"), ("film", "film"), ("flux", "film"))
    film = Fraction(f"{float(draft.decades(-1, 2) / resistance):.1e}")
    for end, (kind, (value, outflow)) in enumerate(zip(kinds, ends, strict=True)):
        left = f"{(2 * end - 1) * float(ks[-end])!r}*{derivative(1)}"
        forms = {
            "value": ("u/U", value),
            "flux": (left, outflow),
            "film": (f"{left} + {float(film)!r}*u/U", outflow + film * value),
        }
        draft.lines.append(f"{forms[kind][0]} = {float(forms[kind][1])!r} {at_end(end)}")
    if strip:
        insulate_sides(draft)


def island(draft: Draft) -> None:
    """A heated disk of another conductivity in a uniform field. A good conductor's level hangs on its balance."""
    draft.coordinates(X, Y, on_shape=True)
    draft.tolerance = max(draft.tolerance, 1e-6)
    a, b, radius = float(draft.number(0.4, 0.6)), float(draft.number(0.4, 0.6)), float(draft.number(0.15, 0.3))
    k, heat = float(draft.decades(*draft.pick((3, 10), (6, 10), (-10, -3)))), float(draft.number(1, 5))
    inner, dipole = heat * min(k, 1), radius**2 * (1 - k) / (1 + k)

    def truth(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        squared = (x - a) ** 2 + (y - b) ** 2
        outside = (x - a) * (1 + dipole / squared) - inner * radius**2 / 4 * np.log(squared / radius**2)
        inside = (x - a) * 2 / (1 + k) + inner / (4 * k) * (radius**2 - squared)
        return 1 + np.where(squared < radius**2, inside, outside)

    draft.lines.append("domain x in [x0, x0 + Lx], y in [y0, y0 + Ly]")
    declare(draft, truth)
    unit = f"{draft.size():g}"
    draft.lines += [
        f"shape core = disk((x0 + {a}*Lx, y0 + {b}*Ly), {radius}*Lx)",
        f"let k = {unit}*({k!r} if inside(core) else 1)",
        f"let r2 = (X - {a})^2 + (Y - {b})^2",
        f"-Lx^2*div(k*grad(u))/U = {unit}*({inner!r} if inside(core) else 0)",
        f"u/U = 1 + (X - {a})*(1 + {dipole!r}/r2) - {inner * radius**2 / 4!r}*log(r2/{radius}^2) on boundary",
    ]


def _gaussian_moments(x: np.ndarray, width: float) -> list[np.ndarray]:
    """The first four integrals of a Gaussian of unit area."""
    found = [np.exp(-((x / width) ** 2)) / (width * math.sqrt(math.pi)), (1 + erf(x / width)) / 2]
    for order in range(1, 4):
        found.append((x * found[-1] + width**2 / 2 * found[-2]) / order)
    return found[1:]


def _box_moments(x: np.ndarray, width: float) -> list[np.ndarray]:
    """The same for a box."""
    beyond = (1, x, x**2 / 2 + width**2 / 6, x**3 / 6 + x * width**2 / 6)
    within = [np.maximum(x + width, 0) ** order / (2 * width * math.factorial(order)) for order in range(1, 5)]
    return [np.where(x > width, far, near) for far, near in zip(beyond, within, strict=True)]


def point_loads(draft: Draft) -> None:
    """A string, a beam or a strip under an even load and some very narrow ones."""
    strip = line_or_strip(draft, 0.15)
    order, loads, texts = 2 if strip else draft.pick(2, 4), [], []
    for place in draft.rng.choice(np.arange(1, 10), draft.pick(1, 1, 2, 4), replace=False):
        centre, force = round(place / 10 + draft.rng.uniform(-0.02, 0.02), 3), float(draft.number(0.5, 3))
        width = float(draft.decades(math.log10(1e-12 / draft.tolerance), -3))  # the coordinates' round-off allows it
        spellings = (
            (_gaussian_moments, f"exp(-((X - {centre})/{width})^2)/({width}*sqrt(pi))"),
            (_box_moments, f"(1/(2*{width}) if {centre} - {width} < X < {centre} + {width} else 0)"),
        )
        moments, text = draft.pick(*spellings)
        loads.append((moments, centre, width, force))
        texts.append(f"{force}*{text}")
    even, start = draft.pick(0, 1), [float(draft.number(-1, 1)) for _ in range(order)]

    def exact(x: np.ndarray, count: int = 0) -> np.ndarray:
        powers = enumerate([*start, even][count:])
        smooth = sum(factor * x**power / math.factorial(power) for power, factor in powers)
        return smooth + sum(force * own(x - centre, width)[order - 1 - count] for own, centre, width, force in loads)

    declare(draft, lambda x, *_: exact(x))
    unit, across = f"{draft.size():g}", " + Ly^2*u_yy/U" if strip else ""
    draft.lines.append(f"{unit}*({derivative(order)}{across}) = {unit}*({' + '.join([str(even), *texts])})")
    supports = {
        2: (((0,), (0,)), ((0,), (1,)), ((1,), (0,))),
        4: (((0, 2), (0, 2)), ((0, 1), (2, 3)), ((0, 1), (0, 1))),
    }
    for end, counts in enumerate(draft.pick(*supports[order])):
        for count in counts:
            draft.lines.append(f"{derivative(count)} = {float(exact(np.array(float(end)), count))!r} {at_end(end)}")
    if strip:
        insulate_sides(draft)


def graded_wall(draft: Draft) -> None:
    """A conductivity that rises smoothly, by many decades, from both faces to a peak or a plateau."""
    draft.coordinates(X)
    floor, peak, width = (
        float(draft.decades(-11, -5)),
        float(draft.number(0.35, 0.65)),
        float(draft.decades(-2.3, -1.4)),
    )
    bump, text = draft.pick(
        (lambda s: np.exp(-(s**2)), "exp(-S^2)"),
        (lambda s: np.cosh(2 * s) ** -2, "sech(2*S)^2"),
        (lambda s: np.exp(-(s**4) / 16), "exp(-S^4/16)"),
    )

    def resistance(x: np.ndarray) -> np.ndarray:
        edges, (nodes, weights) = np.append(0, x), np.polynomial.legendre.leggauss(20)
        halves = np.diff(edges)[:, None] / 2
        places = np.clip((edges[:-1, None] + halves * (nodes + 1) - peak) / width, -50, 50)
        return np.cumsum(halves * floor / (floor + bump(places)) @ weights)

    total = resistance(np.linspace(0, 1, 401)[1:])[-1]
    declare(draft, lambda x: resistance(x) / total)
    draft.lines += [f"let S = (X - {peak})/{width}", f"diff({draft.size():g}*({floor} + {text})*u_x, x) = 0"]
    draft.lines += [f"u/U = {end} {at_end(end)}" for end in (0, 1)]


SHARES = {laminate: 3, island: 2, point_loads: 4, graded_wall: 2}
