"""Reads a trained network: reports, unknown numbers, their uncertainty, and whether tables were left."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from symnn.program import Extreme, Kernel, Report
from symnn.runtime.accuracy import errors
from symnn.runtime.evaluate import evaluate, values
from symnn.runtime.extremes import first_zero, peak
from symnn.runtime.points import Extent, Fenced
from symnn.runtime.result import Network, Result
from symnn.status import SOLVED, Status

CHANGE_MARGIN = 2  # the rougher solution shares some of the error, so the change between them can understate it
LIMIT_MARGIN = 10  # an error at one point can be this much above the estimate, which is a mean


@dataclass(frozen=True)
class Reader:
    """One network on its domain."""

    extent: Extent
    network: Network

    @cached_property
    def fenced(self) -> Network:
        return Fenced(self.network, self.extent)

    def unknowns(self, points: Tensor) -> Tensor:
        return values(self.extent.program, self.fenced, points)

    def numbers(self) -> dict[str, float]:
        """The unknowns that depend on no coordinate."""
        unknowns = self.extent.program.unknowns
        if all(unknown.axes for unknown in unknowns):
            return {}
        found = self.unknowns(self.extent.place({}))[:, 0].tolist()
        return {unknown.name: value for unknown, value in zip(unknowns, found, strict=True) if not unknown.axes}

    def number(self, report: Report) -> float:
        return float(self.report(report, self.extent.place(dict(report.fixed))))

    def report(self, report: Report, points: Tensor) -> Tensor:
        """A report at each point, of which only its free axes matter."""
        if report.fixed:
            points = points.clone()
            for axis, value in report.fixed:
                points[:, axis] = value
        if report.crossing is None:
            return self._kernel(report, report.kernel, points)
        distinct, inverse = self._distinct(points, report.axes)
        line = self.extent.resolving_line(self.network, report.crossing, 2 * self.network.boxes()[2])
        line = torch.cat([line, self.extent.line(report.crossing, 257)]).unique()
        groups = distinct.split(max(1, 200_000 // len(line)))
        zeros = [
            first_zero(lambda moved: self._kernel(report, report.kernel, moved), group, report.crossing, line)
            for group in groups
        ]
        return torch.cat(zeros)[inverse]

    def extreme(self, probe: Extreme, pinned: Mapping[int, float]) -> tuple[float, Tensor]:
        """The maximum or minimum, and where it lies."""
        sign = 1 if probe.largest else -1
        known: dict[Extreme, float] = {}

        def nested(probe: Extreme) -> float:
            if probe not in known:
                known[probe] = self.extreme(probe, pinned)[0]
            return known[probe]

        def height(points: Tensor) -> Tensor:
            return sign * evaluate(self.extent.program, self.fenced, probe.kernel, points, nested)

        value, point = peak(height, self.extent, self.network, pinned)
        return sign * value, point

    def _kernel(self, report: Report, kernel: Kernel, points: Tensor) -> Tensor:
        """An extreme is taken over each member of a family apart, and `maximum(T) at t = 1` over that instant."""
        fixed = dict(report.fixed).keys()
        axes = set(self.extent.program.axes("parameter")) & {*report.axes, *fixed, report.crossing}
        if all(isinstance(probe, Extreme) for probe in kernel.probes):
            axes |= fixed

        def extreme(probe: Extreme) -> Any:
            distinct, inverse = self._distinct(points, tuple(axes))
            pins = [{axis: float(row[axis]) for axis in axes} for row in distinct]
            return self.extent.tensor([self.extreme(probe, pinned)[0] for pinned in pins])[inverse]

        return evaluate(self.extent.program, self.fenced, kernel, points, extreme)

    @staticmethod
    def _distinct(points: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """One point for each combination of values along the axes, and which of them each point shares."""
        rows = torch.arange(len(points), device=points.device)
        inverse = points[:, axes].unique(dim=0, return_inverse=True)[1] if axes else torch.zeros_like(rows)
        return points[rows.new_zeros(int(inverse.max()) + 1).scatter(0, inverse, rows)].detach(), inverse


def mode_name(name: str, part_of: str, mode: int | None) -> str:
    """`psi_2`, or `psi_2_re`, for a mode counted from 0."""
    whole = part_of or name
    return name if mode is None else f"{whole}_{mode + 1}{name.removeprefix(whole)}"


def summarise(extent: Extent, result: Result, seconds: float) -> dict[str, Any]:
    """The contents of summary.json."""
    details = dict(result.details)
    best_max = details.pop("best_max", None)
    summary: dict[str, Any] = {
        "status": result.status,
        "message": result.message,
        "error_estimate": result.error_estimate,
        "parameters": result.parameters,
        "steps": result.steps,
        "seconds": seconds,
        "reports": {},
        "unknowns": {},
        "uncertainty": {},
        "notes": list(result.notes),
    }
    if extent.program.spectrum is not None:
        summary["eigenvalues"] = list(result.eigenvalues)
    if result.networks:
        _add_numbers(summary, extent, result)
        if found := errors(extent, result.networks[0]):
            summary["errors"] = {**found, "best_max": min(found["max"], math.inf if best_max is None else best_max)}
        if extent.program.data:
            summary["misfit"] = _misfits(extent, result.networks[0])
        left = list(_tables_left(extent, result))
        if left and result.status in SOLVED:
            summary.update(status=Status.OUTSIDE_TABLE, message=left.pop(0))
        summary["notes"] += left
    return {**summary, **details}


def _add_numbers(summary: dict[str, Any], extent: Extent, result: Result) -> None:
    program, several = extent.program, len(result.networks) > 1
    eigenvalue = None if program.spectrum is None else program.unknowns[program.spectrum.unknown].name

    def read(network: Network) -> dict[str, dict[str, float]]:
        reader = Reader(extent, network)
        reports = {report.name: reader.number(report) for report in program.reports if not report.axes}
        return {"reports": reports, "unknowns": {k: v for k, v in reader.numbers().items() if k != eigenvalue}}

    rough = read(result.comparison) if result.comparison is not None and not several else None
    deviated = [read(network) for network in result.deviations]
    for mode, network in enumerate(result.networks):
        for group, numbers in read(network).items():
            for name, value in numbers.items():
                change = CHANGE_MARGIN * abs(value - rough[group][name]) if rough else 0.0
                numerical = max(result.error_estimate * abs(value), change)  # keeps the first if the second is NaN
                error = math.hypot(numerical, *(other[group][name] - value for other in deviated))
                label = mode_name(name, "", mode if several else None)
                summary[group][label] = value
                summary["uncertainty"][label] = result.uncertainty.get(name, error)
    summary["uncertainty"] = {**result.uncertainty, **summary["uncertainty"]}
    if program.data and summary["reports"] and not deviated:
        summary["notes"].append(
            "The uncertainty of the reports is numerical only: it leaves out the noise in the data."
        )
    for report in program.reports:
        if math.isnan(summary["reports"].get(report.name, 0.0)):
            why = "the level is never crossed" if report.crossing is not None else "it is undefined there"
            summary["notes"].append(f"The report {report.name} (line {report.line}) has no value: {why}.")


def _misfits(extent: Extent, network: Network) -> dict[str, float]:
    """The root mean square of model less measurement, for each measured name."""
    gaps: dict[str, list[Tensor]] = {}
    for data in extent.program.data:
        fitted = evaluate(extent.program, network, data.kernel, extent.tensor(data.points))
        gaps.setdefault(data.name, []).append(fitted - extent.tensor(data.values))
    return {name: float(torch.cat(parts).square().mean().sqrt()) for name, parts in gaps.items()}


def _tables_left(extent: Extent, result: Result) -> Iterator[str]:
    program, reader = extent.program, Reader(extent, result.networks[0])
    for limit in program.limits:
        for largest, end in ((False, limit.lo), (True, limit.hi)):
            value, point = reader.extreme(Extreme(limit.kernel, largest), {})
            error = max(result.error_estimate, 1e-13) * max(abs(limit.lo), abs(limit.hi))
            if result.comparison is not None:
                error = max(error, abs(value - float(evaluate(program, result.comparison, limit.kernel, point[None]))))
            if (value - end if largest else end - value) > LIMIT_MARGIN * error:
                place = ", ".join(f"{c.name} = {x:.6g}" for c, x in zip(program.coordinates, point, strict=True))
                yield (
                    f"The argument of {limit.name} (line {limit.line}) reaches {value:.8g} at {place}, but the table "
                    f"covers only {limit.lo:g} to {limit.hi:g}. {Status.OUTSIDE_TABLE.advice}"
                )
