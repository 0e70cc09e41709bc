"""Tells the root that a diffusing system settles at from the others, and finds it.

A steady equation has no time, but a second-order one can be given its own: u_t = a*laplace(u) + ..., with the sign
that makes it diffusion. Radiation's T^4, for one, has a negative root that no such evolution can reach.
"""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from symnn.runtime.hp.assembly.local_rows import LocalValues
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.assembly.weighted import WeightedSystem
from symnn.runtime.hp.drivers.newton import Fit, find_scales
from symnn.runtime.hp.linalg.factor import least_squares
from symnn.runtime.hp.rewrites import diffusing_unknown, with_inertia
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace

ROUGHLY = 1e-2  # all that a sign, or a start for Gauss-Newton, needs
FIRST_TIME_STEP = 0.1  # of the time of diffusion across the domain. Each next one is twice as long.
TIME_STEPS = 60  # enough for a body that takes 1e12 of those times to cool


def is_unstable(fit: Fit, self_heating: bool = False) -> bool:
    """Whether heating everything cools some place, which a stable state's maximum principle forbids.

    Berestycki, Nirenberg and Varadhan, Comm. Pure Appl. Math. 47 (1994). For a system it is only a suspicion.
    The solve is spared if no equation or condition heats itself, unless something else may be `self_heating`.
    """
    system, space = fit.system, fit.space
    heating, heated = fit.weights.new_zeros(system.height), []
    for (term, part), factors in zip(
        system.unweighted.evaluate(fit.weights).parts, system.weighting.parts, strict=True
    ):
        if not (term and isinstance(part, LocalValues)):
            continue
        unknown = diffusing_unknown(space.program, term) if term.kind == "equation" else _held_unknown(part)
        if unknown is None:
            if term.kind == "equation":
                return False
            continue
        conducting, absorbing = _coefficients(part, unknown, term.kind == "equation")
        sign = torch.where(conducting != 0, conducting, absorbing).sign()
        self_heating |= not term.kernel.linear and bool((sign * absorbing < 0).any())
        source = sign * (conducting.abs() + absorbing.abs()) * fit.scales[unknown]
        heating[part.rows.rows] = replace(part, values=source).weighted(factors)
        heated.append((part.rows, unknown))
    if not self_heating:
        return False

    def small(change: Tensor, total: Tensor) -> bool:
        return bool(change.norm() < ROUGHLY * total.norm())

    rise, plain = least_squares(fit.jacobian, fit.factor, heating[None], small)[0][0], ((0,) * space.dim,)
    rises = [
        rows.quadrature.jets(space.bases[u], rise[rows.cells, space.columns[u]], plain).ravel() / fit.scales[u]
        for rows, u in heated
    ]
    return bool((values := torch.cat(rises)).min() < -ROUGHLY * values.abs().max())


def _held_unknown(condition: LocalValues) -> int | None:
    """The unknown of a condition's highest derivative."""
    jet = max(condition.rows.jets, key=lambda jet: sum(jet.orders), default=None)
    return jet.unknown if jet else None


def _coefficients(part: LocalValues, unknown: int, inside: bool) -> tuple[Tensor, Tensor]:
    """Those of -laplace(u) inside or of dn(u) on a wall, for changes across the whole domain, and that of u."""
    quadrature = part.rows.quadrature
    domain, normals = quadrature.space.domain, quadrature.place.normals
    conducting, absorbing = torch.zeros_like(part.values), torch.zeros_like(part.values)
    for jet, slope in zip(part.rows.jets, part.slopes.unbind(1), strict=True):
        order = sum(jet.orders)
        if jet.unknown != unknown or order not in jet.orders[: domain.dim] + (0,):
            continue
        if not order:
            absorbing = slope
        elif inside and order == 2:
            conducting -= slope / domain.size[jet.orders.index(2)] ** 2
        elif not inside and order == 1 and normals is not None:
            conducting += slope * normals[..., jet.orders.index(1)] / domain.size[jet.orders.index(1)]
    return conducting, absorbing


def march_to_rest(run: Run, space: FunctionSpace) -> Tensor | None:
    """Pseudo-transient continuation from zero: (J + 1/dt) step = -F, with ever longer dt. None if nothing settles.

    Kelley and Keyes, SIAM J. Numer. Anal. 35 (1998).
    """
    program, weights = run.program, space.zeros()
    if any(term.kind == "equation" and diffusing_unknown(program, term) is None for term in program.terms):
        return None
    for count in range(TIME_STEPS):
        run.check()
        time_step = FIRST_TIME_STEP * 2**count
        system = System(space, tuple(with_inertia(program, term, 1 / time_step) for term in program.terms))
        if not (at := system.evaluate(weights)).is_finite():
            return None
        weighted = WeightedSystem.at(system, at, find_scales(system, at, 0.0)[0])
        residuals, jacobian = weighted.linearise(at)
        step = least_squares(jacobian, weighted.factor(jacobian), -residuals[None], lambda *_: True)[0][0]
        weights = weights + step
        if time_step > 1 and (system.mass.norms(step) <= ROUGHLY * system.mass.norms(weights)).all():
            return weights
    return None
