"""Solutions saved by earlier releases must keep opening. Add to tests/saved, and never regenerate what is there."""

import math
from pathlib import Path

import pytest

import symnn

FORMAT_1 = Path(__file__).parents[1] / "saved" / "format_1"


@pytest.mark.parametrize(
    ("name", "expression", "point", "expected"),
    [
        ("marching", "u", {"x": 1, "t": 0.5}, math.sin(1) * math.exp(-0.5)),
        ("materials", "u", {"x": 0.3, "y": 0}, 0.75 + (0.25 - 0.3**2) / 2),
        ("materials", "u", {"x": 0, "y": 0.8}, 1 - 0.8**2),
        ("modes", "v^2", {"x": 1}, {f"value_{k}": 2 / math.pi * math.sin(k) ** 2 for k in (1, 2)}),
        ("family_tiled", "u", {"x": 0.5, "a": 0.1, "b": 0.2, "c": 0.3}, 0.3),
        ("family_named", "u", {"x": 0.5, "a": 0.1, "b": 0.2, "c": 0.3, "d": 0.4}, 0.5),
        ("named", "u_x", {"x": 0.3}, math.exp(0.3)),
    ],
)
def test_format_1_solutions_open(name, expression, point, expected):
    assert symnn.load(FORMAT_1 / name).eval(expression, **point) == pytest.approx(expected, abs=1e-6)


def test_a_format_1_decision_opens():
    decision = symnn.load(FORMAT_1 / "fuzzy")
    assert decision.scores == pytest.approx({"a": 0.9, "b": 0.1})
    assert decision.weights == {"overall": {"gain": 0.25, "price": 0.75}}
