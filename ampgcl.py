"""AMPGCL: node embeddings without labels, from a feature view and a topology view.

    z = AMPGCL(seed=0).fit_transform(x, edges)  # float32, 256 numbers a node

ampgcl 0.3.0, MIT licence. This file stands alone: it needs torch, NumPy and SciPy. Equation
numbers are those of Song et al., "Learning from Feature and Global Topologies: Adaptive
Multi-View Parallel Graph Contrastive Learning", Mathematics 12(14), 2024.

It has three parts, and each uses only what stands above it.

1. The paper. Cut the file at Part 2's banner, and `fit_paper` still runs.
2. The default: what we lay over the paper, to be more accurate and faster.
3. The estimator: input checks, fit, transform, save and load.

Shapes: n nodes, F feature columns, B nodes in a batch, T tokens, d* token width, d encoder width.
"""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import io
import itertools
import logging
import math
import numbers
import os
import pickle
import sys
import uuid
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, override
lazy import resource

import numpy as np
import scipy.sparse as sp
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.functional import adam

__version__ = "0.3.0"

type Matrix = Any  # a NumPy array, a SciPy CSR array or a dense tensor
type Device = torch.device | str
type Group = dist.ProcessGroup | None  # of workers that share a fit
type Encode = Callable[[Tensor], Sequence[Tensor]]  # node numbers -> embeddings, a row a node
type Progress = Callable[[int, int, Tensor], None]  # step, steps, loss

# ================================================================================ Part 1: the paper


def setting(
    default: object, help: str, low: float = 0, high: float = np.inf, among: Sequence[str] = ()
) -> Any:
    """Return a dataclass field that carries its help, and its range or its choices."""
    rules = dict(help=help, low=low, high=high, among=among)
    return dataclasses.field(default=default, metadata=rules)


@dataclasses.dataclass
class PaperSettings:
    # Section 5.1.3, for homophilous graphs
    k: int = setting(10, "neighbours in the kNN graph (Eq. 4)", low=1)
    hops: int = setting(6, "hops in the topology view, h (Eq. 5)")
    layers: int = setting(2, "Transformer layers (Eq. 7)", low=1)
    dim: int = setting(256, "width of an encoder's output, d", low=1)
    batch_size: int = setting(512, "nodes in a step", low=2)
    tau: float = setting(1.1, "InfoNCE temperature", low=1e-4)
    ft_weight: float = setting(1.0, "weight of the feature-topology loss, lambda (Eq. 23)")
    view_weight: float = setting(1.0, "weight of Eq. 14 and 16; 0 in Section 5.3's ablation v3")
    # What it leaves unsaid, or gives only an example of: chosen on validation nodes
    local_hops: int = setting(4, "hops in the original graph's short sequence (Eq. 9)")
    token_dim: int = setting(64, "width of a hop token, d* (Eq. 6)", low=2)
    heads: int = setting(2, "attention heads", low=1)
    gcn_depth: int = setting(4, "GCN layers on the original graph, L")
    activation: str = setting("linear", "the GCN's activation", among=("linear", "relu"))
    gcn_start: float = setting(0.07, "spread of the GCN's first weight at the start")
    dropout: float = setting(0.85, "share of the input's entries dropped in training", high=1)
    lr: float = setting(5e-3, "Adam's learning rate")
    gcn_pace: float = setting(0.4, "learning rate of the GCN's first weight, relative to lr")
    layer_pace: float = setting(0.002, "the same for its later weights")
    attention_pace: float = setting(0.08, "the same for all but the input weights and the GCN")
    momentum: float = setting(0.7, "Adam's first beta", high=1)
    weight_decay: float = setting(2e-3, "Adam's weight decay on the encoders' input weights")
    steps: int = setting(120, "training steps; 0 gives the untrained model")
    epochs: int = setting(0, "passes over all nodes; above 0, they take the place of steps")
    z1_weight: float = setting(1.0, "weight of Z1 in the result, relative to Z4")
    z3_weight: float = setting(0.7, "weight of Z3 in the paper's result, relative to Z4")


# ------------------------------------------------------------------------------ views, Section 4.2


def densify(x: Matrix) -> Matrix:
    return x.toarray() if sp.issparse(x) else x


def to_tensor(x: Matrix, device: Device | None = None) -> Tensor:
    """Return x as a float32 tensor, CSR if it is sparse, sharing its memory where it can."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # CSR is "beta"; we only read the memory
        if sp.issparse(x):
            x = sp.csr_array(x, dtype=np.float32)
            x = torch.sparse_csr_tensor(x.indptr, x.indices, x.data, x.shape, dtype=torch.float32)
        elif not isinstance(x, Tensor):
            x = torch.from_numpy(np.ascontiguousarray(x, dtype=np.float32))
        return x.to(device, torch.float32)


def adjacency_matrix(ends: np.ndarray, weights: np.ndarray, nodes: int) -> sp.csr_array:
    """Return A (Eq. 1) from (2, E) ends: symmetric, and without self-loops."""
    keep = (ends[0] != ends[1]) & (weights > 0)
    sources, targets = (end[keep].astype(np.int32) for end in ends)
    directed = sp.csr_array((weights[keep], (sources, targets)), (nodes, nodes))  # repeats add up
    return directed.maximum(directed.T)


def unit_rows(x: Matrix) -> Matrix:
    """Return x with rows of length 1, whose products are the cosines of Eq. 3."""
    if isinstance(x, Tensor):
        return F.normalize(x, eps=1e-15)
    squares = (x * x).sum(axis=1).clip(1e-30)
    return sp.diags_array(squares**-0.5) @ x


def most_similar(rows: Matrix, pool: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit row's highest cosines with the pool's rows, and their places, Eq. 3.

    The default compares principal components, where the paper compares the features.
    """
    count = min(count, pool.shape[0])
    highest = np.empty((rows.shape[0], count), np.float32)
    places = np.empty((rows.shape[0], count), np.int32)
    others = to_tensor(pool)
    for start in range(0, rows.shape[0], 512):  # in blocks, as all of S is n x n
        part = slice(start, start + 512)
        block = to_tensor(densify(rows[part]), others.device)
        cosines = (others @ block.T).T if sp.issparse(pool) else block @ others.T
        best = cosines.topk(count)
        highest[part] = best.values.numpy(force=True)
        places[part] = best.indices.numpy(force=True)
    return highest, places


def knn_graph(x: Matrix, k: int, device: Device = "cpu") -> sp.csr_array:
    """Return A_f, which joins each row to its k most similar others, Eq. 4.

    On a large graph the default replaces this with `approximate_knn_graph`.
    """
    x = unit_rows(x) if sp.issparse(x) else to_tensor(unit_rows(x), device)
    cosines, nearest = most_similar(x, x, k + 1)  # one may be the row itself
    return join_nearest(cosines, nearest, k)


def join_nearest(cosines: np.ndarray, nearest: np.ndarray, k: int) -> sp.csr_array:
    """Return the graph that joins each row to its first k `nearest` of positive cosine, Eq. 4."""
    nodes = np.arange(len(nearest))
    keep = (nearest != nodes[:, None]) & (cosines > 0)
    keep &= keep.cumsum(axis=1) <= k
    sources = keep.nonzero()[0].astype(np.int32)
    ones = np.ones(len(sources), np.float32)
    return sp.csr_array((ones, (sources, nearest[keep])), shape=(len(nodes), len(nodes)))


def gcn_normalize(adjacency: sp.csr_array) -> sp.csr_array:
    """Return Â = D^-1/2 (A + I) D^-1/2, with Eq. 11's self-loops, as Eq. 10 and 12 use it."""
    looped = adjacency + sp.eye_array(adjacency.shape[0], format="csr", dtype=np.float32)
    scale = looped.sum(axis=1) ** -0.5
    looped.data *= np.repeat(scale, np.diff(looped.indptr))  # by row
    looped.data *= scale[looped.indices]  # by column
    return looped


def jaccard(adjacency: sp.csr_array, knn: sp.csr_array) -> np.ndarray:
    """Return each node's shared neighbours over all its neighbours in the two graphs, Eq. 20."""
    shared = (adjacency != 0).multiply(knn != 0).sum(axis=1)
    union = np.diff(adjacency.indptr) + np.diff(knn.indptr) - shared
    return shared / union.clip(1)


class PaperViews:
    """The features X, the adjacency A (Eq. 1), the kNN graph, and how far the graphs overlap.

    Eq. 2's homophily takes labels, so it has no place here: see `Graph.homophily` in data.py.
    """

    def __init__(
        self, x: Matrix, adjacency: Matrix, knn: Matrix, dropout: float, device: Device = "cpu"
    ):
        self.dropout = dropout
        self.columns = x.shape[1]
        self.all_nodes = torch.arange(x.shape[0], device=device)
        self.x = self.sparse(x, device) if sp.issparse(x) else to_tensor(x, device)  # (n, F)
        self.normalise = False  # whether x's rows are yet to be brought to unit length
        self.a = self.graph(adjacency, device)  # Â, (n, n)
        undirected = knn.maximum(knn.T)  # Eq. 4 is directed, and Eq. 10 needs a symmetric graph
        self.a_f = self.graph(undirected, device)  # Â_f, (n, n)
        self.overlap = to_tensor(jaccard(adjacency, knn), device)  # (n,)  Eq. 20

    @classmethod
    def from_tensors(
        cls,
        x: Tensor,
        edge_index: Tensor,
        settings: PaperSettings,
        edge_weight: Tensor | None = None,
    ) -> Self:
        """Return the views of (n, F) features and (2, E) edges, on x's device. Gradients reach x.

        The graphs are built once, here. Set `views.x` to put new features on the same graphs.
        """
        x = x.to_dense()
        ends = edge_index.numpy(force=True)
        weights = torch.ones(ends.shape[1]) if edge_weight is None else edge_weight
        adjacency = adjacency_matrix(ends, weights.float().numpy(force=True), len(x))
        knn = knn_graph(x.detach().float(), settings.k, x.device)
        views = cls(x, adjacency, knn, settings.dropout, x.device)
        views.x = x
        views.normalise = True  # in each step, as an optimiser may have moved x
        return views

    def sparse(self, x: sp.csr_array, device: Device) -> Any:
        """Return sparse features as torch.sparse. The estimator replaces this: `Views.sparse`."""
        return to_tensor(x).to_sparse_coo().to(device)  # which transposes quickly

    def graph(self, adjacency: sp.csr_array, device: Device) -> Any:
        """Return a graph's Â as torch.sparse. The estimator replaces this with `Views.graph`."""
        return to_tensor(gcn_normalize(adjacency), device)

    def project(self, weight: Tensor, training: bool = False) -> Tensor:
        """Return X W, (n, W's width), with a share of X's entries dropped in training.

        The default does not call this: it reads stored hops.
        """
        x = unit_rows(self.x.float()) if self.normalise else self.x.clone()
        entries = x.values() if x.is_sparse else x
        F.dropout(entries, self.dropout, training, inplace=True)
        return x @ weight

    def hops(self, nodes: Tensor, last: int, weight: Tensor, training: bool = False) -> Tensor:
        """Return the nodes' rows of Â^j X W for j = 0..last: Eq. 5, then Eq. 6's linear layer f.

        As (Â^j X) W = Â^j (X W), W comes first, and Â^j itself is never formed.
        The default replaces this with `Views.hops`, so an edit here changes only `paper`.
        """
        z = self.project(weight, training)
        tokens = [z[nodes]]
        for _ in range(last):
            z = self.a @ z
            tokens.append(z[nodes])
        return torch.stack(tokens, dim=1)  # (B, last + 1, W's width)


# --------------------------------------------------------------------------- encoders, Section 4.3


class Encoder(nn.Module):
    """The contract: `forward(views, nodes)` returns two (B, d) embeddings, that of the encoder's
    view added to the original graph's, and the original graph's alone. X enters through `weight`.
    """

    def __init__(self, weight: Tensor, settings: PaperSettings):
        super().__init__()
        self.weight = nn.Parameter(weight)  # (F, any width)
        self.settings = settings

    def span(self) -> int:
        """Return how many of the d dimensions its embeddings can fill."""
        return self.settings.dim

    def paces(self) -> dict[nn.Parameter, float]:
        """Return the learning rates, relative to lr, that differ from `attention_pace`."""
        return {self.weight: 1}


class HTransformer(Encoder):
    """Section 4.3.1: attention over a node's hops."""

    TOKEN_SIZE = 0.02  # of a token's entries at the start; the hop encodings match it

    def __init__(self, columns: int, settings: PaperSettings):
        width = settings.token_dim
        super().__init__(self.TOKEN_SIZE * torch.randn(columns, width), settings)  # f, Eq. 6
        self.frequencies = nn.Parameter(0.01 ** torch.linspace(0, 1, width // 2))  # ω, Eq. 6
        layer = nn.TransformerEncoderLayer(width, settings.heads, width, 0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, settings.layers, enable_nested_tensor=False)
        self.projection = nn.Linear(width, settings.dim)

    @override
    def span(self) -> int:
        return min(self.settings.token_dim, self.settings.dim)

    def add_order(self, tokens: Tensor) -> Tensor:
        """Return the tokens plus Eq. 6's hop encodings: a cosine and a sine of d*/2 frequencies."""
        hops = torch.arange(tokens.shape[1], device=tokens.device)
        angles = hops[:, None] * self.frequencies  # (T, d*/2)
        order = torch.stack([angles.cos(), angles.sin()], dim=2).flatten(1)  # (T, d*)
        return tokens + self.TOKEN_SIZE * order

    def fuse(self, tokens: Tensor) -> Tensor:
        return tokens.mean(dim=1)

    def encode(self, tokens: Tensor) -> Tensor:
        tokens = self.add_order(tokens)  # (B, T, d*)  Eq. 6
        tokens = self.encoder(tokens)  # (B, T, d*)  Eq. 7, with residuals and layer norms
        fused = self.fuse(tokens)  # (B, d*)  Eq. 8
        return self.projection(fused)  # (B, d)  Eq. 8

    def forward(self, views: PaperViews, nodes: Tensor) -> tuple[Tensor, Tensor]:
        s = self.settings
        tokens = views.hops(nodes, max(s.hops, s.local_hops), self.weight, self.training)
        z_t = self.encode(tokens[:, : s.hops + 1])  # the topology view
        z2 = self.encode(tokens[:, : s.local_hops + 1])  # the original graph
        z1 = z_t + z2  # Eq. 9
        return z1, z2


class GCN(Encoder):
    """Section 4.3.2: one layer on the kNN graph, L on the original, and the first is shared."""

    def __init__(self, columns: int, settings: PaperSettings):
        d = settings.dim
        super().__init__(settings.gcn_start * torch.randn(columns, d), settings)
        self.sigma = {"linear": nn.Identity(), "relu": nn.ReLU()}[settings.activation]
        self.layers = nn.ModuleList()
        for _ in range(settings.gcn_depth - 1):
            layer = nn.Linear(d, d, bias=False)
            nn.init.eye_(layer.weight)  # so that Z3 and Z_f start in one space
            self.layers.append(layer)

    @override
    def paces(self) -> dict[nn.Parameter, float]:
        later = dict.fromkeys(self.layers.parameters(), self.settings.layer_pace)
        return later | {self.weight: self.settings.gcn_pace}

    def forward(self, views: PaperViews, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Return Z4 and Z3. The default replaces this with `StoredGCN.forward`."""
        xw = views.project(self.weight, self.training)  # (n, d)
        z_f = self.sigma(views.a_f @ xw)  # Eq. 10
        z3 = self.sigma(views.a @ xw)  # Eq. 12, l = 1: on A, as its prose says, not the printed A_f
        for layer in self.layers:
            z3 = self.sigma(views.a @ layer(z3))  # Eq. 12, l = 2..L
        z4 = z3 + z_f  # Eq. 13
        return z4[nodes], z3[nodes]


# ------------------------------------------------------------------ parallel encoding, Section 4.4


@functools.cache
def cuda_stream(device: torch.device, view: str) -> torch.cuda.Stream:
    """Return the stream of a view's encoder. Autograd wants the same one in every call."""
    return torch.cuda.Stream(device)


def side_by_side(branches: Mapping[str, Encode], nodes: Tensor) -> list[Sequence[Tensor]]:
    """Return each view's embeddings, computed at once, each on its own CUDA stream.

    Autograd replays each operation on the stream that ran it, and joins the streams itself.
    """
    main = torch.cuda.current_stream(nodes.device)
    streams = [cuda_stream(nodes.device, view) for view in branches]
    results = []
    for stream, branch in zip(streams, branches.values(), strict=True):
        stream.wait_stream(main)  # for the batch, and the optimiser's last update
        nodes.record_stream(stream)  # so that its memory is not reused while it is being read
        with torch.cuda.stream(stream):
            results.append(branch(nodes))
    for stream, embeddings in zip(streams, results, strict=True):
        main.wait_stream(stream)
        for z in embeddings:
            z.record_stream(main)
    return results


def across_workers(encode: Encode, nodes: Tensor, group: Group) -> Sequence[Tensor]:
    """Return encode(nodes), with each worker of a torch.distributed group doing its share."""
    if group is None or len(nodes) < group.size():
        return encode(nodes)
    mine = slice(group.rank(), None, group.size())
    embeddings = []
    for share in encode(nodes[mine]):
        z = share.new_zeros(len(nodes), *share.shape[1:])
        z[mine] = share
        gathered = z.detach().clone()
        dist.all_reduce(gathered, group=group)
        # Gradient flows through this worker's rows alone, and `train` averages it over workers.
        embeddings.append(gathered + group.size() * (z - z.detach()))
    return embeddings


def average_gradients(network: nn.Module, group: dist.ProcessGroup) -> None:
    gradients = [p.grad for p in network.parameters() if p.grad is not None]
    joined = nn.utils.parameters_to_vector(gradients) / group.size()  # one message, not many
    dist.all_reduce(joined, group=group)
    nn.utils.vector_to_parameters(joined, gradients)


# ------------------------------------------------------------- losses and training, Sections 4.6-7


def cosine_logits(a: Tensor, b: Tensor, tau: float) -> Tensor:
    """Return sim(a_i, b_j) / τ, (B, B)."""
    return F.normalize(a) @ F.normalize(b).T / tau


def info_nce(a: Tensor, b: Tensor, tau: float) -> Tensor:
    """Return the loss by which row i of a must pick row i of b, and the reverse: Eq. 15, 17, 19.

    The sums are over the batch. The printed denominators lack the anchor i: a misprint, we think.
    """
    logits = cosine_logits(a, b, tau)
    a_picks_b = -logits.log_softmax(dim=1).diagonal().mean()
    b_picks_a = -logits.log_softmax(dim=0).diagonal().mean()
    return (a_picks_b + b_picks_a) / 2


class PaperNetwork(nn.Module):
    """Figure 3: two encoders, four embeddings, four losses."""

    use_streams = True  # on CUDA

    def __init__(self, columns: int, settings: PaperSettings):
        super().__init__()
        self.settings = settings
        self.encoders: Any = nn.ModuleDict(self.make_encoders(columns))
        self.predictor = nn.Sequential(nn.Linear(2 * settings.dim, 16), nn.ReLU(), nn.Linear(16, 1))

    def make_encoders(self, columns: int) -> dict[str, Encoder]:
        """Return the two encoders. The estimator replaces this with `Network.make_encoders`."""
        topology = HTransformer(columns, self.settings)
        feature = GCN(columns, self.settings)
        return {"topology": topology, "feature": feature}

    def run(self, names: Sequence[str], views: PaperViews, nodes: Tensor) -> list[Sequence[Tensor]]:
        """Return the two embeddings of each named encoder."""
        branches = {name: functools.partial(self.encoders[name], views) for name in names}
        if nodes.is_cuda and self.use_streams:
            return side_by_side(branches, nodes)
        return [branch(nodes) for branch in branches.values()]

    def forward(self, views: PaperViews, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        (z1, z2), (z4, z3) = self.run(["topology", "feature"], views, nodes)
        return z1, z2, z3, z4

    def objective(
        self, z1: Tensor, z2: Tensor, z3: Tensor, z4: Tensor, overlap: Tensor
    ) -> dict[str, Tensor]:
        """Return the terms of Eq. 23."""
        s = self.settings
        guess = self.predictor(torch.cat([z1, z4], dim=1)).squeeze(1)  # (B,)  Eq. 21
        return {
            "topology": s.view_weight * info_nce(z1, z2, s.tau),  # Eq. 14
            "feature": s.view_weight * info_nce(z3, z4, s.tau),  # Eq. 16
            "node": info_nce(z2, z3, s.tau),  # Eq. 18
            "feature-topology": s.ft_weight * F.mse_loss(guess, overlap),  # Eq. 22
        }

    def losses(self, views: PaperViews, nodes: Tensor, group: Group = None) -> dict[str, Tensor]:
        """Return a batch's `objective`. The estimator replaces this with `Network.losses`."""
        z1, z2, z3, z4 = across_workers(functools.partial(self, views), nodes, group)
        return self.objective(z1, z2, z3, z4, views.overlap[nodes])

    def result(self, views: PaperViews, nodes: Tensor) -> Tensor:
        """Return the nodes' (B, d) embeddings. The paper does not say which of Z1 to Z4 it scores.

        The default replaces this with `Network.embed`.
        """
        s = self.settings
        z1, _, z3, z4 = map(F.normalize, self(views, nodes))
        return s.z1_weight * z1 + s.z3_weight * z3 + z4

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return each parameter with its learning rate and weight decay."""
        s = self.settings
        pace = dict.fromkeys(self.parameters(), s.attention_pace)
        decay = dict.fromkeys(self.parameters(), 0.0)
        for encoder in self.encoders.values():
            pace |= encoder.paces()
            decay[encoder.weight] = s.weight_decay
        betas = (s.momentum, 0.999)
        return [
            dict(params=[p], lr=pace[p] * s.lr, weight_decay=decay[p], betas=betas) for p in pace
        ]

    def optimiser(self) -> Any:
        """Return Adam. The default replaces it with `QuickAdam`, which takes the same steps."""
        return torch.optim.Adam(self.parameter_groups(), fused=True)


def draw_batches(nodes: int, settings: PaperSettings, seed: int) -> Tensor:
    """Return (steps, B) node numbers. An epoch visits every node, and fills up its last batch."""
    rng = np.random.default_rng(seed)
    size = min(settings.batch_size, nodes)
    per_epoch = math.ceil(nodes / size)
    steps = settings.epochs * per_epoch if settings.epochs else settings.steps
    epochs = [rng.permutation(nodes) for _ in range(steps // per_epoch + 1)]
    batches = np.vstack([np.resize(order, (per_epoch, size)) for order in epochs])
    return torch.from_numpy(batches[:steps])


def train(
    network: PaperNetwork,
    views: PaperViews,
    seed: int = 0,
    group: Group = None,
    progress: Progress | None = None,
) -> dict[str, list[float]]:
    """Minimise the sum of `network.losses` over random batches, and return each term's history."""
    batches = draw_batches(len(views.all_nodes), network.settings, seed)
    optimiser = network.optimiser()
    history: dict[str, list[Tensor]] = {}
    network.train()
    for step, nodes in enumerate(batches.to(views.all_nodes.device), start=1):
        network.zero_grad()
        losses = network.losses(views, nodes, group)
        loss = torch.stack(list(losses.values())).sum()  # Eq. 23
        loss.backward()
        if group:
            average_gradients(network, group)
        optimiser.step()
        for name, term in losses.items():
            history.setdefault(name, []).append(term.detach())  # no wait for the GPU here
        if progress:
            progress(step, len(batches), loss.detach())
    return {name: torch.stack(terms).tolist() for name, terms in history.items()}


def fit_paper(
    x: Matrix,
    adjacency: Matrix,
    settings: PaperSettings,
    device: Device | None = None,
    edge_weight: Tensor | None = None,
) -> tuple[Tensor, dict[str, list[float]]]:
    """Run the whole method, and return the (n, d) embeddings and the loss curves.

    It takes X and a symmetric A, or the tensors of `PaperViews.from_tensors`.
    Call `torch.manual_seed` first, for the same result each time.
    """
    if isinstance(adjacency, Tensor) and len(adjacency) == 2:  # an edge_index
        views = PaperViews.from_tensors(x.detach().to(device), adjacency, settings, edge_weight)
    else:
        x = unit_rows(sp.csr_array(x) if sp.issparse(x) else np.asarray(x))
        knn = knn_graph(x, settings.k)
        views = PaperViews(x, sp.csr_array(adjacency), knn, settings.dropout, device or "cpu")
    network = PaperNetwork(views.columns, settings).to(views.all_nodes.device)
    history = train(network, views)
    with torch.no_grad():
        return network.eval().result(views, views.all_nodes), history


# ============================================================================== Part 2: the default
# It runs Part 1's Transformer, losses and loop. It replaces the views with stored ones, the GCN
# with `StoredGCN`, and the result with blocks that `compose` projects to one width.

log = logging.getLogger("ampgcl")

# ---------------------------------------------------------------------------------------- settings


def with_default(name: str, default: object) -> Any:
    """Return the field of one of the paper's settings, with another default."""
    return setting(default, **PaperSettings.__dataclass_fields__[name].metadata)


def _checked_setting(value: Any, field: dataclasses.Field) -> object:
    """Return the value as its default's type, if it is in the field's range or choices."""
    kind: Any = type(field.default)
    rules = field.metadata
    if kind in (bool, str):
        allowed = rules["among"] or (False, True)
        valid = value in allowed
        expected = f"one of {allowed}"
    else:
        number = isinstance(value, numbers.Integral if kind is int else numbers.Real)
        valid = number and rules["low"] <= value < rules["high"]
        expected = f"{kind.__name__} in [{rules['low']}, {rules['high']})"
    if not valid:
        raise ValueError(f"{field.name} must be {expected}, got {value!r}")
    return kind(value)  # a NumPy scalar would not load from a file


@dataclasses.dataclass
class SharedSettings:
    """What the inputs, the training loop and the result need, for any method."""

    width: int = setting(256, "numbers a node in the result; 0 keeps every block unprojected")
    structure_weight: float = setting(0.4, "weight of the edges' own structure in the result")
    plain_weight: float = setting(0.0, "weight of the leading columns and their hop, unencoded")
    rescale: bool = setting(True, "scale the columns so that none drowns another")
    components: int = setting(382, "principal components kept; 0 keeps the columns as they are")
    exact_knn: int = setting(4096, "most nodes for which the kNN search is exact", low=1)
    precompute: bool = setting(True, "store the hops, so that a step costs only its batch")
    noise: float = setting(1.0, "Gaussian noise on a token in training, relative to its length")
    k: int = with_default("k", 10)
    dim: int = with_default("dim", 384)
    gcn_depth: int = with_default("gcn_depth", 2)
    gcn_pace: float = with_default("gcn_pace", 0.05)
    batch_size: int = with_default("batch_size", 192)
    tau: float = with_default("tau", 0.4)
    lr: float = with_default("lr", 0.01)
    steps: int = with_default("steps", 18)
    epochs: int = with_default("epochs", 0)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            setattr(self, field.name, _checked_setting(getattr(self, field.name), field))


ENCODERS = ("transformer", "gcn", "none")


@dataclasses.dataclass
class Settings(SharedSettings, PaperSettings):
    hops: int = with_default("hops", 2)
    token_dim: int = with_default("token_dim", 32)
    local_hops: int = with_default("local_hops", 1)
    layers: int = with_default("layers", 1)
    dropout: float = with_default("dropout", 0.0)
    attention_pace: float = with_default("attention_pace", 1.0)
    momentum: float = with_default("momentum", 0.6)  # a few steps need a short memory
    weight_decay: float = with_default("weight_decay", 0.0)
    topology_encoder: str = setting("transformer", "encoder of Z1 and Z2", among=ENCODERS)
    feature_encoder: str = setting("gcn", "encoder of Z3 and Z4", among=ENCODERS)
    size_weight: float = setting(0.1, "weight of two added columns: row total and degree")
    unit_tokens: bool = setting(True, "centre each stored hop and even out its row lengths")
    orthogonal: bool = setting(True, "start the GCN's weight as a rotation of the leading columns")
    centre: bool = setting(True, "centre each embedding over the batch before the losses")
    neighbour_weight: float = setting(1.0, "weight of a neighbour as a further positive")
    concatenate: bool = setting(True, "put Z1 beside Z4, instead of the paper's sum")
    smoothing: int = setting(2, "propagations of Z4 in the result; Z1 gets half as many")
    own_weight: float = setting(0.4, "weight of the node's own encoded features in the result")
    knn_weight: float = setting(0.4, "weight of its kNN neighbours among those")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.token_dim % math.lcm(2, self.heads):
            raise ValueError(f"token_dim must be even and divide by heads, got {self.token_dim}")
        self.precompute |= bool(self.unit_tokens or self.noise)  # both act on stored hops
        if self.feature_encoder == "none" and (self.own_weight or self.topology_encoder == "none"):
            raise ValueError("feature_encoder='none' needs a topology encoder and own_weight=0")


NO_DEPARTURES = dict(
    width=0,
    structure_weight=0.0,
    rescale=False,
    components=0,
    exact_knn=2**31,
    noise=0.0,
    size_weight=0.0,
    unit_tokens=False,
    orthogonal=False,
    centre=False,
    neighbour_weight=0.0,
    concatenate=False,
    smoothing=0,
    own_weight=0.0,
    knn_weight=0.0,
)
PAPER = dataclasses.asdict(PaperSettings()) | NO_DEPARTURES | dict(precompute=False)

# Over PAPER: the paper's k and h for heterophilous graphs, and our choices for those.
HETEROPHILOUS = dict(
    k=30,
    hops=10,
    local_hops=1,
    gcn_depth=2,
    gcn_start=0.002,
    dropout=0.2,
    lr=3e-3,
    gcn_pace=1.0,
    layer_pace=1.0,
    attention_pace=0.3,
    momentum=0.9,
    weight_decay=0.3,
    steps=20,
    z1_weight=0.6,
    z3_weight=0.0,
)

ABLATIONS: dict[str, dict[str, Any]] = {  # Section 5.3
    "v1": dict(feature_encoder="none", own_weight=0.0),
    "v2": dict(topology_encoder="none", neighbour_weight=0.0),
    "v3": dict(view_weight=0.0, ft_weight=0.0, neighbour_weight=0.0),
    "v4": dict(topology_encoder="gcn"),
    "v5": dict(feature_encoder="transformer"),
    "v6": dict(ft_weight=0.0),
}

# ------------------------------------------------------------------------------------------- tools

CHUNK = 1024  # nodes encoded at once on a CPU, whose cache holds them
LARGEST_CHUNK = 32_768  # CUDA's attention refuses 65,536 sequences at once
SAMPLE = 16_384  # rows from which a median or a covariance is estimated
PLAIN_COLUMNS = 16  # leading components that also stand in the result unencoded
COMPARED = 128  # leading components by which nodes are compared
SPARE_AXES = 16  # found beyond those that are kept, which makes the last of those accurate


class Frozen(dict[str, Tensor]):
    """Statistics that `fit` measures and `transform` reuses, so that both run the same code."""

    measuring = True

    def sealed(self) -> Frozen:
        """Return a copy in which a missing statistic is an error."""
        sealed = Frozen(self)
        sealed.measuring = False
        return sealed

    def __missing__(self, name: str) -> Tensor:
        raise ValueError(f"the model is damaged: it lacks the statistic {name!r}")

    def once(self, name: str, measure: Callable[[], object]) -> Tensor:
        """Return the named statistic, on the CPU. A fit measures it the first time."""
        if self.measuring and name not in self:
            self[name] = torch.as_tensor(measure()).detach().cpu().clone()
        return self[name]

    def normalise_(self, name: str, z: Tensor) -> Tensor:
        """Centre z in place, and bring its rows near unit length; a short row stays shorter."""
        z -= self.once(f"{name} mean", lambda: z.mean(dim=0)).to(z.device)
        squares = torch.linalg.vector_norm(z, dim=1, keepdim=True).square()
        typical = self.once(f"{name} square", squares.mean).item()
        return z.div_((0.8 * squares + 0.2 * typical + 1e-10).sqrt())

    def smooth(self, name: str, a: SparseMatrix, z: Tensor, times: float) -> Tensor:
        """Return z propagated over Â, normalised at each step so that hubs drown no others.

        A fraction of a step goes that part of the way.
        """
        for step in range(math.ceil(times)):
            z = a @ z if times - step >= 1 else z.lerp(a @ z, times - step)
            z = self.normalise_(f"{name} {step}", z)
        return z


def sum_rows(starts: Tensor, rows: Tensor, weights: Tensor, dense: Tensor) -> Tensor:
    """Return a CSR matrix times a dense one, 3 to 10 times as fast on a CPU as torch.sparse."""
    dense = dense.detach().to(weights.dtype).contiguous()
    return F.embedding_bag(
        rows, dense, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class SparseMatrix:
    """What Part 1 asks of a torch.sparse matrix, on a faster kernel that any device has."""

    is_sparse = True

    def __init__(self, matrix: sp.sparray, device: Device = "cpu", symmetric: bool = False):
        csr = to_tensor(matrix)
        self.shape = csr.shape
        self.symmetric = symmetric
        self.starts = csr.crow_indices().to(device)
        self.columns = csr.col_indices().to(device)
        self.entries = csr.values().to(device)
        self.by_column: list[Tensor] = []  # filled once, for its clones too

    def transposed_layout(self) -> list[Tensor]:
        """Return the transpose's starts and columns, and the order in which it has the entries."""
        if not self.by_column:
            columns, order = self.columns.sort(stable=True)
            every_column = torch.arange(self.shape[1] + 1, device=order.device)
            starts = torch.searchsorted(columns, every_column)
            rows = torch.searchsorted(self.starts, order, right=True) - 1
            self.by_column += [starts, rows, order]
        return self.by_column

    def values(self) -> Tensor:
        return self.entries

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin.entries = self.entries.clone()
        return twin

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _SparseProduct.apply(self, dense)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sparse: SparseMatrix, dense: Tensor) -> Tensor:
        ctx.sparse = sparse
        return sum_rows(sparse.starts, sparse.columns, sparse.entries, dense)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        sparse = ctx.sparse
        if sparse.symmetric:
            return None, sparse @ gradient
        starts, rows, order = sparse.transposed_layout()
        return None, sum_rows(starts, rows, sparse.entries[order], gradient)


def as_operand(x: Matrix, device: Device) -> Tensor | SparseMatrix:
    """Return x on the device, ready to multiply a tensor."""
    return SparseMatrix(x, device) if sp.issparse(x) else to_tensor(x, device)


class QuickAdam:
    """torch's Adam by its functional form, as the class takes over a second to load a compiler."""

    def __init__(self, groups: Iterable[Mapping[str, Any]]):
        self.rates: dict[Tensor, dict[str, float]] = {}
        for group in groups:
            beta1, beta2 = group.get("betas", (0.9, 0.999))
            decay = group.get("weight_decay", 0)
            rates = dict(lr=group["lr"], weight_decay=decay, beta1=beta1, beta2=beta2, eps=1e-8)
            self.rates |= dict.fromkeys(group["params"], rates)
        self.means = {p: torch.zeros_like(p) for p in self.rates}
        self.squares = {p: torch.zeros_like(p) for p in self.rates}
        self.steps = {p: p.new_zeros(()) for p in self.rates}

    @torch.no_grad()
    def step(self) -> None:
        for p, rates in self.rates.items():
            if p.grad is not None:
                state: Any = [self.means[p]], [self.squares[p]], [], [self.steps[p]]
                options: Any = rates | dict(fused=True, amsgrad=False, maximize=False)
                adam([p], [p.grad], *state, **options)


def in_chunks(
    encode: Callable[[Tensor], Tensor], nodes: Tensor, stored: bool, group: Group = None
) -> Tensor:
    """Return encode(nodes), a chunk at a time, with a group's workers sharing the chunks.

    Without stored hops, a chunk costs the whole graph.
    """
    size = CHUNK if stored and nodes.is_cpu else LARGEST_CHUNK
    starts = range(0, len(nodes), size)
    workers = group.size() if group and group.size() <= len(starts) else 1
    shares = np.array_split(starts, workers)
    mine = shares[group.rank() if group and workers > 1 else 0]
    for start in mine:
        rows = encode(nodes[start : start + size])
        if start == mine[0]:
            z = rows.new_empty(len(nodes), *rows.shape[1:])
        z[start : start + size] = rows
    if workers > 1:
        for worker, share in enumerate(shares):
            dist.broadcast(z[share[0] : share[-1] + size], group=group, group_src=worker)
    return z


def stage(text: str) -> None:
    """Tell whoever shows the log that some work begins, which may be long."""
    log.debug(text, extra={"stage": True})


def ramp(value: float, low: float, high: float) -> float:
    """Return 0 up to `low`, 1 from `high`, and a straight line between."""
    return min(1, max(0, (value - low) / (high - low)))


def sample_indices(count: int, most: int = SAMPLE) -> np.ndarray:
    """Return up to `most` random numbers below `count`, in order, and the same each time."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def random_normal(rows: int, columns: int, device: Device = "cpu") -> Tensor:
    """Return Gaussian numbers, the same each time, and leave the global generator alone."""
    generator = torch.Generator(device).manual_seed(0)
    return torch.randn(rows, columns, generator=generator, device=device, dtype=torch.float32)


def principal_axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return centred rows' variances along their principal axes, and the axes, strongest first."""
    products = (rows.T @ rows).cpu().double()  # small; not every device has float64
    variances, axes = torch.linalg.eigh(products / len(rows))
    leaning = torch.arange(1, len(axes) + 1).double().sqrt() @ axes
    axes[:, leaning < 0] *= -1  # so that rounding does not choose an axis's sign
    variances = variances.flip(0).clamp(min=0)
    return variances.float().to(rows.device), axes.flip(1).float().to(rows.device)


# ---------------------------------------------------------------------------------------- features


NUMBER_SHARE = 3  # of the variance, for a lone number, beside √m for m words
CATEGORY_SHARE = 0.85  # times √m for m values


def standardise(x: np.ndarray, frozen: Frozen, name: str) -> np.ndarray:
    """Return the columns less their medians, over a robust spread, and with tamed tails."""
    sample = x[sample_indices(len(x))]
    median = frozen.once(f"{name} median", lambda: np.median(sample, axis=0)).numpy()

    def spread() -> np.ndarray:
        deviation = abs(sample - median)
        typical = 1.48 * np.median(deviation, axis=0)  # σ, were the column Gaussian
        mean = deviation.mean(axis=0)
        return np.where(typical > 1e-9 * mean, typical, 2 * mean)

    scale = frozen.once(f"{name} spread", spread).numpy()
    z = x - median  # and from here on in place, as x may be large
    z /= 2 * np.where(scale > 0, scale, np.inf)
    np.arcsinh(z, out=z)
    z *= 2
    return z


def is_measurement(x: Matrix, filled: np.ndarray) -> np.ndarray:
    """Return, for each column, whether it is mostly filled and with varying values."""
    common = np.flatnonzero(2 * filled > x.shape[0])
    sample = densify(x[sample_indices(x.shape[0])][:, common])
    largest = sample[abs(sample).argmax(axis=0), range(len(common))]
    varies = ((sample != 0) & (sample != largest)).any(axis=0)
    return np.isin(range(x.shape[1]), common[varies])


def exclusive_runs(counts: sp.csr_array) -> np.ndarray:
    """Return a number for each column, shared along a run of which no row has two: a category."""
    follows = np.ones(counts.nnz, bool)  # another entry of its row
    follows[counts.indptr[:-1][np.diff(counts.indptr) > 0]] = False
    met = np.full(counts.shape[1], -1, counts.indices.dtype)  # the last earlier one in a same row
    np.maximum.at(met, counts.indices[follows], counts.indices[np.roll(follows, -1)])
    starts = [0]
    for column, other in enumerate(met.tolist()):
        starts.append(column if other >= starts[-1] else starts[-1])
    return np.unique(starts[1:], return_inverse=True)[1]


def tf_idf(counts: sp.csr_array, frozen: Frozen) -> tuple[sp.csr_array, np.ndarray]:
    """Return unit rows of the counts' roots times their IDF, and each row's total count."""
    nodes, columns = counts.shape
    filled = np.bincount(counts.indices, minlength=columns)
    unit = frozen.once("unit", lambda: abs(counts).sum(axis=0, dtype="f8") / filled.clip(1)).numpy()
    counts.data /= np.where(unit > 0, unit, np.inf).astype(np.float32)[counts.indices]
    counts.eliminate_zeros()
    totals = abs(counts).sum(axis=1)
    idf = 1 + np.log((1 + nodes) / (1 + filled))
    idf *= filled / (filled + 5000 / nodes)  # less for what a small graph has seen too seldom
    counts.data /= np.sqrt(abs(counts.data))  # a square root that keeps the sign
    counts.data *= frozen.once("rarity", lambda: idf).float().numpy()[counts.indices]
    return sp.csr_array(unit_rows(counts)), totals


def weigh_categories(counts: sp.csr_array) -> np.ndarray:
    """Return a weight for each column: 0, or what a category lacks of its share beside words."""
    sizes = (counts * counts).sum(axis=0, dtype="f8") + 1e-30
    sizes /= sizes.sum()
    runs = exclusive_runs(counts.sorted_indices())
    held = np.bincount(runs, sizes)  # each run's share of the variance
    values = held**2 / np.bincount(runs, sizes**2)  # about how many columns it has
    covered = np.bincount(runs, (counts != 0).sum(axis=0)) / counts.shape[0]
    # Rare words form runs too, but cover few rows.
    due = CATEGORY_SHARE * covered**2 * np.sqrt(abs(values - 1) * (sizes @ sizes))
    return np.sqrt((due - held - 0.01).clip(0) / covered.clip(1e-9))[runs]


def weigh_measurements(values: np.ndarray, vectors: np.ndarray, counts: sp.csr_array) -> np.ndarray:
    """Return a weight for each column of `values`, beside `counts` whose rows have length 1.

    `vectors` gives each column's vector, or 0. Only a vector's reliable part adds to its share.
    """
    sample = values[sample_indices(len(values))]
    weights = 1 / sample.std(axis=0).clip(0.01)
    for vector in np.unique(vectors):
        own = np.flatnonzero(vectors == vector)
        share = NUMBER_SHARE + np.sqrt(len(own) * reliability(sample[:, own] * weights[own]))
        weights[own] *= np.sqrt(share / len(own))
    sizes = (counts * counts).sum(axis=0)
    words = sizes.sum() ** 2 / (sizes @ sizes) if counts.nnz else 1  # about how many columns
    return weights / words**0.25


class Scaled(NamedTuple):
    x: Matrix  # (n, F)
    totals: np.ndarray  # (n,) each row's sum before scaling
    categories: sp.csr_array | None = None  # a weighted copy of those that x would drown


def rescale(x: Matrix, vectors: np.ndarray, frozen: Frozen) -> Scaled:
    """Return features in which no column drowns another.

    Mostly filled columns are measurements, and are standardised; the rest get TF-IDF. A text, a
    category or a vector of m columns then has a variance of about √m. Empty columns are dropped.
    """
    filled = (x != 0).sum(axis=0) if frozen.measuring else np.zeros(x.shape[1])
    used = frozen.once("used", lambda: np.flatnonzero(filled) if filled.any() else [0]).numpy()
    x = x if len(used) == x.shape[1] else x[:, used]
    measured = frozen.once("measured", lambda: is_measurement(x, filled[used])).numpy()
    if measured.all():
        values = standardise(densify(x), frozen, "values")
        counts, totals = sp.csr_array(x.shape), np.zeros(x.shape[0])
    else:
        values = standardise(densify(x[:, measured]), frozen, "values")
        counts = sp.csr_array(x, copy=True)
        counts.data[measured[counts.indices]] = 0
        counts.eliminate_zeros()
        counts, totals = tf_idf(counts, frozen)
    vectors = vectors[used][measured] if frozen.measuring else vectors
    weights = frozen.once("values weight", lambda: weigh_measurements(values, vectors, counts))
    values *= weights.float().numpy()
    curves = _curves(values, vectors, frozen)
    if measured.all():
        return Scaled(np.hstack([values, *curves]) if curves else values, totals)
    # The measurements go back into their own columns, which are empty in `counts`.
    places = sp.eye_array(len(measured), format="csr", dtype=np.float32)[np.flatnonzero(measured)]
    scaled = sp.hstack([counts + sp.csr_array(values) @ places, *curves], "csr")
    # Made louder in x, a category would take over the kNN graph. So it gets a block of its own.
    weights = frozen.once("categories", lambda: weigh_categories(counts)).float()
    drowned = np.flatnonzero(weights)
    if not len(drowned):
        return Scaled(scaled, totals)
    categories = counts[:, drowned].sign() @ sp.diags_array(weights.numpy()[drowned])
    return Scaled(scaled, totals, categories)


def _curves(values: np.ndarray, vectors: np.ndarray, frozen: Frozen) -> list[np.ndarray]:
    """Return cosines of a few numbers' ranks. Unit rows would keep only a lone number's sign."""
    lone = frozen.once("lone numbers", lambda: np.flatnonzero(vectors == 0)).numpy()
    weight = 0.7 * (1 - ramp(len(lone), 16, 48))
    if not weight or not len(lone):
        return []
    numbers = values[:, lone]
    shares = np.linspace(0, 1, 33)
    spread = frozen.once("lone spread", lambda: numbers.std(axis=0)).numpy()
    quantiles = frozen.once("lone quantiles", lambda: np.quantile(numbers, shares, axis=0)).numpy()
    ranks = np.empty_like(numbers)
    for i, column in enumerate(quantiles.T):
        knots, tied = np.unique(column, return_inverse=True)  # a repeated value has its middle rank
        ranks[:, i] = np.interp(numbers[:, i], knots, np.bincount(tied, shares) / np.bincount(tied))
    return [weight / j * spread * np.cos(j * math.pi * ranks) for j in (2, 3, 4)]


def reliability(x: Matrix) -> float:
    """Return how far x's columns repeat each other, from 0 to 1: Cronbach's alpha.

    It is that of the leading principal components, on rows that played no part in finding them.
    """
    if x.shape[0] < 4 or x.shape[1] < 2:
        return 0.0
    rows = np.random.default_rng(0).permutation(sample_indices(x.shape[0], SAMPLE // 2))
    first, second = x[rows[::2]], x[rows[1::2]]
    frozen = Frozen()
    principal_components(first, 8, frozen)
    variances = column_variances(principal_components(second, 8, frozen).numpy()) + 1e-9
    if_independent = column_variances(second) @ frozen["features axes"].square().numpy() + 1e-9
    overall = 1 - if_independent.sum() / variances.sum()
    typical = np.median(1 - if_independent / variances)  # which one strong component cannot move
    return float(max(0, overall) + max(0, typical)) / 2


def column_means(x: Matrix) -> Matrix:
    return x.mean(dim=0) if isinstance(x, Tensor) else x.sum(axis=0, dtype="f8") / x.shape[0]


def column_variances(x: Matrix) -> np.ndarray:
    return column_means(x * x) - column_means(x) ** 2


def principal_components(
    x: Matrix, rank: int, frozen: Frozen, name: str = "features", device: Device = "cpu"
) -> Tensor:
    """Return x's (n, rank) principal components, the strongest first, of mean square length 1."""
    rows = as_operand(x, device)
    mean = to_tensor(frozen.once(f"{name} centre", lambda: column_means(x)), device)
    size = rank + SPARE_AXES

    def project(basis: Tensor) -> Tensor:
        return (rows @ basis).sub_(mean @ basis)

    def leading_subspace() -> Tensor:
        """Return an (F, size) basis, by subspace iteration on the unformed covariance."""
        columns = as_operand(x.T, device)
        basis = random_normal(x.shape[1], size, device)
        for _ in range(2):
            basis = torch.linalg.qr(columns @ project(basis))[0].contiguous()
        return basis

    def axes() -> Tensor:
        sample = sample_indices(x.shape[0])
        if x.shape[1] <= 2 * size:
            variance, directions = principal_axes(to_tensor(densify(x[sample]), device).sub_(mean))
        else:
            basis = leading_subspace()
            variance, directions = principal_axes(project(basis)[sample])
            directions = basis @ directions
        return directions[:, :rank] / (variance[:rank].sum() + 1e-10).sqrt()

    return project(frozen.once(f"{name} axes", axes).to(device))


# --------------------------------------------------------------------------------------- structure
# What the edges say by themselves: the leading eigenvectors of the graph, which mark communities.

STRUCTURE_ROUNDS = 3  # of subspace iteration, each of three products
MOST_IN_CACHE = 2**23  # numbers in the table
FULL_RANK = 256
LEAST_RANK = 64
DEGREE_RAISE = 0.7  # times the mean degree
HELD_OUT = 500  # edges, at most, that test the structure
REMEMBERED = 5000  # edges, by which `transform` knows the fitted graph
LEAST_TIE = 0.1  # the chance that a new node's walk is at a fitted one, for it to have a place


def sample_edges(adjacency: sp.csr_array, most: int) -> np.ndarray:
    """Return the (2, up to `most`) ends of edges drawn at random."""
    entries = sample_indices(adjacency.nnz, most)
    sources = np.searchsorted(adjacency.indptr, entries, side="right") - 1
    return np.stack([sources, adjacency.indices[entries]])


def without_edges(adjacency: sp.csr_array, ends: np.ndarray) -> sp.csr_array:
    """Return the graph less the edges with these (2, E) ends."""
    chosen = sp.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), adjacency.shape)
    return sp.csr_array(adjacency - adjacency.multiply(chosen + chosen.T))


def whiten_(z: Tensor, sample: Tensor) -> None:
    """Transform z in place, so that the sample's rows would be centred and uncorrelated."""
    mean = sample.mean(dim=0)
    variance, axes = principal_axes(sample - mean)
    axes /= (variance + 1e-5 * variance[0] + 1e-30).sqrt()
    for rows in z.split(SAMPLE):  # in blocks, which spares a large z a copy in float32
        rows.copy_((rows - mean) @ axes)


def eigenvectors(a: SparseMatrix, degree: Tensor, rank: int, broad: float) -> Tensor:
    """Return (n, rank) leading eigenvectors, whose weights fall off after the first `broad`."""
    # Raising every degree keeps tiny components and dangling chains from taking all the columns.
    usual = degree.clamp(max=100 * degree.median()).mean()  # which a few huge weights cannot move
    shrink = (degree / (degree + DEGREE_RAISE * usual)).sqrt()
    step = a.clone()
    by_row = shrink.repeat_interleave(a.starts.diff(), output_size=len(a.columns))
    step.entries *= shrink[a.columns] * by_row
    if len(degree) * rank > MOST_IN_CACHE:  # then a product takes as long as its bytes do
        step.entries = step.entries.bfloat16()
    sample = sample_indices(len(degree))
    z = random_normal(len(degree), rank, degree.device).to(step.entries.dtype)
    for _ in range(STRUCTURE_ROUNDS):
        for _ in range(3):
            z = step @ z
        whiten_(z, z[sample].float())
    pairs = zip(z.split(SAMPLE), (step @ z).split(SAMPLE), strict=True)
    overlaps = torch.stack([rows.float().T @ moved.float() for rows, moved in pairs]).sum(dim=0)
    axes = torch.linalg.eigh(overlaps.cpu())[1].flip(1)  # by falling eigenvalue
    weights = (torch.arange(rank, dtype=torch.float32) + broad).rsqrt()
    axes = (axes * weights).to(z.device)
    z = z.float()
    for rows in z.split(SAMPLE):  # in place, which spares a large z a copy
        rows.copy_(rows @ axes)
    return z


def tested_eigenvectors(
    adjacency: sp.csr_array, rank: int, broad: float, device: Device
) -> tuple[Tensor, float]:
    """Return the eigenvectors, and their locality: the mean cosine across edges left out."""
    ends = sample_edges(adjacency, min(HELD_OUT, adjacency.nnz // 20))  # a tenth at most
    rest = without_edges(adjacency, ends)
    a = SparseMatrix(gcn_normalize(rest), device)
    table = eigenvectors(a, to_tensor(rest.sum(axis=1) + 1, device), rank, broad)
    z = Frozen().smooth("test", a, table[:, :LEAST_RANK], 2)
    stranded = (np.diff(rest.indptr)[ends] == 0).any(axis=0)  # such ends are alike, but nowhere
    cosines = F.cosine_similarity(z[ends[0]], z[ends[1]]).numpy(force=True) * ~stranded
    beyond_chance = cosines.sum() - np.linalg.norm(cosines)
    return table, max(0.0, float(beyond_chance) / max(len(cosines), 1))


def find_structure(
    adjacency: sp.csr_array, graph: Measures, width: int, frozen: Frozen, device: Device
) -> None:
    """Put the structure in `frozen`, in the shape that `auto` gives it for these measures."""
    stage("finding the structure")
    shape = choose_structure(graph, width)
    table, locality = tested_eigenvectors(adjacency, shape.rank, shape.broad, device)
    shape = choose_structure(graph._replace(locality=locality), width)
    frozen["structure table"] = table.half().cpu()  # which keeps a saved model small
    frozen["structure smoothing"] = torch.tensor(shape.smoothing)
    frozen["degree weight"] = torch.tensor(shape.degree_weight)
    frozen["locality"] = torch.tensor(locality)
    frozen["known edges"] = torch.from_numpy(sample_edges(adjacency, REMEMBERED)).int()


def _place_strangers_(z: Tensor, a: SparseMatrix, fitted: int) -> None:
    """Give a place of their own to new nodes that are hardly tied to the `fitted` first ones."""
    is_fitted = (torch.arange(len(z), device=z.device) < fitted).float()
    walks = torch.stack([is_fitted, torch.ones_like(is_fitted)], dim=1)
    for _ in range(3):
        walks = a @ walks
    strangers = (walks[:, 0] < LEAST_TIE * walks[:, 1]) & (is_fitted == 0)
    if not strangers.any():
        return
    count = f"{int(strangers.sum()):,} new nodes have no place in the fitted structure"
    log.warning(f"{count}, as they are hardly linked to fitted ones; fit again to give them one")
    strangers &= a.starts.diff() > 1  # a node without edges is like any other without
    places = random_normal(*z.shape).to(z.device)
    for _ in range(8):  # until each community of them agrees
        places = F.normalize(a @ places)
    z[strangers] = places[strangers]


def structure_features(a: SparseMatrix, frozen: Frozen) -> Tensor:
    """Return each node's degree and place, (n, 1 + rank). A new node's is its neighbours'."""
    nodes = a.shape[0]
    table = frozen["structure table"][:nodes].to(a.starts.device, torch.float32)
    z = frozen.normalise_("structure", table)
    if nodes > len(table):
        z = F.pad(z, (0, 0, 0, nodes - len(table)))
        _place_strangers_(z, a, len(table))
    z = frozen.smooth("structure", a, z, frozen["structure smoothing"].item())
    degrees = a.starts.diff().cpu().numpy() - 1  # less the self-loop
    degrees = standardise(np.log1p(degrees, dtype=np.float32)[:, None], frozen, "degree")
    return torch.cat([frozen["degree weight"].item() * to_tensor(degrees, z.device), z], dim=1)


def is_fitted_graph(adjacency: sp.csr_array, frozen: Frozen) -> bool:
    """Return whether most of the fitted edges remain, among the nodes that still have any."""
    ends = frozen["known edges"].numpy()
    linked = np.flatnonzero(np.diff(adjacency.indptr))
    sources, targets = ends[:, np.isin(ends, linked).all(axis=0)]
    if len(sources):
        share = float(np.mean(adjacency[sources, targets] != 0))
    else:
        share = float(not ends.size and not adjacency.nnz)
    found = f"{share:.0%} of the fitted edges join the nodes that remain, so this is taken for"
    if share > 0.5:
        log.info(f"{found} the same graph, grown")
    else:
        log.warning(f"{found} an unrelated graph, in which the fitted structure plays no part")
    return share > 0.5


def structure_as_features(
    adjacency: sp.csr_array, width: int, frozen: Frozen, device: Device
) -> Tensor:
    """Return the structure, as the features of a graph that has none."""
    if frozen.measuring:
        nodes = adjacency.shape[0]
        find_structure(adjacency, Measures(nodes, 0, adjacency.nnz / nodes), width, frozen, device)
    elif not is_fitted_graph(adjacency, frozen):
        raise ValueError(
            "a model without features embeds only its own graph as that grows, and most of the "
            "fitted edges are missing here: fit again, or if you renumbered the nodes, undo that"
        )
    return structure_features(SparseMatrix(gcn_normalize(adjacency), device), frozen)


# ---------------------------------------------------------------------------------- approximate kNN

ROUGHLY_COMPARED = 64  # leading components
CELL_SIZE = 512  # rows in a k-means cell, on average
CELLS_JOINED = 2  # a row is a candidate in this many of its nearest cells
MOST_CANDIDATES = 8192  # in a cell, which keeps a crowd of equal rows linear


type Searches = Iterable[tuple[np.ndarray, np.ndarray]]  # (queries, candidates), as row numbers


def _sum_over_workers(share: np.ndarray, group: Group) -> np.ndarray:
    """Return the whole array, of which each worker has filled some rows and left the rest zero."""
    if not group:
        return share
    whole = torch.from_numpy(share).to("cuda" if dist.get_backend(group) == "nccl" else "cpu")
    dist.all_reduce(whole, group=group)
    return whole.cpu().numpy()


def _search(
    rows: Matrix, pool: Matrix, searches: Searches, count: int, group: Group
) -> tuple[np.ndarray, np.ndarray]:
    """Return `most_similar`, with each row among its own candidates; zeros where those run out."""
    cosines = np.zeros((rows.shape[0], count), np.float32)
    nearest = np.zeros((rows.shape[0], count), np.int32)
    if group:  # its workers take turns
        searches = itertools.islice(searches, group.rank(), None, group.size())
    for queries, candidates in searches:
        highest, places = most_similar(rows[queries], pool[candidates], count)
        cosines[queries, : places.shape[1]] = highest
        nearest[queries, : places.shape[1]] = candidates[places]
    return _sum_over_workers(cosines, group), _sum_over_workers(nearest, group)


def _cell_centres(x: Matrix) -> Tensor:
    """Return the centres of k-means cells of the unit rows x, found on a sample."""
    nodes = x.shape[0]
    sample = x[np.random.default_rng(0).permutation(nodes)[: nodes // 16 + 4096]]
    sample = to_tensor(densify(sample))
    centres = sample[: nodes // CELL_SIZE + 1]
    for _ in range(3):
        nearest = most_similar(sample, centres, 1)[1].ravel()
        members = sp.eye_array(len(centres), format="csr")[nearest].T
        centres = unit_rows(SparseMatrix(members, sample.device) @ sample)
    return centres


def _cell_members(x: Matrix, centres: Tensor, joined: int, group: Group) -> list[np.ndarray]:
    """Return each cell's entries, the nearest first. Entry i is a choice of row i // joined."""
    blocks = np.split(np.arange(x.shape[0]), range(SAMPLE, x.shape[0], SAMPLE))
    every_centre = ((block, np.arange(len(centres))) for block in blocks)
    cosines, cells = _search(x, centres, every_centre, joined, group)
    order = np.argsort(cells - cosines.astype("f8") / 4, axis=None)  # by cell, and then by cosine
    return np.split(order, np.bincount(cells.ravel(), minlength=len(centres)).cumsum()[:-1])


def approximate_most_similar(
    rows: Matrix, pool: Matrix, count: int, joined: int, group: Group = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return `most_similar`, with each row looking only in its own k-means cell of the pool.

    A row of the pool is a candidate in the `joined` cells that are nearest to it.
    """
    centres = _cell_centres(pool)
    joined = min(joined, len(centres))
    members = _cell_members(pool, centres, joined, group)
    candidates = [entries[:MOST_CANDIDATES] // joined for entries in members]
    if rows is pool:
        queries = [entries[entries % joined == 0] // joined for entries in members]
    else:
        queries = _cell_members(rows, centres, 1, group)
    return _search(rows, pool, zip(queries, candidates, strict=True), count, group)


def nearest_rows(
    queries: np.ndarray, pool: np.ndarray, count: int, exact_up_to: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `most_similar`, approximately if the pool has more than `exact_up_to` rows."""
    if len(pool) <= max(exact_up_to, count):
        return most_similar(queries, pool, count)
    cosines, places = approximate_most_similar(queries, pool, count, 3 * CELLS_JOINED)
    short = cosines[:, -1] == 0  # their cells held too few
    cosines[short], places[short] = most_similar(queries[short], pool, count)
    return cosines, places


def approximate_knn_graph(
    x: Matrix, k: int, joined: int = CELLS_JOINED, device: Device = "cpu", group: Group = None
) -> sp.csr_array:
    """Return `knn_graph`, with each row looking only among those near its own cell."""
    x = unit_rows(x) if sp.issparse(x) else to_tensor(unit_rows(x), device)
    cosines, nearest = approximate_most_similar(x, x, k + 1, joined, group)
    return join_nearest(cosines, nearest, k)


# ------------------------------------------------------------------------------------------ inputs


class CheckedGraph(NamedTuple):
    """What a caller gave, in one form."""

    x: Matrix | None  # (n, F) float32
    adjacency: sp.csr_array
    knn: sp.csr_array | None  # the caller's own, if any
    vectors: np.ndarray  # (F,) the vector that each column is part of, from 1, or 0


class Inputs(NamedTuple):
    """A graph as the views need it."""

    scaled: Matrix  # (n, F)
    x: Matrix  # its principal components, or itself
    totals: np.ndarray  # see `Scaled`
    categories: sp.csr_array | None
    adjacency: sp.csr_array
    knn: sp.csr_array  # directed
    frozen: Frozen
    group: Group = None  # its workers share the search and the encoding

    def slim(self) -> Self:
        """Return only what the result needs once the views are built: x's leading columns."""
        leading = to_tensor(densify(self.x[:, :PLAIN_COLUMNS])).clone()
        return self._replace(scaled=None, x=leading, knn=None)


def in_edge_units(adjacency: sp.csr_array, frozen: Frozen) -> sp.csr_array:
    """Return the graph with a typical fitted edge weighing 1, as a self-loop does."""
    median = float(np.median(adjacency.data)) if adjacency.nnz else 0.0
    unit = frozen.once("edge weight", lambda: median).item() or median or 1.0
    if median and not 0.1 < median / unit < 10:
        log.warning(f"edge weights are typically {median / unit:.2g} times those fitted on")
    weights = adjacency.data / np.float32(unit)
    return sp.csr_array((weights, adjacency.indices, adjacency.indptr), adjacency.shape)


def feature_graph(
    x: Matrix, s: SharedSettings, frozen: Frozen, device: Device, group: Group
) -> sp.csr_array:
    """Return the kNN graph of x's rows, which is approximate if they are many."""
    if isinstance(x, Tensor):  # so that any device gets the same unit rows, and the same ties
        x = x.numpy(force=True)
    joined = int(frozen.once("cells joined", lambda: CELLS_JOINED))
    if x.shape[0] <= s.exact_knn:
        return knn_graph(x, s.k, device)
    return approximate_knn_graph(x, s.k, joined, device, group)


def make_inputs(
    graph: CheckedGraph, s: SharedSettings, frozen: Frozen, device: Device, group: Group = None
) -> Inputs:
    """Return the graph scaled and reduced, with its kNN graph."""
    stage("scaling the features")
    x, adjacency, knn, vectors = graph
    adjacency = in_edge_units(adjacency, frozen)
    if x is None:
        structure = structure_as_features(adjacency, s.width, frozen, device)
        found = Scaled(structure, np.zeros(len(structure)))
    elif s.rescale:
        found = rescale(x, vectors, frozen)
    else:  # dividing keeps the squares within float32
        found = Scaled(unit_rows(x / (abs(x).max() or 1)), abs(x).sum(axis=1))
    scaled, totals, categories = found
    reduced: Matrix = scaled
    if s.components:
        stage("finding the principal components")
        reduced = principal_components(scaled, s.components, frozen, "features", device)
    if knn is None:
        stage("finding the kNN graph")
        roughly = int(frozen.once("roughly compared", lambda: ROUGHLY_COMPARED))
        leading = COMPARED if adjacency.shape[0] <= s.exact_knn else roughly
        compared = reduced[:, :leading] if s.components else reduced
        if s.components and x is not None:  # centring gave an empty row a direction
            compared = compared * to_tensor((x != 0).sum(axis=1) > 0, device)[:, None]
        knn = feature_graph(compared, s, frozen, device, group)
    return Inputs(scaled, reduced, totals, categories, adjacency, knn, frozen, group)


def first_tokens(inputs: Inputs, settings: Settings, device: Device) -> Matrix:
    """Return a copy of X as the encoders read it: two columns of sizes, then the components."""
    x = inputs.x[:, : settings.components or None]
    sizes = np.zeros((x.shape[0], 0), np.float32)
    if settings.size_weight:
        sizes = np.log1p(np.stack([inputs.totals, np.diff(inputs.adjacency.indptr)], axis=1))
        sizes = standardise(sizes, inputs.frozen, "sizes")
        sizes = sizes * [1, 0.4] * settings.size_weight  # the degree counts for less
    if sp.issparse(x) and not settings.precompute:
        return sp.hstack([sizes, x], "csr") if sizes.size else x
    return torch.hstack([to_tensor(sizes, device), to_tensor(densify(x), device)])


# ------------------------------------------------------------------------------------ stored views


class Views(PaperViews):
    """With `precompute`, Â^j X and Â_f X are stored, so that a step costs only its batch."""

    MOST_IN_FULL = 2**25  # numbers in a hop; larger ones are stored in half precision

    def __init__(self, inputs: Inputs, settings: Settings, device: Device = "cpu"):
        s = settings
        x = first_tokens(inputs, s, device)
        super().__init__(x, inputs.adjacency, inputs.knn, s.dropout, device)
        del x  # room for the hops
        self.frozen = inputs.frozen
        self.group = inputs.group
        self.noise = s.noise / self.columns**0.5  # in each column
        self.stored: list[Tensor] = []  # Â^j X for j = 0..last, and then Â_f X
        if s.precompute:
            self.store(max(s.hops, s.local_hops, s.gcn_depth), s.unit_tokens)

    @override
    def sparse(self, x: sp.csr_array, device: Device) -> SparseMatrix:
        matrix = SparseMatrix(x, device)
        matrix.transposed_layout()  # now, as both CUDA streams will read it
        return matrix

    @override
    def graph(self, adjacency: sp.csr_array, device: Device) -> SparseMatrix:
        return SparseMatrix(gcn_normalize(adjacency), device, symmetric=True)

    def store(self, last: int, unit_tokens: bool) -> None:
        half = self.frozen.once("half hops", lambda: self.x.numel() > self.MOST_IN_FULL)

        def as_stored(hop: int, tokens: Tensor) -> Tensor:
            if not unit_tokens:  # whose size may be beyond half precision
                return tokens
            tokens = self.frozen.normalise_(f"hop {hop}", tokens)
            return tokens.half() if half else tokens

        similar = as_stored(-1, self.a_f @ self.x)
        tokens = self.x
        del self.x
        for hop in range(last + 1):
            following = self.a @ tokens if hop < last else None
            self.stored.append(as_stored(hop, tokens))
            tokens = following
        self.stored.append(similar)

    @functools.cached_property
    def x(self) -> Any:
        """X, which once the hops are stored is made only for an encoder that calls `project`."""
        return self.stored[0].float()

    def read(self, rows: Tensor, weight: Tensor, training: bool) -> Tensor:
        """Return stored rows times W, with noise and dropout in training."""
        rows = rows.float()
        if training and self.noise:
            rows = torch.add(rows, torch.randn_like(rows), alpha=self.noise)
        return F.dropout(rows, self.dropout, training) @ weight

    @override
    def hops(self, nodes: Tensor, last: int, weight: Tensor, training: bool = False) -> Tensor:
        if not self.stored:
            return super().hops(nodes, last, weight, training)
        rows = [tokens.index_select(0, nodes) for tokens in self.stored[: last + 1]]
        return self.read(torch.stack(rows, dim=1), weight, training)

    def hop(self, nodes: Tensor, hop: int, weight: Tensor, training: bool = False) -> Tensor:
        """Return the nodes' rows of Â^hop X W."""
        if not self.stored:
            return super().hops(nodes, hop, weight, training)[:, -1]
        return self.read(self.stored[hop].index_select(0, nodes), weight, training)

    def similar(self, nodes: Tensor, weight: Tensor, training: bool = False) -> Tensor:
        """Return the nodes' rows of Â_f X W."""
        if not self.stored:
            return (self.a_f @ self.project(weight, training))[nodes]
        return self.read(self.stored[-1].index_select(0, nodes), weight, training)

    def random_neighbours(self, nodes: Tensor) -> Tensor:
        """Return where one step of a random walk on A + I leads from each node."""
        starts = self.a.starts
        degrees = starts[nodes + 1] - starts[nodes]
        chosen = starts[nodes] + torch.randint_like(nodes, 2**31) % degrees
        return self.a.columns[chosen].long()


# ---------------------------------------------------------------------------------------- encoders


def rotation(columns: int, width: int) -> Tensor:
    """Return a (columns, width) weight that keeps all of the leading columns' information."""
    weight = torch.zeros(columns, width)
    nn.init.orthogonal_(weight[:width], gain=0.3)
    return weight


class StoredGCN(GCN):
    """A linear GCN is Â^L X W, with one W. On stored hops, that costs only the batch."""

    settings: Settings

    def __init__(self, columns: int, settings: Settings):
        super().__init__(columns, settings)
        if settings.precompute and settings.activation == "linear":
            self.layers = nn.ModuleList()

    def at_depth(self, views: Views, nodes: Tensor, depth: int) -> Tensor:
        """Return the nodes' embeddings after `depth` layers on the original graph, Eq. 12."""
        if depth <= 1 or not self.layers:
            return self.sigma(views.hop(nodes, depth, self.weight, self.training))
        z = self.at_depth(views, views.all_nodes, 1)
        for layer in itertools.islice(self.layers, depth - 1):
            z = self.sigma(views.a @ layer(z))
        return z[nodes]

    def forward(self, views: Views, nodes: Tensor) -> tuple[Tensor, Tensor]:
        z_f = self.sigma(views.similar(nodes, self.weight, self.training))  # Eq. 10
        z3 = self.at_depth(views, nodes, self.settings.gcn_depth)
        return z3 + z_f, z3  # Eq. 13


class TopologyGCN(StoredGCN):
    """Ablation v4: a GCN in the H-Transformer's place, as deep as that looks."""

    def __init__(self, columns: int, settings: Settings):
        deepest = max(settings.hops, settings.local_hops)
        super().__init__(columns, dataclasses.replace(settings, gcn_depth=deepest))

    def forward(self, views: Views, nodes: Tensor) -> tuple[Tensor, Tensor]:
        z_t = self.at_depth(views, nodes, self.settings.hops)
        z2 = self.at_depth(views, nodes, self.settings.local_hops)
        return z_t + z2, z2


class FeatureTransformer(HTransformer):
    """Ablation v5: in the GCN's place. Its kNN sequence is the node, and its neighbours' mean."""

    def forward(self, views: Views, nodes: Tensor) -> tuple[Tensor, Tensor]:
        tokens = views.hops(nodes, self.settings.gcn_depth, self.weight, self.training)
        similar = views.similar(nodes, self.weight, self.training)
        z_f = self.encode(torch.stack([tokens[:, 0], similar], dim=1))
        z3 = self.encode(tokens)
        return z3 + z_f, z3


def hop_attention(transformer: HTransformer, views: Views, nodes: Tensor) -> Tensor:
    """Return the (B, h + 1) attention that each hop gets, over all layers, heads and queries."""
    tokens = views.hops(nodes, transformer.settings.hops, transformer.weight)
    tokens = transformer.add_order(tokens)
    shares = []
    layer: Any
    for layer in transformer.encoder.layers:
        _, weights = layer.self_attn(tokens, tokens, tokens)  # (B, T, T)
        shares.append(weights.mean(dim=1))
        tokens = layer(tokens)
    return torch.stack(shares).mean(dim=0)


# ----------------------------------------------------------------------------------------- network


def centred(embeddings: Sequence[Tensor]) -> list[Tensor]:
    return [z - z.mean(dim=0) for z in embeddings]


class Network(PaperNetwork):
    """The paper's network, with the departures and the ablations that the settings ask for."""

    settings: Settings

    def make_encoders(self, columns: int) -> dict[str, Encoder]:
        s = self.settings
        as_published = not s.precompute and s.gcn_depth > 0
        kinds: dict[str, dict[str, Any]] = {
            "topology": {"transformer": HTransformer, "gcn": TopologyGCN},
            "feature": {
                "transformer": FeatureTransformer,
                "gcn": GCN if as_published else StoredGCN,
            },
        }
        chosen = {"topology": s.topology_encoder, "feature": s.feature_encoder}
        encoders = {}
        for view, kind in chosen.items():
            if kind != "none":
                encoders[view] = kinds[view][kind](columns, s)
            if kind == "gcn" and s.orthogonal:
                encoders[view].weight.data = rotation(columns, s.dim)
        return encoders

    @property
    def ablated(self) -> bool:
        return "topology" not in self.encoders or "feature" not in self.encoders

    @property
    def further_views(self) -> list[str]:
        """The names of any encoders that a subclass has added."""
        return [view for view in self.encoders if view not in ("topology", "feature")]

    def encode(self, view: str, views: Views, nodes: Tensor) -> Tensor:
        """Return a view's (B, 2, d) embeddings: Z1 and Z2, or Z4 and Z3."""
        return torch.stack(list(self.run([view], views, nodes)[0]), dim=1)

    @override
    def optimiser(self) -> torch.optim.Optimizer | QuickAdam:
        if self.settings.precompute:
            return QuickAdam(self.parameter_groups())
        return super().optimiser()

    def forward(self, views: Views, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        if not self.ablated:
            return super().forward(views, nodes)
        z_view, z_original = self.run(list(self.encoders)[:1], views, nodes)[0]
        return z_view, z_original, z_original, z_view  # it stands in for the missing one

    def losses(self, views: Views, nodes: Tensor, group: Group = None) -> dict[str, Tensor]:
        """Return the paper's terms, a neighbour's, and two for each further encoder."""
        s = self.settings

        def embeddings(of: Tensor, view: str | None = None) -> Sequence[Tensor]:
            def encode(share: Tensor) -> Sequence[Tensor]:
                return self.run([view], views, share)[0] if view else self(views, share)

            z = across_workers(encode, of, group)
            return centred(z) if s.centre else z

        z1, z2, z3, z4 = embeddings(nodes)
        losses = self.objective(z1, z2, z3, z4, views.overlap[nodes])
        if self.ablated:
            missing = "feature" if "topology" in self.encoders else "topology"
            for name in (missing, "node", "feature-topology"):
                del losses[name]
        elif s.neighbour_weight:
            _, neighbour = embeddings(views.random_neighbours(nodes), "feature")
            losses["neighbour"] = s.neighbour_weight * info_nce(z1, neighbour, s.tau)
        for view in self.further_views:
            z_view, z_original = embeddings(nodes, view)
            losses[view] = s.view_weight * info_nce(z_view, z_original, s.tau)  # as in Eq. 14
            losses[f"{view} node"] = info_nce(z_original, z3, s.tau)  # as in Eq. 18
        return losses

    def every_node(self, encode: Callable[[Views, Tensor], Tensor], views: Views) -> Tensor:
        s = self.settings
        batchwise = s.precompute and s.activation == "linear"
        return in_chunks(functools.partial(encode, views), views.all_nodes, batchwise, views.group)

    def view_block(self, view: str, views: Views) -> Tensor:
        """Return Z1 or Z4 of every node, smoothed over the graph."""
        s = self.settings
        encoder = self.encoders[view]
        name = f"encoder {view}" if view in self.further_views else view
        times = s.smoothing // 2 if view == "topology" else s.smoothing

        def encoded() -> Tensor:
            z = self.every_node(lambda views, nodes: encoder(views, nodes)[0], views)  # (n, d)
            return views.frozen.normalise_(name, z)

        z = views.frozen.smooth(name, views.a, encoded(), times)  # unnamed, so that it is freed
        if encoder.span() < s.dim:
            z = principal_components(z, encoder.span(), views.frozen, name, z.device)
        weight = s.z1_weight if view == "topology" else 1
        return z.mul_(weight / len(self.encoders) ** 0.5)

    def own(self, views: Views, nodes: Tensor) -> Tensor:
        """Return the feature encoder's first layer, on the node and on its kNN neighbours."""
        s = self.settings
        encoder = self.encoders["feature"]
        alone = views.hop(nodes, 0, encoder.weight)
        similar = views.similar(nodes, encoder.weight)
        if s.feature_encoder == "transformer":
            similar = encoder.encode(torch.stack([alone, similar], dim=1))
            alone = encoder.encode(alone[:, None])
        elif s.activation == "relu":
            similar = similar.relu()
            alone = alone.relu()
        return alone.add(similar, alpha=s.knn_weight)

    def embed(self, views: Views) -> list[Tensor]:
        """Return the result's blocks: Z1 and Z4, or the paper's sum; and the own features."""
        s = self.settings
        if s.concatenate:
            blocks = [self.view_block(view, views) for view in self.encoders]
        else:
            z = self.every_node(self.result, views)
            blocks = [views.frozen.smooth("sum", views.a, z, s.smoothing)]
            blocks += [self.view_block(view, views) for view in self.further_views]
        if s.own_weight:
            z = self.every_node(self.own, views)
            blocks.append(views.frozen.normalise_("own", z).mul_(s.own_weight))
        return blocks


# ------------------------------------------------------------------------------------------ result


def blocks_beside(inputs: Inputs, a: SparseMatrix, s: SharedSettings) -> list[Tensor]:
    """Return the blocks that pass through no encoder: structure, categories, leading columns."""
    frozen = inputs.frozen
    device = a.entries.device
    blocks = []
    if s.structure_weight and frozen["columns"]:  # without features, the structure took their place
        if frozen.measuring or is_fitted_graph(inputs.adjacency, frozen):
            blocks.append(structure_features(a, frozen).mul_(s.structure_weight))
        else:
            blocks.append(a.entries.new_zeros(a.shape[0], 1 + frozen["structure table"].shape[1]))
    if inputs.categories is not None:
        z = principal_components(inputs.categories, COMPARED, frozen, "categories", device)
        variance = frozen.once("categories variance", column_variances(inputs.categories).sum)
        blocks.append(z.mul_(min(variance.item(), 1) ** 0.5))
    if s.plain_weight:
        x = inputs.x.to(device)
        for hop, z in enumerate([x, a @ x]):
            spread = frozen.once(f"plain {hop}", z.var(dim=0, correction=0).sum).item() ** 0.5
            blocks.append(z * (s.plain_weight / (spread + 1e-6)))
    return blocks


def compose(
    blocks: list[Tensor], beside: list[Tensor], settings: SharedSettings, frozen: Frozen
) -> Tensor:
    """Return the encoders' blocks and those `beside` them, along their `width` strongest axes."""
    device = blocks[0].device

    def mean_length() -> Tensor:
        lengths = torch.stack([torch.linalg.vector_norm(block, dim=1) for block in blocks])
        return torch.linalg.vector_norm(lengths, dim=0).mean()

    if beside:
        length = frozen.once("blocks length", mean_length).item()
        blocks += [block.mul_(length or 1) for block in beside]
    if not settings.width:
        return torch.cat(blocks, dim=1)
    centre = frozen.once("result centre", lambda: torch.cat([b.mean(dim=0) for b in blocks]))
    centre = centre.to(device)

    def result_axes() -> Tensor:
        sample = sample_indices(len(blocks[0]))
        rows = torch.hstack([block[sample] for block in blocks])
        variance, axes = (part.cpu() for part in principal_axes(rows.sub_(centre)))
        real = variance > 1e-7 * variance[0]  # the others hold only rounding errors
        axes = axes[:, real][:, : settings.width] / (variance.sum() + 1e-20).sqrt()
        return F.pad(axes, (0, settings.width - axes.shape[1]))

    axes = frozen.once("result axes", result_axes).to(device)
    z = (-centre @ axes).repeat(len(blocks[0]), 1)
    for block, part in zip(blocks, axes.split([b.shape[1] for b in blocks]), strict=True):
        z.addmm_(block, part)  # block by block, as joining them would double their memory
    return z


# ---------------------------------------------------------------------------------------- measures


class Measures(NamedTuple):
    """All that `auto` knows of a graph. Before the features are read, it knows the first three."""

    nodes: int
    columns: int  # F, or 0 without features
    degree: float  # on average
    agreement: float = 1.0  # of neighbours' features; see `edge_agreement`
    reliability: float = 1.0  # of the features; see `reliability`
    measured: float = 0.0  # the share of their variance that is in measurements; see `rescale`
    locality: float = 1.0  # how well the structure predicts edges; see `tested_eigenvectors`


def edge_agreement(components: Tensor, adjacency: sp.csr_array) -> float:
    """Return how far a node's features predict its neighbours': homophily, without labels.

    It is the covariance of a node with its neighbours' mean, in the 4 directions where that is
    highest, over the variance there that is not noise. Chance raises the highest covariances as
    much as it lowers the lowest, so adding those cancels it.
    """
    z = F.normalize(components, dim=1)
    z -= z.mean(dim=0)
    sample = sample_indices(len(z), 4 * SAMPLE)
    edges = adjacency[sample]
    degree = edges.sum(axis=1)
    neighbours = SparseMatrix(sp.diags_array(1 / degree.clip(1e-30)) @ edges, z.device) @ z
    z = z[sample]
    shared = (z.T @ neighbours).cpu() / max(int(np.count_nonzero(degree)), 1)
    own = (z.T @ z).cpu() / len(z)
    covariances, directions = torch.linalg.eigh((shared + shared.T) / 2)
    few = max(1, min(4, z.shape[1] // 2))
    best = directions[:, -few:]
    variance = (best.T @ own @ best).trace()
    least = max(variance, few * own.diagonal().mean()) / 5
    signal = max(variance - few * own.diagonal().median(), least) + 1e-9
    beyond_chance = covariances[-few:].sum() + covariances[:few].sum()
    return float((beyond_chance / signal).clamp(-1, 1))


def measure(inputs: Inputs, graph: Measures, settings: SharedSettings, device: Device) -> Measures:
    """Return `graph` with the measures that only the inputs tell, and find the structure."""
    frozen = inputs.frozen
    if not graph.columns:  # the structure agrees with its own edges, so only held-out ones count
        locality = frozen["locality"].item()
        return graph._replace(agreement=locality, locality=locality)
    z = inputs.x
    if not settings.components:
        z = principal_components(z, COMPARED, Frozen(), device=device)
    measured = frozen.get("measured", torch.zeros(graph.columns, dtype=torch.bool)).numpy()
    sample = inputs.scaled[sample_indices(graph.nodes)][:, : len(measured)]  # without the curves
    variances = column_variances(sample)
    graph = graph._replace(
        columns=inputs.scaled.shape[1],
        agreement=edge_agreement(z[:, : min(COMPARED, len(z) // 2 + 1)], inputs.adjacency),
        reliability=reliability(sample),
        measured=float(variances[measured].sum() / (variances.sum() + 1e-12)),
    )
    if settings.structure_weight:
        find_structure(inputs.adjacency, graph, settings.width, frozen, device)
    return graph._replace(locality=float(frozen.get("locality", 0)))


# -------------------------------------------------------------------------------------------- auto
# The features count as far as they are reliable, the neighbours as far as they agree, and the
# structure as far as it predicts edges. Every choice is continuous, but for whole numbers.

# These move geometrically from the first value, at no trust, to the second, at full trust.
BY_TRUST = dict(
    own_weight=(1.6, 0.45), z1_weight=(1, 0.3), size_weight=(0.4, 0.03), gcn_pace=(0.4, 0.045)
)
# These blur detail as they rise, so they move by the cube of the trust.
BY_HIGH_TRUST = dict(tau=(0.3, 0.9), neighbour_weight=(0.5, 4), knn_weight=(0.3, 0.7))


class StructureShape(NamedTuple):
    rank: int  # eigenvectors
    broad: float  # their weights fall off after about this many
    smoothing: float  # propagations
    degree_weight: float  # beside a unit row of eigenvectors


def evidence_in(graph: Measures) -> float:
    """Return how much a graph of this size can prove, from 0 to 1."""
    return graph.nodes / (graph.nodes + 1000)


def trust_in(graph: Measures) -> float:
    """Return how surely neighbours are alike, from 0 to 1."""
    chance = min(0.35, (1 - evidence_in(graph)) * graph.agreement)
    return ramp(graph.agreement - chance, 0, 0.4)


def idleness_of(graph: Measures) -> float:
    """Return 1 if the features have nothing to do with the edges, and less as they have more."""
    return math.exp(-max(graph.agreement, 0) / 0.1)


def doubt_in(graph: Measures) -> float:
    """Return how far the structure must stand in for the features, from 0 to 1."""
    noisy = math.exp(-graph.reliability / 0.15) if graph.columns else 1
    return max(noisy, idleness_of(graph) * ramp(graph.locality, 0.2, 0.7))


def choose_structure(graph: Measures, width: int) -> StructureShape:
    """Return the structure's shape: wider and smoother as the features are doubted."""
    doubt = doubt_in(graph)
    full = min(FULL_RANK, width or FULL_RANK)
    most = full - min(graph.columns, full // 2)  # which leaves room for the features
    rank = min(most, max(LEAST_RANK, doubt * full), max(16, graph.nodes / 4))
    hops = np.clip(36 / max(graph.degree, 1), 1, 6)  # on a dense graph, a hop blurs far more
    if graph.columns:  # then it passes through no encoder, so it takes those hops here
        hops *= 1 + 2 * graph.locality
    smoothing = round(float(hops ** max(doubt, idleness_of(graph))), 1)
    broad = max(5, doubt * graph.degree)
    degree_weight = 0.15 * (1 + doubt * math.log10(1 + graph.degree))
    return StructureShape(int(rank), broad, smoothing, degree_weight)


def choose_settings(graph: Measures) -> dict[str, Any]:
    """Return the settings that `auto` gives a graph with these measures."""
    evidence = evidence_in(graph)
    trust = trust_in(graph)
    idleness = idleness_of(graph)
    doubt = doubt_in(graph)
    chosen = {name: low * (high / low) ** trust for name, (low, high) in BY_TRUST.items()}
    chosen |= {name: low * (high / low) ** trust**3 for name, (low, high) in BY_HIGH_TRUST.items()}
    chosen["own_weight"] /= evidence ** (1 - trust)
    chosen["size_weight"] *= evidence
    chosen["gcn_pace"] *= evidence**2
    # Measurements are noisy: neighbours that are not alike only blur them, and so does training.
    chosen["own_weight"] *= 3 ** (graph.measured * idleness)
    chosen["gcn_pace"] *= 0.15**graph.measured
    chosen["knn_weight"] *= (1 - graph.measured) * bool(graph.columns)

    real = ramp(graph.locality, 0, 0.06)  # 0 on a random graph
    proven = real * (graph.locality / 2 + 2.5 * doubt**2 * (1 + idleness))
    unproven = 0.5 * idleness * max(real, doubt)  # weak communities may beat idle features
    structure = max(proven, unproven) * bool(graph.columns)
    chosen["structure_weight"] = structure
    few = 1 - ramp(graph.columns, 0, COMPARED)  # columns that a heavy structure would hide
    chosen["plain_weight"] = few * (1 - idleness) * structure / 3

    reach = math.log(300, 2 + graph.degree)  # hops that draw on about 300 nodes
    hops = 1 + int(trust * (reach + 1.5))  # of Z4: in the GCN, and then in smoothing
    k = int(np.clip(150 * evidence / max(graph.degree, 1), 10, 30))  # more on a sparse graph
    steps = (15 + k) * evidence / 3 ** (doubt**2)  # likewise; the structure needs few
    components = int(np.clip(graph.nodes / 12, 222, 382))
    columns = min(graph.columns or 1 + FULL_RANK, components) + 2
    return {name: float(f"{value:.3g}") for name, value in chosen.items()} | dict(
        k=k,
        steps=math.ceil(steps),
        gcn_depth=min(2, hops),
        smoothing=max(0, hops - 2),
        components=components,
        dim=max(64, columns),  # room for every column
    )


# ============================================================================ Part 3: the estimator

FORMAT_VERSION = 4  # of saved models; no release wrote 2
OWN_IDS = "for your own ids, mixed columns or a NetworkX graph, use ampgcl_tools.embedder.Embedder"

# ------------------------------------------------------------------------------------ input checks


def require_among(value: object, known: Sequence[object], what: str) -> None:
    if value not in known:
        raise ValueError(f"unknown {what} {value!r}; there are {', '.join(map(str, known))}")


def _as_matrix(value: Any, name: str) -> Matrix:
    """Return the value as a two-dimensional NumPy or SciPy array of real numbers."""
    if hasattr(value, "is_multigraph"):
        raise ValueError(f"{name} must be an array, got a {type(value).__name__}; {OWN_IDS}")
    if isinstance(value, Tensor):
        value = value.detach().cpu()
        value = value.float() if value.dtype == torch.bfloat16 else value
        if value.layout != torch.strided:
            value = value.to_sparse_coo().coalesce()
            value = sp.coo_array((value.values().numpy(), value.indices().numpy()), value.shape)
    matrix = value if sp.issparse(value) else np.asarray(value)
    if matrix.dtype == object:  # as from a DataFrame of several types
        matrix = np.asarray(matrix.tolist())
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, got {matrix.dtype}; {OWN_IDS}")
    if matrix.shape == (0,):  # an empty list
        return matrix.reshape(0, 2)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, got shape {matrix.shape}")
    return matrix


def _require_float32_precision(x: np.ndarray) -> None:
    low = x.min(axis=0).astype(float)
    high = x.max(axis=0).astype(float)
    varies_too_little = (low < high) & (high - low < 1e-6 * abs(high)) & (abs(high) > 1e6)
    if varies_too_little.any():
        i = varies_too_little.argmax()
        raise ValueError(f"column {i} of x hardly varies in float32: subtract {low[i]}")


def as_features(x: Matrix) -> Matrix:
    """Return x as (n, F) float32: sparse if most of it is zero, and else dense."""
    x = _as_matrix(x, "x")
    if 0 in x.shape:
        raise ValueError(f"x needs at least one node and one column, got shape {x.shape}")
    if x.dtype.itemsize == 8 and not sp.issparse(x):
        _require_float32_precision(x)
    with np.errstate(over="ignore"):
        x = sp.csr_array(x.astype("f4")) if sp.issparse(x) else np.asarray(x, "f4", order="C")
    if sp.issparse(x):
        x.sum_duplicates()
        x.eliminate_zeros()
    values = x.data if sp.issparse(x) else x
    if not np.isfinite(values).all():
        raise ValueError(f"x must be finite in float32, got {values[~np.isfinite(values)][0]}")
    return sp.csr_array(x) if 2 * np.count_nonzero(values) < math.prod(x.shape) else densify(x)


type Edges = tuple[np.ndarray, np.ndarray, int]  # (2, E) ends, E weights, and n


def _edges_of_matrix(matrix: sp.sparray, nodes: int | None, name: str) -> Edges:
    nodes = nodes or matrix.shape[0]
    if matrix.shape != (nodes, nodes):
        raise ValueError(f"{name} as a matrix must be {nodes} x {nodes}, got {matrix.shape}")
    matrix = sp.coo_array(matrix)
    weights = matrix.data.astype(np.float32)
    bad = weights[~np.isfinite(weights) | (weights < 0)]
    if bad.size:
        raise ValueError(f"edge weights must be finite and not negative, got {bad[0]}")
    return np.stack([matrix.row, matrix.col]), weights, nodes


def _edges_of_list(pairs: np.ndarray, nodes: int | None, name: str) -> Edges:
    if 2 not in pairs.shape or pairs.dtype == bool:
        got = f"{pairs.dtype} of shape {pairs.shape}"
        raise ValueError(f"{name} must be (2, E) or (E, 2) ids, or a sparse matrix, got {got}")
    ends = pairs if len(pairs) == 2 else pairs.T
    outside = (ends < 0) | (ends >= (nodes or math.inf))
    bad = ends[outside | (ends != ends.round())]
    if bad.size:
        raise ValueError(f"node ids must be integers in [0, {nodes or 'n'}), got {bad[0]}")
    nodes = nodes or (int(ends.max()) + 1 if ends.size else 0)
    return ends, np.ones(ends.shape[1], np.float32), nodes


def as_adjacency(edges: Matrix, nodes: int | None = None, name: str = "edges") -> sp.csr_array:
    """Return A from pairs of ids or a sparse matrix. Its two directions merge by their maximum."""
    edges = _as_matrix(edges, name)
    read = _edges_of_matrix if sp.issparse(edges) else _edges_of_list
    ends, weights, nodes = read(edges, nodes, name)
    if not nodes:
        raise ValueError("the graph has no nodes")
    require_memory(2048 * nodes, f"{nodes:,} nodes")
    return adjacency_matrix(ends, weights, nodes)


def _vector_numbers(vectors: Sequence[slice], columns: int) -> np.ndarray:
    """Return, for each column, the number of its vector from 1, or 0 if it is in none."""
    numbered = np.zeros(columns, int)
    is_list = isinstance(vectors, Sequence) and all(isinstance(part, slice) for part in vectors)
    if not is_list:
        raise ValueError(f"vectors must be a list of slices, got {vectors!r:.99}")
    for number, part in enumerate(vectors, start=1):
        if (part.stop or 0) > columns or not numbered[part].size or numbered[part].any():
            raise ValueError(f"vectors must be separate parts of x's {columns} columns, got {part}")
        numbered[part] = number
    return numbered


def as_graph(x: object, edges: object, knn: object, vectors: Sequence[slice] = ()) -> CheckedGraph:
    """Return a caller's features, edges and kNN graph, checked and in one form."""
    features = None if x is None else as_features(x)
    adjacency = as_adjacency(edges, None if features is None else features.shape[0])
    if knn is not None:  # its weights could as well be distances
        knn = as_adjacency(knn, adjacency.shape[0], "knn").sign()
    columns = 0 if features is None else features.shape[1]
    return CheckedGraph(features, adjacency, knn, _vector_numbers(vectors, columns))


def as_device(name: Device | None) -> torch.device:
    """Return the named device, once it has worked. With no name: CUDA if that works, or the CPU."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        trial = SparseMatrix(sp.eye_array(2), device) @ torch.ones(2, 2, device=device)
        trial.cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        if name:
            problem = f"device {name!r} is absent or lacks sparse products"
            raise ValueError(f"{problem}: {cause}") from error
        log.warning(f"using the CPU, as this torch cannot use the GPU: {cause}")
        return torch.device("cpu")
    return trial.device  # with its index


def _column_names(x: object) -> list[str]:
    """Return a DataFrame's headings if they are all text, and else none."""
    names = list(getattr(x, "columns", []))
    return names if all(isinstance(name, str) for name in names) else []


def _in_fitted_order(x: Any, fitted: list[str]) -> Any:
    names = _column_names(x)
    if not names or not fitted or names == fitted:
        return x
    if sorted(names) != sorted(fitted) or len(set(names)) < len(names):
        raise ValueError(f"the model was fitted on the columns {fitted!r:.200}, got {names!r:.200}")
    return x[fitted]


def _require_fitted_kind(graph: CheckedGraph, frozen: Frozen) -> None:
    columns = 0 if graph.x is None else graph.x.shape[1]
    fitted = frozen.once("columns", lambda: columns).item()
    if fitted != columns:
        raise ValueError(f"the model was fitted on {fitted} feature columns, got {columns}")
    if frozen.once("knn given", lambda: graph.knn is not None) and graph.knn is None:
        raise ValueError("the model was fitted with your own knn graph, so it needs one here")


def prepare(
    x: object,
    edges: object,
    settings: SharedSettings,
    knn: object = None,
    frozen: Frozen | None = None,
) -> Inputs:
    """Return a caller's arrays as `Views` takes them, for a training loop of one's own."""
    return make_inputs(
        as_graph(x, edges, knn), settings, Frozen() if frozen is None else frozen, "cpu"
    )


# ------------------------------------------------------------------------------------------ memory


def _memory_limit(device: torch.device) -> float:
    """Return the bytes on a card, or the least of the machine's, a container's and a ulimit's."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    if sys.platform == "win32":
        return math.inf
    page = os.sysconf("SC_PAGE_SIZE")
    limits = [page * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    with contextlib.suppress(OSError):  # torch alone maps some GB, which a ulimit counts
        limits[1] -= page * int(Path("/proc/self/statm").read_bytes().split()[0])
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limit for limit in limits if limit > 0)  # no ulimit is -1


def require_memory(needed: float, what: str, device: Device = "cpu") -> None:
    present = _memory_limit(torch.device(device))
    if needed > present:
        sizes = f"{needed / 1e9:,.1f} GB of {device} memory, and there are {present / 1e9:,.1f} GB"
        raise ValueError(f"{what} would need at least {sizes}")


def _require_room(graph: CheckedGraph, s: SharedSettings, device: Device) -> None:
    """Refuse a graph whose hops, blocks and result plainly do not fit on the device."""
    nodes = graph.adjacency.shape[0]
    columns = FULL_RANK if graph.x is None else graph.x.shape[1]
    tokens = min(columns, s.components or columns)
    hops = 3 * tokens if s.precompute else 0  # five or more, in half precision
    numbers = nodes * (hops + 2 * s.dim + s.width) + 2 * s.dim * tokens
    require_memory(4 * numbers, f"{nodes:,} nodes of {tokens:,} columns at dim={s.dim}", device)


# ------------------------------------------------------------------------------------ saved models


def write_whole(path: Path, contents: bytes) -> None:
    """Write a file, replacing an earlier one only once the new one is complete."""
    unfinished = path.parent.resolve(strict=True) / f".{uuid.uuid4().hex}.tmp"
    try:
        unfinished.write_bytes(contents)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _plain(value: Any) -> Any:
    """Return the value without NumPy scalars, which would not load."""
    if isinstance(value, Mapping):
        return {name: _plain(part) for name, part in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def read_model(path: str | os.PathLike) -> dict[str, Any]:
    """Return a saved model's contents, in the present format."""
    file = io.BytesIO(Path(path).read_bytes())
    try:
        if zipfile.ZipFile(file).testzip():  # torch itself does not compare the checksums
            raise zipfile.BadZipFile
        file.seek(0)
        saved = torch.load(file, map_location="cpu", weights_only=True)
        version = saved["format"]
    except Exception as error:  # torch raises many kinds, by how a file is damaged
        raise ValueError(f"{path} is not a saved ampgcl model, or is damaged") from error
    if version not in (1, 3, FORMAT_VERSION):
        raise ValueError(f"{path} has format {version}; this version reads 1, 3 and 4")
    return migrated(saved)


# ---------------------------------------------------------------------------------------- migration
# All that only models of earlier formats need.


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """Return a saved model in the present format, with statistics that give its old results."""
    saved["frozen"] = Frozen(saved["frozen"]).sealed()
    if saved["format"] <= 1:
        _from_format_1(saved)
    if saved["format"] <= 3:
        _from_format_3(saved["frozen"])
    return saved | {"format": FORMAT_VERSION}


def _from_format_3(frozen: Frozen) -> None:
    frozen["cells joined"] = torch.tensor(6)
    frozen["roughly compared"] = torch.tensor(128)
    if "measured" in frozen:  # a measurement weighed as much as one count in a typical row
        measured = frozen["measured"]
        per_row = 1 if measured.all() else frozen["counts per row"].item()
        frozen["values weight"] = torch.full([int(measured.sum())], per_row**-0.5)
        frozen["used"] = torch.arange(len(measured))
        frozen["categories"] = torch.zeros(0)
        frozen["lone numbers"] = torch.arange(0)


def _from_format_1(saved: dict[str, Any]) -> None:
    settings = saved["settings"]
    frozen = saved["frozen"]
    saved["names"] = []
    settings |= dict(width=0, structure_weight=0.0)
    frozen.setdefault("edge weight", torch.tensor(0.0))  # 0: each graph's own median
    frozen["half hops"] = torch.tensor(False)
    frozen.pop("cell centres", None)
    if "concatenate" in settings:  # of AMPGCL
        _add_identity_layers(saved["weights"], settings)
        if not settings["concatenate"]:
            _sum_by_projection(frozen, settings)


def _add_identity_layers(weights: dict[str, Tensor], settings: dict[str, Any]) -> None:
    """Give a linear GCN of format 1, which had one weight, the later weights that it lacks."""
    if settings["precompute"] or settings["activation"] != "linear":
        return
    depths = {
        "topology": max(settings["hops"], settings["local_hops"]),
        "feature": settings["gcn_depth"],
    }
    for view, depth in depths.items():
        if settings[f"{view}_encoder"] == "gcn":
            for layer in range(depth - 1):
                weights[f"encoders.{view}.layers.{layer}.weight"] = torch.eye(settings["dim"])


def _sum_by_projection(frozen: dict[str, Tensor], settings: dict[str, Any]) -> None:
    """Write format 1's sum of Z1 and Z4 as a projection of the blocks."""
    identity = torch.eye(settings["dim"])
    views = [view for view in ("topology", "feature") if settings[f"{view}_encoder"] != "none"]
    for view in views:  # a Transformer's block was not narrowed
        frozen[f"{view} centre"] = torch.zeros(settings["dim"])
        frozen[f"{view} axes"] = identity
    axes = identity.repeat(len(views), 1)
    if settings["own_weight"]:
        axes = torch.block_diag(axes, identity)
    frozen["result axes"] = axes
    frozen["result centre"] = torch.zeros(len(axes))
    settings |= dict(concatenate=True, width=axes.shape[1])


def _format_1_features(adjacency: sp.csr_array, frozen: Frozen) -> sp.csr_array:
    """Return the rows of Â, which stood for features in format 1, if the graph is the same."""
    x = gcn_normalize(in_edge_units(adjacency, frozen)).sorted_indices()
    digest = hashlib.sha256(np.concatenate([x.indptr, x.indices]).astype("<i8").data).digest()
    if frozen["structure"].tolist() != list(digest):
        raise ValueError(
            "a model without features from version 0.1 embeds only the graph that it was fitted "
            "on, with its nodes in the same order; fit again for one that follows a growing graph"
        )
    return x


# --------------------------------------------------------------------------------------- estimator


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Step outside the caller's no_grad, autocast and default device."""
    elsewhere = torch.get_default_device().type != "cpu"
    with (
        torch.device("cpu") if elsewhere else contextlib.nullcontext(),  # it slows every operation
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


@contextlib.contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Seed the CPU's generator and the device's, and put them back afterwards."""
    cards = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(cards, device_type=device.type):
        torch.default_generator.manual_seed(int(seed))
        for card in cards:
            state = torch.Generator(card).manual_seed(int(seed)).get_state()
            torch.get_device_module(card).set_rng_state(state, card)
        yield


class Estimator:
    """Settings, fitting and saving, for any method that names its parts."""

    Settings: ClassVar[Any]
    Views: ClassVar[Any]
    Network: ClassVar[Any]
    PAPER: ClassVar[dict[str, Any]]
    ABLATIONS: ClassVar[dict[str, dict[str, Any]]]
    choose_settings: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        """List every setting in `help()`."""
        lines = [cls.__doc__ or "", "", "Settings, by keyword, with [their default]:"]
        for field in dataclasses.fields(cls.Settings):
            lines.append(f"    {field.name}: {cls.describe_setting(field)}")
        cls.__doc__ = "\n    ".join(lines)

    @classmethod
    def describe_setting(cls, field: dataclasses.Field) -> str:
        """Return the setting's help, with its default in brackets."""
        is_chosen = field.name in cls.choose_settings(Measures(1000, 100, 5))
        return f"{field.metadata['help']} [{'chosen by auto' if is_chosen else field.default}]"

    def __init__(
        self,
        *,
        preset: str | Mapping[str, Any] = "auto",
        ablation: str | None = None,
        seed: int = 0,
        device: Device | None = None,
        **settings: Any,
    ):
        """Keep the settings. `preset` is "auto", "paper", or a dict of overrides on top of "auto".

        Later ones win: defaults, preset, ablation, settings. A setting left at None is not given.
        """
        self.preset = preset
        self.ablation = ablation
        self.seed = seed
        self.device = device
        vars(self).update(dict.fromkeys(self.Settings.__dataclass_fields__))
        self.set_params(**settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        names = ["preset", "ablation", "seed", "device", *self.Settings.__dataclass_fields__]
        return {name: getattr(self, name) for name in names}

    def set_params(self, **params: Any) -> Self:
        for name in params:
            require_among(name, list(self.get_params()), "setting")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        given = (f"{name}={v!r}" for name, v in self.get_params().items() if v is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def resolve_settings(self, graph: Measures | None = None) -> Any:
        """Return the checked settings, for a graph with these measures."""
        names = list(self.Settings.__dataclass_fields__)
        require_among(self.ablation, [None, *self.ABLATIONS], "ablation")
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**63:
            raise ValueError(f"seed must be an integer from 0, got {self.seed!r}")
        values: dict[str, Any] = self.choose_settings(graph) if graph else {}
        if isinstance(self.preset, Mapping):
            values.update(self.preset)
        else:
            require_among(self.preset, ["auto", "paper"], "preset")
        if self.preset == "paper":
            values = dict(self.PAPER)
        values |= self.ABLATIONS.get(self.ablation or "", {})
        values |= {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        for name in values:
            require_among(name, names, "setting")
        return self.Settings(**values)

    @isolated()
    def fit(
        self,
        x: object,
        edges: object,
        *,
        knn: object = None,
        vectors: Sequence[slice] = (),
        group: Group = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from features `x` (or None) and `edges`. The result is kept as `embedding_`.

        `knn` is a graph to use instead of the kNN search. Each of `vectors` is a slice of x's
        columns that are one thing, such as a text's embedding. Every worker of a torch.distributed
        `group` must make the same call, on GPUs after `torch.cuda.set_device`.
        """
        device = as_device(self.device)
        self.resolve_settings()  # a wrong one is refused before any work
        stage("checking the graph")
        inputs, settings = self._measure(as_graph(x, edges, knn, vectors), device, group)
        stage("building the views")
        views = self.Views(inputs, settings, device)
        inputs = inputs.slim()  # room for training
        stage("training")
        with seeded(device, self.seed):
            network = self.Network(views.columns, settings).to(device, torch.float32)
        with seeded(device, self.seed + 1 + (group.rank() if group else 0)):  # a worker's own noise
            history = train(network, views, self.seed, group, progress)
        if not np.isfinite(list(history.values())).all():
            raise ValueError(f"the loss became non-finite; try a lower lr than {settings.lr}")
        self.embedding_ = self._embed(network, views, inputs)
        self._keep(network.cpu(), views.columns, views.frozen, _column_names(x))
        self.history_ = history
        self.metadata_: dict[str, Any] = {}
        return self

    def fit_transform(self, x: object, edges: object, **options: Any) -> np.ndarray:
        return self.fit(x, edges, **options).embedding_

    @isolated()
    def transform(self, x: object, edges: object, *, knn: object = None) -> np.ndarray:
        """Return the embeddings of the fitted graph as it changes, with new nodes after the old.

        An unrelated graph with the same feature columns is embedded from those.
        """
        return self._embed(*self._open(x, edges, knn))

    def save(self, path: str | os.PathLike, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the model, with `metadata` of primitives and tensors (`metadata_` once loaded)."""
        self._require_fitted()
        contents = self._contents()
        if metadata is not None:
            contents["metadata"] = dict(metadata)
        file = io.BytesIO()
        try:  # a file that would not load must not replace one that does
            torch.save(contents, file)
            torch.load(io.BytesIO(file.getvalue()), weights_only=True)
        except (pickle.PickleError, TypeError, AttributeError) as error:
            raise ValueError(f"metadata takes primitives and tensors: {metadata!r:.99}") from error
        write_whole(Path(path), file.getvalue())

    @classmethod
    @isolated()
    def load(cls, path: str | os.PathLike, device: Device | None = None) -> Self:
        """Open a saved model. Nothing but primitives and tensors is unpickled."""
        saved = read_model(path)
        if saved["method"] not in (base.__name__ for base in cls.__mro__):
            raise ValueError(f"{path} holds a model of {saved['method']}, not of {cls.__name__}")
        model = cls(**saved["params"] | {"device": device})
        model._restore(saved)
        return model

    @isolated()
    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle. One from an earlier version takes the same migration as a saved model."""
        vars(self).update(dict.fromkeys(self.Settings.__dataclass_fields__) | state)
        if "network_" in state and "_format" not in state:
            version = 3 if "_names" in state else 1
            self._names = state.get("_names", [])
            self._restore(migrated(self._contents() | {"format": version}))

    def _contents(self) -> dict[str, Any]:
        """Return what a model file holds."""
        return {
            "format": FORMAT_VERSION,
            "method": type(self).__name__,
            "params": _plain(self.get_params() | {"device": None}),
            "settings": dict(vars(self.settings_)),
            "columns": self._columns,
            "names": self._names,
            "frozen": dict(self.frozen_),
            "weights": dict(self.network_.state_dict()),
            "history": self.history_,
            "metadata": dict(self.metadata_),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        with torch.random.fork_rng([]):
            network = self.Network(saved["columns"], self.Settings(**saved["settings"])).float()
        network.load_state_dict(saved["weights"])
        self._keep(network, saved["columns"], saved["frozen"], saved["names"])
        self.history_ = saved["history"]
        self.metadata_ = saved["metadata"]

    def _measure(self, checked: CheckedGraph, device: Device, group: Group) -> tuple[Inputs, Any]:
        """Return a fit's inputs and settings. Those that shape the inputs follow from its size."""
        nodes = checked.adjacency.shape[0]
        columns = 0 if checked.x is None else checked.x.shape[1]
        graph = Measures(nodes, columns, checked.adjacency.nnz / nodes)
        settings = self.resolve_settings(graph)
        frozen = Frozen()
        _require_fitted_kind(checked, frozen)
        _require_room(checked, settings, device)
        if not columns:
            log.warning("no features given: they are derived from the graph's structure")
        inputs = make_inputs(checked, settings, frozen, device, group)
        if self.preset != "paper" or settings.structure_weight:
            graph = measure(inputs, graph, settings, device)
            settings = self.resolve_settings(graph)
            found = (
                f"neighbours agree {graph.agreement:.2f}, reliability is {graph.reliability:.2f}"
            )
            found += f", locality is {graph.locality:.2f}"
            chosen = (f"{name}={getattr(settings, name)}" for name in self.choose_settings(graph))
            log.info(f"{found}, so {', '.join(chosen)}")
        if self.Views is Views:  # these read only the components, and need the room
            inputs = inputs._replace(scaled=None)
        return inputs, settings

    def _keep(
        self, network: Any, columns: int, frozen: Mapping[str, Tensor], names: list[str]
    ) -> None:
        self.network_ = network.eval()
        self.settings_ = network.settings
        self.frozen_ = Frozen(frozen).sealed()
        self.n_features_in_ = int(self.frozen_["columns"])
        self._columns = columns
        self._names = names
        self._format = FORMAT_VERSION

    def _open(self, x: object, edges: object, knn: object) -> tuple[Any, Any, Inputs]:
        """Return the network, and a graph's views and inputs under the frozen statistics."""
        self._require_fitted()
        device = as_device(self.device)
        graph = as_graph(_in_fitted_order(x, self._names), edges, knn)
        _require_fitted_kind(graph, self.frozen_)
        _require_room(graph, self.settings_, device)
        if "structure" in self.frozen_:  # only format 1 has this digest
            graph = graph._replace(x=_format_1_features(graph.adjacency, self.frozen_))
        inputs = make_inputs(graph, self.settings_, self.frozen_, device)
        network = self.network_  # which stays on the CPU, so that a pickle opens anywhere
        if device.type != "cpu":
            network = copy.deepcopy(network).to(device)
        return network.eval(), self.Views(inputs, self.settings_, device), inputs.slim()

    @torch.no_grad()
    def _embed(self, network: Any, views: Any, inputs: Inputs) -> np.ndarray:
        stage("encoding")
        blocks = network.eval().embed(views)
        views.stored = views.x = views.a_f = None  # room for the result
        if not all(block.sum().isfinite() for block in blocks):
            raise ValueError(f"the result is non-finite; try a lower lr than {network.settings.lr}")
        beside = blocks_beside(inputs, views.a, network.settings)
        return compose(blocks, beside, network.settings, views.frozen).numpy(force=True)

    def _require_fitted(self) -> None:
        if not hasattr(self, "network_"):
            raise ValueError(f"this {type(self).__name__} is not fitted: call fit first")


class AMPGCL(Estimator):
    """Adaptive multi-view parallel graph contrastive learning."""

    Settings = Settings
    Views = Views
    Network = Network
    PAPER = PAPER
    ABLATIONS = ABLATIONS
    choose_settings = staticmethod(choose_settings)

    @isolated()
    def attention(self, x: object, edges: object, *, knn: object = None) -> np.ndarray:
        """Return each node's attention over its hops, (n, hops + 1). A row sums to 1."""
        network, views, _ = self._open(x, edges, knn)
        transformer = dict(network.encoders).get("topology")
        if not isinstance(transformer, HTransformer):
            raise ValueError("this model has no H-Transformer over its hops")
        with torch.no_grad():
            shares = network.every_node(functools.partial(hop_attention, transformer), views)
        return shares.cpu().numpy()
