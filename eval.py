"""Score embeddings against labels, plot them, or list a node's nearest neighbours.

python eval.py DIR [--plot] [--similar ID]
"""

import argparse
import contextlib
import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from ampgcl import Matrix, as_features, densify, gcn_normalize, write_whole

if TYPE_CHECKING or not __package__:
    import data
    from console import plain_errors, say
else:
    from . import data
    from .console import plain_errors, say

STRENGTHS = (0.01, 0.1, 1, 10, 100, 1000, 10_000)  # the probe's C
HEADINGS = {
    "accuracy": "accuracy", "precision": "precision", "recall": "recall", "f1": "F1",
    "auc": "ROC AUC", "nmi": "NMI", "ari": "ARI",
}  # fmt: skip
LARGEST_CONTROL = 4e8  # entries of the dense Â²X
NEAREST = 10  # nodes that --similar lists
MAP_NODES = 3000
MAP_CLASSES = 20  # the largest, which get a colour

Scores = dict[str, float]


def main_metric(labels: np.ndarray) -> str:
    return "auc" if len(data.classes(labels)) == 2 else "accuracy"


def why_unscorable(labels: np.ndarray | None, split: data.Split | None) -> str | None:
    if labels is None or split is None:
        return "there are no labels"
    if len(data.classes(labels)) < 2:
        return "the labels have only one class"
    if min(len(np.unique(labels[nodes])) for nodes in split) < 2:
        return "too few nodes share a label to make training, validation and test sets"
    return None


def roc_auc(probe: LogisticRegression, z: Matrix, labels: np.ndarray) -> float:
    """The mean of each class against the rest, over the classes present."""
    columns = zip(probe.classes_, probe.predict_proba(z).T, strict=True)
    areas = [metrics.roc_auc_score(labels == c, chances) for c, chances in columns if c in labels]
    return float(np.mean(areas))


def judge(labels: np.ndarray) -> Callable[[LogisticRegression, Matrix, np.ndarray], float]:
    """The main metric, as a function of a probe, some rows and their labels."""
    return roc_auc if main_metric(labels) == "auc" else LogisticRegression.score


@contextlib.contextmanager
def quiet_solvers() -> Iterator[None]:
    # BLAS's threads and scikit-learn's own fight over the cores: one is three times as fast.
    with warnings.catch_warnings(), threadpool_limits(1, "blas"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def fit_probe(
    z: Matrix, labels: np.ndarray, train: np.ndarray, validation: np.ndarray
) -> tuple[LogisticRegression, float]:
    """The logistic regression on unit rows whose C does best on validation nodes, and how well."""
    z_train = normalize(z[train])
    z_validation = normalize(z[validation])
    fits = (delayed(LogisticRegression(C=c, max_iter=500).fit) for c in STRENGTHS)
    with quiet_solvers():
        threads = Parallel(torch.get_num_threads(), prefer="threads")
        probes = threads(fit(z_train, labels[train]) for fit in fits)
        results = [judge(labels)(probe, z_validation, labels[validation]) for probe in probes]
    return probes[np.argmax(results)], 100 * float(max(results))


def score(z: Matrix, labels: np.ndarray, split: data.Split) -> Scores:
    """Test-node percentages: the probe's (macro averages), and those of k-means."""
    probe, validation = fit_probe(z, labels, split.train, split.validation)
    z_test = normalize(z[split.test])
    truth = labels[split.test]
    predicted = probe.predict(z_test)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, predicted, average="macro", zero_division=0
    )
    with quiet_solvers():
        clusters = KMeans(len(np.unique(truth)), n_init=3, random_state=0).fit_predict(z_test)
    shares = {
        "accuracy": np.mean(predicted == truth),
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "auc": roc_auc(probe, z_test, truth),
        "nmi": metrics.normalized_mutual_info_score(truth, clusters),
        "ari": metrics.adjusted_rand_score(truth, clusters),
    }
    percentages = {name: 100 * float(share) for name, share in shares.items()}
    return percentages | {"validation": validation}


def controls(graph: data.Graph) -> Iterator[tuple[str, Matrix]]:
    """What a method must beat to be worth its training: X, and Â²X where it fits in memory."""
    if graph.x is None:
        return
    x = as_features(graph.x)
    if sp.issparse(x):  # k-means needs 32-bit indices, which this constructor prefers
        x = sp.csr_matrix((x.data, x.indices, x.indptr), x.shape)
    yield "raw features", x
    if np.prod(x.shape, dtype=float) <= LARGEST_CONTROL:
        normalised = gcn_normalize(graph.adjacency)
        yield "2-hop features", normalised @ (normalised @ densify(x))


def score_controls(graph: data.Graph, splits: Sequence[data.Split]) -> dict[str, list[Scores]]:
    """A control has no seed, so a fixed split is scored only once."""
    splits = splits[: len(graph.fixed_splits) or None]
    labels = graph.require_labels()
    return {name: [score(z, labels, split) for split in splits] for name, z in controls(graph)}


def mean_and_spread(values: Sequence[float]) -> str:
    spread = f" ± {np.std(values):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{spread}"


def table(rows: Mapping[str, Sequence[Scores]]) -> str:
    """A line for each method, from its runs."""
    lines = [["test nodes, %", *HEADINGS.values()]]
    for name, runs in rows.items():
        columns = ([run[metric] for run in runs] for metric in HEADINGS if metric in runs[0])
        lines.append([name, *map(mean_and_spread, columns)])
    return "\n".join(name.ljust(16) + "".join(c.rjust(13) for c in cells) for name, *cells in lines)


def nearest_nodes(z: np.ndarray, ids: list[str], wanted: str) -> list[str]:
    """A line for each of the nodes whose cosine with the wanted one is highest."""
    if wanted not in ids:
        raise ValueError(f"no node has the id {wanted!r}; ids look like {ids[0]!r}")
    node = ids.index(wanted)
    z = normalize(z)
    cosines = z @ z[node]
    nearest = [other for other in np.argsort(-cosines)[: NEAREST + 1] if other != node]
    return [f"{cosines[other]:6.3f}  {ids[other]}" for other in nearest[:NEAREST]]


def draw_map(axes: Any, z: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> None:
    """t-SNE of a sample of the nodes, with the largest classes in colour."""
    from matplotlib import colormaps
    from sklearn.manifold import TSNE

    if len(z) < 3:
        raise ValueError(f"a t-SNE map needs at least 3 nodes, got {len(z)}")
    shown = np.random.default_rng(0).permutation(len(z))[:MAP_NODES]
    tsne = TSNE(perplexity=min(30, len(z) / 3), random_state=0)
    points = tsne.fit_transform(normalize(z[shown]))
    sizes = np.bincount(labels[labels != data.UNLABELLED])
    largest = np.argsort(-sizes)[:MAP_CLASSES]
    axes.scatter(*points.T, s=6, color="lightgrey" if largest.size else "steelblue", linewidths=0)
    palette = colormaps["tab10" if len(largest) <= 10 else "tab20"]
    dots = []
    for i, label in enumerate(largest):
        members = points[labels[shown] == label]
        dots.append(axes.scatter(*members.T, s=6, color=palette(i)))
    if names:
        texts = [names[label].replace("$", r"\$") for label in largest]  # $ would start TeX
        axes.legend(dots, texts, markerscale=2, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(title="t-SNE of the embeddings", xticks=[], yticks=[])


def plot(path: Path, z: np.ndarray, labels: np.ndarray, names: list[str], losses: dict) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ValueError("--plot needs matplotlib: pip install matplotlib") from error
    figure = Figure(figsize=(12, 5), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_map(left, z, labels, names)
    for name, curve in losses.items():
        right.plot(curve, label=name)
    right.set(title="Training losses", xlabel="step")
    if losses:
        right.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    write_whole(path, picture.getvalue())


def read_part(path: Path, read: Callable[[Path], Any]) -> Any:
    try:
        return read(path)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is cut off or damaged: {error}") from error


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_run(folder: Path) -> tuple[dict[str, Any], np.ndarray, dict[str, Any]]:
    """What train.py wrote: the metrics, the embeddings and the nodes."""
    if not (folder / "metrics.json").exists():
        raise ValueError(f"{folder} holds no finished run: metrics.json is missing")
    run = read_part(folder / "metrics.json", read_json)
    nodes = read_part(folder / "nodes.json", read_json)
    z = read_part(folder / "embeddings.npy", np.load)
    if len(z) != run["nodes"]:
        raise ValueError(f"embeddings.npy has {len(z)} rows, but the run had {run['nodes']} nodes")
    return run, z, nodes


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Score, plot or search what training wrote.")
    parser.add_argument("folder", type=Path, help="the --out folder of a run")
    parser.add_argument("--plot", action="store_true", help="draw a t-SNE map and the loss curves")
    parser.add_argument("--similar", metavar="ID", help="list this node's nearest neighbours")
    args = parser.parse_args(argv)
    with plain_errors():
        run, z, nodes = read_run(args.folder)
        labels = np.array(nodes["labels"] or [data.UNLABELLED] * len(z))
        split = nodes["split"] and data.Split(*(np.array(part, int) for part in nodes["split"]))
        if args.plot:
            plot(args.folder / "plot.png", z, labels, nodes["classes"], run["losses"])
            say(f"wrote {args.folder / 'plot.png'}")
        unscorable = why_unscorable(labels, split)
        if args.similar is not None:
            ids = nodes["ids"] or list(map(str, range(len(z))))
            say("\n".join(nearest_nodes(z, ids, args.similar)))
        elif unscorable:
            say(f"{len(z):,} embeddings of width {z.shape[1]}; not scored: {unscorable}")
        else:
            stored = run.get("scores", {})  # none, if the run was stopped while scoring
            first_runs = {name: runs[:1] for name, runs in stored.items()}
            say(table(first_runs | {run["method"]: [score(z, labels, split)]}))


if __name__ == "__main__":
    main()
