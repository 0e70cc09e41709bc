"""Derives `lift + factor*N` from a problem's conditions, and says why where there is none."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import shown
from symnn.derive.algebra.substitution import by_jet
from symnn.derive.checks.sides import is_local
from symnn.derive.trial.box import corrections, factor, given_outright
from symnn.derive.trial.check import meets
from symnn.derive.trial.traces import Solved, Trace, axis_across, given_value, solve_traces
from symnn.diagnostics import InputError, error
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import postorder, solved_for, substitute
from symnn.model.regions.point_sets import on_plane, space_shape
from symnn.program import Caputo

if TYPE_CHECKING:
    from symnn.derive.trial.patches import Outline, Patchwork

PATCHED_AXES = 3  # a Coons patch has 3^axes terms, so beyond this the data's own formula is tried as the lift
MOST_PARTS = 4000


def on_boundary(symbols: Symbols, term: Term) -> bool:
    """Whether a trial function is expected to meet a condition. Integrals and single points of a plane are not."""
    return term.where.boundary or axis_across(symbols, term) is not None


def periodic_conditions(problem: Problem, unknown: int) -> Iterator[Term]:
    symbols, output = problem.symbols, problem.unknowns[unknown]
    for axis in output.axes:
        for order in range(output.orders[axis] if problem.coordinates[axis].periodic else 0):
            low, high = (Trace(unknown, axis, symbols.number(end), order) for end in symbols.bounds[axis])
            yield Term("condition", high.symbol(symbols) - low.symbol(symbols), output.span)


def is_periodicity(problem: Problem, term: Term) -> bool:
    """Such a condition has no line of its own, and points at its unknown."""
    return any(term.span == unknown.span for unknown in problem.unknowns)


def quoted(problem: Problem, term: Term) -> str:
    return "periodicity" if is_periodicity(problem, term) else f"`{term.span.brief}` on line {term.span.line}"


def derive_trials(problem: Problem, samples: Samples, terms: list[Term], local: bool) -> dict[int, Expr]:
    """A trial function for each unknown that the conditions fix. All of them must be met.

    With `local`, only those conditions are built in that need no more than a factor, which leaves the network unique.
    One that is not smooth at the corners, or that differentiates the network, is derived only if the file asks.
    """
    partly = not local and any(term.where.test is not None and problem.symbols.is_wall(term.where) for term in terms)
    if problem.settings.boundary != "exact" or len(problem.symbols.space) < 2 or not (problem.shape or partly):
        return _derive(problem, samples, terms, local, patched=False)
    if problem.shape and (local or not _is_many_sided(samples)):
        with suppress(InputError):
            return _derive(problem, samples, terms, local, patched=False)
    if problem.shape is None:
        problem, terms = as_shape(problem, terms)
        samples = Samples(problem)
    from symnn.derive.trial.distances import arguments

    trials = _derive(problem, samples, terms, local, patched=True)
    problem.symbols.geometric |= arguments(*trials.values()) - arguments(*(term.expr for term in problem.terms))
    return trials


def _is_many_sided(samples: Samples) -> bool:
    from symnn.derive.trial.patches import MOST_FACTORS, OBTUSE

    shape = samples.shape
    return shape.dim <= 3 and (len(shape.surfaces) > MOST_FACTORS or bool((shape.corners().angles > OBTUSE).any()))


def as_shape(problem: Problem, terms: list[Term]) -> tuple[Problem, list[Term]]:
    """A box as a shape, with the conditions on its faces as ones on parts of the outline."""
    symbols, moved = problem.symbols, []
    for term in terms:
        if (axis := axis_across(symbols, term)) in symbols.space:
            if not is_local(problem, term) or not term.where.fixed:
                raise error(term.span, "this joins two places, and another condition holds on only part of a face")
            plane = on_plane(symbols, problem.coordinates[axis], axis, term.where.fixed[0][1])
            test = plane if term.where.test is None else sp.And(plane, term.where.test)
            term = replace(term, where=Region(boundary=True, test=test))
        moved.append(term)
    return replace(problem, shape=space_shape(problem.coordinates, None)), moved


def _derive(problem: Problem, samples: Samples, terms: list[Term], local: bool, patched: bool) -> dict[int, Expr]:
    symbols = problem.symbols
    outline = [term for term in terms if term.where.boundary and (not local or given_value(samples, term))]
    faces = [term for term in terms if not term.where.boundary]
    for term in faces:
        if term.where.test is not None and not local:
            raise error(term.span, "this holds on only part of a face")
    across = {term: axis_across(symbols, term) for term in faces if term.where.test is None}
    axes: dict[int, dict[Trace, Solved]] = {}
    for axis in sorted({axis for axis in across.values() if axis is not None}):
        solved, unsolved = solve_traces(samples, [term for term in across if across[term] == axis], axis)
        if unsolved and not local:
            raise error(unsolved[0].span, "this cannot be solved for a value or a normal derivative")
        axes[axis] = given_outright(symbols, solved) if local else solved
    trials = _built(problem, samples, outline, axes, patched)
    if local and axes.keys() - set(symbols.space):  # marching needs the initial values, which had only to agree
        trials = _built(
            problem, samples, outline, {axis: axes[axis] for axis in axes if axis in symbols.space}, patched
        )
    _check_usable(problem, samples, trials, terms, patched)
    return trials


def with_network(symbols: Symbols, trials: Mapping[int, Expr], value: Expr) -> dict[int, Expr]:
    """The trial functions with every jet of the network set to one number. Zero leaves the lifts."""
    return {index: substitute(trial, dict.fromkeys(symbols.jets_in(trial), value)) for index, trial in trials.items()}


def _built(
    problem: Problem,
    samples: Samples,
    outline: list[Term],
    axes: Mapping[int, dict[Trace, Solved]],
    patched: bool = False,
) -> dict[int, Expr]:
    shape = None
    if outline:  # numpy is slow to import, and a box does without it
        from symnn.derive.trial.patches import Outline, Patchwork

        shape = (Patchwork if patched else Outline)(problem, samples, outline)
    trials = _start(problem, shape, axes)
    if unmet := [term for term in outline if not meets(problem, samples, trials, term)]:
        if not isinstance(shape, Patchwork):
            raise error(unmet[0].span, "on a shape only a value, or a value with zero slope, is built in unasked")
        trials = _with_fluxes(problem, shape, trials, outline, unmet)
    done, longest = [*outline], MOST_PARTS + patched * 4 * sum(1 for _ in postorder(*trials.values()))
    for solved in axes.values():
        added = {trace: each for trace, each in corrections(samples, trials, solved).items() if each != 0}
        before, trials = trials, _with(problem.symbols, trials, added)
        if sum(1 for _ in postorder(*trials.values())) > longest:
            raise error(next(iter(solved.values())).term.span, "a trial function across so many faces is too long")
        for term in done if added else ():
            if not meets(problem, samples, trials, term):
                alone = ((trace, _with(problem.symbols, before, {trace: each})) for trace, each in added.items())
                culprit = next((trace for trace, each in alone if not meets(problem, samples, each, term)), [*added][0])
                in_data = not meets(problem, samples, with_network(problem.symbols, trials, S.Zero), term)
                raise _clash(problem, term, culprit, solved[culprit].term, in_data)
        done += [answer.term for answer in solved.values()]
    return trials


def _with_fluxes(
    problem: Problem, shape: Patchwork, trials: dict[int, Expr], outline: list[Term], unmet: list[Term]
) -> dict[int, Expr]:
    from symnn.derive.trial.fluxes import with_fluxes

    if values := [term for term in unmet if given_value(shape.samples, term)]:
        raise error(values[0].span, "this holds on only part of an edge that ends at an inward corner")
    for square in (True, False):
        found = with_fluxes(shape, trials, unmet, square)
        if not (missed := [term for term in outline if not meets(problem, shape.samples, found, term)]):
            return found
    raise error(missed[0].span, "this cannot be built in together with the conditions beside it")


def _start(problem: Problem, shape: Outline | None, axes: Mapping[int, dict[Trace, Solved]]) -> dict[int, Expr]:
    """Each network times its factor, plus the lift from the outline."""
    symbols = problem.symbols
    outright = {trace: each for solved in axes.values() for trace, each in given_outright(symbols, solved).items()}
    fixed = {trace.unknown for solved in axes.values() for trace in solved}
    trials = {}
    for unknown in range(len(problem.unknowns)):
        from_shape = shape.lift_and_factor(unknown) if shape else None
        if from_shape is None and unknown not in fixed:
            continue
        own = {trace: answer for trace, answer in outright.items() if trace.unknown == unknown}
        lift, product = from_shape or (_formula(symbols, unknown, own), S.One)
        trials[unknown] = lift + product * factor(symbols, own) * symbols.network_jet(unknown)
    return trials


def _formula(symbols: Symbols, unknown: int, given: Mapping[Trace, Solved]) -> Expr:
    """The one formula that gives all the values, if it is a constant or the faces are many. Otherwise zero."""
    value, exprs = symbols.jet(unknown), [*{answer.term.expr for answer in given.values()}]
    if len(exprs) != 1 or [*symbols.probes_in(exprs[0])] != [value]:
        return S.Zero
    formula = solved_for(exprs[0], value)
    return formula if symbols.is_constant(formula) or len({trace.axis for trace in given}) > PATCHED_AXES else S.Zero


def _with(symbols: Symbols, trials: Mapping[int, Expr], added: Mapping[Trace, Expr]) -> dict[int, Expr]:
    return {
        unknown: by_jet(symbols, sum((each for trace, each in added.items() if trace.unknown == unknown), trial))
        for unknown, trial in trials.items()
    }


def _clash(problem: Problem, first: Term, trace: Trace, second: Term, in_data: bool) -> Exception:
    if is_periodicity(problem, second):
        first, second = second, first
    other = "itself" if first.span == second.span else quoted(problem, first)
    message = f"this {'disagrees' if in_data else 'cannot be built in together'} with {other}"
    if not is_periodicity(problem, first):
        message += f" at a corner where {problem.coordinates[trace.axis].name} = {trace.place:g}"
    return error(second.span, message)


def _check_usable(
    problem: Problem, samples: Samples, trials: Mapping[int, Expr], terms: list[Term], patched: bool
) -> None:
    """Distances from patches are singular by design, so beside them only the data are looked at."""
    symbols = problem.symbols
    for unknown, trial in trials.items():
        own = [term for term in terms if unknown in symbols.unknowns_in(term.expr)]
        if (part := samples.rough_part(sp.Tuple(*(term.expr for term in own)) if patched else trial)) is not None:
            term = next((term for term in own if samples.rough_part(term.expr) is not None), own[0])
            message = f"`{shown(part)}` is not smooth throughout the domain, and a lift would carry that inside"
            raise error(term.span, message)
        check_whole_orders(problem, unknown)


def check_whole_orders(problem: Problem, unknown: int) -> None:
    uses = [(each.expr, each.span) for each in problem.terms] + [(each.expr, each.span) for each in problem.reports]
    for expr, span in uses + [(each.expr, each.span) for each in problem.data]:
        probes = problem.symbols.probes_in(expr, nested=True).values()
        if any(isinstance(probe, Caputo) and probe.unknown == unknown for probe in probes):
            raise error(span, "a fractional derivative has no product rule to take it through the factor")
