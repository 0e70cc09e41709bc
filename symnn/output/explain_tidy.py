"""Chooses the shortest of a few equal ways to write an expression. Each is bounded in cost, as `simplify` is not."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import product

import sympy as sp
from sympy import Basic, Expr, S

from symnn.model.core.trees import measure, postorder, rewrite, substitute
from symnn.output.explain_layout import CONSTANT, KNOWN, UNKNOWN, is_negative, rank_of
from symnn.output.explain_notation import Text
from symnn.output.explain_operators import NORM, masked, with_operators

MOST_TERMS = 120  # of an expansion
LARGEST_FACTORED, LARGEST_TIDIED = 80, 600  # parts of a coefficient, and of a whole expression
GAIN = 0.9  # the author's own form stays unless another is this much shorter
NAME_COST = 2
_TEXT = Text()  # one for all, since rival forms share most of their parts


class Tidier:
    """`names` are the coefficients that the file defines with `let`."""

    def __init__(self, names: Mapping[Basic, Basic], radial: bool) -> None:
        self.names, self.radial = {**{-key: -name for key, name in names.items() if key.is_Add}, **names}, radial
        self._coefficients: dict[Expr, Expr] = {}

    def __call__(self, expr: Basic) -> Basic:
        if not isinstance(expr, Expr) or not expr.is_commutative or measure(expr, {})[0] > LARGEST_TIDIED:
            return substitute(expr, self.names)
        forms = [substitute(each, self.names) for each in dict.fromkeys([expr, _over_one_root(expr)])]
        if expr.has(sp.Add) and (terms := _expanded(expr)):
            forms.append(_grouped({key: self._coefficient(size) for key, size in terms.items()}, self))
        return _shortest(*(rewrite(form, self._sum) for form in forms))

    def _coefficient(self, size: Expr) -> Expr:
        if size not in self._coefficients:
            self._coefficients[size] = _shortest(*(each.xreplace(self.names) for each in (size, _factored(size))))
        return self._coefficients[size]

    def _sum(self, node: Basic) -> Basic:
        if node.is_Pow and node.base.is_Pow and node.base.base.func == NORM:  # which is not negative
            return node.base.base ** (node.base.exp * node.exp)
        if node.is_Add and (found := with_operators(node, self.radial)) != node:
            return rewrite(found, self._bracketed)
        return self._bracketed(node)

    def _bracketed(self, node: Basic) -> Basic:
        if not node.is_Add:
            return node
        nested = rank_of(node).kind < UNKNOWN and sum(term.has(sp.Add) for term in node.args) > 1
        return _shortest(node, _with_common_factor(node), *([_factored(node)] if nested else []))


def _shortest(*forms: Expr) -> Expr:
    if len(set(forms)) == 1:
        return forms[0]
    return min(forms, key=lambda form: _length(form) * (GAIN if form is forms[0] else 1))


def _length(expr: Expr) -> int:
    """Brackets are free, and a name costs more than its letters, so that `D*(1 - nu)` beats `D - nu*D`."""
    text = re.sub(r"[ ()]", "", _TEXT(expr))
    return len(text) + NAME_COST * len(re.findall(r"[^\W\d]\w*", text))


def _expanded(expr: Expr) -> dict[Expr, Expr] | None:
    """The coefficient of each product of what holds an unknown. None if there would be too many."""
    whole = expr.is_Pow and expr.exp.is_Integer and 1 < expr.exp <= 4
    if rank_of(expr).kind < UNKNOWN:
        return {S.One: expr}
    if not (expr.is_Add or expr.is_Mul or whole):
        return {expr: S.One}
    found: dict[Expr, Expr] = {} if expr.is_Add else {S.One: S.One}
    for part in [expr.base] * int(expr.exp) if whole else expr.args:
        if (own := _expanded(part)) is None or len(own) * (1 if expr.is_Add else len(found)) > MOST_TERMS:
            return None
        pairs = [(a * b, c * d) for (a, c), (b, d) in product(found.items(), own.items())] if not expr.is_Add else []
        joined: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
        for key, size in pairs or [*found.items(), *own.items()]:
            joined[key] += size
        found = joined
    return found


def _grouped(terms: Mapping[Expr, Expr], tidier: Tidier) -> Expr:
    """Terms that share a coefficient, up to a number, go in one bracket if that is shorter."""
    groups = defaultdict(list)
    for key, size in terms.items():
        number, rest = size.as_coeff_Mul()
        groups[rest].append(number * substitute(key, tidier.names))
    forms = ((sp.Add(*(size * key for key in keys)), size * sp.Add(*keys)) for size, keys in groups.items())
    return sp.Add(*(_shortest(*pair) for pair in forms))


def _factored(expr: Expr) -> Expr:
    plain, hidden = masked(expr)
    parts = list(postorder(plain))
    powers, sums = sum(abs(node.exp) for node in parts if node.is_Pow), sum(node.is_Add for node in parts)
    if len(parts) > LARGEST_FACTORED or powers > 12 or not 0 < sums <= 8 or len(plain.free_symbols) > 5:
        return expr
    number, rest = sp.factor(plain).as_coeff_Mul()
    return _times(number, rest.xreplace(hidden))


def _over_one_root(expr: Expr) -> Expr:
    """Terms in several powers of one root, as in a minimal surface's equation, over the lowest."""
    roots = [node for node in postorder(expr) if node.is_Pow and node.base.is_Add and (node.exp + S.Half).is_Integer]
    if len(roots) < 2 or len({root.base for root in roots}) > 1 or len(roots) > 4 or len(roots[0].base.args) > 4:
        return expr
    lowest = min(roots, key=lambda root: root.exp)
    plain, hidden = masked(sp.Add(*(term / lowest for term in sp.Add.make_args(expr))))
    return lowest * sp.expand(plain).xreplace(hidden) if measure(plain, {})[0] < 2 * LARGEST_FACTORED else expr


def _with_common_factor(expr: Expr) -> Expr:
    """Of data alone, so that a sum of physical terms stays one."""
    splits = [term.as_coeff_Mul() for term in expr.args]
    shared = set.intersection(*({*sp.Mul.make_args(rest)} for _, rest in splits))
    kinds = {rank_of(term).kind >= UNKNOWN for term in expr.args}
    most = KNOWN if kinds == {True} else CONSTANT  # so a trial function keeps its lift apart
    common = sp.Mul(*(factor for factor in shared if rank_of(factor).kind <= most))
    numbers = {number for number, _ in splits}
    number = abs(splits[0][0]) if len({*map(abs, numbers)}) == 1 else S.One
    number *= -1 if all(is_negative(term) for term in expr.args) else 1
    return _times(number, common * sp.Add(*(term / common / number for term in expr.args)))


def _times(number: Expr, rest: Expr) -> Expr:
    """sympy would multiply a lone bracket out."""
    return sp.Mul(number, rest, evaluate=False) if rest.is_Add and number != 1 else number * rest
