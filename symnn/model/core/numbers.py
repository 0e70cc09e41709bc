"""Evaluates expressions to 50 digits within float64's range, which no constant can make slow."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath
import sympy as sp
from mpmath import mpf
from sympy import Basic

from symnn.model.core.laws import LawCall
from symnn.model.core.memberships import SIDE, side
from symnn.model.core.tape import DIGITS, Given, Traced, apply
from symnn.model.core.trees import OPAQUE, TABLE, postorder

ROUND_OFF = 1e-42  # a result this small beside its operands is zero
LARGEST = mpf(sys.float_info.max)
SMALLEST = mpf(2) ** -5000
BRANCH = sp.functions.elementary.piecewise.ExprCondPair


def _add(*terms: Any) -> Any:
    total = mpmath.fsum(terms)
    return mpf(0) if abs(total) < ROUND_OFF * max(abs(term) for term in terms) else total


def _snap(number: Any) -> Any:
    nearest = mpmath.nint(number)
    return nearest if abs(number - nearest) < ROUND_OFF * abs(number) else number


def _wave(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`sin(pi)` is zero, not round-off."""
    return lambda angle: mpf(0) if abs(value := function(angle)) < ROUND_OFF * min(abs(angle), 1e9) else value


def _compare(relation: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda left, right: relation(_add(left, -right), 0)


def _power(base: Any, exponent: Any) -> Any:
    if base != 0 and abs(size := exponent * mpmath.log(abs(base))) > 1e4:
        return mpmath.inf if size > 0 else mpf(0)
    return base ** _snap(exponent)


OPERATIONS: dict[type, Callable[..., Any]] = {
    sp.Add: _add,
    sp.Mul: lambda *factors: mpmath.fprod(factors),
    sp.Pow: _power,
    sp.sin: _wave(mpmath.sin),
    sp.cos: _wave(mpmath.cos),
    sp.tan: lambda angle: _wave(mpmath.sin)(angle) / _wave(mpmath.cos)(angle),
    sp.Abs: abs,
    sp.floor: lambda number: mpmath.floor(_snap(number)),
    sp.ceiling: lambda number: mpmath.ceil(_snap(number)),
    sp.Mod: lambda number, period: _add(number, -period * mpmath.floor(_snap(number / period))),
    sp.Min: min,
    sp.Max: max,
    sp.polygamma: lambda order, number: mpmath.psi(int(order), number),
    sp.And: lambda *tests: all(tests),
    sp.Or: lambda *tests: any(tests),
    sp.Xor: lambda *tests: sum(tests) % 2 == 1,
    sp.Not: operator.not_,
    SIDE: side,
    sp.ITE: lambda test, then, otherwise: then if test else otherwise,
    sp.Eq: _compare(operator.eq),
    sp.Ne: _compare(operator.ne),
    sp.Lt: _compare(operator.lt),
    sp.Le: _compare(operator.le),
    sp.Gt: _compare(operator.gt),
    sp.Ge: _compare(operator.ge),
    sp.Piecewise: lambda *pairs: next((value for value, test in pairs if test), mpmath.nan),
    BRANCH: lambda value, test: (value, test),
}


def evaluate(root: Basic, known: dict[Basic, Any], tables: Sequence[Any] = ()) -> Any:
    """The value of an expression, given those of its symbols in `known`, which gains those of its parts."""
    with mpmath.workdps(DIGITS):
        for node in postorder(root, skip=known):
            arguments = [_lift(known[argument]) for argument in node.args]
            if Traced in map(type, arguments) and node.func is not BRANCH:
                known[node] = apply(Operation(node, tuple(tables) if node.func in (TABLE, OPAQUE) else ()), *arguments)
            else:
                known[node] = _result(node, arguments, tables)
        return _lift(known[root])


@dataclass(frozen=True)
class Operation:
    """What a node does to the values of its arguments."""

    node: Basic
    tables: tuple[Any, ...]

    def __call__(self, *arguments: Any) -> Any:
        return _result(self.node, arguments, self.tables)


def _result(node: Basic, arguments: Sequence[Any], tables: Sequence[Any]) -> Any:
    try:
        return _in_range(_apply(node, arguments, tables))
    except (ArithmeticError, ValueError, TypeError, mpmath.libmp.NoConvergence):
        return mpmath.nan


def _lift(value: Any) -> Any:
    return mpf(value) if isinstance(value, (int, float)) and not isinstance(value, bool) else value


def _apply(node: Basic, arguments: Sequence[Any], tables: Sequence[Any]) -> Any:
    if node.is_Symbol:
        raise LookupError(f"no value for {node}")
    if node.is_Rational:
        return mpf(node.p) / node.q
    if not arguments:
        if isinstance(node, Given):
            return node.traced
        if node in (sp.true, sp.false):
            return bool(node)
        return mpf(node.evalf(DIGITS)) if node.is_extended_real else mpmath.nan
    if isinstance(node, LawCall):
        return node.stand_in(*arguments)
    if node.func in (TABLE, OPAQUE):
        return tables[int(arguments[0])].at(int(arguments[1]), *arguments[2:])
    return (OPERATIONS.get(node.func) or getattr(mpmath, node.func.__name__))(*arguments)


def _in_range(value: Any) -> Any:
    if isinstance(value, mpmath.mpc):
        return mpmath.nan
    if type(value) is mpf and not 0 < abs(float(value)) < 1e308 and value != 0:
        size = abs(value)
        return mpmath.sign(value) * mpmath.inf if size > LARGEST else mpf(0) if size < SMALLEST else value
    return value
