"""MVUGRL's accuracy, ablations and sensitivity."""

import numpy as np

from experiments import printed
from experiments.report import PAPER, Paragraphs, Plan, table, verdict
from experiments.sections.accuracy import peer
from experiments.sections.variations import ablated, ablation_table, costs

GRAPHS, VARIED = ("cora", "citeseer", "computers", "wikics"), ("cora", "texas")
LAMBDAS = (0.01, 0.1, 1.0, 10.0, 100.0)


def results(plan: Plan) -> Paragraphs:
    variants = {"default": {}, "untrained": {"steps": 0}, "`paper`": PAPER}
    cells = {t: {g: plan.cell(g, "mvugrl", **p) for g in GRAPHS} for t, p in variants.items()}
    mvgrl = dict(zip(printed.GRAPHS, printed.BASELINES["MVGRL"], strict=True))
    rows = [[title, *(cell.text() for cell in row.values())] for title, row in cells.items()]
    rows.append(["MVGRL, quoted from AMPGCL's Table 2", *(str(mvgrl.get(g, "–")) for g in GRAPHS)])
    ours = {graph: cell.mean() for graph, cell in cells["default"].items()}
    yield "## MVUGRL"
    yield """This is a [reconstruction](mvugrl.md), and the paper's own figures were not available.
        The claims are tested on the default."""
    yield table(["", *GRAPHS], rows)
    yield verdict(
        "it beats MVGRL",
        [ours[graph] - mvgrl.get(graph, np.nan) for graph in GRAPHS],
        "The test is against the quoted figures.",
    )
    yield verdict(
        "it beats DGI, GRACE and the supervised GCN",
        [ours[g] - peer(plan, g, name).mean() for g in GRAPHS for name in ("DGI", "GRACE", "GCN")],
        "The cases are our runs of the three on Cora and Citeseer.",
    )

    variations = {graph: ablated(plan, graph, "mvugrl") for graph in VARIED}
    yield "[Ablations](mvugrl.md#ablations), with 3 runs:"
    yield ablation_table(variations)
    yield verdict(
        "every variant is worse than the whole",
        costs([*variations.values()]),
        "The paper's gaps are 1 to 2 points.",
    )

    yield "Sensitivity, as means of 3 runs:"
    ranges = []
    for graph in VARIED:
        grid = {
            a: [plan.few(graph, "mvugrl", lambda1=a, lambda2=b).mean() for b in LAMBDAS]
            for a in LAMBDAS
        }
        ranges.append(np.ptp([*grid.values()]))
        headings = [f"{graph}: λ1 down, λ2 across", *(f"{b:g}" for b in LAMBDAS)]
        yield table(headings, [[f"{a:g}", *means] for a, means in grid.items()])
    yield verdict(
        "λ1 and λ2 move accuracy by under a point",
        [1 - spread for spread in ranges],
        "The cases are Cora and Texas.",
    )
