"""Tells a minimum of a controlled problem from a saddle, by the signs of its reduced Hessian's eigenvalues.

Tilting the cost by `-integral(v*f)` moves the optimal control f by inverse(H) v, where H is the Hessian on the changes
that keep the equations, the active requirements and the active bounds. One back-substitution with the factor of the
optimality system gives that product. Arnoldi's method then finds the ends of the spectrum, and a negative eigenvalue
shows a change that lowers the cost. Finding none is evidence only.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from symnn.program import Program
from symnn.runtime.evaluate import evaluate
from symnn.runtime.hp.assembly.coupling_rows import CouplingRows
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.drivers.newton import Fit, gauss_newton
from symnn.runtime.hp.drivers.starts import saved_state
from symnn.runtime.hp.linalg.factor import least_squares
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.result import Network, Result, Session

ARNOLDI_STEPS = 24  # the spectrum clusters at the control's own cost, so that the few outliers come early
NEGATIVE = 1e-6  # of the largest eigenvalue. Constraints give zeros, which the solution's error also blurs.
SETTLED = 0.3  # of a Ritz value: a smaller residual leaves its sign in no doubt
NEWTON_STEPS = 4  # from the solution itself, to find the integrals that the solver names


def is_free(program: Program, network: Network, unknown: int, points: Tensor) -> Tensor:
    """1 where a control lies between its bounds, and 0 where it is held at one."""
    if (trial := program.unknowns[unknown].trial) is None:
        return torch.ones_like(points[:, 0])

    def slope(*arguments: Any) -> Any:
        slopes = trial.call(*arguments)[1]
        return slopes[0], slopes

    return evaluate(program, network, replace(trial, call=slope), points)


@torch.inference_mode()
def is_saddle(program: Program, session: Session, result: Result) -> bool:
    run = Run(program, replace(session, start=result.networks[0]))
    state = saved_state(run)
    assert state is not None
    fit = gauss_newton(run, System(state[0], run.program.terms), state[1], run.tolerance, NEWTON_STEPS)
    blur = max(NEGATIVE, result.error_estimate / SETTLED**2)
    inverse = _InverseHessian(fit, blur)
    basis = inverse.start()[None]
    if not basis.any():
        return False
    basis, images = basis / basis.norm(), basis[:0]
    for _ in range(ARNOLDI_STEPS):
        run.check()
        images = torch.cat([images, (new := inverse(basis[-1]))[None]])
        for _ in range(2):
            new = new - basis @ new @ basis
        if not new.norm() > NEGATIVE * images.norm(dim=1).max():
            break
        basis = torch.cat([basis, new[None] / new.norm()])
    basis = basis[: len(images)]
    values, vectors = torch.linalg.eig(basis @ images.T)
    moved, kept = (vectors.T @ rows.to(vectors.dtype) for rows in (images, basis))
    settled = (moved - values[:, None] * kept).norm(dim=1) < SETTLED * values.abs()
    return bool((settled & (values.real < -blur * values.abs().max())).any())


class _InverseHessian:
    """It acts on values at the points of the stationarity conditions, times the roots of the points' weights."""

    def __init__(self, fit: Fit, blur: float) -> None:
        self.fit, program = fit, fit.space.program
        assert program.optimality is not None
        self.parts, owners, points, roots = [], [], [], []
        for (term, part), factors in zip(
            fit.system.unweighted.evaluate(fit.weights).parts, fit.system.weighting.parts, strict=True
        ):
            if term and term.against and term.against.unknown in program.optimality.chosen:
                rows: Any = part.rows
                place = rows.reading.place if isinstance(rows, CouplingRows) else rows.quadrature.place
                volumes = fit.system.mass.volume[rows.cells].view(-1, *[1] * (rows.roots.dim() - 1))
                self.parts.append((part, factors))
                points.append(place.points.reshape(-1, fit.space.dim))
                roots.append((rows.roots * volumes.sqrt()).ravel())
                owners.append(torch.full_like(roots[-1], term.against.unknown, dtype=torch.long))
        self.points, self.roots, self.owners = torch.cat(points), torch.cat(roots), torch.cat(owners)
        self.scales, network = torch.zeros_like(self.roots), TiledNetwork(*fit.state)
        for unknown in program.optimality.chosen:
            own = self.owners == unknown
            self.scales[own] = is_free(program, network, unknown, self.points[own]) * (self.roots[own] > 0)
        # Controls have units of their own, so each is scaled to respond alike. One that the constraints fix leaves
        # the response to the multipliers, and its own round-off must not be magnified.
        for unknown in program.optimality.chosen:
            own = self.owners == unknown
            change = self._change(tilt := self.start() * own)
            sizes = fit.system.mass.norms(change) / fit.scales
            gain = (self._read(change) * self.scales * own).norm() / tilt.norm()
            self.scales[own] *= gain**-0.5 if sizes[unknown] > blur * sizes.max() and gain > 0 else 0

    def start(self) -> Tensor:
        return self._read(self.fit.space.random(1, 0)[0]) * (self.scales > 0)

    def _read(self, weights: Tensor) -> Tensor:
        space = self.fit.space
        values = TiledNetwork(space, weights).jets(
            self.points, [(u, (0,) * space.dim) for u in range(len(space.bases))]
        )
        return values.gather(0, self.owners[None])[0].nan_to_num(0) * self.roots

    def __call__(self, vector: Tensor) -> Tensor:
        return self._read(self._change(vector)) * self.scales

    def _change(self, vector: Tensor) -> Tensor:
        """The weights by which the solution moves under this tilt."""
        fit, sources = self.fit, (vector * self.scales / self.roots).nan_to_num(0, 0, 0)
        rows = sources.new_zeros(fit.system.height)
        for (part, factors), own in zip(
            self.parts, sources.split([p.values.numel() for p, _ in self.parts]), strict=True
        ):
            rows[part.rows.rows] = replace(part, values=own.view_as(part.values)).weighted(factors)

        def small(change: Tensor, total: Tensor) -> bool:
            last, whole = (fit.system.mass.norms(each[0]) / fit.scales for each in (change, total))
            return bool(last.max() <= NEGATIVE**1.5 * whole.max())

        return least_squares(fit.jacobian, fit.factor, rows[None], small)[0][0]
