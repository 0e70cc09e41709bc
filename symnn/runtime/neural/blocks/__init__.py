"""The summands of a named network, each with closed-form derivatives by its inputs and its weights."""

from __future__ import annotations

from torch import Tensor

from symnn.runtime.neural.blocks.bases import Hat, Legendre
from symnn.runtime.neural.blocks.block import Block, Orders, Pass
from symnn.runtime.neural.blocks.column import Column
from symnn.runtime.neural.blocks.deep import Deep
from symnn.runtime.neural.blocks.muntz import Muntz
from symnn.runtime.neural.blocks.products import Products
from symnn.runtime.neural.blocks.shallow import Shallow

__all__ = ["Block", "Column", "Deep", "Hat", "Legendre", "Muntz", "Orders", "Pass", "Products", "Shallow", "build"]

UNLAYERED: dict[str, type[Block]] = {
    "legendre": Legendre,
    "sparse": Legendre,
    "products": Products,
    "hat": Hat,
    "muntz": Muntz,
}


def build(kind: str, widths: tuple[int, ...], lo: Tensor, hi: Tensor) -> Block:
    """The block that a `network` statement names, for inputs between `lo` and `hi`."""
    if kind in UNLAYERED:
        return UNLAYERED[kind](kind, widths, lo, hi)
    return (Shallow if len(widths) == 1 else Deep)(kind, widths, lo, hi)
