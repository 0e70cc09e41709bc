"""Costs and conditions at points inside an ODE's range, where the adjoints jump.

Each adjoint is a smooth network output plus, beyond such a point, a polynomial whose coefficients are its jumps. The
terms that integration by parts leaves on the two sides must balance the point's own (Bryson and Ho, Applied Optimal
Control, section 3.5).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import factorial

import sympy as sp
from sympy import Expr, S

from symnn.derive.checks.structure import orders_in
from symnn.derive.optimal.variation import Axes, Part, Variation
from symnn.derive.singularities.breaks import with_planes
from symnn.diagnostics import error
from symnn.model.core.calculus import highest_order, resolve
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import exact
from symnn.model.core.trees import call, piecewise, substitute
from symnn.program import Jet

SPREAD = "use an integral with a narrow weight"


class _Cut(Variation):
    """The same variation over the range up to a place, whose end is the only wall."""

    def __init__(self, problem: Problem, place: float) -> None:
        super().__init__(problem)
        self.wall = Region(((0, exact(place)),))

    def walls(self, axis: int, over: Axes) -> Iterator[tuple[Region, Expr, Axes]]:
        yield self.wall, S.One, over - {axis}


def inner_parts(variation: Variation) -> dict[float, list[Part]]:
    """By place. They are taken out of the variation."""
    line, found = variation.problem.coordinates[0], dict[float, list[Part]]()
    for part in list(variation.parts) if variation.symbols.first_parameter == 1 and not line.periodic else ():
        if line.lo < (place := float(dict(part.jet.at).get(0, line.lo))) < line.hi:
            found.setdefault(place, []).append(part)
            variation.parts.remove(part)
    return found


def jump_conditions(
    variation: Variation, place: float, parts: list[Part], adjoints: dict[int, Term], new: Callable[[str], Expr]
) -> tuple[dict[int, Expr], list[tuple[int, Expr]]]:
    """What each adjoint gains beyond the place, and the balance for each trace of a state. `new` makes a number."""
    problem, symbols, cut = variation.problem, variation.symbols, _Cut(variation.problem, place)
    controls, span, beyond = problem.controls, parts[0].span, symbols.coordinates[0] - exact(place)
    for expr in (controls.cost, *(each.expr for each in controls.constraints)):
        cut.add(expr, S.One, frozenset(), Region(), span)
    steps, jumps = dict[int, Expr](), dict[Jet, Expr]()
    for adjoint, term in adjoints.items():
        cut.add(term.expr, -symbols.jet(adjoint) * cut.measure({0}), cut.inputs, Region(), span)
        sizes = [
            new(f"jump_{symbols.outputs[adjoint][0]}")
            for _ in range(highest_order(symbols, resolve(symbols, term.expr)))
        ]
        step = sp.Add(*(size * beyond**order / factorial(order) for order, size in enumerate(sizes)))
        steps[adjoint] = piecewise((step, call(sp.Gt, symbols.coordinates[0], exact(place))), (S.Zero, S.true))
        for order, size in enumerate(sizes):
            jumps[Jet(adjoint, (order,) + (0,) * (len(problem.coordinates) - 1), ((0, place),))] = size
    orders = orders_in(problem, [replace(term, expr=resolve(symbols, term.expr)) for term in adjoints.values()])
    balances: dict[Jet, Expr] = {}
    for part in (part for part in cut.parts if part.where == cut.wall):
        held = symbols.jets_in(part.density).items()
        if any(jet.unknown in cut.varied and jet.at and jet.orders[0] >= orders[jet.unknown][0] for _, jet in held):
            raise error(span, "a point inside the range cannot be used where a highest derivative has a cost", SPREAD)
        own = {symbol: jumps[jet] for symbol, jet in held if jet in jumps}
        jump = substitute(part.density, own) - substitute(part.density, dict.fromkeys(own, S.Zero))
        balances |= {part.jet: balances.get(part.jet, S.Zero) - jump} if own else {}
    for part in parts:
        if part.jet not in balances or len(balances) != len(jumps) or part.jet.unknown in controls.bounds:
            name = symbols.jet(part.jet.unknown, part.jet.orders, part.jet.at)
            raise error(part.span, f"`{name}` can change at that one point alone, so it has no best value", SPREAD)
        balances[part.jet] += part.density
    return steps, [(jet.unknown, expr) for jet, expr in balances.items()]


def with_steps(problem: Problem) -> Problem:
    """This comes last, since an author's trial function must be smooth, and the adjoints' are checked alike."""
    unknowns, places = list(problem.unknowns), [place for place, _, _ in problem.controls.steps]
    for place, steps, span in problem.controls.steps:
        if place in problem.coordinates[0].jumps:
            raise error(span, "this point lies where a coefficient or a source jumps", f"move it aside, or {SPREAD}")
        for index, step in steps.items():
            trial = unknowns[index].trial or problem.symbols.network_jet(index)
            unknowns[index] = replace(unknowns[index], trial=trial + step)
    return replace(problem, unknowns=tuple(unknowns), coordinates=with_planes(problem.coordinates, {0: places}))
