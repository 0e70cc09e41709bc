"""Where a fit starts, and where it starts again if its misses are not noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Program
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.drivers.fit.scan import balanced, measured_fields, number_indices, scanned
from symnn.runtime.hp.drivers.fit.sketch import drawn_in, resolving_data, sketched
from symnn.runtime.hp.drivers.starts import project, starts
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.rewrites import open_fields
from symnn.runtime.hp.run import LOG, Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.mesh import Mesh, halve
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.misses import judge_misses
from symnn.runtime.quadrature import Domain
from symnn.status import Status

HALTS = (Status.OUT_OF_TIME, Status.INTERRUPTED)
MULTIPLES = (1, 1 / 3, 3, 10)  # a start is balanced for about one wave across the domain, and data often hold more
FIRST_WINDOWS = (8, 3, 24)  # instants for each number: a short window has fewer wrong minima, a long one less noise


def fit_starts(run: Run, initial: InitialMesh, first: FunctionSpace) -> Iterator[State]:
    """States to try in turn, likeliest first. One that cannot be prepared is passed over."""
    for prepare in _recipes(run, initial, first):
        with passed_over():
            if state := prepare():
                yield state


@contextmanager
def passed_over() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if failure.status in HALTS:
            raise
        LOG.debug("a start was passed over: %s", failure.cause)


def _recipes(run: Run, initial: InitialMesh, first: FunctionSpace) -> Iterator[Callable[[], State | None]]:
    program, plain = run.program, starts(run, first)
    numbers = number_indices(program)
    if run.linear:
        yield lambda: next(plain)
        return
    if isinstance(run.session.start, TiledNetwork):
        yield lambda: next(plain)
    searching = bool(numbers) and not open_fields(program)
    cold = _balanced(next(plain))
    if searching and _held(cold):
        yield lambda: sketched(run, initial, cold, _held(cold))
    fine = resolving_data(run, first)
    close = cold if fine is first else cold_start(run, fine)
    if fine is first or not searching:
        yield lambda: cold
    if searching:
        windows = [
            partial(_by_windows, run, initial, first, axis, instants * len(numbers))
            for axis in open_ended(program)
            for instants in FIRST_WINDOWS
        ]
        yield lambda: _from_scan(run, close)
        yield from windows[:1]
        yield lambda: drawn_in(run, *close)
        yield from windows[1:]
    if fine is not first:
        yield lambda: cold if searching else close
    for state in plain:
        yield lambda: state  # noqa: B023, as each is called before the next is made


def _values(state: State, numbers: list[int]) -> dict[int, float]:
    space, weights = state
    return {index: float(weights[0, space.columns[index]]) for index in numbers}


def cold_start(run: Run, space: FunctionSpace) -> State:
    return _balanced(next(starts(run, space, resume=False)))


def _balanced(state: State) -> State:
    space, program = state[0], state[0].program
    return (space, balanced(*state)) if number_indices(program) and not open_fields(program) else state


def _held(state: State) -> dict[int, float]:
    """The numbers to hold at first: those guessed, or all while fields that were not measured take shape."""
    unknowns, measured = state[0].program.unknowns, measured_fields(state[0].program)
    hidden = any(unknown.axes and index not in measured for index, unknown in enumerate(unknowns))
    return _values(state, [index for index in number_indices(state[0].program) if hidden or unknowns[index].guess])


def _from_scan(run: Run, state: State) -> State | None:
    weights = scanned(*state)
    return None if weights is None else drawn_in(run, state[0], weights)


def _best_multiple(run: Run, initial: InitialMesh, state: State) -> State:
    """Solves with the numbers at several multiples of their start, and takes the one nearest the data."""
    program, found = state[0].program, []
    numbers = _values(state, number_indices(program))
    for multiple in MULTIPLES:
        with passed_over():
            solved = sketched(run, initial, state, {index: multiple * value for index, value in numbers.items()})
            found.append((judge_misses(program, TiledNetwork(*solved), math.inf).squares, solved))
    return min(found, key=lambda each: each[0])[1] if found else state


def open_ended(program: Program) -> list[int]:
    """The axis along which the problem can be cut short, since every condition is at its start: time, or a line."""
    axes = program.axes("time") or (program.axes("space") if len(program.coordinates) == 1 else ())
    probes = [probe for term in program.terms for probe in term.kernel.probes if isinstance(probe, Jet)]
    pins = [pin for term in program.terms for pin in term.where.fixed] + [pin for jet in probes for pin in jet.at]
    return [
        axis
        for axis in axes
        if not program.coordinates[axis].periodic
        and all(value == program.coordinates[axis].lo for along, value in pins if along == axis)
    ]


def _until(program: Program, axis: int, end: float) -> Program:
    """The problem and its data up to `end`."""
    coordinates, data = list(program.coordinates), []
    coordinates[axis] = replace(coordinates[axis], hi=end)
    for column in program.data:
        if (kept := column.points[:, axis] <= end).any():
            data.append(replace(column, points=column.points[kept], values=column.values[kept]))
    return replace(program, coordinates=tuple(coordinates), data=tuple(data))


def _by_windows(run: Run, initial: InitialMesh, first: FunctionSpace, axis: int, count: int) -> State | None:
    """Fits the first `count` instants, then twice as long, and so on. A short window has few local minima."""
    program, numbers = run.program, number_indices(run.program)
    instants = np.unique(np.concatenate([column.points[:, axis] for column in program.data]))
    if 2 * count > len(instants):
        return None
    start, last = program.coordinates[axis].lo, program.coordinates[axis].hi
    end, state = float(instants[count]), None
    while True:
        window = initial if end == last else InitialMesh(Domain(_until(program, axis, end)))
        space = FunctionSpace(window.first_mesh(), first.degree, first.device)
        if state is None:
            close = cold_start(run, resolving_data(run, space))
            state = _from_scan(run, close) or _best_multiple(run, window, close)
        else:
            state = sketched(run, window, _extended(state, space, axis), _values(state, numbers))
        if end == last:
            return state
        state, end = sketched(run, window, state), min(start + 2 * (end - start), last)


def _extended(state: State, longer: FunctionSpace, axis: int) -> State:
    """The solution on a longer window, with tiles as short as its own, and constant beyond its end."""
    old, network, mesh = state[0], TiledNetwork(*state), longer.mesh
    longest, along = (old.mesh.hi - old.mesh.lo)[:, axis].max(), np.arange(old.dim) == axis
    while (long := (mesh.hi - mesh.lo)[:, axis] > 1.5 * longest).any():
        mesh = Mesh(mesh.domain, *halve(mesh.lo, mesh.hi, long[:, None] & along))
    space, end = FunctionSpace(mesh, longer.degree, longer.device), old.tensor(old.domain.hi)

    def held(points: Tensor) -> Tensor:
        return network.jets(torch.minimum(points, end), [(index, (0,) * old.dim) for index in range(len(old.columns))])

    return space, project(space, held)
