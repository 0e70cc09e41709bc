"""Chooses how a problem is trained, and derives what that needs: the compiler's two calls into this family."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from symnn.derive.euler_lagrange import euler_lagrange
from symnn.derive.formulations import Formulation, ritz_formulation, weak_formulation
from symnn.derive.identities import Samples
from symnn.derive.methods_boundary import build_in
from symnn.derive.methods_table import check_combination, is_tiled, with_defaults
from symnn.derive.substitution import Trials, applied, definitions
from symnn.derive.weak import jet_of
from symnn.diagnostics import Diagnostic, InputError, error
from symnn.model.calculus import is_linear
from symnn.model.problem import Problem, Term
from symnn.model.trees import partial

FORMS = {"ritz": ("energy", ritz_formulation), "galerkin": ("weak form", weak_formulation)}


@dataclass(frozen=True)
class Choice:
    """What `explain` needs to retrace the derivation."""

    stated: Problem  # before anything was built in or left out
    written: tuple[Term, ...]
    built_in: tuple[Term, ...]
    obstacle: Diagnostic | None  # why the default fell back on a penalty


def with_equations(problem: Problem) -> Problem:
    """Gives a `minimize` problem its equations and natural conditions."""
    return euler_lagrange(problem) if problem.of_kind("energy") else problem


def choose_method(problem: Problem, written: Sequence[Term]) -> Problem:
    """Fills in the settings, the trial functions and the terms of the loss. `written` are the unresolved equations."""
    stated = problem = with_defaults(problem)
    samples, loss = Samples(problem), problem.settings.loss
    formulation = formulate(problem, samples, written, loss) if loss in FORMS else None
    natural = formulation.natural if formulation else ()
    terms = [replace(term, natural=term in natural) for term in problem.terms if term.kind != "energy"]
    problem, built_in, obstacle = build_in(replace(problem, terms=tuple(terms)), samples)
    trials = {index: unknown.trial for index, unknown in enumerate(problem.unknowns)}
    if formulation:
        more = formulation.energies if loss == "ritz" else _weak_terms(problem, trials, formulation)
        problem = replace(problem, terms=(*problem.terms, *more))
    check_combination(problem)
    terms = [replace(term, hessian=_needs_hessian(problem, trials, term)) for term in problem.terms]
    return replace(problem, terms=tuple(terms), variational=Choice(stated, tuple(written), built_in, obstacle))


def formulate(problem: Problem, samples: Samples, written: Sequence[Term], loss: str) -> Formulation:
    """The energy for `ritz`, or the weak form for `galerkin`."""
    name, derive = FORMS[loss]
    if loss == "ritz" and (energies := problem.of_kind("energy")):
        if len(written) < len(problem.unknowns):
            hint = "use `train loss = residual`, which finds its multiplier"
            raise error(problem.unknowns[-1].span, "the Ritz loss cannot hold a constraint on an integral", hint)
        return Formulation({}, (), tuple(term for term in problem.terms if term.natural), energies)
    try:
        return derive(problem, samples, list(written))
    except InputError as caught:
        (cause,) = caught.diagnostics
        hint = cause.hint or "use `train loss = residual`"
        raise error(
            cause.span, f"`loss = {loss}` needs a{'n' * (loss == 'ritz')} {name}, but {cause.message}", hint
        ) from None


def _weak_terms(problem: Problem, trials: Trials, formulation: Formulation) -> Iterator[Term]:
    """A test function is a variation of the trial function, so each term goes against a jet of the network."""
    symbols = problem.symbols
    for form, where, span in formulation.forms:
        tests = {test: definitions(symbols, trials, test).get(test, test) for test in form}
        for jet in symbols.jets_in(sp.Tuple(*tests.values())):
            expr = sp.Add(*(form[test] * partial(value, jet) for test, value in tests.items()))
            yield Term("weak", expr, span, where, jet_of(symbols, jet))


def _needs_hessian(problem: Problem, trials: Trials, term: Term) -> bool:
    if term.kind == "energy":
        return True
    newton = problem.settings.optimizer == "newton" and not is_tiled(problem)
    return newton and not is_linear(problem.symbols, applied(problem.symbols, trials, term.expr))
