"""What the layer-wise samplers share: they draw sources for a whole layer at once."""

from dataclasses import replace

import numpy as np
import torch

from ..ops.cpu.entries import column_squares
from .block import Block, Operator
from .expansion import Expander


def source_squares(whole: Block, operator: Operator) -> np.ndarray:
    """(s,): Σ_v M[v, u]² over the block's destinations, for the operator's matrix M."""
    return column_squares(whole.matrix(operator))


def draw_distinct(chances: np.ndarray, size: int, key: np.uint64) -> np.ndarray:
    """A mask of `size` draws without replacement, each in proportion to `chances`."""
    # The first arrivals of exponential clocks are such draws (Efraimidis and Spirakis 2006).
    lateness = np.random.default_rng(key).standard_exponential(len(chances))
    drawn = chances > 0
    if size < drawn.sum():
        drawn[np.argpartition(-chances / lateness, size)[size:]] = False
    return drawn


def draw_repeatedly(cumulative: np.ndarray, size: int, key: np.uint64) -> np.ndarray:
    """The positions of `size` independent draws, given the running sum of their chances."""
    points = np.random.default_rng(key).random(size) * cumulative[-1]
    return np.searchsorted(cumulative, points, side="right")


def keep_sources(
    expander: Expander, whole: Block, corrections: np.ndarray, loops: np.ndarray | None = None
) -> Block:
    """The entries of `whole` whose source has a correction (s,) other than 0."""
    destinations = whole.nodes.numpy()[: whole.destinations]
    indptr, indices, _ = whole.csr.arrays
    block = expander.thinned(destinations, indptr, whole.edges.numpy(), corrections[indices])
    if loops is None:
        return block
    return replace(block, loops=torch.from_numpy(loops.astype(np.float32)))
