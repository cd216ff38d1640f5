"""One method on one graph with one seed, and what is recorded of it."""

import dataclasses
import functools
import logging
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
import scorecard
import tables
import train
from experiments import source
from experiments.peer_settings import PEERS, peer_settings

CONTROLS = ("raw features", "2-hop features")
RELEASED = "0.1.0"  # as a method: that version's default
OF_THE_JOB = ("hide", "keep", "card", "columns")  # params that the estimator does not get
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

    `params` go to the estimator, except for these:
    hide     keeps the test nodes out of training;
    keep     adds a figure's data to the record: "losses", "roc" or "map";
    card     hides a tenth of the edges, and measures the scorecard;
    columns  replaces the features: "none", "random" or "constant".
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
        params = {name: self.params[name] for name in self.params if name not in OF_THE_JOB}
        return train.make_model(self.method, self.graph, seed=self.run, **params)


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
    released: Any = job.method == RELEASED and source.released()
    model = released.AMPGCL(seed=job.run) if released else job.model()
    x = graph.x
    adjacency = graph.adjacency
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


def useless_columns(kind: str, nodes: int, seed: int) -> np.ndarray | None:
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 70, nodes)
    gender = np.eye(2)[rng.integers(2, size=nodes)]
    kinds = {"none": None, "random": np.c_[age, gender], "constant": np.ones((nodes, 1))}
    return kinds[kind]


def fill_scorecard(job: Job, graph: data.Graph, split: data.Split) -> Record:
    labels = graph.require_labels()
    if job.run >= TUNING_SEEDS:
        split = split._replace(test=split.validation)
    seen, hidden = scorecard.hide_edges(graph.adjacency, job.run)
    graph = dataclasses.replace(graph, adjacency=seen)
    if "columns" in job.params:
        graph.x = useless_columns(job.params["columns"], len(labels), job.run)
    z, _, _ = embed(job, graph, split)
    if job.method in CONTROLS:
        scores = {"many": scorecard.many(z, labels, split)}
    elif "ablation" in job.params:  # which spares the slow probe
        scores = {"five": scorecard.five(z, labels, split)}
    else:
        scores = scorecard.score(z, labels, split, seen, hidden)
    if job.method == "ampgcl" and job.params == {"card": True}:
        scores["many of 64"] = scorecard.many(z[:, :64], labels, split)
    return {name: round(value, 3) for name, value in scores.items()}


def execute(job: Job, data_dir: Path) -> Record:
    ampgcl.log.setLevel(logging.ERROR)
    graph = load(job.graph, data_dir)
    labels = graph.require_labels()
    split = graph.split(job.run)
    if job.params.get("card"):
        return fill_scorecard(job, graph, split)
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
