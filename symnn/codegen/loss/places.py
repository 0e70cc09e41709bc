"""The source of `points()`, which draws a sample on each place that a term holds on, and of a shape's inside."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from symnn.codegen.layout import Code, literal
from symnn.codegen.literals import number
from symnn.codegen.names import WIDTH, Names
from symnn.model.core.problem import Problem

POINTS = (1, 100, 900, 2000)  # by number of coordinates: enough for a network of some hundred weights
RULE_POINTS = (1, 100, 1600, 4096)  # of an energy, a weak form or a constraint, which must be integrated well
INNER_POINTS = (1, 32, 144, 256)  # of an integral that each point of a term takes anew, by its dimension
MOST_RULE_AXES = 4  # beyond these, a product rule has too few points on each axis
MOST_REJECTING_AXES = 3  # beyond these a ball is drawn directly, since it fills little of its box


class Places:
    def __init__(self, problem: Problem, coordinates: Sequence[str], kind: str) -> None:
        self.problem, self.names, self.kind = problem, coordinates, kind
        self.space, self.dim = len(problem.axes("space")), len(problem.coordinates)
        self.count = problem.settings.points or (POINTS if kind == "equation" else RULE_POINTS)[min(self.dim, 3)]
        even = "gauss" if self.dim < 3 or kind != "equation" else "sobol"
        self.sampling = problem.settings.sampling or even
        self.round = bool(problem.shape and problem.shape[0] == "ball" and self.space > MOST_REJECTING_AXES)
        self.samples: dict[tuple[Any, ...], str] = {}

    def key(self, where: Mapping[str, Any], use: str = "term") -> str:
        """The name of a place's sample in `at`, as source.

        The `use` is "term" for a term's own points, "once" for an integral that is one number, and "each" for one that
        is taken at each point of a term.
        """
        fixed = tuple(sorted(where.get("fixed", ())))
        place = fixed, bool(where.get("boundary")), where.get("test"), use
        if place not in self.samples:
            shown = [(axis, value) for axis, value in fixed if use == "term" or axis < self.space]
            words = ["boundary"] * place[1] + [f"{self.names[axis]} = {value:g}" for axis, value in shown]
            name = "integral: " * (use != "term") + (", ".join(words[:MOST_RULE_AXES]) or "inside")
            taken = sum(each.partition(" (")[0] == name for each in self.samples.values())
            self.samples[place] = f"{name} ({taken + 1})" if taken else name
        return literal(self.samples[place])

    def entries(self) -> dict[str, Code]:
        faces = sum(use == "term" and 0 < self._extent(*place[:2]) < self.dim for *place, use in self.samples)
        return {name: Code(self._sample(faces, *place)) for place, name in self.samples.items()}

    def _extent(self, fixed: Sequence[tuple[int, float]], boundary: bool) -> int:
        return self.dim - len(fixed) - boundary

    def _sample(self, faces: int, fixed: Sequence[tuple[int, float]], boundary: bool, test: Any, use: str) -> str:
        pinned, extent = dict(fixed), self._extent(fixed, boundary)
        in_shape = self.problem.shape is not None and not boundary and not {*range(self.space)} <= pinned.keys()
        sampling = self.sampling if use == "term" else "gauss"
        if extent == 0:
            sampling = "grid" if self.sampling == "grid" else "gauss"
        elif (extent > MOST_RULE_AXES and sampling != "random") or (in_shape and sampling == "gauss"):
            sampling = "sobol"
        draw, tests = "_outline" if boundary else f"_{sampling}", [test.text] if test else []
        if self.round and (boundary or in_shape) and not pinned.keys() & {*range(self.space)}:
            draw = "_sphere" if boundary else "_ball"
        elif in_shape:
            tests.append(self._inside(pinned))
        ranges = self._ranges(pinned, draw == "_gauss")
        arguments = ", ".join([self._count(extent, boundary, use, faces), *ranges])
        if len(tests) > 1:
            listed = ", ".join(self.names)
            tests = [f"lambda {listed}: " + " & ".join(f"({each})({listed})" for each in tests)]
        text = f"_kept({tests[0]}, {draw}, {arguments})" if tests else f"{draw}({arguments})"
        for axis, each in enumerate(self.problem.coordinates):
            if each.power and (use != "term" or self.kind != "equation"):
                text = f"_radial({axis}, {each.power}, {text})"
        return text

    def _ranges(self, pinned: Mapping[int, float], breaks: bool) -> list[str]:
        if self.dim <= MOST_RULE_AXES:
            return [
                literal(pinned.get(axis, (each.lo, *(each.breaks if breaks else ()), each.hi)))
                for axis, each in enumerate(self.problem.coordinates)
            ]
        ranges, start = [], 0
        for axis in [*sorted(pinned), self.dim]:
            ranges += [f"*RANGES[{start}:{axis}]"] * (axis > start) + [literal(pinned.get(axis))] * (axis in pinned)
            start = axis + 1
        return ranges

    def _count(self, extent: int, boundary: bool, use: str, faces: int) -> str:
        if extent == 0:
            return "1"
        if use != "term":
            return str((INNER_POINTS if use == "each" else RULE_POINTS)[min(extent, 3)])
        if extent == self.dim:
            return "count"
        if total := self.problem.settings.boundary_points:
            return str(max(1, total // faces))
        if self.dim > MOST_RULE_AXES:  # so many faces share as many points as the inside has
            return f"max(8, count//{faces})"
        return f"round({6 if boundary else 2}*count**({extent}/{self.dim}))"

    def _inside(self, pinned: Mapping[int, float]) -> str:
        """The shape is open, so a wall of its box is tested from just within."""
        listed = []
        for axis, each in enumerate(self.problem.coordinates[: self.space]):
            inward = {each.lo: "+", each.hi: "-"}.get(pinned.get(axis, math.nan))
            listed.append(self.names[axis] + (f" {inward} {1e-9 * (each.hi - each.lo):.1e}" if inward else ""))
        return "inside" if listed == [*self.names] else f"lambda {', '.join(self.names)}: inside({', '.join(listed)})"

    def shape(self) -> list[str]:
        """The surfaces that bound the shape, and its inside in terms of them."""
        if self.problem.shape is None:
            return []
        from symnn import geometry  # numpy is slow to import, and a box does without it

        shape, names = geometry.build(self.problem.shape), self.names[: self.space]
        box, listed, rows = self.problem.coordinates[: self.space], ", ".join(names), []
        for surface in shape.surfaces.values():
            lo, hi = surface.reach or ([each.lo for each in box], [each.hi for each in box])
            reach = [
                tuple(min(max(end, each.lo), each.hi) for end in ends) for each, *ends in zip(box, lo, hi, strict=True)
            ]
            rows.append((Code(f"lambda {listed}: {_quadric(surface, names)}"), reach))
        note = "# Each surface of the shape is zero on part of its outline, which lies within these ranges."
        below, formula = Names(names).fresh("below"), shape.formula
        return [
            f"{note}\nSURFACES = {literal(rows, WIDTH)}",
            f"def inside({listed}):\n    {below} = [each[0]({listed}) < 0 for each in SURFACES]\n"
            f"    return {_formula(formula, below, 4)}",
        ]


def _quadric(surface: Any, names: Sequence[str]) -> str:
    offsets = [
        f"({name} {'-+'[origin < 0]} {number(abs(origin)).text})" if origin else name
        for name, origin in zip(names, surface.origin, strict=True)
    ]
    terms = [
        (entry * (2 - (i == j)), f"{offsets[i]}**2" if i == j else f"{offsets[i]}*{offsets[j]}")
        for i, row in enumerate(surface.square or ())
        for j, entry in enumerate(row[: i + 1])
    ]
    text = ""
    for factor, product in (*terms, *zip(surface.linear, offsets, strict=True), (surface.constant, "")):
        if factor:
            size = number(abs(float(factor))).text
            text += f" {'-+'[bool(factor > 0)]} " + (
                size if not product else product if size == "1.0" else f"{size}*{product}"
            )
    return text.removeprefix(" + ").strip()


def _formula(formula: Any, below: str, indent: int, bare: bool = True) -> str:
    if isinstance(formula, int):
        return f"{below}[{formula}]"
    if formula[0] == "not":
        return f"~{_formula(formula[1], below, indent, False)}"
    sign = {"and": "&", "or": "|", "xor": "^"}[formula[0]]
    parts = [_formula(part, below, indent + 4, False) for part in formula[1:]]
    if len(text := f" {sign} ".join(parts)) + indent + 12 < WIDTH:
        return text if bare else f"({text})"
    margin = "\n" + " " * indent
    return f"({margin}    " + f"{margin}    {sign} ".join(parts) + f"{margin})"
