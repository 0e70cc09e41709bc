"""A law in an expression. Its form is left to the runtime, which passes it to each kernel as a function."""

from __future__ import annotations

from functools import cache
from typing import Any

import mpmath
import sympy as sp
from sympy import Expr


class LawCall(sp.Function):
    """`LawCall(s, k)`: a derivative of the law `k` at `s`. With `units`, how that changes with the law itself."""

    order, units, is_real = 0, False, True

    def fdiff(self, argindex: int = 1) -> Expr:
        if argindex == 1:
            return law_call(self.order + 1, self.units)(*self.args)
        return sp.S.Zero if self.units else law_call(self.order, True)(*self.args)

    def stand_in(self, argument: Any, law: Any) -> Any:
        """A value with no special property, for the checks that try numbers."""
        return (1 if self.units else law) * (2 * (not self.order) + mpmath.sin(argument + self.order * mpmath.pi / 2))

    def code(self, argument: str, law: str) -> str:
        return f"{law}{'.units' * self.units}({argument}{f', {self.order}' * bool(self.order)})"

    def readable(self) -> Expr:
        argument, law = self.args
        return sp.Function("δ" * self.units + law.name + "'" * self.order)(argument)


@cache
def law_call(order: int = 0, units: bool = False) -> type[LawCall]:
    return type(f"law{'_units' * units}_{order}", (LawCall,), {"order": order, "units": units})
