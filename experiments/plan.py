"""The list of jobs: each section's, in the order in which they are worth having."""

from collections.abc import Collection, Iterable, Sequence

from ampgcl import NO_DEPARTURES
from ampgcl_tools import train
from experiments import graphs, structure_peers
from experiments.graphs import CITATIONS, FIXED_SPLIT, ON_REQUEST, PAPERS, WEBKB
from experiments.jobs import CONTROLS, SPLITS, TUNING_RUNS, Job

FEW = 3  # runs
WEBKB_SEEDS = 3  # on each split, for the claims
FAST_PEERS = ("CCA-SSG", "SUGRL", "GGD")  # the fastest that are self-supervised
QUICK_PEERS = ("GCN", *FAST_PEERS)
SLOW_PEERS = ("DGI", "GRACE", "ASP")
LARGE = ("pubmed", "computers", "cs", *ON_REQUEST)
SLOW_TO_SCORE = ("wordnet", "dblp_authors", "arxiv2023")
ABLATED_ON = tuple(graph for graph in PAPERS if graph != "cs")
SPOILED_ON = ("cora", "computers", "osmfish", "communities", *graphs.FEATURELESS)
SWEPT_ON = ("cora", "wisconsin")
UNDONE_ON = (*SWEPT_ON, "chameleon_filtered", "us_county")

PAPER: dict = {"preset": "paper"}
CARD: dict = {"card": True}
LONG = PAPER | {"epochs": 200}  # as the paper states
RAISED: dict = PAPER | {"lambda1": 100.0, "lambda2": 100.0}  # the most that MVUGRL's paper tries
EXACT: dict = {"exact_knn": 10**6}
SWEEPS: dict[str, dict[float, dict]] = {  # by the paper's symbol, then by its value
    "k": {k: {"k": k} for k in (10, 30, 50)},
    "h": {0: {"hops": 0, "local_hops": 0}} | {h: {"hops": h} for h in (6, 10, 20)},
    "λ": {weight: {"ft_weight": weight} for weight in (0.0, 0.5, 1.0)},
}
UNDONE = {name: value for name, value in NO_DEPARTURES.items() if name != "exact_knn"}


def runs(
    on: Iterable[str], methods: Sequence[str], count: int, *variants: dict, first: int = 0
) -> list[Job]:
    """Return `count` runs of each method on each graph, with each variant's params, if any."""
    return [
        Job(graph, method, run, params)
        for graph in on
        for method in methods
        for params in variants or [{}]
        for run in range(first, first + count)
    ]


def for_claims(method: str) -> list[Job]:
    """Return the runs of the method's `paper` preset, and of each of its ablations."""
    variants = [PAPER, *(PAPER | {"ablation": name} for name in train.METHODS[method].ABLATIONS)]
    counts = dict.fromkeys(WEBKB, WEBKB_SEEDS * SPLITS)
    if method == "ampgcl":  # whose runs take minutes there
        counts |= dict.fromkeys(LARGE, FEW)
    return [j for g in ABLATED_ON for j in runs([g], [method], counts.get(g, SPLITS), *variants)]


def on_cards(on: Sequence[str], methods: Sequence[str], *variants: dict) -> list[Job]:
    """Return the scorecard's runs: few on each graph, more on a small one, one on a slow one."""
    cards = [CARD | params for params in variants or [{}]]
    counts = dict.fromkeys(graphs.SMALL, SPLITS) | dict.fromkeys(SLOW_TO_SCORE, 1)
    return [job for graph in on for job in runs([graph], methods, counts.get(graph, FEW), *cards)]


def by_section(own: Sequence[str] = ()) -> dict[str, list[Job]]:
    """Return each section's jobs, the most useful first. `own` are the paths of a user's graphs."""
    ours = ["ampgcl"]
    main = (*own, *PAPERS, *ON_REQUEST)
    carded = (*own, *graphs.DEVELOPMENT, *graphs.HELD_OUT)
    spoiled = [{"columns": kind} for kind in ("none", *graphs.SPOILED)]
    swept = [PAPER | params for sweep in SWEEPS.values() for params in sweep.values()]
    undone = [CARD | {name: value} for name, value in UNDONE.items()]
    figures = {"figures": True}
    return {
        "statistics": runs(main, ["statistics"], 1),
        "headline": runs(main, [*ours, "mvugrl"], SPLITS)
        + runs(FIXED_SPLIT, CONTROLS, 1)  # one split and no seed, so one score
        + runs((graph for graph in main if graph not in FIXED_SPLIT), CONTROLS, SPLITS)
        + runs(main, ours, SPLITS, PAPER),
        "scorecard": on_cards(carded, ours),
        "ablations": for_claims("ampgcl"),
        "baselines": runs([*CITATIONS, *WEBKB, "actor"], ["GCN"], SPLITS)
        + runs(WEBKB, QUICK_PEERS, SPLITS)
        + runs([*own, *CITATIONS], [*QUICK_PEERS, *structure_peers.NAMES], FEW)
        + runs(PAPERS, QUICK_PEERS, FEW),
        "mvugrl": for_claims("mvugrl") + runs(["cora"], ["mvugrl"], SPLITS, RAISED),
        "useless": on_cards((*own, *SPOILED_ON), ours, *spoiled),
        "answers": runs([*carded, "movietweetings", *ON_REQUEST], ["answers"], 1)
        + runs(WEBKB, ["answers"], FEW),
        "figures": runs(["cora", "cornell"], ours, 1, PAPER | figures)
        + runs(["cora"], [*ours, "GCN", "DGI"], 1, figures),
        "controls": on_cards(carded, [*ours, *CONTROLS]),
        "learning": on_cards(carded, ours, {}, {"steps": 0}, {"ablation": "v2"}),
        "featureless-peers": on_cards((*own, *graphs.FEATURELESS), [*ours, *structure_peers.NAMES]),
        "given-splits": runs(
            [*WEBKB, "actor"], [*ours, CONTROLS[0]], SPLITS, {"given_split": True}
        ),
        "homophily": runs(graphs.BY_HOMOPHILY, [*ours, *CONTROLS], FEW),
        "own-graphs": runs(["computers"], ours, FEW, {}, EXACT)
        + runs(["cora"], ours, SPLITS, {}, {"hide": True}),
        "departures": runs(UNDONE_ON, ours, FEW, CARD, *undone, first=TUNING_RUNS),
        "sweeps": runs(SWEPT_ON, ours, FEW, PAPER, *swept),
        "long-training": runs(WEBKB, ours, SPLITS, PAPER, LONG)
        + runs(CITATIONS, ours, FEW, PAPER, LONG),
        "slow-peers": runs(WEBKB, SLOW_PEERS, SPLITS) + runs([*own, *CITATIONS], SLOW_PEERS, FEW),
    }


def turn(job: Job) -> int:
    """Return when a job is due: a cell's first few runs, then its other splits, then more seeds.

    A run that takes minutes waits until the quick ones have all their splits.
    """
    if job.graph in LARGE:
        is_slow = job.method in FAST_PEERS or (job.method == "ampgcl" and "preset" in job.params)
    else:
        is_slow = job.graph not in WEBKB and (job.method in SLOW_PEERS or job.params == LONG)
    run = job.run % TUNING_RUNS
    if run < FEW or job.variant == "ampgcl":  # the headline's ten runs are quick
        return 2 if is_slow else 0
    return 3 if is_slow or run >= SPLITS else 1


def choose(sections: Collection[str], on: Collection[str]) -> list[Job]:
    """Return those sections' jobs on those graphs, each once, and the most useful first."""
    listed = by_section(list(filter(graphs.is_own, on)))
    wanted = (job for name in listed if name in sections for job in listed[name] if job.graph in on)
    distinct = {(job.graph, job.variant, job.run): job for job in wanted}
    return sorted(distinct.values(), key=turn)


def is_quick(job: Job) -> bool:
    """Return whether `--quick` keeps the job: the first runs, and of the networks only GCN's."""
    return job.run % TUNING_RUNS < FEW and job.method not in (*FAST_PEERS, *SLOW_PEERS)
