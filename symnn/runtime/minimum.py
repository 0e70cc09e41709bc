"""Tests that a solution of the Euler-Lagrange equations is a minimum, by the second variation of its functional.

The variations are polynomials that keep the conditions. One that lowers the functional proves a saddle; finding none
is evidence only, so a true minimum is never refused.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Kernel, Probe, Program, SpaceIntegral, Where
from symnn.runtime.evaluate import evaluate
from symnn.runtime.integrals import Place, probe_kernel, spread
from symnn.runtime.legendre import legendre
from symnn.runtime.quadrature import radial_measure, rule
from symnn.runtime.result import Network, Result
from symnn.status import SOLVED, Status

DEGREES = (16, 12, 8, 4)  # for one coordinate, two, three and four; no rule beyond that is good enough for a proof
MOST_VARIATIONS = 700
POINTS_AT_ONCE = 8192
KEPT = 1e-10  # a variation keeps the conditions if it breaks them by less than this
NEGATIVE = 1e-6  # of the sum of the sizes of the terms of a second variation


def checked_for_minimum(program: Program, result: Result) -> Result:
    """The same result, unless it solved the equations of a `minimize` and found a saddle or a maximum."""
    energies = [term for term in program.terms if term.kind == "energy"]
    if program.settings.loss != "residual" or not energies or result.status not in SOLVED:
        return result
    if program.axes("parameter") or len(program.coordinates) > len(DEGREES):
        return result
    with torch.no_grad():
        if not _Variations(program, result.networks[0]).lower_the_functional():
            return result
    cause = f"The solution makes the functional on line {energies[0].line} stationary, but a small change lowers it."
    return replace(result, status=Status.NOT_A_MINIMUM, message=Status.NOT_A_MINIMUM.explained(cause))


class _Variations:
    """Legendre polynomials for each unknown function, as changes to a network's outputs."""

    def __init__(self, program: Program, network: Network) -> None:
        self.program, self.network = program, network
        count = len(program.coordinates)
        self.fields = [index for index, unknown in enumerate(program.unknowns) if unknown.axes]
        self.degree = DEGREES[count - 1]
        while self.degree and len(self.fields) * math.comb(self.degree + count, count) > MOST_VARIATIONS:
            self.degree -= 1
        choices = itertools.combinations_with_replacement(range(count + 1), self.degree)
        self.powers = np.array([np.bincount(choice, minlength=count + 1)[:count] for choice in choices])

    def lower_the_functional(self) -> bool:
        free = self._admissible()
        second, size = free.new_zeros(2, free.shape[1], free.shape[1])
        for term in (term for term in self.program.terms if term.kind == "energy"):
            assert term.kernel.hessian is not None
            for place, weights in self._places(term.where):
                rows = term.kernel.hessian(*place.arguments(), *self._inputs(term.kernel, place))
                jets = {index: self._jet(probe, place) @ free for index, probe in self._varied(term.kernel)}
                for i, left in jets.items():
                    pulled = torch.zeros_like(left)
                    for j in (j for j in jets if isinstance(rows[i][j], Tensor) or rows[i][j]):
                        pulled.addcmul_((weights * spread(rows[i][j], weights))[:, None], jets[j])
                    second += left.T @ pulled
                    size += left.T @ ((weights * spread(rows[i][i], weights)).abs()[:, None] * left)
        total = second + NEGATIVE * size
        if not total.numel() or not total.isfinite().all():
            return False
        values = torch.linalg.eigvalsh(total)
        return bool(values[0] < -KEPT * values.abs().max())

    def _admissible(self) -> Tensor:
        """Columns that span the variations under which every essential condition holds, to first order."""
        count = len(self.fields) * len(self.powers)
        blocks = [self.network.boxes()[0].new_zeros(count, count)]
        for term in self.program.terms:
            if term.kind == "condition" and not term.natural:
                # A condition on integrals alone says the same at every point, so one point serves.
                limit = None if any(isinstance(probe, Jet) for probe in term.kernel.probes) else 1
                for place, _ in itertools.islice(self._places(term.where), limit):
                    blocks.append(self._change(term.kernel, place.take(slice(limit))))
        blocks += self._periodicity()
        rows = torch.cat([block / block.abs().max().clamp(min=1e-300) for block in blocks])
        _, sizes, directions = torch.linalg.svd(rows.nan_to_num(), full_matrices=False)
        return directions[sizes <= KEPT * sizes[0]].T

    def _periodicity(self) -> Iterator[Tensor]:
        for axis, coordinate in enumerate(self.program.coordinates):
            for place, _ in self._places(Where(((axis, coordinate.lo),))) if coordinate.periodic else ():
                for field in self.fields:
                    for order in range(self.program.unknowns[field].orders[axis] // 2):
                        orders = tuple(order * (each == axis) for each in range(len(self.program.coordinates)))
                        far = Jet(field, orders, ((axis, coordinate.hi),))
                        yield self._jet(far, place) - self._jet(Jet(field, orders), place)

    def _change(self, kernel: Kernel, place: Place) -> Tensor:
        """The derivative of a kernel at each point along each variation."""
        like = place.points[:, 0]
        _, slopes = kernel.call(*place.arguments(), *self._inputs(kernel, place))
        total = like.new_zeros(len(like), len(self.fields) * len(self.powers))
        for index, probe in self._varied(kernel):
            total += spread(slopes[index], like)[:, None] * self._jet(probe, place)
        for slope, integral in zip(slopes, kernel.probes, strict=True):
            for inner, where in integral.parts if isinstance(integral, SpaceIntegral) else ():
                for nodes, weights in self._places(where):
                    total += spread(slope, like)[:, None] * (weights @ self._change(inner, nodes))
        return total

    def _varied(self, kernel: Kernel) -> list[tuple[int, Jet]]:
        pairs = enumerate(kernel.probes)
        return [(index, probe) for index, probe in pairs if isinstance(probe, Jet) and probe.unknown in self.fields]

    def _inputs(self, kernel: Kernel, place: Place) -> list[Tensor]:
        def read(probe: Probe) -> Tensor:
            plain = probe_kernel(probe)
            return evaluate(self.program, self.network, plain, place.points, normals=place.normals)

        return [read(probe) for probe in kernel.probes]

    def _jet(self, jet: Jet, place: Place) -> Tensor:
        """A jet of each variation: points by variations."""
        points = place.moved(self.program, jet)
        block = points.new_ones(len(points), len(self.powers))
        for axis, (coordinate, order) in enumerate(zip(self.program.coordinates, jet.orders, strict=True)):
            scale = 2 / (coordinate.hi - coordinate.lo)
            along = legendre((points[:, axis] - coordinate.lo) * scale - 1, self.degree + 1, order)
            block *= along[:, self.powers[:, axis]] * scale**order
        return torch.cat([block * (field == jet.unknown) for field in self.fields], 1)

    def _places(self, where: Where) -> Iterator[tuple[Place, Tensor]]:
        lo, hi, order = self.network.boxes()
        found = rule(self.program, where, lo, hi, max(order, self.degree + 2))
        weights = found.weights * radial_measure(self.program, found.points)
        for start in range(0, len(weights), POINTS_AT_ONCE):
            rows = slice(start, start + POINTS_AT_ONCE)
            yield Place(found.points, normals=found.normals).take(rows), weights[rows]
