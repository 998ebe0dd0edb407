"""Checkpoints, from which a killed job resumes its training bit for bit."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..errors import GraphmillError
from ..storage.artifact import Artifact, Metadata, write_artifact


@dataclass(frozen=True)
class Checkpoint:
    """A file of training state. A file with another `provenance` is ignored and overwritten."""

    path: Path
    provenance: Metadata
    device: torch.device

    def save(self, state: Mapping[str, Tensor], progress: Metadata) -> None:
        tensors = {**state, "random/cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            tensors["random/cuda"] = torch.cuda.get_rng_state(self.device)
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        write_artifact(self.path, "checkpoint", arrays, progress, self.provenance)

    def restore(self, state: Mapping[str, Tensor]) -> Metadata | None:
        """Overwrite the tensors and torch's generators, and return the progress, if any."""
        if not (stored := self._stored()):
            return None
        for name, tensor in state.items():
            tensor.copy_(torch.from_numpy(stored[name]))
        torch.set_rng_state(torch.from_numpy(stored["random/cpu"]))
        if self.device.type == "cuda":
            torch.cuda.set_rng_state(torch.from_numpy(stored["random/cuda"]), self.device)
        return stored.metadata

    def _stored(self) -> Artifact | None:
        with suppress(GraphmillError):
            if (stored := Artifact(self.path, "checkpoint")).provenance == self.provenance:
                return stored
        return None
