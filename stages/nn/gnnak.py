"""GNN-AK: each layer runs a GIN on the ego net of every node (Zhao et al. 2022).

It sees the edges among a node's neighbours, so it distinguishes graphs that the 1-WL test cannot.
"""

from collections.abc import Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import torch
from pydantic import Field, PositiveInt
from scipy import sparse
from torch import Tensor

from ..graph.record import Adjacency
from ..io.limits import require_memory
from ..ops.backend import upload
from ..ops.sparse import Rows
from ..sampling.block import Block, Operator
from ..sampling.expansion import BlockBuilder
from ..settings.model import Aggregation, SummingSettings
from . import gin
from .linear import Linear, first_rows
from .network import ACTIVATIONS, Diffusion, Network, Shape, stack

# Memory estimates for a subgraph node's embeddings and gradients, and for an edge's indices.
BYTES_PER_NODE = 4096
BYTES_PER_EDGE = 64
# All layers and steps that read one block share its subgraphs.
_cache: WeakKeyDictionary[Block, dict[tuple[int, int], tuple[Block, Tensor]]] = WeakKeyDictionary()


class Settings(SummingSettings):
    depth: PositiveInt = Field(default=2, description="Number of subgraph layers.")
    radius: PositiveInt = Field(default=1, description="k, the radius of an ego net in hops.")

    def aggregation(self) -> Aggregation:
        return "subgraph"

    def hops(self) -> int:
        return self.depth * (self.radius + 1)  # + 1 for the edges among the outermost nodes


class KernelConv(Diffusion):
    """GNN-AK layer: h'_v = [e(v|v) ‖ Σ_u σ(e(u|v) P + c)] W + b.

    e(u|v) is u's embedding from a GIN layer and activation σ on the k-hop ego net of v.
    """

    def __init__(self, n_inputs: int, n_outputs: int, settings: Settings) -> None:
        super().__init__(hops=settings.radius + 1)
        width = settings.width
        gin_keys = {"width", "normalisation", "activation"}
        self.entry = Linear(n_inputs, width)
        self.pool = Linear(width, width)
        self.base = gin.GINConv(width, width, gin.Settings(**settings.model_dump(include=gin_keys)))
        self.output = Linear(2 * width, n_outputs)
        self.activation = ACTIVATIONS[settings.activation]()

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        n_dst = blocks[-1].n_dst
        h = self.entry(first_rows(x, blocks[0].n_dst))
        union, centres = _ego_nets(blocks[0], n_dst, self.hops - 1)
        copies = h.index_select(0, union.nodes)
        e = self.activation(self.base(union, copies))
        messages = self.activation(self.pool(e))
        pooled = torch.zeros_like(e[:n_dst]).index_add(0, centres, messages)
        return self.output(torch.cat([e[:n_dst], pooled], 1))


def _ego_nets(block: Block, n_centres: int, radius: int) -> tuple[Block, Tensor]:
    """Return the disjoint union of the ego nets of a block's first rows, and each row's centre.

    The union's `nodes` are rows of `block`, and begin with the centres. All nodes within `radius`
    hops of a centre must be targets of the block. The search runs on the CPU.
    """
    block_cache = _cache.setdefault(block, {})
    if (n_centres, radius) in block_cache:
        return block_cache[n_centres, radius]
    host_block = block.on_host()
    n_dst = host_block.n_dst
    indptr, indices, n_src = host_block.csr.arrays
    weights = host_block.matrix(Operator("sum")).values.numpy()
    matrix = sparse.csr_array((weights, indices, indptr), (n_dst, n_src))[:, :n_dst]
    adjacency = matrix.astype(bool)
    degrees = np.diff(matrix.indptr)

    identity = sparse.eye_array(n_centres, n_dst, dtype=bool, format="csr")
    membership = identity
    for _ in range(radius):
        _check_memory(BYTES_PER_NODE * np.minimum(membership @ degrees, n_dst).sum())
        membership = membership + membership @ adjacency
    _check_memory(BYTES_PER_EDGE * np.minimum(membership @ degrees, membership.sum(1) ** 2).sum())

    non_centres = (membership != identity).tocoo()
    members = np.r_[np.arange(n_centres), non_centres.col]
    centre_of_row = np.r_[np.arange(n_centres), non_centres.row]
    edges = Adjacency(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)
    union = BlockBuilder(edges).induced(members, centre_of_row)
    union = union.to(block.device, block.csr.accelerations)
    block_cache[n_centres, radius] = union, upload(centre_of_row, block.device)
    return block_cache[n_centres, radius]


def _check_memory(n_bytes: int) -> None:
    remedy = "Reduce gnnak's `radius`, or use the sampler `shadow`."
    require_memory(int(n_bytes), "A subgraph around every node", remedy)


def build(settings: Settings, shape: Shape) -> Network:
    return stack(settings, shape, partial(KernelConv, settings=settings))
