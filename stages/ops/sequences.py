"""Neighbourhoods as sequences, for aggregators that read them in order.

Neighbours come by falling degree, and then in a fixed, scrambled order of the graph's nodes. With
the hubs first, many sequences begin alike.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from graphmill.ops.csr import CSR

Choice = np.ndarray | slice


class Step(NamedTuple):
    """New state i continues old state `parents[i]` with the row `sources[i]`.

    `ending` picks the new states that are some destination's last.
    """

    sources: np.ndarray
    parents: Choice
    ending: Choice


class Sequences(NamedTuple):
    """Steps from one initial state. `ranks` (d,) finds each destination's last state in the list
    of the initial one and then those ending at each step."""

    steps: list[Step]
    ranks: np.ndarray

    def rows(self, x: Tensor) -> Iterator[Tensor]:
        """The rows of x (s, width) that each step reads."""
        if x.requires_grad and self.steps:  # one gather, or each step's gradient is as large as x
            sources = [step.sources for step in self.steps]
            return iter(x[np.concatenate(sources)].split(list(map(len, sources))))
        return (x[step.sources] for step in self.steps)


def side_by_side(csr: CSR, nodes: np.ndarray, degrees: np.ndarray) -> Sequences:
    """Every destination has states of its own. The longest come first, so no state has to move."""
    lengths = np.diff(csr.indptr)
    scrambled = nodes.astype(np.uint32) * np.uint32(0x9E3779B1)  # Knuth's hash, one to one
    precedence = np.argsort(np.lexsort((scrambled, -degrees)))
    graph_index = np.repeat(np.arange(csr.rows), lengths)
    in_order = csr.indices[np.argsort(graph_index * csr.columns + precedence[csr.indices])]
    rows = np.argsort(-lengths, kind="stable")
    sizes = csr.rows - np.cumsum(np.bincount(lengths))

    steps: list[Step] = []
    ranks, ended = np.zeros(csr.rows, np.int64), 1
    for number, (size, going_on) in enumerate(itertools.pairwise(sizes.tolist())):
        sources = in_order[csr.indptr[rows[:size]] + number].astype(np.int64)
        parents = slice(size) if steps else np.zeros(size, np.int64)
        steps.append(Step(sources, parents, slice(going_on, size)))
        ranks[rows[going_on:size]] = ended + np.arange(size - going_on)
        ended += size - going_on
    return Sequences(steps, ranks)


def as_trie(sequences: Sequences) -> Sequences:
    """Sequences that lay side by side, sharing their states for as long as they agree."""
    steps, states = [], np.zeros(1, np.int64)
    for sources, parents, ending in sequences.steps:
        distinct, states = np.unique((states[parents] << 32) | sources, return_inverse=True)
        steps.append(Step(distinct & 0xFFFFFFFF, distinct >> 32, states[ending]))
    return Sequences(steps, sequences.ranks)
