"""Records what the compiler learns from the values of parameters, so that other values can be checked against it.

This is tracing with guards, as in a just-in-time compiler. A value from `--set` is a `Traced` number. Arithmetic on it
is written on a tape, and a comparison adds its outcome as a guard. Every other use must read its digits, which adds
the guard that it keeps that very value. So no decision escapes, and where all the guards hold for other values, the
compiler would take the same path and write the same code.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import mpmath
import sympy as sp
from mpmath import mpf

from symnn.syntax import nodes

DIGITS = 50


class Slot(NamedTuple):
    """The place of a value on the tape: the inputs come first, then the result of each step."""

    place: int


class Step(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]  # slots and plain values
    bits: int  # mpmath's precision


class Tape:
    def __init__(self, values: Sequence[Fraction]) -> None:
        self.open = True
        self.steps: dict[int, Step] = {}
        self.guards: dict[int, Any] = {}  # the result that a step must give
        self._results: dict[Hashable, Any] = {}
        self.inputs = [Traced(_as_mpf(value), self, place) for place, value in enumerate(values)]

    def record(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """A number that results is traced in its turn. Anything else, such as a truth value, is guarded."""
        slots = tuple(Slot(each.place) if isinstance(each, Traced) else each for each in arguments)
        step = Step(function, slots, mpmath.mp.prec)
        if step not in self._results:
            try:
                result = function(*map(untraced, arguments))
            except Exception:  # that it failed is knowledge too
                for each in arguments:
                    apply(digits, each)
                raise
            place = len(self.inputs) + len(self.steps)
            self.steps[place] = step
            if not isinstance(result, mpf):
                self.guards[place] = result
            self._results[step] = Traced(result, self, place) if isinstance(result, mpf) else result
        return self._results[step]

    def close(self) -> None:
        """Keeps only the steps that some guard needs."""
        self.open, needed = False, set(self.guards)
        for place in reversed(self.steps):
            if place in needed:
                needed.update(each.place for each in self.steps[place].arguments if isinstance(each, Slot))
        self.steps, self._results = {place: step for place, step in self.steps.items() if place in needed}, {}

    def holds(self, values: Sequence[Fraction]) -> bool:
        """Whether every guard holds for these inputs."""
        known = dict(enumerate(map(_as_mpf, values)))
        for place, (function, arguments, bits) in self.steps.items():
            try:
                with mpmath.workprec(bits):
                    known[place] = function(*(known[a.place] if isinstance(a, Slot) else a for a in arguments))
            except (ArithmeticError, ValueError, TypeError):
                return False
            if known[place] != self.guards[place] if place in self.guards else not isinstance(known[place], mpf):
                return False
        return True


class Traced(mpf):
    """A number that depends on a parameter. mpmath reads all digits through `_mpf_`, which adds the strictest guard."""

    def __new__(cls, value: mpf, tape: Tape, place: int) -> Any:
        self = object.__new__(cls)
        self.value, self.tape, self.place = value, tape, place
        return self

    @property
    def _mpf_(self) -> Any:
        return apply(digits, self)

    def __hash__(self) -> int:
        return hash(apply(digits, self))


def _trace(name: str, function: Callable[..., Any], reflected: bool = False) -> None:
    def method(self: Traced, *others: Any) -> Any:
        if not all(isinstance(other, (int, float, mpf)) for other in others):
            return getattr(mpf, name)(self, *others)
        return apply(function, *others, self) if reflected else apply(function, self, *others)

    setattr(Traced, name, method)


for _name in ("add", "sub", "mul", "truediv", "pow", "mod"):
    _trace(f"__r{_name}__", getattr(operator, _name), reflected=True)
for _name in ("add", "sub", "mul", "truediv", "pow", "mod", "neg", "abs", "eq", "ne", "lt", "le", "gt", "ge"):
    _trace(f"__{_name}__", getattr(operator, _name))
_trace("__bool__", operator.truth)


def apply(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a function that depends on nothing but its arguments, recorded if any of them is traced."""
    for each in arguments:
        if type(each) is Traced:
            return each.tape.record(function, arguments) if each.tape.open else function(*map(untraced, arguments))
    return function(*arguments)


def digits(number: mpf) -> Any:
    return number._mpf_


def untraced(value: Any) -> Any:
    return value.value if isinstance(value, Traced) else value


def is_finite(number: Any) -> bool:
    return apply(mpmath.isfinite, number)


def is_whole(number: Any) -> bool:
    return apply(mpmath.isint, number)


def _as_mpf(value: Fraction) -> mpf:
    with mpmath.workdps(DIGITS):
        return mpf(value.numerator) / value.denominator


class Given(sp.AtomicExpr):
    """A parameter's number, hidden from sympy. The generated code has a mark in its place, to be filled in later."""

    is_real = is_commutative = True

    def __new__(cls, exact: Fraction, traced: Traced) -> Any:
        self = super().__new__(cls)
        self._exact, self.traced, self._identity = exact, traced, sp.Dummy()
        return self

    def _hashable_content(self) -> tuple[Any, ...]:
        return (self._identity,)

    def exact(self) -> sp.Rational:
        apply(digits, self.traced)
        return sp.Rational(self._exact.numerator, self._exact.denominator)


def mark(place: int) -> str:
    """No text of a user's reaches the generated code with a null character in it."""
    return f"\0{place}\0"


class GivenNumber(nodes.Node):
    """The syntax node that stands for a `Given`."""

    given: Given
