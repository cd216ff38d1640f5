"""Whether today's code would repeat a stored run, judged by small seeded fits of its method."""

import contextlib
import dataclasses
import functools
import os
import zlib
from collections.abc import Iterator
from unittest import mock

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import ampgcl
from ampgcl_tools import console, data, scorecard, scoring, train
from experiments import jobs
from experiments.jobs import Job
from experiments.peers import PEERS

TOLERANCE = 2e-3  # absolute and relative: above another machine's rounding
STEPS = 3  # of a method that trains for long
ROWS = 24  # whose cosines are kept, as an embedding's axes may turn or flip
LARGE = 4000  # nodes, among which the approximate kNN search is no longer exact


def small_graphs() -> list[data.Graph]:
    """Return graphs with counts, measurements and no features. The names choose settings."""
    counts = data.generate(120, features=24, n_classes=3, signal=0.5)
    counts.x = sp.csr_array(np.floor(np.asarray(counts.x).clip(0)))
    measurements = data.generate(120, homophily=0.2, features=24, n_classes=2, signal=0.3)
    return [
        dataclasses.replace(counts, name="cora"),
        dataclasses.replace(measurements, name="texas"),
        dataclasses.replace(data.generate(300, n_classes=3), x=None),
    ]


@functools.cache
def of_the_scoring() -> list[float]:
    """Return every score, as a share of 1, of rows that need no fit and so do not vary."""
    numbers: list[float] = []
    for graph in small_graphs()[:2]:
        scored = (ampgcl.densify(graph.x), graph.require_labels(), graph.split(0))
        numbers += scoring.score(*scored).values()
        numbers += scorecard.score(*scored, *scorecard.hide_edges(graph.adjacency, 0)).values()
    return [percentage / 100 for percentage in numbers]


def of_a_fit(job: Job, graph: data.Graph, peer_python: str | None, **changes: int) -> list[float]:
    """Return the cosines of some rows with the next, and the last value of each loss."""
    job = Job(graph.name, job.method, 0, job.params | changes)
    z, record = jobs.embed(job, graph, peer_python)
    rows = normalize(ampgcl.densify(z[: ROWS + 1]))
    losses = [curve[-1] for curve in record.get("losses", {}).values() if curve]
    return [*(rows[1:] * rows[:-1]).sum(axis=1).tolist(), *losses]


def of_a_method(job: Job, peer_python: str | None) -> Iterator[float]:
    """Yield the numbers of each small fit, and of the settings that a brief fit does not show."""
    for graph in filter(job.suits, small_graphs()):
        if job.method in ("statistics", "answers"):
            yield from jobs.measure(Job(graph.name, job.method), graph).values()
        elif job.method in PEERS:
            peer = PEERS[job.method]
            checksum = zlib.crc32(repr(peer.ELSEWHERE).encode())
            yield from [peer.epochs, peer.patience, *checksum.to_bytes(4)]
            yield from of_a_fit(job, graph, peer_python, epochs=STEPS)
        elif job.params.get("preset") == "paper":
            yield train.make_model(job.method, graph.name, "paper").resolve_settings().steps
            yield from of_a_fit(job, graph, peer_python, steps=STEPS, epochs=0)
        else:
            yield from of_a_fit(job, graph, peer_python)
    if job.method in train.METHODS and "preset" not in job.params:
        large = data.generate(LARGE, features=16)
        with mock.patch.object(ampgcl.Views, "MOST_IN_FULL", 0):  # half-precision hops
            yield from of_a_fit(job, large, peer_python, exact_knn=1, steps=STEPS, dim=32)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Keep this process and its children to one thread, as a few fits magnify rounding."""
    limits = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1), mock.patch.dict(os.environ, limits):
            yield
    finally:
        torch.set_num_threads(threads)


def take(job: Job, peer_python: str | None = None) -> list[float]:
    """Return the fingerprint of the job's method and params, whatever its graph and run.

    For a peer that cannot run here, it is only the first part, which is the scoring's.
    """
    with console.log_to_console(verbose=False), one_thread():
        fits = of_a_method(job, peer_python) if job.can_run(peer_python) else ()
        return [*of_the_scoring(), *fits]


def match(a: list[float], b: list[float]) -> bool:
    return len(a) == len(b) and np.allclose(a, b, TOLERANCE, TOLERANCE)
