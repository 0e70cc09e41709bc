"""Eigenvalue problems, A u = lambda B u, by block Arnoldi on the map from u to y, where (A - shift B) y = B u."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from symnn.program import Where
from symnn.runtime.evaluate import values as unknown_values
from symnn.runtime.quadrature import radial_measure, rule_on
from symnn.runtime.tiles.adaptation import Equations, adapt
from symnn.runtime.tiles.descent import Fit
from symnn.runtime.tiles.estimate import margin
from symnn.runtime.tiles.failure import Failure
from symnn.runtime.tiles.indicators import Indicators
from symnn.runtime.tiles.landmarks import Landmarks
from symnn.runtime.tiles.layout import Layout
from symnn.runtime.tiles.network import TiledNetwork
from symnn.runtime.tiles.run import Answer, Run
from symnn.runtime.tiles.shifts import NO_LOWEST, Search
from symnn.runtime.tiles.system import System
from symnn.runtime.tiles.transfer import transfer

NOT_REAL = "complex_eigenvalue", "An eigenvalue that was asked for is not real, which is not supported."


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
        self.spare: tuple[Layout, Tensor] | None = None
        self.values: dict[Layout, Tensor] = {}

    def fit(self, layout: Layout, weights: Tensor, accuracy: float) -> Fit:
        system = System(layout, self.terms)
        values, modes, pencil = self.search.find(system, weights, accuracy)
        self.values[layout], self.spare = values, (layout, modes)
        values, modes = values[: self.count].real, modes[: self.count]
        residuals = pencil.residuals(values, modes).square().mean(0).sqrt()
        self.run.record(float(residuals @ residuals), len(layout.tiling))
        scales = system.measure.norms(modes).square().mean(0).sqrt()
        ones = torch.ones_like(scales)
        return Fit(
            system,
            modes,
            pencil.shifted,
            pencil.factor,
            row_scales=ones,
            scales=ones * scales.max(),
            balances=0 * ones,
            misfits=system.misfits(residuals),
            ripples=0 * system.emphasis,
            unsettled=0.0,
        )

    def unchecked(self, fit: Fit, level: float) -> Answer:
        return self._answer(fit, min(10 * level, 1.0))

    def judge(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        layout, measure = rich.layout, rich.system.measure
        values, earlier = self.values[layout][: self.count], self.values[coarse.layout]
        size = values.abs().clamp(min=1e-3 * self.search.unit)
        if (values.imag.abs() > 1e3 * tolerance * size).any():
            raise Failure(*NOT_REAL)
        # A repeated eigenvalue's modes are only fixed as a set, so each is compared with all that lie close.
        known = measure.flat(transfer(coarse.layout, self.coarse_modes, layout))
        gaps = []
        for value, scale, mode in zip(values, size, measure.flat(rich.weights), strict=True):
            distances = (earlier - value).abs()
            close = torch.linalg.qr(known[distances <= distances.min() + 1e-3 * scale].T)[0]
            gaps.append(max(float((mode - close @ (close.T @ mode)).norm()), float(distances.min() / scale)))
        estimate = max(max(gaps) * margin(before.misfit(), after.misfit()), after.misfit(), 1e-15)
        return replace(self._answer(rich, estimate), checked=True)

    def fit_richer(self, layout: Layout, weights: Tensor, accuracy: float) -> Fit:
        assert self.spare
        self.coarse_modes = self.spare[1]
        return self.fit(layout, weights, accuracy)

    def _answer(self, fit: Fit, estimate: float) -> Answer:
        layout, values = fit.layout, self.values[fit.layout][: self.count].real
        order = values.argsort()
        values, modes = self._distinct(fit, values[order], fit.weights[order])
        modes = torch.stack([self._normalised(fit, mode) for mode in modes])
        modes[..., layout.columns[self.spectrum.unknown]] = values[:, None, None]
        return Answer([(layout, mode) for mode in modes], estimate, eigenvalues=values.tolist())

    def _distinct(self, fit: Fit, values: Tensor, modes: Tensor) -> tuple[Tensor, Tensor]:
        """Orthogonal modes for each repeated eigenvalue, less those that are i times another."""
        flat, unit, kept = fit.system.measure.flat, self.search.unit, []
        basis: list[tuple[int, Tensor]] = []
        for index, mode in enumerate(modes):
            for other, earlier in basis:
                if abs(values[other] - values[index]) <= 10 * self.run.tolerance * (abs(values[index]) + unit):
                    mode = mode - (flat(mode) @ flat(earlier)) * earlier
            if not self.twice or flat(mode).norm() > 0.1:
                kept.append((index, mode := mode / flat(mode).norm()))
                basis += [(index, mode), (index, self._times_i(fit.layout, mode))][: 1 + self.twice]
        kept = kept[: self.spectrum.count]
        return values[[index for index, _ in kept]], torch.stack([mode for _, mode in kept])

    def _times_i(self, layout: Layout, mode: Tensor) -> Tensor:
        parts = [
            columns for columns, unknown in zip(layout.columns, layout.program.unknowns, strict=True) if unknown.part_of
        ]
        turned = torch.zeros_like(mode)
        for real, imaginary in zip(parts[::2], parts[1::2], strict=True):
            turned[:, real], turned[:, imaginary] = -mode[:, imaginary], mode[:, real]
        return turned

    def _normalised(self, fit: Fit, mode: Tensor) -> Tensor:
        """With unit integral of its square, and its largest value positive."""
        layout, network = fit.layout, TiledNetwork(fit.layout, mode)
        nodes = rule_on(layout.domain, Where(), layout.tiling.lo, layout.tiling.hi, layout.degree + 2, layout.device)
        fields = [index for index, unknown in enumerate(layout.program.unknowns) if unknown.axes]
        found = unknown_values(layout.program, network, nodes.points)[fields]
        norm = (found.square().sum(0) @ (nodes.weights * radial_measure(layout.program, nodes.points))).sqrt()
        return mode * found.ravel()[found.abs().argmax()].sign() / norm


def solve_modes(run: Run, landmarks: Landmarks, first: Layout) -> None:
    modes = Modes(run)
    try:
        adapt(modes, landmarks, first, first.zeros()[None], run.tolerance)
    except Failure as failure:
        lost = failure.status == "no_solution" or (failure.status == "stalled" and run.best.estimate >= 1)
        if not lost or failure.message == NO_LOWEST:
            raise
        values = [*modes.values.values()][-1][: modes.count]
        if (values.imag.abs() > 1e-6 * values.abs()).any():
            raise Failure(*NOT_REAL) from None
        advice = "If they fall without bound, change the sign of one side, or ask for one `near` a value."
        raise Failure("no_solution", f"The eigenvalues asked for were not found. {advice}") from None
