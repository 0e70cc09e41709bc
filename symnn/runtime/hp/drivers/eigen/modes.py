"""Eigenvalue problems, A u = lambda B u, by block Arnoldi on the map from u to y, where (A - shift B) y = B u."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from symnn.program import Where
from symnn.runtime.evaluate import values as unknown_values
from symnn.runtime.hp.adapt.estimate import margin, pollution_margin
from symnn.runtime.hp.adapt.indicators import NOISE, ORDER, Indicators
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.adapt.loop import Equations, adapt
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.drivers.eigen.shifts import NoLowest, Search
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import Answer, Run
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.quadrature import radial_measure, rule_on
from symnn.status import Status

NOT_REAL = Status.COMPLEX_EIGENVALUE, "An eigenvalue that was asked for is not real, which is not supported."


class Modes(Equations):
    """A fit's weights are a stack of modes, the wanted ones first."""

    def __init__(self, run: Run) -> None:
        assert run.program.spectrum
        self.spectrum = run.program.spectrum
        # Split into real parts, a complex problem has each mode twice: itself, and i times it.
        self.twice = any(unknown.part_of for unknown in run.program.unknowns)
        self.count = self.spectrum.count * (1 + self.twice)
        self.search = Search(run, self.count)
        super().__init__(run, self.search.terms)
        self.spare: tuple[FunctionSpace, Tensor] | None = None
        self.values: dict[FunctionSpace, Tensor] = {}

    def fit(self, space: FunctionSpace, weights: Tensor, accuracy: float) -> Fit:
        system = System(space, self.terms)
        values, modes, pencil = self.search.find(system, weights, accuracy)
        self.values[space], self.spare = values, (space, modes)
        values, modes = values[: self.count].real, modes[: self.count]
        residuals = pencil.residuals(values, modes).square().mean(0).sqrt()
        self.run.record(float(residuals @ residuals), len(space.mesh))
        scales = system.mass.norms(modes).square().mean(0).sqrt()
        ones = torch.ones_like(scales)
        return Fit(
            pencil.system,
            modes,
            pencil.shifted,
            pencil.factor,
            row_scales=ones,
            scales=ones * scales.max(),
            balances=0 * ones,
            residual_norms=pencil.system.residual_norms(residuals),
            oscillation=0 * pencil.system.emphasis,
            unsettled=0.0,
        )

    def unchecked(self, fit: Fit, level: float) -> Answer:
        return self._answer(fit, min(ORDER * level, 1.0))

    def judge(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        space, mass = rich.space, rich.system.mass
        values, earlier = self.values[space][: self.count], self.values[coarse.space]
        size = values.abs().clamp(min=1e-3 * self.search.unit)
        if (values.imag.abs() > 1e3 * tolerance * size).any():
            raise Failure(*NOT_REAL)
        # A repeated eigenvalue's modes are only fixed as a set, so each is compared with all that lie close.
        moved = transfer(coarse.space, self.coarse_modes, space)
        known = mass.flat(moved)
        gaps = []
        for value, scale, mode in zip(values, size, mass.flat(rich.weights), strict=True):
            distances = (earlier - value).abs()
            close = torch.linalg.qr(known[distances <= distances.min() + 1e-3 * scale].T)[0]
            gaps.append(max(float((mode - close @ (close.T @ mode)).norm()), float(distances.min() / scale)))
        widest = max(
            margin(before.residual_norm(), after.residual_norm()), pollution_margin(space.program, before, after)
        )
        estimate = max(max(gaps) * widest, after.residual_norm(), NOISE)
        answer, rough = self._answer(rich, estimate), []
        for value, (_, mode) in zip(answer.eigenvalues, answer.states, strict=True):
            distances = (earlier - value).abs()
            close = distances <= distances.min() + 1e-3 * max(abs(value), 1e-3 * self.search.unit)
            # The nearest combination of the coarse modes has this one's sign and, if repeated, its orientation.
            shares = torch.linalg.pinv(known[close].T) @ mass.flat(self._without_value(space, mode))
            rough.append(torch.tensordot(shares, self.coarse_modes[close], 1))
            rough[-1][:, coarse.space.columns[self.spectrum.unknown]] = earlier[distances.argmin()].real
        return replace(answer, checked=True, mode_comparisons=[(coarse.space, mode) for mode in rough])

    def _without_value(self, space: FunctionSpace, mode: Tensor) -> Tensor:
        mode = mode.clone()
        mode[:, space.columns[self.spectrum.unknown]] = 0
        return mode

    def fit_richer(self, space: FunctionSpace, weights: Tensor, accuracy: float) -> Fit:
        assert self.spare
        self.coarse_modes = self.spare[1]
        return self.fit(space, weights, accuracy)

    def _answer(self, fit: Fit, estimate: float) -> Answer:
        space, values = fit.space, self.values[fit.space][: self.count].real
        order = values.argsort()
        values, modes = self._distinct(fit, values[order], fit.weights[order])
        modes = torch.stack([self._normalised(fit, mode) for mode in modes])
        modes[..., space.columns[self.spectrum.unknown]] = values[:, None, None]
        return Answer([(space, mode) for mode in modes], estimate, eigenvalues=values.tolist())

    def _distinct(self, fit: Fit, values: Tensor, modes: Tensor) -> tuple[Tensor, Tensor]:
        """Orthogonal modes for each repeated eigenvalue, less those that are i times another."""
        flat, unit, kept = fit.system.mass.flat, self.search.unit, []
        basis: list[tuple[int, Tensor]] = []
        for index, mode in enumerate(modes):
            for other, earlier in basis:
                if abs(values[other] - values[index]) <= 10 * self.run.tolerance * (abs(values[index]) + unit):
                    mode = mode - (flat(mode) @ flat(earlier)) * earlier
            if not self.twice or flat(mode).norm() > 0.1:
                kept.append((index, mode := mode / flat(mode).norm()))
                basis += [(index, mode), (index, self._times_i(fit.space, mode))][: 1 + self.twice]
        kept = kept[: self.spectrum.count]
        return values[[index for index, _ in kept]], torch.stack([mode for _, mode in kept])

    def _times_i(self, space: FunctionSpace, mode: Tensor) -> Tensor:
        parts = [
            columns for columns, unknown in zip(space.columns, space.program.unknowns, strict=True) if unknown.part_of
        ]
        turned = torch.zeros_like(mode)
        for real, imaginary in zip(parts[::2], parts[1::2], strict=True):
            turned[:, real], turned[:, imaginary] = -mode[:, imaginary], mode[:, real]
        return turned

    def _normalised(self, fit: Fit, mode: Tensor) -> Tensor:
        """With unit integral of its square, and its largest value positive."""
        space, network = fit.space, TiledNetwork(fit.space, mode)
        nodes = rule_on(space.domain, Where(), space.mesh.lo, space.mesh.hi, space.degree + 2, space.device)
        fields = [index for index, unknown in enumerate(space.program.unknowns) if unknown.axes]
        found = unknown_values(space.program, network, nodes.points)[fields]
        norm = (found.square().sum(0) @ (nodes.weights * radial_measure(space.program, nodes.points))).sqrt()
        return mode * found.ravel()[found.abs().argmax()].sign() / norm


def solve_modes(run: Run, initial: InitialMesh, first: FunctionSpace) -> None:
    modes = Modes(run)
    try:
        adapt(modes, initial, first, first.zeros()[None], run.tolerance)
    except Failure as failure:
        lost = failure.status == Status.NO_SOLUTION or (failure.status == Status.STALLED and run.best.estimate >= 1)
        if not lost or isinstance(failure, NoLowest):
            raise
        values = [*modes.values.values()][-1][: modes.count]
        if (values.imag.abs() > 1e-6 * values.abs()).any():
            raise Failure(*NOT_REAL) from None
        advice = "If they fall without bound, change the sign of one side, or ask for one `near` a value."
        raise Failure(Status.NOT_CONVERGED, f"The eigenvalues asked for were not found. {advice}") from None
