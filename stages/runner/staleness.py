"""Whether the files at a job's paths were made by that job, judged by the files alone.

Snakemake keeps its own records in .snakemake/, which users delete.
"""

import json
from pathlib import Path

from ..storage.artifact import read_provenance
from ..study.job import Job


def is_stale(job: Job) -> bool:
    """True if its first output exists, but another job made it or a further output is missing."""
    output = Path(job.output)
    if not output.exists():
        return False
    if not all(Path(path).exists() for path in job.outputs):
        return True
    if job.stage == "manifest":
        return _read_json(output) != json.loads(job.to_json())["settings"]
    if job.stage == "export":
        return _read_json(output) != json.loads(job.to_json())
    # A report and a lookup store no provenance, and rerun with their inputs. Whoever reads a
    # damaged artifact says how to make it again.
    if output.suffix != ".h5" or not (provenance := read_provenance(output)):
        return False
    # Any other artifact has its settings' digest in its path.
    if job.stage == "download" and provenance.get("settings") != job.settings:
        return True
    return provenance.get("code") != job.code


def _read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        return None
