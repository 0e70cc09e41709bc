"""Networks that a file names, and the automatic one above four coordinates. All their weights are trained."""

from symnn.runtime.named.network import restore
from symnn.runtime.named.training import train

__all__ = ["restore", "train"]
