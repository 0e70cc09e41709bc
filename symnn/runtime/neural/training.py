"""Chooses how a named network is trained, and turns the outcome into a `Result`."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from symnn.program import Program
from symnn.runtime.misses import judge_misses
from symnn.runtime.neural import linear, literal
from symnn.runtime.neural.blocks import Deep
from symnn.runtime.neural.correction import EXACT_DATA_WEIGHT
from symnn.runtime.neural.descent import Descent
from symnn.runtime.neural.describe import formula_notes, formulas, network_name
from symnn.runtime.neural.estimate import estimate
from symnn.runtime.neural.growth import FIRST_DESIGN, grow
from symnn.runtime.neural.losses import ResidualLoss
from symnn.runtime.neural.monitor import Monitor
from symnn.runtime.neural.network import NamedNetwork, restore
from symnn.runtime.neural.norm import Estimate
from symnn.runtime.neural.optimizers import Team
from symnn.runtime.neural.optimizers.local_models import SMALL
from symnn.runtime.neural.plan import Plan, loss_kind
from symnn.runtime.neural.ranks import RankLost
from symnn.runtime.neural.search import Search
from symnn.runtime.neural.start import Starts
from symnn.runtime.result import DEFAULT_TOLERANCE, Result, Session
from symnn.status import SOLVED, Status

__all__ = ["restore", "train"]

MOST_FOR_GAUSS_NEWTON = {"equation": 40_000, "energy": 4_000, "weak": 40_000}  # weights
MOST_FOR_RESTARTS = 1500
ONE_DIGIT = 0.1  # the largest error of a run that counts as solved, when no tolerance is set
SETTLED_FIT, HOPELESS_FIT = 1.3, 20.0

KINKED = "The network has kinks or sharp steps that its residual misses: use smooth layers, or more `points`. "
MESSAGES = {
    Status.DIVERGED: "The loss is not finite.",
    Status.INACCURATE: "The error estimate shows no correct digit.",
    Status.INTERRUPTED: "Stopped on request.",
    Status.OUT_OF_TIME: "The time allowed ran out.",
    Status.RANK_LOST: "Another process stopped answering.",
    Status.STALLED: "Training stopped short of the tolerance: loosen it, name a larger network, or name none.",
}


def train(program: Program, session: Session, team: Team | None = None) -> Result:
    """With a `team`, each process trains on its share of the points, and all end with the same weights."""
    settings, random = program.settings, np.random.default_rng(program.settings.seed)
    program = replace(program, module=program.module.on(session.device)) if program.module else program
    network, saved = _first_network(program, session)
    plan = Plan(network, settings, loss_kind(program), team or Team(), session)
    automatic = not settings.network and settings.steps is None and settings.optimizer is None
    monitor = Monitor(plan, network, session, settings.tolerance or (DEFAULT_TOLERANCE if automatic else None), _result)
    by_autograd = settings.optimizer == "newton" or program.module or program.optimizer is not None
    try:
        with torch.inference_mode(not by_autograd):  # which takes a fifth off small operations
            finite = _train(monitor, saved, random)
        if monitor.halt == Status.OUT_OF_TIME:
            monitor.fall_back()
    except RankLost:
        return _result(monitor, Status.RANK_LOST, estimate(monitor.best(), None))
    finally:  # however the run ends, once it has begun
        if program.module and math.isfinite(monitor.loss):
            program.module.leave(monitor.best().module_state())
    diverged = None if finite and math.isfinite(monitor.loss) else Status.DIVERGED
    return _result(monitor, monitor.halt or diverged, monitor.estimate())


def _first_network(program: Program, session: Session) -> tuple[NamedNetwork, Tensor | None]:
    """The network to train, and the saved weights to go on from if they fit it."""
    settings, start = program.settings, session.start
    # A module goes on from its own weights, and takes a saved solution as its guess.
    if isinstance(start, NamedNetwork) and start.design == (settings.network or start.design) and not start.module:
        network = NamedNetwork(program, start.design, start.centre.to(session.device), start.radius.to(session.device))
        network.scales = start.scales.to(session.device)
        return network, start.weights.data.to(session.device)
    return NamedNetwork.create(program, settings.network or FIRST_DESIGN, session.device, not settings.optimizer), None


def _train(monitor: Monitor, saved: Tensor | None, random: np.random.Generator) -> bool:
    plan, network, settings = monitor.plan, monitor.network, monitor.plan.settings
    starts = Starts(plan, network)
    if saved is None and isinstance(monitor.session.start, NamedNetwork):
        starts.follow(monitor.session.start)
    method = settings.optimizer or ("lbfgs" if network.size > MOST_FOR_GAUSS_NEWTON[plan.kind] else None)
    drawn = literal.random_start(network, random) if method else network.draw(random, 1.0)
    if saved is None and not method:
        starts.scale(network, drawn)
    weights = starts.fitted(network, drawn) if saved is None else saved
    if saved is None and network.module:
        weights = starts.refined(network, weights)
    if not settings.optimizer and (method or saved is not None):
        plan.balance(network, weights)
    monitor.keep(network, weights, math.inf)
    if method:
        return literal.follow(monitor, method, weights, random)

    _by_default(monitor, starts, saved, random)
    if plan.program.data:
        _favour_equations(monitor, starts, random)
    return True


def _by_default(monitor: Monitor, starts: Starts, saved: Tensor | None, random: np.random.Generator) -> None:
    plan, network = monitor.plan, monitor.network
    deep = network.has(Deep) or network.module
    if not plan.settings.network and plan.kind == "equation":
        grow(monitor, starts, saved, random)
    elif network.size == network.outer:
        linear.solve(monitor, plan.loss(network, plan.first_batch(network, random)), monitor.weights)
    elif plan.kind == "equation" and network.size > (SMALL if deep else MOST_FOR_RESTARTS):
        # On a nonlinear problem a deep network's last layer, if it is solved for, grows large and stalls the rest.
        projected = bool(network.module and network.outer and plan.linear)
        Descent(monitor, network, monitor.weights, random, projected).run()
    elif network.module:
        Search(monitor, starts, random).run_from(monitor.weights)
    else:
        Search(monitor, starts, random).run(saved)


def _favour_equations(monitor: Monitor, starts: Starts, random: np.random.Generator) -> None:
    """Measurements have pulled as hard as the equations. They give way while the equations' share of the loss falls.

    Heavy data bend the solution. Light data let the numbers drift to wherever the network's own residual is least.
    Either way the equations then hold much of the loss, so the best weight is that at which they hold least.
    """
    plan = monitor.plan

    def misfit() -> float:
        loss = ResidualLoss(monitor.network, plan.team, list(plan.measurements(monitor.network, plan.mine)))
        return float(loss.loss(monitor.weights)) / plan.data_weight

    # The misfit rises a little as the network stops fitting noise, settles, and rises again if it is too small.
    first = last = misfit()
    settled, least = (monitor.network, monitor.weights, monitor.loss), math.inf
    while plan.data_weight > 2 * EXACT_DATA_WEIGHT and last <= HOPELESS_FIT * first and not monitor.over:
        plan.data_weight /= 100
        monitor.keep(monitor.network, monitor.weights, math.inf)
        _by_default(monitor, starts, monitor.weights, random)
        before, last = last, misfit()
        if 0 < last < min(SETTLED_FIT * before, HOPELESS_FIT * first) and math.isfinite(monitor.loss):
            if (ratio := monitor.loss / (plan.data_weight * last)) >= least:
                break
            settled, least = (monitor.network, monitor.weights, monitor.loss), ratio
    monitor.keep(*settled)


def _verdict(monitor: Monitor, stop: Status | None, found: Estimate) -> tuple[Status, str]:
    """The status, and its cause if it is a failure."""
    tolerance, open_ended = monitor.tolerance, monitor.plan.settings.steps is None and math.isfinite(monitor.loss)
    if tolerance is not None and found.error <= tolerance and stop in (None, Status.OUT_OF_TIME):
        return Status.CONVERGED, ""
    if tolerance is None and found.error <= ONE_DIGIT and (not stop or (stop == Status.OUT_OF_TIME and open_ended)):
        return Status.FINISHED, ""
    status = stop or (Status.INACCURATE if tolerance is None else Status.STALLED)
    narrow = f"Line {found.narrow_line} has a feature too narrow for the network's points. " * bool(found.narrow_line)
    kinked = KINKED * (found.kinked and monitor.plan.kind == "equation")
    return status, narrow + kinked + MESSAGES.get(status, "")


def _result(monitor: Monitor, stop: Status | None, found: Estimate) -> Result:
    """Uses no other process, so that it can save the work when one is lost."""
    network = monitor.best()
    monitor.history.add(monitor.steps, monitor.network, monitor.weights, monitor.loss)
    status, cause = _verdict(monitor, stop, found)
    notes = formula_notes(network)
    if status == Status.FINISHED and stop == Status.OUT_OF_TIME:
        notes.append("Training was still gaining when the time allowed ran out.")
    if status in SOLVED and network.program.data:
        misses = judge_misses(network.program, network, found.error)
        status, cause = (Status.POOR_FIT, misses.fault) if misses.fault else (status, cause)
        notes += misses.notes
    message = status.explained(cause)
    if found.fault and status in (Status.FINISHED, Status.INACCURATE, Status.STALLED, Status.OUT_OF_TIME):
        status, message = found.fault
    details: dict[str, object] = {"network": network_name(network)}
    if network.program.optimizer is not None:
        details["optimizer"] = network.program.settings.optimizer
    history = monitor.history.rows()
    if errors := [row["error"] for row in history if "error" in row]:
        details["best_max"] = min(errors)
    if terms := formulas(network):
        details["muntz"] = {name: [{"coefficient": a, "power": w} for a, w in own] for name, own in terms.items()}
    result = Result([network], status, found.error, network.size, monitor.steps, message, history)
    return replace(
        result,
        uncertainty=found.uncertainty if status in SOLVED else {},
        comparison=found.comparison,
        notes=notes,
        details=details,
    )
