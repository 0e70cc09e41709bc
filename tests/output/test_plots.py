"""Each kind of problem gets the panels that suit it, and users' names stay text."""

from xml.dom import minidom

import numpy as np
import pytest
import sympy as sp

import symnn
from symnn.output.panels import Curves
from symnn.output.plot_sweep import sweep_panels
from symnn.output.typeset import _MathML, derivation

PROBLEMS = {
    "time t in [0, 1]; unknown y(t); y' = y; y(0) = 1; exact y = exp(t)": ["y", "error in y"],
    "domain x in [0, pi]; unknown v(x); eigenvalue E lowest 2; -v'' = E*v; v = 0 on boundary": [
        "v_1, E = 1", "v_2, E = 4",
    ],
    "domain x in [0, 1]; time t in [0, 1]; unknown u(x, t); u_t = x; u(x, 0) = 0": ["u", "u"],
    "domain x, y in disk((0, 0), 1); unknown u(x, y), v(x, y); laplace((u, v)) = 0; (u, v) = (y, -x) on boundary": [
        "|(u, v)|", "u", "v",
    ],
    "domain x, y, z in [0, 1]; unknown u(x, y, z); laplace(u) = 0; u = x*y + z on boundary": [
        "u at z = 0.5", "u at y = 0.5", "u at x = 0.5",
    ],
}  # fmt: skip


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_panels_suit_the_problem(problem):
    figure = symnn.solve(problem.replace("; ", "\n"), train={"tolerance": 1e-7}).plot()
    figure.canvas.draw()
    assert [axes.get_title() for axes in figure.axes if axes.get_title()] == PROBLEMS[problem]


def test_a_map_is_the_right_way_round_and_empty_outside_its_outline():
    solution = symnn.solve("domain x, y in polygon((0, 0), (2, 0), (0, 1))\nunknown u(x, y)\nu = x + 10*y")
    panel, _ = solution.picture().data
    assert panel.limits == (0, 2, 0, 1) and len(panel.outline) == 1
    np.testing.assert_allclose(panel.values[[0, -1, 0, -1], [0, 0, -1, -1]], [0, 2, 10, np.nan], atol=1e-6)


def test_a_sweep_plot_leaves_out_the_results_of_failed_runs():
    columns = {"k": ["100", "1", "10"], "status": ["converged", "converged", "stalled"], "reports.a": [3, 1, 99]}
    (panel,) = sweep_panels(columns, ["k"])
    assert isinstance(panel, Curves) and panel.log_x
    np.testing.assert_array_equal([panel.series[0].x, panel.series[0].y], [[1, 10, 100], [1, np.nan, 3]])


def test_mathml_is_well_formed_whatever_the_names():
    text = "domain x in [0, 1]\nunknown θ(x)\nlet k = 1 if x < 0.5 else 2\ndiff(k*θ', x) = 1\nθ = 0 on boundary"
    hostile = _MathML()(sp.Function("<b>")(sp.Symbol("</math><script>&")))
    page = minidom.parseString(f"<div>{derivation(symnn.compile(text))}{hostile}</div>")
    assert page.getElementsByTagName("mtable") and not page.getElementsByTagName("script")
