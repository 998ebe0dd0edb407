import h5py
import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from support.graphs import dense, relation

from graphmill.errors import GraphmillError
from graphmill.graph.build import build_graph
from graphmill.graph.record import Adjacency, Graph, Nodes, Relation
from graphmill.storage.artifact import Artifact, write_artifact
from graphmill.storage.graphs import read_graph, write_graph


def small_graph(features=None, **keys):
    features = np.ones((3, 2)) if features is None else features
    return build_graph(
        np.array([0, 1]), np.array([1, 2]), features, np.array([0, -1, 1]), "ab", **keys
    )


def test_loops_are_dropped_and_repeats_merged():
    ends = np.array([[0, 1, 1, 0, 1], [1, 0, 1, 1, 2]])
    graph = build_graph(*ends, np.ones((3, 1)), np.zeros(3), "a")
    edges, cleaning_counts = graph.edges, graph.cleaning_counts
    assert dense(edges).tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert cleaning_counts == {"self_loops": 1, "repeated_edges": 2}


def test_an_edge_repeated_hundreds_of_times_survives():
    assert dense(relation(2, [(0, 1)] * 256)).tolist() == [[0, 1], [1, 0]]


def test_repeats_keep_the_largest_weight():
    edges = relation(4, [(0, 1), (1, 0), (1, 2), (1, 2), (2, 3)], weights=[3, 3, 1, 5, 0])
    assert dense(edges).tolist() == [[0, 3, 0, 0], [3, 0, 5, 0], [0, 5, 0, 0], [0, 0, 0, 0]]
    assert len(edges.indices) == 6
    assert edges.weighted_degrees.tolist() == [3, 8, 5, 0]


def test_a_row_lists_what_sends_to_it():
    edges = relation(3, [(0, 1), (1, 0), (1, 2)], weights=[2, 3, 4], directed=True)
    assert dense(edges).tolist() == [[0, 3, 0], [2, 0, 0], [0, 4, 0]]
    assert (edges.indptr.dtype, edges.indices.dtype) == (np.int64, np.int32)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: relation(3, [(0, 1), (1, 7)]), r"1 edges name a node outside 0 to 2, such as \[7"),
        (lambda: relation(3, [(0, 1), (1, 2)], weights=[1, -2]), "Edge 1 has the weight -2"),
        (lambda: relation(3, [(0, 1)], weights=[np.nan]), "Edge 0 has the weight nan"),
        (lambda: small_graph(np.array([[0, 0], [0, 0], [0, np.inf]])), "row 2, column 1 is inf"),
        (lambda: small_graph(np.ones((4, 2))), "3 labels for 4 rows"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(GraphmillError, match=message):
        make()


@pytest.mark.parametrize("features", [np.ones((3, 4)), np.eye(3, 4)], ids=["dense", "sparse"])
def test_graph_survives_its_file(tmp_path, features):
    ids = ["007", "7", "Zoë\0<b>"]
    write_graph(tmp_path / "g.h5", small_graph(features, ids=ids, weights=np.array([2, 3])), {})
    graph = read_graph(tmp_path / "g.h5")
    assert graph.nodes.ids.to_pylist() == ids
    assert sparse.issparse(graph.nodes.features) == (features.mean() < 0.4)
    assert np.array_equal(sparse.csr_array(graph.nodes.features).toarray(), features)
    assert (graph.nodes.labels.tolist(), graph.nodes.classes) == ([0, -1, 1], ["a", "b"])
    assert dense(graph.edges).tolist() == [[0, 2, 0], [2, 0, 3], [0, 3, 0]]


def test_graph_file_holds_several_types(tmp_path):
    people = small_graph().nodes
    films = Nodes(
        pa.array(["x"], pa.large_string()), np.ones((1, 5), np.float32), np.zeros(1), None
    )
    saw = Relation(Adjacency(np.array([0, 0, 0, 0, 2]), np.int32([0, 2])), "a/person", "film")
    write_graph(tmp_path / "g.h5", Graph({"a/person": people, "film": films}, {"saw": saw}), {})
    graph = read_graph(tmp_path / "g.h5")
    assert {name: len(nodes) for name, nodes in graph.node_types.items()} == {
        "a/person": 3,
        "film": 1,
    }
    assert graph.relations["saw"].source == "a/person"
    assert graph.relations["saw"].edges.indices.tolist() == [0, 2]
    with pytest.raises(GraphmillError, match="one node type"):
        _ = graph.nodes


def test_arrays_are_mapped_aligned_and_readable_by_h5py(tmp_path):
    arrays = {
        "odd": np.arange(3, dtype=np.int8),
        "a/b": np.eye(3)[:, ::2],
        "mask": np.array([True]),
    }
    arrays |= {"empty": np.empty((0, 4), np.float32), "scalar": np.array(2.5)}
    write_artifact(tmp_path / "a.h5", "test", arrays, {"n": 1}, {})
    artifact = Artifact(tmp_path / "a.h5", "test")
    with h5py.File(tmp_path / "a.h5") as file:
        for name, array in arrays.items():
            np.testing.assert_array_equal(artifact[name], array, strict=True)
            np.testing.assert_array_equal(file[name][()], array)
            assert not artifact[name].flags.owndata
            assert artifact[name].ctypes.data % 64 == 0


def test_digest_follows_content_and_not_cost(tmp_path):
    def digest(values, cost):
        write_artifact(tmp_path / "a.h5", "test", {"x": np.array(values)}, {}, {}, cost)
        return Artifact(tmp_path / "a.h5").digest

    assert digest([1, 2], {"seconds": 1}) == digest([1, 2], {"seconds": 2}) != digest([1, 3], {})


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    write_artifact(tmp_path / "a.h5", "test", {"x": np.ones(2)}, {}, {})
    with pytest.raises(TypeError):
        write_artifact(tmp_path / "a.h5", "test", {"x": np.array([object()])}, {}, {})
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
    assert Artifact(tmp_path / "a.h5")["x"].tolist() == [1, 1]


def test_unreadable_artifacts_are_named(tmp_path):
    path = tmp_path / "a.h5"
    write_artifact(path, "split", {"x": np.ones(999)}, {}, {})
    with pytest.raises(GraphmillError, match=r"a\.h5 holds a split artifact, not a graph"):
        read_graph(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(GraphmillError, match=r"a\.h5 has format version 99"):
        Artifact(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(GraphmillError, match=r"a\.h5 is missing, damaged"):
        Artifact(path)
