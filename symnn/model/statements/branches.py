"""The `follow` statement. Its parameter is an unknown number, which one more condition holds at the start."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from symnn.diagnostics import error
from symnn.model.core.problem import Unknown
from symnn.model.expressions.elaborator import Elaborator
from symnn.model.statements.laws import ends_of
from symnn.program import UNTIL
from symnn.syntax import nodes
from symnn.syntax.nodes import Node


def with_followed(statements: Sequence[Node]) -> Sequence[Node]:
    """The statements, with those that `follow` stands for. A `param` of the same name gives the chosen value."""
    if not (follows := [each for each in statements if isinstance(each, nodes.Follow)]):
        return statements
    follow, *more = follows
    if more:
        raise error(more[0].span, "a file can follow only one parameter", "vary the other with `symnn sweep`")
    _refuse_company(follow, statements)
    if not isinstance(follow.region, nodes.List) or len(follow.region.items) != 2:
        raise error(follow.region.span, "a range is two ends in square brackets", "for example, `[0, 4]`")
    params = [each for each in statements if isinstance(each, nodes.Definition) and each.kind == "param"]
    param = next((each for each in params if each.name.name == follow.name.name), None)
    chosen = param.value if param else None
    added: list[Node] = [
        nodes.Unknown(follow.span, follow.name, (), False, None),
        nodes.Equation(follow.span, follow.name, chosen or follow.region.items[0], None),
        nodes.Follow(follow.span, follow.name, follow.region, follow.until, chosen),
    ]
    if not any(isinstance(each, nodes.Extent) for each in statements):  # numbers are constants on any one tile
        ends = nodes.List(follow.span, tuple(nodes.Number(follow.span, Fraction(end), False) for end in (0, 1)))
        added.append(nodes.Extent(follow.span, "space", (nodes.Name(follow.span, "_place"),), ends))
    if follow.until:
        added.append(nodes.Report(follow.span, nodes.Name(follow.until.span, UNTIL), _excess(follow.until), (), None))
    return [each for each in statements if each not in (follow, param)] + added


def _refuse_company(follow: nodes.Follow, statements: Sequence[Node]) -> None:
    for each in statements:
        if isinstance(each, nodes.Extent) and each.role == "time":
            hint = "drop the time derivatives; for a periodic orbit, declare the coordinate with `domain`"
            raise error(each.span, "`follow` traces steady states, so it cannot be used with `time`", hint)
        if isinstance(each, nodes.Extent) and each.role == "parameter":
            hint = "give the parameter a value, and vary it with `symnn sweep`"
            raise error(each.span, "`follow` cannot be used with a family", hint)
        if isinstance(each, nodes.Data | nodes.Eigenvalue):
            raise error(each.span, "`follow` cannot be used with `data` or `eigenvalue`", "solve them in two files")
        if isinstance(each, nodes.Minimize):
            hint = "write the energy's equations or its weak form, which `symnn explain` prints without the `follow`"
            raise error(each.span, "`follow` cannot be used with `minimize`: past a fold there is no minimum", hint)
        names = (node for node in each.walk() if isinstance(node, nodes.Name) and node.name == follow.name.name)
        shaping = isinstance(each, nodes.Extent) or (isinstance(each, nodes.Definition) and each.kind == "shape")
        if shaping and (name := next(names, None)):
            hint = "scale the coordinate, so that the parameter is in the equations"
            raise error(name.span, f"the domain cannot depend on `{name.name}`, which is followed", hint)


def _excess(test: Node) -> Node:
    """What is positive where the test holds."""
    if not isinstance(test, nodes.Comparison) or test.operators not in ((">",), (">=",), ("<",), ("<=",)):
        raise error(test.span, "`until` takes one comparison", "for example, `until u(0.5) > 10`")
    return nodes.Sum(test.span, test.operands[:: 1 if ">" in test.operators[0] else -1], ("-",))


def read_followed(elaborator: Elaborator, statements: Sequence[Node], unknowns: list[Unknown]) -> None:
    """Gives the followed parameter its range, and its chosen value if it has one."""
    for follow in (each for each in statements if isinstance(each, nodes.Follow)):
        with elaborator.context.found.catching(follow.span):
            lo, hi = ends_of(elaborator, follow.region)
            chosen = [elaborator.number(follow.chosen)] if follow.chosen else []
            if follow.chosen and not lo <= chosen[0] <= hi:
                message = f"`{follow.name.name}` is followed from {lo:g} to {hi:g}, and {chosen[0]:g} is outside that"
                raise error(follow.chosen.span, message, f"widen the range on line {follow.span.line}")
            (index,) = elaborator.context.fields[follow.name.name].outputs
            unknowns[index] = replace(unknowns[index], followed=(lo, hi, *chosen))
