"""PinSage by the design of DGL's example, on DGL's own samplers. It runs in `.peers/dgl`.

It reads the training rows and the items' features from FOLDER/inputs.npz, and writes the items'
vectors after each round to FOLDER/dgl-<variant>-<seed>.npy. The example takes batches of 32 at a
rate of 3e-5 for hours; these are larger, so that it gets as far in a minute.
"""

import sys
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor, nn

WIDTH = 64
BATCH = 1024
RATE = 3e-3
ROUNDS = 8
STEPS = 50
# The length of a walk in traversals, its chance to stop, the walks, and the neighbours kept.
WALKS = (2, 0.5, 10, 3)


class Convolution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q = nn.Sequential(nn.Dropout(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.w = nn.Sequential(nn.Dropout(), nn.Linear(2 * WIDTH, WIDTH), nn.ReLU())

    def forward(self, block: Any, h: Tensor) -> Tensor:
        visits = block.edata["weights"].float()[:, None]
        total = dgl.ops.copy_e_sum(block, visits).clamp(min=1)
        pooled = dgl.ops.u_mul_e_sum(block, self.q(h), visits) / total
        return nn.functional.normalize(self.w(torch.cat([pooled, h[: len(pooled)]], 1)))


class PinSage(nn.Module):
    """z = h + SAGE(h), with h the projected features plus a vector for each item."""

    def __init__(self, features: Tensor, layers: int, learns_ids: bool) -> None:
        super().__init__()
        self.features = features
        self.projection = nn.Linear(features.shape[1], WIDTH)
        self.ids = nn.Parameter(nn.init.xavier_uniform_(torch.empty(len(features), WIDTH)))
        self.learns_ids = learns_ids
        self.bias = nn.Parameter(torch.zeros(len(features)))
        self.layers = nn.ModuleList(Convolution() for _ in range(layers))

    def forward(self, blocks: list[Any], items: Tensor) -> Tensor:
        inputs = blocks[0].srcdata[dgl.NID] if blocks else items
        projected = torch.sparse.mm(self.features, self.projection.weight.T) + self.projection.bias
        own = h = (projected + self.learns_ids * self.ids)[inputs]
        for layer, block in zip(self.layers, blocks, strict=True):
            h = layer(block, h)
        return own[: len(items)] + h if blocks else own


def blocks_for(
    sampler: Any, items: Tensor, layers: int, hidden: tuple[Tensor, ...] = ()
) -> list[Any]:
    """`hidden` has the two ends of the pairs that a step learns from, which pass no message."""
    blocks: list[Any] = []
    for _ in range(layers):
        frontier = sampler(items)
        if hidden:
            frontier = dgl.remove_edges(frontier, frontier.edge_ids(*hidden, return_uv=True)[2])
        blocks.insert(0, dgl.to_block(frontier, items))
        items = blocks[0].srcdata[dgl.NID]
    return blocks


def main(folder: Path, variant: str, seed: int) -> None:
    dgl.seed(seed)
    torch.manual_seed(seed)
    inputs = np.load(folder / "inputs.npz")
    features = torch.from_numpy(inputs["features"]).to_sparse()
    users, items = torch.from_numpy(inputs["pairs"]).long().T
    count = len(features)
    graph = dgl.heterograph(
        {("user", "has", "item"): (users, items), ("item", "of", "user"): (items, users)},
        {"user": int(users.max()) + 1, "item": count},
    )
    sampler = dgl.sampling.PinSAGESampler(graph, "item", "user", *WALKS)
    layers = 0 if "content" in variant else 2
    model = PinSage(features, layers, learns_ids="content" not in variant)
    optimiser = torch.optim.Adam(model.parameters(), RATE)
    successive = torch.stack([items[:-1], items[1:]], 1)[users[:-1] == users[1:]]

    vectors = []
    for _ in range(ROUNDS):
        model.train()
        for _ in range(STEPS):
            if "successive" in variant:
                heads, tails = successive[torch.randint(len(successive), (BATCH,))].T
            else:
                starts = torch.randint(count, (BATCH,))
                walks = dgl.sampling.random_walk(graph, starts, metapath=["of", "has"])[0]
                heads, _, tails = walks[walks[:, 2] >= 0].T
            triples = torch.stack([heads, tails, torch.randint(count, heads.shape)])
            nodes, places = triples.unique(return_inverse=True)
            hidden = triples[0].repeat(2), triples[1:].ravel()
            query, *others = model(blocks_for(sampler, nodes, layers, hidden), nodes)[places]
            positive, negative = ((query * z).sum(1) for z in others)
            biases = model.bias[triples[2]] - model.bias[triples[1]]
            optimiser.zero_grad()
            (negative - positive + biases + 1).relu().mean().backward()
            optimiser.step()
        with torch.no_grad():
            everything = torch.arange(count)
            vectors.append(
                model.eval()(blocks_for(sampler, everything, layers), everything).numpy()
            )
    np.save(folder / f"dgl-{variant}-{seed}.npy", np.stack(vectors))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
