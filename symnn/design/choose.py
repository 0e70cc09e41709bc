"""The best design that can be found, solved, and what can be said of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from symnn.design.newton import SMALL, Sharpened, Verdict, sharpen
from symnn.design.search import MET, NEAR, Search
from symnn.design.trials import Array, Halted, Solved, Train, Trial, Trials, share_of, stretch
from symnn.diagnostics import counted
from symnn.output.display import supported
from symnn.program import Program
from symnn.request import Problem
from symnn.runtime.result import Result, Session
from symnn.solution.fields import FieldSolution
from symnn.status import SOLVED, Status

Summarise = Callable[[Problem, Program, Session, Result], FieldSolution]

RIVAL = 1e-2  # of the cost's scale: a descent that ends so near the best could still prove better
LOOSEST = 1e-3  # of a range: a design that is less certain has not been found
FAILURES = {
    Verdict.SADDLE: (Status.NOT_A_MINIMUM, "The objective is stationary at {}, but a small change improves it."),
    Verdict.UNMET: (
        Status.NO_SOLUTION,
        "The requirements are nearly met at {}, but no design beside it meets them all.",
    ),
    Verdict.UNSOLVABLE: (
        Status.NOT_CONVERGED,
        "The best design found, {}, lies beside some that cannot be solved. Narrow the ranges, or add a `require` "
        "that keeps away from those.",
    ),
    Verdict.DEGENERATE: (
        Status.NOT_DETERMINED,
        "The design is not determined: near {}, some change of it has no effect that can be measured, or the "
        "objective has a kink. Remove a parameter, or add a `require`; for the largest of several numbers, minimize "
        "a parameter that is required to exceed each.",
    ),
}


@dataclass
class _Outcome:
    trial: Trial
    status: Status | None = None  # if it is not the solve's own
    message: str = ""
    sharpened: Sharpened | None = None
    notes: list[str] = field(default_factory=list)


def choose(
    problem: Problem, program: Program, session: Session, start: Mapping[str, float], train: Train, summarise: Summarise
) -> FieldSolution:
    """`start` has the numbers of an earlier solution, which serve as guesses."""
    trials = Trials(problem, program, session, train)
    variables, solved = trials.design.variables, None
    guesses = [start.get(each.name, each.guess) for each in variables]
    point = np.array([0.5 if at is None else share_of(each, at) for each, at in zip(variables, guesses, strict=True)])
    try:
        search = Search(trials, point if any(each is not None for each in guesses) else None)
        outcome = _best(trials, search) if variables else _as_set(trials, trials(point, trials.tolerance))
        solved = trials.solved(outcome.trial)
    except Halted as stop:
        best, solved = trials.best or (Trial(point, trials.tolerance, point, point), None)
        message = stop.status.explained("The search for the design had not ended. This is the best that it had solved.")
        outcome = _Outcome(best, stop.status if variables or not solved else None, message)
    solved = solved or Solved(problem, program, Result([], Status.NOT_CONVERGED, math.inf, 0, 0))
    result = solved.result
    if outcome.status:
        result = replace(result, status=outcome.status, message=outcome.message)

    def summarised(solved: Solved) -> FieldSolution:
        hidden, goals = trials.design.hidden, solved.result.goals
        shown = replace(
            solved.program, reports=tuple(each for each in solved.program.reports if each.name not in hidden)
        )
        goals = goals and {name: goal for name, goal in goals.items() if name not in hidden}
        return summarise(solved.problem, shown, session, replace(solved.result, goals=goals))

    solution = summarised(replace(solved, result=result))
    if program.tangents and outcome.sharpened:
        _widen_derivatives(solution.summary, trials, outcome.sharpened, summarised)
    _describe(solution.summary, trials, outcome)
    return solution


def _widen_derivatives(
    summary: dict[str, Any], trials: Trials, found: Sharpened, summarised: Callable[[Solved], FieldSolution]
) -> None:
    """Reports of derivatives are read for the chosen design alone, so what its uncertainty adds takes more solves."""
    names = [
        name for name in summary["reports"] if name not in trials.names and summary["uncertainty"][name] is not None
    ]
    for move in np.diag(np.where(found.trial.point < 0.5, 1, -1) * found.uncertainty):
        moved: Mapping[str, float | None] = {}
        with suppress(Halted):
            if solved := trials.solved(trials(found.trial.point + move, found.trial.tolerance)):
                moved = summarised(solved).reports
        for name in names:
            value, spread = moved.get(name), summary["uncertainty"][name]
            summary["uncertainty"][name] = (
                None if None in (value, spread) else spread + abs(value - summary["reports"][name])
            )


def _as_set(trials: Trials, trial: Trial) -> _Outcome:
    """With every parameter set, a requirement can only be checked."""
    rows = zip(trials.design.requirements, trial.values[1:], trial.errors[1:], strict=False)
    missed = [(each, value) for each, value, error in rows if (abs(value) if each.equal else value) > error]
    return _Outcome(trial, notes=[f"`{e.text}` (line {e.line}) is missed by {abs(value):.3g}." for e, value in missed])


def _best(trials: Trials, search: Search) -> _Outcome:
    search.run()
    trials.patient = True
    unsolved = [each for each in search.samples if each.why]
    if not search.found:
        first = unsolved[0]
        cause = f"None of the {len(unsolved)} designs tried has a value. At {trials.spelled(first.point)}, {first.why}."
        return _Outcome(first, Status.NOT_CONVERGED, cause)
    notes = [
        f"The search sampled {counted(len(search.samples), 'design')} over the ranges and descended from the most "
        "promising. It can miss a design that is good only between the samples."
    ]
    for first in unsolved[:1]:
        notes.append(f"It left out {len(unsolved)} of them: at {trials.spelled(first.point)}, for one, {first.why}.")
    ranked = sorted(search.found, key=lambda each: trials.rank(each, MET))
    if trials.violation(ranked[0]) > MET:
        return _Outcome(ranked[0], Status.NO_SOLUTION, _nearest(trials, ranked[0]), notes=notes)
    sharpened: list[Sharpened] = []
    for each in (each for each in ranked if trials.violation(each) <= MET):
        met = [found.trial.values[0] for found in sharpened if found.verdict != Verdict.UNMET]
        if each.values[0] > min(met, default=math.inf) + RIVAL * trials.scales[0]:
            break
        trials.session.progress(0.8, f"sharpening {trials.spelled(each.point)}")
        sharpened.append(sharpen(trials, each))
        if (twin := sharpened[-1].twin) is not None and 0 <= twin[0] <= 1:
            other = sharpen(trials, trials(twin, trials.tolerance))
            sharpened += [other] * (other.verdict == Verdict.OPTIMAL)
        if sum(found.verdict == Verdict.DEGENERATE for found in sharpened) > 1:
            break
    return _compared(trials, sharpened, search.guess, notes)


def _nearest(trials: Trials, trial: Trial) -> str:
    excess = trial.values[trials.aims][1:]
    worst = int((np.where(trials.equal, abs(excess), excess) / trials.scales[1:]).argmax())
    requirement = trials.design.requirements[worst]
    return (
        f"No design was found that meets the requirements. The nearest, {trials.spelled(trial.point)}, misses "
        f"`{requirement.text}` (line {requirement.line}) by {abs(excess[worst]):.3g}. Widen a range, ease that, or "
        "give a `guess` that meets it."
    )


def _compared(trials: Trials, found: list[Sharpened], guess: Array | None, notes: list[str]) -> _Outcome:
    def doubt(each: Sharpened) -> float:
        """A cost that is not at a sharp optimum is known only as well as the descent left it."""
        moved = each.slopes[0] @ each.uncertainty if each.verdict == Verdict.OPTIMAL else 0.0
        return float(each.trial.errors[0] + moved + trials.tolerance * trials.scales[0])

    met = [each for each in found if each.verdict != Verdict.UNMET] or found
    least = min(met, key=lambda each: each.trial.values[0])
    tied = [each for each in met if each.trial.values[0] - least.trial.values[0] <= doubt(each) + doubt(least)]
    wanted = least.trial.point if guess is None else guess
    best = min(tied, key=lambda each: (each.verdict != Verdict.OPTIMAL, np.linalg.norm(each.trial.point - wanted)))
    here = trials.spelled(best.trial.point)
    bar = best.trial.values[0] - doubt(best)
    beaten = any(not trials.exceeds(each) and each.values[0] + each.errors[0] < bar for each in trials.made.values())
    if best.verdict == Verdict.OPTIMAL and (beaten or best.uncertainty.max() > LOOSEST):
        best = replace(best, verdict=Verdict.DEGENERATE)
    if best.verdict != Verdict.OPTIMAL:
        status, cause = FAILURES[best.verdict]
        message = _nearest(trials, best.trial) if status == Status.NO_SOLUTION else cause.format(here)
        return _Outcome(best.trial, status, message, notes=notes)
    for other in tied:
        apart = best.uncertainty + other.uncertainty if other.verdict == Verdict.OPTIMAL else NEAR
        if (abs(other.trial.point - best.trial.point) > apart).any():
            cause = f"The design {trials.spelled(other.trial.point)} is as good as {here}."
            if guess is None:
                message = f"{cause} Choose one with a `guess`, or narrow the ranges."
                return _Outcome(best.trial, Status.NOT_UNIQUE, message, notes=notes)
            notes.append(f"{cause} The one nearer the `guess` was taken.")
            break
    return _Outcome(best.trial, sharpened=best, notes=notes)


def _describe(summary: dict[str, Any], trials: Trials, outcome: _Outcome) -> None:
    design, found, point = trials.design, outcome.sharpened, outcome.trial.point
    summary["unknowns"] = trials.settings(point) | summary["unknowns"]
    summary["uncertainty"] |= {each.name: None for each in design.variables}
    summary["solves"] = len(trials.seconds)
    if found is not None and summary["status"] in SOLVED:
        for each, at, doubt in zip(design.variables, point, found.uncertainty, strict=True):
            value = summary["unknowns"][each.name]
            summary["uncertainty"][each.name] = error = float(stretch(each, at) * doubt + math.ulp(value))
            if error > trials.tolerance * max(abs(value), SMALL * stretch(each, at)):
                note = f"The design parameter {each.name} has fewer digits than the tolerance asks: its uncertainty is"
                summary["notes"].append(f"{note} {error:.0e}.")
        for name, moved in zip(trials.names, found.slopes[trials.aims.stop :] @ found.uncertainty, strict=True):
            label = name if name in summary["uncertainty"] else f"{name}_1"
            if summary["uncertainty"].get(label) is not None:
                summary["uncertainty"][label] += float(np.nan_to_num(moved))
        rows = list(_rows(trials, found))
        summary["requirements"] = summary.get("requirements", []) + rows
        summary["notes"] += [_remark(row) for row in rows if design.objective]
    summary["notes"] += outcome.notes


def _rows(trials: Trials, found: Sharpened) -> Iterator[dict[str, Any]]:
    """The requirements, then the active bounds. A multiplier is the objective's gain as its row is eased by one."""
    design, point = trials.design, found.trial.point
    rows: list[tuple[str, int | None, float]] = [
        (each.text, each.line, scale) for each, scale in zip(design.requirements, trials.scales[1:], strict=True)
    ]
    rows += [(f"{e.name} >= {e.lo:.12g}", None, stretch(e, at)) for e, at in zip(design.variables, point, strict=True)]
    rows += [(f"{e.name} <= {e.hi:.12g}", None, stretch(e, at)) for e, at in zip(design.variables, point, strict=True)]
    for (text, line, scale), active, multiplier, error in zip(
        rows, found.active, found.multipliers, found.multiplier_errors, strict=True
    ):
        if active or line:
            factor = trials.scales[0] / scale
            numbers = {"multiplier": float(factor * multiplier), "uncertainty": float(factor * error)}
            yield {"text": text, "line": line, "active": bool(active), **numbers}


def _remark(row: Mapping[str, Any]) -> str:
    subject = f"`{row['text']}` (line {row['line']})" if row["line"] else f"The bound {row['text']}"
    if not row["active"]:
        return f"{subject} is not active."
    return f"{subject} is active, with the multiplier {supported(row['multiplier'], row['uncertainty'])}."
