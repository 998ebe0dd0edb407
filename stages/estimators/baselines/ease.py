"""EASE: each item as a ridge regression on all the others, in closed form (Steck 2019).

With X the preferences (users, items), item i adds H_ij / (1 − H_jj) to the score of item j, where

    H = I − λ (XᵀX + λI)⁻¹ = Xᵀ (X Xᵀ + λI)⁻¹ X

The second form is cheaper if there are fewer users than items.
"""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse

from ...graph.view import View
from ...ranking.products import ProductScorer
from ...ranking.queries import binary_matrix, chunks
from ...settings.method import Method
from ...settings.model import EstimatorSettings
from ...storage.artifact import Arrays, add_prefix
from ...tasks.base import Outputs
from ..cost import Allotment, Profile
from .collaborative import Collaborative

MAX_PRECOMPUTED_VALUES = 2**26


class Settings(EstimatorSettings):
    penalties: list[PositiveFloat] = Field(
        default=[250, 60, 1000, 15, 4000],
        min_length=1,
        description="The values of λ to choose from, in units of a preference's mean square.",
    )
    most: PositiveInt = Field(
        default=6000,
        description="If both users and items outnumber this, only this many of the most popular "
        "items are modelled. The model's size is 4 bytes times the square of this.",
    )

    tasks = ("recommend",)


class Estimator(Collaborative):
    """The state's `diagonal` is 1 − H_jj. Its `core` is H on `items`, or else (X Xᵀ + λI)⁻¹."""

    @classmethod
    def allot(cls, method: Method, profile: Profile, seconds: float) -> Allotment:
        n_users = profile.n_nodes - profile.n_items
        size = min(n_users, profile.n_items, Settings(**method.model.settings).most)
        return cls.allot_solves(method, profile, seconds, 3e-11 * size**3)

    def solve(self, preferences: sparse.csr_array, penalties: list[float]) -> Iterator[Arrays]:
        popularity = np.bincount(preferences.indices, minlength=preferences.shape[1])
        items = np.sort(np.argsort(-popularity, kind="stable")[: self.settings.most])
        has_fewer_users = preferences.shape[0] < len(items)
        x = preferences if has_fewer_users else preferences[:, items].T
        gram = torch.from_numpy((x @ x.T).toarray())
        for penalty in penalties:
            ridge = penalty * float(np.mean(preferences.data**2))
            factor = torch.linalg.cholesky(gram + ridge * torch.eye(len(gram), dtype=gram.dtype))
            inverse = torch.cholesky_inverse(factor).contiguous().numpy()
            if has_fewer_users:
                diagonal = 1 - _quadratic_forms(x.T.tocsr(), inverse)
                parts = {"data": x.data, "indices": x.indices, "indptr": x.indptr}
                yield {"core": inverse, "diagonal": diagonal} | add_prefix("x", parts)
            else:
                h = np.eye(len(items), dtype=np.float32) - ridge * inverse
                yield {"core": h, "diagonal": ridge * inverse.diagonal(), "items": items}

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        arrays = self.state.arrays
        items = self.ends[1]
        modelled_items = arrays.get("items", np.arange(len(items)))
        pairs = np.column_stack([items.start + modelled_items, np.arange(len(modelled_items))])
        left = binary_matrix(pairs, (view.edges.n_nodes, len(modelled_items)))
        right = sparse.diags_array(1 / arrays["diagonal"]) @ left.T
        core = arrays["core"]
        if "items" not in arrays:
            parts = arrays["x/data"], arrays["x/indices"], arrays["x/indptr"]
            x = sparse.csr_array(parts, tuple(map(len, self.ends)), copy=True)
            if len(items) * len(core) <= MAX_PRECOMPUTED_VALUES:
                # A query then sums a row for each of its items, and not for each of their users.
                core = x.T.tocsr() @ core
            else:
                left = left @ x.T
            right = x @ right
        scorer = ProductScorer([left, core, right])
        return Outputs(torch.empty(len(nodes), 0), scorer=scorer)


def _quadratic_forms(rows: sparse.csr_array, matrix: np.ndarray) -> np.ndarray:
    """Compute x M xᵀ for each row x."""
    parts = (rows[part] for part in chunks(*rows.shape))
    return np.concatenate([x.multiply(x @ matrix).sum(axis=1) for x in parts])
