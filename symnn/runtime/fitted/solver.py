"""Solves on ever richer spaces, each holding the last, until the step between two shows the error to be small."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from symnn.geometry import is_meshed
from symnn.geometry.triangulation import NoMesh
from symnn.program import Program, SpaceIntegral, Term, Where
from symnn.runtime.evaluate import evaluate, values
from symnn.runtime.fitted.assembly import System
from symnn.runtime.fitted.boundary import Boundary
from symnn.runtime.fitted.estimate import compare, margin, mean_tails, tails
from symnn.runtime.fitted.first_mesh import first_mesh, is_narrow_in_jets, resolving
from symnn.runtime.fitted.grading import Features, Refiner, raised
from symnn.runtime.fitted.memberships import without_tiles
from symnn.runtime.fitted.network import FittedNetwork
from symnn.runtime.fitted.newton import Fit
from symnn.runtime.fitted.quadrature import batches
from symnn.runtime.fitted.smoothness import is_smooth_box
from symnn.runtime.fitted.space import Space
from symnn.runtime.goals import read_goals
from symnn.runtime.hp.adapt.loop import PROGRESS, SETTLED
from symnn.runtime.hp.drivers.newton import SMALLEST
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import LOG
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import Array, Domain
from symnn.runtime.reading.estimates import CHANGE_MARGIN
from symnn.runtime.result import DEFAULT_TOLERANCE, Result, Session
from symnn.status import HALTED, Status

FIRST_DEGREE = 2
TRUSTED_DEGREE = 4  # from which a step shows the error; below it, only a step at round-off does
HIGHEST_DEGREES = {2: 20, 3: 14}
EXACT = 1e-12
LOST = 1e-3  # of known weights: a solve that misses by more leaves some change of the solution free
GOAL_WEIGHTS = 40_000  # up to which reports that lack digits get a richer space: about a second's solve


class Unsuited(Exception):
    """The tiles are better at this problem, or at saying what is wrong with it."""


@dataclass
class Level:
    space: Space
    series: Tensor
    errors: Array  # each cell's, squared


def train(program: Program, session: Session) -> Result | None:
    """None if the problem turns out to be one for the tiles."""
    best, tolerance = Result([], Status.UNFINISHED, math.inf, 0, 0), program.settings.tolerance or DEFAULT_TOLERANCE
    excess, reason = math.inf, "the degree can rise no further"
    try:
        with torch.no_grad():
            for result in _results(program, session, tolerance):
                best = result if result.status == Status.CONVERGED or best.status != Status.CONVERGED else best
                session.checkpoint(lambda best=best: best)  # type: ignore[misc]
                if result.status == Status.CONVERGED:
                    before, excess = excess, _excess(program, session, result, tolerance)
                    if not 1 < excess < PROGRESS * before:
                        break
    except (Unsuited, NoMesh) as cause:
        LOG.debug("left to the tiles: %s", reason := str(cause))
    except Failure as failure:
        reason = failure.message
        if failure.status in HALTED and best.status != Status.CONVERGED:
            return replace(best, status=failure.status, message=failure.message)
    if best.status != Status.CONVERGED and is_meshed(program.shape, *program.materials):  # which tiles cannot take
        return replace(best, status=Status.NOT_CONVERGED, message=without_tiles(reason))
    return best if best.status == Status.CONVERGED else None


def _excess(program: Program, session: Session, result: Result, tolerance: float) -> float:
    """The reports' worst uncertainty over what is asked, unless a richer space would be too dear."""
    if not program.reports or result.parameters > GOAL_WEIGHTS / 2:
        return 0.0
    extent = Extent(program, session.device)
    result.goals = read_goals(extent, result.networks[0], result.comparison, result.error_estimate)
    return max((goal.excess(tolerance) for goal in result.goals.values()), default=0.0)


def _results(program: Program, session: Session, tolerance: float) -> Iterator[Result]:
    domain, terms, history = Domain(program), program.galerkin, list[dict[str, float]]()
    if is_smooth_box(program, session):
        raise Unsuited("it is smooth, in a box")
    found, first = first_mesh(domain, tolerance, session.device)
    boundary, parts = Boundary(domain, first), _with_integrands(terms)
    if any(boundary.marks(term.where) is None for term in parts if term.where != Where()):
        raise Unsuited("a condition ends inside a face")
    if not (mesh := resolving(domain, first, boundary, parts)):
        raise Unsuited("the data are too narrow")
    local = [term for term in terms if term.kind == "weak" or term.where != Where()]
    refiner, last = Refiner(Features(found, first, boundary, local)), None
    constants = sum(not unknown.axes for unknown in program.unknowns)
    degrees = np.full(len(mesh), FIRST_DEGREE)
    while (degree := degrees.max()) <= HIGHEST_DEGREES[domain.dim]:
        space = Space(mesh, degrees, len(program.unknowns) - constants, constants)
        earlier = last and space.inherited(last.space, last.series)
        fit = _fitted(System(domain, boundary, space, terms), session, earlier, tolerance)
        level = Level(space, space.series(fit.weights), tails(space, fit))
        history.append({"step": len(history) + 1, "loss": fit.loss, "cells": len(mesh)})
        if last and earlier is not None:
            result = _judged(program, fit, last, level, earlier, tolerance)
            result.error_estimate = max(result.error_estimate, found.error)
            LOG.debug(
                "%d cells of degree %d, %d weights, estimate %.3g",
                len(mesh),
                degree,
                result.parameters,
                result.error_estimate,
            )
            done = math.log(min(result.error_estimate, 1)) / math.log(tolerance)
            session.progress(min(done, 1.0), f"{len(mesh)} cells, error about {result.error_estimate:.0e}")
            yield replace(result, history=[*history], steps=len(history))
        rises = raised(level.errors, mean_tails(space, fit, level.series)) | (degrees < TRUSTED_DEGREE - 1)
        del fit
        mesh, last = refiner.refined(mesh, level.errors), level
        degrees = (degrees + rises)[mesh.earlier]


def _with_integrands(terms: Sequence[Term]) -> list[Term]:
    """The terms, with each constraint replaced by what it integrates."""
    integrals = [(t, p) for t in terms for p in t.kernel.probes if isinstance(p, SpaceIntegral)]
    inner = [replace(term, kernel=kernel, where=where) for term, probe in integrals for kernel, where in probe.parts]
    return [term for term in terms if term.kind == "weak" or term.where != Where()] + inner


def _fitted(system: System, session: Session, earlier: Tensor | None, tolerance: float) -> Fit:
    space = system.space
    session.suit(space.numbers.size * space.numbers[0].size)
    start = (
        space.zeros() if system.linear else space.from_series(_start(system, session) if earlier is None else earlier)
    )
    fit = Fit(system, start).settle(SETTLED * tolerance)
    # Beside a resonance or an unstable root, a mode that these cells cannot yet hold may decide everything.
    if fit.definite is False:
        raise Unsuited("the energy has no minimum here")
    if space.degree <= TRUSTED_DEGREE and fit.recovery_error() > LOST:
        raise Unsuited("some change of the solution is free")
    if 0 < fit.weights.abs().max() < SMALLEST or fit.unsettled > tolerance:
        raise Unsuited("round-off is too large")
    return fit


def _start(system: System, session: Session) -> Tensor:
    """The series of a saved solution, or else of each unknown's guess or the mean of its given values."""
    space, program, (held, given) = system.space, system.domain.program, system.given()
    at_vertices = held[space.index[..., : space.mesh.dim + 1]], given[space.index[..., : space.mesh.dim + 1]]
    series = space.series(torch.ones_like(given))  # a number starts at 1, where it switches no term off
    series[:, : space.unknowns] = 0
    series[:, : space.unknowns, 0] = (at_vertices[1].sum((0, 2)) / at_vertices[0].sum((0, 2))).nan_to_num(0)
    network = FittedNetwork(program, space.mesh, space.degree, series.clone())
    for batch in batches(system.domain, space.mesh, np.arange(len(space.mesh)), space.degree + 1):
        points = batch.place.points.flatten(0, 1)
        guesses = {i: evaluate(program, network, u.guess, points) for i, u in enumerate(program.unknowns) if u.guess}
        for index, found in enumerate(values(program, session.start, points)) if session.start else guesses.items():
            series[batch.index, index] = found.view(len(batch.cells), -1).nan_to_num(0) @ space.reference.projection.T
    return series


def _judged(program: Program, fit: Fit, last: Level, level: Level, earlier: Tensor, tolerance: float) -> Result:
    space, widest = level.space, margin(last.errors, level.errors)
    # A cell that kept its degree has hardly changed, so its own highest units stand for its error.
    kept = space.mesh.tensor(space.degrees == last.space.degrees[space.mesh.earlier])
    earlier = earlier - kept[:, None, None] * space.highest(level.series)
    gap = compare(fit, level.series, earlier)
    exact = gap.estimate(program, tolerance) < EXACT
    estimate = gap.times(1 if exact else widest).estimate(program, tolerance)
    met = estimate <= tolerance and (exact or space.degree >= TRUSTED_DEGREE)
    if met and any(
        is_narrow_in_jets(fit.system.domain, term.kernel, fit.system.ranges)
        for term in _with_integrands(program.galerkin)
    ):
        raise Unsuited("a term is narrow in an unknown's value")
    # Reports take twice their change as their uncertainty, so the comparison lies half the margin away.
    rough = torch.lerp(level.series, earlier, 1.0 if exact else widest / CHANGE_MARGIN)
    network, comparison = (FittedNetwork(program, space.mesh, space.degree, each) for each in (level.series, rough))
    details, notes = {"cells": len(space.mesh), "degree": space.degree}, gap.notes(program, tolerance)
    if vector := [unknown.name for unknown in program.unknowns if unknown.in_vector]:
        notes.append(f"The error estimate is that of ({', '.join(vector)}) as one vector.")
    status = Status.CONVERGED if met else Status.UNFINISHED
    return Result(
        [network], status, estimate, int((~space.idle).sum()), 0, comparison=comparison, notes=notes, details=details
    )
