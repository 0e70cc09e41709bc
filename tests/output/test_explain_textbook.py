"""`symnn.explain` reads like a textbook, and what it prints still means what the compiler derived."""

import random
import re
from pathlib import Path
from xml.dom import minidom

import pytest
import sympy as sp
from compiling import ENDS, LINE, SQUARE

import symnn
from symnn.derive.algebra.identities import Samples
from symnn.diagnostics import Source
from symnn.model.core.calculus import resolve
from symnn.model.core.trees import substitute
from symnn.model.expressions.elaborator import Elaborator
from symnn.output.explain_format import Formula, spelled
from symnn.syntax.parser import parse_expression

PROBLEMS = Path(__file__).parents[2] / "problems"
SEEDS = 8
PLATE = (
    "domain x, y in disk((0, 0), 1); unknown w(x, y); param D = 2, nu = 0.3; w = 0 on boundary; "
    "minimize integral(D*(laplace(w)^2 - 2*(1 - nu)*(w_xx*w_yy - w_xy^2))/2 - w)"
)
ROD = (
    "domain r in [0, a], z in [0, 2*a]; axisymmetric r; unknown T(r, z); param a = 0.5, h = 3; let k = 1 + z^2; "
    "-div(k*grad(T)) = 1; T = 0 on z = 0 or z = 2*a; k*dn(T) = -h*T on r = a"
)
WAVY = "domain x, y in [-1, 1]; unknown u(x, y); laplace(u) = 0; u = cos(x)*sin(y) on boundary"
SKEW = (
    "domain x, y in disk((0, 0), 1); unknown u(x, y); laplace(u) = u; normal[x]*u_x + 2*normal[y]*u_y = 1 on boundary"
)
SURFACE = SQUARE + "minimize integral(sqrt(1 + u_x^2 + u_y^2)); u = x*y on boundary"
INSERT = SQUARE + "div((2 if inside(disk((0.5, 0.5), 0.2)) else 1)*grad(u)) = 1; u = 0 on boundary"


def source(problem):
    return PROBLEMS / problem if problem.endswith(".pde") else problem.replace("; ", "\n")


@pytest.mark.parametrize(
    ("problem", "lines"),
    [
        (PLATE, ["R = D*laplace(laplace(w)) - 1", "D*(nu*laplace(w) + (1 - nu)*dn(dn(w))) = 0", "(1 - x^2 - y^2)*N"]),
        (ROD, ["radial weight = 2*pi*r", "2*pi*r*(k*dot(grad(T), grad(v)) - v) dr dz", "2*pi*a*h*T*v dz on r = a"]),
        (
            WAVY,
            [
                "(x - 1)*(x + 1)*(y - 1)*(y + 1)*N/16",
                "sin(1)*(cos(x) - cos(1))",
                "u = cos(x)*sin(y) (on the boundary; line 4)",
            ],
        ),
        (SKEW, ["n_x*u_x + 2*n_y*u_y = 1"]),
        (
            LINE + "report m = integral(u(s), s, 0, 1); u' = integral(s*u(s), s, 0, x); u(0) = 1",
            ["R = u_x - integral(s*u(s), s, 0, x)"],
        ),
        (SURFACE, ["J = integral(sqrt(norm(grad(u))^2 + 1))"]),
        (INSERT, ["(2 if inside(disk((0.5, 0.5), 0.2)) else 1)*dn(u)"]),
        ("two_materials.pde", ["k = (400 if inside(insert) else 0.4)", "R = k*laplace(T)", "flux = k*dn(T)"]),
        ("heat_sink.pde", ["k*dn(T) = flux (on chip; line 12)", "- integral(flux*v/k on chip)"]),
        ("beam.pde", ["E = 2.1e11", "w = 0 (at x = L; line 10)", "w = x^2*(x - L)*N/L^3"]),
    ],
)
def test_it_is_written_as_in_a_book(problem, lines):
    explanation = symnn.explain(source(problem))
    text = " ".join(str(explanation).split())
    assert [line for line in lines if line not in text] == []
    assert not re.search(r"\(-1\)|\b1\*|a part of", text)
    assert minidom.parseString(explanation._repr_html_().partition("</style>")[2]).getElementsByTagName("math")
    assert explanation.latex().isascii() and explanation.latex().count("{") == explanation.latex().count("}")


def misprinted(problem):
    """The residuals and conditions that, read back as the language, differ from all that their lines gave."""
    compiled = symnn.compile(problem)
    stated, sections = compiled.derived.variational.stated, dict(symnn.explain(compiled).sections)
    symbols, space = stated.symbols, stated.symbols.space
    unit = (
        [sp.Rational(each, (1, 5, 7)[len(space) - 1]) for each in ((1,), (3, 4), (2, 3, 6))[len(space) - 1]]
        if 0 < len(space) < 4
        else []
    )
    normal = {symbols.normal(axis): each for axis, each in enumerate(unit)}
    for title, kind in (("Residuals", "equation"), ("Conditions", "condition")):
        for formula in (item for item in sections.get(title, ()) if isinstance(item, Formula)):
            text = spelled(formula.right) + f" - ({spelled(formula.left)})" * (kind == "condition")
            text = re.sub(r"\bn_(\w+)", r"normal[\1]", text)
            read = Elaborator(compiled.context).value(parse_expression(Source("", text)))
            own = (term.expr for term in stated.of_kind(kind) if formula.note.endswith(f"line {term.span.line}"))
            gaps = (
                resolve(symbols, read + sign * expr) for expr in own for sign in (-1, 1)[: 1 + (kind == "condition")]
            )
            if not any(Samples(stated).vanishes(substitute(gap, normal)) for gap in gaps):
                yield text


@pytest.mark.parametrize("problem", [PLATE, ROD, SKEW, SURFACE, "plate_with_hole.pde", "cylinder.pde", "burgers.pde"])
def test_the_formulas_keep_their_values(problem):
    assert list(misprinted(source(problem))) == []


def drawn(rng, depth):
    if not depth:
        return rng.choice(["x", "y", "a", "g", "u", "u_x", "u_y", "2", "0.3", "(1/3)", "(-1)", "(x + y + u)/2"])
    a, b = (drawn(rng, depth - rng.choice([1, depth])) for _ in range(2))
    forms = ["({} + {})", "({} - {})", "{}*{}", "{}/(2 + ({})^2)", "({})^2*{}", "cos({})*{}", "(-{})*exp({})"]
    return rng.choice(
        [*forms, "{}/sqrt(1 + ({})^2)", "({} if x < 0.5 else ({}))", "1/(x/3 + y/3 + a/3) - {}*{}"]
    ).format(f"({a})", f"({b})")


def test_random_formulas_keep_their_values():
    for seed in range(SEEDS):
        text = (
            SQUARE + f"param a = 0.7; let g = 1 + x^2; laplace(u) = {drawn(random.Random(seed), 4)}; u = 0 on boundary"
        )
        assert list(misprinted(source(text))) == [], text


def test_operators_are_typeset():
    latex = symnn.explain(source(PLATE)).latex()
    assert r"\nabla ^{2}\nabla ^{2}w" in latex and r"\partial _{n}\partial _{n}w" in latex


def test_tables_and_python_functions_keep_their_names():
    text = LINE + "let k(a, b) = 1; let f(s) = 1; diff(k(x, u)*u', x) = f(u)" + ENDS
    given = {"k": ([0, 1], [0, 1], [[1, 2], [3, 5]]), "f": lambda s: s**2}
    shown = str(symnn.explain(source(text), set=given))
    assert "k_b(x, u)" in shown and "f'(u)" in shown and not re.search(r"table\(|opaque\(", shown)
