"""Refuses an eigenvalue problem in which an interface could bind a mode below all that the search covers.

With a*[u^(p)] + b*u^(j) = 0, or the same with the jump in the other term, the interface adds to the energy if b/a has
the sign of (-1)^(m/2 + j), m being the order. A mass there leaves the eigenvalues positive, but not above a potential.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import product

from sympy import S

from symnn.derive.inner.ambiguity import Sides, spots_of
from symnn.derive.singularities.fluxes import space_order
from symnn.diagnostics import error
from symnn.model.core.calculus import resolve
from symnn.model.core.distributions import Jump
from symnn.model.core.problem import Problem, Term
from symnn.model.core.trees import partial, rewrite, substitute

TRIED = 32  # points of the interface
LEVELS = S.Zero, -(S(10) ** 100)  # of the eigenvalue, in which the condition is affine


def refuse_bound_modes(problem: Problem, term: Term, highest: int) -> None:
    assert problem.spectrum
    symbols, own = problem.symbols, spots_of(problem, term)
    number = symbols.jet(problem.spectrum.unknown)
    expr = rewrite(resolve(symbols, term.expr), lambda node: node.args[0] if isinstance(node, Jump) else node)
    jets = {symbol: jet for symbol, jet in symbols.jets_in(expr).items() if symbol != number}
    orders, safe = sorted({space_order(symbols, jet) for jet in jets.values()}), True
    if expr.has(number):
        unloaded = (substitute(each.expr, {number: S.Zero}) for each in problem.of_kind("equation"))
        safe = all(any(jet.orders) for each in unloaded for jet in symbols.jets_in(each).values())
    if len(orders) > 1:
        safe &= len(orders) == 2 and sum(orders) == highest - 1 and len({jet.unknown for jet in jets.values()}) == 1
    rows = range(0, len(own.points), 1 + len(own.points) // TRIED) if safe and len(orders) > 1 else ()
    for row, level in product(rows, LEVELS):
        sides, sizes = Sides(problem, own.take(row), {}), defaultdict[int, float](float)
        for symbol, jet in jets.items():
            slope = substitute(partial(expr, symbol), {number: level})
            sizes[space_order(symbols, jet)] += sides.value(slope) * sides.along(jet)
        safe &= sizes[orders[0]] * sizes[orders[1]] * (-1) ** (highest // 2 + orders[0]) >= 0
    if not safe:
        message = "this may bind a mode to its place, which the search for eigenvalues could miss"
        raise error(None, message, "use a narrow well or a thin layer instead")
