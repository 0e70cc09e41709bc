"""Switches and pulses in an unknown's value: where a solution on a line crosses one, and whether it jumped over one."""

from __future__ import annotations

import numpy as np

from symnn.program import Bounds, Jet
from symnn.runtime import intervals
from symnn.runtime.affine import Interval
from symnn.runtime.enclosures import FLAT
from symnn.runtime.evaluate import evaluate
from symnn.runtime.hp.adapt.refinement import finest
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.space.function_space import State
from symnn.runtime.hp.space.mesh import Mesh
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.integrals import probe_kernel
from symnn.runtime.quadrature import Array, grid_boxes

SHARES = np.linspace(0, 1, 2**8 + 1)  # of a bracket: so many points cost no more than one
LEVELS = 7  # of bracketing, which take a cell down to round-off
MOST_CUTS = 16  # in one cell: more are the wiggles of a solution that is not yet resolved


def switch_places(state: State, starts: Array, ends: Array, most: int) -> Array:
    """In order, where the solution crosses a switch in those of these stretches that have at `most` so many."""
    found = [np.zeros(0)]
    for term in state[0].program.terms:
        if term.kind == "equation" and term.kernel.switches and term.kernel.bounds:
            network, lo, hi = TiledNetwork(*state), starts[ends > starts, None], ends[ends > starts, None]
            for level in range(LEVELS):
                if len(lo):
                    points = lo + (hi - lo) * SHARES
                    changes = _changes(term.kernel.bounds, network, points)
                    changes &= changes.cumsum(1) == 1 if level else changes.sum(1, keepdims=True) <= most
                    row, step = np.nonzero(changes)
                    lo, hi = points[row, step, None], points[row, step + 1, None]
            found.append(hi[:, 0])
    return np.unique(np.concatenate(found))


@np.errstate(all="ignore")
def _changes(bounds: Bounds, network: TiledNetwork, points: Array) -> Array:
    """Between neighbours in each row of points: whether some switch that reads the solution changes its side."""
    space, flat = network.space, points.reshape(-1, 1)
    values = [evaluate(space.program, network, probe_kernel(probe), space.tensor(flat)) for probe in bounds.probes]
    exact = (Interval(each, 0 * flat.T, 0 * flat.T) for each in (flat[:, 0], *(own.cpu().numpy() for own in values)))
    arguments, changes = bounds.call(intervals, *exact), np.zeros(points[:, 1:].shape, dtype=bool)
    for behaviour, index, inputs in bounds.operations:
        if behaviour in ("sign", "whole") and max(inputs) > 0:
            value = arguments[index].lo.reshape(points.shape)
            changes |= abs(np.diff(np.floor(value) if behaviour == "whole" else np.heaviside(value, 0))) > 0
    return changes


def cut_at_switches(fit: Fit, marked: Array) -> Mesh | None:
    """None unless the space is a line, and a marked cell has a switch inside it."""
    mesh, lo, hi = fit.space.mesh, fit.space.mesh.cells.lo[marked], fit.space.mesh.cells.hi[marked]
    if fit.space.dim > 1 or fit.space.program.spectrum:
        return None
    margin = 2 * np.maximum(finest(mesh, lo, hi), finest(mesh, hi - lo, hi - lo))
    places = switch_places(fit.state, lo + margin, hi - margin, MOST_CUTS)
    return Mesh(mesh.domain, *grid_boxes([np.unique([*mesh.lo.flat, *mesh.hi.flat, *places])])) if len(places) else None


@np.errstate(all="ignore")
def skips_a_window(fit: Fit, error: float) -> bool:
    """Whether jumps between cells, of this relative size, could carry the solution over a whole pulse in its value.

    The residual of such a jump is tiny, although passing through the pulse may change everything.
    """
    space, lo, hi = fit.space, fit.space.mesh.cells.lo, fit.space.mesh.cells.hi
    network, corners = TiledNetwork(*fit.state), np.concatenate([lo, hi])
    zeros, sizes = 0 * corners.T, error * fit.scales.cpu().numpy()
    for term in space.program.terms:
        if term.kind == "equation" and (bounds := term.kernel.bounds) and bounds.probes:
            inputs = [Interval(column, zeros, zeros) for column in corners.T]
            for probe in bounds.probes:
                values = evaluate(space.program, network, probe_kernel(probe), space.tensor(corners)).cpu().numpy()
                doubt = sizes[probe.unknown] if isinstance(probe, Jet) and not any(probe.orders) else 0.0
                inputs.append(Interval(values, zeros, zeros + doubt / space.dim))
            arguments = bounds.call(intervals, *inputs)
            for argument in (arguments[index] for behaviour, index, _ in bounds.operations if behaviour == "scale"):
                if ((argument.lo < FLAT) & (argument.hi > -FLAT) & (argument.hi - argument.lo > 2 * FLAT)).any():
                    return True
    return False
