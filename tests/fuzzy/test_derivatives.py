import numpy as np
import pytest
import sympy as sp
import torch
from fuzzy_models import RandomModel, decision, target

from symnn.fuzzy.derive import BAD, GOOD, TARGET, derive_formula
from symnn.fuzzy.model.decision import Shape
from symnn.fuzzy.runtime.simplex import Simplices
from symnn.fuzzy.runtime.targets import Error, Targets


def misses(model, weights, wanted, loss):
    found = []
    for node, scores in wanted.items():
        bad, good = model.powers(weights)[node]
        for row, score in scores.items():
            numerator = bad[row] - score * (bad[row] + good[row])
            found.append(numerator if loss == "equivalent" else numerator / (bad[row] + good[row]))
    top = model.scores(weights)
    return torch.stack([*found, (0.9 - top[0] + top[4]).relu(), (0.001 - top[2] + top[1]).relu()])


@pytest.mark.parametrize("loss", ["squared", "equivalent"])
@pytest.mark.parametrize("seed", range(8))
def test_derivatives_agree_with_autograd(seed, loss):
    rng = np.random.default_rng(seed)
    model = RandomModel.draw(rng)
    wanted = {model.top: {0: 0.3, 1: 0.8, 3: 0.5}, "n0": {1: 0.4, 2: 0.6}}
    targets = [*(target(*pair) for pair in wanted.items()), "prefer a0 over a4 by 0.9", "prefer a2 over a1"]
    built = decision(model.text(*targets, f"train loss = {loss}"))
    error = Error(Targets.of(built.program, built.tree, loss), built.stated)
    order = [built.places.index(place) for place in model.places]

    def truth(weights):
        return misses(model, weights, wanted, loss).square().sum() / 2

    at = torch.tensor(model.stated)
    jacobian = torch.autograd.functional.jacobian(lambda weights: misses(model, weights, wanted, loss), at)
    pairs = [
        (error.value, truth(at)),
        (error.gradient[order], torch.autograd.functional.jacobian(truth, at)),
        (error.hessian()[order][:, order], torch.autograd.functional.hessian(truth, at)),
        (error.hessian(exact=False)[order][:, order], jacobian.T @ jacobian),
    ]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs, rtol=1e-9, atol=1e-10)


def test_derivatives_are_finite_where_a_sum_is_zero():
    built = decision("""
        alternatives best, worst, mixed
        benefit a = [2, 0, 1], b = [2, 0, 2], c = [2, 0, 0]
        fuzzy low = {a: 1, b: 0} with distance = 1.5, power = 0.5
        fuzzy top = {low: 1, c: 1} with distance = 2, power = 1
        target top = {best: 0.9, worst: 0.1, mixed: 0.5}
    """)
    error = Error(Targets.of(built.program, built.tree, "squared"), built.stated)
    assert error.scores[-1][:2].tolist() == [1, 0]
    assert error.gradient.isfinite().all() and error.gradient.any() and error.hessian().isfinite().all()


def test_the_equivalent_error_is_the_papers_and_obeys_its_bound():
    errors, total = derive_formula(Shape(1, 2)).errors, sp.Symbol("I")
    squared, equivalent = (errors[name].value.subs({BAD: total, GOOD: 1 - total}) for name in errors)
    denominator = total**2 + (1 - total) ** 2
    assert sp.expand(equivalent - (total**2 - TARGET * denominator) ** 2 / 2) == 0
    ratios = [sp.cancel(squared / equivalent).subs(total, sp.Rational(k, 10)) for k in range(11)]
    assert (min(ratios), max(ratios)) == (1, 4)


def test_the_code_does_not_grow_with_the_depth_of_the_tree():
    from symnn.compiler import compile_text

    def functions(depth):
        chain = [f"fuzzy n{i + 1} = {{n{i}: 1, c: 3}}" for i in range(depth)]
        text = "\n".join(["alternatives a, b", "benefit c = [1, 2], n0 = [2, 1]", *chain])
        return compile_text(text, "deep.pde").source.count("def ")

    assert functions(200) == functions(2)


def test_projection_finds_the_nearest_allowed_weights():
    rng = np.random.default_rng(0)
    built = decision(RandomModel.draw(rng).text("fixed n0"))
    simplices = Simplices(built.tree, built.stated)
    for _ in range(20):
        point = torch.tensor(rng.normal(size=len(built.stated)))
        nearest = simplices.project(point)
        assert torch.equal(nearest[~simplices.free], built.stated[~simplices.free])
        for span in simplices.spans:
            away = (point - nearest)[span]
            assert nearest[span].min() >= 0 and float(nearest[span].sum()) == pytest.approx(1, abs=1e-14)
            assert away.max() <= away @ nearest[span] + 1e-13  # no corner lies beyond the tangent plane
