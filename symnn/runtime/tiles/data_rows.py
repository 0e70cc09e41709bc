"""Rows for measurements, and for the roughness of fields that they leave open."""

from __future__ import annotations

import math

import numpy as np

from symnn.program import Jet, Program, Term, Where
from symnn.runtime.integrals import Place, jet_kernel
from symnn.runtime.tiles.coupling_rows import CouplingRows, Reading
from symnn.runtime.tiles.local_rows import LocalRows, is_local
from symnn.runtime.tiles.sites import PlainSite
from symnn.runtime.tiles.system import System
from symnn.runtime.tiles.tiling import group


def data_size(program: Program) -> float:
    """The root of the sum of the squared measurements, in units of their noise where it is given."""
    return math.sqrt(sum(float(np.sum((column.values / (column.noise or 1)) ** 2)) for column in program.data)) or 1.0


def add_data(system: System, linear_only: bool = False) -> None:
    layout, size = system.layout, data_size(system.layout.program)
    for column in layout.program.data:
        if linear_only and not column.kernel.linear:
            continue
        cells, weight = layout.tiling.locate(column.points), 1 / (size * (column.noise or 1))
        place, values = Place(layout.tensor(column.points)), layout.tensor(column.values)
        term = Term("data", column.kernel, column.line)
        if is_local(column.kernel):
            owners, index, real = map(layout.tensor, group(cells, min(1 + len(cells) // len(layout.tiling), 1024)))
            site = PlainSite(layout, owners, place.take(index), weight * real.to(values.dtype))
            system.add(term, LocalRows(column.kernel, site, system.height, values[index]))
        else:
            reading = Reading(layout, column.kernel, place)
            system.add(term, CouplingRows(reading, layout.tensor(cells), weight + 0 * values, system.height, values))


def add_smoothing(system: System, sizes: dict[int, float], order: int) -> None:
    """The mean square of a derivative along each axis, relative to that of one wave across the domain."""
    layout = system.layout
    for index, size in sizes.items():
        for axis in layout.program.unknowns[index].axes:
            kernel = jet_kernel(Jet(index, tuple(order * (other == axis) for other in range(layout.dim))))
            unit = (layout.domain.size[axis] / (2 * math.pi)) ** order / size
            for site in system.sites(Where()):
                roots = site.roots * unit * system.measure.volume[site.cells, None].sqrt()
                plain = PlainSite(layout, site.cells, site.place, roots)
                system.add(Term("smoothing", kernel, 0), LocalRows(kernel, plain, system.height))
