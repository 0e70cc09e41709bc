"""A derivation as sections of sentences and formulas, and its two spellings: plain text and LaTeX."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp
from sympy import Basic
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from symnn.diagnostics import printable
from symnn.model.core.trees import measure, substitute

LARGEST, DEEPEST = 1500, 40
TOO_LONG = "too long to show; see model.py"
ESCAPES = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", **{each: f"\\{each}" for each in "&%$#_{}"}}
GREEK = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"}
LETTERS = {key: (name.title() if key.isupper() else name).replace("amda", "ambda") for key, name in GREEK.items()}


class Formula(NamedTuple):
    """`left = right`. Each side is a sympy expression, or a string for a name that is not one."""

    left: Any
    right: Any
    note: str = ""


class Section(NamedTuple):
    title: str
    items: Sequence[str | Formula]


def is_showable(expr: Basic) -> bool:
    """Whether it is small enough to read, and for sympy's recursive printers."""
    size, depth = measure(expr, {})
    return size <= LARGEST and depth <= DEEPEST


def with_decimals(expr: Basic) -> Basic:
    """A fraction that the author wrote as a decimal reads better as one again."""
    awkward = (each for each in expr.atoms(sp.Rational) if each.q > 16 or each.q % 5 == 0 or abs(each.p) >= 10**7)
    return substitute(expr, {each: sp.Float(each, 12) for each in awkward})


class _Text(StrPrinter):
    """Spells an expression as a file would."""

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        *pairs, (otherwise, _) = (
            [self.parenthesize(part, 40) if part.is_Add else self._print(part) for part in pair.args]
            for pair in expr.args
        )
        return f"({''.join(f'{value} if {test} else ' for value, test in pairs)}{otherwise})"

    def _print_Exp1(self, expr: Basic) -> str:
        return "exp(1)"

    def _print_Derivative(self, expr: sp.Derivative) -> str:
        return f"diff({self._print(expr.expr)}, {', '.join(map(self._print, expr.variables))})"

    def _print_Integral(self, expr: sp.Integral) -> str:
        limits = expr.limits[0] if len(expr.limits[0]) == 3 else ()
        return f"integral({', '.join(map(self._print, (expr.function, *limits)))})"


def spelled(side: Any) -> str:
    if isinstance(side, str):
        return printable(side)
    if not is_showable(side := sp.S(side)):
        return f"({TOO_LONG})"
    text = _Text({"full_prec": False}).doprint(with_decimals(side))
    for written, wanted in {"**": "^", "Abs(": "abs(", "Max(": "max(", "Min(": "min(", "Mod(": "mod("}.items():
        text = text.replace(written, wanted)
    return re.sub(r"(?<![\w.])1\.0\*", "", text).replace(" & ", " and ").replace(" | ", " or ").replace("~", "not ")


def as_text(sections: Sequence[Section]) -> str:
    lines = []
    for title, items in sections:
        lines += [printable(title), "-" * len(title)]
        for item in items:
            if isinstance(item, str):
                lines += textwrap.wrap(printable(item), 100)
            else:
                note = f"    ({printable(item.note)})" if item.note else ""
                lines.append(f"    {spelled(item.left)} = {spelled(item.right)}{note}")
        lines.append("")
    return "\n".join(lines)


class _Latex(LatexPrinter):
    def _print_Symbol(self, expr: sp.Symbol, style: str = "plain") -> str:
        return _latex_name(expr.name)

    def _print_Function(self, expr: sp.Function, exp: str | None = None) -> str:
        """`integral(f, place)` and `value(f, place)`, whose place is a symbol named by its words."""
        if not isinstance(expr, AppliedUndef):
            return super()._print_Function(expr, exp)
        name, first = expr.func.__name__, expr.args[0]
        place = "".join(f"_{{\\text{{{_escaped(str(each))}}}}}" for each in expr.args[1:2])
        if name == "integral":
            text = f"\\int{place} {self.parenthesize(first, 50, strict=True)}"
        elif name == "value" and place:
            text = f"\\left. {self.parenthesize(first, 50, strict=True)} \\right|{place}"
        else:
            stem, arguments = name.rstrip("'"), ", ".join(map(self._print, expr.args))
            text = f"{_latex_name(stem)}{name[len(stem) :]}\\left({arguments}\\right)"
        return f"\\left({text}\\right)^{{{exp}}}" if exp else text


def _latex_name(name: str) -> str:
    """`u_xx(1, t)` has a subscript and arguments, and `1e-06` is a number."""
    if match := re.fullmatch(r"(-?[\d.]+)(?:e([-+]\d+))?", name):
        return f"{{{match[1]} \\cdot 10^{{{int(match[2])}}}}}" if match[2] else name
    head, _, arguments = name.partition("(")
    stem, *subscripts = head.split("_")
    text = _latex_word(stem, upright=True) + f"_{{{','.join(map(_latex_word, subscripts))}}}" * bool(subscripts)
    return f"{text}({', '.join(map(_latex_name, arguments[:-1].split(', ')))})" if arguments else text


def _latex_word(word: str, upright: bool = False) -> str:
    names = sorted(LETTERS.values(), key=len, reverse=True)
    word = "".join(LETTERS.get(letter, letter) for letter in word)
    if re.fullmatch(f"(?:{'|'.join(names)}|.(?:{'|'.join(names)}))+", word) and (not upright or word in names):
        return re.sub("|".join(names), lambda match: f"\\{match[0]} ", word)
    if word.isascii() and word.isalnum():
        return f"\\mathrm{{{word}}}" if upright and len(word) > 1 else word
    return f"\\text{{{_escaped(word)}}}"


def _escaped(text: str) -> str:
    return "".join(
        ESCAPES.get(each) or (f"$\\{LETTERS[each]}$" if each in LETTERS else each) for each in printable(text)
    )


def in_latex(side: Any) -> str:
    if isinstance(side, str):
        if match := re.fullmatch(r"d(\w+)/d(\S+)", side):
            return f"\\frac{{\\partial {_latex_name(match[1])}}}{{\\partial {_latex_name(match[2])}}}"
        return _latex_name(side) if re.fullmatch(r"\w+(\([^()]*\))?", side) else f"\\text{{{_escaped(side)}}}"
    return _Latex().doprint(with_decimals(sp.S(side))) if is_showable(sp.S(side)) else f"\\text{{{TOO_LONG}}}"


def as_latex(sections: Sequence[Section]) -> str:
    """A fragment for a document that loads amsmath."""
    lines = []
    for title, items in sections:
        lines.append(f"\\section*{{{_escaped(title)}}}")
        for item in items:
            if isinstance(item, str):
                lines.append(re.sub(r"`([^`]*)`", r"\\texttt{\1}", _escaped(item)))
            else:
                note = f" \\qquad \\text{{({_escaped(item.note)})}}" * bool(item.note)
                lines.append(f"\\[ {in_latex(item.left)} = {in_latex(item.right)}{note} \\]")
        lines.append("")
    return "\n".join(lines)
