"""Models and samplers, put together without artifacts."""

from importlib import import_module

import torch

from graphmill.engine.method import Method
from graphmill.study.source import methods

# Every model file with its defaults, so that a new one is tested without being listed.
MODELS = [(name, {}) for name in methods("models")] + [
    ("sage", {"aggregator": "gcn", "unit_length": True}),
    ("sage", {"aggregator": "pool"}),
    ("sage", {"aggregator": "lstm"}),
    ("gat", {"heads": 2, "output_heads": 3}),
]
MODEL_IDS = ["-".join([name, *map(str, keys.values())]) for name, keys in MODELS]

PLAIN = {"width": 8, "dropout": 0, "contents": None, "learn_ids": False}


def method_of(model, model_keys=None, sampler="full", sampler_keys=None, device="cpu"):
    """Narrow, on the features alone and without dropout, unless asked."""
    settings = {
        "model": {"name": model, "settings": PLAIN | (model_keys or {})},
        "sampler": {"name": sampler, "settings": sampler_keys or {}},
    }
    return Method(settings, torch.device(device))


def prepare(method, view):
    """What the preprocessing stages would store for the method."""
    prepared = {}
    for name, need in method.needs().items():
        result = import_module(f"graphmill.preprocess.{need.method}").compute(view, **need.options)
        if need.stage == "cluster":
            result = {"parts": result}
        prepared[name] = result._asdict() if need.stage == "hag" else result
    return prepared


def sampler_of(view, name, targets, hops=2, **keys):
    method = method_of("gcn", {"depth": hops}, name, keys)
    return method.sampler(view, prepare(method, view), targets)


def epoch_outputs(method, view, network, targets):
    """The network's training outputs over one epoch, in the order of the ascending targets."""
    prepared = prepare(method, view)
    features = method.features(view, prepared)
    batches = list(method.sampler(view, prepared, targets).epoch(0, 0))
    outputs = torch.cat([network(b.blocks, features.rows(b.inputs)) for b in batches])
    return outputs[torch.cat([torch.from_numpy(b.targets) for b in batches]).argsort()]


def gradients(network, outputs):
    learned = [p for p in network.parameters() if p.requires_grad]
    return torch.autograd.grad(outputs.sin().sum(), learned, materialize_grads=True)
