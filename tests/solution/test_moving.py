"""Pickles, copies and moves of solutions and their modules. No GPU is used: `meta` and a pretended one stand in."""

import copy
import io
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from compiling import ENDS, HEAT, LINE
from pretend_gpu import PretendGpu

import symnn

DISK = "domain x, y in disk((0.4, 0.4), 1) & rectangle((0, -1), (2, 2)); unknown u(x, y); "
PROBLEMS = {
    "shape": DISK + "laplace(u) = 0; u = x*y on boundary; train tolerance = 1e-3",
    "march": HEAT + "u_t = u_xx/9; u = 0 on boundary; u(x, 0) = sin(pi*x); train tolerance = 1e-3",
    "modes": LINE + "eigenvalue k lowest 2; -u'' = k*u; u = 0 on boundary",
    "named": LINE + "u'' = u" + ENDS + "; network tanh(6) + legendre(3); train steps = 10, boundary = exact",
    "function": LINE + "let k(s) = 1; diff(k(u)*u', x) = 0; report q = k(u)*u'" + ENDS,
}
DECISION = Path(__file__).parents[2] / "problems" / "site_selection.pde"


@cache
def solved(name):
    return symnn.solve(PROBLEMS[name].replace("; ", "\n"), set={"k": torch.nn.Softplus()} if name == "function" else {})


def through_torch(thing):
    torch.save(thing, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


COPIES = [lambda thing: pickle.loads(pickle.dumps(thing)), copy.deepcopy, through_torch]


def points_for(module):
    return torch.linspace(0.1, 0.9, 4 * len(module.inputs), dtype=torch.float64).reshape(4, -1)


@pytest.mark.parametrize("name", PROBLEMS)
def test_copies_give_the_same_values_and_share_no_weights(name):
    solution = solved(name)
    module, values = solution.module(), solution.values()
    points = points_for(module)
    for copied in COPIES:
        twin, inner = copied(solution), copied(torch.nn.Sequential(module))
        assert all(np.array_equal(each, values[column], equal_nan=True) for column, each in twin.values().items())
        assert twin.summary == solution.summary and twin.summary is not solution.summary
        assert torch.equal(inner(points), module(points))
        for weights in (twin.networks[0].weights, *inner.parameters()):
            weights.data.zero_()
        assert module(points).abs().sum() > 0.1


def test_a_batch_with_a_python_function_is_copied():
    text = (LINE + "param a = 1; let k(s) = 1; u'' = a*k(x)" + ENDS).replace("; ", "\n")
    for k in (torch.exp, "x^2"):
        batch = symnn.solve(text, set={"a": [1, 2, 3], "k": k})
        for twin in (copied(batch) for copied in COPIES):
            assert np.array_equal(twin.eval("k(x)*u", x=0.3), batch.eval("k(x)*u", x=0.3))
            assert twin[1](x=0.3) == pytest.approx(batch(x=0.3)[1])


def test_a_decision_is_copied():
    solution = symnn.solve(DECISION)
    assert all(copied(solution).memberships == solution.memberships for copied in COPIES)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_module_moves_and_casts_and_leaves_its_solution(name):
    module = solved(name).module()
    points = points_for(module)
    before = module(points)
    assert torch.equal(module.float()(points), before.float())
    result = torch.nn.Sequential(module).to("meta", torch.float64)(points.to("meta"))
    assert (result.device.type, result.shape, result.dtype) == ("meta", before.shape, torch.float64)
    assert torch.equal(solved(name).module()(points), before)


@pytest.mark.parametrize("name", [*PROBLEMS, "decision"])
def test_a_solution_goes_to_the_gpu_and_back(name, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    solution = symnn.solve(DECISION) if name == "decision" else solved(name)
    with PretendGpu():
        there = solution.to("cuda")
        assert (there.device.type, solution.device.type) == ("cuda", "cpu")
        tables, back = there.tables(), [there.to("cpu"), pickle.loads(pickle.dumps(there))]
    assert all(each.device.type == "cpu" for each in back)
    for found in (tables, *(each.tables() for each in back)):
        np.testing.assert_equal(found, solution.tables())
