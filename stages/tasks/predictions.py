"""The columns that the tasks' tables of predictions share."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..graph.record import Role


def role_names(roles: np.ndarray) -> pa.Array:
    return pa.array([None if role == Role.NONE else role.name.lower() for role in Role]).take(roles)


def labelled_table(names: pa.Table, columns: dict[str, Any], roles: np.ndarray) -> pa.Table:
    """The predictions for nodes or graphs, with the columns that most users want in front."""
    first = {name: columns[name] for name in ("prediction", "confidence")}
    first |= {"split": role_names(roles)}
    named = dict(zip(names.column_names, names.columns, strict=True))
    return pa.table({"id": names["id"]} | first | named | columns)
