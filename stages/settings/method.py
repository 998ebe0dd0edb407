"""The resolved settings of a method: its model, sampler and training, and optionally a task."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict

from .strict import Strict
from .training import Training

# Unparsed settings, which the `Settings` class of a reader, task, model or sampler validates.
Options = dict[str, Any]


class NamedSettings(Strict):
    """A sampler, task or model with its settings. The field names are part of the file format."""

    model_config = ConfigDict(extra="ignore")

    name: str
    settings: Options


class NamedTask(NamedSettings):
    metric: str


class NamedModel(NamedSettings):
    """`family` is the model's package, as a key of `registry.FAMILIES`."""

    family: str


class Method(Strict):
    model: NamedModel
    sampler: NamedSettings
    training: Training


class TrialSettings(Method):
    """A method on a task."""

    task: NamedTask

    @classmethod
    def from_stored(cls, settings: Mapping[str, Any]) -> Self:
        """Parse the settings in a run's provenance, which has further keys."""
        return cls(**{key: settings[key] for key in cls.model_fields})

    def with_method(self, method: Method) -> Self:
        return self.model_copy(update={key: getattr(method, key) for key in Method.model_fields})


class CandidateRun(Strict):
    """A candidate in model selection: the paths of its run and of its model's input files."""

    run: str
    inputs: dict[str, str]
