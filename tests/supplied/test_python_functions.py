"""Coefficients that are Python functions: against closed forms, and where samples alone could mislead."""

import math

import numpy as np
import pytest
import torch
from compiling import ENDS, LINE, SQUARE

import symnn
from symnn.supplied.survey import survey

X = np.linspace(0, 1, 21)
CONDUCTION = LINE + "let k(s) = 1; diff(k(u)*u', x) = 0" + ENDS + "; report q = k(u)*u' at x = 0"
SOURCE = LINE + "let k(x) = 1; -u'' = k(x); u = 0 on boundary"


def solved(text, function, **options):
    return symnn.solve(text.replace("; ", "\n"), set={"k": function}, **options)


def test_a_function_of_the_unknown():
    solution = solved(CONDUCTION, torch.exp)
    assert solution.status == "converged"
    assert np.allclose(solution(x=X), np.log1p((math.e - 1) * X), 0, 1e-9)
    assert solution.eval("k''(u)", x=1) == pytest.approx(math.e)
    assert any("checked by samples" in note for note in solution.summary["notes"])


def test_a_plain_let_takes_its_arguments_by_name():
    solution = solved(LINE + "param a = 2; let k = 1; u'' = k" + ENDS, lambda a, x: 3 * a * x)
    assert np.allclose(solution(x=X), X**3, 0, 1e-10)


def test_a_report_reads_a_module_with_a_kink():
    network = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.ReLU(), torch.nn.Linear(1, 1))
    torch.nn.utils.vector_to_parameters(torch.tensor([1, -0.25, 2, 1]), network.parameters())
    solution = solved(CONDUCTION, network)
    assert abs(solution.reports["q"] - (1 + 0.75**2)) <= solution.summary["uncertainty"]["q"] < 1e-5


def test_a_solution_is_the_source_of_another():
    first = solved(SOURCE, lambda x: 2)
    assert np.allclose(solved(SOURCE, first)(x=X), (X**4 - 2 * X**3 + X) / 12, 0, 1e-10)


def test_a_module_is_copied_into_float64_and_gets_a_matrix():
    layer = torch.nn.Linear(2, 1)
    (a, b), c = layer.weight[0].tolist(), layer.bias.item()
    solution = solved(SQUARE + "let k(x, y) = 0; laplace(u) = 0; u = k(x, y) on boundary", layer)
    assert layer.weight.dtype == torch.float32
    layer.bias.data += 1
    assert solution(x=0.3, y=0.6) == pytest.approx(0.3 * a + 0.6 * b + c, abs=1e-10)
    assert solution.eval("k(x, y)", x=0, y=0) == pytest.approx(c)


@pytest.mark.parametrize(
    "pulse",
    [
        lambda x: torch.exp(-(((x - 0.3137) / 1e-6) ** 2)) / (1e-6 * math.sqrt(math.pi)),
        lambda x: ((x - 0.3137).abs() < 2**-17) * 2.0**16,
    ],
)
def test_a_narrow_source_is_not_missed(pulse):
    solution = solved(SOURCE, lambda x: 2 + pulse(x))
    green = np.minimum(X * (1 - 0.3137), 0.3137 * (1 - X))
    assert solution.status == "converged"
    assert np.allclose(solution(x=X), X * (1 - X) + green, 0, 1e-6)


def test_the_flux_is_kept_across_a_jump():
    solution = solved(CONDUCTION.replace("k(u)", "k(x)"), lambda x: torch.where(x < 1 / 3, 0.1, 5))
    assert solution.reports["q"] == pytest.approx(1 / (10 / 3 + 2 / 15), rel=1e-10)


def test_a_compiled_problem_surveys_a_closure_that_has_changed():
    wall = torch.tensor(0.25)
    compiled = symnn.compile(
        CONDUCTION.replace("k(u)", "k(x)").replace("; ", "\n"), set={"k": lambda x: 1 + (x > wall)}
    )
    wall += 0.5
    assert symnn.solve(compiled).reports["q"] == pytest.approx(1 / (0.75 + 0.25 / 2))


def test_the_generated_loss_is_differentiated_through_a_function():
    gradients = []
    for k in (torch.exp, "exp(s)"):
        compiled = symnn.compile(CONDUCTION.replace("; ", "\n"), set={"k": k})
        exec(compiled.source, model := {"FUNCTIONS": compiled.data["functions"]})
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Linear(1, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1)).double()
        gradients.append(torch.autograd.grad(model["loss"](network), network[0].weight)[0])
    torch.testing.assert_close(*gradients)


def edge_is_missed(seed):
    """A jump or a kink of any height from 1e-6, at any place in any range, on a smooth function."""
    rng = np.random.default_rng(seed)
    length, is_jump, height = 10 ** rng.uniform(-6, 6), seed % 2, 10 ** rng.uniform(-6 if seed % 2 else -3, 3)
    lo = length * rng.choice([0, -0.5, -1, 3, 300])
    place, waves = lo + length * rng.choice([0.5, 0.75, 1e-3, *rng.random(5)]), rng.choice([0, 3, 30]) / length

    def values(points):
        x = points[..., 0]
        return 2 + np.sin(waves * (x - lo)) + height * ((x > place) if is_jump else abs(x - place) / length)

    found = survey(values, np.array([lo]), np.array([lo + length]))
    slack = 64 * np.spacing(abs(lo) + length) if is_jump else 1e-8 * length
    right = len(found.planes[0]) == 1 and abs(found.planes[0][0] - place) <= slack
    return not right or bool(found.edges(values, found.size).jumps.any()) != is_jump


def test_edges_are_found_at_any_place_and_scale():
    assert [seed for seed in range(24) if edge_is_missed(seed)] == []


def test_a_survey_finds_planes_and_a_spot_beside_a_kink():
    def box(p):
        return p[..., 0] * p[..., 1] + (abs(p - [0.4, 0.5]) < [0.1, 0.23]).all(-1)

    def spot(p):
        return abs(p[..., 0] - p[..., 1]) + np.exp(-((p - [0.31, 0.62]) ** 2).sum(-1) / 1e-6)

    assert [each.tolist() for each in survey(box, np.zeros(2), np.ones(2)).planes] == [[0.3, 0.5], [0.27, 0.73]]
    found = survey(spot, np.zeros(2), np.ones(2))
    assert any(
        ((each.lo < [0.31, 0.62]) & (each.hi > [0.31, 0.62]) & (each.hi - each.lo < 0.02)).all() for each in found.rough
    )
    assert not any(map(len, found.planes))


@pytest.mark.parametrize(
    ("text", "function", "words"),
    [
        (CONDUCTION, lambda s: torch.where(s < 0.3, 1, 5), r"jumps by 4 at k\(0.3\), and the problem differentiates"),
        (CONDUCTION, lambda s: 1 + s + s.detach() ** 2, "does not match its values"),
        (CONDUCTION, lambda s: np.exp(s.numpy()), "torch alone"),
        (SOURCE, lambda x: x - x.mean(), "its own point alone"),
        (SOURCE, lambda x: x.float(), "float32"),
        (SOURCE, lambda x: torch.stack([x, x], 1), "one real number for each point"),
        (SOURCE, lambda x, y: x, "has 1 argument"),
        (LINE + "let k = 1; u'' = k" + ENDS, lambda z: z, "`z` must be names in the file"),
        (LINE + "let k = 1; u'' = k" + ENDS, lambda k: k, "in its turn"),
        (LINE + "param k = 1; u'' = k" + ENDS, torch.sin, "replaces a `let`"),
        (SQUARE + "let k = 1; laplace(u) = k; u = 0 on boundary", lambda x, y: x * x + y < 0.5, "on no plane"),
    ],
)
def test_what_would_be_wrong_is_refused(text, function, words):
    with pytest.raises(symnn.InputError, match=words):
        solved(text, function)


def test_a_saved_solution_opens_without_its_function_and_knows_it_again(tmp_path):
    solution = solved(CONDUCTION, torch.exp)
    solution.save(tmp_path / "out", pictures=False)
    bare = symnn.load(tmp_path / "out")
    assert bare(x=0.5) == solution(x=0.5) and bare.summary == solution.summary
    with pytest.raises(symnn.InputError, match=r'set=\{"k": function\}'):
        bare.eval("k(u)", x=0.5)
    assert symnn.load(tmp_path / "out", set={"k": torch.exp}).eval("k(u)", x=1) == pytest.approx(math.e)
    with pytest.raises(symnn.InputError, match="not the `k` that was solved with"):
        symnn.load(tmp_path / "out", set={"k": torch.cosh})
