"""Speed and memory, ours beside the peers'. Run nothing else meanwhile.

python -m experiments.benchmark [--device cuda] [--only fits scale ...]
"""

import argparse
import dataclasses
import importlib.util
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
import train
from experiments import jobs
from experiments.measure import Case, Clock, gigabytes
from experiments.peer_settings import CORA
from experiments.report import markdown_table

SMALL, LARGE = ("cora", "citeseer"), ("computers", "cs")
COMPARED = {  # on CS, ASP's and GRACE's n x n matrices would need most of the memory, or more
    "cora": ("AMPGCL", "paper", "MVUGRL", *CORA),
    "citeseer": ("AMPGCL", "paper", "ASP", "CCA-SSG", "DGI", "GRACE"),
    "actor": ("AMPGCL", "paper", "ASP", "CCA-SSG", "DGI", "GRACE"),
    "computers": ("AMPGCL", "ASP", "CCA-SSG", "DGI", "GRACE"),
    "cs": ("AMPGCL", "CCA-SSG", "DGI"),
}
SIZES = (2500, 5000, 10_000, 15_000, 20_000, 30_000, 40_000, 50_000, 60_000)
DEGREES = (3, 6, 9, 12, 15)
LARGEST_FOR_ASP = 15_000  # nodes
ARXIV, MILLION = "169343x1166243", "1000000x10000000"
READ_TABLES = "import tables, train; tables.read_graph(train.parse(None))"


def sized(nodes: int) -> str:
    """A generated graph with ogbn-arxiv's mean degree."""
    return f"{nodes}x{7 * nodes}"


class Bench:
    """Measures on demand, and keeps every result in one JSON file."""

    def __init__(self, args: argparse.Namespace):
        self.args, self.device = args, str(ampgcl.as_device(args.device))
        self.path = args.out / f"benchmark-{self.device.split(':')[0]}.json"
        self.records, self.measuring = jobs.read_json(self.path), True

    def cached(self, key: str, recipe: str, take: Callable[[], jobs.Record]) -> jobs.Record:
        if self.records.get(key, {}).get("recipe") == recipe:
            return self.records[key]
        if not self.measuring:
            return {}
        print(f"measuring {key}", file=sys.stderr, flush=True)
        try:
            self.records[key] = take() | {"recipe": recipe}
        except subprocess.CalledProcessError as error:
            print(f"  not measured: {error.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
            return {}
        jobs.write_json(self.path, self.records)
        return self.records[key]

    def __call__(
        self, graph: str, method: str, whole: bool = True, streams: bool = True
    ) -> jobs.Record:
        case = Case(graph, method, whole, streams)
        request = {
            "case": dataclasses.asdict(case),
            "device": self.device,
            "data_dir": str(self.args.data_dir),
        }
        ours = (
            jobs.Job(graph, "ampgcl", 0, {"preset": "paper"})
            if method == "paper"
            else jobs.Job(graph, method.lower(), 0)
        )
        recipe = (jobs.Job(graph, method, 0) if method in CORA else ours).recipe()
        return self.cached(
            case.key,
            recipe,
            lambda: json.loads(python("-m", "experiments.measure", json.dumps(request))),
        )

    def command(self, name: str) -> jobs.Record:
        """train.py from start to exit."""

        def take() -> jobs.Record:
            with tempfile.TemporaryDirectory() as scratch:
                graph = (
                    f"--edges={edge_list(scratch, 20_000, 200_000)}" if name == "--edges" else name
                )
                flags = [f"--out={scratch}/run", f"--data-dir={self.args.data_dir}"]
                return whole_process("train.py", graph, *flags, f"--device={self.device}")

        return self.cached(f"train.py {name}", jobs.Job(name, "ampgcl", 0).recipe(), take)

    def machine(self) -> jobs.Record:
        def take() -> jobs.Record:
            clock, a = Clock(self.device), torch.randn(2048, 2048, device=self.device)
            for attempt in range(10):
                with clock.stage(str(attempt)):
                    a @ a
            info = Path("/proc/cpuinfo")
            found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
            name = (
                f"{torch.get_num_threads()} cores of {found[1] if found else platform.processor()}"
            )
            name = torch.cuda.get_device_name() if "cuda" in self.device else name
            return {
                "name": name,
                "gflops": round(2 * 2048**3 / min(clock.values()) / 1e9),
                "versions": train.versions(),
            }

        return self.cached("machine", "", take)


def python(*arguments: str) -> str:
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=True
    ).stdout


def whole_process(*arguments: str) -> jobs.Record:
    """Seconds and peak memory, from start to exit."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, arguments, stderr="see above")
    return {"seconds": round(time.perf_counter() - started, 2), "memory": gigabytes(usage)}


def cells(record: jobs.Record, *names: str) -> list[str]:
    return [f"{float(f'{record[name]:.3g}'):g}" if name in record else "" for name in names]


def ratio(slow: jobs.Record, fast: jobs.Record, *names: str) -> str:
    if not slow or not fast:
        return "not measured"
    return f"{sum(slow[name] for name in names) / sum(fast[name] for name in names):.1f}x"


def fits(bench: Bench) -> str:
    rows, peak = [], bench.machine().get("gflops")
    for graph, methods in COMPARED.items():
        for method in methods:
            whole = graph == "cora" or method in ("AMPGCL", "CCA-SSG") and graph != "actor"
            record = bench(graph, method, whole)
            share = f"{record['gflops'] / peak:.0%}" if "gflops" in record and peak else ""
            rows.append(
                [
                    graph,
                    method,
                    *cells(record if whole else {}, "fit", "accuracy"),
                    *cells(record, "epoch", "encode", "memory"),
                    share,
                ]
            )
    ratios = [
        [
            f"default fit against CCA-SSG's, {graph}",
            ratio(bench(graph, "CCA-SSG"), bench(graph, "AMPGCL"), "fit"),
        ]
        for graph in SMALL + LARGE
    ]
    ratios += [
        [
            "default fit against ASP's, cora",
            ratio(bench("cora", "ASP"), bench("cora", "AMPGCL"), "fit"),
        ],
        [
            "`paper` epoch against ASP's, cora",
            ratio(bench("cora", "ASP"), bench("cora", "paper"), "epoch"),
        ],
        [
            "`paper` epoch against ASP's, actor",
            ratio(bench("actor", "ASP", False), bench("actor", "paper", False), "epoch"),
        ],
        [
            "`paper` encoding against ASP's, cora",
            ratio(bench("cora", "ASP"), bench("cora", "paper"), "encode"),
        ],
        [
            "default encoding against ASP's, cora",
            ratio(bench("cora", "ASP"), bench("cora", "AMPGCL"), "encode"),
        ],
        [
            "MVUGRL's fit against GRACE's, cora",
            ratio(bench("cora", "GRACE"), bench("cora", "MVUGRL"), "fit"),
        ],
    ]
    headings = [
        "graph",
        "method",
        "fit, s",
        "accuracy, %",
        "epoch, s",
        "encode, s",
        "peak, GB",
        "of product peak",
    ]
    return f"""## Against the peers

{markdown_table(["measure", "our speed over theirs"], ratios)}

A fit builds the views, trains, and encodes every node. An epoch is one pass over all nodes; ours is
scaled from the time of a step. Encoding starts from built views, and ends with the result. Accuracy
is of the one timed run, with seed 0. Rows without a fit ran three epochs. `paper` is AMPGCL's preset.
The last column is a step's rate in dense matrix products, over the machine's peak.

{markdown_table(headings, rows)}"""


def scale(bench: Bench) -> str:
    def epochs(graph: str, nodes: int) -> list[str]:
        methods = ["AMPGCL", "paper", "ASP"][: 2 + (nodes <= LARGEST_FOR_ASP)]
        records = [bench(graph, method, whole=method == "AMPGCL") for method in methods] + [{}]
        return [
            *cells(records[0], "fit", "memory"),
            *(cells(record, "epoch")[0] for record in records[:3]),
            *cells(records[2], "memory"),
        ]

    headings = [
        "default fit, s",
        "peak, GB",
        "default epoch, s",
        "`paper` epoch, s",
        "ASP epoch, s",
        "ASP peak, GB",
    ]
    by_size = [[f"{nodes:,}", *epochs(sized(nodes), nodes)] for nodes in SIZES]
    by_degree = [[str(degree), *epochs(f"5000d{degree}", 5000)] for degree in DEGREES]
    large = [(graph, "AMPGCL") for graph in (sized(20_000), sized(200_000), ARXIV, MILLION)]
    large += [(sized(nodes), "MVUGRL") for nodes in (10_000, 50_000, 100_000)]
    rows = [
        [
            method,
            *(f"{int(size):,}" for size in graph.split("x")),
            *cells(bench(graph, method), "fit", "transform", "memory"),
        ]
        for graph, method in large
    ]
    ends = [bench(sized(nodes), "AMPGCL") for nodes in (200_000, 20_000)]
    return f"""## Scale

These graphs are generated, with 128 dense features and 40 classes. The third has ogbn-arxiv's size.
From 20,000 to 200,000 nodes, fit + transform time grows {ratio(ends[0], ends[1], "fit", "transform")}, and peak memory {ratio(ends[0], ends[1], "memory")}.

{markdown_table(["method", "nodes", "edges", "fit, s", "transform, s", "peak, GB"], rows)}

By size, at mean degree 14 (the paper's Section 5.6). ASP's memory grows with n², so it stops at {LARGEST_FOR_ASP:,} nodes.

{markdown_table(["nodes", *headings], by_size)}

By maximum degree, at 5,000 nodes.

{markdown_table(["degree", *headings], by_degree)}"""


def edge_list(folder: str, nodes: int, edges: int) -> Path:
    path, rng = Path(folder, "edges.csv"), np.random.default_rng(0)
    with path.open("w") as file:
        file.write("source,target\n")
        for _ in range(
            edges // 10_000
        ):  # in pieces, as a child inherits this process's peak memory
            file.writelines(
                f"n{a},n{b}\n" for a, b in rng.integers(nodes, size=(10_000, 2)).tolist()
            )
    return path


def stages(bench: Bench) -> str:
    names = ("load", "features", "kNN", "hops", "steps", "encode", "fit", "transform", "probe")
    rows = [[graph, *cells(bench(graph, "AMPGCL"), *names)] for graph in (*SMALL, *LARGE, ARXIV)]
    commands = ("--help", "demo", "texas", "cora", "computers", "cs", "--edges")
    lines = [[f"`{name}`", *cells(bench.command(name), "seconds", "memory")] for name in commands]

    def read_long_list() -> jobs.Record:
        with tempfile.TemporaryDirectory() as scratch:
            return whole_process("-c", READ_TABLES, f"--edges={edge_list(scratch, 10**6, 10**7)}")

    lines.append(
        [
            "only reading 10M edges between 1M string ids",
            *cells(bench.cached("read edges", "", read_long_list), "seconds", "memory"),
        ]
    )
    return f"""## Where the time goes

Seconds through the API, for AMPGCL's default. `features` checks and scales the inputs. `probe` scores
one embedding.

{markdown_table(["graph", *names], rows)}

Through the command line, from start to exit. `--help` is the start-up. With labels, most of the time
goes to scoring the result and the two controls. `--edges` is a list of 200,000 edges between 20,000
nodes without features.

{markdown_table(["`python train.py`", "seconds", "peak, GB"], lines)}"""


def streams(bench: Bench) -> str:
    if "cuda" not in bench.device:
        return "## CUDA streams\n\nNot measured: this needs `--device cuda`."
    rows = []
    for graph in ("cora", "cs", ARXIV):
        for method in ("AMPGCL", "paper"):
            on, off = (bench(graph, method, False, streams) for streams in (True, False))
            rows.append(
                [graph, method, *cells(on, "step"), *cells(off, "step"), ratio(off, on, "step")]
            )
    return "## CUDA streams\n\n" + markdown_table(
        ["graph", "method", "step with, s", "without, s", "gain"], rows
    )


SECTIONS: dict[str, Any] = {"fits": fits, "scale": scale, "stages": stages, "streams": streams}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--only", nargs="*", choices=SECTIONS, default=SECTIONS, help="what to measure"
    )
    jobs.add_arguments(parser, "runs/results")
    parser.add_argument("--report", type=Path, help="default: benchmark.md in --out")
    args = parser.parse_args()
    if not importlib.util.find_spec("torch_geometric"):
        print('the peers are not measured: pip install ".[bench]"', file=sys.stderr)
    bench = Bench(args)
    machine = bench.machine()
    parts = [
        f"# Speed and memory\n\nWritten by `python -m experiments.benchmark --device {args.device}`, on {machine['name']} "
        f"(matrix-product peak {machine['gflops']} GFLOP/s), with torch {machine['versions']['torch']}.\n"
        "Each figure is one run in a fresh process, after its imports. Peak memory includes Python and torch."
    ]
    for name, section in SECTIONS.items():
        bench.measuring = name in args.only
        parts.append(section(bench))
    report = args.report or args.out / "benchmark.md"
    report.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    print(f"wrote {report}")


if __name__ == "__main__":
    main()
