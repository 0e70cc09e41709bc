"""The derivative of a statistic by a parameter p, which may also be in the distributions.

A random parameter k is a function of p and of a variable whose distribution is fixed, as k = mu + sigma*z is. Then

    Dq = dq/dp + (dq/dk)(dk/dp),   D mean(q) = mean(Dq),   D std(q) = mean((q - mean(q)) Dq)/std(q).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import sympy as sp
from sympy import Expr, S

from symnn.diagnostics import error
from symnn.model.core.calculus import switches, total
from symnn.model.core.probes import Statistic
from symnn.model.core.tracking import origin
from symnn.model.core.trees import call

if TYPE_CHECKING:
    from symnn.derive.sensitivity.variation import Frame, Variation


def varied_statistic(variation: Variation, probe: Statistic, frame: Frame) -> Expr:
    symbols, inner = variation.symbols, probe.expr
    if probe.kind == "quantile" or switches(symbols, inner):
        what = "a `quantile`" if probe.kind == "quantile" else "a statistic of a quantity that jumps"
        raise error(None, f"{what} cannot be differentiated by a parameter", "solve at two values of it")
    moves = [total(symbols, inner, axis) * speed for axis in symbols.random if (speed := _speed(variation, axis)) != 0]
    change = sp.Add(variation.of(inner, frame), *moves)

    def mean(expr: Expr) -> Expr:
        return symbols.symbol(Statistic("mean", expr, 0.0), "mean")

    if change == 0:
        return S.Zero
    return mean(change) if probe.kind == "mean" else mean((inner - mean(inner)) * change) / symbols.symbol(probe, "std")


def _speed(variation: Variation, axis: int) -> Expr:
    symbols, distribution = variation.symbols, variation.problem.coordinates[axis].distribution
    assert distribution is not None
    kind, k, (first, second) = distribution[0], symbols.coordinates[axis], map(origin, distribution[1:])
    first_rate, second_rate = (symbols.rate(each, variation.name) for each in (first, second))
    if kind == "uniform":
        return first_rate + (second_rate - first_rate) * (k - first) / (second - first)
    normal = k if kind == "normal" else call(sp.log, k)
    return (first_rate + second_rate * (normal - first) / second) * (1 if kind == "normal" else k)
