"""From a graph to embeddings, a model and metrics on disk.

python train.py [DATASET | graph.npz | --edges e.csv [--nodes n.csv]] [options]
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import logging
import os
import platform
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist

import ampgcl
from ampgcl import Estimator, log
from mvugrl import MVUGRL

if TYPE_CHECKING or not __package__:
    import data
    import eval as evaluation
    import tables
else:
    from . import data, tables
    from . import eval as evaluation

METHODS: dict[str, type[Estimator]] = {"ampgcl": ampgcl.AMPGCL, "mvugrl": MVUGRL}

# Overrides of `auto`, chosen on the public split's validation nodes by experiments/tune.py.
TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("ampgcl", "cora"): dict(
        k=30, tau=0.25, gcn_pace=0.02, neighbour_weight=0.0, smoothing=6, own_weight=0.6,
        size_weight=0.0, steps=40,
    ),
    ("ampgcl", "citeseer"): dict(
        k=30, noise=0.7, tau=0.7, gcn_pace=0.02, neighbour_weight=1.5, smoothing=3, own_weight=0.6,
        size_weight=0.0, steps=40,
    ),
    ("mvugrl", "cora"): dict(lr=1e-3, smoothing=5, own_weight=0.6, steps=20),
    ("mvugrl", "citeseer"): dict(noise=2.0, tau=0.2, smoothing=2, own_weight=0.15, steps=20),
}  # fmt: skip
HETEROPHILOUS = ("cornell", "texas", "wisconsin", "actor")  # `paper` looks further on these
PRINTED_ACCURACY = {
    "cora": 84.54, "citeseer": 74.72, "pubmed": 83.37, "computers": 88.30, "cs": 93.82,
    "cornell": 83.91, "texas": 80.54, "wisconsin": 79.61, "actor": 32.10,
}  # fmt: skip
OUTPUTS = ("embeddings.npy", "embeddings.csv", "model.pt", "nodes.json", "metrics.json")


class Run(NamedTuple):
    model: Estimator
    z: np.ndarray
    seconds: float


def make_model(method: str, dataset: str, preset: str | None = None, **params: Any) -> Estimator:
    """The estimator that the command line uses on a named dataset."""
    tuned = TUNED.get((method, dataset))
    if preset == "tuned" and tuned is None:
        names = ", ".join(name for owner, name in TUNED if owner == method)
        raise ValueError(f"--preset tuned exists only for {names}; use --preset auto")
    if (method, preset) == ("ampgcl", "paper") and dataset in HETEROPHILOUS:
        params = {"k": 30, "hops": 10} | params
    chosen = tuned if tuned is not None and preset in (None, "tuned") else preset or "auto"
    return METHODS[method](preset=chosen, **params)


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy", "scikit-learn")}
    return {"ampgcl": ampgcl.__version__, "python": platform.python_version(), **libraries}


def add_settings(parser: Any, fields: Sequence[dataclasses.Field]) -> None:
    """A flag for each setting, made from its declaration."""
    for field in fields:
        flag, kind = "--" + field.name.replace("_", "-"), type(field.default)
        choices = field.metadata["among"] or None
        form = tables.SWITCH if kind is bool else dict(type=kind, choices=choices)
        parser.add_argument(flag, help=f"{field.metadata['help']} [{field.default}]", **form)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Learn node embeddings without labels.", allow_abbrev=False, add_help=False
    )
    add = parser.add_argument
    add("--method", choices=METHODS, default="ampgcl", help="--help lists this method's settings")
    method = METHODS[parser.parse_known_args(argv)[0].method]
    add("-h", "--help", action="help", help="show this message")
    add("graph", nargs="?", help=f"an .npz file, demo (the default), {', '.join(data.DATASETS)}")
    add("--preset", choices=("auto", "paper", "tuned"), help="default: tuned if any, else auto")
    add("--ablation", choices=method.ABLATIONS, help="leave out a part of the method")
    add("--runs", type=int, default=1, help="run i uses seed and split SEED + i (default: 1)")
    add("--seed", type=int, default=0, help="default: 0")
    add("--device", help="default: cuda where present, else cpu")
    add("--data-dir", help="where datasets are kept (default: $AMPGCL_DATA, else ~/.cache/ampgcl)")
    add("--out", type=Path, help="a folder without an earlier run (default: a new one in runs/)")
    add("--model", type=Path, help="embed the graph with this saved model, without training")
    tables.add_arguments(parser.add_argument_group("your own tables"))
    fields = dataclasses.fields(method.Settings)
    add_settings(parser.add_argument_group("settings (a preset may change [a default])"), fields)
    parser.error = lambda message: sys.exit(f"error: {message}")  # type: ignore[method-assign]
    args = parser.parse_args(argv)
    args.settings = {f.name: v for f in fields if (v := getattr(args, f.name)) is not None}
    args.dataset = (args.graph or "").lower()  # never a table's name, which could be "cora" too
    for flag, value, least in (("--runs", args.runs, 1), ("--seed", args.seed, 0)):
        if value < least:
            parser.error(f"{flag} must be at least {least}, got {value}")
    if args.edges and args.graph:
        parser.error(f"give either {args.graph} or --edges, not both")
    if not args.edges and (stray := tables.given_flags(args)):
        parser.error(f"{stray[0]} needs --edges")
    if args.model and (args.settings or args.preset or args.ablation or args.categorical):
        parser.error("--model does not train: drop any preset, ablation, setting or --categorical")
    return args


class Progress:
    """One line that rewrites itself on a terminal, and a line every few seconds in a log."""

    def __init__(self, title: str):
        self.title, self.live = title, sys.stderr.isatty()
        self.started = self.shown = time.perf_counter()

    def __call__(self, step: int, steps: int, loss: torch.Tensor) -> None:
        now = time.perf_counter()
        if step == 1:
            self.started = now
        if step == steps or step > 1 and now - self.shown > (0.2 if self.live else 5):
            self.shown, left = now, (now - self.started) / max(step - 1, 1) * (steps - step)
            line = f"{self.title}step {step}/{steps}, loss {loss.item():.3f}, {left:.0f} s left"
            end = "\r" if self.live and step < steps else "\n"
            print(line.ljust(60 * self.live), end=end, file=sys.stderr, flush=True)


class NoRepeats(set[str]):
    """A logging filter: every run chooses the same settings, so say them once."""

    def filter(self, record: logging.LogRecord) -> bool:
        new = record.getMessage() not in self
        self.add(record.getMessage())
        return new


@contextlib.contextmanager
def talking(aloud: bool) -> Iterator[None]:
    """Print the log, or silence it."""
    handler, level = logging.StreamHandler(sys.stdout), log.level
    handler.addFilter(NoRepeats())
    log.addHandler(handler)
    log.setLevel(logging.INFO if aloud else logging.ERROR)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def require_no_run(out: Path) -> None:
    if earlier := [name for name in OUTPUTS if (out / name).exists()]:
        raise ValueError(f"{out} holds an earlier run ({earlier[0]}); choose another --out")


@contextlib.contextmanager
def staged(out: Path) -> Iterator[Path]:
    """A scratch folder whose files all move into `out` at the end, or none of them."""
    require_no_run(out)
    created, names = not out.exists(), []
    try:
        out.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out)
    except OSError as error:
        raise ValueError(f"cannot write to --out {out}: {error.strerror}") from error
    try:
        with scratch as folder:
            yield Path(folder)
            require_no_run(out)
            names = [name for name in OUTPUTS if Path(folder, name).exists()]
            for name in names:
                Path(folder, name).replace(out / name)
    except BaseException:
        for name in names:
            (out / name).unlink(missing_ok=True)
        if created and not any(out.iterdir()):
            out.rmdir()
        raise
    log.info(f"wrote {', '.join(names)} in {out}")


def unused_folder(name: str) -> Path:
    folders = (Path("runs", f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


@contextlib.contextmanager
def workers(args: argparse.Namespace) -> Iterator[Any]:
    """The process group under torchrun, else None."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield None
        return
    on_gpu = (args.device or "").startswith("cuda") or not args.device and torch.cuda.is_available()
    if on_gpu:
        args.device = f"cuda:{os.environ['LOCAL_RANK']}"
        torch.cuda.set_device(ampgcl.as_device(args.device))
    dist.init_process_group("nccl" if on_gpu else "gloo")
    yield dist.group.WORLD
    dist.destroy_process_group()


def load_model(path: Path, device: str | None) -> Estimator:
    method = ampgcl.read_model(path)["method"].lower()
    ampgcl.require_among(method, list(METHODS), "method")
    return METHODS[method].load(path, device)


def read_graph(args: argparse.Namespace, saved: Estimator | None) -> data.Graph:
    if args.edges:
        graph = tables.read_graph(args, saved.metadata_.get("table") if saved else None)
    else:
        graph = data.load(args.graph or "demo", args.data_dir)
    log.info(graph.describe())
    return graph


def embed(
    args: argparse.Namespace, graph: data.Graph, saved: Estimator | None, group: Any
) -> Iterator[Run]:
    for run in range(args.runs):
        started = time.perf_counter()
        if saved:
            model, z = saved, saved.transform(graph.x, graph.adjacency)
        else:
            params = dict(ablation=args.ablation, seed=args.seed + run, device=args.device)
            model = make_model(args.method, args.dataset, args.preset, **params, **args.settings)
            title = f"run {run + 1}/{args.runs}: " if args.runs > 1 else ""
            progress = None if group and group.rank() else Progress(title)
            z = model.fit_transform(graph.x, graph.adjacency, group=group, progress=progress)
        yield Run(model, z, time.perf_counter() - started)


def write_run(
    folder: Path, graph: data.Graph, run: Run, split: data.Split | None
) -> dict[str, Any]:
    """Write a run's embeddings, model and nodes, and return what metrics.json says of it."""
    model, z, seconds = run
    method = type(model).__name__
    preset = model.preset if isinstance(model.preset, str) else "tuned"
    log.info(f"{method}, preset {preset}: {z.shape[1]} numbers a node in {seconds:.1f} s")
    np.save(folder / "embeddings.npy", z)
    model.save(folder / "model.pt", {"table": graph.table} if graph.table else None)
    if graph.ids:
        tables.write_embeddings(folder / "embeddings.csv", graph.ids, z)
    nodes = dict(ids=graph.ids, labels=graph.labels, classes=graph.class_names, split=split)
    (folder / "nodes.json").write_text(json.dumps(nodes, default=np.ndarray.tolist))
    return dict(
        graph=graph.name, nodes=len(z), method=method, preset=preset, ablation=model.ablation,
        seed=model.seed, settings=vars(model.settings_), versions=versions(), losses=model.history_,
    )  # fmt: skip


def record(args: argparse.Namespace, graph: data.Graph, runs: Iterator[Run], folder: Path) -> None:
    """Write the first run, score every run beside the controls, and print the table."""
    labelled = graph.labels is not None and len(data.classes(graph.labels))
    splits = [graph.split(args.seed + run) for run in range(args.runs)] if labelled else []
    first_split, seconds, ours = splits[0] if splits else None, [], []
    unscorable = evaluation.why_unscorable(graph.labels, first_split)
    for number, run in enumerate(runs):
        if number == 0:
            metrics = write_run(folder, graph, run, first_split)
        seconds.append(run.seconds)
        if not unscorable:
            ours.append(evaluation.score(run.z, graph.require_labels(), splits[number]))
    metrics["fit_seconds"] = seconds
    if unscorable:
        log.info(f"not scored: {unscorable}")
    else:
        log.info("no features, so no controls" if graph.x is None else "scoring the controls")
        rows = {metrics["method"]: ours} | evaluation.score_controls(graph, splits)
        metrics |= {"accuracy": [scores["accuracy"] for scores in ours], "scores": dict(rows)}
        if metrics["method"] == "AMPGCL" and args.dataset in PRINTED_ACCURACY:
            rows["paper's figure"] = [{"accuracy": PRINTED_ACCURACY[args.dataset]}]
        log.info(f"\n{evaluation.table(rows)}\n")
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=1))


def main(argv: Sequence[str] | None = None) -> None:
    args = parse(argv)
    first = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
    with evaluation.plain_errors(), talking(first), workers(args) as group:
        saved = load_model(args.model, args.device) if args.model else None
        shared: list[Any] = [read_graph(args, saved) if first else None]
        if group:  # the others need no files of their own
            dist.broadcast_object_list(shared, group=group)
        graph, runs = shared[0], embed(args, shared[0], saved, group)
        if first:
            with staged(args.out or unused_folder(graph.name)) as folder:
                record(args, graph, runs, folder)
        else:
            for _ in runs:  # take part in the steps
                pass


if __name__ == "__main__":
    main()
