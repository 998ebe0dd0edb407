"""The name under which a study's manifest, report and models are stored in a folder."""

import glob
import json
import os
import re
import unicodedata
from itertools import chain, count
from pathlib import Path

from ..errors import GraphmillError
from . import paths
from .shipped import is_shipped, shipped_studies

# Snakemake reads braces as wildcards, and angle brackets as path variables.
FORBIDDEN = re.compile(r"^\.|[{}]|<[a-z][a-z0-9_]*>")
# File systems allow 255, and temporary files have longer names.
MOST_BYTES = 200


def study_name(study_file: Path, folder: Path) -> str:
    """The file's stem, unless the folder holds the results of another study of that name.

    Then `other/study.yaml` is called `other-study`, so that neither replaces the other's model.
    """
    _check(study_file)
    stem = study_file.stem
    file = study_file.resolve()
    if is_shipped(file):
        # The ledger knows a shipped study by its name.
        if (owner := _owner(stem, folder)) not in (None, file):
            raise GraphmillError(
                f"{folder / paths.REPORT_FOLDER.format(study=stem)} holds the results of {owner}. "
                f"Run the shipped study '{stem}' in another folder, or rename that file."
            )
        return stem
    parent = re.sub(r"\W+", "-", file.parent.name, flags=re.ASCII).strip("-")
    longer = f"{parent[:20] or 'other'}-{stem}"
    # A study keeps its longer name, even if a shorter one has become free.
    manifests = (folder / paths.MANIFESTS).glob(f"{glob.escape(longer)}*.json")
    kept = [manifest.stem for manifest in manifests if _owner(manifest.stem, folder) == file]
    names = chain(kept, [stem, longer], (f"{longer}-{number}" for number in count(2)))
    return next(name for name in names if _owner(name, folder) in (None, file))


def _owner(name: str, folder: Path) -> Path | None:
    """The study file that was last run under this name. None if it has been moved or deleted."""
    manifest = folder / paths.manifest_path(name)
    # Without a manifest, as after data/ has been deleted, this is the likeliest.
    owner: Path | None = folder / f"{name}.yaml"
    if manifest.is_file():
        try:
            file = json.loads(manifest.read_bytes())["file"]
        except (ValueError, LookupError, TypeError):
            return None
        owner = shipped_studies().get(name) if file is None else folder / file
    elif not (folder / paths.REPORT_FOLDER.format(study=name)).is_dir():
        return None
    return owner.resolve() if owner and owner.is_file() else None


def _check(study_file: Path) -> None:
    stem = study_file.stem
    if found := FORBIDDEN.search(stem):
        fault = "start with '.'" if found[0] == "." else f"hold '{found[0]}'"
    elif any(unicodedata.category(character) in ("Cc", "Cs") for character in stem):
        fault = "hold control characters, or bytes that are not UTF-8"
    elif len(os.fsencode(stem)) > MOST_BYTES:
        fault = f"be longer than {MOST_BYTES} bytes"
    elif stem == Path(paths.LEDGER).name:
        fault = f"be '{stem}'"
    else:
        return
    raise GraphmillError(f"Rename {study_file}: a study's name may not {fault}.")
