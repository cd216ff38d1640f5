"""The results page: each section fills its tables from the stored runs."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from ampgcl_tools import scorecard, scoring, train
from experiments import answers, claims, graphs, markdown, plan, printed, structure_peers
from experiments.cells import Cell
from experiments.graphs import PAPERS
from experiments.jobs import (
    CONTROLS,
    FALSE_POSITIVE_RATES,
    SHORT_WIDTH,
    SPLITS,
    TUNING_RUNS,
    Record,
)
from experiments.markdown import DASH, Paragraphs, listed, mean, number, signed, table
from experiments.peers import PEERS
from experiments.plan import FEW, PAPER
from experiments.store import Store

OURS = {
    "**AMPGCL**": ("ampgcl", {}),
    "AMPGCL, `paper`": ("ampgcl", PAPER),
    "MVUGRL": ("mvugrl", {}),
}
NAMED = (*PAPERS, *graphs.ON_REQUEST)
GROUPS = {"development": graphs.DEVELOPMENT, "held-out": graphs.HELD_OUT}

type Column = Callable[[str], float]  # a figure, by graph


class Report:
    """`own` are the paths of a user's graphs, and `figures` is the folder for the pictures."""

    def __init__(self, store: Store, own: Sequence[str], figures: Path):
        self.own = own
        self.figures = figures
        self.cell = functools.partial(Cell.read, store)
        self.card = functools.partial(Cell.read, store, card=True)

    def methods(self, graph: str, others: Sequence[str]) -> dict[str, Cell]:
        """Return the cells of our methods and of some others, by their titles."""
        ours = {title: self.cell(graph, name, **params) for title, (name, params) in OURS.items()}
        return ours | {name: self.cell(graph, name) for name in others}

    def first(self, graph: str, method: str = "ampgcl", **params: Any) -> dict:
        """Return the record of the first run, or an empty one."""
        return self.cell(graph, method, **params).records.get(0, {})

    def own_graphs(self) -> Paragraphs:
        for path in self.own:
            metric = "auc" if self.first(path, "statistics").get("classes") == 2 else "accuracy"
            cells = self.methods(path, [*CONTROLS, *PEERS, *structure_peers.NAMES])
            ours = self.cell(path)
            rows = [
                [title, cell.text(metric), DASH if cell == ours else str(ours.minus(cell, metric))]
                for title, cell in cells.items()
            ]
            yield f"## {Path(path).name}"
            yield "On random 60/20/20 splits. `paper` has its settings for homophilous graphs."
            yield table(["", scoring.HEADINGS[metric], "AMPGCL's lead (95% interval)"], rows)

    def accuracy(self) -> Paragraphs:
        cells = {graph: self.methods(graph, CONTROLS) for graph in NAMED}
        rows = [[title, *(cells[g][title].text() for g in NAMED)] for title in [*OURS, *CONTROLS]]
        measured = [g for g in PAPERS if any(cell.records for cell in cells[g].values())]
        quoted = {graph: f"{train.PRINTED_ACCURACY[graph]:.2f}" for graph in measured}
        rows.append(["printed in the paper", *(quoted.get(graph, DASH) for graph in NAMED)])
        yield "## Accuracy"
        yield table(["", *NAMED], rows)
        yield """AMPGCL and MVUGRL are the defaults, and `paper` is
            [the method as published](method.md#the-paper-preset). Raw and 2-hop features need no
            training. Of the paper's graphs, only PubMed played no part in shaping the defaults."""

    def statistics(self) -> Paragraphs:
        forms = dict.fromkeys(("nodes", "edges", "features", "classes"), ",") | {"homophily": ".2f"}
        found = {graph: self.first(graph, "statistics") for graph in NAMED}
        rows = [[g, *(format(r[n], forms[n]) for n in forms)] for g, r in found.items() if r]
        yield "## Datasets (Table 1)"
        yield table(["graph", *forms], rows)
        yield """Edges are undirected, without self-loops or repeats, so the four heterophilous
            graphs have fewer than the paper prints. Its homophily of 0.31 for Cornell is that of
            the file before its correction in July 2022."""

    def baselines(self) -> Paragraphs:
        rows = [[name, *(self.cell(graph, name).text() for graph in PAPERS)] for name in PEERS]
        quoted = [[name, *(f"{v:.2f}" for v in row)] for name, row in printed.BASELINES.items()]
        yield "## Baselines (Tables 2 and 3)"
        yield """Our runs of [the peers](evaluation.md#the-peers), for their authors' epochs. GCN is
            supervised. Where the authors give no settings, Cora's serve, which may understate a
            peer on the heterophilous graphs."""
        if measured := table(["", *PAPERS], rows):
            yield measured
            yield "The paper's baselines, **quoted** from its tables and not measured here:"
            yield table(["quoted", *PAPERS], quoted)

    def given_splits(self) -> Paragraphs:
        on = train.HETEROPHILOUS
        rows = [
            [title, *(self.cell(graph, method, given_split=True).text() for graph in on)]
            for title, method in (("**AMPGCL**", "ampgcl"), (CONTROLS[0], CONTROLS[0]))
        ]
        yield "## Geom-GCN's splits"
        yield """Most other papers use these ten splits of the heterophilous graphs. They train on
            48% of the nodes, where ours and the paper's train on 60%."""
        yield table(["", *on], rows)

    def metrics(self) -> Paragraphs:
        rows = []
        for graph, as_printed in printed.TABLE_4.items():
            cells = self.methods(graph, list(PEERS))
            rows += [[graph, t, *map(cell.text, scoring.HEADINGS)] for t, cell in cells.items()]
            if any(cell.records for cell in cells.values()):
                rows.append([graph, "printed", *(f"{v:.2f}" for v in as_printed), *[DASH] * 3])
        yield "## Precision, recall and F1 (Table 4)"
        yield "Macro averages. NMI and ARI are of k-means on the test nodes."
        yield table(["graph", "method", *scoring.HEADINGS.values()], rows, left=2)

    def pictures(self) -> Paragraphs:
        def scatter(axes: Axes, columns: list) -> None:
            x, y, labels = columns
            axes.scatter(x, y, c=labels, cmap="tab10", vmin=0, vmax=9, s=5, linewidths=0)
            axes.set(xticks=[], yticks=[])

        first = functools.partial(self.first, figures=True)
        found = {"AMPGCL": first("cora"), "AMPGCL, paper": first("cora", **PAPER)}
        found |= {name: first("cora", name) for name in ("GCN", "DGI")}
        found = {name: record for name, record in found.items() if record}
        roc = {name: (FALSE_POSITIVE_RATES, record["roc"]) for name, record in found.items()}
        axis = dict(xlabel="false-positive rate", ylabel="true-positive rate", ylim=(0.5, 1.01))
        maps = {f"{name}: silhouette {r['silhouette']:.2f}": r["map"] for name, r in found.items()}
        losses = {}
        for graph in ("cora", "cornell"):
            terms = first(graph, **PAPER).get("losses", {})
            curves = {name: (range(1, len(y) + 1), np.divide(y, y[0])) for name, y in terms.items()}
            apart = {name: curves.pop(name) for name in terms if name == "feature-topology"}
            steps = dict(xlabel="step", ylabel="loss, over its first value")
            losses[f"{graph}, contrastive losses"] = (curves, steps)
            losses[f"{graph}, feature-topology loss"] = (apart, steps)  # on another scale
        yield "## ROC, losses and t-SNE (Figures 7, 11 and 14)"
        yield """Each is of a first run. The losses are those of `paper`, whose epoch is six steps
            on Cora and one on Cornell. The maps are of Cora, coloured by class; the silhouette is
            of the classes in the embedding itself, by cosine."""
        yield markdown.lines(self.figures / "roc.png", {"Cora, mean over classes": (roc, axis)})
        yield markdown.lines(self.figures / "losses.png", losses)
        yield markdown.picture(self.figures / "tsne.png", maps, scatter)

    def sweeps(self) -> Paragraphs:
        def changes(graph: str, sweep: dict) -> list[float]:
            records = self.cell(graph, **PAPER).records  # less further seeds, which no sweep has
            usual = Cell(graph, {run: records[run] for run in records if run < SPLITS})
            swept = (self.cell(graph, **PAPER, **params) for params in sweep.values())
            return [cell.minus(usual).mean for cell in swept]

        panels = {}
        for symbol, sweep in plan.SWEEPS.items():
            curves = {graph: (list(sweep), changes(graph, sweep)) for graph in plan.SWEPT_ON}
            axis = dict(xlabel=symbol, ylabel="change in accuracy, points", xticks=list(sweep))
            panels[f"Accuracy against {symbol}"] = (curves, axis)
        yield "## k, h and λ (Figures 9 and 10, Table 5)"
        yield f"""The change from `paper`, over up to {FEW} runs, so a point or two says nothing.
            λ is `ft_weight`. At h = 0 the Transformer reads the node alone."""
        yield markdown.lines(self.figures / "sweeps.png", panels)

    def mvugrl(self) -> Paragraphs:
        cells = {graph: self.cell(graph, "mvugrl", **PAPER) for graph in PAPERS}
        raised = self.cell("cora", "mvugrl", **plan.RAISED).minus(cells["cora"])
        yield "## MVUGRL"
        yield "This is a [reconstruction](mvugrl.md), and its paper's tables were not available."
        yield table(["", *PAPERS], [["MVUGRL, `paper`", *(c.text() for c in cells.values())]])
        if raised.runs:
            yield f"""Raising λ1 and λ2 to {plan.RAISED["lambda1"]:g} changes the accuracy on Cora
                by {raised}. Its paper finds a point at most."""

    def homophily(self) -> Paragraphs:
        levels = list(graphs.BY_HOMOPHILY.values())
        curves = {
            title: (levels, [self.cell(graph, method).mean() for graph in graphs.BY_HOMOPHILY])
            for title, method in zip(("AMPGCL", *CONTROLS), ("ampgcl", *CONTROLS), strict=True)
        }
        axis = dict(xlabel="homophily", ylabel="accuracy, %", xticks=levels)
        yield "## Accuracy against homophily"
        yield f"""The mean of {FEW} runs on generated graphs of 3,000 nodes, with 6 classes, mean
            degree 6 and 128 noisy measurements a node. At homophily 1/6 the edges say nothing."""
        yield markdown.lines(self.figures / "homophily.png", {"Generated graphs": (curves, axis)})

    def large_and_growing(self) -> Paragraphs:
        exact = self.cell("computers", **plan.EXACT).minus(self.cell("computers"))
        later = self.cell("cora", hide=True).minus(self.cell("cora"))
        rows = [["exact kNN search, on Computers", str(exact)]]
        rows.append(["the test nodes arrive later, on Cora", str(later)])
        yield "## Large and growing graphs"
        yield """The change in the default's accuracy. On a large graph its kNN search is
            approximate. Nodes that arrive later are hidden in training, and then transformed."""
        yield table(["", "points (95% interval)"], rows)

    def counted(self, graph: str, method: str = "ampgcl", **params: Any) -> str:
        """Return the graph's name, with the number of any scorecard runs of that method on it."""
        runs = len(self.card(graph, method, **params).records)
        return Path(graph).name + (f" ({runs})" if runs else "")

    def by_graph(
        self, columns: dict[str, Column], name: Callable[[str], str], form: str = "+z.1f"
    ) -> str:
        """Return a table of each column's figure for each graph, and of each group's mean."""
        rows = []
        for title, group in {"own": self.own, **GROUPS}.items():
            values = np.array([[column(graph) for column in columns.values()] for graph in group])
            for graph, row in zip(group, values, strict=True):
                rows.append([name(graph), *(number(value, form) for value in row)])
            if len(group) > 1 and (count := np.isfinite(values).any(axis=1).sum()) > 1:
                means = (number(mean(column), form) for column in values.T)
                rows.append([f"**mean of {count} {title} graphs**", *means])
        return table(["graph", *columns], rows)

    def score(self, use: str) -> Column:
        return lambda graph: self.card(graph).mean(use)

    def lead(self, use: str, method: str = "ampgcl", **params: Any) -> Column:
        return lambda graph: self.card(graph).minus(self.card(graph, method, **params), use).mean

    def four_uses(self) -> Paragraphs:
        columns = {use: self.score(use) for use in scorecard.USES}
        yield "## Four uses"
        yield f"""The default on [the scorecard](evaluation.md#the-scorecard): a classifier with
            **many** labels, one with **five** labels a class, clusters (**nmi**), and finding
            hidden edges (**hits**). With two classes a classifier's score is its ROC AUC. From here
            on, every fit has a tenth of its edges hidden. The development graphs helped to shape
            the default, and the held-out ones ({listed(graphs.HELD_OUT)}) did not."""
        yield self.by_graph(columns, self.counted, ".1f")

    def controls(self) -> Paragraphs:
        columns = {f"over {name}": self.lead("many", name) for name in CONTROLS}
        columns[f"{SHORT_WIDTH} columns"] = lambda g: self.score("short")(g) - self.score("many")(g)
        yield "## Controls, and a shorter result"
        yield f"""The default's lead with many labels over each control, and then the change when
            only its first {SHORT_WIDTH} columns are kept. A count is of the controls' runs."""
        yield self.by_graph(columns, functools.partial(self.counted, method=CONTROLS[1]))

    def learning(self) -> Paragraphs:
        columns = {f"{use}, over untrained": self.lead(use, steps=0) for use in ("many", "five")}
        columns["five, over `v2`"] = self.lead("five", ablation="v2")
        yield "## What training and the Transformer add"
        yield """The default's lead over the untrained model (`steps=0`), which already has the
            feature scaling, both views, the edges' structure and the smoothing. Then its lead over
            the model without the H-Transformer (`v2`)."""
        yield self.by_graph(columns, functools.partial(self.counted, steps=0))

    def spoiled(self) -> Paragraphs:
        def loss(graph: str, kind: str) -> str:
            bare = self.card(graph, columns="none")
            many, five = (bare.minus(self.card(graph, columns=kind), u) for u in ("many", "five"))
            return f"{many.mean:z.1f} / {five.mean:z.1f}" if many.runs else DASH

        on = (*self.own, *plan.SPOILED_ON)
        rows = [[text, *(loss(g, kind) for g in on)] for kind, text in graphs.SPOILED.items()]
        yield "## Spoiled features"
        yield """Points of many / five that the default **loses** with these features, against the
            same graph without any. `communities` is generated: 6,000 nodes in 10 classes."""
        yield table(["features", *(self.counted(graph, columns="none") for graph in on)], rows)

    def without_features(self) -> Paragraphs:
        rows = [
            [self.counted(g, name), name, *(signed(self.lead(u, name)(g)) for u in scorecard.USES)]
            for g in (*self.own, *graphs.FEATURELESS)
            for name in structure_peers.NAMES
        ]
        yield "## Without features"
        yield "The default's lead over methods that read only the edges, at the same width."
        yield table(["graph", "lead over", *scorecard.USES], rows, left=2)

    def departures(self) -> Paragraphs:
        tuned = functools.partial(self.card, first=TUNING_RUNS)

        def entry(use: str, params: dict) -> str:
            leads = [tuned(g).minus(tuned(g, **params), use).mean for g in plan.UNDONE_ON]
            largest = max(leads, key=abs)
            return DASH if np.isnan(leads).any() else f"{signed(mean(leads))} ({signed(largest)})"

        rows = [
            [f"`{name}={value}`", *(entry(use, {name: value}) for use in scorecard.USES)]
            for name, value in plan.UNDONE.items()
        ]
        yield "## What each departure from the paper gains"
        yield f"""Points that the default loses on **validation** nodes when one setting takes the
            paper's value: the mean over {listed(plan.UNDONE_ON)}, and the largest change."""
        yield table(["undone by", *scorecard.USES], rows)

    def answers(self) -> Paragraphs:
        on = (*self.own, *graphs.USUAL, *graphs.ON_REQUEST)
        cells = {Path(graph).name: self.cell(graph, "answers") for graph in on}
        yield "## How good the answers are"
        yield f"""[The answers](your-graph.md#labels) under the default settings, from one run, or
            {FEW} on WebKB. The control is Â²X, after an SVD has brought X to at most
            {answers.CONTROL_WIDTH} columns. Without features, Â stands for X."""
        for title, (text, names) in answers.TABLES.items():
            rows = [[g, *(number(cell.mean(name)) for name in names)] for g, cell in cells.items()]
            yield from (f"### {title}", text, table(["graph", *names], rows))


def origins(records: Sequence[Record]) -> Paragraphs:
    """Yield the command, and then for each device its runs, their commits and their versions."""
    if not records:
        yield "Nothing is measured yet."
        return
    yield "## How this page was made"
    yield "By `python -m experiments.reproduce`."
    for device in sorted({record["device"] for record in records}):
        on_it = [record for record in records if record["device"] == device]
        minutes = sum(record["seconds"] for record in on_it) / 60
        yield f"""On the {device}: {len(on_it):,} runs, whose times add up to {minutes:.0f} minutes.
            {markdown.provenance(on_it)}"""


def write(store: Store, own: Sequence[str], path: Path) -> None:
    """Write the page of every section that has runs in the store, with its figures beside it."""
    store.served.clear()
    report = Report(store, own, path.parent / "figures")
    judged = claims.judge(store)
    sections = [
        report.own_graphs(), report.accuracy(), claims.section(judged), report.statistics(),
        report.baselines(), report.given_splits(), report.metrics(), report.pictures(),
        report.sweeps(), report.mvugrl(), report.homophily(), report.large_and_growing(),
        report.four_uses(), report.controls(), report.learning(), report.spoiled(),
        report.without_features(), report.departures(), report.answers(),
    ]  # fmt: skip
    body = [paragraph for section in sections for paragraph in markdown.if_measured(section)]
    opening = f"""Figures are test percentages under [the protocol](evaluation.md): the mean ±
        standard deviation of {SPLITS} runs, or of the number in brackets. A dash, or a missing row,
        was not measured."""
    ending = origins(list(store.served.values()))
    markdown.save(path, ["# Results", *claims.summary(judged), opening, *body, *ending])
