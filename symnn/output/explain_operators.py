"""Finds `laplace`, `grad` and `dn` in a sum that has them written out in components."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, product

import sympy as sp
from sympy import Expr, S

from symnn.model.core.trees import postorder
from symnn.output.explain_layout import Name, Rank

Orders = tuple[int, ...]
Polynomial = dict[Expr, Expr]  # the coefficient of each product of derivatives
LAPLACE, GRAD, DOT, NORM, DN = map(sp.Function, ("laplace", "grad", "dot", "norm", "dn"))
NORMAL = "the normal"  # the stem of its components
MOST_STEMS = 6  # whose pairs are tried


def with_operators(expr: Expr, radial: bool) -> Expr:
    """With a radius, the sum of second derivatives is not the Laplacian."""
    terms: Polynomial = defaultdict(lambda: S.Zero)
    for term in expr.args:
        factors = sp.sift(sp.Mul.make_args(term), lambda factor: _is_derivative(factor.as_base_exp()[0]), binary=True)
        terms[sp.Mul(*factors[0])] += sp.Mul(*factors[1])
    jets = {(each.rank.stem, each.rank.orders): each for term in terms for each in term.atoms(Name)}
    found = [*_along_normal(terms, radial)]
    for operator, written in _patterns(jets, radial):
        first = next(iter(written))
        if all(key in terms and terms[key] == terms[first] * size / written[first] for key, size in written.items()):
            found.append(terms[first] / written[first] * operator)
            for key in written:
                del terms[key]
    return sp.Add(*found, *(size * key for key, size in terms.items())) if found else expr


def masked(expr: Expr) -> tuple[Expr, dict[Expr, Expr]]:
    """As a rational function of new symbols, so that sympy leaves its other parts alone, and what those stand for."""
    parts = (node for node in postorder(expr) if isinstance(node, Expr) and not node.is_Rational)
    others = (n for n in parts if not (n.is_Add or n.is_Mul or (n.is_Pow and n.exp.is_Integer and abs(n.exp) <= 4)))
    hidden = {node: sp.Symbol(f"_{index}") for index, node in enumerate(others)}
    return expr.xreplace(hidden), {symbol: node for node, symbol in hidden.items()}


def _is_derivative(node: Expr) -> bool:
    return isinstance(node, Name) and node.rank.stem not in ("", NORMAL) and any(node.rank.orders)


def _whole(jet: Name) -> Name:
    """What it is a derivative of, ranked as high as that derivative."""
    return Name(jet.rank.stem, Rank(*jet.rank[:3]))


def _laplacian(dim: int, power: int) -> Counter[Orders]:
    return Counter(tuple(2 * axes.count(axis) for axis in range(dim)) for axes in product(range(dim), repeat=power))


def _repeated(operator: type, times: int, expr: Expr) -> Expr:
    return operator(_repeated(operator, times - 1, expr)) if times else expr


def _patterns(jets: dict[tuple[str, Orders], Name], radial: bool) -> Iterator[tuple[Expr, Polynomial]]:
    """Each operator all of whose derivatives are here, and how it is written out."""
    seconds, gradients = [], []
    for (stem, orders), jet in jets.items():
        dim, order = len(orders), orders[0]
        if order == sum(orders) and order in (2, 4) and not radial:
            parts = _laplacian(dim, order // 2)
            if all((stem, each) in jets for each in parts):
                written = {jets[stem, each]: S(size) for each, size in parts.items()}
                yield _repeated(LAPLACE, order // 2, _whole(jet)), written
                seconds += [(LAPLACE(_whole(jet)), list(written))] * (order == 2)
        units = [(stem, tuple(int(axis == each) for each in range(dim))) for axis in range(dim)]
        if order == sum(orders) == 1 and all(each in jets for each in units):
            gradients.append((_whole(jet), [jets[each] for each in units]))
    for (a, left), (b, right) in combinations_with_replacement(
        sorted(gradients, key=lambda g: g[0].rank)[:MOST_STEMS], 2
    ):
        operator = NORM(GRAD(a)) ** 2 if a == b else DOT(GRAD(a), GRAD(b))
        yield operator, dict.fromkeys(map(sp.Mul, left, right), S.One)
    for (a, left), (b, right) in combinations_with_replacement(seconds[:MOST_STEMS], 2):
        yield a * b, {key: S(size) for key, size in Counter(sp.Mul(*pair) for pair in product(left, right)).items()}


def _along_normal(terms: Polynomial, radial: bool) -> Iterator[Expr]:
    """Takes out the derivatives of one function and order whose sum does not depend on how the axes are turned.

    Such a sum is a polynomial in `dn` and `laplace`. It is read off with the normal along the first axis, and then
    checked exactly with another.
    """
    groups = defaultdict(list)
    for key in terms:
        if isinstance(key, Name):
            groups[key.rank.stem, sum(key.rank.orders)].append(key)
    for (_, order), keys in groups.items():
        normals = [each for key in keys for each in terms[key].atoms(Name) if each.rank.stem == NORMAL]
        dim, given = len(keys[0].rank.orders), {key.rank.orders: terms[key] for key in keys}
        if not normals or (dim > 3 and order > 1):
            continue

        def at(normal: Sequence[Expr], orders: Orders, given: dict = given, normals: list = normals) -> Expr:
            return given.get(orders, S.Zero).xreplace({each: normal[each.rank.position] for each in normals})

        upright, sizes = [S.One] + [S.Zero] * (dim - 1), [S.Zero] * (order // 2 + 1)
        for across in range(order // 2 + 1):  # the tangential part of the Laplacian is laplace - dn^2
            size = at(upright, (order - 2 * across, 2 * across, *[0] * (dim - 2)))
            for power in range(across + 1):
                sizes[power] += size * math.comb(across, power) * (-1) ** (across - power)
        sizes, askew, waves = (
            sizes,
            _unit_vector(dim),
            sp.symbols(f"k:{dim}", cls=sp.Dummy),
        )
        along, square = sum(map(sp.Mul, askew, waves)), sum(each**2 for each in waves)
        fitted = sum(size * along ** (order - 2 * power) * square**power for power, size in enumerate(sizes))
        written = sum(at(askew, orders) * sp.Mul(*map(sp.Pow, waves, orders)) for orders in given)
        if sp.expand(masked(fitted - written)[0]) == 0 and not (radial and any(size != 0 for size in sizes[1:])):
            for power, size in enumerate(sizes):
                yield size * _repeated(DN, order - 2 * power, _repeated(LAPLACE, power, _whole(keys[0])))
            for key in keys:
                del terms[key]


def _unit_vector(dim: int) -> list[Expr]:
    """One with rational components and no symmetry, by stereographic projection."""
    plane = [sp.Rational(3 + 4 * axis, 11) for axis in range(dim - 1)]
    square = sum(each**2 for each in plane)
    return [each / (square + 1) for each in (square - 1, *(2 * each for each in plane))]
