"""What the splits of a relation's edges share. Roles go to unordered pairs of nodes."""

from functools import cached_property

import numpy as np

from graphmill.errors import GraphmillError, unknown
from graphmill.graph.flatten import flatten
from graphmill.graph.pairs import among, keys_of, unordered
from graphmill.graph.record import Adjacency, Graph, Role
from graphmill.settings.random_split import RandomSplit
from graphmill.storage.artifact import Arrays, Metadata, nested


def ends_of(graph: Graph, relation: Adjacency) -> list[list[int]]:
    """The first node of the sources' type and the one after its last; the same of the targets'."""
    return [[s.start, s.stop] for s in map(graph.span, (relation.source, relation.destination))]


def pairs_of(graph: Graph, relation: Adjacency) -> tuple[np.ndarray, np.ndarray]:
    """Each edge once, as (k, 2) source and target, and its (k,) position in the relation."""
    sources, targets = relation.indices, relation.destinations()
    if relation.directed:
        once = np.ones(len(sources), bool)
    else:
        rising = graph.span(relation.source).start <= graph.span(relation.destination).start
        once = sources < targets if rising else sources > targets
    return np.column_stack([sources[once], targets[once]]), np.flatnonzero(once)


class PairSplit:
    """The `pairs` of the relation `name`, or of the only one, at the `entries` of `relation`."""

    def __init__(self, graph: Graph, name: str | None, split: RandomSplit) -> None:
        choices = [own for own, relation in graph.relations.items() if not relation.future]
        if name is None and choices[1:]:
            raise GraphmillError(f"Give the task a `relation` to predict: {', '.join(choices)}.")
        if name and name not in choices:
            raise GraphmillError(unknown("relation", name, choices))
        self._graph, self._split, self.name = graph, split, name or choices[0]
        self.relation = graph.relations[self.name]
        self.pairs, self.entries = pairs_of(graph, self.relation)
        self._times = None if self.relation.times is None else self.relation.times[self.entries]
        if split.by == "time" and self._times is None:
            raise GraphmillError(
                f"The split is by time, but the edges '{self.name}' have no `time`."
            )
        self.by_time = split.by != "chance" and self._times is not None

    @cached_property
    def _flat(self) -> Adjacency:
        return flatten(self._graph).edges

    @cached_property
    def _flat_keys(self) -> np.ndarray:
        return unordered(np.column_stack([self._flat.indices, self._flat.destinations()]))

    @cached_property
    def linked(self) -> np.ndarray:
        """The sorted keys of the unordered pairs that any relation joins."""
        return keys_of(self._flat)

    def roles(self, number: int, eligible: np.ndarray | None = None) -> np.ndarray:
        """(k,) int8 of `Role`, with none for the pairs outside a mask."""
        chosen = np.flatnonzero(np.ones(len(self.pairs)) if eligible is None else eligible)
        distinct, places = np.unique(unordered(self.pairs[chosen]), return_inverse=True)
        if self.by_time and self._times is not None:
            moments = np.full(len(distinct), np.inf)
            np.minimum.at(moments, places, self._times[chosen])
        else:
            moments = np.random.default_rng([self._split.seed, number]).random(len(distinct))
        shares = np.cumsum([self._split.train, self._split.validation])
        cuts = np.r_[np.sort(moments), np.inf][np.round(shares * len(moments)).astype(int)]
        roles = np.zeros(len(self.pairs), np.int8)
        roles[chosen] = Role.TRAIN + cuts.searchsorted(moments, "right")[places]
        for role in (Role.TRAIN, Role.VALIDATION, Role.TEST):
            if role not in roles:
                ties = " Edges of the same time stay together." if self.by_time else ""
                raise GraphmillError(
                    f"The split leaves no {role.name.lower()} edges among the {len(distinct):,} of "
                    f"'{self.name}'.{ties} Give more edges, or other shares under `split`."
                )
        return roles

    def view(self, name: str, roles: np.ndarray) -> Arrays:
        """Hides the held-out pairs in every relation, and under a split by time all later edges."""
        held_out = roles > Role.TRAIN
        hidden = [unordered(self.pairs[held_out])]
        if self.by_time and self._times is not None:
            for other in self._graph.relations.values():
                if other.times is not None and other is not self.relation:
                    pairs, entries = pairs_of(self._graph, other)
                    later = other.times[entries] >= self._times[held_out].min()
                    hidden.append(unordered(pairs[later]))
        kept = ~among(self._flat_keys, np.sort(np.concatenate(hidden)))
        return nested(f"views/{name}", {"nodes": np.ones(self._flat.rows, bool), "edges": kept})

    def metadata(self, roles: np.ndarray) -> Metadata:
        relation = self.relation
        return {
            "name": "by time" if self.by_time else "random",
            "relation": self.name,
            "ends": ends_of(self._graph, relation),
            "symmetric": relation.source == relation.destination and not relation.directed,
            "sizes": np.bincount(roles, minlength=len(Role))[1:].tolist(),
            "classes": None,
        }
