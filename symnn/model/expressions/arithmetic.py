"""Arithmetic and elementary functions on values, refusing constants that are undefined or too large."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import mpmath
import sympy as sp
from sympy import Basic, Expr, S

from symnn.diagnostics import InputError, error
from symnn.model.core.numbers import DIGITS
from symnn.model.core.symbols import Symbols, is_modest
from symnn.model.core.tape import is_finite, is_whole
from symnn.model.core.trees import call, measure
from symnn.model.core.values import (
    Complex,
    Scalar,
    Value,
    entrywise,
    joined,
    kind,
    numeric,
    parts,
    partwise,
    real,
    scalar,
)

MOST_PARTS = 250_000
LARGEST_EXACT_POWER = 64
LONGEST_FRACTION = 2500  # bits
HIGHEST_BESSEL_ORDER = 100
SAME_NAME = "sin cos tan asin acos atan sinh cosh tanh sech asinh acosh atanh exp log sign floor erf erfc gamma"
REAL_FUNCTIONS = {name: getattr(sp, name) for name in SAME_NAME.split()}
REAL_FUNCTIONS |= {"ln": sp.log, "abs": sp.Abs, "ceil": sp.ceiling}
OF_TWO = {"atan2": sp.atan2, "mod": sp.Mod, "besselj": sp.besselj, "bessely": sp.bessely}
OF_MANY = {"min": sp.Min, "max": sp.Max}
COMPOSED = ("sqrt", "log10", "round", "re", "im", "conj")
FUNCTIONS = {*REAL_FUNCTIONS, *OF_TWO, *OF_MANY, *COMPOSED}


def too_many_parts() -> InputError:
    return error(None, f"written out, this has more than {MOST_PARTS:,} parts")


class Arithmetic:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self._sizes: dict[Basic, tuple[int, int]] = {}

    def admit(self, expr: Expr) -> Expr:
        """The expression, unless it is too large to work with."""
        if measure(expr, self._sizes)[0] > MOST_PARTS:
            raise too_many_parts()
        return expr

    def checked(self, expr: Expr) -> Expr:
        """The expression, if its constant factor is a float64; exactly zero if that is."""
        if is_modest(expr):
            return expr
        factor, rest = expr.as_coeff_Mul()
        if factor.is_Rational and max(abs(factor.p), factor.q).bit_length() > LONGEST_FRACTION:
            with mpmath.workdps(DIGITS):
                expr = sp.Rational(str(self._finite(factor))) * rest
        if not self.symbols.is_constant(expr):
            # The generated code works out each constant power, a divisor too, in float64.
            powers = [each for each in sp.Mul.make_args(rest) if each.is_Pow and each.exp.is_Rational]
            for power in filter(self.symbols.is_constant, powers):
                self._finite(power.base ** abs(power.exp))
            if not is_modest(factor):
                self._finite(factor)
            return self.admit(expr)
        return S.Zero if self._finite(expr) == 0 else self.admit(expr)

    def _finite(self, constant: Expr) -> mpmath.mpf:
        value = self.symbols.value(constant)
        if is_finite(value):
            return value
        if mpmath.isnan(value):
            raise error(None, "this has no real value", "an imaginary root is written `1i*sqrt(2)`")
        raise error(None, "this is infinite, or beyond the range of float64 (about 1e308)")

    def add(self, *terms: Value) -> Value:
        return partwise(lambda *exprs: self.checked(sp.Add(*exprs)), *terms)

    def negate(self, value: Value) -> Value:
        return partwise(lambda expr: -expr, value)

    def subtract(self, left: Value, right: Value) -> Value:
        return self.add(left, self.negate(right))

    def multiply(self, *factors: Value) -> Value:
        arrays = [factor for factor in map(numeric, factors) if isinstance(factor, tuple)]
        if len(arrays) > 1:
            raise error(None, f"`*` cannot multiply {kind(arrays[0])} by {kind(arrays[1])}", "write `dot(a, b)`")
        product = self.checked(sp.Mul(*(factor for factor in factors if isinstance(factor, Expr))))
        product = reduce(self._times, (factor for factor in factors if isinstance(factor, Complex)), product)
        return entrywise(lambda entry: self._times(product, entry), arrays[0]) if arrays else product

    def _times(self, left: Scalar, right: Scalar) -> Scalar:
        (a, b), (c, d) = parts(left), parts(right)
        return joined(self.checked(a * c - b * d), self.checked(a * d + b * c))

    def reciprocal(self, value: Value) -> Scalar:
        if scalar(value) == 0:
            raise error(None, "this divides by zero")
        if isinstance(value, Complex):
            return self.multiply(Complex(value.re, -value.im), 1 / (value.re**2 + value.im**2))
        return self.checked(1 / value)

    def power(self, base: Value, exponent: Value) -> Scalar:
        base, exponent = scalar(base), scalar(exponent)
        known = isinstance(exponent, Expr) and self.symbols.is_constant(exponent)
        if known and is_whole(size := self.symbols.value(exponent)) and abs(size) <= LARGEST_EXACT_POWER:
            if size < 0:
                base = self.reciprocal(base)
            if isinstance(base, Complex):
                return self._complex_power(base, abs(int(size)))
            return self.checked(base ** abs(int(size)))
        if isinstance(base, Complex) or isinstance(exponent, Complex):
            return self.function("exp", [self.multiply(exponent, self._complex_function("log", *parts(base)))])
        if known and base == 0:
            return self.reciprocal(base) if size < 0 else base
        if known and self.symbols.is_constant(base):
            self._finite(sp.Pow(base, exponent, evaluate=False))
        if exponent.is_Rational and (abs(exponent.p) > LARGEST_EXACT_POWER or exponent.q > 4):
            # sympy would work out such a power of any rational factor exactly, which can take for ever.
            exponent = self.symbols.literal(exponent)
        return self.checked(base**exponent)

    def _complex_power(self, base: Complex, count: int) -> Scalar:
        if count < 2:
            return base if count else S.One
        half = self._complex_power(base, count // 2)
        return self.multiply(half, half, *[base] * (count % 2))

    def function(self, name: str, arguments: Sequence[Value]) -> Value:
        """One of `FUNCTIONS`."""
        wanted = 2 if name in OF_TWO or name in OF_MANY else 1
        if len(arguments) < wanted or (len(arguments) > wanted and name not in OF_MANY):
            hint = f"the extreme over the domain is `{name}imum(...)`" if name in OF_MANY else ""
            count = "two or more arguments" if name in OF_MANY else ("one argument", "two arguments")[wanted - 1]
            raise error(None, f"`{name}` takes {count}, not {len(arguments)}", hint)
        if wanted == 2:
            return self._of_several(name, [real(argument) for argument in arguments])
        if name in ("re", "im", "conj"):
            return entrywise(lambda entry: self._complex_function(name, *parts(entry)), arguments[0])
        argument = scalar(arguments[0])
        if name == "sqrt":
            return self.power(argument, S.Half)
        if name == "log10":
            return self.multiply(self.function("log", arguments), 1 / call(sp.log, S(10)))
        if name == "round":
            return self._real(sp.floor, real(argument) + S.Half)
        if isinstance(argument, Complex):
            return self._complex_function(name, argument.re, argument.im)
        return self._real(REAL_FUNCTIONS[name], argument)

    def _real(self, function: type, *arguments: Expr) -> Expr:
        result = call(function, *arguments)
        if self.symbols.is_constant(result) and is_whole(value := self._finite(result)) and abs(value) < 1e15:
            return S(int(value))
        return self.admit(result)

    def _of_several(self, name: str, arguments: list[Expr]) -> Expr:
        constant = [self.symbols.is_constant(argument) for argument in arguments]
        if name in OF_MANY and all(constant):
            return (min if name == "min" else max)(arguments, key=self.symbols.value)
        if name in OF_MANY and len(set(arguments)) == 1:
            return arguments[0]
        if name == "mod" and arguments[1] == 0:
            raise error(None, "this divides by zero")
        modest_order = constant[0] and abs(self.symbols.value(arguments[0])) <= HIGHEST_BESSEL_ORDER
        if name.startswith("bessel") and not modest_order:
            message = f"the order of `{name}` must be a constant, at most {HIGHEST_BESSEL_ORDER}"
            raise error(None, message, f"the order comes first: `{name}(0, x)`")
        return self._real((OF_TWO | OF_MANY)[name], *arguments)

    def _complex_function(self, name: str, a: Expr, b: Expr) -> Scalar:
        """The function of a + ib."""
        of = self._real

        def ratio(above: str, below: str) -> Scalar:
            top = self._complex_function(above, a, b) if above else S.One
            return self.multiply(top, self.reciprocal(self._complex_function(below, a, b)))

        rules: dict[str, Callable[[], Scalar]] = {
            "re": lambda: a,
            "im": lambda: b,
            "conj": lambda: joined(a, -b),
            "abs": lambda: self.checked(sp.sqrt(a**2 + b**2)),
            "exp": lambda: self.multiply(of(sp.exp, a), joined(of(sp.cos, b), of(sp.sin, b))),
            "log": lambda: joined(of(sp.log, a**2 + b**2) / 2, of(sp.atan2, b, a)),
            "sin": lambda: joined(of(sp.sin, a) * of(sp.cosh, b), of(sp.cos, a) * of(sp.sinh, b)),
            "cos": lambda: joined(of(sp.cos, a) * of(sp.cosh, b), -of(sp.sin, a) * of(sp.sinh, b)),
            "sinh": lambda: joined(of(sp.sinh, a) * of(sp.cos, b), of(sp.cosh, a) * of(sp.sin, b)),
            "cosh": lambda: joined(of(sp.cosh, a) * of(sp.cos, b), of(sp.sinh, a) * of(sp.sin, b)),
            "tan": lambda: ratio("sin", "cos"),
            "tanh": lambda: ratio("sinh", "cosh"),
            "sech": lambda: ratio("", "cosh"),
        }
        if (rule := rules.get("log" if name == "ln" else name)) is None:
            raise error(None, f"`{name}` needs a real number, not a complex one", "use `re`, `im` or `abs`")
        return rule()
