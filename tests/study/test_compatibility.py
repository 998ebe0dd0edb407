"""The table of the models and samplers that go together."""

from pathlib import Path

from support.methods import MODEL_IDS, MODELS, SAMPLERS, is_allowed, method_of

from graphmill.study.compatibility import model_with_sampler, model_with_task

# An x marks a pair that may train. tests/sampling/test_samplers.py trains each such pair.
TABLE = Path(__file__).with_name("allowed_pairs.txt")


def test_the_table_of_allowed_pairs():
    (_, *samplers), *rows = (line.split() for line in TABLE.read_text().splitlines())
    assert samplers == SAMPLERS
    expected = {model: marks for model, *marks in rows}
    found = {
        model: ["x" if is_allowed(name, keys, sampler) else "." for sampler in samplers]
        for model, (name, keys) in zip(MODEL_IDS, MODELS, strict=True)
    }
    assert found == expected


def test_diagonal_enhancement_needs_self_loops():
    def reason(model):
        method = method_of(model, {}, "cluster", {"diagonal": 1})
        return model_with_sampler(method.model_settings, method.sampler_settings)

    assert reason("gcn") is None
    assert "no self loops" in reason("sage")


def test_a_model_suits_the_tasks_that_use_its_settings():
    def tasks(name, **keys):
        model = method_of(name, keys).model_settings
        every_task = ("node", "link", "edge", "embed", "graph")
        return [task for task in every_task if not model_with_task(model, task)]

    assert tasks("gcn") == ["node", "link", "edge", "embed", "graph"]
    assert tasks("gcn", readout="max") == ["graph"]
    assert tasks("gcn", decoder="mlp") == tasks("gae") == ["link", "edge"]
    assert tasks("dgi") == ["embed"]


def test_inputs_that_tell_copies_apart_do_not_measure_expressive_power():
    for keys in ({"random_features": 4}, {"learn_ids": True}, {"positional": "laplacian"}):
        model = method_of("gin", keys).model_settings
        assert "its own copy" in model_with_task(model, "separate")
        assert model_with_task(model, "graph") is None
