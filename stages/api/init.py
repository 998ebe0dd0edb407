"""`graphmill init`: look at two tables, say what was found, and write a study for them."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import yaml

from graphmill.errors import GraphmillError
from graphmill.graph.record import Graph, Nodes
from graphmill.storage.atomic import replacing
from graphmill.study.own import METRICS
from graphmill.study.problem import DATASET_NAME
from graphmill.tables.assembly import assemble
from graphmill.tables.matrices import read_matrix
from graphmill.tables.proposal import Proposal
from graphmill.tables.sources import EdgeSource, NodeSource

# Entries of the adjacency matrix, with each node counted as ten, up to which a graph has that size.
SIZES = {"small": 10**6, "medium": 10**7, "large": np.inf}
# The largest class may be this many times the smallest before accuracy stops being a fair score.
IMBALANCE = 4
# SGC stores n × f numbers, where sparse features may have few.
MOST_PROPAGATED = 2**26


class ProposedStudy(NamedTuple):
    """A study as commented YAML, the name of its one data set, and what was found in the tables."""

    text: str
    name: str
    summary: str


def init(nodes: str, edges: str, out: Path, force: bool, **keys: Any) -> None:
    """Write the study that `propose_study` makes, and print its summary."""
    if out.suffix not in (".yaml", ".yml"):
        raise GraphmillError(f"--out {out} must end in .yaml.")
    if out.exists() and not force:
        raise GraphmillError(f"{out} exists. Choose another name with --out, or pass --force.")
    study = propose_study(nodes, edges, folder=out.parent, **keys)
    with replacing(out) as temporary:
        temporary.write_text(study.text, encoding="utf-8")
    report = shlex.quote(f"reports/{out.stem}/index.html")
    model = shlex.quote(f"reports/{out.stem}/{study.name}/model.h5")
    print(f"{study.summary}\nWrote {out}. Next:\n\n    graphmill run {shlex.quote(str(out))}\n")
    print(f"The report will be {report}, and the model {model}")


def propose_study(
    nodes: str | Path,
    edges: str | Path,
    *,
    label: str | list[str],
    folder: str | Path = ".",
    name: str | None = None,
    **keys: Any,
) -> ProposedStudy:
    """Read both tables and make a study for them, without writing or printing anything.

    folder: where the study will lie; its paths are relative to that
    name:   the data set's, by default the label's
    keys:   those of a study's `nodes` and `edges` that are not to be guessed, such as `id="user"`
    """
    given = {key: value for key, value in keys.items() if value is not None} | {"label": label}
    for path in filter(None, [nodes, edges, given.get("feature_file")]):
        if not Path(path).exists():
            raise GraphmillError(f"There is no file {path}.")
    if name and not DATASET_NAME.fullmatch(name):
        raise GraphmillError("--name may hold letters, digits, '-' and '_' only.")

    proposal = Proposal(str(nodes), str(edges), given)
    node_file, edge_file = proposal.node_file, proposal.edge_file
    matrix = (
        read_matrix(node_file.feature_file, proposal.nodes[node_file.id])
        if node_file.feature_file
        else None
    )
    # The whole graph is built, so that any fault in the tables shows now and not during the run.
    graph = assemble(
        [NodeSource(node_file, proposal.nodes, matrix)], [EdgeSource(edge_file, proposal.edges)]
    )
    label = node_file.label if isinstance(node_file.label, str) else "labels"
    name = name or re.sub(r"\W+", "-", label).strip("-")[:100] or "graph"
    choices = _choices(graph) | {
        "name": name,
        "proposal": proposal,
        "nodes": node_file,
        "edges": edge_file,
    }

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
    study, summary = (
        environment.get_template(template).render(choices)
        for template in ("study.yaml.jinja", "summary.txt.jinja")
    )
    return ProposedStudy(study + "\n", name, summary)


def _choices(graph: Graph) -> dict[str, Any]:
    nodes, entries = graph.nodes, len(graph.edges.indices)
    work, imbalanced = entries + 10 * len(nodes), _is_imbalanced(nodes)
    metric = METRICS[nodes.label_kind]
    if imbalanced:
        metric = "roc_auc" if len(nodes.classes or ()) == 2 else "macro_f1"
    return {
        "graph": graph,
        "edge_count": entries if graph.edges.directed else entries // 2,
        "size": next(size for size, most in SIZES.items() if work <= most),
        "metric": metric,
        "imbalanced": imbalanced,
        "propagates": isinstance(nodes.features, np.ndarray)
        or np.prod(nodes.features.shape) <= MOST_PROPAGATED,
    }


def _is_imbalanced(nodes: Nodes) -> bool:
    if nodes.label_kind != "classification":
        return False
    sizes = np.bincount(nodes.labels[nodes.labelled])
    return bool(sizes.max() > IMBALANCE * sizes.min())


def _as_yaml(value: object) -> str:
    """On one line, in quotes only where YAML would otherwise read something else."""
    if isinstance(value, list):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[\w./][\w./-]*", value) and yaml.safe_load(f"[{value}]") == [value]:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=np.inf).strip()
