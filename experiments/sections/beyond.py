"""Experiments that neither paper has."""

from typing import Any

import numpy as np

from experiments import figures
from experiments.jobs import CONTROLS
from experiments.printed import GRAPHS
from experiments.report import PAPER, Paragraphs, Plan, signed, table

LEVELS = (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)  # of homophily
LARGE = ("pubmed", "computers", "cs", "actor")


def homophily(plan: Plan) -> Paragraphs:
    methods: dict[str, Any] = {"auto": {}, "paper": PAPER} | {c: {"method": c} for c in CONTROLS}
    means = {
        label: [plan.few(f"generated-3000-{h}", **params).mean() for h in LEVELS]
        for label, params in methods.items()
    }
    gains = np.subtract(means["auto"], np.max([means[name] for name in CONTROLS], axis=0))
    rows: list[list[Any]] = [[label, *y] for label, y in means.items()]
    curves = {label: (LEVELS, y) for label, y in means.items()}
    axis = dict(xlabel="homophily", ylabel="accuracy, %", xticks=LEVELS)
    yield "## Accuracy against homophily"
    yield """Means of 3 runs on generated graphs of 3,000 nodes, with 6 classes, mean degree 6 and
        128 noisy measurements a node. At homophily 1/6 the edges say nothing."""
    yield figures.lines(plan, "homophily", {"Generated graphs": (curves, axis)})
    yield table(
        ["homophily", *LEVELS], [*rows, ["auto, over the better control", *map(signed, gains)]]
    )


def learning(plan: Plan) -> Paragraphs:
    def doubled(graph: str) -> str:
        if not (settings := plan.cell(graph).first("settings")):
            return "–"
        longer = plan.cell(graph, runs=3 if graph in LARGE else 10, steps=2 * settings["steps"])
        return longer.over(plan.cell(graph))

    rows = [
        ["trained, over untrained", *(plan.cell(g).over(plan.cell(g, steps=0)) for g in GRAPHS)],
        ["twice the steps, over trained", *map(doubled, GRAPHS)],
    ]
    yield "## What training adds"
    yield """Points of accuracy for the default, on the same seeds and splits. The untrained model
        already has the feature scaling, the principal components, both views and the smoothing."""
    yield table(["", *GRAPHS], rows)


def own_graphs(plan: Plan) -> Paragraphs:
    yield "## Large, growing and featureless graphs"
    yield "The approximate kNN search, in points over the exact one, with 3 runs:"
    graphs = ("computers", "cs", "more/coauthor_physics")
    rows = [[g.split("/")[-1], plan.few(g).over(plan.few(g, exact_knn=10**6))] for g in graphs]
    yield table(["graph", "points"], rows)

    yield "New nodes: the test nodes are hidden in training, and then embedded by `transform`."
    runs = {"cora": 10, "computers": 3}
    rows = [[g, plan.cell(g, runs=runs[g], hide=True).over(plan.cell(g))] for g in runs]
    yield table(["graph", "points over training on everything"], rows)

    yield "Without features, on LastFM Asia, at equal width and with 3 runs:"
    cells = {"AMPGCL": plan.few("lastfm")}
    if width := cells["AMPGCL"].first("width"):
        cells["`SpectralEmbedding`"] = plan.few("lastfm", "spectral", width=width)
        cells["truncated SVD of A"] = plan.few("lastfm", "svd", width=width)
    yield table(["method", "accuracy"], [[name, cell.text()] for name, cell in cells.items()])
