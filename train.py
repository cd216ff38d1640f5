"""From a graph to embeddings, a model and metrics on disk.

python train.py [DATASET | graph.npz | --edges e.csv [--nodes n.csv]] [options]
"""

import argparse
import contextlib
import dataclasses
import json
import os
import platform
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, cast
lazy from importlib.metadata import version

import numpy as np
import torch
import torch.distributed as dist

import ampgcl
from ampgcl import Estimator, log, stage
from ampgcl_tools import answer_files, console, data, paired, run_folder, scoring, tables, write_csv
from ampgcl_tools.console import refuse
from ampgcl_tools.embedder import METHODS, OPTIONS, Embedder
from ampgcl_tools.tables.options import Options

HETEROPHILOUS = ("cornell", "texas", "wisconsin", "actor")  # the paper's second group
PRINTED_ACCURACY = {
    "cora": 84.54, "citeseer": 74.72, "pubmed": 83.37, "computers": 88.30, "cs": 93.82,
    "cornell": 83.91, "texas": 80.54, "wisconsin": 79.61, "actor": 32.10,
}  # fmt: skip
# The other workers wait while the first reads or scores. If one fails, torchrun ends them all.
LONGEST_WAIT = timedelta(days=7)
SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
OPTION_FORMS: dict[str, dict[str, Any]] = {
    "column": {"metavar": "COLUMN"},
    "columns": {"metavar": "COLUMN", "nargs": "+", "action": "extend"},
    "switch": SWITCH,
}


class Run(NamedTuple):
    embedder: Embedder
    z: np.ndarray
    seconds: float
    trained: bool  # on this graph, which a --model was not


def make_model(method: str, dataset: str, preset: str | None = None, **params: Any) -> Estimator:
    """Return the estimator that the command line uses on a named dataset."""
    if (method, preset) == ("ampgcl", "paper") and dataset in HETEROPHILOUS:
        params = ampgcl.HETEROPHILOUS | params
    return METHODS[method](preset=preset or "auto", **params)


def versions() -> dict[str, str]:
    """Return the versions of ampgcl, Python and the four libraries."""
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy", "scikit-learn")}
    return {"ampgcl": ampgcl.__version__, "python": platform.python_version(), **libraries}


def add_settings(parser: argparse.ArgumentParser, method: type[Estimator]) -> None:
    """Add a flag for each setting, made from its declaration."""
    group = parser.add_argument_group("settings (a preset may change [a default])")
    for field in dataclasses.fields(method.Settings):
        flag = "--" + field.name.replace("_", "-")
        kind = type(field.default)
        choices = field.metadata["among"] or None
        form = SWITCH if kind is bool else dict(type=kind, choices=choices)
        group.add_argument(flag, help=method.describe_setting(field), **form)


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add the two files' flags, and one for each of `Embedder`'s options."""
    group = parser.add_argument_group("your own tables")
    formats = "CSV or the like, xlsx, Parquet, mtx, GraphML, GML, GEXF or adjlist"
    group.add_argument("--edges", type=Path, help=f"an edge list or a graph: {formats}")
    group.add_argument("--nodes", type=Path, help="a node table; its columns become features")
    for field in dataclasses.fields(Options):
        flag = "--" + field.name.replace("_", "-")
        word = {"choices": field.metadata["among"] or None}
        form = OPTION_FORMS.get(field.metadata["form"], word)
        text = field.metadata["help"].replace("%", "%%")
        if field.name == "split":
            text += "; or `given`, for the splits that come with a dataset or an .npz file"
        group.add_argument(flag, help=text, **form)


def given(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """Return the values of those flags that the user set."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Learn node embeddings without labels.", allow_abbrev=False, add_help=False
    )
    add = parser.add_argument
    add("--method", choices=METHODS, default="ampgcl", help="--help lists this method's settings")
    method = METHODS[parser.parse_known_args(argv)[0].method]
    add("-h", "--help", action="help", help="show this message")
    add("graph", nargs="?", help=f"an .npz file, demo (the default), {', '.join(data.DATASETS)}")
    add("--preset", choices=("auto", "paper"), help="default: auto")
    add("--ablation", choices=method.ABLATIONS, help="leave out a part of the method")
    add("--runs", type=int, default=1, help="run i uses seed and split SEED + i (default: 1)")
    add("--seed", type=int, default=0, help="default: 0")
    add("--device", help="default: cuda where present, else cpu")
    add("--data-dir", help="where datasets are kept (default: $AMPGCL_DATA, else ~/.cache/ampgcl)")
    add("--out", type=Path, help="a folder without an earlier run (default: a new one in runs/)")
    add("--model", type=Path, help="embed the graph with this saved model, without training")
    add_table_options(parser)
    add_settings(parser, method)
    parser.error = refuse  # type: ignore[method-assign]
    args = parser.parse_args(argv)
    args.settings = given(args, [field.name for field in dataclasses.fields(method.Settings)])
    args.options = given(args, list(OPTIONS))
    if args.split == "given" and not args.edges:  # then it names no column
        del args.options["split"]
    if (args.graph or "").lower().endswith(".npz"):
        args.options.pop("unlabelled", None)  # which is not only for tables
    args.dataset = (args.graph or "").lower()  # never a table's name, which could be "cora" too
    require_consistent(args)
    return args


def require_consistent(args: argparse.Namespace) -> None:
    if args.runs < 1:
        refuse(f"--runs must be at least 1, got {args.runs}")
    if args.seed < 0:
        refuse(f"--seed must be at least 0, got {args.seed}")
    if args.edges and args.graph:
        refuse(f"give either {args.graph} or --edges, not both")
    if Path(args.dataset).suffix not in ("", ".npz"):
        refuse(f"{args.graph} is not an .npz file; for any other, write --edges {args.graph}")
    if "split" in args.options and not args.edges:
        refuse(f"--split {args.split} names a column, which needs --edges; or write --split given")
    of_tables = list(given(args, ["nodes", *args.options]))
    if of_tables and not args.edges:
        refuse(f"--{of_tables[0].replace('_', '-')} needs --edges")
    categorical = args.categorical not in (None, [args.label])
    if args.model and (args.settings or args.preset or args.ablation or categorical):
        refuse("--model does not train: drop any preset, ablation, setting or --categorical")


def own_gpu(device: str) -> str:
    """Return the card of this worker under torchrun."""
    local_workers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if device != "cuda":
        if local_workers == 1:
            return device
        raise ValueError(
            f"workers cannot share --device {device}: pass --device cuda, and choose their cards "
            "with CUDA_VISIBLE_DEVICES"
        )
    cards = torch.cuda.device_count()
    if local_workers > cards:
        fewer = f"--nproc-per-node {cards} or " if cards else ""
        shortage = f"{local_workers} workers need a GPU each, and this machine has {cards}"
        raise ValueError(f"{shortage}: pass {fewer}--device cpu")
    return f"cuda:{os.environ['LOCAL_RANK']}"


@contextlib.contextmanager
def workers(args: argparse.Namespace) -> Iterator[dist.ProcessGroup | None]:
    """Yield the process group under torchrun, else None."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield None
        return
    args.device = args.device or ampgcl.as_device(None).type
    on_gpu = args.device.startswith("cuda")
    if on_gpu:
        args.device = own_gpu(args.device)
        torch.cuda.set_device(ampgcl.as_device(args.device))
    dist.init_process_group("nccl" if on_gpu else "gloo", timeout=LONGEST_WAIT)
    yield dist.group.WORLD
    dist.destroy_process_group()


def read_graph(args: argparse.Namespace, saved: Embedder | None = None) -> data.Graph:
    stage("reading the graph")
    if args.edges:
        table = saved.table() if saved else None
        graph = tables.read_graph(args.edges, args.nodes, Options(**args.options), table)
    else:
        graph = data.load(args.graph or "demo", args.data_dir, bool(args.split), args.unlabelled)
    log.info(graph.describe())
    return graph


def embed(
    args: argparse.Namespace,
    graph: data.Graph,
    saved: Embedder | None,
    group: dist.ProcessGroup | None,
) -> Iterator[Run]:
    """Yield each run's embeddings, from a fresh fit or from the saved model."""
    for run in range(args.runs):
        started = time.perf_counter()
        if saved:
            stage("embedding")
            embedder = saved
            z = saved.transform_graph(graph)
        else:
            params = dict(ablation=args.ablation, seed=args.seed + run, device=args.device)
            model = make_model(args.method, args.dataset, args.preset, **params, **args.settings)
            embedder = Embedder(model, **args.options)
            title = f"run {run + 1}/{args.runs}: " if args.runs > 1 else ""
            progress = None if group and group.rank() else console.Progress(title)
            stage(f"{title}preparing the fit")
            z = embedder.fit_graph(graph, group=group, progress=progress)
        yield Run(embedder, z, time.perf_counter() - started, trained=not saved)


def describe_run(graph: data.Graph, run: Run) -> dict[str, Any]:
    """Return what metrics.json says of a run before it is scored."""
    model = run.embedder.model_
    return {
        "graph": graph.name,
        "nodes": len(run.z),
        "method": type(model).__name__,
        "preset": model.preset if isinstance(model.preset, str) else "auto",
        "ablation": model.ablation,
        "seed": model.seed,
        "trained": run.trained,
        "settings": vars(model.settings_),
        "versions": versions(),
        "losses": model.history_,
        "fit_seconds": [run.seconds],
    }


def write_run(out: Path, graph: data.Graph, run: Run, split: data.Split | None) -> dict[str, Any]:
    """Write a whole run, less its scores, and return its metrics."""
    metrics = describe_run(graph, run)
    result = f"{run.z.shape[1]} numbers a node in {run.seconds:.1f} s"
    log.info(f"{metrics['method']}, preset {metrics['preset']}: {result}")
    nodes = {
        "ids": graph.ids,
        "labels": graph.labels,
        "classes": graph.class_names,
        "split": split,
        "kinds": graph.kinds,
        "kind_names": graph.kind_names,
        "bipartite": bool(graph.table.get("bipartite")),
    }
    stage("writing the run")
    with run_folder.staged(out) as folder:
        run_folder.write_array(folder / "embeddings.npy", run.z)
        run.embedder.save(folder / "model.pt")
        data.write_npz(folder / "inputs.npz", graph)
        if graph.ids:
            write_csv.write_embeddings(folder / "embeddings.csv", graph.ids, run.z)
        (folder / "nodes.json").write_text(json.dumps(nodes, default=np.ndarray.tolist))
        metrics["checksums"] = {
            name: run_folder.checksum(folder / name) for name in run_folder.CHECKED
        }
        (folder / "metrics.json").write_text(json.dumps(metrics, indent=1))
    return metrics


def record(args: argparse.Namespace, graph: data.Graph, runs: Iterator[Run], out: Path) -> None:
    """Write the first run, then score every run beside the controls, and print the table."""
    labelled = graph.labels is not None and len(data.classes(graph.labels))
    splits = [graph.split(args.seed + run) for run in range(args.runs)] if labelled else []
    first_split = splits[0] if splits else None
    unscorable = scoring.why_unscorable(graph.labels, first_split)
    seconds = []
    ours = []
    predictions = {}
    for number, run in enumerate(runs):
        if number == 0:
            metrics = write_run(out, graph, run, first_split)
            if labelled and data.UNLABELLED in graph.require_labels():
                predictions = answer_files.write_predictions(run_folder.read_run(out))
        seconds.append(run.seconds)
        if not unscorable:
            stage("scoring the embeddings")
            ours.append(scoring.score(run.z, graph.require_labels(), splits[number]))
    metrics["fit_seconds"] = seconds
    if unscorable:
        log.info(f"not scored: {unscorable}")
    else:
        log.info("no features, so no controls" if graph.x is None else "scoring the controls")
        rows = {metrics["method"]: ours} | predictions | scoring.score_controls(graph, splits)
        metrics["accuracy"] = [scores["accuracy"] for scores in ours]
        metrics["test_over_train"] = paired.split_overlap(graph)
        metrics["scores"] = dict(rows)
        as_printed = not (args.split and args.dataset in HETEROPHILOUS)  # the paper drew its own
        if metrics["method"] == "AMPGCL" and args.dataset in PRINTED_ACCURACY and as_printed:
            rows["paper's figure"] = [{"accuracy": PRINTED_ACCURACY[args.dataset]}]
        log.info(f"\n{scoring.table(rows)}\n")
    ampgcl.write_whole(out / "metrics.json", json.dumps(metrics, indent=1).encode())


def main(argv: Sequence[str] | None = None) -> None:
    args = parse(argv)
    alone = "WORLD_SIZE" not in os.environ
    first = alone or os.environ.get("RANK", "0") == "0"
    with console.plain_errors(), console.log_to_console(first), workers(args) as group:
        saved = Embedder.load(args.model, args.device) if args.model else None
        shared = [read_graph(args, saved) if first else None]
        if group:  # the others need no files of their own
            dist.broadcast_object_list(shared, group=group)
        graph = cast(data.Graph, shared[0])
        runs = embed(args, graph, saved, group)
        if first:
            with run_folder.claimed(args.out, graph.name) as out:
                record(args, graph, runs, out)
        else:
            for _ in runs:  # take part in the steps
                pass


if __name__ == "__main__":
    main()
    if sys.orig_argv[1:] == sys.argv:  # run on its own, and not by a notebook or a profiler
        os._exit(0)  # all is written and flushed; freeing torch would take a sixth of a small run
