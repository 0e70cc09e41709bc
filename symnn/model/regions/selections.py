"""Evaluates sympy tests at many points at once, in float64."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from sympy import Basic, Symbol

from symnn.model.core.memberships import SIDE, side
from symnn.model.core.trees import postorder

_JOINS: dict[Any, Any] = {
    sp.Add: np.add,
    sp.Mul: np.multiply,
    sp.Pow: np.power,
    sp.Max: np.maximum,
    sp.Min: np.minimum,
    sp.Mod: np.mod,
    sp.And: np.logical_and,
    sp.Or: np.logical_or,
    sp.Xor: np.logical_xor,
    sp.Lt: np.less,
    sp.Le: np.less_equal,
    sp.Gt: np.greater,
    sp.Ge: np.greater_equal,
    sp.Eq: np.equal,
    sp.Ne: np.not_equal,
    sp.atan2: np.arctan2,
}
_CALLS: dict[Any, Any] = {
    sp.Not: np.logical_not,
    sp.Abs: np.abs,
    sp.ceiling: np.ceil,
    SIDE: side,
    sp.ITE: np.where,
    sp.functions.elementary.piecewise.ExprCondPair: lambda *pair: pair,
    sp.Piecewise: lambda *pairs: np.select([test for _, test in pairs], [value for value, _ in pairs], np.nan),
}


def selections(tests: Sequence[Basic], known: Mapping[Symbol, Any], count: int) -> np.ndarray:
    """A row for each of `count` points and a column for each test, given the values of their symbols."""
    columns = [np.broadcast_to(column, count) for column in evaluated(tests, known)]
    return np.array(columns, dtype=bool).reshape(-1, count).T


def evaluated(tests: Sequence[Basic], known: Mapping[Symbol, Any]) -> list[Any]:
    """The value of each test or expression."""
    values: dict[Basic, Any] = dict(known)
    with np.errstate(all="ignore"):
        for node in postorder(*tests, skip=known):
            arguments = [values[argument] for argument in node.args]
            if not arguments:
                values[node] = bool(node) if node in (sp.true, sp.false) else float(node)
            elif node.func in _JOINS:
                values[node] = reduce(_JOINS[node.func], arguments)
            else:
                values[node] = _function(node.func)(*arguments)
    return [values[test] for test in tests]


def _function(function: Any) -> Any:
    if function in _CALLS:
        return _CALLS[function]
    name = function.__name__
    return getattr(np, name, None) or np.vectorize(lambda *values: float(mpmath.re(getattr(mpmath, name)(*values))))
