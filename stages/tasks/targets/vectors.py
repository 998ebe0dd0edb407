"""The target of a task whose result is the embeddings themselves."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor


@dataclass(frozen=True)
class Vectors:
    kind: ClassVar = "vectors"

    def columns(self, output: Tensor) -> dict[str, Any]:
        """Split (n, width) embeddings into the columns h0, h1, …"""
        units = output.T.contiguous().cpu().numpy()
        return {f"h{number}": unit for number, unit in enumerate(units)}
