"""Eigenvalue problems, A u = lambda B u, by block Arnoldi on the map from u to y, where (A - shift B) y = B u."""

from __future__ import annotations

import math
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
from symnn.runtime.hp.linalg.arnoldi import TIED
from symnn.runtime.hp.run import Answer, Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.quadrature import radial_measure, rule_on
from symnn.status import Status

NOT_REAL = Status.COMPLEX_EIGENVALUE, "An eigenvalue that was asked for is not real, which is not supported."
ZERO = 1e-3  # of the operator's own scale: the size by which a smaller eigenvalue is judged
BLURRED = 1e-13  # round-off in an eigenvalue. It mixes two modes by its ratio to the gap between them
TURN = math.pi / 3  # towards another mode of the same eigenvalue: at a right angle a symmetric report would not change
UNCHECKED = (
    "The equations are of a form for which the solver cannot tell where modes may hide, so the list of eigenvalues "
    "may have gaps. If you expect one elsewhere, ask for it with `near`."
)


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
        self.restarted = False  # whether the last fit began anew, on tiles that could hold other modes
        self.spare: tuple[FunctionSpace, Tensor] | None = None
        self.values: dict[FunctionSpace, Tensor] = {}

    def fit(self, space: FunctionSpace, weights: Tensor, accuracy: float) -> Fit:
        system, known = self.search.first_system(space) if not self.spare else System(space, self.terms), weights[:0]
        if self.spare:  # the last mode starts at random, and so can find one that the others lack
            known = transfer(self.spare[0], self.spare[1][:-1], space)
        while True:
            values, modes, residuals, pencil = self.search.find(system, known, accuracy)
            if not (finer := self.search.resolving(system, values)):
                break
            system, known = finer, known[:0]
        self.restarted = system.space is not space
        space, last = system.space, values[self.count - 1]
        self.values[space], self.spare = values, (space, modes)
        # Were only one of two close modes refined, the other's error would pass for a gap between them.
        tied = int(((values[self.count :] - last).abs() <= TIED * (last - pencil.shift).abs()).sum())
        modes, residuals = modes[: self.count + tied], residuals[: self.count + tied].square().mean(0).sqrt()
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
            residual_norms=residuals,
            oscillation=0 * pencil.system.emphasis,
            unsettled=0.0,
        )

    def unchecked(self, fit: Fit, level: float) -> Answer:
        return self._answer(fit, min(ORDER * level, 1.0))

    def judge(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        if self.not_real(coarse.space, rich.space):
            raise Failure(*NOT_REAL)
        space, flat = rich.space, rich.system.mass.flat
        earlier, known = self.values[coarse.space], flat(transfer(coarse.space, self.coarse_modes, space))
        widest = max(
            margin(before.residual_norm(), after.residual_norm()), pollution_margin(space.program, before, after)
        )
        answer, own = self._answer(rich, 1.0), 1 + self.twice
        gaps, mixed, rough, opposite = [], [], list[State](), list[State]()
        blur = NOISE  # the most that close modes are mixed, of those that are told apart
        for number, (value, (_, mode)) in enumerate(zip(answer.eigenvalues, answer.states, strict=True), 1):
            distances, order = (earlier - value).abs().sort()
            change, size, target = float(distances[0]), self._size(value), flat(self._without_value(space, mode))
            close = order[: max(own, int((distances <= ORDER * change + self._repeated * size).sum()))]
            # The nearest combination of the coarse modes has this one's sign and, if repeated, its orientation.
            shares, gap = _nearest(known[close], target)
            gaps.append(max(gap, change / size))
            back = None
            if len(close) < len(distances):
                blur = max(blur, NOISE * size / float(distances[len(close)]))
            if len(close) > own:
                split = float(distances[own])
                alone, mixing = _nearest(known[close[:own]], target)
                mixing = TURN if split <= ORDER * max(change, gap * size) else max(ORDER * mixing, NOISE * size / split)
                if mixing > tolerance:
                    mixed.append(number)
                    angle = min(mixing, TURN)  # both ways, since one turn may leave a report as it was by chance
                    shares, back = (self._turned(rich, mode, known[close], shares, way * angle) for way in (1, -1))
                else:
                    close, shares, blur = close[:own], alone, max(blur, mixing)
            for found, parts in ((rough, shares), (opposite, shares if back is None else back)):
                found.append((coarse.space, torch.tensordot(parts, self.coarse_modes[close], 1)))
                found[-1][1][:, coarse.space.columns[self.spectrum.unknown]] = earlier[order[0]].real
        estimate = max(max(gaps) * widest, after.residual_norm(), blur)
        for value, (_, weights) in zip(answer.eigenvalues * 2, rough + opposite, strict=True):
            least = max(estimate * self._size(value), NOISE * self.search.unit)  # a tiny one has few digits of its own
            column = weights[:, coarse.space.columns[self.spectrum.unknown]]
            column[(column - value).abs() < least] = value + least
        slack = ORDER * max(tolerance, BLURRED**0.5)
        if missed := estimate <= tolerance and self.search.miscounted(coarse.system.unweighted, earlier, slack):
            estimate = 1.0
        notes = [_mixed_note(mixed)] * bool(mixed) + [UNCHECKED] * (not self.search.understood)
        return replace(
            answer,
            estimate=estimate,
            checked=True,
            mode_comparisons=rough,
            deviations=opposite if mixed else [],
            notes=notes,
            in_doubt=missed or self.restarted,
        )

    def _size(self, value: float) -> float:
        return max(abs(value), ZERO * self.search.unit)

    @property
    def _repeated(self) -> float:
        """The relative gap below which two modes need not be told apart, or cannot be to the tolerance."""
        return min(max(self.run.tolerance, BLURRED / self.run.tolerance), ZERO)

    def _turned(self, fit: Fit, mode: Tensor, known: Tensor, shares: Tensor, angle: float) -> Tensor:
        """Shares of the known modes that turn this one by an angle towards the others of its eigenvalue."""
        mode = self._without_value(fit.space, mode)
        same = fit.system.mass.flat(torch.stack([mode, self._times_i(fit.space, mode)][: 1 + self.twice]))
        others = known - known @ same.T @ same / same[0].square().sum()
        other = others[others.norm(dim=1).argmax()]
        return math.cos(angle) * shares + math.sin(angle) * _nearest(known, other * same[0].norm() / other.norm())[0]

    def not_real(self, coarse: FunctionSpace, rich: FunctionSpace) -> bool:
        """Whether two solves agree on an imaginary part. One alone may owe it to an ill-conditioned real pair."""
        values = self.values[rich][: self.count]
        change = (values[:, None] - self.values[coarse]).abs().amin(1)
        floor = ORDER * self.run.tolerance * values.abs().clamp(min=ZERO * self.search.unit)
        return bool((values.imag.abs() > torch.maximum(change / TIED, floor)).any())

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
        flat, kept = fit.system.mass.flat, []
        basis: list[tuple[int, Tensor]] = []
        within = self.run.tolerance * (ORDER / ZERO if self.twice else 1)
        for index, mode in enumerate(modes):
            for other, earlier in basis:
                if abs(values[other] - values[index]) <= within * self._size(float(values[index])):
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


def _nearest(known: Tensor, target: Tensor) -> tuple[Tensor, float]:
    """The shares of the known vectors that come nearest the target, and the relative distance left."""
    shares = torch.linalg.pinv(known.T) @ target
    return shares, float((target - shares @ known).norm() / target.norm())


def _mixed_note(numbers: list[int]) -> str:
    which = f"Mode {numbers[0]} has" if len(numbers) == 1 else f"Modes {', '.join(map(str, numbers))} each have"
    return (
        f"{which} an eigenvalue that is repeated, or too close to another for their modes to be told apart to the "
        "tolerance. The error estimate holds for the span of such modes, and their reports' uncertainties allow for "
        "mixing."
    )


def solve_modes(run: Run, initial: InitialMesh, first: FunctionSpace) -> None:
    modes = Modes(run)
    try:
        adapt(modes, initial, first, first.zeros()[None], run.tolerance)
    except Failure as failure:
        lost = failure.status == Status.NO_SOLUTION or (failure.status == Status.STALLED and run.best.estimate >= 1)
        if not lost or isinstance(failure, NoLowest):
            raise
        if len(modes.values) > 1 and modes.not_real(*[*modes.values][-2:]):
            raise Failure(*NOT_REAL) from None
        advice = "If they fall without bound, change the sign of one side, or ask for one `near` a value."
        raise Failure(Status.NOT_CONVERGED, f"The eigenvalues asked for were not found. {advice}") from None
