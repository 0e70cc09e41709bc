"""Chooses how a family is trained: as one `joint` network, or from its `members`, each solved by itself."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from symnn.derive.methods.table import TILED_COORDINATES
from symnn.diagnostics import InputError, Span, error
from symnn.model.core.calculus import resolve
from symnn.model.core.probes import Statistic
from symnn.model.core.problem import Problem
from symnn.model.core.trees import postorder
from symnn.model.regions.thresholds import turning_levels
from symnn.program import Caputo, Jet

MOST_JOINT_COORDINATES = 3  # tiles follow a rough family better, but in four coordinates they seldom reach six digits


def with_family(problem: Problem) -> Problem:
    symbols, settings = problem.symbols, problem.settings
    if not problem.axes("parameter"):
        return replace(problem, settings=replace(settings, family=None)) if settings.family else problem
    _refuse_misplaced_statistics(problem)
    needed = bool(symbols.random) or settings.family == "members"
    if not needed and (settings.family or len(problem.coordinates) <= MOST_JOINT_COORDINATES):
        return problem
    if not needed and len(problem.coordinates) <= TILED_COORDINATES and _switches_with_parameters(problem):
        return problem
    for span, cause in _obstacles(problem):
        if needed:
            raise _refusal(problem, span, cause)
        return problem
    return replace(problem, settings=replace(settings, family="members"))


def _switches_with_parameters(problem: Problem) -> bool:
    symbols = problem.symbols
    nodes = postorder(*(resolve(symbols, term.expr) for term in problem.terms))
    levels = (level for node in nodes for level in turning_levels(node))
    return any(
        not symbols.variables(level).isdisjoint(symbols.coordinates[symbols.first_parameter :]) for level in levels
    )


def _refusal(problem: Problem, span: Span | None, cause: str) -> InputError:
    if problem.symbols.random:
        hint = "leave that out, or fix the random parameters with `--set`"
        return error(span, f"with random parameters each member is solved by itself, on tiles, but {cause}", hint)
    return error(span, f"the members cannot be solved one by one: {cause}", "use `train family = joint`")


def _obstacles(problem: Problem) -> Iterator[tuple[Span | None, str]]:
    symbols, settings, first = problem.symbols, problem.settings, problem.symbols.first_parameter
    allowed = {"family": "members", "network": (), "loss": "residual", "optimizer": "gauss_newton"}
    for name, value in (allowed | {"boundary": "penalty"}).items():
        if getattr(settings, name) not in (None, value):
            yield problem.spans.get(name), f"this `{name}` is for one network over them all"
    if first > TILED_COORDINATES:
        yield problem.unknowns[0].span, f"tiles take at most {TILED_COORDINATES} coordinates of space and time"
    yield from ((each.trial_span, "this is for one network over them all") for each in problem.unknowns if each.trial)
    yield from ((each.span, "data are fitted by them all together") for each in problem.data)
    for term in problem.terms:
        axes = {axis for axis, _ in term.where.fixed}
        for probe in symbols.probes_in(resolve(symbols, term.expr), nested=True).values():
            if isinstance(probe, Jet):
                axes |= {axis for axis, order in enumerate(probe.orders) if order} | dict(probe.at).keys()
            axes |= {probe.axis} if isinstance(probe, Caputo) else set()
        if max(axes, default=0) >= first:
            yield term.span, f"this ties together members with different `{problem.coordinates[max(axes)].name}`"


def _refuse_misplaced_statistics(problem: Problem) -> None:
    stated = [(each.span, each.expr) for each in problem.terms] + [(each.span, each.expr) for each in problem.data]
    stated += [(each.span, expr) for each in problem.unknowns for expr in (each.guess, each.exact, each.trial) if expr]
    for span, expr in stated:
        for probe in problem.symbols.probes_in(expr, nested=True).values():
            if isinstance(probe, Statistic):
                raise error(span, f"`{probe.kind}` can be used only in a `report`")
