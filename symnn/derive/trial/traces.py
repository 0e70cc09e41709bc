"""Solves the conditions across one axis for the values and normal derivatives (traces) that they fix."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from sympy import Expr, Symbol

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import tidied
from symnn.derive.algebra.substitution import by_jet, differentiated, stepped
from symnn.model.core.calculus import move
from symnn.model.core.problem import Term
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import partial, solved_for, substitute
from symnn.program import Jet, Normal


class Trace(NamedTuple):
    """A derivative of an unknown along an axis, where that coordinate has a given value."""

    unknown: int
    axis: int
    place: float
    order: int

    def symbol(self, symbols: Symbols) -> Symbol:
        orders = stepped((0,) * len(symbols.coordinates), self.axis, self.order)
        return symbols.jet(self.unknown, orders, ((self.axis, self.place),))


class Solved(NamedTuple):
    """What a condition says of one trace, in terms of data and of the traces left free."""

    value: Expr
    term: Term


def pinned(symbols: Symbols, term: Term) -> Expr:
    """A condition with its place written into its jets."""
    places = symbols.by_coordinate(term.where.fixed)
    return tidied(symbols, move(symbols, term.expr, places))


def axis_across(symbols: Symbols, term: Term) -> int | None:
    """The axis whose value a condition pins, if it pins just one and holds no integral."""
    probes = symbols.probes_in(term.expr).values()
    if term.where.boundary or not all(isinstance(probe, (Jet, Normal)) for probe in probes):
        return None
    jets = symbols.jets_in(pinned(symbols, term)).values()
    axes = {axis for jet in jets for axis, _ in jet.at}
    if len(axes) != 1 or any(isinstance(place, str) for jet in jets for _, place in jet.at):
        return None
    (axis,) = axes
    return axis if all(jet.at or axis not in symbols.outputs[jet.unknown][1] for jet in jets) else None


def given_value(samples: Samples, term: Term) -> tuple[int, Expr] | None:
    """The unknown and its value, if that is all that a condition on an outline says."""
    symbols = samples.symbols
    jets = symbols.jets_in(term.expr)
    if not term.where.boundary or term.where.fixed or len(jets) != 1 or len(symbols.probes_in(term.expr)) != 1:
        return None
    ((symbol, jet),) = jets.items()
    slope = partial(term.expr, symbol)
    if any(jet.orders) or jet.at or not symbols.is_constant(slope):
        return None
    return jet.unknown, solved_for(term.expr, symbol)


def traces_in(symbols: Symbols, expr: Expr, axis: int) -> dict[Symbol, Trace]:
    """The trace that each jet on the axis is, or is a tangential derivative of."""
    jets = symbols.jets_in(expr).items()
    return {symbol: Trace(jet.unknown, axis, float(jet.at[0][1]), jet.orders[axis]) for symbol, jet in jets if jet.at}


def eliminated(symbols: Symbols, expr: Expr, axis: int, solved: dict[Trace, Solved]) -> Expr:
    """The expression with the solved traces, and their tangential derivatives, replaced by their values."""
    jets = symbols.jets_in(expr)
    values = {
        symbol: differentiated(symbols, solved[trace].value, stepped(jets[symbol].orders, axis, -trace.order))
        for symbol, trace in traces_in(symbols, expr, axis).items()
        if trace in solved
    }
    return substitute(expr, values)


def solve_traces(samples: Samples, terms: Iterable[Term], axis: int) -> tuple[dict[Trace, Solved], list[Term]]:
    """Gaussian elimination, each condition giving its highest derivative. Also the conditions that give none."""
    symbols = samples.symbols
    solved: dict[Trace, Solved] = {}
    unsolved = []
    for term in sorted(terms, key=lambda term: max(jet.orders[axis] for jet in symbols.jets_in(term.expr).values())):
        expr = eliminated(symbols, pinned(symbols, term), axis, solved)
        if (pivot := _pivot(samples, expr, axis)) is not None:
            symbol = pivot.symbol(symbols)
            new = {pivot: Solved(by_jet(symbols, solved_for(expr, symbol)), term)}
            solved = {key: Solved(eliminated(symbols, value, axis, new), by) for key, (value, by) in solved.items()}
            solved |= new
        elif not samples.vanishes(expr):
            unsolved.append(term)
    return solved, unsolved


def _pivot(samples: Samples, expr: Expr, axis: int) -> Trace | None:
    symbols = samples.symbols
    traces = traces_in(symbols, expr, axis)
    for symbol, trace in sorted(traces.items(), key=lambda pair: (-pair[1].order, -pair[1].place, -pair[1].unknown)):
        slope = partial(expr, symbol)
        alone = symbol == trace.symbol(symbols) and list(traces.values()).count(trace) == 1
        if alone and not symbols.probes_in(slope) and not samples.reaches_zero(slope):
            return trace
    return None
