"""Rival methods on torch_geometric, with their published settings, behind `fit`.

Each peer is a module with `loss()` for one full-batch epoch and `embed()` for the result.
"""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import DeepGraphInfomax, GCNConv, SimpleConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import dropout_edge, mask_feature, to_torch_csr_tensor

from ampgcl import densify
from data import Graph, Split
from experiments.peer_settings import peer_settings


class Peer(nn.Module):
    def __init__(self, x: Tensor, edges: Tensor, settings: dict[str, Any]):
        super().__init__()
        self.x, self.edges, self.settings = x, edges, settings

    def loss(self) -> Tensor:
        raise NotImplementedError

    def embed(self) -> Tensor:
        raise NotImplementedError

    def augment(self, drop_features: float, drop_edges: float) -> tuple[Tensor, Tensor]:
        return mask_feature(self.x, drop_features)[0], dropout_edge(self.edges, drop_edges)[0]


def two_view_nce(a: Tensor, b: Tensor, tau: float) -> Tensor:
    """InfoNCE with negatives from both views, as GRACE and ASP use it."""
    a, b = F.normalize(a, dim=1) / tau**0.5, F.normalize(b, dim=1) / tau**0.5
    between, positives = (a @ b.T).exp(), (a * b).sum(dim=1)
    totals = [
        between.sum(dim=axis) + (z @ z.T).exp().sum(dim=1) - (z * z).sum(dim=1).exp()
        for axis, z in ((1, a), (0, b))
    ]
    return ((totals[0].log() + totals[1].log()) / 2 - positives).mean()


class CCASSG(Peer):
    """Zhang et al., NeurIPS 2021: two augmented views agree, and their columns decorrelate."""

    def __init__(self, x: Tensor, edges: Tensor, settings: dict[str, Any]):
        super().__init__(x, edges, settings)
        sizes = [x.shape[1], *[512] * settings["layers"]]
        layer = nn.Linear if settings["mlp"] else GCNConv
        self.layers = nn.ModuleList(layer(size, 512) for size in sizes[:-1])
        self.norm = nn.BatchNorm1d(512) if settings["mlp"] else nn.Identity()

    def forward(self, z: Tensor, edges: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            z = self.norm(z).relu() if depth else z
            z = layer(z) if self.settings["mlp"] else layer(z, edges)
        return z

    def loss(self) -> Tensor:
        views = [self(*self.augment(*self.settings["drop"])) for _ in range(2)]
        a, b = ((z - z.mean(0)) / (z.std(0) + 1e-12) / len(z) ** 0.5 for z in views)
        identity = torch.eye(512, device=a.device)
        redundancy = sum((z.T @ z - identity).square().sum() for z in (a, b))
        return self.settings["lambda"] * redundancy - (a * b).sum()

    def embed(self) -> Tensor:
        return self(self.x, self.edges)


class GRACE(Peer):
    """Zhu et al., 2020: InfoNCE between two augmented views."""

    def __init__(self, x: Tensor, edges: Tensor, settings: dict[str, Any]):
        super().__init__(x, edges, settings)
        width = settings["width"]
        self.first, self.second = GCNConv(x.shape[1], 2 * width), GCNConv(2 * width, width)
        self.head = nn.Sequential(nn.Linear(width, width), nn.ELU(), nn.Linear(width, width))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.second(self.first(x, edges).relu(), edges).relu()

    def loss(self) -> Tensor:
        a, b = (self.head(self(*self.augment(*drop))) for drop in self.settings["drops"])
        return two_view_nce(a, b, self.settings["tau"])

    def embed(self) -> Tensor:
        return self(self.x, self.edges)


class DGI(Peer):
    """Veličković et al., ICLR 2019: tell real nodes from shuffled ones, given the graph's mean."""

    class Encoder(nn.Module):
        def __init__(self, columns: int):
            super().__init__()
            self.convolution, self.activation = GCNConv(columns, 512, cached=True), nn.PReLU(512)

        def forward(self, x: Tensor, edges: Tensor) -> Tensor:
            return self.activation(self.convolution(x, edges))

    def __init__(self, x: Tensor, edges: Tensor, settings: dict[str, Any]):
        super().__init__(x, edges, settings)
        self.infomax = DeepGraphInfomax(
            512,
            self.Encoder(x.shape[1]),
            summary=lambda z, *_: z.mean(dim=0).sigmoid(),
            corruption=lambda x, edges: (x[torch.randperm(len(x), device=x.device)], edges),
        )

    def loss(self) -> Tensor:
        return self.infomax.loss(*self.infomax(self.x, self.edges))

    def embed(self) -> Tensor:
        return self.infomax.encoder(self.x, self.edges)


class ASP(Peer):
    """Chen and Kou, AAAI 2023: linear encoders of a local, a global and an attribute view."""

    def __init__(self, x: Tensor, edges: Tensor, settings: dict[str, Any]):
        super().__init__(x, edges, settings)
        self.local, self.far, self.attribute = (nn.Linear(x.shape[1], 256) for _ in range(3))
        self.aggregate = SimpleConv()
        present = (x != 0).float()
        sizes, shared = present.sum(dim=1), present @ present.T
        similarity = shared / (sizes[:, None] + sizes - shared).clamp(min=1)  # Jaccard
        nearest = similarity.fill_diagonal_(-1).topk(min(settings["k"], len(x) - 1)).indices
        owners = torch.arange(len(x), device=x.device).repeat_interleave(nearest.shape[1])
        self.knn = torch.stack([nearest.flatten(), owners])

    def normalised(self, edges: Tensor, drop: float) -> Tensor:
        edges, weights = gcn_norm(
            dropout_edge(edges, drop, training=self.training)[0], num_nodes=len(self.x)
        )
        return to_torch_csr_tensor(edges.flip(0), weights, size=(len(self.x),) * 2)

    def encode(self, layer: nn.Module, graph: Tensor, hops: int) -> Tensor:
        z = layer(F.dropout(self.x, 0.6, self.training))
        for _ in range(hops):
            z = self.aggregate(z, graph)
        return z

    def forward(self) -> tuple[Tensor, ...]:
        graph, knn = self.normalised(self.edges, 0.1), self.normalised(self.knn, 0.2)
        h0, h1 = self.encode(self.local, graph, 2), self.encode(self.far, graph, 10)
        z0 = self.encode(self.attribute, graph, 2)
        return h0, h1, z0, z0 + self.encode(self.attribute, knn, 1)

    def loss(self) -> Tensor:
        h0, h1, z0, z1 = self()
        pairs = ((1, h0, h1), (1, z0, z1), (0.6, h0, z0))
        return torch.stack(
            [w * two_view_nce(a, b, self.settings["tau"]) for w, a, b in pairs]
        ).sum()

    def embed(self) -> Tensor:
        h0, h1, _, z1 = self()
        return h0 + h1 + z1


class SupervisedGCN(Peer):
    """Kipf and Welling, ICLR 2017. It trains on the training labels; its logits are probed."""

    train_nodes: Tensor
    train_labels: Tensor

    def __init__(self, x: Tensor, edges: Tensor, settings: dict[str, Any]):
        super().__init__(x, edges, settings)
        self.first = GCNConv(x.shape[1], 16, cached=True)
        self.second = GCNConv(16, settings["classes"], cached=True)

    def loss(self) -> Tensor:
        return F.cross_entropy(self.embed()[self.train_nodes], self.train_labels)

    def embed(self) -> Tensor:
        z = self.first(F.dropout(self.x, 0.5, self.training), self.edges).relu()
        return self.second(F.dropout(z, 0.5, self.training), self.edges)


MODULES = {"ASP": ASP, "CCA-SSG": CCASSG, "DGI": DGI, "GRACE": GRACE, "GCN": SupervisedGCN}


@dataclass
class Fit:
    z: np.ndarray
    losses: list[float]
    epoch_seconds: list[float]
    encode_seconds: float


def fit(
    name: str,
    graph: Graph,
    split: Split,
    seed: int = 0,
    device: str = "cpu",
    epochs: int | None = None,
) -> Fit:
    """Train a peer, for its published budget unless `epochs` is given. Only GCN uses `split`."""
    torch.manual_seed(seed)
    settings, labels = peer_settings(name, graph.name), graph.require_labels()
    x = torch.tensor(densify(graph.x), dtype=torch.float32, device=device)
    x = F.normalize(x, p=1, dim=1) if settings["row_sums"] else x
    edges = torch.tensor(np.stack(graph.adjacency.nonzero()), dtype=torch.long, device=device)
    peer = MODULES[name](x, edges, settings | {"classes": int(labels.max()) + 1}).to(device)
    if isinstance(peer, SupervisedGCN):
        peer.train_nodes = torch.tensor(split.train, device=device)
        peer.train_labels = torch.tensor(labels[split.train], device=device)
    optimiser = torch.optim.Adam(peer.parameters(), settings["lr"], weight_decay=settings["decay"])
    losses: list[float] = []
    seconds = []
    for epoch in range(epochs or settings["epochs"]):
        started = time.perf_counter()
        optimiser.zero_grad()
        loss = peer.loss()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - started)
        if epoch - np.argmin(losses) >= settings.get("patience", math.inf):
            break
    started = time.perf_counter()
    with torch.no_grad():
        z = peer.eval().embed().cpu().numpy()
    return Fit(z, losses, seconds, time.perf_counter() - started)
