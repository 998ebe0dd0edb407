"""The base class of the typed metadata that artifacts store as JSON."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Record(BaseModel):
    """Immutable metadata, stored as JSON. A field that older formats lack needs a default."""

    model_config = ConfigDict(
        frozen=True, defer_build=True, protected_namespaces=(), populate_by_name=True
    )


def stored_as(key: str, default: Any = ...) -> Any:
    """Declare a field whose key in files is not its name. Dump such a record `by_alias`."""
    return Field(default, alias=key)
