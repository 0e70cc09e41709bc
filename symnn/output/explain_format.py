"""A derivation as sections of sentences and formulas, and its two spellings: plain text and LaTeX."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp
from sympy import Basic

from symnn.diagnostics import printable
from symnn.model.core.trees import measure
from symnn.output.explain_notation import Text, Typeset

LARGEST, DEEPEST = 1500, 40
TOO_LONG = "too long to show; see model.py"
ESCAPES = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", **{each: f"\\{each}" for each in "&%$#_{}"}}
GREEK = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"}
LETTERS = {key: (name.title() if key.isupper() else name).replace("amda", "ambda") for key, name in GREEK.items()}
SIGNS = {"∂": r"\partial", "∇": r"\nabla", "∫": r"\int", "·": r"\cdot", "×": r"\times"}
SIGNS |= {"<=": r"\le", ">=": r"\ge", "!=": r"\ne"}
OPERATOR_NAMES = {"sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "min", "max"}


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


def spelled(side: Any) -> str:
    if isinstance(side, str):
        return printable(side)
    return printable(Text()(side)) if is_showable(side := sp.S(side)) else f"({TOO_LONG})"


def typeset(notation: Typeset, side: Any) -> str:
    """A string is a name, a derivative such as `dx/dL`, or words."""
    if not isinstance(side, str):
        return notation(side) if is_showable(side := sp.S(side)) else notation.words(TOO_LONG)
    if match := re.fullmatch(r"d(\w+)/d(\S+)", side):
        return notation.call("partial", [sp.Symbol(name) for name in match.groups()])[0]
    return notation.name(side) if re.fullmatch(r"\w+(\([^()]*\))?", side) else notation.words(side)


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


class _Latex(Typeset):
    minus, times = "-", r" \, "

    def name(self, name: str) -> str:
        return f"\\{name}" if name in OPERATOR_NAMES else _latex_name(name)

    def words(self, text: str) -> str:
        return f"\\text{{{_escaped(text)}}}"

    def operator(self, sign: str) -> str:
        return f" {SIGNS.get(sign, sign)} "

    def sign(self, character: str) -> str:
        return f"{SIGNS.get(character, character)} "

    def brackets(self, text: str) -> str:
        return f"\\left({text}\\right)"

    def bars(self, text: str) -> str:
        return f"\\left|{text}\\right|"

    def root(self, text: str) -> str:
        return f"\\sqrt{{{text}}}"

    def over(self, above: str, below: str) -> str:
        return f"\\frac{{{above}}}{{{below}}}"

    def scripts(self, base: str, below: str = "", above: str = "") -> str:
        return base + f"_{{{below}}}" * bool(below) + f"^{{{above}}}" * bool(above)

    def branches(self, pairs: Sequence[tuple[Basic, Basic]]) -> str:
        tests = (self.words("otherwise") if test is sp.true else self.words("if ") + self(test) for _, test in pairs)
        rows = r" \\ ".join(f"{self(value)} & {test}" for (value, _), test in zip(pairs, tests, strict=True))
        return f"\\begin{{cases}} {rows} \\end{{cases}}"


def _latex_name(name: str) -> str:
    """`u_xx(1, t)` has a subscript and arguments, and `1e-06` is a number."""
    if match := re.fullmatch(r"(-?[\d.]+)(?:e([-+]\d+))?", name):
        return f"{{{match[1]} \\cdot 10^{{{int(match[2])}}}}}" if match[2] else name
    if not re.fullmatch(r"\w+'*(\([^()]*\))?", name):
        return f"\\text{{{_escaped(name)}}}"
    head, _, arguments = name.partition("(")
    head, primes = head.rstrip("'"), "'" * head.count("'")
    stem, *subscripts = head.split("_")
    text = _latex_word(stem, upright=True) + f"_{{{','.join(map(_latex_word, subscripts))}}}" * bool(subscripts)
    text = f"{{{text}{primes}}}" if primes else text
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
    return typeset(_Latex(), side)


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
