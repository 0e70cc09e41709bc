"""Five optimizers behind one loop, on a flat vector of weights."""

from symnn.runtime.neural.optimizers.local_models import Curvature, LeastSquares, Team
from symnn.runtime.neural.optimizers.loop import BLIND, Outcome, minimize
from symnn.runtime.neural.optimizers.objective import LocalModel, Objective
from symnn.runtime.neural.optimizers.second_order import Damping, gauss_newton

__all__ = [
    "BLIND",
    "Curvature",
    "Damping",
    "LeastSquares",
    "LocalModel",
    "Objective",
    "Outcome",
    "Team",
    "gauss_newton",
    "minimize",
]
