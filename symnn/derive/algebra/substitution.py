"""The jets of an unknown in terms of whatever function is put in its place."""

from __future__ import annotations

from collections.abc import Mapping

import sympy as sp
from sympy import Basic, Expr, S, Symbol

from symnn.derive.algebra.polynomials import multiplied_out, tidied
from symnn.model.core.calculus import move, total
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import substitute

Trials = Mapping[int, Expr]


def definitions(symbols: Symbols, trials: Trials, expr: Basic) -> dict[Symbol, Expr]:
    """`u`, `u_x` and the other jets in an expression, in terms of the network's jets."""
    found = {}
    for symbol, jet in symbols.jets_in(expr).items():
        trial = trials.get(jet.unknown)
        if trial is not None and symbols.stems[symbol] == symbols.outputs[jet.unknown][0]:
            value = _derivative(symbols, trial, jet.orders)
            if jet.at:
                places = {symbols.coordinates[axis]: symbols.exact_place(axis, place) for axis, place in jet.at}
                value = by_jet(symbols, tidied(symbols, move(symbols, value, places)))
            found[symbol] = value
    return found


def applied(symbols: Symbols, trials: Trials, expr: Expr) -> Expr:
    return substitute(expr, definitions(symbols, trials, expr))


def by_jet(symbols: Symbols, expr: Expr) -> Expr:
    """The same sum with one term for each jet."""
    terms = multiplied_out(expr, lambda part: bool(symbols.variables(part) & symbols.probes.keys()))
    return sp.Add(terms.pop(S.One, S.Zero), *(weight * product for product, weight in terms.items()))


def _derivative(symbols: Symbols, trial: Expr, orders: tuple[int, ...]) -> Expr:
    axis = next((axis for axis, order in enumerate(orders) if order), None)
    if axis is None:
        return trial
    if (trial, orders) not in symbols.trial_memo:
        lower = _derivative(symbols, trial, stepped(orders, axis, -1))
        symbols.trial_memo[trial, orders] = by_jet(symbols, total(symbols, lower, axis))
    return symbols.trial_memo[trial, orders]


def stepped(orders: tuple[int, ...], axis: int, step: int = 1) -> tuple[int, ...]:
    return (*orders[:axis], orders[axis] + step, *orders[axis + 1 :])


def differentiated(symbols: Symbols, expr: Expr, orders: tuple[int, ...]) -> Expr:
    for axis, order in enumerate(orders):
        for _ in range(order):
            expr = total(symbols, expr, axis)
    return expr
