"""One method on one graph with one seed, and what is recorded of it."""

import dataclasses
import functools
import hashlib
import itertools
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.manifold import TSNE, SpectralEmbedding
from sklearn.metrics import roc_curve, silhouette_score
from sklearn.preprocessing import normalize

import ampgcl
import data
import eval as evaluation
import tables
import train
from experiments.peer_settings import PEERS, peer_settings

CONTROLS = ("raw features", "2-hop features")
REDUCERS = {
    "spectral": functools.partial(SpectralEmbedding, affinity="precomputed"),
    "svd": TruncatedSVD,
}
TUNING_SEEDS = 100  # from here on, a run is scored on validation nodes only
FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)

Record = dict[str, Any]


@dataclasses.dataclass
class Job:
    """`run` is both the seed and the split.

    `params` go to the estimator, except for `hide`, which keeps the test nodes out of training,
    and `keep`, which adds a figure's data to the record: "losses", "roc" or "map".
    """

    graph: str
    method: str
    run: int
    params: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def key(self) -> str:
        params = (f"{name}={value}" for name, value in sorted(self.params.items()))
        return " ".join([self.method, *params, f"run={self.run}"])

    def model(self) -> ampgcl.Estimator:
        params = {
            name: value for name, value in self.params.items() if name not in ("hide", "keep")
        }
        return train.make_model(self.method, self.graph, seed=self.run, **params)

    def recipe(self) -> str:
        """Changes when a setting does, whether it comes from a default, a preset or `auto`."""
        parts: list[Any] = [evaluation.STRENGTHS, ampgcl.__version__]
        if self.method in PEERS:
            parts.append(peer_settings(self.method, self.graph))
        elif self.method in train.METHODS:
            model = self.model()
            parts += [vars(model.resolve_settings()), model.preset]
            parts.append(model.ABLATIONS.get(model.ablation or ""))
            parts.append(model.preset != "paper" and rule_digest(model.choose_settings))
        return digest(parts)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


@functools.cache
def rule_digest(choose_settings: Callable[[ampgcl.Measures], dict[str, Any]]) -> str:
    """Of what `auto` chooses, over graphs of every size, degree, agreement and kind of feature."""
    sizes, agreements = (50, 200, 700, 2500, 10**4, 10**6), (-0.5, 0.03, 0.1, 0.2, 0.35, 0.9)
    graphs = itertools.product(sizes, sizes, (3, 10, 50), agreements, (False, True))
    return digest([choose_settings(ampgcl.Measures(*graph)) for graph in graphs])


@functools.lru_cache(2)
def load(name: str, data_dir: Path) -> data.Graph:
    """Besides the named datasets: more/NAME, lastfm, and generated-NODES-HOMOPHILY."""
    if name.startswith("generated"):
        _, nodes, homophily = name.split("-")
        return data.generate(int(nodes), homophily=float(homophily), seed=1)
    if name == "lastfm":
        edges, nodes = (f"{data_dir}/tables/lastfm/{file}.csv" for file in ("edges", "target"))
        return tables.read_graph(edges, nodes, tables.Options(label="target"))
    return data.load(f"{data_dir}/{name}.npz" if name.startswith("more/") else name, data_dir)


def embed(job: Job, graph: data.Graph, split: data.Split) -> tuple[Any, Record, Record]:
    """The job's embeddings, settings and loss curves."""
    if job.method in CONTROLS:
        return next(z for name, z in evaluation.controls(graph) if name == job.method), {}, {}
    if job.method in REDUCERS:
        width = min(job.params["width"], len(split.train))
        reducer = REDUCERS[job.method](n_components=width, random_state=job.run)
        return reducer.fit_transform(graph.adjacency.astype(float)).astype("f4"), {}, {}
    if job.method in PEERS:
        from experiments import peers

        fit = peers.fit(job.method, graph, split, job.run)
        return fit.z, peer_settings(job.method, graph.name), {"total": fit.losses}
    model, x, adjacency = job.model(), graph.x, graph.adjacency
    if job.params.get("hide") and x is not None:  # the test nodes arrive after training
        seen = np.setdiff1d(np.arange(x.shape[0]), split.test)
        z = model.fit(x[seen], adjacency[seen][:, seen]).transform(x, adjacency)
    else:
        z = model.fit_transform(x, adjacency)
    return z, vars(model.settings_), model.history_


def mean_roc(z: np.ndarray, labels: np.ndarray, split: data.Split) -> list[float]:
    """The true-positive rates, averaged over the classes."""
    probe, _ = evaluation.fit_probe(z, labels, split.train, split.validation)
    chances, truth = probe.predict_proba(normalize(z[split.test])).T, labels[split.test]
    curves = [roc_curve(truth == c, p)[:2] for c, p in zip(probe.classes_, chances, strict=True)]
    rates = [np.interp(FALSE_POSITIVE_RATES, *curve) for curve in curves]
    return np.mean(rates, axis=0).round(4).tolist()


def execute(job: Job, data_dir: Path) -> Record:
    ampgcl.log.setLevel(logging.ERROR)
    graph = load(job.graph, data_dir)
    labels, split = graph.require_labels(), graph.split(job.run)
    z, settings, losses = embed(job, graph, split)
    if job.run >= TUNING_SEEDS:
        validation = evaluation.fit_probe(z, labels, split.train, split.validation)[1]
        return {"validation": round(validation, 3), "width": z.shape[1]}
    scores = evaluation.score(z, labels, split)
    scores["main"] = scores[evaluation.main_metric(labels)]
    record: Record = {name: round(value, 3) for name, value in scores.items()}
    if job.params.get("keep") == "losses":
        record["losses"] = {name: [float(f"{v:.4g}") for v in y] for name, y in losses.items()}
    if job.params.get("keep") == "roc":
        record["roc"] = mean_roc(z, labels, split)
    if job.params.get("keep") == "map":
        points = 5 * TSNE(random_state=0).fit_transform(normalize(z))
        record["map"] = [*points.round().astype(int).T.tolist(), labels.tolist()]
        record["silhouette"] = round(float(silhouette_score(z, labels, metric="cosine")), 3)
    return record | {"settings": settings, "width": z.shape[1]}
