"""Which networks, losses and optimizers combine, and what is chosen by default."""

import pytest
import torch
from variational_tools import program_of

from symnn.compiler import compile_text
from symnn.diagnostics import InputError
from symnn.output.explain import as_text, explain

LINE = "domain x in [0, 1]\nunknown u(x)\nu(0) = 0\nu(1) = 1\n"
PLAIN = LINE + "u'' = u\n"
JUMP = LINE + "diff((1 if x < 0.5 else 2)*u', x) = 0\n"
SQUARE = "domain x, y in [0, 1]\nunknown u(x, y)\nlaplace(u) = 1\nu = 0 on boundary\n"


@pytest.mark.parametrize(
    ("text", "train", "network", "loss", "boundary"),
    [
        (PLAIN, {}, [], "residual", "penalty"),
        (PLAIN, {"network": "tanh(8)"}, ["tanh"], "residual", "exact"),
        (PLAIN, {"network": "tanh(8)", "penalty": 10}, ["tanh"], "residual", "penalty"),
        (PLAIN, {"network": "muntz(2)"}, ["muntz"], "residual", "penalty"),
        (PLAIN, {"network": "hat(9)"}, ["hat"], "galerkin", "exact"),
        (PLAIN, {"network": "relu(8)", "loss": "ritz"}, ["relu"], "ritz", "exact"),
        (PLAIN, {"loss": "ritz"}, ["tanh"], "ritz", "exact"),
        (PLAIN, {"loss": "galerkin"}, ["legendre"], "galerkin", "exact"),
        (PLAIN, {"optimizer": "adam"}, ["tanh"], "residual", "exact"),
        (JUMP, {"network": "tanh(8)"}, ["tanh"], "ritz", "exact"),
        (LINE + "minimize integral(u'^2)", {"network": "tanh(8)"}, ["tanh"], "ritz", "exact"),
    ],
)
def test_defaults(text, train, network, loss, boundary):
    settings = program_of(text, **train).settings
    assert ([kind for kind, _ in settings.network], settings.loss, settings.boundary) == (network, loss, boundary)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN + "network relu(8)", "case.pde:6:.*derivative of order 2"),
        (PLAIN + "network tanh(4) + relu(4)", "derivative of order 2"),
        (PLAIN + "network hat(9)\ntrain loss = residual", "derivative of order 2"),
        (PLAIN + "network hat(1)", "at least 2"),
        (PLAIN + "network tanh(5000)", "4,000 units"),
        (PLAIN + "network hat(9) + legendre(3)", "sum of networks"),
        (PLAIN + "network legendre(3, 3)", "one size"),
        (PLAIN + "network tanh(2000, 2000)", "which is the limit"),
        (PLAIN + "network tanh(60, 60)\ntrain optimizer = newton", "takes up to"),
        (PLAIN + "network tanh(8)\ntrain rate = 0.1", "belongs to an optimizer"),
        (PLAIN + "train points = 100", "chooses its own `points`"),
        (SQUARE + "network muntz(2)", "one coordinate"),
        ("domain x in [-1, 1]\nunknown u(x)\nu = x\nnetwork muntz(2)", "below 0"),
        (JUMP + "network tanh(8)\ntrain loss = residual", "case.pde:5:.*jumps"),
        (
            "domain x in [0, 1]\nunknown u(x)\neigenvalue E\n-u'' = E*u\nu = 0 on boundary\nnetwork tanh(8)",
            "eigenvalues",
        ),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        program_of(text)


@pytest.mark.parametrize("train", [{"optimizer": "newton"}, {"loss": "ritz"}])
def test_second_derivatives_agree_with_autograd(train):
    program = program_of(LINE + "diff((1 + u'^2)*u', x) = exp(u)", network="tanh(8)", **train)
    (kernel,) = [term.kernel for term in program.terms if term.kernel.hessian]
    x, jets = torch.tensor(0.3, dtype=torch.float64), torch.linspace(0.2, 0.9, len(kernel.probes), dtype=torch.float64)
    wanted = torch.autograd.functional.hessian(lambda jets: kernel.call(x, *jets)[0], jets)
    found = torch.tensor([[float(entry) for entry in row] for row in kernel.hessian(x, *jets)], dtype=torch.float64)
    assert torch.allclose(found, wanted, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            "domain x in [1, 2]\nunknown u(x)\nu'' + u'/x = 4\nu(1) = 1\nu'(2) + 3*u(2) = 16\ntrain loss = ritz",
            [
                "u = (x - 1)*N + 1",
                "weight = -x",
                "3*u^2 - 32*u",
                "Natural: the conditions on line 5",
                "H(u_x, u_x) = x",
            ],
        ),
        (
            "domain x in [0, 1]\ntime t in [0, 1]\nunknown u(x, t)\nu_t = u_xx\nu(x, 0) = 1\nu = 0 on boundary",
            ["disagrees with `u = 0 on boundary`", "u_t*v + u_x*v_x", "`u_t` makes this an evolution"],
        ),
    ],
)
def test_explain_shows_each_derivation_or_why_there_is_none(text, lines):
    shown = " ".join(as_text(explain(compile_text(text))).split())
    assert [line for line in lines if line not in shown] == []
