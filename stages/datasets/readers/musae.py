"""A reader for the edge, feature and label files of Rozemberczki, Allen and Sarkar 2021."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from pydantic import Field
from scipy import sparse

from ...errors import GraphmillError, unknown
from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict


class Settings(Strict):
    id: str = Field(default="id", description="The label table's column of node indices.")
    label: str = Field(description="The label table's column of labels.")
    logarithm: bool = Field(default=False, description="Predict a positive label's logarithm.")


def read(settings: Settings, files: list[Path]) -> Graph:
    paths = {path.parent.name: path for path in files}
    as_text = csv.ConvertOptions(column_types={settings.label: pa.string()})
    label_table = csv.read_csv(paths["target"], convert_options=as_text)
    for column in (settings.id, settings.label):
        if column not in label_table.column_names:
            problem = unknown("column", column, label_table.column_names)
            raise GraphmillError(f"{paths['target']}: {problem}")
    values = label_table.sort_by(settings.id)[settings.label].to_numpy()
    if settings.logarithm:
        classes = None
        labels = np.log(values.astype(np.float64))
    else:
        names, labels = np.unique(values, return_inverse=True)
        classes = names.tolist()

    # Features are binary, but some lists repeat an index, hence the set.
    indices = json.loads(paths["features"].read_bytes())
    rows, columns = np.array([(int(node), i) for node in indices for i in set(indices[node])]).T
    features = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    sources, targets = (column.to_numpy() for column in csv.read_csv(paths["edges"]).columns)
    return build_graph(sources, targets, features, labels, classes, logarithm=settings.logarithm)
