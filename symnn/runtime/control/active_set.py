"""Finds which inequalities hold with equality at the optimum, by solving with one such active set after another.

A violated requirement joins the set, and one whose multiplier is negative leaves it. If a set has no solution, the
nearest one that has not been tried is next.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from operator import mul
from typing import Any

from symnn.program import Jet, Kernel, LineIntegral, Multiplier, Probe, Program, Report, SpaceIntegral, Term
from symnn.runtime.control.continuation import Train, follow
from symnn.runtime.control.junctions import cut_at_junctions
from symnn.runtime.control.leaky_bounds import lead_in
from symnn.runtime.control.second_order import is_saddle
from symnn.runtime.goals import read_goals, read_numbers
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.points import Extent
from symnn.runtime.result import Goal, Network, Result, Session
from symnn.status import HALTED, SOLVED, Status

MOST_SETS = 32  # all those of five inequalities
NO_OPTIMUM = {
    Status.NO_SOLUTION: "No control is optimal: the conditions and requirements cannot all be met, or the objective "
    "has no best value.",
    Status.NOT_UNIQUE: "The optimum is not unique, or some condition asks for what no control can change.",
}
NOT_FOUND = (*NO_OPTIMUM, Status.NOT_CONVERGED, Status.NOT_FINITE, Status.STALLED)
JUMPS = "jumps between its bounds, so its error is the mean absolute one, which measures the shift of its jumps."


def solve_controlled(program: Program, session: Session, train: Train) -> Result:
    assert program.optimality is not None
    limits, start = [each for each in program.optimality.multipliers if not each.equal], session.start
    failures, active = dict[frozenset[Multiplier], Result](), frozenset(each for each in limits if each.needed)
    while len(failures) < min(MOST_SETS, 2 ** len(limits)):
        near = (active ^ {*each} for count in range(len(limits) + 1) for each in combinations(limits, count))
        tried = active = next(each for each in near if each not in failures)
        session.start = start
        idle = {each.unknown for each in limits if each not in active}
        result = _optimum(_with_idle(program, idle), session, train)
        result.networks = [_zeroed(network, idle) for network in result.networks]
        result.comparison = _zeroed(result.comparison, idle)
        if result.status in (*SOLVED, Status.ROUND_OFF):
            slacks, multipliers = _read(program, session, result)
            start = start if program.optimality.jumping else result.networks[0]
            wrong = {each: slacks[each] for each in limits if each not in active}
            wrong |= {each: replace(multipliers[each], value=-multipliers[each].value) for each in active}
            if not (wrong := {each: goal for each, goal in wrong.items() if not goal.value <= goal.uncertainty}):
                return _described(program, result, active, multipliers)
            active ^= {max(wrong, key=lambda each: (each not in active, wrong[each].value / (wrong[each].size or 1)))}
        elif result.status in HALTED or not limits:
            return result
        failures[tried] = result
    cause = "No optimum was found that meets every `require`, with any of them held as equalities."
    return replace(
        next(iter(failures.values())), status=Status.NOT_CONVERGED, message=f"{cause} They may be impossible to meet."
    )


def _with_idle(program: Program, idle: set[int]) -> Program:
    """Their multipliers count as zero. The outputs are held at 1 meanwhile, as a zero has no relative error."""
    terms = (
        Term("condition", Kernel(lambda *given: (given[-1] - 1, (1.0,)), (term.against,)), term.line)
        if term.against and term.against.unknown in idle
        else replace(term, kernel=_without(term.kernel, idle))
        for term in program.terms
    )
    return replace(program, terms=tuple(terms)) if idle else program


def _without(kernel: Kernel, idle: set[int]) -> Kernel:
    def inner(probe: Probe) -> Probe:
        if isinstance(probe, SpaceIntegral):
            return SpaceIntegral(tuple((_without(part, idle), where) for part, where in probe.parts))
        return replace(probe, integrand=_without(probe.integrand, idle)) if isinstance(probe, LineIntegral) else probe

    kept = [not (isinstance(probe, Jet) and probe.unknown in idle) for probe in kernel.probes]

    def call(*arguments: Any) -> tuple[Any, tuple[Any, ...]]:
        count = len(arguments) - len(kept)
        value, slopes = kernel.call(*arguments[:count], *map(mul, arguments[count:], kept))
        return value, tuple(map(mul, slopes, kept))

    return replace(kernel, call=kernel.call if all(kept) else call, probes=tuple(map(inner, kernel.probes)))


def _zeroed(network: Network | None, idle: set[int]) -> Any:
    if not (idle and isinstance(network, TiledNetwork)):
        return network
    weights = network.weights.detach().clone()
    for unknown in idle:
        weights[:, network.space.columns[unknown]] = 0
    return TiledNetwork(network.space, weights)


def _optimum(program: Program, session: Session, train: Train) -> Result:
    """Solves at once if it can, and else by continuation."""
    assert program.optimality is not None
    if program.optimality.jumping:
        result, solved = follow(program, session, train)
        notes = [f"{program.unknowns[index].name} {JUMPS}" for index in program.optimality.jumping]
        return _checked(solved, session, replace(result, notes=notes))
    if program.optimality.aimed and (hopeless := lead_in(program, session, train)):
        return hopeless
    result = _finished(program, session, train, train(program, session))
    linear = all(term.kernel.linear for term in program.terms)
    if linear or program.settings.network or result.status not in (Status.NOT_A_MINIMUM, *NOT_FOUND):
        return replace(result, message=NO_OPTIMUM.get(result.status, result.message))
    second = _finished(program, session, train, follow(program, session, train)[0])
    return second if second.status in SOLVED or result.status in (Status.NO_SOLUTION, Status.NOT_UNIQUE) else result


def _finished(program: Program, session: Session, train: Train, result: Result) -> Result:
    if result.status in SOLVED and (start := cut_at_junctions(result.networks[0])) is not None:
        session.start = start
        again = train(program, session)
        result = again if again.status in SOLVED else result
    return _checked(program, session, result)


def _checked(program: Program, session: Session, result: Result) -> Result:
    assert program.optimality is not None
    try:
        if program.optimality.convex or result.status not in SOLVED or not is_saddle(program, session, result):
            return result
    except Failure as failure:
        return replace(result, status=failure.status, message=failure.message)
    cause = (
        f"The control makes the objective on line {program.optimality.line} stationary, but a small change improves it."
    )
    return replace(result, status=Status.NOT_A_MINIMUM, message=Status.NOT_A_MINIMUM.explained(cause))


def _read(program: Program, session: Session, result: Result) -> tuple[dict[Multiplier, Goal], dict[Multiplier, Goal]]:
    """By how much each requirement is exceeded, and its multiplier."""
    assert program.optimality is not None
    every = () if program.axes("parameter") else program.optimality.multipliers
    if not every:
        return {}, {}
    terms = {term.against.unknown: term for term in program.terms if term.against}
    reports = tuple(
        Report(str(each.unknown), terms[each.unknown].kernel, each.line, fixed=terms[each.unknown].where.fixed)
        for each in every
    )
    pair = result.networks[0], result.comparison, result.error_estimate
    extent = Extent(replace(program, reports=reports), session.device)
    slacks, numbers = read_goals(extent, *pair), read_numbers(extent, *pair)
    multipliers = {each: numbers[program.unknowns[each.unknown].name] for each in every}
    return {each: slacks[str(each.unknown)] for each in every}, multipliers


def _described(
    program: Program, result: Result, active: frozenset[Multiplier], multipliers: dict[Multiplier, Goal]
) -> Result:
    assert program.optimality is not None
    idle = [each for each in multipliers if not each.equal and each not in active]
    notes = list(result.notes)
    rows = [
        {"text": each.text, "line": each.line, "active": each not in idle, "multiplier": goal.value}
        | {"uncertainty": goal.uncertainty}
        for each, goal in multipliers.items()
    ]
    for each in multipliers:
        state = "is not active" if each in idle else "is active"
        notes.append(
            f"`{each.text}` (line {each.line}) {state}; its multiplier is `{program.unknowns[each.unknown].name}`."
        )
    if not program.optimality.convex:
        notes.append("No small change improves this control. The problem may not be convex, so a better one may exist.")
    return replace(result, notes=notes, details=result.details | ({"requirements": rows} if rows else {}))
