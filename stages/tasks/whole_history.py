"""Recommend what a user will like, from all that they have had.

A user is asked once in validation and once in the test, with all of their rows from before that
part. One who has none is asked halfway through their rows in it. The answers are the items that
they then like, and have not had before.

A network's query is the sum of its outputs z for the user's items, weighted by preference p. A step
hides some liked items i of each user, and sets each against negatives n that all users share:

    q = unit(Σ_j p_j z_j), over the items j that are left        loss = −log softmax_{i, n}(q · z)_i
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, softplus

from ..errors import GraphmillError
from ..graph.record import Role
from ..ops.csr import CSR
from ..ops.gather import gather_rows
from ..ops.sparse import SparseMatrix
from ..ranking.metrics import USER_METRICS, user_scores
from ..ranking.preferences import is_liked
from ..ranking.queries import Catalogue, Queries, marked, rows_of
from ..ranking.questions import (
    MOST_TESTED,
    MOST_VALIDATED,
    Questions,
    asked_among,
)
from ..ranking.scorer import top_lists
from ..storage.artifact import Metadata
from .base import LabelBatch, Outputs, TaskInput, label_batch_on
from .histories import HistoryTask
from .listing import scorer_of
from .pairs import PairIndex, pair_names
from .predictions import role_names
from .targets.kinds import Target

# A step learns from at most so many users, and reads and hides about so many items of each.
MOST_USERS = 256
MOST_READ = 100
MOST_HIDDEN = 20
HIDDEN_SHARE = 0.3


class WholeHistory(HistoryTask):
    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.require_metric(USER_METRICS, "recommendations")
        self._count = len(task_input.view.visible)
        self._liked_from = task_input.settings.liked
        if self._liked_from and self.split.weights is None:
            raise GraphmillError("`liked` is a rating. Name the ratings as the edges' `weight`.")
        self._questions: dict[Role, Questions] = {}

    def _liked(self, rows: np.ndarray) -> np.ndarray:
        """(k, 2): the users and the items that the rows of a mask say they like."""
        liking = self.preferences(rows)
        pairs = np.column_stack([rows_of(liking), liking.indices])
        return pairs[is_liked(liking.data, self._liked_from)]

    @cached_property
    def _training(self) -> tuple[sparse.csr_array, PairIndex]:
        """The preferences, and the liked pairs by their item."""
        rows = self.roles == Role.TRAIN
        return self.preferences(rows), PairIndex(self._liked(rows)[:, ::-1], self._count)

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        random = np.random.default_rng(key)
        liking, liked = self._training
        users = np.unique(liked.pairs[liked.starting_at(seed_nodes, False), 1])
        histories = liking[random.choice(users, min(len(users), MOST_USERS), replace=False)]
        rows = rows_of(histories)
        lengths = np.diff(histories.indptr)[rows]
        items = histories.indices
        pool = seed_nodes if fixed_batch else self.seed_nodes
        hidden = random.random(len(items)) < np.minimum(HIDDEN_SHARE, MOST_HIDDEN / lengths)
        read = (random.random(len(items)) < MOST_READ / lengths) & np.isin(items, pool) & ~hidden
        asked = hidden & is_liked(histories.data, self._liked_from) & np.isin(items, seed_nodes)
        if not asked.any():
            return LabelBatch(seed_nodes, 0)
        shared = random.choice(pool, min(self.input.training.negatives, len(pool)), replace=False)
        batch = label_batch_on(seed_nodes, fixed_batch, items[asked], shared, items[read])
        indptr = rows[read].searchsorted(np.arange(histories.shape[0] + 1))
        positions = (*batch.positions, indptr, rows[asked])
        return batch._replace(positions=positions, labels=histories.data[read])

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        """`labels` are the preferences for the items that are read."""
        z = outputs.vectors
        asked, shared, read, indptr, users = label_batch.positions
        csr = CSR.from_numpy(indptr.astype(np.int64), read.astype(np.int32), len(z))
        p = SparseMatrix(csr.to(z.device), torch.from_numpy(label_batch.labels).to(z))
        q = normalize(p @ z, eps=1e-3)
        answers = (gather_rows(q, users) * gather_rows(z, asked)).sum(1, keepdim=True)
        negatives = (q @ gather_rows(z, shared).T).logsumexp(1, keepdim=True)
        return softplus(gather_rows(negatives, users) - answers).mean()

    def questions(self, role: Role) -> Questions:
        if role not in self._questions:
            self._questions[role] = self._asked(role)
        return self._questions[role]

    def _asked(self, role: Role) -> Questions:
        users = self.pairs[:, 0]
        earlier = self.roles < role
        within = np.flatnonzero(self.roles == role)
        places = np.arange(len(within)) - users[within].searchsorted(users[within])
        halves = np.bincount(users[within], minlength=self._count) // 2
        halves[users[earlier]] = 0
        given = earlier.copy()
        given[within[places < halves[users[within]]]] = True

        shape = self._count, self._count
        known = marked(self.pairs[given], shape)
        answers = sparse.csr_array(
            marked(self._liked((self.roles == role) & ~given), shape) > known
        )
        asked, total = asked_among(answers, MOST_TESTED if role == Role.TEST else MOST_VALIDATED)
        if not total:
            raise GraphmillError(
                f"No {role.name.lower()} row has an item that its user likes and has not had "
                "before, so there is nothing to recommend. Give more rows, or a lower `liked`."
            )
        popularity = np.bincount(self._liked(self.roles == Role.TRAIN)[:, 1], minlength=self._count)
        queries = Queries(asked, self.preferences(given)[asked], known[asked])
        catalogue = Catalogue(self.items, popularity)
        return Questions(queries, answers[asked].astype(np.float32), catalogue, total)

    def _scores(self, outputs: Outputs, role: Role) -> dict[str, float]:
        questions = self.questions(role)
        return user_scores(
            questions.hits(scorer_of(outputs), self.input.settings.k), questions.sizes
        )

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        """The loss is what the NDCG lacks."""
        scores = self._scores(outputs, Role.VALIDATION)
        finite = bool(outputs.vectors.isfinite().all())
        return 1 - scores["ndcg"] if finite else np.nan, scores[self.input.metric]

    def test(self, outputs: Outputs) -> dict[str, float]:
        return self._scores(outputs, Role.TEST)

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        questions = self.questions(Role.TEST)
        return {"lists": (questions.queries.size, questions.total)}

    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        """Each answer, with its rank if it is in its user's list."""
        scorer = scorer_of(outputs)
        tables = []
        for role in (Role.VALIDATION, Role.TEST):
            queries, answers, catalogue, _ = self.questions(role)
            lists = top_lists(scorer, queries, catalogue, self.input.settings.k).items
            rows = rows_of(answers)
            found = lists[rows] == answers.indices[:, None]
            columns = pair_names(names, np.column_stack([queries.nodes[rows], answers.indices])) | {
                "split": role_names(np.full(len(rows), role)),
                "rank": pa.array(1 + found.argmax(axis=1), mask=~found.any(axis=1)),
            }
            tables.append(pa.table(columns))
        return self.target, pa.concat_tables(tables)
