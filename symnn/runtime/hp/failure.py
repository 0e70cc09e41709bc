"""Ways in which a solve can end without an answer, each with its advice."""

from __future__ import annotations

import psutil
import torch

from symnn.status import Status

UNCHECKED_BYTES = 2**28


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
        return cls(status, "Stopped on request." if status == Status.INTERRUPTED else "The time allowed ran out.")


def require_memory(numbers: int, device: torch.device) -> None:
    """Fails before an allocation of this many numbers would exhaust the memory."""
    if (needed := 8 * numbers) < UNCHECKED_BYTES:
        return
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if needed > 0.7 * free:
        message = f"The next refinement needs {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB are free."
        raise Failure(Status.OUT_OF_MEMORY, message)
