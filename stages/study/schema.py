"""The keys of a study file. Models, samplers and readers bring their own in their own files."""

from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from graphmill.study.settings import Device, Metric
from graphmill.study.strict import Strict


class StudyFile(Strict):
    description: str = Field(default="", description="Shown at the top of the report.")
    seeds: PositiveInt = Field(default=5, description="Runs per configuration.")
    device: Device = Field(
        default="auto", description="Where to train. `auto` takes a GPU if there is one."
    )
    datasets: dict[str, Any] = Field(
        default={}, description="Problems of your own, by name. Other names are the catalogue's."
    )
    experiments: list[Any] = Field(min_length=1, description="What to compare.")


class DatasetEntry(Strict):
    nodes: Any = Field(default=None, description="Your node table, or a list with one per type.")
    edges: Any = Field(default=None, description="Your edge table, or a list with one per type.")
    graph: str | None = Field(default=None, description="Or a file from `graphmill.save_graph`.")
    ogb: str | None = Field(default=None, description="Or a folder in OGB's layout for node tasks.")
    source: str | None = Field(default=None, alias="from", description="Or a catalogue entry.")
    options: dict[str, Any] = Field(
        default={}, description="Settings of that entry's reader, such as a generated graph's size."
    )
    task: Any = Field(
        default=None,
        description="A name, or `name` with settings. The default is the catalogue's; for your own "
        "files `node` if nodes have a label, `edge` if edges have, and else `link`.",
    )
    split: Any = Field(
        default=None,
        description="The name of one of the graph's official splits, `random`, or the settings of "
        "a random split. The default is the graph's own if it has one.",
    )
    metric: Metric | None = Field(
        default=None,
        description="The score. The default is the task's or the catalogue's, or by the kind of "
        "label `accuracy`, `micro_f1` or `r2`.",
    )
    inductive: bool = Field(
        default=False,
        description="Hide validation and test nodes from training and from its preprocessing.",
    )

    @model_validator(mode="after")
    def _has_one_graph(self) -> Self:
        origins = [self.edges, self.graph, self.ogb, self.source]
        if sum(map(bool, origins)) != 1 or (self.nodes and not self.edges):
            raise ValueError(
                "give exactly one of: `edges` with any `nodes`, `graph`, `ogb`, `from`"
            )
        return self


class Experiment(Strict):
    datasets: list[str] = Field(min_length=1, description="Names of data sets.")
    models: list[Any] = Field(
        min_length=1, description="Each a name, or `name` with settings and perhaps a `recipe`."
    )
    samplers: list[Any] | None = Field(
        default=None,
        min_length=1,
        description="Each a name, or `name` with settings. The default "
        "is each model's own: `importance` for `pinsage`, `restart` for `hetgnn`, and else `full`.",
    )
    training: dict[str, Any] = Field(
        default={}, description="Training settings. They override those of a recipe."
    )
