"""The subgraph around each destination of a block, all of them as one disjoint union."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse

from graphmill.graph.limits import require_memory
from graphmill.graph.record import Adjacency
from graphmill.sampling.block import Block, Operator
from graphmill.sampling.expansion import Expander

# For the states of a member or the indices of an edge, at a usual width and with gradients.
BYTES_PER_MEMBER, BYTES_PER_EDGE = 4096, 64


class EgoNets(NamedTuple):
    """`union` is square. Its `nodes` are rows of the block it came from, the centres first.

    centres: (members,) int64, the centre of the subgraph that each row of the union belongs to
    """

    union: Block
    centres: torch.Tensor


# All layers and all steps that read one block share its subgraphs.
_made: WeakKeyDictionary[Block, dict[tuple[int, int], EgoNets]] = WeakKeyDictionary()


def ego_nets(block: Block, centres: int, radius: int) -> EgoNets:
    """Around the first `centres` rows. All nodes within `radius` of them must be destinations."""
    known = _made.setdefault(block, {})
    if (centres, radius) not in known:
        known[centres, radius] = _build(block, centres, radius)
    return known[centres, radius]


def _build(block: Block, centres: int, radius: int) -> EgoNets:
    csr, rows = block.csr, block.destinations
    weights = block.matrix(Operator("sum"), torch.device("cpu")).values.numpy()
    shape = (rows, csr.columns)
    inside = sparse.csr_array((weights, csr.indices, csr.indptr), shape)[:, :rows]
    linked, degrees = inside.astype(bool), np.diff(inside.indptr)
    own = reached = sparse.eye_array(centres, rows, dtype=bool, format="csr")
    for _ in range(radius):
        _require_room(BYTES_PER_MEMBER * np.minimum(reached @ degrees, rows).sum())
        reached = reached + reached @ linked
    _require_room(BYTES_PER_EDGE * np.minimum(reached @ degrees, reached.sum(1) ** 2).sum())
    others = (reached != own).tocoo()
    members, groups = (np.r_[np.arange(centres), ends] for ends in (others.col, others.row))
    edges = Adjacency(inside.indptr.astype(np.int64), inside.indices.astype(np.int32), inside.data)
    return EgoNets(Expander(edges).induced(members, groups), torch.from_numpy(groups))


def _require_room(size: int) -> None:
    remedy = "Give gnnak a smaller `radius`, or the sampler `shadow`."
    require_memory(int(size), "A subgraph around every node", remedy)
