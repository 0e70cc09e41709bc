"""The derivations, in their order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from symnn.derive.breaks import with_breaks
from symnn.derive.conditions import check_conditions
from symnn.derive.fluxes import with_fluxes
from symnn.derive.limits import with_limits
from symnn.derive.methods import choose_method, with_equations
from symnn.derive.structure import orders_in
from symnn.derive.validity import check_spectrum, check_values
from symnn.diagnostics import Collector, error
from symnn.model.calculus import is_linear, resolve
from symnn.model.problem import Problem, Term
from symnn.model.trees import partial, solved_for
from symnn.program import Jet


def derive(problem: Problem, found: Collector) -> Problem:
    written = with_equations(problem)
    problem = _resolved(written, found)
    problem = _with_fit(_with_orders(problem))
    check_values(problem, found)
    check_spectrum(problem, found)
    with found.catching():
        check_conditions(problem, found)
    found.finish()
    problem = with_limits(with_breaks(with_fluxes(problem, written.of_kind("equation"), found), written), found)
    found.finish()
    return choose_method(problem, written.of_kind("equation"))


def refuse_moved_conditions(problem: Problem, as_written: Callable[[], Problem | None]) -> None:
    """`u(1) = 0` on [0, L] is a boundary condition only while L is 1."""

    def inner_places(problem: Problem) -> dict[tuple[int, int], tuple[Term, float]]:
        symbols, places = problem.symbols, {}
        for term in problem.of_kind("condition"):
            jets = symbols.jets_in(resolve(symbols, term.expr)).values()
            own = symbols.by_axis(term.where.fixed).items()
            for axis, place in (*own, *(pair for jet in jets for pair in jet.at)):
                if isinstance(place, float) and problem.coordinates[axis].lo < place < problem.coordinates[axis].hi:
                    places[term.span.start, axis] = term, place
        return places

    if (now := inner_places(problem)) and (original := as_written()):
        before = inner_places(original)
        for (start, axis), (term, place) in now.items():
            if (start, axis) not in before:
                coordinate = problem.coordinates[axis]
                message = (
                    f"`--set` has moved this condition off the boundary: {coordinate.name} = {place:g} is now inside"
                )
                hint = "write its place with the same parameter as the range, as in `u(L)`"
                raise error(term.span, f"{message} the range from {coordinate.lo:g} to {coordinate.hi:g}", hint)


def _resolved(problem: Problem, found: Collector) -> Problem:
    terms = []
    for term in problem.terms:
        with found.catching(term.span):
            terms.append(replace(term, expr=resolve(problem.symbols, term.expr)))
    found.finish()
    return replace(problem, terms=tuple(terms))


def _with_orders(problem: Problem) -> Problem:
    orders = orders_in(problem, problem.of_kind("equation"))
    unknowns = (replace(unknown, orders=tuple(each)) for unknown, each in zip(problem.unknowns, orders, strict=True))
    return replace(problem, unknowns=tuple(unknowns))


def _with_fit(problem: Problem) -> Problem:
    """`u = f(x)` says what the exact solution is."""
    symbols, unknowns = problem.symbols, list(problem.unknowns)
    for term in problem.of_kind("equation"):
        held = symbols.unknown_probes(term.expr)
        jet = symbols.probes[held[0]] if len(held) == 1 else None
        if isinstance(jet, Jet) and held[0] == symbols.jet(jet.unknown) and unknowns[jet.unknown].exact is None:
            slope = partial(term.expr, held[0])
            if symbols.is_constant(slope) and slope != 0 and is_linear(symbols, term.expr):
                unknowns[jet.unknown] = replace(unknowns[jet.unknown], exact=solved_for(term.expr, held[0]))
    return replace(problem, unknowns=tuple(unknowns))
