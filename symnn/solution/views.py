"""Chooses the panels that suit a solution, and samples it for them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from symnn.output.panels import Curves, Flow, Map, Panel, Series, colour_range
from symnn.program import Jet, Measurements
from symnn.runtime.evaluate import evaluate

if TYPE_CHECKING:
    from symnn.solution.fields import Field, FieldSolution

MOST_PANELS = 12
MAP_POINTS = 161**2
CURVE_POINTS = 600
MOST_DOTS = 2000
LOG_SPAN = 1e3  # an axis is logarithmic if most of the change lies in this small a share of it, at its start


def panels(solution: FieldSolution) -> list[Panel]:
    return list(islice(_Viewer(solution).panels(), MOST_PANELS))


def vector_of(solution: FieldSolution) -> tuple[tuple[str, ...], bool] | None:
    """The unknowns that are one vector's components, and whether an equation makes them a flow without divergence."""
    program, space = solution.program, solution.program.axes("space")
    if len(space) not in (2, 3) or program.spectrum is not None:
        return None
    for term in program.terms:
        slopes = [probe for probe in term.kernel.probes if isinstance(probe, Jet) and any(probe.orders)]
        along = {jet.orders.index(1): jet.unknown for jet in slopes if sum(jet.orders) == 1}
        if term.kind == "equation" and len(slopes) == len({*along.values()}) and sorted(along) == list(space):
            return tuple(program.unknowns[along[axis]].name for axis in space), True
    names = {unknown.name for unknown in program.unknowns if set(space) <= set(unknown.axes)}
    for written in re.findall(r"\((\s*\w+\s*(?:,\s*\w+\s*)+)\)", solution.problem.request.text or ""):
        parts = tuple(part.strip() for part in written.split(","))
        if len(parts) == len(set(parts) & names) == len(space):
            return parts, False
    return None


class _Viewer:
    def __init__(self, solution: FieldSolution) -> None:
        self.solution, self.extent, self.program = solution, solution.extent, solution.program
        self.names = solution.coordinates
        self.fields = list(solution.sample(self.extent.place({})))
        self.vector = vector_of(solution)
        reach = solution.networks[0].boxes()[1].amax(0)
        self.ends = torch.minimum(reach, self.extent.hi).tolist()  # a failed march stops early
        self._samples: dict[Any, Any] = {}

    def panels(self) -> Iterator[Panel]:
        if self.vector is not None:
            yield from self._flows(*self.vector)
        for field in self.fields:
            yield from self._maps(field) if len(field.axes) > 1 else [self._curve(field)]
        curves = {field.name for field in self.fields if len(field.axes) == 1}
        yield from (self._parity(data) for data in self.program.data if data.name not in curves)

    def _flows(self, names: tuple[str, ...], incompressible: bool) -> Iterator[Map]:
        """A vector's size, with streamlines for a plane flow and arrows for anything else."""
        parts = [next(field for field in self.fields if field.name == name) for name in names]
        for axes, fixed in self._slices(parts[0].axes, roomy=False):
            maps = [self._map(part, axes, fixed) for part in parts]
            flow = Flow(maps[axes[0]].values, maps[axes[1]].values, incompressible and len(parts) == 2)
            title = f"|({', '.join(names)})|{maps[0].title.removeprefix(names[0])}"
            size = np.linalg.norm([each.values for each in maps], axis=0)
            yield replace(maps[0], title=title, values=size, flow=flow)

    def _line(self, axis: int) -> Tensor:
        boxes = len(self.solution.networks[0].boxes()[0][:, axis].unique())
        crowded = self.extent.resolving_line(self.solution.networks[0], axis, max(4, min(24, 4000 // boxes)))
        return torch.cat([crowded, self.extent.line(axis, CURVE_POINTS)]).unique()

    def _sample(self, lines: Mapping[int, Tensor], fixed: Mapping[int, float]) -> dict[Field, np.ndarray]:
        shape = tuple(map(len, lines.values()))
        key = (tuple(lines), shape, tuple(fixed.items()))
        if key not in self._samples:
            found = self.solution.sample(self.extent.lattice(lines, fixed))
            self._samples[key] = {field: values.reshape(shape) for field, values in found.items()}
        return self._samples[key]

    def _curve(self, field: Field) -> Curves:
        """A function of one coordinate, with any measurements of it."""
        (axis,) = field.axes
        line = self._line(axis)
        x, found = line.cpu().numpy(), self._sample({axis: line}, {})
        series = [Series("", x, found[field])]
        for data in self.program.data:
            if data.name == field.name:
                rows = _thinned(len(data.values))
                series.append(Series("measured", data.points[rows, axis], data.values[rows], "."))
        alike = [each for each in self.fields if each.axes == field.axes and each.kind == "unknown"]
        early = any(_changes_early(x, found[each]) for each in alike)
        log = early and self.program.coordinates[axis].role == "time"
        return Curves(self._title(field), self.names[axis], series, log_x=log)

    def _title(self, field: Field) -> str:
        modes = [each for each in self.fields if each.family == field.family]
        spectrum, eigenvalues = self.program.spectrum, self.solution.eigenvalues
        if spectrum is not None and field.kind == "unknown" and len(modes) == len(eigenvalues):
            name = self.program.unknowns[spectrum.unknown].name
            return f"{field.name}, {name} = {eigenvalues[modes.index(field)]:.7g}"
        return f"error in {field.name.removesuffix('_error')}" if field.kind == "error" else field.name

    def _maps(self, field: Field) -> Iterator[Panel]:
        roomy = 3 * sum(len(each.axes) > 1 for each in self.fields) <= MOST_PANELS
        maps = [self._map(field, axes, fixed) for axes, fixed in self._slices(field.axes, roomy)]
        colours = colour_range(np.concatenate([each.values.ravel() for each in maps]))
        yield from (replace(each, colours=colours) for each in maps)
        if len(field.axes) == 2 and field.axes[1] >= self.extent.space and field.kind == "unknown" and roomy:
            across, slow = field.axes
            line, moments = self._line(across), np.linspace(self.program.coordinates[slow].lo, self.ends[slow], 5)
            found = self._sample({across: line, slow: self.extent.tensor(moments)}, {})[field]
            labels = [f"{self.names[slow]} = {moment:.4g}" for moment in moments]
            series = [Series(label, line.cpu().numpy(), y) for label, y in zip(labels, found.T, strict=True)]
            yield Curves(self._title(field), self.names[across], series, graded=True)

    def _slices(self, axes: tuple[int, ...], roomy: bool) -> list[tuple[tuple[int, ...], dict[int, float]]]:
        """Planes through the middle of a solid; otherwise the first two axes, at three values of the third."""
        middle = ((self.extent.lo + self.extent.hi) / 2).tolist()
        roles = [coordinate.role for coordinate in self.program.coordinates]
        rest = {axis: self.ends[axis] if roles[axis] == "time" else middle[axis] for axis in axes}
        solid = len(axes) > 2 and roles[axes[2]] == "space"
        planes = list(combinations(axes[:3], 2)) if solid and roomy else [axes[:2]]
        slices = [(plane, {axis: rest[axis] for axis in axes if axis not in plane}) for plane in planes]
        if solid or len(axes) == 2 or not roomy:
            return slices
        moments = np.linspace(self.program.coordinates[axes[2]].lo, self.ends[axes[2]], 3).tolist()
        return [(axes[:2], {**slices[0][1], axes[2]: moment}) for moment in moments]

    def _map(self, field: Field, axes: tuple[int, ...], fixed: dict[int, float]) -> Map:
        across, up = (self.program.coordinates[axis] for axis in axes)
        aspect = (across.hi - across.lo) / (up.hi - up.lo)
        angle = any(each.periodic and abs(each.hi - each.lo - 2 * np.pi) < 1e-9 for each in (across, up))
        polar = angle and across.periodic != up.periodic
        to_scale = axes[1] < self.extent.space and 1 / 6 < aspect < 12 and not polar
        stretch, points = aspect if to_scale else 1.5, MAP_POINTS * (3 if self.extent.shape is not None else 1)
        counts = round((points * stretch) ** 0.5) | 1, round((points / stretch) ** 0.5) | 1
        found = self._sample({axis: self.extent.line(axis, n) for axis, n in zip(axes, counts, strict=True)}, fixed)
        where = ", ".join(f"{self.names[axis]} = {value:.4g}" for axis, value in list(fixed.items())[-2:])
        title = self._title(field) + (f" at {'..., ' * (len(fixed) > 2)}{where}" if fixed else "")
        limits = across.lo, across.hi, up.lo, up.hi
        outline = [] if self.extent.shape is None else self._outline(self.extent.shape, axes, fixed)
        interfaces = [line for shape in self.materials for line in self._outline(shape, axes, fixed)]
        return Map(title, (across.name, up.name), limits, found[field], to_scale, outline, interfaces)

    def _outline(self, shape: Any, axes: tuple[int, ...], fixed: Mapping[int, float]) -> list[np.ndarray]:
        across = [axis for axis in range(shape.dim) if axis not in axes]
        if shape.dim > 3 or axes[1] >= shape.dim or len(across) > 1 or not fixed.keys() >= set(across):
            return []
        return shape.section_outline(across[0], fixed[across[0]], 400) if across else shape.outline(400)

    @cached_property
    def materials(self) -> list[Any]:
        if not self.program.materials:
            return []
        from symnn.geometry.shape import within

        box = ("box", *(tuple(end[: self.extent.space].tolist()) for end in (self.extent.lo, self.extent.hi)))
        return [part for material in self.program.materials for part in within(material, box)]

    def _parity(self, data: Measurements) -> Curves:
        rows = _thinned(len(data.values))
        points, measured = self.extent.tensor(data.points[rows]), data.values[rows]
        with torch.no_grad():
            fitted = evaluate(self.program, self.solution.networks[0], data.kernel, points).cpu().numpy()
        ends = np.array([measured.min(), measured.max()])
        series = [Series("", ends, ends), Series("", measured, fitted, ".")]
        return Curves(f"fitted {data.name}", f"measured {data.name}", series)


def _thinned(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, MOST_DOTS)).round().astype(int)


def _changes_early(x: np.ndarray, y: np.ndarray) -> bool:
    change = np.abs(np.diff(np.nan_to_num(y)))
    return bool(x[0] >= 0 and change[x[1:] < x[-1] / LOG_SPAN].sum() > 0.4 * change.sum())
