"""Solutions with a weak singularity inside the domain, where errors fall slowly and carry far."""

from __future__ import annotations

import sympy as sp

from manufactured.draft import Draft, X, Y, smooth


def cusp(draft: Draft) -> None:
    """The source of a string is infinite at a point, but has a finite total."""
    draft.tolerance = max(draft.tolerance, 1e-6)
    draft.coordinates(X)
    across = draft.pick(X - draft.number(0.1, 0.9), sp.sin(draft.number(4, 9) * X - 1))
    u = draft.unknown("u", smooth(draft, [X]) + (across**2 + sp.Symbol("zero")) ** draft.number(0.8, 1.2))
    draft.equation(-u.diff(X, 2))
    for end in (0, 1):
        draft.condition(u, X, end)
    _with_zero(draft)


def cone(draft: Draft) -> None:
    """The same in the plane."""
    draft.tolerance = max(draft.tolerance, 1e-6)
    draft.coordinates(X, Y, on_shape=True)
    draft.lines.append("domain x in [x0, x0 + Lx], y in [y0, y0 + Ly]")
    square = (X - draft.number(0.1, 0.9)) ** 2 + (Y - draft.number(0.1, 0.9)) ** 2
    u = draft.unknown("u", smooth(draft, [X, Y]) + square ** draft.number(0.4, 0.95))
    draft.equation(-u.diff(X, 2) - u.diff(Y, 2))
    for symbol in (X, Y):
        for end in (0, 1):
            draft.condition(u, symbol, end)


def _with_zero(draft: Draft) -> None:
    """`zero` kept sympy from writing the power of a square with `Abs`, whose second derivative has a delta."""
    draft.lines.append("param zero = 0")
    draft.exact = {unknown: exact.subs("zero", 0) for unknown, exact in draft.exact.items()}


SHARES = {cusp: 3, cone: 1}
