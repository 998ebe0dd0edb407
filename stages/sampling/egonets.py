"""The subgraph around each destination of a block, all of them as one disjoint union."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse

from ..graph.record import Adjacency
from ..io.limits import require_memory
from ..ops.backend import upload
from .block import Block, Operator
from .expansion import Expander

# For the states of a member and the indices of an edge, at a usual width and with gradients.
BYTES_PER_MEMBER = 4096
BYTES_PER_EDGE = 64


class EgoNets(NamedTuple):
    """Subgraphs as one square block, whose `nodes` are rows of the block that they came from.

    union:   the subgraphs side by side; its first rows are their centres
    centres: (members,) int64, the centre of the subgraph that each row of the union belongs to
    """

    union: Block
    centres: torch.Tensor


# All layers and all steps that read one block share its subgraphs.
_cache: WeakKeyDictionary[Block, dict[tuple[int, int], EgoNets]] = WeakKeyDictionary()


def ego_nets(block: Block, centres: int, radius: int) -> EgoNets:
    """The subgraphs around a block's first `centres` rows, on the block's device.

    All nodes within `radius` hops of those rows must be destinations of the block. The search
    runs on the host.
    """
    known = _cache.setdefault(block, {})
    if (centres, radius) not in known:
        union, centre_of_row = _build(block.on_host(), centres, radius)
        union = union.to(block.device, block.csr.accelerations)
        known[centres, radius] = EgoNets(union, upload(centre_of_row, block.device))
    return known[centres, radius]


def _build(block: Block, centres: int, radius: int) -> tuple[Block, np.ndarray]:
    rows = block.destinations
    indptr, indices, columns = block.csr.arrays
    weights = block.matrix(Operator("sum")).values.numpy()
    inside = sparse.csr_array((weights, indices, indptr), (rows, columns))[:, :rows]
    linked = inside.astype(bool)
    degrees = np.diff(inside.indptr)

    identity = sparse.eye_array(centres, rows, dtype=bool, format="csr")
    reached = identity
    for _ in range(radius):
        _require_room(BYTES_PER_MEMBER * np.minimum(reached @ degrees, rows).sum())
        reached = reached + reached @ linked
    _require_room(BYTES_PER_EDGE * np.minimum(reached @ degrees, reached.sum(1) ** 2).sum())

    others = (reached != identity).tocoo()
    members = np.r_[np.arange(centres), others.col]
    centre_of_row = np.r_[np.arange(centres), others.row]
    edges = Adjacency(inside.indptr.astype(np.int64), inside.indices.astype(np.int32), inside.data)
    return Expander(edges).induced(members, centre_of_row), centre_of_row


def _require_room(size: int) -> None:
    remedy = "Give gnnak a smaller `radius`, or the sampler `shadow`."
    require_memory(int(size), "A subgraph around every node", remedy)
