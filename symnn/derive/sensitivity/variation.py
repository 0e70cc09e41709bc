"""The derivative of an expression by a parameter p, while points move with a velocity V = dx/dp.

Each unknown u has a tangent, its material derivative  v = du/dp + V . grad u,  which is as smooth as u even where a
corner or an interface moves. At a place that moves with velocity W, a derivative D^a u then changes by

    D^a (v - V . grad u) + W . grad D^a u,

whose highest derivatives of u cancel where W = V. Integrals follow Reynolds' transport theorem, and a normal changes by
-(I - n n^T) (grad V)^T n. See Sokolowski and Zolesio, Introduction to Shape Optimization (Springer, 1992), chapter 2.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from itertools import product
from math import comb, prod

import sympy as sp
from sympy import Basic, Expr, S, Symbol

from symnn.derive.algebra.substitution import differentiated, stepped
from symnn.derive.sensitivity.kirchhoff import Conductivities
from symnn.derive.singularities.fluxes import branches_meet
from symnn.derive.statistics import varied_statistic
from symnn.diagnostics import InputError, error
from symnn.model.core.calculus import move, resolve, switches, total
from symnn.model.core.context import NEAR
from symnn.model.core.probes import Extreme, LineIntegral, Located, Region, SpaceIntegral, Statistic
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import Symbols, exact
from symnn.model.core.tracking import Tracked, TrackedSymbols, origin
from symnn.model.core.trees import TABLE, call, differentiate, partial, postorder, rewrite, solved_for
from symnn.model.regions.point_sets import settled
from symnn.model.regions.thresholds import degree, turning_levels
from symnn.program import Caputo, Jet, Normal

SAME_SPEED = 1e-10  # of two velocities, one of them fitted: a smaller difference is the fit's round-off

Frame = Mapping[Symbol, tuple[Expr, Expr]]
"""The place and the velocity of each coordinate and dummy variable."""


def no_derivative(name: str, why: str, hint: str = "") -> InputError:
    return error(None, f"there is no derivative by `{name}`: {why}", hint)


def unsupported(name: str, why: str, hint: str = "") -> InputError:
    return error(None, f"the derivative by `{name.strip()}` cannot be derived: {why}", hint)


class Variation:
    """`tangent` gives the output that is the material derivative of another, or None if that is zero."""

    def __init__(
        self,
        problem: Problem,
        name: str,
        velocity: tuple[Expr, ...],
        tangent: Callable[[int], int | None],
        fitted: bool,
        conductivities: Conductivities,
    ) -> None:
        assert isinstance(problem.symbols, TrackedSymbols)
        self.problem, self.symbols, self.name = problem, problem.symbols, name
        self.velocity, self.tangent, self.fitted = velocity, tangent, fitted
        self.conductivities = conductivities
        self._gradients: dict[tuple[int, tuple[int, ...]], Expr] = {}

    def frame(self, fixed: Mapping[int, Expr], outer: Frame | None = None) -> Frame:
        """Fixed coordinates follow their own expressions, and the others V, or else an `outer` frame."""
        coordinates = self.symbols.coordinates
        places = self.symbols.by_coordinate(fixed.items())
        free = outer or {x: (x, self._at(speed, places)) for x, speed in zip(coordinates, self.velocity, strict=True)}
        return {**free, **{x: (place, self.symbols.rate(place, self.name)) for x, place in places.items()}}

    def at_rest(self) -> Frame:
        return {x: (x, S.Zero) for x in self.symbols.coordinates}

    def of_term(self, term: Term, stated: bool = True) -> Expr:
        """A `stated` term is one of the problem's own, and no tangent's."""
        harmless = self.conductivities.jumps if stated else frozenset()
        return self.of(term.expr, self.frame(dict(term.where.fixed)), harmless=harmless)

    def of(self, expr: Expr, frame: Frame, pointwise: bool = False, harmless: Container[Basic] = ()) -> Expr:
        """Only a `pointwise` value may jump where the solution decides: equations and integrals feel that move."""
        symbols, expr = self.symbols, resolve(self.symbols, expr)
        for node in () if pointwise else switches(symbols, expr):
            if symbols.unknowns_in(node) and node not in harmless and not branches_meet(self.problem, node, expr):
                why = "this jumps at a place that the solution decides"
                raise unsupported(self.name, why, "make the change gradual, with `tanh`")

        for node in (node for node in postorder(expr) if node.func is TABLE):
            self._refuse_on_knot(node)

        def seed(symbol: Symbol) -> Expr:
            if symbol in symbols.probes:
                return self._probe(symbol, frame)
            return frame[symbol][1] if symbol in frame else symbols.rate(symbol, self.name)

        return _without_log_of_zero(
            symbols, differentiate(expr, seed), pointwise or any(x != at for x, (at, _) in frame.items())
        )

    def _refuse_on_knot(self, lookup: Basic) -> None:
        symbols, table = self.symbols, self.symbols.tables[int(lookup.args[0])]
        for argument, knots in zip(lookup.args[2:], table.grid, strict=True):
            moves = symbols.is_constant(argument) and symbols.rate(argument, self.name) != 0
            if moves and symbols.decide(lambda at, knots=knots: at in knots[1:-1], [argument]):
                raise no_derivative(
                    self.name.strip(), f"it is on a row of the table `{table.name}`, which has a kink there"
                )

    def _probe(self, symbol: Symbol, frame: Frame) -> Expr:
        match probe := self.symbols.probes[symbol]:
            case Jet():
                return self._jet(probe, frame)
            case Normal(axis):
                turns = [self._slope(other, axis) * self.symbols.normal(other) for other in self.symbols.space]
                return symbol * self._normal_stretch() - sp.Add(*turns)
            case SpaceIntegral(parts):
                varied = [(self._integrand(part, where, frame), where) for part, where in parts]
                kept = tuple(part for part in varied if part[0] != 0)
                return self.symbols.symbol(SpaceIntegral(kept), "integral") if kept else S.Zero
            case LineIntegral():
                return self._along_line(probe, frame)
            case Extreme(inner, largest):
                return self._located(Located(inner, inner, (), None, largest), frame)
            case Located():
                return self._located(probe, frame)
            case Statistic():
                return varied_statistic(self, probe, frame)
        assert isinstance(probe, Caputo)
        return self._fractional(symbol, probe, frame)

    def _slope(self, component: int, *axes: int) -> Expr:
        """A derivative of a component of V."""
        if (component, axes) not in self._gradients:
            inner = self._slope(component, *axes[:-1]) if axes else self.velocity[component]
            self._gradients[component, axes] = partial(inner, self.symbols.coordinates[axes[-1]]) if axes else inner
        return self._gradients[component, axes]

    def _normal_stretch(self) -> Expr:
        space, normal = self.symbols.space, self.symbols.normal
        return sp.Add(*(normal(i) * self._slope(i, j) * normal(j) for i, j in product(space, space)))

    def _at(self, expr: Expr, places: Mapping[Symbol, Expr]) -> Expr:
        return settled(self.symbols, expr, places) if places and expr != 0 else expr

    def _jet(self, jet: Jet, frame: Frame) -> Expr:
        symbols, own, at = self.symbols, self.symbols.outputs[jet.unknown][1], dict(jet.at)
        tangent, orders = self.tangent(jet.unknown), jet.orders
        terms = [] if tangent is None else [self._tangent_jet(jet, tangent)]
        where = {}
        for axis in own:
            place = at.get(axis, symbols.coordinates[axis].name)
            if isinstance(place, str):
                where[axis] = frame[Symbol(place, real=True)]
            else:
                where[axis] = origin(place), symbols.rate(origin(place), self.name)
        places = {symbols.coordinates[axis]: place for axis, (place, _) in where.items()}
        places = {x: place for x, place in places.items() if x != place}
        periods = {axis: self._periods(axis, *where[axis]) for axis in own}
        for axis in (axis for axis in own if periods[axis] != 0):
            lo, hi = symbols.bounds[axis]
            places[symbols.coordinates[axis]] = where[axis][0] - periods[axis] * (hi - lo)
        for axis in own:
            drift = periods[axis] * symbols.rate(symbols.bounds[axis][1] - symbols.bounds[axis][0], self.name)
            if (lag := self._lag(where[axis][1], self._at(self.velocity[axis], places) + drift)) != 0:
                self._refuse_on_interface(jet, axis, where[axis][0])
                terms.append(lag * symbols.jet(jet.unknown, stepped(orders, axis, 1), jet.at))
            for taken in product(*(range(order + 1) for order in orders)) if self.velocity[axis] != 0 else ():
                along = [each for each, count in enumerate(taken) for _ in range(count)]
                if along and (slope := self._at(self._slope(axis, *along), places)) != 0:
                    left = stepped(tuple(a - b for a, b in zip(orders, taken, strict=True)), axis, 1)
                    terms.append(-prod(map(comb, orders, taken)) * slope * symbols.jet(jet.unknown, left, jet.at))
        return sp.Add(*terms)

    def _tangent_jet(self, jet: Jet, tangent: int) -> Expr:
        symbols = self.symbols
        if jet.unknown not in self.conductivities.of:
            return symbols.jet(tangent, jet.orders, jet.at)
        value = differentiated(symbols, symbols.jet(tangent) / self.conductivities.of[jet.unknown], jet.orders)
        places = {axis: Symbol(at, real=True) if isinstance(at, str) else origin(at) for axis, at in jet.at}
        return move(symbols, value, symbols.by_coordinate(places.items()))

    def _periods(self, axis: int, place: Expr, speed: Expr) -> Expr:
        """How many periods from its range a column may be read. A straight V holds out there as it is."""
        lo, hi = self.symbols.bounds[axis]
        wraps = self.problem.coordinates[axis].periodic and self.velocity[axis].is_Piecewise
        held = speed == 0 and place == self.symbols.coordinates[axis]
        # Both ends count as within the range, or the step would be read from inside it everywhere.
        return (
            call(sp.floor, (place - lo) / (hi - lo) * (1 - 2 * exact(NEAR)) + exact(NEAR)) if wraps and held else S.Zero
        )

    def _lag(self, own: Expr, field: Expr) -> Expr:
        """How much faster a place moves than V does there."""
        symbols, lag = self.symbols, own - field
        if lag == 0 or not symbols.is_constant(lag):
            return lag
        if self.fitted and abs(symbols.value(lag)) <= SAME_SPEED * max(1, abs(symbols.value(own))):
            return S.Zero
        return S.Zero if symbols.vanishes(lag) else lag

    def _refuse_on_interface(self, jet: Jet, axis: int, place: Expr) -> None:
        """A value that an interface passes through has a kink."""
        coordinate, unknown = (
            self.problem.coordinates[axis],
            self.problem.unknowns[jet.unknown % len(self.problem.unknowns)],
        )
        kinked = coordinate.jumps and jet.orders[axis] + 1 >= unknown.continuous and self.symbols.is_constant(place)
        if kinked and (number := self.symbols.number(place)) in coordinate.jumps:
            why = f"this is taken at {coordinate.name} = {number:g}, which an interface moves across"
            raise no_derivative(self.name, why, "write the place as the interface's is written, or take another")

    def _integrand(self, expr: Expr, where: Region, outer: Frame) -> Expr:
        symbols, fixed = self.symbols, dict(where.fixed)
        inner = self.frame(fixed)
        frame = {**outer, **{x: inner[x] for x in symbols.space_coordinates}}
        places, spread = symbols.by_coordinate(where.fixed), []
        for axis in symbols.space:
            place, speed = frame[symbols.coordinates[axis]]
            spread += [] if axis in fixed else [self._at(self._slope(axis, axis), places)]
            if (power := self.problem.coordinates[axis].power) and speed != 0:
                spread.append(power * sp.expand_mul(speed / place))
        stretch = sp.Add(*spread) - (self._normal_stretch() if where.boundary else 0)
        return self.of(expr, frame) + expr * stretch

    def _along_line(self, probe: LineIntegral, outer: Frame) -> Expr:
        """The variable moves with V along its axis. What the limits do beyond that is spread evenly between them.

        That keeps a jump or a singularity at a limit in its place. Where the solution itself breaks between the
        limits, Leibniz's terms are taken instead.
        """
        symbols, dummy, integrand = self.symbols, probe.dummy, probe.integrand
        jets = symbols.jets_in(integrand, nested=True).values()
        axis = min((axis for jet in jets for axis, place in jet.at if place == dummy.name), default=None)
        carried = axis is not None and symbols.variables(self.velocity[axis]) <= {symbols.coordinates[axis]}
        speed = (
            self._at(self.velocity[axis], {symbols.coordinates[axis]: dummy})
            if carried and axis is not None
            else S.Zero
        )
        places = {x: place for x, (place, _) in outer.items() if x != place}
        lags = [
            self._lag(self._at(self.of(limit, outer, True), places), self._at(speed, {dummy: self._at(limit, places)}))
            for limit in (probe.lower, probe.upper)
        ]
        jumps = [node for node in switches(symbols, integrand) if not symbols.unknowns_in(node)]
        jumps = [node for node in jumps if dummy in symbols.variables(node)]
        ends = S.Zero
        if axis is not None and self.problem.coordinates[axis].breaks and not jumps:
            for sign, lag, limit in zip((-1, 1), lags, (probe.lower, probe.upper), strict=True):
                ends += sign * lag * move(symbols, integrand, {dummy: limit}) if lag != 0 else 0
        elif any(lag != 0 for lag in lags):
            speed += lags[0] + (lags[1] - lags[0]) * (dummy - probe.lower) / (probe.upper - probe.lower)
        frame = {**outer, dummy: (dummy, speed)}
        for node in jumps:
            followed = carried and lags == [0, 0] and symbols.variables(node) == {dummy}
            if not (followed or self._is_cut(node, probe) or all(self.of(each, frame) == 0 for each in node.args)):
                why = f"a jump inside the integral over `{dummy}` moves"
                raise unsupported(self.name, why, "split the integral at the jump")
        varied = self.of(integrand, frame) + integrand * partial(speed, dummy)
        return ends + (symbols.symbol(replace(probe, integrand=varied), "integral") if varied != 0 else S.Zero)

    def _is_cut(self, node: Basic, probe: LineIntegral) -> bool:
        """Whether the integral was split at this jump when it was read."""
        levels, limits = turning_levels(node), set(postorder(probe.lower, probe.upper))
        straight = bool(levels) and all(degree(self.symbols, level) == 1 for level in levels)
        return straight and all(solved_for(level, probe.dummy) in limits for level in levels)

    def _located(self, probe: Located, outer: Frame) -> Expr:
        """At an extreme by the envelope theorem, and at a crossing by the implicit function theorem."""
        symbols = self.symbols
        searched = range(symbols.first_parameter) if probe.crossing is None else [probe.crossing]
        moving = {
            x: pair for x, pair in self.frame(dict(probe.fixed)).items() if symbols.coordinates.index(x) in searched
        }
        frame = self.frame(dict(probe.fixed), {**outer, **moving})
        if probe.crossing is None and probe.expr != probe.level:
            raise unsupported(self.name, "a maximum or a minimum has only first derivatives")
        varied = self.of(probe.expr, frame, True)
        if probe.crossing is not None:
            shift = self.of(probe.level, frame, True) / total(symbols, probe.level, probe.crossing)
            varied -= total(symbols, probe.expr, probe.crossing) * shift
        return symbols.symbol(replace(probe, expr=varied), "located")

    def _fractional(self, symbol: Symbol, probe: Caputo, frame: Frame) -> Expr:
        symbols, x = self.symbols, self.symbols.coordinates[probe.axis]
        if isinstance(probe.order, Tracked) and symbols.rate(probe.order.expr, self.name) != 0:
            raise unsupported(self.name, "it sets the order of a fractional derivative")
        if probe.unknown in self.conductivities.of:
            raise unsupported(self.name, "an unknown has both a fractional derivative and a conductivity with kinks")
        stretch = self._slope(probe.axis, probe.axis)
        carried = all(frame[each][1] == speed for each, speed in zip(symbols.coordinates, self.velocity, strict=True))
        if not (carried and symbols.is_constant(stretch)):
            raise unsupported(self.name, f"a fractional derivative is taken while places along `{x}` move unevenly")
        tangent = self.tangent(probe.unknown)
        name = "" if tangent is None else f"caputo_{symbols.outputs[tangent][0]}"
        own = S.Zero if tangent is None else symbols.symbol(replace(probe, unknown=tangent), name)
        return own - origin(probe.order) * stretch * symbol


def _without_log_of_zero(symbols: Symbols, expr: Expr, on_wall: bool) -> Expr:
    """The derivative of `u^n` by n is zero where u is, and not zero times infinity."""
    bases = {node.base for node in postorder(expr) if node.is_Pow and not node.exp.is_number}
    bases = {base for base in bases if on_wall or symbols.unknowns_in(base)}  # no point of a cell lies on its wall

    def floored(node: Basic) -> Basic:
        if node.func is sp.log and node.args[0] in bases:
            return sp.log(node.args[0] + sp.Rational(1, 10**300), evaluate=False)
        return node

    return rewrite(expr, floored) if bases else expr
