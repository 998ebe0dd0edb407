import logging

from snakemake_interface_logger_plugins.common import LogEvent

from graphmill.runner import snakemake_internals


def record(message="", **keys):
    return logging.makeLogRecord({"msg": message, **keys})


def test_hundreds_of_steps_take_twenty_lines():
    throttle = snakemake_internals.ProgressFilter()
    steps = [record(event=LogEvent.PROGRESS, done=done, total=400) for done in range(1, 401)]
    assert [step.done for step in steps if throttle.filter(step)] == list(range(20, 401, 20))


def test_a_long_silence_is_broken(monkeypatch):
    throttle = snakemake_internals.ProgressFilter()
    monkeypatch.setattr(snakemake_internals, "MAX_SILENT_SECONDS", -1)
    assert throttle.filter(record(event=LogEvent.PROGRESS, done=1, total=400))


def test_only_the_schedulers_chatter_is_dropped():
    assert not snakemake_internals.ProgressFilter().filter(record("Execute 2 jobs..."))
    assert snakemake_internals.ProgressFilter().filter(record("Error in rule train"))
