"""The jobs of studies, with the inputs and outputs by which they depend on each other."""

import hashlib
import json
from os.path import relpath
from pathlib import Path
from typing import Any

from ..graph.view import WHOLE_VIEW
from ..settings.transform import Transform
from ..storage.runs import member_name, search_name
from . import paths
from .code_digest import code_digest
from .configuration import Configuration
from .job import Job
from .job_settings import (
    Trainings,
    describe_problem,
    describe_space,
    describe_split,
    run_settings,
)
from .naming import study_name
from .problem import Problem
from .resolve import Study
from .schedule import Schedule
from .shipped import is_shipped

# The jobs among which the members of an ensemble are refitted.
REFIT_SHARDS = 3
# The stages whose order matters, since a time limit cuts those that come last.
ORDERED = ("portfolio", "train", "ensemble", "refit", "importance")
FIRST = 10**6


class Plan:
    """The jobs of studies that run in `folder`.

    `jobs` maps the first output of each job to it. A job comes after those that it depends on.
    `names` has the name under which each study is stored. Of the jobs that are ready, those with
    the highest of the `priorities` start first.
    """

    def __init__(self, studies: list[Study], folder: Path = Path()) -> None:
        self.folder = folder
        self.names = [study_name(self._file_of(study), folder) for study in studies]
        self.jobs: dict[str, Job] = {}
        self.priorities: dict[str, int] = {}
        for study, name in zip(studies, self.names, strict=True):
            self._add_study(study, name)

    def outputs(self, *stages: str) -> list[str]:
        """The first output of each job of these stages."""
        return [job.output for job in self.jobs.values() if job.stage in stages]

    def inputs(self, job: Job, *stages: str) -> list[str]:
        """Those of the job's inputs that jobs of these stages make."""
        planned = self.jobs.keys() & job.inputs.values()
        return sorted(path for path in planned if self.jobs[path].stage in stages)

    def _file_of(self, study: Study) -> Path:
        return study.path or Path(self._path(paths.IN_MEMORY_STUDY, study=study.name))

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
        problems = {c.problem.name: c.problem for c in study.configurations}
        # The report follows the exports, so that it describes the files that lie beside it.
        reported = []
        datasets = []
        start = 0.0
        for problem in problems.values():
            limit = study.time_limits.get(problem.name)
            schedule = Schedule(start, limit, problem.name in study.refitted)
            start += limit or 0
            planned = len(self.jobs)
            trainings = self._add_runs(problem, study, schedule)
            exports = self._add_exports(name, problem, trainings, study.device, schedule)
            if any(c.member for c, _ in trainings):
                self._keep_order(list(self.jobs.values())[planned:])
            importance = exports[0].inputs.get("importance")
            reported += [job.output for _, job in trainings] + [job.output for job in exports]
            reported += filter(None, [importance])
            datasets.append(describe_problem(problem, trainings) | {"importance": importance})
        file = self._file_of(study)
        settings = {
            "study": name,
            "description": study.description,
            "seeds": study.seeds,
            "file": None if is_shipped(file) else relpath(file, self.folder),
            "shortened": study.shortened,
            "datasets": datasets,
            "left_out": [pair._asdict() for pair in study.left_out],
        }
        manifest = self._add("manifest", {}, [self._path(paths.MANIFEST, study=name)], settings)
        inputs = {"manifest": manifest.output} | {path: path for path in reported}
        self._add("report", inputs, [self._path(path, study=name) for path in paths.REPORTS], {})

    def _keep_order(self, jobs: list[Job]) -> None:
        for job in jobs:
            if job.stage in ORDERED:
                self.priorities[job.output] = FIRST - len(self.priorities)

    def _add_runs(self, problem: Problem, study: Study, schedule: Schedule) -> Trainings:
        """The training of each of the problem's configurations, and last any ensemble."""
        listed = [c for c in study.configurations if c.problem.name == problem.name]
        portfolio = self._add_portfolio([c for c in listed if c.member], study, schedule)
        trainings = [
            (c, self._add_training(c, study, portfolio if c.member else None, schedule))
            for c in listed
            if not c.model.combines
        ]
        ensembles = [c for c in listed if c.model.combines]
        return trainings + [(c, self._add_ensemble(c, trainings, study)) for c in ensembles]

    def _add_portfolio(
        self, members: list[Configuration], study: Study, schedule: Schedule
    ) -> str | None:
        if not members:
            return None
        graph = self._add_graph(members[0].problem)
        inputs = {"graph": graph, "split": self._add_split(members[0].problem, graph)}
        seconds = schedule.training_seconds
        settings = {
            "members": [
                {"member": c.member.model_dump(), "settings": c.settings()}
                for c in members
                if c.member
            ],
            "device": study.device,
            "seconds_per_seed": seconds and seconds / study.seeds,
        }
        path = self._artifact(paths.PORTFOLIO, graph, "auto", _digest(settings, inputs))
        modules = sorted({module for c in members for module in c.modules()})
        return self._add("portfolio", inputs, [path], settings, *modules).output

    def _add_ensemble(self, c: Configuration, members: Trainings, study: Study) -> Job:
        inputs = {
            name: path
            for _, job in members
            for name, path in job.inputs.items()
            if self.jobs[path].stage not in ("search", "portfolio")
        }
        inputs |= {member_name(number): job.output for number, (_, job) in enumerate(members)}
        settings = run_settings(c, study) | {"members": len(members)}
        digest = _digest(settings, inputs)
        seeds = c.seeds or study.seeds
        path = self._artifact(paths.ENSEMBLE, inputs["graph"], "blend", digest, seeds=seeds)
        modules = sorted(
            {module for one, _ in members for module in one.modules()} | {*c.modules()}
        )
        return self._add("ensemble", inputs, [path], settings | {"seeds": seeds}, *modules)

    def _add_graph(self, problem: Problem) -> str:
        entry = problem.entry
        inputs = {}
        for number, host in enumerate(entry.hosts, 1):
            suffix = f"-{number}" if number > 1 else ""
            source = host.model_dump(include={"url", "mirror", "files"})
            receipt = self._path(paths.DOWNLOAD, dataset=problem.source + suffix)
            inputs[f"download{suffix}"] = self._add("download", {}, [receipt], source).output
        settings = {"reader": entry.reader, "options": problem.options.model_dump()}
        if problem.user_files:
            # By content, so that an edited file makes another graph whatever its time stamp says.
            settings["files"] = problem.user_files
        path = self._path(
            paths.GRAPH, graph=f"{problem.source}-{_digest(settings, entry.all_files)}"
        )
        module = f"datasets.readers.{entry.reader}"
        return self._add("ingest", inputs, [path], settings, module).output

    def _add_split(self, problem: Problem, graph: str) -> str:
        settings = {
            "split": describe_split(problem),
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

    def _add_training(
        self, c: Configuration, study: Study, portfolio: str | None, schedule: Schedule
    ) -> Job:
        graph = self._add_graph(c.problem)
        split = self._add_split(c.problem, graph)
        inputs = {"graph": graph, "split": split}
        settings = run_settings(c, study)
        if portfolio and c.member:
            inputs["portfolio"] = portfolio
            settings |= {"member": c.member.label} | schedule.for_training()
        space = describe_space(c.space) if c.space else {}
        digest = _digest(settings | space, inputs)
        transforms = c.transforms()
        seeds = c.seeds or study.seeds
        for draw, views in enumerate(c.problem.views[:seeds]):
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
        path = self._artifact(paths.RUN, graph, name, digest, seeds=seeds)
        return self._add("train", inputs, [path], settings | {"seeds": seeds}, *c.modules())

    def _add_exports(
        self, study: str, problem: Problem, trainings: Trainings, device: str, schedule: Schedule
    ) -> list[Job]:
        """The export, and a lookup if the task has one. Any run may win, so all are inputs."""
        trainings = [(c, job) for c, job in trainings if not c.model.trivial] or trainings
        graph = self._add_graph(problem)
        split = self._add_split(problem, graph)
        candidates = []
        inputs: dict[str, str] = {}
        for c, job in trainings:
            needed = dict(job.inputs)
            # An ensemble may take any of the others.
            for source, _ in trainings if c.model.combines else [(c, job)]:
                for transform, view in _further_transforms(source, schedule.refit, job):
                    path = self._add_transform(transform, view, graph, split)
                    needed[transform.input_name(view)] = path
            candidates.append({"run": job.output, "inputs": needed})
            inputs |= {path: path for path in (job.output, *needed.values())}
        settings = {"candidates": candidates, "device": device}

        inputs |= self._add_finishing(graph, trainings, inputs, settings, schedule)
        names = {"study": study, "dataset": problem.name}
        outputs = [self._path(path, **names) for path in (paths.EXPORT_RECEIPT, *paths.EXPORTS)]
        if not (lookup := problem.task.lookup()):
            return [self._add("export", inputs, outputs, settings)]

        shards, k = lookup
        if shards and not any(c.model.combines for c, _ in trainings):
            rounds = 1 + max(design.model.hops() for c, _ in trainings for design in c.candidates)
            inputs["embeddings"] = self._add_mapreduce(graph, inputs, settings, rounds, shards)
        export = self._add("export", inputs, outputs, settings)
        exported = {"export": export.output, "model": self._path(paths.MODEL, **names)}
        recommendations = self._path(paths.RECOMMENDATIONS, **names)
        modules = sorted({module for c, _ in trainings for module in c.modules()})
        of_lists = {"k": k, "device": device}
        return [export, self._add("lookup", exported, [recommendations], of_lists, *modules)]

    def _add_finishing(
        self,
        graph: str,
        trainings: Trainings,
        inputs: dict[str, str],
        settings: dict[str, Any],
        schedule: Schedule,
    ) -> dict[str, str]:
        """The jobs between the runs and the export, by their names among the export's inputs."""
        settings = settings | schedule.for_finishing()
        modules = sorted({module for c, _ in trainings for module in c.modules()})
        outputs = {}

        def add(stage: str, pattern: str, name: str, **position: int) -> str:
            path = self._artifact(pattern, graph, name, _digest(settings, position))
            return self._add(stage, dict(inputs), [path], settings | position, *modules).output

        if schedule.refit:
            shards = REFIT_SHARDS if any(c.model.combines for c, _ in trainings) else 1
            for shard in range(shards):
                name = f"shard-{shard}"
                outputs[f"refit/{shard}"] = add(
                    "refit", paths.REFIT, name, shard=shard, shards=shards
                )
        if any(c.member and not c.problem.task.lookup() for c, _ in trainings):
            outputs["importance"] = add("importance", paths.IMPORTANCE, "columns")
        return outputs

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


def _further_transforms(c: Configuration, refit: bool, job: Job) -> list[tuple[Transform, str]]:
    """What the export and a refit need beyond training, each with the view that it is for."""
    whole = c.problem.holds_out_edges
    views = {WHOLE_VIEW if whole else view for _, view in c.problem.views[: job.settings["seeds"]]}
    return [
        (transform, view)
        for transform in c.transforms()
        if not transform.carried and (transform.per_view or refit)
        for view in sorted(views)
    ]


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:10]
