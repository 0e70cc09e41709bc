"""A term that is zero at every sample is kept, since it may matter in a region that they all miss."""

import pytest
from compiling import SQUARE

import symnn

BUMP = "((x - 0.31)^2 + (y - 0.77)^2)/1e-8"


@pytest.mark.parametrize(
    "source",
    [
        f"1 if {BUMP} < 1 else 0",
        f"exp(-{BUMP})",
        f"max(0, 1 - {BUMP})",
        f"1 - tanh({BUMP})",
        f"2^(-{BUMP})",
        "sign(x - 0.3) - sign(x - 0.3001)",
        "tanh((x - 0.3)/1e-6) - tanh((x - 0.3001)/1e-6)",
        "1 if 0.3 < x < 0.3001 and 0.2 < y < 0.2001 else 0",
    ],
)
def test_a_small_source_stays_in_the_weak_form(source):
    text = f"{SQUARE}-laplace(u) = {source}; u = 0 on boundary; train loss = galerkin".replace("; ", "\n")
    weak = [term for term in symnn.compile(text).derived.terms if term.kind == "weak"]
    assert {term.against.orders for term in weak if term.expr != 0} == {(0, 0), (1, 0), (0, 1)}
