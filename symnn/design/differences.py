"""A quadratic model of a design's numbers around one point, with a bound on the error of each coefficient.

Along each parameter, a polynomial is put through evenly spaced solves. The same without its two outermost points gives
the truncation error, and the solves' own uncertainties give the rest. Differences serve for anything that can be
solved and reported, whether or not it has an adjoint.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from symnn.design.trials import Array, Trial, Trials


@dataclass(frozen=True)
class Model:
    """Each array is by number, then by parameter."""

    centre: Trial
    step: float
    reach: int  # points on each side
    slopes: Array
    truncation: Array  # of the slopes
    noise: Array  # of the slopes
    curvatures: Array
    curvature_errors: Array  # anywhere within a step of the centre

    def at(self, point: Array) -> tuple[Array, Array]:
        """The slopes at a point nearby, and the error that the move adds."""
        move = point - self.centre.point
        return self.slopes + self.curvatures @ move, self.curvature_errors @ abs(move)


def _weights(offsets: Array) -> Array:
    """Rows that turn values at these offsets into the first three derivatives at zero."""
    coefficients = np.linalg.inv(np.vander(offsets, increasing=True))
    return np.pad(coefficients, ((0, 1), (0, 0)))[1:4] * np.array([[1], [2], [6]])


def model_at(trials: Trials, centre: Trial, step: float, reach: int) -> Model | None:
    """None if a design that it needs cannot be solved. Beside a bound, the points lie on the inner side."""
    point, units, columns, ways = centre.point, np.eye(len(centre.point)), [], []
    for at, unit in zip(point, units, strict=True):
        inside = (k for k in sorted(range(-2 * reach, 2 * reach + 1), key=abs) if 0 <= at + k * step <= 1)
        offsets = np.array([*inside][: 2 * reach + 1], dtype=float)
        line = [trials(point + k * step * unit, centre.tolerance) for k in offsets]
        if any(each.why for each in line):
            return None
        values, errors = np.array([each.values - centre.values for each in line]), np.array([e.errors for e in line])
        fine, rough, powers = _weights(offsets), _weights(offsets[:-2]), step ** np.arange(1, 4)[:, None]
        found = fine @ values / powers
        # At a kink the gap between the two polynomials can vanish by chance, but not the highest difference with it.
        highest = abs(np.diff(values[offsets.argsort()], 2 * reach, axis=0)) / (2 * reach + 2)
        columns.append(
            (found, (abs((fine @ values) - rough @ values[:-2]) + highest) / powers, abs(fine) @ errors / powers)
        )
        ways.append(offsets[1:3])
    found, truncation, noise = (np.stack(each, -1) for each in zip(*columns, strict=True))
    curvatures = found[1][..., None] * units
    errors = (truncation[1] + noise[1] + step * abs(found[2]))[..., None] * units
    for i, j in combinations(range(len(point)), 2):
        estimates, doubt = [], 0 * centre.errors
        for a, b in zip(step * ways[i], step * ways[j], strict=True):
            corner, first, second = (
                trials(point + move, centre.tolerance)
                for move in (a * units[i] + b * units[j], a * units[i], b * units[j])
            )
            if corner.why:
                return None
            estimates.append((corner.values - first.values - second.values + centre.values) / (a * b))
            doubt = np.maximum(doubt, (corner.errors + first.errors + second.errors + centre.errors) / abs(a * b))
        curvatures[:, i, j] = curvatures[:, j, i] = (estimates[0] + estimates[1]) / 2
        errors[:, i, j] = errors[:, j, i] = 2 * abs(estimates[0] - estimates[1]) + doubt
    return Model(centre, step, reach, found[0], truncation[0], noise[0], curvatures, errors)
