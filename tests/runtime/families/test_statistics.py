"""Statistics over random parameters, against closed forms."""

from math import exp, expm1, log, pi, sqrt
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import symnn

PROBLEMS = Path(__file__).parents[3] / "problems"
TIME = "time t in [0, 1]\nunknown u(t)\n"
DECAY = "param k ~ normal(1, 0.2)\n" + TIME + "u' = -k*u\nu(0) = 1\n"
ROD = "domain x in [0, 1]\nunknown u(x)\n-k*u'' = 1\nu = 0 on boundary\n"


def mean(mu, sigma):
    return exp(mu + sigma**2 / 2)


def std(mu, sigma):
    return mean(mu, sigma) * sqrt(expm1(sigma**2))


CASES = {
    "normal": (
        DECAY,
        {
            "quantile(u(1), 1e-6)": exp(-1 + 0.2 * norm.ppf(1e-6)),
            "quantile((k - 1)^2, 0.01)": (0.2 * norm.ppf(0.505)) ** 2,
            "mean(1 if u(1) > 1.1 else 0)": norm.sf((log(1.1) + 1) / 0.2),
            "mean(1 if 0.4 < u(1) < 0.4001 else 0)": np.diff(norm.cdf((np.log([0.4, 0.4001]) + 1) / 0.2))[0],
            "mean(exp(-((k - 1.1)/1e-3)^2))": sqrt(pi) * 1e-3 * norm.pdf(1.1, 1, sqrt(0.04 + 5e-7)),
            "mean((u(1) - mean(u(1)))^3)/std(u(1))^3": (exp(0.04) + 2) * sqrt(expm1(0.04)),
            "std(u) at t = 0.5": std(-0.5, 0.1),
            "t where mean(u) = 0.5": (1 - sqrt(1 - 0.08 * log(2))) / 0.04,
        },
    ),
    "heavy tail": ("param k ~ normal(0, 1.5)\n" + TIME + "u' = k*u\nu(0) = 1\n", {"mean(u(1)^3)": mean(0, 4.5)}),
    "lognormal": (
        "param k ~ lognormal(0, 0.5)\n" + ROD,
        {"mean(maximum(u))": mean(0, 0.5) / 8, "std(integral(u))": std(0, 0.5) / 12},
    ),
    "uniform": (
        "param a ~ uniform(0, 1), b ~ uniform(0, 1), c ~ uniform(0, 1)\n" + TIME + "u' = (a + b + c)*u\nu(0) = 1\n",
        {"mean(u(1))": (exp(1) - 1) ** 3, "quantile(u(1), 0.9)": exp(3 - 0.6 ** (1 / 3))},
    ),
    "rare in three": (
        "param a ~ normal(0, 0.1), b ~ normal(0, 0.1), c ~ normal(0, 0.1)\n" + TIME + "u' = a + b - c\nu(0) = 0\n",
        {"mean(1 if u(1) > 0.9 else 0)": norm.sf(0.9 / sqrt(0.03))},
    ),
    "of a report, and by a parameter": (
        "param k ~ uniform(1, b), b = 2\n" + TIME + "u' = -k*u\nu(0) = 2\nreport half = t where u = 1\n",
        {"mean(half)": log(2) ** 2, "-diff(mean(u(1)), b)": 2 * exp(-1) - 4 * exp(-2)},
    ),
    "beside a range": (
        "param k ~ uniform(1, 2), a in [1, 3]\n" + TIME + "u' = -k*u\nu(0) = a\n",
        {"a where mean(u(1)) = 0.5": 0.5 / (exp(-1) - exp(-2))},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_statistic_is_within_its_uncertainty(name):
    text, truths = CASES[name]
    solution = symnn.solve(text + "\n".join(f"report r{n} = {each}" for n, each in enumerate(truths)))
    assert solution.solved
    for n, (report, truth) in enumerate(truths.items()):
        assert abs(solution.reports[f"r{n}"] - truth) <= solution.summary["uncertainty"][f"r{n}"] < truth / 100, report


SINGULAR = {
    "k ~ uniform(0, 1)": {
        "mean(k^(-0.9))": 10,
        "mean(1/sqrt(1 - k))": 2,
        "mean(abs(k - 0.3)^(-0.9))": 10 * (0.3**0.1 + 0.7**0.1),
        "mean(1/((k - 0.3)^2 + 1e-16))": pi * 1e8 - 1 / 0.3 - 1 / 0.7,
        "quantile(1/k, 0.5)": 2,
        "mean(1/k)": None,
        "mean(1/(u(1) - 0.3))": None,
        "std(1/sqrt(k))": None,
    },
    "k ~ uniform(1000, 1001)": {"mean(1/sqrt(k - 1000))": 2},
    "k ~ uniform(0, 1), b ~ uniform(0, 1)": {"mean(k^(-0.9) + b^(-0.9))": 20, "mean(1/(k + b)^2)": None},
    "k ~ normal(0, 1)": {"mean(1 if u(1) > 7.8 else 0)": norm.sf(7.8), "quantile(u(1), 1 - 1e-7)": norm.isf(1e-7)},
}


@pytest.mark.parametrize("parameters", SINGULAR)
def test_singular_points_and_far_tails_count_in_the_uncertainty(parameters):
    reports = "\n".join(f"report r{n} = {each}" for n, each in enumerate(SINGULAR[parameters]))
    solution = symnn.solve(f"param {parameters}\n{TIME}u' = k\nu(0) = 0\n{reports}")
    for n, (report, truth) in enumerate(SINGULAR[parameters].items()):
        value, uncertainty = solution.reports[f"r{n}"], solution.summary["uncertainty"][f"r{n}"]
        assert value is None if truth is None else abs(value - truth) <= uncertainty < max(truth / 10, 1e-14), report


def test_an_event_beyond_all_members_is_not_called_impossible():
    solution = symnn.solve(f"param k ~ normal(0, 1)\n{TIME}u' = k\nu(0) = 0\nreport p = mean(1e6 if u(1) > 8.5 else 0)")
    assert solution.reports["p"] == 0 and 1e6 * norm.sf(8.5) < solution.summary["uncertainty"]["p"] < 1e-8


def test_what_does_not_exist_has_no_value():
    solution = symnn.solve(
        "param k ~ lognormal(0, 0.5)\n" + ROD + "report a = mean(exp(k))\nreport b = std(log(k - 1))"
    )
    assert solution.reports == {"a": None, "b": None}
    with pytest.warns(RuntimeWarning, match="can be `lognormal`"):
        symnn.solve("param k ~ normal(1, 0.3)\n" + ROD)


def test_members_that_fail_far_out_are_left_out_with_a_note():
    solution = symnn.solve(DECAY.replace("-k*u", "-k*u + (0 if k < 2 else 1e3*u^2)") + "report m = mean(u(1))")
    assert solution.solved and "are not in the estimate" in solution.summary["notes"][0]
    assert abs(solution.reports["m"] - mean(-1, 0.2)) <= solution.summary["uncertainty"]["m"] < 1e-4


def test_fields_show_means_and_spreads(tmp_path):
    symnn.solve(DECAY + "report upper = quantile(u, 0.9)").save(tmp_path)
    solution, t = symnn.load(tmp_path), np.array([0.5, 1])
    columns = solution.values({"t": t})
    assert list(columns) == ["t", "u", "u_std", "upper"] and (tmp_path / "plot.png").exists()
    assert columns["u"] == pytest.approx([mean(-0.5, 0.1), mean(-1, 0.2)]) == solution(t=t)
    assert columns["u_std"] == pytest.approx([std(-0.5, 0.1), std(-1, 0.2)])
    assert columns["upper"] == pytest.approx(np.exp(-t + 0.2 * t * norm.ppf(0.9)))
    assert solution(t=1, k=1.2) == pytest.approx(exp(-1.2))


def test_the_example_and_one_member_of_it():
    fin, (z, weights) = symnn.solve(PROBLEMS / "uncertain_fin.pde"), np.polynomial.hermite_e.hermegauss(20)

    def heat(h, k):
        return 80 * np.sqrt(h * k * pi**2 * 0.005**3 / 4) * np.tanh(0.05 * np.sqrt(4 * h / (k * 0.005)))

    truth = weights @ heat(25 * np.exp(0.3 * z[:, None]), 200 + 10 * z) @ weights / (2 * pi)
    assert abs(fin.reports["expected"] - truth) <= fin.summary["uncertainty"]["expected"] < 1e-6 * truth
    member = symnn.solve(PROBLEMS / "uncertain_fin.pde", set={"h": 30, "k": 190})
    assert member.reports == pytest.approx({"expected": heat(30, 190), "spread": 0, "guaranteed": heat(30, 190)})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("normal(1, 0.2)", "gauss(1, 0.2)", "not a distribution"),
        ("normal(1, 0.2)", "normal(1, 0)", "must be positive"),
        ("normal(1, 0.2)", "uniform(2, 1)", "is empty"),
        ("-k*u", "-k*mean(u)", "only in a `report`"),
        ("u(0) = 1", "u(0) = 1\nreport q = quantile(u, 95)", "must be a probability"),
        ("u(0) = 1", "u(0) = 1\nnetwork tanh(8)", "each member is solved by itself"),
        ("k ~ normal(1, 0.2)", "k = 1\nreport q = mean(u)", "the file has none"),
    ],
)
def test_refusals(old, new, message):
    with pytest.raises(symnn.InputError, match=message):
        symnn.compile(DECAY.replace(old, new))
