"""Finds an ODE that cannot be solved over its whole range at once, because a mode fades and then regrows.

Least squares holds errors small beside the solution's peak. Where a mode dips below that and grows again, the two sides
of the dip no longer determine each other, and both solves leave the far side at zero. A two-point problem is well
conditioned only if its modes have a dichotomy: each either fades or grows throughout (Ascher, Mattheij and Russell,
Numerical Solution of Boundary Value Problems for Ordinary Differential Equations).
"""

from __future__ import annotations

import math
from typing import TypeGuard

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Kernel, Where
from symnn.runtime.hp.drivers.march.symbol import Symbol
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.quadrature import rule_on
from symnn.runtime.slopes import value_and_slopes
from symnn.status import Status

DEEPEST = 1e9  # of a dip; a shallower one leaves a resistance that the check for uniqueness can measure


def check_dichotomy(space: FunctionSpace, weights: Tensor) -> None:
    """Fails if, linearised about these weights, a mode has too deep a dip. Only a line is checked."""
    program, network = space.program, TiledNetwork(space, weights)
    kernels = [term.kernel for term in program.terms if term.kind == "equation"]
    fields = [index for index, unknown in enumerate(program.unknowns) if unknown.axes]
    jets = [(row, probe) for row, kernel in enumerate(kernels) for probe in kernel.probes if _is_local(probe)]
    line = program.coordinates[0]
    inner = any(line.lo < value < line.hi for term in program.terms for _, value in term.where.fixed)
    # An unknown number in an equation, or a condition inside the range, can join the two sides.
    if space.dim > 1 or inner or len(kernels) != len(fields) or {jet.unknown for _, jet in jets} != set(fields):
        return
    if not any(jet.orders[0] for _, jet in jets) or all(map(_has_constant_slopes, kernels)):
        return
    rule = rule_on(space.domain, Where(), space.mesh.lo, space.mesh.hi, space.degree, space.device)
    points, lengths = (each[rule.points[:, 0].argsort()] for each in (rule.points, rule.weights))
    slopes = torch.cat([value_and_slopes(program, network, kernel, points)[1] for kernel in kernels], 1).cpu().numpy()
    slopes = slopes[:, [_is_local(probe) for kernel in kernels for probe in kernel.probes]]
    symbol = Symbol([(row, fields.index(jet.unknown), jet) for row, jet in jets], slopes, 0)
    rates = np.sort(symbol.roots(0, np.zeros((len(points), 1)))[:, 0].real)
    logs = np.cumsum(rates * lengths.cpu().numpy()[:, None], 0)
    depths = (np.minimum(np.maximum.accumulate(logs), np.maximum.accumulate(logs[::-1])[::-1]) - logs).max(1)
    if depths.max() > math.log(DEEPEST):
        raise Failure(
            Status.UNSTABLE,
            f"A change of the solution fades by about {depths.max() / math.log(10):.0f} digits towards {line.name} = "
            f"{float(points[depths.argmax(), 0]):.3g} and grows again beyond, which a solve of the whole range at "
            "once cannot follow. An initial value problem can: declare the coordinate with `time`, and give every "
            "condition at its start. Otherwise split the range there.",
        )


def _has_constant_slopes(kernel: Kernel) -> bool:
    """The generated code gives those as plain numbers. Modes then keep their rates, and cannot dip."""
    one = torch.ones(1, dtype=torch.float64)
    return not any(isinstance(slope, Tensor) for slope in kernel.call(*[one] * (1 + len(kernel.probes)))[1])


def _is_local(probe: object) -> TypeGuard[Jet]:
    return isinstance(probe, Jet) and not probe.at
