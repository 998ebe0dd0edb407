"""Tables as people save them give the clean result, or a message that names the cause."""

import datetime
import decimal
import re
import sys
import uuid
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from pyarrow import parquet
from scipy import sparse
from scipy.io import mmwrite
from support.commands import graphmill

from graphmill import GraphmillError, save_graph

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

COUNT = 60
RANDOM = np.random.default_rng(0)
NODES = pd.DataFrame(
    {
        "id": [f"n{number}" for number in range(COUNT)],
        "size": RANDOM.normal(150, 20, COUNT).round(2),
        "label": ["red", "green", "blue"] * (COUNT // 3),
    }
)
EDGES = pd.DataFrame({"src": NODES.id, "dst": np.roll(NODES.id, 1)})
NUMBERED = NODES.assign(id=np.arange(1, COUNT + 1))
NUMBERED_EDGES = pd.DataFrame({"src": NUMBERED.id, "dst": np.roll(NUMBERED.id, 1)})


def saved(name, content):
    """The path of a frame or a text, once that is on the disk. A path stays as it is."""
    if isinstance(content, Path):
        return content
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def init(nodes=NODES, edges=EDGES, *flags, succeeds=True):
    files = saved("nodes.csv", nodes), saved("edges.csv", edges)
    return graphmill("init", *files, "--label", "label", "--force", *flags, succeeds=succeeds)


def refusal(nodes=NODES, edges=EDGES, *flags):
    return init(nodes, edges, *flags, succeeds=False)


def dataset():
    return yaml.safe_load(Path("study.yaml").read_bytes())["datasets"]["label"]


def counts(printed):
    """Those of the nodes and of the edges."""
    return tuple(int(re.search(rf"{what}: +(\d+)", printed)[1]) for what in ("Nodes", "Edges"))


def link_study(edges, succeeds=True, **keys):
    """What a study of an edge table alone prints as it reads the table."""
    entry = {"edges": {"path": saved("edges.txt", edges), **keys}}
    study = {"datasets": {"d": entry}, "experiments": [{"datasets": ["d"], "models": ["gcn"]}]}
    Path("s.yaml").write_text(yaml.safe_dump(study))
    return graphmill("run", "s.yaml", "--until", "ingest", succeeds=succeeds)


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("later", ["ok", '"bad', '5"'])
def test_a_stray_quote_swallows_no_row(delimiter, later):
    edges = f'from,to,note\nn0,n1,"so good\nn1,n2,ok\nn2,n3,{later}\n'.replace(",", delimiter)
    assert re.search("row 2: a quote opens a cell.*--no-quotes", refusal(NODES, edges))
    assert counts(init(NODES, edges, "--no-quotes")) == (COUNT, 3)


def test_spellings_of_a_gap_are_unknown_labels():
    nodes = NODES.assign(label=["yes", "no", "None", "NA", "NULL", "\\N"] * 10)
    printed = init(nodes)
    assert "known for 30 examples: classification with 3 classes" in printed
    assert 'None (10), "no" (10), "yes" (10)' in printed
    assert "Unknown:  NA (10)" in printed
    assert "with 4 classes" in init(nodes, EDGES, "--missing", "NULL", "--missing", "\\N")
    assert dataset()["nodes"]["missing"] == ["NULL", "\\N"]


def test_a_lone_negative_label_is_asked_about():
    nodes = NODES.assign(label=[-1, 0, 1, 2] * 15)
    assert "--missing=-1" in refusal(nodes)
    assert "known for 45 examples" in init(nodes, EDGES, "--missing=-1")
    assert "with 4 classes" in init(nodes, EDGES, "--missing=NA")
    assert "with 2 classes" in init(NODES.assign(label=[-1, 1] * 30))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["1", "0", "1.0", "0.0"], 2), (["Yes", "no", "yes", "NO"], 2), (["007", "7", "7.0", "8"], 3)],
)
def test_spellings_of_one_label_are_one_class(labels, classes):
    assert f"with {classes} classes" in init(NODES.assign(label=labels * 15))


@pytest.mark.parametrize("counter", ["index", "Unnamed: 0", ""])
def test_a_row_counter_is_neither_taken_for_the_id_nor_a_feature(counter):
    nodes = f"{counter},user,x,label\n0,2,1,p\n1,0,1,q\n2,1,5,p\n"
    assert "--id" in refusal(nodes, "0,1\n")
    init(nodes, "0,1\n", "--id", "user")
    assert dataset()["nodes"]["features"] == ["x"]
    assert counts(init(nodes, "0,1\n", "--id", counter or "Unnamed: 0")) == (3, 1)


def test_save_graph_finds_the_ids_as_in_a_file():
    nodes = NODES.assign(id=np.random.default_rng(1).permutation(COUNT))
    edges = pd.DataFrame({"src": nodes.id, "dst": np.roll(nodes.id, 1)})
    save_graph("plain.h5", edges, nodes, label="label")
    save_graph("capital.h5", edges, nodes.rename(columns={"id": "Id"}), label="label")
    assert Path("capital.h5").read_bytes() == Path("plain.h5").read_bytes()
    with pytest.raises(GraphmillError, match="cannot identify the id column"):
        save_graph("g.h5", edges, nodes.rename(columns={"id": "rank"}), label="label")
    with pytest.raises(GraphmillError, match="unknown column 'usr'"):
        save_graph("g.h5", edges, nodes, label="label", id="usr")


@pytest.mark.parametrize("row", ["Total,5120,", "Grand Total:,,77", "TOTAL,9000.5,5120"])
def test_a_row_of_totals_is_left_out(row):
    nodes = NODES.assign(label=np.linspace(1, 9, COUNT)).to_csv(index=False) + row
    edges = EDGES.assign(weight=2).to_csv(index=False)
    printed = init(nodes, edges + "Total,,120\n")
    assert counts(printed) == (COUNT, COUNT)
    assert "nodes.csv, row 62" in printed
    assert counts(init(nodes, f"{edges}n0,{row.split(',')[0]},1\n")) == (COUNT + 1, COUNT + 1)


VECTORS = RANDOM.normal(size=(COUNT, 4)).round(3).tolist()
TAGS = [["new york", "a"], ["a"], []] * (COUNT // 3)
MOMENTS = [datetime.datetime(2024, 1, 1 + number // 2, number % 24) for number in range(COUNT)]
WORDS = ["a", "b", None] * (COUNT // 3)
PARQUET_COLUMNS = {
    "list": (pa.array(VECTORS, pa.list_(pa.float32())), "vector"),
    "fixed_size_list": (pa.array(VECTORS, pa.list_(pa.float64(), 4)), "vector"),
    "list_view": (pa.array(VECTORS, pa.list_view(pa.float64())), "vector"),
    "tensor": (pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(VECTORS)), "vector"),
    "vectors as text": (pa.array(map(str, VECTORS)), "vector"),
    "vectors as NumPy prints them": (pa.array(map(str, np.array(VECTORS))), "vector"),
    "tags": (pa.array(TAGS), "tags"),
    "tags as text": (pa.array(map(str, TAGS)), "tags"),
    "string_view": (pa.array(WORDS, pa.string_view()), "category"),
    "dictionary": (pa.array(WORDS).dictionary_encode(), "category"),
    "binary": (pa.array([b"\xff", b"a"] * (COUNT // 2)), "category"),
    "uuid": (pa.array([uuid.UUID(int=n % 3).bytes for n in range(COUNT)], pa.uuid()), "category"),
    "time": (pa.array([datetime.time(9), datetime.time(10)] * (COUNT // 2)), "number"),
    "null": (pa.nulls(COUNT), "category"),
    "float16": (pa.array(NODES["size"].to_numpy(np.float16)), "number"),
    "decimal": (pa.array([decimal.Decimal(n) / 8 for n in range(COUNT)]), "number"),
    "duration": (pa.array([datetime.timedelta(days=n % 9) for n in range(COUNT)]), "number"),
    "timestamp": (pa.array(MOMENTS, pa.timestamp("ns", "Asia/Tokyo")), "date"),
    "date": (pa.array([moment.date() for moment in MOMENTS]), "date"),
    "struct": (pa.array([{"a": "x"}] * COUNT, pa.struct({"a": pa.string_view()})), None),
    "map": (pa.array([[("a", 1)]] * COUNT, pa.map_(pa.string(), pa.int8())), None),
    "list of lists": (pa.array([[[1], [2]]] * COUNT), None),
}


@pytest.mark.parametrize(("values", "kind"), PARQUET_COLUMNS.values(), ids=PARQUET_COLUMNS)
def test_every_type_of_column_is_read_or_plainly_refused(values, kind):
    path = Path("nodes.parquet")
    parquet.write_table(pa.table(NODES).append_column("extra", values), path)
    if kind:
        # Some of these columns repeat in step with the label.
        assert f"extra ({kind})" in init(path, EDGES, "--trust", "extra")
    else:
        assert "Left out: extra" in init(path)
        assert "holds nested values" in refusal(path, EDGES, "--feature", "extra")


@pytest.mark.parametrize("name", ["id", None])
@pytest.mark.parametrize("index", [pd.RangeIndex(1, COUNT + 1), pd.Index(NUMBERED.id[::-1].array)])
def test_the_id_may_be_pandas_index(name, index):
    NODES.drop(columns="id").set_index(index.rename(name)).to_parquet("nodes.parquet")
    assert counts(init(Path("nodes.parquet"), NUMBERED_EDGES)) == (COUNT, COUNT)


def test_a_folder_of_part_files():
    NODES.to_parquet("nodes", partition_cols=["label"], index=False)
    Path("edges.parquet").mkdir()
    Path("edges.parquet/_SUCCESS").touch()
    EDGES[:20].to_parquet("edges.parquet/part-0.parquet")
    EDGES[20:].assign(year=2024).to_parquet("edges.parquet/part-1.parquet")
    printed = init(Path("nodes"), Path("edges.parquet"))
    assert counts(printed) == (COUNT, COUNT)
    assert "Not used: year" in printed


def test_parts_joined_with_their_headers():
    nodes, edges = (
        "".join("\ufeff" + part.to_csv(index=False) for part in (table[:20], table[20:]))
        for table in (NODES, EDGES)
    )
    assert counts(init(nodes, edges, "--unknown-nodes", "add")) == (COUNT, COUNT)


def test_the_first_row_of_an_edge_list_without_a_node_table_is_an_edge():
    assert "3 nodes and 6 directed edges" in link_study("ann bob\nbob cat\ncat ann\n")


def test_a_konect_file_with_two_kinds_of_node_is_asked_about():
    assert "source_type" in link_study("% bip unweighted\n1 1\n1 2\n2 1\n", succeeds=False)


@pytest.mark.parametrize("names", [["userId", "movieId"], ["customer_id", "product_id"]])
def test_two_kinds_of_node_do_not_share_ids_unasked(names):
    edges = NUMBERED_EDGES.set_axis(names, axis=1)
    assert "source_type" in refusal(NUMBERED, edges)
    assert counts(init(NUMBERED, edges, "--same-type")) == (COUNT, COUNT)
    with pytest.raises(GraphmillError, match="same_type"):
        save_graph("g.h5", edges, NUMBERED, label="label")
    init(NUMBERED, edges.set_axis(["user_id", "friend_id"], axis=1))


@pytest.mark.parametrize("symmetric", [False, True])
def test_matrix_market(symmetric):
    ring = sparse.coo_array((np.full(COUNT, 2.5), NUMBERED_EDGES.to_numpy().T - 1))
    mmwrite("g.mtx", ring + ring.T if symmetric else ring)
    assert counts(init(NUMBERED, Path("g.mtx"))) == (COUNT, COUNT)
    assert (dataset()["edges"]["weight"], dataset()["edges"]["directed"]) == (
        "weight",
        not symmetric,
    )


def test_graphml_holds_both_tables():
    graph = nx.from_pandas_edgelist(EDGES, "src", "dst")
    graph.add_nodes_from(NODES.set_index("id").to_dict("index").items())
    nx.write_graphml(graph, "g.graphml")
    printed = init(Path("g.graphml"), Path("g.graphml"))
    assert counts(printed) == (COUNT, COUNT)
    assert "size (number)" in printed


def test_a_workbook_with_a_sheet_for_each_table():
    with pd.ExcelWriter("book.xlsx") as book:
        NUMBERED.assign(joined=MOMENTS).to_excel(
            book, sheet_name="People", index=False, startrow=2, startcol=1
        )
        NUMBERED_EDGES.to_excel(book, sheet_name="Ties", index=False)
    path = Path("book.xlsx")
    assert "People, Ties. Name one, as in --edge-sheet People" in refusal(path, path)
    printed = init(path, path, "--edge-sheet", "Ties")
    assert counts(printed) == (COUNT, COUNT)
    assert "size (number)" in printed
    assert "joined (date)" in printed


@pytest.mark.parametrize("suffix", ["xlsx", "graphml", "parquet", "mtx"])
def test_a_damaged_file_gets_a_message(suffix):
    path = Path(saved(f"g.{suffix}", "%%MatrixMarket matrix coordinate real general\n3 3 5\n1"))
    assert f"g.{suffix} cannot be read" in refusal(NUMBERED, path)


@pytest.mark.parametrize("name", ["g.sif", "g.txt"])
def test_the_middle_column_of_sif_is_no_end(name):
    path = Path(saved(name, "1 pp 2\n2 pp 3\n4 pd 1\n"))
    assert counts(init(NUMBERED, path)) == (COUNT, 3)
    assert dataset()["edges"]["target"] == "3"


def test_a_row_of_another_width_is_named():
    assert "row 3: it has 3 cells, and row 1 has 2" in refusal(NUMBERED, "1 2\n2 3\n3 4 0.5\n")


def test_each_file_has_its_own_encoding():
    nodes, edges = (table.to_csv(index=False).replace("n1", "é1") for table in (NODES, EDGES))
    files = nodes.encode("cp1252"), edges.encode("utf-16")
    assert "--encoding cp1252" in refusal(*files)
    assert counts(init(*files, "--encoding", "cp1252")) == (COUNT, COUNT)
    assert [dataset()[table]["encoding"] for table in ("nodes", "edges")] == ["cp1252", "utf-16"]


def test_the_encoding_is_asked_once_and_with_the_other_questions():
    nodes = NODES.assign(size=[f"1,{n:03}" for n in range(COUNT)])
    texts = (table.to_csv(index=False).replace("n1", "é1") for table in (nodes, EDGES))
    files = [text.encode("cp1252") for text in texts]
    printed = refusal(*files)
    assert "2 questions" in printed
    assert "nodes.csv, edges.csv: this is not utf-8" in printed
    assert "--decimal" in printed
    assert counts(init(*files, "--encoding", "cp1252", "--decimal", ",")) == (COUNT, COUNT)


@pytest.mark.parametrize("path", ["parts", "nodes.jsonl"])
def test_the_study_keeps_the_encoding_of_json_and_of_any_part(path):
    nodes = NODES.replace("red", "écru")
    Path("parts").mkdir()
    saved("parts/1.csv", nodes[:30])
    saved("parts/2.csv", nodes[30:].to_csv(index=False).encode("cp1252"))
    records = nodes.to_json(orient="records", lines=True, force_ascii=False)
    saved("nodes.jsonl", records.encode("cp1252"))
    assert "écru (20)" in init(Path(path), EDGES, "--encoding", "cp1252")
    assert dataset()["nodes"]["encoding"] == "cp1252"


def test_a_bare_number_beside_percentages_is_refused():
    rates = [f"{n}%" for n in range(COUNT - 1)]
    assert "rate (number)" in init(NODES.assign(rate=[*rates, "0"]))
    printed = refusal(NODES.assign(rate=[*rates, "30"]))
    assert "row 61, column 'rate': '30' has no percent sign" in printed


@pytest.mark.parametrize("header", ["", "Unnamed: 3"])
def test_no_column_without_a_header_is_skipped_unnamed(header):
    rare = {header: pd.Series({3: 1.5, 7: 2.5})}
    printed = init(NODES.assign(**rare), EDGES.set_axis(["a", "b"], axis=1).assign(**rare))
    assert f'"{header or "column 4"}" (number)' in printed
    assert f'Not used: "{header or "column 3"}"' in printed


def test_a_first_column_without_a_header_is_data_unless_it_is_a_row_index():
    dates = pd.date_range("2024-01-01", periods=COUNT)
    assert 'Time:     "Unnamed: 0"' in init(NODES, EDGES.set_axis(dates).to_csv())
    assert '"Unnamed: 0", because it is a row index' in init(NODES, EDGES.to_csv())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"{size} kg" for size in NODES["size"]], "extra (number)"),
        ([f"({size})" for size in NODES["size"]], "extra (number)"),
        (["05", *map(str, RANDOM.integers(10, 90, COUNT - 1))], "extra (number)"),
        ([f"{2020 + n % 4}-{1 + n % 12:02}" for n in range(COUNT)], "extra (date)"),
        ([f"{moment} CET" for moment in MOMENTS], "extra (date)"),
        ([f"{n % 30} year{'s' * (n % 30 != 1)}" for n in range(COUNT)], "extra (number)"),
    ],
    ids=["unit", "brackets", "leading zero", "month", "zone", "plural"],
)
def test_numbers_and_dates_are_not_taken_for_text(cells, expected):
    assert expected in init(NODES.assign(extra=cells))


@pytest.mark.parametrize(
    ("column", "remedy"), [("size", "--kind size=category"), ("label", "split it")]
)
def test_mixed_units_are_asked_about(column, remedy):
    weights = [f"{100 + n // 2} {'kg' if n % 2 else 'lb'}" for n in range(COUNT)]
    printed = refusal(NODES.assign(**{column: weights}))
    assert "Convert the column to one unit" in printed
    assert remedy in printed


@pytest.mark.parametrize(("cell", "form"), [("25/12/65", "%d/%m/%y"), ("24-01-15", "%y-%m-%d")])
def test_a_year_of_two_digits_is_asked_about(cell, form):
    nodes = NODES.assign(born=[cell, ""] * 30)
    assert "--date-format" in refusal(nodes)
    if "65" in cell:
        assert "--latest-year" in refusal(nodes, EDGES, "--date-format", form)
    assert "born (date)" in init(nodes, EDGES, "--date-format", form, "--latest-year", "2030")


def test_a_row_of_over_16_mib_gets_a_message():
    nodes = NODES.assign(note=["x" * 2**26] + [""] * (COUNT - 1))
    assert "over 16 MiB" in refusal(nodes)


@pytest.mark.parametrize("positives", [5, 44])
def test_two_classes_get_roc_auc_and_no_class_weights(positives):
    init(NODES.assign(label=["yes"] * positives + ["no"] * (COUNT - positives)))
    assert dataset()["metric"] == "roc_auc"
    assert "class_weights" not in Path("study.yaml").read_text()


def test_too_few_positives_are_refused_before_the_run():
    nodes = NODES.assign(label=[1] * 2 + [0] * (COUNT - 2))
    assert "only 2 of 60 labelled rows have the class '1'" in refusal(nodes)
    nodes = NODES.assign(label=[1] * 5 + [0] * 55, part=["train"] * 30 + ["val", "test"] * 15)
    assert "no row in the part validation is '1'" in refusal(nodes)


def test_repeats_are_summed_unless_the_table_is_mirrored():
    back = EDGES.rename(columns={"src": "dst", "dst": "src"})
    init(NODES, pd.concat([EDGES.assign(weight=1), back.assign(weight=2)]))
    assert dataset()["edges"]["repeats"] == "sum"
    init(NODES, pd.concat([EDGES, back]))
    assert "repeats" not in dataset()["edges"]


def test_predict_reads_new_rows_as_in_training():
    nodes = NODES.assign(
        size=[f"{10 * size:,.1f}".translate(str.maketrans(",.", ".,")) for size in NODES["size"]],
        code=["01", "01", "02", "03"] * 15,
        grade=[1, 2] * 30,
        seen=[f"{moment}Z" for moment in MOMENTS],
    )
    entry = {
        "nodes": {"path": saved("n.csv", nodes), "label": "label", "kinds": {"grade": "category"}},
        "edges": {"path": saved("e.csv", EDGES)},
    }
    experiment = {"datasets": ["d"], "models": ["mlp"], "training": {"epochs": 5}}
    study = {"seeds": 1, "datasets": {"d": entry}, "experiments": [experiment]}
    graphmill("run", saved("s.yaml", yaml.safe_dump(study)))

    def predict(**changes):
        row = {"id": "new", "size": "1234", "code": "01", "grade": "2", "seen": "2024-01-01 23:00Z"}
        files = ["--nodes", saved("new.csv", pd.DataFrame([row | changes]))]
        files += ["--edges", saved("ties.csv", "src,dst\nnew,n0\n")]
        printed = graphmill("predict", "reports/s/d/model.h5", *files, "--out", "out.csv")
        return Path("out.csv").read_text(), "has not learned" in printed

    expected = predict()
    same = {"size": "1.234", "code": "1", "grade": "2.0", "seen": "2024-01-02T08:00+09:00"}
    assert {name: predict(**{name: cell}) for name, cell in same.items()} == dict.fromkeys(
        same, expected
    )
    scores, warned = predict(code="77")
    assert (scores != expected[0], warned, expected[1]) == (True, True, False)


def test_the_work_of_init_grows_in_step_with_the_columns():
    def lines_run(width):
        lines = 0

        def trace(frame, event, argument):
            nonlocal lines
            if not frame.f_globals.get("__name__", "").startswith("graphmill"):
                return None
            lines += 1
            return trace

        columns = pd.DataFrame(RANDOM.normal(size=(COUNT, width)).round(2)).add_prefix("c")
        saved("wide.csv", NODES.join(columns))
        sys.settrace(trace)
        try:
            init(Path("wide.csv"))
        finally:
            sys.settrace(None)
        return lines

    init()
    assert lines_run(200) < 4.2 * lines_run(50)
