"""Builds conditions into a function one axis at a time, by Hermite interpolation of what it misses them by.

Across several axes this is a Coons patch. Conditions that fix the lowest derivatives at a place need only a factor
and a lift; the others subtract the network's own traces.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.substitution import applied, by_jet
from symnn.derive.trial.traces import Solved, Trace, traces_in
from symnn.model.core.symbols import Symbols, exact
from symnn.model.core.trees import substitute


def given_outright(symbols: Symbols, solved: Mapping[Trace, Solved]) -> dict[Trace, Solved]:
    """The traces that data fix together with every lower derivative at their place."""
    plain = {trace for trace, (value, _) in solved.items() if not traces_in(symbols, value, trace.axis)}
    return {
        trace: answer
        for trace, answer in solved.items()
        if all(trace._replace(order=order) in plain for order in range(trace.order + 1))
    }


def factor(symbols: Symbols, traces: Iterable[Trace]) -> Expr:
    """A product with a zero for each trace. It has no unit, so the network keeps that of the unknown."""
    zeros = []
    for trace in traces:
        lo, hi = symbols.bounds[trace.axis]
        zeros += [1 / (hi - lo), symbols.coordinates[trace.axis] - symbols.exact_place(trace.axis, trace.place)]
    return sp.Mul(*zeros)


def corrections(samples: Samples, trials: Mapping[int, Expr], solved: Mapping[Trace, Solved]) -> dict[Trace, Expr]:
    """What to add for each solved trace of one axis. No addition changes another trace that the conditions use."""
    symbols = samples.symbols
    used = {*solved}
    for trace, (value, _) in solved.items():
        used |= {*traces_in(symbols, value, trace.axis).values()}
    found = {}
    for unknown in sorted({trace.unknown for trace in solved}):
        for trace, shape in hermite_basis(symbols, sorted(each for each in used if each.unknown == unknown)).items():
            if trace in solved:
                miss = by_jet(symbols, applied(symbols, trials, solved[trace].value - trace.symbol(symbols)))
                found[trace] = S.Zero if samples.vanishes(miss) else shape * miss
    return found


def hermite_basis(symbols: Symbols, traces: list[Trace]) -> dict[Trace, Expr]:
    """Polynomials of the lowest possible degrees, each with one trace equal to 1 and the others 0."""
    axis, s = traces[0].axis, sp.Dummy("s")
    lo, hi = symbols.bounds[axis]
    powers = [s**degree for degree in range(len(traces) * (1 + max(trace.order for trace in traces)))]
    places = [symbols.numeric((symbols.exact_place(axis, trace.place) - lo) / (hi - lo)) for trace in traces]
    places = [place if place.is_Rational else exact(symbols.number(place)) for place in places]
    pairs = zip(traces, places, strict=True)
    table = sp.Matrix([[power.diff(s, trace.order).subs(s, place) for power in powers] for trace, place in pairs])
    _, columns = table.rref()
    shapes = sp.Matrix([[powers[column] for column in columns]]) * table[:, list(columns)].inv()
    unit = {s: (symbols.coordinates[axis] - lo) / (hi - lo)}
    return {
        trace: (hi - lo) ** trace.order * substitute(sp.factor(shape), unit)
        for trace, shape in zip(traces, shapes, strict=True)
    }
