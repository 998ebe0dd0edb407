"""From columns to features."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pydantic import TypeAdapter
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from support.graphs import assert_close, relation
from support.tables import features_of, read, shop

from graphmill.encoders.kinds import infer_kind
from graphmill.encoders.registry import Encoder, encoder_class
from graphmill.errors import GraphmillError
from graphmill.graph.featureless import degree_profile
from graphmill.io.dates import parse_days
from graphmill.io.numbers import parse_numbers
from graphmill.io.table import Table

pytestmark = pytest.mark.usefixtures("folder")


def column(cells, **keys):
    rows = np.arange(len(cells)) + 2
    return Table("t.csv", pa.table({"c": cells}), rows, **{"decimal": None} | keys)["c"]


def fitted(kind, cells):
    """A function that applies the encoder, as that comes back from a saved model."""
    encoder = encoder_class(kind).fit(column(cells), np.ones(len(cells), bool))
    return TypeAdapter(Encoder).validate_json(encoder.model_dump_json()).transform


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2.5", "NA", ""], "number"),
        (["0", "1", ""], "boolean"),
        (["Yes", "no"], "boolean"),
        (["01234", "99999"], "category"),
        (["2024-01-31", "2023-12-01 10:00", ""], "date"),
        (["01", "02", "10", "11"], "category"),
        (["05", *map(str, range(10, 99))], "number"),
        (["2023-07", "Aug 2023"], "date"),
        (["a|b", "c"], "tags"),
        (["[1, 5]", "[2]"], "tags"),
        (["[1, 5]", "[2, 0]"], "vector"),
        ([f"{n}{seat}" for n in range(1, 9) for seat in "ABCDK"], "category"),
        ([f"{1000 + n}{chr(65 + n % 26)}B" for n in range(50)], "category"),
        ([f"2023A{n:03}" for n in range(50)], "category"),
        (["500 ml", "1 l"] * 20, "category"),
        (["new york", "oslo", "oslo"], "category"),
        ([f"note number {n} of many" for n in range(50)], "text"),
    ],
)
def test_kinds(cells, kind):
    assert infer_kind(column(cells)) == kind


@pytest.mark.parametrize(
    ("cells", "keys", "values"),
    [
        (["1,234.5", "$12", "−3", "n/a", "1e3"], {}, [1234.5, 12, -3, np.nan, 1000]),
        (["50%", "0", "0.0", "n/a", "-2.5 %"], {}, [0.5, 0, 0, np.nan, -0.025]),
        (["1.234,5", "12 €", "1 000"], {}, [1234.5, 12, 1000]),
        (["(141.75)", "($1,000.50)", "3.5-", "12,34,567"], {}, [-141.75, -1000.5, -3.5, 1234567]),
        (["141,75 kg", "2kg", "3"], {}, [141.75, 2, 3]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1.234"], {}, [1.234]),
    ],
)
def test_numbers_as_people_write_them(cells, keys, values):
    np.testing.assert_array_equal(parse_numbers(column(cells, **keys), ""), values)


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
        ("3/25/2024 6:00 PM", {}),
        ("3/25/24 6:00 PM", {"date_format": "%m/%d/%y %I:%M %p"}),
        ("2024-03-26T03:00+09:00", {}),
        ("2024-03-25 10:00:00.000-0800", {}),
        ("2024-03-25 19:00 CET", {}),
        ("Mon, 25 Mar 2024 20:00:00 GMT+2", {}),
        ("March 25th, 2024 1:00 pm CDT", {}),
        ("25 Mar 2024 18:00", {}),
        ("March 25, 2024 18:00", {}),
        ("24/25/03 18:00", {"date_format": "%y/%d/%m"}),
    ],
)
def test_dates_as_people_write_them(cell, keys):
    expected = pd.Timestamp("2024-03-25 18:00").timestamp() / 86_400
    np.testing.assert_array_equal(parse_days(column([cell, ""], **keys), ""), [expected, np.nan])


def test_times_are_ordered_in_utc_to_the_microsecond():
    cells = [
        "2024-01-02T08:00+09:00",
        "2024-01-01T20:00-08:00",
        "2024-01-02T04:00:00.000001Z",
        "2024-01-02 05:00:00,25 CET",
    ]
    assert (np.diff(parse_days(column(cells), "")) > 0).all()


@pytest.mark.parametrize("other", ["2024-01-01 10:00", "2024-01-01 10:00 IST"])
def test_a_time_in_no_known_zone_cannot_stand_among_others(other):
    assert parse_days(column([other]), "") == parse_days(column(["2024-01-01 10:00Z"]), "")
    with pytest.raises(GraphmillError, match=r"row 3.*no known time zone"):
        parse_days(column(["2024-01-01 10:00+02:00", other]), "")


def test_years_of_two_digits_end_at_the_latest_year():
    found = parse_days(
        column(["25/12/65", "01/03/05"], date_format="%d/%m/%y", latest_year=2010), ""
    )
    assert found.astype("datetime64[D]").astype(str).tolist() == ["1965-12-25", "2005-03-01"]


def test_a_date_encoder_of_format_1_ignores_zones_as_it_did():
    stored = {
        "kind": "date",
        "centre": 19e3,
        "spread": 9.0,
        "mean": 0.0,
        "scale": 1.0,
        "lacks": False,
    }
    encoder = TypeAdapter(Encoder).validate_python(stored)
    cells = ["2024-03-25 18:00", "2024-03-25T18:00:00.5+09:00", "25/03/24 18:00"]
    assert len({encoder.transform(column([cell])).tobytes() for cell in cells}) == 1


@pytest.mark.parametrize(
    ("kind", "trained", "new", "meant"),
    [
        ("number", ["1.234,5", "2,5"], "1.234", "1234"),
        ("number", ["1,234.5", "2.5"], "1,234", "1234"),
        ("number", ["1,5", "2,5"], "1.5", "1,5"),
        ("number", ["3 kg", "4kg"], "5", "5 kg"),
        ("date", ["25/03/2024", "01/01/2020"], "01/02/2024", "2024-02-01"),
        ("date", ["03/25/2024", "01/01/2020"], "01/02/2024", "2024-01-02"),
        ("category", ["1", "2"] * 2, "1.0", "1"),
        ("category", ["01", "02"] * 2, "2", "02"),
        ("category", ["", "é"] * 2, "e\u0301", "é"),
        ("category", ["", "é"] * 2, "NA", ""),
        ("text", ["café au lait", "café"], "cafe\u0301", "café"),
        ("tags", ["a|b", "a|c", "b"], "['b', 'A']", "a|b"),
        ("vector", ["[1, 2.5]", "[0, 1]"], "[ 3.  -1e-1]", "[3,-0.1]"),
    ],
)
def test_new_cells_are_read_as_in_training(kind, trained, new, meant):
    encoder = fitted(kind, trained)
    encoded, expected = (sparse.csr_array(encoder(column([cell]))) for cell in (new, meant))
    assert expected.nnz
    assert np.array_equal(encoded.toarray(), expected.toarray())


def test_a_number_is_no_date_unless_a_spreadsheet_could_have_written_it():
    assert parse_days(column(["44736"]), "") == parse_days(column(["2022-06-24"]), "")
    with pytest.raises(GraphmillError, match="'447' is not a date"):
        parse_days(column(["447"]), "")


def test_another_unit_than_in_training_is_refused():
    with pytest.raises(GraphmillError, match="'5 g' is not a number"):
        fitted("number", ["3 kg", "4 kg"])(column(["5 g"]))


def test_another_currency_than_in_training_is_refused():
    transform = fitted("number", ["$3", "$4"])
    assert transform(column(["$7"])) == transform(column(["7"]))
    with pytest.raises(GraphmillError, match="'€7' is in another currency than the training data"):
        transform(column(["€7"]))


@pytest.mark.parametrize(
    ("spellings", "message"),
    [
        (["{} kg", "{}00 g"], "one unit"),
        (["{} m", "{} ms"], "one unit"),
        (["{}", "{}", "{}K", "{}M"], "one unit"),
        (["1h {}m", "{}m"], "one unit"),
        (["kr {}", "{} zł", "₽{}"], "one unit"),
        (["${}", "€{}"], "another currency"),
        (["{}. März 2023"], "not a date"),
        (["2023年3月{}日"], "not a date"),
    ],
)
def test_quantities_and_dates_that_cannot_be_parsed_are_not_read_as_text(spellings, message):
    cells = [spelling.format(n) for n in range(1, 29) for spelling in spellings]
    with pytest.raises(GraphmillError, match=message):
        fitted(infer_kind(column(cells)), cells)


def test_date_format_reads_japanese_dates():
    days = parse_days(column(["2023年3月5日"], date_format="%Y年%m月%d日"), "")
    assert days == parse_days(column(["2023-03-05"]), "")


def test_categories_that_look_alike_are_one_feature():
    cells = ["caf\u00e9 noir", "cafe\u0301 noir", "caf\u00e9\xa0noir"] * 2
    assert fitted("category", cells)(column(cells)).toarray().tolist() == [[1]] * 6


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
    words = ["a", "café", "cat", "hat", "mat", "on", "sat", "the"]
    reference = TfidfVectorizer(vocabulary=words, sublinear_tf=True, token_pattern=r"\w+")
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
    assert sorted({record.message.split(". ")[0] for record in caplog.records}) == [
        "node.code is a copy of the label, and is left out.",
        "node.renamed is a copy of the label, and is left out.",
        "nodes.csv, column 'constant' is the same in every row, and is left out.",
        "nodes.csv, column 'email' is unique per row, and is left out.",
    ]


def test_without_features_ids_or_structure_stand_in():
    nodes = "id,label\na,x\nb,y\nc,x\n"
    assert features_of(read(nodes)).tolist() == np.eye(3).tolist()
    a, b, c = features_of(read(nodes, node_keys={"featureless": "structure"})).tolist()
    assert a == c != b


def test_structure_of_a_star():
    hub, leaf, *_, alone = degree_profile(relation(5, [(0, 1), (0, 2), (0, 3)]))
    assert_close(hub[:8], [*np.log([4, 4, 4, 2]), 0, 0, 0, 1], 1e-3)
    assert_close(leaf[:8], [*np.log([2, 2, 2, 4]), 0, 0, 1, 0], 1e-3)
    assert alone.nonzero()[0].tolist() == [5]


@pytest.mark.parametrize("kind", ["category", "tags", "text"])
def test_an_extended_encoder_keeps_its_old_features(kind):
    cells = ["co"] * 10 + ["red fox"] * 10 + ["CO"] * 10 + ["red hen"] * 10
    fit = encoder_class(kind).fit
    old = fit(column(cells), np.arange(40) < 20)
    new = old.extended(fit(column(cells), np.ones(40, bool)))
    assert new.width == old.width + 1
    features = new.transform(column(cells)).toarray()
    assert_close(features[:, :-1], old.transform(column(cells)).toarray())
    assert features[:, -1].nonzero()[0].tolist() == list(range(30, 40))
