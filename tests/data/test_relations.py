"""An edge table that names each row's relation, and one whose direction has to be told."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from support.tables import own_dataset, read, write

import graphmill
from graphmill.schema.edges import has_direction

pytestmark = pytest.mark.usefixtures("folder")

EDGES = "source,how,target\na,pays,b\nb,knows,c\na,knows,b\n"


def test_each_value_of_the_column_is_a_relation():
    graph = read(edges=EDGES, edge_keys={"relation": "how", "directed": True})
    pairs = {
        name: sorted(map(sorted, r.edges.pairs().tolist())) for name, r in graph.relations.items()
    }
    assert pairs == {"knows": [[0, 1], [1, 2]], "pays": [[0, 1]]}


def test_a_row_without_a_relation_is_named():
    with pytest.raises(graphmill.GraphmillError, match=r"row 5.*must name a relation"):
        read(edges=EDGES + "c,,d\n", edge_keys={"relation": "how"})


def by_relation_alone(count=300):
    """Each node has one edge to a red and one to a blue hub. Its label is which of them it pays."""
    random = np.random.default_rng(0)
    red = random.random(count) < 0.5
    hubs = pd.DataFrame({"id": ["red", "blue"], "colour": [1, -1]})
    nodes = pd.DataFrame({"id": [f"n{n}" for n in range(count)], "colour": 0, "label": red})
    edges = pd.concat(
        pd.DataFrame({"source": hub, "target": nodes.id, "how": np.where(pays, "pays", "knows")})
        for hub, pays in (("red", red), ("blue", ~red))
    )
    return pd.concat([hubs, nodes]), edges


@pytest.mark.parametrize(
    ("model", "learns"),
    [
        ("rgcn", True),
        ("trees", True),
        ({"name": "sage", "relations": "separate"}, True),
        ("sage", False),
    ],
    ids=str,
)
def test_relations_between_the_same_nodes_are_told_apart_in_new_rows_too(model, learns):
    dataset = own_dataset(*by_relation_alone(), {}, {"relation": "how"})
    experiment = {"datasets": ["d"], "models": [model], "training": {"epochs": 60}}
    study = {"seeds": 1, "datasets": {"d": dataset}, "experiments": [experiment]}
    fitted = graphmill.fit(study=study, progress=False)
    new = write("new.csv", "id,colour\nx,0\ny,0\n")
    ties = "source,target,how\nred,x,pays\nblue,x,knows\nred,y,knows\nblue,y,pays\n"
    predicted = fitted.predict(new, write("ties.csv", ties))["prediction"].to_pylist()
    assert (predicted == ["True", "False"]) == learns
    with pytest.raises(graphmill.GraphmillError, match="no relation that the model knows"):
        fitted.predict(new, write("ties.csv", ties + "x,y,hates\n"))


def test_direction_is_told_from_the_ways_that_programs_write_undirected_edges():
    random = np.random.default_rng(0)
    written = np.array(nx.barabasi_albert_graph(500, 4, seed=0).edges)
    assert not has_direction(*written.T, 500)
    assert not has_direction(*random.permuted(written, axis=1).T, 500)
    followers = random.integers(500, size=2000), random.zipf(1.5, 2000) % 500
    assert has_direction(*followers, 500)
