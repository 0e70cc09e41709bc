"""Chooses how a problem is trained, and derives what that needs: the compiler's two calls into this family.

Each derivation is imported when it is wanted, since most files need none and start-up time counts.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.substitution import Trials, applied
from symnn.derive.methods.table import check_combination, is_nodal, is_tiled, wants_trial, with_boundary, with_defaults
from symnn.diagnostics import Diagnostic
from symnn.model.core.calculus import is_linear
from symnn.model.core.problem import Problem, Term


@dataclass(frozen=True)
class Choice:
    """What `explain` needs to retrace the derivation."""

    stated: Problem  # before anything was built in or left out
    written: tuple[Term, ...]
    built_in: tuple[Term, ...] = ()
    obstacle: Diagnostic | None = None  # why the default fell back on a penalty


def with_equations(problem: Problem) -> Problem:
    """Gives a `minimize` problem, or a weak form, its equations and natural conditions."""
    if problem.of_kind("weak"):
        from symnn.derive.variational.strong_form import strong_form

        return strong_form(problem)
    if not problem.of_kind("energy"):
        return problem
    from symnn.derive.variational.euler_lagrange import euler_lagrange

    return euler_lagrange(problem)


def choose_method(problem: Problem, written: Sequence[Term]) -> Problem:
    """Fills in the settings, the trial functions and the terms of the loss. `written` are the unresolved equations."""
    stated = problem = with_defaults(problem)
    samples, loss, choice = Samples(problem), problem.settings.loss, Choice(problem, tuple(written))
    problem = replace(problem, terms=tuple(term for term in problem.terms if term.kind != "weak"))
    formulation = None
    if loss in ("ritz", "galerkin"):
        from symnn.derive.variational.formulations import formulate

        formulation = formulate(stated, samples, written, loss)
        terms = [replace(term, natural=term in formulation.natural) for term in problem.terms if term.kind != "energy"]
        problem = replace(problem, terms=tuple(terms))
    if wants_trial(problem):
        from symnn.derive.methods.boundary import build_in

        problem, built_in, obstacle = build_in(problem, samples)
        choice = replace(choice, built_in=built_in, obstacle=obstacle)
    if choice.built_in or stated.of_kind("energy", "weak"):
        from symnn.derive.trial.singular import with_singularities

        named = not (is_tiled(problem) or is_nodal(problem))
        problem = with_singularities(problem, stated, choice.built_in, named)
    trials = problem.trials
    terms = [*problem.terms, *(formulation.terms(problem.symbols, trials) if formulation else ())]
    terms = [replace(term, hessian=_needs_hessian(problem, trials, term)) for term in terms]
    problem = replace(with_boundary(problem), terms=tuple(terms), variational=choice)
    check_combination(problem)
    return problem


def _needs_hessian(problem: Problem, trials: Trials, term: Term) -> bool:
    if term.kind == "energy":
        return True
    newton = problem.settings.optimizer == "newton" and not is_tiled(problem)
    return newton and not is_linear(problem.symbols, applied(problem.symbols, trials, term.expr))
