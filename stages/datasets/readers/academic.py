"""A reader for the graph of authors, papers and venues of Zhang et al. 2019.

The graph covers the years up to 2011. Two relations from later years are held out for link
prediction: co-authorship, and an author's first paper at a venue.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import Field
from scipy import sparse

from ...graph.build import Edges, build_heterogeneous, build_nodes
from ...graph.pairs import pair_keys
from ...graph.record import Events, Graph, Role
from ...settings.strict import Strict

CLASSES = range(4)
VALIDATE_ONE_IN = 5


class Settings(Strict):
    venues: bool = Field(
        default=True, description="Keep the venues, from which an author's class was derived."
    )
    paper_labels: bool = Field(
        default=False,
        description="Give each paper the most frequent class among its venue's training authors.",
    )


def read(settings: Settings, files: list[Path]) -> Graph:
    paths = {path.stem: path for path in files}
    writes = _read_adjacency_lists(paths["a_p_list_train"])
    later_writes = _read_adjacency_lists(paths["a_p_list_test"])
    cites = _read_adjacency_lists(paths["p_p_cite_list_train"])
    train, test, coauthors, paper_venues = (
        np.loadtxt(paths[name], int, delimiter=",").T
        for name in ("a_class_train", "a_class_test", "a_a_list_test", "p_v")
    )
    venue = paper_venues[1, paper_venues[0].argsort()]
    # Authors and papers that occur only in later years would be isolated, and are left out.
    authors = np.unique(writes[0])
    papers = np.unique(writes[1])
    author_index: Callable[[np.ndarray], np.ndarray] = authors.searchsorted
    paper_index: Callable[[np.ndarray], np.ndarray] = papers.searchsorted

    labels = np.full(len(authors), -1)
    roles = np.zeros((1, len(authors)), np.int8)
    for (members, classes), role in ((train, Role.TRAIN), (test, Role.TEST)):
        labels[author_index(members)] = classes
        roles[0, author_index(members)] = role
    train_authors = np.random.default_rng(0).permutation(author_index(train[0]))
    roles[0, train_authors[::VALIDATE_ONE_IN]] = Role.VALIDATION

    shape = (max(writes[0].max(), later_writes[0].max()) + 1, venue.max() + 1)
    early_venues, later_venues = (
        sparse.csr_array((np.ones(len(a)), (a, venue[p])), shape)[authors]
        for a, p in (writes, later_writes)
    )
    train_one_hot = (labels[:, None] == CLASSES) & (roles.T == Role.TRAIN)
    paper_classes = (early_venues.T @ train_one_hot).argmax(1)[venue[papers]]

    author_x, paper_x = np.empty((len(authors), 0)), np.empty((len(papers), 0))
    paper_labels = (paper_classes, CLASSES) if settings.paper_labels else ()
    node_types = {
        "author": build_nodes(author_x, labels, CLASSES, ids=authors, splits={"public": roles}),
        "paper": build_nodes(paper_x, *paper_labels, ids=papers),
    }
    a, b, pair_labels = coauthors[:, np.isin(coauthors[:2], authors).all(axis=0)]
    pairs = _distinct_pairs(author_index(a), author_index(b), pair_labels)
    citing, cited = cites[:, np.isin(cites, papers).all(axis=0)]
    relations = {
        "wrote": Edges("author", "paper", Events(author_index(writes[0]), paper_index(writes[1]))),
        "cites": Edges("paper", "paper", Events(paper_index(citing), paper_index(cited))),
        "coauthor": Edges("author", "author", pairs, future=True),
    }
    if settings.venues:
        node_types["venue"] = build_nodes(np.empty((shape[1], 0)))
        relations["published"] = Edges("paper", "venue", Events(paper_index(papers), venue[papers]))
        newcomers, venues = ((later_venues > 0) > (early_venues > 0)).nonzero()
        relations["venue"] = Edges("author", "venue", Events(newcomers, venues), future=True)
    return build_heterogeneous(node_types, relations)


def _distinct_pairs(a: np.ndarray, b: np.ndarray, pair_labels: np.ndarray) -> Events:
    """Drop self-loops and duplicate pairs. A pair that is labelled both 0 and 1 keeps the 1."""
    events = Events(a, b, labels=pair_labels.astype(np.int32)).take(np.argsort(-pair_labels))
    events = events.take(events.sources != events.destinations)
    return events.take(np.unique(pair_keys(events.pairs(), False), return_index=True)[1])


def _read_adjacency_lists(path: Path) -> np.ndarray:
    """Read (2, m) edges from lines of `source:target,target,…`."""
    lines = (line.split(":") for line in path.read_text("ascii").split())
    return np.array([(int(u), int(v)) for u, targets in lines for v in targets.split(",")]).T
