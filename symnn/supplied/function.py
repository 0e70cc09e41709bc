"""A function from Python, as the compiler, the generated code and a saved solution see it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from symnn.diagnostics import Span, error

if TYPE_CHECKING:
    from symnn.supplied.calling import Caller
    from symnn.supplied.coverage import Coverage, Ranges

SAME = 1e-9  # how far a function may differ from its record, as on another machine, and still be the same


class PythonFunction:
    """It records its answers to the compiler. Only they are saved, so a solution opens without running it."""

    def __init__(self, name: str, arguments: Sequence[str], record: dict[str, Any] | None = None) -> None:
        self.name, self.arguments, self.record = name, list(arguments), record or {}
        self._caller: Caller | None = None

    @classmethod
    def wrapping(cls, name: str, function: Callable[..., Any]) -> PythonFunction:
        from symnn.supplied.calling import Caller

        caller = Caller(name, function)
        wrapped = cls(name, caller.arguments)
        wrapped._caller = caller
        return wrapped

    def afresh(self) -> PythonFunction:
        """For another solve. A closure may have changed since the last, as a module's copy cannot."""
        if self._caller is None or self._caller.is_copy:
            return self
        return self.wrapping(self.name, self._caller.function)

    def saved(self) -> dict[str, Any]:
        """The arguments that make it again, less the function itself."""
        return {"name": self.name, "arguments": self.arguments, "record": self.record}

    def supply(self, function: Callable[..., Any]) -> None:
        """Gives a saved one its function back, if that still has the recorded values."""
        self._caller = self.wrapping(self.name, function)._caller
        questions = (json.loads(key) for key in self.record)
        points = [question[2] for question in questions if question[0] == "value" and not any(question[1])]
        if points:
            orders = (0,) * len(points[0])
            self.caller.expect(len(orders))
            then, now = (
                np.array([self.value(orders, point) for point in points]),
                self.caller.at(orders, np.array(points)),
            )
            for row in np.flatnonzero(~np.isclose(now, then, SAME, 0, equal_nan=True))[:1]:
                call = f"{self.name}({', '.join(f'{each:g}' for each in points[row])})"
                message = f"this is not the `{self.name}` that was solved with: {call} was {then[row]:.12g}"
                raise error(None, f"{message}, and is now {now[row]:.12g}")

    @property
    def caller(self) -> Caller:
        if self._caller is None:
            hint = f'open the solution with `symnn.load(folder, set={{"{self.name}": function}})`'
            raise error(
                None, f"this needs `{self.name}`, a Python function, and no code is saved with a solution", hint
            )
        return self._caller

    @cached_property
    def coverage(self) -> Coverage:
        from symnn.supplied.coverage import Coverage

        return Coverage(self.caller, self.value)

    def notes(self) -> list[str]:
        """What was checked during a solve."""
        return self.coverage.notes() if "coverage" in vars(self) else []

    def _recalled(self, question: Sequence[Any], answer: Callable[[], Any]) -> Any:
        if (key := json.dumps(question)) not in self.record:
            self.record[key] = json.dumps(answer())  # as text, since a value may be NaN
        return json.loads(self.record[key])

    # What the compiler asks.

    def expect(self, count: int, span: Span) -> None:
        if self._caller is not None:
            self._caller.span = span
        self._recalled(["takes", count], lambda: self.caller.expect(count))

    def value(self, orders: Sequence[int], places: Sequence[float]) -> float:
        return self._recalled(["value", orders, places], lambda: self.caller.at(orders, np.array([places])).item())

    def at(self, order: int, *places: Any) -> Any:
        from mpmath import mpf

        from symnn.model.core.trees import orders_of

        return mpf(self.value(orders_of(order, len(places)), [float(place) for place in places]))

    def planes(self, ranges: Ranges) -> list[list[float]]:
        """For each argument, the values at which the function jumps or kinks."""
        return self._recalled(["planes", ranges], lambda: self.coverage.planes_within(ranges))

    def jumps(self, orders: Sequence[int], ranges: Ranges) -> bool:
        """Whether this derivative jumps on any of those planes."""
        return self._recalled(["jumps", orders, ranges], lambda: self.coverage.jumps_within(tuple(orders), ranges))

    # What the generated code calls: the first on tensors, and the others on intervals.

    def derivative(self, orders: Sequence[int], *arguments: Any) -> Any:
        self.coverage.used.add(tuple(orders))
        return self.caller.derivative(orders, *arguments)

    def enclosure(self, *arguments: Any) -> Any:
        return self.coverage.enclosure(*arguments)

    def detail(self, *arguments: Any) -> Any:
        return self.coverage.detail(*arguments)

    def edges(self, *arguments: Any) -> Any:
        return self.coverage.edges(*arguments)
