"""The state of schema inference for one of several linked tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..io.sources import DiscoveredTable
from ..io.table import Table
from ..io.times import read_times


@dataclass
class LinkedTable:
    """A table whose structure is being inferred.

    key:        its primary key
    links:      the table that each foreign key refers to
    time:       its timestamp column, or {"from": the foreign key that it inherits through}
    inherited:  (n,) the timestamps that it inherits, if it does
    dates:      its other date columns
    """

    name: str
    file: DiscoveredTable
    table: Table
    key: str | None = None
    links: dict[str, str] = field(default_factory=dict)
    time: str | dict[str, str] | None = None
    inherited: np.ndarray | None = None
    dates: list[str] = field(default_factory=list)

    @property
    def timestamps(self) -> np.ndarray | None:
        """(n,) the rows' timestamps in ticks. Most tables never need them parsed here."""
        has_column = isinstance(self.time, str)
        return read_times(self.table[str(self.time)])[0] if has_column else self.inherited


Tables = Mapping[str, LinkedTable]
