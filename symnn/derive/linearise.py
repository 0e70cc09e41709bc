"""The derivatives of a residual by its probes, from which the solver builds its Jacobian."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import sympy as sp
from sympy import Basic, Expr, S, Symbol

from symnn.model.symbols import Symbols
from symnn.model.trees import call, differentiate, piecewise, postorder, rewrite


def linearise(
    symbols: Symbols, expr: Expr, probes: Sequence[Symbol], defined: Mapping[Symbol, Expr] | None = None
) -> tuple[Expr, ...]:
    """One derivative for each probe, through the symbols that are `defined` in terms of them."""
    defined = defined or {}
    norms = {node.base for node in postorder(expr) if _is_norm(symbols, node)}
    slopes = []
    for probe in probes:
        seeds = {symbol: _chain(symbols, value, {probe: S.One}) for symbol, value in defined.items()}
        slope = _chain(symbols, expr, {symbol: seed for symbol, seed in seeds.items() if seed != 0} | {probe: S.One})
        slopes.append(_flat_at_zero(slope, norms) if norms else slope)
    return tuple(slopes)


def _chain(symbols: Symbols, expr: Expr, seeds: Mapping[Symbol, Expr]) -> Expr:
    terms = [term for term in sp.Add.make_args(expr) if not symbols.variables(term).isdisjoint(seeds)]
    return sp.Add(*(differentiate(term, lambda symbol: seeds.get(symbol, S.Zero)) for term in terms))


def _is_norm(symbols: Symbols, node: Basic) -> bool:
    """A positive power of a sum of squares of unknowns, such as the speed in a drag law."""
    if not (node.is_Pow and node.base.is_Add and symbols.is_constant(node.exp) and symbols.value(node.exp) > 0):
        return False
    squares = all(term.is_Pow and term.exp == 2 for term in node.base.args)
    return squares and bool(symbols.unknowns_in(node.base))


def _flat_at_zero(slope: Expr, norms: set[Basic]) -> Expr:
    """Where a norm vanishes, as it does at a cold start, its slope would be 0/0; like `abs`, it is given none."""

    def protect(node: Basic) -> Basic:
        if node.is_Pow and node.base in norms and not node.exp.is_positive:
            return piecewise((node, call(sp.Gt, node.base, S.Zero)), (S.Zero, S.true))
        return node

    return rewrite(slope, protect)
