"""Arrays, dicts and data frames in place of files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import symnn

PROBLEMS = Path(__file__).parents[2] / "problems"
RAMP = "domain x in [0, 2]\nunknown u(x)\nlet f(s) = 0\nu'' = f(x)\nu(0) = 0\nu'(0) = 0\n"
FIT = 'time t in [0, 1]\nunknown u(t), k\nu\' = k\nu(0) = 0\ndata "m.csv"\n'
S, F = np.array([0, 1.125, 2]), np.array([0, 6.75, 12])


@pytest.mark.parametrize(
    "table",
    [
        (S, F),
        (S.tolist(), torch.tensor(F)),
        {"f": F, "s": S},
        pd.DataFrame({"s": S, "value": F}),
        pd.DataFrame(np.column_stack([S, F])),
        pd.Series(F, index=S),
        np.rec.fromarrays([S, F], names="s,f"),
        np.linspace(0, 12, 4, dtype=np.float32),
        [0, 12],
        "6*s",
    ],
)
def test_every_spelling_of_a_table_gives_the_same(table):
    assert symnn.solve(RAMP, set={"f": table})(x=1.5) == pytest.approx(1.5**3)


def test_a_tuple_of_numbers_is_a_vector():
    text = "domain x, y in [0, 1]\nunknown u(x, y)\nlet g = (0, 0)\nlaplace(u) = 0\nu = dot(g, (x, y)) on boundary\n"
    assert symnn.solve(text, set={"g": (1, -2)})(x=0.5, y=0.1) == pytest.approx(0.3)


def test_an_array_alone_is_spread_over_the_domain():
    text = "domain x in [0, 2], y in [1, 2]\nunknown u(x, y)\nlet g = 0\nlaplace(u) = 0\nu = g on boundary\n"
    values = np.outer([0, 1, 2], [1, 2])
    for given in (values, ([0, 1, 2], [1, 2], values)):
        written = text if given is values else text.replace("let g", "let g(x, y)").replace("= g", "= g(x, y)")
        assert symnn.solve(written, set={"g": given})(x=0.7, y=1.4) == pytest.approx(0.98)


def test_measurements_with_gaps_are_fitted_and_saved(tmp_path):
    frame = pd.DataFrame({"t": [0.1, 0.5, 0.7, 1], "u": pd.array([0.3, None, 2.1, 3], dtype="Float64")}).set_index("t")
    solution = symnn.solve(FIT, files={"m.csv": frame})
    solution.save(tmp_path / "out", pictures=False)
    assert solution.unknowns["k"] == pytest.approx(3)
    assert symnn.load(tmp_path / "out").program.data[0].values.tolist() == [0.3, 2.1, 3]


def test_a_decision_takes_its_alternatives_from_a_frame():
    path = PROBLEMS / "site_selection.pde"
    frame = pd.read_csv(PROBLEMS / "site_selection_constructed.csv", index_col=0, comment="#")
    assert symnn.solve(path, files={"site_selection_constructed.csv": frame}).scores == symnn.solve(path).scores


def test_files_that_are_not_given_come_from_the_folder():
    text = (PROBLEMS / "furnace_wall.pde").read_text().replace('"furnace', f'"{PROBLEMS.as_posix()}/furnace')
    assert len(symnn.compile(text + 'let g(s) = table("g.csv")', files={"g.csv": (S, F)}).files) == 2


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (FIT, {"files": {"n.csv": {"t": S}}}, "reads no file `n.csv`; it names `m.csv`"),
        (FIT, {"files": {"m.csv": {"t": S, "u": [1, 2]}}}, "columns of one length"),
        (FIT, {"files": {"m.csv": "other.csv"}}, "give a `Path`"),
        (RAMP, {"set": {"f": (S, S, np.ones((2, 2)))}}, r"its axes need \(3, 3\)"),
        (RAMP, {"set": {"f": np.ones((3, 2))}}, "1 argument"),
        (RAMP, {"set": {"f": (S, [1, np.nan, 2])}}, "blank"),
        (RAMP, {"set": {"f": torch.ones(3, requires_grad=True)}}, "detach"),
        (RAMP, {"set": {"ff": (S, F)}}, "`f`"),
    ],
)
def test_bad_data_are_refused(text, options, words):
    with pytest.raises(symnn.InputError, match=words):
        symnn.compile(text, **options)


@pytest.mark.parametrize("kind", [float, int])
def test_a_masked_entry_is_a_blank_cell(kind):
    t, u = np.arange(5) / 4, np.ma.masked_equal(np.array([0, 1, -999, 3, 4], dtype=kind), -999)
    records = np.ma.array(np.rec.fromarrays([t, u.data], names="t,u"), mask=[(False, each) for each in u.mask])
    for content in ({"t": t, "u": u}, {"t": t, "u": list(u)}, records):
        assert symnn.solve(FIT, files={"m.csv": content}).unknowns["k"] == pytest.approx(4)
    for table in (u, (2 * t, u), [*u]):
        with pytest.raises(symnn.InputError, match="blank"):
            symnn.compile(RAMP, set={"f": table})
