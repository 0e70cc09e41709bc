"""Errors that two solves would share, for the drivers that run outside `solver.train`."""

from __future__ import annotations

from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.failure import Failure
from symnn.status import Status


def check_floor(initial: InitialMesh, tolerance: float) -> None:
    floor, cause = initial.round_off()
    if floor > tolerance:
        raise Failure(Status.ROUND_OFF, f"{cause}, round-off holds the error at about {floor:.0e}.")
