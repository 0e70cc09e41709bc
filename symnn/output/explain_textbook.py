"""Rewrites every formula of a derivation as a textbook would print it. Nothing here changes a value."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

import sympy as sp
from sympy import Basic, Expr, S, Symbol
from sympy.core.function import AppliedUndef

from symnn.model.core.calculus import resolve
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem
from symnn.model.core.trees import orders_of, piecewise, rewrite, substitute
from symnn.output.explain_format import Formula, Section, is_showable
from symnn.output.explain_layout import KNOWN, TEST, UNKNOWN, Name, Rank, Words, is_negative, ordered_terms, rank_of
from symnn.output.explain_operators import NORMAL
from symnn.output.explain_places import Place, Places, place_text
from symnn.output.explain_tidy import Tidier
from symnn.program import Jet, Normal

WITH_PARITY = (sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh, sp.sech, sp.asin, sp.atan, sp.asinh, sp.atanh, sp.erf)
IN_TIME = 100  # the height of a derivative by time, above any in space


class Tested(Symbol):
    """A test function that a derivation made up, with the jet of the unknown that it goes with."""

    stem: str
    jet: Jet

    def __new__(cls, name: str, stem: str, jet: Jet) -> Tested:
        self = Symbol.__xnew__(cls, name)
        self.stem, self.jet = stem, jet
        return self

    def _hashable_content(self) -> tuple[Any, ...]:
        return (self.name, self.stem, str(self.jet))


class Textbook:
    """`readable` spells out what stands behind a symbol."""

    def __init__(self, problem: Problem, places: Places, readable: Callable[[Basic], Basic]) -> None:
        self.problem, self.places, self.readable = problem, places, readable
        self.symbols = symbols = self.problem.symbols
        self.radii = {symbols.coordinates[axis]: c.power for axis, c in enumerate(self.problem.coordinates) if c.power}
        self.shapes = {self._ranked(test): name for test, name in self.places.shapes()}
        self.lets: dict[Basic, Basic] = {}
        for expr, name in self.problem.names.items():
            if not symbols.unknowns_in(expr) and is_showable(expr):
                key = substitute(self._ranked(resolve(symbols, expr)), self.shapes)
                self.lets |= {key: Name(name, Rank(KNOWN, -1))} if key.args else {}
        self.tidy = Tidier(self.lets, bool(self.radii))

    def sections(self, sections: list[Section]) -> list[Section]:
        """The first gains the definitions that they use."""
        first, *rest = (Section(title, _merged([self._item(item) for item in items])) for title, items in sections)
        sides = (
            side for _, items in (first, *rest) for item in items if isinstance(item, Formula) for side in item[:2]
        )
        used = {name for side in sides if isinstance(side, Basic) for name in side.atoms(Name)}
        return [Section(first.title, [*first.items, *self._definitions(used), *self._weight()]), *rest]

    def _definitions(self, used: set[Basic]) -> list[Formula]:
        found = []
        for key, name in reversed(self.lets.items()):
            if name in used:
                others = {other: each for other, each in self.lets.items() if other not in (key, -key)}
                found.append(Formula(name, Tidier(others, bool(self.radii))(key)))
                used |= found[-1].right.atoms(Name)
        return found[::-1]

    def _weight(self) -> Iterator[str | Formula]:
        for radius in self.radii:
            yield f"`{radius}` is a radius, so every integral over space has this weight, which is written out below."
            yield Formula("radial weight", self._ranked(self._density()))

    def _density(self) -> Expr:
        return sp.Mul(*(2 * power * sp.pi * radius**power for radius, power in self.radii.items()))

    def _item(self, item: str | Formula) -> str | Formula:
        if isinstance(item, str):
            return re.sub(r"\b(?:table|opaque)\((\d+), (\d+), ", self._table, item)
        left, right = (substitute(self._ranked(side), self.shapes) if _is_shown(side) else side for side in item[:2])
        if right == 0 and _is_shown(left) and rank_of(left).kind >= UNKNOWN:
            left, right = _balanced(left, S.Zero)
            left, right = _balanced(self._tidied(left), right)  # which may have multiplied a bracket out
            return Formula(left, self._tidied(right), item.note)
        left, right = (self._tidied(side) if _is_shown(side) else side for side in (left, right))
        return Formula(left, right, item.note)

    def _table(self, found: re.Match[str]) -> str:
        table = self.symbols.tables[int(found[1])]
        return derivative_name(table, int(found[2]), len(table.arguments)) + "("

    def _ranked(self, expr: Basic) -> Basic:
        return _with_plain_dummies(rewrite(self.readable(expr), self._named))

    def _named(self, node: Basic) -> Basic:
        """Also works out what substitution left, such as `cos(-1)`."""
        if node.is_Symbol and not isinstance(node, (Name, Words)):
            return Name(self._with_places(node), self._rank(node))
        if isinstance(node, sp.Rel) and rank_of(node.lhs).kind < rank_of(node.rhs).kind:
            return node.reversed
        if node.is_Mul:
            return _with_branches_joined(node)
        if node.func in (*WITH_PARITY, sp.exp, sp.log, sp.Abs):
            constant = rank_of(node).kind < KNOWN
            if constant or (node.func in WITH_PARITY and node.args[0].is_Mul and is_negative(node.args[0])):
                return node.func(*node.args)
        return node

    def _with_places(self, symbol: Symbol) -> str:
        """`u(2*pi, t)`, where the symbol's own name has `6.28319`."""
        symbols, jet = self.symbols, self.symbols.probes.get(symbol)
        if not isinstance(jet, Jet) or not jet.at:
            return symbol.name
        places = {axis: at if isinstance(at, str) else place_text(symbols.exact_place(axis, at)) for axis, at in jet.at}
        texts = (places.get(axis, symbols.coordinates[axis].name) for axis in symbols.outputs[jet.unknown][1])
        return f"{symbol.name.partition('(')[0]}({', '.join(texts)})"

    def _rank(self, symbol: Symbol) -> Rank:
        symbols, probe = self.symbols, symbol.jet if isinstance(symbol, Tested) else self.symbols.probes.get(symbol)
        if symbol in symbols.constants:
            return Rank(position=list(symbols.constants).index(symbol))
        if isinstance(probe, Normal):
            return Rank(KNOWN, probe.axis, stem=NORMAL)
        if not isinstance(probe, Jet):
            position = symbols.coordinates.index(symbol) if symbol in symbols.coordinates else len(symbols.coordinates)
            return Rank(KNOWN if probe is None else UNKNOWN, position)
        stem, axes = (
            symbol.stem if isinstance(symbol, Tested) else symbols.stems[symbol],
            symbols.outputs[probe.unknown][1],
        )
        space, in_time = probe.orders[: len(symbols.space)], sum(probe.orders[len(symbols.space) :])
        tests = isinstance(symbol, Tested) or stem in symbols.tests
        height = 0 if tests or not axes else 1 + sum(space) + IN_TIME * in_time
        rank = Rank(TEST if tests else UNKNOWN, probe.unknown, height)
        polar = any(each.name == "r" and not each.power for each in self.problem.coordinates)
        if probe.at or polar or len(space) < 2 or not set(symbols.space) <= set(axes):
            return rank
        along = "".join(
            each.name * order for each, order in list(zip(symbols.coordinates, probe.orders, strict=True))[len(space) :]
        )
        return rank._replace(stem=f"{stem}_{along}" if along else stem, orders=space)

    def _tidied(self, expr: Basic) -> Basic:
        """Integrands first. An integral then stands aside, so that its inside is left as it is."""
        aside: dict[Basic, Basic] = {}
        beside = [each.region for each in expr.atoms(Place)]

        def visit(node: Basic) -> Basic:
            if not (isinstance(node, AppliedUndef) and node.func.__name__ in ("integral", "value")):
                return node
            integrand, sign = self.tidy(node.args[0]), 1
            if all(map(is_negative, sp.Add.make_args(integrand))):
                integrand, sign = self.tidy(-node.args[0]), -1
            name = Name(f"{len(aside)}", rank_of(node))
            aside[name] = self._integral(node, integrand.xreplace(aside), beside)
            return sign * name

        outer = rewrite(expr, visit)
        return substitute(outer, aside) if aside and outer.is_Add else self.tidy(outer).xreplace(aside)

    def _integral(self, node: Basic, integrand: Expr, beside: list[Region]) -> Basic:
        """At an end of an interval it is a value."""
        symbols, places = self.symbols, [each.region for each in node.args if isinstance(each, Place)]
        if len(node.args) > 1 and not places:
            return node.func(integrand, *node.args[1:])
        where = places[0] if places else Region()
        free = [each for axis, each in enumerate(symbols.space_coordinates) if axis not in dict(where.fixed)]
        words = [self.places.words([where], beside=beside)]
        if self.radii:
            weight = self._ranked(substitute(self._density(), symbols.by_coordinate(where.fixed)))
            integrand = weight * integrand
            words.insert(0, "ds" if where.boundary else " ".join(f"d{each}" for each in free))
        return sp.Function("integral" if free or not symbols.space else "value")(
            integrand, *map(Words, filter(None, words))
        )


def derivative_name(table: Any, order: int, count: int) -> str:
    """`k'` for a function of one argument, and `k_T` for one of several."""
    orders = orders_of(order, count)
    if count == 1 or not order:
        return table.name + "'" * sum(orders)
    names = table.arguments if len(table.arguments) == count else [str(slot + 1) for slot in range(count)]
    return f"{table.name}_{''.join(name * times for name, times in zip(names, orders, strict=True))}"


def _merged(items: list[str | Formula]) -> list[str | Formula]:
    """Formulas in a row that differ only in their face become one."""
    merged = items[:1]
    for item in items[1:]:
        last = merged[-1]
        if isinstance(item, Formula) and isinstance(last, Formula) and item[:2] == last[:2]:
            (before, *rest), (place, *others) = (each.note.partition(";") for each in (last, item))
            if rest == others and re.fullmatch(r"\w+ = \S+", place):
                merged[-1] = last._replace(note=f"{before} or {place}{''.join(rest)}")
                continue
        merged.append(item)
    return merged


def _with_plain_dummies(expr: Basic) -> Basic:
    """The compiler numbers a second `s` as `s_2`. Alone in a formula it can be `s` again."""
    for dummy in {variable for integral in expr.atoms(sp.Integral) for variable in integral.variables}:
        names, plain = expr.atoms(Name), re.sub(r"_\d+$", "", dummy.name)
        if not any(each.name == plain for each in names):
            pattern = re.compile(rf"\b{re.escape(dummy.name)}\b")
            expr = substitute(expr, {each: Name(pattern.sub(plain, each.name), each.rank) for each in names})
    return expr


def _with_branches_joined(product: Expr) -> Expr:
    """A coefficient that jumps, times its reciprocal, is 1."""
    for first, second in combinations((each for each in product.args if each.is_Piecewise), 2):
        if [pair.cond for pair in first.args] == [pair.cond for pair in second.args]:
            joined = piecewise(*((a.expr * b.expr, a.cond) for a, b in zip(first.args, second.args, strict=True)))
            return joined * sp.Mul(*(each for each in product.args if each not in (first, second)))
    return product


def _is_shown(side: Any) -> bool:
    return isinstance(side, Basic) and is_showable(side)


def _balanced(residual: Expr, data: Expr) -> tuple[Expr, Expr]:
    """The unknowns on the left, the highest with a plus, and the data on the right."""
    left, right = sp.sift(sp.Add.make_args(residual), lambda term: rank_of(term).kind >= UNKNOWN, binary=True)
    if not left:  # the unknowns have cancelled
        return residual, data
    highest = max(ordered_terms(sp.Add(*left)), key=lambda term: rank_of(term).height)
    return (-sp.Add(*left), sp.Add(*right) - data) if is_negative(highest) else (sp.Add(*left), data - sp.Add(*right))
