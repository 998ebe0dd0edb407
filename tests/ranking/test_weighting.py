import numpy as np
import pytest
from sklearn.metrics import dcg_score

from graphmill.ranking.weighting import ScoredCandidates, fit_weights, softmax_weights

LISTS = 5000


def chosen_by(utilities, terms):
    relevances = np.arange(20) == utilities.argmax(axis=1)[:, None]
    return ScoredCandidates(
        terms.reshape(LISTS * 20, -1), relevances.ravel().astype(float), np.full(LISTS, 20)
    )


def test_the_weights_are_those_that_made_the_choices():
    random = np.random.default_rng(0)
    terms = random.standard_normal((LISTS, 20, 3)) * [1, 10, 1]
    candidates = chosen_by(terms @ [1.5, 0.05, 0] + random.gumbel(size=(LISTS, 20)), terms)
    assert softmax_weights(candidates) == pytest.approx([1.5, 0.05, 0], rel=0.1, abs=0.02)
    assert fit_weights(candidates, 5)[1] == pytest.approx([0.75, 0.25, 0], abs=0.1)
    expected = dcg_score(candidates.relevances.reshape(LISTS, 20), terms[..., 1], k=5)
    assert candidates.gain(np.array([0, 1, 0]), 5) / LISTS == pytest.approx(expected)


def test_the_sum_is_no_worse_at_the_top_than_its_best_member():
    """The first member is mostly right and sometimes far off, which the softmax loss punishes."""
    random = np.random.default_rng(0)
    utilities = random.standard_normal((LISTS, 20))
    erring = np.where(random.random((LISTS, 1)) < 0.3, -10, 1) * utilities
    terms = np.dstack([erring, utilities + 2 * random.standard_normal((LISTS, 20))])
    candidates = chosen_by(utilities, terms)
    first = candidates.gain(np.array([1, 0]), 1)
    assert candidates.gain(softmax_weights(candidates), 1) < first
    assert candidates.gain(fit_weights(candidates, 1)[0], 1) >= first
