"""The unit of work that the planner hands to a stage."""

import json
from dataclasses import dataclass, field
from typing import Any

# A variable set by a run of several studies, whose jobs would fill pages.
QUIET = "GRAPHMILL_QUIET_JOBS"
# glibc would give a step's tensors back to the system, which then zeroes the same pages for the
# next step. It reads these only as a process starts.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


@dataclass(frozen=True)
class Job:
    """One call of `graphmill.<stage>.run`.

    `inputs` maps names to paths. `code` is a digest of the source that the job runs, so a job
    differs from an earlier one exactly when it has to be run again. `modules` are those that it
    loads by name, besides what its stage imports.
    """

    stage: str
    inputs: dict[str, str]
    outputs: list[str]
    settings: dict[str, Any]
    code: str = ""
    modules: list[str] = field(default_factory=list)

    @property
    def output(self) -> str:
        """The first output, which identifies the job."""
        return self.outputs[0]

    def to_json(self) -> str:
        # Snakemake misses some changes in structured params, but none in one sorted string.
        return json.dumps(vars(self), sort_keys=True)
