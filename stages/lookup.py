"""Stage: make the list of every node that has one."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

from .estimators.pipeline import Pipeline
from .estimators.recommendations import Recommender, with_texts
from .io.writing import write_parquet
from .storage.lists import Example, ListSummary, with_summary
from .storage.models import read_model
from .study.job import Job
from .training.devices import choose_device

EXAMPLES = 3
NAMED = 5


def run(job: Job) -> None:
    pipeline = Pipeline(read_model(job.inputs["model"]), choose_device(job.settings["device"]))
    recommender = Recommender(pipeline)
    lists = recommender.lists(recommender.everyone, job.settings["k"])
    items = recommender.items
    texts = items.texts.select(items.shown) if items.texts and items.shown else None
    table = with_texts(lists, texts, recommender.ends[1].start)
    write_parquet(job.output, with_summary(table, _summary(recommender, lists)))


def _summary(recommender: Recommender, lists: pa.Table) -> ListSummary:
    """Of the lists of the sources or the users."""
    lists = lists.filter(compute.field("type") == recommender.types[0])
    listed = np.asarray(lists["node"])
    catalogue = recommender.catalogue
    popular = catalogue.by_popularity[: -(-len(catalogue.items) // 10)]
    popularity = catalogue.popularity
    return ListSummary(
        types=recommender.types,
        items=len(catalogue.items),
        covered=len(np.unique(listed)),
        popular_in_lists=np.isin(listed, popular).sum() / max(len(listed), 1),
        popular_in_data=popularity[popular].sum() / max(popularity.sum(), 1),
        fallbacks=np.asarray(lists["fallback"]).sum() / max(len(listed), 1),
        examples=_examples(recommender, lists),
    )


def _examples(recommender: Recommender, lists: pa.Table) -> list[Example]:
    """For one source with few links, one with a usual number and one with many."""
    items = recommender.items
    titles = items.texts[items.shown[0]] if items.texts and items.shown else None

    def named(nodes: np.ndarray) -> list[str]:
        ids = recommender.ids.take(nodes).to_pylist()
        shown = titles.take(nodes - recommender.ends[1].start).to_pylist() if titles else ids
        return [title or id for title, id in zip(shown, ids, strict=True)]

    known = recommender.known
    sizes = np.diff(known.indptr)
    sources = np.flatnonzero(sizes)
    quantiles = (np.arange(EXAMPLES) + 0.5) / EXAMPLES
    chosen = sources[sizes[sources].argsort(kind="stable")][(quantiles * len(sources)).astype(int)]
    examples = []
    for source in dict.fromkeys(chosen):
        id = recommender.ids[source]
        own = np.asarray(lists.filter(compute.field("id") == id)["node"])
        grounds = named(recommender.grounds(source)[:NAMED])
        examples.append(
            Example(id=id.as_py(), count=sizes[source], had=grounds, listed=named(own[:NAMED]))
        )
    return examples
