"""Models and samplers, put together without artifacts."""

from importlib import import_module

import torch

from graphmill.estimators.method import Method
from graphmill.settings.registry import methods
from graphmill.storage.models import Choice

# Every model file with its defaults, so that a new one is tested without being listed.
MODELS = [(name, {}) for name in methods("nn")] + [
    ("sage", {"aggregator": "gcn", "unit_length": True}),
    ("sage", {"aggregator": "pool"}),
    ("sage", {"aggregator": "lstm"}),
    ("gat", {"heads": 2, "output_heads": 3}),
]
MODEL_IDS = ["-".join([name, *map(str, keys.values())]) for name, keys in MODELS]

PLAIN = {"width": 8, "dropout": 0, "contents": None, "learn_ids": False}


def method_of(model, model_keys=None, sampler="full", sampler_keys=None, device="cpu"):
    """Narrow, on the features alone and without dropout, unless asked."""
    model = Choice(name=model, settings=PLAIN | (model_keys or {}))
    return Method(model, Choice(name=sampler, settings=sampler_keys or {}), torch.device(device))


def prepare(method, view):
    """What the preprocessing stages would store for the method."""
    transformed = {}
    for name, transform in method.transforms().items():
        result = import_module(f"graphmill.transforms.{transform.method}").compute(
            view, **transform.options
        )
        if transform.stage == "cluster":
            result = {"parts": result}
        transformed[name] = result._asdict() if transform.stage == "hag" else result
    return transformed


def sampler_of(view, name, targets, hops=2, **keys):
    method = method_of("gcn", {"depth": hops}, name, keys)
    return method.sampler(view, prepare(method, view), targets)


def epoch_outputs(method, view, network, targets):
    """The network's training outputs over one epoch, in the order of the ascending targets."""
    transformed = prepare(method, view)
    features = method.features(view, transformed)
    batches = list(method.sampler(view, transformed, targets).epoch(0, 0))
    outputs = torch.cat([network(b.blocks, features.rows(b.inputs)) for b in batches])
    return outputs[torch.cat([torch.from_numpy(b.targets) for b in batches]).argsort()]


def gradients(network, outputs):
    learned = [p for p in network.parameters() if p.requires_grad]
    return torch.autograd.grad(outputs.sin().sum(), learned, materialize_grads=True)
