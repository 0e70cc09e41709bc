"""The `network` and `train` statements, and `--train`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from symnn.diagnostics import Span, did_you_mean, error, listing
from symnn.model.expressions.elaborator import Elaborator
from symnn.program import MODULE, Settings
from symnn.syntax import nodes
from symnn.syntax.nodes import Node

NETWORKS = ("sigmoid", "tanh", "sine", "relu", "legendre", "muntz", "hat")
WORDS = {
    "loss": ("residual", "ritz", "galerkin"),
    "boundary": ("exact", "penalty"),
    "optimizer": ("gauss_newton", "newton", "lbfgs", "adam", "gradient"),
    "family": ("members", "joint"),
    "sampling": ("gauss", "grid", "random", "sobol"),
}
COUNTS = {"steps": (1, 10**9), "points": (1, 10**8), "boundary_points": (1, 10**8), "seed": (0, 2**32 - 1)}
FRACTIONS = ("tolerance", "momentum")
SETTINGS = tuple(Settings.__dataclass_fields__)
FOR_FUZZY = ("tolerance", "loss", "optimizer", "rate", "momentum", "steps", "seed", "seconds")
FUZZY_LOSSES = ("equivalent", "squared")
WIDEST, DEEPEST = 100_000, 64


def read_settings(
    elaborator: Elaborator, statements: Sequence[Node], overrides: Mapping[str, Node], fuzzy: bool = False
) -> tuple[Settings, dict[str, Span]]:
    """The settings, and where each was given."""
    found, known = elaborator.context.found, FOR_FUZZY if fuzzy else SETTINGS
    words = WORDS | {"loss": FUZZY_LOSSES} if fuzzy else WORDS
    given: dict[str, tuple[Span, Node]] = {}
    for statement in (each for each in statements if isinstance(each, nodes.Setting)):
        if (name := statement.name.name) in given:
            found.error(statement.name.span, f"`{name}` is already set on line {given[name][0].line}")
        given[name] = statement.name.span, statement.value
    given |= {name: (value.span, value) for name, value in overrides.items()}
    values: dict[str, Any] = {}
    for name, (span, node) in given.items():
        with found.catching(node.span):
            if name not in known:
                cause = "does not apply to a fuzzy model" if name in SETTINGS else "is not a setting"
                hint = (name not in SETTINGS and did_you_mean(name, known)) or f"the settings are {listing(known)}"
                raise error(span, f"`{name}` {cause}", hint)
            if fuzzy and name in ("rate", "momentum") and "optimizer" not in given:
                raise error(span, f"`{name}` needs an optimizer", "add `train optimizer = gradient`")
            values[name] = _word(name, node, words[name]) if name in words else _value(elaborator, name, node)
    return Settings(**values), {name: node.span for name, (_, node) in given.items()}


def _value(elaborator: Elaborator, name: str, node: Node) -> Any:
    if name == "network":
        return _network(elaborator, node)
    if name in COUNTS:
        return elaborator.whole(node, *COUNTS[name])
    number = elaborator.number(node)
    if not (number > 0 or (name == "momentum" and number == 0)) or (name in FRACTIONS and number >= 1):
        raise error(None, f"`{name}` must be {'between 0 and 1' if name in FRACTIONS else 'positive'}, not {number:g}")
    return number


def _word(name: str, node: Node, words: Sequence[str]) -> str:
    word = node.value if isinstance(node, nodes.String) else node.span.brief
    if word not in words:
        raise error(None, f"`{name}` can be {listing(words, 'or')}, not `{word}`", did_you_mean(word, words))
    return word


def _network(elaborator: Elaborator, node: Node) -> tuple[tuple[str, tuple[int, ...]], ...]:
    if isinstance(node, nodes.Name) and node.name == "tiles":
        return ()
    if isinstance(node, nodes.Name) and node.name == "module":
        return MODULE
    parts = []
    for part in node.operands if isinstance(node, nodes.Sum) and "-" not in node.operators else (node,):
        kind = (part.function if isinstance(part, nodes.Call) else part).span.brief
        if kind not in NETWORKS:
            hint = did_you_mean(kind, NETWORKS) or f"the kinds are {listing(NETWORKS)}"
            raise error(part.span, f"`{kind}` is not a kind of network", hint)
        if not isinstance(part, nodes.Call) or len(part.arguments) > DEEPEST:
            raise error(part.span, f"a network needs the sizes of 1 to {DEEPEST} layers", f"for example, `{kind}(16)`")
        parts.append((kind, tuple(elaborator.whole(size, 1, WIDEST) for size in part.arguments)))
    return tuple(parts)
