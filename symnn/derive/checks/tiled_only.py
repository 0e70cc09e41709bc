"""What laws, experiments and branches need of the rest of a file."""

from __future__ import annotations

from dataclasses import replace

from symnn.derive.checks.structure import best_matching
from symnn.derive.methods.table import is_tiled
from symnn.diagnostics import error
from symnn.model.core.problem import Problem
from symnn.program import UNTIL


def check_tiled_only(problem: Problem) -> None:
    special = [(each.span, "law" if each.law else "follow") for each in problem.unknowns if each.law or each.followed]
    special += [(column.span, "by") for column in problem.data if column.by]
    if not special:
        return
    span, word = special[0]
    if not is_tiled(problem) or problem.trials:
        hint = "drop the `network` and `trial` lines, and use at most four coordinates"
        raise error(span, f"`{word}` works with the default solver only", hint)
    for report in problem.reports:
        if report.name == UNTIL and report.axes:
            raise error(report.span, "`until` compares numbers", "give a place, as in `until u(0.5) > 10`")
    if word != "follow":
        _refuse_open_fields(problem, word)


def without_conditions_on_laws(problem: Problem) -> Problem:
    """A law can meet any number of conditions such as `k(0) = 1`, so they are not counted."""
    laws = {index for index, unknown in enumerate(problem.unknowns) if unknown.law}
    numbers = {index for index, unknown in enumerate(problem.unknowns) if not unknown.axes}
    held = ((term, problem.symbols.unknowns_in(term.expr)) for term in problem.terms)
    kept = (term for term, unknowns in held if not (unknowns & laws and unknowns <= numbers))
    return replace(problem, terms=tuple(kept)) if laws else problem


def _refuse_open_fields(problem: Problem, word: str) -> None:
    """Nothing would say whether experiments share such a function, and its smoothing would bias a law."""
    symbols, equations = problem.symbols, problem.of_kind("equation")
    fields = [index for index, unknown in enumerate(problem.unknowns) if unknown.axes]
    ranked = sorted(
        fields, key=lambda index: (-len(problem.unknowns[index].axes), -sum(problem.unknowns[index].orders))
    )
    rows = [
        {row: 0 for row, term in enumerate(equations) if index in symbols.unknowns_in(term.expr)} for index in ranked
    ]
    for place in sorted(set(range(len(rows))) - best_matching(rows).keys())[:1]:
        unknown = problem.unknowns[ranked[place]]
        along = problem.coordinates[unknown.axes[0]]
        hint = f"to learn it, write `law {unknown.name}(s) in [{along.lo:g}, {along.hi:g}]`"
        message = f"`{unknown.name}` has no equation of its own, which `{word}` needs"
        raise error(unknown.span, message, f"{hint} and use `{unknown.name}({along.name})`")
