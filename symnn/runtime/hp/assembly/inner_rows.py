"""The rows on each interface: continuity and fluxes, or the inner conditions and impulses that take their place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Kernel, Normal, ShapeData, Term
from symnn.runtime.hp.assembly.interfaces import (
    InterfaceRows,
    InterfaceValues,
    Points,
    after_instant,
    continuous_jets,
    in_space,
    jump_planes,
)
from symnn.runtime.hp.assembly.local_rows import LocalRows, LocalValues
from symnn.runtime.hp.assembly.points import PatternQuadrature, Quadrature, scattered
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.regions import cells_within
from symnn.runtime.integrals import Place, probe_kernel, spread
from symnn.runtime.quadrature import Array, selects
from symnn.status import Status

ON_PLANE = 3.0  # nudges within which a point is on a plane: the geometry rounds those of an outline
Made = tuple[Term | None, InterfaceRows | LocalRows]


class TwoSidedRows(InterfaceRows):
    """A kernel that reads jets from both sides. Each side's `LocalRows` only gathers its own."""

    def __init__(self, term: Term, quadratures: list[Quadrature], first_row: int) -> None:
        self.beyond = [_is_beyond(term, probe) for probe in term.kernel.probes]
        probes = [replace(probe, at=()) if isinstance(probe, Jet) else probe for probe in term.kernel.probes]
        behind, before = (
            Kernel(
                _arguments, tuple(p if far == side else Normal(0) for p, far in zip(probes, self.beyond, strict=True))
            )
            for side in (False, True)
        )
        space, slot = quadratures[0].space, term.against
        flux = not slot or sum(slot.orders) >= space.program.unknowns[slot.unknown].continuous
        super().__init__(behind, quadratures, first_row, flux, before)
        self.kernel = term.kernel

    def evaluate(self, weights: Tensor) -> InterfaceValues:
        behind, before = (side.evaluate(weights).derivatives for side in (self.behind, self.before))
        far = [False] * (len(behind) - len(self.beyond)) + self.beyond
        value, slopes = self.kernel.call(
            *(b if is_far else a for a, b, is_far in zip(behind, before, far, strict=True))
        )
        return InterfaceValues(
            self,
            LocalValues(self.behind, spread(value, self.roots), slopes),
            LocalValues(self.before, torch.zeros_like(self.roots), tuple(-slope for slope in slopes)),
        )


def _arguments(*arguments: Any) -> tuple[float, tuple[Any, ...]]:
    return 0.0, arguments


def _is_beyond(term: Term, probe: object) -> bool:
    if not (isinstance(probe, Jet) and probe.at):
        return False
    return not term.where.fixed or float(probe.at[0][1]) > term.where.fixed[0][1]


def interface_rows(space: FunctionSpace, terms: Sequence[Term], first_row: int) -> Iterator[Made]:
    """The caller adds each as it comes."""
    for term, kind, arguments in (*_in_space(space, terms), *_in_time(space, terms)):
        rows = kind(arguments[0], arguments[1], first_row, *arguments[2:])
        first_row += rows.rows.numel()
        yield term, rows


def _in_space(space: FunctionSpace, terms: Sequence[Term]) -> Iterator[tuple[Term | None, Any, tuple[Any, ...]]]:
    if not (pieces := in_space(space)):
        return
    every, taken = Points.of(pieces), dict[tuple[int, int], Array]()
    for term in (term for term in terms if term.kind == "inner"):
        rows, own = _selected(space, term, every)
        if term.against and term.where.test is None and not rows.any():
            raise Failure(Status.ROUND_OFF, f"The place of line {term.line} is too near another to be told from it.")
        if term.against:
            taken[_slot(term.against)] = taken.get(_slot(term.against), False) | rows
        if any(_is_beyond(term, probe) for probe in term.kernel.probes):
            yield from ((term, TwoSidedRows, (term, pair)) for pair in own.quadratures(space))
        elif rows.any():
            place = Place(space.tensor(own.points), normals=space.tensor(own.normals))
            for quadrature in scattered(space, own.sides[:, 0], place, space.tensor(own.weights)):
                yield term, LocalRows, (term.kernel, quadrature)
    kernels = [(term.kernel, term.against, True) for term in terms if term.kind == "flux"]
    kernels += [(probe_kernel(jet), jet, False) for jet in continuous_jets(space)]
    alike: dict[bytes, list[tuple[Kernel, bool]]] = {}
    for kernel, jet, flux in kernels:
        rows = np.ones(len(every.points), dtype=bool)
        if jet:
            rows &= _lives(space, jet)[every.sides].all(1) & ~taken.get(_slot(jet), ~rows)
        alike.setdefault(rows.tobytes(), []).append((kernel, flux))
    for mask, group in alike.items():
        for pair in every.take(np.frombuffer(mask, dtype=bool)).quadratures(space):
            yield from ((None, InterfaceRows, (kernel, pair, flux)) for kernel, flux in group)


def _slot(jet: Jet) -> tuple[int, int]:
    return jet.unknown, sum(jet.orders)


def _lives(space: FunctionSpace, jet: Jet) -> Array:
    return cells_within(space.mesh, space.program.unknowns[jet.unknown].region)


def _selected(space: FunctionSpace, term: Term, every: Points) -> tuple[Array, Points]:
    """Which points an inner term holds at, and those points with their normals and sides turned its own way."""
    if term.where.fixed:
        ((axis, place),) = term.where.fixed
        near = abs(every.points[:, axis] - place) <= ON_PLANE * space.domain.nudge[axis]
        rows, turned = near & (abs(every.normals[:, axis]) > 0.999), every.normals[:, axis] < 0
    else:
        behind, turned = cells_within(space.mesh, term.where.within)[every.sides].T
        rows = behind != turned
    sides = np.where(turned[:, None], every.sides[:, ::-1], every.sides)
    rows = rows & selects(term.where, torch.as_tensor(every.points)).numpy()
    for probe in (probe for probe in term.kernel.probes if isinstance(probe, Jet)):
        rows &= _lives(space, probe)[sides[:, int(_is_beyond(term, probe))]]
    if term.against:
        rows &= _lives(space, term.against)[sides].all(1)
    return rows, every._replace(normals=np.where(turned[:, None], -every.normals, every.normals), sides=sides).take(
        rows
    )


def _in_time(space: FunctionSpace, terms: Sequence[Term]) -> Iterator[tuple[Term | None, Any, tuple[Any, ...]]]:
    """At impulses, where all of time is solved at once."""
    if not (pieces := jump_planes(space, space.program.axes("time"))):
        return
    every, time = Points.of(pieces), space.domain.dim
    for instant in np.unique(every.points[:, time]):
        for pair in every.take(every.points[:, time] == instant).quadratures(space):
            for index, unknown in enumerate(space.program.unknowns):
                for order in range(unknown.orders[time] if time in unknown.axes else 1):
                    jet = Jet(index, tuple(order * (axis == time) for axis in range(space.dim)))
                    kernel = after_instant(terms, jet, instant)
                    owner = next((term for term in terms if term.kernel is kernel), None)
                    yield owner, InterfaceRows, (probe_kernel(jet), pair, False, kernel)


def within(quadratures: Sequence[Quadrature], shape: ShapeData) -> list[Quadrature]:
    """The groups whose cells lie in a shape."""
    found: list[Quadrature] = []
    for each in quadratures:
        space, normals = each.space, each.place.normals
        if not (keep := space.tensor(cells_within(space.mesh, shape))[each.cells]).any():
            continue
        if isinstance(each, PatternQuadrature):
            normal = None if normals is None else normals[0, 0].cpu().numpy()
            found.append(PatternQuadrature(space, each.cells[keep].cpu().numpy(), each.pattern, normal))
        else:
            found.append(Quadrature(space, each.cells[keep], each.place.take(keep), each.roots[keep]))
    return found
