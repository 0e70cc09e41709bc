"""Refuses a kink at a value of the unknown under two derivatives, as in `laplace(K(T))` with a table `K`.

The slope of K(T) jumps there, and the chain rule would drop the point source that its derivative holds.
"""

from __future__ import annotations

import sympy as sp
from sympy import Basic, Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.diagnostics import error
from symnn.model.core.calculus import resolve, switches
from symnn.model.core.opaque import inner_knots
from symnn.model.core.problem import Problem
from symnn.model.core.tape import is_finite
from symnn.model.core.trees import TABLE, partial, substitute
from symnn.model.regions.thresholds import gap, linear_root


def refuse_moving_kink(problem: Problem, node: Basic, holder: Expr) -> None:
    """`holder` is what is differentiated. It may smooth the kink over, as `max(u, 0)^3` does."""
    symbols = problem.symbols
    if inner_knots(symbols, node) if node.func is TABLE else _slope_jumps(problem, node, resolve(symbols, holder)):
        hint = "give its slope a definition of its own, as in `div(k(T)*grad(T))`, or make it an unknown: `h = K(T)`"
        raise error(None, "something under two derivatives has a kink where the unknown decides", hint)


def _slope_jumps(problem: Problem, node: Basic, holder: Expr) -> bool:
    """As far as that can be told, which is for a kink at a fixed value of one variable."""
    symbols = problem.symbols
    if len(symbols.variables(node)) != 1:
        return False
    (variable,) = symbols.variables(node)
    slope, own = partial(holder, variable), switches(symbols, partial(node, variable))
    for switch in (each for each in own if isinstance(each, sp.Rel) or each.func is sp.sign):
        level, sides = (gap(switch), (S.true, S.false)) if switch.is_Relational else (switch.args[0], (S.One, -S.One))
        if (place := linear_root(symbols, level, variable)) is not None:
            above, below = (substitute(substitute(slope, {switch: side}), {variable: place}) for side in sides)
            if any(is_finite(value) and value != 0 for value in Samples(problem).values(above - below)):
                return True
    return False
