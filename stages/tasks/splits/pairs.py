"""What the splits of a relation's edges share: the roles, and the view that hides the held-out."""

from functools import cached_property

import numpy as np

from ...errors import GraphmillError, unknown
from ...graph.events import Events
from ...graph.flatten import all_edges, united
from ...graph.merging import visible_edges
from ...graph.pairs import among, pair_keys
from ...graph.record import PARTS, Adjacency, Graph, Relation, Role
from ...settings.split import SplitSettings
from ...storage.artifact import Arrays, nested
from ...storage.splits import NodeRanges, SplitMetadata
from .periods import periods


def ends_of(graph: Graph, relation: Relation) -> NodeRanges:
    spans = map(graph.span, (relation.source, relation.destination))
    return [(span.start, span.stop) for span in spans]


def sorted_events(graph: Graph, name: str) -> Events:
    """A relation's rows by pair and then by time, so that the order of a table decides nothing."""
    relation = graph.relations[name]
    events = graph.events(name)
    ordered = relation.directed or relation.source != relation.destination
    times = [] if events.times is None else [events.times]
    return events.take(np.lexsort([*times, pair_keys(events.pairs(), ordered)]))


TIES = (
    " Edges of the same time stay together, so the `time` may be too coarse. Without it "
    "(--time none) the split is by chance."
)


class PairSplit:
    """Divides the `examples` of the relation `name`, or of the only one.

    Each row is an example; or with `distinct`, the earliest row of each pair of two nodes.
    """

    def __init__(
        self, graph: Graph, name: str | None, split: SplitSettings, distinct: bool = False
    ) -> None:
        self._graph = graph
        self._split = split
        self._passing = {key: value for key, value in graph.relations.items() if not value.future}
        choices = list(self._passing)
        if name is None and len(choices) > 1:
            raise GraphmillError(f"Give the task a `relation` to predict: {', '.join(choices)}.")
        if name and name not in choices:
            raise GraphmillError(unknown("relation", name, choices))
        self.name = name or choices[0]
        self.relation = graph.relations[self.name]
        if split.by == "time" and not self.relation.has_times:
            raise GraphmillError(
                f"The split is by time, but the edges '{self.name}' have no `time`."
            )
        self.examples = sorted_events(graph, self.name)
        if distinct:
            keys = pair_keys(self.examples.pairs(), self.relation.directed)
            first = np.diff(keys, prepend=-1) != 0
            proper = self.examples.sources != self.examples.destinations
            self.examples = self.examples.take(first & proper)
        self.pairs = self.examples.pairs()
        # The examples' times, if the split goes by them.
        self.times = None if split.by == "chance" else self.examples.times

    @cached_property
    def edges(self) -> Adjacency:
        """The union of all relations that pass messages."""
        return all_edges(self._graph)

    def roles(self, number: int, eligible: np.ndarray | None = None) -> np.ndarray:
        """(k,) int8 of `Role`, with none for the examples outside a mask.

        By chance, all rows of a pair stay together, in both directions. By time, each goes by its
        own, and rows of the same time stay together.
        """
        chosen = np.arange(len(self.pairs)) if eligible is None else np.flatnonzero(eligible)
        if self.times is None:
            keys = pair_keys(self.pairs[chosen], ordered=False)
            distinct, places = np.unique(keys, return_inverse=True)
            moments = np.random.default_rng([self._split.seed, number]).random(len(distinct))
        else:
            moments = self.times[chosen]
            places = np.arange(len(chosen))
        shares = np.cumsum([self._split.train, self._split.validation])
        cuts = np.r_[np.sort(moments), np.inf][np.round(shares * len(moments)).astype(int)]
        roles = np.zeros(len(self.pairs), np.int8)
        roles[chosen] = Role.TRAIN + cuts.searchsorted(moments, "right")[places]
        for role in PARTS:
            if role not in roles:
                ties = "" if self.times is None else TIES
                raise GraphmillError(
                    f"The split leaves no {role.name.lower()} edges among the {len(moments):,} of "
                    f"'{self.name}'.{ties} Give more edges, or other shares under `split`."
                )
        return roles

    def view(self, name: str, roles: np.ndarray) -> Arrays:
        """The view that training may see. The rows of a pair merge after the others are hidden."""
        held_out = roles > Role.TRAIN
        pairs = np.unique(pair_keys(self.pairs[held_out], ordered=False))
        start = None if self.times is None else self.times[held_out].min()
        visible = [visible_edges(relation, pairs, start) for relation in self._passing.values()]
        kept, values = _difference(self.edges, united(visible))
        masks = {"nodes": np.ones(self.edges.node_count, bool), "edges": kept}
        arrays = nested(f"views/{name}", masks | values)
        # A pair may be visible in one relation and held out in another.
        for number, relation in enumerate(self._passing.values() if len(visible) > 1 else ()):
            kept, values = _difference(relation.edges, visible[number])
            arrays |= nested(f"relations/{name}/{number}", {"kept": kept} | values)
        return arrays

    def metadata(self, roles: np.ndarray) -> SplitMetadata:
        relation = self.relation
        return SplitMetadata(
            name="random" if self.times is None else "by time",
            relation=self.name,
            ends=ends_of(self._graph, relation),
            symmetric=relation.symmetric,
            sizes=np.bincount(roles, minlength=len(Role))[1:].tolist(),
            periods={} if self.times is None else periods(self.times, roles, relation.dated),
        )


def _difference(whole: Adjacency, part: Adjacency) -> tuple[np.ndarray, Arrays]:
    """The mask of the edges that a part has, and their values where hiding rows changed them."""
    kept = among(pair_keys(whole.pairs(), True), pair_keys(part.pairs(), True))
    masked = whole.keep(kept)
    values = {}
    weights = part.to_scipy().data
    if masked.weights is not None and not np.array_equal(weights, masked.weights):
        values["weights"] = weights
    if part.features is not None and masked.features is not None:
        values |= (
            {} if np.array_equal(part.features, masked.features) else {"features": part.features}
        )
    return kept, values
