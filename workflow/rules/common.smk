import os
import re
import sys
from pathlib import Path

from snakemake.logging import ColorizingTextHandler

from graphmill.errors import GraphmillError
from graphmill.graph.limits import memory_allowed
from graphmill.study.job import ALLOCATOR, QUIET
from graphmill.runner import resources as allowance
from graphmill.runner import server
from graphmill.runner.locks import clear_stale_locks
from graphmill.study.plan import Plan
from graphmill.runner.progress import Progress
from graphmill.study.selection import select_studies
from graphmill.study.shipped import LEDGER

try:
    STUDIES = select_studies(str(config["study"]) if "study" in config else None)
    PLAN = Plan(STUDIES)
except GraphmillError as error:
    sys.exit(f"Error: {error}")

os.environ.update(ALLOCATOR)
PYTHON = sys.executable

# A job travels on standard input, which has no limit on length.
RUN_JOB = "exec {PYTHON:q} -P -m graphmill.runner.client {threads} {log:q} <<< {params.job:q}"
FAILED_JOB = r"(?s)graphmill.runner.client .* returned non-zero exit status 1\."
# A job that fails says why. Snakemake would bury that under the job's whole JSON.
logger.addFilter(lambda record: not re.search(FAILED_JOB, record.getMessage()))
if not workflow.output_settings.verbose:
    for handler in logger.handlers:
        if isinstance(handler, ColorizingTextHandler):
            handler.addFilter(Progress())
    if STUDIES[1:]:
        os.environ.update({QUIET: "1"})
# Recorded with each job. Jobs run in the environment that started the workflow.
ENVIRONMENT = "../environment.yml"


onstart:
    if workflow.local_exec:
        server.start()


wildcard_constraints:
    dataset="[^/]+",
    graph="[^/]+",
    name="[^/]+",
    seeds=r"\d+",
    study="[^/]+",


def planned(output):
    """The function from wildcards to the job whose first output has the pattern `output`."""
    return lambda wildcards: PLAN.jobs[output.format(**wildcards)]


def inputs_of(output):
    return lambda wildcards: sorted(set(planned(output)(wildcards).inputs.values()))


def job_of(output):
    return lambda wildcards: planned(output)(wildcards).to_json()


def gpus_of(output):
    return lambda wildcards: allowance.gpus(planned(output)(wildcards))


def threads_of(output):
    return lambda wildcards, input: allowance.threads(planned(output)(wildcards))


def memory_of(output):
    """`input` makes Snakemake ask again once the inputs exist."""
    job = planned(output)
    return lambda wildcards, input, attempt: allowance.memory_mb(
        job(wildcards), attempt
    )


def minutes_of(output):
    job = planned(output)
    return lambda wildcards, input, attempt: allowance.minutes(job(wildcards), attempt)


def drop_default_rate_limit(settings):
    """With a limit, each job that ends leaves Snakemake one more timer ticking for good.

    A hundred of them take a quarter of a core. A limit that the user has set stays.
    """
    rate = settings and settings.max_jobs_per_timespan
    if rate and (rate.max_jobs, rate.timespan) == (100, 1):
        settings.max_jobs_per_timespan = None


def adjust_before_planning(targets):
    """Snakemake learns its settings only after it has read the rules, and has no hook in between."""
    prepare_dag = workflow._prepare_dag

    def prepare_adjusted(*arguments, **options):
        settings = workflow.dag_settings
        settings.targets = [targets.get(name, name) for name in settings.targets]
        # Snakemake itself would miss a changed study once .snakemake/ has been deleted.
        settings.forcerun = {*settings.forcerun, *PLAN.stale_manifests()}
        drop_default_rate_limit(workflow.scheduling_settings)
        if workflow.is_main_process:
            clear_stale_locks(Path(".snakemake"))
        if workflow.local_exec and "mem_mb" not in workflow.global_resources:
            workflow.register_resource("mem_mb", memory_allowed() // 10**6)
        return prepare_dag(*arguments, **options)

    workflow._prepare_dag = prepare_adjusted
