"""AMPGCL: node embeddings without labels, from a feature view and a topology view.

    z = AMPGCL(seed=0).fit_transform(x, edges)  # float32, one row a node

ampgcl 0.1.0, MIT licence. This file stands alone: it needs torch, NumPy and SciPy. Equation
numbers are those of Song et al., "Learning from Feature and Global Topologies: Adaptive
Multi-View Parallel Graph Contrastive Learning", Mathematics 12(14), 2024.

The first half is the method: settings, views, encoders, losses and training. The second half makes
it a tool, and can wait: it checks and scales what a user brings, and fits, saves and loads.

Shapes: n nodes, F feature columns, B nodes in a batch, T tokens, d* token width, d encoder width.
"""

import contextlib
import dataclasses
import functools
import hashlib
import io
import logging
import math
import numbers
import os
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

if TYPE_CHECKING:
    from typing_extensions import Self

__version__ = "0.1.0"
FORMAT_VERSION = 1  # of saved models
CHUNK = 1024  # nodes encoded at once
KNN = -1  # among hop numbers, stands for one step over the kNN graph

Matrix = Any  # a NumPy array or a SciPy CSR array
Device = torch.device | str
Encode = Callable[[Tensor], Tensor]  # node numbers -> a row for each
Progress = Callable[[int, int, Tensor], None]  # step, steps, loss
log = logging.getLogger("ampgcl")

# ---------------------------------------------------------------------------------------- settings


def setting(default: Any, help: str, low: float = 0, high: float = np.inf, among: Any = ()) -> Any:
    """A field that carries what its check and its flag need: a range, or a string's choices."""
    rules = dict(help=help, low=low, high=high, among=among)
    return dataclasses.field(default=default, metadata=rules)


@dataclasses.dataclass
class SharedSettings:
    """What the inputs, the graph operations and the training loop need, for any method."""

    rescale: bool = setting(True, "weigh counts by rarity, and standardise measurements")
    components: int = setting(382, "principal components kept; 0 keeps the columns as they are")
    k: int = setting(10, "neighbours in the kNN graph (Eq. 4)", low=1)
    exact_knn: int = setting(8192, "most nodes for which the kNN search is exact", low=1)
    precompute: bool = setting(True, "store the hops, so that a step costs only its batch")
    dim: int = setting(384, "width of an encoder's output, d", low=1)
    gcn_depth: int = setting(2, "GCN layers on the original graph, L")
    gcn_pace: float = setting(0.05, "the GCN's learning rate, relative to lr")
    steps: int = setting(60, "training steps; 0 gives the untrained model")
    batch_size: int = setting(256, "nodes in a step", low=2)
    lr: float = setting(3e-3, "Adam's learning rate")
    tau: float = setting(0.4, "InfoNCE temperature", low=1e-4)
    noise: float = setting(1.0, "Gaussian noise on a token in training, relative to its length")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            setattr(self, field.name, as_setting(getattr(self, field.name), field))


ENCODERS = ("transformer", "gcn", "none")


@dataclasses.dataclass
class Settings(SharedSettings):
    size_weight: float = setting(0.1, "weight of two added columns: row total and degree")
    hops: int = setting(3, "hops in the topology view, h (Eq. 5)")
    local_hops: int = setting(1, "hops in the original graph's short sequence (Eq. 9)")
    unit_tokens: bool = setting(True, "centre each stored hop and even out its row lengths")
    topology_encoder: str = setting("transformer", "encoder of Z1 and Z2", among=ENCODERS)
    token_dim: int = setting(128, "width of a hop token, d* (Eq. 6)", low=2)
    heads: int = setting(2, "attention heads", low=1)
    layers: int = setting(1, "Transformer layers (Eq. 7)", low=1)
    feature_encoder: str = setting("gcn", "encoder of Z3 and Z4", among=ENCODERS)
    activation: str = setting("linear", "the GCN's activation", among=("linear", "relu"))
    orthogonal: bool = setting(True, "start the GCN's weight as a rotation of the leading columns")
    dropout: float = setting(0.0, "share of the feature columns masked in a step", high=1)
    centre: bool = setting(True, "centre each embedding over the batch before the losses")
    view_weight: float = setting(1.0, "weight of the topology and feature losses (Eq. 14, 16)")
    ft_weight: float = setting(1.0, "weight of the feature-topology loss, lambda (Eq. 23)")
    neighbour_weight: float = setting(0.5, "weight of a neighbour as a further positive")
    concatenate: bool = setting(True, "put Z1 beside Z4 in the result, instead of adding them")
    smoothing: int = setting(2, "propagations of Z4 in the result; Z1 gets half as many")
    z1_weight: float = setting(1.0, "weight of Z1 in the result, relative to Z4")
    own_weight: float = setting(0.4, "weight of the node's own encoded features in the result")
    knn_weight: float = setting(0.4, "weight of its kNN neighbours among those")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.token_dim % math.lcm(2, self.heads):
            raise ValueError(f"token_dim must be even and divide by heads, got {self.token_dim}")
        if not self.precompute and (self.unit_tokens or self.noise):
            raise ValueError("precompute=False needs unit_tokens=False and noise=0")
        if self.feature_encoder == "none" and (self.own_weight or self.topology_encoder == "none"):
            raise ValueError("feature_encoder='none' needs a topology encoder and own_weight=0")


PAPER = dict(
    k=10, hops=6, local_hops=2, layers=2, dim=256, batch_size=512, tau=1.1,  # Section 5.1.3
    steps=100, lr=1e-3, token_dim=64, gcn_depth=2, dropout=0.5,  # where the paper is silent
    rescale=False, components=0, size_weight=0.0, exact_knn=2**31, noise=0.0, unit_tokens=False,
    orthogonal=False, gcn_pace=1.0, centre=False, neighbour_weight=0.0, concatenate=False,
    smoothing=0, z1_weight=1.0, own_weight=0.0,  # our departures, turned off
)  # fmt: skip

ABLATIONS: dict[str, dict[str, Any]] = {  # Section 5.3
    "v1": dict(feature_encoder="none", own_weight=0.0),
    "v2": dict(topology_encoder="none", neighbour_weight=0.0),
    "v3": dict(view_weight=0.0, ft_weight=0.0, neighbour_weight=0.0),
    "v4": dict(topology_encoder="gcn"),
    "v5": dict(feature_encoder="transformer"),
    "v6": dict(ft_weight=0.0),
}


class Measures(NamedTuple):
    """All that `auto` knows of a graph."""

    nodes: int
    columns: int  # F
    degree: float  # on average
    agreement: float  # of neighbours' features; see `edge_agreement`
    counts: bool = True  # whether most columns are counts, not measurements; see `rescale`

    @property
    def narrow(self) -> bool:
        """Whether storing dense hops is cheaper than propagating in each step."""
        return self.columns <= 1024


def choose_settings(graph: Measures) -> dict[str, Any]:
    """`auto`: the more surely that neighbours are alike, the more the result rests on them."""
    evidence = graph.nodes / (graph.nodes + 1000)  # a small graph proves little
    trust = float(np.clip(evidence * graph.agreement / 0.4, 0, 1))
    reach = min(4.0, math.log(300) / math.log(2 + graph.degree))  # hops to some 300 nodes
    components = min(382, max(96, graph.nodes // 3))
    own_weight, knn_weight = 1.6 * 0.2**trust / evidence**0.5, 0.25 + 0.75 * trust
    gcn_pace = 0.3 * 0.2**trust * evidence
    if not graph.counts:  # measurements are noisy: neighbours that are not alike only blur them
        own_weight, knn_weight, gcn_pace = own_weight * max(1, 3 - 10 * trust), 0.0, 0.02
    # However small the graph, neighbours that clearly agree are heard: Z4 gains on the rest.
    damping = min(1, 0.7 / max(graph.agreement, 0.01) ** 0.5 / own_weight)
    return dict(
        smoothing=max(1, round(reach * trust)),
        own_weight=round(own_weight * damping, 2),
        z1_weight=round(damping, 2),
        knn_weight=round(knn_weight, 2),
        gcn_pace=round(gcn_pace, 3),
        size_weight=round(0.3 * 0.1**trust * evidence, 2),
        components=components,
        dim=max(128, 64 * round(min(graph.columns, components) / 64)),
        steps=int(np.clip(graph.nodes / 30, 10, 60)),
    )


# ------------------------------------------------------------------------------------------- views


class Frozen(dict[str, Tensor]):
    """Statistics that `fit` measures and `transform` reuses, so that both run the same code."""

    def once(self, name: str, measure: Callable[[], Any]) -> Tensor:
        if name not in self:
            self[name] = torch.as_tensor(measure()).detach().cpu().clone()
        return self[name]

    def normalise_(self, name: str, z: Tensor) -> Tensor:
        """Centre z in place, and bring its rows near unit length; a short row stays shorter."""
        z -= self.once(f"{name} mean", lambda: z.mean(dim=0)).to(z.device)
        squares = torch.linalg.vector_norm(z, dim=1, keepdim=True).square()
        typical = self.once(f"{name} square", squares.mean).item()
        return z.div_((0.8 * squares + 0.2 * typical + 1e-10).sqrt())


class Inputs(NamedTuple):
    """A graph, checked and scaled by `prepare`."""

    scaled: Matrix  # (n, F)
    x: Matrix  # its principal components, or itself
    totals: np.ndarray  # (n,) each row's sum before scaling
    adjacency: sp.csr_array
    knn: sp.csr_array  # directed
    frozen: Frozen


def gcn_normalize(adjacency: sp.csr_array) -> sp.csr_array:
    """D^-1/2 (A + I) D^-1/2, Eq. 10-11."""
    looped = adjacency + sp.eye_array(adjacency.shape[0], format="csr", dtype=np.float32)
    scale = looped.sum(axis=1) ** -0.5
    looped.data *= np.repeat(scale, np.diff(looped.indptr)) * scale[looped.indices]
    return looped


def jaccard(adjacency: sp.csr_array, knn: sp.csr_array) -> np.ndarray:
    """Each node's shared neighbours over all its neighbours, in the two graphs, Eq. 20."""
    shared = (adjacency != 0).multiply(knn != 0).sum(axis=1)
    union = np.diff(adjacency.indptr) + np.diff(knn.indptr) - shared
    return (shared / union.clip(1)).astype(np.float32)


def most_similar(rows: Matrix, pool: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit row's highest cosines with the pool's rows, and their places in it, Eq. 3."""
    shape, others = (rows.shape[0], min(count, pool.shape[0])), to_tensor(pool)
    highest, places = np.empty(shape, "f4"), np.empty(shape, "i4")  # lists would fragment memory
    for start in range(0, rows.shape[0], 512):
        part = slice(start, start + 512)
        block = to_tensor(densify(rows[part]))
        cosines = (others @ block.T).T if sp.issparse(pool) else block @ others.T
        highest[part], places[part] = (top.numpy() for top in cosines.topk(shape[1]))
    return highest, places


def knn_graph(x: Matrix, k: int, exact: int = 2**31, frozen: Frozen | None = None) -> sp.csr_array:
    """Each row's k most similar other rows, if the cosine is positive, Eq. 4.

    Above `exact` rows, each looks only among those near its k-means cell.
    """
    x, nodes, edges = unit_rows(x), np.arange(x.shape[0]), []
    cells = [(nodes, nodes)] if len(nodes) <= exact else search_cells(x, frozen or Frozen())
    for queries, candidates in cells:
        cosines, places = most_similar(x[queries], x[candidates], k + 1)  # one may be itself
        keep = (candidates[places] != queries[:, None]) & (cosines > 0)
        keep &= keep.cumsum(axis=1) <= k
        edges.append(np.array([queries[keep.nonzero()[0]], candidates[places[keep]]], np.int32))
    sources, targets = np.hstack(edges)
    return sp.csr_array((np.ones(len(sources), "f4"), (sources, targets)), (len(nodes),) * 2)


class SparseMatrix:
    """A constant torch.sparse matrix that keeps its transpose for the backward pass."""

    def __init__(self, matrix: sp.csr_array, device: Device = "cpu"):
        self.matrix, self.tensor = matrix, to_tensor(matrix).to(device)

    @functools.cached_property
    def transposed(self) -> "SparseMatrix":
        return SparseMatrix(self.matrix.T, self.tensor.device)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return SparseProduct.apply(self, dense)


class SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sparse: SparseMatrix, dense: Tensor) -> Tensor:
        ctx.sparse, dense = sparse, dense.float().contiguous()  # sparse kernels need float32
        product = dense.new_zeros(sparse.tensor.shape[0], dense.shape[1])
        return product.addmm_(sparse.tensor, dense)  # in place: no copy, and no autocast

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.sparse.transposed @ gradient


class Hops:
    """Rows of Â^j X W (Eq. 5) and of Â_f X W (Eq. 10). Â^j itself is never formed.

    As (Â^j X) W = Â^j (X W), the hops are either stored, and a step costs only its batch, or
    made from X W in each step, which suits wide sparse X.
    """

    def __init__(self, x: Matrix, inputs: Inputs, stored: Sequence[int], device: Device):
        self.columns, self.frozen = x.shape[1], inputs.frozen
        self.all_nodes = torch.arange(x.shape[0], device=device)
        self.adjacency = SparseMatrix(gcn_normalize(inputs.adjacency), device)
        self.knn = SparseMatrix(gcn_normalize(inputs.knn.maximum(inputs.knn.T)), device)
        require_memory(4 * len(stored) * math.prod(x.shape), f"storing hops of shape {x.shape}")
        x = densify(x) if stored else x
        self.x = SparseMatrix(x, device) if sp.issparse(x) else to_tensor(x).to(device)
        self.stored = self.propagate(self.x, stored) if stored else {}
        self.chunk = CHUNK if stored else len(self.all_nodes)  # else a chunk costs the whole graph

    def propagate(self, z: Any, hops: Sequence[int]) -> dict[int, Tensor]:
        reached = {0: z, KNN: self.knn @ z} if KNN in hops else {0: z}
        for hop in range(max(hops)):
            reached[hop + 1] = self.adjacency @ reached[hop]
        return reached

    def project(
        self, nodes: Tensor, hops: Sequence[int], weight: Tensor, noise: float = 0
    ) -> Tensor:
        """(B, len(hops), W's width). `noise` is added to stored rows before W."""
        reached = self.stored or self.propagate(self.x @ weight, hops)
        rows = torch.stack([reached[hop].index_select(0, nodes) for hop in hops], dim=1)
        if noise:
            rows.add_(torch.randn_like(rows), alpha=noise / self.columns**0.5)
        return rows @ weight if self.stored else rows

    def in_chunks(self, encode: Encode) -> Tensor:
        """Encode every node, a chunk at a time."""
        for start in range(0, len(self.all_nodes), self.chunk):
            rows = encode(self.all_nodes[start : start + self.chunk])
            if start == 0:
                z = rows.new_empty(len(self.all_nodes), *rows.shape[1:])
            z[start : start + self.chunk] = rows
        return z

    def smooth(self, name: str, z: Tensor, times: int) -> Tensor:
        """Propagate z, normalising it at each step so that hubs do not drown the rest."""
        z = self.frozen.normalise_(name, z)
        for step in range(times):
            z = self.frozen.normalise_(f"{name} {step}", self.adjacency @ z)
        return z


class Views(Hops):
    """The topology view, the feature view, and their overlap (Section 4.2)."""

    def __init__(self, inputs: Inputs, settings: Settings, device: Device = "cpu"):
        s = self.settings = settings
        hops = [*range(max(s.hops, s.local_hops, s.gcn_depth) + 1), KNN]
        super().__init__(first_tokens(inputs, s), inputs, hops if s.precompute else [], device)
        self.jaccard = to_tensor(jaccard(inputs.adjacency, inputs.knn)).to(device)  # (n,)
        if s.unit_tokens:
            for hop, tokens in self.stored.items():
                self.frozen.normalise_(f"hop {hop}", tokens)
        if s.activation != "linear":  # such a GCN works on the whole graph
            self.chunk = len(self.all_nodes)

    def tokens(self, nodes: Tensor, hops: Sequence[int], weight: Tensor, training: bool) -> Tensor:
        """`project`, with dropout and noise in training."""
        if training and self.settings.dropout:  # masking W's rows masks X's columns
            weight = weight * F.dropout(weight.new_ones(len(weight), 1), self.settings.dropout)
        return self.project(nodes, hops, weight, self.settings.noise if training else 0)

    def random_neighbours(self, nodes: Tensor) -> Tensor:
        """One step of a random walk on A + I."""
        starts, columns = self.adjacency.tensor.crow_indices(), self.adjacency.tensor.col_indices()
        step = torch.randint_like(nodes, 2**31) % (starts[nodes + 1] - starts[nodes])
        return columns[starts[nodes] + step].long()


# ---------------------------------------------------------------------------------------- encoders
# An encoder gives one (B, d) embedding for each depth that it is asked for, with shared weights.


class HTransformer(nn.Module):
    """Attention over a node's sequence of hops, Eq. 6-8."""

    def __init__(self, columns: int, settings: Settings):
        super().__init__()
        size = settings.token_dim
        self.weight = nn.Parameter(0.02 * torch.randn(columns, size))
        self.frequencies = nn.Parameter(0.01 ** torch.linspace(0, 1, size // 2))
        layer = nn.TransformerEncoderLayer(size, settings.heads, size, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, settings.layers, enable_nested_tensor=False)
        self.projection = nn.Linear(size, settings.dim)

    def hop_encodings(self, length: int) -> Tensor:
        """(T, d*), Eq. 6, scaled to the size of the tokens that they are added to."""
        angles = torch.arange(length, device=self.weight.device)[:, None] * self.frequencies
        return 0.02 * torch.stack([angles.cos(), angles.sin()], dim=2).flatten(1)

    def fuse(self, tokens: Tensor) -> Tensor:
        return tokens.mean(dim=1)  # Eq. 8

    def encode(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.hop_encodings(tokens.shape[1])  # (B, T, d*)  Eq. 6
        chunks = tokens.split(CHUNK)  # CUDA's attention refuses 65,536 sequences at once
        fused = torch.cat([self.fuse(self.encoder(chunk)) for chunk in chunks])  # (B, d*)  Eq. 7
        return self.projection(fused)  # (B, d)  Eq. 8

    def forward(self, views: Views, nodes: Tensor, *depths: int) -> list[Tensor]:
        hops = [*range(max(0, *depths) + 1)] + ([KNN] if KNN in depths else [])
        tokens = views.tokens(nodes, hops, self.weight, self.training)  # (B, T, d*)  Eq. 5-6
        # The kNN sequence is the first token and the last: the node, and its kNN neighbours.
        sequences = [tokens[:, [0, -1]] if h == KNN else tokens[:, : h + 1] for h in depths]
        return [self.encode(sequence) for sequence in sequences]


def rotation(columns: int, width: int) -> Tensor:
    """A (columns, width) weight that keeps all of the leading columns' information."""
    weight = torch.zeros(columns, width)
    nn.init.orthogonal_(weight[:width], gain=0.3)
    return weight


class GCN(nn.Module):
    """σ(Â Z W), once on the kNN graph (Eq. 10) and repeatedly on the original one (Eq. 12).

    Without an activation the layers' weights multiply into one, and Z = Â^L X W.
    """

    def __init__(self, columns: int, settings: Settings, deepest: int):
        super().__init__()
        d, self.linear = settings.dim, settings.activation == "linear"
        first = rotation(columns, d) if settings.orthogonal else 0.002 * torch.randn(columns, d)
        self.weight = nn.Parameter(first)
        further = 0 if self.linear else deepest - 1
        self.layers = nn.ModuleList(nn.Linear(d, d, bias=False) for _ in range(further))

    def convolve(self, views: Views, nodes: Tensor, depth: int) -> Tensor:
        if depth <= 1:
            return views.tokens(nodes, [depth], self.weight, self.training)[:, 0].relu()  # Eq. 10
        z = self.convolve(views, views.all_nodes, 1)  # (n, d)
        for layer in list(self.layers)[: depth - 1]:
            z = (views.adjacency @ layer(z)).relu()  # (n, d)  Eq. 12
        return z[nodes]

    def forward(self, views: Views, nodes: Tensor, *depths: int) -> Sequence[Tensor]:
        if self.linear:
            return views.tokens(nodes, depths, self.weight, self.training).unbind(1)
        return [self.convolve(views, nodes, depth) for depth in depths]


@functools.cache
def cuda_streams(device: torch.device) -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream(device), torch.cuda.Stream(device)]


def side_by_side(nodes: Tensor, branches: Sequence[Encode]) -> list[Tensor]:
    """Run the branches at once, each on its own CUDA stream (Section 4.4).

    Autograd replays each operation on the stream that ran it, and joins the streams itself.
    """
    main, streams, results = torch.cuda.current_stream(nodes.device), cuda_streams(nodes.device), []
    for stream, branch in zip(streams, branches, strict=False):
        stream.wait_stream(main)  # for the batch, and the optimiser's last update
        nodes.record_stream(stream)  # so that its memory is not reused while it is being read
        with torch.cuda.stream(stream):
            results.append(branch(nodes))
    for stream, result in zip(streams, results, strict=False):
        main.wait_stream(stream)
        result.record_stream(main)
    return results


# ------------------------------------------------------------------------------------------ losses


def cosine_logits(a: Tensor, b: Tensor, tau: float) -> Tensor:
    """(B, B): sim(a_i, b_j) / τ."""
    inverse_a, inverse_b = ((z.square().sum(dim=1) + 1e-12).rsqrt() for z in (a, b))
    return (a @ b.T) * torch.outer(inverse_a / tau, inverse_b)


def info_nce(a: Tensor, b: Tensor, tau: float) -> Tensor:
    """Each row of a against every row of b, and the reverse, Eq. 14-19."""
    logits = cosine_logits(a, b, tau)
    return -(logits.log_softmax(0) + logits.log_softmax(1)).diagonal().mean() / 2


def feature_topology_loss(predictor: nn.Module, z1: Tensor, z4: Tensor, target: Tensor) -> Tensor:
    """How badly the two views' embeddings predict their Jaccard overlap, Eq. 21-22."""
    return F.mse_loss(predictor(torch.cat([z1, z4], dim=1)).squeeze(1), target)


class Network(nn.Module):
    """The paper's Figure 3: two encoders, four embeddings, four losses.

    Z2 and Z3 come from the original graph. Z1 adds the topology view to Z2, and Z4 the feature
    view to Z3.
    """

    use_streams = True  # on CUDA

    def __init__(self, columns: int, settings: Settings):
        super().__init__()
        s = self.settings = settings
        self.encoders = nn.ModuleDict()
        self.depths = {"topology": (s.local_hops, s.hops), "feature": (s.gcn_depth, KNN)}
        for view, kind in (("topology", s.topology_encoder), ("feature", s.feature_encoder)):
            if kind == "transformer":
                self.encoders[view] = HTransformer(columns, s)
            elif kind == "gcn":
                self.encoders[view] = GCN(columns, s, max(self.depths[view]))
        self.predictor = nn.Sequential(nn.Linear(2 * s.dim, 16), nn.ReLU(), nn.Linear(16, 1))

    def gcn_parameters(self) -> list[nn.Parameter]:
        return [p for gcn in self.modules() if isinstance(gcn, GCN) for p in gcn.parameters()]

    def encode(self, view: str, views: Views, nodes: Tensor) -> Tensor:
        """(B, 2, d): Z1 and Z2, or Z4 and Z3. In training, a neighbour's Z3 may follow."""
        encoder, depths = self.encoders[view], self.depths[view]
        z_original, z_view = encoder(views, nodes, *depths)
        z = [z_view + z_original, z_original]  # Eq. 9, 13
        if view == "feature" and self.training and self.settings.neighbour_weight:
            z += encoder(views, views.random_neighbours(nodes), depths[0])
        return torch.stack(z, dim=1)

    def forward(self, views: Views, nodes: Tensor) -> Tensor:
        """(B, 4 or 5, d): both encoders' embeddings, less any view that is ablated."""
        branches = [functools.partial(self.encode, view, views) for view in self.encoders]
        if nodes.is_cuda and self.use_streams:
            return torch.cat(side_by_side(nodes, branches), dim=1)
        return torch.cat([branch(nodes) for branch in branches], dim=1)

    def losses(self, views: Views, nodes: Tensor, group: Any = None) -> dict[str, Tensor]:
        """The terms of Eq. 23, weighted."""
        s, stacked = self.settings, across_workers(functools.partial(self, views), nodes, group)
        z, losses = list((stacked - stacked.mean(dim=0) if s.centre else stacked).unbind(1)), {}
        if "topology" in self.encoders:
            z1, z2, *z = z
            losses["topology"] = s.view_weight * info_nce(z1, z2, s.tau)  # Eq. 14
        if "feature" in self.encoders:
            z4, z3, *neighbour = z
            losses["feature"] = s.view_weight * info_nce(z4, z3, s.tau)  # Eq. 16
        if len(self.encoders) == 2:
            losses["node"] = info_nce(z2, z3, s.tau)  # Eq. 18
            overlap = feature_topology_loss(self.predictor, z1, z4, views.jaccard[nodes])
            losses["feature-topology"] = s.ft_weight * overlap
            if neighbour:
                losses["neighbour"] = s.neighbour_weight * info_nce(z1, neighbour[0], s.tau)
        return losses

    def embed_view(self, view: str, views: Views) -> Tensor:
        """Z1 or Z4 of every node, smoothed over the graph."""
        s = self.settings
        z = views.in_chunks(lambda nodes: self.encode(view, views, nodes)[:, 0])  # (n, d)
        z = views.smooth(view, z, s.smoothing // 2 if view == "topology" else s.smoothing)
        if s.concatenate and isinstance(self.encoders[view], HTransformer) and s.token_dim < s.dim:
            # Its d columns span only d* dimensions.
            z = principal_components(z.cpu().numpy(), s.token_dim, views.frozen, view).to(z.device)
        return z.div_(len(self.encoders) ** 0.5).mul_(s.z1_weight if view == "topology" else 1)

    def embed(self, views: Views) -> list[Tensor]:
        """The result's blocks: Z1, Z4, and the node's own features."""
        s, blocks = self.settings, [self.embed_view(view, views) for view in self.encoders]

        def own(nodes: Tensor) -> Tensor:
            z_own, z_knn = self.encoders["feature"](views, nodes, 0, KNN)
            return z_own + s.knn_weight * z_knn

        if not s.concatenate:
            blocks = [functools.reduce(torch.add, blocks)]
        if s.own_weight:
            blocks.append(views.frozen.normalise_("own", views.in_chunks(own)).mul_(s.own_weight))
        return blocks


# ---------------------------------------------------------------------------------------- training


def across_workers(encode: Encode, nodes: Tensor, group: Any) -> Tensor:
    """encode(nodes), with each worker of a process group doing its share (Section 4.4)."""
    if group is None or len(nodes) < group.size():
        return encode(nodes)
    mine = slice(group.rank(), None, group.size())
    share = encode(nodes[mine])
    z = share.new_zeros(len(nodes), *share.shape[1:])
    z[mine] = share
    gathered = z.detach().clone()
    dist.all_reduce(gathered, group=group)
    # Gradient flows through this worker's rows alone, and `train` averages it over the workers.
    return gathered + group.size() * (z - z.detach())


def train(
    network: Any, views: Hops, seed: int = 0, group: Any = None, progress: Progress | None = None
) -> dict[str, list[float]]:
    """Minimise the sum of `network.losses` over random batches. Returns each term's history."""
    s, rng, nodes = network.settings, np.random.default_rng(seed), len(views.all_nodes)
    batches = np.array([rng.choice(nodes, min(s.batch_size, nodes), False) for _ in range(s.steps)])
    slow = network.gcn_parameters()
    rest = [p for p in network.parameters() if not any(p is other for other in slow)]
    groups = [{"params": rest}, {"params": slow, "lr": s.gcn_pace * s.lr}]
    optimiser = torch.optim.Adam(groups, s.lr, fused=True)
    history: dict[str, list[Tensor]] = {}
    network.train()
    for step, batch in enumerate(torch.from_numpy(batches).to(views.all_nodes.device), start=1):
        optimiser.zero_grad()
        losses = network.losses(views, batch, group)
        loss = torch.stack(list(losses.values())).sum()  # Eq. 23
        loss.backward()
        if group:
            for gradient in (p.grad for p in network.parameters() if p.grad is not None):
                dist.all_reduce(gradient.div_(group.size()), group=group)
        optimiser.step()
        for name, term in losses.items():
            history.setdefault(name, []).append(term.detach())  # no wait for the GPU here
        if progress:
            progress(step, s.steps, loss.detach())
    curves = {name: torch.stack(terms).tolist() for name, terms in history.items()}
    if not np.isfinite(list(curves.values())).all():
        raise ValueError(f"the loss became non-finite; try a lower lr than {s.lr}")
    return curves


# ------------------------------------------------------------------------------------------ inputs


def as_setting(value: Any, field: dataclasses.Field) -> Any:
    """The value as its default's type, if `setting` allows it."""
    kind: Any = type(field.default)
    low, high, choices = (field.metadata[name] for name in ("low", "high", "among"))
    if kind in (bool, str):
        allowed = choices or (False, True)
        valid, expected = value in allowed, f"one of {allowed}"
    else:
        number = isinstance(value, numbers.Integral if kind is int else numbers.Real)
        valid, expected = number and low <= value < high, f"{kind.__name__} in [{low}, {high})"
    if not valid:
        raise ValueError(f"{field.name} must be {expected}, got {value!r}")
    return kind(value)  # a NumPy scalar would not load from a file


def as_matrix(value: Any, name: str) -> Any:
    """A two-dimensional NumPy array or SciPy sparse matrix of real numbers."""
    if isinstance(value, Tensor):
        value = value.detach().cpu()
        value = value.float() if value.dtype == torch.bfloat16 else value
        if value.layout != torch.strided:
            value = value.to_sparse_coo()  # not coalesced, which would add up repeated edges
            value = sp.coo_array((value._values().numpy(), value._indices().numpy()), value.shape)
    matrix = value if sp.issparse(value) else np.asarray(value)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, got {matrix.dtype}")
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, got shape {matrix.shape}")
    return matrix


def as_features(x: Any) -> Matrix:
    """(n, F) float32: sparse if most of it is zero and else dense, whatever it came as."""
    x = as_matrix(x, "x")
    if 0 in x.shape:
        raise ValueError(f"x needs at least one node and one column, got shape {x.shape}")
    if x.dtype.itemsize == 8 and not sp.issparse(x):
        low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
        varies_too_little = (low < high) & (high - low < 1e-6 * abs(high)) & (abs(high) > 1e6)
        if varies_too_little.any():
            i = varies_too_little.argmax()
            raise ValueError(f"column {i} of x hardly varies in float32: subtract {low[i]}")
    with np.errstate(over="ignore"):
        x = sp.csr_array(x.astype("f4")) if sp.issparse(x) else np.asarray(x, "f4", order="C")
    if sp.issparse(x):
        x.sum_duplicates()
        x.eliminate_zeros()
    values = x.data if sp.issparse(x) else x
    if not np.isfinite(values).all():
        raise ValueError(f"x must be finite in float32, got {values[~np.isfinite(values)][0]}")
    return sp.csr_array(x) if 2 * np.count_nonzero(values) < math.prod(x.shape) else densify(x)


def as_adjacency(edges: Any, nodes: int | None = None, name: str = "edges") -> sp.csr_array:
    """A (Eq. 1), without self-loops. Repeats add up, and the two directions merge by maximum."""
    edges = as_matrix(edges if np.shape(edges) != (0,) else np.empty((2, 0)), name)
    if sp.issparse(edges):
        nodes, edges = nodes or edges.shape[0], sp.coo_array(edges)
        if edges.shape != (nodes, nodes):
            raise ValueError(f"{name} as a matrix must be {nodes} x {nodes}, got {edges.shape}")
        ends, weights = np.stack([edges.row, edges.col]), edges.data.astype(np.float32)
        if (bad := weights[~np.isfinite(weights) | (weights < 0)]).size:
            raise ValueError(f"edge weights must be finite and not negative, got {bad[0]}")
    else:
        if 2 not in edges.shape or edges.dtype == bool:
            got = f"{edges.dtype} of shape {edges.shape}"
            raise ValueError(f"{name} must be (2, E) or (E, 2) ids, or a sparse matrix, got {got}")
        ends = edges if len(edges) == 2 else edges.T
        if (bad := ends[(ends < 0) | (ends >= (nodes or math.inf)) | (ends != ends.round())]).size:
            raise ValueError(f"node ids must be integers in [0, {nodes or 'n'}), got {bad[0]}")
        nodes = nodes or (int(ends.max()) + 1 if ends.size else 0)
        weights = np.ones(ends.shape[1], dtype=np.float32)
    if not nodes:
        raise ValueError("the graph has no nodes")
    require_memory(2048 * nodes, f"{nodes:,} nodes")
    keep = (ends[0] != ends[1]) & (weights > 0)
    sources, targets = ends[:, keep].astype(np.int32)
    directed = sp.csr_array((weights[keep], (sources, targets)), shape=(nodes, nodes))
    return sp.csr_array(directed.maximum(directed.T))


def as_device(name: Device | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        trial = SparseMatrix(sp.eye_array(2), device) @ torch.ones(2, 2, device=device)
        trial.cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"device {name!r} is absent or lacks sparse products: {cause}") from error
    return trial.device  # with its index


def require_among(value: Any, known: Sequence[Any], what: str) -> None:
    if value not in known:
        raise ValueError(f"unknown {what} {value!r}; there are {', '.join(map(str, known))}")


def require_memory(needed: float, what: str) -> None:
    if hasattr(os, "sysconf"):  # not on Windows
        present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if needed > present:
            sizes = f"{needed / 1e9:,.0f} GB of memory, and there are {present / 1e9:,.0f} GB"
            raise ValueError(f"{what} would need at least {sizes}")


def densify(x: Any) -> np.ndarray:
    return x.toarray() if sp.issparse(x) else x


def to_tensor(x: Matrix) -> Tensor:
    """A float32 tensor, CSR for sparse input, that shares x's memory where it can."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # CSR is "beta"; we only read the memory
        if not sp.issparse(x):
            return torch.from_numpy(np.ascontiguousarray(x, dtype=np.float32))
        x = sp.csr_array(x, dtype=np.float32)
        return torch.sparse_csr_tensor(x.indptr, x.indices, x.data, x.shape, dtype=torch.float32)


# ---------------------------------------------------------------------------------------- features


def unit_rows(x: Matrix) -> Matrix:
    return sp.diags_array((x * x).sum(axis=1).clip(1e-30) ** -0.5) @ x


def standardise(x: np.ndarray, frozen: Frozen, name: str) -> np.ndarray:
    """Columns on one scale, by statistics that outliers cannot move, and with tamed tails."""
    sample = x[:: len(x) // 20_000 + 1]
    median = frozen.once(f"{name} median", lambda: np.median(sample, axis=0)).numpy()

    def spread() -> np.ndarray:
        deviation = abs(sample - median)
        typical = 1.48 * np.median(deviation, axis=0)  # σ, were the column Gaussian
        return np.where(typical > 0, typical, 2 * deviation.mean(axis=0))

    scale = frozen.once(f"{name} spread", spread)
    z = torch.from_numpy(x - median).div_(2 * scale.where(scale > 0, math.inf))
    return z.asinh_().mul_(2).numpy()


def rescale(x: Matrix, frozen: Frozen) -> tuple[Matrix, np.ndarray]:
    """Features that do not depend on any column's unit, and each row's total count.

    A column that is mostly filled, with varying values, is a measurement and is standardised.
    The others are counts, and get TF-IDF.
    """
    nodes = x.shape[0]
    filled = frozen.once("filled", lambda: (x != 0).sum(axis=0)).numpy()
    unit = frozen.once("unit", lambda: abs(x).sum(axis=0, dtype="f8") / filled.clip(1)).numpy()

    def is_measurement() -> np.ndarray:
        common = np.flatnonzero(2 * filled > nodes)
        sample = densify(x[:: nodes // 20_000 + 1][:, common])
        varies = (sample != 0) & (sample != sample[abs(sample).argmax(0), range(len(common))])
        return np.isin(range(x.shape[1]), common[varies.any(axis=0)])

    def rarity() -> np.ndarray:  # IDF, less what a small graph has seen too seldom to use
        return (1 + np.log((1 + nodes) / (1 + filled))) * filled / (filled + 5000 / nodes)

    measured = frozen.once("measured", is_measurement).numpy()
    if measured.all():
        return standardise(densify(x), frozen, "values"), np.zeros(nodes)
    values, counts = standardise(densify(x[:, measured]), frozen, "values"), x[:, ~measured]
    counts = sp.csr_array(counts)
    counts.data = counts.data / np.where(unit > 0, unit, np.inf)[~measured][counts.indices]
    totals, weights = abs(counts).sum(axis=1), frozen.once("rarity", rarity).numpy()[~measured]
    counts.data = np.sign(counts.data) * np.sqrt(abs(counts.data)) * weights[counts.indices]
    # A measurement weighs as much as one count in a typical row.
    per_row = frozen.once("counts per row", lambda: max(counts.nnz / nodes, 1)).item()
    parts = sp.hstack([unit_rows(counts), sp.csr_array(values / per_row**0.5)], "csr", np.float32)
    original_order = np.argsort(np.argsort(measured, kind="stable"))
    return sp.csr_array(parts[:, original_order]), totals


def principal_components(x: Matrix, rank: int, frozen: Frozen, name: str = "features") -> Tensor:
    """(n, rank) scores with a mean square length of 1, the strongest first."""
    rows, size = to_tensor(x), min(rank + 16, x.shape[1])
    mean = frozen.once(f"{name} centre", lambda: x.sum(axis=0, dtype="f8") / x.shape[0]).float()

    def project(basis: Tensor) -> Tensor:
        return (rows @ basis).sub_(mean @ basis)

    def axes() -> Tensor:
        basis = torch.eye(size, dtype=torch.float32)
        if size < x.shape[1]:  # subspace iteration on the covariance, which is never formed
            columns = to_tensor(x.T) if sp.issparse(x) else rows.T
            basis = to_tensor(np.random.default_rng(0).standard_normal((x.shape[1], size), "f"))
            for _ in range(2):
                basis = torch.linalg.qr(columns @ project(basis))[0].contiguous()
        scores = project(basis)
        variance, directions = torch.linalg.eigh((scores.T @ scores).double() / len(scores))
        length = (variance[-rank:].sum() + 1e-10).sqrt()
        return basis @ (directions.flip(1)[:, :rank] / length).float()

    return project(frozen.once(f"{name} axes", axes))


def edge_agreement(components: np.ndarray, adjacency: sp.csr_array) -> float:
    """How far a node's features predict its neighbours': homophily, measured without labels.

    It is the covariance of a node with its neighbours' mean, in the 4 directions where that is
    highest, over the variance there that is not noise. Chance raises the highest covariances as
    much as it lowers the lowest, so adding those cancels it.
    """
    z, degree = F.normalize(to_tensor(components), dim=1), to_tensor(adjacency.sum(axis=1))
    z -= z.mean(dim=0)
    neighbours = (SparseMatrix(adjacency) @ z).div_(degree.clamp(min=1e-30)[:, None])
    shared = z.T @ neighbours / degree.count_nonzero().clamp(min=1)
    covariances, directions = torch.linalg.eigh((shared + shared.T) / 2)
    few, own = max(1, min(4, z.shape[1] // 2)), z.T @ z / len(z)
    variance = (directions[:, -few:].T @ own @ directions[:, -few:]).trace()
    signal = max(variance - few * own.diagonal().median(), variance / 5) + 1e-9
    return float(((covariances[-few:].sum() + covariances[:few].sum()) / signal).clamp(-1, 1))


def measure(inputs: Inputs) -> Measures:
    (nodes, columns), z = inputs.scaled.shape, inputs.x
    if z is inputs.scaled:
        z = principal_components(z, 128, Frozen()).numpy()
    agreement = edge_agreement(z[:, : min(128, nodes // 2 + 1)], inputs.adjacency)
    counts = inputs.frozen.get("measured", torch.zeros(1)).float().mean().item() <= 0.5
    return Measures(nodes, columns, inputs.adjacency.nnz / nodes, agreement, counts)


def search_cells(x: Matrix, frozen: Frozen) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(queries, candidates): a unit row asks in its nearest cell, and answers in its 6 nearest."""
    nodes = x.shape[0]

    def k_means() -> np.ndarray:  # about 512 rows a cell
        sample = x[np.random.default_rng(0).permutation(nodes)[: nodes // 16 + 4096]]
        centres = densify(sample[: nodes // 512 + 1])
        for _ in range(3):
            cells = most_similar(sample, centres, 1)[1].ravel()
            centres = unit_rows(densify(sp.eye_array(len(centres)).tocsr()[cells].T @ sample))
        return centres

    cosines, cells = most_similar(x, frozen.once("cell centres", k_means).numpy(), 6)
    order = np.argsort(cells - cosines.astype("f8") / 4, axis=None)  # by cell, the nearest first
    for entries in np.split(order, np.flatnonzero(np.diff(cells.ravel()[order])) + 1):
        rows, rank = np.divmod(entries, cells.shape[1])
        yield rows[rank == 0], rows[:8192]  # the cap keeps a crowd of equal rows linear


def first_tokens(inputs: Inputs, settings: Settings) -> Matrix:
    """X as the encoders read it: the components that are kept, after the two size columns."""
    x = inputs.x[:, : settings.components or None]
    if not settings.size_weight:
        return x.copy() if settings.unit_tokens else x  # `Views` normalises it in place
    sizes = np.log1p(np.stack([inputs.totals, np.diff(inputs.adjacency.indptr)], axis=1))
    sizes = standardise(sizes, inputs.frozen, "sizes") * [1, 0.4] * settings.size_weight
    return sp.hstack([sizes, x], "csr") if sp.issparse(x) else np.hstack([sizes, x], dtype="f4")


def prepare(
    x: Any, edges: Any, settings: SharedSettings, knn: Any = None, frozen: Frozen | None = None
) -> Inputs:
    """Check and scale what a caller gave, and find the kNN graph unless it is given."""
    frozen = Frozen(frozen or {})
    x = None if x is None else as_features(x)
    adjacency = as_adjacency(edges, None if x is None else x.shape[0])
    nodes, columns = adjacency.shape[0], 0 if x is None else x.shape[1]
    require_memory(16 * nodes * min(settings.dim, columns or nodes), f"{nodes:,} nodes")
    require_memory(8 * settings.dim * (nodes + columns), f"{nodes:,} nodes at dim={settings.dim}")
    if (fitted := frozen.once("columns", lambda: columns).item()) != columns:
        raise ValueError(f"the model was fitted on {fitted} feature columns, got {columns}")
    if frozen.once("knn given", lambda: knn is not None) and knn is None:
        raise ValueError("the model was fitted with your own knn graph, so it needs one here")
    if adjacency.nnz:  # weights in any unit: a typical edge weighs as much as a self-loop
        adjacency.data /= frozen.once("edge weight", lambda: np.median(adjacency.data)).item()
        if not 0.1 < (ratio := np.median(adjacency.data)) < 10:
            log.warning(f"edge weights are typically {ratio:.2g} times those that were fitted on")
    if x is None:  # a node is described by its neighbours
        x = gcn_normalize(adjacency)
        digest = list(hashlib.sha256(np.append(x.indptr, x.indices).astype("<i8").data).digest())
        if frozen.once("structure", lambda: digest).tolist() != digest:
            raise ValueError(
                "features derived from a graph's structure do not carry over to another, "
                "or to the same nodes in another order"
            )
    if settings.rescale:
        scaled, totals = rescale(x, frozen)
    else:  # dividing first keeps the squares within float32
        scaled, totals = unit_rows(x / (abs(x).max() or 1)), abs(x).sum(axis=1)
    reduced = searched = scaled
    if settings.components:
        reduced = principal_components(scaled, settings.components, frozen).numpy()
        present = (x != 0).sum(axis=1) > 0  # centring would give an empty row a direction
        searched = reduced[:, :128] * present[:, None]
    if knn is None:
        knn = knn_graph(searched, settings.k, settings.exact_knn, frozen)
    else:
        knn = as_adjacency(knn, nodes, "knn").sign()  # its weights could as well be distances
    return Inputs(scaled, reduced, totals, adjacency, knn, frozen)


# --------------------------------------------------------------------------------------- estimator


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Leave the caller's random state as it was, and step outside their no_grad and autocast."""
    with (
        torch.random.fork_rng([]),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


@contextlib.contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Seed the CPU's generator and the device's, and put them back afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(int(seed))
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(int(seed))
        yield


class Estimator:
    """Settings, fitting and saving, for any method that names its parts.

    `preset` is "auto", "paper", or a dict of overrides on top of "auto". Precedence: defaults,
    preset, ablation, explicit settings. A setting left at None is not explicit.
    """

    Settings: ClassVar[Any]
    Views: ClassVar[Any]
    Network: ClassVar[Any]
    PAPER: ClassVar[dict[str, Any]]
    ABLATIONS: ClassVar[dict[str, dict[str, Any]]]
    choose_settings: ClassVar[Any]

    def __init__(
        self,
        *,
        preset: str | Mapping[str, Any] = "auto",
        ablation: str | None = None,
        seed: int = 0,
        device: Device | None = None,
        **settings: Any,
    ):
        self.preset, self.ablation, self.seed, self.device = preset, ablation, seed, device
        vars(self).update(dict.fromkeys(self.Settings.__dataclass_fields__))
        self.set_params(**settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        names = ["preset", "ablation", "seed", "device", *self.Settings.__dataclass_fields__]
        return {name: getattr(self, name) for name in names}

    def set_params(self, **params: Any) -> "Self":
        for name in params:
            require_among(name, list(self.get_params()), "setting")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        given = (f"{name}={v!r}" for name, v in self.get_params().items() if v is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def resolve_settings(self, graph: Measures | None = None) -> Any:
        """The checked settings, for a graph with these measures."""
        names = list(self.Settings.__dataclass_fields__)
        require_among(self.ablation, [None, *self.ABLATIONS], "ablation")
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**63:
            raise ValueError(f"seed must be an integer from 0, got {self.seed!r}")
        values: dict[str, Any] = self.choose_settings(graph) if graph else {}
        if isinstance(self.preset, Mapping):
            values.update(self.preset)
        elif self.preset == "paper":  # here the order of multiplication changes only the speed
            values = self.PAPER | {"precompute": not graph or graph.narrow}
        else:
            require_among(self.preset, ["auto", "paper"], "preset")
        values |= self.ABLATIONS.get(self.ablation or "", {})
        values |= {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        for name in values:
            require_among(name, names, "setting")
        return self.Settings(**values)

    @isolated()
    def fit(
        self,
        x: Any,
        edges: Any,
        *,
        knn: Any = None,
        group: Any = None,
        progress: Progress | None = None,
    ) -> "Self":
        """Learn from features `x` (or None) and `edges`. The result is kept as `embedding_`.

        `knn` is a graph to use instead of the kNN search. Every worker of a torch.distributed
        `group` must make the same call.
        """
        device = as_device(self.device)
        inputs = prepare(x, edges, self.resolve_settings(), knn)
        if x is None:
            log.warning("no features given: they are derived from the graph's structure")
        settings = self.resolve_settings(graph := measure(inputs))
        if self.preset != "paper":
            found = f"neighbours agree {graph.agreement:.2f} at mean degree {graph.degree:.1f}"
            chosen = (f"{name}={getattr(settings, name)}" for name in self.choose_settings(graph))
            log.info(f"{found}, so {', '.join(chosen)}")
        views = self.Views(inputs, settings, device)
        del inputs  # room for training
        with seeded(device, self.seed):
            network = self.Network(views.columns, settings).to(device, torch.float32)
        with seeded(device, self.seed + 1 + (group.rank() if group else 0)):  # a worker's own noise
            history = train(network, views, self.seed, group, progress)
        self.embedding_ = self._embed(network, views)
        return self._set_fitted(network, views.columns, views.frozen, history, {})

    def fit_transform(self, x: Any, edges: Any, **options: Any) -> np.ndarray:
        return self.fit(x, edges, **options).embedding_

    @isolated()
    def transform(self, x: Any, edges: Any, *, knn: Any = None) -> np.ndarray:
        """Embed a grown or different graph that has the same feature columns."""
        views = self._views(x, edges, knn)  # which first checks that there is a network
        return self._embed(self.network_, views)

    def save(self, path: str | os.PathLike, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the model, with `metadata` of primitives and tensors (`metadata_` once loaded)."""
        self._require_fitted()

        def plain(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {name: plain(part) for name, part in value.items()}
            return value.item() if isinstance(value, np.generic) else value

        contents = {
            "format": FORMAT_VERSION,
            "method": type(self).__name__,
            "params": plain(self.get_params() | {"device": None}),
            "settings": dataclasses.asdict(self.settings_),
            "columns": self._columns,
            "frozen": dict(self.frozen_),
            "weights": {name: value.cpu() for name, value in self.network_.state_dict().items()},
            "history": self.history_,
            "metadata": dict(self.metadata_ if metadata is None else metadata),
        }
        try:  # a file that would not load must not replace one that does
            torch.save(contents, buffer := io.BytesIO())
            torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
        except (pickle.PickleError, TypeError, AttributeError) as error:
            raise ValueError(f"metadata takes primitives and tensors: {metadata!r:.99}") from error
        write_whole(Path(path), buffer.getvalue())

    @classmethod
    @isolated()
    def load(cls, path: str | os.PathLike, device: Device | None = None) -> "Self":
        """Open a saved model. Nothing but primitives and tensors is unpickled."""
        saved = read_model(path)
        if saved["method"] not in (base.__name__ for base in cls.__mro__):
            raise ValueError(f"{path} holds a model of {saved['method']}, not of {cls.__name__}")
        network = cls.Network(saved["columns"], cls.Settings(**saved["settings"])).float()
        network.load_state_dict(saved["weights"])
        kept = (saved[name] for name in ("columns", "frozen", "history", "metadata"))
        return cls(**saved["params"] | {"device": device})._set_fitted(network, *kept)

    def _set_fitted(
        self, network: Any, columns: int, frozen: Any, history: Any, metadata: Any
    ) -> "Self":
        self.network_, self.settings_, self._columns = network, network.settings, columns
        self.frozen_, self.n_features_in_ = Frozen(frozen), int(frozen["columns"])
        self.history_, self.metadata_ = history, metadata
        return self

    def _views(self, x: Any, edges: Any, knn: Any) -> Any:
        """A graph's views under the frozen statistics, on the network's device."""
        self._require_fitted()
        self.network_.to(device := as_device(self.device))
        inputs = prepare(x, edges, self.settings_, knn, self.frozen_)
        return self.Views(inputs, self.settings_, device)

    @staticmethod
    @torch.no_grad()
    def _embed(network: Any, views: Hops) -> np.ndarray:
        blocks = network.eval().embed(views)
        del views.stored, views.x  # room for the result
        z = torch.cat(blocks, dim=1)
        if not z.sum().isfinite():
            raise ValueError(f"the result is non-finite; try a lower lr than {network.settings.lr}")
        return z.cpu().numpy()

    def _require_fitted(self) -> None:
        if not hasattr(self, "network_"):
            raise ValueError(f"this {type(self).__name__} is not fitted: call fit first")


def write_whole(path: Path, contents: bytes) -> None:
    """The file is replaced only once the new one is complete."""
    with tempfile.TemporaryDirectory(dir=path.parent.resolve(strict=True)) as scratch:
        Path(scratch, path.name).write_bytes(contents)
        Path(scratch, path.name).replace(path)


def read_model(path: str | os.PathLike) -> dict[str, Any]:
    contents = Path(path).read_bytes()
    try:
        saved = torch.load(io.BytesIO(contents), map_location="cpu", weights_only=True)
        version = saved["format"]
    except Exception as error:  # torch raises many kinds, by how a file is damaged
        raise ValueError(f"{path} is not a saved ampgcl model, or is damaged") from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}, and this version reads {FORMAT_VERSION}")
    return saved


class AMPGCL(Estimator):
    """Adaptive multi-view parallel graph contrastive learning. Takes any of `Settings` by name."""

    Settings, Views, Network = Settings, Views, Network
    PAPER, ABLATIONS, choose_settings = PAPER, ABLATIONS, staticmethod(choose_settings)
