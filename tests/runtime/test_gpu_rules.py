"""Whole solves on `cuda`, under its rules but without a GPU: placement, agreement, and what a step reads back."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from pretend_gpu import PretendGpu

import symnn
from symnn.runtime.hp.run import Run

LINE, SQUARE = "domain x in [0, 1]; unknown u(x); ", "domain x, y in [0, 1]; unknown u(x, y); "
NONLINEAR = SQUARE + "laplace(u) = 10*u^3 + x; u = x*y on boundary; train tolerance = 1e-3"
PROBLEMS = {
    "nonlinear": NONLINEAR,
    "shape": "domain x, y in disk((0, 0), 1); unknown u(x, y); laplace(u) = 1; u = x on boundary; "
    "report m = maximum(u)",
    "materials": LINE + "let k = 5 if x < 0.3 else 1; diff(k*u', x) = 1; u = 0 on boundary; report s = integral(u)",
    "march": "domain x in [0, 1]; time t in [0, 1]; unknown u(x, t); u_t = u_xx/9; "
    "u = 0 on boundary; u(x, 0) = sin(pi*x)",
    "memory": "time t in [0, 1]; unknown u(t); caputo(u, t, 0.5) = t^2; u(0) = 0; train tolerance = 1e-4",
    "eigenvalues": LINE + "eigenvalue k lowest 1; -u'' = k*u; u = 0 on boundary",
    "named": LINE + "u'' = u; u = x on boundary; network tanh(6); train steps = 10",
    "deep": LINE + "u'' = u^2; u = x on boundary; network tanh(4, 4); train optimizer = adam, steps = 20",
    "five dimensions": "domain a, b, c, d, f in [0, 1]; unknown u(a, b, c, d, f); laplace(u) = 2; "
    "u = a^2 + b on boundary; train tolerance = 1e-4",
}


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    return PretendGpu()


def test_the_rules_are_enforced(gpu):
    with gpu:
        there = torch.ones(2, device="cuda")
        for breach in (lambda: there + torch.ones(2), there.numpy, lambda: torch.ones(2)[there.long()]):
            with pytest.raises((RuntimeError, TypeError), match="GPU"):
                breach()
        assert (there.cpu() + torch.ones(2)).tolist() == [2, 2]
    assert gpu.reads == {"arrays": 1}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_solve_on_the_gpu_agrees_with_the_cpu_and_is_saved(name, gpu, tmp_path):
    text = PROBLEMS[name].replace("; ", "\n") + "\n"
    with gpu:
        there = symnn.solve(text, device="cuda", out=tmp_path / "out")
        assert there.networks[0].weights.device.type == "cuda"
    here, saved = symnn.solve(text).values(), symnn.load(tmp_path / "out").values()
    assert all(np.allclose(saved[column], values, rtol=0, atol=1e-7) for column, values in here.items())


def test_a_step_on_tiles_reads_back_only_a_few_scalars(gpu, monkeypatch):
    marks, record = [], Run.record
    monkeypatch.setattr(Run, "record", lambda *arguments: (marks.append(gpu.reads.copy()), record(*arguments)))
    monkeypatch.setattr("symnn.runtime.hp.drivers.steady.QUICK_STEPS", 3)
    with gpu:
        symnn.solve(NONLINEAR.replace("; ", "\n").replace("x*y", "3*x*y") + "\n", device="cuda")
    steps = [after - before for before, after in pairwise(marks[:3])]
    assert len(steps) == 2
    assert all(step["arrays"] == 0 and step["scalars"] < 40 for step in steps)
