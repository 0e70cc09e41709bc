"""No eigenvalue is missed, and no mode is mixed with another unless a note and the uncertainties say so."""

import math

import pytest
from scipy import optimize, special

import symnn
from symnn.runtime.hp.drivers.eigen.shifts import Search

LINE = "domain x in [0, 1]; unknown u(x); "
WALLS = "; u = 0 on boundary"
STRING = [(n * math.pi) ** 2 for n in range(1, 61)]
KNOWN = {
    "surface state": (LINE + "eigenvalue E lowest 1; -u'' = E*u; u(0) = 0; u'(1) = 2e4*u(1)", [-4e8]),
    "surface state of a square": (
        "domain x in [0, 1]; domain y in [0, 1]; unknown u(x, y); eigenvalue E lowest 1; -laplace(u) = E*u; "
        "dn(u) = 300*u on x = 1; dn(u) = 0 on boundary and not x = 1",
        [-9e4],
    ),
    "well in one unknown": (
        LINE + "unknown v(x); eigenvalue E lowest 2; -u'' = E*u; -1e-6*v'' + 1e6*(x - 0.3713)^2*v = E*v; "
        "v = 0 on boundary" + WALLS,
        [1, 3],
    ),
    "wall that reads another place": (
        LINE + "eigenvalue E lowest 1; -u'' = E*u; u(0) = 0; u'(1) = 200*u(1) + u(0.5)",
        [-4e4],
    ),
    "short waves of fourth order": (
        LINE + "eigenvalue E lowest 2; 1e-5*u'''' + u'' = E*u; u'' = 0 on boundary" + WALLS,
        sorted(1e-5 * (n * math.pi) ** 4 - (n * math.pi) ** 2 for n in range(1, 200))[:2],
    ),
    "inverse square": (
        LINE + "eigenvalue E lowest 1; -u'' - 0.2*u/x^2 = E*u" + WALLS,
        [optimize.brentq(lambda k: special.jv(0.05**0.5, k), 2, 4) ** 2],
    ),
    "Morse": (
        "domain x in [-4, 50]; unknown u(x); eigenvalue E lowest 3; -u'' + 9*(exp(-2*x) - 2*exp(-x))*u = E*u" + WALLS,
        [-6.25, -2.25, -0.25],
    ),
    "Coulomb": (
        "domain x in [0, 1000]; unknown u(x); eigenvalue E lowest 10; -u'' - u/x = E*u" + WALLS,
        [-0.25 / n**2 for n in range(1, 11)],
    ),
    "near": (
        "domain x in [-45, 45]; unknown u(x); eigenvalue E near 600.2; -u''/2 + (x^2 - 1)*u/2 = E*u" + WALLS,
        [600],
    ),
    "many": (LINE + "eigenvalue E lowest 60; -u'' = E*u" + WALLS, STRING),
    "many, with no waves to go by": (
        LINE + "unknown v(x); eigenvalue E lowest 45; u' = v; -v' = E*u" + WALLS,
        STRING[:45],
    ),
    "drift": (LINE + "eigenvalue E lowest 2; -u'' + 30*u' = E*u" + WALLS, [225 + level for level in STRING[:2]]),
}


def solve(text):
    return symnn.solve(text.replace("; ", "\n"))


@pytest.mark.parametrize("name", KNOWN)
def test_no_eigenvalue_is_missed(name):
    text, truth = KNOWN[name]
    summary = solve(text).summary
    assert summary["status"] == "converged"
    assert summary["eigenvalues"] == pytest.approx(truth, rel=1e-6)
    assert any("may have gaps" in note for note in summary["notes"]) == ("no waves" in name)


def test_the_count_catches_a_search_that_skips_one(monkeypatch):
    place, calls = Search._place_shifts, []

    def too_high_at_first(search, values):
        place(search, values)
        calls.append(values)
        if len(calls) <= 3:
            search.shifts = {0: STRING[1] - 1}

    monkeypatch.setattr(Search, "_place_shifts", too_high_at_first)
    found = solve(LINE + "eigenvalue E lowest 1; -u'' + 1000*u = (E + 1000)*u" + WALLS).summary
    assert found["eigenvalues"] == pytest.approx(STRING[:1])


@pytest.mark.parametrize(("barrier", "mixed"), [(400, False), (2500, True), (10000, True)])
def test_the_modes_of_a_double_well_are_resolved_or_said_to_be_mixed(barrier, mixed):
    summary = solve(
        f"domain x in [-1, 1]; unknown u(x); eigenvalue E lowest 1; "
        f"-u'' + ({barrier} if abs(x) < 0.25 else 0)*u = E*u; report left = integral(u^2 if x < 0 else 0)" + WALLS
    ).summary
    uncertainty = summary["uncertainty"]["left"]
    assert summary["status"] == "converged"
    assert any("repeated" in note for note in summary["notes"]) == mixed == (uncertainty > 1e-6)
    assert abs(summary["reports"]["left"] - 0.5) <= 3 * uncertainty


def test_a_drum_reaches_eight_digits_on_its_cut_cells():
    text = "domain x, y in disk((0, 0), 1); unknown u(x, y); eigenvalue E lowest 6; -laplace(u) = E*u"
    summary = solve(text + WALLS + "; train tolerance = 1e-8").summary
    assert summary["status"] == "converged"
    assert summary["eigenvalues"][::5] == pytest.approx(special.jn_zeros(0, 2) ** 2, rel=1e-8)


@pytest.mark.filterwarnings("ignore:complex_eigenvalue")
def test_a_complex_pair_is_named():
    text = "domain x in [0, 2*pi]; periodic x; unknown u(x); eigenvalue E lowest 3; -u'' + u' = E*u"
    assert solve(text).summary["status"] == "complex_eigenvalue"
