"""A start for a bounded control that must meet a target.

One Newton step can push such a control to its bounds everywhere. No small change then moves the states, and the search
stops there. So the equations first see a share of what lies beyond the bounds, and that share falls to zero, as in the
Moreau-Yosida path of Hintermueller and Kunisch (SIAM J. Optim. 17, 2006). If what they see does not fall with it, the
target is out of reach.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from symnn.program import Jet, Kernel, Program, Term, Where
from symnn.runtime.control.continuation import NEARLY_THERE, Train
from symnn.runtime.evaluate import values
from symnn.runtime.quadrature import rule
from symnn.runtime.result import Result, Session
from symnn.status import HALTED, SOLVED, Status

LEAKS = tuple(
    10.0**-power for power in range(13)
)  # a target that needs the last is at the limit of what can be reached
ROUGHLY = 1e-3  # the tolerance on the way
SLIGHT = 1e-6  # of the control: a leak that no longer matters
INSIDE = 1 - 1e-12  # of the way to a bound, where a kernel's slope is still that of a free control
OUT_OF_REACH = "No control was found that meets the conditions and requirements within its bounds. Widen those."


def lead_in(program: Program, session: Session, train: Train) -> Result | None:
    """Leaves a start in the session. Returns a result only if there is no use in going on."""
    assert program.optimality is not None
    jets = [Jet(index, (0,) * len(program.coordinates)) for index in program.optimality.chosen]
    trials = {jet: trial for jet in jets if (trial := program.unknowns[jet.unknown].trial)}
    loose = replace(program.settings, tolerance=max(program.settings.tolerance or 0, ROUGHLY))
    before = None
    for leak in LEAKS:
        terms = program.terms
        for jet, trial in trials.items():
            terms = tuple(_leaky(term, jet, trial, leak) if not term.against else term for term in terms)
        result = train(replace(program, terms=terms, reports=(), settings=loose), session)
        if result.status not in SOLVED:
            return result if result.status in HALTED else None
        session.start = network = result.networks[0]
        points, wanted = rule(program, Where(), *network.boxes()).points, [(e.unknown, e.orders) for e in trials]
        with torch.no_grad():
            now = network.jets(points, wanted)
            held = values(program, network, points)[[jet.unknown for jet in trials]].norm(dim=1)
            if (
                before
                and (
                    ((now - before.jets(points, wanted)).norm(dim=1) <= NEARLY_THERE * now.norm(dim=1))
                    | (leak * now.norm(dim=1) < SLIGHT * held)
                ).all()
            ):
                return None
        before = network
    status = Status.NO_SOLUTION if program.optimality.convex else Status.NOT_CONVERGED
    return replace(result, status=status, message=OUT_OF_REACH, error_estimate=float("inf"))


def _leaky(term: Term, control: Jet, trial: Kernel, leak: float) -> Term:
    """The kernel goes on beyond the control's bounds, with this share of its slope there."""
    kernel = term.kernel
    if control not in kernel.probes:
        return term
    slot = kernel.probes.index(control)

    def call(*arguments: Any) -> tuple[Any, tuple[Any, ...]]:
        count = len(arguments) - len(kernel.probes)
        places, inputs = arguments[:count], list(arguments[count:])
        value, (free,) = trial.call(*places, output := inputs[slot])
        inputs[slot] = (value - trial.call(*places, torch.zeros_like(output))[0]) * INSIDE  # an output of zero is free
        result, own = kernel.call(*places, *inputs)
        slopes = list(own)
        slopes[slot] = own[slot] * (leak + (1 - leak) * free)
        return result + leak * own[slot] * (output - inputs[slot]), tuple(slopes)

    return replace(term, kernel=replace(kernel, call=call))
