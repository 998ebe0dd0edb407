"""Finding a shipped study by its name, and naming the results of any study in a folder."""

import glob
import json
import os
import re
import unicodedata
from itertools import chain, count
from pathlib import Path

from ..errors import GraphmillError, unknown
from . import paths

_PACKAGE = Path(__file__).parent.parent
# The workflow is inside the package in a wheel, and beside it in a checkout.
WORKFLOW = next(p for p in (_PACKAGE / "workflow", _PACKAGE.parent / "workflow") if p.is_dir())
# Snakemake reads braces as wildcards, and angle brackets as path variables.
FORBIDDEN = re.compile(r"^\.|[{}]|<[a-z][a-z0-9_]*>")
# File systems allow 255, and temporary files have longer names.
MAX_NAME_BYTES = 200


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((WORKFLOW / "studies").glob("*.yaml"))}


def is_shipped(study_file: Path) -> bool:
    return study_file.resolve() in (path.resolve() for path in shipped_studies().values())


def find_study(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    if name in shipped_studies():
        return shipped_studies()[name]
    raise GraphmillError(f"No such file, and {unknown('study', name, shipped_studies())}")


def study_name(study_file: Path, folder: Path) -> str:
    """Return the file's stem, unless `folder` holds the results of another study of that name.

    In that case `other/study.yaml` is called `other-study`, so neither replaces the other's model.
    """
    _check_stem(study_file)
    stem = study_file.stem
    file = study_file.resolve()
    if is_shipped(file):
        # The ledger of claims identifies a shipped study by its name, so it cannot be renamed.
        if (owner := _owner(stem, folder)) not in (None, file):
            raise GraphmillError(
                f"{folder / paths.REPORT_FOLDER.format(study=stem)} holds the results of {owner}. "
                f"Run the shipped study '{stem}' in another folder, or rename that file."
            )
        return stem
    parent = re.sub(r"\W+", "-", file.parent.name, flags=re.ASCII).strip("-")
    qualified = f"{parent[:20] or 'other'}-{stem}"
    # A study keeps its qualified name, even if the plain one has become free.
    manifests = (folder / paths.MANIFESTS).glob(f"{glob.escape(qualified)}*.json")
    earlier = [manifest.stem for manifest in manifests if _owner(manifest.stem, folder) == file]
    names = chain(earlier, [stem, qualified], (f"{qualified}-{number}" for number in count(2)))
    return next(name for name in names if _owner(name, folder) in (None, file))


def _owner(name: str, folder: Path) -> Path | None:
    """Return the study file last run under this name, or None if it was moved or deleted."""
    manifest = folder / paths.manifest_path(name)
    # Without a manifest, as after data/ has been deleted, this file is the likeliest.
    owner: Path | None = folder / f"{name}.yaml"
    if manifest.is_file():
        try:
            file = json.loads(manifest.read_bytes())["file"]
        except (ValueError, LookupError, TypeError):
            return None
        owner = shipped_studies().get(name) if file is None else folder / file
        if owner and owner.parent == (folder / paths.IN_MEMORY_STUDY).parent:
            return owner.resolve()
    elif not (folder / paths.REPORT_FOLDER.format(study=name)).is_dir():
        return None
    return owner.resolve() if owner and owner.is_file() else None


def _check_stem(study_file: Path) -> None:
    stem = study_file.stem
    if match := FORBIDDEN.search(stem):
        fault = "start with '.'" if match[0] == "." else f"hold '{match[0]}'"
    elif any(unicodedata.category(character) in ("Cc", "Cs") for character in stem):
        fault = "hold control characters, or bytes that are not UTF-8"
    elif len(os.fsencode(stem)) > MAX_NAME_BYTES:
        fault = f"be longer than {MAX_NAME_BYTES} bytes"
    elif stem == Path(paths.LEDGER).name:
        fault = f"be '{stem}'"
    else:
        return
    raise GraphmillError(f"Rename {study_file}: a study's name may not {fault}.")
