"""What the compiler can learn of a function from Python whose arguments are coordinates: its planes, and its jumps."""

from __future__ import annotations

from sympy import Basic

from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import TABLE, orders_of


def ranges_of(symbols: Symbols, arguments: tuple[Basic, ...]) -> tuple[tuple[float, ...] | None, ...]:
    """Of each argument that is a bare coordinate or a constant."""
    known = dict(zip(symbols.coordinates, symbols.bounds, strict=False))
    ends = ((each, each) if symbols.is_constant(each) else known.get(each) for each in arguments)
    return tuple(pair and tuple(map(symbols.number, pair)) for pair in ends)


def inner_knots(symbols: Symbols, node: Basic) -> list[tuple[Basic, float]]:
    """The arguments of a table or a function, each with a value at which it is known to jump or kink."""
    table, arguments = symbols.tables[int(node.args[0])], node.args[2:]
    if node.func is TABLE:
        planes = [knots[1:-1] for knots in table.grid]
    else:
        planes = [] if None in (ranges := ranges_of(symbols, arguments)) else table.planes(ranges)
    pairs = zip(arguments, planes, strict=False)
    return [(argument, knot) for argument, knots in pairs if not symbols.is_constant(argument) for knot in knots]


def jumps(symbols: Symbols, node: Basic) -> bool:
    function, arguments = symbols.tables[int(node.args[0])], node.args[2:]
    orders = orders_of(int(node.args[1]), len(arguments))
    return bool(inner_knots(symbols, node)) and function.jumps(orders, ranges_of(symbols, arguments))
