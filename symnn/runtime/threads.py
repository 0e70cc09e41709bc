"""Loads torch so that a solve keeps its pace when another program holds a core."""

from __future__ import annotations

import os
import sys
from importlib import import_module

_POLICY = "OMP_WAIT_POLICY"


def load_torch() -> None:
    """OpenMP's idle threads spin by default, and so starve the thread that they wait for. These sleep instead.

    The policy is read once, as torch loads. A user's own choice stands, and the environment is left as it was.
    """
    if "torch" in sys.modules or _POLICY in os.environ:
        return
    os.environ[_POLICY] = "PASSIVE"
    try:
        import_module("torch")
    finally:
        del os.environ[_POLICY]
