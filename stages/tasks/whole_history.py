"""Recommendation from a user's whole history: the task `recommend` with `query: history`."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, softplus

from ..errors import GraphmillError
from ..graph.record import Role
from ..ops.backend import gather_rows
from ..ops.csr import CSR
from ..ops.sparse import SparseMatrix
from ..ranking.evaluation import EvaluationQueries, metrics_per_user, sample_queries
from ..ranking.queries import Catalogue, Queries, binary_matrix, is_liked, row_indices
from ..ranking.scorer import top_lists
from ..settings.task import USER_METRICS
from ..storage.artifact import Metadata
from .base import LabelBatch, Outputs, TaskInput, indexed_batch, role_names
from .histories import HistoryTask
from .objectives.kinds import Objective
from .pairs import PairIndex, pair_names, scorer_of

# Limits of one training step: its users, and the expected context and masked items per user.
MAX_USERS = 256
MAX_CONTEXT = 100
MAX_MASKED = 20
MASKED_FRACTION = 0.3


class WholeHistory(HistoryTask):
    """Recommends the items that a user will like, from the user's whole history.

    A user is queried once in validation and once in the test, with all of their interactions from
    the earlier sets. A user with none gets the first half of the evaluated set as their history.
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
        return self.preferences(mask), PairIndex(self._liked_pairs(mask)[:, ::-1], self.n_nodes)

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        """Sample users and mask some items. The batch's `labels` are the context's preferences."""
        random = np.random.default_rng(key)
        preferences, liked_index = self._training_preferences
        users = np.unique(liked_index.pairs[liked_index.starting_at(seed_nodes, False), 1])
        histories = preferences[random.choice(users, min(len(users), MAX_USERS), replace=False)]
        rows = row_indices(histories)
        lengths = np.diff(histories.indptr)[rows]
        items = histories.indices
        pool = seed_nodes if fixed_batch else self.seed_nodes
        is_masked = random.random(len(items)) < np.minimum(MASKED_FRACTION, MAX_MASKED / lengths)
        is_context = (random.random(len(items)) < MAX_CONTEXT / lengths) & np.isin(items, pool)
        is_context &= ~is_masked
        to_predict = (
            is_masked & is_liked(histories.data, self._threshold) & np.isin(items, seed_nodes)
        )
        if not to_predict.any():
            return LabelBatch(seed_nodes, 0)
        negatives = random.choice(
            pool, min(self.input.training.negatives, len(pool)), replace=False
        )
        batch = indexed_batch(
            seed_nodes, fixed_batch, items[to_predict], negatives, items[is_context]
        )
        indptr = rows[is_context].searchsorted(np.arange(histories.shape[0] + 1))
        positions = (*batch.positions, indptr, rows[to_predict])
        return batch._replace(positions=positions, labels=histories.data[is_context])

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        z = outputs.vectors
        items, negative_items, context, indptr, users = label_batch.positions
        csr = CSR.from_numpy(indptr.astype(np.int64), context.astype(np.int32), len(z))
        p = SparseMatrix(csr.to(z.device), torch.from_numpy(label_batch.labels).to(z))
        q = normalize(p @ z, eps=1e-3)
        positives = (gather_rows(q, users) * gather_rows(z, items)).sum(1, keepdim=True)
        negatives = (q @ gather_rows(z, negative_items).T).logsumexp(1, keepdim=True)
        return softplus(gather_rows(negatives, users) - positives).mean()

    def _sample_queries(self, role: Role, limit: int) -> EvaluationQueries:
        users = self.pairs[:, 0]
        is_earlier = self.roles < role
        role_rows = np.flatnonzero(self.roles == role)
        positions = np.arange(len(role_rows)) - users[role_rows].searchsorted(users[role_rows])
        halves = np.bincount(users[role_rows], minlength=self.n_nodes) // 2
        halves[users[is_earlier]] = 0
        is_observed = is_earlier.copy()
        is_observed[role_rows[positions < halves[users[role_rows]]]] = True

        shape = self.n_nodes, self.n_nodes
        known_items = binary_matrix(self.pairs[is_observed], shape)
        liked_items = binary_matrix(self._liked_pairs((self.roles == role) & ~is_observed), shape)
        relevant = sparse.csr_array(liked_items > known_items)
        sample, n_total = sample_queries(relevant, limit)
        if not n_total:
            raise GraphmillError(
                f"No {role.name.lower()} row has a liked item that is new to its user, "
                "so there is nothing to recommend. Give more rows, or a lower `liked`."
            )
        training_items = self._liked_pairs(self.roles == Role.TRAIN)[:, 1]
        queries = Queries(sample, self.preferences(is_observed)[sample], known_items[sample])
        catalogue = Catalogue(self.items, np.bincount(training_items, minlength=self.n_nodes))
        return EvaluationQueries(queries, relevant[sample].astype(np.float32), catalogue, n_total)

    def _metrics(self, outputs: Outputs, role: Role) -> dict[str, float]:
        query_set = self.evaluation_queries(role)
        hits = query_set.hits(scorer_of(outputs), self.input.settings.k)
        return metrics_per_user(hits, query_set.n_relevant)

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        """Return 1 − NDCG as the loss, and the metric."""
        metrics = self._metrics(outputs, Role.VALIDATION)
        is_finite = bool(outputs.vectors.isfinite().all())
        return 1 - metrics["ndcg"] if is_finite else np.nan, metrics[self.input.metric]

    def test(self, outputs: Outputs) -> dict[str, float]:
        return self._metrics(outputs, Role.TEST)

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        query_set = self.evaluation_queries(Role.TEST)
        return {"query_counts": (query_set.queries.size, query_set.n_total)}

    def predictions(self, outputs: Outputs, ids: pa.Table) -> tuple[Objective, pa.Table]:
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
        return self.objective, pa.concat_tables(tables)
