"""Evolution problems: a march, and richer or tighter ones until the estimate meets the tolerance."""

from __future__ import annotations

import math

import numpy as np

from symnn.program import Caputo, Jet, Kernel, LineIntegral, Program, SpaceIntegral
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.drivers.march.endings import error_grows
from symnn.runtime.hp.drivers.march.history import ErrorHistory
from symnn.runtime.hp.drivers.march.marching import LOST, SLAB_SHARE, March
from symnn.runtime.hp.drivers.march.slabs import Track
from symnn.runtime.hp.run import Run

TIGHTEST = 1e-15
MARCHES = 4
ENRICHMENTS = 4  # of one march
ROUGH = 0.3  # more features that leave this much of the misfit will not meet a singularity


def can_march(program: Program) -> bool:
    """Whether each instant depends on the past through the state alone."""
    if not program.axes("time") or program.data or program.spectrum:
        return False
    (time,) = program.axes("time")

    def instant(kernel: Kernel) -> bool:
        return all(
            not isinstance(probe, Caputo)
            and not (isinstance(probe, Jet) and time in dict(probe.at))
            and not (isinstance(probe, LineIntegral) and not instant(probe.integrand))
            and not (isinstance(probe, SpaceIntegral) and not all(instant(part) for part, _ in probe.parts))
            for probe in kernel.probes
        )

    start = program.coordinates[time].lo
    return all(time in unknown.axes for unknown in program.unknowns) and all(
        instant(term.kernel) and dict(term.where.fixed).get(time, start) == start for term in program.terms
    )


def solve_evolution(run: Run, initial: InitialMesh) -> None:
    spare = 1e-3 if len(run.domain.lo) == 1 else 1.0  # digits cost an ODE far less than a second march does
    target, previous, lost_at = spare * SLAB_SHARE * run.tolerance, math.inf, -math.inf
    span = run.domain.size[run.domain.dim]
    for _ in range(MARCHES):
        march = March(run, initial, max(target, TIGHTEST))
        estimate, history = march.finish(), march.history
        tighter = target * float(np.clip(0.3 * spare**0.5 * run.tolerance / estimate, 1e-5 * spare, 0.3))
        if estimate <= run.tolerance or (estimate < LOST and _enriched(history, max(tighter, TIGHTEST))):
            return
        # If the error grew to order 1 in part of the interval, the whole would need this many times the digits.
        hopeless = history.progress < 1 and math.log(target / LOST) / history.progress < 1.5 * math.log(TIGHTEST)
        if hopeless or target <= TIGHTEST or (0.5 * previous < estimate and history.lost_at <= lost_at):
            break
        target, previous, lost_at = tighter, estimate, history.lost_at + 0.02 * span
    raise error_grows(run.best.estimate, run.tolerance, history.time.name, history.lost_at)


def _enriched(history: ErrorHistory, target: float) -> bool:
    """Whether more features on the same slabs meet the tolerance. Each slab then starts all but solved."""
    run = history.run
    for left in reversed(range(ENRICHMENTS if history.residual_ratio < ROUGH else 0)):
        before, history = history, ErrorHistory(run, history.rich, Track(run))
        history.rich.expected = before.rich.expected
        for slab in before.rich.slabs:
            history.enter(slab, *history.rich.enrich(slab, target))
        run.offer(history.answer())
        if history.estimate <= run.tolerance:
            return True
        if not history.estimate * min(history.estimate / before.estimate, 1) ** left <= run.tolerance:
            break
    return False
