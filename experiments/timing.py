"""The benchmark's measurements. Each function runs in a fresh process, and returns a record."""

import contextlib
import dataclasses
import functools
import io
import itertools
import logging
import logging.handlers
import math
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock
lazy import resource  # which Windows lacks

import numpy as np
import scipy.sparse as sp
import torch
import torch.distributed as dist
lazy import pandas as pd

import ampgcl
from ampgcl_tools import answers, data, scoring, tables, train
from ampgcl_tools import eval as evaluation
from ampgcl_tools.embedder import Embedder
from experiments import fingerprints, graphs, structure_peers
from experiments.jobs import Record
from experiments.peers import PEERS
from experiments.store import ROOT

SEEDS = 3  # of a fit that is compared with a peer's
WARM_UP_NODES = 400

type Fit = tuple[np.ndarray, Record]


def in_fresh_processes(*calls: Callable[[], Record]) -> list[Record]:
    """Run the calls at once, each in a new process, and return their records."""
    with ProcessPoolExecutor(len(calls), multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(with_peak_memory, calls))


def with_peak_memory(call: Callable[[], Record]) -> Record:
    """Return the call's record, with the GB that this process or its largest child has held."""
    record = call()
    usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    unit = 1 if sys.platform == "darwin" else 1024
    return record | {"memory": max(used.ru_maxrss for used in usage) * unit / 1e9}


def seconds(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


@contextlib.contextmanager
def stage_times() -> Iterator[dict[str, float]]:
    """Yield a dict that, on exit, gets the seconds of each stage that the log announced."""
    log = logging.getLogger("ampgcl")
    handler = logging.handlers.BufferingHandler(capacity=10**6)
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    stages: dict[str, float] = {}
    try:
        yield stages
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    marks = [(r.getMessage(), r.created) for r in handler.buffer if getattr(r, "stage", False)]
    for (name, started), (_, ended) in itertools.pairwise([*marks, ("", time.time())]):
        stages[name] = stages.get(name, 0) + ended - started


@dataclasses.dataclass
class Timer:
    data_dir: Path
    device: str = "cpu"
    peer_python: str | None = None

    def graph(self, name: str) -> data.Graph:
        """Return a graph that `graphs.load` knows, or a generated one of NODESxEDGES."""
        if not name[0].isdigit():
            return graphs.load(name, self.data_dir)
        nodes, edges = map(int, name.split("x"))
        return data.generate(nodes, 2 * edges / nodes, n_classes=40)

    def now(self) -> float:
        if self.device.startswith("cuda"):
            torch.cuda.synchronize(self.device)
        return time.perf_counter()

    def fit(self, graph: data.Graph, method: str, seed: int, params: dict) -> Fit:
        """Return the embedding, and the seconds of the fit, of an epoch and of our stages."""
        if method in structure_peers.NAMES:
            return structure_peers.fit(method, graph.adjacency, seed, self.peer_python)
        started = self.now()
        if method in PEERS:
            peer = PEERS[method](graph, seed, self.device, **params)
            ends = [self.now() for _ in peer.run_epochs()]
            z = peer.embed()
            epoch = np.diff(ends).mean() if len(ends) > 1 else math.nan
            return z, {"fit": self.now() - started, "epoch": epoch}
        model = train.make_model(method, graph.name, seed=seed, device=self.device, **params)
        group = dist.group.WORLD if dist.is_initialized() else None
        ends = []  # of the steps
        with stage_times() as stages:
            z = model.fit_transform(
                graph.x, graph.adjacency, group=group, progress=lambda *_: ends.append(self.now())
            )
        record: Record = {"fit": self.now() - started, "stages": stages}
        record["step"] = np.median(np.diff(ends))
        record["epoch"] = record["step"] * math.ceil(len(z) / model.settings_.batch_size)
        record["loss"] = sum(curve[-1] for curve in model.history_.values())
        return z, record

    def warm_up(self, graph: data.Graph, method: str, params: dict) -> None:
        """Fit a few of the graph's rows, so that imports and first calls are not timed."""
        if method not in structure_peers.NAMES:  # the outside ones do so themselves
            nodes = min(WARM_UP_NODES, graph.adjacency.shape[0])
            small = data.generate(nodes)
            small.x = None if graph.x is None else graph.x[:nodes]
            self.fit(small, method, 0, params | {"epochs": 2})

    def alone(self, name: str, method: str = "ampgcl", **params: object) -> Record:
        """Return the record of one warm fit."""
        graph = self.graph(name)
        self.warm_up(graph, method, params)
        if dist.is_initialized():
            dist.barrier()
        return self.fit(graph, method, 0, params)[1]

    def side_by_side(self, name: str, methods: dict[str, dict], scored: bool = True) -> Record:
        """Return each method's median fit, with its mean accuracy. The methods take turns."""
        graph = self.graph(name)
        fits: dict[str, list[Fit]] = {method: [] for method in methods}
        for method, params in methods.items():
            self.warm_up(graph, method, params)
        for seed in range(SEEDS):
            for method, params in methods.items():
                fits[method].append(self.fit(graph, method, seed, params))
        record = {}
        for method, runs in fits.items():
            record[method] = sorted((run for _, run in runs), key=lambda r: r["fit"])[SEEDS // 2]
            if scored:
                labels = graph.require_labels()
                scores = [scoring.score(z, labels, graph.split(i)) for i, (z, _) in enumerate(runs)]
                record[method]["accuracy"] = np.mean([score["accuracy"] for score in scores])
        return record

    def sweep(self, cases: dict[str, tuple[str, str, dict]]) -> Record:
        """Return the seconds of an epoch for each case: a graph, a method and its params."""
        return {key: self.alone(g, m, **params)["epoch"] for key, (g, m, params) in cases.items()}

    def streams(self, name: str, preset: str) -> Record:
        """Return the records of a fit with CUDA streams, and of one without."""
        record = {}
        for key, on in {"with": True, "without": False}.items():
            with mock.patch.object(ampgcl.Network, "use_streams", on):
                record[key] = self.alone(name, preset=preset, steps=50)
        return record

    def worker(self, name: str, rank: int, count: int, meeting: str) -> Record:
        """Return the record of one CPU worker's part in a fit, on one thread."""
        with fingerprints.one_thread(), contextlib.ExitStack() as stack:
            if count > 1:
                os.environ["GLOO_SOCKET_IFNAME"] = socket.if_nameindex()[0][1]  # the loopback
                store = dist.FileStore(meeting, count)
                dist.init_process_group("gloo", store=store, rank=rank, world_size=count)
                stack.callback(dist.destroy_process_group)
            return Timer(self.data_dir).alone(name)

    def workers(self, name: str, count: int) -> Record:
        """Return the record of the slowest among workers that share a fit."""
        with tempfile.TemporaryDirectory() as scratch:
            work = functools.partial(self.worker, name, count=count, meeting=f"{scratch}/meeting")
            records = in_fresh_processes(*(functools.partial(work, rank) for rank in range(count)))
        return max(records, key=lambda record: record["fit"])

    def command(self, arguments: Sequence[str]) -> Record:
        """Return the seconds of train.py from start to exit. Paths start at the data's folder."""
        self.data_dir.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            flags = [f"--out={scratch}/run", "--data-dir=.", f"--device={self.device}"]
            command = [sys.executable, str(ROOT / "train.py"), *arguments, *flags]
            started = time.perf_counter()
            done = subprocess.run(command, cwd=self.data_dir, capture_output=True, text=True)
            if done.returncode:
                raise ChildProcessError(done.stderr.strip().rpartition("\n")[2])
            return {"seconds": time.perf_counter() - started}

    def answers(self, name: str, columns: int) -> Record:
        """Return the seconds of each step from a generated graph's tables to its answers."""
        graph = self.graph(name)
        self.warm_up(graph, "ampgcl", {})
        source, target = sp.triu(graph.adjacency).nonzero()
        edges = pd.DataFrame({"source": source, "target": target})
        x = np.asarray(graph.x)[:, :columns]
        nodes = pd.DataFrame(x).add_prefix("x").reset_index(names="id")
        labels = graph.require_labels()
        labels[len(labels) // 5 :] = data.UNLABELLED
        embedder = Embedder(ampgcl.AMPGCL(device=self.device))
        read = tables.read_graph(edges, nodes)
        record = {"read": seconds(tables.read_graph, edges, nodes)}  # warm, as the fit is
        z, fit = self.fit(read, "ampgcl", 0, {})
        record["fit"] = fit["fit"]
        record["transform"] = seconds(embedder.fit(edges, nodes).transform, edges, nodes)
        record["labels"] = seconds(lambda: answers.predict_labels(z, labels, graph=read))
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            edges.to_csv(f"{folder}/edges.csv", index=False)
            nodes.to_csv(f"{folder}/nodes.csv", index=False)
            flags = [f"--{table}={folder}/{table}.csv" for table in ("edges", "nodes")]
            flags += [f"--out={folder}/run", f"--device={self.device}"]
            record["train"] = seconds(train.main, flags)
            for answer in ("links", "neighbours", "clusters"):
                record[answer] = seconds(evaluation.main, [f"{folder}/run", f"--{answer}=10"])
        return record
