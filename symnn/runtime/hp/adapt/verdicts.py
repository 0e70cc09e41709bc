"""Tells a solution from a least-squares compromise, and one answer from many."""

from __future__ import annotations

from symnn.runtime.hp.adapt.estimate import weakest_mode
from symnn.runtime.hp.adapt.indicators import Indicators
from symnn.runtime.hp.assembly.moments import greatest_boost
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.linalg.factor import least_squares
from symnn.status import Status

FAINT = 1e-7  # a resistance below this may be hidden by the factor's shift
SINGULAR = 1e-11
UNMET = 1e-3  # of the sources: a residual that is no round-off


def check_unique(fit: Fit, found: Indicators) -> float:
    """Fails if the equations do not resist some change of the solution. Otherwise returns their least resistance."""
    resistance, mode = weakest_mode(fit)
    if resistance >= SINGULAR:
        return resistance
    # At a resonance the mode grows until any residual looks small beside it, so the sources are the yardstick.
    left, sources = (float(fit.system.residuals(weights).norm()) for weights in (fit.weights, fit.space.zeros()))
    if found.inconsistent() or (fit.system.linear and left > UNMET * sources > 0):
        raise no_solution(fit)
    name = fit.space.program.unknowns[int((fit.system.mass.norms(mode) / fit.row_scales).argmax())].name
    raise Failure(
        Status.NOT_UNIQUE,
        f"The equations and conditions do not determine {name}: it can change without breaking them. Add a "
        f"condition that fixes it, such as its value at a point or `integral({name}) = 0`, or move a parameter "
        "off its resonance.",
    )


def shared_error(coarse: Fit, rich: Fit, found: Indicators, tolerance: float) -> float | None:
    """An error that both fits could have, or None if only more features can tell. Fails if there is no one answer."""
    resistance, boost = check_unique(rich, found), greatest_boost(rich.space.degree, rich.space.order)
    # Where a coefficient jumps at a value of the unknown, Gauss-Newton can circle, and leave a misfit of its own.
    if found.inconsistent() and found.residual_norm() > max(tolerance * resistance * boost, boost * rich.unsettled):
        raise no_solution(rich)
    # A resistance that changes as features are added is the truncation's, and may hide a zero.
    before = weakest_mode(coarse)[0] if resistance < 1e-3 else resistance
    if min(resistance, before) < min(1e-4, 0.12 * max(resistance, before)):
        return None
    return _left_to_move(rich) if resistance < FAINT else 0.0


def _left_to_move(fit: Fit) -> float:
    """How far a patient solve still moves the fit, in directions too faint for the usual one to notice."""
    step = least_squares(fit.jacobian, fit.factor, -fit.system.residuals(fit.weights)[None], lambda *_: False, 8)[0]
    return float((fit.system.mass.norms(step[0]) / fit.scales).max())


def no_solution(fit: Fit) -> Failure:
    if fit.system.linear:
        cause = (
            "Check that the sources balance the fluxes, that no parameter is at a resonance, and the conditions' signs."
        )
        return Failure(Status.NO_SOLUTION, f"The equations and conditions cannot all hold. {cause}")
    return Failure(
        Status.NO_SOLUTION,
        "No solution was found: the equations keep a residual that refinement does not remove. There may be none "
        "for these parameters. If there is one, give a `guess`, or start `--from` an easier case.",
    )


def stalled(estimate: float, tolerance: float) -> Failure:
    if estimate < 1e-9:
        return Failure(Status.ROUND_OFF, f"Round-off holds the error at about {estimate:.0e}.")
    return Failure(
        Status.STALLED,
        f"Refinement stopped helping at an error of about {estimate:.0e}, above the tolerance of {tolerance:g}. "
        "The problem may be ill-posed or very sensitive, or its solution discontinuous.",
    )
