"""Recommend items to a user, from their whole history or from their latest item."""

from functools import cached_property
from typing import Any, Literal, Self, cast

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, softplus

from ..errors import GraphmillError
from ..graph.record import Role
from ..ops.backend import gather_rows
from ..ops.csr import CSR
from ..ops.sparse import SparseMatrix
from ..ranking.evaluation import EvaluationQueries, metrics_per_user, sample_queries
from ..ranking.products import EmbeddingScorer, ProductScorer
from ..ranking.queries import (
    Catalogue,
    Queries,
    binary_matrix,
    chunks,
    is_liked,
    node_queries,
    preferences,
    row_indices,
)
from ..ranking.scorer import top_lists
from ..settings.method import Training
from ..settings.task import USER_METRICS, EvaluationProtocol, Level, RelationSettings
from ..settings.transform import Transform
from ..storage.artifact import Metadata
from .base import BaseTask, LabelBatch, Outputs, TaskInput, indexed_batch, role_names
from .metrics import RANK_METRICS, count_ranks, ranking_metrics
from .pairs import PairIndex, pair_names, scorer_of
from .splits.histories import is_first_interaction, is_next_item
from .targets.kinds import Target

# Limits of one `WholeHistory` step: its users, and the expected context and masked items per user.
MAX_USERS = 256
MAX_CONTEXT = 100
MAX_MASKED = 20
MASKED_FRACTION = 0.3
# A `NextItem` step samples this many pairs, because its loss has a term per pair and negative.
MAX_PAIRS = 4096


class Settings(RelationSettings):
    level = Level.USER
    ranks = "items"

    query: Literal["latest", "history"] = Field(
        default="latest",
        description="Rank items from the user's latest item, or from their whole history. `auto` "
        "needs `history`.",
    )
    liked: PositiveFloat | None = Field(
        default=None,
        description="The lowest rating that counts as liked, where the edges' `weight` is a "
        "rating. It needs `query: history`.",
    )
    k: PositiveInt = Field(default=10, description="The length of a ranked list.")
    shards: PositiveInt = Field(
        default=2, description="Jobs per layer when all items are embedded."
    )

    @model_validator(mode="after")
    def _ratings_need_the_history(self) -> Self:
        if self.liked and self.query != "history":
            raise ValueError("`liked` needs `query: history`")
        return self

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        options: dict[str, Any] = {"relation": self.relation}
        if self.query == "history":
            options["next_item"] = False
            return EvaluationProtocol("histories", options, (0.8, 0.1), "ndcg")
        return EvaluationProtocol("histories", options, (0.8, 0.1), "hit_rate")

    def preset(self) -> str | None:
        return "recommend by history" if self.query == "history" else None

    def transforms(self, training: Training) -> dict[str, Transform]:
        if not training.hard_negatives or self.query == "history":
            return {}
        options = {"ranks": list(training.hard_ranks)}
        return {"hard_negatives": Transform("precompute", "hard_negatives", options)}

    def lookup(self) -> tuple[int, int]:
        return self.shards, self.k


def Task(task_input: TaskInput) -> BaseTask:
    return (WholeHistory if task_input.settings.query == "history" else NextItem)(task_input)


class HistoryTask(BaseTask):
    """A task on (user, item) `pairs`, sorted by user, role and time. A pair may repeat."""

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.items = range(*self.metadata.ends[1])
        self.seed_nodes = np.array(self.items, np.int32)

    def preferences(self, mask: np.ndarray) -> sparse.csr_array:
        """Return the (n, n) user–item preferences, from the pairs that the mask selects."""
        weights = None if self.split.weights is None else self.split.weights[mask]
        return preferences(self.pairs[mask], weights, self.input.settings.liked, self.node_count)

    def history(self) -> np.ndarray:
        return self.pairs if self.split.history is None else self.split.history

    def serving_vectors(self, vectors: Tensor) -> Tensor:
        """Embed each user as the normalised mean of their items (Ying et al. 2018)."""
        users = np.unique(self.pairs[:, 0])
        interactions = binary_matrix(self.pairs, (len(vectors), len(vectors)))[users]
        vectors = vectors.clone()
        vectors[users] = normalize(torch.from_numpy(interactions @ vectors.numpy()))
        return vectors


class WholeHistory(HistoryTask):
    """Recommends the items that a user will like, from the user's whole history.

    A user is queried once in validation and once in the test, with all of their interactions from
    the earlier sets. A user with none has the first half of those in the evaluated set as history.
    The relevant items are the liked ones that follow, if they are new to the user.

    A network's query is the sum of its item embeddings z, weighted by the user's preferences p. A
    step masks some liked items i of each user, and contrasts each with shared negatives n:

        q = normalise(Σ_j p_j z_j), over unmasked items j      loss = −log softmax_{i, n}(q · z)_i
    """

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.require_metric(USER_METRICS, "recommendations")
        self._threshold = task_input.settings.liked
        if self._threshold and self.split.weights is None:
            raise GraphmillError("`liked` needs ratings. Name their column as the edges' `weight`.")

    def _liked_pairs(self, mask: np.ndarray) -> np.ndarray:
        """Return the (k, 2) liked user–item pairs among those that the mask selects."""
        preferences = self.preferences(mask)
        pairs = np.column_stack([row_indices(preferences), preferences.indices])
        return pairs[is_liked(preferences.data, self._threshold)]

    @cached_property
    def _training_preferences(self) -> tuple[sparse.csr_array, PairIndex]:
        """The preference matrix, and the liked pairs indexed by item."""
        mask = self.roles == Role.TRAIN
        return self.preferences(mask), PairIndex(self._liked_pairs(mask)[:, ::-1], self.node_count)

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        """Sample users and mask some items. The batch's `labels` are the context's preferences."""
        random = np.random.default_rng(key)
        preferences, liked = self._training_preferences
        users = np.unique(liked.pairs[liked.starting_at(seed_nodes, False), 1])
        histories = preferences[random.choice(users, min(len(users), MAX_USERS), replace=False)]
        rows = row_indices(histories)
        lengths = np.diff(histories.indptr)[rows]
        items = histories.indices
        pool = seed_nodes if fixed_batch else self.seed_nodes
        masked = random.random(len(items)) < np.minimum(MASKED_FRACTION, MAX_MASKED / lengths)
        context = (random.random(len(items)) < MAX_CONTEXT / lengths) & np.isin(items, pool)
        context &= ~masked
        positive = masked & is_liked(histories.data, self._threshold) & np.isin(items, seed_nodes)
        if not positive.any():
            return LabelBatch(seed_nodes, 0)
        shared = random.choice(pool, min(self.input.training.negatives, len(pool)), replace=False)
        batch = indexed_batch(seed_nodes, fixed_batch, items[positive], shared, items[context])
        indptr = rows[context].searchsorted(np.arange(histories.shape[0] + 1))
        positions = (*batch.positions, indptr, rows[positive])
        return batch._replace(positions=positions, labels=histories.data[context])

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        z = outputs.vectors
        positive, shared, context, indptr, users = label_batch.positions
        csr = CSR.from_numpy(indptr.astype(np.int64), context.astype(np.int32), len(z))
        p = SparseMatrix(csr.to(z.device), torch.from_numpy(label_batch.labels).to(z))
        q = normalize(p @ z, eps=1e-3)
        positives = (gather_rows(q, users) * gather_rows(z, positive)).sum(1, keepdim=True)
        negatives = (q @ gather_rows(z, shared).T).logsumexp(1, keepdim=True)
        return softplus(gather_rows(negatives, users) - positives).mean()

    def _sample_queries(self, role: Role, limit: int) -> EvaluationQueries:
        users = self.pairs[:, 0]
        earlier = self.roles < role
        current = np.flatnonzero(self.roles == role)
        positions = np.arange(len(current)) - users[current].searchsorted(users[current])
        halves = np.bincount(users[current], minlength=self.node_count) // 2
        halves[users[earlier]] = 0
        observed = earlier.copy()
        observed[current[positions < halves[users[current]]]] = True

        shape = self.node_count, self.node_count
        known = binary_matrix(self.pairs[observed], shape)
        liked = binary_matrix(self._liked_pairs((self.roles == role) & ~observed), shape)
        relevant = sparse.csr_array(liked > known)
        queried, total = sample_queries(relevant, limit)
        if not total:
            raise GraphmillError(
                f"No {role.name.lower()} row has a liked item that is new to its user, "
                "so there is nothing to recommend. Give more rows, or a lower `liked`."
            )
        training_items = self._liked_pairs(self.roles == Role.TRAIN)[:, 1]
        queries = Queries(queried, self.preferences(observed)[queried], known[queried])
        catalogue = Catalogue(self.items, np.bincount(training_items, minlength=self.node_count))
        return EvaluationQueries(queries, relevant[queried].astype(np.float32), catalogue, total)

    def _scores(self, outputs: Outputs, role: Role) -> dict[str, float]:
        evaluation_set = self.evaluation_queries(role)
        hits = evaluation_set.hits(scorer_of(outputs), self.input.settings.k)
        return metrics_per_user(hits, evaluation_set.relevant_counts)

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        """Return 1 − NDCG as the loss, and the score."""
        scores = self._scores(outputs, Role.VALIDATION)
        finite = bool(outputs.vectors.isfinite().all())
        return 1 - scores["ndcg"] if finite else np.nan, scores[self.input.metric]

    def test(self, outputs: Outputs) -> dict[str, float]:
        return self._scores(outputs, Role.TEST)

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        evaluation_set = self.evaluation_queries(Role.TEST)
        return {"query_counts": (evaluation_set.queries.size, evaluation_set.total)}

    def predictions(self, outputs: Outputs, ids: pa.Table) -> tuple[Target, pa.Table]:
        """List each relevant item, with its rank if it is among its user's top k."""
        scorer = scorer_of(outputs)
        tables = []
        for role in (Role.VALIDATION, Role.TEST):
            queries, relevant, catalogue, _ = self.evaluation_queries(role)
            lists = top_lists(scorer, queries, catalogue, self.input.settings.k).items
            rows = row_indices(relevant)
            hits = lists[rows] == relevant.indices[:, None]
            columns = pair_names(ids, np.column_stack([queries.nodes[rows], relevant.indices])) | {
                "split": role_names(np.full(len(rows), role)),
                "rank": pa.array(1 + hits.argmax(axis=1), mask=~hits.any(axis=1)),
            }
            tables.append(pa.table(columns))
        return self.target, pa.concat_tables(tables)


class NextItem(HistoryTask):
    """Recommends the item that follows a user's latest one (Ying et al. 2018).

    With unit embeddings z, an item i that a user took soon after item q, and negatives n,

        loss = mean_n max(0, z_q · z_n − z_q · z_i + Δ)

    over the negatives that the whole step shares, plus the same over the hard negatives of q.
    """

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.require_metric(RANK_METRICS, "recommendations")
        self._first_rows = np.flatnonzero(is_first_interaction(self.pairs))
        self._is_next_item = is_next_item(self.pairs)
        users, items = self.pairs[self.roles == Role.TRAIN].T
        by_gap = [
            np.column_stack([items[:-gap], items[gap:]])[users[:-gap] == users[gap:]]
            for gap in range(1, task_input.training.window + 1)
        ]
        related = np.concatenate(by_gap)
        self._related = PairIndex(related[related[:, 0] != related[:, 1]], self.node_count)

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        random = np.random.default_rng(key)
        training = self.input.training
        related = self._related.pairs[self._related.starting_at(seed_nodes, fixed_batch)]
        related = random.choice(related, min(len(related), MAX_PAIRS), replace=False)
        pool = seed_nodes if fixed_batch else self.seed_nodes
        shared = random.choice(pool, min(training.negatives, len(pool)), replace=False)
        queries, query_index = np.unique(related[:, 0], return_inverse=True)
        limit = training.hard_negatives
        count = min(max(epoch - 1, 0), limit) if training.curriculum else limit
        hard = random.choice(shared, (len(queries), count))
        if count:
            transformed = self.input.view.outputs_of(self.input.settings.transforms(training))
            candidates = transformed["hard_negatives"]["nodes"]
            columns = random.integers(candidates.shape[1], size=hard.shape)
            drawn = candidates[queries[:, None], columns]
            hard = np.where(np.isin(drawn, pool), drawn, hard)
        batch = indexed_batch(seed_nodes, fixed_batch, related[:, 1], queries, shared, hard)
        return batch._replace(positions=(*batch.positions, query_index))

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        training = self.input.training
        *positions, query_index = label_batch.positions
        z = normalize(outputs.vectors)
        item, query, shared, hard = (gather_rows(z, rows) for rows in positions)
        floor = ((gather_rows(query, query_index) * item).sum(1) - training.margin)[:, None]
        loss = (gather_rows(query @ shared.T, query_index) - floor).relu().mean()
        excess = (gather_rows((query[:, None] * hard).sum(2), query_index) - floor).relu()
        return loss + excess.sum(1).mean() / max(training.hard_negatives, 1)

    def serving_vectors(self, vectors: Tensor) -> Tensor:
        return super().serving_vectors(normalize(vectors))

    def _evaluated_rows(self, role: Role) -> np.ndarray:
        """Return the indices of a role's pairs whose item is predicted from the previous one."""
        return np.flatnonzero(self._is_next_item & (self.roles == role))

    def _ranks(self, outputs: Outputs, evaluated: np.ndarray) -> np.ndarray:
        """Rank each true item in the whole catalogue. Returns the counts of `count_ranks`."""
        items = self.items
        scorer = cast(ProductScorer, outputs.scorer) or EmbeddingScorer(
            normalize(outputs.vectors).cpu().numpy()
        )
        queries, inverse = np.unique(self.pairs[evaluated - 1, 1], return_inverse=True)
        users, seen = self.pairs[self._first_rows].T
        seen = seen - items.start
        stops = self._first_rows.searchsorted(evaluated)
        starts = users.searchsorted(users[stops])
        counts = np.empty((len(evaluated), 3), np.int64)
        for chunk in chunks(len(queries), len(items)):
            scores = scorer.rows(node_queries(queries[chunk], len(outputs.vectors)), items)
            subset = np.flatnonzero((inverse >= chunk.start) & (inverse < chunk.stop))
            rows = inverse[subset] - chunk.start
            counts[subset] = count_ranks(scores, rows, seen, starts[subset], stops[subset])
        return counts

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        """Return the mean fraction of items above the true one as the loss, and the score."""
        above, tied, ranked = self._ranks(outputs, self._evaluated_rows(Role.VALIDATION)).T
        loss = np.mean((above + tied / 2) / np.maximum(ranked, 1))
        finite = bool(torch.isfinite(outputs.vectors).all())
        score = ranking_metrics(above, tied, self.input.settings.k)[self.input.metric]
        return float(loss) if finite else np.nan, score

    def test(self, outputs: Outputs) -> dict[str, float]:
        above, tied, _ = self._ranks(outputs, self._evaluated_rows(Role.TEST)).T
        return ranking_metrics(above, tied, self.input.settings.k)

    def predictions(self, outputs: Outputs, ids: pa.Table) -> tuple[Target, pa.Table]:
        evaluated = np.flatnonzero(self._is_next_item & (self.roles > Role.TRAIN))
        above, tied, _ = self._ranks(outputs, evaluated).T
        columns = pair_names(ids, self.pairs[evaluated]) | {
            "split": role_names(self.roles[evaluated]),
            "previous": ids["id"].take(self.pairs[evaluated - 1, 1]),
            "rank": 1 + above + tied / 2,
        }
        return self.target, pa.table(columns)
