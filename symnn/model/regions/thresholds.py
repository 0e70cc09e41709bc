"""Where a test or a kink lies, when that is at a constant value of one coordinate."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise

import sympy as sp
from sympy import Basic, Expr, Symbol

from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import partial, postorder, solved_for
from symnn.program import Coordinate

SAME = 4e-10  # of a range: covers the slack in the tests for a shape
SCAN = 400


def gap(relation: Basic) -> Expr:
    return relation.args[0] - relation.args[1]


def turning_levels(node: Basic) -> list[Expr]:
    """Functions at whose zeros a test, `min`, `max`, `abs` or `sign` changes branch. Anything else has none."""
    if isinstance(node, (sp.Rel, sp.Min, sp.Max)):
        return [one - other for one, other in combinations(node.args, 2)]
    return [node.args[0]] if isinstance(node, (sp.Abs, sp.sign)) else []


def sole_axis(symbols: Symbols, expr: Basic) -> int | None:
    """The axis, if the expression depends on one coordinate and nothing else."""
    variables = symbols.variables(expr)
    found = [axis for axis, coordinate in enumerate(symbols.coordinates) if coordinate in variables]
    return found[0] if len(variables) == len(found) == 1 else None


def roots(symbols: Symbols, expr: Expr, axis: int, coordinate: Coordinate, marks: Sequence[float] = ()) -> list[float]:
    """Where an expression of one coordinate changes sign inside the range. It may jump or turn at the `marks`."""
    symbol, lo, hi = symbols.coordinates[axis], coordinate.lo, coordinate.hi
    slack = SAME * (hi - lo)

    def at(place: float) -> float:
        return float(symbols.value(expr, {symbol: place}))

    if (root := linear_root(symbols, expr, symbol)) is not None:
        found = [symbols.number(root)]
    else:
        # A narrow window such as abs(x - c) < w lies about the zero of a linear part, or of the slope.
        parts = [node for node in (*postorder(expr), partial(expr, symbol)) if node.is_Add]
        centres = [symbols.number(root) for part in parts if (root := linear_root(symbols, part, symbol)) is not None]
        scan = [lo + (hi - lo) * step / SCAN for step in range(SCAN + 1)]
        scan += [0.0, *centres, *(mark + side for mark in marks for side in (-slack, slack))]
        samples = [(place, at(place)) for place in sorted(scan) if lo <= place <= hi]
        samples = [(place, value) for place, value in samples if value != 0 and not math.isnan(value)]
        changes = [(a, b, low < 0) for (a, low), (b, high) in pairwise(samples) if (low < 0) != (high < 0)]
        found = [_bisect(at, a, b, rising) for a, b, rising in changes if not (marks and b - a < 3 * slack)]
    return [place for place in found if lo + slack < place < hi - slack]


def _bisect(function: Callable[[float], float], a: float, b: float, rising: bool) -> float:
    for _ in range(64):
        middle = (a + b) / 2
        if (value := function(middle)) == 0 or middle in (a, b):
            break
        a, b = (middle, b) if (value < 0) == rising else (a, middle)
    short = float(f"{middle:.14g}")
    return short if abs(short - middle) <= 2 * math.ulp(middle) else middle


def linear_root(symbols: Symbols, expr: Expr, symbol: Symbol) -> Expr | None:
    """-b/a, if the expression is a*symbol + b with constants a and b."""
    if symbols.variables(expr) != {symbol} or degree(symbols, expr) != 1 or symbols.value(partial(expr, symbol)) == 0:
        return None
    return solved_for(expr, symbol)


def degree(symbols: Symbols, root: Expr) -> float:
    """A bound on the degree in the variables, or infinity if it is no polynomial."""
    degrees: dict[Basic, float] = {}
    for node in postorder(root):
        below = [degrees[argument] for argument in node.args]
        if symbols.is_constant(node) or node.is_Symbol:
            degrees[node] = int(not symbols.is_constant(node))
        elif node.is_Pow and node.exp.is_Integer and node.exp > 0:
            degrees[node] = below[0] * int(node.exp)
        else:
            degrees[node] = max(below) if node.is_Add else sum(below) if node.is_Mul else math.inf
    return degrees[root]


def clusters(places: Sequence[float], width: float) -> list[list[float]]:
    groups: list[list[float]] = []
    for place in sorted(places):
        if groups and place - groups[-1][0] <= width:
            groups[-1].append(place)
        else:
            groups.append([place])
    return groups


def thresholds(symbols: Symbols, test: Basic, axis: int, coordinate: Coordinate) -> list[float]:
    """Where a comparison in a test that depends on this coordinate alone changes."""
    gaps = (gap(node) for node in postorder(test) if isinstance(node, sp.Rel))
    return [
        place for each in gaps if sole_axis(symbols, each) == axis for place in roots(symbols, each, axis, coordinate)
    ]


def middles(symbols: Symbols, test: Basic, axis: int, coordinate: Coordinate) -> list[float]:
    """One place in each stretch between a test's thresholds, off centre to miss any special point."""
    ends = [coordinate.lo, *sorted(thresholds(symbols, test, axis, coordinate)), coordinate.hi]
    return [a + 0.4377 * (b - a) for a, b in pairwise(ends) if b - a > 2 * SAME * (coordinate.hi - coordinate.lo)]
