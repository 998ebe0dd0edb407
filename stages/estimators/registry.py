"""Building an estimator from the names and the settings of a model and a sampler."""

from ..settings.method import NamedModel, NamedSettings
from ..settings.registry import FAMILIES, load
from .base import BaseEstimator, Context, State
from .correct_and_smooth import CorrectAndSmooth
from .network import NetworkEstimator
from .network_builder import NetworkBuilder


def estimator_class(model: NamedModel) -> type[BaseEstimator]:
    """A module in `nn/` defines only an architecture. Any other model defines an `Estimator`."""
    package = FAMILIES[model.family]
    return NetworkEstimator if package == "nn" else load(package, model.name).Estimator


def build_estimator(
    model: NamedModel, sampler: NamedSettings, context: Context, state: State | None = None
) -> BaseEstimator:
    """Build an estimator, which is fitted already if a `state` is given."""
    if (cls := estimator_class(model)) is NetworkEstimator:
        builder = NetworkBuilder(model, sampler, context.device, context.accelerations)
        is_smoothed = builder.model_settings.correct_and_smooth
        estimator: BaseEstimator = (CorrectAndSmooth if is_smoothed else cls)(builder, context)
    else:
        settings = load(FAMILIES[model.family], model.name).Settings(**model.settings)
        estimator = cls(settings, context)
    estimator.state = state or State()
    return estimator
