"""Which network, loss and optimizer go together, and what is chosen when the file does not say."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from symnn.derive.algebra.substitution import applied
from symnn.diagnostics import InputError, Span, error
from symnn.model.core.problem import Problem
from symnn.program import MODULE, MOST_NEWTON_WEIGHTS

TILED_COORDINATES = 4
MOST_WEIGHTS = 1_000_000
MOST_UNITS = 4000  # of a layer, whose output weights are found by a dense solve


class Family(NamedTuple):
    """What a kind of network can do."""

    derivatives: float = math.inf  # the highest order that the loss may hold
    deep: bool = True
    several_inputs: bool = True
    mixes: bool = True


NETWORKS = {
    "sigmoid": Family(),
    "tanh": Family(),
    "sine": Family(),
    "relu": Family(derivatives=1),
    "legendre": Family(deep=False),
    "muntz": Family(deep=False, several_inputs=False),
    "hat": Family(derivatives=1, deep=False, several_inputs=False, mixes=False),
}
NEED_AN_OPTIMIZER = ("rate", "momentum")
NOT_FOR_TILES = ("points", "boundary_points", "sampling", "penalty", *NEED_AN_OPTIMIZER)


def is_tiled(problem: Problem) -> bool:
    few = problem.settings.family == "members" or len(problem.coordinates) <= TILED_COORDINATES
    return few and not problem.settings.network


def is_nodal(problem: Problem) -> bool:
    """Whether the network is `hat`, which meets its conditions at its nodes."""
    return _kinds(problem) == ["hat"]


def _kinds(problem: Problem) -> list[str]:
    return [kind for kind, _ in problem.settings.network]


def with_defaults(problem: Problem) -> Problem:
    """A loss or an optimizer that tiles do not have brings a small named network with it."""
    settings = problem.settings
    if not settings.network and settings.loss == "galerkin":
        settings = replace(settings, network=(("legendre", (max(3, 24 - 4 * len(problem.coordinates)),)),))
    elif is_tiled(problem) and (settings.loss == "ritz" or settings.optimizer not in (None, "gauss_newton")):
        settings = replace(settings, network=(("tanh", (32,)),))
    problem = replace(problem, settings=settings)
    if problem.spectrum and not is_tiled(problem):
        place = _place(problem, "network", "loss", "optimizer") or problem.unknowns[problem.spectrum.unknown].span
        raise error(place, "only the default network finds eigenvalues, and in at most four coordinates")
    return replace(problem, settings=replace(settings, loss=settings.loss or _default_loss(problem)))


def derives_trial(problem: Problem) -> bool:
    """By default not over many axes, where a factor is nearly zero, nor for `muntz` or a module, which are to be the
    solution themselves.
    """
    settings = problem.settings
    if settings.boundary is not None or is_nodal(problem):
        return settings.boundary == "exact" and not is_nodal(problem)
    named = bool(settings.network) and len(problem.coordinates) <= TILED_COORDINATES
    return named and settings.penalty is None and not {"muntz", "module"} & {*_kinds(problem)}


def wants_trial(problem: Problem) -> bool:
    return derives_trial(problem) or bool(problem.trials)


def with_boundary(problem: Problem) -> Problem:
    """Notes how the conditions came to be held. `hat` holds them at its nodes, with no trial function."""
    settings = problem.settings
    nodal = is_nodal(problem) and settings.penalty is None
    exact = nodal or bool(problem.trials)
    return replace(problem, settings=replace(settings, boundary=settings.boundary or ("exact" if exact else "penalty")))


def check_combination(problem: Problem) -> None:
    if faults := [fault for each in _faults(problem) for fault in each.diagnostics]:
        raise InputError(*faults)


def _default_loss(problem: Problem) -> str:
    if not problem.settings.network:
        return "residual"
    if problem.of_kind("energy") and len(problem.of_kind("equation")) == len(problem.unknowns):
        return "ritz"
    if is_nodal(problem) and any(order > 1 for unknown in problem.unknowns for order in unknown.orders):
        return "galerkin"
    if problem.of_kind("flux"):
        return "galerkin" if problem.axes("time") else "ritz"  # an evolution has no energy
    return "residual"


def _place(problem: Problem, *names: str) -> Span | None:
    return next((problem.spans[name] for name in names if name in problem.spans), None)


def _faults(problem: Problem) -> Iterator[InputError]:
    settings = problem.settings
    if is_tiled(problem):
        for name in NOT_FOR_TILES:
            if getattr(settings, name) is not None:
                hint = "leave it out, or name a network, as in `network tanh(32)`"
                yield error(_place(problem, name), f"the default network chooses its own `{name}`", hint)
        return
    for name in NEED_AN_OPTIMIZER:
        if getattr(settings, name) is not None and settings.optimizer is None:
            yield error(_place(problem, name), f"`{name}` belongs to an optimizer", "name one: `optimizer = adam`")
    if settings.loss == "residual" and (fluxes := problem.of_kind("flux")):
        hint = "use `train loss = ritz` or `galerkin`, or the default network"
        message = "a coefficient jumps here, which the residual of one smooth network cannot see"
        yield error(fluxes[0].span, message, hint)
    if settings.network == MODULE:  # which is checked when it is given
        return
    for kind, widths in settings.network:
        yield from _network_faults(problem, kind, widths)
    weights = sum(
        count_weights(len(each.axes), *summand)
        for each in problem.unknowns
        for summand in settings.network
        if each.axes
    )
    if weights > MOST_WEIGHTS:
        yield error(_place(problem, "network"), f"this network has over {MOST_WEIGHTS:,} weights, which is the limit")
    elif weights > MOST_NEWTON_WEIGHTS and settings.optimizer == "newton":
        message = f"`newton` takes up to {MOST_NEWTON_WEIGHTS:,} weights, and this network has {weights:,}"
        yield error(_place(problem, "optimizer"), message, "use `gauss_newton` or `lbfgs`")


def _network_faults(problem: Problem, kind: str, widths: tuple[int, ...]) -> Iterator[InputError]:
    family, place, loss = NETWORKS[kind], _place(problem, "network"), problem.settings.loss
    axes = {axis for unknown in problem.unknowns for axis in unknown.axes}
    if len(widths) > 1 and not family.deep:
        yield error(place, f"`{kind}` takes one size")
    if len(problem.settings.network) > 1 and not family.mixes:
        yield error(place, f"`{kind}` cannot be part of a sum of networks")
    if any(len(unknown.axes) > 1 for unknown in problem.unknowns) and not family.several_inputs:
        yield error(place, f"`{kind}` is for unknowns of one coordinate")
    if kind == "hat" and widths[0] < 2:
        yield error(place, "`hat` needs at least 2 nodes")
    if (units := count_weights(len(axes), kind, widths) if kind == "legendre" else max(widths)) > MOST_UNITS:
        yield error(place, f"a layer may have {MOST_UNITS:,} units, and this one has {units:,}")
    if kind == "muntz" and any(problem.coordinates[axis].lo < 0 for axis in axes):
        yield error(place, "`muntz` takes real powers of the coordinate, so its range cannot go below 0")
    if family.derivatives < math.inf and (order := _order_in_loss(problem)) > family.derivatives:
        hint = (
            "use `train loss = ritz`" if loss == "residual" and order == 2 else "use a smooth network, such as `tanh`"
        )
        yield error(place, f"`{kind}` is piecewise linear, and the loss holds a derivative of order {order}", hint)


def _order_in_loss(problem: Problem) -> int:
    symbols, trials = problem.symbols, problem.trials
    kind = {"ritz": "energy", "galerkin": "weak"}.get(problem.settings.loss or "", "equation")
    exprs = [applied(symbols, trials, term.expr) for term in problem.of_kind(kind, "condition") if not term.natural]
    return max((sum(jet.orders) for expr in exprs for jet in symbols.jets_in(expr, True).values()), default=0)


def count_weights(inputs: int, kind: str, widths: tuple[int, ...]) -> int:
    if kind == "legendre":
        return math.comb(widths[0] - 1 + inputs, inputs)
    if kind in ("hat", "muntz"):
        return widths[0] * (2 if kind == "muntz" else 1)
    return sum((before + 1) * after for before, after in zip((inputs, *widths), widths, strict=False)) + widths[-1]
