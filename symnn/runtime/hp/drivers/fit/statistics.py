"""What noise in the data does to a fit."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from symnn.runtime.hp.assembly.data_rows import data_size
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.linalg.factor import least_squares
from symnn.runtime.hp.run import Answer
from symnn.status import Status

PROBES = 64  # random disturbances of the data; with fewer data than this, each is disturbed in turn
DEVIATIONS = 12
UNSEEN = 1e-7  # a number that moves the data by less than this, relatively, is not determined by them


class Sensitivity(NamedTuple):
    squares: float  # of the misses, in the rows' units
    rows: int
    freedom: float  # the degrees of freedom that the fit has used
    responses: Tensor  # changes of the weights, whose squares sum to their variance under noise of 1


def sensitivity(fit: Fit) -> Sensitivity:
    rows = torch.cat([part.rows[part.roots > 0] for term, part in fit.system.parts if term and term.kind == "data"])
    misses = fit.system.residuals(fit.weights)[rows]
    if len(rows) <= PROBES:
        probes = torch.eye(len(rows), dtype=misses.dtype, device=misses.device)
    else:
        signs = torch.randint(2, (PROBES, len(rows)), generator=torch.Generator().manual_seed(0), device="cpu")
        probes = (2 * signs - 1).to(misses) / math.sqrt(PROBES)
    targets = misses.new_zeros(len(probes), fit.jacobian.height).index_copy_(1, rows, probes)
    responses = least_squares(fit.jacobian, fit.factor, targets, lambda *_: False, 3)[0]
    freedom = float((fit.jacobian.apply(responses)[:, rows] * probes).sum())
    return Sensitivity(float(misses @ misses), len(rows), freedom, responses)


def add_statistics(answer: Answer, fit: Fit, numbers: list[int]) -> None:
    """Gives the answer its numbers' standard errors, and the deviations for those of reports."""
    space, program, spreads = fit.space, fit.space.program, _spreads(fit, numbers)
    squares, rows, freedom, responses = sensitivity(fit)
    unit = fit.system.fixed_factors["data"] / data_size(program)  # a row's value for a miss of 1, or of one noise
    noise = math.sqrt(squares / (rows - freedom)) if rows > freedom + 0.5 else math.nan
    if all(column.noise for column in program.data):
        if noise > unit * (1 + 3 / math.sqrt(max(rows - freedom, 1))):
            misses = f"The fit misses the data by {noise / unit:.3g} times their stated noise"
            answer.notes.append(f"{misses}: the model or the noise is wrong. Standard errors follow the misses.")
        else:
            noise = unit
    answer.uncertainty = {program.unknowns[n].name: noise * spread for n, spread in zip(numbers, spreads, strict=True)}
    if program.reports and math.isfinite(noise):
        relative = fit.system.mass.flat(responses / (space.owners @ fit.scales))
        directions, sizes, _ = torch.linalg.svd(relative, full_matrices=False)
        changes = torch.tensordot(directions[:, sizes > 1e-4 * sizes[0]][:, :DEVIATIONS].T, responses, 1)
        answer.deviations = [(space, fit.weights + noise * change) for change in changes]


def _spreads(fit: Fit, numbers: list[int]) -> list[float]:
    """Each number's standard error under noise of 1 in the rows. Fails if the data do not see one."""
    if not numbers:
        return []
    space = fit.space
    pulls = fit.weights.new_zeros(len(numbers), *fit.weights.shape)
    for pull, index in zip(pulls, numbers, strict=True):
        pull[:, space.columns[index]] = 1 / len(pull)
    targets = pulls.new_zeros(len(pulls), fit.jacobian.height)
    moved = least_squares(fit.jacobian, fit.factor, targets, lambda *_: False, 12, pulls)[0]
    spreads = (moved * pulls).sum((1, 2)).abs().sqrt()
    seen = torch.maximum(fit.scales, fit.balances)[numbers] / (fit.system.fixed_factors["data"] * spreads) > UNSEEN
    if unseen := [space.program.unknowns[index].name for index, ok in zip(numbers, seen, strict=True) if not ok]:
        raise Failure(
            Status.NOT_DETERMINED,
            f"The data do not determine {' and '.join(unseen)}: other values fit them as well. Give one of them "
            "as a `param`, combine them into one unknown, or add measurements that depend on them.",
        )
    return spreads.tolist()
