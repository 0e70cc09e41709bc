"""Which problems with data are fitted by the joint driver."""

from __future__ import annotations

from symnn.program import Program
from symnn.runtime.hp.rewrites import open_fields
from symnn.runtime.train import is_neural


def is_joint(program: Program) -> bool:
    """A family is among them: nothing smooths the data's pull along its parameter, so it must be solved without."""
    if any(unknown.law for unknown in program.unknowns) or any(column.by for column in program.data):
        return True
    numbers = any(not unknown.axes for unknown in program.unknowns)
    return bool(program.axes("parameter")) and numbers and not (is_neural(program) or open_fields(program))
