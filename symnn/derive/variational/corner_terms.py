"""The natural conditions at the corners of a box, and along the edges of a solid one.

Moving a test function's derivatives off it along a face leaves terms at the face's own ends. A part `M*v_xy` of the
variation leaves `n_x*n_y*M*v` at each corner, so a plate's twisting moment M vanishes at a corner that is free to move
(Kirchhoff's corner force). An energy on a face with a derivative along it leaves the like.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import collected, tidied
from symnn.derive.algebra.substitution import differentiated
from symnn.derive.checks.corners import holds_near
from symnn.derive.trial.traces import axis_across, eliminated, solve_traces, traces_in
from symnn.derive.variational.weak import Form, jet_of
from symnn.derive.variational.weak_boundary import is_natural
from symnn.diagnostics import Span, error
from symnn.model.core.calculus import localise, move, pin
from symnn.model.core.probes import Region
from symnn.model.core.problem import Term
from symnn.model.regions.inner_values import InnerValues
from symnn.model.regions.point_sets import end_of
from symnn.program import Jet

Ends = tuple[tuple[int, int], ...]
"""A corner or an edge: the axes that it fixes, each with -1 at the start of its range or 1 at the end."""


class Variation(NamedTuple):
    """That of the integral over the domain, or over a face."""

    form: Form
    where: Region
    span: Span


def corner_conditions(
    samples: Samples, variations: Sequence[Variation], conditions: Sequence[Term], span: Span
) -> Iterator[Term]:
    """The first variation is the domain's. What the conditions hold fixed, or already say, needs no condition."""
    symbols, work = samples.symbols, dict[tuple[Ends, Jet], Expr]()
    inner = InnerValues(symbols, samples.problem.coordinates, None)
    loads = dict[tuple[Ends, Jet], Expr]()
    for variation in variations:
        for ends, trace, part in _corner_work(samples, variation):
            work.setdefault((ends, trace), S.Zero)
            kept = loads if len(variation.where.fixed) > 1 else work
            kept[ends, trace] = kept.get((ends, trace), S.Zero) + part
    for (ends, trace), part in work.items():
        fixed = tuple((axis, symbols.bounds[axis][end > 0]) for axis, end in ends)
        force, near = (
            inner.at(part, dict(fixed)),
            [term for term in conditions if holds_near(samples, term, dict(fixed))],
        )
        essential = [
            term for term in near if not is_natural(symbols, variations[0].form, term, axis_across(symbols, term))
        ]
        if _is_held(samples, trace, dict(fixed), essential):
            continue
        if _follows(samples, force, dict(fixed), near):
            if (ends, trace) in loads and not essential:  # beside an edge that is held level, the shear carries it
                raise error(span, "a condition gives the force at this corner, so a point term cannot", "remove one")
            continue
        force += loads.get((ends, trace), S.Zero)
        there = collected(samples, tidied(symbols, move(symbols, force, symbols.by_coordinate(fixed))))
        yield Term("condition", localise(symbols, there, symbols.by_axis(fixed)), span, Region(fixed), natural=True)


def _corner_work(samples: Samples, variation: Variation) -> Iterator[tuple[Ends, Jet, Expr]]:
    """What multiplies each derivative of a test function at each corner, once all others are moved off it."""
    symbols, coordinates = samples.symbols, samples.problem.coordinates
    face = {axis: end_of(symbols, axis, place) for axis, place in variation.where.fixed}
    for test, part in variation.form.items():
        jet = jet_of(symbols, test)
        along = [axis for axis in symbols.space if jet.orders[axis] and axis not in face]
        if along and variation.where.test is not None:
            message = "an integral over part of a face can hold no derivative along it of what is varied"
            raise error(variation.span, message)
        walled = [axis for axis in along if not coordinates[axis].periodic]
        for axes in (each for count in range(2 - len(face), len(walled) + 1) for each in combinations(walled, count)):
            for left in product(*(range(jet.orders[axis]) for axis in axes)):
                kept = {axis: jet.orders[axis] for axis in face} | dict(zip(axes, left, strict=True))
                orders = tuple(kept.get(axis, 0) for axis in range(len(jet.orders)))
                moved = tuple(order - orders[axis] - (axis in axes) for axis, order in enumerate(jet.orders))
                force = (-1) ** sum(moved) * differentiated(symbols, part, moved)
                for signs in product((-1, 1), repeat=len(axes)):
                    ends = face | dict(zip(axes, signs, strict=True))
                    yield tuple(sorted(ends.items())), Jet(jet.unknown, orders), sp.Mul(*signs) * force


def _is_held(samples: Samples, trace: Jet, fixed: Mapping[int, Expr], essential: Sequence[Term]) -> bool:
    symbols = samples.symbols
    for axis, place in fixed.items():
        across = [term for term in essential if axis_across(symbols, term) == axis]
        here = trace.unknown, symbols.number(place), trace.orders[axis]
        for given, (value, term) in solve_traces(samples, across, axis)[0].items():
            tied = [given, *traces_in(symbols, value, axis).values()]
            if here in [(each.unknown, each.place, each.order) for each in tied]:
                if len(tied) > 1:
                    raise error(
                        term.span, "no condition can be derived for the corners that this ties to another value"
                    )
                return True
    at_corner = (term for term in essential if len(term.where.fixed) > 1)
    return any(trace in symbols.jets_in(term.expr).values() for term in at_corner)


def _follows(samples: Samples, force: Expr, fixed: Mapping[int, Expr], near: Sequence[Term]) -> bool:
    """Whether the conditions give the force: as `w_x = 0` on an edge gives `w_xy`, or by stating it."""
    symbols, corner = samples.symbols, samples.symbols.by_coordinate(fixed.items())
    for axis, place in fixed.items():
        solved = solve_traces(samples, [term for term in near if axis_across(symbols, term) == axis], axis)[0]
        rest = move(symbols, eliminated(symbols, pin(symbols, force, axis, place), axis, solved), corner)
        if samples.without(rest, {*symbols.jets_in(rest)}) is not None:
            return True
    stated = (term.expr for term in near if len(term.where.fixed) == len(fixed))
    ratios = (move(symbols, force / expr, corner) for expr in stated)
    return any(samples.without(ratio, {*symbols.jets_in(ratio)}) is not None for ratio in ratios)
