"""The statements beside the equations: `guess`, `exact`, `trial`, `report` and `data`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sympy import Expr, S, Symbol

from symnn.diagnostics import Span, did_you_mean, error, in_backticks, listing
from symnn.model.calculus import free_axes, resolve
from symnn.model.context import NEAR, Context, Scope
from symnn.model.declarations import coordinate_axis
from symnn.model.equations import check_point
from symnn.model.expressions import Elaborator
from symnn.model.problem import Measurements, Report, Unknown
from symnn.model.regions import on_region
from symnn.model.symbols import Region
from symnn.model.values import Complex, Figure, Test, Value, bundle, components, entrywise, parts, partwise, real
from symnn.syntax import nodes

if TYPE_CHECKING:
    from symnn.tables import Table


def attach(elaborator: Elaborator, statement: nodes.Definition, unknowns: list[Unknown]) -> None:
    """Gives a `guess`, an `exact` solution or a `trial` function to its unknown, or to each of a vector's."""
    context, symbols, kind, name = elaborator.context, elaborator.symbols, statement.kind, statement.name
    target = context.values.get(name.name)
    jets = [] if target is None or isinstance(target, (Test, Figure)) else [part for _, part in components(target)]
    index_of = {symbols.jet(index): index for index in range(len(unknowns))}
    if not jets or not all(jet in index_of for jet in jets):
        raise error(name.span, f"`{name.name}` is not an unknown", did_you_mean(name.name, context.fields))
    if statement.parameters and [context.axes.get(each.name) for each in statement.parameters] != list(
        context.fields[name.name].signature if name.name in context.fields else ()
    ):
        raise error(name.span, f"`{kind}` is for the whole unknown", f"write `{kind} {name.name} = ...`")
    scope = _network_scope(context, statement, target, index_of) if kind == "trial" else Scope()

    def give(jet: Value, value: Value) -> Expr:
        pairs = zip(parts(jet), parts(value), strict=True) if isinstance(jet, Complex) else [(jet, real(value))]
        for part, expr in pairs:
            unknown = unknowns[index_of[part]]
            if getattr(unknown, kind) is not None:
                raise error(name.span, f"`{name.name}` has more than one `{kind}`")
            more: dict[str, Any] = {"trial_span": statement.span} if kind == "trial" else {}
            unknowns[index_of[part]] = replace(unknown, **{kind: _checked(context, unknown, expr, kind)}, **more)
        return S.Zero

    entrywise(give, target, elaborator.value(statement.value, scope))


def _network_scope(context: Context, statement: nodes.Definition, target: Value, index_of: dict[Symbol, int]) -> Scope:
    if "N" in context.declared:
        message = f"`N` is declared here, but on line {statement.span.line} it must mean the network"
        raise error(context.declared["N"].span, message, "rename it")
    return Scope({"N": partwise(lambda jet: context.symbols.network_jet(index_of[jet]), target)})


def _checked(context: Context, unknown: Unknown, expr: Expr, kind: str) -> Expr:
    symbols = context.symbols
    expr = on_region(context, resolve(symbols, expr), Region())
    own = [
        s
        for s, jet in symbols.jets_in(expr, nested=True).items()
        if symbols.stems[s] == symbols.outputs[jet.unknown][0]
    ]
    if own or (kind != "trial" and symbols.unknowns_in(expr)):
        hint = "write it in terms of the network, `N`" if kind == "trial" else ""
        raise error(None, f"`{kind}` cannot depend on an unknown", hint)
    if extra := free_axes(symbols, expr) - set(unknown.axes):
        raise error(None, f"`{unknown.name}` does not depend on `{symbols.coordinates[min(extra)]}`, but this does")
    return expr


def read_report(elaborator: Elaborator, statement: nodes.Report) -> Iterator[Report]:
    context, symbols = elaborator.context, elaborator.symbols
    fixed: dict[int, Expr] = {}
    for each in statement.at:
        if (axis := coordinate_axis(context, each.name)) in fixed:
            raise error(each.name.span, f"`{each.name.name}` is given twice")
        fixed[axis] = context.place(axis, elaborator.constant(each.value), each.value.span)
    value, crossing = elaborator.value(statement.value), None
    if statement.crossing:
        if (crossing := context.axis_of(value)) is None or crossing in fixed:
            hint = "for example, `report t90 = t where T(0, t) = 350`"
            raise error(statement.value.span, "before `where` comes the coordinate to find", hint)
        value = real(context.arithmetic.subtract(*map(elaborator.value, statement.crossing)))
    for report in reports(context, statement.name.name, value, statement.span, fixed):
        if crossing is not None:
            if (inputs := [axis for axis in report.axes if axis < symbols.first_parameter]) != [crossing] and (
                list(report.axes) != [crossing]
            ):
                used = in_backticks(symbols.coordinates[axis] for axis in inputs) or "no coordinate"
                message = (
                    f"the equation after `where` must depend on `{statement.value.span.brief}` alone, not on {used}"
                )
                raise error(statement.span, message, "give the other coordinates values, as in `T(0, t)`")
            report = replace(report, crossing=crossing, axes=tuple(axis for axis in report.axes if axis != crossing))
        yield report


def reports(context: Context, name: str, value: Value, span: Span, fixed: dict[int, Expr]) -> Iterator[Report]:
    """One for each real component."""
    symbols, region = context.symbols, Region(tuple(sorted(fixed.items())))
    numbers: dict[int, float | str] = symbols.by_axis(fixed.items())
    axes = tuple(sorted(free_axes(symbols, bundle(value)) - fixed.keys()))
    check_point(context, numbers)
    for label, expr in components(value, [symbol.name for symbol in context.symbols.space_coordinates], name):
        expr = on_region(context, resolve(symbols, expr), region)
        for jet in symbols.jets_in(expr).values():
            check_point(context, numbers | dict(jet.at))
        yield Report(label, expr, span, axes, region.fixed)


def read_data(elaborator: Elaborator, statement: nodes.Data) -> list[Measurements]:
    import numpy as np

    context, symbols = elaborator.context, elaborator.symbols
    sheet = context.read_table(statement.path)
    labels = [symbol.name for symbol in context.symbols.space_coordinates]
    measurable = {
        label: expr
        for name, value in context.values.items()
        if not isinstance(value, (Test, Figure)) and symbols.unknowns_in(bundle(value))
        for label, expr in components(value, labels, name)
    }
    names = _column_names(sheet, [*context.axes, *measurable])
    noise = _noise(elaborator, statement.options, [name for name in names if name in measurable])
    points = np.tile([coordinate.lo for coordinate in context.coordinates], (len(sheet), 1))
    given = {context.axes[name]: column for column, name in enumerate(names) if name in context.axes}
    for axis, column in given.items():
        points[:, axis] = _inside_range(context, sheet, axis, column)
    if context.shape and set(symbols.space) <= given.keys():
        _inside_shape(context, sheet, points[:, : len(symbols.space)])
    found = []
    for column, name in enumerate(names):
        if name in measurable:
            expr = on_region(context, resolve(symbols, measurable[name]), Region())
            if missing := sorted(free_axes(symbols, expr) - given.keys()):
                raise sheet.error(f"`{name}` depends on `{symbols.coordinates[missing[0]]}`, which has no column")
            values = sheet.numbers(column, blanks=True)
            if (kept := ~np.isnan(values)).any():
                found.append(Measurements(name, expr, statement.span, points[kept], values[kept], noise.get(name)))
    if not found:
        raise sheet.error(f"there are no measurements here: name a column after {listing(measurable, 'or')}")
    return found


def _column_names(sheet: Table, known: Sequence[str]) -> list[str]:
    """Case counts, since T and t are different things."""
    names = list(sheet.header)
    for column, name in enumerate(names):
        if not name:
            raise sheet.error(
                "this column has no name; name it, or remove it if it only numbers the rows", None, column
            )
        if name not in known:
            hint = did_you_mean(name, set(known) - set(names)) or f"the names are {listing(known)}"
            raise sheet.error(f"the column `{name}` matches no coordinate, unknown or `let`; {hint}", None, column)
        if name in names[:column]:
            raise sheet.error(f"there are two columns named `{name}`", None, column)
    return names


def _noise(elaborator: Elaborator, options: Sequence[nodes.Assignment], columns: Sequence[str]) -> dict[str, float]:
    noise: dict[str, float] = {}
    for option in options:
        if option.name.name != "noise" or option is not options[0]:
            raise error(option.name.span, "`data` has one option, `noise`", "for example, `with noise = {T: 0.5}`")
        every = [(nodes.Name(option.span, column), option.value) for column in columns]
        for name, node in option.value.entries if isinstance(option.value, nodes.Mapping) else every:
            if name.name not in columns or name.name in noise:
                cause = "is given twice" if name.name in noise else "is not a measured column"
                raise error(name.span, f"`{name.name}` {cause}", did_you_mean(name.name, set(columns) - set(noise)))
            noise[name.name] = elaborator.number(node)
            if not noise[name.name] > 0:
                raise error(node.span, "noise is a standard deviation, and must be positive")
    return noise


def _inside_range(context: Context, sheet: Table, axis: int, column: int) -> Any:
    coordinate, numbers = context.coordinates[axis], sheet.numbers(column)
    clipped = numbers.clip(coordinate.lo, coordinate.hi)
    if (outside := abs(numbers - clipped) > NEAR * (coordinate.hi - coordinate.lo)).any():
        row, extent = int(outside.argmax()), f"{coordinate.lo:.15g} to {coordinate.hi:.15g}"
        raise sheet.error(f"{coordinate.name} = {numbers[row]:.15g} is outside its range, {extent}", row, column)
    return clipped


def _inside_shape(context: Context, sheet: Table, points: Any) -> None:
    from symnn.geometry import build

    size = max(each.hi - each.lo for each in context.coordinates[: points.shape[1]])
    if not (inside := build(context.shape or ()).contains(points, 1e-6 * size)).all():
        raise sheet.error("this point is outside the domain", int(inside.argmin()))
