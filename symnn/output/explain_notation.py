"""Spells a formula: as text, or in the signs that LaTeX and MathML share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import sympy as sp
from sympy import Basic, Expr, S

from symnn.output.explain_layout import Words, decimal, is_negative, ordered_factors, ordered_terms

TESTING, SUM, PRODUCT, POWER, ATOM = range(5)  # how tightly a piece of text binds
RENAMED = {"Abs": "abs", "Max": "max", "Min": "min", "Mod": "mod", "ceiling": "ceil"}


class Notation(ABC):
    """Spells an expression. A subclass says how each construct is written, given its parts."""

    def __init__(self) -> None:
        # A large part that recurs, as a determinant does, is spelled once.
        self._spelled = lru_cache(maxsize=4096, typed=True)(self._spelled)  # type: ignore[method-assign]

    def __call__(self, expr: Basic, binding: int = TESTING) -> str:
        text, own = self._spelled(expr)
        return text if own >= binding else self.brackets(text)

    def _spelled(self, expr: Basic) -> tuple[str, int]:
        if expr.is_Add and len(expr.args) > 2 and len(sizes := {term.as_coeff_Mul()[0] for term in expr.args}) == 1:
            size = sizes.pop()
            expr = expr if abs(size) == 1 else sp.Mul(size, sp.Add(*(t / size for t in expr.args)), evaluate=False)
        if expr.is_Add:
            first, *rest = (self._signed(term) for term in ordered_terms(expr))
            signs = (self.operator("-" if negative else "+") + text for negative, text, _ in rest)
            return "".join([self.minus * first[0] + first[1], *signs]), SUM
        if expr.is_Mul or expr.is_Pow or (expr.is_Number and expr.is_finite):
            negative, text, binding = self._signed(expr)
            return (self.minus + text, SUM) if negative else (text, binding)
        if isinstance(expr, sp.Rel):
            return self(expr.lhs, SUM) + self.operator(expr.rel_op.replace("==", "=")) + self(expr.rhs, SUM), TESTING
        if isinstance(expr, (sp.And, sp.Or)):
            parts = (
                self(part, ATOM if isinstance(part, (sp.And, sp.Or)) else TESTING) for part in sp.ordered(expr.args)
            )
            return self.words(" and " if isinstance(expr, sp.And) else " or ").join(parts), TESTING
        if isinstance(expr, sp.Not):
            return self.words("not ") + self(expr.args[0], ATOM), TESTING
        if isinstance(expr, sp.Piecewise):
            return self.branches([pair.args for pair in expr.args]), ATOM
        if isinstance(expr, Words):
            return self.words(expr.name), ATOM
        if expr is S.Exp1:
            return self.call("exp", [S.One])
        if not expr.args:
            return self.name(str(expr)), ATOM
        if isinstance(expr, sp.Derivative):
            return self.call("diff", [expr.expr, *expr.variables])
        if isinstance(expr, sp.Integral):
            return self.call("integral_over", [expr.function, *expr.limits[0]])
        name = "" if isinstance(expr, sp.Tuple) else expr.func.__name__
        return self.call(RENAMED.get(name, name), expr.args)

    def _signed(self, expr: Expr) -> tuple[bool, str, int]:
        """Whether it is negative, and the text and the binding of its size."""
        number, pairs = ordered_factors(expr)
        size, digits = abs(number), decimal(abs(number))
        above = [] if size == 1 or (not digits and size.p == 1) else [self.number(digits or str(size.p))]
        below = [] if digits else [self.number(str(size.q))]
        for base, exponent in pairs:
            under = is_negative(exponent) and exponent.is_Number
            (below if under else above).append(self._power(base, -exponent if under else exponent))
        above = above or [self.number("1")]
        if below:
            return bool(number < 0), self.fraction(above, below), PRODUCT
        return bool(number < 0), *(
            above[0] if len(above) == 1 and above[0][1] > SUM else (self.product(above), PRODUCT)
        )

    def _power(self, base: Expr, exponent: Expr) -> tuple[str, int]:
        if exponent == 1:
            return self._spelled(base)
        return self.call("sqrt", [base]) if exponent == S.Half else (self.power(base, exponent), POWER)

    def product(self, factors: Sequence[tuple[str, int]]) -> str:
        return self.times.join(text if binding >= PRODUCT else self.brackets(text) for text, binding in factors)

    minus: str
    times: str

    @abstractmethod
    def name(self, name: str) -> str: ...

    @abstractmethod
    def number(self, digits: str) -> tuple[str, int]: ...

    @abstractmethod
    def words(self, text: str) -> str: ...

    @abstractmethod
    def operator(self, sign: str) -> str: ...

    @abstractmethod
    def brackets(self, text: str) -> str: ...

    @abstractmethod
    def fraction(self, above: Sequence[tuple[str, int]], below: Sequence[tuple[str, int]]) -> str: ...

    @abstractmethod
    def power(self, base: Expr, exponent: Expr) -> str: ...

    @abstractmethod
    def branches(self, pairs: Sequence[tuple[Expr, Basic]]) -> str: ...

    @abstractmethod
    def call(self, name: str, arguments: Sequence[Basic]) -> tuple[str, int]: ...


class Text(Notation):
    """As a file would have it."""

    minus, times = "-", "*"

    def name(self, name: str) -> str:
        return name

    def words(self, text: str) -> str:
        return text

    def number(self, digits: str) -> tuple[str, int]:
        return digits, ATOM

    def operator(self, sign: str) -> str:
        return f" {sign} "

    def brackets(self, text: str) -> str:
        return f"({text})"

    def fraction(self, above: Sequence[tuple[str, int]], below: Sequence[tuple[str, int]]) -> str:
        alone, inner = len(below) == 1 and below[0][1] > PRODUCT, self.product(below) if below[1:] else below[0][0]
        return f"{self.product(above)}/{below[0][0] if alone else self.brackets(inner)}"

    def power(self, base: Expr, exponent: Expr) -> str:
        return f"{self(base, ATOM)}^{self(exponent, ATOM)}"

    def branches(self, pairs: Sequence[tuple[Expr, Basic]]) -> str:
        *chosen, (otherwise, _) = ((self(value, PRODUCT if value.is_Add else SUM), test) for value, test in pairs)
        return f"({''.join(f'{value} if {self(test)} else ' for value, test in chosen)}{otherwise})"

    def call(self, name: str, arguments: Sequence[Basic]) -> tuple[str, int]:
        if name == "partial":
            return "/".join(f"d{self(each, ATOM)}" for each in arguments), PRODUCT
        texts = [self(each) for each in arguments]
        if name in ("integral", "value"):  # `integral(f on hole)`, and `(f at x = 1)`
            return f"{'integral' * (name == 'integral')}({' '.join(texts)})", ATOM
        return f"{'integral' if name == 'integral_over' else name}({', '.join(texts)})", ATOM


class Typeset(Notation):
    """What LaTeX and MathML share: mathematical signs in place of the names of operators."""

    @abstractmethod
    def sign(self, character: str) -> str: ...

    @abstractmethod
    def scripts(self, base: str, below: str = "", above: str = "") -> str: ...

    @abstractmethod
    def over(self, above: str, below: str) -> str: ...

    @abstractmethod
    def root(self, text: str) -> str: ...

    @abstractmethod
    def bars(self, text: str) -> str: ...

    def number(self, digits: str) -> tuple[str, int]:
        mantissa, _, exponent = digits.partition("e")
        if not exponent:
            return self.name(digits), ATOM
        scale = self.scripts(self.name("10"), above=self.name(exponent))
        return (self.name(mantissa) + self.sign("×")) * (mantissa != "1") + scale, POWER

    def fraction(self, above: Sequence[tuple[str, int]], below: Sequence[tuple[str, int]]) -> str:
        return self.over(*(side[0][0] if len(side) == 1 else self.product(side) for side in (above, below)))

    def product(self, factors: Sequence[tuple[str, int]]) -> str:
        """An integral or a derivative would seem to take in the factors after it."""
        *first, last = factors
        return super().product([*((text, SUM if binding == PRODUCT else binding) for text, binding in first), last])

    def power(self, base: Expr, exponent: Expr) -> str:
        fraction = exponent.is_Rational and not decimal(exponent)
        above = self.name(str(exponent.p)) + self.sign("/") + self.name(str(exponent.q)) if fraction else self(exponent)
        return self.scripts(self(base, ATOM), above=above)

    def call(self, name: str, arguments: Sequence[Basic]) -> tuple[str, int]:
        first, *rest = arguments
        d, times = self.sign("∂"), self.times
        match name, len(arguments):
            case "sqrt", 1:
                return self.root(self(first)), POWER
            case "exp", 1 if first == 1:
                return self.name("e"), ATOM
            case "exp", 1 if (
                all(decimal(each) for each in first.atoms(sp.Rational)) and not sp.denom(first).free_symbols
            ):
                return self.scripts(self.name("e"), above=self(first)), POWER
            case "abs" | "norm", 1:
                return self.bars(self(first)), ATOM
            case "grad", 1:
                return self.sign("∇") + self(first, POWER), POWER
            case "laplace", 1:
                return self.scripts(self.sign("∇"), above=self.name("2")) + self(first, POWER), POWER
            case "dot", 2:
                return self.sign("·").join(self(each, POWER) for each in arguments), PRODUCT
            case "dn", 1:
                return self.scripts(d, self.name("n")) + self(first, POWER), POWER
            case "partial", 2:
                return self.over(*(d + self(each, ATOM) for each in arguments)), POWER
            case "diff", _:
                return "".join(self.over(d, d + self(each)) for each in rest) + self(first, ATOM), PRODUCT
            case "integral_over", 4:
                sign = self.scripts(self.sign("∫"), self(rest[1]), self(rest[2]))
                return sign + self(first, PRODUCT) + times + self.name("d") + self(rest[0]), PRODUCT
            case "integral" | "value", _ if all(isinstance(each, Words) for each in rest):
                texts = [each.name for each in rest]
                place = "".join(self.words(text[3:]) for text in texts if text[:3] in ("on ", "at "))
                if name == "value":
                    return self.scripts(self.brackets(self(first)), place), POWER
                measure = (word for text in texts if text[:3] not in ("on ", "at ") for word in text.split())
                ending = "".join(times + self.name("d") + self.name(word[1:]) for word in measure)
                return self.scripts(self.sign("∫"), place) + self(first, PRODUCT) + ending, PRODUCT
            case "besselj" | "bessely", 2:
                return self.scripts(self.name(name[-1].upper()), self(first)) + self.brackets(self(rest[0])), ATOM
        head = self.name("Gamma" if name == "gamma" else name) if name else ""
        return head + self.brackets(self.sign(",").join(map(self, arguments))), ATOM
