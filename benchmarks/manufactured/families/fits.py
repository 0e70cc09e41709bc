"""Families of fits to data. The truth is scipy's least-squares fit of a closed form, from the true numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from manufactured.draft import Draft, T, X

Model = Callable[..., np.ndarray]  # (*unit coordinates, *numbers in drafted units) -> the unknown over its size


def _times(draft: Draft, least: int) -> np.ndarray:
    count = int(least * 10 ** draft.rng.uniform(0, 1))
    return np.linspace(0, 1, count) if draft.chance(0.6) else np.sort(draft.rng.random(count))


def _start(draft: Draft, *symbols: object) -> tuple[float, float]:
    """Declares the coordinates and the unknown u. Returns the length of time and the size of u."""
    draft.coordinates(*symbols)
    size = draft.size()
    draft.lines += [f"unknown u({', '.join(map(str, symbols)).lower()})", f"param U = {size:g}"]
    return draft.ranges[T][1], size


def _measure(
    draft: Draft, model: Model, points: list[np.ndarray], size: float, numbers: dict[str, tuple[float, float]]
) -> None:
    """Writes exact, rounded or noisy data. `numbers` holds each one's drafted value and its unit."""
    true = np.array([value for value, _ in numbers.values()], dtype=float)
    clean, kind = model(*points, *true), draft.pick("exact", "rounded", "noisy", "noisy", "stated")
    noise = float(draft.decades(-3, -1)) * clean.std() * (kind in ("noisy", "stated"))
    digits = int(draft.rng.integers(3, 7)) if kind == "rounded" else 17
    values = np.array([float(f"{size * value:.{digits}g}") for value in draft.rng.normal(clean, noise)])
    places = [start + length * row for (start, length), row in zip(draft.ranges.values(), points, strict=True)]
    rows = [",".join(map(repr, row)) for row in np.stack([*places, values], 1).tolist()]
    draft.files["d.csv"] = "\n".join([",".join([*map(str, draft.symbols), "u"]).lower(), *rows, ""])
    draft.lines += [f"unknown {', '.join(numbers)}"]
    draft.lines += ['data "d.csv"' + (f" with noise = {size * noise:.3g}" if kind == "stated" else "")]

    def misses(ratios: np.ndarray) -> np.ndarray:
        return model(*points, *(true * ratios)) - values / size

    best = true * least_squares(misses, np.ones(len(true)), "3-point", xtol=1e-15, ftol=1e-15, gtol=1e-15).x
    spread = draft.pick(None, None, 0.0, 0.1, 0.5)
    for (name, (value, unit)), found in zip(numbers.items(), best, strict=True):
        draft.truths[name] = found * unit, abs(found * unit)
        if spread is not None:
            draft.lines.append(f"guess {name} = {value * unit * 10 ** draft.rng.uniform(-spread, spread):.6g}")
    grid = [axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 1, 401 if len(points) == 1 else 31)] * len(points))]

    def error(solution: Callable[..., Any]) -> float:
        ranges = zip(draft.ranges.items(), grid, strict=True)
        found = solution(**{str(symbol).lower(): start + length * row for (symbol, (start, length)), row in ranges})
        truth, u = model(*grid, *best), found["u"] if isinstance(found, dict) else found
        return float(np.linalg.norm(u / size - truth) / np.linalg.norm(truth))

    draft.noisy, draft.measure = True, error


def fitted_frequency(draft: Draft) -> None:
    """A spring's stiffness, frequency or mass, from 1 to 25 periods, about a level that may be far from zero."""
    length, size = _start(draft, T)
    w, level = float(draft.decades(0.8, 2.2)), draft.pick(0, 0, 1, 100)
    power, term = draft.pick((2, "k*"), (2, "k*"), (1, "k*abs(k)*"), (-2, "1/k*"))
    draft.lines += [f"u'' + {term}(u - {level}*U) = 0", f"u(t0) = {level + 1}*U", "u'(t0) = 0"]
    numbers = {"k": (w**power, length**-power)}
    _measure(draft, lambda t, k: level + np.cos(k ** (1 / power) * t), [_times(draft, int(12 + w))], size, numbers)


def fitted_ringing(draft: Draft) -> None:
    """Stiffness, damping and the initial value together."""
    length, size = _start(draft, T)
    w, c = float(draft.decades(0.8, 2)), float(draft.number(0.5, 6))
    draft.lines += ["u'' + c*u' + k*u = 0", "u(t0) = a", "u'(t0) = 0"]

    def model(t: np.ndarray, k: float, c: float, a: float) -> np.ndarray:
        w = np.sqrt(k - c**2 / 4)
        return a * np.exp(-c * t / 2) * (np.cos(w * t) + c / (2 * w) * np.sin(w * t))

    numbers = {"k": (w**2, length**-2), "c": (c, 1 / length), "a": (1.0, size)}
    _measure(draft, model, [_times(draft, int(16 + w))], size, numbers)


def fitted_rate(draft: Draft) -> None:
    """A rate, a lifetime, or the rate and capacity of logistic growth, from as few as eight rows."""
    length, size = _start(draft, T)
    rate, times = float(draft.decades(0, 1)), _times(draft, 8)
    if draft.chance(0.4):
        draft.lines += ["u' = r*u*(1 - u/K)", "u(t0) = U/10"]
        numbers = {"r": (3 + rate, 1 / length), "K": (1.0, size)}
        _measure(draft, lambda t, r, cap: cap / (1 + (10 * cap - 1) * np.exp(-r * t)), [times], size, numbers)
        return
    power, equation = draft.pick((1, "u' = -k*u"), (-1, "u' = -u/k"), (-1, "k*u' + u = 0"))
    draft.lines += [equation, "u(t0) = U"]
    _measure(draft, lambda t, k: np.exp(-(k**power) * t), [times], size, {"k": (rate**power, length**-power)})


def fitted_forcing(draft: Draft) -> None:
    """The frequency of a source, on which the equation itself depends with many local minima."""
    length, size = _start(draft, T)
    w, c = float(draft.decades(0.7, 1.8)), float(draft.number(1, 8))
    draft.lines += [f"Lt*u' + {c}*u = {w}*U*sin(w*(t - t0))", "u(t0) = 0"]

    def model(t: np.ndarray, v: float) -> np.ndarray:
        return w * (c * np.sin(v * t) - v * np.cos(v * t) + v * np.exp(-c * t)) / (c**2 + v**2)

    _measure(draft, model, [_times(draft, int(20 + 2 * w))], size, {"w": (w, 1 / length)})


def fitted_cycle(draft: Draft) -> None:
    """Two rates of Lotka and Volterra's cycle, from the prey alone."""
    length, size = _start(draft, T)
    a, b = float(draft.number(8, 30)), float(draft.number(8, 30))
    draft.lines += ["unknown v(t)", "u' = a*u*(1 - v)", "v' = b*v*(u/U - 1)", "u(t0) = 2*U", "v(t0) = 1"]

    def model(t: np.ndarray, a: float, b: float) -> np.ndarray:
        def slopes(_: float, y: np.ndarray) -> list[float]:
            return [a * y[0] * (1 - y[1]), b * y[1] * (y[0] - 1)]

        return solve_ivp(slopes, (0, 1), [2, 1], "DOP853", t, rtol=3e-14, atol=1e-14).y[0]

    draft.tolerance = max(draft.tolerance, 1e-6)  # of scipy's fit, whose slopes are differences
    _measure(draft, model, [_times(draft, 40)], size, {"a": (a, 1 / length), "b": (b, 1 / length)})


def fitted_diffusivity(draft: Draft) -> None:
    """A rod's diffusivity, from a few probes."""
    length, size = _start(draft, X, T)
    draft.lines += ["u_t = D*u_xx", "u = 0 on boundary", "u = U*(sin(pi*X) + sin(2*pi*X)/2) on t = t0"]

    def model(x: np.ndarray, t: np.ndarray, d: float) -> np.ndarray:
        return sum(np.sin(n * np.pi * x) * np.exp(-d * (n * np.pi) ** 2 * t) / n for n in (1, 2))

    probes = np.meshgrid(draft.rng.uniform(0.1, 0.9, draft.pick(1, 2, 5)), _times(draft, 6))
    numbers = {"D": (float(draft.decades(-1.5, -0.5)), draft.ranges[X][1] ** 2 / length)}
    _measure(draft, model, [axis.ravel() for axis in probes], size, numbers)


SHARES = {
    fitted_frequency: 3,
    fitted_ringing: 2,
    fitted_rate: 3,
    fitted_forcing: 2,
    fitted_cycle: 2,
    fitted_diffusivity: 2,
}
