"""What `network=` and `optimizer=` of `symnn.solve` tell the compiler."""

from __future__ import annotations

from typing import Any


def method_settings(network: Any, optimizer: Any) -> dict[str, str]:
    """A name is a setting like any other. A module changes what is derived, and a torch optimizer does not."""
    settings = {"optimizer": optimizer} if isinstance(optimizer, str) else {}
    return settings if network is None else settings | {"network": network if isinstance(network, str) else "module"}
