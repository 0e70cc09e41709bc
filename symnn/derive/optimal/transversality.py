"""The conditions of the adjoint equations: on walls, and at the start and end of time.

There the variation is a sum over the traces of the unknowns. Each stated condition adds its own variation times a
multiplier, which one trace determines. What multiplies any other trace must vanish (Troeltzsch, Optimal Control of
Partial Differential Equations, 2010, section 2.10).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import sympy as sp
from sympy import Expr, S, Symbol

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import collected
from symnn.derive.optimal.variation import Axes, Part, Variation
from symnn.derive.variational.pieces import pieces
from symnn.diagnostics import Span, error
from symnn.model.core.calculus import resolve, slope
from symnn.model.core.probes import Region
from symnn.model.core.problem import Term
from symnn.model.core.trees import partial, solved_for, substitute
from symnn.model.regions.point_sets import end_of
from symnn.program import Jet

Form = dict[Jet, Expr]
WHOLE_FLUX = "write the equation as `div(flux)`, and give the value or that flux"


class Wall(NamedTuple):
    """Both faces across an axis, which a condition may tie together, or a part of one face, or of the outline."""

    axis: int | None
    where: Region
    tested: frozenset[Region] = frozenset()  # the places with a test that include it
    normal: tuple[Expr, ...] = ()  # of an outline


class Natural(NamedTuple):
    """What the variation of an unknown on a wall demands. Its jets carry their places."""

    unknown: int
    expr: Expr
    where: Region


def wall_axis(variation: Variation, term: Term) -> int | None:
    """The axis across the face of a box, or the moment, on which a condition holds."""
    if term.where.boundary or len(term.where.fixed) != 1:
        return None
    ((axis, place),) = term.where.fixed
    return axis if end_of(variation.symbols, axis, place) else None


class Transversality:
    def __init__(self, variation: Variation, samples: Samples, conditions: Sequence[Term], controls: set[int]) -> None:
        """`conditions` have their places in their jets."""
        self.variation, self.samples, self.symbols = variation, samples, variation.symbols
        self.conditions, self.controls = conditions, controls

    def naturals(self) -> Iterator[Natural]:
        """Walls of many coordinates go first, since their multipliers act on the unknowns of fewer."""
        done: set[tuple[int | None, Axes]] = set()
        while pending := self._groups() - done:
            axis, free = max(pending, key=lambda each: (len(each[1]), sorted(each[1]), -(each[0] or 0)))
            done.add((axis, free))
            parts = [part for part in self.variation.parts if self._group(part) == (axis, free)]
            terms = [term for term in self.conditions if self._home(term) == (axis, free)]
            for wall in self._walls(axis, {p.where: p.span for p in parts} | {t.where: t.span for t in terms}):
                here = [part for part in parts if self._holds(wall, part.where, part.jet)]
                yield from self._on(wall, free, here, [term for term in terms if self._holds(wall, term.where)])

    def _groups(self) -> set[tuple[int | None, Axes]]:
        return {group for part in self.variation.parts if (group := self._group(part))} | {
            *map(self._home, self.conditions)
        }

    def _group(self, part: Part) -> tuple[int | None, Axes] | None:
        if not part.jet.at and not part.where.boundary:
            return None
        inner = any(not end_of(self.symbols, axis, self.symbols.exact_place(axis, at)) for axis, at in part.jet.at)
        periodic = any(self.variation.problem.coordinates[axis].periodic for axis, _ in part.jet.at)
        curved = self.variation.problem.shape is not None and self.variation.space & dict(part.jet.at).keys()
        if inner or periodic or curved or len(part.jet.at) + part.where.boundary > 1:
            message = f"beside a `control`, `{self._symbol(part.jet)}` cannot be used: its adjoint has a point source"
            raise error(part.span, message, "use a whole wall or end, or an integral with a narrow weight")
        return None if part.where.boundary else part.jet.at[0][0], self.variation.axes_of(part.jet)

    def _home(self, term: Term) -> tuple[int | None, Axes]:
        return wall_axis(self.variation, term), self.variation.free(term.expr)

    def _walls(self, axis: int | None, spans: dict[Region, Span]) -> Iterator[Wall]:
        problem, tested = self.variation.problem, [where for where in spans if where.test is not None]
        if axis is not None and not tested:
            yield Wall(axis, Region())
            return
        for where in tested:
            if axis not in (None, *self.symbols.space) or self.variation.free(where.test) - self.variation.space:
                message = "beside a `control`, a condition cannot hold for part of the time, or on part of the start"
                raise error(spans[where], message, "state it once, and put the `if` into its data")
        field = self.symbols.jet(max(range(len(problem.unknowns)), key=lambda each: len(problem.unknowns[each].axes)))
        for piece in pieces(problem, [Term("condition", field, spans[where], where) for where in tested]):
            if piece.axis == axis:
                (side,) = piece.sides
                yield Wall(axis, side.where, frozenset(t.where for t in piece.conditions), (*side.normal.values(),))

    def _holds(self, wall: Wall, where: Region, jet: Jet | None = None) -> bool:
        place = dict(jet.at) if jet else self.symbols.by_axis(where.fixed)
        on_face = not wall.where.fixed or place == self.symbols.by_axis(wall.where.fixed)
        return on_face and (where.test is None or where in wall.tested)

    def _symbol(self, jet: Jet) -> Symbol:
        return self.symbols.jet(jet.unknown, jet.orders, jet.at)

    def _on(self, wall: Wall, free: Axes, parts: list[Part], terms: list[Term]) -> Iterator[Natural]:
        symbols, form = self.symbols, Form()
        normals = {symbols.normal(axis): wall.normal[axis] for axis in symbols.space} if wall.axis is None else {}
        for part in parts:
            form[part.jet] = form.get(part.jet, S.Zero) + substitute(resolve(symbols, part.density), normals)
        stated = {sp.Dummy(): replace(term, expr=substitute(resolve(symbols, term.expr), normals)) for term in terms}
        held, own = set[Jet](), set[Symbol]()
        for multiplier, term in stated.items():
            jets = {each: jet for each, jet in symbols.jets_in(term.expr).items() if self._is_on(wall, free, jet, term)}
            own |= {*jets}
            held |= {*jets.values()} if len(symbols.unknown_probes(term.expr)) == 1 else set()
            for symbol, jet in jets.items():
                form[jet] = form.get(jet, S.Zero) + multiplier * slope(symbols, term.expr, symbol)
        span = (terms or parts)[0].span if terms or parts else None
        across, along = self._split(wall, form, span)
        multipliers = self._multipliers(across, stated, {*normals})
        for multiplier, term in stated.items():
            where = wall.where if wall.where != Region() else term.where
            self.variation.add(term.expr, multipliers[multiplier], free, where, term.span, skip=own)
        zeros = _Zeros(self.variation, self.samples, wall)
        chosen = [jet for jet in across if jet.unknown in self.controls]
        for order in sorted({sum(jet.orders) for jet in across}, reverse=True):
            level = [jet for jet in across if sum(jet.orders) == order and jet not in chosen]
            found = [(jet.unknown, substitute(across[jet], multipliers)) for jet in level]
            yield from (Natural(unknown, expr, wall.where) for unknown, expr in zeros.simplified(found))
        for jet in chosen:
            if (expr := collected(self.samples, zeros.applied(substitute(across[jet], multipliers)))) != 0:
                yield Natural(jet.unknown, expr, wall.where)
        for jet, expr in along:
            if jet not in held and not self.samples.vanishes(zeros.applied(substitute(expr, multipliers))):
                message = f"no adjoint condition can be derived here: a derivative of `{self._symbol(jet)}` along the "
                raise error(span, message + "boundary is left over", WHOLE_FLUX)

    def _is_on(self, wall: Wall, free: Axes, jet: Jet, term: Term) -> bool:
        if self.variation.axes_of(jet) != free or (wall.axis is not None and not jet.at):
            return False
        self._group(Part(jet, S.One, term.where, term.span))
        if not self._holds(wall, term.where, jet) or (wall.axis is None and jet.at):
            raise error(term.span, "beside a `control`, only whole faces can be tied to each other")
        return True

    def _split(self, wall: Wall, form: Form, span: Span | None) -> tuple[Form, list[tuple[Jet, Expr]]]:
        """What multiplies each trace across the wall, and what multiplies derivatives of a trace along it."""
        across, along, count = Form(), [], len(self.symbols.coordinates)
        for jet, expr in form.items():
            if wall.axis is not None:
                trace = replace(jet, orders=tuple(jet.orders[axis] * (axis == wall.axis) for axis in range(count)))
                along += [(trace, expr)] * (trace != jet)
                across |= {jet: expr} if trace == jet else {}
                continue
            value, order = Jet(jet.unknown, (0,) * count), sum(jet.orders[: len(wall.normal)])
            if order > 1:
                message = "on a shape, a `control` needs equations of at most second order in space"
                raise error(span, message, "write two, as in `laplace(w) = m` and `laplace(m) = q`")
            slope_key = replace(value, orders=(1,) + (0,) * (count - 1))  # it stands for the normal derivative
            if sum(jet.orders) > order:
                along.append((value, expr))
            elif not order:
                across[value] = expr
            else:
                axis = jet.orders.index(1)
                across[slope_key] = across.get(slope_key, S.Zero) + wall.normal[axis] * expr
                for other in set(self.symbols.space) - {axis}:
                    beside = form.get(replace(value, orders=tuple(int(each == other) for each in range(count))), S.Zero)
                    along.append((value, wall.normal[other] * expr - wall.normal[axis] * beside))
        return across, along

    def _multipliers(self, across: Form, stated: dict[Symbol, Term], normals: set[Symbol]) -> dict[Symbol, Expr]:
        """Gaussian elimination, from the states' highest derivatives down. It takes the pivots out of `across`."""
        solved: dict[Symbol, Expr] = {}
        for jet in sorted(across, key=lambda jet: (jet.unknown in self.controls, -sum(jet.orders), jet.unknown)):
            expr = substitute(across[jet], solved)
            for multiplier in (each for each in stated if each not in solved):
                if not self.samples.vanishes(partial(expr, multiplier)):
                    value = {multiplier: solved_for(expr, multiplier)}
                    solved = {key: substitute(each, value) for key, each in solved.items()} | value
                    del across[jet]
                    break
        for multiplier, term in stated.items():
            if multiplier not in solved:
                raise error(term.span, "this repeats or contradicts another condition at the same place")
            divisors = [power.base for power in solved[multiplier].atoms(sp.Pow) if power.exp.is_negative]
            if any(self.symbols.variables(each) & normals for each in divisors):
                if (plain := self.samples.without(solved[multiplier], normals)) is None:
                    raise error(term.span, "no adjoint condition can be derived for this on an outline", WHOLE_FLUX)
                solved[multiplier] = plain
        return solved


class _Zeros:
    """The traces of multipliers that are known to vanish on a wall, which simplify the conditions that follow."""

    def __init__(self, variation: Variation, samples: Samples, wall: Wall) -> None:
        self.variation, self.samples, self.symbols, self.axis = variation, samples, variation.symbols, wall.axis
        self.traces: set[tuple[int, int, object]] = set()

    def _trace(self, jet: Jet) -> tuple[int, int, object]:
        order = sum(jet.orders[: len(self.symbols.space)]) if self.axis is None else jet.orders[self.axis]
        return jet.unknown, order, jet.at

    def applied(self, expr: Expr) -> Expr:
        zero = [symbol for symbol, jet in self.symbols.jets_in(expr).items() if self._trace(jet) in self.traces]
        return substitute(expr, dict.fromkeys(zero, S.Zero))

    def simplified(self, found: list[tuple[int, Expr]]) -> Iterator[tuple[int, Expr]]:
        """As many homogeneous conditions as they hold traces of multipliers say that each trace is zero."""
        left = [
            (unknown, kept) for unknown, expr in found if (kept := collected(self.samples, self.applied(expr))) != 0
        ]
        held = [self._homogeneous(expr) for _, expr in left]
        for jets in filter(None, held):
            group = [index for index, others in enumerate(held) if others and others.keys() <= jets.keys()]
            if len(group) >= len(jets):
                self.traces |= {*map(self._trace, jets.values())}
                yield from ((left[index][0], symbol) for index, symbol in zip(group, jets, strict=False))
                yield from self.simplified([each for index, each in enumerate(left) if index not in group])
                return
        yield from left

    def _homogeneous(self, expr: Expr) -> dict[Symbol, Jet]:
        jets = {
            each: jet for each, jet in self.symbols.jets_in(expr).items() if jet.unknown not in self.variation.varied
        }
        plain = all(
            not any(jet.orders) if self.axis is None else jet.at and sum(jet.orders) == jet.orders[self.axis]
            for jet in jets.values()
        )
        return jets if plain and self.samples.vanishes(substitute(expr, dict.fromkeys(jets, S.Zero))) else {}
