"""The shortcuts for small requests give the results of the general code, or of the library."""

import importlib
import warnings

import lightgbm
import numpy as np
import pyarrow as pa
import pytest
import torch
from support.methods import MODEL_IDS, MODELS, method_of

from graphmill.estimators.forest import Forest
from graphmill.estimators.network_builder import weights_of
from graphmill.io import arrays, ids
from graphmill.io.arrays import TEXT, full_match
from graphmill.io.words import tokenise
from graphmill.nn.network import Shape


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_forest_equals_lightgbm_bit_for_bit(dtype):
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 5)).round(1).astype(dtype)
    y = (x[:, 0] > -0.5).astype(int) + (x[:, 1] * x[:, 2] > 0)
    x[::7, 1] = x[y == 2, 3] = np.nan
    boosters = [
        lightgbm.train({"verbosity": -1, "num_threads": 1} | keys, lightgbm.Dataset(x, labels), 8)
        for keys, labels in (
            ({"objective": "multiclass", "num_class": 3}, y),
            ({"objective": "regression"}, np.ones(600)),  # a single leaf
            ({"objective": "binary"}, y == 1),
        )
    ]
    x[random.random(x.shape) < 0.2] = np.nan
    x[:2] = [[np.inf], [-np.inf]]
    expected = np.column_stack([booster.predict(x, raw_score=True) for booster in boosters])
    texts = [booster.model_to_string().encode() for booster in boosters]
    np.testing.assert_array_equal(Forest(texts)(x), expected)
    np.testing.assert_array_equal(Forest(texts[1:2])(x), expected[:, 3:4])
    assert Forest(texts)(x[:0]).shape == (0, 5)
    with pytest.raises(ValueError, match="inconsistent"):
        Forest([texts[2].replace(b"max_feature_idx=4", b"max_feature_idx=0")])


def test_a_few_cells_match_a_pattern_as_many_do():
    cells = ["", " ", "NA", "n/a", "\\N", "#NULL!", "TRUE", "1,0", "Grand Total (3):", "12", "-0"]
    cells += ["1.5e3", "2024-02-03", "2024-02-03T10:00:00.5+01:00", "Mon, 3 Feb 2024 1:05 PM"]
    cells += [
        "1:02:03",
        "2024Q1",
        "03/2024",
        "[1, 2]",
        "{a}",
        "5 kg",
        "1e+05",
        "12.0",
        "na\n",
        "ſum",
    ]
    modules = ("numbers", "dates", "periods", "ids", "lists", "stray_rows", "edge_tables")
    constants = [vars(importlib.import_module(f"graphmill.io.{name}")) for name in modules]
    patterns = {v for c in constants for k, v in c.items() if k.isupper() and isinstance(v, str)}
    with warnings.catch_warnings(action="error"):
        patterns = list(filter(arrays._python_pattern, patterns))
    assert len(patterns) > 20
    for pattern in patterns:
        alone = [full_match(pa.array([cell], TEXT), pattern)[0] for cell in cells]
        assert alone * 2 == full_match(pa.array(cells * 2, TEXT), pattern).tolist(), pattern


def test_ascii_text_has_the_same_words_beside_other_text():
    texts = ["It's 5 O'CLOCK_now!", "".join(map(chr, range(128))), ""]
    assert tokenise(pa.array(texts, TEXT)) == tokenise(pa.array([*texts, "é"], TEXT))[:3]


def test_chained_ids_keep_their_index(monkeypatch):
    stored = pa.array([f"{n}.0" for n in range(2000)], TEXT)
    cells = pa.array(["7", "new", "9", "none", "1999.0"], TEXT)
    chained = ids.chained([stored, ids.NO_IDS, pa.array(["new", "9"], TEXT)])
    expected = [7, 2000, 2001, -1, 1999]
    assert ids.index_of(cells, chained).tolist() == expected
    ids.build_index(stored)
    lengths, scan = [], ids._exact_indices
    monkeypatch.setattr(ids, "_exact_indices", lambda c, i: lengths.append(len(i)) or scan(c, i))
    assert ids.index_of(cells, chained).tolist() == expected
    assert max(lengths) == 2


@pytest.mark.parametrize(("name", "keys"), MODELS, ids=MODEL_IDS)
def test_restoring_a_network_draws_no_random_number(name, keys):
    method = method_of(name, keys)
    weights = weights_of(method.network(Shape(6, 3)))
    before = torch.get_rng_state()
    np.testing.assert_equal(weights_of(method.network(Shape(6, 3), weights)), weights)
    assert torch.equal(torch.get_rng_state(), before)
