"""Predict which pairs of nodes are linked.

Each training edge is set against pairs drawn uniformly, less those that are training edges.
"""

from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, PositiveInt

from graphmill.graph.pairs import among, pair_keys
from graphmill.graph.record import Role
from graphmill.nn.network import Pairing
from graphmill.settings.task import EvaluationProtocol, RelationSettings
from graphmill.tasks.base import LabelBatch, Outputs, TaskInput, label_batch_on
from graphmill.tasks.pairs import PairTask, pair_outputs
from graphmill.tasks.targets.kinds import Target
from graphmill.tasks.targets.links import Links

SAMPLED_PAIRS = 50_000


class Settings(RelationSettings):
    k: PositiveInt = Field(
        default=20, description="`hits` is the share of links that score above the k-th non-link."
    )

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        return EvaluationProtocol("links", {"relation": self.relation}, (0.85, 0.05), "roc_auc")


class Task(PairTask):
    target: Links  # type: ignore[assignment]

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.target = Links(task_input.settings.k)
        self.pairing = Pairing(None, self.metadata.symmetric, self.metadata.ordered)
        self.require_metric(self.target.metrics, "links")

    @cached_property
    def _linked(self) -> np.ndarray:
        return self._keys(self.input.view.edges.pairs())

    def _keys(self, pairs: np.ndarray) -> np.ndarray:
        return np.unique(pair_keys(pairs, self.metadata.ordered))

    def _others(self, pairs: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The pairs of two different nodes that have none of the keys."""
        known = among(pair_keys(pairs, self.metadata.ordered), keys)
        return pairs[(pairs[:, 0] != pairs[:, 1]) & ~known]

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        links = self.training_pairs.pairs[self.training_pairs.starting_at(seed_nodes, fixed_batch)]
        if not len(links):
            return LabelBatch(seed_nodes, 0)
        random = np.random.default_rng(key)
        pools = [
            seed_nodes[(seed_nodes >= end.start) & (seed_nodes < end.stop)] for end in self.ends
        ]
        if not fixed_batch:  # as few as there are seed nodes, so that the batch stays small
            pools[1] = random.integers(self.ends[1].start, self.ends[1].stop, len(seed_nodes))
        count = self.input.training.negatives * len(links)
        drawn = np.column_stack([random.choice(pool, count) for pool in pools])
        drawn = self._others(drawn, self._linked)
        labels = np.repeat(np.array([1, 0], np.int8), [len(links), len(drawn)])
        return label_batch_on(seed_nodes, fixed_batch, np.r_[links, drawn], labels=labels)

    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        target = self.target_for_export(self.calibrated(outputs).target, outputs)
        table = self.table(target, outputs, names)
        return target, table.append_column("linked", pa.array(self.labels == 1))

    @torch.no_grad()
    def target_for_export(self, target: Target, outputs: Outputs) -> Target:
        """Shift the intercept, so that the mean probability over all pairs is the graph's density.

        Links are rare but have high probabilities, so the known ones are a stratum of their own.
        """
        random = np.random.default_rng(0)
        known = self.pairs[(self.labels == 1) & (self.roles != Role.TEST)]
        starts, stops = np.array(self.metadata.ends).T
        others = random.integers(starts, stops, (SAMPLED_PAIRS, 2))
        strata = [
            random.permutation(known)[:SAMPLED_PAIRS],
            self._others(others, self._keys(known)),
        ]
        share = len(known) / self.metadata.possible_pairs
        weights = np.repeat(
            [share / len(strata[0]), (1 - share) / len(strata[1])], list(map(len, strata))
        )
        output = pair_outputs(outputs, np.concatenate(strata))
        return cast(Links, target).with_mean(output, weights, self.metadata.density or share)
