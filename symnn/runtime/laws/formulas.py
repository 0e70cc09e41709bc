"""A short formula for a learnt law: the best in a small library that stays within its band.

This is best-subset regression, by generalised least squares with the law's covariance. Some terms have a constant of
their own inside, which a search finds. Each number is then rounded, in turn, to the fewest digits that still fit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from symnn.runtime.laws.learnt import LearntLaw
from symnn.runtime.quadrature import Array

MOST_NUMBERS = 4
MOST_DIGITS = 9
SHARP = 0.1  # of the law's size: with larger standard errors, too many formulas fit for one to mean anything
WITHIN = 3.0  # standard errors, which hold all along a curve about as often as two do at one place
OWN_VARIANCE = 0.05  # added at each place, or the prior's finest details would count as known
PRICE = 6.0  # the fall of the squares that a number must bring: chance gives as much about once in 70
ROUNDING = 4.0  # their rise by rounding, which moves the numbers by up to two standard errors
PLACES = 60
DECADES = 3  # on each side of the range's own scale, in which an inner constant is sought


@dataclass(frozen=True)
class Part:
    """A term. `text` spells it in the language, with `{s}` for the argument and `{b}` for its own constant."""

    text: str
    function: Callable[[Array, Array | float], Array]
    cost: float  # how much less simple it is than a constant
    units: int | None = None  # the power of the argument's units in which it has a constant


def _plain(text: str, function: Callable[[Array], Array], cost: float) -> Part:
    return Part(text, lambda s, _: function(s), cost)


ONE, LINE = _plain("", np.ones_like, 0), _plain("{s}", lambda s: s, 0.05)
PLAIN = (
    ONE,
    LINE,
    _plain("{s}^2", np.square, 0.1),
    _plain("{s}^3", lambda s: s**3, 0.15),
    _plain("{s}^4", lambda s: s**4, 0.3),
    _plain("{s}*abs({s})", lambda s: s * abs(s), 0.3),
    _plain("sqrt({s})", np.sqrt, 0.4),
    _plain("1/{s}", np.reciprocal, 0.4),
    _plain("log({s})", np.log, 0.5),
    _plain("sin({s})", np.sin, 0.5),
    _plain("exp({s})", np.exp, 0.5),
    _plain("cos({s})", np.cos, 0.6),
)
SHAPED = (
    Part("exp({b}*{s})", lambda s, b: np.exp(b * s), 1.2, -1),
    Part("{s}/({b} + {s})", lambda s, b: s / (b + s), 1.2, 1),
    Part("{s}^{b}", lambda s, b: s**b, 1.25, 0),
    Part("exp({b}/{s})", lambda s, b: np.exp(b / s), 1.3, 1),
    Part("1/({b} + {s})", lambda s, b: 1 / (b + s), 1.3, 1),
    Part("tanh({b}*{s})", lambda s, b: np.tanh(b * s), 1.3, -1),
    Part("sin({b}*{s})", lambda s, b: np.sin(b * s), 1.35, -1),
    Part("{s}^2/({b} + {s}^2)", lambda s, b: s**2 / (b + s**2), 1.4, 2),
)


def _library() -> Iterator[tuple[Part, ...]]:
    """Up to four powers, or up to two terms of any kind beside a constant."""
    for count in range(1, MOST_NUMBERS + 1):
        yield from combinations(PLAIN if count < 3 else PLAIN[:5], count)
    yield from ((ONE, *pair) for pair in combinations(PLAIN[1:], 2) if pair[1] not in PLAIN[:5])
    for part in SHAPED:
        yield from ((*beside, part) for beside in ((), (ONE,), (LINE,)))


class _Band:
    def __init__(self, law: LearntLaw, accuracy: float) -> None:
        places = law.places()
        self.places = places[np.linspace(0, len(places) - 1, PLACES).round().astype(int)]
        self.values = law(self.places)
        self.size = float(abs(self.values).max())
        self.errors = np.maximum(law.uncertainty(self.places), accuracy * self.size)
        shared = law.series.units_at(self.places) @ law.deviations / self.errors[:, None]
        variances = np.linalg.svd(shared, compute_uv=False) ** 2
        floor = np.diag(np.maximum(1 - np.sum(shared**2, 1), 0) + OWN_VARIANCE)
        self.colouring = np.linalg.cholesky(shared @ shared.T + floor)
        self.whitening = np.linalg.inv(self.colouring) / self.errors
        freedom = float(np.sum(variances / (variances + OWN_VARIANCE)))
        self.allowed = freedom + WITHIN * math.sqrt(2 * max(freedom, 1))  # of a chi-squared variable

    def fit(self, parts: Sequence[Part], inner: Array, known: Sequence[float] = ()) -> tuple[Array, Array]:
        """For each inner constant, the factors after the `known` ones, and the whitened misses."""
        shape = len(inner), len(self.places)
        columns = np.stack([np.broadcast_to(part.function(self.places, inner[:, None]), shape) for part in parts], 2)
        columns = self.whitening @ columns
        sound = np.isfinite(np.square(columns).sum((1, 2)))
        columns[~sound] = 1
        targets, free = self.whitening @ self.values - columns[..., : len(known)] @ known, columns[..., len(known) :]
        lengths = np.linalg.norm(free, axis=1, keepdims=True).clip(min=1e-300)
        factors = np.linalg.pinv(free / lengths) @ targets[..., None] / lengths.swapaxes(1, 2)
        return factors[..., 0], np.where(sound[:, None], (free @ factors)[..., 0] - targets, np.inf)

    def inner_constant(self, parts: Sequence[Part]) -> float:
        """By a scan, and then ever finer ones about its best."""
        if parts[-1].units is None:
            return 0.0
        sizes = abs(self.places).max() ** parts[-1].units * np.logspace(-DECADES, DECADES, 20 * DECADES)
        trials = np.concatenate([-sizes[::-1], sizes]) if "exp" in parts[-1].text else sizes
        for _ in range(MOST_DIGITS):
            best = int(np.square(self.fit(parts, trials)[1]).sum(1).argmin())
            trials = np.linspace(trials[max(best - 1, 0)], trials[min(best + 1, len(trials) - 1)], 13)
        return float(trials[6])

    def squares(self, parts: Sequence[Part], inner: float, known: Sequence[float] = ()) -> float:
        """Of the whitened misses. They are infinite if the formula leaves the band anywhere."""
        misses = self.fit(parts, np.array([inner]), known)[1][0]
        return float(misses @ misses) if abs(self.colouring @ misses).max() <= WITHIN else math.inf


def _roundings(value: float) -> list[float]:
    return [float(f"{value:.{digits}g}") for digits in range(1, MOST_DIGITS + 1)]


def formula(law: LearntLaw, argument: str, accuracy: float) -> str | None:
    """None if there is none, or if the band is too wide. `accuracy` is the least relative width of the band."""
    if not any(hi > lo for lo, hi in law.visited):
        return None
    band = _Band(law, accuracy)
    if (abs(band.values) <= WITHIN * band.errors).all() and np.sum((band.whitening @ band.values) ** 2) < band.allowed:
        return "0"
    if not np.median(band.errors) < SHARP * band.size:
        return None
    best: tuple[float, Sequence[Part], float] = math.inf, (), 0.0
    with np.errstate(all="ignore"):
        for parts in sorted(_library(), key=_price):
            if _price(parts) > best[0]:
                break
            if (squares := band.squares(parts, inner := band.inner_constant(parts))) <= band.allowed:
                best = min(best, (squares + _price(parts), parts, inner), key=lambda each: each[0])
        return _rounded(band, *best[1:], argument) if best[1] else None


def _price(parts: Sequence[Part]) -> float:
    return PRICE * sum(1 + part.cost for part in parts)


def _rounded(band: _Band, parts: Sequence[Part], inner: float, argument: str) -> str:
    allowed, factors = band.squares(parts, inner) + ROUNDING, list[float]()
    inner = next((each for each in _roundings(inner) if band.squares(parts, each) <= allowed), inner)
    for _ in parts:
        best = float(band.fit(parts, np.array([inner]), factors)[0][0, 0])
        fitting = (each for each in _roundings(best) if band.squares(parts, inner, [*factors, each]) <= allowed)
        factors.append(next(fitting, best))
    text = ""
    for factor, part in zip(factors, parts, strict=True):
        number, term = f"{abs(factor):.{MOST_DIGITS}g}", part.text.format(s=argument, b=f"{inner:.{MOST_DIGITS}g}")
        product = number + term[1:] if term.startswith("1/") else term if number == "1" else f"{number}*{term}"
        text += f" {'-' if math.copysign(1, factor) < 0 else '+'} {product if term else number}"
    return text[3:] if text[1] == "+" else f"-{text[3:]}"
