"""Writes a problem with a known solution as `.pde` text, and measures a solution's error without symnn's help.

Problems are drafted on the unit box in X, Y, Z and T, and written in coordinates and unknowns of random sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp
from sympy.printing.str import StrPrinter

X, Y, Z, T = sp.symbols("X Y Z T", real=True)
PANELS = {1: (400, 24), 2: (20, 8), 3: (9, 0)}  # by dimension: even panels, and halvings towards 0, 1/2 and 1


class _Printer(StrPrinter):
    """Spells a drafted expression in the file's own coordinates and unknowns."""

    def __init__(self, call: str = "") -> None:
        super().__init__()
        self.call = call

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "exp(1)"

    def _print_AppliedUndef(self, unknown: sp.Expr) -> str:
        return f"({unknown.name}{self.call}/{unknown.name.upper()})"

    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        inner, along = derivative.expr, [str(symbol).lower() for symbol in derivative.variables]
        lengths = "*".join(f"L{name}" for name in along)
        if isinstance(inner, sp.core.function.AppliedUndef):
            return f"({lengths}*{inner.name}_{''.join(along)}{self.call}/{inner.name.upper()})"
        text = self._print(inner)
        for name in along:
            text = f"diff({text}, {name})"
        return f"({lengths}*{text})"


def spell(expr: Any, call: str = "") -> str:
    return _Printer(call).doprint(sp.sympify(expr)).replace("**", "^").replace("Abs(", "abs(")


@dataclass
class Draft:
    rng: np.random.Generator
    family: str = ""
    tolerance: float = 1e-6
    symbols: tuple[sp.Symbol, ...] = ()
    ranges: dict[sp.Symbol, tuple[float, float]] = field(default_factory=dict)  # start and length
    exact: dict[sp.Expr, sp.Expr] = field(default_factory=dict)
    amplitudes: dict[str, float] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    member: Callable[..., Any] | None = None  # for a shape: which points of the unit box are in it
    truths: dict[str, tuple[float | None, float]] = field(default_factory=dict)  # numbers: true value, and size
    files: dict[str, str] = field(default_factory=dict)  # data files beside the problem
    noisy: bool = False  # the data's noise limits the digits of every number
    earlier: str = ""  # a problem whose solution is the start
    measure: Callable[[Callable[..., Any]], float] | None = None  # the field's error, where the grid would miss it

    def number(self, lo: float, hi: float) -> sp.Rational:
        return sp.Rational(f"{self.rng.uniform(lo, hi):.2f}")

    def decades(self, lo: float, hi: float) -> sp.Rational:
        """A number of two digits between 10^lo and 10^hi."""
        return sp.Rational(f"{10 ** self.rng.uniform(lo, hi):.1e}")

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def size(self) -> float:
        return float(self.decades(-9, 9) if self.chance(0.6) else self.decades(-0.5, 0.5))

    @property
    def space(self) -> tuple[sp.Symbol, ...]:
        return tuple(symbol for symbol in self.symbols if symbol != T)

    def coordinates(self, *symbols: sp.Symbol, on_shape: bool = False) -> None:
        """Declares the coordinates. A shape needs one length for all of space, and its own `domain` line."""
        self.symbols, common = symbols, self.size()
        for symbol in symbols:
            length = common if symbol != T and (on_shape or self.chance(0.7)) else self.size()
            start = float(f"{length * self.pick(0, 0, -0.5, -1, 1, 10):.6g}")
            self.ranges[symbol], name = (start, length), str(symbol).lower()
            self.lines += [f"param {name}0 = {start:g}, L{name} = {length:g}"]
            self.lines += [f"let {symbol} = ({name} - {name}0)/L{name}"]
            if symbol == T or not on_shape:
                self.lines += [f"{'time' if symbol == T else 'domain'} {name} in [{name}0, {name}0 + L{name}]"]

    def unknown(self, name: str, exact: sp.Expr, written: str | None = None) -> sp.Expr:
        function = sp.Function(name)(*self.symbols)
        self.exact[function], self.amplitudes[name] = exact, self.size()
        self.lines += [
            f"unknown {name}({', '.join(map(str, self.symbols)).lower()})",
            f"param {name.upper()} = {self.amplitudes[name]:g}",
            f"exact {name} = {name.upper()}*({written or spell(exact)})",
        ]
        return function

    def value(self, expr: sp.Expr) -> sp.Expr:
        """An expression in the unknowns, for the exact solution."""
        if expr in self.exact:
            return self.exact[expr]
        if isinstance(expr, sp.Derivative):
            return sp.diff(self.value(expr.expr), *expr.variables)
        return expr.func(*map(self.value, expr.args)) if expr.args else expr

    def equation(self, left: sp.Expr, right: sp.Expr | None = None) -> None:
        """`left` equals what the exact solution makes it, with both sides in random units."""
        factor, right = f"{self.size():g}", self.value(left) if right is None else right
        self.lines.append(f"{factor}*({spell(left)}) = {factor}*({spell(right)})")

    def condition(self, left: sp.Expr, symbol: sp.Symbol, end: int) -> None:
        """The same on one face of the box, in either of the language's two forms."""
        name = str(symbol).lower()
        place = f"{name}0 + L{name}" if end else f"{name}0"
        right, left = spell(self.value(left).subs(symbol, end)), _pinned(left, symbol, end)
        if len(self.symbols) > 1 and (self.member or self.chance(0.5)):
            self.lines.append(f"{spell(left)} = {right} on {name} = {place}")
        else:
            call = ", ".join(place if each == symbol else str(each).lower() for each in self.symbols)
            self.lines.append(f"{spell(left, f'({call})')} = {right}")

    def report(self, name: str, formula: str, truth: float | None, size: float | None = None) -> None:
        """A report to judge. It has no `truth` if it is infinite or undefined; `size` is that of its terms."""
        self.lines.append(f"report {name} = {formula}")
        self.truths[name] = None if truth is None else float(truth), abs(float(size or truth or 0))

    @property
    def text(self) -> str:
        return "\n".join([f"# {self.family}", *self.lines, f"train tolerance = {self.tolerance:g}", ""])

    def true_error(self, solution: Callable[..., Any]) -> float:
        """Relative L2 error of the worst unknown, on a fixed graded grid masked by the shape."""
        if self.measure or not self.exact:
            return self.measure(solution) if self.measure else 0.0
        nodes, weights = _graded_rule(*PANELS[len(self.symbols)])
        index = np.indices((len(nodes),) * len(self.symbols)).reshape(len(self.symbols), -1)
        if self.member:
            index = index[:, self.member(*nodes[index[: len(self.space)]])]
        points, shares = nodes[index], weights[index].prod(axis=0)
        ranges = zip(self.ranges.items(), points, strict=True)
        found = solution(**{str(symbol).lower(): start + length * row for (symbol, (start, length)), row in ranges})
        errors = []
        for function, exact in self.exact.items():
            truth = sp.lambdify(self.symbols, exact, "numpy")(*points)
            values = np.asarray(found[function.name] if len(self.exact) > 1 else found) / self.amplitudes[function.name]
            errors.append(np.sqrt(shares @ (values - truth) ** 2 / (shares @ truth**2)))
        return float(np.max(errors))


def _pinned(expr: sp.Expr, symbol: sp.Symbol, end: int) -> sp.Expr:
    """An expression with its coefficients, but not its unknowns, taken at one end."""
    if isinstance(expr, sp.Derivative | sp.core.function.AppliedUndef):
        return expr
    if expr == symbol:
        return sp.Integer(end)
    return expr.func(*(_pinned(part, symbol, end) for part in expr.args)) if expr.args else expr


def _graded_rule(even: int, halvings: int) -> tuple[np.ndarray, np.ndarray]:
    steps = 0.5 ** np.arange(1, halvings + 1) / even
    edges = np.unique([*np.linspace(0, 1, even + 1), *steps, *(0.5 - steps), *(0.5 + steps), *(1 - steps)])
    nodes, weights = np.polynomial.legendre.leggauss(3)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * (nodes + 1) / 2).ravel(), (widths * weights / 2).ravel()


def smooth(draft: Draft, symbols: Sequence[sp.Symbol]) -> sp.Expr:
    """A gentle function of size about one: a constant and two products of sines, exponentials or parabolas."""

    def factor(symbol: sp.Symbol) -> sp.Expr:
        wave = sp.sin(draft.number(1, 5) * symbol + draft.number(0, 3))
        growth = sp.exp(draft.number(-1.5, 0.7) * symbol)
        return draft.pick(wave, wave, growth, draft.number(0.2, 1) * symbol**2 + draft.number(-0.5, 0.5))

    return draft.number(-0.5, 0.5) + sum(draft.number(0.4, 1) * sp.Mul(*map(factor, symbols)) for _ in range(2))


def featured(draft: Draft, symbols: Sequence[sp.Symbol]) -> sp.Expr:
    """A smooth function, and half of the time an oscillation, a front or a spike as well."""
    alone = len(draft.symbols) == 1
    across = sum(draft.number(0.3, 1) * (symbol - draft.number(0.3, 0.7)) for symbol in symbols)
    width = draft.decades(-3, -1) if alone else draft.decades(-1.2, -0.7)
    features = (
        sp.sin(draft.number(10, 150 if alone else 20) * across),
        sp.tanh(across / width),
        sp.exp(-sum(((symbol - draft.number(0.2, 0.8)) / (2 * width)) ** 2 for symbol in symbols)),
    )
    plain = len(draft.symbols) > 2 or draft.chance(0.5)
    return smooth(draft, symbols) + (0 if plain else draft.decades(-2, 0) * draft.pick(*features))


def positive(draft: Draft, symbols: Sequence[sp.Symbol]) -> sp.Expr:
    """A coefficient between 1/4 and 3."""
    ripple = sp.sin(sum(draft.number(1, 4) * symbol for symbol in symbols))
    return draft.number(0.5, 2) * (1 + draft.pick(0, draft.number(0.1, 0.5)) * ripple)


def absorption(draft: Draft, u: sp.Expr) -> sp.Expr:
    """A term that grows with u, which keeps the solution unique."""
    return draft.number(0.5, 5) * draft.pick(u, u, u, u + u**3, sp.sinh(u), u + sp.exp(u), 2 * u + sp.sin(u))


def elliptic(draft: Draft, u: sp.Expr) -> sp.Expr:
    """Diffusion, in or out of divergence form, and mild convection: an operator with a maximum principle."""
    total, conservative = sp.Integer(0), draft.chance(0.5)
    for symbol in draft.space:
        a = positive(draft, draft.space)
        total -= sp.Derivative(a * u.diff(symbol), symbol) if conservative else a * u.diff(symbol, 2)
        total += draft.pick(0, draft.number(-1.5, 1.5)) * u.diff(symbol)
    return total
