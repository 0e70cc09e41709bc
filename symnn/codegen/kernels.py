"""Writes a function for each expression, with its derivatives by the probes, and describes it as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy as sp
from sympy import Basic, Expr, Symbol

from symnn.codegen.layout import Code
from symnn.codegen.printer import Printer
from symnn.derive.algebra.linearise import linearise
from symnn.derive.algebra.substitution import definitions
from symnn.model.core.calculus import is_linear
from symnn.model.core.probes import Extreme, LineIntegral, Probe, Region, SpaceIntegral
from symnn.model.core.problem import Problem
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import substitute
from symnn.program import Caputo, Jet, Normal


class KernelWriter:
    def __init__(self, problem: Problem) -> None:
        self.symbols: Symbols = problem.symbols
        self.trials = problem.trials
        self.printer = Printer(self.symbols, problem.names)
        self.printer.names.taken |= {"PROGRAM", "REPORTS"}
        self.functions: list[str] = []
        for symbol in (*self.symbols.coordinates, *self.symbols.constants):
            self.printer.name(symbol)

    def kernel(
        self, name: str, expr: Expr, note: str, dummies: Sequence[Symbol] = (), hessian: bool = False
    ) -> dict[str, Any]:
        symbols = self.symbols
        defined = definitions(symbols, self.trials, expr)
        probes = symbols.probes_in(sp.Tuple(expr, *defined.values()) if defined else expr)
        probes = {symbol: probe for symbol, probe in probes.items() if symbol not in defined}
        arguments = [*symbols.coordinates, *dummies, *probes]
        slopes = linearise(symbols, expr, list(probes), defined)
        kernel: dict[str, Any] = {"call": self._function(name, arguments, (expr, slopes), note, defined)}
        if probes:
            kernel["probes"] = [self.probe(probe, f"{name}_{s.name}", dummies) for s, probe in probes.items()]
        if not is_linear(symbols, substitute(expr, defined)):
            kernel["linear"] = False
        if hessian:
            rows = tuple(linearise(symbols, slope, list(probes), defined) for slope in slopes)
            kernel["hessian"] = self._function(f"{name}_hessian", arguments, rows, "", defined)
        return kernel

    def probe(self, probe: Probe, name: str, dummies: Sequence[Symbol]) -> tuple[Any, ...]:
        match probe:
            case Jet(unknown, orders, at):
                return ("jet", unknown, orders, at) if at else ("jet", unknown, orders)
            case Normal(axis):
                return "normal", axis
            case Caputo(unknown, axis, order):
                return "caputo", unknown, axis, order
            case SpaceIntegral(parts):
                return "integral", [self._integrand(name, integrand, where, dummies) for integrand, where in parts]
            case LineIntegral(integrand, dummy, lower, upper):
                kernel = self.kernel(name, integrand, f"the integrand over {dummy}", (*dummies, dummy))
                limits = self._function(f"{name}_limits", self.symbols.coordinates, (lower, upper))
                return "line integral", kernel, dummy.name, limits
            case Extreme(inner, largest):
                return "extreme", self.kernel(name, inner, "the function whose extreme is wanted"), largest
        raise TypeError(f"{probe} should have been resolved")

    def where(self, region: Region, name: str) -> dict[str, Any]:
        where: dict[str, Any] = {"fixed": self.fixed(region.fixed)} if region.fixed else {}
        if region.boundary:
            where["boundary"] = True
        if region.test is not None:
            where["test"] = self._function(f"{name}_holds", self.symbols.coordinates, region.test)
        return where

    def fixed(self, fixed: Sequence[tuple[int, Expr]]) -> tuple[tuple[int, float], ...]:
        return tuple(self.symbols.by_axis(fixed).items())

    def _integrand(self, name: str, expr: Expr, where: Region, dummies: Sequence[Symbol]) -> tuple[Any, ...]:
        place = self.symbols.spelled(where)
        note = f"the integrand at {place}" if place else "the integrand"
        return self.kernel(name, expr, note, dummies), self.where(where, name)

    def _function(
        self,
        name: str,
        arguments: Sequence[Symbol],
        result: Any,
        note: str = "",
        defined: dict[Symbol, Basic] | None = None,
    ) -> Code:
        name = self.printer.names.fresh(name)
        self.functions.append(self.printer.function(name, arguments, result, note, list((defined or {}).items())))
        return Code(name)
