"""Arrays as users bring them, for both methods."""

import logging
import sys
from pathlib import Path
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

import ampgcl
from ampgcl_tools import data, scoring

rng = np.random.default_rng(0)
X = (rng.random((40, 30)) < 0.3).astype(np.float32)
EDGES = np.stack(np.divmod(rng.choice(40 * 40, 90, replace=False), 40))  # none is repeated


def matrix(edges, weights=1.0):
    return sp.coo_array((np.broadcast_to(weights, edges.shape[1]), tuple(edges)), (40, 40))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "x", [X, 1 - X, X * rng.integers(1, 9, X.shape)], ids=["sparse", "dense", "counts"]
)
def test_feature_containers_agree(quick, x):
    expected, tensor = quick().fit_transform(x, EDGES), torch.tensor(x)
    forms = [
        x.astype("f8"),
        x.astype("i8"),
        x.astype("u1"),
        x.astype("f2"),
        np.asfortranarray(x),
        x.tolist(),
    ]
    forms += [sp.csr_matrix(x), sp.coo_array(x), sp.csc_array(x.astype(int)), sp.lil_array(x)]
    forms += [
        tensor.clone().requires_grad_(),
        tensor.bfloat16(),
        tensor.to_sparse(),
        tensor.to_sparse_csr(),
    ]
    forms += [x.astype(bool)] * int(x.max() == 1)
    for form in forms:
        np.testing.assert_array_equal(quick().fit_transform(form, EDGES), expected)


def test_edge_forms_agree(quick):
    expected, both = (
        quick().fit_transform(X, EDGES),
        np.unique(np.hstack([EDGES, EDGES[::-1]]), axis=1),
    )
    loops = np.hstack([EDGES, np.tile(np.arange(40), (2, 1))])
    forms = [
        EDGES.astype("i4"),
        EDGES.astype("u1"),
        EDGES.astype("f8"),
        EDGES.T,
        EDGES[::-1],
        both,
        loops,
    ]
    forms += [
        rng.permutation(EDGES.T),
        EDGES.T.tolist(),
        torch.tensor(EDGES),
        matrix(both),
        matrix(both, 1e6),
    ]
    forms += [
        torch.sparse_coo_tensor(both, torch.ones(both.shape[1]), (40, 40), check_invariants=True),
        sp.csr_matrix(matrix(EDGES)) > 0,
    ]
    for form in forms:
        np.testing.assert_array_equal(quick().fit_transform(X, form), expected)


def test_two_by_two_is_a_row_of_sources_and_a_row_of_targets():
    assert sp.triu(ampgcl.as_adjacency([[0, 1], [2, 3]])).nonzero()[1].tolist() == [2, 3]


def test_repeats_add_up_and_directions_merge_by_maximum(quick):
    merged = ampgcl.as_adjacency(matrix(np.array([[0, 0, 1], [1, 1, 0]]), np.array([2.0, 5, 3])))
    assert (merged[0, 1], merged[1, 0], merged.nnz) == (7, 7, 2)
    assert ampgcl.as_adjacency([[0, 0, 1], [1, 1, 0]])[1, 0] == 2
    weighted = quick().fit_transform(X, matrix(EDGES, rng.random(90)))
    assert abs(weighted - quick().fit_transform(X, EDGES)).max() > 0.01


AWKWARD = {
    "isolated nodes": (X, EDGES % 20),
    "components": (X, np.hstack([EDGES % 20, EDGES % 20 + 20])),
    "no edges": (X, np.empty((2, 0), int)),
    "an empty list": (X, []),
    "zero rows": (X * (np.arange(40) % 2)[:, None], EDGES),
    "all zero": (0 * X, EDGES),
    "equal rows": (np.tile(X[0], (40, 1)), EDGES),
    "a constant column": (np.c_[X, np.full(40, 7)], EDGES),
    "one column": (rng.random((40, 1)), EDGES),
    "mostly tiny values": (
        np.where(X[:, :2], rng.random((40, 2)), 1e-41 * rng.random((40, 2))),
        EDGES,
    ),
    "huge values": (1e30 * rng.random((40, 3)), EDGES),
    "fewer nodes than k": (X[:3], [[0, 1], [1, 2]]),
    "one node": (X[:1], []),
    "a last chunk of one node": (rng.random((1025, 4)), EDGES),
    "no features": (None, EDGES),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", ["auto", "paper"])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_graphs_give_finite_embeddings(quick, case, preset):
    x, edges = AWKWARD[case]
    z = quick(preset=preset).fit_transform(x, edges)
    assert z.dtype == np.float32 and len(z) == (40 if x is None else len(x))
    assert np.isfinite(z).all()


@pytest.mark.parametrize("components", [0, 8])
def test_a_zero_row_has_no_knn_neighbours(components):
    x = X * (np.arange(40) > 4)[:, None]
    knn = ampgcl.prepare(x, EDGES, ampgcl.Settings(components=components)).knn
    assert knn[:5].nnz == knn[:, :5].nnz == 0 < knn.nnz


@pytest.mark.parametrize("counts", [False, True])
def test_units_cost_no_quality(quick, counts):
    graph = data.generate(nodes=600, features=40, n_classes=3, signal=0.4)
    x, split = graph.x * (graph.x > 0.6) if counts else graph.x, graph.split(0)

    def accuracy(x):
        z = quick(dim=None, steps=5).fit_transform(x, graph.adjacency)
        return scoring.fit_probe(z, graph.labels, split.train, split.validation)[1]

    plain = accuracy(x)
    assert plain > 85
    for changed in (
        1e6 * x,
        1e-6 * x,
        -x,
        x * 10 ** np.linspace(-6, 6, 40),
        x + 1000 * (not counts),
    ):
        assert accuracy(changed) > plain - 2


def test_a_hub_and_equal_rows_stay_linear(monkeypatch):
    search = mock.Mock(wraps=ampgcl.most_similar)
    monkeypatch.setattr(ampgcl, "most_similar", search)
    nodes = 18_000
    star = np.stack([np.zeros(nodes, int), np.arange(nodes)])
    x = np.eye(2, dtype="f4")[np.arange(nodes) % 2]
    views = ampgcl.Views(ampgcl.prepare(x, star, settings := ampgcl.Settings()), settings)
    assert len(views.a.values()) + len(views.a_f.values()) <= (4 + 2 * settings.k) * nodes
    assert max(len(call.args[1]) for call in search.call_args_list) <= ampgcl.MOST_CANDIDATES


def test_without_features(quick, caplog):
    with caplog.at_level(logging.WARNING):
        model = quick().fit(None, EDGES)
    assert "derived from the graph's structure" in caplog.text
    np.testing.assert_array_equal(model.transform(None, EDGES[::-1]), model.embedding_)
    with pytest.raises(ValueError, match="most of the fitted edges are missing"):
        model.transform(None, 39 - EDGES)


def test_wide_features_are_never_stored_dense(quick):
    edges = np.random.default_rng(0).integers(1100, size=(2, 3000))
    x = sp.random_array((1100, 1100), density=0.01, random_state=0)
    _, views, _ = quick().fit(x, edges)._open(x, edges, None)
    assert all(hop.shape[1] < 1100 for hop in views.stored or [])


def test_a_users_own_knn_graph(quick):
    ring = np.stack([np.arange(40), np.roll(np.arange(40), 1)])
    model = quick().fit(X, EDGES, knn=ring)
    np.testing.assert_array_equal(
        model.transform(X, EDGES, knn=matrix(ring, 0.01)), model.embedding_
    )
    assert abs(model.transform(X, EDGES, knn=EDGES) - model.embedding_).max() > 0.01
    with pytest.raises(ValueError, match="your own knn graph"):
        model.transform(X, EDGES)
    with pytest.raises(ValueError, match="knn as a matrix must be 40 x 40"):
        quick().fit(X, EDGES, knn=sp.eye_array(3))


@pytest.mark.parametrize(
    ("x", "edges", "message"),
    [
        (np.where(X, np.nan, 0), EDGES, "finite.*nan"),
        (sp.csr_array(np.where(X, np.inf, 0)), EDGES, "finite.*inf"),
        (X.astype("f8") * 1e300, EDGES, "finite in float32"),
        (X.astype("f8") + 1.7e9, EDGES, "column 0 of x hardly varies"),
        (X.astype(str), EDGES, "x must hold numbers"),
        (X * 1j, EDGES, "complex"),
        (X[0], EDGES, r"two dimensions.*\(30,\)"),
        (X[:0], [], "at least one node"),
        (None, [], "no nodes"),
        (X, [[0], [-1]], "got -1"),
        (X, [[0], [40]], r"\[0, 40\), got 40"),
        (X, [[0], [1.5]], "got 1.5"),
        (X, [[0], [np.nan]], "got nan"),
        (X, [["a"], ["b"]], "edges must hold numbers.*Embedder"),
        (None, nx.path_graph(3), "got a Graph.*Embedder"),
        (X, np.ones((3, 5), int), r"\(3, 5\)"),
        (X, sp.eye_array(39), "40 x 40"),
        (X, matrix(EDGES, -2.0), "not negative, got -2"),
        (X, matrix(EDGES, np.inf), "got inf"),
        (None, [[0], [10**12]], r"1,000,000,000,001 nodes would need at least [\d,.]+ GB"),
    ],
)
def test_bad_arrays_are_refused(quick, x, edges, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(x, edges)


def test_a_frames_columns_are_matched_by_name(quick, graph, tmp_path):
    frame = pd.DataFrame(graph.x, columns=list("abcdefghijkl"))
    model = quick().fit(frame, graph.adjacency)
    model.save(tmp_path / "model.pt")
    loaded = type(model).load(tmp_path / "model.pt", "cpu")
    z = loaded.transform(frame.iloc[:, ::-1], graph.adjacency)
    np.testing.assert_array_equal(z, model.embedding_)
    with pytest.raises(ValueError, match="fitted on the columns .*'a'.* got .*'z'"):
        loaded.transform(frame.rename(columns={"a": "z"}), graph.adjacency)


@pytest.mark.skipif(sys.platform == "win32", reason="the check is not made on Windows")
@pytest.mark.parametrize("limit", ["process", "container"])
def test_a_memory_limit_is_heeded_at_once(method, monkeypatch, limit):
    if limit == "process":
        monkeypatch.setattr("resource.getrlimit", lambda _: (15 * 10**9, -1))
    else:
        monkeypatch.setattr(Path, "read_text", lambda _: "9000000000\n")
    with pytest.raises(ValueError, match=r"4,000,001 nodes .* and there are 1?\d\.\d GB"):
        method().fit(None, [[0, 1, 2], [1, 2, 4 * 10**6]])


@pytest.mark.parametrize(
    "vectors",
    [slice(0, 8), [(0, 8)], [[0, 8]], [slice(20, 80)], [slice(9, 3)], [slice(9), slice(8, 20)]],
)
def test_wrong_vectors_are_refused(quick, vectors):
    with pytest.raises(ValueError, match="vectors must be"):
        quick().fit(X, EDGES, vectors=vectors)


@pytest.mark.parametrize("kind", [bool, "Int64", "Float32", "boolean", object])
def test_a_frame_may_mix_types_of_number(kind):
    frame = pd.DataFrame(X).astype({0: kind})
    np.testing.assert_array_equal(ampgcl.as_features(frame).toarray(), X)
