"""Seeded, stratified splits of the labelled nodes."""

import logging

import numpy as np

from ...graph.record import Nodes, Role
from ...settings.split import SplitSettings

MOST_WARNINGS = 5

log = logging.getLogger(__name__)


def random_splits(
    nodes: Nodes, settings: SplitSettings, among: np.ndarray | None = None
) -> np.ndarray:
    """(splits, n) int8 of `Role`. Labels that are values or sets form a single stratum."""
    labelled = np.flatnonzero(nodes.labelled if among is None else among)
    stratified = nodes.label_kind == "classification"
    strata = nodes.labels[labelled] if stratified else np.zeros(len(labelled), int)
    if settings.folds:
        return _folds(len(nodes), labelled, strata, settings.folds, settings)
    roles = np.zeros((settings.count, len(nodes)), np.int8)
    scarce = []
    for stratum in np.unique(strata):
        members = labelled[strata == stratum]
        sizes = _sizes(len(members), settings)
        if not all(sizes):
            name = (
                f"class {nodes.classes[stratum]!r}" if nodes.classes and stratified else "the graph"
            )
            scarce.append((name, *sizes))
        parts = np.repeat([Role.TRAIN, Role.VALIDATION, Role.TEST], sizes)
        for number in range(settings.count):
            random = np.random.default_rng([settings.seed, number, stratum])
            roles[number, members] = random.permutation(parts)
    for shortage in scarce[:MOST_WARNINGS]:
        log.warning("%s has too few labelled nodes: %d train, %d validate and %d test", *shortage)
    if scarce[MOST_WARNINGS:]:
        log.warning("so have %d more classes", len(scarce) - MOST_WARNINGS)
    return roles


def _folds(
    count: int, labelled: np.ndarray, strata: np.ndarray, folds: int, settings: SplitSettings
) -> np.ndarray:
    """Dealt like cards, one stratum after the other, so the folds differ by at most one in each."""
    roles = np.zeros((settings.splits, count), np.int8)
    wanted = settings.validation
    for number, parts in enumerate(roles):
        draw, fold = divmod(number, folds)
        order = np.lexsort(
            [np.random.default_rng([settings.seed, draw]).random(len(strata)), strata]
        )
        parts[labelled] = Role.TRAIN
        parts[labelled[order[fold::folds]]] = Role.TEST
        random = np.random.default_rng([settings.seed, draw, 1 + fold])
        for stratum in np.unique(strata):
            rest = random.permutation(
                labelled[(strata == stratum) & (parts[labelled] == Role.TRAIN)]
            )
            size = int(wanted) if wanted >= 1 else max(1, round(wanted * len(rest)))
            parts[rest[1 : 1 + size]] = Role.VALIDATION  # one is always left to train on
    return roles


def _sizes(members: int, settings: SplitSettings) -> tuple[int, int, int]:
    """Training is served first and test last. A share leaves each later part one node."""
    sizes = []
    left = members
    for wanted, later in ((settings.train, 2), (settings.validation, 1)):
        size = int(wanted) if wanted >= 1 else max(1, min(round(wanted * members), left - later))
        sizes.append(min(size, left))
        left -= sizes[-1]
    return sizes[0], sizes[1], left
