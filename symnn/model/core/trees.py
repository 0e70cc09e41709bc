"""Walking, rebuilding and differentiating sympy expressions without recursion, each shared part once."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import sympy as sp
from sympy import Basic, Expr, S, Symbol

from symnn.model.core.memberships import SIDE

TABLE = sp.Function("table", real=True)
"""`TABLE(index, order, *arguments)`: the value (order 0) or a derivative of the table with that index."""
OPAQUE = sp.Function("opaque", real=True)
"""The same for a function from Python, of which the compiler knows only values."""
ORDER_BASE = 64  # `order` has a digit for each argument, the first lowest

STEPS = (sp.sign, sp.floor, sp.ceiling)

SLOPES: dict[type, Callable[[Expr], Expr]] = {
    sp.sin: lambda a: call(sp.cos, a),
    sp.cos: lambda a: -call(sp.sin, a),
    sp.tan: lambda a: 1 + call(sp.tan, a) ** 2,
    sp.asin: lambda a: 1 / sp.sqrt(1 - a**2),
    sp.acos: lambda a: -1 / sp.sqrt(1 - a**2),
    sp.atan: lambda a: 1 / (1 + a**2),
    sp.sinh: lambda a: call(sp.cosh, a),
    sp.cosh: lambda a: call(sp.sinh, a),
    sp.tanh: lambda a: call(sp.sech, a) ** 2,
    sp.sech: lambda a: -call(sp.sech, a) * call(sp.tanh, a),
    sp.asinh: lambda a: 1 / sp.sqrt(a**2 + 1),
    sp.acosh: lambda a: 1 / sp.sqrt(a**2 - 1),
    sp.atanh: lambda a: 1 / (1 - a**2),
    sp.exp: lambda a: call(sp.exp, a),
    sp.log: lambda a: 1 / a,
    sp.Abs: lambda a: call(sp.sign, a),
    sp.erf: lambda a: 2 / sp.sqrt(sp.pi) * call(sp.exp, -(a**2)),
    sp.erfc: lambda a: -2 / sp.sqrt(sp.pi) * call(sp.exp, -(a**2)),
    sp.gamma: lambda a: call(sp.gamma, a) * call(sp.polygamma, S.Zero, a),
    **dict.fromkeys((*STEPS, SIDE), lambda a: S.Zero),
}


@contextmanager
def room_for_sympy() -> Iterator[None]:
    """sympy itself recurses, by a dozen frames or more for each of the 200 levels that a file may nest."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, 6000))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def postorder(*roots: Basic, skip: Container[Basic] = ()) -> Iterator[Basic]:
    """Each distinct part after its arguments, leaving out the parts in `skip`."""
    seen: set[Basic] = set()
    path: list[Basic] = []
    unvisited = [iter(roots)]
    while unvisited:
        for node in unvisited[-1]:
            if node not in skip and node not in seen:
                seen.add(node)
                if arguments := node.args:
                    path.append(node)
                    unvisited.append(iter(arguments))
                    break
                yield node
        else:
            unvisited.pop()
            if path:
                yield path.pop()


def measure(root: Basic, known: dict[Basic, tuple[int, int]]) -> tuple[int, int]:
    """How many parts an expression has when written out, and how deep it is. `known` gains the same of its parts."""
    for node in postorder(root, skip=known):
        sizes, depths = zip((0, 0), *[known[argument] for argument in node.args], strict=True)
        known[node] = 1 + sum(sizes), 1 + max(depths)
    return known[root]


def orders_of(order: int, count: int) -> tuple[int, ...]:
    """How often a table is differentiated by each of its first arguments."""
    return tuple(order // ORDER_BASE**slot % ORDER_BASE for slot in range(count))


def call(function: type, *arguments: Expr) -> Expr:
    """A function applied as written: sympy's own rewriting is slow, and can leave the reals."""
    return function(*arguments, evaluate=False)


def piecewise(*branches: tuple[Expr, Basic]) -> Expr:
    """The first branch whose test holds. The last test must be true."""
    kept = []
    for value, test in branches:
        if test != S.false:
            kept.append((value, test))
        if test == S.true:
            break
    if all(value == kept[0][0] for value, _ in kept):
        return kept[0][0]
    return sp.Piecewise(*kept, evaluate=False)


def rebuild(node: Basic, arguments: Sequence[Basic]) -> Basic:
    """The same operation on other arguments."""
    if all(map(operator.is_, arguments, node.args)):
        return node
    if isinstance(node, sp.Piecewise):
        return piecewise(*(pair.args for pair in arguments))
    if isinstance(node, sp.Rel) and all(argument.is_number for argument in arguments):
        with suppress(TypeError, ValueError):  # what sympy raises when a side is not a real number
            return node.func(*arguments)
    if isinstance(node, (sp.Function, sp.Min, sp.Max, sp.Rel)):
        return call(node.func, *arguments)
    return node.func(*arguments)


def rewrite(root: Basic, change: Callable[[Basic], Basic]) -> Basic:
    """Applies `change` to every part, from the leaves up."""
    done: dict[Basic, Basic] = {}
    for node in postorder(root):
        done[node] = change(rebuild(node, [done[argument] for argument in node.args]))
    return done[root]


def substitute(root: Basic, values: Mapping[Symbol, Basic]) -> Basic:
    """Replaces symbols, all at once."""
    if not values:
        return root
    done: dict[Basic, Basic] = dict(values)
    for node in postorder(root, skip=values):
        done[node] = rebuild(node, [done[argument] for argument in node.args])
    return done[root]


def partial(root: Expr, symbol: Symbol) -> Expr:
    """The derivative by one symbol, all others being held. Jumps count as flat."""
    return differentiate(root, lambda each: S.One if each == symbol else S.Zero)


def solved_for(root: Expr, symbol: Symbol) -> Expr:
    """The value of a symbol at which an expression that is linear in it vanishes."""
    return -substitute(root, {symbol: S.Zero}) / partial(root, symbol)


def differentiate(root: Expr, seed: Callable[[Symbol], Expr]) -> Expr:
    """The chain rule, given the derivative of each symbol."""
    slope: dict[Basic, Expr] = {}
    for node in postorder(root):
        if node.is_Symbol:
            slope[node] = seed(node)
        elif node.is_Piecewise:
            slope[node] = piecewise(*((slope[value], test) for value, test in (pair.args for pair in node.args)))
        elif isinstance(node, Expr) and any(slope[argument] is not S.Zero for argument in node.args):
            slope[node] = _chain_rule(node, [slope[argument] for argument in node.args])
        else:
            slope[node] = S.Zero
    return slope[root]


def _chain_rule(node: Expr, slopes: list[Expr]) -> Expr:
    if node.is_Add:
        return sp.Add(*[slope for slope in slopes if slope is not S.Zero])
    if isinstance(node, (sp.Min, sp.Max)):
        first, rest = node.args[0], node.args[1:]
        other = rest[0] if len(rest) == 1 else call(node.func, *rest)
        strict, loose = (sp.Gt, sp.Ge) if isinstance(node, sp.Max) else (sp.Lt, sp.Le)
        wins = call(loose if slopes[0] == 0 else strict, first, other)  # a tie goes to the flat side
        return piecewise((slopes[0], wins), (slopes[1] if len(rest) == 1 else _chain_rule(other, slopes[1:]), S.true))
    return sp.Add(*(_times(slope_by(node, index), slope) for index, slope in enumerate(slopes) if slope is not S.Zero))


def _times(outer: Expr, inner: Expr) -> Expr:
    """Moves the factor inside a branch beside a flat one, where `sqrt(max(u, 0))` would give zero times infinity."""
    if isinstance(inner, sp.Piecewise) and any(pair.args[0] == 0 for pair in inner.args):
        return piecewise(*((outer * pair.args[0], pair.args[1]) for pair in inner.args))
    return outer if inner is S.One else outer * inner


def slope_by(node: Expr, index: int) -> Expr:
    """The derivative of an operation by one of its arguments."""
    arguments = node.args
    if node.is_Mul:
        return sp.Mul(*arguments[:index], *arguments[index + 1 :])
    if node.func in SLOPES:
        return SLOPES[node.func](arguments[0])
    if node.func in (TABLE, OPAQUE):
        flat = node.func is TABLE and orders_of(int(arguments[1]), index - 1)[-1]
        return S.Zero if flat else node.func(arguments[0], arguments[1] + ORDER_BASE ** (index - 2), *arguments[2:])
    first, second = arguments
    if node.is_Pow:
        return second * first ** (second - 1) if index == 0 else node * call(sp.log, first)
    if node.func == sp.atan2:
        return (second, -first)[index] / (first**2 + second**2)
    if node.func == sp.Mod:
        return S.One if index == 0 else -call(sp.floor, first / second)
    if node.func == sp.polygamma:
        return call(sp.polygamma, first + 1, second)
    if node.func in (sp.besselj, sp.bessely):
        return (call(node.func, first - 1, second) - call(node.func, first + 1, second)) / 2
    return node.fdiff(index + 1)
