"""From a program's terms and settings to a loss: which terms, on which points, with what weights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from symnn.program import LOSS_TERMS, PENALTIES, Jet, Kernel, Program, Settings, Term, Where
from symnn.runtime.integrals import Place, probe_kernel
from symnn.runtime.neural import petrov
from symnn.runtime.neural.blocks import Hat
from symnn.runtime.neural.losses import Constraints, GalerkinLoss, Integrated, ResidualLoss, RitzLoss, Squared
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.optimizers import Team
from symnn.runtime.neural.points import Sample, Sampler, dimension, place_of
from symnn.runtime.neural.rows import Rows, State
from symnn.runtime.result import Session

LOSSES = {"equation": ResidualLoss, "energy": RitzLoss, "weak": GalerkinLoss}
STIFFNESS = 1e6  # of a penalty beside an energy, when none is given: the error is near its inverse
BOUNDARY_WEIGHT = 10.0
SIZING_POINTS = 200
POINTS_PER_WEIGHT, MOST_POINTS = 3, 4000
WEAK_POINTS = 4  # times the usual number, from two coordinates on: about so many serve one polynomial test function
LEAST_POINTS = (1, 100, 400, 1000)  # by number of coordinates
SINGULAR = 4  # times as many beside a singular trial function, or the network would exploit the gaps at its corners

Misfits = dict[Where, Tensor]


@dataclass(frozen=True)
class Batch:
    """Points on each place that a plan's terms hold on."""

    samples: Mapping[Where, Sample]
    stands_for: Batch | None = None  # a penalty sums over points, so one on other points is scaled to this batch's

    def __len__(self) -> int:
        return sum(map(len, self.samples.values()))


def periodic_conditions(program: Program) -> Iterator[Term]:
    for index, unknown in enumerate(program.unknowns):
        for axis in unknown.axes:
            coordinate = program.coordinates[axis]
            for order in range(max(1, unknown.orders[axis]) if coordinate.periodic and not unknown.trial else 0):
                orders = tuple(order * (other == axis) for other in range(len(program.coordinates)))
                ends = tuple(Jet(index, orders, ((axis, end),)) for end in (coordinate.lo, coordinate.hi))
                yield Term("condition", Kernel(lambda *values: (values[-2] - values[-1], (1.0, -1.0)), ends), 0)


def loss_kind(program: Program) -> str:
    """The kind of term that the loss is made of."""
    if program.settings.loss:
        return LOSS_TERMS[program.settings.loss]
    minimised = program.settings.network and any(term.kind == "energy" for term in program.terms)
    return "energy" if minimised else "equation"


def even_sampling(program: Program, kind: str = "equation") -> str:
    """An integral needs a Gauss rule. Residuals do better on Sobol points, from three coordinates on.

    They do in two as well beside a singular trial function, since Gauss points crowd into the corners.
    """
    return "gauss" if len(program.coordinates) < (2 if program.reference else 3) or kind != "equation" else "sobol"


class Plan:
    """With a named optimizer or a penalty the loss is the literal one. Otherwise terms are divided by their size."""

    def __init__(self, network: NamedNetwork, settings: Settings, kind: str, team: Team, session: Session) -> None:
        program = network.program
        self.program, self.settings, self.kind, self.team = program, settings, kind, team
        self.session = session
        self.sampler, self.mine = Sampler(network), slice(team.rank, None, team.size)
        self.terms = [
            term
            for term in (*program.terms, *periodic_conditions(program))
            if term.kind == kind or (term.kind == "condition" and (kind == "equation" or not term.natural))
        ]
        self.places = [place_of(program, term) for term in self.terms]
        # An energy is quadratic if the equation that it stands for is linear.
        strong = [term for term in program.terms if term.kind in ("equation", "condition", "weak")]
        self.linear = all(term.kernel.linear for term in strong) and all(each.kernel.linear for each in program.data)
        self.linear &= any(term.kind != "condition" for term in strong)
        self.sampling = settings.sampling or even_sampling(program, kind)
        self.is_fit = kind == "equation" and len(self.terms) == len(program.unknowns) and not program.data
        self.is_fit &= not any(any(unknown.orders) for unknown in program.unknowns)
        self.penalty = settings.penalty
        if self.penalty is None and settings.optimizer:
            self.penalty = PENALTIES[kind]
        nodal = all(isinstance(part.block, Hat) or not part.block.inputs for part in network.parts)
        self.constrained = nodal and settings.boundary != "penalty" and settings.penalty is None
        self.sizes = [1.0] * len(self.terms)
        spreads = [np.mean((column.values / (column.noise or 1.0)) ** 2) for column in program.data]
        self.data_weight, self.data_size = 1.0, math.sqrt(max(spreads, default=0.0)) or 1.0

    def draw(self, count: int, method: str, random: np.random.Generator, boundary: int | None = None) -> Batch:
        """`count` points inside, and `boundary` in all on the other places. Terms on one place share its points."""
        dim = len(self.program.coordinates)
        places = list(dict.fromkeys(self.places))
        shares = {where: 3.0 if where.boundary else 1.0 for where in places if 0 < dimension(self.program, where) < dim}
        samples = {}
        for where in places:
            wanted = count
            if where in shares:
                even = (boundary or count) * shares[where] / sum(shares.values())
                like_inside = 2 * shares[where] * count ** (dimension(self.program, where) / dim)
                wanted = max(1, round(even)) if boundary else max(8, round(min(even, like_inside)))
            samples[where] = self.sampler.draw(where, wanted, method, random)
        return Batch(samples)

    def rows(self, network: NamedNetwork, kernel: Kernel, sample: Sample) -> Rows:
        return Rows(network, self.sampler, kernel, Place(sample.points, normals=sample.normals))

    def balance(self, network: NamedNetwork, weights: Tensor) -> None:
        """Measures each term's size about these weights, which makes units irrelevant."""
        batch = self.draw(SIZING_POINTS, "random", np.random.default_rng(0))
        for index, term in enumerate(self.terms):
            sample = batch.samples[self.places[index]]
            state = self.rows(network, term.kernel, sample)(weights)
            if term.kind == "energy":
                size = _stiffness(state) @ sample.weights
            elif term.against:
                test = self._test_rows(network, term, sample)(weights)
                size = (state.sizes(state.slopes) * test.sizes(test.slopes)) @ sample.weights
            else:
                sizes = state.sizes(state.slopes).nan_to_num(0.0, 0.0)
                size = (sizes.quantile(0.75) or sizes.max()) if len(sizes) else sizes.sum()
            self.sizes[index] = abs(float(size)) if math.isfinite(size) else 0.0

    def is_flat(self) -> bool:
        """Whether the last balance found no equation or energy of any size, as that of u'^4 has none at zero."""
        return not any(size for size, term in zip(self.sizes, self.terms, strict=True) if term.kind == self.kind)

    def _test_rows(self, network: NamedNetwork, term: Term, sample: Sample) -> Rows:
        assert term.against
        return self.rows(network, probe_kernel(term.against), sample)

    def _row_weight(self, index: int, batch: Batch) -> float:
        term, where = self.terms[index], self.places[index]
        count = len(batch.samples[where])
        if self.penalty is not None:
            counted = len((batch if batch.stands_for is None else batch.stands_for).samples[where])
            return (1 if term.kind == "equation" else self.penalty * counted) / count
        weight = 1 / (count * (self.sizes[index] or 1.0) ** 2)
        if term.kind == "equation":
            return weight
        places = len({place for place, other in zip(self.places, self.terms, strict=True) if other.kind == "condition"})
        if self.kind == "equation":
            return weight * BOUNDARY_WEIGHT / places
        energy = sum(size for size, other in zip(self.sizes, self.terms, strict=True) if other.kind == self.kind)
        return weight * STIFFNESS * (energy or 1.0) / places

    def loss(self, network: NamedNetwork, batch: Batch) -> ResidualLoss:
        """This process's share of the loss on these points."""
        self.session.suit(len(batch) * network.size)
        if self.kind == "weak" and not petrov.is_own_test_space(network):
            return self._tested(network, batch)
        squared, integrated, exact = [], [], []
        for index, term in enumerate(self.terms):
            whole = batch.samples[self.places[index]]
            sample = whole[self.mine]
            if self.constrained and term.kind == "condition" and term.kernel.linear:
                exact.append(Squared(self.rows(network, term.kernel, whole), torch.ones_like(whole.weights)))
            elif not len(sample):
                continue
            elif term.kind in ("equation", "condition"):
                roots = torch.full_like(sample.weights, math.sqrt(self._row_weight(index, batch)))
                squared.append(Squared(self.rows(network, term.kernel, sample), roots, places=(self.places[index],)))
            else:
                tests = None
                if term.against:
                    test = self._test_rows(network, term, sample)(network.weights)
                    tests = test.jacobian(test.slopes, network.size)
                integrated.append(Integrated(self.rows(network, term.kernel, sample), sample.weights, tests))
        squared = [*_joined(network, squared), *self.measurements(network, self.mine)]
        loss = LOSSES[self.kind](network, self.team, squared, integrated, _constraints(network, exact))
        loss.linear = self.linear
        return loss

    def _tested(self, network: NamedNetwork, batch: Batch) -> ResidualLoss:
        """The weak form on polynomials. Its rows are few, so each process works them all out."""
        inside = batch.samples[Where()]
        tests, origin = petrov.test_space(network, self.sampler, inside), (0,) * len(network.centre)
        parts, penalties, stiffness, jets = [], [], [0.0] * len(network.scales), []
        for index, term in enumerate(self.terms):
            sample = batch.samples[self.places[index]]
            if term.kind == "weak" and term.against:
                shares, columns = sample.weights, petrov.columns(self._test_rows(tests, term, sample), tests)
                stiffness[term.against.unknown] += self.sizes[index]
                jets += [term.against] * (self.places[index] == Where() and not term.against.at)
            elif len(sample):
                shares = torch.full_like(sample.weights, 2 * self._row_weight(index, batch))
                columns = petrov.columns(self.rows(tests, term.kernel, sample), tests)
                penalties.append(shares.sqrt()[:, None] * columns)
            if len(sample):
                parts.append(Integrated(self.rows(network, term.kernel, sample), shares, columns))
        jets += [Jet(index, origin) for index in range(len(stiffness))]
        sizes = {jet: stiffness[jet.unknown] or max(stiffness) or 1.0 for jet in jets}
        basis = petrov.orthonormal(tests, self.sampler, inside, sizes, penalties) / math.sqrt(sum(stiffness) or 1.0)
        parts = [replace(part, tests=part.tests @ basis) for part in parts if part.tests is not None]
        loss = petrov.PetrovGalerkinLoss(network, Team(), list(self.measurements(network)), parts)
        loss.linear = self.linear
        return loss

    def misfits(self, loss: ResidualLoss, batch: Batch, weights: Tensor) -> Misfits:
        """What each point of a batch adds to its loss, from all processes."""
        found = {where: torch.zeros_like(sample.weights) for where, sample in batch.samples.items()}
        for part, _, misfit in loss.misfits(weights):
            start = 0
            for where in part.places:
                mine = found[where][self.mine]
                mine += misfit[start : start + len(mine)].square()
                start += len(mine)
        joined = self.team.total(torch.cat(list(found.values())))
        return dict(zip(found, joined.split([len(each) for each in found.values()]), strict=True))

    def first_batch(self, network: NamedNetwork, random: np.random.Generator, count: int | None = None) -> Batch:
        """The points that the file asks for, or else enough to fix the weights."""
        settings, dim = self.settings, len(self.program.coordinates)
        wanted = POINTS_PER_WEIGHT * (network.size // max(1, network.fields))
        affordable = max(MOST_POINTS, POINTS_PER_WEIGHT * network.outer)
        usual = max(LEAST_POINTS[min(dim, 3)] * (SINGULAR if self.program.reference else 1), min(wanted, affordable))
        if self.kind == "weak" and dim > 1 and not petrov.is_own_test_space(network):
            usual = min(WEAK_POINTS * usual, MOST_POINTS)
        count = settings.points or count or usual
        return self.draw(count, self.sampling, random, settings.boundary_points)

    def finer(self, batch: Batch, random: np.random.Generator, factor: int = 3) -> Batch:
        """Other points, and more of them, on which to judge a network trained on `batch`."""
        method = "grid" if self.is_fit else even_sampling(self.program, self.kind)
        samples = {
            where: self.sampler.draw(where, max(factor * len(sample), 16) + 7, method, random)
            for where, sample in batch.samples.items()
        }
        return Batch(samples, batch)

    def measurements(self, network: NamedNetwork, mine: slice = slice(None)) -> Iterator[Squared]:
        count = sum(len(column.values) for column in self.program.data)
        size = 1.0 if self.settings.optimizer else self.data_size
        for column in self.program.data:
            points, values = (network.centre.new_tensor(array[mine]) for array in (column.points, column.values))
            if len(values):
                root = math.sqrt(self.data_weight / count) / (column.noise or 1.0) / size
                yield Squared(
                    Rows(network, self.sampler, column.kernel, Place(points)), torch.full_like(values, root), values
                )


def _joined(network: NamedNetwork, parts: list[Squared]) -> Iterator[Squared]:
    groups: dict[object, list[Squared]] = {}
    for part in parts:
        groups.setdefault(part.rows.likeness(), []).append(part)
    for group in groups.values():
        rows, roots = Rows.joined(network, [part.rows for part in group]), torch.cat([part.roots for part in group])
        yield Squared(rows, roots, places=tuple(where for part in group for where in part.places))


def _stiffness(state: State) -> Tensor:
    """At each point, the size of an energy's quadratic part."""
    total = torch.zeros_like(state.value)
    for probe, row in enumerate(state.rows.curvatures(state.probes)):
        unit = torch.zeros_like(row)
        unit[probe] = 1
        total += state.sizes(row) * state.sizes(unit)
    return total


def _constraints(network: NamedNetwork, conditions: list[Squared]) -> Constraints | None:
    if not conditions:
        return None
    loss = ResidualLoss(network, Team(), conditions)
    residual, jacobian = loss.squares(torch.zeros_like(network.weights), network.size)
    left, values, right = torch.linalg.svd(jacobian, full_matrices=False)
    kept = values > 1e-12 * values[0]
    return Constraints(right[kept].T, -(residual @ left[:, kept] / values[kept]) @ right[kept])
