"""The derivation as HTML with MathML, which browsers typeset themselves."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from typing import Any

import sympy as sp
from sympy.printing.mathml import MathMLPresentationPrinter

from symnn.output.explain import explain
from symnn.output.explain_format import LETTERS, Formula, Section, is_showable, spelled, with_decimals

_GREEK = {name: letter for letter, name in LETTERS.items() if name != "o"}
_MENDED = {
    "<mo>-</mo>": "<mo>−</mo>",
    "<mn>-": "<mn>−",
    "<mo><</mo>": "<mo>&lt;</mo>",
    "<mo>&InvisibleTimes;</mo>": '<mspace width="0.17em"></mspace>',  # keeps long names apart
}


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
    math = f"<math>{_side(formula.left)}<mo>=</mo>{_side(formula.right)}</math>"
    return f'<div class="formula">{math}<span>{escape(formula.note)}</span></div>'


def _side(side: Any) -> str:
    if isinstance(side, str):
        if match := re.fullmatch(r"d(\w+)/d(\S+)", side):
            return _partial(_name(match[1]), _name(match[2]))
        return _name(side)
    expr = sp.S(side)
    return _Printer().doprint(with_decimals(expr)) if is_showable(expr) else f"<mtext>{escape(spelled(expr))}</mtext>"


def _partial(of: str, by: str) -> str:
    return f"<mfrac><mrow><mi>∂</mi>{of}</mrow><mrow><mi>∂</mi>{by}</mrow></mfrac>"


def _name(name: str) -> str:
    """`u_xx(1, t)` has a subscript and arguments, and `1e-06` is a number."""
    if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", name):
        return f"<mn>{name}</mn>"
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


class _Printer(MathMLPresentationPrinter):
    """sympy writes text nodes as they are, so every name goes through `_name`, which escapes it."""

    def _markup(self, markup: str) -> Any:
        row = self.dom.createElement("mrow")
        row.appendChild(self.dom.createTextNode(markup))
        return row

    def doprint(self, expr: Any) -> str:
        markup = super().doprint(expr)
        for written, wanted in _MENDED.items():
            markup = markup.replace(written, wanted)
        return markup

    def _print_Symbol(self, sym: sp.Symbol, style: str = "plain") -> Any:
        return self._markup(_name(sym.name))

    def _print_AppliedUndef(self, expr: Any) -> Any:
        row = self._markup(_name(expr.func.__name__))
        row.appendChild(self._paren_comma_separated(*expr.args))
        return row

    def _print_Derivative(self, expr: sp.Derivative) -> Any:
        row = self._markup("".join(_partial("", _name(each.name)) for each in expr.variables))
        row.appendChild(self._paren_comma_separated(expr.expr))
        return row

    def _print_Piecewise(self, expr: sp.Piecewise) -> Any:
        rows = []
        for value, test in expr.args:
            when = "<mtext>otherwise</mtext>" if test is sp.true else f"<mtext>if&#xA0;</mtext>{self.doprint(test)}"
            rows.append(f"<mtr><mtd>{self.doprint(value)}</mtd><mtd>{when}</mtd></mtr>")
        return self._markup(f"<mo>{{</mo><mtable>{''.join(rows)}</mtable>")

    def emptyPrinter(self, expr: Any) -> Any:
        return self._markup(f"<mtext>{escape(spelled(expr))}</mtext>")
