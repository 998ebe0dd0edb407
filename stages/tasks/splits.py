"""Seeded, stratified splits of the labelled nodes."""

import logging

import numpy as np

from graphmill.graph.record import Nodes, Role
from graphmill.study.random_split import RandomSplit

log = logging.getLogger(__name__)


def random_splits(nodes: Nodes, settings: RandomSplit) -> np.ndarray:
    """(count, n) int8 of `Role`. Labels that are values form a single stratum."""
    labelled = np.flatnonzero(nodes.labelled)
    strata = np.zeros(len(labelled), int) if nodes.classes is None else nodes.labels[labelled]
    roles = np.zeros((settings.count, len(nodes)), np.int8)
    for stratum in np.unique(strata):
        members = labelled[strata == stratum]
        sizes = _sizes(len(members), settings)
        if not all(sizes):
            name = "the graph" if nodes.classes is None else f"class {nodes.classes[stratum]!r}"
            log.warning(
                "%s has too few labelled nodes: %d train, %d validate and %d test", name, *sizes
            )
        parts = np.repeat([Role.TRAIN, Role.VALIDATION, Role.TEST], sizes)
        for number in range(settings.count):
            random = np.random.default_rng([settings.seed, number, stratum])
            roles[number, members] = random.permutation(parts)
    return roles


def _sizes(members: int, settings: RandomSplit) -> tuple[int, int, int]:
    """Training is served first and test last. A share leaves each later part one node."""
    sizes, left = [], members
    for wanted, later in ((settings.train, 2), (settings.validation, 1)):
        size = int(wanted) if wanted >= 1 else max(1, min(round(wanted * members), left - later))
        sizes.append(min(size, left))
        left -= sizes[-1]
    return sizes[0], sizes[1], left
