"""Finds pulses and spots in the data that are so narrow that they could fall between the training points."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from symnn.program import Term
from symnn.runtime.hp.adapt.sampling import Calls, call, grid, varying
from symnn.runtime.quadrature import Array, Domain

Fence = tuple[float, float]  # shares of the way along an axis
SAMPLES = {1: 2**15, 2: 2**9, 3: 2**6, 4: 2**4}  # along each axis that a term's data depend on
FIRST_BOXES = {1: 64, 2: 16, 3: 6, 4: 3}  # along each axis, in the search for where an argument is small
FADED = 40.0  # an argument past which a fading function is flat to round-off
CORE = 2.0  # one within which it has most of its change
ZOOMS = 19
NARROW = 0.1  # of the axis
MOST_FEATURES = 64


def narrow_features(domain: Domain) -> list[list[Fence]]:
    """For each axis, the stretches that hold a narrow feature."""
    dim = len(domain.lo)
    fences: list[list[Fence]] = [[] for _ in range(dim)]
    for term in domain.program.terms:
        if term.kind not in ("equation", "condition"):
            continue
        with Calls() as calls:
            axes = varying(call(domain, term, grid(range(dim), 2, dim + 2))[0])
        if not axes:
            continue
        values = call(domain, term, grid(axes, SAMPLES[len(axes)], dim))[0].nan_to_num(0, 0, 0).numpy()
        for axis in axes:
            known = (np.array(domain.program.coordinates[axis].breaks) - domain.lo[axis]) / domain.size[axis]
            fences[axis] += [(a, b) for a, b in _rough(values, axis) if not ((a <= known) & (known <= b)).any()]
        for index, argument in enumerate(calls.fading()):
            outer = list(_unfaded(domain, term, index, varying(argument), FADED))
            for axis, (start, end) in outer:
                if not any(a < end and start < b and b - a < 2 * (end - start) for a, b in fences[axis]):
                    fences[axis].append((start, end))
            # Such a fence is tens of widths across, so the pulse's core needs its own, or the points could miss it.
            for axis, core in _unfaded(domain, term, index, varying(argument), CORE) if outer else ():
                fences[axis].append(core)
    return fences


def _rough(values: Array, axis: int) -> list[Fence]:
    """Short inner stretches of an axis on which a high difference stands far above its usual size."""
    count = values.shape[axis]
    along = np.moveaxis(values, axis, 0).reshape(count, -1)
    found: list[tuple[int, int]] = []
    for stride in (1, 4, 16, 64, 256):  # a feature many samples wide shows only to a coarser difference
        if count // stride < 64:
            break
        rough = np.abs(np.diff(along[::stride], 6, axis=0)).max(1)
        sharp = rough > max(1e4 * np.median(rough), 1e-12 * np.abs(along).max(), 1e-7 * rough.max())
        if not sharp.any():
            continue
        widened = np.convolve(np.pad(sharp, 4), np.ones(5), "same") > 0
        edges = np.flatnonzero(np.diff(widened, prepend=False, append=False))
        runs = [(max(a - 1, 0) * stride, min((b - 1) * stride, count)) for a, b in edges.reshape(-1, 2).tolist()]
        found += [(a, b) for a, b in runs if b - a < NARROW * count and not any(a < d and c < b for c, d in found)]
    return [(a / count, b / count) for a, b in found if a > 0 and b < count and len(found) <= MOST_FEATURES]


def _unfaded(domain: Domain, term: Term, index: int, axes: list[int], level: float) -> Iterator[tuple[int, Fence]]:
    """Where a fading function's argument is within `level` of zero. It is smooth however narrow the pulse is."""
    if not axes:
        return
    count, lattice = len(axes), np.indices((5,) * len(axes)).reshape(len(axes), -1) / 4
    width, held = 1 / FIRST_BOXES[count], []
    corners: Array = width * np.indices((FIRST_BOXES[count],) * count).reshape(count, -1)
    for _ in range(ZOOMS):
        points = corners[:, None, :, None] + width * lattice[:, None, None]
        with Calls() as calls:
            call(domain, term, dict(zip(axes, points, strict=True)))
        argument = calls.fading()[index][0].nan_to_num(1e300, 1e300, -1e300).numpy()
        least, spread = np.abs(argument).min(1), np.ptp(argument, axis=1)
        near, steep = least <= level + spread / 2, spread > 4 * level
        held += [(corners[:, near & ~steep], width)]
        # Many boxes lie along a ridge. Its start is enough for refinement to follow it.
        corners = corners[:, near & steep]
        if corners.shape[1] > MOST_FEATURES * 2**count:
            corners, held = corners[:, np.lexsort(corners)[:MOST_FEATURES]], []
        if not corners.size:
            break
        corners = (corners[..., None] + width * lattice[:, None, (lattice < 1).all(0)]).reshape(count, -1)
        width /= 4
    for row, axis in enumerate(axes if width < 1 / FIRST_BOXES[count] else ()):
        stretches = sorted({(start, start + width) for corners, width in held for start in corners[row].tolist()})
        yield from ((axis, (a, b)) for a, b in _merged(stretches)[:MOST_FEATURES] if b - a < NARROW)


def _merged(stretches: list[Fence]) -> list[Fence]:
    merged: list[Fence] = []
    for start, end in stretches:
        if merged and start <= merged[-1][1] + 0.01 * (end - start):
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
