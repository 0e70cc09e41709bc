"""Puts the first mesh around narrow features of the data, which saves the solves that would have found them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from symnn.program import Term
from symnn.runtime.enclosures import NARROW, Boxes, Search, bisected_towards
from symnn.runtime.hp.failure import require_memory
from symnn.runtime.hp.space.mesh import Mesh
from symnn.runtime.quadrature import Array, Domain, pin


def lines_around_features(domain: Domain, axis: int, lines: Array) -> Array:
    """Further grid lines along an axis, for the functions and switches that depend on it alone."""
    found = [np.zeros(0)]
    for term in _with_bounds(domain):
        assert term.kernel.bounds
        fixed = dict(term.where.fixed)
        own = tuple(each for each in term.kernel.bounds.operations if set(each[2]) - set(fixed) == {axis})
        if own:
            lo, hi = (np.tile(end, (len(lines) - 1, 1)) for end in (domain.lo, domain.hi))
            lo[:, axis], hi[:, axis] = lines[:-1], lines[1:]
            lo[:, list(fixed)] = hi[:, list(fixed)] = list(fixed.values())
            smooth, switches = Search(replace(term.kernel.bounds, operations=own), locate=True).features(lo, hi)
            found += [np.fromiter(_grouped(smooth, axis), float), (switches.lo + switches.hi)[:, axis] / 2]
    return np.concatenate(found)


def _grouped(boxes: Boxes, axis: int) -> Iterator[float]:
    """The ends of runs of boxes, each as long as it can be while none of its boxes is narrow in it."""
    start = end = shortest = -np.inf
    for lo, hi in sorted(zip(boxes.lo[:, axis], boxes.hi[:, axis], strict=True)):
        if NARROW * (hi - start) > min(shortest, hi - lo):
            yield from (end, lo) if lo - end > shortest > 0 else (lo,)
            start, shortest = lo, hi - lo
        end, shortest = hi, min(shortest, hi - lo)
    if len(boxes):
        yield end


def resolving_coefficients(mesh: Mesh) -> Mesh:
    """Halves tiles until no coefficient has a narrow feature. A mode that lives in one leaves no residual to find."""
    domain, first = mesh.domain, True
    while True:
        found = []
        for term in _with_bounds(domain):
            assert term.kernel.bounds
            tiles, lo, hi = pin(domain, term.where.fixed, mesh.lo, mesh.hi)
            smooth, switches = Search(term.kernel.bounds).features(lo, hi)
            found += [replace(boxes, owner=tiles[boxes.owner]) for boxes in (smooth, switches)[: 1 + first]]
        lo, hi, _ = bisected_towards(mesh.lo, mesh.hi, Boxes.joined(found)) if found else (mesh.lo, mesh.hi, None)
        if len(lo) == len(mesh.lo):
            return mesh
        require_memory(len(lo) ** 2, torch.device("cpu"))
        mesh, first = Mesh(domain, lo, hi), False


def _with_bounds(domain: Domain) -> list[Term]:
    return [term for term in domain.program.terms if term.kernel.bounds and term.kind in ("equation", "condition")]
