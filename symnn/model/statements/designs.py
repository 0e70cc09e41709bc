"""`design`: a `param` that the solve chooses. One that `--set` has given a value is a plain `param`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction

from symnn.diagnostics import counted, error
from symnn.model.core.problem import Term
from symnn.model.statements.definitions import Definitions
from symnn.model.statements.equations import energy_term
from symnn.model.statements.objectives import Numbers, Relation, sole_objective
from symnn.program import Design, Requirement, Variable
from symnn.syntax import nodes
from symnn.syntax.nodes import Node

SHARES = (Fraction(9, 20), Fraction(11, 20))  # of the two ends: beside the middle, where a term may vanish
ONE_NUMBER = "give the place, as in `T(0)`, or take `integral`, `maximum` or `minimum`"


class Designs:
    """`statements` are the file's, with a value for each design parameter."""

    def __init__(self, statements: Sequence[Node]) -> None:
        self.declared = {each.name.name: each for each in statements if isinstance(each, nodes.Design)}
        self.guesses: dict[str, Node] = {}
        self.free: list[nodes.Design] = []
        kept = []
        for statement in statements:
            if (
                isinstance(statement, nodes.Definition)
                and statement.kind == "guess"
                and statement.name.name in self.declared
            ):
                if self.guesses.setdefault(statement.name.name, statement.value) is not statement.value:
                    raise error(statement.span, f"`{statement.name.name}` has more than one `guess`")
            else:
                kept.append(statement)
        self.statements = [self._with_value(statement) for statement in kept]

    def _with_value(self, statement: Node) -> Node:
        """The file is first compiled at the guess, or near the middle of the range."""
        if not isinstance(statement, nodes.Definition) or (design := self.declared.get(statement.name.name)) is None:
            return statement
        if statement.value is not (region := design.region):
            return statement
        if not isinstance(region, nodes.List) or len(region.items) != 2:
            raise error(region.span, "a range is two ends in square brackets", "for example, `design L in [0.1, 3]`")
        self.free.append(design)
        terms = tuple(
            nodes.Product(region.span, (nodes.Number(region.span, share, False), end), ("*",))
            for share, end in zip(SHARES, region.items, strict=True)
        )
        value = self.guesses.get(design.name.name, nodes.Sum(region.span, terms, ("+",)))
        return nodes.Definition(statement.span, "param", statement.name, (), value)

    def energy(self, numbers: Numbers) -> tuple[Term | None, list[Node]]:
        """Without equations, a `minimize` of the unknowns gives them. Also the statements that are left."""
        held = [
            each
            for each in self.statements
            if isinstance(each, nodes.Minimize) and numbers.symbols.unknowns_in(numbers.value(each.value, ONE_NUMBER))
        ]
        if len(held) > 1:
            hint = "write the design's objective as `maximize -(...)`"
            raise error(held[1].span, f"this or the `minimize` on line {held[0].span.line} could be the energy", hint)
        rest = [each for each in self.statements if each not in held]
        aims = any(isinstance(each, nodes.Minimize | nodes.Maximize | nodes.Require) for each in rest)
        return energy_term(numbers.elaborator, held[0]) if held else None, rest if aims else self.statements

    def read(self, numbers: Numbers, statements: Sequence[Node], required: Sequence[Relation], name: str) -> Design:
        """`name` is that of the objective's report, if there is one."""
        first, objective, stated = next(iter(self.declared.values())), sole_objective(statements), {*numbers.reports}
        if numbers.symbols.first_parameter < len(numbers.symbols.coordinates):
            raise error(
                first.span,
                "a `design` cannot be used with a family or a random parameter",
                "vary that parameter with `symnn sweep`",
            )
        goals = sum(each.equal for each in required)
        if objective is None and goals < len(self.free):
            counts = (
                f"{counted(len(self.free), 'design parameter')} and {counted(goals, 'goal') if goals else 'no goal'}"
            )
            hint = "add `minimize` or `maximize`, or one `require ... = ...` for each parameter"
            raise error(first.span, f"nothing singles out one design: there is no objective, with {counts}", hint)
        requirements = tuple(
            Requirement(
                lower=numbers.report(each.lower, f"lower_{each.span.line}", ONE_NUMBER),
                upper=numbers.report(each.upper, f"upper_{each.span.line}", ONE_NUMBER),
                equal=each.equal,
                text=each.text,
                line=each.span.line,
            )
            for each in required
        )
        hidden = tuple(each for each in numbers.reports if each not in stated)
        return Design(
            tuple(self._variables(numbers)), name, isinstance(objective, nodes.Maximize), requirements, hidden
        )

    def _variables(self, numbers: Numbers) -> Iterator[Variable]:
        elaborator = numbers.elaborator
        for design in self.free:
            assert isinstance(design.region, nodes.List)
            name, guess = design.name.name, self.guesses.get(design.name.name)
            self._refuse_dependence(numbers, design.region)
            lo, hi = map(elaborator.number, design.region.items)
            if not hi - lo > 1e-12 * max(abs(lo), abs(hi)):
                raise error(design.region.span, f"the range from {lo:g} to {hi:g} is empty", "put the lower end first")
            if guess and not lo <= elaborator.number(guess) <= hi:
                raise error(guess.span, f"this guess is outside the range of `{name}`, from {lo:g} to {hi:g}")
            yield Variable(name, lo, hi, elaborator.number(guess) if guess else None)

    def _refuse_dependence(self, numbers: Numbers, region: Node) -> None:
        definitions, free = Definitions(numbers.elaborator), {each.name.name for each in self.free}
        used = definitions.used_by(region)
        for name in used:
            if name in free:
                hint = f"give it a fixed range, and add a `require` such as `require a <= {name}`"
                raise error(region.span, f"a range cannot depend on the design parameter `{name}`", hint)
            definition = numbers.context.definitions[name]
            used += [each for each in definitions.used_by(definition.value, definition.parameters) if each not in used]
