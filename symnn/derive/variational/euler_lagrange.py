"""From `minimize` to its Euler-Lagrange equations and natural conditions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import compact
from symnn.derive.algebra.substitution import differentiated, stepped
from symnn.derive.singularities.fluxes import branches_meet
from symnn.derive.trial.traces import axis_across, pinned, traces_in
from symnn.derive.variational.corner_terms import Variation, corner_conditions
from symnn.derive.variational.energy import has_minimum, variation
from symnn.derive.variational.functional import integrands, setting, varied
from symnn.derive.variational.pieces import Piece, pieces
from symnn.derive.variational.point_terms import check_point, inner_points, is_at_point
from symnn.derive.variational.weak import Form, jet_of, radial_density, space_order
from symnn.derive.variational.weak_boundary import free_work, is_natural, on_side, reach, under_conditions
from symnn.diagnostics import error
from symnn.model.core.calculus import derivative, switches
from symnn.model.core.probes import Region, SpaceIntegral
from symnn.model.core.problem import Problem, Term, Unknown
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import partial
from symnn.model.regions.point_sets import end_of


def euler_lagrange(problem: Problem) -> Problem:
    """Splits the functional into its integrands, and adds what holds where it is stationary."""
    symbols, (functional,) = problem.symbols, problem.of_kind("energy")
    span, samples = functional.span, Samples(problem)
    if problem.axes("time") or problem.spectrum or problem.data:
        message = "`minimize` cannot be used with `time`, `eigenvalue` or `data`"
        raise error(span, message, "declare the range with `domain`")
    for unknown in problem.unknowns:
        if not set(symbols.space) <= set(unknown.axes):
            raise error(unknown.span, f"`minimize` varies functions of all of space, and `{unknown.name}` is not one")
    energies = list(integrands(problem, functional))
    for energy in energies:
        for node in switches(symbols, energy.expr):
            if symbols.unknowns_in(node) and branches_meet(problem, node, energy.expr) is False:
                message = "the functional jumps at a value of the unknown, so its variation is not a function"
                raise error(span, message, "make the change gradual, with `tanh`")
    conditions = list(problem.of_kind("condition"))
    multipliers, constraints = _constraints(problem, conditions)
    inner = sp.Add(*(term.expr for term in energies + constraints if term.where == Region()))
    for index, unknown in enumerate(problem.unknowns):
        if not multipliers and not has_minimum(samples, inner, index):
            raise error(span, f"this has no minimum: it is not convex in the highest derivatives of `{unknown.name}`")
    rest = replace(problem, terms=tuple(term for term in problem.terms if term != functional))
    derived = stationarity(rest, samples, energies + constraints)
    return replace(derived, unknowns=(*problem.unknowns, *multipliers))


def stationarity(problem: Problem, samples: Samples, parts: list[Term]) -> Problem:
    """Adds the `parts` of a functional or a weak form, and the equations and natural conditions that they give."""
    symbols = problem.symbols
    inner = [term for term in parts if term.where == Region()]
    form = _by_fields(problem, variation(samples, radial_density(problem) * sp.Add(*(term.expr for term in inner))))
    spans = {jet_of(symbols, each).unknown: term.span for term in inner for each in varied(symbols, term, term.expr)}
    tested = sorted({jet_of(symbols, test).unknown for test in form})
    equations = [Term("equation", _stationary(problem, form, index), spans[index]) for index in tested]
    outer = [term for term in parts if term.where != Region() and varied(symbols, term, term.expr)]
    for term in outer:
        if missing := {jet_of(symbols, test).unknown for test in _on_face(problem, samples, term).form} - {*tested}:
            name = problem.unknowns[min(missing)].name
            raise error(term.span, f"no integral over the domain gives `{name}` an equation")
        if is_at_point(symbols, term):
            check_point(samples, form, term)
    if not tested:
        return problem
    span, conditions = inner[0].span, [term for term in problem.of_kind("condition") if _binds(symbols, form, term)]
    walls = [term for term in outer if len(term.where.fixed) < 2 and not inner_points(problem, [term])]
    boundary = pieces(problem, conditions + walls)
    placed = {term for piece in boundary for term in piece.conditions}
    for term in (*walls, *(term for term in conditions if axis_across(symbols, term) in symbols.space)):
        if term not in placed:
            message = f"{setting(inner[0])[0]}, the unknown can be held only on the boundary"
            raise error(term.span, message, "an inner support is a stiff spring, such as the energy `1e9*w(0.5)^2`")
    natural = [term for piece in boundary for term in _natural(problem, samples, form, piece, inner[0])]
    if problem.shape is None and len(symbols.space) > 1:
        faces = [
            _on_face(problem, samples, term) for term in outer if all(end_of(symbols, *at) for at in term.where.fixed)
        ]
        natural += corner_conditions(samples, [Variation(form, Region(), span), *faces], conditions, span)
    given = {replace(term, natural=False) for term in natural}
    others = [term for term in problem.terms if term not in given]
    return replace(problem, terms=(*equations, *others, *dict.fromkeys(natural), *parts))


def _binds(symbols: Symbols, form: Form, term: Term) -> bool:
    """Whether a condition can restrict the variations. One at a moment cannot, nor one that only sets a level."""
    on_wall = term.where.boundary or any(end_of(symbols, *each) for each in term.where.fixed)
    stiff = any(reach(symbols, form, unknown, None) for unknown in symbols.unknowns_in(term.expr))
    return all(axis in symbols.space for axis, _ in term.where.fixed) and (stiff or on_wall)


def _constraints(problem: Problem, conditions: list[Term]) -> tuple[list[Unknown], list[Term]]:
    """A Lagrange multiplier for each integral condition, and what it adds to the functional."""
    symbols, terms = problem.symbols, []
    multipliers: list[Unknown] = []
    for term in conditions:
        integrals = [each for each, probe in symbols.probes_in(term.expr).items() if isinstance(probe, SpaceIntegral)]
        if integrals := [each for each in integrals if symbols.unknowns_in(each)]:
            name = "multiplier" + "_" * len(multipliers)
            while name in [each for each, _ in symbols.outputs]:
                name += "_"
            symbols.outputs.append((name, problem.axes("parameter")))
            multipliers.append(Unknown(name, problem.axes("parameter"), term.span, guess=S.One))
            parts = integrands(problem, Term("energy", term.expr / partial(term.expr, integrals[0]), term.span))
            terms += [replace(part, expr=symbols.jet(len(symbols.outputs) - 1) * part.expr) for part in parts]
    return multipliers, terms


def _by_fields(problem: Problem, form: Form) -> Form:
    return {test: part for test, part in form.items() if jet_of(problem.symbols, test).unknown < len(problem.unknowns)}


def _stationary(problem: Problem, form: Form, unknown: int) -> Expr:
    """Derivatives are taken as a file's own are, so that a coefficient that jumps gives a flux condition."""
    symbols, terms = problem.symbols, []
    for test, part in form.items():
        if (jet := jet_of(symbols, test)).unknown == unknown:
            for axis in (axis for axis, order in enumerate(jet.orders) for _ in range(order)):
                part = derivative(symbols, part, axis)
            terms.append((-1) ** sum(jet.orders) * part / radial_density(problem))
    return sp.Add(*terms)


def _natural(problem: Problem, samples: Samples, form: Form, piece: Piece, source: Term) -> Iterator[Term]:
    """One condition for each trace that the piece leaves free. The file may state it, but not contradict it."""
    symbols, span = problem.symbols, source.span
    extra = _boundary_variation(problem, samples, piece)
    piece = replace(piece, conditions=tuple(term for term in piece.conditions if term.kind == "condition"))
    work = free_work(samples, form, piece, span, extra)
    if piece.axis is None:
        work = _across_outline(symbols, work, piece)
    stated = [term for term in piece.conditions if is_natural(symbols, form, term, piece.axis)]
    missing = [flux for flux in work.values() if not samples.vanishes(under_conditions(samples, form, flux, piece))]
    if source.kind == "weak" and piece.axis is not None and len(piece.sides) == 1:
        missing = _without_repeats(
            samples, form, {trace: flux for trace, flux in work.items() if flux in missing}, piece
        )
    if len(work) - len(missing) < len(stated) and source.kind == "weak":
        message = "the weak form gives the flux here already, and gives it otherwise"
        raise error(stated[0].span, message, "leave this out, and add its term, as in `integral(g*v on x = 1)`")
    if len(work) - len(missing) < len(stated):
        message = "a minimum cannot be held to this, as it is of as high an order as the integrand"
        raise error(stated[0].span, message, "leave it out, and add its work to the functional, as in `- g*u(1)`")
    yield from (replace(term, natural=True) for term in stated)
    for flux in missing:
        if len(piece.sides) == 1:
            (side,) = piece.sides
            yield Term("condition", on_side(symbols, compact(samples, flux), side), span, side.where, natural=True)
        else:
            yield Term("condition", compact(samples, flux), span, natural=True)


def _without_repeats(samples: Samples, form: Form, work: Form, piece: Piece) -> list[Expr]:
    """A test function's slope on a face, as in Nitsche's method, gives a condition that the flux's then repeats."""
    symbols, (side,) = samples.symbols, piece.sides
    beyond = [
        flux
        for trace, flux in work.items()
        if space_order(symbols, trace) >= reach(symbols, form, jet_of(symbols, trace).unknown, piece.axis)
    ]
    given = (
        Term("condition", on_side(symbols, flux, side), samples.problem.unknowns[0].span, side.where) for flux in beyond
    )
    piece = replace(piece, conditions=(*piece.conditions, *given))
    return [
        flux
        for flux in work.values()
        if flux in beyond or not samples.vanishes(under_conditions(samples, form, flux, piece))
    ]


def _across_outline(symbols: Symbols, work: Form, piece: Piece) -> Form:
    """Joins the components of a free slope into the one across the outline."""
    joined: Form = {}
    for trace, flux in work.items():
        jet = jet_of(symbols, trace)
        weight = piece.sides[0].normal[jet.orders.index(1)] if any(jet.orders) else S.One
        joined[symbols.jet(jet.unknown)] = joined.get(symbols.jet(jet.unknown), S.Zero) + weight * flux
    return joined


def _on_face(problem: Problem, samples: Samples, term: Term) -> Variation:
    form = variation(samples, radial_density(problem) * term.expr)
    return Variation(_by_fields(problem, form), term.where, term.span)


def _boundary_variation(problem: Problem, samples: Samples, piece: Piece) -> Form:
    symbols = problem.symbols
    extra: Form = {}
    for term in (term for term in piece.conditions if term.kind != "condition"):
        density = pinned(symbols, replace(term, expr=radial_density(problem) * term.expr))
        for test, part in _by_fields(problem, variation(samples, density)).items():
            if piece.axis is not None:
                trace = traces_in(symbols, test, piece.axis)[test]
                along = stepped(jet_of(symbols, test).orders, piece.axis, -trace.order)
                test, part = trace.symbol(symbols), (-1) ** sum(along) * differentiated(symbols, part, along)
            elif space_order(symbols, test):
                within, what = setting(term)
                raise error(term.span, f"{within}, an integral over an outline can hold no derivative of {what}")
            extra[test] = extra.get(test, S.Zero) + part
    return extra
