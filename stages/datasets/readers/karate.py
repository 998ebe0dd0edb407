"""Zachary's karate club from networkx, unweighted and with one-hot ids as features."""

from pathlib import Path

import networkx as nx
import numpy as np

from graphmill.graph.build import build_graph
from graphmill.graph.record import Graph
from graphmill.study.settings import Strict


class Settings(Strict):
    pass


def read(settings: Settings, files: list[Path]) -> Graph:
    club = nx.karate_club_graph()
    classes, labels = np.unique([side for _, side in club.nodes("club")], return_inverse=True)
    sources, destinations = np.array(club.edges).T
    return build_graph(sources, destinations, np.eye(len(club)), labels, classes.tolist())
