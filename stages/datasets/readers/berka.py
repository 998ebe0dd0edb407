"""A Czech bank (Berka and Sochorová 1999): whether a loan will default, on the day it is granted.

The standing orders are left out. They have no dates, and include the loans' own repayments.
"""

from pathlib import Path
from typing import Any

from ...data.ingestion import graph_from_tables
from ...graph.record import Graph
from ...io.sources import read_table
from ...settings.schema import Schema
from ...settings.strict import Strict as Settings
from ...settings.tables import NodeTable

ACCOUNT = {"account_id": "account"}
DISTRICT = {"district_id": "district"}
# The settings of each file's node table.
TABLES: dict[str, dict[str, Any]] = {
    "district": {"id": "A1", "features": ["A3", *(f"A{number}" for number in range(4, 17))]},
    "client": {"id": "client_id", "links": DISTRICT, "features": []},
    "account": {"id": "account_id", "links": DISTRICT, "time": "date"},
    "disp": {"id": "disp_id", "links": ACCOUNT | {"client_id": "client"}},
    "card": {"id": "card_id", "links": {"disp_id": "disp"}, "time": "issued"},
    "trans_test": {
        "type": "transaction",
        "id": "trans_id",
        "links": ACCOUNT,
        "time": "date",
        "features": ["type", "operation", "amount", "balance", "k_symbol"],
    },
    "loan": {
        "id": "loan_id",
        "links": ACCOUNT,
        "time": "date",
        "label": "status",
        "positive": ["B", "D"],
    },
}


def read(settings: Settings, files: list[Path]) -> Graph:
    tables = []
    for path in files:
        keys: dict[str, Any] = {"type": path.stem} | TABLES[path.stem]
        tables.append(NodeTable(path=str(path), decimal=".", date_format="%y%m%d", **keys))
    return graph_from_tables(Schema(nodes=tables, forecast=True), *map(read_table, tables))
