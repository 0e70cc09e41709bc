"""Vector calculus and the algebra of vectors and matrices."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sympy import Expr, S, Symbol

from symnn.diagnostics import error
from symnn.model.core.calculus import derivative, free_axes, resolve, written_order
from symnn.model.core.context import Context
from symnn.model.core.probes import Extreme
from symnn.model.core.values import Value, bundle, components, kind, numeric, partwise, real, shape_of
from symnn.program import Normal

HIGHEST_ORDER = 16
ANGLES = ("theta", "phi", "θ", "φ", "ϕ", "ϑ")


def along(context: Context, value: Value, axes: Sequence[int]) -> Value:
    """The derivative along each of the axes in turn."""
    symbols = context.symbols
    if axes and any(isinstance(probe, Normal) for probe in symbols.probes_in(bundle(value)).values()):
        raise error(None, "`normal` is known only on the boundary, so it has no derivative")
    if len(axes) + written_order(symbols, bundle(value)) > HIGHEST_ORDER:
        raise error(None, f"derivatives go up to order {HIGHEST_ORDER}")
    return _along(context, value, axes)


def _along(context: Context, value: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        value = partwise(lambda expr, axis=axis: derivative(context.symbols, expr, axis), value)
    return value


def _space(context: Context, name: str) -> tuple[int, ...]:
    if not context.symbols.space:
        raise error(None, f"`{name}` needs space coordinates, and the file has no `domain`")
    return context.symbols.space


def normal(context: Context) -> tuple[Symbol, ...]:
    return tuple(context.symbols.normal(axis) for axis in _space(context, "normal"))


def grad(context: Context, value: Value) -> Value:
    if len(shape_of(numeric(value))) > 1:
        raise error(None, "`grad` takes a number or a vector, not a matrix")
    if isinstance(value, tuple):
        return tuple(grad(context, entry) for entry in value)
    return tuple(along(context, value, [axis]) for axis in _space(context, "grad"))


def div(context: Context, value: Value) -> Value:
    space, sizes = _space(context, "div"), shape_of(numeric(value))
    if value == 0:
        return value
    if not sizes or sizes[-1] != len(space):
        raise error(None, f"`div` needs a vector of {len(space)} or a matrix, not {kind(value)}")
    if len(sizes) == 2:
        _refuse_if_curved(context, "`div` of a matrix")
        return tuple(div(context, row) for row in value)
    terms = []
    for axis, entry in zip(space, value, strict=True):
        terms.append(along(context, entry, [axis]))
        if power := _radial_power(context, axis):
            terms.append(context.arithmetic.multiply(S(power) / context.symbols.coordinates[axis], entry))
    return context.arithmetic.add(*terms)


def laplace(context: Context, value: Value) -> Value:
    _space(context, "laplace")
    if isinstance(numeric(value), tuple):
        _refuse_if_curved(context, "`laplace` of a vector")
        return tuple(laplace(context, entry) for entry in value)
    return div(context, grad(context, value))


def _radial_power(context: Context, axis: int) -> int:
    context.require_domain()
    coordinate, names = context.coordinates[axis], [symbol.name for symbol in context.symbols.space_coordinates]
    if coordinate.name == "r" and not coordinate.power:
        hint = "add `axisymmetric r` or `spherical r`; if it is a Cartesian coordinate, rename it"
        if any(name in ANGLES for name in names):
            hint = "with an angle, write the operator out, as in `u_rr + u_r/r + u_thetatheta/r^2`"
        raise error(None, "`r` is not declared a radius, so this would be Cartesian", hint)
    if coordinate.power and (len(names) > 3 - coordinate.power or any(name in ANGLES for name in names)):
        hint = "write it out, as in `u_rr + u_r/r + u_thetatheta/r^2`"
        raise error(None, "with a radius, this operator holds only where nothing depends on an angle", hint)
    return coordinate.power


def _refuse_if_curved(context: Context, what: str) -> None:
    context.require_domain()
    for coordinate in context.coordinates:
        if coordinate.power:
            hint = f"write each component, with its terms in `1/{coordinate.name}`"
            raise error(None, f"with a radius, {what} has hoop terms that the components alone do not give", hint)


def dn(context: Context, value: Value) -> Value:
    """The normal is held constant, which is exact along itself, so `dn(dn(w))` is right too."""
    normals = zip(normal(context), context.symbols.space, strict=True)
    return context.arithmetic.add(*(context.arithmetic.multiply(n, _along(context, value, [a])) for n, a in normals))


def dot(context: Context, left: Value, right: Value) -> Value:
    first, second = shape_of(numeric(left)), shape_of(numeric(right))
    if left == 0 or right == 0:
        return S.Zero
    if not first or not second or first[-1] != second[0]:
        hint = "a number multiplies with `*`" if not first or not second else ""
        raise error(None, f"`dot` cannot join {kind(left)} and {kind(right)}", hint)
    if len(first) == 2:
        columns = transpose(context, right) if len(second) == 2 else None
        return tuple(dot(context, columns or row, row if columns else right) for row in left)
    if len(second) == 2:
        if right != transpose(context, right):
            hint = "put the matrix first: the convective term is `dot(grad(U), V)`"
            raise error(None, "`dot` of a vector and then a matrix is read differently from book to book", hint)
        return dot(context, right, left)
    return context.arithmetic.add(*map(context.arithmetic.multiply, left, right))


def norm(context: Context, value: Value) -> Value:
    if not isinstance(numeric(value), tuple):
        return context.arithmetic.function("abs", [value])
    return context.arithmetic.power(context.arithmetic.add(*(part**2 for _, part in components(value))), S.Half)


def transpose(context: Context, value: Value) -> Value:
    if len(shape_of(numeric(value))) != 2 and value != 0:
        raise error(None, f"`transpose` needs a matrix, not {kind(value)}")
    return tuple(zip(*value, strict=True)) if value != 0 else value


def trace(context: Context, value: Value) -> Value:
    sizes = shape_of(numeric(value))
    if value != 0 and (len(sizes) != 2 or sizes[0] != sizes[1]):
        raise error(None, f"`trace` needs a square matrix, not {kind(value)}")
    return context.arithmetic.add(*(row[index] for index, row in enumerate(value))) if value != 0 else value


def _extreme(largest: bool) -> Callable[[Context, Value], Expr]:
    def extreme(context: Context, value: Value) -> Expr:
        symbols = context.symbols
        if not free_axes(symbols, real(value)):
            return value
        return symbols.symbol(Extreme(resolve(symbols, value), largest), "maximum" if largest else "minimum")

    return extreme


OPERATORS: dict[str, Callable[..., Value]] = {
    **{operator.__name__: operator for operator in (grad, div, laplace, dn, dot, norm, transpose, trace)},
    "maximum": _extreme(True),
    "minimum": _extreme(False),
}
