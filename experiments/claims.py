"""The two papers' claims, each with a verdict on each graph."""

from collections import Counter
from collections.abc import Iterable

from ampgcl_tools import train
from experiments import plan
from experiments.cells import Cell, Gain
from experiments.graphs import PAPERS, WEBKB
from experiments.jobs import SPLITS
from experiments.markdown import DASH, Paragraphs, listed, table
from experiments.plan import FEW, PAPER
from experiments.store import Store

HELPS, HURTS, SAME, UNDECIDED = "helps", "hurts", "no difference", "cannot tell"
AGAINST_A_RIVAL = {HELPS: "ahead", HURTS: "behind", SAME: "level", UNDECIDED: "undecided"}
OF_A_CHANGE = {HELPS: HELPS, HURTS: HURTS, SAME: "makes no difference", UNDECIDED: "is undecided"}
OF_PARTS = {
    HELPS: "a gain from",
    HURTS: "harm from",
    SAME: "no difference from",
    UNDECIDED: "no one verdict on",
}
TITLES = {"pubmed": "PubMed", "cs": "CS"}  # of the graphs whose names are not merely capitalised
BASELINES = ("GCN", *plan.SLOW_PEERS)  # the peers that AMPGCL's paper has too
PARTS = {  # what each ablation takes away
    "ampgcl": {
        "v1": "the feature view",
        "v2": "the topology view",
        "v3": "the multi-view loss",
        "v4": "the H-Transformer in place of a GCN",
        "v5": "the GCN in place of a Transformer",
        "v6": "the feature-topology loss",
    },
    "mvugrl": {
        "r-f": "the learned feature mask",
        "r-t": "the learned graph",
        "r-da": "the learned augmentation",
        "no-inter": "the loss between the graphs",
        "no-intra": "the loss within a graph",
    },
}
PRINTED = "AMPGCL against its printed accuracy"
BEST = f"AMPGCL against the best of {listed(BASELINES)}"
LONG = f"training for {plan.LONG['epochs']} epochs"

type Claim = dict[str, Gain]  # by graph


def verdict(gain: Gain) -> str:
    """Return what the interval says, if there are enough runs to trust one."""
    if gain.runs < FEW:
        return UNDECIDED
    if gain.low > 0 or gain.high < 0:
        return HELPS if gain.mean > 0 else HURTS
    return SAME if max(-gain.low, gain.high) <= 1 else UNDECIDED


def best_baseline(store: Store, graph: str) -> Cell:
    """Return the baseline with the best validation accuracy, or no runs until each has some."""
    cells = [Cell.read(store, graph, name) for name in BASELINES]
    if not all(cell.records for cell in cells):
        return Cell(graph, {})
    return max(cells, key=lambda cell: cell.mean("validation"))


def gains(store: Store, graph: str) -> dict[str, Gain]:
    """Return what each claim is worth on the graph, by the claim's title."""
    whole = {method: Cell.read(store, graph, method, **PAPER) for method in PARTS}
    printed = dict.fromkeys(range(SPLITS), {"accuracy": train.PRINTED_ACCURACY[graph]})
    gcn = Cell.read(store, graph, "GCN")
    found = {
        PRINTED: whole["ampgcl"].minus(Cell(graph, printed)),
        BEST: whole["ampgcl"].minus(best_baseline(store, graph)),
        LONG: Cell.read(store, graph, "ampgcl", **plan.LONG).minus(whole["ampgcl"]),
    }
    for method, parts in PARTS.items():
        found[f"{method.upper()} against the supervised GCN"] = whole[method].minus(gcn)
        for name, part in parts.items():
            found[part] = whole[method].minus(
                Cell.read(store, graph, method, ablation=name, **PAPER)
            )
    return found


def judge(store: Store) -> dict[str, Claim]:
    """Return every claim by its title, on the graphs where it was measured."""
    found = {graph: gains(store, graph) for graph in PAPERS}
    titles = found[PAPERS[0]]
    return {t: {graph: row[t] for graph, row in found.items() if row[t].runs} for t in titles}


def by_graph(claim: Claim, phrases: dict[str, str]) -> str:
    """Return each verdict's phrase with the graphs that have it, as one clause."""
    clauses = []
    for word, phrase in phrases.items():
        on = [TITLES.get(g, g.title()) for g, gain in claim.items() if verdict(gain) == word]
        if on:
            clauses.append(f"{phrase} on {listed(on)}")
    return "; ".join(clauses)


def by_part(claims: dict[str, Claim], parts: Iterable[str]) -> str:
    """Return the parts under the verdict of most of the graphs that decide, as one clause."""
    groups: dict[str, list[str]] = {word: [] for word in OF_PARTS}
    for part in parts:
        decided = Counter(verdict(gain) for gain in claims[part].values())
        del decided[UNDECIDED]
        word = next((w for w in decided if 2 * decided[w] > decided.total()), UNDECIDED)
        count = f" ({decided[word]} of {decided.total()})" if word != UNDECIDED else ""
        groups[word].append(part + count)
    return "; ".join(f"{OF_PARTS[word]} {listed(names)}" for word, names in groups.items() if names)


def summary(claims: dict[str, Claim]) -> Paragraphs:
    """Yield a sentence on each kind of claim that was measured."""
    for title in filter(claims.get, (PRINTED, BEST)):
        against = title.removeprefix("AMPGCL against ")
        found = by_graph(claims[title], AGAINST_A_RIVAL)
        yield f"Against {against}, AMPGCL as published is {found}."
    for method, parts in PARTS.items():
        if titles := list(filter(claims.get, parts.values())):
            found = by_part(claims, titles)
            yield f"Among {method.upper()}'s parts, most of the graphs that decide show {found}."
    if claims[LONG]:
        yield f"{LONG.capitalize()}, as the paper states, {by_graph(claims[LONG], OF_A_CHANGE)}."


def section(claims: dict[str, Claim]) -> Paragraphs:
    def entry(title: str, graph: str) -> str:
        if graph not in claims[title]:
            return DASH
        gain = claims[title][graph]
        word = verdict(gain)
        if word != UNDECIDED:
            word = f"**{AGAINST_A_RIVAL[word] if ' against ' in title else word}**"
        return f"{word}<br>{gain}"

    flags = {part: f" (`{name}`)" for parts in PARTS.values() for name, part in parts.items()}
    rows = [[t + flags.get(t, ""), *(entry(t, graph) for graph in PAPERS)] for t in claims]
    cells = [gain for row in claims.values() for g, gain in row.items() if g not in WEBKB]
    yield "## The papers' claims"
    yield f"""Points of accuracy that the `paper` preset gains over a rival, or over
        [the ablation](method.md#ablations) that lacks a part (Figure 8), with the 95% interval and
        the number of paired runs. A part helps or hurts if its interval leaves out 0, and else
        makes no difference if the interval lies within a point of 0. Outside WebKB (Cornell, Texas
        and Wisconsin), {sum(verdict(gain) != UNDECIDED for gain in cells)} of {len(cells)} cells
        are decided."""
    yield table(["", *PAPERS], rows)
    yield f"""A verdict takes {FEW} runs, and [its interval](evaluation.md#intervals) is not
        corrected for testing many claims. WebKB's graphs have 50 test nodes or fewer, so there a
        run of `paper` or an ablation is the mean of up to {plan.WEBKB_SEEDS} seeds on one split.
        The verdicts are about this implementation. [The benchmark](benchmark.md#scale) has the
        claims about speed."""
