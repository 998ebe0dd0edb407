"""The edge table, feature lists and target table of Rozemberczki, Allen and Sarkar 2021."""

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
    id: str = Field(default="id", description="The target table's column of node numbers.")
    label: str = Field(description="Its column of labels.")
    logarithm: bool = Field(
        default=False, description="The labels are positive numbers; predict their logarithm."
    )


def read(settings: Settings, files: list[Path]) -> Graph:
    paths = {path.parent.name: path for path in files}
    as_text = csv.ConvertOptions(column_types={settings.label: pa.string()})
    targets = csv.read_csv(paths["target"], convert_options=as_text)
    for column in (settings.id, settings.label):
        if column not in targets.column_names:
            raise GraphmillError(
                f"{paths['target']}: {unknown('column', column, targets.column_names)}"
            )
    given = targets.sort_by(settings.id)[settings.label].to_numpy()
    if settings.logarithm:
        classes = None
        labels = np.log(given.astype(np.float64))
    else:
        names, labels = np.unique(given, return_inverse=True)
        classes = names.tolist()

    # Some lists repeat an index. A feature is there or not, so a set it is.
    active = json.loads(paths["features"].read_bytes())
    rows, columns = np.array([(int(node), i) for node in active for i in set(active[node])]).T
    features = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    sources, destinations = (column.to_numpy() for column in csv.read_csv(paths["edges"]).columns)
    return build_graph(
        sources, destinations, features, labels, classes, logarithm=settings.logarithm
    )
