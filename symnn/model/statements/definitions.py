"""`param`, `let` and `shape`: each is worked out once, after those that it uses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from sympy import Expr

from symnn.diagnostics import did_you_mean, error, in_backticks
from symnn.model.core.context import Context, Scope
from symnn.model.core.values import Figure, Value, bundle, kind, real
from symnn.model.expressions.elaborator import Elaborator
from symnn.model.expressions.names import BUILT_IN_FUNCTIONS, CONSTANTS, stem_of, undeclared
from symnn.model.statements import tabulated
from symnn.syntax import nodes
from symnn.syntax.nodes import Node


def with_overrides(statements: Sequence[Node], overrides: Mapping[str, Node]) -> list[Node]:
    """The statements with the values of `--set`. Setting a family's parameter picks one problem of it."""
    result, used, lets = list[Node](), list[str](), list[str]()
    for statement in statements:
        names: Sequence[nodes.Name] = ()
        if isinstance(statement, nodes.Definition) and statement.kind == "let" and statement.name.name in overrides:
            lets.append(statement.name.name)
            statement = nodes.Definition(
                statement.span, "let", statement.name, statement.parameters, overrides[lets[-1]]
            )
        if isinstance(statement, nodes.Definition) and statement.kind == "param":
            names = (statement.name,)
        elif isinstance(statement, nodes.Extent) and statement.role == "parameter":
            names = statement.names
        used += [name.name for name in names]
        given, left = [n for n in names if n.name in overrides], tuple(n for n in names if n.name not in overrides)
        result += [nodes.Definition(statement.span, "param", name, (), overrides[name.name]) for name in given]
        if not given:
            result.append(statement)
        elif left and isinstance(statement, nodes.Extent):
            result.append(nodes.Extent(statement.span, statement.role, left, statement.region))
    for name, value in overrides.items():
        if name not in used + lets:
            known = f"the parameters are {in_backticks(used)}" if used else "the file has no `param`"
            hint = did_you_mean(name, used + lets) or known
            raise error(value.span, f"`{name}` is not a parameter of this file", hint)
    return result


def declare_definitions(context: Context, statements: Sequence[Node]) -> None:
    for statement in statements:
        match statement:
            case nodes.Definition(kind="param" | "let" | "shape") if context.declare(statement.name):
                context.definitions[statement.name.name] = statement


class Definitions:
    def __init__(self, elaborator: Elaborator) -> None:
        self.elaborator, self.context = elaborator, elaborator.context
        self.settled: set[str] = set()

    def settle(self, names: Iterable[str]) -> None:
        """Works out these definitions and all that they need, depth first and without recursion."""
        path: dict[str, list[str]] = {"": list(names)[::-1]}
        while path:
            name = next(reversed(path))
            if not path[name]:
                del path[name]
                if name:
                    self._define(name)
            elif (needed := path[name].pop()) in path:
                circle = [*list(path)[list(path).index(needed) :], needed]
                message = f"`{needed}` is defined in terms of itself: {' needs '.join(f'`{n}`' for n in circle[:8])}"
                self.context.found.error(self.context.definitions[needed].name.span, message)
                self.context.broken.update(circle)
            elif needed not in self.settled:
                definition = self.context.definitions[needed]
                path[needed] = self.used_by(definition.value, definition.parameters)[::-1]

    def used_by(self, root: Node, parameters: Sequence[nodes.Name] = ()) -> list[str]:
        return [name for name in self._free_names(root, parameters) if name in self.context.definitions]

    def _free_names(self, root: Node, parameters: Sequence[nodes.Name]) -> dict[str, nodes.Name]:
        """The names that an expression takes from outside, derivatives counting as their stems."""
        context, local, free = self.context, {parameter.name for parameter in parameters}, dict[str, nodes.Name]()
        for node in root.walk():
            if isinstance(node, nodes.Call) and len(node.arguments) == 4 and isinstance(node.arguments[1], nodes.Name):
                binds = isinstance(node.function, nodes.Name) and node.function.name in ("sum", "integral")
                local |= {node.arguments[1].name} if binds else set()
            elif isinstance(node, nodes.Name):
                free.setdefault(stem_of(context, node, Scope(dict.fromkeys(local)))[0], node)
        return {name: node for name, node in free.items() if name not in local}

    def _define(self, name: str) -> None:
        context, definition = self.context, self.context.definitions[name]
        self.settled.add(name)
        if name in context.broken:
            return
        context.broken.add(name)
        context.work = 0
        supplied = tabulated.is_supplied(definition.value)  # then the user wrote only the name
        with context.found.catching(definition.name.span if supplied else definition.value.span):
            if definition.parameters:
                self._function(definition)
            elif definition.kind == "let" and (source := tabulated.source_of(context, definition.value)):
                context.values[name] = self._plain(definition, self._looked_up(definition, *source))
            else:
                value = context.as_data(lambda: self.elaborator.value(definition.value), lambda _, at_start: at_start)
                context.values[name] = self._plain(definition, value)
            context.broken.remove(name)

    def _plain(self, definition: nodes.Definition, value: Value) -> Value:
        context, name, symbols = self.context, definition.name.name, self.context.symbols
        if definition.kind == "shape" and not isinstance(value, Figure):
            raise error(None, f"this must be a shape, not {kind(value)}", "for example, `disk((0, 0), 0.3)`")
        inputs = symbols.variables(bundle(value)) - set(symbols.coordinates[symbols.first_parameter :])
        if definition.kind == "param" and inputs:
            used = in_backticks(sorted(symbol.name for symbol in inputs))
            raise error(None, f"a parameter is a constant, but this depends on {used}", f"write `let {name} = ...`")
        if isinstance(value, Expr) and symbols.is_constant(value):
            return symbols.constant(name, value) if symbols.keeps(name, value) else value
        if isinstance(value, Expr):
            context.hints.setdefault(value, name)
        return value

    def _function(self, definition: nodes.Definition) -> None:
        parameters, body = [parameter.name for parameter in definition.parameters], definition.value
        if len(set(parameters)) < len(parameters):
            raise error(definition.name.span, "the parameters of a function must have different names")
        if source := tabulated.source_of(self.context, body):
            tabulated.register(self.context, definition.name.name, parameters, *source)
            return
        for name, node in self._free_names(body, definition.parameters).items():
            if name not in self.context.declared and name not in (*BUILT_IN_FUNCTIONS, *CONSTANTS, "π", "e"):
                raise undeclared(self.context, name, Scope(dict.fromkeys(parameters)), span=node.span)

    def _looked_up(self, definition: nodes.Definition, source: str, path: nodes.String) -> Expr:
        """`let k = table("k.csv")`, whose arguments are the names in its header."""
        context, name = self.context, definition.name.name
        arguments = tabulated.register(context, name, (), source, path)
        self.settle(each for each in arguments if each in context.definitions and each not in self.settled)
        if broken := context.broken.intersection(arguments):
            raise error(None, f"`{name}` needs `{min(broken)}`, which has no value or needs `{name}` in its turn")
        values = [real(self.elaborator.value(nodes.Name(path.span, each))) for each in arguments]
        return tabulated.looked_up(context, name, values)
