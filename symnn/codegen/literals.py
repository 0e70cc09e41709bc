"""Numbers as Python source, spelled the way that people write them."""

from __future__ import annotations

import math

import sympy as sp
from sympy import Basic

from symnn.codegen.layout import ATOM, PRODUCT, SUM, Code
from symnn.model.core.tape import Given, mark

NAMED = {sp.true: "True", sp.false: "False", sp.pi: "math.pi", sp.E: "math.e"}


def is_fraction(value: sp.Rational) -> bool:
    """Whether it reads better as p/q than as a decimal."""
    return 1 < value.q < 10**9 and abs(value.p) < 10**9 and len(repr(value.p / value.q)) > 12


def atom(node: Basic) -> Code:
    if isinstance(node, Given):
        return Code(mark(node.traced.place), SUM)
    if node in NAMED:
        return Code(NAMED[node])
    if node.is_Integer and abs(node.p) < 10**6:
        return Code(str(node.p), ATOM if node.p >= 0 else PRODUCT)
    if node.is_Rational and is_fraction(node):
        return Code(f"{node.p}/{node.q}", PRODUCT)
    return number(float(node) if node.is_extended_real else math.nan)


def number(value: float) -> Code:
    short = f"{value:g}"
    text = short if float(short) == value and "e" in short else repr(value)
    text = text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    text = text.replace("inf", "math.inf").replace("nan", "math.nan")
    return Code(text, PRODUCT if value < 0 else ATOM)
