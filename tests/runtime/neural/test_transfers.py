"""What a training step copies between host and device, counted without a GPU."""

from collections import Counter

import pytest
import torch
from compiling import ENDS, LINE, SQUARE, program
from torch.overrides import TorchFunctionMode

from symnn.runtime.neural import training
from symnn.runtime.neural.descent import Descent
from symnn.runtime.neural.monitor import Monitor
from symnn.runtime.neural.optimizers import Curvature, LeastSquares
from symnn.runtime.neural.projection import Projected
from symnn.runtime.neural.search import Run
from symnn.runtime.result import Session

READS = {"item", "tolist", "numpy", "cpu", "__array__", "__bool__", "__float__", "__int__", "__index__", "__format__"}
READS |= {"equal", "nonzero", "unique", "masked_select"}  # whose result, or its shape, the host must wait for
UPLOADS = {"tensor", "as_tensor", "new_tensor"}

LINEAR = LINE + "-u'' = u; exact u = sin(x)/sin(1)" + ENDS
NONLINEAR = SQUARE + "unknown v(x, y); laplace(u) = u*v; v_x + u_y = v; u = x on boundary; v = 1 on x = 0"
INTEGRAL = LINE + "u' + u^2 = integral(u(s), s, 0, x); u(0) = u(1)^2"


class Transfers(TorchFunctionMode):
    """Counts the calls that would copy to or from a GPU."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        if name in READS:
            self.counts["reads"] += 1
        elif name in UPLOADS and not isinstance(args[name == "new_tensor"], torch.Tensor):
            self.counts["uploads"] += 1
        elif name in ("__getitem__", "__setitem__"):
            for index in args[1] if isinstance(args[1], tuple) else args[1:2]:
                if isinstance(index, torch.Tensor):
                    self.counts["reads"] += index.dtype == torch.bool or index.dim() == 0
                else:
                    self.counts["uploads"] += not isinstance(index, int | slice | None | type(...))
        return function(*args, **kwargs or {})


@pytest.fixture
def steps(monkeypatch):
    """Trains, and gives the counts between one step and the next, with the number of damped trials in between."""
    transfers, marks = Transfers(), []

    def spy(owner, name, before):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: (before(), original(*arguments))[1])

    spy(Monitor, "note", lambda: marks.append(transfers.counts.copy()))
    for model in (LeastSquares, Curvature):
        spy(model, "step", lambda: transfers.counts.update(["trials"]))
    for owner, name in ((Descent, "leg"), (Run, "_judge"), (Projected, "__init__")):
        spy(owner, name, lambda: transfers.counts.update(["pauses"]))

    def train(text, **settings):
        loaded = program(text, train={"boundary": "penalty", "points": 49} | settings)
        monkeypatch.setattr("symnn.runtime.neural.estimate._against_tiles", lambda program, norm, rough, session: rough)
        with transfers:
            training.train(loaded, Session())
        return [after - before for before, after in zip(marks[1:], marks[2:], strict=False)]

    return train


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (LINEAR, {"network": "sigmoid(4)", "optimizer": "adam"}),
        (LINEAR, {"network": "tanh(4)", "optimizer": "adam", "loss": "ritz"}),
        (LINEAR, {"network": "legendre(4)", "optimizer": "adam", "loss": "galerkin"}),
        (LINEAR, {"network": "muntz(2)", "optimizer": "gradient", "rate": 1e-6, "momentum": 0.5}),
        (NONLINEAR, {"network": "tanh(3, 3)", "optimizer": "adam"}),
        (INTEGRAL, {"network": "sine(3)", "optimizer": "adam"}),
    ],
)
def test_first_order_steps_read_their_losses_once_in_a_hundred(steps, text, settings):
    counted = steps(text, steps=250, **settings)
    assert len(counted) == 249
    assert sum(counted, Counter()) == Counter(reads=2)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (NONLINEAR, {"network": "tanh(4)", "optimizer": "gauss_newton"}),
        (NONLINEAR, {"network": "tanh(3)", "optimizer": "newton"}),
        (NONLINEAR, {"network": "tanh(10, 10)"}),
        (INTEGRAL, {"network": "tanh(4)", "optimizer": "gauss_newton"}),
        (LINEAR, {"network": "tanh(4)"}),
        (LINEAR, {"network": "tanh(4)", "loss": "ritz"}),
    ],
)
def test_a_damped_step_reads_once_for_each_trial(steps, text, settings):
    """Between some steps, default training pauses to judge the network or to move its points."""
    counted = [step for step in steps(text, steps=11, **settings) if not step["pauses"]]
    assert len(counted) >= 5
    assert [(step["reads"], step["uploads"]) for step in counted] == [(step["trials"], 0) for step in counted]


def test_lbfgs_reads_once_for_each_point_of_its_line_search(steps, monkeypatch):
    monkeypatch.setattr(
        "symnn.runtime.neural.optimizers.first_order.FLATTER_SLOPE", 1e9
    )  # so that short steps pass at once
    counted = steps(NONLINEAR, network="tanh(3)", optimizer="lbfgs", rate=1e-4, steps=6)
    assert counted == [Counter(reads=1)] * 5
