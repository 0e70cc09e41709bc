"""Calls a term's kernel before there is a solution, to learn where its data and coefficients are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symnn.program import Term
from symnn.runtime.quadrature import Array, Domain

FADING = (torch.exp, torch.cosh, torch.tanh, torch.erf, torch.erfc)  # flat to round-off, away from a small argument


def call(domain: Domain, term: Term, shares: Mapping[int, Array]) -> tuple[Any, tuple[Any, ...]]:
    """The kernel at these shares of the way along some axes, with fixed numbers for its other inputs.

    Broadcasting leaves out of the results the axes that they do not depend on.
    """
    fixed, single = dict(term.where.fixed), np.ones([1] * next(iter(shares.values())).ndim)
    places = [
        fixed[axis] * single if axis in fixed else lo + size * shares.get(axis, 0.6 * single)
        for axis, (lo, size) in enumerate(zip(domain.lo, domain.size, strict=True))
    ]
    probes = [(0.7 + 0.1 * index**0.5) * single for index in range(len(term.kernel.probes))]
    return term.kernel.call(*map(torch.from_numpy, places + probes))


def grid(axes: Sequence[int], count: int, dim: int) -> dict[int, Array]:
    """The middles of `count` equal parts of each axis."""
    middles = (np.arange(count) + 0.5) / count
    return {axis: middles.reshape([-1 if other == axis else 1 for other in range(dim)]) for axis in axes}


def varying(values: Any) -> list[int]:
    return [axis for axis, count in enumerate(np.shape(values)) if count > 1]


class Arguments(torch.overrides.TorchFunctionMode):
    """Collects what a kernel passes to the `FADING` functions, if its inputs have three axes or more.

    That leaves out the inner workings of the Bessel functions, which have fewer.
    """

    def __init__(self) -> None:
        super().__init__()
        self.found: list[Tensor] = []

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in FADING and args[0].ndim > 2:
            self.found.append(args[0])
        return function(*args, **(kwargs or {}))
