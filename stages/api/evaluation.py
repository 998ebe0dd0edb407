"""`Evaluation`: the result of `Model.evaluate`, and the files that `graphmill evaluate` writes."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import GraphmillError
from ..io.arrays import TEXT
from ..io.writing import write_csv
from ..monitoring import summary
from ..monitoring.evaluation import EvaluationResult
from ..runner.ownership import is_user_file
from .answers import with_types
from .frames import absolute, as_frame

PAGE = ".html"
# A pattern that identifies each file of an evaluation, by the suffix of its name.
SIGNATURES = {
    PAGE: re.compile("<title>Evaluation · Graphmill</title>"),
    ".csv": re.compile(r"\Ametric,rows,value,standard_error,lower,upper,quoted,"),
    "-drift.csv": re.compile(r"\Atable,column,kind,verdict,change,"),
    "-rows.csv": re.compile(r'\A.*\blearned"?,"?used_in"?\n'),
}


class Evaluation:
    """A model's scores on later data. docs/reference/outputs.md describes the frames' columns."""

    def __init__(
        self, result: EvaluationResult, library: str, types: Mapping[str, pa.DataType]
    ) -> None:
        self._result = result
        self._library = library
        self._types = {**types, "other_prediction": types.get("prediction", TEXT)}

    def __repr__(self) -> str:
        return summary.as_text(self._result)

    @property
    def scores(self) -> Any:
        """A frame with a row for each metric. The first is the one that selected the model."""
        return as_frame(self._result.scores, self._library)

    @property
    def calibration(self) -> Any:
        """A frame of mean predictions beside mean labels, by class and by band."""
        return as_frame(self._result.calibration, self._library)

    @property
    def drift(self) -> Any:
        """A frame that compares each column with the training rows. Those that drift are first."""
        return as_frame(self._result.drift, self._library)

    @property
    def rows(self) -> Any:
        """A frame of the examples, with their predictions, their labels and the flag `learned`."""
        return as_frame(with_types(self._result.rows, self._types), self._library)

    def report(self, path: str | Path) -> None:
        """Write one page of HTML. It replaces no file other than an earlier evaluation.

        Example:
            >>> model.evaluate(new_nodes, new_edges).report("evaluation.html")
        """
        file = Path(absolute(path))
        refuse_user_files({PAGE: file})
        summary.write_page(file, self._result)


def output_files(out: Path, inputs: Iterable[str | None]) -> dict[str, Path]:
    """Return the files for `--out` by suffix, refusing to overwrite any of the user's own."""
    if not out.name or out.is_dir():
        raise GraphmillError(f"--out {out} is a folder. Name the page, as in {out / 'new.html'}.")
    stem = out.stem if out.suffix.lower() in SIGNATURES else out.name
    files = {ending: out.with_name(stem + ending) for ending in SIGNATURES}
    resolved = {Path(path).resolve() for path in inputs if path}
    for file in (file for file in files.values() if file.resolve() in resolved):
        raise GraphmillError(f"--out would replace the input {file}. Choose another name.")
    refuse_user_files(files)
    return files


def refuse_user_files(files: Mapping[str, Path]) -> None:
    for ending, file in files.items():
        if is_user_file(file, SIGNATURES[ending]):
            raise GraphmillError(
                f"{file} exists, and is not from an evaluation. Move it, or choose another name."
            )


def write_files(files: Mapping[str, Path], result: EvaluationResult) -> None:
    tables = {".csv": result.scores, "-drift.csv": result.drift, "-rows.csv": result.rows}
    for ending, table in tables.items():
        write_csv(files[ending], table)
    summary.write_page(files[PAGE], result)
