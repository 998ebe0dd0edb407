"""A reader for edge lists of two integer ids per line, without a header, features or labels."""

from pathlib import Path

import numpy as np
from pyarrow import csv
from pydantic import Field

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict


class Settings(Strict):
    delimiter: str = Field(default=",", description="The character between the two ids.")


def read(settings: Settings, files: list[Path]) -> Graph:
    options = csv.ReadOptions(column_names=["source", "target"])
    table = csv.read_csv(files[0], options, csv.ParseOptions(delimiter=settings.delimiter))
    ids, pairs = np.unique([column.to_numpy() for column in table.columns], return_inverse=True)
    features = np.ones((len(ids), 1))
    return build_graph(pairs[0], pairs[1], features, np.full(len(ids), -1), [], ids=ids)
