"""A reader for McKay's graph6 format, which has one graph per line, without features or labels."""

from pathlib import Path

import networkx as nx
import numpy as np

from ...errors import GraphmillError
from ...graph.build import disjoint_union
from ...graph.record import Graph
from ...settings.strict import Strict as Settings


def read(settings: Settings, files: list[Path]) -> Graph:
    graphs = []
    for number, line in enumerate(files[0].read_bytes().splitlines(), 1):
        try:
            graphs += [nx.from_graph6_bytes(line.strip())] if line.strip() else []
        except (nx.NetworkXError, ValueError, IndexError) as error:
            raise GraphmillError(f"{files[0]}, line {number}, is not graph6: {error}") from error
    if not graphs:
        raise GraphmillError(f"{files[0]} holds no graph.")
    pairs = [np.array(graph.edges, np.int64).reshape(-1, 2) for graph in graphs]
    return disjoint_union(pairs, [np.ones((len(graph), 1)) for graph in graphs])
