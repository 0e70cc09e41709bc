"""Derives `lift + factor*N` from a problem's conditions, and says why where there is none."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import shown
from symnn.derive.algebra.substitution import by_jet
from symnn.derive.trial.box import corrections, factor, given_outright
from symnn.derive.trial.check import meets
from symnn.derive.trial.traces import Solved, Trace, axis_across, given_value, solve_traces
from symnn.diagnostics import error
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import postorder, solved_for, substitute
from symnn.program import Caputo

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
    """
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
    trials = _built(problem, samples, outline, axes)
    if local and axes.keys() - set(symbols.space):  # marching needs the initial values, which had only to agree
        trials = _built(problem, samples, outline, {axis: axes[axis] for axis in axes if axis in symbols.space})
    _check_usable(problem, samples, trials, terms)
    return trials


def with_network(symbols: Symbols, trials: Mapping[int, Expr], value: Expr) -> dict[int, Expr]:
    """The trial functions with every jet of the network set to one number. Zero leaves the lifts."""
    return {index: substitute(trial, dict.fromkeys(symbols.jets_in(trial), value)) for index, trial in trials.items()}


def _built(
    problem: Problem, samples: Samples, outline: list[Term], axes: Mapping[int, dict[Trace, Solved]]
) -> dict[int, Expr]:
    trials = _start(problem, samples, outline, axes)
    if unmet := [term for term in outline if not meets(problem, samples, trials, term)]:
        raise error(unmet[0].span, "on a shape only a value, or a value with zero slope, can be built in")
    done = [*outline]
    for solved in axes.values():
        added = {trace: each for trace, each in corrections(samples, trials, solved).items() if each != 0}
        before, trials = trials, _with(problem.symbols, trials, added)
        if sum(1 for _ in postorder(*trials.values())) > MOST_PARTS:
            raise error(next(iter(solved.values())).term.span, "a trial function across so many faces is too long")
        for term in done if added else ():
            if not meets(problem, samples, trials, term):
                alone = ((trace, _with(problem.symbols, before, {trace: each})) for trace, each in added.items())
                culprit = next((trace for trace, each in alone if not meets(problem, samples, each, term)), [*added][0])
                in_data = not meets(problem, samples, with_network(problem.symbols, trials, S.Zero), term)
                raise _clash(problem, term, culprit, solved[culprit].term, in_data)
        done += [answer.term for answer in solved.values()]
    return trials


def _start(
    problem: Problem, samples: Samples, outline: list[Term], axes: Mapping[int, dict[Trace, Solved]]
) -> dict[int, Expr]:
    """Each network times its factor, plus the lift from the outline."""
    symbols = problem.symbols
    shape = None
    if outline:
        from symnn.derive.trial.shape import Outline  # numpy is slow to import, and a box does without it

        shape = Outline(problem, samples, outline)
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


def _check_usable(problem: Problem, samples: Samples, trials: Mapping[int, Expr], terms: list[Term]) -> None:
    symbols = problem.symbols
    for unknown, trial in trials.items():
        own = [term for term in terms if unknown in symbols.unknowns_in(term.expr)]
        if (part := samples.rough_part(trial)) is not None:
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
