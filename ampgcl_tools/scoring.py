"""The protocol: a linear probe and k-means on an embedding, beside the untrained controls."""

import contextlib
import copy
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import scipy.sparse as sp
lazy from sklearn import metrics
lazy from sklearn.cluster import KMeans
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.preprocessing import normalize
lazy from sklearn.utils.extmath import randomized_svd
lazy from threadpoolctl import threadpool_limits

from ampgcl import Matrix, as_features, gcn_normalize, log, stage
from ampgcl_tools import data

STRENGTHS = (0.01, 0.1, 1, 10, 100, 1000, 10_000)  # the probe's C
HEADINGS = {
    "accuracy": "accuracy", "precision": "precision", "recall": "recall", "f1": "F1",
    "auc": "ROC AUC", "nmi": "NMI", "ari": "ARI",
}  # fmt: skip
COLUMNS = HEADINGS | {"average_precision": "avg. precision"}  # which only two classes have
LARGEST_CONTROL = 2e7  # entries of Â²X; past that, an SVD reduces X first
CONTROL_WIDTH = 512  # after that SVD
DENSE_SHARE = 0.1  # of entries filled, from which dense products are the quicker

type Scores = dict[str, float]


def main_metric(labels: np.ndarray) -> str:
    """Return the key in `Scores` by which methods are compared on these labels."""
    return "auc" if len(data.classes(labels)) == 2 else "accuracy"


def why_unscorable(labels: np.ndarray | None, split: data.Split | None) -> str | None:
    """Return the reason that a probe cannot be scored on this split, or None if it can."""
    if labels is None or split is None:
        return "there are no labels"
    if len(data.classes(labels)) < 2:
        return "the labels have only one class"
    if min(len(np.unique(labels[nodes])) for nodes in split) < 2:
        return "too few nodes share a label to make training, validation and test sets"
    return None


@contextlib.contextmanager
def quiet_solvers() -> Iterator[None]:
    """Let scikit-learn stop early and meet tiny classes in silence, on its own threads alone."""
    with warnings.catch_warnings(), threadpool_limits(1, "blas"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")  # they are classes
        yield


def unit_rows(z: Matrix, nodes: np.ndarray) -> Matrix:
    """Return these rows in float32, at unit length unless they are zero."""
    rows = z[nodes] if sp.issparse(z) else np.asarray(z)[nodes]  # it may be a DataFrame
    rows = normalize(rows).astype(np.float32, copy=False)
    if not sp.issparse(rows):
        return rows
    if rows.nnz > DENSE_SHARE * math.prod(rows.shape):
        return rows.toarray()
    rows.indices, rows.indptr = sp.safely_cast_index_arrays(rows)  # k-means takes only 32 bits
    return rows


def fit_path(
    z: Matrix, labels: np.ndarray, strengths: Iterable[float] = STRENGTHS, tolerance: float = 3e-5
) -> list[LogisticRegression]:
    """Return a logistic regression for each C. Each starts from the last, so they should rise."""
    # L-BFGS stops short on rows that differ little, so it gets them centred and at unit spread.
    # The penalty allows for that, and each fit is put back in z's own units.
    mean, spread = np.zeros(z.shape[1], z.dtype), 1.0
    if not sp.issparse(z):
        mean = z.mean(axis=0)
        spread = float(np.sqrt(z.var(axis=0).sum())) + 1e-4
        z = (z - mean) / spread
    solver = LogisticRegression(warm_start=True, tol=tolerance)
    probes = []
    for strength in strengths:
        solver.set_params(alpha=1 / (strength * spread**2))
        probe = copy.deepcopy(solver.fit(z, labels))
        probe.coef_ /= spread
        probe.intercept_ -= probe.coef_ @ mean
        probes.append(probe)
    return probes


def probabilities_of(probe: LogisticRegression, z: Matrix) -> np.ndarray:
    """Return the probe's (n, classes) probabilities in float64, where the surest still differ."""
    return probe.predict_proba(z.astype(float))


def roc_auc(probabilities: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean ROC AUC of each class against the rest, over the classes present."""
    present = np.flatnonzero(np.isin(classes, labels))
    areas = [metrics.roc_auc_score(labels == classes[c], probabilities[:, c]) for c in present]
    return float(np.mean(areas or 0.5))


def main_score(probe: LogisticRegression, z: Matrix, labels: np.ndarray) -> float:
    """Return the probe's ROC AUC if it has two classes, else its accuracy, as a percentage."""
    if len(probe.classes_) == 2:
        return 100 * roc_auc(probabilities_of(probe, z), probe.classes_, labels)
    return 100 * float(np.mean(probe.predict(z) == labels))


def fit_probe(
    z: Matrix, labels: np.ndarray, train: np.ndarray, validation: np.ndarray
) -> tuple[LogisticRegression, float]:
    """Return the logistic regression whose C does best on validation nodes, and its score there.

    Best is most accurate, and then likeliest. Two classes go by likelihood alone: a probe that
    calls every node the larger class can have the best AUC, and the best accuracy too.
    """
    with quiet_solvers():
        probes = fit_path(unit_rows(z, train), labels[train])
    z_validation = unit_rows(z, validation)
    truth = labels[validation, None] == probes[0].classes_

    def merit(probe: LogisticRegression) -> tuple[float, float]:
        probabilities = probabilities_of(probe, z_validation)
        right = truth[np.arange(len(truth)), probabilities.argmax(axis=1)].sum()
        likelihood = np.log(probabilities[truth] + 1e-9).sum()
        return right if len(probe.classes_) > 2 else 0, likelihood

    best = max(probes, key=merit)
    return best, main_score(best, z_validation, labels[validation])


def classifier_scores(probabilities: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> Scores:
    """Return percentages for (n, classes) probabilities. Precision, recall and F1 are macro."""
    predicted = classes[probabilities.argmax(axis=1)]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predicted, average="macro", zero_division=0
    )
    shares = {"accuracy": np.mean(predicted == labels), "precision": precision, "recall": recall}
    shares |= {"f1": f1, "auc": roc_auc(probabilities, classes, labels)}
    truth = labels[:, None] == classes
    if len(classes) == 2 and truth.any(axis=0).all():
        rarer = truth.sum(axis=0).argmin()
        ranked = (truth[:, rarer], probabilities[:, rarer])
        shares["average_precision"] = metrics.average_precision_score(*ranked)
    return {name: 100 * float(share) for name, share in shares.items()}


def cluster_scores(z: Matrix, labels: np.ndarray) -> Scores:
    """Return the NMI and ARI, in percent, between the labels and as many k-means clusters."""
    with quiet_solvers():
        clusters = KMeans(len(np.unique(labels)), n_init=3, random_state=0).fit_predict(z)
    return {
        "nmi": 100 * metrics.normalized_mutual_info_score(labels, clusters),
        "ari": 100 * metrics.adjusted_rand_score(labels, clusters),
    }


def score(z: Matrix, labels: np.ndarray, split: data.Split) -> Scores:
    """Return the probe's and k-means' percentages on the test nodes."""
    probe, validation = fit_probe(z, labels, split.train, split.validation)
    z_test = unit_rows(z, split.test)
    scores = classifier_scores(probabilities_of(probe, z_test), probe.classes_, labels[split.test])
    return scores | cluster_scores(z_test, labels[split.test]) | {"validation": validation}


def score_largest_class(labels: np.ndarray, split: data.Split) -> Scores:
    """Return the test percentages of always guessing the other nodes' largest class."""
    classes, counts = np.unique(
        labels[np.union1d(split.train, split.validation)], return_counts=True
    )
    return classifier_scores(np.tile(counts, (len(split.test), 1)), classes, labels[split.test])


def controls(graph: data.Graph) -> Iterator[tuple[str, Matrix]]:
    """Yield the names and rows of what a method must beat to be worth its training: X and Â²X."""
    if graph.x is None:
        return
    x = as_features(graph.x)
    yield "raw features", x
    nodes, columns = x.shape
    if columns > CONTROL_WIDTH and nodes * columns > LARGEST_CONTROL:
        left, values, _ = randomized_svd(x, CONTROL_WIDTH, n_iter=2, random_state=0)
        x = left * values
        log.info(f"for the 2-hop control, an SVD reduces {columns:,} features to {x.shape[1]}")
    hop = gcn_normalize(graph.adjacency)
    yield "2-hop features", hop @ (hop @ (x.toarray() if sp.issparse(x) else x))


def score_controls(graph: data.Graph, splits: Sequence[data.Split]) -> dict[str, list[Scores]]:
    """Return each control's scores on each split. It has no seed, so a fixed split counts once."""
    splits = splits[: len(graph.fixed_splits) or None]
    labels = graph.require_labels()
    scores = {"largest class": [score_largest_class(labels, split) for split in splits]}
    for name, z in controls(graph):
        stage(f"scoring the {name}")
        scores[name] = [score(z, labels, split) for split in splits]
    return scores


def mean_and_spread(values: Sequence[float]) -> str:
    """Return text such as `83.5 ± 0.4`."""
    spread = f" ± {np.std(values):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{spread}"


def table(rows: Mapping[str, Sequence[Scores]]) -> str:
    """Return a table with a line for each method, from its runs."""
    shown = [metric for metric in COLUMNS if any(metric in runs[0] for runs in rows.values())]
    lines = [["test nodes, %", *(COLUMNS[metric] for metric in shown)]]
    for name, runs in rows.items():
        columns = ([run[metric] for run in runs if metric in run] for metric in shown)
        lines.append([name, *(mean_and_spread(values) if values else "" for values in columns)])
    return aligned(lines)


def aligned(lines: Sequence[Sequence[str]]) -> str:
    """Return rows of a name and its figures as text in columns."""
    width, *widths = (max(map(len, column)) + 2 for column in zip(*lines, strict=True))
    rows = (
        name.ljust(width) + "".join(map(str.rjust, cells, widths, strict=True))
        for name, *cells in lines
    )
    return "\n".join(row.rstrip() for row in rows)
