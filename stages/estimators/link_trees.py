"""Boosted trees that rerank the candidates for a link.

They learn from folds of the training links. A fold is hidden from the graph, and its sources'
candidates are then labelled by whether they are in it. So a link never shows in its own row. Links
that have times are hidden from the latest back, each fold with all rows that came after it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..graph.pairs import among, pair_keys
from ..graph.record import Adjacency, Role
from ..graph.view import View
from ..ranking.queries import Catalogue, Queries, marked, rows_of
from ..ranking.questions import Questions
from ..ranking.scorer import Scorer, pieces
from ..storage.artifact import Arrays, nested, within
from ..tasks.link import Task
from .base import Context
from .boosting import Examples, Forest, fit_forest
from .link_table import Contents, LinkTable, fit_link_table

FOLDS = 10
# A time further back is less like the one to predict for.
TIMED_FOLDS = 4
# Of the candidates that are no links, about so many are kept for each that is.
NEGATIVES = 15
# Each source also gets pairs from all over the graph, so that the trees can score any pair.
STRAYS = 2
# A stray weighs as much as so many candidates at most, or a few of them would decide the loss.
HEAVIEST_STRAY = 30
MOST_SOURCES = 30_000


class Reranked(Scorer):
    """The score is the log-odds that a pair is among its source's next links."""

    def __init__(self, view: View, settings: Any, arrays: Arrays) -> None:
        self._table = LinkTable(view.edges, _contents(view, arrays), settings.candidates)
        self._forest = Forest(within("forest", arrays))

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        return self._table.candidates(queries, catalogue, k)

    def scores(self, queries: Queries, asked: sparse.csr_array) -> np.ndarray:
        if not asked.nnz:
            return np.empty(0, np.float32)
        return self._forest(self._table.rows(queries, asked))[:, 0].numpy()


def fit_link_trees(task: Task, settings: Any, context: Context) -> Arrays:
    """The arrays of a `Reranked`."""
    view = task.input.view
    arrays = nested("table", fit_link_table(view, settings.projection))
    contents = _contents(view, arrays)
    random = np.random.default_rng(context.seed)

    def examples(edges: Adjacency, questions: Questions, most: int) -> Iterator[Examples]:
        table = LinkTable(edges, contents, settings.candidates)
        return _examples(table, questions, most, random)

    training: list[Examples] = []
    for fold in _folds(task, context.seed):
        room = settings.examples - sum(len(part.rows) for part in training)
        if room < settings.examples / FOLDS:
            break
        training += examples(fold.edges, fold.questions, room)
    validation = examples(view.edges, task.questions(Role.VALIDATION), settings.examples // 3)
    parts = _joined(training), _joined(list(validation))
    forest = fit_forest(settings, task.target, *parts, context.seed, None, context.deadline)
    return arrays | nested("forest", forest)


class _Fold(NamedTuple):
    edges: Adjacency
    questions: Questions


def _folds(task: Task, seed: int) -> Iterator[_Fold]:
    """Each has the graph without some training links, and those as the answers."""
    training = task.roles == Role.TRAIN
    if task.split.times is None:
        return _folds_by_chance(task, task.pairs[training], seed)
    return _folds_by_time(task, task.pairs[training], task.split.times[training])


def _folds_by_chance(task: Task, links: np.ndarray, seed: int) -> Iterator[_Fold]:
    edges = task.input.view.edges
    keys = pair_keys(links, ordered=False)
    distinct, which = np.unique(keys, return_inverse=True)
    folds = (np.random.default_rng(seed).permutation(len(distinct)) % FOLDS)[which]
    for fold in np.unique(folds):
        hidden = folds == fold
        visible = edges.keep(~among(pair_keys(edges.pairs(), False), np.sort(keys[hidden])))
        yield _Fold(visible, task.questions_on(links[~hidden], links[hidden], MOST_SOURCES))


def _folds_by_time(task: Task, links: np.ndarray, times: np.ndarray) -> Iterator[_Fold]:
    starts = np.unique(np.quantile(times, np.arange(FOLDS) / FOLDS, method="lower"))
    periods = list(pairwise([*starts, np.inf]))
    for start, stop in reversed(periods[-TIMED_FOLDS:]):
        hidden = times >= start
        keys = np.unique(pair_keys(links[hidden], ordered=False))
        answers = links[hidden & (times < stop)]
        questions = task.questions_on(links[~hidden], answers, MOST_SOURCES)
        yield _Fold(task.input.view.edges_before(start, keys), questions)


def _examples(
    table: LinkTable, questions: Questions, most: int, random: np.random.Generator
) -> Iterator[Examples]:
    """Up to about `most` pairs, each weighted by how many it stands for."""
    items = questions.catalogue.items
    order = random.permutation(questions.queries.size)
    for part in pieces(len(order)):
        queries = questions.queries.take(order[part])
        answers = questions.answers[order[part]]
        found = table.candidates(queries, questions.catalogue, 1)
        retrieved = answers.multiply(found > 0)
        share = min(1.0, NEGATIVES * answers.nnz / max(found.nnz, 1))
        rows = np.repeat(np.arange(queries.size), STRAYS)
        drawn = np.column_stack([rows, random.integers(items.start, items.stop, len(rows))])
        strays = marked(drawn, found.shape) > found + queries.known
        found.data = (random.random(found.nnz) < share) / np.float32(share)
        # The pairs that are not retrieved are thinned alike, links or not, so their odds stay.
        thinning = min(1.0, HEAVIEST_STRAY / share * STRAYS / len(items))
        others = found + strays * (thinning * len(items) / STRAYS)
        links = thinning * answers + (1 - thinning) * retrieved
        asked = sparse.csr_array(others - others.multiply(answers) + links)
        asked.eliminate_zeros()
        labels = answers[rows_of(asked), asked.indices].astype(np.int8)
        yield Examples(table.rows(queries, asked), labels, asked.data)
        most -= asked.nnz
        if most <= 0:
            return


def _joined(parts: list[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _contents(view: View, arrays: Arrays) -> Contents | None:
    table = within("table", arrays)
    return Contents(view.features, table) if table else None
