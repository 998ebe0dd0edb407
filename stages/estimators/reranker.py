"""A weighted sum of the study's other models, on the candidates that any of them retrieves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from scipy import sparse

from ..graph.record import Role
from ..graph.view import View
from ..ranking.lists import Lists
from ..ranking.queries import Catalogue, Queries, marked, rows_of
from ..ranking.questions import Questions
from ..ranking.scorer import Scorer, pieces
from ..ranking.weighting import Scored, fitted_weights
from ..settings.model import EstimatorSettings
from ..settings.transform import Transform
from ..storage.artifact import Arrays, nested, within
from ..storage.models import Choice, ModelChoice
from ..storage.record import Record
from ..tasks.base import BaseTask, Outputs
from ..tasks.listing import scorer_of
from .base import BaseEstimator, Diagnostics, State
from .registry import build_estimator

ANCHORS = 100


class Settings(EstimatorSettings):
    tasks = ("link", "recommend")
    combines = True


class Part(Record):
    """A member: its position among the runs, its `weight` in the sum, and its `share` of that."""

    run: int
    model: ModelChoice
    sampler: Choice
    estimator: dict
    weight: float = 1.0
    share: float = 1.0


class Blend(Scorer):
    """Σ_m weight_m score_m. With `anchors`, a score is over their root mean square.

    A user's scores grow with the length of their history, in a way that differs between members.
    """

    def __init__(
        self, scorers: Sequence[Scorer], weights: Sequence[float], anchors: np.ndarray
    ) -> None:
        self._scorers = scorers
        self._weights = np.array(weights, np.float32)
        self._anchors = anchors

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        first, *others = (scorer.candidates(queries, catalogue, k) for scorer in self._scorers)
        return sum(others, first)

    def scores(self, queries: Queries, asked: sparse.csr_array) -> np.ndarray:
        return self.terms(queries, asked) @ self._weights

    def best(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        if len(self._scorers) == 1 and not len(self._anchors):
            return self._scorers[0].best(queries, catalogue, k)
        return super().best(queries, catalogue, k)

    def terms(self, queries: Queries, asked: sparse.csr_array) -> np.ndarray:
        """(m, members)."""
        terms = np.column_stack([scorer.scores(queries, asked) for scorer in self._scorers])
        if not len(self._anchors):
            return terms
        rows = np.repeat(np.arange(queries.size), len(self._anchors))
        pairs = np.column_stack([rows, np.tile(self._anchors, queries.size)])
        anchored = marked(pairs, asked.shape)
        usual = [s.scores(queries, anchored).reshape(queries.size, -1) for s in self._scorers]
        scales = np.sqrt(np.square(usual).mean(axis=2)).T
        # A short history may reach no anchor.
        return terms / np.where(scales > 0, scales, 1)[rows_of(asked)]


class Estimator(BaseEstimator):
    """It weights `context.members`. Its state has the `parts` that count, each with its arrays."""

    @property
    def members(self) -> list[tuple[Part, BaseEstimator]]:
        """The heaviest first."""
        members = []
        for part in map(Part.model_validate, self.state.metadata.get("parts", [])):
            state = State(within(str(part.run), self.state.arrays), part.estimator)
            members.append((part, build_estimator(part.model, part.sampler, self.context, state)))
        return members

    @property
    def knows_nodes(self) -> bool:
        return any(member.knows_nodes for _, member in self.members)

    @property
    def reads_edge_features(self) -> bool:
        return any(member.reads_edge_features for _, member in self.members)

    def transforms(self) -> dict[str, Transform]:
        return {
            f"{name}-{part.run}": transform
            for part, member in self.members
            for name, transform in member.transforms().items()
        }

    def fit(self, task: BaseTask, evaluation: View) -> None:
        questions = task.questions(Role.VALIDATION)
        anchors = questions.catalogue.by_popularity[: 0 if task.pairing else ANCHORS]
        members = []
        for member in self.context.members:
            estimator = build_estimator(member.model, member.sampler, self.context, member.state)
            if not estimator.settings.trivial:
                part = Part(
                    run=member.run, model=member.model, sampler=member.sampler, estimator={}
                )
                members.append((part, estimator))
        self.state = _state(members, anchors)
        k = task.input.settings.k
        weights, shares = fitted_weights(_scored(self._blend(evaluation), questions, k), k)
        kept = [
            (part.model_copy(update={"weight": weight, "share": share}), member)
            for (part, member), weight, share in zip(members, weights, shares, strict=True)
            if share
        ]
        self.state = _state(sorted(kept, key=lambda one: -one[0].share), anchors)

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        return Outputs(torch.empty(len(nodes), 0), scorer=self._blend(view))

    def updated(self, task: BaseTask, view: View) -> Self:
        members = [(part, member.updated(task, view)) for part, member in self.members]
        reranker = type(self)(self.settings, replace(self.context, members=()))
        reranker.state = _state(members, self.state.arrays["anchors"])
        return reranker

    def diagnostics(self, task: BaseTask, evaluation: View) -> Diagnostics:
        shares = [{"run": part.run, "weight": part.share} for part, _ in self.members]
        return Diagnostics({"members": shares}, {}, {})

    def _blend(self, view: View) -> Blend:
        everyone = np.arange(view.edges.node_count)
        parts, members = zip(*self.members, strict=True)
        scorers = [scorer_of(member.predict(view, everyone)) for member in members]
        return Blend(scorers, [part.weight for part in parts], self.state.arrays["anchors"])


def _state(members: list[tuple[Part, BaseEstimator]], anchors: np.ndarray) -> State:
    arrays: Arrays = {"anchors": anchors}
    parts = []
    for part, member in members:
        parts.append(part.model_dump(mode="json") | {"estimator": member.state.metadata})
        arrays |= nested(str(part.run), member.state.arrays)
    return State(arrays, {"parts": parts})


def _scored(blend: Blend, questions: Questions, k: int) -> Scored:
    """The candidates that the members retrieve for the questions."""
    terms = []
    targets = []
    sizes = []
    for part in pieces(questions.queries.size):
        queries = questions.queries.take(part)
        found = blend.candidates(queries, questions.catalogue, k)
        terms.append(blend.terms(queries, found))
        rows = rows_of(found)
        answers = questions.answers[part][rows, found.indices] if found.nnz else np.empty(0)
        # So that a query with hundreds of answers does not decide alone.
        targets.append(answers / np.sqrt(questions.sizes[part][rows]))
        sizes.append(np.diff(found.indptr))
    lengths = np.concatenate(sizes)
    return Scored(np.concatenate(terms), np.concatenate(targets), lengths[lengths > 0])
