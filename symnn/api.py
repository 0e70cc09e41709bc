"""The Python interface: `solve`, `load` and `compile`. Each imports what it needs when it is called."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symnn.output.display import headline, remarks
from symnn.output.press import Press
from symnn.runtime.startup import load_torch
from symnn.solution.problem import Options, Request

if TYPE_CHECKING:
    from symnn.compiler import Compiled
    from symnn.solution.base import Solution

PathOrText = str | os.PathLike[str]


def compile(problem: PathOrText, set: Options | None = None, train: Options | None = None) -> Compiled:
    """Compiles a `.pde` file, or a problem given as a string of several lines. `.source` is the generated code."""
    return _press(problem, set, train).compiled


def solve(
    problem: PathOrText,
    set: Options | None = None,
    train: Options | None = None,
    *,
    out: PathOrText | None = None,
    start: PathOrText | Solution | None = None,
    device: Any = "cpu",
) -> Any:
    """Solves a `.pde` file, or a problem given as a string of several lines.

    Nothing is written unless `out` names a folder. `start` is a solution, or the folder of one, to go on from.
    Bad input raises `InputError`. A solve that fails or is interrupted warns, and returns its best.
    """
    press = _press(problem, set, train)
    compiled = press.problem()
    for warning in compiled.warnings:
        warnings.warn(warning, stacklevel=2)

    load_torch()
    from symnn.loader import load_program
    from symnn.output import saved
    from symnn.solution import solving

    folder = None if out is None else Path(out)
    if folder is not None:
        saved.claim(folder)
    if isinstance(start, str | os.PathLike):
        start = solving.open_folder(Path(start), latest=True)
    program = load_program(compiled.source, compiled.data)
    solution = solving.run(compiled, program, solving.find_device(device), start, folder)
    solution.press = press
    if folder is not None:
        solution.save(folder)
    return _vouched_for(solution)


def load(folder: PathOrText) -> Any:
    """Opens the folder that a solve wrote. No code in it is run."""
    load_torch()
    from symnn.solution.solving import open_folder

    return _vouched_for(open_folder(Path(folder)))


def _press(problem: PathOrText, set: Options | None, train: Options | None) -> Press:
    from symnn.output.saved import plain

    set, train = ({name: str(plain(value)) for name, value in (given or {}).items()} for given in (set, train))
    if isinstance(problem, str) and "\n" in problem:
        return Press(Request("problem.pde", set, train, text=problem))
    return Press(Request(os.fspath(problem), set, train))


def _vouched_for(solution: Solution) -> Solution:
    if not solution.solved:
        warnings.warn(" ".join([f"{headline(solution.summary)}.", *remarks(solution.summary)]), RuntimeWarning, 3)
    return solution
