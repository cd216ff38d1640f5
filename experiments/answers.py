"""Measure each answer beside its baselines, and write one Markdown page.

python -m experiments.answers [GRAPH ...]

It runs on one thread. Stop it at any time: finished graphs are kept.
"""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import normalized_mutual_info_score

import ampgcl
import answers
import console
import data
import links
import scorecard
import tables
from experiments import jobs, report, source, store
from experiments.jobs import Record

MORE = (
    "airports_europe", "arxiv2023", "chameleon_filtered", "coauthor_physics", "cora_ml", "dblp",
    "dblp_authors", "email_eu_core", "flickr", "minesweeper", "osmfish", "starmap", "us_county",
)  # fmt: skip
GRAPHS = (*data.DATASETS, *(f"more/{name}" for name in MORE), "lastfm", "movietweetings")
SMALL = 1000  # edges; under this a graph hides so few that it gets several runs
SMALL_RUNS = 3
LABELLED = 0.1  # the share of the labels that is kept
SURE = 0.9  # a confidence
BINS = 10  # of confidence
NEIGHBOURS = 10
QUERIES = 1000  # nodes whose neighbours are judged
CONTROL_WIDTH = 64  # to which an SVD brings the control


def load(name: str, data_dir: Path) -> data.Graph:
    if name == "movietweetings":
        folder = data_dir / "tables" / name
        return tables.read_graph(folder / "ratings.csv", folder / "movies.csv")
    if name in data.DATASETS and not (data_dir / name).exists():
        raise ValueError(f"`python train.py {name}` would download it")
    return jobs.load(name, data_dir)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over equal bands of confidence."""
    bands = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bands, confidence - right)).sum() / len(right))


def judge_labels(z: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, float]:
    """Blank most of the labels, and check the predictions against them."""
    given = labels.copy()
    given[np.random.default_rng(seed).random(len(labels)) > LABELLED] = data.UNLABELLED
    found = answers.predict_labels(z, given)
    truth = labels[found.nodes]
    known = truth != data.UNLABELLED
    right = (found.labels == truth)[known]
    confidence = found.confidence[known]
    commonest = np.bincount(given[given != data.UNLABELLED]).argmax()
    return {
        "accuracy": report.mean(right),
        "commonest": report.mean(truth[known] == commonest),
        "confidence": report.mean(confidence),
        "gap": calibration_error(confidence, right),
        "sure": report.mean(confidence >= SURE),
        "right when sure": report.mean(right[confidence >= SURE]),
    }


def judge_rows(z: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, float]:
    """The labels, neighbours and clusters that these rows give, as percentages."""
    known = np.flatnonzero(labels != data.UNLABELLED)
    queries = known[ampgcl.sample_of(len(known), QUERIES)]
    near = answers.neighbours(z, NEIGHBOURS, queries)
    clusters = answers.clusters(z, len(data.classes(labels)), seed)
    shares = judge_labels(z, labels, seed)
    shares["neighbours"] = report.mean(labels[near.sources] == labels[near.targets])
    shares["clusters"] = normalized_mutual_info_score(labels[known], clusters[known])
    return {name: 100 * share for name, share in shares.items()}


def control(graph: data.Graph, seed: int) -> np.ndarray:
    """Untrained rows from the same edges: Â²X, or Â² without features, narrowed by an SVD."""
    a = ampgcl.gcn_normalize(scorecard.hide_edges(graph.adjacency, seed)[0])
    x = a if graph.x is None else ampgcl.as_features(graph.x)
    if x.shape[1] > CONTROL_WIDTH:
        x = TruncatedSVD(CONTROL_WIDTH, random_state=seed).fit_transform(x)
    return a @ (a @ ampgcl.densify(x))


def measure(graph: data.Graph, seed: int) -> Record:
    trial = links.trial(graph, ampgcl.AMPGCL(seed=seed, device="cpu"), seed)
    record = dict(trial.hits)
    if graph.labels is not None:
        record |= judge_rows(trial.z, graph.labels, seed)
        untrained = judge_rows(control(graph, seed), graph.labels, seed)
        record |= {f"control {name}": value for name, value in untrained.items()}
        shares = np.bincount(graph.labels[graph.labels != data.UNLABELLED])
        record["chance"] = 100 * np.square(shares / shares.sum()).sum()
    return {name: round(float(value), 2) for name, value in record.items() if np.isfinite(value)}


def measure_all(names: Sequence[str], data_dir: Path, path: Path) -> dict[str, list[Record]]:
    """Each graph's runs. Those that this very code has stored are not made again."""
    stored = store.read_json(path)
    results = {}
    for name in names:
        if stored.get(name, {}).get("code") != source.CODE:
            try:
                graph = load(name, data_dir)
            except (ValueError, OSError) as error:
                print(f"{name} is not measured: {error}", file=sys.stderr)
                continue
            print(f"measuring {name}", file=sys.stderr, flush=True)
            seeds = range(SMALL_RUNS if graph.adjacency.nnz // 2 < SMALL else 1)
            stored[name] = store.stamp() | {"runs": [measure(graph, seed) for seed in seeds]}
            store.write_json(path, stored)
        results[name] = stored[name]["runs"]
    return results


def mean_of(runs: Sequence[Record], figure: str) -> float:
    return report.mean([run[figure] for run in runs if figure in run])


def table(results: dict[str, list[Record]], figures: dict[str, str]) -> str:
    """A row for each graph that has the first figure. `figures` gives each heading's own."""
    rows = []
    for name, runs in results.items():
        values = [mean_of(runs, figure) for figure in figures.values()]
        if not np.isnan(values[0]):
            rows.append([Path(name).name, *values])
    return report.table(["graph", *figures], rows)


def links_section(results: dict[str, list[Record]]) -> report.Paragraphs:
    rules = ("cosine", "Adamic-Adar", "popularity", "truncated SVD")
    ours = np.array([mean_of(runs, "suggested") for runs in results.values()])
    best = np.nanmax([[mean_of(runs, rule) for runs in results.values()] for rule in rules], axis=0)
    yield "## Links"
    yield f"""Hidden edges whose far end is among the {scorecard.NEAREST} best unlinked nodes, as
        `eval.py --links` prints it. A tie is a miss."""
    yield table(results, {name: name for name in ("suggested", *rules)})
    yield f"""Against each graph's best baseline, the suggestions recover
        {np.mean(ours / best):.2f} times as many edges on average, and the least margin is
        {report.signed(np.min(ours - best))} points."""


def page(results: dict[str, list[Record]], missing: Sequence[str]) -> report.Paragraphs:
    yield "# How good the answers are"
    yield f"""Written by `python -m experiments.answers`, for [the answers](answers.md) under the
        default settings. Figures are percentages from one run, or the mean of {SMALL_RUNS} under
        {SMALL:,} edges. Every embedding was made with a tenth of the edges hidden. The control
        needs no training: it is Â²X on the same edges, after an SVD has brought X to at most
        {CONTROL_WIDTH} columns. Without features, Â stands for X."""
    if missing:
        yield f"Not measured, for lack of files: {', '.join(missing)}."
    yield from links_section(results)
    yield "## Labels"
    yield f"""{LABELLED:.0%} of the nodes keep their label, and the rest are predicted. The gap is
        between confidence and accuracy, averaged over {BINS} bands of confidence. A prediction is
        sure at a confidence of {SURE} or more."""
    figures = {"accuracy": "accuracy", "control": "control accuracy", "commonest": "commonest"}
    calibration = ("confidence", "gap", "sure", "right when sure")
    yield table(results, figures | {name: name for name in calibration})
    yield "## Neighbours and clusters"
    yield f"""How many of a node's {NEIGHBOURS} nearest share its label, over up to {QUERIES:,}
        nodes; and the NMI with the labels of as many clusters as there are classes."""
    figures = {"neighbours": "neighbours", "control's": "control neighbours", "by chance": "chance"}
    yield table(results, figures | {"NMI": "clusters", "control's NMI": "control clusters"})


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", help=f"default: {', '.join(GRAPHS)}")
    parser.add_argument("--report", type=Path, help="default: answer-quality.md in --out")
    store.add_folders(parser, "runs/results")
    args = parser.parse_args(argv)
    names = args.graphs or GRAPHS
    ampgcl.log.setLevel(logging.ERROR)
    store.use_threads(1)
    with console.plain_errors():
        results = measure_all(names, args.data_dir, args.out / "answers.json")
        if not results:
            raise ValueError(f"none of the graphs is in {args.data_dir}")
        missing = [name for name in names if name not in results]
        report.save(args.report or args.out / "answer-quality.md", page(results, missing))


if __name__ == "__main__":
    main()
