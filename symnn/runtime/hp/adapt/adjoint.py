"""Where the error of a report comes from: each cell's residual, weighted by the report's adjoint.

With Jacobian A and weighted residual r, a report with gradient g is off by about  z . r,  where  z = A (A^T A)^-1 g.
Cell K's share is at most |z|_K |r|_K. See Becker and Rannacher, Acta Numerica 10 (2001), 1-102.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from symnn.program import Extreme, Kernel, LineIntegral, Normal, Report, SpaceIntegral
from symnn.runtime.hp.assembly.coupling_rows import Reading
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.integrals import Place
from symnn.runtime.quadrature import Array
from symnn.runtime.result import Goal


def report_excess(fit: Fit, goals: Mapping[str, Goal], tolerance: float) -> Array:
    """For each cell, its share of the worst excess over the tolerance that it causes in any report."""
    residuals, excess = fit.residual_norms.cpu().numpy(), np.zeros(len(fit.space.mesh))
    for report in fit.space.program.reports:
        if report.name in goals and (own := goals[report.name].excess(tolerance)) > 1:
            shares = residuals * _adjoint_norms(fit, report, goals[report.name])
            excess = np.maximum(excess, own * shares / (np.linalg.norm(shares) or 1.0))
    return excess


def _adjoint_norms(fit: Fit, report: Report, goal: Goal) -> Array:
    """By cell, in the units that make their products with the residual norms alike. 1 where there is no gradient."""
    if (gradient := _gradient(fit, report, goal)) is None:
        return np.ones(len(fit.space.mesh))
    adjoint = fit.jacobian.apply(fit.factor.solve(gradient[None] / gradient.abs().max()))[0]
    return (fit.system.residual_norms(adjoint) * fit.system.emphasis**2).cpu().numpy()


def _gradient(fit: Fit, report: Report, goal: Goal) -> Tensor | None:
    """By the weights. That of a crossing is a multiple of its kernel's, there."""
    space = fit.space
    if not _differentiable(report.kernel):
        return None
    point = (space.domain.lo + space.domain.hi) / 2
    for axis, value in (*report.fixed, *([] if report.crossing is None else [(report.crossing, goal.value)])):
        point[axis] = value
    _, found = Reading(space, report.kernel, Place(space.tensor(point[None])))(fit.weights, True)
    gradient = found and space.zeros().index_add_(0, found.cells, found.vectors)
    return gradient if isinstance(gradient, torch.Tensor) and 0 < gradient.abs().max() < torch.inf else None


def _differentiable(kernel: Kernel, on_boundary: bool = False) -> bool:
    return all(
        not isinstance(probe, Extreme)
        and (on_boundary or not isinstance(probe, Normal))
        and (not isinstance(probe, LineIntegral) or _differentiable(probe.integrand))
        and (not isinstance(probe, SpaceIntegral) or all(_differentiable(part, True) for part, _ in probe.parts))
        for probe in kernel.probes
    )
