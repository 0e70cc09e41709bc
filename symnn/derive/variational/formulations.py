"""The weak form and the Ritz energy of a problem, with their boundary terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.antiderivative import antiderivative
from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import collected, shown, terms_of
from symnn.derive.algebra.substitution import Trials, applied
from symnn.derive.variational.energy import Unsymmetric, has_minimum, potential, variation
from symnn.derive.variational.integrating_factor import balance, sign_of, symmetrising_weight
from symnn.derive.variational.null_lagrangians import null_lagrangian, plus
from symnn.derive.variational.pieces import pieces
from symnn.derive.variational.point_terms import inner_points
from symnn.derive.variational.weak import Form, by_parts, jet_of, paired, radial_density
from symnn.derive.variational.weak_boundary import boundary_work, by_side
from symnn.diagnostics import InputError, Span, error
from symnn.model.core.calculus import free_axes, pin, resolve
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import partial
from symnn.program import Jet

WIDEST_WEIGHT = 1e12  # past this ratio, float64 loses the part of the domain where the weight is small


@dataclass(frozen=True)
class Formulation:
    """Integrands per unit of volume or area, the radial measure being left to the quadrature."""

    weights: dict[int, Expr]  # what each unknown's equation was multiplied by
    forms: tuple[tuple[Form, Region, Span], ...]
    natural: tuple[Term, ...]
    energies: tuple[Term, ...] = ()

    def terms(self, symbols: Symbols, trials: Trials) -> Iterator[Term]:
        """The energies, if any. A test function varies the trial function, so it goes by the network's jets."""
        yield from self.energies
        for form, where, span in () if self.energies else self.forms:
            tests = {test: applied(symbols, trials, test) for test in form}
            for symbol, jet in symbols.jets_in(sp.Tuple(*tests.values())).items():
                expr = sp.Add(*(form[test] * partial(value, symbol) for test, value in tests.items()))
                yield Term("weak", expr, span, where, jet)


def formulate(problem: Problem, samples: Samples, written: Sequence[Term], loss: str) -> Formulation:
    """The energy for `ritz`, or the weak form for `galerkin`."""
    if loss == "ritz" and (energies := problem.of_kind("energy")):
        if len(written) < len(problem.unknowns):
            hint = "use `train loss = residual`, which finds its multiplier"
            raise error(problem.unknowns[-1].span, "the Ritz loss cannot hold a constraint on an integral", hint)
        return Formulation({}, (), tuple(term for term in problem.terms if term.natural), energies)
    name, derive = ("an energy", ritz_formulation) if loss == "ritz" else ("a weak form", weak_formulation)
    try:
        return derive(problem, samples, list(written))
    except InputError as caught:
        (cause,) = caught.diagnostics
        message = f"`loss = {loss}` needs {name}, but {cause.message}"
        raise error(cause.span, message, cause.hint or "use `train loss = residual`") from None


def weak_formulation(problem: Problem, samples: Samples, written: list[Term]) -> Formulation:
    equations, radial = _equations(problem, written), radial_density(problem)
    signs = {
        unknown: sign_of(samples, resolve(problem.symbols, term.expr), unknown) for unknown, term in equations.items()
    }
    weights = {unknown: sign * radial for unknown, sign in signs.items()}
    given = [(variation(samples, term.expr), term.where, term.span) for term in problem.of_kind("weak", "energy")]
    if {jet_of(problem.symbols, test).unknown for form, _, _ in given for test in form} == signs.keys():
        signed = tuple((_scaled(problem.symbols, form, signs), where, span) for form, where, span in given if form)
        return Formulation(dict(signs), signed, tuple(term for term in problem.terms if term.natural))
    return _with_boundary(problem, samples, equations, weights, _form(samples, equations, weights))[0]


def _scaled(symbols: Symbols, form: Form, weights: Mapping[int, Expr]) -> Form:
    return {test: weights[jet_of(symbols, test).unknown] * part for test, part in form.items()}


def ritz_formulation(problem: Problem, samples: Samples, written: list[Term]) -> Formulation:
    symbols, equations = problem.symbols, _equations(problem, written)
    residuals = {unknown: resolve(symbols, term.expr) for unknown, term in equations.items()}
    for unknown, residual in residuals.items():
        if unknown not in symbols.unknowns_in(residual):
            name = problem.unknowns[unknown].name
            raise error(equations[unknown].span, f"`{name}` is the multiplier of this constraint, which makes a saddle")
        for symbol, jet in symbols.jets_in(residual).items():
            if any(order and axis not in symbols.space for axis, order in enumerate(jet.orders)):
                raise error(equations[unknown].span, f"`{symbol}` makes this an evolution, which minimises nothing")
    weights = _weights(problem, samples, equations, residuals)
    spans = {unknown: term.span for unknown, term in equations.items()}
    try:
        density = potential(samples, _form(samples, equations, weights), spans)
    except Unsymmetric:
        expanded = {unknown: replace(term, expr=residuals[unknown]) for unknown, term in equations.items()}
        density = _potential_or_blame(samples, _form(samples, expanded, weights), spans, weights)
    for unknown, span in spans.items():
        if not has_minimum(samples, density, unknown):
            raise error(span, f"the energy has a saddle and no minimum in `{problem.unknowns[unknown].name}`")
    weak, null = _with_boundary(problem, samples, equations, weights, variation(samples, density))
    inner = Term("energy", collected(samples, (density + null) / radial_density(problem)), weak.forms[0][2])
    outer = [
        Term("energy", _boundary_potential(samples, form, span), span, where) for form, where, span in weak.forms[1:]
    ]
    return replace(weak, energies=(inner, *outer))


def _equations(problem: Problem, written: list[Term]) -> dict[int, Term]:
    symbols = problem.symbols
    for unknown in problem.unknowns:
        if set(unknown.axes) != set(range(len(problem.coordinates))):
            raise error(unknown.span, f"`{unknown.name}` does not depend on every coordinate")
    if len(written) != len(problem.unknowns) or problem.data:
        message = "the equations alone do not fix the solution"
        raise error((problem.data or written or problem.unknowns)[0].span, message)
    for term in written:
        for symbol, probe in symbols.probes_in(resolve(symbols, term.expr)).items():
            if symbols.unknowns_in(symbol) and (not isinstance(probe, Jet) or probe.at):
                raise error(term.span, "this takes the unknown at other places than its own")
    if len(symbols.tests) == len(written) or problem.of_kind("energy"):  # each was derived for one, in their order
        return dict(enumerate(written))
    return paired(problem, written)


def _form(samples: Samples, equations: dict[int, Term], weights: dict[int, Expr]) -> Form:
    forms = (by_parts(samples, unknown, weights[unknown] * term.expr, term) for unknown, term in equations.items())
    return {test: part for form in forms for test, part in form.items()}


def _weights(
    problem: Problem, samples: Samples, equations: dict[int, Term], residuals: dict[int, Expr]
) -> dict[int, Expr]:
    symbols, weights = problem.symbols, {}
    for unknown, residual in residuals.items():
        found = symmetrising_weight(samples, radial_density(problem) * residual, unknown)
        weight = S.One if found is None else found
        periodic = [axis for axis in free_axes(symbols, weight) if problem.coordinates[axis].periodic]
        for axis in periodic:
            low, high = (pin(symbols, weight, axis, end) for end in symbols.bounds[axis])
            weight = weight if samples.vanishes(high - low) else S.One
        sizes = sorted(samples.values(weight, count=96))
        if not 0 < sizes[-1] < WIDEST_WEIGHT * sizes[0]:
            message = f"only the weight `{shown(weight)}` makes this symmetric, and it varies too widely for float64"
            raise error(equations[unknown].span, message)
        weights[unknown] = sign_of(samples, residual, unknown) * weight * radial_density(problem)
    scales = balance(samples, {unknown: weights[unknown] * residual for unknown, residual in residuals.items()})
    return {unknown: scales[unknown] * weight for unknown, weight in weights.items()}


def _potential_or_blame(samples: Samples, form: Form, spans: dict[int, Span], weights: dict[int, Expr]) -> Expr:
    try:
        return potential(samples, form, spans)
    except Unsymmetric as fault:
        terms = terms_of(samples, fault.part / weights[fault.unknown])
        subject = f"the term `{shown(terms[0])}` is" if len(terms) == 1 else f"the terms `{shown(sp.Add(*terms))}` are"
        raise error(spans[fault.unknown], f"{subject} not symmetric, and no weight was found to mend that") from None


def _with_boundary(
    problem: Problem, samples: Samples, equations: dict[int, Term], weights: dict[int, Expr], form: Form
) -> tuple[Formulation, Expr]:
    """Also the null Lagrangian whose variation had to be added to the form."""
    symbols, radial = problem.symbols, radial_density(problem)
    span = next(iter(equations.values())).span
    boundary = pieces(problem, list(problem.of_kind("condition")))
    null = null_lagrangian(samples, form, boundary, span)
    form = plus(form, variation(samples, null))
    forms = [({test: collected(samples, part / radial) for test, part in form.items()}, Region(), span)]
    natural: list[Term] = []
    for piece in boundary:
        work = boundary_work(samples, form, piece, span)
        natural += work.natural
        source = (*work.natural, *piece.conditions, *equations.values())[0].span
        for side, parts in by_side(symbols, work, source):
            here = radial
            for axis, end in side.where.fixed:
                here = pin(symbols, here, axis, end)
            forms.append(({test: collected(samples, part / here) for test, part in parts.items()}, side.where, source))
    plain = {unknown: weight / radial for unknown, weight in weights.items()}
    for term in inner_points(problem, problem.terms):
        forms.append((_scaled(symbols, variation(samples, term.expr), plain), term.where, term.span))
    return Formulation(plain, tuple(forms), tuple(dict.fromkeys(natural))), null


def _boundary_potential(samples: Samples, form: Form, span: Span) -> Expr:
    density = S.Zero
    for trace, part in form.items():
        if (more := antiderivative(samples, collected(samples, part - partial(density, trace)), trace)) is None:
            raise error(span, f"the term `{shown(part)}` has no potential in closed form")
        density += more
    for trace, part in variation(samples, density).items():
        if not samples.vanishes(part - form.get(trace, S.Zero)):
            raise error(span, f"the boundary term that this gives is not symmetric in `{trace}`")
    return collected(samples, density)
