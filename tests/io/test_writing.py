"""CSV outputs are safe to open in a spreadsheet."""

import csv
import io

import pyarrow as pa
import pytest
from support.commands import graphmill
from support.tables import write

from graphmill import fit
from graphmill.io.writing import write_csv

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("text", ["=HYPERLINK(1)", "+a", "-a", "@a", " =a", "\ta", '=f("a",1)'])
def test_a_formula_is_escaped_in_the_header_as_in_a_cell(folder, text):
    cells = pa.array([text])
    write_csv("t.csv", pa.table({text: cells, f"'{text}": cells.dictionary_encode(), "-1": ["-1"]}))
    rows = list(csv.reader(io.StringIO((folder / "t.csv").read_text())))
    assert rows == [[f"'{text}", f"'{text}", "-1"]] * 2


@pytest.mark.slow
def test_a_shown_column_is_escaped_in_recommendations():
    name = "=HYPERLINK(1)"
    items = write("items.csv", f"id,{name}\n" + "".join(f"i{i},title {i}\n" for i in range(20)))
    pairs = "".join(f"u{u},i{(3 * u + k) % 20}\n" for u in range(40) for k in range(8))
    dataset = {
        "nodes": [{"path": items, "type": "item", "features": [], "show": [name]}],
        "edges": {
            "path": write("log.csv", f"source,target\n{pairs}"),
            "source_type": "user",
            "target_type": "item",
        },
        "task": "recommend",
    }
    experiment = {"datasets": ["d"], "models": ["popularity"]}
    study = {"seeds": 1, "datasets": {"d": dataset}, "experiments": [experiment]}
    fit(study=study, progress=False).save("model.h5")
    printed = graphmill("recommend", "model.h5", "--user", "u0")
    assert f",'{name}\n" in printed
