"""A small network's weights in the units of the problem, for people to read."""

from __future__ import annotations

import torch
from torch import Tensor

from symnn.runtime.neural.blocks import Muntz
from symnn.runtime.neural.network import NamedNetwork, Part

MOST_NAMED = 16


def _muntz_coefficients(network: NamedNetwork, part: Part, weights: Tensor) -> Tensor:
    (axis,) = network.program.unknowns[part.unknown].axes
    return weights[part.outer] * network.scales[part.unknown] / network.radius[axis] ** weights[part.inner]


def weight_names(network: NamedNetwork) -> list[str]:
    """Columns for the history: `a` for outer weights and `w` for inner ones. A large network has none."""
    counts = {"a": network.outer, "w": network.size - network.outer} if network.size <= MOST_NAMED else {}
    counts = {} if network.module else counts
    return [f"{letter}{index + 1}" for letter, count in counts.items() for index in range(count)]


def in_problem_units(network: NamedNetwork, weights: Tensor) -> Tensor:
    outer = [
        _muntz_coefficients(network, part, weights)
        if isinstance(part.block, Muntz)
        else weights[part.outer] * network.scales[part.unknown]
        for part in network.parts
    ]
    return torch.cat([*outer, weights[network.outer :]])


def formulas(network: NamedNetwork) -> dict[str, list[tuple[float, float]]]:
    """For each output that is a Muntz polynomial, its (coefficient, power) pairs from the highest power down."""
    if not network.has(Muntz):
        return {}
    found, weights = {}, in_problem_units(network, network.weights).tolist()
    for index, unknown in enumerate(network.program.unknowns):
        parts = network.parts_of(index)
        if all(isinstance(part.block, Muntz) for part in parts):
            terms = [term for part in parts for term in zip(weights[part.outer], weights[part.inner], strict=True)]
            found[unknown.name] = sorted(terms, key=lambda term: -term[1])
    return found


def network_name(network: NamedNetwork) -> str:
    if network.module:
        return f"module {type(network.module.copy).__name__}"
    return " + ".join(f"{kind}({', '.join(map(str, widths))})" for kind, widths in network.design)


def formula_notes(network: NamedNetwork) -> list[str]:
    notes = []
    if network.module and (names := [each.name for each in network.program.unknowns if each.trial]):
        notes.append(f"The module is N in the trial function of {', '.join(names)}: read values from the solution.")
    unknowns = {unknown.name: unknown for unknown in network.program.unknowns}
    for name, terms in formulas(network).items():
        variable = network.program.coordinates[unknowns[name].axes[0]].name
        powers = [f"({power:.10g})" if power < 0 else f"{power:.10g}" for _, power in terms]
        text = " + ".join(f"{term[0]:.10g}*{variable}^{power}" for term, power in zip(terms, powers, strict=True))
        left = f"N in the trial function of {name}" if unknowns[name].trial else name
        notes.append(f"Formula found: {left} = {text.replace('+ -', '- ')}")
    return notes
