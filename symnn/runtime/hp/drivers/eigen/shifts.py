"""Where to look for the eigenvalues that were asked for, and the search itself."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.hp.assembly.local_rows import LocalRows
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.assembly.weighted import WeightedSystem
from symnn.runtime.hp.drivers.eigen.waves import Waves
from symnn.runtime.hp.drivers.starts import constant
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.linalg.arnoldi import Pencil, all_eigenvalues, nearest_modes
from symnn.runtime.hp.rewrites import with_number
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.mesh import Mesh, halve
from symnn.status import Status

SPARE_MODES = 2  # carried beside those wanted, so that a repeated eigenvalue is found in full
FAR_APART = 10  # a gap this many times the spread of the eigenvalues above it calls for another shift
WEIGHTS_PER_MODE = 4  # at the least, or Arnoldi has no room for a second block
SLICE = 20  # the most eigenvalues for one shift: Arnoldi's work grows as the cube of its block
CROWDED = 50  # times the gap above the last one wanted: a spread that one shift is too slow for
MOST_COUNTED = 1600  # weights on a line, up to which the whole spectrum is computed: about a second's work
NUDGE = 1e-3  # of the unit: it keeps a shift off an eigenvalue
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
        self.unit = 0.0  # the size of a low eigenvalue, from the operators' sizes
        self.shifts: dict[int, float] = {}  # by the first of the eigenvalues that each serves
        self.bottom: float | None = None  # below all eigenvalues, if the coefficients show that
        self.understood = False  # whether the coefficients say which tiles a mode needs
        self._lowest: list[float] = []  # on each layout, for as long as it falls
        self._last = math.inf  # the highest of the values that placed the shifts
        self._settled = self._sliced = False
        self._counted: dict[FunctionSpace, tuple[Tensor, float]] = {}

    def first_system(self, space: FunctionSpace) -> System:
        """On tiles that hold every mode up to where the coefficients put the last one wanted."""
        system, near = System(space, self.terms), self.spectrum.near
        self.unit = 1.0
        self.unit = self._unit(system)
        if near is None and self._short_waves_fall(system):
            raise NoLowest
        while True:
            self.run.check()
            waves, mesh = Waves(system, self._hold, self.unit), system.space.mesh
            level = waves.level(self.count) if near is None else near
            finer = waves.finer(level or 0.0)
            if not finer and system.space.zeros().numel() < WEIGHTS_PER_MODE * (self.count + SPARE_MODES):
                finer = Mesh(mesh.domain, *halve(mesh.lo, mesh.hi, np.ones(mesh.lo.shape, dtype=bool)))
            if not finer:
                self.bottom, self.understood = waves.bottom() if near is None else None, bool(waves.patches)
                return system
            system = System(FunctionSpace(finer, space.degree, space.device), self.terms)

    def resolving(self, system: System, values: Tensor) -> System | None:
        """On finer tiles, if these could hide an eigenvalue that is lower, or nearer, than those found on them."""
        near, space, wanted = self.spectrum.near, system.space, values[: self.count].real
        highest = float(wanted.max() if near is None else near + (wanted - near).abs().max())
        if not (finer := Waves(system, self._hold, self.unit).finer(highest)):
            return None
        self._settled, self._lowest = False, []
        return System(FunctionSpace(finer, space.degree, space.device), self.terms)

    def _hold(self, value: float) -> None:
        self.held = value

    def find(self, system: System, known: Tensor, accuracy: float) -> tuple[Tensor, Tensor, Tensor, Pencil]:
        """The eigenvalues, modes and their residuals by cell, the wanted ones first, and the last shift's pencil."""
        start, near = self._random(system.space, self.count + SPARE_MODES), self.spectrum.near
        if near is not None:
            self.shifts = {0: near + NUDGE * math.sqrt(self.unit * (abs(near) + self.unit))}
        if self._settled:
            start[: len(known)] = known
        elif near is None:
            self._look_below(system, start)
        else:
            self._settled = True
        parts = []
        for first, end in pairwise([*self.shifts, len(start)]):
            pencil, block = self._pencil(system, self.shifts[first]), start[first : end + SPARE_MODES]
            wanted = end if self._sliced else min(end, self.count)
            values, modes = nearest_modes(pencil, block, wanted - first, accuracy, near is None and not self._sliced)
            values, modes = values[: end - first], modes[: end - first]
            norms = [pencil.system.residual_norms(rows) for rows in pencil.residuals(values.real, modes)]
            parts.append((values, modes, torch.stack(norms)))
        values, modes, residuals = map(torch.cat, zip(*parts, strict=True))
        order = (values.real if near is None else (values - near).abs()).argsort()
        if near is None:
            *ascending, last = values.real[order].tolist()  # the last began at random, and may be far from settled
            self._place_shifts([*ascending, min(last, max(self._last, ascending[-1]))])
        return values[order], modes[order], residuals[order], pencil

    def miscounted(self, system: System, values: Tensor, error: float) -> bool:
        """Whether the whole spectrum, where it can be had, has other eigenvalues in their place. If so, starts anew."""
        if not (counted := self._whole_spectrum(system)):
            return False
        (whole, shift), near, values = counted, self.spectrum.near, values[: self.count].real
        found, known = (each if near is None else (each - near).abs() for each in (values, whole[: self.count].real))
        self._settled = bool(((found - known).abs() <= error * (values.abs() + abs(shift) + self.unit)).all())
        return not self._settled

    def _whole_spectrum(self, system: System) -> tuple[Tensor, float] | None:
        """The first eigenvalues of all, in the order wanted, and the shift that gave them."""
        space, near = system.space, self.spectrum.near
        if space.dim > 1 or space.zeros().numel() > MOST_COUNTED or (near is None and self.bottom is None):
            return None
        if space not in self._counted:
            shift = self.shifts[0] if self.bottom is None else self.bottom - self.unit
            values = all_eigenvalues(self._pencil(system, shift))[: self.count + SPARE_MODES]
            self._counted[space] = values[(values.real if near is None else (values - near).abs()).argsort()], shift
        return self._counted[space]

    def _look_below(self, system: System, start: Tensor) -> None:
        """A finer layout may hold lower modes than the last, so each is searched until one holds none."""
        counted = self._whole_spectrum(system)
        values = counted[0].real.tolist() if counted else self._lowest_from_afar(system, start)
        if self.bottom is not None:
            self._settled, self._sliced = True, bool(counted)
            self._place_shifts(values)
            return
        if self._lowest and values[0] > self._lowest[-1] - 0.2 * (values[-1] - values[0]):
            self._settled = True
            return
        self._lowest.append(values[0])
        self._place_shifts(values)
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

    def _place_shifts(self, values: list[float]) -> None:
        self._last = values[-1]
        self._sliced = self._sliced and len(_slices(values, 0, len(values))) > 1
        self.shifts = _amid_each_slice(values, self.unit) if self._sliced else self._below_each_cluster(values)

    def _below_each_cluster(self, values: list[float]) -> dict[int, float]:
        """From afar, eigenvalues that lie close together cannot be told apart."""
        firsts = [0]
        for index in range(1, self.count):
            if values[index] - values[index - 1] > FAR_APART * (values[-1] - values[index] + self.unit):
                firsts.append(index)
        return {first: values[first] - 0.2 * (values[-1] - values[first]) - NUDGE * self.unit for first in firsts}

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

        bottom = self._potential(system) if self.bottom is None else self.bottom - self.unit
        values = near(max(bottom, -self.unit), self.count, 1e-2)
        for _ in range(8):
            lowest, width = float(values.min()), float(values.max() - values.min()) + self.unit
            if self.bottom is not None and bottom >= -self.unit and lowest - bottom < width:
                break  # the search began from below them all
            afar = lowest - 100 * width
            shifts = {afar, min(bottom, afar)} if self.bottom is None else {bottom}
            from_afar = min(float(near(shift, 1, 1e-4)[0]) for shift in shifts)
            if from_afar > lowest - 0.05 * width:
                break
            if (lower := near(from_afar - 0.1 * width, self.count, 1e-2)).min() > lowest - 0.05 * width:
                break
            values = lower
        return sorted(values.tolist())


def _slices(values: list[float], first: int, end: int) -> list[int]:
    """Where slices start. Ascending values are cut at wide gaps while they are many, or crowd at their upper end."""
    if end - first > SLICE:
        places = range(first + (end - first) // 3, end - (end - first) // 3)
    elif values[end - 1] - values[first] > CROWDED * (values[-1] - values[max(end - SPARE_MODES - 1, first)]):
        places = range(first + 1, end - SPARE_MODES)
    else:
        return [first]
    cut = max(places, key=lambda place: values[place] - values[place - 1], default=None)
    return [first] if cut is None else _slices(values, first, cut) + _slices(values, cut, end)


def _amid_each_slice(values: list[float], unit: float) -> dict[int, float]:
    """A slice's own eigenvalues are the nearest to its middle."""
    gaps, shifts = [math.inf, *np.diff(values)], {}
    for first, end in pairwise([*_slices(values, 0, len(values)), len(values)]):
        above = gaps[end] if end < len(values) else values[-1] - values[first] + NUDGE * unit
        aside = min(gaps[first], above) / SLICE  # the very middle may be an eigenvalue
        shifts[first] = float((values[first] + values[end - 1]) / 2 - aside)
    return shifts
