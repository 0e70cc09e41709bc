"""Where to look for the eigenvalues that were asked for, and the search itself."""

from __future__ import annotations

import math
from itertools import pairwise

import torch
from torch import Tensor

from symnn.runtime.hp.assembly.local_rows import LocalRows
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.assembly.weighted import WeightedSystem
from symnn.runtime.hp.drivers.starts import constant
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.linalg.arnoldi import Pencil, nearest_modes
from symnn.runtime.hp.rewrites import with_number
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.status import Status

SPARE_MODES = 2  # carried beside those wanted, so that a repeated eigenvalue is found in full
FAR_APART = 10  # a gap this many times the spread of the eigenvalues above it calls for another shift
FALLS = 3  # ever larger ones of the lowest eigenvalue, on successive layouts, that show it to have no bound


class NoLowest(Failure):
    def __init__(self) -> None:
        advice = "Change the sign of one side, or ask for one `near` a value."
        super().__init__(Status.NO_SOLUTION, f"The eigenvalues fall without bound. {advice}")


class Search:
    """Follows `count` eigenvalues from layout to layout."""

    def __init__(self, run: Run, count: int) -> None:
        assert run.program.spectrum
        self.run, self.spectrum, self.count, self.held = run, run.program.spectrum, count, 0.0
        self.terms = tuple(with_number(term, self.spectrum.unknown, lambda: self.held) for term in run.program.terms)
        self.unit = 1.0  # the size of a low eigenvalue, from the operators' sizes
        self.shifts: dict[int, float] = {}  # by the first of the eigenvalues that each serves
        self._lowest: list[float] = []  # on each layout, for as long as it falls
        self._settled = False

    def find(self, system: System, known: Tensor, accuracy: float) -> tuple[Tensor, Tensor, Pencil]:
        """The eigenvalues and modes, the wanted ones first, and a pencil with the system's present weights."""
        start, near = self._random(system.space, self.count + SPARE_MODES), self.spectrum.near
        if known.any():
            start[: len(known)] = known
        if not self.shifts:
            self.unit = self._unit(system)
        if near is not None:
            self.shifts = {0: near + 1e-3 * math.sqrt(self.unit * (abs(near) + self.unit))}
        elif not self._settled:
            self._look_below(system, start)
        parts = []
        for first, end in pairwise([*self.shifts, len(start)]):
            pencil = self._pencil(system, self.shifts[first])
            wanted = min(end, self.count) - first
            values, modes = nearest_modes(pencil, start[first : end + SPARE_MODES], wanted, accuracy)
            parts.append((values[: end - first], modes[: end - first]))
        values, modes = map(torch.cat, zip(*parts, strict=True))
        order = (values.real if near is None else (values - near).abs()).argsort()
        if near is None:
            self.shifts = self._below_each_cluster(values.real[order].tolist())
        return values[order], modes[order], pencil

    def _look_below(self, system: System, start: Tensor) -> None:
        """A finer layout may hold lower modes than the last, so each is searched until one holds none."""
        if not self._lowest and self._short_waves_fall(system):
            raise NoLowest
        values = self._lowest_from_afar(system, start)
        if self._lowest and values[0] > self._lowest[-1] - 0.2 * (values[-1] - values[0]):
            self._settled = True
            return
        self._lowest.append(values[0])
        self.shifts = self._below_each_cluster(values)
        falls = [before - after for before, after in pairwise(self._lowest[-FALLS - 1 :])]
        if len(falls) == FALLS and all(later > 1.3 * earlier for earlier, later in pairwise(falls)):
            raise NoLowest

    def _short_waves_fall(self, system: System) -> bool:
        """Whether the signs alone show that there is no lowest eigenvalue, as in `laplace(u) = k*u`."""
        for term, rows in system.parts:
            if term and term.kind == "equation" and isinstance(rows, LocalRows) and len(rows.spans) == 1:
                slopes = []
                for value in (0.0, self.unit):
                    self.held = value
                    slopes.append(rows.evaluate(system.space.zeros()).slopes.unbind(1))
                stiff, mass = slopes[0], [a - b for a, b in zip(*slopes, strict=True)]
                order = max(sum(jet.orders) for jet in rows.jets)
                if order % 2 == 0 < order and not any(rows.jets[0].orders) and not any(m.any() for m in mass[1:]):
                    highest = [slope for slope, jet in zip(stiff, rows.jets, strict=True) if order in jet.orders]
                    if any(((-1) ** (order // 2) * slope * mass[0] < 0).any() for slope in highest):
                        return True
        return False

    def _below_each_cluster(self, values: list[float]) -> dict[int, float]:
        """From afar, eigenvalues that lie close together cannot be told apart."""
        firsts = [0]
        for index in range(1, self.count):
            if values[index] - values[index - 1] > FAR_APART * (values[-1] - values[index] + self.unit):
                firsts.append(index)
        return {first: values[first] - 0.2 * (values[-1] - values[first]) - 1e-3 * self.unit for first in firsts}

    def _pencil(self, system: System, shift: float) -> Pencil:
        space, zeros = system.space, system.space.zeros()
        self.held = shift
        weighted = WeightedSystem.at(system, at := system.evaluate(zeros), zeros.new_ones(len(space.columns)))
        shifted = weighted.linearise(at)[1]
        self.held = shift + (step := self.unit + abs(shift))
        return Pencil(self.run, weighted, shift, shifted, weighted.linearise(system.evaluate(zeros))[1], step)

    def _random(self, space: FunctionSpace, count: int) -> Tensor:
        weights = space.random(count, len(self.run.history))
        weights[..., space.columns[self.spectrum.unknown]] = 0
        return weights * space.tensor(0.5 ** space.modes.sum(1))

    def _unit(self, system: System) -> float:
        """A rough first eigenvalue, in whatever units: the ratio of the two operators' effects on a wave."""
        space = system.space
        wave = self._random(space, 1)
        for _ in range(3):
            pencil = self._pencil(system, 0.0)
            ratio = float(
                pencil.shifted.apply(wave).norm()
                / pencil.b(wave).norm().clamp(min=1e-16 * pencil.shifted.apply(wave).norm() / pencil.step)
            )
            self.unit = 1e-3 * ratio
        return self.unit

    def _potential(self, system: System) -> float:
        """The least ratio of A to B on a constant: for Schrödinger's equation, the bottom of the well."""
        ones, least = constant(system.space, 1.0), 0.0
        for term, rows in system.parts:
            if term and term.kind == "equation":
                self.held = 0.0
                plain = rows.evaluate(ones).values
                self.held = self.unit
                least = min(
                    least, float((self.unit * plain / (plain - rows.evaluate(ones).values)).nan_to_num(0, 0, 0).min())
                )
        return least

    def _lowest_from_afar(self, system: System, start: Tensor) -> list[float]:
        """Rough values of the lowest eigenvalues. From far below, the nearest is the lowest."""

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
        return sorted(values.tolist())
