"""From embeddings to each node's label, nearest neighbours and cluster."""

from typing import NamedTuple

import numpy as np
lazy from sklearn.cluster import KMeans
lazy from sklearn.preprocessing import normalize

from ampgcl import nearest_rows, require_memory, sample_indices
from ampgcl_tools import data, scoring
from ampgcl_tools.predictor import Predictor

EXACT_POOL = 40_000  # nodes among which the search for the nearest is exact
CLUSTERED = (20_000, 100_000)  # fewest and most nodes that place the centres
NODES_A_CENTRE = 200  # within those bounds; never fewer than 10
BYTES_A_PAIR = 150  # while pairs are found and written


class Predictions(NamedTuple):
    nodes: np.ndarray  # those without a label
    labels: np.ndarray  # class numbers
    confidence: np.ndarray  # the estimated chance that the label is right


class Pairs(NamedTuple):
    """Row numbers, by source, and within a source from the best down."""

    sources: np.ndarray
    targets: np.ndarray
    scores: np.ndarray


def as_labels(labels: np.ndarray) -> np.ndarray:
    """Return an array of class numbers, from a list or a Series too."""
    labels = np.asarray(labels)
    if labels.ndim != 1 or labels.dtype.kind not in "iuf" or np.isnan(labels).any():
        raise ValueError("labels must be a class number for each node, with -1 where it has none")
    return labels


def nodes_to_predict(labels: np.ndarray, kinds: np.ndarray | None) -> np.ndarray:
    """Return the nodes without a label, less any kind that has none: films say nothing of users."""
    blank = labels == data.UNLABELLED
    if kinds is not None:
        blank &= np.isin(kinds, [*np.unique(kinds[~blank]), data.NO_KIND])
    return np.flatnonzero(blank)


def predict_probabilities(
    z: np.ndarray, labels: np.ndarray, *, graph: data.Graph | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes whose label is -1, and their probabilities of each class, in class order.

    With `graph`, its edges and features are used beside z. Its own labels never are.
    """
    labels = as_labels(labels)
    predictor = Predictor(z, labels, graph)
    nodes = nodes_to_predict(labels, graph.kinds if graph else None)
    return nodes, predictor.probabilities(labels, nodes)


def predict_labels(
    z: np.ndarray, labels: np.ndarray, *, graph: data.Graph | None = None
) -> Predictions:
    """Return the likeliest class of each node whose label is -1, by `predict_probabilities`."""
    nodes, probabilities = predict_probabilities(z, labels, graph=graph)
    likeliest = data.classes(as_labels(labels))[probabilities.argmax(axis=1)]
    return Predictions(nodes, likeliest, probabilities.max(axis=1))


def require_count(k: int, what: str) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"the number of {what} must be a whole number from 1, got {k!r}")


def neighbours(z: np.ndarray, k: int, nodes: np.ndarray | None = None) -> Pairs:
    """Return the k nearest others of every node, or of these. Approximate past EXACT_POOL."""
    require_count(k, "neighbours")
    nodes = np.arange(len(z)) if nodes is None else np.unique(nodes)
    require_memory(BYTES_A_PAIR * len(nodes) * min(k, len(z)), f"{k:,} neighbours a node")
    z = normalize(z)
    cosines, found = nearest_rows(z[nodes], z, k + 1, EXACT_POOL)  # one may be the node itself
    keep = found != nodes[:, None]
    keep &= keep.cumsum(axis=1) <= k
    return Pairs(nodes[keep.nonzero()[0]], found[keep], cosines[keep].clip(-1, 1))


def clusters(z: np.ndarray, k: int, seed: int = 0) -> np.ndarray:
    """Return each node's cluster by k-means on unit rows. Cluster 0 is the largest."""
    require_count(k, "clusters")
    if k > z.shape[0]:
        raise ValueError(f"{z.shape[0]:,} nodes cannot make {k:,} clusters")
    z = normalize(z)
    enough = int(np.clip(NODES_A_CENTRE * k, *CLUSTERED))
    sample = z[sample_indices(z.shape[0], max(enough, 10 * k))]
    with scoring.quiet_solvers():
        found = KMeans(k, n_init=3, random_state=seed).fit(sample).predict(z)
    by_size = np.argsort(-np.bincount(found), kind="stable")
    return np.argsort(by_size)[found]
