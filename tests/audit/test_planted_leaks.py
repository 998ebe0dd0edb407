"""On random databases with a known future, the quoted score comes true whatever leak is planted.

`make bench-leakage` measures the rates over many more seeds.
"""

import pytest
from audit_rates import evaluate
from leaky_databases import random_case

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(2000, 2012))
def test_the_quoted_score_comes_true_and_only_the_leak_is_excluded(seed):
    case = random_case(seed)
    outcome = evaluate(case, trust=[])
    assert set(outcome.excluded) == set(case.planted)
    # Three standard errors, so that twelve honest scores all pass.
    assert abs(outcome.quoted - outcome.true) <= 1.5 * outcome.margin
