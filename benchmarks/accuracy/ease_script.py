"""EASE (Steck 2019) as a practitioner would write and tune it. It shares no code with Graphmill."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

LIKED = 4
K = 10
PENALTIES = (30, 100, 300, 1000, 3000)
# The ways to turn a rating into an entry of the matrix.
INPUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "seen": np.ones_like,
    "liked": lambda ratings: (ratings >= LIKED).astype(float),
    "stars": lambda ratings: ratings / 5,
    "centred": lambda ratings: (ratings - 2.5) / 2.5,
}


def question(rows: pd.DataFrame, part: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that are given and the answers. A user without earlier rows is asked halfway."""
    earlier = rows[rows.part < part]
    within = rows[rows.part == part]
    by_user = within.groupby("user")
    is_first_half = by_user.cumcount() < by_user["item"].transform("size") // 2
    is_given = is_first_half & ~within.user.isin(earlier.user)
    return pd.concat([earlier, within[is_given]]), within[~is_given & (within.rating >= LIKED)]


def ndcg(scores: np.ndarray, given: np.ndarray, answers: np.ndarray) -> float:
    lists = np.argpartition(np.where(given, np.inf, -scores), range(K), axis=1)[:, :K]
    gains = 1 / np.log2(2 + np.arange(K))
    ideal = gains.cumsum()[answers.sum(axis=1).clip(max=K) - 1]
    return float(np.mean(np.take_along_axis(answers, lists, 1) @ gains / ideal))


def scores(rows: pd.DataFrame) -> pd.Series:
    """NDCG at 10 in validation and in the test, of the design that validates best.

    `rows` has `user`, `item`, `rating` and `part` (1 to 3), by user and then in order of time.
    """
    rows = rows.assign(user=pd.factorize(rows.user)[0], item=pd.factorize(rows["item"])[0])
    shape = rows.user.max() + 1, rows["item"].max() + 1

    def matrix(some: pd.DataFrame, values: np.ndarray | None = None) -> np.ndarray:
        entries = np.ones(len(some), bool) if values is None else values
        return sparse.coo_array((entries, (some.user, some["item"])), shape).toarray()

    training = rows[rows.part == 1]
    questions = {"validation": question(rows, 2), "test": question(rows, 3)}
    designs: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    for kind, entry in INPUTS.items():
        x = matrix(training, entry(training.rating.to_numpy(float)))
        _, singular, vectors = np.linalg.svd(x, full_matrices=False)
        for name, (given, answers) in questions.items():
            users = answers.user.unique()
            history = matrix(given, entry(given.rating.to_numpy(float)))[users] @ vectors.T
            had, wanted = matrix(given)[users], matrix(answers)[users]
            for penalty in PENALTIES:
                # λ (XᵀX + λI)⁻¹ = I − V diag(shrunk) Vᵀ
                shrunk = singular**2 / (singular**2 + penalty)
                predicted = (history * shrunk) @ vectors / (1 - shrunk @ vectors**2)
                designs[kind, penalty][name] = ndcg(predicted, had, wanted)
    return pd.Series(max(designs.values(), key=lambda design: design["validation"]))
