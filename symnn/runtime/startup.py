"""Loads torch with the settings that a solve wants."""

from __future__ import annotations

import os
import sys
from importlib import import_module

SETTINGS = {
    "OMP_WAIT_POLICY": "PASSIVE",  # idle threads that spin starve the one they wait for, if another program has a core
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages, without which a fifth of a large solve goes in page faults
}


def load_torch() -> None:
    """The settings are read once. A user's own stand, and the environment is left as it was."""
    if "torch" in sys.modules:
        return
    added = {name: value for name, value in SETTINGS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        import_module("torch").empty(1)  # the allocator reads its setting when it is first used
    finally:
        for name in added:
            del os.environ[name]
