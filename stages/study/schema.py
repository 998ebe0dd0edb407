"""The keys of a study file. Models, samplers and readers bring their own in their own files."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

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
    source: str = Field(alias="from", description="The catalogue entry that supplies the graph.")
    options: dict[str, Any] = Field(
        default={}, description="Settings of that entry's reader, such as a generated graph's size."
    )
    task: Literal["node"] = Field(default="node", description="What is predicted.")
    split: Any = Field(
        default=None,
        description="The name of one of the graph's official splits, `random`, or the settings of "
        "a random split. The default is the catalogue's.",
    )
    metric: Metric | None = Field(
        default=None, description="The score. The default is the catalogue's."
    )
    inductive: bool = Field(
        default=False,
        description="Hide validation and test nodes from training and from its preprocessing.",
    )


class Experiment(Strict):
    datasets: list[str] = Field(min_length=1, description="Names of data sets.")
    models: list[Any] = Field(
        min_length=1, description="Each a name, or `name` with settings and perhaps a `recipe`."
    )
    samplers: list[Any] = Field(
        default=["full"], min_length=1, description="Each a name, or `name` with settings."
    )
    training: dict[str, Any] = Field(
        default={}, description="Training settings. They override those of a recipe."
    )
