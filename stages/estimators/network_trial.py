"""A trial that trains a network."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import torch

from graphmill.estimators.fine_tuning import start_from
from graphmill.estimators.memory_check import require_room
from graphmill.estimators.method import Method, weights_of
from graphmill.estimators.trial import Trial, costs
from graphmill.graph.record import Role
from graphmill.nn.network import Network
from graphmill.ops.stopwatch import stopwatch
from graphmill.settings.transform import Transform
from graphmill.storage.artifact import Arrays
from graphmill.storage.runs import SeedRun
from graphmill.tasks.base import Outputs
from graphmill.training.checkpoint import Checkpoint
from graphmill.training.diagnostics import batch_statistics, growth
from graphmill.training.distributed import SINGLE_PROCESS, ProcessGroup
from graphmill.training.embedding_map import embedding_map, plane, spread
from graphmill.training.history import History
from graphmill.training.inference import Evaluation
from graphmill.training.loader import Loader, Step
from graphmill.training.memory import peak_memory
from graphmill.training.trainer import Epoch, Trainer

MOST_PICTURED = 100
TIMINGS = 3


class NetworkTrial(Trial):
    def __init__(
        self,
        inputs: Mapping[str, str],
        settings: Mapping[str, Any],
        seed: int,
        device: torch.device,
    ) -> None:
        self.method = method = Method(settings, device)
        super().__init__(inputs, settings, seed, device)
        self._sampler_input = cache(
            lambda v: (method.enriched(self.view(v), p := self.transformed(v)), p)
        )
        width = method.features(*self._sampler_input(self.views[1])).width
        seen = self.view(self.views[0])
        self.shape = self.task.shape(width, method.model.embedding)._replace(
            edge_inputs=seen.edges.feature_count * method.model.reads_edge_features,
            log_degree=float(np.log1p(seen.edges.degrees[seen.visible]).mean()),
        )

    def transforms(self) -> dict[str, Transform]:
        return self.method.transforms() | self.task_settings.transforms(self.training)

    def network(self, weights: Arrays | None = None) -> Network:
        return self.method.network(self.shape, weights)

    def inference(self, view: str, nodes: np.ndarray) -> Evaluation:
        return self.method.inference(*self._sampler_input(view), nodes)

    def outputs(
        self, weights: Arrays, view: str, nodes: np.ndarray
    ) -> tuple[Outputs, torch.Tensor]:
        output, hidden = self.inference(view, nodes)(network := self.network(weights))
        return Outputs(output, network.decoder), hidden

    def trainer(self, process_group: ProcessGroup = SINGLE_PROCESS) -> Trainer:
        torch.manual_seed(self.seed)
        network, learning = self.network(), self._sampler_input(self.views[0])
        if self.training.initial:
            start_from(self.training.initial, network, self.method, self.task.target)
        sampler = self.method.sampler(*learning, self.task.seed_nodes, self.task.graph_index)
        require_room(self.method, sampler)
        loader = Loader(
            sampler, self.task, self.method.features(*learning), self.training, self.seed
        )
        validation = self.inference(self.views[1], self.task.nodes(Role.VALIDATION))
        return Trainer(network, loader, validation, self.training, process_group)

    def warm_up(self) -> None:
        trainer = self.trainer()
        trainer.step(_first_step(trainer.loader))
        self.inference(self.views[1], trainer.validation.nodes[:1])(trainer.network)

    def assist(self, checkpoint: Checkpoint | None, process_group: ProcessGroup) -> None:
        with stopwatch() as watch:
            History(self.trainer(process_group), watch, checkpoint).fit()

    def run(
        self, checkpoint: Checkpoint | None = None, process_group: ProcessGroup = SINGLE_PROCESS
    ) -> SeedRun:
        with peak_memory(self.device) as peak, stopwatch() as watch:
            history = History(trainer := self.trainer(process_group), watch, checkpoint)
            kept, watched = history.fit(), history.cost()
        run = self.record(history.epochs, history.seconds, kept, weights_of(trainer.network))
        run.picture.update(self._picture(trainer.network))
        output, hidden = trainer.validation(trainer.network)
        if self.seed == 0:
            specimens = self.task.specimens(Outputs(output, trainer.network.decoder), hidden)
            run.map.update(embedding_map(*specimens))
        return run.with_metadata(
            **costs(watched, peak),
            **self._sampling(trainer.loader),
            embedding_spread=spread(hidden),
            parameters=sum(p.numel() for p in trainer.network.parameters() if p.requires_grad),
        )

    def audition(self) -> tuple[float | None, float]:
        """Train, and give the validation score and the seconds to predict for the whole graph.

        The seconds include the preprocessing that a new graph would need. No test label is read,
        and there is no score if it diverged.
        """
        epochs: list[Epoch] = []
        trainer, view = self.trainer(), self.views[1]
        kept, seconds = trainer.fit(epochs.append), []
        for _ in range(TIMINGS):
            with stopwatch() as watch:
                inference = self.inference(view, np.arange(self.view(view).edges.rows))
                inference(trainer.network).output.cpu()
                seconds.append(watch.seconds)
        again = [
            transform.input_name(view)
            for transform in self.transforms().values()
            if transform.evaluation
        ]
        preparing = sum(self._artifact(name).cost["seconds"] for name in again)
        return epochs[kept - 1].validation_score if kept else None, preparing + min(seconds)

    def _picture(self, trained: Network) -> Arrays:
        edges = self.view(self.views[1]).edges
        if edges.rows > MOST_PICTURED or not (classes := self.task.classes()):
            return {}
        torch.manual_seed(self.seed)
        networks = {"untrained": self.network(), "trained": trained}
        inference = self.inference(self.views[1], np.arange(edges.rows))
        places = {name: plane(inference(network).hidden) for name, network in networks.items()}
        return places | classes | {"edges": np.column_stack([edges.indices, edges.destinations()])}

    def _sampling(self, loader: Loader) -> dict[str, Any]:
        """What the sampler cost, and what its batches are like."""
        seconds, step = loader.cpu_seconds, _first_step(loader)
        made = self.transformed(self.views[0])
        stored = [made[name] for name in made.keys() - self.method.model.transforms().keys()]
        tables = sum(array.nbytes for arrays in stored for array in arrays.values()) / 1e6
        return {
            "sampling_cpu_seconds": seconds,
            "sampling_mb": tables + (step.megabytes * (1 + loader.ahead) if step else 0),
            **batch_statistics(loader.sampler, self.task, self.seed),
            "growth": growth(loader.sampler) if self.seed == 0 else [],
        }


def _first_step(loader: Loader) -> Step | None:
    return next(filter(None, (loader.make(*group, 0) for group in loader.groups(0))), None)
