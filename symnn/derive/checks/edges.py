"""Counts the conditions of a PDE on each part of its boundary."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from symnn.derive.checks.corners import check_corners
from symnn.derive.checks.counting import OR_A_NUMBER, Tally, many
from symnn.derive.checks.sides import Side, is_local, plane_axis, sides
from symnn.derive.checks.transport import check_flow, is_transport
from symnn.model.core.calculus import free_axes
from symnn.model.core.probes import Region
from symnn.model.core.problem import Term


def check_boundary(tally: Tally) -> None:
    problem, space = tally.problem, tally.symbols.space
    parts = sides(tally.samples, tally.conditions)
    for side in parts:
        tally.refuse_conflict(side.conditions, f", on {side.name}")
    at_corners = check_corners(tally.samples, tally.conditions, tally.equations[0].span, tally.found)
    if is_transport(problem, tally.system.fields, tally.equations):
        check_flow(tally.coefficients, parts, tally.equations[0], partial(_loose, tally), tally.found)
    elif problem.shape is None:
        _check_leftovers(tally, sum(_check_axis(tally, parts, axis) for axis in space), at_corners)
    elif len(bounds := {_per_side(tally, axis) for axis in space}) == 1:
        _check_leftovers(tally, _check_sides(tally, parts, *bounds.pop(), _loose(tally, None))[1], at_corners)


def _per_side(tally: Tally, axis: int) -> tuple[int, int]:
    """The fewest conditions that a side across this axis needs, and how many it shares with the opposite one."""
    order = tally.order(axis)
    odd = sum(tally.problem.unknowns[index].orders[axis] % 2 for index in tally.system.fields)
    return 0 if tally.coefficients.is_hyperbolic(axis) else max(0, (order - odd + 1) // 2), order


def _loose(tally: Tally, axis: int | None) -> int:
    """Conditions that can stand in for one on either side: inside the range, between places, or on an integral."""
    across = set(tally.symbols.space) if axis is None else {axis}
    planes = [term for term in tally.conditions if plane_axis(term) in across and not is_local(tally.problem, term)]
    along = set(range(tally.symbols.first_parameter)) - across
    integrals = [term for term in tally.conditions if term.where == Region() and axis is not None]
    return len(planes) + sum(along <= free_axes(tally.symbols, term.expr) for term in integrals)


def _check_sides(tally: Tally, parts: Sequence[Side], least: int, order: int, loose: int) -> tuple[bool, int]:
    """Returns whether no side is singular or at fault, and how many conditions are over for unknown numbers to use."""
    errors, name = len(tally.found.errors), tally.name(tally.system.fields[0])
    regular = [not all(tally.coefficients.singular(*spot) for spot in side.spots[:3]) for side in parts]
    for side, is_regular in zip(parts, regular, strict=True):
        count = len(side.conditions)
        if count + loose < least and is_regular and not tally.measured:
            needs = f" of the {least} that it needs" if count else f", and needs {least}" * (least > 1)
            hint = f"zero flux is never implied: add `{name} = ... {side.example}` or `dn({name}) = 0 {side.example}`"
            tally.found.error(tally.equations[0].span, f"{side.name} has {many(count)}{needs}", hint)
        elif count > order - least + len(tally.spare):
            tally.report_surplus(side.conditions, order - least, side.name)
    surplus = max([0, *(len(side.conditions) - (order - least) for side in parts)])
    return all(regular) and len(tally.found.errors) == errors, surplus


def _check_axis(tally: Tally, every_side: Sequence[Side], axis: int) -> int:
    """The two faces of a box across one axis. Returns how many conditions are over."""
    name = tally.problem.coordinates[axis].name
    if tally.problem.coordinates[axis].periodic:
        planes = [term for term in tally.conditions if plane_axis(term) == axis]
        levels = len(tally.symbols.space) == 1 and all(tally.floats(term, tally.equations) for term in planes)
        if planes and not tally.spare and not (levels and len(tally.system.fields) > 1):
            message = f"`{name}` is periodic, so it takes no condition"
            tally.found.error(planes[0].span, message, "remove one of the two")
        return len(planes)
    parts = [side for side in every_side if side.axis == axis]
    (least, order), loose = _per_side(tally, axis), _loose(tally, axis)
    sound, surplus = _check_sides(tally, parts, least, order, loose)
    if not sound or len(parts) != 2 or not (least or tally.coefficients.is_fixed(axis)):
        return surplus
    terms = [term for side in parts for term in side.conditions]
    if len(terms) + loose < order:
        hint = f"add one on {parts[0].name} or {parts[1].name}, or write `periodic {name}`"
        tally.report_missing(
            f"this is of order {order} in `{name}`, so that direction", order, len(terms) + loose, hint
        )
    elif len(terms) > order + len(tally.spare):
        tally.report_surplus(terms, order, f"the direction `{name}`")
    return max(len(terms) - order, surplus)


def _check_leftovers(tally: Tally, surplus: int, at_corners: Sequence[Term]) -> None:
    """Conditions at points or on integrals determine unknown numbers, or the level of a pressure."""
    problem, time = tally.problem, tally.problem.axes("time")
    if tally.measured or tally.found.errors:
        return
    left = [term for term in tally.system.conditions if not is_local(problem, term) or term not in tally.conditions]
    left = [term for term in left if term not in at_corners]
    initial = sum(plane_axis(term) in time for term in tally.conditions) - sum(map(tally.order, time))
    if len(left) + surplus + max(initial, 0) < len(tally.numbers):
        raise tally.undetermined()
    alone = len(tally.system.fields) == 1 and not tally.spare
    if alone and not any(_loose(tally, axis) for axis in tally.symbols.space):
        others = [*tally.equations, *(term for term in tally.conditions if term not in left)]
        for term in (term for term in left if len(term.where.fixed) > 1 and not tally.floats(term, others)):
            message = "the other conditions determine the solution, so this is one too many"
            tally.found.error(term.span, message, OR_A_NUMBER)
