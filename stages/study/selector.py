"""Selection of a study's configurations by the names that its report gives them."""

from collections.abc import Mapping
from typing import Any

from ..settings.strict import Strict

Choices = str | list[str] | None


class Selector(Strict):
    """Each key is a column of results.csv, with the value or the values that it may have."""

    dataset: Choices = None
    model: Choices = None
    sampler: Choices = None
    variant: Choices = None

    def matches(self, row: Mapping[str, Any]) -> bool:
        for column, wanted in self.model_dump(exclude_none=True).items():
            allowed = [wanted] if isinstance(wanted, str) else wanted
            if row[column] not in allowed:
                return False
        return True
