"""`test v for u`, and the equations that hold for every such test function.

A test function's jets are those of its unknown under another stem, so that they are differentiated and placed alike.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from sympy import Basic, Expr, S, Symbol

from symnn.diagnostics import Span, did_you_mean, error
from symnn.model.core.calculus import free_axes, resolve
from symnn.model.core.context import Context, Field
from symnn.model.core.probes import LineIntegral, SpaceIntegral
from symnn.model.core.problem import Measurements, Report, Term
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import substitute
from symnn.model.core.values import Value, bundle, parts
from symnn.program import Jet
from symnn.syntax import nodes


def declare_tests(context: Context, statements: Sequence[nodes.Node]) -> None:
    """That of a complex unknown is real, and serves both of its parts."""
    symbols, unknowns = context.symbols, dict(context.fields)
    for statement in statements:
        if not isinstance(statement, nodes.TestFunction) or not context.declare(statement.name):
            continue
        name, tested = statement.name.name, statement.unknown
        if (field := unknowns.get(tested.name)) is None:
            hint = did_you_mean(tested.name, unknowns) or "name one unknown for each, as in `test a for u, b for v`"
            context.found.error(tested.span, f"`{tested.name}` is not an unknown", hint)
        elif field.outputs[0] in symbols.tests.values():
            context.found.error(statement.name.span, f"`{tested.name}` has a test function already", "remove one")
        else:
            symbols.tests |= dict(zip((name, f"im({name})"), field.outputs, strict=False))
            context.values[name] = symbols.jet(field.outputs[0], stem=name)
            context.fields[name] = Field(field.outputs, tuple(a for a in field.signature if a in symbols.space))


def tests_in(symbols: Symbols, expr: Basic, nested: bool = True) -> dict[Symbol, Jet]:
    """The jets of test functions in an expression."""
    jets = symbols.jets_in(expr, nested) if symbols.tests else {}
    return {symbol: jet for symbol, jet in jets.items() if symbols.stems[symbol] in symbols.tests}


def replaced(symbols: Symbols, expr: Expr, values: Mapping[Symbol, Expr]) -> Expr:
    """Substitutes inside integrals too. The expression's derivatives must have been resolved."""
    outer = dict(values)
    for symbol, probe in symbols.probes_in(expr).items():
        if isinstance(probe, SpaceIntegral):
            inner = [(replaced(symbols, integrand, values), where) for integrand, where in probe.parts]
            kept = tuple(part for part in inner if part[0] != 0)
            outer[symbol] = symbols.symbol(SpaceIntegral(kept), "integral") if kept else S.Zero
        elif isinstance(probe, LineIntegral):
            integrand = replaced(symbols, probe.integrand, values)
            line = LineIntegral(integrand, probe.dummy, probe.lower, probe.upper)
            outer[symbol] = symbols.symbol(line, "integral") if integrand != 0 else S.Zero
    return substitute(expr, outer)


def weak_terms(context: Context, residual: Value, statement: nodes.Equation) -> Iterator[Term]:
    """One term for each component of an equation that holds a test function."""
    if isinstance(residual, tuple):
        yield from (term for entry in residual if entry != 0 for term in weak_terms(context, entry, statement))
        return
    symbols, span = context.symbols, statement.span
    tests = tests_in(symbols, bundle(residual))
    if statement.on or not symbols.space or free_axes(symbols, bundle(residual)) & set(symbols.space):
        hint = "write `integral(...)` or `integral(... on part)`; it vanishes by itself where its unknown is given"
        raise error(span, "a test function belongs under an integral over space", hint)
    for node in (node for node in statement.walk() if isinstance(node, nodes.Name)):
        stem, axes = context.derivative_name(node.name, symbols.tests) or ("", [])
        if not set(axes) <= set(symbols.space) and node.name not in context.declared:
            raise error(node.span, f"the test function `{stem}` depends on space alone", "differentiate the unknown")
    real, imaginary = (_steady(symbols, part) for part in parts(residual))
    twins = {}
    for symbol, jet in tests_in(symbols, imaginary).items():
        if (twin := f"im({symbols.stems[symbol]})") not in symbols.tests:
            hint = "declare it so: `unknown complex u(x)`"
            raise error(span, f"this is complex, but `{symbols.outputs[jet.unknown][0]}` is real", hint)
        twins[symbol] = symbols.jet(jet.unknown + 1, jet.orders, jet.at, twin)
    if not tests or (imaginary != 0 and not twins):
        raise error(span, "a part of this equation holds no test function", "multiply each term by one")
    yield from (Term("weak", expr, span) for expr in (real, replaced(symbols, imaginary, twins)) if expr != 0)


def _steady(symbols: Symbols, expr: Expr) -> Expr:
    """Test functions do not vary in time, so `diff(integral(u*v), t)` is `integral(u_t*v)`."""
    expr = resolve(symbols, expr, shapes=False)
    moving = [symbol for symbol, jet in tests_in(symbols, expr).items() if any(jet.orders[len(symbols.space) :])]
    return replaced(symbols, expr, dict.fromkeys(moving, S.Zero)) if moving else expr


def close_tests(context: Context, uses: Sequence[Term | Report | Measurements]) -> None:
    """Refuses a test function anywhere but in a weak form, and takes its name away from later expressions."""
    symbols, used = context.symbols, dict[str, Span]()
    for use in uses if symbols.tests else ():
        for name in dict.fromkeys(symbols.stems[symbol] for symbol in tests_in(symbols, use.expr)):
            if not (isinstance(use, Term) and use.kind == "weak"):
                raise error(use.span, f"`{name}` is a test function, which has no value", "use it in a weak form only")
            if name in used:
                message = f"`{name}` already tests the equation on line {used[name].line}"
                raise error(use.span, message, "add the two together, or give this one another unknown's test function")
            used[name] = use.span
    for name in symbols.tests.keys() & context.declared.keys():
        if name not in used:
            raise error(context.declared[name].span, f"the test function `{name}` is in no equation")
        del context.fields[name]
    for name, value in list(context.values.items()) if symbols.tests else ():
        if tests_in(symbols, bundle(value)):
            del context.values[name]
            context.definitions.pop(name, None)
