"""An estimator from the names and the settings of a model and a sampler."""

from graphmill.estimators.base import BaseEstimator, Context, State
from graphmill.estimators.correct_and_smooth import CorrectAndSmooth
from graphmill.estimators.network import NetworkEstimator
from graphmill.estimators.network_builder import NetworkBuilder
from graphmill.settings.registry import FAMILIES, load
from graphmill.storage.models import Choice, ModelChoice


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
