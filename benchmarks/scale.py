"""`make bench-scale`: each job's time and peak memory in the study `scale`, from the jobs' logs."""

import json
import re
from pathlib import Path

import pyarrow as pa

from graphmill.io.writing import write_csv
from graphmill.storage.graphs import read_graph
from graphmill.study.default_run import select_studies
from graphmill.study.job import Job
from graphmill.study.plan import Plan

COST = re.compile(r"finished in (?P<seconds>[\d.]+) s, with a peak of (?P<peak_mb>\d+) MB")


def costs() -> dict[str, dict[str, float]]:
    """By the job's first output. A log begins with the time and the job."""
    found = {}
    for text in (log.read_text("utf-8") for log in Path("data/logs").rglob("*.log")):
        if cost := COST.search(text):
            job = Job(**json.loads(text[text.index("{") : text.index("\n")]))
            found[job.output] = {name: float(value) for name, value in cost.groupdict().items()}
    return found


def described(job: Job) -> dict[str, object]:
    graphs = [path for path in (job.output, *job.inputs.values()) if path.endswith("graph.h5")]
    graph = read_graph(graphs[0]) if graphs else None
    settings = job.settings.to_dict()
    methods = [settings[part]["name"] for part in ("model", "sampler") if part in settings]
    return {
        "stage": job.stage,
        "method": " ".join(methods) or settings.get("method"),
        "nodes": graph and len(graph.nodes),
        "entries": graph and len(graph.edges.indices),
    }


def main() -> None:
    measured = costs()
    jobs = Plan(select_studies("scale")).jobs.values()
    rows = [described(job) | measured[job.output] for job in jobs if job.stage != "manifest"]
    write_csv("reports/scale/stages.csv", pa.Table.from_pylist(rows))


if __name__ == "__main__":
    main()
