"""A kernel's derivatives by its probes, on a trained network."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from symnn.program import Kernel, Program
from symnn.runtime.evaluate import evaluate
from symnn.runtime.integrals import spread
from symnn.runtime.result import Network


def value_and_slopes(
    program: Program, network: Network, kernel: Kernel, points: Tensor, normals: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The slopes are points by probes."""
    slopes: list[Tensor] = []

    def call(*arguments: Any) -> Any:
        value, by_probe = kernel.call(*arguments)
        slopes.extend(spread(slope, arguments[0]) for slope in by_probe)
        return value, by_probe

    values = evaluate(program, network, replace(kernel, call=call), points, normals=normals)
    return values, torch.stack(slopes, 1)
