"""What an expression can be worth: a real or complex scalar, a vector or matrix of them, a test or a shape."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp
from sympy import Basic, Expr, S

from symnn.diagnostics import error
from symnn.program import ShapeData


@dataclass(frozen=True)
class Complex:
    """Kept in two real parts from the start, so that nothing has to be split later."""

    re: Expr
    im: Expr


@dataclass(frozen=True)
class Test:
    holds: Basic


@dataclass(frozen=True)
class Figure:
    """A shape. A plain box keeps its exact corners, so that it can be an ordinary box domain."""

    data: ShapeData
    dimension: int
    corners: tuple[tuple[Expr, ...], ...] = ()


Scalar = Any  # Expr or Complex
Value = Any  # a Scalar, a tuple of Scalars or of such tuples, a Test or a Figure


def joined(re: Expr, im: Expr) -> Scalar:
    return re if im == 0 else Complex(re, im)


def parts(scalar: Scalar) -> tuple[Expr, Expr]:
    return (scalar.re, scalar.im) if isinstance(scalar, Complex) else (scalar, S.Zero)


def shape_of(value: Value) -> tuple[int, ...]:
    return (len(value), *shape_of(value[0])) if isinstance(value, tuple) else ()


def kind(value: Value) -> str:
    """The value's kind, in words."""
    if isinstance(value, (Test, Figure)):
        return "a test" if isinstance(value, Test) else "a shape"
    if isinstance(value, Complex):
        return "a complex number"
    sizes = shape_of(value)
    return ("a number", "a vector of {}", "a {} by {} matrix")[min(len(sizes), 2)].format(*sizes)


def numeric(value: Value) -> Value:
    if isinstance(value, (Test, Figure)):
        hint = "choose a value with `1 if test else 0`" if isinstance(value, Test) else "test it with `inside(shape)`"
        raise error(None, f"this needs a number, not {kind(value)}", hint)
    return value


def scalar(value: Value) -> Scalar:
    if isinstance(numeric(value), tuple):
        raise error(None, f"this needs a number, not {kind(value)}", "pick a component, as in `U[x]`, or use `norm`")
    return value


def real(value: Value) -> Expr:
    if isinstance(scalar(value), Complex):
        raise error(None, "this needs a real number, not a complex one", "use `re`, `im` or `abs`")
    return value


def entrywise(function: Callable[..., Scalar], *values: Value) -> Value:
    """Applies a function of scalars across values of one shape. Zero has every shape."""
    shaped = [value for value in map(numeric, values) if value != 0]
    if odd := [value for value in shaped if shape_of(value) != shape_of(shaped[0])]:
        number_and_matrix = {len(shape_of(shaped[0])), len(shape_of(odd[0]))} == {0, 2}
        hint = "a multiple of the unit matrix is `p*identity`" if number_and_matrix else ""
        raise error(None, f"{kind(shaped[0])} does not go with {kind(odd[0])}", hint)
    if not shaped or not isinstance(shaped[0], tuple):
        return function(*values)
    rows = [value if isinstance(value, tuple) else (value,) * len(shaped[0]) for value in values]
    return tuple(entrywise(function, *row) for row in zip(*rows, strict=True))


def partwise(function: Callable[..., Expr], *values: Value) -> Value:
    """Applies a function that treats real and imaginary parts alike, such as a sum or a derivative."""

    def both(*scalars: Scalar) -> Scalar:
        if not any(isinstance(each, Complex) for each in scalars):
            return function(*scalars)
        return joined(*(function(*row) for row in zip(*map(parts, scalars), strict=True)))

    return function(*values) if all(isinstance(value, Expr) for value in values) else entrywise(both, *values)


def components(value: Value, labels: Sequence[str] = (), name: str = "") -> Iterator[tuple[str, Expr]]:
    """Each real scalar of a value, with a name such as `stress_x_y` or `psi_re`."""
    if isinstance(numeric(value), tuple):
        for index, entry in enumerate(value):
            yield from components(entry, labels, f"{name}_{labels[index] if len(labels) == len(value) else index + 1}")
    elif isinstance(value, Complex):
        yield from ((f"{name}_re", value.re), (f"{name}_im", value.im))
    else:
        yield name, value


def bundle(value: Value) -> Basic:
    """One sympy object that holds all of a value's expressions, to ask what they depend on."""
    if isinstance(value, (Test, Figure)):
        return value.holds if isinstance(value, Test) else S.Zero
    return value if isinstance(value, Expr) else sp.Tuple(*(expr for _, expr in components(value)))
