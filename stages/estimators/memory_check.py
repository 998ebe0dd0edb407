"""Refusing at the start a training whose steps cannot fit in memory."""

import numpy as np

from ..io.limits import require_memory
from ..sampling.base import BaseSampler
from .network_builder import NetworkBuilder

# These are floors, so that nothing is refused that could run. An entry is in a block and in its
# matrix. A hidden state is held before and after its activation, and once more as a gradient.
ENTRY_BYTES = 20
STATE_COPIES = 3


def require_room(builder: NetworkBuilder, sampler: BaseSampler) -> None:
    if not (extent := sampler.extent()):
        return
    size = ENTRY_BYTES * sum(entries for _, entries in set(extent))
    if builder.device.type == "cpu":
        features = sampler.input.features
        model = builder.model_settings
        size += extent[0][0] * features[0].nbytes if isinstance(features, np.ndarray) else 0
        layers = extent[1:] if model.hops() == model.depth else []
        size += sum(4 * STATE_COPIES * model.width * rows for rows, _ in layers)
    work = f"Training {builder.model_name} with the sampler {builder.sampler_name}"
    require_memory(size, work, remedy(builder))


def remedy(builder: NetworkBuilder) -> str:
    if builder.sampler_name in ("neighbor", "minibatch", "temporal"):
        return "Lower its `batch_size` or `fanout`."
    suitable = "neighbor" if builder.model_settings.hops() else "minibatch"
    return f"The sampler {suitable} holds only a batch at a time."
