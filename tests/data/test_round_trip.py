"""Random small tables come back whole from every format, or get a plain error."""

import csv
import gzip
import random

import networkx as nx
import pandas as pd
import pytest

from graphmill.data.dataset import read_tables
from graphmill.errors import GraphmillError
from graphmill.io.edge_tables import endpoint_names
from graphmill.settings.schema import Schema
from graphmill.settings.tables import EdgeTable, NodeTable

pytestmark = pytest.mark.usefixtures("folder")

SEEDS = range(150)
IDS = [
    *("007", "7", "7.5", "-1", "1e3", "12345678901234567890", "NA", "null", "true", "n1", "n22"),
    *(
        "a b",
        "a,b",
        "a;b",
        "a|b",
        "a\tb",
        "it's",
        '5"',
        '"q',
        '"q"',
        "#tag",
        "%",
        "# 1",
        "é",
        "\\N",
    ),
    *("id", "label", "source", "target", "u", "v", "ann", "bob", "Total", "2024-01-01"),
]
NOTES = [
    *(
        "",
        "",
        "",
        "ok",
        "ok",
        "NA",
        "so, so",
        '"so good',
        '5"',
        'say "hi"',
        "a;b",
        "a\tb",
        "# note",
    ),
    *("two\nlines", "a,b\nc,d,e", '"', "12"),
]
# Those of the ids and notes that need no quoting in a file with tabs, though they hold quotes.
UNQUOTED = {"a\tb", "two\nlines", "a,b\nc,d,e", '"q"'}


def tables(seed, forbidden=()):
    """Rows of nodes and of edges, with gaps, repeated edges and self loops."""
    draw = random.Random(seed)
    ids = draw.sample([cell for cell in IDS if cell not in forbidden], draw.randint(2, 8))
    notes = [cell for cell in NOTES if cell not in forbidden]
    nodes = [(node, draw.choice(notes), draw.choice(["x", "y", ""])) for node in ids]
    edges = [(*draw.choices(ids, k=2), draw.choice(notes)) for _ in range(draw.randint(1, 8))]
    return nodes, edges + draw.choices(edges, k=draw.randint(0, 2))


def as_text(suffix, delimiter, encoding="utf-8", header=True, **dialect):
    def write(stem, names, rows):
        opener = gzip.open if suffix.endswith("gz") else open
        with opener(f"{stem}.{suffix}", "wt", encoding=encoding, newline="") as file:
            writer = csv.writer(file, delimiter=delimiter, **dialect)
            writer.writerows([names, *rows] if header or stem == "nodes" else rows)
        return f"{stem}.{suffix}"

    return write


def as_frame(suffix, method):
    def write(stem, names, rows):
        method(pd.DataFrame(rows, columns=names), f"{stem}.{suffix}", index=False)
        return f"{stem}.{suffix}"

    return write


def as_graphml(stem, names, rows):
    graph = nx.MultiDiGraph()
    if stem == "nodes":
        graph.add_nodes_from((node, {"note": note, "label": label}) for node, note, label in rows)
    else:
        graph.add_edges_from((source, target, {"note": note}) for source, target, note in rows)
    nx.write_graphml(graph, f"{stem}.graphml")
    return f"{stem}.graphml"


# Each with the share of the tables that it may refuse.
FORMATS = {
    "csv": (as_text("csv", ","), 0.2),
    "csv.gz, all quoted": (as_text("csv.gz", ",", quoting=csv.QUOTE_ALL), 0.2),
    "csv without a header": (as_text("csv", ",", header=False), 0.3),
    "semicolons in cp1252": (as_text("csv", ";", "cp1252"), 0.1),
    "tabs in utf-16": (as_text("tsv", "\t", "utf-16", lineterminator="\n"), 0.1),
    "tabs without quoting": (as_text("tsv", "\t", quoting=csv.QUOTE_NONE, quotechar=None), 0.9),
    "parquet": (as_frame("parquet", pd.DataFrame.to_parquet), 0),
    "xlsx": (as_frame("xlsx", pd.DataFrame.to_excel), 0.05),
    "graphml": (as_graphml, 0),
}


def rows_of(table, names):
    return sorted(zip(*(table[name].cells.to_pylist() for name in names), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
def test_every_row_comes_back_or_the_error_is_plain(form):
    write, refusable = FORMATS[form]
    refused = []
    for seed in SEEDS:
        nodes, edges = tables(seed, UNQUOTED if "without quoting" in form else ())
        # A node called Total that has neither edges nor text is a row of totals.
        edges += [(node, node, "") for node, _, _ in nodes if node == "Total"]
        node_path = write("nodes", ("id", "note", "label"), nodes)
        edge_path = write("edges", ("source", "target", "note"), edges)
        node_file = NodeTable(path=node_path, label="label", encoding="cp1252")
        edge_file = EdgeTable(path=edge_path, encoding="cp1252")
        try:
            (node_source,), (edge_source,) = read_tables(
                Schema(nodes=[node_file], edges=[edge_file]), {}
            )
            ends = endpoint_names(edge_source.table, edge_file, node_source.table["id"].cells)
        except GraphmillError as error:
            refused.append(str(error))
            continue
        assert rows_of(node_source.table, ["id", "label"]) == sorted(row[::2] for row in nodes), (
            seed
        )
        assert rows_of(edge_source.table, ends) == sorted(row[:2] for row in edges), seed
    assert all(message.startswith(("nodes.", "edges.")) for message in refused)
    assert len(refused) <= refusable * len(SEEDS), refused
