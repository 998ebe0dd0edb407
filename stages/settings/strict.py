"""The base of all settings, and their faults in words."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

from graphmill.errors import unknown


class Strict(BaseModel):
    """Settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def validation_message(error: Mapping[str, Any]) -> str:
    if error["type"] == "missing":
        return f"the key '{error['loc'][-1]}' is missing."
    if error["type"] == "value_error":
        return f"{error['ctx']['error']}."
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return unknown("value", error["input"], choices)
    return f"{error['msg'].removeprefix('Input ')}, not {error['input']!r}."
