"""MovieLens (Harper and Konstan 2015). Tags are left out, because later ones would leak."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv
from pydantic import Field

from ...data.features import encode, fit_encoders, stack_features
from ...graph.build import Edges, build_heterogeneous, build_nodes
from ...graph.record import Encoding, Events, Graph
from ...io.table import Table
from ...settings.strict import Strict
from ...settings.tables import Kind

KINDS: dict[str, Kind] = {"genres": "text", "title": "text", "year": "number"}


class Settings(Strict):
    titles: bool = Field(
        default=True, description="Use a film's title and year as features, besides its genres."
    )


def read(settings: Settings, files: list[Path]) -> Graph:
    tables = {path.stem: csv.read_csv(path) for path in files if path.suffix == ".csv"}
    films = tables["movies"].sort_by("movieId")
    ratings = tables["ratings"]
    parts = compute.extract_regex(films["title"], r"^(?P<title>.*?)(?:\((?P<year>\d{4})\))?\s*$")
    content = pa.Table.from_struct_array(parts).append_column("genres", films["genres"])
    table = Table("movies.csv", content, np.arange(len(content)))
    kinds = KINDS if settings.titles else {"genres": KINDS["genres"]}
    encoders = fit_encoders(table, kinds, np.ones(len(table), bool))
    features = stack_features(list(encode(table, encoders).values()), 1)
    ids = films["movieId"].to_numpy()

    users, raters = np.unique(ratings["userId"].to_numpy(), return_inverse=True)
    rated_films = ids.searchsorted(ratings["movieId"].to_numpy())
    node_types = {
        "user": build_nodes(np.empty((len(users), 0)), ids=users),
        "film": replace(
            build_nodes(features, ids=ids),
            encoding=Encoding(columns=encoders),
            texts=films.select(["title", "genres"]),
            shown=["title"],
        ),
    }
    times, stars = (ratings[name].to_numpy().astype(float) for name in ("timestamp", "rating"))
    events = Events(raters, rated_films, times=times, labels=stars)
    return build_heterogeneous(node_types, {"rated": Edges("user", "film", events)})
