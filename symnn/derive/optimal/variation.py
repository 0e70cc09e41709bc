"""The first variation of a Lagrangian, with the derivatives moved off the varied unknowns by parts."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace
from typing import NamedTuple

import sympy as sp
from sympy import Expr, S, Symbol

from symnn.derive.algebra.polynomials import tidied
from symnn.derive.algebra.substitution import stepped
from symnn.diagnostics import Span, error
from symnn.model.core.calculus import derivative, free_axes, localise, move, resolve, slope
from symnn.model.core.probes import Deferred, LineIntegral, Region, SpaceIntegral
from symnn.model.core.problem import Problem
from symnn.model.core.trees import call, piecewise
from symnn.model.regions.inner_values import InnerValues
from symnn.program import Jet

Axes = frozenset[int]


class Part(NamedTuple):
    """The integral of `density` times the variation of `jet`, over the coordinates that the jet leaves free."""

    jet: Jet
    density: Expr
    where: Region  # of a wall: the outline, or a face with a test. The jet's own place says the rest.
    span: Span


class Variation:
    """Collects the parts. Densities are by plain length, area or volume, so they carry the radial measure."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.symbols = problem, problem.symbols
        self.varied = frozenset(range(len(problem.unknowns)))  # the multipliers come after these
        self.space, self.inputs = frozenset(self.symbols.space), frozenset(range(self.symbols.first_parameter))
        self.inner = InnerValues(self.symbols, problem.coordinates, problem.shape)
        self.parts: list[Part] = []

    def measure(self, axes: Container[int], where: Region = Region()) -> Expr:  # noqa: B008
        """What `integral(f)` carries along these axes, and across the face `where`."""
        places = {axis: symbol for axis, symbol in enumerate(self.symbols.coordinates) if axis in axes}
        powers = ((self.problem.coordinates[axis].power, at) for axis, at in (places | dict(where.fixed)).items())
        return sp.Mul(*(2 * power * sp.pi * at**power for power, at in powers if power))

    def free(self, expr: Expr) -> Axes:
        return self.inputs & free_axes(self.symbols, expr)

    def axes_of(self, jet: Jet) -> Axes:
        return self.inputs & {*self.symbols.outputs[jet.unknown][1]} - dict(jet.at).keys()

    def pinned(self, expr: Expr, fixed: tuple[tuple[int, Expr], ...]) -> Expr:
        """On a face, with coefficients from inside the domain."""
        if not fixed:
            return expr
        expr = self.inner.at(resolve(self.symbols, expr, shapes=False), dict(fixed))
        return tidied(self.symbols, move(self.symbols, expr, self.symbols.by_coordinate(fixed)))

    def add(
        self, expr: Expr, weight: Expr, over: Axes, where: Region, span: Span, skip: Container[Symbol] = ()
    ) -> None:
        """The variation of the integral of `weight*expr` over these axes, with `weight` held fixed."""
        symbols = self.symbols
        for symbol, probe in symbols.probes_in(expr).items():
            if symbol in skip or not symbols.unknowns_in(symbol) & self.varied:
                continue
            factor = weight * slope(symbols, expr, symbol)
            match probe:
                case _ if factor == 0:
                    pass
                case Jet():
                    self._jet(probe, factor, over, where, span)
                case Deferred(axis, inner) if axis in over and where == Region():
                    for wall, normal, left in self.walls(axis, over):
                        flux, there = (self.pinned(resolve(symbols, each), wall.fixed) for each in (inner, factor))
                        self.add(flux, normal * there, left, wall, span)
                    self.add(inner, -derivative(symbols, factor, axis), over, where, span)
                case Deferred():
                    self.add(resolve(symbols, symbol), factor, over, where, span)
                case SpaceIntegral(parts):
                    factor = self.integrated(factor, over & self.space, over, where, span)
                    for integrand, wall in parts:
                        along = self.space - dict(wall.fixed).keys()
                        density = factor * self.measure(along, wall)
                        self.add(self.pinned(integrand, wall.fixed), density, over - self.space | along, wall, span)
                case LineIntegral():
                    self._line(probe, factor, over, where, span)
                case _:
                    message = "beside a `control`, an extreme or a fractional derivative cannot be varied"
                    raise error(span, message, "use integrals, such as `integral(max(u - limit, 0)^2)`, and end values")

    def walls(self, axis: int, over: Axes) -> Iterator[tuple[Region, Expr, Axes]]:
        """Where integration by parts along an axis leaves terms, the normal there, and the axes that stay free."""
        if self.problem.shape is not None and axis in self.space:
            yield Region(boundary=True), self.symbols.normal(axis), over
        elif not self.problem.coordinates[axis].periodic:
            for sign, end in zip((-S.One, S.One), self.symbols.bounds[axis], strict=True):
                if not (self.problem.coordinates[axis].power and self.symbols.number(end) == 0):  # it has no area
                    yield Region(((axis, end),)), sign, over - {axis}

    def _jet(self, jet: Jet, density: Expr, over: Axes, where: Region, span: Span) -> None:
        symbols, own = self.symbols, self.axes_of(jet)
        if any(isinstance(place, str) for _, place in jet.at):
            raise error(span, "beside a `control`, an unknown cannot be taken at another coordinate")
        density = self.integrated(density, over - own, over, where, span)
        on_wall = own >= self.space if where.boundary else any(each in dict(jet.at) for each in dict(where.fixed))
        if not on_wall:
            if where.test is not None and own & self.space:
                density = piecewise((density, where.test), (S.Zero, S.true))
            where = Region()
        if jet.at or where.boundary or not any(jet.orders):
            self.parts.append(Part(jet, density, where, span))
            return
        # Space goes first, and its axes share a mixed derivative, which keeps a flux symmetric.
        axes = [axis for axis in self.space if jet.orders[axis]] or [axis for axis in own if jet.orders[axis]]
        if not axes:
            raise error(span, "beside a `control`, there can be no derivative by a family's parameter")
        for axis in axes:
            share = density * sp.Rational(jet.orders[axis], sum(jet.orders[each] for each in axes))
            lower = replace(jet, orders=stepped(jet.orders, axis, -1))
            for wall, normal, _ in self.walls(axis, own):
                trace = replace(lower, at=tuple(symbols.by_axis(wall.fixed).items()))
                self.parts.append(Part(trace, normal * self.pinned(resolve(symbols, share), wall.fixed), wall, span))
            self._jet(lower, -derivative(symbols, share, axis), own, where, span)

    def _line(self, integral: LineIntegral, weight: Expr, over: Axes, where: Region, span: Span) -> None:
        symbols, dummy = self.symbols, integral.dummy
        jets = symbols.jets_in(integral.integrand, nested=True).values()
        axes = {axis for jet in jets for axis, place in jet.at if place == dummy.name}
        limits = integral.lower, integral.upper
        if len(axes) != 1 or axes & self.free(integral.integrand) or not symbols.is_constant(sp.Tuple(*limits)):
            message = "beside a `control`, an integral must run between constants, and not depend on its coordinate"
            raise error(span, message, "give a running integral an unknown of its own, as in `z' = x`")
        (axis,) = axes
        coordinate, (lo, hi) = self.problem.coordinates[axis], sorted(limits, key=symbols.number)
        if self.problem.shape is not None and axis in self.space:
            raise error(span, "beside a `control`, an integral over a shape is written `integral(f)`")
        place, weight = symbols.coordinates[axis], self.integrated(weight, over & axes, over, where, span)
        tests = [call(sp.Ge, place, lo)] * (symbols.number(lo) > coordinate.lo)
        tests += [call(sp.Lt, place, hi)] * (symbols.number(hi) < coordinate.hi)
        weight *= piecewise((S.One if lo == integral.lower else -S.One, sp.And(*tests)), (S.Zero, S.true))
        if symbols.number(lo) < symbols.number(hi):
            self.add(move(symbols, integral.integrand, {dummy: place}), weight, over | axes, where, span)

    def integrated(self, density: Expr, axes: Axes, over: Axes, where: Region, span: Span) -> Expr:
        """Over some of the axes of its place. Factors that do not vary along them stay outside."""
        symbols = self.symbols
        if axes & self.space and axes >= self.space - dict(where.fixed).keys():
            wall = where._replace(fixed=tuple(each for each in where.fixed if each[0] in self.space))
            outside, inside = self._split(density / self.measure(axes, wall), self.space)
            inside = localise(symbols, inside, symbols.by_axis(wall.fixed))
            density, axes = outside * symbols.symbol(SpaceIntegral(((inside, wall),)), "integral"), axes - self.space
        for axis in sorted(axes):
            if axis in self.space and (self.problem.shape is not None or where.test is not None):
                message = "here a control or an unknown must depend on all the coordinates of space, or on none"
                raise error(span, message)
            (outside, inside), (lo, hi) = self._split(density, frozenset([axis])), symbols.bounds[axis]
            dummy = symbols.fresh("s")
            line = LineIntegral(move(symbols, inside, {symbols.coordinates[axis]: dummy}), dummy, lo, hi)
            density = outside * (hi - lo if inside == 1 else symbols.symbol(line, "integral"))
        return density

    def _split(self, density: Expr, axes: Axes) -> tuple[Expr, Expr]:
        factors = sp.Mul.make_args(resolve(self.symbols, density, shapes=False))
        inside = [factor for factor in factors if self.free(factor) & axes]
        return sp.Mul(*(factor for factor in factors if factor not in inside)), sp.Mul(*inside)
