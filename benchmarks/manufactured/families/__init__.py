"""Kinds of random problem. Each module's `SHARES` gives its families' relative frequencies."""

from importlib import import_module
from pkgutil import iter_modules

SHARES = {
    family: share
    for module in iter_modules(__path__)
    for family, share in import_module(f"{__name__}.{module.name}").SHARES.items()
}
FAMILIES = {family.__name__: family for family in SHARES}
