"""Finds a resonance inside a family's range that the stated sources hardly excite.

There the solution has a pole along the parameter, too faint to show at the training points. The response to a
generic source has the same pole at full strength, and so is rough along the parameter in the cells that hold it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.enclosures import NARROW, Boxes
from symnn.runtime.hp.adapt.unsampled import Unsampled
from symnn.runtime.hp.assembly.local_rows import LocalValues
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.failure import Failure
from symnn.status import Status

POLE_TAIL = 0.01  # of a cell's response, in its higher degrees along a parameter
STEEP = 2.0  # a factor within a cell, on a response that is already an order above the usual one
SHARPEST = 1e4  # times the usual response: past it, the truncation in space moves the peak by its width


def resonances(fit: Fit) -> Unsampled | None:
    """Cells that may hold one count as wholly wrong, with a box around the response's peak."""
    space, cells, found = fit.space, fit.space.mesh.cells, []
    if not space.program.axes("parameter") or space.program.data:
        return None
    response = fit.system.mass.orthonormal(_response(fit) / (space.owners @ fit.scales))
    places = torch.linspace(-1, 1, round(NARROW**-2), dtype=response.dtype, device=space.device)
    for axis in space.program.axes("parameter"):
        heights = places.new_zeros(len(cells), len(places))
        for own, columns in zip(space.bases, space.columns, strict=True):
            series = own.unpack(response[:, columns]).movedim(1 + axis, -1)
            heights += (series @ space.line(places).T[: series.shape[-1]]).square().flatten(1, -2).sum(1)
        high = response.square() @ space.tensor(space.modes[:, axis] > 2 * space.degree / 3).double()
        # A mode that takes most of the degree leaves little for the parameter, and then shows only by its size.
        usual = _usual(fit, heights.amin(1))
        steep = heights.amax(1) > (STEEP**2 * heights.amin(1)).clamp(min=usual / POLE_TAIL)
        if len(rough := (steep | (high > POLE_TAIL**2 * heights.mean(1))).nonzero()[:, 0]):
            owner, peak = rough.cpu().numpy(), places[heights[rough].argmax(1)].cpu().numpy()
            lo, hi, half = cells.lo[owner], cells.hi[owner], space.mesh.half[owner, axis]
            lo[:, axis] += half * (1 + peak) * (1 - NARROW**2)
            hi[:, axis] = lo[:, axis] + 2 * half * NARROW**2
            if heights[rough].max() > SHARPEST**2 * usual:
                raise _too_sharp(space.program.coordinates[axis].name, lo[int(heights[rough].amax(1).argmax()), axis])
            found.append(Boxes(lo, hi, owner, np.ones(len(owner))))
    if not found:
        return None
    boxes = Boxes.joined(found)
    return Unsampled(np.bincount(boxes.owner, minlength=len(cells)).clip(max=1.0), boxes)


def _too_sharp(name: str, value: float) -> Failure:
    return Failure(
        Status.STALLED,
        f"The family has a resonance near {name} = {value:.5g}, too sharp to follow. End the range of {name} short of "
        "it, or add damping.",
    )


def _usual(fit: Fit, values: Tensor) -> float:
    """The geometric mean of the cells' values, by volume."""
    return float((fit.system.mass.volume @ values.clamp(min=float(values.max()) * np.finfo(float).eps).log()).exp())


def _response(fit: Fit) -> Tensor:
    """To a source in each equation that has no symmetry, and is the same for each member of the family."""
    space, domain, at = fit.space, fit.space.domain, fit.system.unweighted.evaluate(fit.weights)
    axes, random = [*space.program.axes("space"), *space.program.axes("time")], np.random.default_rng(0)
    waves = {id(term): space.tensor(random.uniform(1, 3, len(axes)) / domain.size[axes]) for term, _ in at.parts}
    targets = fit.weights.new_zeros(1, fit.system.height)
    for (term, part), factors in zip(at.parts, fit.system.weighting.parts, strict=True):
        if term and term.kind == "equation" and isinstance(part, LocalValues):
            source = ((part.rows.quadrature.place.points - space.tensor(domain.lo))[..., axes] @ waves[id(term)]).cos()
            targets[0, part.rows.rows] = replace(part, values=source).weighted(factors)
    return fit.factor.solve(fit.jacobian.adjoint(targets))[0]
