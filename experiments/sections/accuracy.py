"""AMPGCL's Tables 1 to 4 and Figure 7: the datasets, and how well their nodes are classified."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.stats import ttest_1samp, ttest_ind

import data
import train
from eval import HEADINGS
from experiments import figures, printed
from experiments.jobs import CONTROLS, FALSE_POSITIVE_RATES
from experiments.printed import GRAPHS
from experiments.report import (
    PAPER,
    Cell,
    Paragraphs,
    Plan,
    mean,
    number,
    outcomes,
    share,
    signed,
    table,
    verdict,
)

WEBKB = dict.fromkeys(("cornell", "texas", "wisconsin"), 10)
PEER_RUNS = {  # as many as finish in minutes
    "CCA-SSG": WEBKB | {"cora": 10, "citeseer": 10, "actor": 3},
    "GCN": WEBKB | {"cora": 10, "citeseer": 10, "actor": 3},
    "DGI": WEBKB | {"cora": 10, "citeseer": 3},
    "GRACE": WEBKB | {"cora": 3, "citeseer": 3},
    "ASP": WEBKB | {"cora": 3},
}
LONG_RUNS = WEBKB | {"cora": 3, "citeseer": 3}  # of `paper`, for the paper's number of epochs
BASELINES = ("GCN", "DGI", "GRACE", "ASP")  # the peers that the paper has too

Row = dict[str, Cell]  # by graph


def statistics(plan: Plan) -> Paragraphs:
    def counts(name: str) -> list[str]:
        graph = plan.store.graph(plan.stand_in or name)
        if graph is None or graph.x is None:
            return ["–"] * 5
        (nodes, features), classes = graph.x.shape, len(data.classes(graph.require_labels()))
        sizes = (nodes, graph.adjacency.nnz // 2, features, classes)
        return [*(f"{size:,}" for size in sizes), f"{graph.homophily():.2f}"]

    rows = [[name, *counts(name)] for name in data.DATASETS if plan.drawing and plan.wants(name)]
    yield "## Datasets (Table 1)"
    yield table(["graph", "nodes", "edges", "features", "classes", "homophily"], rows)
    yield """Edges are undirected, without self-loops or repeats, so the four heterophilous graphs
        have fewer than the paper prints. Its homophily of 0.31 for Cornell is that of the file
        before its correction in July 2022."""


def peer(plan: Plan, graph: str, name: str) -> Cell:
    return plan.cell(graph, name, PEER_RUNS[name].get(graph, 0))


def steps_for(plan: Plan, graph: str, epochs: int) -> int:
    """The steps in which `paper` sees each node this often."""
    found = plan.wants(graph) and plan.store.graph(plan.stand_in or graph)
    batch = train.make_model("ampgcl", graph, "paper").resolve_settings().batch_size
    return math.ceil(epochs * max(1, found.adjacency.shape[0] / batch)) if found else 0


def p_value(ours: Cell, theirs: Cell) -> float:
    """Welch's one-sided test that our mean is higher."""
    a, b = ours.values(), theirs.values()
    if len(a) < 2 or not b:
        return np.nan
    if len(b) == 1:  # a control on a fixed split
        return ttest_1samp(a, b[0], alternative="greater").pvalue
    return ttest_ind(a, b, equal_var=False, alternative="greater").pvalue


def best_of(rivals: dict[str, Row], names: Iterable[str]) -> tuple[list[str], Row]:
    """On each graph, the name and the runs of the rival with the highest mean."""
    best = {g: max(names, key=lambda name: np.nan_to_num(rivals[name][g].mean())) for g in GRAPHS}
    cells = {graph: rivals[name][graph] for graph, name in best.items()}
    return [name if cells[graph].records else "–" for graph, name in best.items()], cells


def leads(ours: Row, theirs: Row) -> dict[str, float]:
    gaps = {graph: ours[graph].mean() - theirs[graph].mean() for graph in GRAPHS}
    return {graph: gap for graph, gap in gaps.items() if not np.isnan(gap)}


def accuracy_claims(default: Row, paper: Row, rivals: dict[str, Row]) -> Paragraphs:
    def over_printed(ours: Row) -> list[float]:
        return [ours[graph].mean() - train.PRINTED_ACCURACY[graph] for graph in GRAPHS]

    _, baseline = best_of(rivals, BASELINES)
    ahead = leads(paper, baseline)
    significant = outcomes(0.05 - p_value(paper[graph], baseline[graph]) for graph in ahead)
    unlike = mean([lead for graph, lead in ahead.items() if graph in train.HETEROPHILOUS])
    alike = mean([lead for graph, lead in ahead.items() if graph not in train.HETEROPHILOUS])
    yield verdict(
        "it reaches the printed accuracy",
        over_printed(paper),
        f"The default does in {share(over_printed(default))}.",
    )
    yield verdict(
        "it beats every baseline",
        ahead.values(),
        f"""The cases are the graphs where we ran some of its baselines: {", ".join(BASELINES)}.
        The default does in {share(leads(default, baseline).values())}.""",
    )
    yield verdict(
        "its lead is significant on almost all graphs",
        [2 - significant.count(False) if significant[1:] else np.nan],
        f"The test allows one exception, and p < 0.05 on {share(significant)}.",
    )
    yield verdict(
        "it beats ASP",
        leads(paper, rivals["ASP"]).values(),
        f"The default does in {share(leads(default, rivals['ASP']).values())}.",
    )
    yield verdict(
        "it gains more on heterophilous graphs",
        [unlike - alike],
        f"Its mean lead is {signed(unlike)} there, and {signed(alike)} on homophilous ones.",
    )


def accuracy(plan: Plan) -> Paragraphs:
    def row(method: str = "ampgcl", **params: Any) -> Row:
        return {graph: plan.cell(graph, method, **params) for graph in GRAPHS}

    def long(graph: str) -> Cell:
        runs = 0 if plan.brief else LONG_RUNS.get(graph, 0)
        return plan.cell(graph, runs=runs, steps=runs and steps_for(plan, graph, 200), **PAPER)

    default, paper = row(), row(**PAPER)
    rivals = {name: row(name) for name in CONTROLS}
    rivals |= {name: {g: peer(plan, g, name) for g in GRAPHS} for name in PEER_RUNS}
    cells = {
        "**AMPGCL, default**": default,
        "AMPGCL, untrained": row(steps=0),
        "AMPGCL, `paper`": paper,
        "AMPGCL, `paper`, 200 epochs": {graph: long(graph) for graph in GRAPHS},
        **rivals,
    }
    names, runner_up = best_of(rivals, rivals)
    p_values = [p_value(default[graph], runner_up[graph]) for graph in GRAPHS]
    rows = [[title, *(by_graph[g].text() for g in GRAPHS)] for title, by_graph in cells.items()]
    rows = [row for row in rows if set(row[1:]) != {"–"}]
    rows += [
        ["AMPGCL as printed", *(f"{train.PRINTED_ACCURACY[graph]:.2f}" for graph in GRAPHS)],
        ["best peer or control", *names],
        ["p of the default against it", *(number(p, ".2g") for p in p_values)],
    ]
    yield "## Accuracy (Tables 2 and 3)"
    yield """Untrained is the default with `--steps 0`. `paper` stops at 100 steps or fewer, where
        the paper trains for up to 200 epochs. GCN is supervised. The p-values are from Welch's
        one-sided t-test. Peers ran where they finish in minutes, and
        [the benchmark](benchmark.md) has single runs of CCA-SSG on Computers and CS."""
    yield table(["", *GRAPHS], rows)

    yield f"""The default has a higher mean than every peer and control on
        {share(leads(default, runner_up).values())} graphs, and at p < 0.05 on
        {share(0.05 - p for p in p_values)}."""
    yield from accuracy_claims(default, paper, rivals)
    yield "The paper's baselines, **quoted** from its tables and not measured here:"
    quoted = [[name, *(f"{v:.2f}" for v in values)] for name, values in printed.BASELINES.items()]
    yield table(["quoted", *GRAPHS], quoted)


def metrics(plan: Plan) -> Paragraphs:
    rows, margins = [], []
    for graph, as_printed in printed.TABLE_4.items():
        ours = {"AMPGCL, default": plan.cell(graph), "AMPGCL, `paper`": plan.cell(graph, **PAPER)}
        peers = {name: cell for name in PEER_RUNS if (cell := peer(plan, graph, name)).records}
        rows += [[graph, name, *map(cell.text, HEADINGS)] for name, cell in (ours | peers).items()]
        rows.append([graph, "AMPGCL as printed", *(f"{v:.2f}" for v in as_printed), "", "", ""])
        for metric in list(HEADINGS)[:4]:
            best = max(
                (peers[name].mean(metric) for name in BASELINES if name in peers), default=np.nan
            )
            margins.append(ours["AMPGCL, `paper`"].mean(metric) - best)
    yield "## Precision, recall, F1 and ROC (Table 4, Figure 7)"
    yield "Macro averages. NMI and ARI are of k-means on the test nodes."
    yield table(["graph", "method", *HEADINGS.values()], rows)
    yield verdict(
        "it has the best accuracy, precision, recall and F1 in most cases",
        [mean(outcomes(margins)) - 0.5],
        f"It leads the paper's baselines above in {share(margins)}.",
    )

    shown = {
        "AMPGCL, default": ("ampgcl", {}),
        "AMPGCL, paper": ("ampgcl", PAPER),
        "GCN": ("GCN", {}),
    }
    curves, areas = {}, []
    for label, (method, params) in shown.items():
        areas.append(plan.cell("cora", method, **params).mean("auc"))
        if rates := plan.cell("cora", method, 1, keep="roc", **params).first("roc"):
            curves[label] = (FALSE_POSITIVE_RATES, rates)
    axis = dict(xlabel="false-positive rate", ylabel="true-positive rate", ylim=(0.5, 1.01))
    yield figures.lines(plan, "roc", {"Cora, mean over classes, first run": (curves, axis)})
    yield verdict(
        "its AUC on Cora is above GCN's", [areas[1] - areas[2]], "The table has the areas."
    )
