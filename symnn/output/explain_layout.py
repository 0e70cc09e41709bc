"""How a formula is laid out in any notation: the order of its terms and factors, and its numbers."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import sympy as sp
from sympy import Basic, Expr, S

from symnn.model.core.trees import postorder

CONSTANT, KNOWN, UNKNOWN, TEST = range(4)  # the order of factors
DIGITS = 9  # of a number that has no short exact spelling
LARGEST_DENOMINATOR = 10_000


class Rank(NamedTuple):
    kind: int = CONSTANT
    position: int = 0  # among its kind, as declared
    height: int = 0  # the term with the highest comes first
    stem: str = ""  # what it is a derivative of, if vector operators apply to that
    orders: tuple[int, ...] = ()  # along the axes of space


class Name(sp.Symbol):
    """A symbol that knows its place in a formula."""

    rank: Rank

    def __new__(cls, name: str, rank: Rank) -> Name:
        self = sp.Symbol.__xnew__(cls, name, real=True)
        self.rank = rank
        return self

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.name, self.rank), {}

    def _hashable_content(self) -> tuple[Any, ...]:
        return (*super()._hashable_content(), self.rank)


class Words(sp.Symbol):
    """A place, or the differentials of an integral."""


@lru_cache(maxsize=4096)
def rank_of(expr: Basic) -> Rank:
    """That of the last kind in it, with the greatest height."""
    ranks = [node.rank for node in postorder(expr) if isinstance(node, Name)] or [Rank()]
    kind = max(each.kind for each in ranks)
    return Rank(kind, min(each.position for each in ranks if each.kind == kind), max(each.height for each in ranks))


def is_negative(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_negative)


def ordered_terms(expr: Expr) -> list[Expr]:
    """Time derivatives first, then the highest in space, then data. Data do not open with a minus if they need not."""

    def key(term: Expr) -> tuple[Any, ...]:
        rank, on_wall = rank_of(term), any(each.name[:3] in ("on ", "at ") for each in term.atoms(Words))
        return on_wall, -min(rank.kind, UNKNOWN), -rank.height, rank.position * (rank.kind > KNOWN)

    terms = sorted(expr.as_ordered_terms(), key=key)
    if rank_of(expr).kind == CONSTANT and expr.has(Name):
        terms.sort(key=lambda term: not term.is_Number)
    if rank_of(terms[0]).height == 0 or len(terms) == 2 and rank_of(terms[1]).height == rank_of(terms[0]).height:
        terms.insert(0, terms.pop(next((index for index, term in enumerate(terms) if not is_negative(term)), 0)))
    return terms


def decimal(number: Expr) -> str | None:
    """Its digits, unless it reads better as a fraction."""
    exact = number.is_Rational and abs(number) < 1e300 and sp.Rational(f"{float(number):.{DIGITS}g}") == number
    if number.is_Integer and (abs(number) < 10**6 or not exact and abs(number) < 10**15):
        return str(number)
    if number.is_Rational and 1 < number.q <= LARGEST_DENOMINATOR and (number.q % 5 or not exact):
        return None if abs(number.p) < 10**6 else f"{float(number):.{DIGITS}g}"
    digits = 15 if number.is_Float else DIGITS
    mantissa, _, exponent = f"{float(number):.{digits - 1}e}".partition("e")
    if not exponent or -4 <= int(exponent) < 6:
        return f"{float(number):.{digits}g}"
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def _normalised(factor: Expr) -> tuple[Expr, Expr]:
    """`x/4 + 1/4` as a quarter of `x + 1`, and `x/9 + 1/18` as a ninth of `x + 1/2`."""
    sizes = [term.as_coeff_Mul()[0] for term in factor.args]
    if not all(size.is_Rational for size in sizes):
        return S.One, factor

    def length(by: Expr) -> int:
        return sum(len(decimal(abs(size / by)) or str(abs(size / by))) - (abs(size / by) == 1) for size in sizes)

    leading, rest = max(factor.args, key=lambda term: (rank_of(term).kind, not term.is_Number)).as_coeff_Mul()
    if rest.is_Symbol and rank_of(rest).kind == KNOWN and len(sizes) == 2 and length(leading) < DIGITS - 2:
        content = abs(leading)
    else:
        content = S.One if 1 in map(abs, sizes) else min((S.One, factor.primitive()[0]), key=length)
    content *= -1 if all(size < 0 for size in sizes) else 1
    return content, sp.Add(*(term / content for term in factor.args))


def ordered_factors(expr: Expr) -> tuple[Expr, list[tuple[Expr, Expr]]]:
    """A product's number, and its other factors in order, as bases and exponents."""
    number, pairs = S.One, list[tuple[Expr, Expr]]()
    for factor in sp.Mul.make_args(expr):
        base, exponent = factor.args if factor.is_Pow else (factor, S.One)
        if base.is_Add and exponent.is_Integer and abs(exponent) <= 4 and expr.is_Mul and len(expr.args) > 1:
            content, base = _normalised(base)
            number *= content**exponent
        if factor.is_Number:
            number *= factor
        else:
            pairs.append((base, exponent))
    for index, (base, exponent) in enumerate(pairs):
        plain = base.is_Add and len(base.args) == 2 and rank_of(base).kind < UNKNOWN and base.has(Name)
        if number < 0 and plain and exponent in (1, -1) and base.as_coeff_Add()[0] < 0:  # 1 - nu
            number, pairs[index] = -number, (-base, exponent)
        if base.is_Integer and exponent == S.Half and number.is_Rational and number.q % 5 == 0:
            number, pairs[index] = sp.sign(number), (base * number**2, exponent)  # sympy took 0.1 out of sqrt(1.93)
    if all(each.is_commutative for each in sp.Mul.make_args(expr)):
        pairs.sort(key=lambda pair: _place(*pair))
    return number, pairs


def _place(base: Expr, exponent: Expr) -> tuple[Any, ...]:
    rank, plain = rank_of(sp.Tuple(base, exponent)), not base.args and exponent.is_Number
    return rank.kind, rank.height, not base.is_number, not plain, not base.is_Add, rank.position, base.sort_key()
