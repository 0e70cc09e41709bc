"""Ways in which a solve can end without an answer, each with its advice."""

from __future__ import annotations

import psutil
import torch

from symnn import limits, memory
from symnn.status import Status

UNCHECKED_BYTES = 2**25  # below this, asking the system would cost a share of the step
USABLE = 0.7  # of the free memory, since a step's temporaries are not counted


class Failure(Exception):
    def __init__(self, status: Status, cause: str) -> None:
        super().__init__(cause)
        self.status, self.cause, self.message = status, cause, status.explained(cause)

    @classmethod
    def not_finite(cls, line: int) -> Failure:
        place = f"line {line}" if line else "an equation"
        return cls(
            Status.NOT_FINITE,
            f"{place} is not a finite real number everywhere. Look for a root or logarithm of a negative number, "
            "or a division by zero; if that depends on the unknown, give a `guess`.",
        )

    @classmethod
    def halted(cls, status: Status) -> Failure:
        limits.stop_checking()
        return cls(status, "Stopped on request." if status == Status.INTERRUPTED else "The time allowed ran out.")


def require_memory(numbers: int, device: torch.device) -> None:
    """Fails before an allocation of this many numbers would exhaust the memory."""
    if (needed := 8 * numbers) < UNCHECKED_BYTES:
        return
    on_gpu = device.type == "cuda"
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else psutil.virtual_memory().available
    allowed = free if on_gpu else min(free, memory.allowed())
    if needed > USABLE * allowed:
        left = f"{allowed / 1e9:.2f} GB are free" + " within the limit of the container or `ulimit`" * (allowed < free)
        raise Failure(Status.OUT_OF_MEMORY, f"The next refinement needs {needed / 1e9:.2f} GB and {left}.")
