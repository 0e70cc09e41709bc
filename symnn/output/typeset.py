"""The derivation as HTML with MathML, which browsers typeset themselves."""

from __future__ import annotations

from typing import Any


def derivation(compiled: Any) -> str:
    return ""
