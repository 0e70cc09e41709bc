"""Counts the equations and conditions, refusing too few, too many, and any two that conflict.

Only what is certainly wrong is refused here. What depends on the solution is left for the solver to find.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from symnn.derive.identities import Samples
from symnn.derive.sides import Coefficients, Side, is_local, plane_axis, sides
from symnn.derive.structure import System, best_matching, system_order, systems
from symnn.derive.transport import check_flow, is_transport
from symnn.diagnostics import Collector, error, listing
from symnn.model.calculus import free_axes
from symnn.model.problem import Problem, Term
from symnn.model.regions import end_of
from symnn.model.symbols import Region

NEVER_OVERRIDES = "a later line never overrides an earlier one: narrow one with `on`, or remove it"


def check_conditions(problem: Problem, found: Collector) -> None:
    samples = Samples(problem)
    for system in systems(problem):
        with found.catching():
            _Counter(samples, system, found).check()


def _many(count: int, noun: str = "condition") -> str:
    return f"{count or 'no'} {noun}{'s' * (count > 1)}"


class _Counter:
    def __init__(self, samples: Samples, system: System, found: Collector) -> None:
        self.samples, self.system, self.found = samples, system, found
        self.problem = problem = samples.problem
        self.symbols = symbols = problem.symbols
        fields = set(system.fields)
        inputs = set(range(symbols.first_parameter))
        self.equations = [term for term in system.equations if inputs <= free_axes(symbols, term.expr)]
        self.conditions = [term for term in system.conditions if fields & symbols.unknowns_in(term.expr)]
        eigenvalue = problem.spectrum.unknown if problem.spectrum else None
        self.spare = [index for index in system.others if index != eigenvalue]  # each may use up a condition
        self.numbers = [index for index in self.spare if inputs.isdisjoint(problem.unknowns[index].axes)]
        self.measured = bool(problem.data)

    def name(self, unknown: int) -> str:
        return f"`{self.problem.unknowns[unknown].name}`"

    def check(self) -> None:
        problem, system = self.problem, self.system
        places = defaultdict(list)
        for term in system.conditions:
            places[tuple((axis, self.symbols.number(at)) for axis, at in term.where.fixed), *term.where[1:]].append(
                term
            )
        for terms in places.values():
            self._refuse_conflict(terms)
        if not self._is_square() or problem.of_kind("energy") or self._has_hidden_derivatives():
            return
        self.coefficients = Coefficients(self.samples, self.equations)
        if self.symbols.first_parameter == 1:
            return self._check_ode()
        for axis in problem.axes("time"):
            self._check_initial(axis)
        surplus = self._check_boundary()
        self._check_leftovers(surplus)

    def _refuse_conflict(self, terms: Sequence[Term], place: str = "") -> None:
        """More conditions in one place than there are quantities in them."""
        rows = [
            dict.fromkeys((s for s in self.symbols.probes_in(t.expr) if self.symbols.unknowns_in(s)), 0) for t in terms
        ]
        matched = best_matching(rows)
        for index in (index for index in range(len(terms)) if index not in matched):
            earlier = next(terms[row] for row, symbol in sorted(matched.items()) if symbol in rows[index])
            message = f"this conflicts with `{earlier.span.brief}` on line {earlier.span.line}{place}"
            raise error(terms[index].span, message, NEVER_OVERRIDES)

    def _is_square(self) -> bool:
        """Whether each field has one equation. Where data can make up for it, having fewer is no error."""
        problem, system = self.problem, self.system
        if not system.equations and not system.conditions:
            (unknown,) = system.fields or system.others
            if not any(unknown in self.symbols.unknowns_in(each.expr) for each in problem.data):
                raise error(
                    problem.unknowns[unknown].span,
                    f"{self.name(unknown)} is in no equation",
                    "give it one, or remove it",
                )
        rows = [
            {u: 0 for u in sorted(self.symbols.unknowns_in(term.expr)) if u in system.fields} for term in self.equations
        ]
        matched = best_matching(rows)
        counts = f"{_many(len(self.equations), 'equation')} for {_many(len(system.fields), 'unknown function')}"
        if (extra := [term for row, term in enumerate(self.equations) if row not in matched]) and not self.spare:
            hint = "a condition needs its place, as in `u(0) = 1` or `u = 0 on boundary`"
            raise error(extra[0].span, f"this holds everywhere, and is one equation too many: {counts}", hint)
        if (lacking := [u for u in system.fields if u not in matched.values()]) and not self.measured:
            hint = "add an equation, or `data` that determine it"
            raise error(problem.unknowns[lacking[0]].span, f"{self.name(lacking[0])} has no equation: {counts}", hint)
        if not system.fields and not self.measured and len(system.equations + system.conditions) < len(self.numbers):
            self._lacks_extra()
        return bool(system.fields) and not extra and not lacking

    def _has_hidden_derivatives(self) -> bool:
        """Derivatives under an integral may or may not call for conditions."""
        jets = (jet for term in self.equations for jet in self.symbols.jets_in(term.expr, nested=True).values())
        return any(max(map(int.__sub__, jet.orders, self.problem.unknowns[jet.unknown].orders)) > 0 for jet in jets)

    def _order(self, axis: int) -> int:
        return system_order(self.problem, self.system.fields, self.equations, axis)

    def _most(self, axis: int) -> int:
        """A constrained system, such as incompressible flow, may be given every initial value."""
        return sum(self.problem.unknowns[index].orders[axis] for index in self.system.fields)

    def _lacks_extra(self) -> None:
        unknown = self.numbers[-1]
        hint = "add one more condition for each unknown number, or `data`; a known number is a `param`"
        raise error(self.problem.unknowns[unknown].span, f"nothing determines the number {self.name(unknown)}", hint)

    def _refuse_surplus(self, terms: Sequence[Term], allowed: int, subject: str, hint: str = NEVER_OVERRIDES) -> None:
        last, lines = max(terms, key=lambda term: term.span.start), sorted({term.span.line for term in terms})
        cited = f"line{'s' * (len(lines) > 1)} {listing(map(str, lines))}"
        self.found.error(last.span, f"{subject} takes {_many(allowed)}, but has {len(terms)} ({cited})", hint)

    def _check_ode(self) -> None:
        """All the conditions count together, wherever they are."""
        coordinate, terms, order = self.problem.coordinates[0], self.system.conditions, self._order(0)
        if coordinate.periodic:
            return self._lacks_extra() if len(terms) < len(self.numbers) and not self.measured else None
        least = 0 if self.coefficients.turns(0) else order
        for end, place in zip((-1, 1), self.symbols.bounds[0], strict=True):
            point = {**self.samples.places[0], self.symbols.coordinates[0]: self.symbols.value(place)}
            least -= (order + 1) // 2 * self.coefficients.singular(point, [end])
        subject = "this equation" if len(self.equations) == 1 else "this system"
        if len(terms) < least and not self.measured:
            message = f"{subject} is of order {order} and needs {_many(least)}, but has {len(terms) or 'none'}"
            self.found.error(self.equations[0].span, message, self._ode_hint())
        elif len(terms) < max(least, 0) + len(self.numbers) and not self.measured:
            self._lacks_extra()
        elif len(terms) > (most := self._most(0) + len(self.numbers)) + self._gauges():
            self._refuse_surplus(terms, most, subject, "remove one, or declare an unknown number for it to determine")

    def _gauges(self) -> int:
        """Conditions that may pick one of many solutions: on an integral, or a lone value inside the range."""
        terms, symbols = self.system.conditions, self.symbols
        inner = [t for t in terms if t.where.fixed and not end_of(symbols, *t.where.fixed[0])]
        pins = [term for term in inner if self._floats(term, [*self.equations, *(t for t in terms if t not in inner)])]
        return sum(term.where == Region() for term in terms) + min(len(pins), len(self.system.fields))

    def _floats(self, term: Term, others: Sequence[Term]) -> bool:
        """Whether an unknown of this term shows in the others only through its derivatives or differences."""
        tied = {
            jet.unknown
            for other in others
            if other.kind == "equation" or is_local(self.problem, other)
            for jet in self.symbols.jets_in(other.expr).values()
            if not any(jet.orders)
        }
        return bool(self.symbols.unknowns_in(term.expr) - tied)

    def _wanted(self, axis: int, terms: Sequence[Term]) -> list[str]:
        """The values at the start of an axis that no condition mentions, spelled as the author would."""
        symbols, start = self.symbols, self.problem.coordinates[axis].lo
        given = {(jet.unknown, jet.orders[axis]) for term in terms for jet in symbols.jets_in(term.expr).values()}
        wanted = []
        for index in self.system.fields:
            unknown, names = self.problem.unknowns[index], [each.name for each in self.problem.coordinates]
            place = ", ".join(f"{start:g}" if each == axis else names[each] for each in range(symbols.first_parameter))
            for order in (order for order in range(unknown.orders[axis]) if (index, order) not in given):
                mark = "'" * order if symbols.first_parameter == 1 else f"_{names[axis] * order}" * bool(order)
                wanted.append(f"`{unknown.part_of or unknown.name}{mark}({place}) = ...`")
        return list(dict.fromkeys(wanted))

    def _ode_hint(self) -> str:
        coordinate, wanted = self.problem.coordinates[0], self._wanted(0, self.system.conditions)
        if coordinate.role == "time" and wanted:
            return f"add {listing(wanted)}"
        used = {end_of(self.symbols, *term.where.fixed[0]) for term in self.system.conditions if term.where.fixed}
        name, place = self.problem.unknowns[self.system.fields[0]].name, coordinate.lo if 1 in used else coordinate.hi
        return f"add one such as `{name}({place:g}) = ...` or `{name}'({place:g}) = ...`; zero flux is never implied"

    def _check_initial(self, axis: int) -> None:
        problem, order = self.problem, self._order(axis)
        terms = [term for term in self.conditions if plane_axis(problem, term) == axis and term.where.test is None]
        partial = [term for term in self.conditions if plane_axis(problem, term) == axis and term not in terms]
        if problem.coordinates[axis].periodic:
            return
        for point in self.samples.places if partial else self.samples.places[:1]:
            held = terms + [term for term in partial if self.symbols.value(term.where.test, point)]
            near = ", ".join(f"{symbol} = {point[symbol]:.3g}" for symbol in self.symbols.coordinates[:axis])
            subject = f"the start, near {near}," if partial else "the start"
            if len(held) < order and not self.measured:
                message = f"this is of order {order} in time, so {subject} needs {_many(order)}, but has {len(held) or 'none'}"
                return self.found.error(
                    self.equations[0].span, message, f"add {listing(self._wanted(axis, held)) or 'one'}"
                )
            if len(held) > self._most(axis) + len(self.spare):
                hint = "only an unknown with a time derivative takes an initial value" if order else NEVER_OVERRIDES
                return self._refuse_surplus(held, self._most(axis), subject, hint)

    def _check_boundary(self) -> int:
        """Returns how many conditions are over, for unknown numbers to use."""
        problem, space = self.problem, self.symbols.space
        parts = sides(self.samples, self.conditions)
        for side in parts:
            self._refuse_conflict(side.conditions, f", on {side.name}")
        if is_transport(problem, self.system.fields, self.equations):
            check_flow(self.coefficients, parts, self.equations[0], self._loose, self.found)
            return len(self.spare)
        if problem.shape is not None:
            bounds = {self._per_side(axis) for axis in space}
            return self._check_sides(parts, *bounds.pop(), None) if len(bounds) == 1 else len(self.spare)
        surplus = 0
        for axis in space:
            if not problem.coordinates[axis].periodic:
                surplus += self._check_sides([side for side in parts if side.axis == axis], *self._per_side(axis), axis)
            elif (planes := [t for t in self.conditions if plane_axis(problem, t) == axis]) and not self.spare:
                if not all(self._floats(term, self.equations) and len(space) == 1 for term in planes):
                    name = problem.coordinates[axis].name
                    self.found.error(
                        planes[0].span, f"`{name}` is periodic, so it takes no condition", "remove the one or the other"
                    )
        return surplus

    def _per_side(self, axis: int) -> tuple[int, int]:
        """The fewest conditions that a side across this axis needs, and how many it shares with the opposite one."""
        order = self._order(axis)
        odd = sum(self.problem.unknowns[index].orders[axis] % 2 for index in self.system.fields)
        return 0 if self.coefficients.is_hyperbolic(axis) else max(0, (order - odd + 1) // 2), order

    def _loose(self, axis: int | None) -> int:
        """Conditions that can stand in for one on either side: inside the range, between places, or on an integral."""
        problem = self.problem
        across = self.symbols.space if axis is None else (axis,)
        planes = [
            term for term in self.conditions if plane_axis(problem, term) in across and not is_local(problem, term)
        ]
        whole = [t for t in self.conditions if t.where == Region() and not free_axes(self.symbols, t.expr) & {*across}]
        needed = set(range(self.symbols.first_parameter)) - set(across)
        return len(planes) + sum(needed <= free_axes(self.symbols, term.expr) for term in whole if axis is not None)

    def _check_sides(self, parts: Sequence[Side], least: int, order: int, axis: int | None) -> int:
        loose, span, errors = self._loose(axis), self.equations[0].span, len(self.found.errors)
        regular = [side for side in parts if not all(self.coefficients.singular(*spot) for spot in side.spots[:3])]
        field = self.problem.unknowns[self.system.fields[0]]
        for side in parts:
            count = len(side.conditions)
            if count + loose < least and side in regular and not self.measured:
                needs = f" of the {least} that it needs" if count else f", and needs {least}" * (least > 1)
                name = field.part_of or field.name
                hint = (
                    f"zero flux is never implied: add `{name} = ... {side.example}` or `dn({name}) = 0 {side.example}`"
                )
                self.found.error(span, f"{side.name} has {_many(count)}{needs}", hint)
            elif count > order - least + len(self.spare):
                self._refuse_surplus(side.conditions, order - least, side.name)
        surplus = max((len(side.conditions) - (order - least) for side in parts), default=0)
        if axis is None or len(self.found.errors) > errors or len(parts) != 2:
            return max(surplus, 0)
        terms, name = [term for side in parts for term in side.conditions], self.problem.coordinates[axis].name
        settled = len(regular) == 2 and (least or self.coefficients.is_fixed(axis))
        if len(terms) + loose < order and settled and not self.measured:
            message = f"this is of order {order} in `{name}` and needs {_many(order)} across it, but has {len(terms) + loose or 'none'}"
            self.found.error(
                span, message, f"add one on {parts[0].name} or {parts[1].name}, or write `periodic {name}`"
            )
        elif len(terms) > order + len(self.spare) and settled:
            self._refuse_surplus(terms, order, f"the direction `{name}`")
        return max(len(terms) - order, surplus, 0)

    def _check_leftovers(self, surplus: int) -> None:
        """Conditions at points or on integrals determine unknown numbers, or the level of a pressure."""
        problem = self.problem
        left = [term for term in self.system.conditions if not is_local(problem, term) or term not in self.conditions]
        initial = [term for term in self.conditions if plane_axis(problem, term) in problem.axes("time")]
        over = len(initial) - sum(self._order(axis) for axis in problem.axes("time"))
        if len(left) + surplus + max(over, 0) < len(self.numbers) and not self.measured:
            self._lacks_extra()
        if len(self.system.fields) == 1 and not self.spare and not self.found.errors:
            others = [*self.equations, *(term for term in self.conditions if term not in left)]
            for term in (term for term in left if len(term.where.fixed) > 1 and not self._floats(term, others)):
                if not self.measured and not any(self._loose(axis) for axis in self.symbols.space):
                    hint = "remove it, or declare an unknown number for it to determine"
                    self.found.error(
                        term.span, "the other conditions already determine the solution, so this is one too many", hint
                    )
