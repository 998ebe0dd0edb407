"""The loader's prefetching thread."""

import threading

import pytest
from support.studies import SMALL
from support.trials import trainer_of
from support.typed import SHOP, same_weights, trial_of

from graphmill.training.loader import PREFETCHED_STEPS, Loader

pytestmark = pytest.mark.usefixtures("folder")
BATCHED = {"name": "neighbor", "batch_size": 10}


@pytest.fixture
def makers(monkeypatch):
    """Record the thread that builds each step."""
    threads, make = [], Loader.make
    monkeypatch.setattr(
        Loader, "make", lambda *a: (threads.append(threading.current_thread()), make(*a))[1]
    )
    return threads


@pytest.mark.parametrize(
    ("dataset", "sampler", "overlaps"),
    [
        *(
            (SMALL, {"name": name, "batch_size": 20}, True)
            for name in ("neighbor", "ladies", "shadow")
        ),
        (SMALL, "cluster", True),
        (SMALL, {"name": "pass", "batch_size": 20}, False),
        (SMALL | {"task": "link"}, {"name": "labor", "batch_size": 50}, True),
        (SMALL | {"task": "embed"}, "full", True),
        (SHOP, {"name": "importance", "batch_size": 20}, True),
    ],
    ids=str,
)
@pytest.mark.slow
def test_prefetching_changes_no_weight(dataset, sampler, overlaps, makers):
    model = {"name": "sage", "dropout": 0.5}
    plain = trial_of(dataset, model, sampler, epochs=2, prefetch=False).run()
    assert set(makers) == {threading.current_thread()}
    assert same_weights(plain, trial_of(dataset, model, sampler, epochs=2).run())
    assert (len(set(makers)) > 1) == overlaps


def test_the_queue_is_bounded_and_the_thread_ends_with_its_epoch(makers):
    loader, before = trainer_of(trial_of(SMALL, "gcn", BATCHED)).loader, threading.active_count()
    with loader.epoch(1) as steps:
        next(steps)
    assert len(makers) == 1 + PREFETCHED_STEPS < len(loader.seed_batches(1))
    assert threading.active_count() == before


def test_an_error_in_the_producer_reaches_the_consumer(monkeypatch):
    trainer, before = trainer_of(trial_of(SMALL, "gcn", BATCHED)), threading.active_count()
    monkeypatch.setattr(trainer.loader.sampler, "batch", lambda nodes, key: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trainer.epoch(1)
    assert threading.active_count() == before


@pytest.mark.parametrize("steps", [5, 40])
def test_steps_cut_a_pass_short_or_add_further_ones(steps):
    one_pass = trainer_of(trial_of(SMALL, "gcn", BATCHED)).loader.seed_batches(1)
    groups = trainer_of(trial_of(SMALL, "gcn", BATCHED, steps=steps)).loader.seed_batches(1)
    assert len({key for _, key in groups}) == len({nodes.tobytes() for nodes, _ in groups}) == steps
    assert [key for _, key in groups[:5]] == [key for _, key in one_pass[:5]]
