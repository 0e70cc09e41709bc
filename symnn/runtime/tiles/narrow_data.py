"""Finds pulses and spots in the data that are so narrow that they could fall between the training points."""

from __future__ import annotations

import numpy as np
import torch

from symnn.program import Term
from symnn.runtime.quadrature import Array, Domain

SAMPLES = {1: 2**15, 2: 2**9, 3: 2**6, 4: 2**4}  # along each axis that a term's data depend on
NARROW = 0.1  # of the axis
MOST_FEATURES = 64


def narrow_features(domain: Domain) -> list[list[float]]:
    """For each axis, grid lines that fence in each narrow feature."""
    lines: list[list[float]] = [[] for _ in domain.lo]
    for term in domain.program.terms:
        if term.kind not in ("equation", "condition"):
            continue
        pinned = dict(term.where.fixed)
        varying = [axis for axis, count in enumerate(_sample(domain, term, pinned, 2).shape) if count > 1]
        if not varying:
            continue
        pinned = {
            axis: domain.lo[axis] + 0.6 * domain.size[axis] for axis in range(len(lines)) if axis not in varying
        } | pinned
        values = _sample(domain, term, pinned, count := SAMPLES[min(len(varying), 4)])
        for axis in varying:
            known = np.array(domain.program.coordinates[axis].breaks)
            for first, last in _runs(values, axis):
                ends = domain.lo[axis] + domain.size[axis] * np.array([first, last]) / count
                if first > 0 and last < count and not ((ends[0] <= known) & (known <= ends[1])).any():
                    lines[axis] += ends.tolist()
    return lines


def _sample(domain: Domain, term: Term, pinned: dict[int, float], count: int) -> Array:
    """The kernel on a grid with fixed numbers for its probes. Broadcasting leaves out the axes that it ignores."""
    dim = len(domain.lo)
    middles = (torch.arange(count, dtype=torch.float64, device="cpu") + 0.5) / count
    grid = [
        (middles[:1] * 0 + pinned[axis] if axis in pinned else domain.lo[axis] + domain.size[axis] * middles).view(
            [-1 if other == axis else 1 for other in range(dim)]
        )
        for axis in range(dim)
    ]
    probes = [middles.new_full([1] * dim, 0.7 + 0.1 * index**0.5) for index in range(len(term.kernel.probes))]
    value = torch.as_tensor(term.kernel.call(*grid, *probes)[0], dtype=torch.float64, device="cpu")
    return value.reshape(value.shape or [1] * dim).nan_to_num(0, 0, 0).numpy()


def _runs(values: Array, axis: int) -> list[tuple[int, int]]:
    """Short stretches of an axis on which a high difference stands far above its usual size."""
    count = values.shape[axis]
    along = np.moveaxis(values, axis, 0).reshape(count, -1)
    found: list[tuple[int, int]] = []
    for stride in (1, 4, 16, 64, 256):  # a feature many samples wide shows only to a coarser difference
        if count // stride < 64:
            break
        rough = np.abs(np.diff(along[::stride], 6, axis=0)).max(1)
        sharp = rough > max(1e4 * np.median(rough), 1e-12 * np.abs(along).max(), 1e-7 * rough.max())
        edges = np.flatnonzero(
            np.diff(np.convolve(np.pad(sharp, 4), np.ones(5), "same") > 0, prepend=False, append=False)
        )
        runs = [(max(a - 1, 0) * stride, min((b - 1) * stride, count)) for a, b in edges.reshape(-1, 2).tolist()]
        found += [(a, b) for a, b in runs if b - a < NARROW * count and not any(a < d and c < b for c, d in found)]
    return found if len(found) <= MOST_FEATURES else []
