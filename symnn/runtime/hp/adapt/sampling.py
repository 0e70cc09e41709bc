"""Calls a term's kernel before there is a solution, to learn where its data and coefficients are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symnn.program import Term
from symnn.runtime.quadrature import Array, Domain

STEPS = (torch.sign, torch.floor)
FADING = (torch.exp, torch.cosh, torch.tanh, torch.erf, torch.erfc)  # flat to round-off, away from a small argument


def call(
    domain: Domain, term: Term, shares: Mapping[int, Array], sizes: Array | float = 1.0
) -> tuple[Any, tuple[Any, ...]]:
    """The kernel at these shares of the way along some axes, with fixed numbers for its other inputs.

    Broadcasting leaves out of the results the axes that they do not depend on.
    """
    fixed, single = dict(term.where.fixed), np.ones([1] * next(iter(shares.values())).ndim)
    places = [
        fixed[axis] * single if axis in fixed else lo + size * shares.get(axis, 0.6 * single)
        for axis, (lo, size) in enumerate(zip(domain.lo, domain.size, strict=True))
    ]
    probes = [(0.7 + 0.1 * index**0.5) * single * sizes for index in range(len(term.kernel.probes))]
    return term.kernel.call(*map(torch.from_numpy, places + probes))


def grid(axes: Sequence[int], count: int, dim: int) -> dict[int, Array]:
    """The middles of `count` equal parts of each axis."""
    middles = (np.arange(count) + 0.5) / count
    return {axis: middles.reshape([-1 if other == axis else 1 for other in range(dim)]) for axis in axes}


def varying(values: Any) -> list[int]:
    return [axis for axis, count in enumerate(np.shape(values)) if count > 1]


class Calls(torch.overrides.TorchFunctionMode):
    """Collects the torch functions that a kernel calls, each with its first argument and its result."""

    def __init__(self) -> None:
        super().__init__()
        self.made: list[tuple[Callable[..., Any], Any, Any]] = []

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.made.append((function, args and args[0], result := function(*args, **(kwargs or {}))))
        return result

    def fading(self) -> list[Tensor]:
        """The arguments of `FADING` functions. Given three axes or more, those inside Bessel functions have fewer."""
        return [argument for function, argument, _ in self.made if function in FADING and argument.ndim > 2]


def switches_on_unknowns(domain: Domain, term: Term) -> bool:
    """Whether the kernel of a problem in one coordinate takes a branch that the solution decides."""
    with Calls() as calls:
        call(domain, term, {0: np.full((1, 1, 1), 0.6)}, np.ones((2, 1, 1)))
    tensors = [(function, result) for function, _, result in calls.made if isinstance(result, Tensor)]
    steps = [result for function, result in tensors if function in STEPS or not result.is_floating_point()]
    return any(result.shape == (2, 1, 1) for result in steps)
