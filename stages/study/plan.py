"""The jobs of studies, with the inputs and outputs by which they depend on each other."""

import hashlib
import json
from os.path import relpath
from pathlib import Path
from typing import Any

from graphmill.graph.view import WHOLE_VIEW
from graphmill.settings.transform import Transform
from graphmill.storage.runs import search_name
from graphmill.study import paths
from graphmill.study.code_digest import code_digest
from graphmill.study.configuration import Configuration, Space
from graphmill.study.job import Job
from graphmill.study.naming import study_name
from graphmill.study.problem import Problem
from graphmill.study.resolve import Study
from graphmill.study.shipped import is_shipped

# Configurations, each with the job that trains it.
Trainings = list[tuple[Configuration, Job]]


class Plan:
    """The jobs of studies that run in `folder`.

    `jobs` maps the first output of each job to it. A job comes after those that it depends on.
    `names` has the name under which each study is stored.
    """

    def __init__(self, studies: list[Study], folder: Path = Path()) -> None:
        self.folder = folder
        self.names = [study_name(study.path, folder) for study in studies]
        self.jobs: dict[str, Job] = {}
        for study, name in zip(studies, self.names, strict=True):
            self._add_study(study, name)

    def outputs(self, *stages: str) -> list[str]:
        """The first output of each job of these stages."""
        return [job.output for job in self.jobs.values() if job.stage in stages]

    def inputs(self, job: Job, *stages: str) -> list[str]:
        """Those of the job's inputs that jobs of these stages make."""
        planned = self.jobs.keys() & job.inputs.values()
        return sorted(path for path in planned if self.jobs[path].stage in stages)

    def _path(self, pattern: str, **wildcards: object) -> str:
        return str(self.folder / pattern.format(**wildcards))

    def _artifact(self, pattern: str, graph: str, name: str, digest: str, **wildcards: int) -> str:
        """The path of an artifact that derives from the graph at the path `graph`."""
        graph_name = Path(graph).parent.name
        return self._path(pattern, graph=graph_name, name=f"{name}-{digest}", **wildcards)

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

    def _add_study(self, study: Study, name: str) -> None:
        trainings = [(c, self._add_training(c, study)) for c in study.configurations]
        problems = {c.problem.name: c.problem for c in study.configurations}
        # The report follows the exports, so that it describes the files that lie beside it.
        reported = [job.output for _, job in trainings]
        datasets = []
        for problem in problems.values():
            of_problem = [(c, job) for c, job in trainings if c.problem.name == problem.name]
            exports = self._add_exports(name, problem, of_problem, study.device)
            reported += [job.output for job in exports]
            datasets.append(_describe_problem(problem, of_problem))
        settings = {
            "study": name,
            "description": study.description,
            "seeds": study.seeds,
            "file": None if is_shipped(study.path) else relpath(study.path, self.folder),
            "shortened": study.shortened,
            "datasets": datasets,
            "left_out": [pair._asdict() for pair in study.left_out],
        }
        manifest = self._add("manifest", {}, [self._path(paths.MANIFEST, study=name)], settings)
        inputs = {"manifest": manifest.output} | {path: path for path in reported}
        self._add("report", inputs, [self._path(path, study=name) for path in paths.REPORTS], {})

    def _add_graph(self, problem: Problem) -> str:
        entry = problem.entry
        inputs = {}
        if entry.files:
            source = entry.model_dump(include={"url", "mirror", "files"})
            receipt = self._path(paths.DOWNLOAD, dataset=problem.source)
            inputs["download"] = self._add("download", {}, [receipt], source).output
        settings = {"reader": entry.reader, "options": problem.options.model_dump()}
        if problem.user_files:
            # By content, so that an edited file makes another graph whatever its time stamp says.
            settings["files"] = problem.user_files
        path = self._path(paths.GRAPH, graph=f"{problem.source}-{_digest(settings, entry.files)}")
        module = f"datasets.readers.{entry.reader}"
        return self._add("ingest", inputs, [path], settings, module).output

    def _add_split(self, problem: Problem, graph: str) -> str:
        settings = {
            "split": _describe_split(problem),
            "views": problem.views,
            "of": problem.protocol.split_kind,
            "options": problem.protocol.options,
        }
        name = problem.split if isinstance(problem.split, str) else problem.protocol.split_kind
        path = self._artifact(paths.SPLIT, graph, name, _digest(settings))
        module = f"tasks.splits.{problem.protocol.split_kind}"
        return self._add("split", {"graph": graph}, [path], settings, module).output

    def _add_transform(self, transform: Transform, view: str, graph: str, split: str) -> str:
        inputs = {"graph": graph} if view == WHOLE_VIEW else {"graph": graph, "split": split}
        settings = {"view": view, "method": transform.method, "options": transform.options}
        pattern = paths.TRANSFORMED[transform.stage]
        name = f"{transform.method}-{view}"
        path = self._artifact(pattern, graph, name, _digest(settings, inputs))
        module = f"transforms.{transform.method}"
        return self._add(transform.stage, inputs, [path], settings, module).output

    def _add_training(self, c: Configuration, study: Study) -> Job:
        graph = self._add_graph(c.problem)
        split = self._add_split(c.problem, graph)
        inputs = {"graph": graph, "split": split}
        # The shards matter only after training.
        task = c.problem.task.model_dump(exclude={"shards"})
        settings = {
            "task": {"name": c.problem.task_name, "metric": c.problem.metric, "settings": task},
            **c.settings(),
            "initial": c.initial,
            "device": study.device,
        }
        space = _describe_space(c.space) if c.space else {}
        digest = _digest(settings | space, inputs)
        transforms = c.transforms()
        for draw, views in enumerate(c.problem.views[: study.seeds]):
            of_split = {"graph": graph, "split": split} | {
                transform.input_name(view): self._add_transform(transform, view, graph, split)
                for transform in transforms
                for view in transform.views(*views)
            }
            inputs |= of_split
            # A search for each split, because one's validation nodes are another's test nodes.
            if space:
                path = self._artifact(paths.SEARCH, graph, f"split-{draw}", digest)
                search = settings | space | {"split": draw}
                job = self._add("search", of_split, [path], search, *c.modules())
                inputs[search_name(draw)] = job.output
        name = "search" if space else f"{c.model_name}-{c.sampler_name}"
        path = self._artifact(paths.RUN, graph, name, digest, seeds=study.seeds)
        return self._add("train", inputs, [path], settings | {"seeds": study.seeds}, *c.modules())

    def _add_exports(
        self, study: str, problem: Problem, trainings: Trainings, device: str
    ) -> list[Job]:
        """The export, and a lookup if the task has one. Any run may win, so all are inputs."""
        trainings = [(c, job) for c, job in trainings if not c.model.trivial] or trainings
        graph = self._add_graph(problem)
        split = self._add_split(problem, graph)
        candidates = []
        inputs: dict[str, str] = {}
        for c, job in trainings:
            needed = dict(job.inputs)
            for transform in c.transforms():
                if transform.per_view and problem.holds_out_edges:
                    path = self._add_transform(transform, WHOLE_VIEW, graph, split)
                    needed[transform.input_name(WHOLE_VIEW)] = path
            candidates.append({"run": job.output, "inputs": needed})
            inputs |= {path: path for path in (job.output, *needed.values())}
        settings = {"candidates": candidates, "device": device}

        names = {"study": study, "dataset": problem.name}
        outputs = [self._path(path, **names) for path in (paths.EXPORT_RECEIPT, *paths.EXPORTS)]
        if not (lookup := problem.task.lookup()):
            return [self._add("export", inputs, outputs, settings)]

        shards, k = lookup
        rounds = 1 + max(design.model.hops() for c, _ in trainings for design in c.candidates)
        inputs["embeddings"] = self._add_mapreduce(graph, inputs, settings, rounds, shards)
        export = self._add("export", inputs, outputs, settings)
        exported = {"export": export.output, "model": self._path(paths.MODEL, **names)}
        recommendations = self._path(paths.RECOMMENDATIONS, **names)
        return [export, self._add("lookup", exported, [recommendations], {"k": k})]

    def _add_mapreduce(
        self, graph: str, inputs: dict[str, str], settings: dict[str, Any], rounds: int, shards: int
    ) -> str:
        """A job per round and shard, which reads the whole round before it; then the reduce."""

        def add(name: str, earlier: list[str], **position: int) -> str:
            path = self._artifact(paths.STATES, graph, name, _digest(settings, shards))
            read = inputs | {f"shard-{n}": shard for n, shard in enumerate(earlier)}
            step = settings | {"shards": shards} | position
            return self._add("mapreduce", read, [path], step).output

        done: list[str] = []
        for r in range(rounds):
            done = [add(f"round-{r}-shard-{s}", done, round=r, shard=s) for s in range(shards)]
        return add("reduce", done)


def _describe_problem(problem: Problem, trainings: Trainings) -> dict[str, Any]:
    """The problem's entry in the manifest."""
    exports = (paths.RECOMMENDATIONS, *paths.EXPORTS) if problem.task.lookup() else paths.EXPORTS
    files = problem.entry.files | problem.user_files
    return {
        "name": problem.name,
        **problem.entry.model_dump(include={"description", "credit", "generated"}),
        "task": problem.task_name,
        "task_settings": problem.task.model_dump(),
        "exports": [Path(pattern).name for pattern in exports],
        "metric": problem.metric,
        "inductive": problem.inductive,
        "source": {
            "reader": problem.entry.reader,
            "options": problem.options.model_dump(mode="json"),
            "split": _describe_split(problem),
            "files": [[Path(path).name, sha256] for path, sha256 in files.items()],
        },
        "configurations": [c.description() | {"run": job.output} for c, job in trainings],
    }


def _describe_split(problem: Problem) -> str | dict[str, Any]:
    return problem.split if isinstance(problem.split, str) else problem.split.model_dump()


def _describe_space(space: Space) -> dict[str, Any]:
    candidates = [{"settings": c.settings(), "shown": c.description()} for c in space.candidates]
    return {"goal": space.goal.model_dump(), "candidates": candidates, "points": space.points}


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:10]
