"""Cuts a line where the solution makes a coefficient jump or kink. Halving would gain only a bit at a time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from symnn.runtime.enclosures import Search, on_network
from symnn.runtime.hp.adapt.refinement import finest
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.space.mesh import Mesh
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.quadrature import Array, grid_boxes

MOST_CUTS = 16  # in one cell: more are the wiggles of a solution that is not yet resolved


def cut_at_switches(fit: Fit, marked: Array) -> Mesh | None:
    """None unless the space is a line, and a marked cell has a switch inside it."""
    space, mesh, cells = fit.space, fit.space.mesh, np.flatnonzero(marked)
    if space.dim > 1 or space.program.spectrum:
        return None
    enclose, cuts = on_network(space.program, TiledNetwork(*fit.state), cells=cells), [np.zeros(0)]
    for term in space.program.terms:
        if term.kind == "equation" and term.kernel.switches and (bounds := term.kernel.bounds):
            own = tuple(each for each in bounds.operations if each[0] in ("sign", "whole"))
            search = Search(replace(bounds, operations=own), enclose, offset=space.domain.lo, locate=True)
            found = search.features(mesh.cells.lo[cells], mesh.cells.hi[cells])[1]
            places, rows = np.unique(found.lo, return_index=True)
            owners = found.owner[rows]
            new = np.diff(places, prepend=-np.inf) > finest(mesh, found.lo, found.hi)[rows, 0]
            cuts.append(places[new & (np.bincount(owners, new)[owners] <= MOST_CUTS)] if len(found) else places)
    lines, places = np.union1d(mesh.lo, mesh.hi), np.concatenate(cuts)[:, None]
    places = places[(abs(places - lines) > finest(mesh, places, places)).all(1)]
    return Mesh(mesh.domain, *grid_boxes([np.union1d(lines, places)])) if len(places) else None
