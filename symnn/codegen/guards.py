"""Keeps the branch that is not taken from making NaN, which `torch.where` would let into autograd's gradients."""

from __future__ import annotations

import sympy as sp
from sympy import Basic, Expr, S

from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import piecewise, rebuild, rewrite

GUARD = sp.Function("where")  # not a Piecewise, into which sympy would move a power

# A harmless argument for each function that is undefined somewhere, or that overflows.
HARMLESS = {
    **dict.fromkeys((sp.log, sp.gamma, sp.polygamma, sp.besselj, sp.bessely, sp.atan2), S.One),
    **dict.fromkeys((sp.exp, sp.sinh, sp.cosh, sp.asin, sp.acos, sp.atanh), S.Zero),
    sp.acosh: S(2),
}


def guard_branches(symbols: Symbols, root: Basic) -> Basic:
    """Feeds a harmless number to each risky operation of a branch, wherever that branch is not taken."""

    def guard(value: Expr, taken: Basic) -> Expr:
        def protect(node: Basic) -> Basic:
            risky_power = node.is_Pow and not (node.exp.is_Integer and node.exp.p > 0)
            if not risky_power and node.func not in HARMLESS:
                return node
            arguments = list(node.args)
            index = -1 if not risky_power or symbols.is_constant(node.base) else 0
            if symbols.is_constant(arguments[index]) or symbols.is_constant(taken):
                return node
            arguments[index] = GUARD(taken, arguments[index], HARMLESS.get(node.func, S.One))
            return rebuild(node, arguments)

        return rewrite(value, protect)

    def guard_all(node: Basic) -> Basic:
        if not isinstance(node, sp.Piecewise):
            return node
        branches, left = [], S.true
        for value, test in (pair.args for pair in node.args):
            branches.append((guard(value, sp.And(left, test)), test))
            left = sp.And(left, sp.Not(test))
        return piecewise(*branches)

    return rewrite(root, guard_all)
