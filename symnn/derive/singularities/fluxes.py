"""What stays continuous where a coefficient under a derivative jumps.

An equation `div(F) + ... = 0` holds across a jump only if `dot(F, normal)` is the same on both sides, since nothing
else in it could balance the spike. If F holds a derivative of a jump in turn, the same goes for that.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import product

import sympy as sp
from sympy import Basic, Expr, S, Symbol

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.substitution import stepped
from symnn.derive.checks.corners import check_junctions
from symnn.derive.singularities.breaks import with_planes
from symnn.derive.singularities.locator import Locator, is_kink, rough_parts
from symnn.derive.singularities.moving_kinks import refuse_moving_kink
from symnn.derive.singularities.walls import resolved_in_cells
from symnn.diagnostics import Collector, error
from symnn.model.core.calculus import free_axes, resolve, switches, total
from symnn.model.core.probes import Deferred
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import partial, substitute
from symnn.model.regions.thresholds import gap, linear_root
from symnn.program import Jet

WHOLE = "write the flux whole, as in `div(k*grad(T))` or `diff(k*T_x, x)`"


def with_fluxes(problem: Problem, written: Sequence[Term], found: Collector) -> Problem:
    """Adds the flux terms, the places where they hold, and how smooth each unknown is there."""
    symbols, locator, depths = problem.symbols, Locator(problem), dict.fromkeys(written, 0)
    for term in written:
        with found.catching(term.span):
            crossings = _crossings(symbols, term.expr) if _is_rough(symbols, term.expr) else ()
            depths[term] = max((_locate(problem, locator, *each) for each in crossings), default=0)
        _warn_of_outer_jump(problem, term, found)
    if problem.inner:
        from symnn.derive.inner.slots import with_slots

        return with_slots(problem, written, depths, locator, found)
    if not any(depths.values()):
        return problem
    continuous, fluxes = smoothness(problem, depths), []
    for term, depth in depths.items():
        with found.catching(term.span):
            curved = any(outline[0] not in ("halfspace", "polygon") for outline in locator.outlines)
            exprs, _, twisted = flux_levels(symbols, continuous, term.expr, depth, curved)
            if twisted:
                check_junctions(Samples(problem), [axis for axis, at in locator.planes.items() if at], locator.outlines)
            fluxes += [Term("flux", resolved_in_cells(problem, expr), term.span) for expr in exprs]
    unknowns = (replace(each, continuous=count) for each, count in zip(problem.unknowns, continuous, strict=True))
    return replace(
        problem,
        coordinates=with_planes(problem.coordinates, locator.planes, jumps=True),
        materials=tuple(dict.fromkeys(locator.outlines)),
        unknowns=tuple(unknowns),
        terms=(*problem.terms, *fluxes),
    )


def _written_derivatives(symbols: Symbols, expr: Expr, nested: bool = False) -> list[Deferred]:
    return [probe for probe in symbols.probes_in(expr, nested).values() if isinstance(probe, Deferred)]


def _is_rough(symbols: Symbols, expr: Expr) -> bool:
    return any(rough_parts(symbols, probe.inner) for probe in _written_derivatives(symbols, expr, nested=True))


def _crossings(
    symbols: Symbols, expr: Expr, above: tuple[int, ...] = ()
) -> Iterator[tuple[Basic, Expr, tuple[int, ...]]]:
    """Each jump or kink that a derivative crosses, with the expression that holds it and the derivatives above."""
    for probe in _written_derivatives(symbols, expr):
        yield from _crossings(symbols, probe.inner, (*above, probe.axis))
    for node in rough_parts(symbols, expr) if above else ():
        if sum(axis in free_axes(symbols, node) for axis in above) > is_kink(symbols, node):
            yield node, expr, above[:-1] if is_kink(symbols, node) else above


def _locate(problem: Problem, locator: Locator, node: Basic, holder: Expr, above: tuple[int, ...]) -> int:
    """How many derivatives in space the jump lies under, or 0 if it is not in the domain."""
    symbols, own = problem.symbols, Locator(problem)
    if not own.add(node):
        moving_kink = is_kink(symbols, node) and symbols.unknowns_in(node)
        if moving_kink:
            refuse_moving_kink(problem, node, holder)
        if moving_kink or (len(above) == 1 and _is_continuous(problem, node, holder)):
            return 0
        if symbols.unknowns_in(node):
            hint = "make the change gradual, with `tanh` or a `table`"
            raise error(None, "a coefficient under a derivative jumps where the unknown decides", hint)
        hint = "a jump can lie at constant values of a coordinate, on `inside(shape)`, or on a fixed line or conic"
        raise error(None, "a coefficient under a derivative jumps on an outline that cannot be located", hint)
    for axis in above:
        if axis not in symbols.space and own.planes[axis] and not _is_continuous(problem, node, holder):
            name = problem.coordinates[axis].name
            message = f"something under a derivative by `{name}` jumps at {name} = {own.planes[axis][0]:g}"
            raise error(None, message, "make the whole expression under the derivative an unknown of its own")
    crossed = [axis for axis in above if axis in symbols.space]
    for axis in crossed:
        locator.planes[axis] += own.planes[axis]
    locator.outlines += own.outlines if crossed else []
    return len(crossed) if own.outlines or any(own.planes[axis] for axis in crossed) else 0


def _is_continuous(problem: Problem, node: Basic, holder: Expr) -> bool:
    return branches_meet(problem, node, holder) is True


def branches_meet(problem: Problem, node: Basic, holder: Expr) -> bool | None:
    """Whether the two branches of a switch on one variable meet, as in `T if T > 0 else 0`. None if unknown."""
    symbols, is_test = problem.symbols, isinstance(node, sp.Rel)
    if not (is_test or node.func is sp.sign) or len(symbols.variables(node)) != 1:
        return None
    (variable,) = symbols.variables(node)
    if (place := linear_root(symbols, gap(node) if is_test else node.args[0], variable)) is None:
        return None
    sides = (S.true, S.false) if is_test else (S.One, S.NegativeOne)
    branches = (substitute(resolve(symbols, holder), {node: side}) for side in sides)
    then, otherwise = (substitute(branch, {variable: place}) for branch in branches)
    return bool(Samples(problem).vanishes(then - otherwise))


def _warn_of_outer_jump(problem: Problem, term: Term, found: Collector) -> None:
    symbols = problem.symbols
    for symbol, jet in symbols.jets_in(term.expr).items() if switches(symbols, term.expr) else ():
        for axis in (axis for axis in symbols.space if jet.orders[axis] == 2):
            for switch in switches(symbols, partial(term.expr, symbol)):
                if axis in free_axes(symbols, switch) and not symbols.unknowns_in(switch):
                    slope, name = symbols.jet(jet.unknown, stepped(jet.orders, axis, -1)), symbols.coordinates[axis]
                    message = f"the coefficient of `{symbol}` jumps, and `{slope}` is taken to be continuous there"
                    found.warn(term.span, message, f"to conserve the flux instead, write `diff(k*{slope}, {name})`")
                    return


def space_order(symbols: Symbols, jet: Jet) -> int:
    return sum(jet.orders[axis] for axis in symbols.space)


def smoothness(problem: Problem, depths: dict[Term, int]) -> list[int]:
    """An equation that gives fluxes takes as many from the continuous derivatives of its leading unknowns.

    Any other equation that holds the derivatives so lost then needs fluxes too: `depths` gains those.
    """
    symbols, orders = problem.symbols, dict[Term, dict[int, int]]()
    for term in depths:
        orders[term] = {}
        for jet in symbols.jets_in(resolve(symbols, term.expr)).values():
            orders[term][jet.unknown] = max(orders[term].get(jet.unknown, 0), space_order(symbols, jet))
    highest = [max(each.get(index, 0) for each in orders.values()) for index in range(len(problem.unknowns))]
    continuous, before = list(highest), None
    while before != (before := (list(continuous), dict(depths))):
        for term, own in orders.items():
            leading = [unknown for unknown, order in own.items() if order == highest[unknown]]
            for unknown in leading:
                continuous[unknown] = max(0, min(continuous[unknown], highest[unknown] - depths[term]))
            depths[term] = max([depths[term], *(order - continuous[unknown] for unknown, order in own.items())])
    return continuous


def flux_levels(
    symbols: Symbols, continuous: Sequence[int], expr: Expr, depth: int, curved: bool, parted: Container[int] = ()
) -> tuple[list[Expr], list[Expr], bool]:
    """Also what the equation was divided by for each, and whether they hold a twisting moment.

    The `parted` unknowns jump somewhere, so whatever holds one under a derivative is a flux.
    """
    fluxes, scales, twisted = list[Expr](), [S.One], False
    for level in range(depth):
        parts, dropped = _split(symbols, continuous, expr, parted=parted)
        scales.append(scales[-1] * dropped)
        expr = sp.Add(*(symbols.normal(axis) * part for axis, part in parts.items()))
        twist = _twist(symbols, continuous, parts, curved) if level == 0 and depth > 1 else S.Zero
        fluxes += [expr + twist] * (expr != 0)
        twisted |= twist != 0
    return fluxes, scales[1:], twisted


def _split(
    symbols: Symbols, continuous: Sequence[int], expr: Expr, whole: bool = True, parted: Container[int] = ()
) -> tuple[dict[int, Expr], Expr]:
    """F, such that `expr` is div(F) but for what stays bounded, after any jumping factor of the `whole` is dropped."""

    def may_jump(part: Expr) -> bool:
        jets = symbols.jets_in(resolve(symbols, part)).values()
        rough = any(
            space_order(symbols, jet) >= continuous[jet.unknown] and symbols.outputs[jet.unknown][1] for jet in jets
        )
        return rough or bool(switches(symbols, part))

    pieces: list[tuple[Expr, int, Expr]] = []
    for symbol, probe in symbols.probes_in(expr).items():
        if isinstance(probe, Deferred) and probe.axis in symbols.space:
            jumps = may_jump(probe.inner) or any(each in parted for each in symbols.unknowns_in(probe.inner))
            pieces += [(partial(expr, symbol), probe.axis, probe.inner)] * jumps
        elif isinstance(probe, Deferred) and _written_derivatives(symbols, probe.inner):
            message = "the flux across the jump cannot be read from this"
            raise error(None, message, "put `div` outside the time derivative")
    pieces.sort(key=lambda piece: not switches(symbols, piece[2]))
    for symbol, jet in symbols.jets_in(expr).items():
        if (order := space_order(symbols, jet)) > continuous[jet.unknown] and not jet.at:
            for axis in (axis for axis in symbols.space if jet.orders[axis]):
                lower = symbols.jet(jet.unknown, stepped(jet.orders, axis, -1))
                pieces.append((partial(expr, symbol), axis, lower * sp.Rational(jet.orders[axis], order)))
    factors = sp.Mul.make_args(pieces[0][0]) if pieces and whole else ()
    dropped = {factor for factor in factors if may_jump(factor)}
    parts: dict[int, Expr] = {}
    for weight, axis, inner in pieces:
        own = set(sp.Mul.make_args(weight))
        if may_jump(kept := sp.Mul(*(own - dropped))) or dropped - own:
            raise error(None, "the flux across the jump is ambiguous: a factor outside a derivative jumps too", WHOLE)
        parts[axis] = parts.get(axis, S.Zero) + kept * inner
    return parts, sp.Mul(*dropped)


def _twist(symbols: Symbols, continuous: Sequence[int], parts: dict[int, Expr], curved: bool) -> Expr:
    """Kirchhoff's term: the shear of a plate that is continuous includes the change of twist along the line."""
    space = symbols.space
    if len(space) == 1:
        return S.Zero
    rows = {axis: _split(symbols, continuous, parts.get(axis, S.Zero), whole=False)[0] for axis in space}
    moment = {(i, j): resolve(symbols, rows[i].get(j, S.Zero)) for i, j in product(space, space)}
    if all(moment[i, j] == (moment[space[0], space[0]] if i == j else 0) for i, j in moment):
        return S.Zero
    if curved:
        message = "a twisting moment cannot be joined across a curved outline"
        raise error(None, message, "make the change gradual, with `tanh`")
    n: dict[int, Symbol] = {axis: symbols.normal(axis) for axis in space}
    even = {(i, j): (moment[i, j] + moment[j, i]) / 2 for i, j in moment}
    terms = [n[i] * total(symbols, even[i, j] - moment[i, j], j) for i, j in moment]
    terms += [(int(i == k) - n[i] * n[k]) * n[j] * total(symbols, even[i, j], k) for i, j in moment for k in space]
    return sp.Add(*terms)
