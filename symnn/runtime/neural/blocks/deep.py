"""Several hidden layers. Only the jets in use pass through them, and a Laplacian passes as one channel."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.neural.blocks.activations import Derivatives
from symnn.runtime.neural.blocks.block import Block, Evaluator, Orders, Pass, axes_of

Rule = list[tuple[float, tuple[int, ...]]]
"""A channel after an activation: the sum of `count * activation^(len(factors)) * product of those channels`."""


class Deep(Block):
    """Each layer is a row for each of its inputs, then the biases. The last outer weight is the output's bias."""

    def __init__(self, kind: str, widths: tuple[int, ...], lo: Tensor, hi: Tensor) -> None:
        super().__init__(kind, widths, lo, hi)
        self.shapes = [(before + 1, width) for before, width in itertools.pairwise((self.inputs, *widths))]
        self.outer, self.inner = widths[-1] + 1, sum(map(math.prod, self.shapes))

    def layers(self, inner: Tensor) -> list[Tensor]:
        parts = inner.split([math.prod(shape) for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def at(self, points: Tensor, jets: Sequence[Orders], laplacian: Mapping[int, float]) -> Evaluator:
        channels = Channels(jets, laplacian, points)
        return lambda outer, inner: _Pass(self.kind, channels, outer, self.layers(inner))

    def draw(self, random: np.random.Generator, spread: float) -> Tensor:
        gain = 2.0 if self.kind == "sigmoid" else 1.0
        layers = [random.normal(size=shape) * gain / math.sqrt(shape[0]) for shape in self.shapes]
        later = [self.lo.new_tensor(layer).flatten() for layer in layers[1:]]
        return torch.cat([self.from_unit_box(layers[0] * spread), *later])


def _partitions(items: list[int]) -> Iterator[list[tuple[int, ...]]]:
    if not items:
        yield []
        return
    for parts in _partitions(items[1:]):
        yield [(items[0],), *parts]
        for index, part in enumerate(parts):
            yield [*parts[:index], (items[0], *part), *parts[index + 1 :]]


class Channels:
    """The jets asked for and those that Faa di Bruno's formula needs for them. Channel 0 is the value."""

    def __init__(self, jets: Sequence[Orders], laplacian: Mapping[int, float], points: Tensor) -> None:
        self.index: dict[tuple[int, ...], int] = {(): 0}
        self.rules: list[Rule] = [[(1.0, ())]]
        rows = {row: self._channel(tuple(axes_of(jet))) for row, jet in enumerate(jets) if row not in laplacian}
        if laplacian:
            squares = [(weight, (self._channel((jets[row].index(2),)),) * 2) for row, weight in laplacian.items()]
            rows[next(iter(laplacian))] = len(self.rules)
            self.rules.append([(1.0, (len(self.rules),)), *squares])
        selection = np.zeros((len(jets), len(self.rules)))
        selection[list(rows), list(rows.values())] = 1
        self.selection = points.new_tensor(selection)
        seeds = np.zeros((len(self.rules), 1, points.shape[1]))
        for axes, channel in self.index.items():
            if len(axes) == 1:
                seeds[channel, 0, axes[0]] = 1
        self.inputs = torch.stack([points, *(seed.expand_as(points) for seed in points.new_tensor(seeds)[1:])])

    def _channel(self, axes: tuple[int, ...]) -> int:
        if axes not in self.index:
            self.index[axes] = channel = len(self.rules)
            self.rules.append([])
            terms = Counter(tuple(sorted(map(self._channel, parts))) for parts in _partitions(list(axes)))
            self.rules[channel] = [(float(count), factors) for factors, count in terms.items()]
        return self.index[axes]


def _add(total: Tensor | None, count: float, factors: list[Tensor]) -> Tensor:
    """`total + count * product(factors)`, in few passes over memory."""
    *others, last = factors
    if not others:
        return last if total is None else total + last
    product = others[0]
    for factor in others[1:]:
        product = product * factor
    if total is None:
        return product * last if count == 1 else product * last * count
    return torch.addcmul(total, product, last, value=count)


class _Pass(Pass):
    def __init__(self, kind: str, channels: Channels, outer: Tensor, layers: list[Tensor]) -> None:
        self.channels, self.outer, self.layers = channels, outer, layers
        self.signals = [channels.inputs]
        self.activations: list[tuple[Derivatives, list[Tensor]]] = []
        for layer in layers:
            arguments = list((self.signals[-1] @ layer[:-1]).unbind())
            activation = Derivatives(kind, arguments[0] + layer[-1])
            signals = []
            for rule in channels.rules:
                total = None
                for count, factors in rule:
                    total = _add(total, count, [activation[len(factors)], *(arguments[factor] for factor in factors)])
                signals.append(total)
            self.activations.append((activation, arguments))
            self.signals.append(torch.stack(signals))  # type: ignore[arg-type]
        self.values = channels.selection @ (self.signals[-1] @ outer[:-1]) + channels.selection[:, :1] * outer[-1]

    def features(self, slopes: Tensor) -> Tensor:
        pulls = self.channels.selection.T @ slopes
        return torch.cat([(pulls[:, :, None] * self.signals[-1]).sum(0), pulls[0, :, None]], 1)

    def _backward(self, slopes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each layer's inputs and the derivative by its arguments, channel by channel, from the last layer."""
        pulls = (self.channels.selection.T @ slopes)[:, :, None] * self.outer[:-1]
        for depth in reversed(range(len(self.layers))):
            activation, arguments = self.activations[depth]
            totals: dict[int, Tensor] = {}
            for pull, rule in zip(pulls, self.channels.rules, strict=True):
                orders = {len(factors) + extra for _, factors in rule for extra in (0, 1) if factors or extra}
                scaled = {order: pull * activation[order] for order in orders}
                for count, factors in rule:
                    parts = [arguments[factor] for factor in factors]
                    totals[0] = _add(totals.get(0), count, [scaled[len(factors) + 1], *parts])
                    for factor, repeats in Counter(factors).items():
                        place = factors.index(factor)
                        others = [scaled[len(factors)], *parts[:place], *parts[place + 1 :]]
                        totals[factor] = _add(totals.get(factor), count * repeats, others)
            pulls = torch.stack([totals[channel] for channel in range(len(arguments))])
            yield self.signals[depth], pulls
            if depth:
                pulls = pulls @ self.layers[depth][:-1].T

    def jacobian(self, slopes: Tensor) -> tuple[Tensor, list[Tensor]]:
        columns: list[Tensor] = []
        for signals, pulls in self._backward(slopes):
            columns[:0] = (signals.permute(1, 2, 0) @ pulls.transpose(0, 1)).flatten(1), pulls[0]
        return self.features(slopes), columns

    def gradient(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        parts: list[Tensor] = []
        for signals, pulls in self._backward(slopes):
            parts[:0] = (signals.flatten(0, 1).T @ pulls.flatten(0, 1)).flatten(), pulls[0].sum(0)
        return self.features(slopes).sum(0), torch.cat(parts)
