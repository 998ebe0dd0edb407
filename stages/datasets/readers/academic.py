"""The authors, papers and venues of Zhang et al. 2019.

The graph is that of the years up to 2011. What happened afterwards is kept to be foretold: which
authors wrote together, and at which venues they were new.
"""

from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field
from scipy import sparse

from ...graph.build import Edges, build_nodes
from ...graph.events import Events
from ...graph.heterogeneous import build_heterogeneous
from ...graph.pairs import pair_keys
from ...graph.record import Graph, Role
from ...settings.strict import Strict

CLASSES = range(4)
VALIDATE_ONE_IN = 5


class Settings(Strict):
    venues: bool = Field(
        default=True, description="Keep the venues, from which an author's class was derived."
    )
    paper_labels: bool = Field(
        default=False,
        description="Give each paper the commonest class among its venue's training authors.",
    )


def read(settings: Settings, files: list[Path]) -> Graph:
    paths = {path.stem: path for path in files}
    wrote, later, cites = (
        _lists(paths[name]) for name in ("a_p_list_train", "a_p_list_test", "p_p_cite_list_train")
    )
    train, test, coauthors, published = (
        np.loadtxt(paths[name], int, delimiter=",").T
        for name in ("a_class_train", "a_class_test", "a_a_list_test", "p_v")
    )
    venue = published[1, published[0].argsort()]
    # Authors and papers of the later years alone have no edges, and are left out.
    authors = np.unique(wrote[0])
    papers = np.unique(wrote[1])
    author = partial(_places, authors)
    paper = partial(_places, papers)

    labels = np.full(len(authors), -1)
    roles = np.zeros((1, len(authors)), np.int8)
    for (members, classes), role in ((train, Role.TRAIN), (test, Role.TEST)):
        labels[author(members)] = classes
        roles[0, author(members)] = role
    shuffled = np.random.default_rng(0).permutation(author(train[0]))
    roles[0, shuffled[::VALIDATE_ONE_IN]] = Role.VALIDATION

    shape = (max(wrote[0].max(), later[0].max()) + 1, venue.max() + 1)
    before, after = (
        sparse.csr_array((np.ones(len(a)), (a, venue[p])), shape)[authors]
        for a, p in (wrote, later)
    )
    taught = (labels[:, None] == CLASSES) & (roles.T == Role.TRAIN)
    fields = (before.T @ taught).argmax(1)[venue[papers]]

    node_types = {
        "author": build_nodes(
            _none(authors), labels, CLASSES, ids=authors, splits={"public": roles}
        ),
        "paper": build_nodes(
            _none(papers), *((fields, CLASSES) if settings.paper_labels else ()), ids=papers
        ),
    }
    a, b, together = coauthors[:, np.isin(coauthors[:2], authors).all(axis=0)]
    citing, cited = cites[:, np.isin(cites, papers).all(axis=0)]
    relations = {
        "wrote": Edges("author", "paper", Events(author(wrote[0]), paper(wrote[1]))),
        "cites": Edges("paper", "paper", Events(paper(citing), paper(cited))),
        "coauthor": Edges(
            "author", "author", _each_once(author(a), author(b), together), future=True
        ),
    }
    if settings.venues:
        node_types["venue"] = build_nodes(np.empty((shape[1], 0)))
        relations["published"] = Edges("paper", "venue", Events(paper(papers), venue[papers]))
        newcomers, venues = ((after > 0) > (before > 0)).nonzero()
        relations["venue"] = Edges("author", "venue", Events(newcomers, venues), future=True)
    return build_heterogeneous(node_types, relations)


def _each_once(a: np.ndarray, b: np.ndarray, together: np.ndarray) -> Events:
    """The pairs of two authors. One that is listed as both true and false counts as true."""
    events = Events(a, b, labels=together.astype(np.int32)).take(np.argsort(-together))
    events = events.take(events.sources != events.destinations)
    return events.take(np.unique(pair_keys(events.pairs(), False), return_index=True)[1])


def _places(ascending: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return ascending.searchsorted(ids)


def _none(ids: np.ndarray) -> np.ndarray:
    return np.empty((len(ids), 0))


def _lists(path: Path) -> np.ndarray:
    """(2, m), from lines of `source:target,target,…`."""
    lines = (line.split(":") for line in path.read_text("ascii").split())
    return np.array([(int(u), int(v)) for u, targets in lines for v in targets.split(",")]).T
