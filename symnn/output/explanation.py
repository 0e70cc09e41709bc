"""What `symnn.explain` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from symnn.compiler import within_limits
from symnn.model.core.trees import room_for_sympy
from symnn.output.explain import explain
from symnn.output.explain_format import Section, as_latex, as_text

if TYPE_CHECKING:
    from symnn.compiler import Compiled


@dataclass(frozen=True, repr=False)
class Explanation:
    """A derivation. Each of its `sections` has a title, and sentences and formulas in sympy."""

    sections: list[Section]

    @classmethod
    def of(cls, compiled: Compiled) -> Explanation:
        with within_limits(compiled.model.settings.seconds, "explaining this"):
            return cls(explain(compiled))

    @room_for_sympy()
    def __repr__(self) -> str:
        return as_text(self.sections).rstrip()

    @room_for_sympy()
    def latex(self) -> str:
        """A fragment for a document that loads amsmath."""
        return as_latex(self.sections).rstrip()

    @room_for_sympy()
    def _repr_html_(self) -> str:
        from symnn.output.page import styled
        from symnn.output.typeset import as_html

        return styled(as_html(self.sections))
