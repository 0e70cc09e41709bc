"""A small network's weights in the units of the problem, for people to read."""

from __future__ import annotations

from torch import Tensor

from symnn.runtime.named.blocks import Muntz
from symnn.runtime.named.network import NamedNetwork, Part

MOST_NAMED = 16


def _terms(network: NamedNetwork, part: Part, weights: Tensor) -> list[tuple[float, float]]:
    """The coefficient and power of each Muntz term."""
    (axis,) = network.program.unknowns[part.unknown].axes
    powers = weights[part.inner]
    coefficients = weights[part.outer] * network.scales[part.unknown] / network.radius[axis] ** powers
    return list(zip(coefficients.tolist(), powers.tolist(), strict=True))


def named_weights(network: NamedNetwork, weights: Tensor) -> dict[str, float]:
    """Columns for the history: `a` for outer weights and `w` for inner ones. A large network has none."""
    if network.size > MOST_NAMED:
        return {}
    weights = weights.clone()
    for part in network.parts:
        if isinstance(part.block, Muntz):
            weights[part.outer] = weights.new_tensor([coefficient for coefficient, _ in _terms(network, part, weights)])
        else:
            weights[part.outer] *= network.scales[part.unknown]
    names = [f"a{index + 1}" for index in range(network.outer)]
    names += [f"w{index + 1}" for index in range(network.size - network.outer)]
    return dict(zip(names, weights.tolist(), strict=True))


def formulas(network: NamedNetwork) -> dict[str, list[tuple[float, float]]]:
    """For each output that is a Muntz polynomial, its (coefficient, power) pairs from the highest power down."""
    found = {}
    for index, unknown in enumerate(network.program.unknowns):
        parts = network.parts_of(index)
        if all(isinstance(part.block, Muntz) for part in parts):
            terms = [term for part in parts for term in _terms(network, part, network.weights)]
            found[unknown.name] = sorted(terms, key=lambda term: -term[1])
    return found


def formula_notes(network: NamedNetwork) -> list[str]:
    notes = []
    unknowns = {unknown.name: unknown for unknown in network.program.unknowns}
    for name, terms in formulas(network).items():
        variable = network.program.coordinates[unknowns[name].axes[0]].name
        powers = [f"({power:.10g})" if power < 0 else f"{power:.10g}" for _, power in terms]
        text = " + ".join(f"{term[0]:.10g}*{variable}^{power}" for term, power in zip(terms, powers, strict=True))
        left = f"N in the trial function of {name}" if unknowns[name].trial else name
        notes.append(f"Formula found: {left} = {text.replace('+ -', '- ')}")
    return notes
