"""The error of a named network, from the equations and conditions themselves, whatever loss it was trained on.

One Gauss-Newton step in a richer space, on fresh points, gives a correction whose size is the error. Where that step
leaves much of the residual, or something narrow lies between the points, or the equation has no strong form on this
network, the tiled solver is the yardstick.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from symnn.program import Jet, Program, Settings
from symnn.runtime.evaluate import values
from symnn.runtime.neural.correction import estimate_by_correction
from symnn.runtime.neural.narrow import hidden_error, narrow_features
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.norm import MARGIN, ErrorNorm, Estimate
from symnn.runtime.neural.reference import through_reference
from symnn.runtime.neural.smoothness import roughness
from symnn.runtime.result import Session
from symnn.runtime.train import MOST_TILED_COORDINATES
from symnn.status import Status

ROUND_OFF = 1e-15
KINKED = 1e-3  # a module's roughness, above which its residual says nothing of its error
JUMP_HARM = 3.0  # error for each unit of a smaller roughness: a jump in slope bends the solution by about as much
LONGEST_CHECK = 30.0  # seconds for one tiled solve, so that a check during training leaves time to train
IMPOSSIBLE = (
    Status.NO_SOLUTION,
    Status.NOT_UNIQUE,
    Status.BLOW_UP,
)  # verdicts of the tiled solver on the problem itself


def estimate(network: NamedNetwork, session: Session | None) -> Estimate:
    """With no session it is quick: the tiled solver is not called."""
    program, random = network.program, np.random.default_rng(network.program.settings.seed + 1)
    strong = replace(program, terms=tuple(term for term in program.terms if term.kind not in ("energy", "weak")))
    tiled = len(program.coordinates) <= MOST_TILED_COORDINATES
    features = narrow_features(network, strong, np.random.default_rng(0))
    inside = [each.sample for each in features if each.sample is not None and not each.where.fixed]
    norm = ErrorNorm(network, random, inside if tiled else ())
    if not norm.own.isfinite().all():
        return Estimate(math.inf)
    if tiled and _is_pointwise(strong):
        return _pointwise(network, strong, norm)
    found, trusted = Estimate(1.0), False
    jumps = roughness(network, strong, norm.sample.points, random) if network.module else 0.0
    if _is_smooth_enough(network, strong) and jumps < KINKED:
        found, trusted = estimate_by_correction(network, norm, random)
        if (unseen := min(1.0, JUMP_HARM * jumps)) > found.error:
            found, trusted = replace(found, error=unseen), False
        for feature in features:
            if (hidden := hidden_error(network, feature, random)) > found.error:
                found, trusted = replace(found, error=hidden, narrow_line=feature.line), False
    if tiled and not trusted and session:
        found = _against_tiles(strong, norm, found, session)
    return replace(found, error=max(found.error, ROUND_OFF), kinked=jumps >= KINKED)


def _is_pointwise(program: Program) -> bool:
    probes = [probe for term in program.terms for probe in term.kernel.probes]
    alone = len(program.terms) == len(program.unknowns) == 1 and not program.unknowns[0].trial and not program.data
    return alone and probes == [Jet(0, (0,) * len(program.coordinates))]


def _pointwise(network: NamedNetwork, program: Program, norm: ErrorNorm) -> Estimate:
    """With no derivative in the equation, Newton's method at each point gives the error there."""
    value, (slope,) = program.terms[0].kernel.call(*norm.sample.points.unbind(-1), norm.own[0])
    return Estimate(max(MARGIN * norm.relative(-(value / slope).expand_as(norm.own)), ROUND_OFF))


def _is_smooth_enough(network: NamedNetwork, program: Program) -> bool:
    kinked = any(kind in ("relu", "hat") for kind, _ in network.design)
    second_order = any(max(unknown.orders, default=0) > 1 for unknown in program.unknowns)
    return not (kinked and second_order) and all(term.kind != "flux" for term in program.terms)


def _has_spare_directions(program: Program) -> bool:
    """A trial function that corrects the network by its values elsewhere is the same for many networks."""
    probes = [probe for unknown in program.unknowns if unknown.trial for probe in unknown.trial.probes]
    return any(isinstance(probe, Jet) and probe.at for probe in probes)


def _against_tiles(program: Program, norm: ErrorNorm, rough: Estimate, session: Session) -> Estimate:
    from symnn.runtime.hp import solver as hp

    if program.reference:
        return through_reference(norm, rough, _against_tiles(program.reference, norm, rough, session))
    tolerance = min(max(rough.error / 30, 1e-9), 1e-4)
    earlier = None  # the estimate from a looser solve that converged
    for _ in range(3):
        if (left := session.seconds - session.elapsed()) <= 0:
            break
        allowed = Session(min(left, LONGEST_CHECK), session.device)
        settings = Settings(tolerance=tolerance, boundary=program.settings.boundary, seconds=allowed.seconds)
        result = hp.train(replace(program, settings=settings), allowed)
        # Where a nonlinear solve finds no solution, another start might.
        proven = result.status != Status.NO_SOLUTION or all(term.kernel.linear for term in program.terms)
        proven &= result.status != Status.NOT_UNIQUE or not _has_spare_directions(program)
        if result.status in IMPOSSIBLE and proven and rough.error > 0.1:
            return replace(rough, fault=(result.status, result.message))
        if not result.networks or not math.isfinite(result.error_estimate):
            break
        gap = norm.relative(values(program, result.networks[0], norm.sample.points) - norm.own)
        found = Estimate(MARGIN * gap + result.error_estimate, result.networks[0])
        if result.status != Status.CONVERGED:
            if earlier:
                return min(earlier, found, key=lambda each: each.error)
            # The estimate of a solve that was cut short is unchecked, so it cannot lower the network's own.
            cut_short = result.status == Status.OUT_OF_TIME and found.error < rough.error
            return rough if rough.fault or cut_short else found
        if result.error_estimate <= gap or tolerance <= 1e-12:
            return found
        earlier, tolerance = found, max(result.error_estimate / 300, 1e-12)
    return earlier or rough
