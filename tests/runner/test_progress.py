import logging

from snakemake_interface_logger_plugins.common import LogEvent

from graphmill.runner import progress


def record(message="", **keys):
    return logging.makeLogRecord({"msg": message, **keys})


def test_hundreds_of_steps_take_twenty_lines():
    thinned = progress.ProgressFilter()
    steps = [record(event=LogEvent.PROGRESS, done=done, total=400) for done in range(1, 401)]
    assert [step.done for step in steps if thinned.filter(step)] == list(range(20, 401, 20))


def test_a_long_silence_is_broken(monkeypatch):
    thinned = progress.ProgressFilter()
    monkeypatch.setattr(progress, "LONGEST_SILENCE", -1)
    assert thinned.filter(record(event=LogEvent.PROGRESS, done=1, total=400))


def test_only_the_schedulers_chatter_is_dropped():
    assert not progress.ProgressFilter().filter(record("Execute 2 jobs..."))
    assert progress.ProgressFilter().filter(record("Error in rule train"))
