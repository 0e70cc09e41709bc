"""Points of a branch: each on a plane across it, with its tangent."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from symnn.program import Kernel, Term
from symnn.runtime.hp.adapt.indicators import Indicators
from symnn.runtime.hp.adapt.loop import STEPS, Equations
from symnn.runtime.hp.assembly.coupling_rows import CouplingRows, CouplingValues, Gradient
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.drivers.newton import Fit, gauss_newton
from symnn.runtime.hp.linalg.factor import Factor, least_squares
from symnn.runtime.hp.linalg.jacobian import Jacobian
from symnn.runtime.hp.run import Answer, Run
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.transfer import transfer

ACROSS = Term("condition", Kernel(lambda *_: (0.0, ())), 0)  # the term that a plane's row goes by
TANGENT_ACCURACY = 1e-10
KRYLOV = 12  # vectors: the Jacobians of one step differ by a compact operator, whose few large eigenvalues come first
REAL = 1e-3  # the relative imaginary part of an eigenvalue that may be a double real one


@dataclass(frozen=True)
class Plane:
    """Where the inner product of `normal` with the distance from `through` is zero. Both are weights on `space`."""

    space: FunctionSpace
    normal: Tensor
    through: Tensor

    def row(self, system: System) -> CouplingRows:
        space = system.space
        normal, through = transfer(self.space, torch.stack([self.normal, self.through]), space)
        vectors, cells = system.mass.apply(normal[None])[0], torch.arange(len(normal), device=space.device)
        sizes = system.mass.squares(normal).sqrt() * system.mass.volume[:, None]
        reading = _Distance(Gradient(0 * cells, cells, vectors, sizes), through)
        return CouplingRows(reading, cells[:1], normal.new_ones(1), system.height)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Distance:
    gradient: Gradient
    through: Tensor

    def __call__(self, weights: Tensor, linearise: bool) -> tuple[Tensor, Gradient]:
        return (self.gradient.vectors * (weights - self.through)).sum()[None], self.gradient


class OnPlane(Equations):
    """It keeps the fit that was last checked, and the richer one that checked it."""

    base: Fit
    rich: Fit

    def __init__(self, run: Run, terms: tuple[Term, ...], plane: Plane, floor: Tensor | float = 0.0) -> None:
        """`floor` is the least size that each unknown is measured by."""
        super().__init__(run, terms)
        self.plane, self.floor = plane, floor

    def fit(self, space: FunctionSpace, weights: Tensor, accuracy: float, limit: int = STEPS) -> Fit:
        system = System(space, self.terms)
        system.add(ACROSS, self.plane.row(system))
        fit = gauss_newton(self.run, system, weights, accuracy, limit, self.floor)
        return replace(fit, balances=fit.balances.clamp(min=self.floor))

    def unchecked(self, fit: Fit, level: float) -> Answer:
        self.base = fit
        return super().unchecked(fit, level)

    def judge(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        self.rich = rich
        return super().judge(coarse, rich, before, after, tolerance)


class Linearisation:
    """The equations and the plane's row, about a fit."""

    def __init__(self, fit: Fit, fresh: bool = True) -> None:
        self.fit, self.at = fit, fit.system.unweighted.evaluate(fit.weights)
        self.jacobian: Jacobian = fit.system.linearise(self.at)[1]
        self.factor: Factor = fit.system.factor(self.jacobian) if fresh else fit.factor

    def tangent(self) -> Tensor:
        """The change of the weights as the plane moves along its normal."""
        system, target = self.fit.system, self.fit.weights.new_zeros(self.fit.system.height)
        for (term, part), factors in zip(self.at.parts, system.weighting.parts, strict=True):
            if term is ACROSS and isinstance(part, CouplingValues):
                target[part.rows.rows] = replace(part, values=torch.ones_like(factors)).weighted(factors)

        def small(change: Tensor, total: Tensor) -> bool:
            return bool(change.norm() <= TANGENT_ACCURACY * total.norm())

        return least_squares(self.jacobian, self.factor, target[None], small)[0][0]

    def singular_share(self, earlier: Tensor) -> float | None:
        """How far from the `earlier` weights to the fit's the Jacobian is first singular, if it is anywhere.

        (1 - a) J0 + a J1 is singular where J1^+ J0 has the eigenvalue a/(a - 1), which Arnoldi's method finds.
        """
        system, space, mass = self.fit.system, self.fit.space, self.fit.system.mass
        before, scales = system.linearise(system.unweighted.evaluate(earlier))[1], space.owners @ self.fit.row_scales

        def image(vector: Tensor) -> Tensor:
            change = before.apply(vector) - self.jacobian.apply(vector)
            return least_squares(self.jacobian, self.factor, change, lambda *_: False, 2)[0]

        vectors, images = [space.random(1, 0) * scales * space.tensor(0.7 ** space.modes.sum(1))], list[Tensor]()
        for _ in range(KRYLOV):
            known = mass.flat(torch.cat(vectors) / scales)
            vectors[-1] = vectors[-1] / known[-1].norm()
            known[-1] /= known[-1].norm()
            images.append(new := image(vectors[-1]))
            for _ in range(2):
                new = new - torch.tensordot(known @ mass.flat(new / scales)[0], torch.cat(vectors), 1)
            if not mass.flat(new / scales).norm() > TANGENT_ACCURACY:
                break
            vectors.append(new)
        reduced = known @ mass.flat(torch.cat(images) / scales).T
        values = 1 + torch.linalg.eigvals(reduced.nan_to_num(0, 0, 0).cpu())
        negative = values.real[(values.real < 0) & (values.imag.abs() <= REAL * values.abs())]
        return float((negative / (negative - 1)).min()) if len(negative) else None
