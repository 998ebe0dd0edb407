"""The base class of all settings, and readable messages for their validation errors."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import GraphmillError, unknown


class Strict(BaseModel):
    """Settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


Settings = TypeVar("Settings", bound=Strict)


def checked(settings_class: type[Settings], keys: Mapping[str, Any], where: str = "") -> Settings:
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
