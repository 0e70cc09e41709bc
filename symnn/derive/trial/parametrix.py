"""The series A in a plate's fundamental solution `A(x, y)*log(r)`, where its equation has terms of lower order.

With z = x + i*y and its conjugate w, the equation is `16*d^4/dz^2/dw^2` plus such terms. Each singular term that they
leave in the residual is cancelled by one of four degrees more in A (Vekua, New Methods for Solving Elliptic Equations).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

Polynomial = Mapping[tuple[int, int], float]
"""The coefficient of each x^i*y^j."""

Series = dict[tuple[int, int, int], complex]
"""The coefficient of each z^a*w^b*log(z*w)^c."""

DEGREE = 8  # the residual is then of order r^5*log(r), which tiles fit without gathering at the point
LARGEST = 1e2  # of the leading term: the network would lose digits in cancelling a larger one far from the point
ROUND_OFF = 1e-14
X: Series = {(1, 0, 0): 0.5, (0, 1, 0): 0.5}
Y: Series = {(1, 0, 0): -0.5j, (0, 1, 0): 0.5j}


def log_coefficient(lower: Mapping[tuple[int, int], Polynomial]) -> tuple[float, Polynomial]:
    """c and P such that A is `exp(-c*r^2)*P`, to the degree kept. c is zero unless the series grows large.

    `lower` has the coefficient of each derivative below the fourth. The domain is of about unit size.
    """
    operator = {orders: _of_z(polynomial) for orders, polynomial in lower.items()}
    found: Series = {(1, 1, 1): 1.0}
    for degree in range(3, DEGREE + 1):
        residual = _sum(*(_times(factor, _derivative(found, *orders)) for orders, factor in operator.items()))
        added: Series = {}
        # Terms with no logarithm and no pole are smooth, and are left to the network.
        for a, b, c in [(a, degree - 4 - a, 1) for a in range(degree - 3)] + [(-1, degree - 3, 0), (degree - 3, -1, 0)]:
            unit: Series = {(a + 2, b + 2, 1): 1.0}
            added[a + 2, b + 2, 1] = -residual.get((a, b, c), 0) / _biharmonic(unit)[a, b, c]
        found = _sum(found, added)
    if sum(map(abs, found.values())) < LARGEST:
        return 0.0, _of_x(found)
    decay = float(f"{max(abs(size) ** (2 / (a + b - 2)) for (a, b, _), size in found.items() if a + b > 2):.2g}")
    found = _times(found, {(k, k, 0): decay**k / math.factorial(k) for k in range(DEGREE // 2)})
    return decay, _of_x({(a, b, c): size for (a, b, c), size in found.items() if a + b <= DEGREE})


def _biharmonic(series: Series) -> Series:
    return _sum(
        _derivative(series, 4, 0), _derivative(series, 2, 2), _derivative(series, 2, 2), _derivative(series, 0, 4)
    )


def _derivative(series: Series, along_x: int, along_y: int) -> Series:
    for by_z, by_w in [(1, 1)] * along_x + [(1j, -1j)] * along_y:
        terms: Series = defaultdict(complex)
        for (a, b, c), size in series.items():
            for power, logs in ((a, c), (c, 0)):
                terms[a - 1, b, logs] += by_z * power * size
            for power, logs in ((b, c), (c, 0)):
                terms[a, b - 1, logs] += by_w * power * size
        series = {key: size for key, size in terms.items() if size}
    return series


def _sum(*parts: Series) -> Series:
    total: Series = defaultdict(complex)
    for part in parts:
        for key, size in part.items():
            total[key] += size
    return total


def _times(first: Series, second: Series) -> Series:
    rows = (
        {(a + d, b + e, c + f): size * other for (d, e, f), other in second.items()}
        for (a, b, c), size in first.items()
    )
    return _sum(*rows)


def _of_z(polynomial: Polynomial) -> Series:
    terms = []
    for (i, j), size in polynomial.items():
        term: Series = {(0, 0, 0): size}
        for factor in [X] * i + [Y] * j:
            term = _times(term, factor)
        terms.append(term)
    return _sum(*terms)


def _of_x(series: Series) -> Polynomial:
    total: dict[tuple[int, int], float] = defaultdict(float)
    for (a, b, _), size in series.items():
        for k in range(a + 1):
            for m in range(b + 1):
                total[a + b - k - m, k + m] += (size * math.comb(a, k) * math.comb(b, m) * 1j**k * (-1j) ** m).real
    return {powers: size for powers, size in total.items() if abs(size) > ROUND_OFF}
