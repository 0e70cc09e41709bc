"""Interval arithmetic, which shows in one pass that ordinary data are finite throughout the domain."""

from __future__ import annotations

import math

import sympy as sp
from sympy import Basic

from symnn.model.core.problem import Problem
from symnn.model.core.trees import postorder

LARGEST = 1e300
ROUND_OFF = 1e-9  # a sum is widened by this share of its terms, so that no zero of it is missed
RISING = {sp.exp: math.exp, sp.log: math.log, sp.sinh: math.sinh, sp.tanh: math.tanh, sp.atan: math.atan}

Interval = tuple[float, float]


def has_bounded_data(problem: Problem, expr: Basic) -> bool:
    """Whether every part that holds no probe is certain to be real and finite. False says nothing."""
    symbols = problem.symbols
    parts = [node for node in postorder(expr) if isinstance(node, sp.Expr) and symbols.is_constant(node)]
    return symbols.decide(lambda *numbers: _is_bounded(problem, expr, dict(zip(parts, numbers, strict=True))), parts)


def _is_bounded(problem: Problem, expr: Basic, numbers: dict[Basic, float]) -> bool:
    symbols = problem.symbols
    known = {symbol: (each.lo, each.hi) for symbol, each in zip(symbols.coordinates, problem.coordinates, strict=True)}
    try:
        for node in postorder(expr, skip=set(known)):
            if not isinstance(node, sp.Expr):  # a test
                return False
            if not symbols.probes_in(node):
                lo, hi = known[node] = (numbers[node],) * 2 if node in numbers else _interval(node, known)
                if not -LARGEST < lo <= hi < LARGEST:
                    return False
    except (ArithmeticError, ValueError):
        return False
    return True


def _interval(node: Basic, known: dict[Basic, Interval]) -> Interval:
    parts = [known[argument] for argument in node.args]
    if node.is_Add:
        los, his = zip(*parts, strict=True)
        return sum(los) - ROUND_OFF * sum(map(abs, los)), sum(his) + ROUND_OFF * sum(map(abs, his))
    if node.is_Mul:
        ends = [1.0]
        for part in parts:
            ends = [a * b for a in (min(ends), max(ends)) for b in part]
    elif node.is_Pow and parts[1][0] == parts[1][1]:
        (lo, hi), (power, _) = parts
        ends = [math.pow(base, power) for base in (lo, hi, min(max(lo, 0.0), hi))]
    elif node.func in RISING:
        ends = [RISING[node.func](end) for end in parts[0]]
    else:
        ends = [-1.0, 1.0] if node.func in (sp.sin, sp.cos) else [math.inf]
    return min(ends), max(ends)
