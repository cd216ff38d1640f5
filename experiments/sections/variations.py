"""AMPGCL's Figures 8 to 10 and Table 5: parts left out, and settings swept."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import ampgcl
import train
from experiments import figures, printed
from experiments.report import (
    PAPER,
    Cell,
    Paragraphs,
    Plan,
    mean,
    number,
    share,
    signed,
    table,
    verdict,
)

ALIKE, UNLIKE = ("cora", "citeseer"), ("cornell", "texas", "wisconsin")  # neighbours' classes
GRIDS = {
    "k": (10, 20, 30, 40, 50),
    "hops": (0, 6, 10, 20, 30),
    "ft_weight": (0, 0.2, 0.4, 0.6, 0.8, 1),
}
SYMBOLS = {"k": "k", "hops": "h", "ft_weight": "λ"}


def ablated(plan: Plan, graph: str, method: str, **params: Any) -> dict[str, Cell]:
    """The whole method, and each of its ablations."""
    names = train.METHODS[method].ABLATIONS
    variants = {name: plan.few(graph, method, ablation=name, **params) for name in names}
    return {"whole": plan.few(graph, method, **params)} | variants


def ablation_table(rows: dict[str, dict[str, Cell]]) -> str:
    texts = [[title, *(cell.text() for cell in cells.values())] for title, cells in rows.items()]
    return table(["", *next(iter(rows.values()))], texts)


def costs(rows: Sequence[dict[str, Cell]], *names: str) -> list[float]:
    """What the named ablations, or else all of them, lose in each row."""
    lost = [row["whole"].mean() - row[name].mean() for row in rows for name in names or [*row][1:]]
    return [points for points in lost if not np.isnan(points)]


def ablations(plan: Plan) -> Paragraphs:
    paper = {graph: ablated(plan, graph, "ampgcl", **PAPER) for graph in ALIKE + UNLIKE}
    default = {graph: ablated(plan, graph, "ampgcl") for graph in ("cora", "texas")}
    rows = {f"{graph}, paper": cells for graph, cells in paper.items()}
    rows |= {f"{graph}, default": cells for graph, cells in default.items()}
    yield "## Ablations (Figure 8)"
    yield """3 runs. [The method](method.md#ablations) says what each variant is. Cornell and Texas
        have under 40 test nodes, so one node is more than 2.5 points there, and most gaps are
        within one deviation. Our v4 propagates h
        times, and the paper's over 30 times."""
    yield ablation_table(rows)
    yield figures.points(plan, "ablations", rows)
    yield verdict(
        "every variant is worse than the whole",
        costs([*paper.values()]),
        f"Under the default, {share(costs([*default.values()]))} are worse.",
    )
    for subject, names, kind in (
        ("the variants lose", [*ampgcl.ABLATIONS], "heterophilous"),
        ("v4, with GCNs alone, loses", ["v4"], "heterophilous"),
        ("v5, with Transformers alone, loses", ["v5"], "homophilous"),
        ("v6, without the feature-topology loss, loses", ["v6"], "heterophilous"),
    ):
        alike, unlike = (mean(costs([paper[g] for g in gs], *names)) for gs in (ALIKE, UNLIKE))
        test = f"""The mean change is {signed(-alike)} on homophilous graphs, and {signed(-unlike)}
            on heterophilous ones."""
        more, less = (unlike, alike) if kind == "heterophilous" else (alike, unlike)
        yield verdict(f"{subject} more on {kind} graphs", [more - np.maximum(less, 0)], test)


def sweeps(plan: Plan) -> Paragraphs:
    def point(graph: str, name: str, value: float) -> float:
        usual = getattr(train.make_model("ampgcl", graph, "paper").resolve_settings(), name)
        changed: dict[str, Any] = {} if value == usual else {name: value}
        if changed == {"hops": 0}:
            changed["local_hops"] = 0
        if changed == {"ft_weight": 0}:  # the same runs
            changed = {"ablation": "v6"}
        return plan.few(graph, **PAPER, **changed).mean()

    means = {
        name: {graph: [point(graph, name, value) for value in grid] for graph in ALIKE + UNLIKE}
        for name, grid in GRIDS.items()
    }
    panels = {
        f"Accuracy against {SYMBOLS[name]}": (
            {graph: (GRIDS[name], y) for graph, y in by_graph.items()},
            dict(xlabel=SYMBOLS[name], ylabel="accuracy, %"),
        )
        for name, by_graph in means.items()
    }
    yield "## k, h and λ (Figures 9 and 10, Table 5)"
    yield """The `paper` preset: means of 3 runs. λ is the setting `ft_weight`. At h = 0 the
        Transformer reads the node alone; the GCN keeps its two hops. On the three small graphs,
        differences of a few points are noise."""
    yield figures.lines(plan, "sweeps", panels)
    for name, by_graph in means.items():
        rows: list[list[Any]] = [[graph, *y] for graph, y in by_graph.items()]
        if name == "ft_weight":
            rows += [[f"{graph} as printed", *y] for graph, y in printed.TABLE_5.items()]
        yield table([SYMBOLS[name], *GRIDS[name]], rows)

    k, hops, weight = means.values()
    yield verdict(
        "k hardly matters on homophilous graphs",
        [1.5 - np.ptp(k[graph]) for graph in ALIKE],
        "The test is a range under 1.5 points.",
    )
    yield verdict(
        "k = 30 is best on heterophilous graphs",
        [k[graph][2] - np.max(np.delete(k[graph], 2)) for graph in UNLIKE],
        "The cases are the three WebKB graphs.",
    )
    yield verdict(
        "h = 0 is worst", [np.min(y[1:]) - y[0] for y in hops.values()], "The cases are the graphs."
    )
    yield verdict(
        "more than 6 hops hurt on homophilous graphs",
        [hops[graph][1] - mean(hops[graph][2:]) for graph in ALIKE],
        "The test compares the mean of 10, 20 and 30 hops with 6.",
    )
    yield verdict(
        "more than 6 hops help on heterophilous graphs",
        [mean(hops[graph][2:]) - hops[graph][1] for graph in UNLIKE],
        "The test is the same.",
    )
    gains = [np.max(y[1:]) - y[0] for y in weight.values()]
    yield verdict(
        "the best λ is above 0",
        gains,
        f"""Five values against one is a weak test. The most that λ gains is
        {number(np.fmax.reduce(gains))} points, where Table 5 prints up to 12.5.""",
    )
