"""A formula's own round-off, which near a removable 0/0 such as that of (1 - cos(x))/x^2 can exceed its value.

Each operation's result v_i is rounded, so the error of f is at most the sum over i of |f(v_i*(1 + eps)) - f|. Moving
the arguments would not show it, since cos(x) stays 1. See Higham, Accuracy and Stability of Numerical Algorithms, 3.3.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from symnn.program import Kernel
from symnn.runtime.reading.estimates import EPSILON

NUDGE = 2 * EPSILON  # library functions are right to a unit or two in the last place
MOST_APART = 32  # operations that are nudged one at a time; the series of a special function has hundreds
ENTRIES_AT_ONCE = 2**18


class _Nudged(TorchFunctionMode):
    """Counts the operations whose results have this `shape`, and multiplies each by the next of the `factors`."""

    def __init__(self, shape: torch.Size, factors: Sequence[Tensor | float]) -> None:
        super().__init__()
        self.shape, self.factors, self.count = shape, factors, 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not isinstance(result, Tensor) or result.shape != self.shape or not result.is_floating_point():
            return result
        self.count += 1
        return result * self.factors[self.count % len(self.factors)]


@torch.no_grad()
def round_off(kernel: Kernel, arguments: Sequence[Tensor], both_ways: bool = False) -> Tensor:
    """At each point. It is zero at a value that stays infinite, and infinite at one that only rounding made so.

    With `both_ways` only what rounding up and down both change counts, which leaves out the step of floor(2*x).
    """
    table = torch.stack(torch.broadcast_tensors(*arguments))[:, None]
    first = table[:, :, :1].unbind()
    with _Nudged(first[0].shape, [1.0]) as counter:
        kernel.call(*first)
    steps = NUDGE * torch.eye(min(counter.count + 1, MOST_APART), dtype=table.dtype, device=table.device)
    factors = 1 + torch.cat([steps.new_zeros(len(steps), 1), steps, -steps], 1)[:, :, None]
    rows, errors = factors.shape[1], []
    for part in table.split(ENTRIES_AT_ONCE // rows + 1, 2):
        columns = part.expand(-1, rows, -1).unbind()
        with _Nudged(columns[0].shape, factors.unbind()):
            values = kernel.call(*columns)[0]
        values = torch.as_tensor(values, device=table.device).expand_as(columns[0])
        changes = (values[1:] - values[0]).abs().nan_to_num(0, torch.inf)
        errors.append((torch.minimum if both_ways else torch.maximum)(*changes.tensor_split(2)).sum(0))
    return torch.cat(errors)
