"""MVUGRL's accuracy, ablations and sensitivity."""

import numpy as np

from experiments import printed
from experiments.report import PAPER, Paragraphs, Plan, mean, number, table, verdict
from experiments.sections.accuracy import peer
from experiments.sections.variations import ablated, ablation_table, costs

GRAPHS = ("cora", "citeseer", "computers", "wikics")  # the paper's
LAMBDAS = (0.01, 0.1, 1.0, 10.0, 100.0)


def results(plan: Plan) -> Paragraphs:
    variants = {"default": {}, "untrained": {"steps": 0}, "`paper`": PAPER}
    cells = {t: {g: plan.cell(g, "mvugrl", **p) for g in GRAPHS} for t, p in variants.items()}
    mvgrl = dict(zip(printed.GRAPHS, printed.BASELINES["MVGRL"], strict=True))
    rows = [[title, *(cell.text() for cell in row.values())] for title, row in cells.items()]
    rows.append(
        [
            "MVGRL, quoted from AMPGCL's Table 2",
            *(number(mvgrl.get(g, np.nan), ".2f") for g in GRAPHS),
        ]
    )
    ours = {graph: cell.mean() for graph, cell in cells["`paper`"].items()}
    yield "## MVUGRL"
    yield """This is a [reconstruction](mvugrl.md), and the paper's own figures were not available.
        Texas is not among its graphs, and is no case of its claims."""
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

    variations = {g: ablated(plan, g, "mvugrl", **PAPER) for g in ("cora", "citeseer", "texas")}
    yield "[Ablations](mvugrl.md#ablations) of `paper`, with 3 runs:"
    yield ablation_table(variations)
    yield verdict(
        "every variant is worse than the whole",
        lost := costs([variations["cora"], variations["citeseer"]]),
        f"""They lose {number(mean(lost))} points on average, where the paper's lose 1 to 2.""",
    )

    def grid(graph: str) -> list[list[float]]:
        pairs = [[dict(PAPER, lambda1=a, lambda2=b) for b in LAMBDAS] for a in LAMBDAS]
        return [[plan.few(graph, "mvugrl", **params).mean() for params in row] for row in pairs]

    yield "Sensitivity of `paper`, as means of 3 runs:"
    grids = {graph: grid(graph) for graph in ("cora", "texas")}
    for graph, means in grids.items():
        headings = [f"{graph}: λ1 down, λ2 across", *(f"{b:g}" for b in LAMBDAS)]
        yield table(headings, [[f"{a:g}", *y] for a, y in zip(LAMBDAS, means, strict=True)])
    spread = float(np.ptp(grids["cora"]))
    yield verdict(
        "λ1 and λ2 move accuracy by under a point",
        [1 - spread],
        f"The range on Cora is {number(spread)}.",
    )
