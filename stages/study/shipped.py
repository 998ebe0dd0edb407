"""The location of the workflow and of the studies that ship with it."""

from pathlib import Path

from ..errors import GraphmillError, unknown

_PACKAGE = Path(__file__).parent.parent
# The workflow is inside the package in a wheel, and beside it in a checkout.
WORKFLOW = next(p for p in (_PACKAGE / "workflow", _PACKAGE.parent / "workflow") if p.is_dir())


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
