"""Refusing at the start a training whose steps cannot fit in memory."""

import numpy as np

from graphmill.estimators.method import Method
from graphmill.graph.limits import require_memory
from graphmill.sampling.base import BaseSampler

# These are floors, so that nothing is refused that could run. An entry is in a block and in its
# matrix. A hidden state is held before and after its activation, and once more as a gradient.
ENTRY_BYTES, STATE_COPIES = 20, 3


def require_room(method: Method, sampler: BaseSampler) -> None:
    if not (extent := sampler.extent()):
        return
    size = ENTRY_BYTES * sum(entries for _, entries in set(extent))
    if method.device.type == "cpu":
        features = sampler.input.features
        model = method.model
        size += extent[0][0] * features[0].nbytes if isinstance(features, np.ndarray) else 0
        layers = extent[1:] if model.hops() == model.depth else []
        size += sum(4 * STATE_COPIES * model.width * rows for rows, _ in layers)
    work = f"Training {method.model_name} with the sampler {method.sampler_name}"
    require_memory(size, work, remedy(method))


def remedy(method: Method) -> str:
    if method.sampler_name in ("neighbor", "minibatch"):
        return "Lower its `batch_size` or `fanout`."
    suitable = "neighbor" if method.model.hops() else "minibatch"
    return f"The sampler {suitable} holds only a batch at a time."
