"""Predict which pairs of nodes are linked.

Training contrasts each edge with uniformly sampled negative pairs, which exclude training edges. A
held-out link is tested twice: against such a negative, and by its rank among all nodes that have no
known link from its source. Both endpoints of an undirected link count as sources.
"""

from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, PositiveInt

from ..graph.pairs import drop_existing_edges, isin_sorted, pair_keys
from ..graph.record import Adjacency, Role
from ..nn.network import Pairing
from ..ops.cpu.random import key_of
from ..ranking.evaluation import EvaluationQueries, metrics_per_link, sample_queries
from ..ranking.queries import Catalogue, link_matrix, node_queries
from ..settings.task import (
    LINK_LIST_LENGTH,
    LINK_METRICS,
    EvaluationProtocol,
    Level,
    RelationSettings,
)
from ..storage.artifact import Metadata
from .base import LabelBatch, Outputs, TaskInput, indexed_batch
from .objectives.classification import Links
from .objectives.kinds import Objective
from .pairs import PairTask, pair_outputs, scorer_of

CALIBRATION_PAIRS = 50_000


class Settings(RelationSettings):
    level = Level.PAIR
    ranks = "links"

    k: PositiveInt = Field(
        default=LINK_LIST_LENGTH,
        description="The length of a ranked list, for `recall`, `mrr` and the output. `hits` is "
        "the fraction of links that score above the k-th highest negative.",
    )

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        options = {"relation": self.relation}
        return EvaluationProtocol("links", options, (0.85, 0.05), "roc_auc", user_metric="recall")

    def lookup(self) -> tuple[int, int]:
        return 0, self.k


class Task(PairTask):
    objective: Links  # type: ignore[assignment]

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.objective = Links(task_input.settings.k)
        self.pairing = Pairing(None, self.metadata.symmetric, self.metadata.is_ordered)
        self.require_metric([*LINK_METRICS, *self.objective.metric_names], "links")
        # Pairs are evaluated against the sampled negatives even if the task's metric is on lists.
        self._pair_metric = "roc_auc" if task_input.metric in LINK_METRICS else task_input.metric

    @cached_property
    def _edge_keys(self) -> np.ndarray:
        return np.unique(pair_keys(self.input.view.edges.pairs(), self.metadata.is_ordered))

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        indices = self.training_pairs.starting_at(seed_nodes, fixed_batch)
        limit = self.input.training.batch_links
        if limit and len(indices) > limit:
            indices = np.random.default_rng(key_of(key)).choice(indices, limit, replace=False)
        links = self.training_pairs.pairs[indices]
        return self._with_negatives(links, seed_nodes, fixed_batch, key)

    def masked_batch(self, edges: Adjacency, hidden: np.ndarray, key: np.uint64) -> LabelBatch:
        links = self.training_pairs.pairs
        links = links[isin_sorted(pair_keys(links, ordered=False), hidden)]
        batch = self._with_negatives(links, np.arange(edges.n_nodes), True, key)
        return batch._replace(edges=edges)

    def _with_negatives(
        self, links: np.ndarray, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64
    ) -> LabelBatch:
        if not len(links):
            return LabelBatch(seed_nodes, 0)
        random = np.random.default_rng(key)
        pools = [seed_nodes[(seed_nodes >= e.start) & (seed_nodes < e.stop)] for e in self.ends]
        if not fixed_batch:  # one random target per seed node, so that the batch stays small
            pools[1] = random.integers(self.ends[1].start, self.ends[1].stop, len(seed_nodes))
        n_negatives = self.input.training.negatives * len(links)
        negatives = np.column_stack([random.choice(pool, n_negatives) for pool in pools])
        negatives = drop_existing_edges(negatives, self._edge_keys, self.metadata.is_ordered)
        labels = np.repeat(np.array([1, 0], np.int8), [len(links), len(negatives)])
        return indexed_batch(seed_nodes, fixed_batch, np.r_[links, negatives], labels=labels)

    def _sample_queries(self, role: Role, limit: int) -> EvaluationQueries:
        """Build a role's queries. They exclude the links of earlier roles, but not its own."""
        links = self.pairs[self.labels == 1]
        roles = self.roles[self.labels == 1]
        return self.build_queries(links[roles < role], links[roles == role], limit)

    def build_queries(
        self, known: np.ndarray, held_out_links: np.ndarray, limit: int
    ) -> EvaluationQueries:
        """Build queries for at most `limit` sources of the (k, 2) held-out links."""
        n_nodes = self.n_nodes
        links = link_matrix(known, n_nodes, self.metadata.symmetric)
        relevant = link_matrix(held_out_links, n_nodes, self.metadata.symmetric)
        sources, n_total = sample_queries(relevant, limit)
        catalogue = Catalogue(self.ends[1], links.sum(axis=0))
        queries = node_queries(sources, n_nodes, links)
        return EvaluationQueries(queries, relevant[sources], catalogue, n_total)

    def _list_metrics(self, outputs: Outputs, role: Role) -> dict[str, float]:
        query_set = self.evaluation_queries(role)
        hits = query_set.hits(scorer_of(outputs), self.input.settings.k)
        return metrics_per_link(hits, query_set.n_relevant)

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        outputs = outputs._replace(edges=self.input.view.edges)
        validation = self.examples(outputs, Role.VALIDATION)
        loss, metric_value = self.objective.validate(*validation, self._pair_metric)
        if self.input.metric in LINK_METRICS and np.isfinite(loss):
            metric_value = self._list_metrics(outputs, Role.VALIDATION)[self.input.metric]
        return loss, metric_value

    def test(self, outputs: Outputs) -> dict[str, float]:
        pair_metrics = self.objective.compute_metrics(
            *self.examples(outputs, Role.TEST), self._pair_metric
        )
        return self._list_metrics(outputs, Role.TEST) | pair_metrics

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        query_set = self.evaluation_queries(Role.TEST)
        errors = {} if self.input.metric in LINK_METRICS else super().breakdown(outputs, degrees)
        return {"query_counts": (query_set.queries.size, query_set.n_total)} | errors

    def predictions(self, outputs: Outputs, ids: pa.Table) -> tuple[Objective, pa.Table]:
        objective = self.objective_for_export(self.calibrate(outputs).objective, outputs)
        table = self.table(objective.columns(self.all_examples(outputs)), ids)
        return objective, table.append_column("linked", pa.array(self.labels == 1))

    @torch.no_grad()
    def objective_for_export(self, objective: Objective, outputs: Outputs) -> Objective:
        """Shift the intercept, so that the mean probability over all pairs is the graph's density.

        Links are rare but have high probabilities, so the known ones are sampled as a stratum.
        """
        random = np.random.default_rng(0)
        known = self.pairs[(self.labels == 1) & (self.roles != Role.TEST)]
        starts, stops = np.array(self.metadata.ends).T
        negatives = random.integers(starts, stops, (CALIBRATION_PAIRS, 2))
        ordered = self.metadata.is_ordered
        negatives = drop_existing_edges(negatives, np.unique(pair_keys(known, ordered)), ordered)
        links = random.permutation(known)[:CALIBRATION_PAIRS]
        density = len(known) / self.metadata.n_possible_pairs
        sizes = [len(links), len(negatives)]
        weights = np.repeat([density / sizes[0], (1 - density) / sizes[1]], sizes)
        output = pair_outputs(outputs, np.r_[links, negatives], symmetric=self.metadata.symmetric)
        return cast(Links, objective).with_mean(output, weights, self.metadata.density or density)
