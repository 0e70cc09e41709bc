"""The slopes of a system's rows by the numbers and laws that are held."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from symnn.runtime.held import Shared
from symnn.runtime.hp.assembly.coupling_rows import CouplingValues, Reading
from symnn.runtime.hp.assembly.interfaces import InterfaceValues
from symnn.runtime.hp.assembly.local_rows import LocalValues
from symnn.runtime.hp.assembly.system import Evaluation
from symnn.runtime.hp.assembly.weighted import WeightedSystem


def tangent(shared: Shared, part: LocalValues | CouplingValues | InterfaceValues) -> Tensor:
    """Entries of the shared vector by the part's unweighted rows."""
    if isinstance(part, InterfaceValues):
        return tangent(shared, part.behind) - tangent(shared, part.before)
    if isinstance(part, CouplingValues):
        return _of_reading(shared, part.rows.reading, part.weights)
    return _direct(shared, part.derivatives, part.values)


def weighted_tangents(shared: Shared, system: WeightedSystem, at: Evaluation) -> Tensor:
    """Entries of the shared vector by all the rows."""
    found = at.weights.new_zeros(len(shared.vector), system.height)
    for (_, part), factors in zip(at.parts, system.weighting.parts, strict=True):
        slopes, local = tangent(shared, part), part.behind if isinstance(part, InterfaceValues) else part
        for entry in slopes.flatten(1).any(1).nonzero()[:, 0].tolist():
            found[entry, part.rows.rows] = replace(local, values=slopes[entry]).weighted(factors)
    return found


def _direct(shared: Shared, slopes: tuple[Any, ...], like: Tensor) -> Tensor:
    found = like.new_zeros(len(shared.vector), *like.shape)
    for index, slope in getattr(slopes, "held", {}).items():
        found[shared.places[index]] = slope
    return found


def _of_reading(shared: Shared, reading: Reading, weights: Tensor) -> Tensor:
    """By the chain rule through its integrals."""
    values = [source if isinstance(source, Tensor) else source(weights, False)[0] for source in reading.inputs]
    slopes = reading.kernel.call(*reading.place.arguments(), *values)[1]
    found = _direct(shared, slopes, reading.place.points[:, 0])
    for source, slope in zip(reading.inputs, slopes, strict=True):
        for inner, rows, shares in getattr(source, "parts", ()):
            found += slope * torch.zeros_like(found).index_add_(1, rows, _of_reading(shared, inner, weights) * shares)
    return found
