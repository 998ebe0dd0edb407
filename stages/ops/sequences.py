"""Neighbourhoods as sequences, for aggregators that read them in order.

Neighbours come by falling degree, and then in a fixed, scrambled order of the graph's nodes. With
the hubs first, many sequences begin alike.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .csr import CSR

KNUTH_MULTIPLIER = 0x9E3779B1
LOW_32_BITS = 0xFFFFFFFF


class SequenceStep(NamedTuple):
    """One step of a recurrence: new state i is old state `parents[i]` fed with row `sources[i]`.

    `ending` selects the new states with which a destination's sequence ends.
    """

    sources: Tensor
    parents: Tensor | slice
    ending: Tensor | slice


class Sequences(NamedTuple):
    """The steps that read all neighbourhoods of a block, starting from one initial state.

    List the initial state and then the `ending` states of each step. `last_states` (d,) is the
    position of each destination's result in that list.
    """

    steps: list[SequenceStep]
    last_states: Tensor

    def rows(self, x: Tensor) -> Iterator[Tensor]:
        """The rows of x (s, width) that each step reads."""
        if x.requires_grad and self.steps:
            # One gather for all steps, because the gradient of each gather is as large as x.
            sources = [step.sources for step in self.steps]
            return iter(x[torch.cat(sources)].split(list(map(len, sources))))
        return (x[step.sources] for step in self.steps)


def separate_sequences(csr: CSR, nodes: Tensor, degrees: Tensor) -> Sequences:
    """One sequence per row of a block, given its (s,) source nodes and their degrees.

    The longest sequences come first, so each step's states are a prefix of the previous step's.
    """
    neighbours = _ordered_neighbours(csr, nodes, degrees)
    lengths = csr.indptr.diff()
    rows = torch.argsort(-lengths, stable=True)
    starts = csr.indptr[rows]
    sequences_per_step = (csr.rows - lengths.bincount(minlength=1).cumsum(0)).tolist()

    steps: list[SequenceStep] = []
    for position, (size, continuing) in enumerate(itertools.pairwise(sequences_per_step)):
        sources = neighbours.index_select(0, starts[:size] + position)
        parents = slice(size) if steps else torch.zeros_like(sources)
        steps.append(SequenceStep(sources, parents, slice(continuing, size)))
    # Sequences end in the order of their lengths. All empty ones end with the initial state.
    empty = csr.rows - sequences_per_step[0]
    ranks = lengths.argsort(stable=True).argsort()
    return Sequences(steps, (ranks + 1 - empty).clamp(min=0))


def _ordered_neighbours(csr: CSR, nodes: Tensor, degrees: Tensor) -> Tensor:
    """(m,) int64: the columns, sorted within each row by falling degree and then by a hash."""
    hashes = nodes.long() * KNUTH_MULTIPLIER & LOW_32_BITS
    by_hash = hashes.argsort(stable=True)
    by_degree = by_hash[torch.argsort(-degrees[by_hash], stable=True)]
    precedence = by_degree.argsort()
    rows, columns = csr.coordinates
    return columns[torch.argsort(rows * csr.columns + precedence[columns])]


def share_prefixes(sequences: Sequences) -> Sequences:
    """The same sequences as a trie, in which those that begin alike share their states."""
    steps = []
    states = sequences.last_states.new_zeros(1)
    for sources, parents, ending in sequences.steps:
        pairs, states = torch.unique((states[parents] << 32) | sources, return_inverse=True)
        steps.append(SequenceStep(pairs & LOW_32_BITS, pairs >> 32, states[ending]))
    return Sequences(steps, sequences.last_states)
