"""How the terms and the reports change along a direction (dp_1, ..., dp_n) of the parameters, the unknowns held.

That is all that an adplain solve needs beyond the Jacobian. It is linear in the direction, so one expression serves for
any number of parameters, and its gradient by the direction gives each one's share.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import sympy as sp
from sympy import Basic, S

from symnn.derive.methods.table import is_tiled
from symnn.derive.sensitivity.kirchhoff import conductivities
from symnn.derive.sensitivity.tangent import as_written, normalisation, refuse_unless_plain, with_extremes_held
from symnn.derive.sensitivity.variation import Variation, no_derivative
from symnn.derive.sensitivity.velocity import Velocity, features, velocity
from symnn.derive.singularities.locator import is_kink, rough_parts
from symnn.diagnostics import Collector, InputError, error, listing
from symnn.geometry import build
from symnn.model.core.calculus import total
from symnn.model.core.probes import Extreme, LineIntegral, Located, Region, SpaceIntegral, inner_expressions
from symnn.model.core.problem import Problem, Report, Term
from symnn.model.core.tracking import TrackedContext


class Direction:
    """`model` is the file as it was read in `context`, and `derived` what is solved."""

    def __init__(self, context: TrackedContext, model: Problem, derived: Problem) -> None:
        refuse_unless_plain(model)
        if model.design and model.design.variables:
            hint = "give each `design` its chosen value in `set`; the objective's gradient is then that of the optimum"
            raise error(None, "a solve that makes a choice has no gradient by the tensors in `set`", hint)
        names = context.symbols.names
        self.names, self.written, self.symbols = names, as_written(derived), context.symbols
        self.shapes = [figure.data for figure in context.outlines.values()]
        self.problem = derived if is_tiled(derived) and not derived.trials else derived.variational.stated
        for name in names:
            if name not in self.symbols.parameters:
                raise error(None, f"`{name}` is not a `param` that is one real number, so it has no gradient")
            if name in self.symbols.obstacles:
                raise no_derivative(name, self.symbols.obstacles[name])
        self.steps = [self.symbols.fresh(f"d{name}") for name in names]
        self.velocities = self._velocities(derived.reports)
        self.conductivities = conductivities(self.problem, self.written, names)
        steps = dict(zip(names, self.steps, strict=True))
        moving = [name for name in names if any(self.velocities[name].components)]
        self._parts = [(self._variation(name, self.velocities[name]), steps[name]) for name in moving]
        if still := {name: step for name, step in steps.items() if name not in moving}:  # one pass does for all these
            self.symbols.directions[together := listing(still) + " "] = still
            self._parts.append((self._variation(together, self.velocities[next(iter(still))]), S.One))
        # The solver's own Jacobian has no spike where a conductivity kinks, so its adplain would be wrong.
        plain = derived.settings.family != "members" and not self.conductivities.of
        self.usable = (
            plain and self.problem is derived and self._fits_mesh() and not any(term.balance for term in derived.terms)
        )

    def _velocities(self, reports: Sequence[Report]) -> dict[str, Velocity]:
        placed = list(self.written)
        placed += [(symbol, Region()) for report in reports for symbol in self.symbols.probes_in(report.expr)]
        found = features(self.problem, placed, self.shapes)
        return {name: velocity(self.problem, found, name) for name in self.names}

    def _variation(self, name: str, own: Velocity) -> Variation:
        return Variation(self.problem, name, own.components, lambda _: None, own.fitted, self.conductivities)

    def _fits_mesh(self) -> bool:
        """Whether the problem's own cells end wherever V is not smooth."""
        lines = [list(coordinate.breaks) for coordinate in self.problem.coordinates]
        for line, planes in zip(lines, build(self.problem.shape).planes() if self.problem.shape else (), strict=False):
            line += planes
        return not any(own.outlines for own in self.velocities.values()) and all(
            any(math.isclose(knot, at, rel_tol=1e-12) for at in lines[axis])
            for own in self.velocities.values()
            for axis, knots in own.knots.items()
            for knot in knots
        )

    def terms(self, found: Collector) -> list[Term]:
        """The change of each term. For a mode there follow the change of its normalisation, and that itself."""
        changes, added = [], normalisation(self.problem)
        for term in (*self.problem.terms, *added):
            with found.catching(term.span):
                parts = self._parts * (term.kind != "energy")
                change = sp.Add(*(step * each.of_term(term) for each, step in parts))
                changes.append(replace(term, expr=change, balance=None))
        found.finish()
        return changes + added

    def unknowns(self) -> list[Report]:
        own = enumerate(self.problem.unknowns)
        return [Report(each.name, self.symbols.jet(index), each.span, each.axes) for index, each in own]

    def carries(self, reports: Sequence[Report]) -> bool:
        """Whether the velocities would be the same had these reports been in the file."""
        try:
            return self._velocities([*self.problem.reports, *reports]) == self.velocities
        except InputError:
            return False

    def reports(self, reports: Sequence[Report]) -> list[Report]:
        """Each as it is at the parameters moved along the direction, to first order. One that cannot be is left out."""
        found = []
        for report in (report for report in reports if self._is_plain(report.expr)):
            symbols, fixed = self.symbols, dict(report.fixed)
            value = expr = with_extremes_held(symbols, report.expr, fixed)
            if (axis := report.crossing) is not None:
                # One Newton step from the crossing has the crossing's own gradient by the unknowns.
                x, where = symbols.coordinates[axis], (expr, report.fixed, axis)
                value = symbols.symbol(Located(x - expr / total(symbols, expr, axis), *where), "located")
                expr = symbols.symbol(Located(x, *where), "located")
            try:
                changes = [step * each.of(expr, each.frame(fixed, each.at_rest()), True) for each, step in self._parts]
            except InputError:  # the tangent equations will say why, if this report's gradient is ever asked for
                continue
            found.append(replace(report, expr=sp.Add(value, *changes), crossing=None))
        return found

    def _is_plain(self, expr: Basic, integrated: bool = False) -> bool:
        """Whether no integrand has an extreme or a kink that the unknowns place, and no peak may lie at a kink."""
        symbols = self.symbols
        for probe in symbols.probes_in(expr).values():
            if isinstance(probe, Extreme):
                peaked = probe.expr.args[0] if probe.largest and isinstance(probe.expr, sp.Abs) else probe.expr
                if any(is_kink(symbols, node) for node in rough_parts(symbols, peaked)):
                    return False
        if integrated and any(symbols.unknowns_in(node) for node in rough_parts(symbols, expr)):
            return False
        return all(
            not (integrated and isinstance(probe, Extreme | Located))
            and self._is_plain(inner, integrated or isinstance(probe, SpaceIntegral | LineIntegral))
            for probe in symbols.probes_in(expr).values()
            for inner in inner_expressions(probe)
        )
