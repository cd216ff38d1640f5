"""One method on one graph with one seed, and a resumable store of what came of it."""

import argparse
import concurrent.futures
import dataclasses
import functools
import hashlib
import json
import logging
import multiprocessing
import re
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import TruncatedSVD
from sklearn.manifold import TSNE, SpectralEmbedding
from sklearn.metrics import roc_curve, silhouette_score
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import ampgcl
import data
import eval as evaluation
import tables
import train
from experiments.peer_settings import CORA, peer_settings

CONTROLS = ("raw features", "2-hop features")
TINY = "generated-150-0.7"  # stands in for every dataset in the tests
TUNING_SEEDS = 100  # from here on, a run is scored on validation nodes only
REFERENCE_GRAPHS = [(200, 382, 3, 0.3), (9000, 2000, 30, 0.2), (10**5, 50, 4, 0.9)]

Record = dict[str, Any]


@dataclasses.dataclass
class Job:
    """`run` is both the seed and the split. `params` go to the estimator."""

    graph: str
    method: str
    run: int
    params: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def key(self) -> str:
        params = (f"{name}={value}" for name, value in sorted(self.params.items()))
        return " ".join([self.method, *params, f"run={self.run}"])

    def model(self) -> ampgcl.Estimator:
        params = {name: value for name, value in self.params.items() if name != "hide"}
        return train.make_model(self.method, self.graph, seed=self.run, **params)

    def recipe(self) -> str:
        """Changes when a setting does, whether it comes from a default, a preset or `auto`."""
        settings: Any = None
        if self.method in train.METHODS:
            counts = not re.match(r"generated|demo|\d", self.graph)
            graphs = (ampgcl.Measures(*measures, counts) for measures in REFERENCE_GRAPHS)
            settings = [vars(self.model().resolve_settings(graph)) for graph in graphs]
        elif self.method in CORA:
            settings = peer_settings(self.method, self.graph)
        parts = [settings, evaluation.STRENGTHS, ampgcl.__version__]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


@functools.lru_cache(2)
def load(name: str, data_dir: Path) -> data.Graph:
    """Besides the named datasets: more/NAME, lastfm, and generated-NODES-HOMOPHILY."""
    if name.startswith("generated"):
        _, nodes, homophily = name.split("-")
        return data.generate(int(nodes), homophily=float(homophily), seed=1)
    if name == "lastfm":
        folder = data_dir / "tables" / name
        flags = [
            f"--edges={folder / 'edges.csv'}",
            f"--nodes={folder / 'target.csv'}",
            "--label=target",
        ]
        return tables.read_graph(train.parse(flags))
    return data.load(str(data_dir / f"{name}.npz") if name.startswith("more/") else name, data_dir)


def embed(job: Job, graph: data.Graph, split: data.Split) -> tuple[Any, Record]:
    """The job's embeddings, and what else there is to record."""
    if job.method in CONTROLS:
        return next(z for name, z in evaluation.controls(graph) if name == job.method), {}
    if job.method in ("spectral", "svd"):
        reducer = (
            SpectralEmbedding(affinity="precomputed")
            if job.method == "spectral"
            else TruncatedSVD()
        )
        width = min(job.params["width"], len(split.train))
        reducer.set_params(n_components=width, random_state=job.run)
        return reducer.fit_transform(graph.adjacency.astype(float)).astype("f4"), {}
    if job.method in CORA:
        from experiments import peers

        fit = peers.fit(job.method, graph, split, job.run)
        return fit.z, {
            "settings": peer_settings(job.method, graph.name),
            "losses": {"total": fit.losses},
        }
    model = job.model()
    if job.params.get("hide"):  # train without the test nodes, then let them arrive
        assert graph.x is not None
        seen = np.setdiff1d(np.arange(graph.x.shape[0]), split.test)
        z = model.fit(graph.x[seen], graph.adjacency[seen][:, seen]).transform(
            graph.x, graph.adjacency
        )
    else:
        z = model.fit_transform(graph.x, graph.adjacency)
    return z, {"settings": vars(model.settings_), "losses": model.history_}


def mean_roc(z: np.ndarray, labels: np.ndarray, split: data.Split) -> list[float]:
    """The true-positive rate at 101 false-positive rates, averaged over the classes."""
    probe, _ = evaluation.fit_probe(z, labels, split.train, split.validation)
    chances, truth = probe.predict_proba(normalize(z[split.test])).T, labels[split.test]
    curves = [roc_curve(truth == c, p)[:2] for c, p in zip(probe.classes_, chances, strict=True)]
    return (
        np.mean([np.interp(np.linspace(0, 1, 101), *curve) for curve in curves], axis=0)
        .round(4)
        .tolist()
    )


def pictures(
    job: Job, z: Any, labels: np.ndarray, split: data.Split, losses: dict[str, list[float]]
) -> Record:
    """What the figures need, from the few runs that they show."""
    varied = set(job.params) - {"preset"} and job.graph != TINY
    if job.run or job.graph not in ("cora", "cornell", TINY) or job.method in CONTROLS or varied:
        return {}
    kept: Record = {"losses": {name: np.round(curve, 4).tolist() for name, curve in losses.items()}}
    if job.graph != "cornell" and job.method in ("ampgcl", "GCN"):
        kept["roc"] = mean_roc(z, labels, split)
    if (
        job.graph != "cornell"
        and job.method in ("ampgcl", "DGI")
        and set(job.params) <= {"preset", "steps"}
    ):
        points = TSNE(random_state=0).fit_transform(normalize(z))
        kept["map"] = [*(5 * points).round().astype(int).T.tolist(), labels.tolist()]
        kept["silhouette"] = round(float(silhouette_score(z, labels, metric="cosine")), 3)
    return kept


def execute(job: Job, data_dir: Path) -> Record:
    logging.getLogger("ampgcl").setLevel(logging.ERROR)
    graph = load(job.graph, data_dir)
    labels, split = graph.require_labels(), graph.split(job.run)
    z, record = embed(job, graph, split)
    losses = record.pop("losses", {})
    if job.run >= TUNING_SEEDS:
        scores = {"validation": evaluation.fit_probe(z, labels, split.train, split.validation)[1]}
        record.pop("settings", None)
    else:
        scores = evaluation.score(z, labels, split)
        scores["main"] = scores[evaluation.main_metric(labels)]
    record |= pictures(job, z, labels, split, losses)
    return (
        {name: round(value, 3) for name, value in scores.items()} | record | {"width": z.shape[1]}
    )


def use_threads(count: int) -> None:
    torch.set_num_threads(count)
    threadpool_limits(count)


def write_json(path: Path, records: dict[str, Any]) -> None:
    """A line an entry, and never half a file."""
    lines = (f"{json.dumps(key)}: {json.dumps(records[key])}" for key in sorted(records))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".part").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    path.with_suffix(".part").replace(path)


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def add_arguments(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path(out), help=f"results, kept between calls (default: {out})"
    )
    parser.add_argument("--data-dir", type=Path, default=data.default_data_dir())
    parser.add_argument("--workers", type=int, default=2, help="processes that share the cores")


class Store:
    """Results on disk, one JSON file a graph. It runs only the jobs that it lacks."""

    def __init__(self, folder: Path, data_dir: Path, workers: int = 1):
        self.folder, self.data_dir, self.workers = folder, data_dir, workers
        self.records = functools.cache(lambda graph: read_json(self.path(graph)))
        self.missing: dict[str, str] = {}  # graph -> why it cannot be had

    def path(self, graph: str) -> Path:
        return self.folder / f"{Path(graph).name}.json"

    def get(self, job: Job) -> Record | None:
        record = self.records(job.graph).get(job.key)
        return record if record and record["recipe"] == job.recipe() else None

    def values(self, jobs: Iterable[Job], metric: str) -> list[float]:
        return [record[metric] for record in map(self.get, jobs) if record]

    def graph(self, name: str) -> data.Graph | None:
        if name not in self.missing:
            try:
                return load(name, self.data_dir)
            except (ValueError, OSError) as error:
                self.missing[name] = str(error)
                print(f"{name} is not measured: {error}", file=sys.stderr)
        return None

    def run(self, jobs: Sequence[Job]) -> None:
        todo = list({(job.graph, job.key): job for job in jobs if not self.get(job)}.values())
        found = {name for name in dict.fromkeys(job.graph for job in todo) if self.graph(name)}
        todo = [job for job in todo if job.graph in found]
        threads, started = max(1, torch.get_num_threads() // self.workers), time.time()
        pool = concurrent.futures.ProcessPoolExecutor(
            self.workers, multiprocessing.get_context("spawn"), use_threads, (threads,)
        )
        try:
            futures = {pool.submit(execute, job, self.data_dir): job for job in todo}
            for done, future in enumerate(concurrent.futures.as_completed(futures), start=1):
                job = futures[future]
                stamp = {
                    "recipe": job.recipe(),
                    "versions": " ".join(map("=".join, train.versions().items())),
                }
                self.records(job.graph)[job.key] = future.result() | stamp
                write_json(self.path(job.graph), self.records(job.graph))
                left = (time.time() - started) / done * (len(todo) - done) / 60
                print(
                    f"[{done}/{len(todo)}, about {left:.0f} min left] {job.graph}: {job.key}"[:120],
                    file=sys.stderr,
                    flush=True,
                )
        finally:
            pool.shutdown(cancel_futures=True)
