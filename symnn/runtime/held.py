"""Programs whose unknown numbers and laws are held at values that can be changed from outside."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from torch import Tensor

from symnn.program import Bounds, Extreme, Jet, Kernel, LineIntegral, Located, Probe, Program, SpaceIntegral, Term
from symnn.runtime.laws.series import TERMS, Law, Multiple, Series, Tracing
from symnn.runtime.quadrature import Array

Mode = Literal["values", "slopes", "trace", "multiples"]


class Slopes(tuple[Any, ...]):
    """A held kernel's slopes. Those by what is held are zero here, and are in `held`, by unknown."""

    held: dict[int, Any]


class Shared:
    """The values of a program's numbers and laws, as one vector, and kernels that read them from it.

    values     kernels read the values
    slopes     they also give their slopes by the coefficients of laws
    trace      they note in `traced` the arguments at which laws are used
    multiples  nothing is held: each law is its own output times the series here
    """

    def __init__(self, program: Program) -> None:
        self.unknowns = {index: each for index, each in enumerate(program.unknowns) if not each.axes}
        edges = [0, *accumulate(TERMS if each.law else 1 for each in self.unknowns.values())]
        self.places = {index: slice(*pair) for index, pair in zip(self.unknowns, pairwise(edges), strict=True)}
        self.ranges = {index: (each.law[0], each.law[1]) for index, each in self.unknowns.items() if each.law}
        self.windows = self.ranges.copy()  # on which their series are
        self.conductivities: list[int] = []  # the laws that multiply a highest derivative, and so keep their sign
        self.numbers = [index for index in self.unknowns if index not in self.windows]
        self.vector, self.mode = np.zeros(edges[-1]), "values"
        self.traced: list[tuple[int, Array]] = []
        self._kernels: dict[Kernel, Kernel] = {}

    def series(self, index: int) -> Series:
        return Series(*self.windows[index], self.vector[self.places[index]])

    def levels(self) -> Array:
        """For each entry, the size that its prior is relative to: a conductivity's mean, or 1."""
        found = np.ones(len(self.vector))
        for index in self.conductivities:
            found[self.places[index]] = self.vector[self.places[index].start] or 1.0
        return abs(found)

    def output(self, index: int) -> float:
        """What the network's own output for this unknown is held at."""
        return 1.0 if index in self.windows else float(self.vector[self.places[index].start])

    @contextmanager
    def using(self, mode: Mode = "values", vector: Array | None = None) -> Iterator[None]:
        before = self.mode, self.vector
        self.mode, self.vector = mode, self.vector if vector is None else vector
        try:
            yield
        finally:
            self.mode, self.vector = before

    def program(self, program: Program) -> Program:
        def held(records: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(replace(record, kernel=self.kernel(record.kernel)) for record in records)

        unknowns = tuple(replace(each, guess=None) if each.law else each for each in program.unknowns)
        parts: dict[str, Any] = {name: held(getattr(program, name)) for name in ("terms", "data", "reports", "limits")}
        return replace(program, unknowns=unknowns, **parts)

    def pins(self, dim: int) -> tuple[Term, ...]:
        """Conditions that keep the network's outputs at the values that are held."""
        return tuple(
            Term("condition", Kernel(partial(self._pin, index), (Jet(index, (0,) * dim),)), 0)
            for index in self.unknowns
        )

    def _pin(self, index: int, *arguments: Any) -> tuple[Any, Slopes]:
        slopes = Slopes((1.0,))
        slopes.held = {} if index in self.windows else {index: -1.0}
        return arguments[-1] - self.output(index), slopes

    def kernel(self, kernel: Kernel) -> Kernel:
        if kernel not in self._kernels:
            jets = ((slot, probe) for slot, probe in enumerate(kernel.probes) if isinstance(probe, Jet))
            slots = {slot - len(kernel.probes): jet.unknown for slot, jet in jets if jet.unknown in self.unknowns}
            probes = tuple(map(self._probe, kernel.probes))
            held = replace(kernel, probes=probes, bounds=self._bounds(kernel.bounds), waves=self._bounds(kernel.waves))
            if slots:
                hessian = kernel.hessian and partial(self._with_values, kernel.hessian, slots)
                held = replace(held, call=partial(self._call, kernel.call, slots), hessian=hessian)
            # The value of a linear integral at zero weights is kept, and would go stale.
            self._kernels[kernel] = replace(held, linear=False) if slots or probes != kernel.probes else held
        return self._kernels[kernel]

    def _probe(self, probe: Probe) -> Probe:
        match probe:
            case SpaceIntegral(parts):
                return SpaceIntegral(tuple((self.kernel(kernel), where) for kernel, where in parts))
            case LineIntegral():
                return replace(probe, integrand=self.kernel(probe.integrand))
            case Located():
                return replace(probe, kernel=self.kernel(probe.kernel), level=self.kernel(probe.level))
            case Extreme():
                return replace(probe, kernel=self.kernel(probe.kernel))
        return probe

    def _bounds(self, bounds: Bounds | None) -> Bounds | None:
        """A law has no interval extension."""
        if not bounds or any(isinstance(probe, Jet) and probe.unknown in self.windows for probe in bounds.probes):
            return None
        return replace(bounds, probes=tuple(map(self._probe, bounds.probes)))

    def _arguments(self, slots: dict[int, int], arguments: tuple[Any, ...]) -> list[Any]:
        like, changed = arguments[0], list(arguments)
        ndim = max(each.ndim for each in arguments if isinstance(each, Tensor))
        for slot, index in slots.items():
            if index not in self.windows:
                changed[slot] = changed[slot] if self.mode == "multiples" else like.new_tensor(self.output(index))
            elif self.mode == "trace":
                changed[slot] = Tracing(self.series(index), ndim, like.device)
            else:
                law = Law(self.series(index), ndim, self.mode == "slopes", like.device)
                changed[slot] = Multiple(law, changed[slot]) if self.mode == "multiples" else law
        return changed

    def _with_values(self, call: Any, slots: dict[int, int], *arguments: Any) -> Any:
        return call(*self._arguments(slots, arguments))

    def _call(self, call: Any, slots: dict[int, int], *arguments: Any) -> tuple[Any, tuple[Any, ...]]:
        changed = self._arguments(slots, arguments)
        value, given = call(*changed)
        if self.mode == "multiples":
            return value, given
        slopes = Slopes(0.0 if slot in slots else slope for slot, slope in enumerate(given, -len(given)))
        slopes.held = {index: given[slot] for slot, index in slots.items()}
        for slot, index in slots.items():
            if isinstance(changed[slot], Tracing):
                self.traced += [(index, used) for used in changed[slot].used(given[slot]) if used.size]
        return value, slopes


def unknowns_in(kernel: Kernel) -> set[int]:
    """Through its integrals too."""
    found = set[int]()
    for probe in kernel.probes:
        if isinstance(probe, SpaceIntegral):
            found.update(*(unknowns_in(part) for part, _ in probe.parts))
        elif isinstance(probe, LineIntegral | Extreme):
            found |= unknowns_in(probe.integrand if isinstance(probe, LineIntegral) else probe.kernel)
        elif hasattr(probe, "unknown"):
            found.add(probe.unknown)
    return found
