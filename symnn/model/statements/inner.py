"""Conditions inside the domain, and unknowns that live in a part of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp
from sympy import Basic, Expr

from symnn.diagnostics import InputError, Span, error
from symnn.model.core.context import Context
from symnn.model.core.distributions import Jump, found_in
from symnn.model.core.probes import Region
from symnn.model.core.problem import Unknown
from symnn.model.expressions.elaborator import Elaborator
from symnn.model.regions.point_sets import regions
from symnn.model.regions.shapes import in_space
from symnn.syntax import nodes

WHERE = "add `on x = 0.5` for a plane inside the domain, or `on` and the name of a shape"


def read_regions(elaborator: Elaborator, statements: Sequence[nodes.Node], unknowns: list[Unknown]) -> None:
    context, space = elaborator.context, elaborator.symbols.space
    for statement in (each for each in statements if isinstance(each, nodes.Unknown) and each.region):
        assert statement.region
        with context.found.catching(statement.region.span):
            if isinstance(statement.region, nodes.List):
                hint = "a stretch of a line is `box(0, 0.5)`; an unknown has no bounds on its value"
                raise error(None, "after `in` comes the shape that these unknowns live in", hint)
            shape = in_space(elaborator.value(statement.region), len(space)).data
            for index in context.fields[statement.name.name].outputs:
                if not set(space) <= set(unknowns[index].axes):
                    message = f"`{statement.name.name}` must depend on all of space to live in a shape"
                    raise error(statement.name.span, message, "declare it on a line of its own")
                unknowns[index], context.regions[index] = replace(unknowns[index], region=shape), shape


def places(context: Context, expr: Expr, test: Basic, span: Span) -> tuple[list[Region], list[Region]]:
    """What a condition's test selects of the boundary, and inside the domain.

    An outline that is partly the boundary means that part alone, unless the condition holds an unknown with a region.
    """
    symbols = context.symbols
    jumps, regional = found_in(symbols, expr, Jump), symbols.unknowns_in(expr) & context.regions.keys()
    if not (jumps or regional):
        try:
            return regions(context, test, span), []
        except InputError:
            pass  # it is raised again below, unless the test selects something inside
    from symnn.model.regions.inner_places import inner_region  # a box does without numpy

    outer, inner = [], []
    for alternative in test.args if isinstance(test, sp.Or) else (test,):
        on_boundary = not jumps and _selects(context, alternative, span)
        if (regional or not on_boundary) and (region := inner_region(context, alternative)):
            inner.append(region)
            outer += [alternative] * on_boundary
        elif jumps:
            raise error(span, "`jump` needs the domain on both sides, and this selects no such place", WHERE)
        else:
            outer.append(alternative)
    return regions(context, sp.Or(*outer), span) if outer else [], inner


def _selects(context: Context, test: Basic, span: Span) -> bool:
    try:
        return bool(regions(context, test, span))
    except InputError:
        return False
