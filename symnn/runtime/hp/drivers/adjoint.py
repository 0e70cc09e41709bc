"""Gradients by the parameters from one adjoint solve, with the factors that the solve itself left.

With Jacobian A, a change dp moves the weighted rows by S dp, and so the weights by  dw = -(A^T A)^-1 A^T S dp.
A number with gradient g by the weights changes by  -z . S dp,  where  z = A (A^T A)^-1 g  is free of dp. In a march
each slab's z adds to the g of the slab before. See Giles and Pierce, Flow Turbul. Combust. 65 (2000), 393-415.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symnn.program import Kernel, Term, Where
from symnn.runtime.hp.adapt.indicators import reach
from symnn.runtime.hp.assembly.coupling_rows import CouplingRows, Gradient, Reading
from symnn.runtime.hp.assembly.interfaces import InterfaceRows
from symnn.runtime.hp.assembly.local_rows import LocalRows, is_local
from symnn.runtime.hp.assembly.moments import Moments
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.linalg.factor import least_squares
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.transfer import with_degree
from symnn.runtime.integrals import Place, spread

POINTS_AT_ONCE = 50_000  # autograd keeps a few arrays of this length for each parameter
ROUGHER = 10  # times the solution's residual in a cell, which a tangent may have there
SOLVED = 1e-2  # of the tolerance: the last change at which conjugate gradients stop
ROUGH = 1e-3  # the same, for a tangent whose residual alone is wanted
DRAWS = 3  # random sums of the rows, which give their norm to within a factor of ten
NUDGE = 1e-6  # of an unknown's scale: far above round-off, and too little to leave a function's domain
DECAY = 0.1  # of a nudge with each degree, so that its derivatives are no larger than itself


@dataclass(frozen=True)
class _Rows:
    """Some rows of one slab, and how they are weighted."""

    slab: int
    rows: Tensor
    factors: Tensor
    moments: Moments | None

    def weighted(self, values: Tensor) -> Tensor:
        values = values.view(self.rows.shape) * self.factors
        return self.moments.rows(values) if self.moments else values

    def pulled(self, adjoint: Tensor) -> Tensor:
        """The transpose of `weighted`."""
        own = adjoint[self.rows]
        return ((self.moments.rows(own) if self.moments else own) * self.factors).ravel()


class Adjoint:
    """`fits` are a march's slabs, or one steady fit. `changes` gives each term's change along a direction."""

    def __init__(
        self, fits: Sequence[Fit], terms: Sequence[Term], changes: Callable[[Tensor], Sequence[Term]], tolerance: float
    ) -> None:
        self.fits, self.changes, self.tolerance = list(fits), changes, tolerance
        self.sources: dict[int, list[tuple[_Rows, LocalRows | CouplingRows]]] = defaultdict(list)
        self.incoming: list[list[tuple[_Rows, Gradient]]] = [[] for _ in fits]
        self._fresh = [fit.system.linear and fit.factor is not None for fit in fits]
        index: dict[tuple[Any, Where], list[int]] = defaultdict(list)
        for number, term in enumerate(terms):
            index[term.kernel.call, term.where].append(number)
        for slab, fit in enumerate(fits):
            for (owner, rows), factors in zip(fit.system.parts, fit.system.weighting.parts, strict=True):
                self._enter(slab, owner, rows, factors, index)
        # Were a term rewritten beyond recognition, its share would be missing from the gradient.
        wanted = (numbers[0] for numbers in index.values() if terms[numbers[0]].kind in ("equation", "condition"))
        self.complete = all(number in self.sources for number in wanted)

    def _enter(self, slab: int, term: Term | None, rows: Any, factors: Tensor, index: dict[Any, list[int]]) -> None:
        sides = [(rows.behind, 1), (rows.before, -1)] if isinstance(rows, InterfaceRows) else [(rows, 1)]
        for side, sign in sides:
            local = isinstance(side, LocalRows)
            own = _Rows(slab, side.rows, sign * factors, side.quadrature.moments if local else None)
            if local and side.target is not None:
                before = self.fits[slab - 1]
                state = Reading(before.space, side.kernel, Place(side.quadrature.place.points.flatten(0, 1)))
                gradient = state(before.weights, True)[1]
                assert gradient is not None
                self.incoming[slab].append((own, gradient))
            elif numbers := index.get((term.kernel.call, term.where) if term else (side.kernel.call, Where())):
                self.sources[numbers[0]].append((own, side))

    def gradient(self, space: FunctionSpace, pull: Tensor, count: int) -> Tensor:
        """By each of `count` parameters, of a number whose gradient by the weights in `space` is `pull`."""
        adjoints, carried, parts = (
            {},
            self.fits[-1].space.zeros(),
            pull.split([len(fit.space.mesh) for fit in self.fits]),
        )
        for slab in reversed(range(len(self.fits))):
            fit = self.fits[slab]
            alike = FunctionSpace(fit.space.mesh, space.degree, space.device)  # which has any unknowns of the solver's
            own = with_degree(alike, torch.nn.functional.pad(parts[slab], (0, alike.width - space.width)), fit.space)
            own, carried = own + carried, self.fits[slab - 1].space.zeros()
            if own.any():
                adjoints[slab] = self._solve(slab, None, own, SOLVED * self.tolerance)[1]
                for rows, state in self.incoming[slab]:
                    shares = rows.pulled(adjoints[slab])[state.rows, None]
                    carried.index_add_(0, state.cells, shares * state.vectors)
        return self._by_parameters([adjoints], pull.new_zeros(count), self.fits)[0]

    def _by_parameters(self, adjoints: Sequence[dict[int, Tensor]], like: Tensor, fits: Sequence[Fit]) -> Tensor:
        """A row of -z . S for each z, all given on the same slabs."""
        totals, direction = like.new_zeros(len(adjoints), len(like)), torch.zeros_like(like).requires_grad_()
        with torch.enable_grad():
            for group, values in self._changes(direction, set(adjoints[0]), fits):
                for total, adjoint in zip(totals, adjoints, strict=True) if values.requires_grad else ():
                    shares = torch.cat([rows.pulled(adjoint[rows.slab]) for rows in group])
                    total -= torch.autograd.grad(values, direction, shares, retain_graph=True)[0]
        return totals

    def _direction(self, values: Tensor) -> Tensor:
        """Each parameter moves by its own size at least, and by enough for its terms to be as large as the solution.

        Terms may cancel, as where a parameter scales a whole equation. A nudge to the solution shows their size then.
        """
        rng, nudged = np.random.default_rng(0), []
        drawn = [
            {slab: values.new_tensor(rng.normal(size=fit.system.height)) for slab, fit in enumerate(self.fits)}
            for _ in range(DRAWS)
        ]
        for fit in self.fits:
            shape = rng.normal(size=len(fit.space.modes)) * DECAY ** fit.space.modes.sum(1)
            nudge = NUDGE * values.new_tensor(shape) * (fit.space.owners @ fit.row_scales)
            nudged.append(replace(fit, weights=fit.weights + nudge))
        plain, moved = (self._by_parameters(drawn, values, fits) for fits in (self.fits, nudged))
        terms = torch.fmax(plain.norm(dim=0), (moved - plain).norm(dim=0) / NUDGE) / DRAWS**0.5
        sizes = terms.reciprocal().nan_to_num(0, 0, 0).maximum(values.abs())
        return sizes * values.new_tensor(rng.uniform(0.5, 1.5, len(values)))  # so that no two cancel by design

    def unresolved(self, values: Tensor) -> float:
        """The residual of the tangent along a random direction from the parameters' values, relative to its size.

        Where the solution's own residual was found harmless, as beside a jump in the data, a like one does not count.
        """
        targets = [fit.weights.new_zeros(fit.system.height) for fit in self.fits]
        for group, changes in self._changes(self._direction(values), set(range(len(self.fits))), self.fits):
            for rows, own in zip(group, changes.split([rows.rows.numel() for rows in group]), strict=True):
                targets[rows.slab][rows.rows] -= rows.weighted(own)
        tangent, sizes, residuals = self.fits[0].weights, [], []
        for slab, (fit, target) in enumerate(zip(self.fits, targets, strict=True)):
            for rows, state in self.incoming[slab]:
                start = (state.vectors * tangent[state.cells]).sum(1)
                target[rows.rows] += rows.weighted(start.new_zeros(rows.rows.numel()).index_add_(0, state.rows, start))
            tangent, image = self._solve(slab, target, 0.0, max(ROUGH * self.tolerance, 1e-13))
            far = reach(fit.space.domain, 2 * fit.space.mesh.half, 1.0 if len(self.fits) > 1 else None)
            residuals.append(
                far * torch.stack([fit.system.residual_norms(image - target), fit.residual_norms]).cpu().numpy()
            )
            sizes.append(float((fit.system.mass.norms(tangent) / fit.row_scales).max()))
        own, excused = np.concatenate(residuals, 1)
        size = max(sizes) or 1.0
        return float(np.linalg.norm((own - ROUGHER * max(size, 1.0) * excused).clip(0))) / size

    def _solve(self, slab: int, target: Tensor | None, pull: Tensor | float, accuracy: float) -> tuple[Tensor, Tensor]:
        """Weights, and their product with the Jacobian at the solution. The old factor serves as a preconditioner."""
        fit = self.fits[slab]
        if not self._fresh[slab]:
            jacobian = fit.system.linearise(fit.system.unweighted.evaluate(fit.weights))[1]
            if fit.factor is None:
                fit = replace(fit, jacobian=jacobian, factor=fit.system.factor(jacobian))
            else:
                fit = self.fits[slab] = replace(fit, jacobian=jacobian)
                self._fresh[slab] = True
        scales = fit.space.owners @ fit.row_scales

        def small(change: Tensor, total: Tensor) -> bool:
            return not (change / scales).norm() > accuracy * (total / scales).norm()

        targets = fit.weights.new_zeros(1, fit.system.height) if target is None else target[None]
        found = least_squares(fit.jacobian, fit.factor, targets, small, pulls=pull)[0]
        return found[0], fit.jacobian.apply(found)[0]

    def _changes(self, direction: Tensor, slabs: set[int], fits: Sequence[Fit]) -> Iterator[tuple[list[_Rows], Tensor]]:
        """The unweighted changes of groups of rows. A kernel is called once for many slabs."""
        changes = self.changes(direction)
        for number, sources in self.sources.items():
            kernel, group, inputs = changes[number].kernel, list[_Rows](), list[list[Tensor]]()
            sources = [each for each in sources if each[0].slab in slabs]
            for count, (rows, source) in enumerate(sources, 1):
                fit = fits[rows.slab]
                if not (isinstance(source, LocalRows) and is_local(kernel)):
                    yield [rows], _read(fit, kernel, source)
                    continue
                group.append(rows)
                inputs.append(_inputs(fit, kernel, source))
                if count == len(sources) or sum(len(each[0]) for each in inputs) > POINTS_AT_ONCE:
                    arguments = [torch.cat(column) for column in zip(*inputs, strict=True)]
                    yield group, spread(kernel.call(*arguments)[0], arguments[0])
                    group, inputs = [], []


def _inputs(fit: Fit, kernel: Kernel, source: LocalRows) -> list[Tensor]:
    """What a kernel is called with at the points of some rows."""
    found: list[Any] = []

    def record(*arguments: Any) -> tuple[float, tuple[()]]:
        found.extend(arguments)
        return 0.0, ()

    # The rows' own probes come last, since rows must read some unknown.
    LocalRows(Kernel(record, kernel.probes + source.kernel.probes[:1]), source.quadrature, 0).evaluate(fit.weights)
    return [each.expand_as(source.roots).ravel() for each in found[:-1]]


def _read(fit: Fit, kernel: Kernel, source: LocalRows | CouplingRows) -> Tensor:
    place = source.reading.place if isinstance(source, CouplingRows) else source.quadrature.place
    normals = None if place.normals is None else place.normals.flatten(0, -2).clone()
    # Autograd cannot keep the solver's own tensors, which were made in inference mode.
    return Reading(fit.space, kernel, Place(place.points.flatten(0, -2).clone(), normals=normals))(fit.weights, False)[
        0
    ]
