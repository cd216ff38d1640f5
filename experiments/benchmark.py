"""Speed and memory, ours beside the peers'. Run nothing else meanwhile.

python -m experiments.benchmark [--device cuda] [--only fits scale ...]
"""

import argparse
import dataclasses
import importlib.util
import itertools
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ampgcl
import eval as evaluation
import train
from experiments import report, source, store
from experiments.jobs import Record
from experiments.measure import Case, Clock, gigabytes
from experiments.peer_settings import PEERS
from experiments.report import Paragraphs, table

SMALL, LARGE = ("cora", "citeseer"), ("computers", "cs")
COMPARED = {  # on CS, ASP's and GRACE's n x n matrices would need most of the memory, or more
    "cora": ("AMPGCL", "paper", "MVUGRL", *PEERS),
    "citeseer": ("AMPGCL", "paper", "ASP", "CCA-SSG", "DGI", "GRACE"),
    "texas": ("AMPGCL", "paper", "ASP"),
    "actor": ("AMPGCL", "paper", "ASP", "CCA-SSG", "DGI", "GRACE"),
    "computers": ("AMPGCL", "ASP", "CCA-SSG", "DGI", "GRACE"),
    "cs": ("AMPGCL", "CCA-SSG", "DGI"),
}
SIZES = (2500, 5000, 10_000, 15_000, 20_000, 30_000, 40_000, 50_000, 60_000)
DEGREES, HOPS = (3, 6, 9, 12, 15), (0, 6, 10, 20, 30)
LARGEST_FOR_ASP = 15_000  # nodes
ARXIV, MILLION = "169343x1166243", "1000000x10000000"
READ_TABLES = "import train; train.read_graph(train.parse(None))"


def sized(nodes: int) -> str:
    """A generated graph with ogbn-arxiv's mean degree."""
    return f"{nodes}x{7 * nodes}"


def of_degree(degree: int) -> str:
    return f"5000d{degree}"


class Bench:
    """Measures on demand, and keeps every result in one JSON file."""

    def __init__(self, folder: Path, data_dir: Path, device: str = "cpu"):
        self.data_dir, self.device = str(data_dir), str(ampgcl.as_device(device))
        self.path = folder / f"benchmark-{self.device.split(':')[0]}.json"
        self.records, self.measuring = store.read_json(self.path), False

    def cached(self, key: str, take: Callable[[], Record]) -> Record:
        if self.records.get(key, {}).get("code") == source.CODE:
            return self.records[key]
        if not self.measuring:
            return {}
        print(f"measuring {key}", file=sys.stderr, flush=True)
        try:
            self.records[key] = take() | {"code": source.CODE}
        except subprocess.CalledProcessError as error:
            print(f"  not measured: {error.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
            return {}
        store.write_json(self.path, self.records)
        return self.records[key]

    def __call__(self, graph: str, method: str, whole: bool = True, **options: Any) -> Record:
        case = Case(graph, method, whole, **options)

        def take() -> Record:
            request = [json.dumps(dataclasses.asdict(case)), self.device, self.data_dir]
            command = [sys.executable, "-m", "experiments.measure", *request]
            done = subprocess.run(command, capture_output=True, text=True, check=True)
            return json.loads(done.stdout)

        return self.cached(case.key, take)

    def command(self, name: str) -> Record:
        """train.py from start to exit."""

        def take() -> Record:
            with tempfile.TemporaryDirectory() as scratch:
                graph = [name, edge_list(scratch, 20_000, 200_000)] if name == "--edges" else [name]
                flags = ["--out", f"{scratch}/run", "--data-dir", self.data_dir]
                return whole_process("train.py", *graph, *flags, "--device", self.device)

        return self.cached(f"train.py {name}", take)

    def machine(self) -> Record:
        def take() -> Record:
            clock, a = Clock(self.device), torch.randn(2048, 2048, device=self.device)
            for attempt in range(10):
                with clock.stage(str(attempt)):
                    a @ a
            gflops = round(2 * 2048**3 / min(clock.values()) / 1e9)
            machine = {"name": processor(self.device), "gflops": gflops}
            return machine | {"versions": train.versions(), "commit": source.commit()}

        return self.cached("machine", take)


def processor(device: str) -> str:
    if "cuda" in device:
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{torch.get_num_threads()} cores of {found[1] if found else platform.processor()}"


def whole_process(*arguments: str) -> Record:
    """Seconds and peak memory, from start to exit."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, arguments, stderr="see above")
    return {"seconds": round(time.perf_counter() - started, 2), "memory": gigabytes(usage)}


def edge_list(folder: str, nodes: int, edges: int) -> str:
    """Written in pieces, as a child inherits this process's peak memory."""
    path, rng = f"{folder}/edges.csv", np.random.default_rng(0)
    with open(path, "w") as file:
        file.write("source,target\n")
        for _ in range(edges // 10_000):
            pairs = rng.integers(nodes, size=(10_000, 2)).tolist()
            file.writelines(f"n{a},n{b}\n" for a, b in pairs)
    return path


def cells(record: Record, *names: str) -> list[str]:
    return [f"{float(f'{record[name]:.3g}'):g}" if name in record else "" for name in names]


def ratio(slow: Record, fast: Record, *names: str) -> str:
    if not slow or not fast:
        return "not measured"
    return f"{sum(slow[name] for name in names) / sum(fast[name] for name in names):.1f}x"


def fits(bench: Bench) -> Paragraphs:
    rows, records, peak = [], {}, bench.machine()["gflops"]
    for graph, methods in COMPARED.items():
        for method in methods:
            whole = graph == "cora" or method in ("AMPGCL", "CCA-SSG") and graph in SMALL + LARGE
            record = records[graph, method] = bench(graph, method, whole)
            fit = cells(record if whole else {}, "fit", "accuracy")
            share = f"{record['gflops'] / peak:.0%}" if "gflops" in record else ""
            rows.append([graph, method, *fit, *cells(record, "epoch", "encode", "memory"), share])
    compared = [("AMPGCL", "fit", "CCA-SSG", graph) for graph in SMALL + LARGE] + [
        ("AMPGCL", "fit", "ASP", "cora"),
        ("paper", "epoch", "ASP", "cora"),
        ("paper", "epoch", "ASP", "actor"),
        ("paper", "encode", "ASP", "cora"),
        ("AMPGCL", "encode", "ASP", "cora"),
        ("MVUGRL", "fit", "GRACE", "cora"),
    ]
    ratios = [
        [ours, stage, peer, graph, ratio(records[graph, peer], records[graph, ours], stage)]
        for ours, stage, peer, graph in compared
    ]
    yield "## Against the peers"
    yield """AMPGCL and MVUGRL are the defaults, and `paper` is AMPGCL's preset. A fit builds the
        views, trains, and encodes every node. An epoch is one pass over all nodes; ours is scaled
        from the time of a step. Encoding starts from built views, and ends with the result."""
    yield table(["ours", "stage", "against", "graph", "our speed over theirs"], ratios)
    yield """Accuracy is of the one timed run, with seed 0. Rows without a fit ran three epochs. The
        last column is a step's rate in dense matrix products, over the machine's peak."""
    headings = ["fit, s", "accuracy, %", "epoch, s", "encode, s", "peak, GB", "of product peak"]
    yield table(["graph", "method", *headings], rows)


def scale(bench: Bench) -> Paragraphs:
    def epochs(graph: str, nodes: int) -> list[str]:
        default, paper = bench(graph, "AMPGCL"), bench(graph, "paper", whole=False)
        asp = bench(graph, "ASP", whole=False) if nodes <= LARGEST_FOR_ASP else {}
        ours = cells(default, "fit", "memory", "epoch") + cells(paper, "epoch")
        return ours + cells(asp, "epoch", "memory")

    large = [(graph, "AMPGCL") for graph in (sized(20_000), sized(200_000), ARXIV, MILLION)]
    large += [(sized(nodes), "MVUGRL") for nodes in (10_000, 50_000, 100_000)]
    rows = []
    for graph, method in large:
        sizes = (f"{int(size):,}" for size in graph.split("x"))
        rows.append([method, *sizes, *cells(bench(graph, method), "fit", "transform", "memory")])
    few, many = (bench(sized(nodes), "AMPGCL") for nodes in (20_000, 200_000))
    yield "## Scale"
    yield f"""These graphs are generated, with 128 dense features and 40 classes. The third has
        ogbn-arxiv's size. From 20,000 to 200,000 nodes, fit + transform time grows
        {ratio(many, few, "fit", "transform")}, and peak memory {ratio(many, few, "memory")}."""
    yield table(["method", "nodes", "edges", "fit, s", "transform, s", "peak, GB"], rows)

    headings = ["default fit, s", "peak, GB", "default epoch, s", "`paper` epoch, s"]
    headings += ["ASP epoch, s", "ASP peak, GB"]
    yield f"""By size, at mean degree 14 (the paper's Section 5.6). ASP's memory grows with n², so
        it stops at {LARGEST_FOR_ASP:,} nodes."""
    yield table(["nodes", *headings], [[f"{n:,}", *epochs(sized(n), n)] for n in SIZES])
    yield "By maximum degree, at 5,000 nodes."
    yield table(["degree", *headings], [[d, *epochs(of_degree(d), 5000)] for d in DEGREES])
    yield "By the number of hops, on Cora."
    by_hops = [cells(bench("cora", "paper", False, hops=hops), "epoch")[0] for hops in HOPS]
    yield table(["h", *HOPS], [["`paper` epoch, s", *by_hops]])


def stages(bench: Bench) -> Paragraphs:
    def read_long_list() -> Record:
        with tempfile.TemporaryDirectory() as scratch:
            return whole_process("-c", READ_TABLES, "--edges", edge_list(scratch, 10**6, 10**7))

    names = ("load", "features", "kNN", "hops", "steps", "encode", "fit", "transform", "probe")
    rows = [[graph, *cells(bench(graph, "AMPGCL"), *names)] for graph in (*SMALL, *LARGE, ARXIV)]
    yield "## Where the time goes"
    yield """Seconds through the API, for AMPGCL's default. `features` checks and scales the inputs.
        `probe` scores one embedding."""
    yield table(["graph", *names], rows)

    commands = ("--help", "demo", "texas", "cora", "computers", "cs", "--edges")
    runs = {f"`{name}`": bench.command(name) for name in commands}
    runs["only reading 10M edges between 1M ids"] = bench.cached("read edges", read_long_list)
    yield """Through the command line, from start to exit. `--help` is the start-up. With labels,
        most of the time goes to scoring the result and the two controls. `--edges` is a list of
        200,000 edges between 20,000 nodes without features."""
    rows = [[name, *cells(record, "seconds", "memory")] for name, record in runs.items()]
    yield table(["`python train.py`", "seconds", "peak, GB"], rows)


def streams(bench: Bench) -> Paragraphs:
    yield "## CUDA streams"
    if "cuda" not in bench.device:
        yield "Not measured: this needs `--device cuda`."
        return
    rows = []
    for graph, method in itertools.product(("cora", "cs", ARXIV), ("AMPGCL", "paper")):
        on, off = (bench(graph, method, False, streams=streams) for streams in (True, False))
        rows.append(
            [graph, method, *cells(on, "step"), *cells(off, "step"), ratio(off, on, "step")]
        )
    yield table(["graph", "method", "step with, s", "without, s", "gain"], rows)


SECTIONS = {"fits": fits, "scale": scale, "stages": stages, "streams": streams}


def write(bench: Bench, args: argparse.Namespace) -> Paragraphs:
    bench.measuring = True
    machine = bench.machine()
    yield "# Speed and memory"
    yield f"""Written by `python -m experiments.benchmark --device {args.device}`, on
        {machine["name"]} (matrix-product peak {machine["gflops"]} GFLOP/s), with torch
        {machine["versions"]["torch"]}, at commit {machine["commit"]}. Each figure is one run in
        a fresh process, after its imports. Peak memory includes Python and torch."""
    for name, section in SECTIONS.items():
        bench.measuring = name in args.only
        yield from section(bench)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cpu", help="default: cpu")
    add("--only", nargs="*", choices=SECTIONS, default=SECTIONS, help="what to measure")
    add("--report", type=Path, help="default: benchmark.md in --out")
    store.add_folders(parser, "runs/results")
    args = parser.parse_args()
    if not importlib.util.find_spec("torch_geometric"):
        print('the peers are not measured: pip install ".[bench]"', file=sys.stderr)
    with evaluation.plain_errors():
        bench = Bench(args.out, args.data_dir, args.device)
        report.save(args.report or args.out / "benchmark.md", write(bench, args))


if __name__ == "__main__":
    main()
