"""The members of an ensemble as it stores them, and its decoder."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from torch import Tensor, nn

from ..storage.artifact import Metadata
from ..storage.models import Choice, ModelChoice
from ..storage.record import Record


class Part(Record):
    """A member as the ensemble keeps it. Its output counts as slope · (output − offsets).

    run:         its position among the ensemble's runs
    weight:      in the mean
    far_weight:  for a node far from the training graph, where a member that knows nodes is lost
    lone_weight: for a node with next to no edges where training had none such, so that a member
                 that reads edges would extrapolate
    offsets:     what class weights have added to its logits
    width:       of its vectors
    """

    run: int
    model: ModelChoice
    sampler: Choice
    estimator: Metadata
    weight: float
    far_weight: float
    lone_weight: float
    slope: float
    offsets: list[float]
    width: int

    def adjusted(self, output: Tensor) -> Tensor:
        output = output.cpu()
        return self.slope * (output - output.new_tensor(self.offsets))


class Blended(nn.Module):
    """The decoder of an ensemble, whose vectors are those of its members side by side."""

    def __init__(self, parts: Sequence[Part], decoders: Sequence[nn.Module | None]) -> None:
        super().__init__()
        self._parts = parts
        self.decoders = nn.ModuleList(cast(nn.Module, d).cpu().eval() for d in decoders)

    def forward(self, *arguments: Tensor | np.ndarray) -> Tensor:
        """Takes u, v and e for pairs, or z and the graph index. All but the last are vectors."""
        *vectors, last = arguments
        widths = [part.width for part in self._parts]
        pieces = zip(*(cast(Tensor, x).split(widths, 1) for x in vectors), strict=True)
        members = zip(self._parts, self.decoders, pieces, strict=True)
        terms = (part.weight * part.adjusted(decoder(*own, last)) for part, decoder, own in members)
        return cast(Tensor, sum(terms))

    def pooled(self, z: Tensor, graph_index: np.ndarray) -> Tensor:
        return self(z, graph_index)
