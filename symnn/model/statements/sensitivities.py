"""Finds the reports that differentiate by a `param`, and what each of them needs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from symnn.diagnostics import error
from symnn.syntax import nodes
from symnn.syntax.nodes import Node

Named = nodes.Report | nodes.Definition


@dataclass(frozen=True)
class Asked:
    """A report with a derivative by parameters in it."""

    statement: nodes.Report
    parameters: frozenset[str]
    needs: tuple[Named, ...]  # the reports and the definitions with such derivatives that it names, in order of need


def split(statements: Sequence[Node]) -> tuple[list[Node], list[Asked]]:
    """The statements that need no derivative by a parameter, and the reports that do."""
    names = _Names(statements)
    if not any(names.variables(each) for each in statements):
        return list(statements), []
    plain, asked = list[Node](), list[Asked]()
    for statement in statements:
        needs = names.needs(statement)
        parameters = frozenset(name for each in (*needs, statement) for name in names.variables(each))
        if not parameters:
            plain.append(statement)
        elif isinstance(statement, nodes.Report):
            if statement in needs:
                raise error(statement.name.span, f"the report `{statement.name.name}` is defined in terms of itself")
            asked.append(Asked(statement, parameters, tuple(needs)))
        elif not (isinstance(statement, nodes.Definition) and statement.kind == "let"):
            message = f"a derivative by the parameter `{min(parameters)}` can be used only in a `report`"
            raise error(statement.span, message, "write out the derivative of a formula yourself")
    return plain, asked


def named_in(statement: Node) -> Iterator[str]:
    """Every name in a statement but its own. A component or a derivative, as in `flux_x`, counts as its stem too."""
    own = getattr(statement, "name", None)
    for node in statement.walk():
        if isinstance(node, nodes.Name) and node is not own:
            parts = node.name.split("_")
            yield from ("_".join(parts[:count]) for count in range(len(parts), 0, -1))


class _Names:
    def __init__(self, statements: Sequence[Node]) -> None:
        defined = [each for each in statements if isinstance(each, nodes.Definition)]
        self.parameters = {each.name.name for each in defined if each.kind == "param"}
        self.coordinates = {name.name for each in statements if isinstance(each, nodes.Extent) for name in each.names}
        self.declared = self.coordinates | {
            each.name.name
            for each in statements
            if isinstance(each, nodes.Definition | nodes.Unknown | nodes.Eigenvalue)
        }
        self.named: dict[str, Named] = {each.name.name: each for each in defined if each.kind == "let"}
        for each in statements:
            if isinstance(each, nodes.Report) and each.name.name not in self.declared:
                self.named.setdefault(each.name.name, each)

    def variables(self, statement: Node) -> list[str]:
        """The parameters that it differentiates by. After a coordinate, as in `diff(u, x, n)`, one is a count."""
        calls = [node for node in statement.walk() if isinstance(node, nodes.Call)] if self.parameters else []
        local, found = _local_names(statement, calls), []
        for call in calls:
            if isinstance(call.function, nodes.Name) and call.function.name == "diff" and "diff" not in self.declared:
                written = [node.name if isinstance(node, nodes.Name) else "" for node in call.arguments[1:]]
                for before, name in zip(["", *written], written, strict=False):
                    if name in self.parameters - local and before not in self.coordinates | local:
                        found.append(name)
        return found

    def needs(self, statement: Node) -> list[Named]:
        """The reports and `let`s that it names, each after those that it names in turn."""
        found, seen, path = list[Named](), set[str](), [(statement, self._uses(statement))]
        while path:
            if (name := next(path[-1][1], None)) is None:
                done = path.pop()[0]
                found += [done] if path and isinstance(done, Named) else []
            elif name not in seen:
                seen.add(name)
                path.append((self.named[name], self._uses(self.named[name])))
        return found

    def _uses(self, statement: Node) -> Iterator[str]:
        local = _local_names(statement, [node for node in statement.walk() if isinstance(node, nodes.Call)])
        for name in set(named_in(statement)) - local:
            # Only a report can name a report.
            if name in self.named and (isinstance(statement, nodes.Report) or name in self.declared):
                yield name


def _local_names(statement: Node, calls: Collection[nodes.Call]) -> set[str]:
    """The arguments of a function, and the dummy variables of sums and integrals."""
    bound = [
        call.arguments[1]
        for call in calls
        if getattr(call.function, "name", "") in ("sum", "integral") and len(call.arguments) == 4
    ]
    return {each.name for each in (*getattr(statement, "parameters", ()), *bound) if isinstance(each, nodes.Name)}
