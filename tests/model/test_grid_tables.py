"""Tables of several arguments."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from compiling import ENDS, LINE, SQUARE, compiled, program
from scipy.integrate import quad
from scipy.interpolate import RegularGridInterpolator

import symnn
from symnn.compiler import compile_expression
from symnn.loader import load_kernels
from symnn.runtime import intervals
from symnn.runtime.affine import Interval

CUBE = "domain x, y, z in [0, 1]; unknown u(x, y, z); laplace(u) = 0; u = 0 on boundary; "
GRID = ([0, 0.3, 1], [0, 0.5, 0.6, 1], [0, 1])
VALUES = np.random.default_rng(0).normal(size=(3, 4, 2))
POINTS = np.random.default_rng(1).random((50, 3))


def written(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def shuffled_table():
    rows = [(v, z, x, y) for (x, y, z), v in zip(product(*GRID), VALUES.ravel(), strict=True)]
    return {"k.csv": written("k,c,a,b", np.random.default_rng(2).permutation(rows))}


def test_three_arguments_in_any_order_of_rows_and_columns():
    problem = compiled(CUBE + 'let k(a, b, c) = table("k.csv")', files=shuffled_table())
    truth, step = RegularGridInterpolator(GRID, VALUES), np.array([0, 1e-7, 0])

    def found(text):
        return load_kernels(compile_expression(problem, text))[0].kernel.call(*torch.tensor(POINTS).T)[0]

    assert np.allclose(found("k(x, y, z)"), truth(POINTS), 0, 1e-14)
    assert np.allclose(found("k(x, 0.55, z)"), truth(POINTS * [1, 0, 1] + [0, 0.55, 0]), 0, 1e-14)
    assert np.allclose(found("diff(k(x, y, z), y)"), (truth(POINTS + step) - truth(POINTS - step)) / 2e-7, 0, 1e-7)
    assert found("k(0.1, 0.7, 0.2)") == pytest.approx(truth([0.1, 0.7, 0.2])[0], abs=1e-14)


@pytest.mark.parametrize("orders", [(0, 0, 0), (1, 0, 0), (0, 1, 1)])
def test_a_grid_is_enclosed(orders):
    table, rng = (*GRID, torch.tensor(VALUES.ravel())), np.random.default_rng(3)
    hi = POINTS + (1 - POINTS) * 10 ** rng.uniform(-3, 0, (50, 1))
    with np.errstate(all="ignore"):
        found = intervals.multilinear(table, orders, *(Interval.coordinate(POINTS, hi, axis) for axis in range(3)))
    problem = compiled(CUBE + 'let k = table("k.csv"); let a = x; let b = y; let c = z', files=shuffled_table())
    by = "".join(f", {name}" for name, order in zip("xyz", orders, strict=True) if order)
    kernel = load_kernels(compile_expression(problem, f"diff(k{by})" if by else "k"))[0].kernel
    truth = kernel.call(*torch.tensor(POINTS + (hi - POINTS) * rng.random((40, 50, 3))).unbind(-1))[0].numpy()
    assert (found.lo - 1e-9 <= truth).all() and (truth <= found.hi + 1e-9).all()


def test_kinks_become_breaks_and_unknown_arguments_become_limits():
    files = {"k.csv": written("a,b,k", [(a, b, 1 + a * b) for a, b in product(GRID[0], GRID[1])])}
    both = program(SQUARE + 'let k(a, b) = table("k.csv"); laplace(u) = k(x, y); u = 0 on boundary', files=files)
    assert [each.breaks for each in both.coordinates] == [(0.3,), (0.5, 0.6)]
    mixed = program(LINE + 'let k(a, b) = table("k.csv"); diff(k(x, u)*u\', x) = 0' + ENDS, files=files)
    assert mixed.coordinates[0].breaks == (0.3,)
    assert [(limit.name, limit.lo, limit.hi) for limit in mixed.limits] == [("k along b", 0, 1)]


SQUARE_ROWS = [(a, b, 1) for a, b in product([0, 0.5, 1], repeat=2)]


@pytest.mark.parametrize(
    ("rows", "use", "words"),
    [
        (SQUARE_ROWS[:4] + SQUARE_ROWS[5:], "k(x, u)", "no row for T = 0.5, p = 0.5"),
        ([*SQUARE_ROWS, (1, 0, 2)], "k(x, u)", "T = 1, p = 0 is given twice, first in row 8"),
        (POINTS, "k(x, u)", "scattered"),
        ([(0.5000000001, 0, 1), *SQUARE_ROWS[:3], *SQUARE_ROWS[4:]], "k(x, u)", "both as 0.5 and as 0.5000000001"),
        (SQUARE_ROWS[:3], "k(x, u)", "two different values"),
        (SQUARE_ROWS, "k(u, 2*x)", "`k along p` is needed from 0 to 2"),
        (SQUARE_ROWS, "k(3, x)", "3 is outside the table"),
    ],
)
def test_a_bad_grid_is_refused(rows, use, words):
    with pytest.raises(symnn.InputError, match=words.replace("`", ".")):
        compiled(LINE + f"let k(T, p) = table(\"k.csv\"); u'' = {use}" + ENDS, files={"k.csv": written("T,p,k", rows)})


@pytest.mark.parametrize("kinked", ['table("k.csv")', "max(s, 3*s - 1)", "2*s + abs(s - 0.5)"])
def test_a_kink_in_the_unknown_is_refused_under_two_derivatives(kinked):
    text, files = LINE + f"let k(s) = {kinked}; diff(k(u), x, 2) = 0" + ENDS, {"k.csv": "s,k\n0,0\n0.5,0.5\n1,2\n"}
    with pytest.raises(symnn.InputError, match="under two derivatives"):
        compiled(text, files=files)
    assert compiled(LINE + "diff(u + max(u, 0)^3 + u*abs(u), x, 2) = 0" + ENDS).source


def test_a_kink_along_a_coordinate_keeps_the_flux_under_two_derivatives():
    text = (LINE + "let k(a, s) = 1; diff(k(x, u), x, 2) = 0" + ENDS).replace("; ", "\n")
    solution = symnn.solve(text, set={"k": ([0, 0.5, 1], [-1, 2], [[-1, 2], [-1, 2], [-3, 6]])})
    assert solution(x=0.5) == pytest.approx(1.5)  # k is linear in x, from 0 to 3


def test_the_example_of_a_gas_gives_its_integral():
    path = Path(__file__).parents[2] / "problems" / "gas_gap.pde"
    rows = np.loadtxt(path.with_name("gas_gap_constructed.csv"), delimiter=",", skiprows=1)
    temperatures, pressures = np.unique(rows[:, 0]), np.unique(rows[:, 1])
    conductivity = RegularGridInterpolator((temperatures, pressures), rows[:, 2].reshape(len(temperatures), -1))
    flux = quad(lambda T: conductivity([T, 3.5])[0], 320, 880, points=temperatures[1:-1])[0] / 0.002
    solution = symnn.solve(path)
    assert abs(solution.reports["flux"] - flux) <= solution.summary["uncertainty"]["flux"] < 1e-5 * flux
