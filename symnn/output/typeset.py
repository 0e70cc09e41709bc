"""The derivation as HTML with MathML, which browsers typeset themselves."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from typing import Any

import sympy as sp

from symnn.output.explain import explain
from symnn.output.explain_format import LETTERS, Formula, Section, typeset
from symnn.output.explain_notation import Typeset

_GREEK = {name: letter for letter, name in LETTERS.items() if name != "o"}
_SIGNS = {"-": "−", "<=": "≤", ">=": "≥", "!=": "≠"}


def derivation(compiled: Any) -> str:
    return as_html(explain(compiled, unused=False))


def as_html(sections: Sequence[Section]) -> str:
    parts = []
    for title, items in sections:
        parts += [f"<h3>{escape(title)}</h3>", *(_sentence(i) if isinstance(i, str) else _formula(i) for i in items)]
    return "\n".join(parts)


def _sentence(text: str) -> str:
    marked = re.sub("`([^`]*)`", r"<code>\1</code>", escape(text))
    return f"<p>{marked}</p>"


def _formula(formula: Formula) -> str:
    math = f"<math>{typeset(_MathML(), formula.left)}<mo>=</mo>{typeset(_MathML(), formula.right)}</math>"
    return f'<div class="formula">{math}<span>{escape(formula.note)}</span></div>'


def _name(name: str) -> str:
    """`u_xx(1, t)` has a subscript and arguments, and `1e-06` is a number."""
    if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", name):
        return f"<mn>{name.replace('-', '−')}</mn>"
    match = re.fullmatch(r"([^\W_]+)(?:_(\w+))?('*)(?:\(([^()]*)\))?", name)
    if match is None:
        return f"<mtext>{escape(name)}</mtext>"
    stem, subscript, primes, arguments = match.groups()
    marked = f"<mi>{_GREEK.get(stem, stem)}</mi>"
    if subscript:
        spelt = re.sub("theta|phi|rho|tau", lambda word: _GREEK[word[0]], _GREEK.get(subscript, subscript))
        letters = (
            f"<mi>{letter}</mi>" if letter.isalpha() else f"<mn>{letter}</mn>" for letter in spelt.replace("_", ",")
        )
        marked = f"<msub>{marked}<mrow>{''.join(letters)}</mrow></msub>"
    marked += "<mo>′</mo>" * len(primes)
    if arguments is not None:
        marked += f"<mrow><mo>(</mo>{'<mo>,</mo>'.join(map(_name, arguments.split(', ')))}<mo>)</mo></mrow>"
    return f"<mrow>{marked}</mrow>"


class _MathML(Typeset):
    """All text passes through `name` or `words`, which escape it."""

    minus, times = "<mo>−</mo>", '<mspace width="0.17em"></mspace>'  # which keeps long names apart

    def name(self, name: str) -> str:
        return _name(name)

    def words(self, text: str) -> str:
        return f"<mtext>{escape(text).replace(' ', '&#xA0;')}</mtext>"

    def operator(self, sign: str) -> str:
        return f"<mo>{escape(_SIGNS.get(sign, sign))}</mo>"

    def sign(self, character: str) -> str:
        return f'<mi mathvariant="normal">{character}</mi>' if character in "∂∇/" else self.operator(character)

    def brackets(self, text: str) -> str:
        return f"<mrow><mo>(</mo><mrow>{text}</mrow><mo>)</mo></mrow>"

    def bars(self, text: str) -> str:
        return f"<mrow><mo>|</mo><mrow>{text}</mrow><mo>|</mo></mrow>"

    def root(self, text: str) -> str:
        return f"<msqrt>{text}</msqrt>"

    def over(self, above: str, below: str) -> str:
        return f"<mfrac><mrow>{above}</mrow><mrow>{below}</mrow></mfrac>"

    def scripts(self, base: str, below: str = "", above: str = "") -> str:
        tag = "m" + "sub" * bool(below) + "sup" * bool(above)
        rows = "".join(f"<mrow>{each}</mrow>" for each in (base, below, above) if each)
        return f"<{tag}>{rows}</{tag}>" if below or above else base

    def branches(self, pairs: Sequence[tuple[sp.Basic, sp.Basic]]) -> str:
        tests = (self.words("otherwise") if test is sp.true else self.words("if ") + self(test) for _, test in pairs)
        cells = (f"<mtd>{self(value)}</mtd><mtd>{test}</mtd>" for (value, _), test in zip(pairs, tests, strict=True))
        return f"<mrow><mo>{{</mo><mtable>{''.join(f'<mtr>{row}</mtr>' for row in cells)}</mtable></mrow>"
