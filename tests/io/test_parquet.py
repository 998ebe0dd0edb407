"""Parquet files and folders as Spark and table formats write them."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from support.commands import graphmill
from support.tables import content_of, read, write

from graphmill import GraphmillError
from graphmill.io.dates import parse_days
from graphmill.io.sources import read_table
from graphmill.io.times import read_times, time_column
from graphmill.settings.files import TableFile

pytestmark = pytest.mark.usefixtures("folder")

ENDS = [
    datetime(2024, 5, 1, 12, 30),
    datetime(9999, 12, 31),
    datetime(1, 1, 1),
    datetime(1753, 1, 1),
]
NODES = pa.table({"id": [*"abcd"], "until": ENDS, "label": [*"xyxy"]})


def save(path, table, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path, **options)
    return path


def save_as_spark(path, table):
    return save(path, table, use_deprecated_int96_timestamps=True, store_schema=False)


def column_of(path, name):
    return read_table(TableFile(path=path))[name]


@pytest.mark.parametrize("layout", ["file", "folder", "folder with nanoseconds"])
def test_int96_timestamps_are_exact(layout):
    if layout == "file":
        save_as_spark("nodes.parquet", NODES)
    else:
        first = NODES[:1].set_column(1, "until", NODES["until"][:1].cast(pa.timestamp("ns")))
        (save_as_spark if layout == "folder" else save)("nodes.parquet/part-0.parquet", first)
        save_as_spark("nodes.parquet/part-1.parquet", NODES[1:])
    column = column_of("nodes.parquet", "until")
    assert column.values.to_pylist() == ENDS
    assert parse_days(column, "").tolist() == [19_844 + 12.5 / 24, 2_932_896, -719_162, -79_257]
    assert time_column(read_times(column)[0], dated=True).to_pylist() == ENDS


def test_int96_dates_give_the_features_of_the_same_dates_as_text():
    ends = [datetime(2024, 5, 1), datetime(9999, 12, 31), datetime(2023, 1, 1, 8), None]
    nodes = NODES.set_column(1, "until", pa.array(ends))
    graph = read(node_keys={"path": save_as_spark("nodes.parquet", nodes)})
    text = "id,until,label\na,1 May 2024,x\nb,31 Dec 9999,y\nc,1 Jan 2023 08:00,x\nd,,y\n"
    assert content_of(graph) == content_of(read(text))


def test_the_last_microsecond_of_9999_stays_in_that_year():
    path = save_as_spark("t.parquet", pa.table({"until": [datetime.max]}))
    column = column_of(path, "until")
    assert column.values.to_pylist() == [datetime.max]
    (time,) = time_column(read_times(column)[0], dated=True).to_pylist()
    assert time.replace(microsecond=0) == datetime.max.replace(microsecond=0)


METADATA = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-4a3f.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
}


@pytest.mark.parametrize("name", METADATA)
@pytest.mark.parametrize("path", ["lake", "lake/t", "lake/t/day=1", "lake/t/day=1/0.parquet"])
def test_a_versioned_table_is_refused_by_name(name, path):
    save("lake/t/day=1/0.parquet", NODES)
    metadata = Path("lake/t", METADATA[name])
    metadata.parent.mkdir()
    metadata.write_text("{}")
    with pytest.raises(GraphmillError, match=f"{name}.*deleted.*save them as Parquet"):
        read(node_keys={"path": path})
    beside = read(node_keys={"path": save("lake/current.parquet", NODES)})
    assert beside.nodes.ids.to_pylist() == [*"abcd"]


@pytest.mark.parametrize("path", ["export", "export/orders"])
def test_init_refuses_a_delta_table_in_an_export(path):
    save("export/orders/part-0.parquet", NODES)
    Path("export/orders/_delta_log").mkdir()
    write("export/orders/_delta_log/00000000000000000000.json", "{}")
    assert "Delta" in graphmill("init", "--tables", path, "--label", "label", succeeds=False)


def test_partition_values_stay_as_typed():
    values = {"007": "007", "7": "7", "%2B1": "+1", "__HIVE_DEFAULT_PARTITION__": ""}
    for folder in values:
        save(f"t/store={folder}/region=01/0.parquet", pa.table({"folder": [folder]}))
    folders, stores, regions = (
        column_of("t", name).cells.to_pylist() for name in ("folder", "store", "region")
    )
    assert dict(zip(folders, stores, strict=True)) == values
    assert regions == ["01"] * 4


def test_partitions_give_the_graph_of_the_same_columns_in_a_csv_file():
    rows = list(zip(["001", "002", "003", "004"], [2021, 2022, 2024, 2030], "xyxy", strict=True))
    for node, year, label in rows:
        save(f"t/id={node}/year={year}/0.parquet", pa.table({"label": [label]}))
    edges = "source,target\n001,002\n002,004\n"
    graph = read(edges=edges, node_keys={"path": "t"})
    text = "id,year,label\n" + "".join(f"{node},{year},{label}\n" for node, year, label in rows)
    assert content_of(graph) == content_of(read(text, edges))
    assert (np.diff(graph.nodes.features[:, 0]) > 0).all()


def test_a_partition_key_may_also_be_in_the_files():
    for year in (2023, 2024):
        save(f"t/year={year}/0.parquet", pa.table({"year": [year]}))
    assert column_of("t", "year").values.to_pylist() == [2023, 2024]
