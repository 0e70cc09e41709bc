"""Conductivities K(u) that have kinks, as a table does.

The tangent v of such an unknown has a kink wherever u passes one of K's, and its equation has a spike there. The flux
K(u) grad u changes by grad(K v), though, so w = K v is smooth enough, and is solved for in its place. This is the
tangent of Kirchhoff's transformation.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp
from sympy import Basic, Expr

from symnn.derive.singularities.locator import rough_parts
from symnn.model.core.calculus import resolve, switches, total
from symnn.model.core.probes import Deferred, Region
from symnn.model.core.problem import Problem
from symnn.model.core.tracking import TrackedSymbols
from symnn.model.core.trees import OPAQUE, TABLE, partial, substitute


class Conductivities(NamedTuple):
    of: dict[int, Expr]  # by unknown
    jumps: frozenset[Basic]  # of their slopes, which then do no harm


NONE = Conductivities({}, frozenset())


def _placing(symbols: TrackedSymbols, kink: Basic) -> Sequence[Basic]:
    """What decides where it lies. A table's constant arguments only choose the values between its knots."""
    return [each for each in kink.args if kink.func not in (TABLE, OPAQUE) or not symbols.is_constant(each)]


def conductivities(problem: Problem, written: Sequence[tuple[Basic, Region]], names: Sequence[str]) -> Conductivities:
    """None, unless every flux that has a kink in the unknowns is K(u) times a slope of u, and `names` move no kink."""
    symbols, found = problem.symbols, dict[int, Expr]()
    assert isinstance(symbols, TrackedSymbols)

    def kinks(expr: Basic) -> list[Basic]:
        return [node for node in rough_parts(symbols, expr) if symbols.unknowns_in(node)]

    derivatives = (probe for expr, _ in written for probe in symbols.probes_in(expr, nested=True).values())
    for axis, flux in ((each.axis, resolve(symbols, each.inner)) for each in derivatives if isinstance(each, Deferred)):
        if not (rough := kinks(flux)):
            continue
        unknown = min(symbols.unknowns_in(rough[0]))
        value, slope = symbols.jet(unknown), symbols.jet_along(unknown, axis)
        factors = sp.Mul.make_args(partial(flux, slope))
        own = sp.Mul(*(factor for factor in factors if kinks(factor)))
        levels = [part for node in rough for part in _placing(symbols, node)]
        plain = symbols.variables(own) == {value} and not kinks(substitute(flux, {slope: sp.S.Zero}))
        if not plain or found.setdefault(unknown, own) != own or symbols.sources(sp.Tuple(*levels)) & {*names}:
            return NONE
    slopes = [total(symbols, own, problem.unknowns[unknown].axes[0]) for unknown, own in found.items()]
    return Conductivities(found, frozenset(switches(symbols, sp.Tuple(*found.values(), *slopes))))
