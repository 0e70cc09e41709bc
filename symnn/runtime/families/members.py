"""One member of a family as a program of its own, whose kernels have the parameters' values built in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import torch

from symnn.program import Bounds, Jet, Kernel, LineIntegral, Program, Unknown, Where


def inputs(program: Program) -> int:
    """How many coordinates a member has. The parameters come after them."""
    return len(program.coordinates) - len(program.axes("parameter"))


def member(program: Program, values: Sequence[float]) -> Program:
    """With these values for the last parameters. Reports, tables and exact solutions are read off the family."""
    pin = _Pin(len(program.coordinates) - len(values), values)
    return replace(
        program,
        coordinates=program.coordinates[: pin.count],
        unknowns=pin(tuple(replace(each, exact=None) for each in program.unknowns)),
        terms=pin(program.terms),
        settings=replace(program.settings, family=None),
        reports=(),
        limits=(),
        tangents=(),
        variation=None,
    )


class _Pin:
    def __init__(self, count: int, values: Sequence[float]) -> None:
        self.count, self.values = count, values
        self.tensors = torch.tensor(values, dtype=torch.float64).unbind()  # the code takes no plain numbers

    def __call__(self, record: Any) -> Any:
        """A part of a program, with all that it holds."""
        if type(record) is tuple:
            return tuple(map(self, record))
        if not is_dataclass(record) or isinstance(record, type):
            return record
        changes = {each.name: self(getattr(record, each.name)) for each in fields(record)}
        match record:
            case Jet():
                changes["orders"] = record.orders[: self.count]
            case Unknown():
                changes["orders"] = record.orders[: self.count]
                changes["axes"] = tuple(axis for axis in record.axes if axis < self.count)
            case Kernel():
                changes |= {"call": self._given(record.call), "hessian": self._given(record.hessian)}
            case Where():
                changes["test"] = self._given(record.test)
            case LineIntegral():
                changes["limits"] = self._given(record.limits)
            case Bounds():
                return self._bounds(record, changes["probes"])
        return replace(record, **changes)

    def _given(self, function: Callable[..., Any] | None) -> Any:
        return function and (lambda *each: function(*each[: self.count], *self.tensors, *each[self.count :]))

    def _bounds(self, bounds: Bounds, probes: tuple[Any, ...]) -> Bounds | None:
        count, gone = self.count, len(self.values)

        def call(module: Any, *boxes: Any) -> tuple[Any, ...]:
            return bounds.call(module, *boxes[:count], *map(boxes[0].like, self.values), *boxes[count:])

        operations = [
            (behaviour, result, tuple(i if i < count else i - gone for i in read if not count <= i < count + gone))
            for behaviour, result, read in bounds.operations
        ]
        varying = tuple(each for each in operations if each[2])
        return Bounds(call, varying, probes) if varying else None
