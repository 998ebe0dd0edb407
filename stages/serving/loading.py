"""Building the `Predictor` that suits a saved model's task."""

from ..settings.task import Level, capabilities
from ..storage.models import StoredModel
from ..training.devices import choose_device
from .forecast import ForecastPredictor
from .pairs import ListPredictor, PairPredictor
from .predictor import Predictor
from .static import GraphPredictor, NodePredictor

PREDICTORS: dict[Level, type[Predictor]] = {
    Level.NODE: NodePredictor,
    Level.GRAPH: GraphPredictor,
    Level.PAIR: PairPredictor,
    Level.USER: ListPredictor,
    Level.TEMPORAL: ForecastPredictor,
}


def build_predictor(stored: StoredModel, device: str = "auto") -> Predictor:
    level = capabilities(stored.metadata.task.name).level
    return PREDICTORS[level](stored, choose_device(device))
