"""From columns to features."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from support.graphs import assert_close, relation
from support.tables import features_of, read, shop

from graphmill.errors import GraphmillError
from graphmill.graph.featureless import structure
from graphmill.tables import encoders
from graphmill.tables.dates import days
from graphmill.tables.numbers import numbers
from graphmill.tables.table import Table

pytestmark = pytest.mark.usefixtures("folder")


def column(cells, **keys):
    rows = np.arange(len(cells)) + 2
    return Table("t.csv", pa.table({"c": cells}), rows, **{"decimal": None} | keys)["c"]


def fitted(kind, cells):
    """The encoder, as it comes back from a saved model."""
    encoder = encoders.ENCODERS[kind].fit(column(cells), np.ones(len(cells), bool))
    return encoders.from_metadata(json.loads(json.dumps(encoders.to_metadata(encoder))))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2.5", "NA", ""], "number"),
        (["0", "1", ""], "boolean"),
        (["Yes", "no"], "boolean"),
        (["01234", "99999"], "category"),
        (["2024-01-31", "2023-12-01 10:00", ""], "date"),
        (["new york", "oslo", "oslo"], "category"),
        ([f"note number {n} of many" for n in range(50)], "text"),
    ],
)
def test_kinds(cells, kind):
    assert encoders.kind_of(column(cells)) == kind


@pytest.mark.parametrize(
    ("cells", "keys", "values"),
    [
        (["1,234.5", "$12", "−3", "50%", "n/a", "1e3"], {}, [1234.5, 12, -3, 0.5, np.nan, 1000]),
        (["1.234,5", "12 €", "1 000"], {}, [1234.5, 12, 1000]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1.234"], {}, [1.234]),
    ],
)
def test_numbers_as_people_write_them(cells, keys, values):
    np.testing.assert_array_equal(numbers(column(cells, **keys), ""), values)


def test_a_typing_mistake_among_numbers_is_not_a_category():
    nodes, edges = shop()
    nodes["age"] = nodes.age.astype(str).where(nodes.index != 7, "4O")
    with pytest.raises(GraphmillError, match="row 9, column 'age': '4O' is not a number"):
        read(nodes, edges)


@pytest.mark.parametrize(
    ("cell", "keys"),
    [
        ("2024-03-25T18:00:00Z", {}),
        ("25.03.2024 18:00", {}),
        ("3/25/24 6:00 PM", {}),
        ("25 Mar 2024 18:00", {}),
        ("March 25, 2024 18:00", {}),
        ("24/25/03 18:00", {"date_format": "%y/%d/%m"}),
    ],
)
def test_dates_as_people_write_them(cell, keys):
    expected = pd.Timestamp("2024-03-25 18:00").timestamp() / 86_400
    np.testing.assert_array_equal(days(column([cell, ""], **keys), ""), [expected, np.nan])


def test_numbers_are_standardised_and_an_outlier_leaves_the_rest_apart():
    values = np.r_[np.random.default_rng(0).normal(50, 5, 999), 1e12]
    (z,) = fitted("number", values)(column(values)).T
    assert_close([z.mean(), z.std()], [0, 1])
    assert np.array_equal(z.argsort(), values.argsort())
    assert z[:-1].std() > 0.3


def test_dates_a_week_apart_share_their_weekday():
    cells = ["2024-01-01", "2024-01-08", "2024-01-04"]
    features = fitted("date", cells)(column(cells))
    assert features[:, 0].argsort().tolist() == [0, 2, 1]
    weekday = features[:, [2, 5]]
    assert_close(weekday[0], weekday[1])
    assert np.linalg.norm(weekday[0] - weekday[2]) > 1


def test_a_new_or_rare_category_is_all_zeros():
    encoder = fitted("category", ["b", "B", "a", "a", "", "", "rare"])
    encoded = encoder(column(["A", "b", "", "rare", "new"])).toarray()
    assert encoded.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0], [0, 0, 0]]


def test_text_equals_scikit_learns_tf_idf():
    texts = ["The cat, the hat.", "A cat sat on a mat", "", "hat on mat; café sat", "Café"]
    encoder, new = fitted("text", texts), ["the unseen CAT cat", ""]
    reference = TfidfVectorizer(vocabulary=encoder.words, sublinear_tf=True, token_pattern=r"\w+")
    assert encoder.words == ["a", "café", "cat", "hat", "mat", "on", "sat", "the"]
    assert_close(encoder(column(new)).toarray(), reference.fit(texts).transform(new).toarray())


def test_no_label_changes_a_feature():
    nodes, edges = shop()
    relabelled = nodes.assign(label=nodes.label.sample(frac=1, random_state=0).array)
    assert np.array_equal(features_of(read(nodes, edges)), features_of(read(relabelled, edges)))


def test_suspect_columns_get_a_warning_and_others_none(caplog):
    nodes, edges = shop()
    nodes["code"] = nodes.label.map({"a": 10, "b": 30, "c": 20})
    nodes["renamed"] = nodes.label + "!"
    nodes["email"] = nodes.id + "@example.org"
    nodes["constant"] = "same"
    read(nodes, edges)
    assert sorted(record.message.split(". ")[0] for record in caplog.records) == [
        "nodes.csv, column 'code' gives the label away",
        "nodes.csv, column 'constant' is the same in every row, and is left out.",
        "nodes.csv, column 'email' is unique per row",
        "nodes.csv, column 'renamed' gives the label away",
    ]


def test_without_features_ids_or_structure_stand_in():
    nodes = "id,label\na,x\nb,y\nc,x\n"
    assert features_of(read(nodes)).tolist() == np.eye(3).tolist()
    a, b, c = features_of(read(nodes, node_keys={"featureless": "structure"})).tolist()
    assert a == c != b


def test_structure_of_a_star():
    hub, leaf, *_, alone = structure(relation(5, [(0, 1), (0, 2), (0, 3)]))
    assert_close(hub[:8], [*np.log([4, 4, 4, 2]), 0, 0, 0, 1], 1e-3)
    assert_close(leaf[:8], [*np.log([2, 2, 2, 4]), 0, 0, 1, 0], 1e-3)
    assert alone.nonzero()[0].tolist() == [5]
