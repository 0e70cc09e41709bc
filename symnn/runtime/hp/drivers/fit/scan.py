"""Numbers of any magnitude at which the equations best suit the measured fields.

The fields are held, so nothing is solved: one call of a kernel tries every value of one number, and the other numbers
take a linear least-squares step for each. This is gradient matching: Varah, SIAM J. Sci. Stat. Comput. 3 (1982).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Kernel, Probe, Program, Where
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.quadrature import Array, rule_on

DECADES = 20  # either side of the start
PER_DECADE = 120  # a step of 2% finds a frequency of up to some twenty periods; windows find the rest
POINTS = 160  # at random, so that no frequency is an alias of another
STIRRING = 0.2  # of a field's size
SAME_UNITS = 30.0  # a size within this factor of 1 is no better a start than 1


def balanced(space: FunctionSpace, weights: Tensor) -> Tensor:
    """Gives each number with no guess the size at which its term matches the terms with no number: 1 has no units."""
    program, weights = space.program, weights.clone()
    numbers = number_indices(program)
    # A field that starts flat, or at an equilibrium, would switch terms off.
    sizes = torch.stack([weights[:, columns].norm(dim=1).max() for columns in space.columns])
    low = space.tensor(space.modes.sum(1) <= space.order + 1)
    stirred = weights + STIRRING * space.random(1, 0)[0] * low * (space.owners @ sizes)
    found: dict[int, float] = {}
    for kernel in _equations(program, set(range(len(program.unknowns)))):
        _, _, slopes = _Residuals(space, stirred, [kernel], numbers).at(weights.new_zeros(1, len(numbers)))
        for index, size in zip(numbers, (1 / slopes[0].norm(dim=1)).tolist(), strict=True):
            if 0 < size < math.inf and not program.unknowns[index].guess:
                found[index] = min(size, found.get(index, math.inf))
    for index, size in found.items():
        if weights[0, space.columns[index]] == 1 and not 1 / SAME_UNITS < size < SAME_UNITS:
            weights[:, space.columns[index]] = size
    return weights


def number_indices(program: Program) -> list[int]:
    return [index for index, unknown in enumerate(program.unknowns) if not unknown.axes]


def measured_fields(program: Program) -> set[int]:
    return {probe.unknown for column in program.data for probe in column.kernel.probes if isinstance(probe, Jet)}


def distinct_sites(program: Program) -> Array:
    """How many values the data take along each axis."""
    return np.array([len(np.unique(axis)) for axis in np.concatenate([each.points for each in program.data]).T])


def _equations(program: Program, known: set[int]) -> list[Kernel]:
    """Those that read only these unknowns, each at its own point."""
    kernels = [term.kernel for term in program.terms if term.kind == "equation"]
    return [k for k in kernels if all(isinstance(p, Jet) and not p.at and p.unknown in known for p in k.probes)]


def scanned(space: FunctionSpace, weights: Tensor) -> Tensor | None:
    """The weights with better numbers, or None if no equation reads only numbers and fields that the data show."""
    if distinct_sites(space.program).min() < 4 * space.order:  # too few to tell a derivative
        return None
    numbers = number_indices(space.program)
    kernels = _equations(space.program, {*numbers, *measured_fields(space.program)})
    numbers = [n for n in numbers if any(Jet(n, (0,) * space.dim) in kernel.probes for kernel in kernels)]
    if not numbers:
        return None
    residuals, columns = _Residuals(space, weights, kernels, numbers), [space.columns[n].start for n in numbers]
    best = weights[0, columns]
    if residuals.are_linear(best):  # then Gauss-Newton finds them in one step
        return weights
    magnitudes = space.tensor(np.logspace(-DECADES, DECADES, 2 * DECADES * PER_DECADE + 1))
    for _ in range(min(len(numbers), 2)):
        found = []
        for slot in range(len(numbers)):
            trials = best.repeat(len(magnitudes), 1)
            trials[:, slot] = magnitudes * (float(best[slot]) or 1.0)
            found.append(residuals.least(trials, slot))
        best = min(found, key=lambda each: each[0])[1]
    weights = weights.clone()
    weights[:, columns] = best
    return weights


class _Residuals:
    def __init__(self, space: FunctionSpace, weights: Tensor, kernels: list[Kernel], numbers: list[int]) -> None:
        mesh, network = space.mesh, TiledNetwork(space, weights)
        nodes = rule_on(space.domain, Where(), mesh.lo, mesh.hi, space.degree, space.device)
        shares = (nodes.weights / nodes.weights.sum()).cpu().numpy()
        self.points = nodes.points[space.tensor(np.random.default_rng(0).choice(len(shares), POINTS, p=shares))]
        self.kernels, self.slots = kernels, {Jet(n, (0,) * space.dim): slot for slot, n in enumerate(numbers)}
        jets = list(dict.fromkeys(p for kernel in kernels for p in kernel.probes if isinstance(p, Jet)))
        values = network.jets(self.points, [(jet.unknown, jet.orders) for jet in jets])
        self.fields: dict[Probe, Tensor] = dict(zip(jets, values, strict=True))

    def _calls(self, trials: Tensor) -> Iterator[tuple[Kernel, Any, tuple[Any, ...]]]:
        inputs = dict(self.fields)
        inputs.update((jet, trials[:, slot, None]) for jet, slot in self.slots.items())
        for kernel in self.kernels:
            yield kernel, *kernel.call(*self.points.T, *(inputs[probe] for probe in kernel.probes))

    def are_linear(self, numbers: Tensor) -> bool:
        """Whether no slope by a number reads a number, which would give it a row for each trial."""
        for kernel, _, derivatives in self._calls(numbers[None]):
            slopes = [slope for probe, slope in zip(kernel.probes, derivatives, strict=True) if probe in self.slots]
            if any(isinstance(slope, Tensor) and slope.ndim == 2 for slope in slopes):
                return False
        return True

    def at(self, trials: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each row of numbers: a score free of units, each equation's rows over their norm, and their slopes."""
        score, rows, slopes = trials.new_zeros(len(trials)), [], []
        for kernel, value, derivatives in self._calls(trials):
            value = value.expand(len(trials), POINTS)
            norm, by_probe = value.norm(dim=1, keepdim=True), dict(zip(kernel.probes, derivatives, strict=True))
            score += norm[:, 0].log()
            rows.append(value / norm)
            slopes.append(torch.stack([(by_probe.get(jet, 0.0) / norm).expand_as(value) for jet in self.slots], 1))
        return score.nan_to_num(torch.inf, torch.inf), torch.cat(rows, 1), torch.cat(slopes, 2)

    def least(self, trials: Tensor, held: int) -> tuple[float, Tensor]:
        """The best score and its numbers, with or without a step in all the numbers but one."""
        scores, rows, slopes = self.at(trials)
        if len(self.slots) > 1:
            slopes[:, held] = 0
            lengths = slopes.norm(dim=2, keepdim=True)
            slopes = (slopes / lengths).nan_to_num(0, 0, 0)
            gram = slopes @ slopes.mT + 1e-12 * torch.eye(len(self.slots), dtype=rows.dtype, device=rows.device)
            steps = torch.linalg.solve_ex(gram, slopes @ rows[..., None])[0] / lengths
            stepped = trials - steps[..., 0].nan_to_num(0, 0, 0)
            better = (after := self.at(stepped)[0]) < scores
            scores, trials = after.minimum(scores), torch.where(better[:, None], stepped, trials)
        # A value whose neighbours do badly is a chance hit, as a phase of 1e14 is.
        scores = torch.nn.functional.max_pool1d(scores[None], 3, 1, 1)[0]
        return float(scores.min()), trials[scores.argmin()]
