import pytest
import torch

from symnn.runtime.neural.optimizers import LeastSquares, minimize
from symnn.runtime.neural.optimizers.local_models import gram


def vector(*values):
    return torch.tensor(values, dtype=torch.float64)


class Squares:
    """A sum of squares, differentiated by autograd."""

    def __init__(self, residual):
        self.residual = residual

    def loss(self, weights):
        return self.residual(weights).square().sum()

    def gradient(self, weights):
        return self.loss(weights), torch.autograd.functional.jacobian(self.loss, weights)

    def hessian(self, weights):
        return torch.autograd.functional.hessian(self.loss, weights)

    def linearise(self, weights):
        jacobian = torch.autograd.functional.jacobian(self.residual, weights)
        return LeastSquares(self.residual(weights), jacobian, lambda step: self.residual(weights + step))


ROSENBROCK = Squares(lambda w: torch.stack([10 * (w[1] - w[0] ** 2), 1 - w[0]]))


@pytest.mark.parametrize("method", ["lbfgs", "newton", "gauss_newton"])
def test_finds_the_end_of_a_curved_valley(method):
    outcome = minimize(ROSENBROCK, vector(-1.2, 1), method, 100)
    assert torch.allclose(outcome.weights, vector(1, 1), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("method", "options", "oracle"),
    [
        ("adam", {"rate": 0.01}, lambda w: torch.optim.Adam([w], lr=0.01)),
        ("gradient", {"rate": 1e-4, "momentum": 0.8}, lambda w: torch.optim.SGD([w], lr=1e-4, momentum=0.8)),
    ],
)
def test_takes_the_same_steps_as_torch(method, options, oracle):
    seen = []
    minimize(ROSENBROCK, vector(-1.2, 1), method, 30, watch=lambda step, w, loss: seen.append(w), **options)
    weights = vector(-1.2, 1).requires_grad_()
    optimizer = oracle(weights)
    for _ in range(30):
        optimizer.zero_grad()
        ROSENBROCK.loss(weights).backward()
        optimizer.step()
    assert torch.allclose(seen[-1], weights, rtol=1e-12, atol=0)


def test_newton_survives_singular_and_indefinite_hessians():
    singular = Squares(lambda w: w.sum()[None] - 1)
    assert torch.allclose(minimize(singular, vector(0, 0), "newton", 10).weights, vector(0.5, 0.5), atol=1e-5)
    hilltop = Squares(lambda w: w**2 - 1)
    assert torch.allclose(minimize(hilltop, vector(0.01, -0.02), "newton", 50).weights, vector(1, -1))


@pytest.mark.parametrize("method", ["gradient", "adam", "lbfgs", "newton", "gauss_newton"])
def test_projected_steps_stay_feasible(method):
    bowl = Squares(lambda w: w - vector(-1, 2))
    rate = 0.1 if method in ("gradient", "adam") else None
    outcome = minimize(bowl, vector(1, 1), method, 200, rate=rate, project=lambda w: w.clamp_min(0))
    assert torch.allclose(outcome.weights, vector(0, 2), atol=1e-3)


def test_divergence_keeps_the_best_weights():
    outcome = minimize(ROSENBROCK, vector(-1.2, 1), "gradient", 100, rate=1.0)
    assert outcome.reason == "diverged"
    assert torch.equal(outcome.weights, vector(-1.2, 1))


@pytest.mark.parametrize("shape", [(30, 5), (5, 30), (500, 400), (400, 500)])
def test_every_factorisation_gives_the_damped_step(shape):
    generator = torch.Generator().manual_seed(0)
    jacobian = torch.randn(shape, dtype=torch.float64, generator=generator)
    residual = torch.randn(shape[0], dtype=torch.float64, generator=generator)
    step, promised = LeastSquares(residual, jacobian).step(vector(0.3)[0])
    assert torch.allclose(gram(jacobian.T), jacobian.T @ jacobian)
    assert torch.allclose(jacobian.T @ (jacobian @ step + residual), -0.3 * step)
    assert float(promised) == pytest.approx(
        float(residual.square().sum() - (residual + jacobian @ step).square().sum())
    )
