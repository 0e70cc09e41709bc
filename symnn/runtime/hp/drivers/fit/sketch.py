"""Rough fits, to two or three digits, from which the fit proper starts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from symnn.program import Jet, Kernel, Term
from symnn.runtime.hp.adapt.indicators import Indicators
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.adapt.loop import Equations, adapt_roughly
from symnn.runtime.hp.assembly.data_rows import add_damping, add_data
from symnn.runtime.hp.assembly.moments import greatest_boost
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.drivers.fit.scan import distinct_sites, number_indices
from symnn.runtime.hp.drivers.newton import Fit, gauss_newton
from symnn.runtime.hp.drivers.starts import lift
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.rewrites import with_number
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.mesh import Mesh, halve
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.misses import FALSE_ALARM, LARGE, column_misses, structure
from symnn.status import Status

FIRST_WEIGHT = 0.3  # of the data, beside equations in the unknowns' units
ROUGH = 1e-3  # the error of a sketch
DAMPING = 0.03  # Levenberg's: a number that the rows hardly see may grow thirtyfold, but not run off
STEPS = 10  # of Gauss-Newton; a start that needs more is a poor one
MOST_WEIGHTS = 6000  # a start that needs more costs more than the fit that it is to save


def without_data_pull(fit: Fit) -> tuple[Fit, float]:
    """The fit with no more residual than its tails explain, and their size. The data's pull is no reason to refine."""
    found = Indicators(replace(fit, residual_norms=0 * fit.residual_norms, oscillation=0 * fit.oscillation), 1.0)
    norms = fit.space.tensor(found.tails.max(1)).minimum(fit.residual_norms)
    unpulled = replace(fit, residual_norms=norms, oscillation=norms.minimum(fit.oscillation))
    return unpulled, float(np.linalg.norm(found.errors))


def _descend(run: Run, space: FunctionSpace, terms: tuple[Term, ...], weights: Tensor, weight: float) -> Fit:
    system = System(space, terms)
    add_data(system)
    numbers = {index: float(weights[0, space.columns[index]]) for index in number_indices(space.program)}
    add_damping(system, {index: value for index, value in numbers.items() if value}, DAMPING / max(weight, 1))
    return gauss_newton(run, system, weights, ROUGH, STEPS, fixed_factors={"data": weight})


class _Sketch(Equations):
    def fit(self, space: FunctionSpace, weights: Tensor, accuracy: float) -> Fit:
        if weights.numel() > MOST_WEIGHTS:
            raise Failure(Status.STALLED, "This start needs too many tiles.")
        return without_data_pull(_descend(self.run, space, self.terms, weights, FIRST_WEIGHT / 10))[0]


def sketched(run: Run, initial: InitialMesh, state: State, held: Mapping[int, float] | None = None) -> State:
    """A fit on tiles that resolve it, with some numbers held. On coarser ones they would move to suit the tiles."""
    space, weights = state[0], state[1].clone()
    terms, plain = space.program.terms, (0,) * space.dim
    for index, value in (held or {}).items():
        weights[:, space.columns[index]] = value
        changed = [(with_number(term, index, partial(float, value)), term.kernel.linear) for term in terms]
        terms = tuple(replace(term, kernel=replace(term.kernel, linear=linear)) for term, linear in changed)
        terms = tuple(term for term in terms if any(isinstance(probe, Jet) for probe in term.kernel.probes))
        terms += (Term("condition", Kernel(partial(_less, value), (Jet(index, plain),)), 0),)
    return adapt_roughly(_Sketch(run, terms), initial, space, weights, ROUGH).state


def _less(value: float, *arguments: Any) -> tuple[Any, tuple[float]]:
    return arguments[-1] - value, (1.0,)


def drawn_in(run: Run, space: FunctionSpace, weights: Tensor) -> State:
    """Starts with data that outweigh the equations, and lightens them by steps.

    With heavy data the numbers match the data's own slopes, which has few local minima; light data make it shooting.
    This is generalised profiling: Ramsay, Hooker, Campbell and Cao, J. R. Stat. Soc. B 69 (2007).
    """
    weight = greatest_boost(space.degree, space.order) * math.sqrt(len(space.mesh))
    while weight > FIRST_WEIGHT:
        weights, weight = _descend(run, space, space.program.terms, weights, weight).weights, weight / 4
    return space, weights


def resolving_data(run: Run, space: FunctionSpace) -> FunctionSpace:
    """Halves the tiles in which the flattest function through the data still leaves structure."""
    program = space.program
    columns = [column for column in program.data if column.kernel.linear and column.values.std()]
    varying = distinct_sites(program) > space.degree
    while columns and varying.any():
        run.check()
        mesh, network = space.mesh, TiledNetwork(space, lift(space, program.terms))
        marked = np.zeros(len(mesh), dtype=bool)
        for column in columns:
            misses, cells = column_misses(program, network, column), mesh.locate(column.points)
            for cell in np.unique(cells):
                own = cells == cell
                level = misses[own].std() / column.values.std()
                if level > 10 * ROUGH and own.sum() > space.degree:
                    marked[cell] |= level > LARGE or structure(column.points[own], misses[own])[1] < FALSE_ALARM
        halved = Mesh(mesh.domain, *halve(mesh.lo, mesh.hi, mesh.by_tile(marked[:, None] & varying)))
        if not marked.any() or len(halved) * space.width > MOST_WEIGHTS:
            break
        space = FunctionSpace(halved, space.degree, space.device)
    return space
