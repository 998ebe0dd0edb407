"""Stage: compute the top-k list of every user, item or node, and a summary for the report."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

from .estimators.recommendations import Recommender, with_texts
from .estimators.restored import RestoredModel
from .io.writing import write_parquet
from .storage.models import read_model
from .storage.summaries import RecommendationSummary, SampleQuery, with_summary
from .study.job import Job
from .study.job_settings import LookupSettings
from .training.devices import choose_device

# The report shows this many example lists, and this many items of each.
N_EXAMPLES = 3
N_EXAMPLE_ITEMS = 5


def run(job: Job[LookupSettings]) -> None:
    model = RestoredModel(read_model(job.inputs["model"]), choose_device(job.settings.device))
    recommender = Recommender(model)
    lists = recommender.lists(recommender.query_nodes, job.settings.k)
    items = recommender.items
    texts = items.texts.select(items.shown) if items.texts and items.shown else None
    table = with_texts(lists, texts, recommender.ends[1].start)
    write_parquet(job.output, with_summary(table, _summary(recommender, lists)))


def _summary(recommender: Recommender, lists: pa.Table) -> RecommendationSummary:
    """Summarise the users' or sources' lists. The top tenth of the items count as popular."""
    lists = lists.filter(compute.field("type") == recommender.types[0])
    list_items = np.asarray(lists["node"])
    catalogue = recommender.catalogue
    top_items = catalogue.by_popularity[: -(-len(catalogue.items) // 10)]
    popularity = catalogue.popularity
    return RecommendationSummary(
        types=recommender.types,
        n_items=len(catalogue.items),
        n_covered=len(np.unique(list_items)),
        popular_in_lists=np.isin(list_items, top_items).sum() / max(len(list_items), 1),
        popular_in_data=popularity[top_items].sum() / max(popularity.sum(), 1),
        fallback_rate=np.asarray(lists["fallback"]).sum() / max(len(list_items), 1),
        examples=_examples(recommender, lists),
    )


def _examples(recommender: Recommender, lists: pa.Table) -> list[SampleQuery]:
    """Return the lists of three sources: with a low, the median and a high degree."""
    items = recommender.items
    titles = items.texts[items.shown[0]] if items.texts and items.shown else None

    def display_names(nodes: np.ndarray) -> list[str]:
        ids = recommender.ids.take(nodes).to_pylist()
        texts = titles.take(nodes - recommender.ends[1].start).to_pylist() if titles else ids
        return [title or id for title, id in zip(texts, ids, strict=True)]

    degrees = np.diff(recommender.known_items.indptr)
    sources = np.flatnonzero(degrees)
    quantiles = (np.arange(N_EXAMPLES) + 0.5) / N_EXAMPLES
    by_degree = sources[degrees[sources].argsort(kind="stable")]
    examples = []
    for source in dict.fromkeys(by_degree[(quantiles * len(sources)).astype(int)]):
        id = recommender.ids[source]
        list_items = np.asarray(lists.filter(compute.field("id") == id)["node"])
        history = display_names(recommender.query_items(source)[:N_EXAMPLE_ITEMS])
        examples.append(
            SampleQuery(
                id=id.as_py(),
                degree=degrees[source],
                known_items=history,
                recommended_items=display_names(list_items[:N_EXAMPLE_ITEMS]),
            )
        )
    return examples
