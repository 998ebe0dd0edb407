"""Protection of the user's own files under data/ and reports/ from being replaced.

Files are recognised by their content, because data/ and .snakemake/ may have been deleted.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import GraphmillError
from ..storage.artifact import read_provenance
from ..study import paths
from ..study.job import Job

HEAD_BYTES = 16_384
# By suffix, a pattern that occurs near the start of each such file that any release has written.
SIGNATURES = {
    ".html": re.compile(" · Graphmill</title>"),
    ".csv": re.compile(r"\Adataset,task,model,sampler,variant,seed,"),
    ".md": re.compile(r"\| Configuration \| Validation \|"),
    ".tex": re.compile(r"Configuration & Validation &"),
    # A manifest, or the receipt of an export.
    ".json": re.compile(r'\A\{\s*"(study": ".*",\s*"description"|code": "\w*", "inputs")'),
}


def refuse_to_replace_user_files(jobs: Iterable[Job]) -> None:
    """Raise an error if one of the jobs would replace a file that Graphmill did not write.

    Call this before any job starts, because Snakemake deletes a job's outputs beforehand.
    """
    if user_files := [str(path) for job in jobs for path in _user_files(job)]:
        raise GraphmillError(
            f"The run would replace files that Graphmill did not write: {', '.join(user_files)}. "
            "Move them, rename the study, or run it in another folder."
        )


def is_user_file(path: Path, signature: re.Pattern[str] | None = None) -> bool:
    """Return whether a text file exists, is not empty, and lacks Graphmill's signature."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES).decode(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return False
    except IsADirectoryError:
        return True
    return bool(head) and not (signature or SIGNATURES[path.suffix]).search(head)


def _user_files(job: Job) -> list[Path]:
    """Return the job's outputs that the user owns. Other stages' paths contain a digest."""
    outputs = list(map(Path, job.outputs))
    if job.stage in ("manifest", "report"):
        return list(filter(is_user_file, outputs))
    if job.stage != "export":
        return []
    receipt, *exports = outputs
    if is_user_file(receipt):
        return [receipt]
    # Predictions have no signature, so they count as ours if an earlier export left a trace.
    folder = exports[0].parent
    page = folder.with_name(Path(paths.PAGE).name)
    model = folder / Path(paths.MODEL).name
    was_reported = page.exists() and not is_user_file(page)
    if receipt.exists() or was_reported or (model.exists() and read_provenance(model)):
        return []
    exports.append(folder / Path(paths.RECOMMENDATIONS).name)
    return [path for path in exports if path.exists()]
