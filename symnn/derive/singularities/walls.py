"""Reads the coefficients in conditions and boundary integrals from inside the domain."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp
from sympy import Basic, Expr

from symnn.model.core.calculus import resolve, slope, switches
from symnn.model.core.probes import Extreme, Inside, LineIntegral, Region, SpaceIntegral, Statistic
from symnn.model.core.problem import Problem, Term
from symnn.model.core.trees import substitute
from symnn.model.regions.inner_values import InnerValues, stepping_part


def with_inner_values(problem: Problem, outlines: bool = True) -> Problem:
    """The step from an outline needs its normal, which derivations cannot work with: those pass no `outlines`."""
    walls = _Walls(problem, outlines)
    terms = tuple(
        term if term.kind == "inner" else replace(term, expr=walls.read(term.expr, term.where))
        for term in problem.terms
    )
    reports = tuple(replace(report, expr=walls.read(report.expr, Region())) for report in problem.reports)
    data = tuple(replace(column, expr=walls.read(column.expr, Region())) for column in problem.data)
    galerkin = tuple(replace(term, expr=walls.read(term.expr, term.where)) for term in problem.galerkin)
    return replace(problem, terms=terms, galerkin=galerkin, reports=reports, data=data)


def resolved_in_cells(problem: Problem, expr: Expr) -> Expr:
    """For a term that is never taken on an outline, where the slack in `inside` would pass for a thin layer."""
    symbols, expr = problem.symbols, resolve(problem.symbols, expr, shapes=False)
    shapes = {symbol: probe.shape for symbol, probe in symbols.probes_in(expr).items() if isinstance(probe, Inside)}
    if shapes and not problem.settings.network:  # a named network's points may lie on the boundary
        from symnn.model.regions.outline import inside_test

        space = symbols.space_coordinates
        expr = substitute(expr, {symbol: inside_test(shape, space, closed=False) for symbol, shape in shapes.items()})
    return resolve(symbols, expr)


class _Walls:
    def __init__(self, problem: Problem, outlines: bool) -> None:
        self.problem, self.symbols, self.outlines = problem, problem.symbols, outlines
        self.inner = InnerValues(problem.symbols, problem.coordinates, problem.shape)

    def read(self, expr: Expr, where: Region) -> Expr:
        symbols, values = self.symbols, {}
        for symbol, probe in symbols.probes_in(expr).items():
            if isinstance(probe, SpaceIntegral):
                times = tuple((axis, place) for axis, place in where.fixed if axis not in symbols.space)
                parts = tuple((self.read(f, on._replace(fixed=on.fixed + times)), on) for f, on in probe.parts)
                values[symbol] = symbols.symbol(SpaceIntegral(parts), "integral")
            elif isinstance(probe, LineIntegral):
                values[symbol] = symbols.symbol(replace(probe, integrand=self.read(probe.integrand, where)), "integral")
            elif isinstance(probe, Statistic):
                values[symbol] = symbols.symbol(replace(probe, expr=self.read(probe.expr, where)), probe.kind)
            elif isinstance(probe, Extreme):
                inner = self.inner.throughout(self.read(probe.expr, Region()))
                values[symbol] = symbols.symbol(replace(probe, expr=inner), "extreme")
        expr = substitute(expr, {symbol: value for symbol, value in values.items() if value != symbol})
        if not (where.fixed or where.boundary) or not self.inner.switches(expr):
            return expr
        factors, in_equations = self._on_derivatives(expr), self._in_equations()

        def as_written(switch: Basic, at_start: bool) -> bool:
            """Data may pick out a face. At the start they may also hold the value from before a source's step."""
            return switch not in factors and (at_start or switch not in in_equations)

        expr = self.inner.at(expr, dict(where.fixed), as_written)
        return self.inner.on_outline(expr, as_written) if where.boundary and self.outlines else expr

    def _on_derivatives(self, expr: Expr) -> set[Basic]:
        jets = [symbol for symbol, jet in self.symbols.jets_in(expr).items() if any(jet.orders)]
        return _switches(self.inner, [slope(self.symbols, expr, symbol) for symbol in jets])

    def _in_equations(self) -> set[Basic]:
        terms = (*self.problem.terms, *(self.problem.variational.written if self.problem.variational else ()))
        return _switches(self.inner, [each for term in terms for each in self._in_domain(term)])

    def _in_domain(self, term: Term) -> list[Basic]:
        if term.kind == "condition" or term.where != Region():
            return []
        probes = self.symbols.probes_in(term.expr).values()
        parts = [part for probe in probes if isinstance(probe, SpaceIntegral) for part in probe.parts]
        return [term.expr, *(integrand for integrand, where in parts if where == Region())]


def _switches(inner: InnerValues, exprs: list[Basic]) -> set[Basic]:
    """Each in every form in which it can be met: `inside` whole and spelled out, and `mod` as its `floor`."""
    found = switches(inner.symbols, sp.Tuple(*exprs))
    found += switches(inner.symbols, resolve(inner.symbols, sp.Tuple(*found)))
    return {*found, *map(stepping_part, found)}
