"""`delta` and `jump`, which have no value at a point. The compiler turns each into conditions or values at places."""

from __future__ import annotations

from collections.abc import Iterator

import sympy as sp
from sympy import Basic, Expr, S

from symnn.diagnostics import error
from symnn.model.core.calculus import is_switch, pin
from symnn.model.core.probes import inner_expressions
from symnn.model.core.symbols import Symbols, exact
from symnn.model.core.trees import call, partial, postorder, substitute

LIMIT = (1, 2), (2, -1)  # steps from an interface and their weights, which extrapolate to it


class Delta(sp.Function):
    """`Delta(level, k)`: the k-th derivative of Dirac's function."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return call(Delta, self.args[0], self.args[1] + 1)


class Jump(sp.Function):
    """`Jump(f, 0)`: f beyond an interface, less f before it."""

    def fdiff(self, argindex: int = 1) -> Expr:
        raise error(None, "`jump` cannot be differentiated", "take the derivative inside it, as in `jump(T_t)`")


def found_in(symbols: Symbols, expr: Basic, kind: type) -> list[Basic]:
    """Those under integrals and written derivatives too."""
    if not symbols.distributions:
        return []
    inner = (each for probe in symbols.probes_in(expr, nested=True).values() for each in inner_expressions(probe))
    return [node for node in postorder(expr, *inner) if isinstance(node, kind)]


def by_deltas(symbols: Symbols, expr: Expr) -> Iterator[tuple[Expr, tuple[Basic, ...]]]:
    """The expression as a sum of weights, each times some different deltas."""
    delta = next((node for node in postorder(expr) if isinstance(node, Delta)), None) if symbols.distributions else None
    if delta is None:
        yield from [(expr, ())] * (expr != 0)
        return
    mark = sp.Dummy(real=True)
    marked = substitute(expr, {delta: mark})
    tested = any(is_switch(symbols, node) and node.has(mark) for node in postorder(marked))
    if tested or (weight := partial(marked, mark)).has(mark):
        raise error(None, "`delta` can only be multiplied and added: a function or a power of it has no meaning")
    yield from by_deltas(symbols, substitute(marked, {mark: S.Zero}))
    yield from ((inner, (delta, *others)) for inner, others in by_deltas(symbols, weight))


def across_plane(symbols: Symbols, expr: Expr, axis: int, place: float, step: float) -> Expr:
    """The expression with each jump as the difference of its limits on the two sides of a plane."""

    def beside(inner: Expr, side: int) -> Expr:
        jets = {
            symbol: symbols.jet(jet.unknown, jet.orders, tuple(each for each in jet.at if each[0] != axis))
            for symbol, jet in symbols.jets_in(inner).items()
        }
        plain = substitute(inner, jets)
        return sp.Add(*(share * pin(symbols, plain, axis, exact(place + side * far * step)) for far, share in LIMIT))

    jumps = (node for node in postorder(expr) if isinstance(node, Jump))
    return substitute(expr, {node: beside(node.args[0], 1) - beside(node.args[0], -1) for node in jumps})
