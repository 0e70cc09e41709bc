"""Where a test or a kink lies, when that is at a constant value of one coordinate."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, pairwise

import sympy as sp
from sympy import Basic, Expr, Symbol

from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import STEPS, partial, postorder, solved_for
from symnn.program import Coordinate

SAME = 4e-10  # of a range: covers the slack in the tests for a shape
NARROWEST = 1e-11  # of a range: no tile is made for a thinner stretch at its end
ULPS = 4  # by which a jump may miss its place in float64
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


def roots(
    symbols: Symbols, expr: Expr, axis: int, coordinate: Coordinate, marks: Sequence[float] | None = None
) -> list[float]:
    """Where an expression of one coordinate changes sign inside the range. The `marks` are all its jumps and kinks."""
    symbol, lo, hi = symbols.coordinates[axis], coordinate.lo, coordinate.hi

    def at(place: float) -> float:
        return float(symbols.value(expr, {symbol: place}))

    if (root := linear_root(symbols, expr, symbol)) is not None:
        return within([symbols.number(root)], coordinate)
    # A narrow window such as (x - c)^2 < w lies about the zero of a linear part, or of the slope.
    parts = [*(node for node in postorder(expr) if node.is_Add), partial(expr, symbol)]
    scan = [symbols.number(root) for part in parts if (root := linear_root(symbols, part, symbol)) is not None]
    if needs_scan(symbols, expr) or (marks is None and degree(symbols, expr) > 2):
        scan += [0.0, *(lo + (hi - lo) * step / SCAN for step in range(1, SCAN))]
    found = []
    for start, end in pairwise(sorted({lo, *(marks or ()), hi})):
        first, last = start + ULPS * math.ulp(start or hi - lo), end - ULPS * math.ulp(end or hi - lo)
        places = [first, *sorted(place for place in scan if first < place < last), last] if first < last else []
        samples = [(place, value) for place in places if (value := at(place)) != 0 and not math.isnan(value)]
        found += [_zero(at, *left, *right) for left, right in pairwise(samples) if (left[1] < 0) != (right[1] < 0)]
    return within(found, coordinate)


def needs_scan(symbols: Symbols, expr: Expr) -> bool:
    """Whether it may have zeros that its values at its own jumps, kinks and turning point do not show."""
    return degree(symbols, expr) > 2 and degree(symbols, expr, in_pieces=True) > 1


def within(places: Iterable[float], coordinate: Coordinate, margin: float = NARROWEST) -> list[float]:
    slack = margin * (coordinate.hi - coordinate.lo)
    return [place for place in places if coordinate.lo + slack < place < coordinate.hi - slack]


def slack_in_tests(coordinate: Coordinate) -> float:
    """The share of a range within which two thresholds in the tests after `on` are one."""
    return SAME if coordinate.role == "space" else NARROWEST


def _zero(function: Callable[[float], float], a: float, low: float, b: float, high: float) -> float:
    """By bisection, whose first two cuts lie either side of the secant's zero: a straight piece needs few more."""
    middle = secant = a + (b - a) * (low / (low - high) if math.isfinite(low - high) else 0.5)
    cuts = [secant - ULPS * math.ulp(secant), secant + ULPS * math.ulp(secant)]
    for _ in range(2 * sys.float_info.mant_dig):
        cuts = [cut for cut in cuts if a < cut < b]
        middle = cuts.pop() if cuts else (a + b) / 2
        if (value := function(middle)) == 0 or middle in (a, b):
            break
        a, b = (middle, b) if (value < 0) == (low < 0) else (a, middle)
    short = float(f"{middle:.14g}")
    return short if abs(short - middle) <= 2 * math.ulp(middle) else middle


def linear_root(symbols: Symbols, expr: Expr, symbol: Symbol) -> Expr | None:
    """-b/a, if the expression is a*symbol + b with constants a and b."""
    if symbols.variables(expr) != {symbol} or degree(symbols, expr) != 1 or symbols.value(partial(expr, symbol)) == 0:
        return None
    return solved_for(expr, symbol)


def degree(symbols: Symbols, root: Expr, in_pieces: bool = False) -> float:
    """A bound on the degree in the variables, or infinity if it is no polynomial, whole or `in_pieces`."""
    degrees: dict[Basic, float] = {}
    for node in postorder(root):
        below = [degrees[argument] for argument in node.args]
        if symbols.is_constant(node) or node.is_Symbol:
            degrees[node] = int(not symbols.is_constant(node))
        elif node.is_Pow and node.exp.is_Integer and node.exp > 0:
            degrees[node] = below[0] * int(node.exp)
        elif in_pieces and (node.func in STEPS or not isinstance(node, (Expr, sp.Tuple))):
            degrees[node] = 0
        elif in_pieces and isinstance(node, (sp.Abs, sp.Min, sp.Max, sp.Mod, sp.Piecewise, sp.Tuple)):
            degrees[node] = max(below)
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
    own = (each for each in gaps if sole_axis(symbols, each) == axis)
    places = (place for each in own for place in roots(symbols, each, axis, coordinate))
    return within(places, coordinate, slack_in_tests(coordinate))


def middles(symbols: Symbols, test: Basic, axis: int, coordinate: Coordinate) -> list[float]:
    """One place in each stretch between a test's thresholds, off centre to miss any special point."""
    ends = [coordinate.lo, *sorted(thresholds(symbols, test, axis, coordinate)), coordinate.hi]
    shortest = 2 * slack_in_tests(coordinate) * (coordinate.hi - coordinate.lo)
    return [a + 0.4377 * (b - a) for a, b in pairwise(ends) if b - a > shortest]
