"""Training points: Gauss nodes, grids, random and Sobol points, on any part of the domain."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from symnn.program import Caputo, Jet, Kernel, LineIntegral, Normal, Program, SpaceIntegral, Term, Where
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.quadrature import (
    Domain,
    grid_boxes,
    radial_measure,
    rule_on,
    selects,
    wall_normal,
)
from symnn.runtime.scatter import scatter

HIGHEST_ORDER = 128  # of one Gauss panel
MOST_RULE_AXES = 4  # beyond these, a product rule or a grid has too few points on each axis
TRIES = 8


@dataclass(frozen=True)
class Sample:
    """Points with weights that integrate in the problem's measure."""

    points: Tensor
    weights: Tensor
    normals: Tensor

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Tensor | slice) -> Sample:
        return Sample(self.points[rows], self.weights[rows], self.normals[rows])

    def __add__(self, other: Sample) -> Sample:
        pairs = (self.points, other.points), (self.weights, other.weights), (self.normals, other.normals)
        return Sample(*map(torch.cat, pairs))


def free_axes(program: Program, kernel: Kernel) -> set[int]:
    """The coordinates along which a kernel's probes vary."""
    names = {coordinate.name: axis for axis, coordinate in enumerate(program.coordinates)}
    free: set[int] = set()
    for probe in kernel.probes:
        if isinstance(probe, Jet):
            free |= set(program.unknowns[probe.unknown].axes) - {axis for axis, _ in probe.at}
            free |= {names[value] for _, value in probe.at if isinstance(value, str) and value in names}
        elif isinstance(probe, Caputo):
            free |= set(program.unknowns[probe.unknown].axes)
        elif isinstance(probe, SpaceIntegral):
            inner = [free_axes(program, part) - {axis for axis, _ in where.fixed} for part, where in probe.parts]
            free |= set().union(*inner) - set(program.axes("space"))
        elif isinstance(probe, LineIntegral):
            free |= set(names.values())
        elif isinstance(probe, Normal):
            free |= set(program.axes("space"))
    return free


def place_of(program: Program, term: Term) -> Where:
    """A term's point set, with the coordinates that a condition does not vary along pinned too."""
    if term.kind != "condition" or term.where.boundary:
        return term.where
    free = free_axes(program, term.kernel)
    jets = [probe for probe in term.kernel.probes if isinstance(probe, Jet)]
    pins = {axis: (coordinate.lo + coordinate.hi) / 2 for axis, coordinate in enumerate(program.coordinates)}
    pins |= {axis: value for jet in jets for axis, value in jet.at if not isinstance(value, str)}
    fixed = {axis: value for axis, value in pins.items() if axis not in free} | dict(term.where.fixed)
    return replace(term.where, fixed=tuple(sorted(fixed.items())))


def dimension(program: Program, where: Where) -> int:
    return len(program.coordinates) - len(where.fixed) - where.boundary


class Sampler:
    """Draws points on the parts of one program's domain."""

    def __init__(self, network: NamedNetwork) -> None:
        self.program, self.lines, self.device = network.program, network.lines(), network.centre.device
        self.domain = Domain(self.program)
        self.box = Domain(replace(self.program, shape=None, materials=()))

    def draw(self, where: Where, count: int, method: str, random: np.random.Generator) -> Sample:
        """About `count` points; exactly so many if they are random, or on an interval with no breaks."""
        dim = dimension(self.program, where)
        in_space = where.boundary or any(axis not in dict(where.fixed) for axis in range(self.domain.dim))
        domain = self.domain if in_space else self.box
        if dim > MOST_RULE_AXES or (domain.regions and domain.dim > 3):
            method = "random" if method == "random" else "sobol"
        asked, fractions = count, []
        for _ in range(TRIES):  # shapes and tests keep a share of the points, which only trying tells
            if method == "gauss" or dim == 0:
                sample = self._gauss(domain, where, asked)
            else:
                sample = self._scatter(domain, where, asked, method, random)
            fractions.append(len(sample) / count)
            if dim == 0 or not (domain.regions or where.test):
                break
            if method in ("random", "sobol") and len(sample) >= count:
                sample = replace(sample[:count], weights=sample.weights[:count] * fractions[-1])
                break
            if 0.9 <= fractions[-1] <= 1.5 or (fractions[-1] > 1 and len(fractions) > 2):
                break
            asked = min(math.ceil(asked * 1.1 / max(fractions[-1], 0.1)), 100 * count)
        return replace(sample, weights=sample.weights * radial_measure(self.program, sample.points))

    def _gauss(self, domain: Domain, where: Where, count: int) -> Sample:
        pinned = dict(where.fixed)
        dim = max(1, dimension(self.program, where))
        side = count ** (1 / dim)
        cuts = math.ceil(side / HIGHEST_ORDER) + 1
        lines = [
            np.array([line[0], line[-1]]) if axis in pinned else np.union1d(line, np.linspace(line[0], line[-1], cuts))
            for axis, line in enumerate(self.lines)
        ]
        lo, hi = grid_boxes(lines)
        panels = len(lo) ** (1 / (dim + where.boundary))
        rule = rule_on(domain, where, lo, hi, max(2, math.ceil(side / panels - 1e-9)), self.device)
        return Sample(rule.points, rule.weights, rule.normals)

    def _scatter(self, domain: Domain, where: Where, count: int, method: str, random: np.random.Generator) -> Sample:
        points, weights, normals = scatter(domain, where, count, method, random)
        arrays = points, weights, normals + wall_normal(domain, where)
        sample = Sample(*(torch.as_tensor(array, device=self.device) for array in arrays))
        return sample[selects(where, sample.points)]
