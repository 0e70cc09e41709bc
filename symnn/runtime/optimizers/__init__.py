"""Five optimizers behind one loop, on a flat vector of weights."""

from symnn.runtime.optimizers.local_models import Curvature, LeastSquares, Team
from symnn.runtime.optimizers.loop import BLIND, Outcome, minimize
from symnn.runtime.optimizers.objective import LocalModel, Objective
from symnn.runtime.optimizers.second_order import Damping, gauss_newton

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
