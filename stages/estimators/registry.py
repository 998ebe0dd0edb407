"""An estimator from the names and the settings of a model and a sampler."""

from ..settings.registry import FAMILIES, load
from ..storage.models import Choice, ModelChoice
from .base import BaseEstimator, Context, State
from .correct_and_smooth import CorrectAndSmooth
from .network import NetworkEstimator
from .network_builder import NetworkBuilder


def build_estimator(
    model: ModelChoice, sampler: Choice, context: Context, state: State | None = None
) -> BaseEstimator:
    """A file in `nn/` is only an architecture. Any other model brings its own `Estimator`.

    `state` is that of one which has been fitted already.
    """
    if FAMILIES[model.family] == "nn":
        builder = NetworkBuilder(model, sampler, context.device, context.accelerations)
        kind = CorrectAndSmooth if builder.model_settings.correct_and_smooth else NetworkEstimator
        estimator: BaseEstimator = kind(builder, context)
    else:
        module = load(FAMILIES[model.family], model.name)
        estimator = module.Estimator(module.Settings(**model.settings), context)
    estimator.state = state or State()
    return estimator
