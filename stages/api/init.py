"""`graphmill init`: look at two tables, say what was found, and write a study for them."""

import json
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import yaml

from ..data.assembly import assemble
from ..data.labels import count_gaps, label_columns
from ..errors import GraphmillError, unknown
from ..graph.record import PARTS, Graph, Nodes
from ..io.atomic import replacing
from ..io.table import quoted
from ..schema.proposal import propose
from ..settings.tables import COLUMN_SPLIT, TableFile
from ..settings.task import CLASS_METRICS
from ..study.naming import study_name
from ..study.paths import REPORT_FOLDER
from ..study.problem import DATASET_NAME
from ..study.user_files import DEFAULT_METRICS

# The largest class may be this many times the smallest before accuracy stops being a fair score.
IMBALANCE = 4
# A random split needs a node of each class for training, for validation and for the test.
FEWEST_PER_CLASS = 3
LISTED_CLASSES = 20
# What a caller may set, and the study will then hold.
KEYS = (TableFile.model_fields.keys() - {"path"}) | {
    *("id", "label", "label_kind", "separator", "logarithm", "split"),
    *("features", "kinds", "feature_file", "edge_sheet"),
    *("source", "target", "weight", "relation"),
    *("repeats", "directed", "unknown_nodes", "same_type"),
}


class ProposedStudy(NamedTuple):
    """A study as commented YAML, the name of its one data set, and what was found in the tables."""

    text: str
    name: str
    summary: str


def init(study_for: Callable[[Path], ProposedStudy], out: Path, force: bool) -> None:
    """Write the study that `study_for` makes for its folder, and print its summary."""
    if out.suffix not in (".yaml", ".yml"):
        raise GraphmillError(f"--out {out} must end in .yaml.")
    if out.exists() and not force:
        raise GraphmillError(f"{out} exists. Choose another name with --out, or pass --force.")
    reports = REPORT_FOLDER.format(study=study_name(out, Path()))
    study = study_for(out.parent)
    with replacing(out) as temporary:
        temporary.write_text(study.text, encoding="utf-8")
    report = shlex.quote(f"{reports}/index.html")
    model = shlex.quote(f"{reports}/{study.name}/model.h5")
    print(f"{study.summary}\nWrote {out}. Next:\n\n    graphmill run {shlex.quote(str(out))}\n")
    print(f"The report will be {report}, and the model {model}")


def propose_study(
    nodes: str | Path,
    edges: str | Path,
    *,
    label: str | list[str],
    folder: str | Path = ".",
    name: str | None = None,
    metric: str | None = None,
    time_limit: float | None = None,
    **keys: Any,
) -> ProposedStudy:
    """Read both tables and make a study for them, without writing or printing anything.

    folder: where the study will lie; its paths are relative to that
    name:   the data set's, by default the label's
    metric: by default one that suits the label
    time_limit: the study's, in seconds
    keys:   those of a study's `nodes` and `edges` that are not to be guessed, such as `id="user"`;
            `sheet` is the node table's, and `edge_sheet` the edge table's
    """
    given = {key: value for key, value in keys.items() if value is not None}
    given["label"] = label
    if extra := given.keys() - KEYS:
        raise GraphmillError(unknown("argument", min(extra), KEYS))
    for path in filter(None, [nodes, edges, given.get("feature_file")]):
        if not Path(path).exists():
            raise GraphmillError(f"There is no file {path}.")
    check_arguments(name, time_limit)

    proposal = propose(str(nodes), str(edges), given)
    node_file, node_table, _ = proposal.nodes
    # The whole graph is built, so that any fault in the tables shows now and not during the run.
    graph = assemble([proposal.nodes], [proposal.edges])
    (nodes_read,) = graph.node_types.values()
    label = node_file.label if isinstance(node_file.label, str) else "labels"
    label_column = node_table[label_columns(node_file)[0]]
    choices = _choices(graph, nodes_read) | {
        "time_limit": time_limit,
        "proposal": proposal,
        "nodes": node_file,
        "edges": proposal.edges.settings,
        "metric": choose_metric(metric, nodes_read, label_column.title),
        "gaps": count_gaps(label_column, node_file.missing),
    }
    return rendered(("study.yaml.jinja", "summary.txt.jinja"), choices, folder, name, label)


def check_arguments(name: str | None, time_limit: float | None) -> None:
    if name and not DATASET_NAME.fullmatch(name):
        raise GraphmillError("--name may hold letters, digits, '-' and '_' only.")
    if time_limit is not None and not 0 < time_limit < np.inf:
        raise GraphmillError("--time-limit is a number of seconds above 0.")


def rendered(
    templates: tuple[str, str],
    choices: dict[str, Any],
    folder: str | Path,
    name: str | None,
    label: str,
) -> ProposedStudy:
    """From the templates of a study and of its summary. The default `name` is the label's."""
    name = name or re.sub(r"\W+", "-", label).strip("-")[:100] or "graph"
    choices = choices | {"name": name, "listed_classes": LISTED_CLASSES}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        yaml=_as_yaml,
        count="{:,}".format,
        beside=lambda path: os.path.relpath(Path(path).resolve(), Path(folder).resolve()),
    )
    study, summary = (environment.get_template(file).render(choices) for file in templates)
    return ProposedStudy(study + "\n", name, summary)


def _choices(graph: Graph, nodes: Nodes) -> dict[str, Any]:
    relations = [relation.edges for relation in graph.relations.values()]
    return {
        "graph": graph,
        "found": nodes,
        "edge_count": sum(len(edges.indices) // (2 - edges.directed) for edges in relations),
        "class_sizes": class_sizes(nodes, nodes.labelled),
    }


def class_sizes(nodes: Nodes, among: np.ndarray) -> dict[str, int]:
    if not nodes.classes:
        return {}
    labels = nodes.labels[among]
    sizes = (
        labels.sum(axis=0)
        if labels.ndim == 2
        else np.bincount(labels, minlength=len(nodes.classes))
    )
    return dict(zip(nodes.classes, sizes.tolist(), strict=True))


def choose_metric(metric: str | None, nodes: Nodes, label_title: str) -> str:
    """The one given if it suits the labels, and by default one that does."""
    if not metric:
        return _metric(nodes, label_title)
    suitable = ("r2",) if nodes.label_kind == "regression" else CLASS_METRICS
    if metric not in suitable:
        raise GraphmillError(
            f"--metric {quoted(metric)} does not suit a label for {nodes.label_kind}. "
            f"Choose {', '.join(suitable)}, or another --label-kind."
        )
    return metric


def _metric(nodes: Nodes, label_title: str) -> str:
    if nodes.label_kind != "classification":
        return DEFAULT_METRICS[nodes.label_kind]
    sizes = class_sizes(nodes, nodes.labelled).values()
    imbalanced = max(sizes) > IMBALANCE * min(sizes)
    if len(sizes) > 2:
        return "macro_f1" if imbalanced else "accuracy"
    shortage = _shortage(nodes)
    if shortage and imbalanced:
        raise GraphmillError(f"{label_title}: {shortage}")
    return "accuracy" if shortage else "roc_auc"


def _shortage(nodes: Nodes) -> str | None:
    """Why ROC AUC cannot be measured, if one of two classes would be absent from a part."""
    if COLUMN_SPLIT not in nodes.splits:
        name, size = min(class_sizes(nodes, nodes.labelled).items(), key=lambda pair: pair[1])
        if size >= FEWEST_PER_CLASS:
            return None
        return (
            f"only {size} of {nodes.labelled.sum():,} labelled nodes have the class "
            f"{quoted(name)}. Training, validation and the test each need some. Label at least "
            f"{FEWEST_PER_CLASS} such nodes, and dozens for a score to rely on, or choose another "
            "--label."
        )
    for role in PARTS:
        sizes = class_sizes(nodes, nodes.splits[COLUMN_SPLIT][0] == role)
        for name, size in sizes.items():
            if not size and any(sizes.values()):
                return (
                    f"no node in the part {role.name.lower()} is {quoted(name)}, and each part "
                    "needs both classes. Move some there in the split column, or label more."
                )
    return None


def _as_yaml(value: object) -> str:
    """On one line, in quotes only where YAML would otherwise read something else."""
    if isinstance(value, list):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if isinstance(value, dict):
        pairs = (f"{_as_yaml(key)}: {_as_yaml(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[\w./][\w./-]*", value) and yaml.safe_load(f"[{value}]") == [value]:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=np.inf).strip()
