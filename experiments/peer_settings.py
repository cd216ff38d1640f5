"""The peers' published settings. Reading them needs no torch_geometric."""

from typing import Any

# Cora's, which serve wherever a peer published none. `drop` is (features, edges).
PEERS: dict[str, dict[str, Any]] = {
    "ASP": dict(epochs=500, patience=20, lr=1e-3, decay=1e-4, k=70, tau=1.2, row_sums=True),
    "CCA-SSG": {
        "epochs": 20, "lr": 1e-3, "decay": 0, "layers": 2, "mlp": False, "lambda": 1e-3,
        "drop": (0.1, 0.4), "row_sums": True,
    },
    "DGI": dict(epochs=300, lr=1e-3, decay=0, row_sums=False),
    "GRACE": dict(
        epochs=200, lr=5e-4, decay=1e-5, width=128, tau=0.4, drops=((0.3, 0.2), (0.4, 0.4)),
        row_sums=True,
    ),
    "GCN": dict(epochs=200, lr=1e-2, decay=5e-4, row_sums=True),
}  # fmt: skip
ELSEWHERE: dict[tuple[str, str], dict[str, Any]] = {
    ("CCA-SSG", "citeseer"): {"layers": 1, "lambda": 5e-4, "drop": (0.0, 0.4)},
    ("CCA-SSG", "pubmed"): {"epochs": 100, "drop": (0.3, 0.5)},
    ("CCA-SSG", "computers"): {"epochs": 50, "lambda": 5e-4, "drop": (0.1, 0.3), "row_sums": False},
    ("CCA-SSG", "cs"): {"epochs": 50, "mlp": True, "drop": (0.2, 0.0), "row_sums": False},
    ("GCN", "computers"): {"row_sums": False},
    ("GCN", "cs"): {"row_sums": False},
}


def peer_settings(name: str, dataset: str) -> dict[str, Any]:
    return PEERS[name] | ELSEWHERE.get((name, dataset), {})
