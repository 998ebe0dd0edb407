"""Choosing the scorer that ranks items from an estimator's outputs for all nodes."""

from ..ranking.decoded import Decoded
from ..ranking.nearest import Nearest
from ..ranking.scorer import Scorer
from .base import Outputs


def scorer_of(outputs: Outputs) -> Scorer:
    if outputs.scorer:
        return outputs.scorer
    if outputs.decoder is None:
        return Nearest(outputs.vectors.detach().cpu().numpy())
    assert outputs.edges
    return Decoded(outputs.vectors, outputs.decoder, outputs.edges)
