"""The `law` statement. A law is one unknown with no axes, which expressions call with an argument."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeGuard

from sympy import Dummy, Expr

from symnn.diagnostics import error
from symnn.model.core.context import Context, Scope
from symnn.model.core.laws import law_call
from symnn.model.core.problem import Unknown
from symnn.model.core.values import Value, real
from symnn.syntax import nodes
from symnn.syntax.nodes import Node

if TYPE_CHECKING:
    from symnn.model.expressions.elaborator import Elaborator


def is_law(statement: Node | None) -> TypeGuard[nodes.Definition]:
    return isinstance(statement, nodes.Definition) and statement.kind == "law"


def declare_laws(context: Context, statements: Sequence[Node], unknowns: list[Unknown]) -> None:
    for law in filter(is_law, statements):
        name = law.name.name
        if len(law.parameters) != 1:
            hint = f"write `law {name}(s) in [0, 1]`, and use a product such as `{name}(a)*g(b)` or `{name}(a*b)`"
            context.found.error(law.name.span, "a law has one argument", hint)
        elif not any(isinstance(statement, nodes.Data) for statement in statements):
            hint = f'add `data "measured.csv"`, or give its formula with `let {name}(s) = ...`'
            context.found.error(law.name.span, f"`{name}` is to be learnt from data, and the file has none", hint)
        if context.declare(law.name):
            context.definitions[name] = law
            unknowns.append(Unknown(name, (), law.name.span))
            context.symbols.outputs.append((name, ()))


def law_at(elaborator: Elaborator, law: nodes.Definition, argument: Value) -> Expr:
    symbols, name, argument = elaborator.symbols, law.name.name, real(argument)
    lo, hi = ends_of(elaborator, law.value)
    if symbols.is_constant(argument) and not lo <= symbols.number(argument) <= hi:
        message = f"{symbols.number(argument):g} is outside the range of the law `{name}`"
        raise error(None, message, f"it runs from {lo:g} to {hi:g}: widen it on line {law.span.line}")
    return law_call()(argument, symbols.jet(symbols.outputs.index((name, ()))))


def ends_of(elaborator: Elaborator, node: Node) -> tuple[float, float]:
    if not isinstance(node, nodes.List) or len(node.items) != 2:
        raise error(node.span, "a range is two ends in square brackets", "for example, `[0, 1]`")
    lo, hi = map(elaborator.number, node.items)
    if not hi > lo:
        raise error(node.span, f"the range from {lo:g} to {hi:g} is empty", "put the lower end first")
    return lo, hi


def read_laws(elaborator: Elaborator, statements: Sequence[Node], unknowns: list[Unknown]) -> list[Node]:
    """Gives each law its range and its guess. Returns the statements that are still to be read."""
    context, others = elaborator.context, list[Node]()
    place = {unknown.name: index for index, unknown in enumerate(unknowns)}
    for law in filter(is_law, statements):
        with context.found.catching(law.span):
            index = place[law.name.name]
            unknowns[index] = replace(unknowns[index], law=ends_of(elaborator, law.value))
    for each in statements:
        given = isinstance(each, nodes.Definition) and each.kind in ("guess", "exact", "trial")
        if not (given and isinstance(each, nodes.Definition) and is_law(context.definitions.get(each.name.name))):
            others.append(each)
            continue
        with context.found.catching(each.span):
            own = unknowns[place[each.name.name]]
            if each.kind != "guess" or len(each.parameters) > 1 or own.guess is not None:
                raise error(each.name.span, "a law can have one `guess`", f"write `guess {own.name}(s) = ...`")
            unknowns[place[own.name]] = replace(own, guess=_guess(elaborator, each))
    return others


def _guess(elaborator: Elaborator, guess: nodes.Definition) -> Expr:
    """Kernels take coordinates, so the first one's range stands for the law's."""
    symbols, law = elaborator.symbols, elaborator.context.definitions[guess.name.name]
    ends_of(elaborator, law.value)
    assert isinstance(law.value, nodes.List)
    (lo, hi), (start, end) = map(elaborator.constant, law.value.items), symbols.bounds[0]
    argument = lo + (hi - lo) * (symbols.coordinates[0] - start) / (end - start)
    names = guess.parameters or law.parameters
    blank = Dummy(real=True)
    if symbols.variables(real(elaborator.value(guess.value, Scope({names[0].name: blank})))) - {blank}:
        raise error(guess.value.span, f"the guess of a law can depend on `{names[0].name}` alone")
    return real(elaborator.value(guess.value, Scope({names[0].name: argument})))
