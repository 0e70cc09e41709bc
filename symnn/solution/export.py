"""Writes a solution for other programs: ParaView, NumPy, spreadsheets and torch."""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from symnn.diagnostics import listing
from symnn.io.folder import write_file
from symnn.io.saved import as_npz
from symnn.io.spreadsheet import as_csv
from symnn.output.display import Columns
from symnn.request import refusal

if TYPE_CHECKING:
    from symnn.solution.fields import FieldSolution

SUFFIXES = (".vtu", ".vtk", ".npz", ".csv", ".pt2")


def export(solution: FieldSolution, path: Path, at: Columns | None, force: bool) -> None:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise refusal(f"cannot tell the format of {path}; end its name in {listing(SUFFIXES, 'or')}")
    if suffix == ".pt2":
        if at is not None:
            raise refusal("an exported module takes its points when it is called, so leave them out here")
        content = _program(solution)
    elif suffix in (".vtu", ".vtk"):
        from symnn.solution.vtk import as_vtk

        content = as_vtk(solution, at, suffix)
    else:
        content = (as_npz if suffix == ".npz" else as_csv)(solution.values(at))
    write_file(path, content, force)


def _program(solution: FieldSolution) -> bytes:
    module, example = solution.module(), solution.extent.place({}, 7)
    module(example)  # fills the networks' caches with real tensors, which tracing would fill with stand-ins
    program = torch.export.export(module, (example,), dynamic_shapes=({0: torch.export.Dim("points")},))
    program.graph.eliminate_dead_code()  # torch can save an unused split into no parts, but not load it
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds this machine's paths
    names = json.dumps({"inputs": module.inputs, "outputs": module.outputs})
    file = io.BytesIO()
    torch.export.save(program, file, extra_files={"columns.json": names})
    return file.getvalue()
