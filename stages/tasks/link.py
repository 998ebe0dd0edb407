"""Predict which pairs of nodes are linked.

Each training edge is set against pairs drawn uniformly, less those that are training edges. A
held-out link is judged twice: against such a pair, and by its rank among all nodes that its source
is not known to be linked to. An undirected link has both of its ends as sources.
"""

from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, PositiveInt

from ..graph.pairs import among, pair_keys
from ..graph.record import Adjacency, Role
from ..nn.network import Pairing
from ..ops.cpu.random import key_of
from ..ranking.metrics import LINK_METRICS, link_scores
from ..ranking.queries import Catalogue, by_source, of_nodes
from ..ranking.questions import (
    MOST_TESTED,
    MOST_VALIDATED,
    Questions,
    asked_among,
)
from ..settings.task import EvaluationProtocol, Level, RelationSettings
from ..storage.artifact import Metadata
from .base import LabelBatch, Outputs, TaskInput, label_batch_on
from .listing import scorer_of
from .pairs import PairTask, pair_outputs
from .targets.kinds import Target
from .targets.links import Links

SAMPLED_PAIRS = 50_000


class Settings(RelationSettings):
    level = Level.PAIR
    ranks = "links"

    k: PositiveInt = Field(
        default=20,
        description="The length of a list, for `recall`, `mrr` and the output. `hits` is the share "
        "of links that score above the k-th non-link.",
    )

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        options = {"relation": self.relation}
        return EvaluationProtocol("links", options, (0.85, 0.05), "roc_auc", own_metric="recall")

    def lookup(self) -> tuple[int, int]:
        return 0, self.k


class Task(PairTask):
    makes_lists = True
    target: Links  # type: ignore[assignment]

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.target = Links(task_input.settings.k)
        self.pairing = Pairing(None, self.metadata.symmetric, self.metadata.ordered)
        self.require_metric([*LINK_METRICS, *self.target.metrics], "links")
        self._questions: dict[Role, Questions] = {}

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
        found = self.training_pairs.starting_at(seed_nodes, fixed_batch)
        most = self.input.training.batch_links
        if most and len(found) > most:
            found = np.random.default_rng(key_of(key)).choice(found, most, replace=False)
        return self._with_negatives(self.training_pairs.pairs[found], seed_nodes, fixed_batch, key)

    def hidden_batch(self, edges: Adjacency, hidden: np.ndarray, key: np.uint64) -> LabelBatch:
        links = self.training_pairs.pairs
        links = links[among(pair_keys(links, ordered=False), hidden)]
        everyone = np.arange(edges.node_count)
        return self._with_negatives(links, everyone, True, key)._replace(edges=edges)

    def _with_negatives(
        self, links: np.ndarray, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64
    ) -> LabelBatch:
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

    def questions(self, role: Role) -> Questions:
        """The links of the parts before this one are known. Its own other links compete."""
        if role not in self._questions:
            links = self.pairs[self.labels == 1]
            roles = self.roles[self.labels == 1]
            most = MOST_TESTED if role == Role.TEST else MOST_VALIDATED
            self._questions[role] = self.questions_on(
                links[roles < role], links[roles == role], most
            )
        return self._questions[role]

    def questions_on(self, known: np.ndarray, held_out: np.ndarray, most: int) -> Questions:
        """For at most so many sources of the (k, 2) held-out links."""
        count = len(self.input.view.visible)
        links, answers = (by_source(p, count, self.metadata.symmetric) for p in (known, held_out))
        sources, total = asked_among(answers, most)
        catalogue = Catalogue(self.ends[1], links.sum(axis=0))
        return Questions(of_nodes(sources, count, links), answers[sources], catalogue, total)

    def _list_scores(self, outputs: Outputs, role: Role) -> dict[str, float]:
        questions = self.questions(role)
        hits = questions.hits(scorer_of(outputs), self.input.settings.k)
        return link_scores(hits, questions.sizes)

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        """The loss is that against uniform pairs, whatever the metric."""
        outputs = outputs._replace(edges=self.input.view.edges)
        metric = self.input.metric
        loss, score = self.target.validate(*self.examples(outputs, Role.VALIDATION), self._of_pairs)
        if metric in LINK_METRICS and np.isfinite(loss):
            score = self._list_scores(outputs, Role.VALIDATION)[metric]
        return loss, score

    def test(self, outputs: Outputs) -> dict[str, float]:
        of_pairs = self.target.scores(*self.examples(outputs, Role.TEST), self._of_pairs)
        return self._list_scores(outputs, Role.TEST) | of_pairs

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        questions = self.questions(Role.TEST)
        lists = {"lists": (questions.queries.size, questions.total)}
        return (
            lists
            if self.input.metric in LINK_METRICS
            else lists | super().breakdown(outputs, degrees)
        )

    @property
    def _of_pairs(self) -> str:
        """The metric against uniform pairs."""
        return "roc_auc" if self.input.metric in LINK_METRICS else self.input.metric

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
        output = pair_outputs(outputs, np.concatenate(strata), symmetric=self.metadata.symmetric)
        return cast(Links, target).with_mean(output, weights, self.metadata.density or share)
