"""Search for the `tuned` preset of a dataset with a public split. It sees validation nodes only.

python -m experiments.tune cora [--method mvugrl]

Random overrides of `auto` are tried on one seed, and the best of them on more and more seeds.
Steps are capped so that every candidate fits about as quickly as `auto`.
"""

import argparse
import random
from typing import Any

import numpy as np

import eval as evaluation
from experiments import store
from experiments.jobs import TUNING_SEEDS, Job

SPACES: dict[str, dict[str, list[Any]]] = {
    "ampgcl": {
        "k": [10, 30],
        "noise": [0.7, 1.0, 2.0],
        "tau": [0.25, 0.7, 1.2],
        "gcn_pace": [0.02, 0.05],
        "gcn_depth": [2, 3],
        "neighbour_weight": [0.0, 0.5, 1.5],
        "smoothing": [3, 4, 6, 8],
        "own_weight": [0.15, 0.3, 0.6],
        "size_weight": [0.0],
        "steps": [40, 60],
    },
    "mvugrl": {
        "noise": [1.0, 2.0],
        "tau": [0.2, 0.4],
        "lr": [1e-3, 3e-3],
        "mask_share": [0.05, 0.2],
        "smoothing": [2, 3, 5],
        "own_weight": [0.15, 0.3, 0.6],
        "steps": [20],
    },
}
ROUNDS = ((1.0, 1), (0.25, 3), (0.08, 6))  # share of the candidates, seeds


def search(results: store.Store, dataset: str, method: str, count: int) -> None:
    rng, space = random.Random(0), SPACES[method].items()
    candidates = [{}, *({name: rng.choice(values) for name, values in space} for _ in range(count))]
    for share, seeds in ROUNDS:
        candidates = candidates[: max(1, round(share * (count + 1)))]
        runs = range(TUNING_SEEDS, TUNING_SEEDS + seeds)
        trials = [
            [Job(dataset, method, r, {"preset": "auto", **c}) for r in runs] for c in candidates
        ]
        results.run([job for jobs in trials for job in jobs])
        means = [np.mean([r["validation"] for r in map(results.get, jobs) if r]) for jobs in trials]
        ranked = sorted(zip(means, candidates, strict=True), key=lambda pair: -pair[0])
        candidates = [overrides for _, overrides in ranked]
    for mean, overrides in ranked:
        print(f"validation {mean:.2f}  {overrides}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=("cora", "citeseer", "pubmed", "wikics"))
    parser.add_argument("--method", choices=SPACES, default="ampgcl")
    parser.add_argument("--candidates", type=int, help="default: 48, or 16 for mvugrl")
    store.add_folders(parser, "runs/tuning")
    store.add_workers(parser)
    args = parser.parse_args()
    with evaluation.plain_errors():
        results = store.Store(args.out, args.data_dir, args.workers)
        if not results.graph(args.dataset):
            raise SystemExit(1)
        count = args.candidates or (48 if args.method == "ampgcl" else 16)
        search(results, args.dataset, args.method, count)


if __name__ == "__main__":
    main()
