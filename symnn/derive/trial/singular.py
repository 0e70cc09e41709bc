"""What a trial function needs where the solution is not smooth: at point terms, and at the corners of an outline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp
from sympy import S

from symnn.derive.algebra.identities import Samples
from symnn.derive.singularities.breaks import with_planes
from symnn.derive.singularities.walls import with_inner_values
from symnn.derive.trial.construction import as_shape
from symnn.derive.trial.kinks import with_kinks
from symnn.derive.trial.plate_loads import CENTRE, SPREAD, with_plate_loads
from symnn.derive.variational.point_terms import inner_points
from symnn.diagnostics import InputError, error
from symnn.model.core.calculus import move
from symnn.model.core.probes import Extreme
from symnn.model.core.problem import Problem, Term
from symnn.model.core.trees import postorder
from symnn.program import Settings

AT_POINT = 1e-9  # a scaled distance this small is zero
MOST_CORNERS = 12  # for the quadrature to be cut at each


def with_singularities(problem: Problem, stated: Problem, built_in: Sequence[Term], named: bool) -> Problem:
    """A `named` network's residual then says little of its error, so it gets the problem as tiles would solve it."""
    symbols, before, settings = problem.symbols, problem, problem.settings
    if len(symbols.space) == 2:
        problem = with_plate_loads(problem, stated)
        if not named and (held := loaded_unknowns(problem) & before.trials.keys()):
            # The factor would leave a residual at the load, and tiles that gather there lose a part of its force.
            message = "on the default network, a point load on a plate needs the trial function for itself"
            place = problem.unknowns[min(held)].trial_span or problem.spans.get("boundary")
            raise error(place, message, "leave this out")
    elif named and inner_points(stated, stated.terms) and not (stated.trials or settings.boundary == "penalty"):
        problem = with_kinks(problem, stated)
    if not before.trials and problem.trials:
        problem = replace(problem, settings=replace(settings, boundary="penalty"))
    if named:
        problem = _with_corners(problem, built_in)
    if (problem.unknowns, problem.terms) == (before.unknowns, before.terms):
        return problem
    _check_reports(problem)
    if not named:
        return problem
    plain = replace(stated, unknowns=tuple(replace(each, trial=None) for each in stated.unknowns))
    plain = with_plate_loads(plain, stated) if len(symbols.space) == 2 else plain
    reference = replace(plain, terms=plain.of_kind("equation", "condition", "flux"), settings=Settings())
    return replace(problem, reference=with_inner_values(reference))


def _with_corners(problem: Problem, built_in: Sequence[Term]) -> Problem:
    """Weighs the residuals, and ends the panels of the quadrature at each corner that turns inwards."""
    terms = [term for term in built_in if problem.symbols.is_wall(term.where)]
    if len(problem.symbols.space) not in (2, 3) or not any(
        each.where.boundary or each.where.test is not None for each in terms
    ):
        return problem
    from symnn.derive.trial.corner_weights import corner_weight, inward_corners  # a box does without numpy
    from symnn.derive.trial.distances import arguments
    from symnn.derive.trial.patches import Patchwork

    try:
        shaped, terms = (problem, terms) if problem.shape else as_shape(problem, terms)
        outline = Patchwork(shaped, Samples(shaped), [term for term in terms if term.where.boundary])
        weight = corner_weight(outline)
    except InputError:  # an author's own trial function may hold an outline that has no patches
        return problem
    problem.symbols.geometric |= arguments(weight) - arguments(*(term.expr for term in problem.terms))
    planes = {axis: places for axis, places in inward_corners(outline).items() if len(places) <= MOST_CORNERS}
    weighted = (replace(term, expr=weight * term.expr) if term.kind == "equation" else term for term in problem.terms)
    return replace(problem, terms=tuple(weighted), coordinates=with_planes(problem.coordinates, planes))


def loaded_unknowns(problem: Problem) -> set[int]:
    """Those whose trial functions hold the deflection under a point load."""
    return {index for index, trial in problem.trials.items() if CENTRE in postorder(trial)}


def _check_reports(problem: Problem) -> None:
    """A trial function is kept finite at its singular points, so its derivatives there would have no meaning."""
    symbols, loaded = problem.symbols, loaded_unknowns(problem)
    for report in problem.reports:
        extremes = [
            each.expr for each in symbols.probes_in(report.expr, nested=True).values() if isinstance(each, Extreme)
        ]
        for symbol, jet in symbols.jets_in(sp.Tuple(*extremes)).items():
            if sum(jet.orders) > 1 and not jet.at and jet.unknown in loaded:
                raise error(report.span, f"`{symbol}` is not finite under a point load, so it has no extreme", SPREAD)
        for symbol, jet in symbols.jets_in(move(symbols, report.expr, symbols.by_coordinate(report.fixed))).items():
            point = {symbols.coordinates[axis]: place for axis, place in jet.at if isinstance(place, float)}
            for node in postorder(problem.trials.get(jet.unknown, S.Zero)):
                at_load = jet.unknown in loaded and node.func is sp.log and sum(jet.orders) > 1
                if not (at_load or (node.is_Pow and node.exp.is_negative and any(jet.orders))):
                    continue
                variables = symbols.variables(node.args[0])
                if variables and variables <= point.keys() and abs(symbols.value(node.args[0], point)) < AT_POINT:
                    if at_load:
                        raise error(report.span, f"`{symbol}` is not finite under a point load", "take it beside it")
                    message = f"the trial function has no derivative at a corner, where this takes `{symbol}`"
                    raise error(report.span, message, "use `train boundary = penalty`")
