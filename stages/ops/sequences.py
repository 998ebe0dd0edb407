"""Neighbourhoods as sequences, for order-dependent aggregators such as GraphSAGE's LSTM.

Neighbours are sorted by descending degree, with ties broken by a hash of the node id. With the
hubs first, many sequences have a common prefix, whose states can be shared.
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
    """One step of an RNN: new state i is computed from state `parents[i]` and input `sources[i]`.

    `final_states` selects the new states that are the last of a target's sequence.
    """

    sources: Tensor
    parents: Tensor | slice
    final_states: Tensor | slice


class Sequences(NamedTuple):
    """The RNN steps for all neighbourhoods of a block, starting from one initial state.

    `last_states` (n_dst,) indexes each target's result in the concatenation of the initial
    state and every step's `final_states`.
    """

    steps: list[SequenceStep]
    last_states: Tensor

    def rows(self, x: Tensor) -> Iterator[Tensor]:
        """Yield each step's input rows of x (n_src, width)."""
        if x.requires_grad and self.steps:
            # One gather for all steps, because the gradient of each gather is as large as x.
            sources = [step.sources for step in self.steps]
            return iter(take_rows(x, torch.cat(sources)).split(list(map(len, sources))))
        return (x[step.sources] for step in self.steps)


def take_rows(x: Tensor, rows: Tensor | slice) -> Tensor:
    """Return x[rows] with a deterministic gradient. Plain indexing has a nondeterministic one."""
    return x[rows] if isinstance(rows, slice) else x.index_select(0, rows)


def separate_sequences(csr: CSR, nodes: Tensor, degrees: Tensor) -> Sequences:
    """Make one sequence per row of a block, given its (n_src,) source nodes and their degrees.

    The longest sequences come first, so each step's states are a prefix of the previous step's.
    """
    hashes = nodes.long() * KNUTH_MULTIPLIER & LOW_32_BITS
    by_hash = hashes.argsort(stable=True)
    precedence = by_hash[torch.argsort(-degrees[by_hash], stable=True)].argsort()
    targets, columns = csr.coordinates
    neighbours = columns[torch.argsort(targets * csr.n_columns + precedence[columns])]

    lengths = csr.indptr.diff()
    rows = torch.argsort(-lengths, stable=True)
    starts = csr.indptr[rows]
    sequences_per_step = (csr.n_rows - lengths.bincount(minlength=1).cumsum(0)).tolist()

    steps: list[SequenceStep] = []
    for position, (n_active, n_continuing) in enumerate(itertools.pairwise(sequences_per_step)):
        sources = neighbours.index_select(0, starts[:n_active] + position)
        parents = slice(n_active) if steps else torch.zeros_like(sources)
        steps.append(SequenceStep(sources, parents, slice(n_continuing, n_active)))
    # Sequences end in the order of their lengths. All empty ones end with the initial state.
    n_empty = csr.n_rows - sequences_per_step[0]
    ranks = lengths.argsort(stable=True).argsort()
    return Sequences(steps, (ranks + 1 - n_empty).clamp(min=0))


def share_prefixes(sequences: Sequences) -> Sequences:
    """Merge the sequences into a trie, so that common prefixes are computed once."""
    steps = []
    states = sequences.last_states.new_zeros(1)
    for sources, parents, final_states in sequences.steps:
        pairs, states = torch.unique((states[parents] << 32) | sources, return_inverse=True)
        steps.append(SequenceStep(pairs & LOW_32_BITS, pairs >> 32, states[final_states]))
    return Sequences(steps, sequences.last_states)
