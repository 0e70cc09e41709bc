"""From a cost and its constraints to the equations that hold at an optimum.

The Lagrangian is the cost, plus the integral of `adjoint*(right - left)` for each equation, plus a multiple of each
condition and requirement. Its variation by each state gives that state's adjoint equation, and by each control the
condition of stationarity. Together with the stated equations these are one boundary value problem.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import multiplied_out
from symnn.derive.checks.structure import orders_in, system_order
from symnn.derive.methods.table import is_tiled, with_defaults
from symnn.derive.optimal.convexity import is_convex
from symnn.derive.optimal.states import states_by_equation
from symnn.derive.optimal.stationarity import clipped, curvature_of, stationary
from symnn.derive.optimal.transversality import Natural, Transversality, wall_axis
from symnn.derive.optimal.variation import Axes, Variation
from symnn.derive.optimal.waypoints import inner_parts, jump_conditions
from symnn.derive.variational.pieces import pieces
from symnn.diagnostics import Span, error
from symnn.model.core.calculus import highest_order, is_linear, localise, resolve, slope
from symnn.model.core.probes import LineIntegral, Region, SpaceIntegral
from symnn.model.core.problem import Problem, Term, Unknown
from symnn.model.core.symbols import claim_name, exact
from symnn.model.statements.controls import Controls
from symnn.program import Jet, Multiplier, Optimality


def optimality_system(problem: Problem, controls: Controls) -> Problem:
    return _Lagrangian(problem, controls).system()


class _Lagrangian:
    def __init__(self, problem: Problem, controls: Controls) -> None:
        self.problem, self.controls, self.symbols = problem, controls, problem.symbols
        self.variation, self.samples, self.span = Variation(problem), Samples(problem), controls.statement.span
        self.unknowns, self.terms = list(problem.unknowns), list(problem.terms)
        self.taken = {each.name for each in problem.unknowns} | {each.name for each in problem.reports}
        self.jumping: list[int] = []

    def system(self) -> Problem:
        problem, symbols, variation = self.problem, self.symbols, self.variation
        variation.add(self.controls.cost, S.One, frozenset(), Region(), self.span)
        equations = zip(problem.of_kind("equation"), states_by_equation(problem, self.controls), strict=True)
        adjoints = {
            self._adjoin(f"adjoint_{problem.unknowns[state].name}", term.expr, -S.One, term.span): term
            for term, state in equations
        }
        multipliers = [*self._requirements()]
        gauges = [term for term in problem.of_kind("condition") if self._is_gauge(term)]
        on_walls = [*self._conditions([term for term in problem.of_kind("condition") if term not in gauges])]
        self._waypoints(adjoints)
        naturals = [*Transversality(variation, self.samples, on_walls, {*self.controls.bounds}).naturals()]
        for index in range(len(problem.unknowns)):
            self._stationary(index, [each for each in naturals if each.unknown == index])
        self.terms += self._adjoint_gauges() if gauges else ()
        limits = [each.expr for each in self.controls.constraints if not each.relation.equal]
        equalities = [each.expr for each in self.controls.constraints if each.relation.equal]
        convex = all(is_linear(symbols, expr) for expr in (*(term.expr for term in problem.terms), *equalities))
        convex = convex and all(is_convex(symbols, expr) for expr in (self.controls.cost, *limits))
        aimed = any(each.trial is not None for each in self.unknowns) and bool(multipliers or self._surplus() > 0)
        jumping = tuple(dict.fromkeys(self.jumping))
        optimality = Optimality(self.span.line, self._chosen(), tuple(multipliers), convex, jumping, aimed)
        self._check_method(optimality)
        return replace(
            problem,
            unknowns=tuple(self.unknowns),
            terms=tuple(self.terms),
            optimality=optimality,
            controls=self.controls,
        )

    def _new(self, name: str, axes: Axes, span: Span) -> int:
        name, every = claim_name(name, self.taken), tuple(sorted({*axes, *self.problem.axes("parameter")}))
        self.symbols.outputs.append((name, every))
        self.unknowns.append(Unknown(name, every, span))
        return len(self.unknowns) - 1

    def _adjoin(self, name: str, expr: Expr, sign: Expr, span: Span, where: Region = Region()) -> int:  # noqa: B008
        """Adds to the Lagrangian the integral of an expression times a new unknown."""
        axes = self.variation.free(expr)
        index = self._new(name, axes, span)
        self.variation.add(expr, sign * self.symbols.jet(index) * self.variation.measure(axes), axes, where, span)
        return index

    def _requirements(self) -> Iterator[Multiplier]:
        for expr, relation in self.controls.constraints:
            index = self._adjoin("multiplier", expr, S.One, relation.span)
            self.terms.append(self._placed(expr, index, relation.span))
            needed = is_linear(self.symbols, self.controls.cost) and not is_linear(self.symbols, expr)
            yield Multiplier(index, relation.text, relation.span.line, relation.equal, needed)

    def _conditions(self, conditions: list[Term]) -> Iterator[Term]:
        """Those on walls, whose multipliers can be eliminated. Any other keeps its multiplier as an unknown."""
        symbols, variation = self.symbols, self.variation
        for term in conditions:
            expr = variation.pinned(term.expr, term.where.fixed)
            free, jets = variation.free(expr), symbols.jets_in(expr).values()
            on_wall = term.where.boundary or wall_axis(variation, term) is not None
            own = [jet for jet in jets if variation.axes_of(jet) == free and (jet.at or term.where.boundary)]
            lumped = any(not jet.at and any(jet.orders) for jet in jets) and not term.where.boundary
            if on_wall and own and not lumped and (free or self._has_pivot(expr)):
                yield replace(term, expr=expr)
            elif term.where.boundary or term.where.test is not None:
                raise error(term.span, "beside a `control`, a condition on a wall must hold a state that lives there")
            else:
                self._adjoin("multiplier", expr, -S.One, term.span, term.where)

    def _waypoints(self, adjoints: dict[int, Term]) -> None:
        def number(name: str) -> Expr:
            return self.symbols.jet(self._new(name, frozenset(), self.span))

        for place, parts in inner_parts(self.variation).items():
            steps, balances = jump_conditions(self.variation, place, parts, adjoints, number)
            self.controls = replace(self.controls, steps=(*self.controls.steps, (place, steps, parts[0].span)))
            self.terms += [self._on_wall(expr, Region(((0, exact(place)),)), index) for index, expr in balances]

    def _has_pivot(self, expr: Expr) -> bool:
        """Whether it is linear in its highest derivatives. The slopes of `x(1)^2 + y(1)^2 = 1` could vanish."""
        jets, order = self.symbols.jets_in(expr), highest_order(self.symbols, expr)
        top = [symbol for symbol, jet in jets.items() if sum(jet.orders) == order]
        slopes = sp.Tuple(*(slope(self.symbols, expr, symbol) for symbol in top))
        return highest_order(self.symbols, slopes) < order or not self.symbols.unknowns_in(slopes)

    def _is_gauge(self, term: Term) -> bool:
        """Whether it only fixes the level of an unknown, such as a pressure, that counts through its gradient alone."""
        symbols, held = self.symbols, self.symbols.unknowns_in(term.expr)
        if len(held) != 1 or symbols.first_parameter == 1 or self.variation.free(term.expr) & self.variation.space:
            return False
        others = [other.expr for other in self.problem.terms if other is not term]
        return self._floats(held.pop(), [*others, self.controls.cost, *(e.expr for e in self.controls.constraints)])

    def _floats(self, unknown: int, exprs: list[Expr]) -> bool:
        jets = self.symbols.jets_in(resolve(self.symbols, sp.Tuple(*exprs)), nested=True).values()
        return all(any(jet.orders[axis] for axis in self.symbols.space) for jet in jets if jet.unknown == unknown)

    def _adjoint_gauges(self) -> list[Term]:
        symbols, exprs = self.symbols, [term.expr for term in self.terms]
        return [
            Term("condition", symbols.symbol(SpaceIntegral(((symbols.jet(index), Region()),)), "integral"), self.span)
            for index in range(len(self.problem.unknowns), len(self.unknowns))
            if self._floats(index, exprs)
        ]

    def _chosen(self) -> tuple[int, ...]:
        """The unknowns whose changes span all that is free. An ODE's states are among them if they lack conditions."""
        problem, symbols = self.problem, self.symbols
        states = [index for index, each in enumerate(problem.unknowns) if index not in self.controls.bounds]
        fields = [index for index in states if 0 in problem.unknowns[index].axes]
        chosen = [*self.controls.bounds, *(index for index in states if not self.variation.free(symbols.jet(index)))]
        return (*chosen, *fields) if self._surplus() < 0 else tuple(chosen)

    def _surplus(self) -> int:
        """How many more conditions an ODE has than its order. A PDE's have been counted."""
        problem = self.problem
        if self.symbols.first_parameter > 1 or problem.coordinates[0].periodic:
            return 0
        fields = [
            index for index, each in enumerate(problem.unknowns) if each.axes and index not in self.controls.bounds
        ]
        equations = [replace(term, expr=resolve(self.symbols, term.expr)) for term in problem.of_kind("equation")]
        return len(problem.of_kind("condition")) - system_order(problem, fields, equations, 0)

    def _stationary(self, index: int, naturals: list[Natural]) -> None:
        symbols, variation, unknown = self.symbols, self.variation, self.unknowns[index]
        axes = variation.free(symbols.jet(index))
        inside = [
            part.density for part in variation.parts if part.jet == self._plain(index) and not part.where.boundary
        ]
        gradient = self._per_volume(sp.Add(*inside), axes)
        bounds = self.controls.bounds.get(index)
        if bounds is None or self._order(gradient, index):
            if bounds is not None and bounds != (None, None):
                raise error(unknown.span, f"`{unknown.name}` has bounds, so its derivative can have no cost")
            if not symbols.unknowns_in(gradient):
                raise error(unknown.span, f"nothing determines the adjoint of `{unknown.name}`", "give it an equation")
            self.terms.append(self._placed(gradient, index, self.span))
            self.terms += [self._on_wall(each.expr, each.where, index) for each in naturals]
            return
        if bounds != (None, None):
            self.unknowns[index] = clipped(self.samples, unknown, index, bounds)
        if not naturals:
            self.terms.append(self._placed(self._projected(gradient, index, axes), index, self.span))
        elif gradient == 0:
            self._on_walls_alone(index, naturals, axes)
        else:
            message = f"`{unknown.name}` has a cost or an effect both inside the domain and on its edge"
            hint = "a control that acts on a wall is charged there, as in `integral(g^2 on boundary)`"
            raise error(unknown.span, message, hint)

    def _plain(self, index: int) -> Jet:
        return Jet(index, (0,) * len(self.problem.coordinates))

    def _per_volume(self, density: Expr, axes: Axes) -> Expr:
        """Divided term by term, so that the radius cancels where it can."""
        measure = self.variation.measure(axes)
        terms = multiplied_out(density, lambda part: bool(self.symbols.probes_in(part))) if measure != 1 else {}
        return sp.Add(*(sp.expand_mul(weight / measure) * key for key, weight in terms.items())) if terms else density

    def _order(self, expr: Expr, index: int) -> int:
        return sum(orders_in(self.problem, [Term("equation", self._own(expr, index), self.span)])[index])

    def _own(self, expr: Expr, index: int) -> Expr:
        jets = self.symbols.jets_in(resolve(self.symbols, expr)).items()
        return sp.Add(*(symbol for symbol, jet in jets if jet.unknown == index))

    def _projected(self, gradient: Expr, index: int, axes: Axes) -> Expr:
        symbols, unknown = self.symbols, self.unknowns[index]
        algebraic = any(not any(each.orders) and each.axes for each in self._states())
        if axes and not algebraic and curvature_of(self.samples, gradient, index) == 0:
            lo, hi = self.controls.bounds[index]
            if lo is None or hi is None or symbols.first_parameter > 1 or self.problem.axes("parameter"):
                message = (
                    f"the cost is linear in `{unknown.name}`, so its optimum jumps between bounds, or is unbounded"
                )
                hint = f"add a small cost of `{unknown.name}^2`" + ", or two bounds" * (symbols.first_parameter == 1)
                raise error(self.span, message, hint)
            self.jumping.append(index)
            unknown = self.unknowns[index] = clipped(
                self.samples, replace(unknown, guess=(lo + hi) / 2), index, (lo, hi)
            )
        return stationary(self.samples, gradient, unknown, index, index in self.jumping)

    def _check_method(self, optimality: Optimality) -> None:
        problem, limits = self.problem, [each for each in self.controls.constraints if not each.relation.equal]
        if limits and problem.axes("parameter"):
            message = "an inequality could be active for only a part of a family"
            raise error(limits[0].relation.span, message, "vary the parameter with `symnn sweep`")
        if not is_tiled(with_defaults(problem)) and (
            limits or self.jumping or optimality.aimed or self.controls.steps or not optimality.convex
        ):
            message = "only the default network, in at most four coordinates, can check that this is an optimum"
            raise error(problem.spans.get("network", self.span), message, "others need a convex cost, and equalities")

    def _states(self) -> Iterator[Unknown]:
        problem = self.problem
        orders = orders_in(problem, [replace(term, expr=resolve(self.symbols, term.expr)) for term in problem.terms])
        for index, unknown in enumerate(problem.unknowns):
            yield from [replace(unknown, orders=tuple(orders[index]))] * (index not in self.controls.bounds)

    def _on_walls_alone(self, index: int, naturals: list[Natural], axes: Axes) -> None:
        """A control that acts only on walls needs values inside too: those of its own formula, or harmonic ones."""
        symbols, unknown = self.symbols, self.unknowns[index]
        walls = [self._on_wall(each.expr, each.where, index) for each in naturals]
        walls = [
            replace(term, expr=term.expr / self.variation.measure(axes - {*dict(term.where.fixed)}, term.where))
            for term in walls
        ]
        walls = [replace(term, expr=self._projected(term.expr, index, axes)) for term in walls]
        formulas = {sp.expand_mul(term.expr) for term in walls}
        probes = symbols.probes_in(walls[0].expr).values()
        if len(formulas) == 1 and all(isinstance(probe, Jet) and not probe.at for probe in probes):
            self.terms.append(Term("equation", walls[0].expr, self.span, against=self._plain(index)))
            return
        if unknown.trial is not None or not all(symbols.is_wall(term.where) for term in walls):
            message = f"`{unknown.name}` acts on several walls in different ways, which bounds do not allow"
            raise error(unknown.span, message, "give each wall a control of its own")
        laplacian = sp.Add(*(symbols.jet_along(index, axis, axis) for axis in symbols.space))
        self.terms += [Term("equation", laplacian, self.span), *walls]
        for side in (side for piece in pieces(self.problem, walls) if not piece.conditions for side in piece.sides):
            across = sp.Add(*(each * symbols.jet_along(index, axis) for axis, each in side.normal.items()))
            self.terms.append(Term("condition", across, self.span, side.where))

    def _on_wall(self, expr: Expr, where: Region, index: int) -> Term:
        if where == Region():
            return replace(self._placed(expr, index, self.span), kind="condition")
        local = localise(self.symbols, expr, self.symbols.by_axis(where.fixed))
        return Term("condition", local, self.span, where, self._plain(index))

    def _placed(self, expr: Expr, index: int, span: Span) -> Term:
        """The variation by an unknown, as an equation or as a condition at the place of its jets."""
        symbols = self.symbols
        jets, free = symbols.jets_in(resolve(symbols, expr)).values(), self.variation.free(expr)
        fixed = {axis: float(at) for jet in jets for axis, at in jet.at if axis not in free}
        if any(isinstance(probe, LineIntegral) for probe in symbols.probes_in(expr).values()):
            fixed = {axis: self._somewhere(axis) for axis in self.variation.inputs - free} | fixed
        if fixed:
            where = Region(tuple((axis, symbols.exact_place(axis, at)) for axis, at in sorted(fixed.items())))
            return Term("condition", localise(symbols, resolve(symbols, expr), fixed), span, where, self._plain(index))
        local = any(self.variation.axes_of(jet) for jet in jets)
        return Term("equation" if local else "condition", expr, span, against=self._plain(index))

    def _somewhere(self, axis: int) -> float:
        """A place for a term that is the same all along an axis, which spares its integrals at every other."""
        curved = self.problem.shape is not None and axis in self.symbols.space
        return (
            self.samples.places(1)[0][self.symbols.coordinates[axis]] if curved else self.problem.coordinates[axis].hi
        )
