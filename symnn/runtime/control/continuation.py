"""Reaches a hard optimum through easy ones: each control pays a further `weight*f^2/2`, and the weight falls to zero.

A large weight makes the problem nearly linear and convex. Where the stated cost is linear in a control, it turns
each jump between its bounds into a ramp, and the error is judged by how the solution changes as the ramps narrow
(Bertrand and Epenoy, Optim. Control Appl. Methods 23, 2002).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from symnn.program import Jet, Program, Term, Where
from symnn.runtime.control.junctions import cut_at_junctions
from symnn.runtime.control.second_order import is_free
from symnn.runtime.evaluate import values
from symnn.runtime.goals import read_goals
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import rule
from symnn.runtime.result import DEFAULT_TOLERANCE, Network, Result, Session
from symnn.status import HALTED, SOLVED, Status

Train = Callable[[Program, Session], Result]

FIRST_WEIGHTS = (1.0, 1e3, 1e6, 1e12)  # nothing gives the scale, so ever easier problems are tried
FALL = 10.0  # of the weight in one step; after a failure, its root
LEAST_FALL = 1.2
MOST_STEPS = 60  # enough to fall from the last of `FIRST_WEIGHTS` to round-off, with some failures
ON_THE_WAY = 1e-4  # the tolerance while the weight still matters
NEARLY_THERE = 0.05  # a change in one step, after which the weight is dropped altogether
SLOWEST = 0.7  # the most of a change that the next step may repeat, for the changes to count as converging
THINNEST = 1e-3  # of the tolerance times the range: a thinner tile would only add round-off to derivatives
UNSEEN = 10  # times that share, for what the ramps that get no tile may change


def weighted(program: Program, weight: float) -> Program:
    """The same problem with the further cost."""
    assert program.optimality is not None
    controls = program.optimality.jumping or program.optimality.chosen
    terms = (_charged(t, weight) if t.against and t.against.unknown in controls else t for t in program.terms)
    return replace(program, terms=tuple(terms)) if weight else program


def _charged(term: Term, weight: float) -> Term:
    kernel, jet = term.kernel, term.against
    assert isinstance(jet, Jet)
    added = () if jet in kernel.probes else (jet,)
    slot = (kernel.probes + added).index(jet) - len(kernel.probes + added)

    def call(*arguments: Any) -> tuple[Any, tuple[Any, ...]]:
        result, own = kernel.call(*arguments[: len(arguments) - len(added)])
        slopes = [*own, *(0.0 for _ in added)]
        slopes[slot] = slopes[slot] + weight
        return result + weight * arguments[slot], tuple(slopes)

    return replace(term, kernel=replace(kernel, call=call, probes=kernel.probes + added))


def follow(program: Program, session: Session, train: Train) -> tuple[Result, Program]:
    """The last result, and the problem that it solves."""
    assert program.optimality is not None
    jumping, tolerance = program.optimality.jumping, program.settings.tolerance or DEFAULT_TOLERANCE

    def solve(weight: float, start: Network | None, accuracy: float) -> Result:
        asked = replace(weighted(program, weight), settings=replace(program.settings, tolerance=accuracy))
        session.start = start
        return train(replace(asked, reports=()) if weight else asked, session)

    given, loose = session.start, max(tolerance, ON_THE_WAY)
    for weight in FIRST_WEIGHTS:
        if (last := solve(weight, given, loose)).status in (*SOLVED, *HALTED):
            break
    best, fall, change = (replace(last, error_estimate=math.inf), weight), FALL, 1.0
    least = math.inf
    for _ in range(MOST_STEPS if last.status in SOLVED else 0):
        accuracy = max(tolerance, min(loose, change / FALL**3)) if jumping else loose
        start = _scaled(last.networks[0], jumping, fall)
        now = solve(weight / fall, _with_ramps(program, start), accuracy)
        if now.status not in SOLVED:
            if now.status in HALTED or (fall := math.sqrt(fall)) < LEAST_FALL:
                last = now
                break
            continue
        weight, before, change = weight / fall, change, _change(program, last.networks[0], now.networks[0])
        if not jumping and change < NEARLY_THERE * math.log(fall, FALL):
            if (final := solve(0.0, now.networks[0], tolerance)).status in (*SOLVED, *HALTED):
                return final, program
        elif jumping and fall == FALL and change <= max(SLOWEST * before, accuracy) and _saturates(program, now):
            estimate = max(now.error_estimate, max(change, UNSEEN * THINNEST * tolerance) * SLOWEST / (1 - SLOWEST))
            judged = replace(now, error_estimate=estimate, comparison=start, goals=None)
            excess = (
                _excess(program, session, judged, last.networks[0], tolerance) if estimate <= tolerance else math.inf
            )
            if excess >= least < math.inf:  # narrower tiles now add more round-off than the ramps take away
                break
            best, least = (judged, weight), excess
            if excess <= 1:
                break
        last, fall = now, min(fall**2, FALL)
    result, weight = best
    if result.error_estimate > tolerance:
        status = last.status if last.status in HALTED else Status.NOT_CONVERGED
        cause = (
            f"The optimum could be followed only while each control paid a further {weight / 2:.0e} times its square."
        )
        advice = status.advice or "Check that the bounds let the conditions be met, add such a cost, or give a `guess`."
        result = replace(result, status=status, message=f"{cause} {advice}")
    return result, weighted(program, weight)


def _scaled(network: Network, jumping: tuple[int, ...], fall: float) -> TiledNetwork:
    """The output behind a control that jumps is its gradient over the weight."""
    assert isinstance(network, TiledNetwork)
    weights = network.weights.detach().clone()
    for unknown in jumping:
        weights[:, network.space.columns[unknown]] *= fall
    return TiledNetwork(network.space, weights)


def _with_ramps(program: Program, network: Network) -> Network:
    """On tiles that end where its ramps do. Beside the edge of a wider tile, a ramp would miss every Gauss point."""
    assert program.optimality is not None
    sliver = THINNEST * (program.settings.tolerance or DEFAULT_TOLERANCE)
    return (cut_at_junctions(network, sliver) if program.optimality.jumping else None) or network


@torch.no_grad()
def _change(program: Program, before: Network, after: Network) -> float:
    """The largest relative change of an unknown. For a jump it is the mean one, since that measures its shift."""
    assert program.optimality is not None
    jumping = program.optimality.jumping
    changes = []
    for network in (before, after):  # each has cells for its own ramps
        nodes = rule(program, Where(), *_with_ramps(program, network).boxes())
        old, new = (values(program, each, nodes.points) for each in (before, after))
        powers = new.new_tensor([1 if index in jumping else 2 for index in range(len(new))])
        gaps, sizes = ((each.abs() ** powers[:, None] @ nodes.weights) ** (1 / powers) for each in (new - old, new))
        changes.append(float((gaps / sizes).nan_to_num(0, 1).max()))
    return max(changes)


@torch.no_grad()
def _saturates(program: Program, result: Result) -> bool:
    """Until each control reaches a bound, the weight rules it, however little it changes."""
    assert program.optimality is not None
    network = result.networks[0]
    points = rule(program, Where(), *network.boxes()).points
    return not any(is_free(program, network, unknown, points).all() for unknown in program.optimality.jumping)


def _excess(program: Program, session: Session, result: Result, before: Network, tolerance: float) -> float:
    """Reads the reports, and gives their largest uncertainty over what the tolerance allows.

    The comparison's ramps are as narrow as the result's, so the change since `before` stands for their width.
    """
    extent = Extent(program, session.device)
    result.goals = read_goals(extent, result.networks[0], result.comparison, result.error_estimate)
    for name, old in read_goals(extent, before, None, 0.0).items():
        goal = result.goals[name]
        rest = abs(old.value - goal.value) * SLOWEST / (1 - SLOWEST)
        result.goals[name] = replace(goal, uncertainty=rest) if rest > goal.uncertainty else goal
    return max((goal.excess(tolerance) for goal in result.goals.values()), default=0.0)
