"""AMPGCL's Figures 11 to 14: its losses, its speed and its map of Cora."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from experiments import benchmark, figures
from experiments.report import PAPER, Paragraphs, Plan, mean, number, verdict
from experiments.sections.accuracy import steps_for

SETTLED_AT = {"cora": 200, "cornell": 150}  # epochs, by the paper


def losses(plan: Plan) -> Paragraphs:
    panels, fell, settled = {}, [], []
    for graph, epochs in SETTLED_AT.items():
        epochs = 10 if plan.brief else epochs
        steps, curves = steps_for(plan, graph, 2 * epochs), {}
        ours = plan.cell(graph, runs=1, steps=steps, keep="losses", **PAPER).first("losses") or {}
        for name, values in ours.items():
            y = np.array(
                [mean(part) for part in np.array_split(values, min(len(values), 2 * epochs))]
            )
            curves[name] = (range(len(y)), y / y[0])
            halfway, end = (mean(y[:last][-10:]) for last in (len(y) // 2, len(y)))
            fell.append(y[0] - end)
            settled.append(np.nan if plan.brief else y[0] - halfway - 0.9 * abs(y[0] - end))
        if asp := plan.cell(graph, "ASP", 1, keep="losses").first("losses"):
            curves["ASP"] = (range(len(asp["total"])), np.divide(asp["total"], asp["total"][0]))
        axis = dict(xlabel="epoch", ylabel="loss, over its first value")
        apart = {name: curves.pop(name) for name in ["feature-topology"] if name in curves}
        panels[f"{graph}, contrastive losses"] = (curves, axis)
        panels[f"{graph}, feature-topology loss"] = (apart, dict(axis, yscale="log"))
    yield "## Loss curves (Figure 11)"
    yield "One run of the `paper` preset, without its cap on steps. ASP ends by its own rule."
    yield figures.lines(plan, "losses", panels)
    yield verdict("all four losses fall", fell, "The cases are four losses on two graphs.")
    yield verdict(
        "they settle by epoch 200 on Cora and 150 on Cornell",
        settled,
        "The test is that they have then made nine tenths of the fall of a run twice as long.",
    )


def speed(plan: Plan) -> Paragraphs:
    bench = benchmark.Bench(plan.store.folder, plan.store.data_dir)

    def seconds(graph: str, method: str, stage: str = "epoch", **options: Any) -> float:
        found = bench(graph, method, **options) or bench(graph, method, whole=False, **options)
        return found.get(stage, np.nan)

    def curves(
        x: Sequence[Any], graph: Callable[[Any], str], stage: str = "epoch"
    ) -> figures.Curves:
        methods = {"default": "AMPGCL", "paper": "paper", "ASP": "ASP"}
        return {
            label: (x, np.array([seconds(graph(value), method, stage) for value in x]))
            for label, method in methods.items()
        }

    def axis(xlabel: str, ylabel: str = "seconds an epoch", **more: Any) -> dict[str, Any]:
        return dict(xlabel=xlabel, ylabel=ylabel, yscale="log", **more)

    graphs = [graph for graph, methods in benchmark.COMPARED.items() if "paper" in methods]
    training, encoding = curves(graphs, str), curves(graphs, str, "encode")
    by_size = curves(
        [nodes / 1000 for nodes in benchmark.SIZES], lambda n: benchmark.sized(int(1000 * n))
    )
    by_degree = curves(benchmark.DEGREES, benchmark.of_degree)
    by_hops = np.array([seconds("cora", "paper", hops=hops) for hops in benchmark.HOPS])
    yield "## Speed and scale (Figures 10, 12 and 13)"
    yield """From [the benchmark](benchmark.md) on a CPU, if it has been run into the same folder.
        Lower is faster. The paper used GPUs, and samples of ogbn-arxiv where we generate graphs.
        Its epoch includes building the views, which we do once and leave out."""
    panels = {
        "Training": (training, axis("")),
        "Encoding every node": (encoding, axis("", "seconds")),
        "Training on Cora, by h": ({"paper": (benchmark.HOPS, by_hops)}, axis("h")),
    }
    yield figures.lines(plan, "speed", panels)
    for work, found in (("trains", training), ("encodes", encoding)):
        ratios = found["ASP"][1] / found["paper"][1]
        listed = ", ".join(f"{number(r)}x on {g}" for g, r in zip(graphs, ratios, strict=True))
        yield verdict(f"it {work} twice as fast as ASP", ratios - 2, f"It is {listed}.")
    yield verdict("more hops train more slowly", np.diff(by_hops), "The cases are the steps in h.")
    panels = {
        "By size, at mean degree 14": (by_size, axis("thousands of nodes")),
        "By degree, at 5,000 nodes": (by_degree, axis("maximum degree", xticks=benchmark.DEGREES)),
    }
    yield figures.lines(plan, "scale", panels)
    lead_by_size, lead_by_degree = (c["ASP"][1] / c["paper"][1] for c in (by_size, by_degree))
    yield verdict(
        "it slows less than ASP as graphs grow",
        np.diff(lead_by_size),
        "The cases are the steps in size, as far as ASP fits in memory.",
    )
    yield verdict(
        "it stays ahead as the degree grows", lead_by_degree - 1, "The cases are the degrees."
    )


def maps(plan: Plan) -> Paragraphs:
    cells = {
        "DGI": plan.cell("cora", "DGI", 1, keep="map"),
        "AMPGCL, paper": plan.cell("cora", runs=1, keep="map", **PAPER),
        "AMPGCL, default": plan.cell("cora", runs=1, keep="map"),
    }
    tightness = {title: cell.mean("silhouette") for title, cell in cells.items()}
    listed = "; ".join(f"{title} {number(value, '.2f')}" for title, value in tightness.items())
    yield "## t-SNE of Cora (Figure 14)"
    yield figures.maps(plan, "tsne", {t: c.first("map") for t, c in cells.items() if c.records})
    yield verdict(
        "its classes cluster more tightly than DGI's",
        [tightness["AMPGCL, paper"] - tightness["DGI"]],
        f"The test is the cosine silhouette of the classes, in one run: {listed}.",
    )
