"""The layout of a saved solution. It holds only text and arrays, so opening one runs no code of its author's."""

from __future__ import annotations

import csv
import io
import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from symnn.io import folder as store
from symnn.request import Problem, Request, refusal
from symnn.status import SOLVED
from symnn.supplied.function import PythonFunction

CHECKPOINT, PREVIOUS = "checkpoint", "previous"
SWEEP_FILES = ("sweep.csv", "sweep.png")  # which may share a folder with a single solution
USUAL_FILES = (
    "inputs.json",
    "model.py",
    "weights.npz",
    "summary.json",
    "history.csv",
    "values.csv",
    "plot.png",
    "report.html",
)


@dataclass(frozen=True)
class Saved:
    request: Request
    arrays: dict[str, np.ndarray]
    summary: dict[str, Any]
    history: list[dict[str, float]]


def pack(problem: Problem, arrays: Mapping[str, Any], summary: Mapping[str, Any]) -> dict[str, bytes]:
    request = problem.request
    options = {"set": dict(request.set), "train": dict(request.train), **request.saved_files()}
    return {
        "inputs.json": as_json({"name": problem.name, "text": request.text, **options}),
        "model.py": problem.source.encode(),
        "weights.npz": as_npz(arrays),
        "summary.json": as_json(summary),
    }


def write(folder: Path, files: Mapping[str, bytes], solved: bool) -> None:
    """A failure is written too, but it first moves a good solution that is there into `previous`."""
    store.claim(folder, files)
    if not solved:
        earlier = store.intact(folder)
        if json.loads(earlier.get("summary.json", "{}")).get("status") in SOLVED:
            store.write(folder / PREVIOUS, earlier)
    store.write(folder, {**files, **store.intact(folder, SWEEP_FILES)})
    store.remove(folder / CHECKPOINT)


def write_sweep(folder: Path, files: Mapping[str, bytes]) -> None:
    others = {name: content for name, content in store.intact(folder).items() if name not in SWEEP_FILES}
    store.write(folder, {**others, **files})


def claim(folder: Path) -> None:
    """Finds out before a solve whether its result can be written."""
    store.claim(folder, USUAL_FILES)
    if (folder / CHECKPOINT).is_dir():
        store.claim(folder / CHECKPOINT, USUAL_FILES)


def read(folder: Path, latest: bool = False) -> Saved:
    """The folder's solution. A killed run's checkpoint is taken if it is all there is, or if `latest` is wanted."""
    if not folder.is_dir():
        raise refusal(f"{folder} is not a folder; give the folder that `symnn solve` wrote")
    if (latest or not store.checksums(folder)) and store.checksums(folder / CHECKPOINT):
        folder = folder / CHECKPOINT
    if "inputs.json" not in store.checksums(folder):
        raise refusal(f"{folder} holds no saved solution; give the folder that `symnn solve` wrote")
    inputs, weights, summary = (store.read(folder, name) for name in ("inputs.json", "weights.npz", "summary.json"))
    try:
        given = json.loads(inputs)
        texts: dict[str, Any] = {name: str(text) for name, text in given["files"].items()}
        texts |= {name: PythonFunction(**each) for name, each in given.get("functions", {}).items()}
        request = Request(Path(given["name"]).name, dict(given["set"]), dict(given["train"]), str(given["text"]), texts)
        with np.load(io.BytesIO(weights), allow_pickle=False) as archive:
            return Saved(request, dict(archive), dict(json.loads(summary)), _history(folder))
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
        raise refusal(f"{folder} is damaged ({error}); solve the problem again") from None


def as_json(data: Any) -> bytes:
    text = json.dumps(plain(data), indent=2, ensure_ascii=False, allow_nan=False)
    return f"{text}\n".encode(errors="backslashreplace")


def as_npz(arrays: Mapping[str, Any]) -> bytes:
    """As `numpy.savez`, which cannot take an array named `file`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    return buffer.getvalue()


def plain(data: Any) -> Any:
    """JSON's own types. It has no infinity and no NaN, so these become null."""
    if isinstance(data, float):
        return float(data) if math.isfinite(data) else None
    if isinstance(data, Mapping):
        return {key: plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [plain(value) for value in data]
    return plain(data.tolist()) if hasattr(data, "tolist") else data


def _history(folder: Path) -> list[dict[str, float]]:
    """No answer depends on the history, so a solution still opens after a spreadsheet has rewritten it."""
    text = store.intact(folder, ["history.csv"]).get("history.csv", b"").decode()
    return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(io.StringIO(text))]
