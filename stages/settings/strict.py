"""The base classes of settings and of stored records, and messages for validation errors."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import GraphmillError, unknown


class Strict(BaseModel):
    """Settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


Settings = TypeVar("Settings", bound=Strict)


def parse_settings(
    settings_class: type[Settings], keys: Mapping[str, Any], where: str = ""
) -> Settings:
    """Validate settings from flags or arguments. An error's message begins with `where`."""
    try:
        return settings_class.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f"`{key}`: " for key in first["loc"][:1])
        raise GraphmillError(where + key + validation_message(first)) from None


def validation_message(error: Mapping[str, Any]) -> str:
    if error["type"] == "missing":
        return f"the key '{error['loc'][-1]}' is missing."
    if error["type"] == "value_error":
        return f"{error['ctx']['error']}."
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return unknown("value", error["input"], choices)
    return f"{error['msg'].removeprefix('Input ')}, not {error['input']!r}."


class Record(BaseModel):
    """Immutable metadata, stored as JSON. A field that older formats lack needs a default."""

    model_config = ConfigDict(
        frozen=True, defer_build=True, protected_namespaces=(), populate_by_name=True
    )


def stored_as(key: str, default: Any = ...) -> Any:
    """Declare a field whose key in files is not its name. Dump such a record `by_alias`."""
    return Field(default, alias=key)
