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
from os.path import relpath
from pathlib import Path
from typing import Any

from graphmill.graph.view import WHOLE_VIEW
from graphmill.settings.transform import Transform
from graphmill.storage.runs import search_name
from graphmill.study.configuration import Configuration, Space
from graphmill.study.job import Job
from graphmill.study.problem import Problem
from graphmill.study.resolve import Study
from graphmill.study.shipped import manifest_path, report_paths, shipped_studies
from graphmill.study.source import code_digest

MANIFEST_VERSION = 1
EXPORTS = ("predictions.parquet", "predictions.csv", "embeddings.parquet", "model.h5")
RECOMMENDATIONS = "recommendations.parquet"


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
        job = Job(stage, inputs, outputs, settings, code_digest(stage, *modules), list(modules))
        return self.jobs.setdefault(job.output, job)

    def _add_study(self, study: Study) -> None:
        runs = [(c, self._add_training(c, study)) for c in study.configurations]
        problems = {c.problem.name: c.problem for c in study.configurations}
        datasets = {}
        for name, problem in problems.items():
            own = [(c, job) for c, job in runs if c.problem.name == name]
            candidates = [(c, job) for c, job in own if not c.model.trivial] or own
            exports = self._add_export(f"reports/{study.name}/{name}", candidates, study.device)
            datasets[name] = {
                **problem.entry.model_dump(include={"description", "credit", "generated"}),
                "task": problem.task_name,
                "task_settings": problem.task.model_dump(),
                "exports": exports,
                "metric": problem.metric,
                "inductive": problem.inductive,
                "source": _source(problem),
                "configurations": [c.description() | {"run": job.output} for c, job in own],
            }
        manifest = {
            "version": MANIFEST_VERSION,
            "study": study.name,
            "description": study.description,
            "seeds": study.seeds,
            "file": None if study.path in shipped_studies().values() else relpath(study.path),
            "shortened": study.shortened,
            "datasets": [{"name": name, **metadata} for name, metadata in datasets.items()],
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
            "views": problem.views,
            "of": problem.protocol.of,
            "options": problem.protocol.options,
        }
        name = split if isinstance(split, str) else problem.protocol.of
        path, module = (
            _beside(graph, "split", name, settings),
            f"tasks.splits.{problem.protocol.of}",
        )
        return self._add("split", {"graph": graph}, [f"{path}.h5"], settings, module).output

    def _add_transform(self, transform: Transform, view: str, graph: str, split: str) -> str:
        inputs = {"graph": graph} if view == WHOLE_VIEW else {"graph": graph, "split": split}
        settings = {"view": view, "method": transform.method, "options": transform.options}
        path = _beside(graph, transform.stage, f"{transform.method}-{view}", settings, inputs)
        module = f"transforms.{transform.method}"
        return self._add(transform.stage, inputs, [f"{path}.h5"], settings, module).output

    def _add_training(self, c: Configuration, study: Study) -> Job:
        graph = self._add_graph(c.problem)
        split = self._add_split(c.problem, graph)
        inputs = {"graph": graph, "split": split}
        task = c.problem.task.model_dump(exclude={"shards"})  # which matters only afterwards
        settings = {
            "task": {"name": c.problem.task_name, "metric": c.problem.metric, "settings": task},
            **c.settings(),
            "initial": c.initial,
            "device": study.device,
        }
        space = _described(c.space) if c.space else {}
        identity, transforms = _digest(settings | space, inputs), c.transforms()
        for number, views in enumerate(c.problem.views[: study.seeds]):
            own = {"graph": graph, "split": split} | {
                transform.input_name(view): self._add_transform(transform, view, graph, split)
                for transform in transforms
                for view in transform.views(*views)
            }
            inputs |= own
            # A search for each split, because one's validation nodes are another's test nodes.
            if space:
                path = _beside(graph, "search", f"split-{number}", identity)
                search = settings | space | {"split": number}
                job = self._add("search", own, [f"{path}.h5"], search, *c.modules())
                inputs[search_name(number)] = job.output
        name = "search" if space else f"{c.model_name}-{c.sampler_name}"
        path = f"{_beside(graph, 'train', name, identity)}/seeds-{study.seeds}.h5"
        return self._add("train", inputs, [path], settings | {"seeds": study.seeds}, *c.modules())

    def _add_export(
        self, folder: str, runs: list[tuple[Configuration, Job]], device: str
    ) -> list[str]:
        """Returns the names of the files. Any run may win, so the jobs need what each one needs."""
        candidates, inputs = [], dict[str, str]()
        for c, job in runs:
            own, sources = dict(job.inputs), (job.inputs["graph"], job.inputs["split"])
            for transform in c.transforms():
                if transform.evaluation and c.problem.holds_out_edges:
                    own[transform.input_name(WHOLE_VIEW)] = self._add_transform(
                        transform, WHOLE_VIEW, *sources
                    )
            candidates.append({"run": job.output, "inputs": own})
            inputs |= {path: path for path in (job.output, *own.values())}
        settings = {"candidates": candidates, "device": device}
        if lookup := runs[0][0].problem.task.lookup():
            rounds = 1 + max(own.model.hops() for c, _ in runs for own in c.candidates)
            inputs["embeddings"] = self._add_mapreduce(
                sources[0], inputs, settings, rounds, lookup[0]
            )
        self._add("export", inputs, [f"{folder}/{name}" for name in EXPORTS], settings)
        if not lookup:
            return list(EXPORTS)
        model, listed = {"model": f"{folder}/model.h5"}, f"{folder}/{RECOMMENDATIONS}"
        self._add("lookup", model, [listed], {"k": lookup[1]})
        return [RECOMMENDATIONS, *EXPORTS]

    def _add_mapreduce(
        self, graph: str, inputs: dict[str, str], settings: dict[str, Any], rounds: int, shards: int
    ) -> str:
        """A job per round and shard, which reads the whole round before it; then the reduce."""

        def add(name: str, earlier: list[str], **own: int) -> str:
            path = _beside(graph, "mapreduce", name, settings, shards)
            read = inputs | {f"shard-{n}": shard for n, shard in enumerate(earlier)}
            step = settings | {"shards": shards} | own
            return self._add("mapreduce", read, [f"{path}.h5"], step).output

        done: list[str] = []
        for r in range(rounds):
            done = [add(f"round-{r}-shard-{s}", done, round=r, shard=s) for s in range(shards)]
        return add("reduce", done)


def _source(problem: Problem) -> dict[str, Any]:
    """Where the graph comes from and how it is split. `files` has their names and sha256."""
    split, files = problem.split, problem.entry.files | problem.own_files
    return {
        "reader": problem.entry.reader,
        "options": problem.options.model_dump(mode="json"),
        "split": split if isinstance(split, str) else split.model_dump(),
        "files": [[Path(path).name, sha256] for path, sha256 in files.items()],
    }


def _described(space: Space) -> dict[str, Any]:
    candidates = [{"settings": c.settings(), "shown": c.description()} for c in space.candidates]
    return {"goal": space.goal.model_dump(), "candidates": candidates, "points": space.points}


def _beside(graph: str, stage: str, name: str, *identity: object) -> str:
    return f"{graph.removesuffix('/graph.h5')}/{stage}/{name}-{_digest(*identity)}"


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:10]
