"""Eigenvalue problems, A u = lambda B u, by block Arnoldi on the map from u to y, where (A - shift B) y = B u."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor

from symnn.program import Where
from symnn.runtime.evaluate import values as unknown_values
from symnn.runtime.quadrature import radial_measure, rule_on
from symnn.runtime.tiles.adaptation import Equations, adapt
from symnn.runtime.tiles.arnoldi import Pencil, nearest_modes
from symnn.runtime.tiles.descent import Fit
from symnn.runtime.tiles.estimate import margin
from symnn.runtime.tiles.failure import Failure
from symnn.runtime.tiles.indicators import Indicators
from symnn.runtime.tiles.landmarks import Landmarks
from symnn.runtime.tiles.network import Layout, TiledNetwork, transfer
from symnn.runtime.tiles.rewrites import with_number
from symnn.runtime.tiles.run import Answer, Run
from symnn.runtime.tiles.starts import constant
from symnn.runtime.tiles.system import System

SPARE_MODES = 2  # carried beside those wanted, so that a repeated eigenvalue is found in full
NOT_REAL = "complex_eigenvalue", "An eigenvalue that was asked for is not real, which is not supported."


class Modes(Equations):
    """A fit's weights are a stack of modes, the wanted ones first."""

    def __init__(self, run: Run) -> None:
        assert run.program.spectrum
        self.spectrum, self.held = run.program.spectrum, 0.0
        super().__init__(
            run, tuple(with_number(t, self.spectrum.unknown, lambda: self.held) for t in run.program.terms)
        )
        # Split into real parts, a complex problem has each mode twice: itself, and i times it.
        self.twice = any(unknown.part_of for unknown in run.program.unknowns)
        self.count = self.spectrum.count * (1 + self.twice)
        self.shift: float | None = None
        self.unit = 1.0  # the size of a low eigenvalue, from the operators' sizes
        self.spare: tuple[Layout, Tensor] | None = None
        self.values: dict[Layout, Tensor] = {}

    def _pencil(self, system: System, shift: float) -> Pencil:
        layout, zeros = system.layout, system.layout.zeros()
        self.held = shift
        shifted = system.linearise(zeros, zeros.new_ones(len(layout.columns)))[1]
        self.held = shift + (step := self.unit + abs(shift))
        return Pencil(self.run, system, shift, shifted, system.linearise(zeros)[1], step)

    def fit(self, layout: Layout, weights: Tensor, accuracy: float) -> Fit:
        system = System(layout, self.terms)
        start = self._random(layout, self.count + SPARE_MODES)
        start[: len(weights)] = weights if weights.any() else start[: len(weights)]
        if self.shift is None:
            self.unit = self._unit(system)
            near = self.spectrum.near
            self.shift = (
                self._below_all(system, start)
                if near is None
                else near + 1e-3 * math.sqrt(self.unit * (abs(near) + self.unit))
            )
        pencil = self._pencil(system, self.shift)
        values, modes = nearest_modes(pencil, start, self.count, accuracy)
        order = (values.real if self.spectrum.near is None else (values - self.spectrum.near).abs()).argsort()
        if self.spectrum.near is None:
            self.shift = self._just_below(values)
        self.values[layout], self.spare = values[order], (layout, modes[order])
        values, modes = values[order[: self.count]].real, modes[order[: self.count]]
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

    def _random(self, layout: Layout, count: int) -> Tensor:
        generator = torch.Generator().manual_seed(self.run.program.settings.seed + len(self.run.history))
        weights = torch.randn(
            count, len(layout.tiling), layout.width, generator=generator, dtype=torch.float64, device="cpu"
        )
        weights[..., layout.columns[self.spectrum.unknown]] = 0
        return weights.to(layout.device) * layout.tensor(0.5 ** layout.modes.sum(1))

    def _unit(self, system: System) -> float:
        """A rough first eigenvalue, in whatever units: the ratio of the two operators' effects on a wave."""
        layout = system.layout
        wave = self._random(layout, 1)
        for _ in range(3):
            pencil = self._pencil(system, 0.0)
            ratio = float(
                pencil.shifted.apply(wave).norm()
                / pencil.b(wave).norm().clamp(min=1e-16 * pencil.shifted.apply(wave).norm() / pencil.step)
            )
            self.unit = 1e-3 * ratio
        return self.unit

    def _just_below(self, values: Tensor) -> float:
        lowest = float(values.real.min())
        return lowest - 0.2 * float(values.real.max() - lowest) - 1e-3 * self.unit

    def _potential(self, system: System) -> float:
        """The least ratio of A to B on a constant: for Schrödinger's equation, the bottom of the well."""
        ones, least = constant(system.layout, 1.0), 0.0
        for term, rows in system.parts:
            if term and term.kind == "equation":
                self.held = 0.0
                plain = rows.values(ones)
                self.held = self.unit
                least = min(least, float((self.unit * plain / (plain - rows.values(ones))).nan_to_num(0, 0, 0).min()))
        return least

    def _below_all(self, system: System, start: Tensor) -> float:
        """A shift under the lowest eigenvalue. From far below, the nearest eigenvalue is the lowest."""

        def near(shift: float, count: int, accuracy: float) -> Tensor:
            return nearest_modes(self._pencil(system, shift), start, count, accuracy)[0].real

        values, bottom = near(-self.unit, self.count, 1e-2), self._potential(system)
        for _ in range(8):
            lowest, width = float(values.min()), float(values.max() - values.min()) + self.unit
            shifts = {lowest - 100 * width, min(bottom, lowest - 100 * width)}
            from_afar = min(float(near(shift, 1, 1e-4)[0]) for shift in shifts)
            if from_afar > lowest - 0.05 * width:
                break
            if (lower := near(from_afar - 0.1 * width, self.count, 1e-2)).min() > lowest - 0.05 * width:
                break
            values = lower
        return self._just_below(values)

    def unchecked(self, fit: Fit, level: float) -> Answer:
        return self._answer(fit, min(10 * level, 1.0))

    def judge(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        layout, measure = rich.layout, rich.system.measure
        values, earlier = self.values[layout][: self.count], self.values[coarse.layout]
        size = values.abs().clamp(min=1e-3 * self.unit)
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
        flat, kept = fit.system.measure.flat, []
        basis: list[tuple[int, Tensor]] = []
        for index, mode in enumerate(modes):
            for other, earlier in basis:
                if abs(values[other] - values[index]) <= 10 * self.run.tolerance * (abs(values[index]) + self.unit):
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
        if failure.status != "no_solution" and not (failure.status == "stalled" and run.best.estimate >= 1):
            raise
        values = [*modes.values.values()][-1][: modes.count]
        if (values.imag.abs() > 1e-6 * values.abs()).any():
            raise Failure(*NOT_REAL) from None
        advice = "If they fall without bound, change the sign of one side, or ask for one `near` a value."
        raise Failure("no_solution", f"The eigenvalues asked for were not found. {advice}") from None
