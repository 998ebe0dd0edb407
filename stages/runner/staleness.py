"""Detection of outputs that were made with other settings or code, from the files alone.

Snakemake keeps its own records in .snakemake/, which users delete.
"""

import json
from pathlib import Path

from ..storage.artifact import read_provenance
from ..study.job import Job


def is_stale(job: Job) -> bool:
    """Return whether the first output exists but another job made it, or a later one is missing."""
    output = Path(job.output)
    if not output.exists():
        return False
    if not all(Path(path).exists() for path in job.outputs):
        return True
    if job.stage == "manifest":
        return _read_json(output) != job.settings.to_dict()
    if job.stage == "export":
        return _read_json(output) != json.loads(job.to_json())
    # A report and a lookup store no provenance, and rerun with their inputs. The reader of a
    # damaged artifact raises an error that says how to make it again.
    if output.suffix != ".h5" or not (provenance := read_provenance(output)):
        return False
    # Any other artifact has its settings' digest in its path.
    if job.stage == "download" and provenance.get("settings") != job.settings.to_dict():
        return True
    return provenance.get("code") != job.code


def _read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        return None
