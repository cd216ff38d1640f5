"""Results on disk, so that a long experiment can be stopped and resumed."""

import argparse
import collections
import concurrent.futures
import functools
import json
import multiprocessing
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import data
import train
from ampgcl import write_whole
from experiments import source
from experiments.jobs import Job, Record, execute, load


def write_json(path: Path, records: dict[str, Any]) -> None:
    """A line an entry."""
    lines = (f"{json.dumps(key)}: {json.dumps(records[key])}" for key in sorted(records))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def add_folders(parser: argparse.ArgumentParser, out: str) -> None:
    add = parser.add_argument
    add("--out", type=Path, default=Path(out), help=f"results, kept between calls (default: {out})")
    add("--data-dir", type=Path, default=data.default_data_dir(), help="where datasets are kept")


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, default=2, help="processes that share the cores")


def use_threads(count: int) -> None:
    torch.set_num_threads(count)
    threadpool_limits(count)


def stamp() -> Record:
    """The code and libraries that this process runs."""
    versions = train.versions() | {"commit": source.commit()}
    listed = " ".join(f"{name}={version}" for name, version in versions.items())
    return {"code": source.CODE, "versions": listed}


def timed(job: Job, data_dir: Path) -> tuple[Record, float]:
    started = time.perf_counter()
    record = execute(job, data_dir) | stamp()
    return record, time.perf_counter() - started


def seconds_needed(jobs: Iterable[Job], spent: dict[tuple[str, str], list[float]]) -> float:
    """A job takes as long as its method did on its graph, or else as long as a typical one."""
    usual = {kind: float(np.mean(seconds)) for kind, seconds in spent.items()}
    typical = sum(usual.values()) / len(usual)
    return sum(usual.get((job.graph, job.method), typical) for job in jobs)


class Store:
    """One JSON file a graph. It runs the jobs that it lacks, or that other code made."""

    def __init__(self, folder: Path, data_dir: Path, workers: int = 1):
        if workers < 1:
            raise ValueError(f"--workers must be at least 1, got {workers}")
        self.folder, self.data_dir, self.workers = folder, data_dir, workers
        self.records = functools.cache(lambda graph: read_json(self.path(graph)))
        self.missing: set[str] = set()  # graphs that cannot be had

    def path(self, graph: str) -> Path:
        return self.folder / f"{Path(graph).name}.json"

    def get(self, job: Job) -> Record | None:
        record = self.records(job.graph).get(job.key)
        return record if record and record.get("code") == source.CODE else None

    def put(self, job: Job, record: Record) -> None:
        self.records(job.graph)[job.key] = record
        write_json(self.path(job.graph), self.records(job.graph))

    def graph(self, name: str) -> data.Graph | None:
        if name not in self.missing:
            try:
                return load(name, self.data_dir)
            except (ValueError, OSError) as error:
                self.missing.add(name)
                print(f"{name} is not measured: {error}", file=sys.stderr)
        return None

    def run(self, jobs: Sequence[Job]) -> None:
        lacking = {(job.graph, job.key): job for job in jobs if not self.get(job)}
        found = {name for name in dict.fromkeys(graph for graph, _ in lacking) if self.graph(name)}
        todo = [job for job in lacking.values() if job.graph in found]
        threads = max(1, torch.get_num_threads() // self.workers)
        spawn = multiprocessing.get_context("spawn")
        pool = concurrent.futures.ProcessPoolExecutor(self.workers, spawn, use_threads, (threads,))
        spent = collections.defaultdict(list)
        try:
            pending = {pool.submit(timed, job, self.data_dir): job for job in todo}
            for done, future in enumerate(concurrent.futures.as_completed(pending), start=1):
                job, (record, seconds) = pending.pop(future), future.result()
                self.put(job, record)
                spent[job.graph, job.method].append(seconds)
                left = seconds_needed(pending.values(), spent) / self.workers / 60
                line = f"[{done}/{len(todo)}, about {left:.0f} min left] {job.graph}: {job.key}"
                print(line[:120], file=sys.stderr, flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
