"""Decides which conditions go into a trial function and which stay in the loss."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import shown
from symnn.derive.methods.table import derives_trial, is_nodal, is_tiled
from symnn.derive.trial.check import meets
from symnn.derive.trial.construction import (
    check_whole_orders,
    derive_trials,
    on_boundary,
    periodic_conditions,
    quoted,
    with_network,
)
from symnn.derive.trial.traces import axis_across
from symnn.diagnostics import Diagnostic, InputError, error
from symnn.model.core.problem import Problem, Term

MOST_PLACES = 2  # each other place at which a trial function takes the network costs one more pass through it
USE_PENALTY = "use `train boundary = penalty`"


def build_in(problem: Problem, samples: Samples) -> tuple[Problem, tuple[Term, ...], Diagnostic | None]:
    """The problem with its trial functions, the conditions that they meet, and why the default found none."""
    symbols, asked = problem.symbols, problem.settings.boundary
    own = problem.trials
    tiled = is_tiled(problem)
    periodic = [term for index in range(len(problem.unknowns)) for term in periodic_conditions(problem, index)]
    wanted = [term for term in problem.of_kind("condition") if on_boundary(symbols, term) and not term.natural]
    wanted += [] if tiled else periodic
    _check_own(problem, samples, own, wanted if asked != "penalty" else [])
    wanted = [term for term in wanted if not symbols.unknowns_in(term.expr) & own.keys()]
    trials, obstacle = own, None
    if wanted and derives_trial(problem):
        try:
            trials = own | _derived(problem, samples, wanted, periodic)
        except InputError as caught:
            (obstacle,) = caught.diagnostics
            if asked:
                raise error(obstacle.span, f"there is no trial function: {obstacle.message}", USE_PENALTY) from None
    terms = [*problem.terms, *(term for term in periodic if not tiled and symbols.unknowns_in(term.expr) & {*trials})]
    met = tuple(term for term in terms if trials and term.kind == "condition" and meets(problem, samples, trials, term))
    unknowns = tuple(replace(unknown, trial=trials.get(index)) for index, unknown in enumerate(problem.unknowns))
    return replace(problem, unknowns=unknowns, terms=tuple(term for term in terms if term not in met)), met, obstacle


def _derived(problem: Problem, samples: Samples, wanted: list[Term], periodic: list[Term]) -> dict[int, Expr]:
    symbols, tiled = problem.symbols, is_tiled(problem)
    trials = derive_trials(problem, samples, wanted, local=tiled)
    network = symbols.jets_in(sp.Tuple(*trials.values()))
    places = {jet.at for jet in network.values() if jet.at}
    if places and problem.settings.loss == "galerkin":
        raise error(wanted[-1].span, "`galerkin` needs conditions that each fix one place")
    if len(places) > MOST_PLACES and problem.settings.boundary is None:
        raise error(wanted[-1].span, f"it would take the network at {len(places)} other places")
    if tiled:
        _check_periodic(problem, samples, trials, periodic)
    return trials


def _check_periodic(problem: Problem, samples: Samples, trials: dict[int, Expr], periodic: list[Term]) -> None:
    """Tiles make the network periodic, so the lift and the factor have to be."""
    symbols = problem.symbols
    for value in (S.Zero, S.One):
        plain = with_network(symbols, trials, value)
        for term in periodic:
            if symbols.unknowns_in(term.expr) & plain.keys() and not meets(problem, samples, plain, term):
                name = problem.coordinates[axis_across(symbols, term) or 0].name
                raise error(term.span, f"the given values are not periodic in {name}")


def _check_own(problem: Problem, samples: Samples, own: dict[int, Expr], wanted: list[Term]) -> None:
    """An author's trial function must hold the network, be smooth, and meet the conditions on its unknown."""
    symbols = problem.symbols
    for index, trial in own.items():
        place = problem.unknowns[index].trial_span
        if index not in symbols.unknowns_in(trial):
            raise error(place, "this trial function does not hold the network, `N`")
        if is_nodal(problem):
            raise error(place, "`hat` meets its conditions at its nodes, and takes no trial function")
        if (part := samples.rough_part(trial, singular=False)) is not None:
            raise error(place, f"`{shown(part)}` jumps or kinks inside the domain, where the residual would not see it")
        check_whole_orders(problem, index)
    if own and is_tiled(problem):
        periodic = [term for index in own for term in periodic_conditions(problem, index)]
        _check_periodic(problem, samples, own, periodic)
    for term in wanted:
        unknowns = symbols.unknowns_in(term.expr)
        if unknowns and unknowns <= own.keys() and not meets(problem, samples, own, term):
            hint = f"mend it, leave it out to have one derived, or {USE_PENALTY} for what it misses"
            place = problem.unknowns[min(unknowns)].trial_span
            raise error(place, f"this trial function does not meet {quoted(problem, term)} for every network", hint)
