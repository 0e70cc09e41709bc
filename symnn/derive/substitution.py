"""The jets of an unknown in terms of whatever function is put in its place."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import sympy as sp
from sympy import Basic, Expr, S, Symbol

from symnn.derive.polynomials import multiplied_out, tidied
from symnn.model.calculus import move, total
from symnn.model.symbols import Symbols, exact
from symnn.model.trees import substitute

Trials = Mapping[int, Expr | None]


def definitions(symbols: Symbols, trials: Trials, expr: Basic) -> dict[Symbol, Expr]:
    """`u`, `u_x` and the other jets in an expression, in terms of the network's jets."""
    found = {}
    for symbol, jet in symbols.jets_in(expr).items():
        trial = trials.get(jet.unknown)
        if trial is not None and symbols.stems[symbol] == symbols.outputs[jet.unknown][0]:
            value = _derivative(symbols, trial, jet.orders)
            if jet.at:
                places = {symbols.coordinates[axis]: exact_place(symbols, axis, place) for axis, place in jet.at}
                value = by_jet(symbols, tidied(symbols, move(symbols, value, places)))
            found[symbol] = value
    return found


def applied(symbols: Symbols, trials: Trials, expr: Expr) -> Expr:
    return substitute(expr, definitions(symbols, trials, expr))


def exact_place(symbols: Symbols, axis: int, place: float | str) -> Expr:
    """The expression behind the place of a jet: `pi`, say, where that is the end of the range."""
    if isinstance(place, str):
        return Symbol(place, real=True)
    return next((end for end in symbols.bounds[axis] if symbols.number(end) == place), exact(place))


def by_jet(symbols: Symbols, expr: Expr) -> Expr:
    """The same sum with one term for each jet."""
    terms = multiplied_out(expr, lambda part: bool(symbols.variables(part) & symbols.probes.keys()))
    return sp.Add(terms.pop(S.One, S.Zero), *(weight * product for product, weight in terms.items()))


@lru_cache(maxsize=512)
def _derivative(symbols: Symbols, trial: Expr, orders: tuple[int, ...]) -> Expr:
    axis = next((axis for axis, order in enumerate(orders) if order), None)
    if axis is None:
        return trial
    lower = _derivative(symbols, trial, stepped(orders, axis, -1))
    return by_jet(symbols, total(symbols, lower, axis))


def stepped(orders: tuple[int, ...], axis: int, step: int = 1) -> tuple[int, ...]:
    return (*orders[:axis], orders[axis] + step, *orders[axis + 1 :])


def differentiated(symbols: Symbols, expr: Expr, orders: tuple[int, ...]) -> Expr:
    for axis, order in enumerate(orders):
        for _ in range(order):
            expr = total(symbols, expr, axis)
    return expr
