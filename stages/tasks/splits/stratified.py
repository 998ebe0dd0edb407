"""Seeded, stratified random splits of labelled nodes or graphs."""

import logging

import numpy as np

from ...graph.record import Nodes, Role
from ...settings.split import SplitSettings

MAX_WARNINGS = 5

log = logging.getLogger(__name__)


def random_splits(
    nodes: Nodes, settings: SplitSettings, mask: np.ndarray | None = None
) -> np.ndarray:
    """Return (splits, n) int8 roles for the labelled rows, or those in `mask`.

    Only classes are stratified. Regression and multilabel targets form a single stratum.
    """
    labelled = np.flatnonzero(nodes.labelled if mask is None else mask)
    stratified = nodes.label_kind == "classification"
    strata = nodes.labels[labelled] if stratified else np.zeros(len(labelled), int)
    if settings.folds:
        return _cross_validation_roles(len(nodes), labelled, strata, settings.folds, settings)
    roles = np.zeros((settings.count, len(nodes)), np.int8)
    scarce = []
    for stratum in np.unique(strata):
        members = labelled[strata == stratum]
        sizes = _subset_sizes(len(members), settings)
        if not all(sizes):
            classes = nodes.classes if stratified else None
            scarce.append((f"class {classes[stratum]!r}" if classes else "the graph", *sizes))
        assignment = np.repeat([Role.TRAIN, Role.VALIDATION, Role.TEST], sizes)
        for number in range(settings.count):
            random = np.random.default_rng([settings.seed, number, stratum])
            roles[number, members] = random.permutation(assignment)
    for shortage in scarce[:MAX_WARNINGS]:
        log.warning("%s has too few labelled nodes: %d train, %d validation, %d test", *shortage)
    if scarce[MAX_WARNINGS:]:
        log.warning("%d more classes have too few labelled nodes", len(scarce) - MAX_WARNINGS)
    return roles


def _cross_validation_roles(
    count: int, labelled: np.ndarray, strata: np.ndarray, folds: int, settings: SplitSettings
) -> np.ndarray:
    """Assign folds round-robin, so that each stratum's folds differ in size by at most one."""
    roles = np.zeros((settings.splits, count), np.int8)
    requested = settings.validation
    for number, assignment in enumerate(roles):
        draw, fold = divmod(number, folds)
        shuffle = np.random.default_rng([settings.seed, draw]).random(len(strata))
        order = np.lexsort([shuffle, strata])
        assignment[labelled] = Role.TRAIN
        assignment[labelled[order[fold::folds]]] = Role.TEST
        random = np.random.default_rng([settings.seed, draw, 1 + fold])
        for stratum in np.unique(strata):
            is_left = (strata == stratum) & (assignment[labelled] == Role.TRAIN)
            rest = random.permutation(labelled[is_left])
            size = int(requested) if requested >= 1 else max(1, round(requested * len(rest)))
            assignment[rest[1 : 1 + size]] = Role.VALIDATION  # one example always stays in training
    return roles


def _subset_sizes(members: int, settings: SplitSettings) -> tuple[int, int, int]:
    """Size a stratum's subsets, training first. A fraction leaves a node for each later subset."""
    sizes = []
    remaining = members
    for requested, later in ((settings.train, 2), (settings.validation, 1)):
        proportional = max(1, min(round(requested * members), remaining - later))
        size = int(requested) if requested >= 1 else proportional
        sizes.append(min(size, remaining))
        remaining -= sizes[-1]
    return sizes[0], sizes[1], remaining
