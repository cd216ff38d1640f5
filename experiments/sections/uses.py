"""The default against its targets: accuracy, the scorecard, useless columns and departures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import ampgcl
import train
from experiments import printed, source
from experiments.jobs import CONTROLS, RELEASED
from experiments.report import PAPER, Cell, Paragraphs, Plan, mean, signed, table
from scorecard import USES

FEATURELESS = ("lastfm", "more/dblp_authors", "more/airports_europe", "more/email_eu_core")
DEVELOPED_ON = (
    "cora", "citeseer", "computers", "cs", "cornell", "texas", "wisconsin", "actor", "more/flickr",
    "more/minesweeper", "more/chameleon_filtered", "more/us_county", "more/osmfish",
    "more/arxiv2023", "lastfm", "more/dblp_authors", "more/airports_europe", "more/email_eu_core",
)  # fmt: skip
HELD_OUT = ("more/cora_ml", "more/dblp", "more/coauthor_physics", "more/starmap")
GRAPHS = DEVELOPED_ON + HELD_OUT
SMALL = ("cornell", "texas", "wisconsin", "more/chameleon_filtered", "more/airports_europe")
SLOW = (  # to score
    "computers", "cs", "more/flickr", "more/dblp", "more/coauthor_physics", "more/arxiv2023",
    "more/dblp_authors",
)  # fmt: skip
LARGE = ("pubmed", "computers", "cs", "actor")  # of the paper's graphs
UNDONE_ON = (
    "cora", "citeseer", "wisconsin", "actor", "more/flickr", "more/chameleon_filtered",
    "more/us_county", "more/minesweeper",
)  # fmt: skip
DEPARTURES = (
    "width", "structure_weight", "rescale", "size_weight", "unit_tokens", "noise", "orthogonal",
    "gcn_pace", "centre", "neighbour_weight", "concatenate", "smoothing", "z1_weight", "zf_weight",
    "own_weight", "knn_weight", "tau",
)  # fmt: skip


def short(graph: str) -> str:
    return graph.removeprefix("more/")


def card(plan: Plan, graph: str, method: str = "ampgcl", most: int = 10, **params: Any) -> Cell:
    """Runs with a tenth of the edges hidden: 3, or 10 under 1,000 nodes."""
    runs = 10 if graph in SMALL else 3
    if graph == "more/dblp_authors":  # whose probe, with 60 classes, takes minutes
        most = min(most, 1)
    return plan.cell(graph, method, min(runs, most), runs, card=True, **params)


def beside(plan: Plan, graph: str, method: str = "ampgcl", **params: Any) -> Cell:
    """A comparison that gets one run on the slowest graphs."""
    return card(plan, graph, method, 1 if graph in SLOW else 10, **params)


def with_means(plan: Plan, rows: dict[str, list[float]], show: Sequence[Any]) -> list[list[Any]]:
    """A row a graph, and the means of each group. `show` formats the columns."""
    groups = {"development graphs": DEVELOPED_ON, "held-out graphs": HELD_OUT, "all": GRAPHS}
    titled = {}
    for graph, values in rows.items():
        ours = card(plan, graph)
        note = ours.note(len(ours.records)) + ", held out" * (graph in HELD_OUT)
        titled[short(graph) + note] = values
    for title, graphs in groups.items():
        columns = np.transpose([rows[graph] for graph in graphs if graph in rows])
        if columns.size and (title == "all" or rows.keys() & {*HELD_OUT}):
            titled[f"**mean of {title}**"] = [mean(cells[~np.isnan(cells)]) for cells in columns]
    return [
        [title, *(form(value) for form, value in zip(show, values, strict=True))]
        for title, values in titled.items()
    ]


def headline(plan: Plan) -> Paragraphs:
    def mvugrl(graph: str) -> Cell:
        return plan.cell(graph, "mvugrl", 10 if graph in ("cora", "citeseer", "computers") else 0)

    graphs = printed.GRAPHS
    rows: list[list[Any]] = [
        ["**AMPGCL**", *(plan.cell(graph).text() for graph in graphs)],
        ["MVUGRL", *(mvugrl(graph).text() for graph in graphs)],
        ["AMPGCL as printed", *(train.PRINTED_ACCURACY[graph] for graph in graphs)],
    ]
    yield "## Accuracy on the paper's graphs"
    yield "With every edge. PubMed played no part in choosing any setting."
    yield table(["", *graphs], rows)


def paper(plan: Plan) -> Paragraphs:
    cells = [plan.cell(g, runs=3 if g in LARGE else 10, **PAPER) for g in printed.GRAPHS]
    yield "## The `paper` preset"
    yield "With [one set of choices](method.md#the-paper-preset) for each of the two groups."
    yield table(["", *printed.GRAPHS], [["AMPGCL, `paper`", *(cell.text() for cell in cells)]])


def scorecard(plan: Plan) -> Paragraphs:
    rows = {}
    for graph in filter(plan.wants, GRAPHS):
        ours = card(plan, graph)
        earlier = card(plan, graph, RELEASED, 10 if source.released() else 0)
        rows[graph] = [*map(ours.mean, USES), *(ours.gain(earlier, use) for use in USES)]
    yield "## Four uses"
    yield f"""[The scorecard](evaluation.md#the-scorecard) of the default, with 256 numbers a node.
        Then its gain over version 0.1.0 (commit {source.RELEASED}), which gave 384 to 896. Means
        of 3 runs, or 10 under 1,000 nodes, unless a number in brackets says otherwise."""
    headings = ["graph", *USES, *(f"{use}, gain" for use in USES)]
    yield table(headings, with_means(plan, rows, [float] * 4 + [signed] * 4))


def rivals(plan: Plan) -> Paragraphs:
    rows = {}
    for graph in filter(plan.wants, GRAPHS):
        ours = card(plan, graph)
        controls = () if graph in FEATURELESS else CONTROLS
        leads = [ours.gain(beside(plan, graph, control), "many") for control in controls]
        shorter = mean([run.get("many of 64", np.nan) for run in ours.records.values()])
        untrained = beside(plan, graph, steps=0)
        rows[graph] = [
            np.min(leads) if leads else np.nan,
            shorter - ours.mean("many"),
            ours.gain(untrained, "many"),
            ours.gain(untrained, "five"),
            ours.gain(beside(plan, graph, ablation="v2"), "five"),
        ]
    slow = ", ".join(short(graph) for graph in SLOW if graph in rows) or "no graph"
    yield "## Controls, a shorter result, and what training adds"
    yield f"""Points, on the scorecard's runs. The controls, the untrained model and v2 (no
        Transformer) have one run on {slow}."""
    headings = ["graph", "many, over the better control", "many, of the first 64 columns"]
    headings += ["many, over untrained", "five, over untrained", "five, over v2"]
    yield table(headings, with_means(plan, rows, [signed] * 5))


def useless(plan: Plan) -> Paragraphs:
    rows = []
    for graph in FEATURELESS:
        bare = card(plan, graph)
        row: list[Any] = [short(graph), bare.mean("many"), bare.mean("five")]
        for columns in ("random", "constant"):
            cell = beside(plan, graph, columns=columns)
            row += [cell.over(bare, "many"), cell.over(bare, "five")]
        rows.append(row)
    yield "## Useless columns"
    yield """Each graph without features, and the change when it is given an age and a gender drawn
        at random, or one constant."""
    headings = ["graph", "many", "five", "random: many", "five", "constant: many", "five"]
    yield table(headings, rows)


def departures(plan: Plan) -> Paragraphs:
    def run(graph: str, **params: Any) -> Cell:
        return card(plan, graph, most=3 if graph in SMALL else 1, tuning=True, **params)

    rows = []
    for name in DEPARTURES:
        undone = {name: ampgcl.PAPER[name]}
        gains = np.array([[run(g).gain(run(g, **undone), use) for use in USES] for g in UNDONE_ON])
        means = map(signed, gains.mean(axis=0))
        rows.append([f"`{name}={undone[name]}`", *means, signed(gains[:, 0].max())])
    yield "## What each departure from the paper gains"
    yield f"""Points that `auto` loses on **validation** nodes when one setting takes the paper's
        value, averaged over {", ".join(map(short, UNDONE_ON))}. Each has one run, or 3 under
        1,000 nodes, so a mean under 0.3 is within the noise."""
    yield table(["undone by", *USES, "many, where it gains most"], rows)
