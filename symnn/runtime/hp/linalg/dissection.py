"""Plans the factorisation: who is eliminated when, and in which batch.

A row that adds up q cells is replaced by q rows of one cell each, chained by q - 1 link variables; minimising over
the links gives the row back. Cells then meet only through links, which are far fewer than their weights, so all
cells are eliminated at once and nested dissection has thin separators.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from symnn import limits
from symnn.runtime.quadrature import Array

PADDING_ALLOWED = 2e5  # entries that a batch may waste; one more batch costs about as much


@dataclass
class Leaves:
    """A batch of cells, with the ends of their links. Padding points one past the last share and link."""

    cells: Array
    shares: Array  # the coupling row's part in this cell
    signs: Array
    links: Array


@dataclass
class Fronts:
    """A batch of dense fronts. A child is (its batch, its places in that batch, its fronts here, its slots here)."""

    eliminated: Array
    kept: Array
    children: list[tuple[int, Array, Array, Array]]


@dataclass
class Plan:
    share_of_entry: Array
    chain_length: Array  # of each share's row
    ends_of_share: Array
    links: int
    leaves: list[Leaves]
    fronts: list[Fronts]

    def entries(self, width: int) -> int:
        """How many numbers the factor and its largest front hold."""
        sizes = [(len(batch.cells), width, batch.links.shape[1]) for batch in self.leaves]
        sizes += [(*batch.eliminated.shape, batch.kept.shape[1]) for batch in self.fronts]
        return sum(n * e * (e + k) for n, e, k in sizes) + 3 * max(n * (e + k) ** 2 for n, e, k in sizes)


def plan(rows: Array, cells: Array, centres: Array) -> Plan:
    """The plan for coupling entries at (`rows`, `cells`)."""
    count = len(centres)
    keys, share_of_entry = np.unique(rows * count + cells, return_inverse=True)
    share_row, share_cell = np.divmod(keys, count)
    first = np.flatnonzero(share_row[1:] == share_row[:-1])
    links = len(first)
    chain_length = np.bincount(share_row)[share_row]
    alone = np.flatnonzero(chain_length == 1)
    end_share = np.concatenate([first, first + 1, alone])
    end_link = np.concatenate([np.arange(links), np.arange(links), np.full(len(alone), links)])
    end_sign = np.concatenate([-np.ones(links), np.ones(links), np.zeros(len(alone))])
    end_cell = share_cell[end_share]

    slot, sizes = _rank(end_cell, count)
    leaves: list[Leaves] = []
    home, place = np.zeros(count, dtype=int), np.zeros(count, dtype=int)
    for members in _batches(sizes + 32):
        home[members], place[members] = len(leaves), np.arange(len(members))
        own = np.flatnonzero(np.isin(end_cell, members))
        shape, at = (len(members), sizes[members].max()), (place[end_cell[own]], slot[own])
        columns = (end_share, len(keys)), (end_sign, 0.0), (end_link, links)
        leaves.append(Leaves(members, *(_table(shape, at, values[own], blank) for values, blank in columns)))

    real = slice(0, 2 * links)
    end_cell, end_link = end_cell[real], end_link[real]
    widths = [batch.links.shape[1] for batch in leaves]
    fronts = _fronts(_bisect(centres, end_cell.reshape(2, -1)), end_cell, end_link, slot[real], home, place, widths)
    return Plan(share_of_entry, chain_length, np.bincount(end_share, minlength=len(keys)), links, leaves, fronts)


def slab_plan(rows: Array, cells: Array, centres: Array) -> Plan:
    """The same, remembered: successive slabs mostly have the same cells in space."""
    return _remembered(
        rows.astype(np.int64).tobytes(), cells.astype(np.int64).tobytes(), centres.tobytes(), len(centres)
    )


@lru_cache(maxsize=3)  # a march has a coarse track, a rich one, and a sketch of half the degree
def _remembered(rows: bytes, cells: bytes, centres: bytes, count: int) -> Plan:
    return plan(
        np.frombuffer(rows, np.int64), np.frombuffer(cells, np.int64), np.frombuffer(centres).reshape(count, -1)
    )


def _fronts(
    levels: list[Array], end_cell: Array, end_link: Array, slot: Array, home: Array, place: Array, widths: list[int]
) -> list[Fronts]:
    """Merges the nodes of each level, deepest first. `home`, `place` and `slot` follow each end up the tree."""
    links, fronts = len(end_link) // 2, []
    home, place, waiting = home[end_cell], place[end_cell], np.ones(len(end_link), dtype=bool)
    for nodes in reversed(levels):
        limits.check()
        node_of_end = nodes[end_cell]
        inside = np.tile(node_of_end[:links] == node_of_end[links:], 2)
        merging = np.zeros(nodes.max() + 1, dtype=bool)
        merging[node_of_end[waiting & inside]] = True
        ends = np.flatnonzero(waiting & merging[node_of_end])
        if not len(ends):
            continue
        names, node = np.unique(node_of_end[ends], return_inverse=True)
        closing, rank = inside[ends], np.zeros(len(ends), dtype=int)
        half_rank, eliminated = _rank(node[closing & (ends < links)], len(names))
        rank[closing] = np.tile(half_rank, 2)
        rank[~closing], kept = _rank(node[~closing], len(names))
        new_home, new_place = np.zeros(len(names), dtype=int), np.zeros(len(names), dtype=int)
        for members in _batches(eliminated + kept):
            new_home[members], new_place[members] = len(widths), np.arange(len(members))
            own = np.flatnonzero(new_home[node] == len(widths))
            e, k = eliminated[members].max(), kept[members].max()
            front, target = new_place[node[own]], rank[own] + e * ~closing[own]
            variables = _table((len(members), e + k), (front, target), end_link[ends[own]], links)
            children = []
            for source in np.unique(home[ends[own]]):
                pick = home[ends[own]] == source
                places, start, child = np.unique(place[ends[own[pick]]], return_index=True, return_inverse=True)
                slots = _table((len(places), widths[source]), (child, slot[ends[own[pick]]]), target[pick], e + k)
                children.append((int(source), places, front[pick][start], slots))
            fronts.append(Fronts(variables[:, :e], variables[:, e:], children))
            widths.append(k)
        home[ends], place[ends], slot[ends] = new_home[node], new_place[node], rank
        waiting[ends[closing]] = False
    return fronts


def _bisect(centres: Array, pairs: Array) -> list[Array]:
    """Each cell's node at each depth of a tree that cuts few links and keeps its halves alike in size."""
    count = len(centres)
    keys, weights = np.unique(pairs[0] * count + pairs[1], return_counts=True)
    left, right = np.divmod(keys, count)
    node, levels, position = np.zeros(count, dtype=int), [], np.arange(count)
    while len(left):
        levels.append(node)
        sizes = np.bincount(node)
        starts = np.cumsum(sizes) - sizes
        sorted_node = np.repeat(np.arange(len(sizes)), sizes)
        before = position - starts[sorted_node] + 1
        balance = np.minimum(before, sizes[sorted_node] - before)
        best, upper = np.full(len(sizes), np.inf), np.zeros(count, dtype=bool)
        for column in centres.T:
            rank = np.empty(count, dtype=int)
            rank[np.lexsort((column, node))] = position
            low, high = np.minimum(rank[left], rank[right]), np.maximum(rank[left], rank[right])
            crossing = np.cumsum(np.bincount(low, weights, count) - np.bincount(high, weights, count))
            cost = np.where(balance > 0, (crossing + 1) / np.maximum(balance, 1), np.inf)
            cut = np.lexsort((cost, sorted_node))[starts]
            upper = np.where((cost[cut] < best)[node], rank > cut[node], upper)
            best = np.minimum(best, cost[cut])
        node = np.unique(2 * node + upper, return_inverse=True)[1]
        together = node[left] == node[right]
        left, right, weights = left[together], right[together], weights[together]
    return levels


def _rank(owners: Array, count: int) -> tuple[Array, Array]:
    """Each item's place among its owner's items, and how many each owner has."""
    sizes, order = np.bincount(owners, minlength=count), np.argsort(owners, kind="stable")
    rank = np.empty(len(owners), dtype=int)
    rank[order] = np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners[order]]
    return rank, sizes


def _table(shape: tuple[int, int], at: tuple[Array, Array], values: Array, blank: float) -> Array:
    table = np.full(shape, blank, dtype=values.dtype)
    table[at] = values
    return table


def _batches(sizes: Array) -> list[Array]:
    """Groups of nodes so alike in size that padding them to the largest costs little, and that fit in cache."""
    order, batches = np.argsort(-sizes, kind="stable"), []
    while len(order):
        area = sizes[order].astype(float) ** 2
        count = min(np.searchsorted(np.cumsum(area[0] - area), PADDING_ALLOWED), 1 + int(2**20 // area[0]))
        batches.append(order[:count])
        order = order[count:]
    return batches
