"""Zachary's karate club from networkx, with one-hot ids as features."""

from pathlib import Path

import networkx as nx
import numpy as np
from pydantic import Field

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict


class Settings(Strict):
    weighted: bool = Field(
        default=False, description="Weight each friendship by its number of shared activities."
    )


def read(settings: Settings, files: list[Path]) -> Graph:
    club = nx.karate_club_graph()
    classes, labels = np.unique([side for _, side in club.nodes("club")], return_inverse=True)
    sources, targets, meetings = np.array(list(club.edges(data="weight"))).T
    features = np.eye(len(club))
    weights = meetings if settings.weighted else None
    return build_graph(sources, targets, features, labels, classes.tolist(), weights=weights)
