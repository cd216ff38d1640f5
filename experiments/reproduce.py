"""Rerun both papers' experiments, and write one Markdown report with its figures.

python -m experiments.reproduce [NAME ...] [--quick]

A name is a section or a graph. Stop it at any time: finished runs are kept.
"""

import argparse
import importlib.util
from collections.abc import Sequence
from pathlib import Path

import data
import eval as evaluation
from experiments import report, store
from experiments.jobs import TUNING_SEEDS
from experiments.peer_settings import PEERS
from experiments.report import Paragraphs, Plan
from experiments.sections import SECTIONS, uses

GRAPHS = tuple(dict.fromkeys([*data.DATASETS, *map(uses.short, uses.GRAPHS), "generated"]))
GROUPS = {  # names that stand for several graphs
    "featureless": [uses.short(graph) for graph in uses.FEATURELESS],
    "featured": [graph for graph in GRAPHS if graph not in map(uses.short, uses.FEATURELESS)],
}
QUICK_GRAPHS = ("cora", "citeseer", "cornell", "texas", "wisconsin")
QUICK_SECTIONS = ("statistics", "accuracy", "metrics", "losses", "maps", "learning")
QUICK_PEERS = ("CCA-SSG", "GCN")
TINY = "generated-150-0.7"


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"run only these: {', '.join([*SECTIONS, *GRAPHS, *GROUPS])}")
    add("--quick", action="store_true", help="3 runs of the main tables, on small graphs")
    add("--tiny", action="store_true", help="every section on one generated graph, as a test")
    add("--report-only", action="store_true", help="run nothing: report what is done")
    add("--report", type=Path, help="default: results.md in --out")
    store.add_folders(parser, "runs/results")
    store.add_workers(parser)
    args = parser.parse_args(argv)
    if unknown := set(args.names) - {*SECTIONS, *GRAPHS, *GROUPS}:
        parser.error(f"unknown name {min(unknown)!r}; --help lists them")
    if not importlib.util.find_spec("matplotlib"):
        parser.error('the figures need matplotlib: pip install ".[plot,bench]"')
    args.report = args.report or args.out / "results.md"
    return args


def make_plan(args: argparse.Namespace) -> Plan:
    named = [name for name in args.names if name in GRAPHS]
    named += [graph for name in args.names for graph in GROUPS.get(name, [])]
    graphs = named or (QUICK_GRAPHS if args.quick else GRAPHS)
    peers = QUICK_PEERS if args.quick or args.tiny else tuple(PEERS)
    if not importlib.util.find_spec("torch_geometric"):
        print('the peers are not measured: pip install ".[bench]"')
        peers = ()
    results = store.Store(args.out, args.data_dir, args.workers)
    runs, stand_in = (1, TINY) if args.tiny else (3 if args.quick else 10, None)
    return Plan(results, args.report.parent / "figures", graphs, peers, runs, stand_in)


def introduction(plan: Plan, args: argparse.Namespace) -> Paragraphs:
    flags = [*args.names, *(f"--{flag}" for flag in ("quick", "tiny") if getattr(args, flag))]
    command = " ".join(["python -m experiments.reproduce", *flags])
    versions = "; and ".join(v.replace(" ", ", ").replace("=", " ") for v in sorted(plan.versions))
    yield "# Results"
    yield f"""Written by `{command}`, from runs on a CPU with {versions or "no results yet"}.
        Figures are test percentages under [the protocol](evaluation.md): mean ± standard deviation
        of {plan.most_runs} runs, unless a number in brackets or the text says otherwise. A dash
        was not measured. A paper's claims are tested on its method: the `paper` preset."""
    if plan.store.missing:
        yield f"Not measured, for lack of files: {', '.join(sorted(plan.store.missing))}."


def main(argv: Sequence[str] | None = None) -> None:
    args = parse(argv)
    named = [name for name in args.names if name in SECTIONS]
    sections = [SECTIONS[name] for name in named or (QUICK_SECTIONS if args.quick else SECTIONS)]
    with evaluation.plain_errors():
        plan = make_plan(args)

        def write() -> list[str]:
            return [paragraph for section in sections for paragraph in section(plan)]

        for _ in range(2):  # a few jobs depend on what the first ones chose
            write()
            if not args.report_only:  # every cell's first run, then every cell's second...
                plan.store.run(sorted(plan.asked, key=lambda job: job.run % TUNING_SEEDS))
        plan.drawing = True
        body = write()
        report.save(args.report, [*introduction(plan, args), *body])


if __name__ == "__main__":
    main()
