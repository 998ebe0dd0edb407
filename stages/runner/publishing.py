"""Replacement of a data set's model and predictions, only once all the new files exist."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..io.atomic import replacing
from ..study import paths
from ..study.job import Job


@contextmanager
def publishing(job: Job) -> Iterator[dict[str, str]]:
    """Yield where to write each of an export's files, by name. They are moved into place on exit.

    Snakemake deletes a rule's outputs before it starts the job. So the rule names only the
    receipt, which is written last, and a job that fails leaves the earlier files as they were.
    """
    receipt, *files = map(Path, job.outputs)
    folder = files[0].parent
    staging = folder.with_name(f".{folder.name}.tmp")
    try:
        yield {file.name: str(staging / file.name) for file in files}
        with replacing(receipt) as temporary:
            temporary.write_text(job.to_json(), encoding="utf-8")
            receipt.unlink(missing_ok=True)
            folder.mkdir(exist_ok=True)
            # The recommendations came from the model that is being replaced.
            (folder / Path(paths.RECOMMENDATIONS).name).unlink(missing_ok=True)
            for file in files:
                (staging / file.name).replace(file)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
