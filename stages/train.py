"""Stage: train one configuration over its seeds.

A seed that has finished on the same device and threads is not trained again. It is taken from a
run of the same configuration with another number of seeds, or from what an interrupted job left.
A seed that was interrupted goes on from its checkpoint.
"""

import logging
from contextlib import suppress
from pathlib import Path

import torch
from numba import get_num_threads

from graphmill.errors import GraphmillError
from graphmill.estimators.base import Context
from graphmill.estimators.trial import open_trial
from graphmill.runner.provenance import provenance_of
from graphmill.runner.workers import run_in_workers
from graphmill.storage.artifact import Metadata
from graphmill.storage.description import Description
from graphmill.storage.graphs import read_graph
from graphmill.storage.runs import Run, SeedMetadata, SeedRun, read_run, write_run
from graphmill.storage.splits import read_split
from graphmill.study.job import Job
from graphmill.training.checkpoint import Checkpoint
from graphmill.training.description import describe
from graphmill.training.devices import choose_device
from graphmill.training.distributed import ProcessGroup, is_worker, joined

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    workers = job.settings["training"]["workers"]
    wanted = job.settings["device"]
    if workers > 1 and not is_worker():
        run_in_workers(job, workers, wanted != "cpu" and torch.cuda.is_available())
        return
    device = choose_device(wanted)
    with joined(workers, device) as process_group:
        _train(job, device, process_group)


def _train(job: Job, device: torch.device, process_group: ProcessGroup) -> None:
    output = Path(job.output)
    seeds = job.settings["seeds"]
    provenance = provenance_of(job)
    hardware = (device.type, get_num_threads())
    done = _finished_seeds(output.parent, provenance, hardware)
    missing = process_group.broadcast([seed for seed in range(seeds) if seed not in done])
    description = _describe(job) if process_group.is_main else None
    resumable = process_group.broadcast(list(hardware))
    if len(missing) < seeds and process_group.is_main:
        log.info("reusing %d finished seeds", seeds - len(missing))
    for seed in missing:
        # A finished seed takes its checkpoint's place.
        part = output.with_suffix(f".part-{seed}.h5")
        checkpoint = Checkpoint(part, provenance | {"hardware": resumable}, device)
        context = Context(seed, device, checkpoint, process_group)
        trial = open_trial(job.inputs, job.settings, context)
        if seed == missing[0]:
            trial.warm_up()
        if not process_group.is_main:
            trial.fit()
            continue
        done[seed] = trial.run()
        write_run(part, Run([done[seed]], description, provenance))
        _announce(done[seed].metadata, seeds)
    if process_group.is_main:
        write_run(output, Run([done[seed] for seed in range(seeds)], description, provenance))
        for part in output.parent.glob(f"{output.stem}.part-*.h5"):
            part.unlink()


def _finished_seeds(
    folder: Path, provenance: Metadata, hardware: tuple[str, int]
) -> dict[int, SeedRun]:
    done: dict[int, SeedRun] = {}
    for path in sorted(folder.glob("*.h5")):
        # Checkpoints have the same names and are skipped, as is a file that another job removes.
        with suppress(GraphmillError):
            other = read_run(path)
            if _same_work(other.provenance, provenance):
                done |= {seed.metadata.seed: seed for seed in other.seeds}
    return {n: s for n, s in done.items() if (s.metadata.device, s.metadata.threads) == hardware}


def _same_work(a: Metadata, b: Metadata) -> bool:
    # Runs in one folder have the same settings. One of more seeds may have more views as inputs.
    shared = a["inputs"].keys() & b["inputs"].keys()
    return a["code"] == b["code"] and all(a["inputs"][n] == b["inputs"][n] for n in shared)


def _describe(job: Job) -> Description:
    return describe(read_graph(job.inputs["graph"]), read_split(job.inputs["split"], 0))


def _announce(metadata: SeedMetadata, seeds: int) -> None:
    which = f"seed {metadata.seed} ({metadata.seed + 1} of {seeds})"
    if metadata.status == "ok":
        summary = "{validation:.4f} after {epochs} epochs, {train_seconds:.1f} s".format(
            **dict(metadata)
        )
        log.info("%s: validation %s", which, summary)
    else:
        log.warning("%s diverged in epoch %d; try a lower learning_rate", which, metadata.epochs)
