"""One timing, in a process of its own so that its peak memory is its own.

python -m experiments.measure '{"graph": "cora", "method": "AMPGCL"}' DEVICE DATA_DIR
"""

import collections
import contextlib
import dataclasses
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import ampgcl
import data
import eval as evaluation
from experiments.jobs import Job, Record
from experiments.peer_settings import PEERS


@dataclasses.dataclass(frozen=True)
class Case:
    graph: str  # a dataset, or NODESxEDGES, or NODESdMAX_DEGREE
    method: str  # AMPGCL, MVUGRL, paper (AMPGCL's preset), or a peer
    whole: bool = True  # a whole fit with its accuracy, or else three epochs
    streams: bool = True
    hops: int | None = None  # instead of the preset's

    @property
    def key(self) -> str:
        key = f"{self.graph} {self.method}" + ("" if self.hops is None else f" hops={self.hops}")
        return key + ("" if self.whole else " 3 epochs") + ("" if self.streams else " no streams")

    @property
    def job(self) -> Job:
        """The job that has this case's settings."""
        if self.method == "paper":
            hops = {} if self.hops is None else {"hops": self.hops}
            return Job(self.graph, "ampgcl", 0, {"preset": "paper", **hops})
        return Job(self.graph, self.method if self.method in PEERS else self.method.lower(), 0)


def make_graph(name: str, data_dir: Path) -> data.Graph:
    if not name[0].isdigit():
        return data.load(name, data_dir)
    nodes, size = map(int, name.replace("d", "x").split("x"))
    graph = data.generate(nodes, 2 * size / nodes if "x" in name else 0, n_classes=40)
    if "d" in name:  # each random matching gives every node one edge
        rng = np.random.default_rng(0)
        matchings = [rng.permutation(nodes).reshape(2, -1) for _ in range(size)]
        graph.adjacency = ampgcl.as_adjacency(np.hstack(matchings), nodes).sign()
    return graph


class Clock(collections.defaultdict[str, float]):
    """Seconds spent in each named stage."""

    def __init__(self, device: str):
        super().__init__(float)
        self.device = device

    def now(self) -> float:
        if self.device.startswith("cuda"):
            torch.cuda.synchronize()
        return time.perf_counter()

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = self.now()
        yield
        self[name] += self.now() - started

    def watching(self, owner: Any, attribute: str, name: str) -> Any:
        return mock.patch.object(owner, attribute, self.stage(name)(getattr(owner, attribute)))


def gigabytes(usage: Any) -> float:
    return round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, 3)


def peak_gigabytes() -> float:
    if sys.platform == "win32":  # which has no `resource`
        return float("nan")
    import resource

    return gigabytes(resource.getrusage(resource.RUSAGE_SELF))


def product_flops(work: Callable[[int], Any]) -> float:
    """Operations in dense matrix products, for one more step of `work`."""
    totals = []
    for steps in (1, 2):
        with torch.profiler.profile(with_flops=True) as profile:
            work(steps)
        totals.append(sum(event.flops for event in profile.key_averages() if "mm" in event.key))
    return totals[1] - totals[0]


def fit_ours(case: Case, graph: data.Graph, clock: Clock, **params: Any) -> ampgcl.Estimator:
    if not case.whole:  # at most 50 steps give an epoch's time, and the kNN search is not in it
        steps = min(50, round(3 * graph.adjacency.shape[0] / 512) + 1)
        params = {"steps": steps, "exact_knn": 8192} | params
    model = case.job.model().set_params(device=clock.device, **params)
    with (
        mock.patch.object(ampgcl.Network, "use_streams", case.streams),
        clock.watching(ampgcl, "make_inputs", "features"),
        clock.watching(ampgcl, "knn_graph", "kNN"),
        clock.watching(ampgcl, "approximate_knn_graph", "kNN"),
        clock.watching(model.Views, "__init__", "hops"),
        clock.watching(ampgcl, "train", "steps"),
        clock.watching(model.Network, "embed", "encode"),
        clock.watching(ampgcl, "compose", "encode"),
        clock.stage("fit"),
    ):
        model.fit(graph.x, graph.adjacency)
    clock["features"] -= clock["kNN"]
    return model


def measure(case: Case, device: str, data_dir: Path) -> Record:
    ampgcl.log.setLevel(logging.ERROR)
    clock, small = Clock(device), data.generate(nodes=200)
    with clock.stage("load"):
        graph = make_graph(case.graph, data_dir)
    nodes, split, real = graph.adjacency.shape[0], graph.split(0), not case.graph[0].isdigit()
    if case.method in PEERS:
        from experiments import peers

        def work(steps: int) -> Any:
            return peers.fit(case.method, graph, split, 0, device, steps)

        peers.fit(case.method, small, small.split(0), 0, device, 1)  # lazy imports are not timed
        with clock.stage("fit"):
            fit = peers.fit(case.method, graph, split, 0, device, None if case.whole else 3)
        z, step = fit.z, float(np.median(fit.epoch_seconds))
        clock.update(epoch=step, encode=fit.encode_seconds)
    else:

        def work(steps: int) -> Any:
            return fit_ours(case, graph, Clock(device), steps=steps)

        fit_ours(case, small, Clock(device), steps=1)
        model = fit_ours(case, graph, clock)
        z, step = model.embedding_, clock["steps"] / model.settings_.steps
        clock["epoch"] = step * nodes / min(model.settings_.batch_size, nodes)
        if case.whole:
            if not real:  # hold one result at a time
                del z, model.embedding_
            with clock.stage("transform"):
                z = model.transform(graph.x, graph.adjacency)
    on_gpu = device.startswith("cuda")
    peak = torch.cuda.max_memory_allocated() / 1e9 if on_gpu else peak_gigabytes()
    extra = {"step": step, "memory": peak}
    if case.whole and real:
        with clock.stage("probe"):
            extra["accuracy"] = evaluation.score(z, graph.require_labels(), split)["accuracy"]
    if case.graph == "cora" and case.method in ("AMPGCL", "CCA-SSG", "DGI", "GRACE"):
        extra["gflops"] = product_flops(work) / step / 1e9
    return {name: float(f"{value:.4g}") for name, value in (dict(clock) | extra).items()}


if __name__ == "__main__":
    case, device, data_dir = sys.argv[1:]
    print(json.dumps(measure(Case(**json.loads(case)), device, Path(data_dir))))
