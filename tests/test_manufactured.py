"""A few of the benchmark's random problems, and the measure that judges them."""

import numpy as np
import pytest
import sympy as sp
from manufactured.draft import Draft
from manufactured.study import Outcome, attempt, generate, wrong_numbers
from manufactured.summary import plot, table


@pytest.mark.parametrize(
    "family", ["two_point", "layer", "motion", "beam", "system", "diffusion", "rectangle", "plate"]
)
def test_random_problems_converge_truly(family):
    outcome = attempt(2, family)
    assert outcome.converged and not outcome.false, str(outcome)


def test_a_seed_gives_one_text():
    assert generate(5).text == generate(5).text != generate(9).text


@pytest.mark.parametrize("family", ["two_point", "system", "rectangle"])
def test_the_true_error_is_that_of_the_worst_unknown(family):
    draft = generate(1, family)

    def solution(**coordinates):
        scaled = [(coordinates[str(name).lower()] - start) / length for name, (start, length) in draft.ranges.items()]
        found = {
            unknown.name: draft.amplitudes[unknown.name] * sp.lambdify(draft.symbols, exact, "numpy")(*scaled)
            for unknown, exact in draft.exact.items()
        }
        found["u"] *= 1.001
        return found if len(found) > 1 else found["u"]

    assert draft.true_error(solution) == pytest.approx(1e-3)


def test_a_false_claim_is_counted(tmp_path):
    outcomes = [
        Outcome(0, "rod", 1e-6, "converged", 1e-7, 2e-6, 1.0),
        Outcome(1, "rod", 1e-6, "converged", 1e-7, np.nan, 1.0),
        Outcome(2, "rod", 1e-6, "converged", 1e-7, 1e-8, 1.0),
        Outcome(3, "rod", 1e-6, "out_of_time", 1e-3, 1e-3, 1.0),
    ]
    assert "| all | 4 | 75.0% | 2 | 20 | 1.00 |" in table(outcomes)
    plot(outcomes, tmp_path / "estimate.png")
    assert (tmp_path / "estimate.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("truth", "value", "uncertainty", "notes", "faults"),
    [
        (1.0, 1.000001, 1e-6, [], 0),
        (1.0, 1.000001, 1e-8, [], 1),
        (1.0, 1.1, 0.1, [], 1),
        (1.0, 1.1, 0.1, ["The report r has one digit."], 0),
        (None, 5.0, 1.0, [], 1),
        (None, None, None, ["The report r has no value."], 0),
        (1.0, None, None, [], 1),
    ],
)
def test_numbers_are_judged(truth, value, uncertainty, notes, faults):
    draft = Draft(np.random.default_rng(0))
    draft.report("r", "u(0)", truth)
    summary = {"unknowns": {}, "reports": {"r": value}, "uncertainty": {"r": uncertainty}, "notes": notes}
    assert len(list(wrong_numbers(draft, summary))) == faults
