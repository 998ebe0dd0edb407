"""The hashed sparse kernels against SciPy, on matrices wide enough that their columns collide."""

import numpy as np
import pytest
from scipy import sparse

from graphmill.ranking.matrices import dots, sparse_product


def random_matrix(n_rows, n_columns, seed):
    """Rows of 0 to 40 non-zeros, in columns that share their low bits if there is room."""
    rng = np.random.default_rng(seed)
    rows = np.arange(n_rows).repeat(rng.integers(41, size=n_rows))
    columns = rng.integers(60, size=len(rows)) * (n_columns // 64)
    return sparse.csr_array((rng.normal(size=len(rows)), (rows, columns)), (n_rows, n_columns), "f")


@pytest.mark.parametrize("n_columns", [64, 2**16])
def test_a_product_is_scipys(n_columns):
    left, right = random_matrix(9, 64, 0), random_matrix(64, n_columns, 1)
    expected = (left @ right).toarray()
    np.testing.assert_allclose(sparse_product(left, right).toarray(), expected, atol=1e-5)


@pytest.mark.parametrize("n_columns", [64, 2**16])
@pytest.mark.parametrize("is_dense", [False, True])
def test_dots_are_entries_of_the_product(n_columns, is_dense):
    left, right = random_matrix(9, n_columns, 0), random_matrix(7, n_columns, 1)
    rows, columns = np.divmod(np.arange(9 * 7), 7)
    values = dots(left.toarray() if is_dense else left, right, rows, columns)
    np.testing.assert_allclose(values, (left @ right.T).toarray().ravel(), atol=1e-5)
