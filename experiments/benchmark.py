"""Measure speed and memory beside the peers', and write one page. Run nothing else meanwhile.

python -m experiments.benchmark [SECTION ...] [--device cuda]

The page shows every measurement that is in --out. Stop it at any time: finished ones are kept.
"""

import argparse
import ast
import functools
import importlib.util
import math
import os
import platform
import re
import shutil
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import torch

from ampgcl_tools import console, data
from experiments import markdown, outside_peers, store, structure_peers, timing
from experiments.jobs import Record
from experiments.markdown import DASH, Paragraphs, table
from experiments.plan import FAST_PEERS

FEWEST_EPOCHS = {  # as `python -m experiments.fewest_epochs` finds them
    "cora": {"CCA-SSG": 15, "SUGRL": 148, "GGD": 60},
    "citeseer": {"CCA-SSG": 12, "SUGRL": 9, "GGD": 38},
    # From one seed, with --most 15, 150 and 250. A longer search may find that they need more.
    "pubmed": {"CCA-SSG": 9, "SUGRL": 94, "GGD": 148},
}
FEATURELESS = {"lastfm": True, "dblp_authors": False}  # and whether the probe is quick on it
MILLION = "1000000x10000000"
FOR_WORKERS = "200000x1400000"
FOR_ANSWERS = ("2000x14000", "20000x140000")
COLUMNS = 64  # of those graphs' node tables
COMMANDS = (
    "--help",
    "cora",
    "cs",
    "--edges tables/airports/iroutes-edges.csv --nodes tables/airports/airport-node-list.csv "
    "--id iata --label country",
)
WORDNET = "--edges tables/wordnet/edges.csv.gz --nodes tables/wordnet/nodes.csv.gz --label category"
ANSWERS = {
    "read": "reading the DataFrames",
    "fit": "the fit",
    "transform": "`Embedder.transform`, with its reading",
    "labels": "predicting 80% of the labels from the rest, in 40 classes",
    "train": "`train.py` on CSV files, which also writes the run",
    "links": "`eval.py --links 10`, with the refits that test them",
    "neighbours": "`eval.py --neighbours 10`",
    "clusters": "`eval.py --clusters 10`",
}
BRIEF = {  # for the time of an epoch; the exact kNN search is no part of one
    "default": ("ampgcl", {}),
    "paper preset": ("ampgcl", {"preset": "paper", "steps": 4, "exact_knn": 8192}),
    "ASP": ("ASP", {"epochs": 3}),
}
SIZES = (1250, 2500, 5000, 20_000, 60_000)
LARGEST_FOR_ASP = 5000  # nodes
DEGREES = (3, 9, 15)
HOPS = (0, 6, 10, 20, 30)


def code_digest() -> str:
    """Return a digest of the libraries' versions and of the timed code, less its comments."""
    patterns = ("*.py", "ampgcl_tools/**/*.py", "experiments/*peers.py", "experiments/timing.py")
    paths = sorted(path for pattern in patterns for path in store.ROOT.glob(pattern))
    trees = "".join(ast.dump(ast.parse(path.read_bytes())) for path in paths)
    return store.digest((trees + store.made_by()["versions"]).encode())


def machine(device: str) -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{found[1] if found else platform.processor()} (threads: {torch.get_num_threads()})"
    return f"{torch.cuda.get_device_name(device)} and {cpu}" if "cuda" in device else cpu


def figure(record: Record, name: str) -> str:
    """Return the record's figure to three digits, or a dash."""
    return f"{float(f'{record[name]:.3g}'):g}" if name in record else DASH


def ratio(slow: Record, fast: Record, name: str = "fit") -> str:
    return f"{slow[name] / fast[name]:.2f}x" if name in slow and name in fast else DASH


def time_and_accuracy(record: Record) -> str:
    accuracy = f", {record['accuracy']:.1f}%" if "accuracy" in record else ""
    return f"{figure(record, 'fit')} s{accuracy}" if record else DASH


class Benchmark:
    """Each section takes those of its measurements that today's code has not, if it is chosen."""

    def __init__(self, timer: timing.Timer, path: Path, figures: Path):
        self.timer = timer
        self.path = path
        self.figures = figures
        self.records = store.read_json(path)
        self.shown: list[Record] = []
        self.failures: list[str] = []
        self.code = code_digest()
        self.measuring = False

    def measure(self, title: str, take: Callable[..., Record], *args: object) -> Record:
        """Return the record of take(*args), which is empty if it cannot be had."""
        key = f"{take.__name__}: {title}"  # a title such as "cora" serves several kinds
        code = store.digest(f"{self.code} {args}".encode())
        if self.measuring and self.records.get(key, {}).get("code") != code:
            print(f"measuring {key}", file=sys.stderr, flush=True)
            try:
                (record,) = timing.in_fresh_processes(functools.partial(take, *args))
            except Exception as error:  # the other measurements go on
                print(f"  not measured: {type(error).__name__}: {error}", file=sys.stderr)
                if not isinstance(error, ValueError | OSError | ImportError):  # something is absent
                    self.failures.append(key)
            else:
                origin = store.made_by() | {"machine": machine(self.timer.device), "code": code}
                self.records[key] = store.rounded(record) | origin | {"title": title}
                store.write_json(self.path, self.records)
        if key in self.records:
            self.shown.append(self.records[key])
        return self.records.get(key, {})

    def against_the_fastest(self, found: dict[str, Record], rivals: Collection[str]) -> str:
        """Return a table of our fit on each graph beside that of the fastest rival."""
        rows = []
        for graph, record in found.items():
            ours = record.get("ampgcl", {})
            name = min(rivals, key=lambda rival: record.get(rival, {}).get("fit", math.inf))
            theirs = record.get(name, {})
            fastest = f"{name}: {time_and_accuracy(theirs)}" if theirs else DASH
            rows.append([graph, time_and_accuracy(ours), fastest, ratio(theirs, ours)])
        return table(["graph", "AMPGCL", "the fastest peer", "its time over ours"], rows)

    def peers(self) -> Paragraphs:
        found = {}
        for graph, epochs in FEWEST_EPOCHS.items():
            methods: dict = {"ampgcl": {}, "mvugrl": {}}
            methods |= {peer: {"epochs": count} for peer, count in epochs.items()}
            found[graph] = self.measure(graph, self.timer.side_by_side, graph, methods)
        names = {"ampgcl": "AMPGCL", "mvugrl": "MVUGRL"} | {name: name for name in FAST_PEERS}
        axis = dict(xlabel="seconds to fit", ylabel="test accuracy, %", xscale="log")
        rows = []
        panels = {}
        for graph, record in found.items():
            fits = {title: record[name] for name, title in names.items() if name in record}
            panels[graph] = ({t: ([r["fit"]], [r["accuracy"]]) for t, r in fits.items()}, axis)
            notes = {name: f", {epochs} epochs" for name, epochs in FEWEST_EPOCHS[graph].items()}
            if fits:
                rows.append([graph, *(time_and_accuracy(fits[t]) + notes.get(t, "") for t in fits)])
        yield "## Against the fastest self-supervised peers"
        yield self.against_the_fastest(found, FAST_PEERS)
        yield f"""A fit builds the views, trains and encodes every node. The methods take turns in
            one process, and each figure is the median time and the mean test accuracy of
            {timing.SEEDS} seeds. [The peers](evaluation.md#the-peers) have sparse features, our
            sparse kernel, and the fewest epochs at which their validation accuracy is within half a
            point of their own best."""
        yield table(["graph", *names.values()], rows)
        yield markdown.lines(self.figures / "speed.png", panels)

    def featureless(self) -> Paragraphs:
        names = ("ampgcl", *structure_peers.NAMES)
        here = [name for name in names if self.timer.peer_python or name not in outside_peers.PEERS]
        methods: dict = dict.fromkeys(here, {})
        found = {}
        rows = []
        for graph, scored in FEATURELESS.items():
            found[graph] = self.measure(graph, self.timer.side_by_side, graph, methods, scored)
            rows.append([graph, *(time_and_accuracy(found[graph].get(n, {})) for n in names[1:])])
        yield "## Without features"
        yield f"""Against the faster of ProNE and Cleora, which are not measured without
            `--peer-python`. Every method gives {structure_peers.WIDTH} numbers a node. LastFM has
            7,624 nodes, and DBLP authors 51,264. FastRP is only a random projection."""
        yield self.against_the_fastest(found, outside_peers.PEERS)
        yield table(["graph", *names[1:]], rows)

    def wordnet(self) -> Paragraphs:
        fit = self.measure("wordnet", self.timer.alone, "wordnet")
        whole = self.measure("wordnet", self.timer.command, WORDNET.split())
        rows = [["the fit", figure(fit, "fit"), figure(fit, "memory")]]
        rows.append([f"`train.py {WORDNET}`", figure(whole, "seconds"), figure(whole, "memory")])
        yield "## WordNet"
        yield "117,791 word senses and their definitions. The command also writes, and scores."
        yield table(["", "seconds", "peak, GB"], rows)

    def million(self) -> Paragraphs:
        fit = self.measure("1M nodes", self.timer.alone, MILLION)
        row = ["1M nodes, 10M edges, 128 columns", figure(fit, "fit"), figure(fit, "memory")]
        yield "## A million nodes"
        yield table(["generated graph", "fit, s", "peak, GB"], [row])

    def workers(self) -> Paragraphs:
        one, two = (
            self.measure(f"200,000 nodes, workers: {count}", self.timer.workers, FOR_WORKERS, count)
            for count in (1, 2)
        )
        row = ["200,000 nodes", figure(one, "fit"), figure(two, "fit"), ratio(one, two)]
        yield "## Two workers"
        yield "The default fit, shared by CPU workers of one thread each."
        yield table(["generated graph", "one, s", "two, s", "gain"], [row])

    def stages(self) -> Paragraphs:
        fits = [(record["title"], record.get("ampgcl", record)) for record in self.shown]
        stages = {title: fit["stages"] for title, fit in fits if "stages" in fit}
        names = list(dict.fromkeys(name for times in stages.values() for name in times))
        rows = [[key, *(f"{s.get(name, 0):.2f}" for name in names)] for key, s in stages.items()]
        yield "## Where the time goes"
        yield "Seconds in each stage of the default fits above."
        yield table(["graph", *names], rows)

    def commands(self) -> Paragraphs:
        found = {line: self.measure(line, self.timer.command, line.split()) for line in COMMANDS}
        rows = [[f"`{line}`", figure(record, "seconds")] for line, record in found.items()]
        yield "## Whole commands"
        yield """From start to exit. With many labelled nodes or classes (the airports have 232),
            most of it is the scoring, which `--ignore` in place of `--label` leaves out."""
        yield table(["`python train.py`", "seconds"], rows)

    def answers(self) -> Paragraphs:
        found = [self.measure(size, self.timer.answers, size, COLUMNS) for size in FOR_ANSWERS]
        sizes = ["{:,} nodes, {:,} edges".format(*map(int, s.split("x"))) for s in FOR_ANSWERS]

        def entry(times: Record, name: str) -> str:
            return f"{figure(times, name)} s, {times[name] / times['fit']:.2f}x" if times else DASH

        rows = [[text, *(entry(times, name) for times in found)] for name, text in ANSWERS.items()]
        yield "## Your own tables, and the answers"
        yield f"""Seconds, and multiples of the fit, on generated tables with {COLUMNS} columns of
            floats. Each runs once, in a process that has already started."""
        yield table(["", *sizes], rows)

    def scale(self) -> Paragraphs:
        sweeps: dict = {  # by title and axis, then by value: a graph, and any params
            ("By size, at mean degree 14", "nodes"): {n: (f"{n}x{7 * n}", {}) for n in SIZES},
            ("At 2,500 nodes", "mean degree"): {d: (f"2500x{1250 * d}", {}) for d in DEGREES},
            ("On Cora", "hops"): {h: ("cora", {"hops": h}) for h in HOPS},
        }
        panels = {}
        for (title, varied), sweep in sweeps.items():
            cases = {
                f"{name} {value}": (graph, method, brief | params)
                for name, (method, brief) in BRIEF.items()
                for value, (graph, params) in sweep.items()
                if name != "ASP" or (varied != "hops" and value <= LARGEST_FOR_ASP)
            }
            found = self.measure(varied, self.timer.sweep, cases)
            epochs = {n: [found.get(f"{n} {value}", math.nan) for value in sweep] for n in BRIEF}
            axis: dict = dict(xlabel=varied, ylabel="seconds an epoch")
            axis |= dict(xscale="log", yscale="log") if varied == "nodes" else {"xticks": [*sweep]}
            panels[title] = ({name: (list(sweep), y) for name, y in epochs.items()}, axis)
        yield "## Scale"
        yield f"""A short form of the paper's study (its Section 5.6), which claims to slow less
            than ASP as graphs grow. It used GPUs and samples of ogbn-arxiv, where we generate
            graphs with 128 dense columns. An epoch leaves out building the views, and ours is
            scaled from the time of a step. ASP grows with the square of the nodes, so it stops at
            {LARGEST_FOR_ASP:,}. A step of the `paper` preset propagates over the whole graph, so
            its epoch grows in that way too. The default stores its hops, and takes few steps."""
        yield markdown.lines(self.figures / "scale.png", panels)

    def streams(self) -> Paragraphs:
        rows = []
        for graph in ("cora", "computers") if "cuda" in self.timer.device else ():
            for preset in ("auto", "paper"):
                found = self.measure(f"streams {graph} {preset}", self.timer.streams, graph, preset)
                on, off = found.get("with", {}), found.get("without", {})
                figures = [figure(fit, name) for name in ("step", "loss") for fit in (on, off)]
                rows.append([graph, preset, ratio(off, on, "step"), *figures])
        headings = ["gain", "step with, s", "without, s", "last loss with", "without"]
        yield "## CUDA streams"
        yield table(["graph", "preset", *headings], rows, left=2)


SECTIONS = (
    "peers", "featureless", "wordnet", "million", "workers", "stages", "commands", "answers",
    "scale", "streams",
)  # fmt: skip


def run(args: argparse.Namespace, page: Path, sections: Collection[str] = SECTIONS) -> list[str]:
    """Take what those sections lack, write the page, and return the measurements that failed."""
    device = args.device
    timer = timing.Timer(args.data_dir, device, args.peer_python)
    records_path = args.out / f"benchmark-{device.split(':')[0]}.json"
    bench = Benchmark(timer, records_path, page.parent / "figures")
    body = []
    lacking = []
    for name in SECTIONS:
        bench.measuring = name in sections and not args.report_only
        paragraphs = markdown.if_measured(getattr(bench, name)())
        body += paragraphs
        if not paragraphs:
            lacking.append(f"`{name}`")
    records = bench.shown
    machines = markdown.listed(sorted({record["machine"] for record in records}))
    origins = [*records, *(r[name] for r in records for name in outside_peers.PEERS if name in r)]
    made = f"""By `python -m experiments.benchmark --device {device}`, on {machines}.
        {markdown.provenance(origins)} Fits are warm: the process has fitted once before. Peak
        memory is the whole process's, with Python, torch and the graph, and without a GPU's own."""
    if records:
        body += ["## How this page was made", made]
    if lacking:
        body.append(f"Not measured: {markdown.listed(lacking)}.")
    markdown.save(page, ["# Speed and memory", *body])
    return bench.failures


def interpreter(name: str) -> str:
    """Return a program's full path. A link is kept, as it tells a virtual environment."""
    if not (path := shutil.which(os.path.expanduser(name))):
        raise argparse.ArgumentTypeError(f"{name} is not a program")
    return os.path.abspath(path)


def make_parser(description: str, page: str) -> argparse.ArgumentParser:
    """Return a parser with the flags that the benchmark and the reproduction share."""

    def folder(name: str) -> Path:
        return Path(name).expanduser().resolve()

    if not importlib.util.find_spec("matplotlib"):
        console.refuse('the figures need matplotlib: pip install -e ".[plot]"')
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--out", type=folder, default="runs/results", help="kept runs (default: %(default)s)")
    add("--data-dir", type=folder, default=str(data.default_data_dir()), help="where datasets are")
    add("--report", type=Path, help=f"default: {page} in --out; the figures go beside it")
    add("--report-only", action="store_true", help="run nothing: report what is done")
    add("--device", default="cpu", help="where the networks train (default: cpu)")
    add("--peer-python", type=interpreter, help="an interpreter that has ProNE and Cleora")
    return parser


def exit_on(failures: Sequence[str]) -> None:
    if failures:
        sys.exit(f"error: {len(failures)} failed, the first being {failures[0]}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, "benchmark.md")
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="default: all")
    args = parser.parse_args(argv)
    page = args.report or args.out / "benchmark.md"
    with console.plain_errors():
        exit_on(run(args, page, args.sections or SECTIONS))


if __name__ == "__main__":
    main()
