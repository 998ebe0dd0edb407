"""The predictor of the task `link`."""

from .lists import ListPredictor
from .pairs import PairPredictor


class LinkPredictor(PairPredictor, ListPredictor):
    """Scores pairs of nodes as links, and ranks the candidate links of a node."""
