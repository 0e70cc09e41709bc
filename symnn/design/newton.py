"""Newton's method on the conditions of Karush, Kuhn and Tucker, and how far from them a design may be.

With the active requirements c, their Jacobian C and the Lagrangian's Hessian W, a step d and the multipliers m solve

    [W  C^T] [d]     [gradient]
    [C   0 ] [m] = - [   c    ]

The inverse of that matrix, in absolute values, carries the errors of the right side into those of d and m. It counts
only if the matrix's own errors cannot make it singular (Nocedal and Wright, Numerical Optimization, chapter 18).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from symnn.design.differences import Model, model_at
from symnn.design.trials import Array, Trial, Trials, stretch, value_at

FIRST_STEP = 2**-7  # of the differences, whose error of fourth order is then near 1e-8
SHORTEST_STEP = 1e-8
SHRINK = 4  # the step, when truncation is most of the error
TIGHTEN = 100  # the solves, when their uncertainty is
TIGHTEST = 1e-12
BESIDE = 1e-2  # of the ranges: a bound or a requirement so near may be active
ITERATIONS = 30
RETRIES = 3  # with finer differences, of a point that seems flat or rough
LONGEST_MOVE = 0.05  # of the ranges; the search has come closer than that
REGULAR = 0.5  # the share of the matrix that its errors may be, which then at most doubles the uncertainty
SMALL = 1e-2  # of a range: a parameter nearer zero than this is judged beside it, and not beside its own value
UNSAMPLED = 1 / 8  # of a range: two roots so close may lie between the same two samples
SPARE_TIME = 0.5  # of what is left: more digits are sought only if they are likely to take less


class Verdict(Enum):
    OPTIMAL = auto()
    SADDLE = auto()
    DEGENERATE = auto()  # flat, or not smooth
    UNMET = auto()
    UNSOLVABLE = auto()  # designs beside it cannot be solved


@dataclass(frozen=True)
class Sharpened:
    """Rows are the requirements, then the lower bounds, then the upper ones. All is in the units of the unit cube."""

    trial: Trial
    verdict: Verdict
    uncertainty: Array
    active: Array
    multipliers: Array
    multiplier_errors: Array
    slopes: Array  # of every number, in size
    move: Array
    sources: Array  # the uncertainty that truncation, noise and the distance from the model's centre each cause
    twin: Array | None = None  # where a lone goal's parabola has its other root


def sharpen(trials: Trials, start: Trial) -> Sharpened:
    tolerance, step, reach, point = trials.tolerance, FIRST_STEP, 2, start.point
    model: Model | None = None
    kinked, spare = 0, False
    best = _unknown(trials, start, Verdict.UNSOLVABLE)
    for _ in range(ITERATIONS):
        began, trial = trials.session.elapsed(), trials(point, tolerance)
        if trial.why or step < SHORTEST_STEP:
            break
        if model is None or abs(point - model.centre.point).max() > step:
            if (model := model_at(trials, trial, step, reach)) is None:
                step /= SHRINK**2
                if step < FIRST_STEP * BESIDE**2:
                    break
                continue
            cost = trials.session.elapsed() - began
        found, wanted = _Step(trials, model, trial).judged(), _wanted(trials, point)
        excess, target = float((found.uncertainty / wanted).max()), np.clip(point + found.move, 0, 1)
        if found.verdict != Verdict.OPTIMAL:
            best = found if best.verdict != Verdict.OPTIMAL else best
        elif best.verdict != Verdict.OPTIMAL or excess < (best.uncertainty / wanted).max():
            best = found
        shares, move = (found.sources / wanted).max(1), float((abs(target - point) / wanted).max())
        met = found.verdict == Verdict.OPTIMAL and excess <= 1
        if found.verdict == Verdict.SADDLE or (met and (spare or move <= shares.sum())):
            break
        spare = met  # one more step costs one solve, and gains several digits
        if met or (found.verdict != Verdict.DEGENERATE and move > max(shares.sum(), 1) / SHRINK):
            point = point + (target - point) * min(1, LONGEST_MOVE / abs(target - point).max())
            point = np.where(abs(point - target) < SHORTEST_STEP**2, target, point)
            continue
        left = trials.session.seconds - trials.session.elapsed()
        kinked += found.verdict == Verdict.DEGENERATE
        if (
            found.verdict == Verdict.UNMET
            or kinked > RETRIES
            or (best.verdict == Verdict.OPTIMAL and SHRINK * cost > SPARE_TIME * left)
        ):
            break
        truncation, noise, drift = shares
        if drift < max(truncation, noise) or found.verdict == Verdict.DEGENERATE:
            if truncation > noise and (reach == 2 or truncation > SHRINK * noise):
                step, reach = (step, 3) if reach == 2 else (step / SHRINK, reach)
            elif tolerance > TIGHTEST and (trial.errors > TIGHTEST * abs(trial.values))[trials.aims].any():
                tolerance = max(tolerance / TIGHTEN, TIGHTEST)
            else:
                break
        model = None
    if len(point) == 1 and best.verdict in (Verdict.DEGENERATE, Verdict.OPTIMAL) and not best.active.any():
        rough = best.verdict == Verdict.DEGENERATE or best.sources[0, 0] > best.sources[1, 0]
        if rough and trials.design.objective and (best.uncertainty > _wanted(trials, point)).any():
            return _bracketed(trials, start, tolerance) or best
    if model and len(point) == 1 and trials.equal.any() and best.verdict == Verdict.OPTIMAL:
        row = 1 + trials.equal.argmax()
        slope, curvature = model.at(best.trial.point)[0][row], model.curvatures[row, 0]
        if 2 * abs(slope) < UNSAMPLED * abs(curvature):
            return replace(best, twin=best.trial.point - 2 * slope / curvature)
    return best


def _bracketed(trials: Trials, start: Trial, tolerance: float) -> Sharpened | None:
    """For one parameter at a kink or in a very flat valley: a minimum lies between two costs that are surely higher."""
    from scipy.optimize import minimize_scalar

    at, radius = float(start.point[0]), float(_wanted(trials, start.point)[0])
    moved = minimize_scalar(
        lambda move: np.nan_to_num(trials(start.point + move, tolerance).values[0], nan=np.inf),
        bounds=(max(-BESIDE, -at), min(BESIDE, 1 - at)),
        method="bounded",
        options={"xatol": radius / SHRINK**2},
    )
    trial = trials(start.point + moved.x, tolerance)
    while (radius := radius * SHRINK) < BESIDE:
        sides = [trials(trial.point + way * radius / SHRINK**2, tolerance) for way in (-1, 1)]
        if any(trials.violation(each) > 0 for each in (trial, *sides)):
            break
        if all(each.values[0] - each.errors[0] > trial.values[0] + trial.errors[0] for each in sides):
            reach = np.full(1, radius / SHRINK**2)
            slopes = np.max([abs(each.values - trial.values) + each.errors for each in sides], 0)[:, None] / reach
            return replace(_unknown(trials, trial, Verdict.OPTIMAL), uncertainty=reach, slopes=slopes)
    return None


def _wanted(trials: Trials, point: Array) -> Array:
    pairs = zip(trials.design.variables, point, strict=True)
    return trials.tolerance * np.array([max(abs(value_at(each, at)) / stretch(each, at), SMALL) for each, at in pairs])


def _unknown(trials: Trials, trial: Trial, verdict: Verdict) -> Sharpened:
    count, rows = len(trial.point), np.zeros(len(trials.equal) + 2 * len(trial.point))
    slopes = np.zeros((len(trial.values), count))
    return Sharpened(trial, verdict, np.ones(count), rows > 0, rows, rows, slopes, np.zeros(count), np.ones((3, count)))


class _Step:
    """One Newton step, with the cost and the requirements divided by their scales. Row 0 is the cost."""

    def __init__(self, trials: Trials, model: Model, trial: Trial) -> None:
        self.trials, self.trial, self.count = trials, trial, len(trial.point)
        self.all_slopes, drift = model.at(trial.point)
        self.all_errors, units = model.truncation + model.noise + drift, np.eye(self.count)

        def rows(array: Array, bounds: Array | None = None) -> Array:
            scaled = (array[trials.aims].T / trials.scales).T
            return np.concatenate([scaled, np.zeros((2 * self.count, *array.shape[1:])) if bounds is None else bounds])

        self.values, self.errors = rows(trial.values, np.r_[-trial.point, trial.point - 1]), rows(trial.errors)
        self.slopes = rows(self.all_slopes, np.r_[-units, units])
        self.slope_errors = np.stack([rows(each) for each in (model.truncation, model.noise, drift)])
        self.curvatures, self.curvature_errors = rows(model.curvatures), rows(model.curvature_errors)
        self.equal = np.r_[False, trials.equal, np.zeros(2 * self.count, dtype=bool)]

    def judged(self) -> Sharpened:
        active, weights = self._first_set()
        for _ in range(len(self.values) + 2):
            found = self._solve(active, weights)
            weights = np.r_[1.0, found.multipliers]
            doubt = self.errors + self.slope_errors.sum(0) @ abs(found.move) + abs(self.slopes) @ found.sources.sum(0)
            beyond = (self.values + self.slopes @ found.move - doubt) / np.linalg.norm(self.slopes, axis=1).clip(1e-300)
            beyond[active | (np.arange(len(active)) == 0)] = 0
            pulling = np.where(active & ~self.equal, weights + np.r_[0, found.multiplier_errors], 0)
            if not self.trials.design.objective or found.verdict == Verdict.DEGENERATE:
                break
            if pulling.min() < 0:
                active[pulling.argmin()], weights[pulling.argmin()] = False, 0
            elif beyond.max() > 0:
                active[beyond.argmax()] = True
            else:
                break
        unmet = beyond.max() > 0 and found.verdict == Verdict.OPTIMAL
        return replace(found, verdict=Verdict.UNMET) if unmet else found

    def _first_set(self) -> tuple[Array, Array]:
        """The rows nearby that the cost presses against, by least squares with multipliers of the right sign."""
        from scipy.optimize import nnls

        weights, sizes = np.zeros(len(self.values)), np.linalg.norm(self.slopes, axis=1)
        near = np.flatnonzero((self.equal | (self.values > -BESIDE * sizes))[1:]) + 1
        if self.trials.design.objective and len(near):
            both = np.r_[near, np.flatnonzero(self.equal)]
            signs = np.where(np.arange(len(both)) < len(near), 1.0, -1.0)
            np.add.at(weights, both, signs * nnls(self.slopes[both].T * signs, -self.slopes[0])[0])
        active = self.equal | (weights * sizes > np.linalg.norm(self.slope_errors.sum(0)[0]))
        weights[0] = 1
        return active, weights

    def _solve(self, active: Array, weights: Array) -> Sharpened:
        count, jacobian, corner = self.count, self.slopes[active], np.zeros((active.sum(),) * 2)
        hessian, spread = (
            np.tensordot(weights, self.curvatures, 1),
            np.tensordot(abs(weights), self.curvature_errors, 1),
        )
        matrix, doubts = np.block([[hessian, jacobian.T], [jacobian, corner]]), self.slope_errors.sum(0)[active]
        inverse = np.linalg.pinv(matrix, rcond=1e-14)
        solution = -inverse @ np.r_[self.slopes[0], self.values[active]]
        move, multipliers, errors = solution[:count], np.zeros(len(active)), np.zeros(len(active))
        multipliers[active], multipliers[0] = solution[count:], 1
        gradients, values = abs(multipliers) @ self.slope_errors, doubts @ abs(move)
        gradients[2] += spread @ abs(move)
        sources = np.c_[gradients, [0 * values, self.errors[active], values]] @ abs(inverse).T / REGULAR
        errors[active] = sources.sum(0)[count:] + abs(multipliers - weights)[active] * abs(move).max()

        blur = abs(inverse) @ np.block([[spread, doubts.T], [doubts, corner]])
        determined = np.allclose((inverse @ matrix)[:count, :count], np.eye(count), atol=1e-6)
        verdict = Verdict.OPTIMAL
        if not determined or abs(np.linalg.eigvals(blur)).max() > REGULAR:
            verdict = Verdict.DEGENERATE
            sources[:, :count] = np.linalg.norm(gradients + self.slope_errors[:, active].sum(1), axis=1)[:, None]
        elif (np.linalg.eigvalsh(matrix) > 0).sum() < count:  # the Hessian is not positive where a move is free
            verdict = Verdict.SADDLE
        elif len(jacobian) > np.linalg.matrix_rank(jacobian):
            allowed = self.errors[active] + values + abs(jacobian) @ (sources.sum(0)[:count] + abs(move))
            verdict = verdict if (abs(self.values[active] + jacobian @ move) <= allowed).all() else Verdict.UNMET
        uncertainty, slopes = abs(move) / REGULAR + sources.sum(0)[:count], abs(self.all_slopes) + self.all_errors
        return Sharpened(
            self.trial,
            verdict,
            uncertainty,
            active[1:].copy(),
            multipliers[1:],
            errors[1:],
            slopes,
            move,
            sources[:, :count],
        )
