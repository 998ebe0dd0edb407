"""The jobs of studies, and the paths at which they meet.

    data/raw/<data set>/download.h5                          beside the files that it lists
    data/artifacts/<data set>-<digest>/graph.h5
    data/artifacts/<data set>-<digest>/<stage>/<name>-<digest>.h5
    data/artifacts/<data set>-<digest>/train/<model>-<sampler>-<digest>/seeds-<n>.h5
    data/studies/<study>.json                                all that the report needs
    reports/<study>/

A digest covers the resolved settings and the input paths, and no name that a study chose. So
studies share whatever they have in common.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from graphmill.job import WHOLE_VIEW, Job, prepared_name
from graphmill.study.resolve import Configuration, Problem, Study
from graphmill.study.settings import Need
from graphmill.study.shipped import manifest_path, report_paths
from graphmill.study.source import code_digest

MANIFEST_VERSION = 1
EXPORTS = ("predictions.parquet", "predictions.csv", "embeddings.parquet", "model.h5")


class Plan:
    """`jobs` maps the first output of each job to it."""

    def __init__(self, studies: list[Study]) -> None:
        self.jobs: dict[str, Job] = {}
        for study in studies:
            self._add_study(study)

    def outputs(self, *stages: str) -> list[str]:
        jobs = [job for job in self.jobs.values() if job.stage in stages]
        return [path for job in jobs for path in job.outputs]

    def stale_manifests(self) -> list[str]:
        """Those on disk that describe another version of their study."""
        jobs = [j for j in self.jobs.values() if j.stage == "manifest" and Path(j.output).exists()]
        return [j.output for j in jobs if json.loads(Path(j.output).read_bytes()) != j.settings]

    def _add(
        self,
        stage: str,
        inputs: dict[str, str],
        outputs: list[str],
        settings: dict[str, Any],
        *modules: str,
    ) -> Job:
        """Add a job, which loads `modules` by name besides what its stage imports."""
        job = Job(stage, inputs, outputs, settings, code_digest(stage, *modules))
        return self.jobs.setdefault(job.output, job)

    def _add_study(self, study: Study) -> None:
        runs = [(c, self._add_training(c, study)) for c in study.configurations]
        problems = {c.problem.name: c.problem for c in study.configurations}
        datasets = {}
        for name, problem in problems.items():
            own = [(c, job) for c, job in runs if c.problem.name == name]
            self._add_export(f"reports/{study.name}/{name}", [job for _, job in own], study.device)
            datasets[name] = {
                **problem.entry.model_dump(include={"description", "credit", "generated"}),
                "task": problem.task,
                "metric": problem.metric,
                "inductive": problem.inductive,
                "configurations": [_manifest_row(c, job) for c, job in own],
            }
        manifest = {
            "version": MANIFEST_VERSION,
            "study": study.name,
            "description": study.description,
            "seeds": study.seeds,
            "datasets": [{"name": name, **facts} for name, facts in datasets.items()],
            "exports": list(EXPORTS),
            "left_out": [pair._asdict() for pair in study.left_out],
        }
        stored = self._add("manifest", {}, [manifest_path(study.name)], manifest)
        inputs = {"manifest": stored.output} | {job.output: job.output for _, job in runs}
        self._add("report", inputs, report_paths(study.name), {"exporting": True})

    def _add_graph(self, problem: Problem) -> str:
        entry, inputs = problem.entry, {}
        if entry.files:
            source = entry.model_dump(include={"url", "mirror", "files"})
            receipt = f"data/raw/{problem.source}/download.h5"
            inputs["download"] = self._add("download", {}, [receipt], source).output
        settings = {"reader": entry.reader, "options": problem.options.model_dump()}
        # By content, so that an edited file makes another graph whatever its time stamp says.
        settings |= {"files": problem.own_files} if problem.own_files else {}
        path = f"data/artifacts/{problem.source}-{_digest(settings, entry.files)}/graph.h5"
        return self._add(
            "ingest", inputs, [path], settings, f"datasets.readers.{entry.reader}"
        ).output

    def _add_split(self, problem: Problem, graph: str) -> str:
        split = problem.split
        settings = {
            "split": split if isinstance(split, str) else split.model_dump(),
            "views": _views(problem),
        }
        path = _beside(graph, "split", split if isinstance(split, str) else "random", settings)
        return self._add("split", {"graph": graph}, [f"{path}.h5"], settings).output

    def _add_need(self, need: Need, view: str, graph: str, split: str) -> str:
        inputs = {"graph": graph} if view == WHOLE_VIEW else {"graph": graph, "split": split}
        settings = {"view": view, "method": need.method, "options": need.options}
        path = _beside(graph, need.stage, f"{need.method}-{view}", settings, inputs)
        module = f"preprocess.{need.method}"
        return self._add(need.stage, inputs, [f"{path}.h5"], settings, module).output

    def _add_training(self, c: Configuration, study: Study) -> Job:
        graph = self._add_graph(c.problem)
        split = self._add_split(c.problem, graph)
        inputs = {"graph": graph, "split": split}
        settings = {
            "task": {"name": c.problem.task, "metric": c.problem.metric},
            "model": {"name": c.model_name, "settings": c.model.model_dump()},
            "sampler": {"name": c.sampler_name, "settings": c.sampler.model_dump()},
            "training": c.training.model_dump(),
            "device": study.device,
        }
        folder = _beside(graph, "train", f"{c.model_name}-{c.sampler_name}", settings, inputs)
        for name, need in (c.model.needs() | c.sampler.needs(c.model)).items():
            for views in _views(c.problem)[: study.seeds]:
                for view in need.views(*views):
                    inputs[prepared_name(name, view)] = self._add_need(need, view, graph, split)
        modules = (
            f"tasks.{c.problem.task}",
            f"models.{c.model_name}",
            f"samplers.{c.sampler_name}",
        )
        path = f"{folder}/seeds-{study.seeds}.h5"
        return self._add("train", inputs, [path], settings | {"seeds": study.seeds}, *modules)

    def _add_export(self, folder: str, runs: list[Job], device: str) -> None:
        # Any run may win, so the job needs what each of them needs.
        paths = [path for job in runs for path in (job.output, *job.inputs.values())]
        candidates = [{"run": job.output, "inputs": job.inputs} for job in runs]
        outputs = [f"{folder}/{name}" for name in EXPORTS]
        settings = {"candidates": candidates, "device": device}
        self._add("export", {path: path for path in paths}, outputs, settings)


def _views(problem: Problem) -> list[list[str]]:
    """The names of each split's training view and evaluation view."""
    return [
        [f"train-{number}" if problem.inductive else WHOLE_VIEW, WHOLE_VIEW]
        for number in range(problem.splits)
    ]


def _manifest_row(c: Configuration, job: Job) -> dict[str, Any]:
    return {
        "model": c.model_name,
        "sampler": c.sampler_name,
        "variant": c.variant,
        "baseline": not c.model.hops() and not c.model.needs(),
        "run": job.output,
    }


def _beside(graph: str, stage: str, name: str, *identity: object) -> str:
    return f"{graph.removesuffix('/graph.h5')}/{stage}/{name}-{_digest(*identity)}"


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:10]
