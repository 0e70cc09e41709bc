"""Boolean formulas over surfaces. The number of a surface stands for "on its negative side"."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

Formula = Any
"""True, False, a surface's number, ("not", formula) or ("and" | "or" | "xor", *formulas)."""

_ARRAY_OPERATIONS = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def negate(formula: Formula) -> Formula:
    if isinstance(formula, bool):
        return not formula
    return formula[1] if isinstance(formula, tuple) and formula[0] == "not" else ("not", formula)


def combine(operation: str, parts: Iterable[Formula]) -> Formula:
    """The parts joined, flattened and rid of constants. It stops reading them once the result is decided."""
    neutral, inverted = operation == "and", False
    kept: list[Formula] = []
    for part in parts:
        if part is neutral:
            continue
        if isinstance(part, bool):
            if operation != "xor":
                return part
            inverted = not inverted
        elif isinstance(part, tuple) and part[0] == operation:
            kept.extend(part[1:])
        else:
            kept.append(part)
    joined = neutral if not kept else kept[0] if len(kept) == 1 else (operation, *kept)
    return negate(joined) if inverted else joined


def assume(formula: Formula, side: Callable[[int], bool | None]) -> Formula:
    """What is left once `side` has decided some surfaces. It answers None for the others."""
    if isinstance(formula, bool):
        return formula
    if isinstance(formula, int):
        known = side(formula)
        return formula if known is None else known
    if formula[0] == "not":
        return negate(assume(formula[1], side))
    return combine(formula[0], (assume(part, side) for part in formula[1:]))


def renamed(formula: Formula, sides: list[Formula]) -> Formula:
    """With a formula in place of each surface's number."""
    if isinstance(formula, int):
        return formula if isinstance(formula, bool) else sides[formula]
    parts = [renamed(part, sides) for part in formula[1:]]
    return negate(parts[0]) if formula[0] == "not" else combine(formula[0], parts)


def mentioned(formula: Formula) -> list[int]:
    if isinstance(formula, bool):
        return []
    if isinstance(formula, int):
        return [formula]
    return list(dict.fromkeys(number for part in formula[1:] for number in mentioned(part)))


def either_side(formula: Formula, number: int) -> tuple[Formula, Formula]:
    """The formula on the negative and on the positive side of one surface."""
    return assume(formula, {number: True}.get), assume(formula, {number: False}.get)


def satisfiable(formula: Formula) -> bool:
    if isinstance(formula, bool):
        return formula
    return any(map(satisfiable, either_side(formula, mentioned(formula)[0])))


def depends_on(formula: Formula, number: int) -> bool:
    return satisfiable(combine("xor", either_side(formula, number)))


def holds(formula: Formula, side: Callable[[int], Any]) -> Any:
    """The formula's value where `side` gives an array of truth values for each surface."""
    if isinstance(formula, bool):
        return formula
    if isinstance(formula, int):
        return side(formula)
    if formula[0] == "not":
        return np.logical_not(holds(formula[1], side))
    return reduce(_ARRAY_OPERATIONS[formula[0]], (holds(part, side) for part in formula[1:]))
