"""Ends an ODE's slab where the solution crosses a switch. A crawl beyond would magnify a small error made across it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from symnn.runtime.hp.adapt.indicators import NOISE
from symnn.runtime.hp.adapt.refinement import finest
from symnn.runtime.hp.adapt.switches import switch_places
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.failure import Failure

MOST_TRIES = 6  # at ending one slab on a switch; each gains a digit or two, and the last gains all
BEYOND = 0.02  # of a slab: as far as its polynomial can be followed past its end, at the cost of two digits


def next_end(fit: Fit, tries: int, stop: float) -> float | None:
    """Where to end the slab instead, after so many tries and before `stop`, or None if it may stay."""
    mesh, system = fit.space.mesh, fit.system.unweighted
    if fit.space.dim > 1 or tries >= MOST_TRIES:
        return None
    start = mesh.lo + 2 * finest(mesh, mesh.lo, mesh.hi) + NOISE * mesh.half
    end = np.minimum(mesh.hi + 2 * BEYOND * mesh.half, stop) if tries else mesh.hi
    places = switch_places(fit.state, start, end, most=2)
    if len(places) and not tries and system.incoming:
        # A fit across a switch can be far off. One step from the state held still keeps to the branch at the start.
        with suppress(Failure):
            residuals, jacobian = fit.system.linearise(system.evaluate(held := system.incoming.derivatives[0]))
            step = replace(fit, weights=held - fit.system.factor(jacobian).solve(jacobian.adjoint(residuals[None]))[0])
            places = np.append(switch_places(step.state, start, end, most=2), places)
    if not len(places):
        return None
    # Just past the switch, so that the next slab starts on the new branch.
    past = round_off(fit) * fit.space.domain.size[0]
    wanted = min(float(places[0]) + past, stop)
    return None if abs(wanted - mesh.hi[0, 0]) <= past / 2 else wanted


def round_off(fit: Fit) -> float:
    """How far round-off in the state and in the time may move a switch, as a share of the whole interval."""
    space, size = fit.space, fit.space.domain.size[0]
    change = ((fit.weights[0] * space.tensor(space.modes[:, 0] > 0)).square() @ space.owners).sqrt()
    slowness = float((fit.scales / change)[change > NOISE * fit.scales].sum()) * space.mesh.half[0, 0] / size
    return NOISE * max(slowness, 1) * (1 + max(abs(space.domain.lo[0]), abs(space.domain.hi[0])) / size)
