"""Stage 4: numbered edges and their weights as an adjacency matrix."""

import numpy as np
import scipy.sparse as sp

from ampgcl import as_adjacency, log
from ampgcl_tools import tokens
from ampgcl_tools.tables.number_nodes import Nodes
from ampgcl_tools.tables.options import Options
from ampgcl_tools.tables.parse_columns import ColumnParser, find_decimal_mark
from ampgcl_tools.tables.records import Loaded, Table, TextColumn

LARGEST_WEIGHT = 1e38  # that float32 holds


def _parse_weights(table: Table, place: int, decimal: str | None) -> np.ndarray:
    """Return (E,) numbers, with 1 for yes, 0 for no and NaN for an empty cell."""
    column = table.columns[place]
    if isinstance(column, TextColumn):
        meanings = tokens.YES_OR_NO | dict.fromkeys(tokens.MISSING, np.nan)
        answers = [meanings.get(value.lower()) for value in column.values]
        if None not in answers:
            return np.array(answers, float)[column.codes]
    decimal = decimal or find_decimal_mark(table, [place])
    return ColumnParser(table, place, decimal, way_on=", or pass --unweighted").numbers()


def _read_weights(table: Table, place: int, decimal: str | None) -> np.ndarray:
    """Return (E,) weights, with the median for an empty cell."""
    weights = _parse_weights(table, place, decimal)
    bad = np.flatnonzero((weights < 0) | (weights > LARGEST_WEIGHT))
    if len(bad):
        problem = f"a weight cannot be {weights[bad[0]]:g}; --unweighted disregards them"
        raise table.error(int(bad[0]), problem)
    empty = np.isnan(weights)
    if not empty.any():
        return weights
    log.info(f"{table.name}: {empty.sum():,} edges without a weight got the median")
    positive = weights[weights > 0]  # 0 is no edge
    return np.where(empty, np.median(positive) if positive.size else 1, weights)


def build_adjacency(
    edges: Loaded, weight: int | None, nodes: Nodes, options: Options
) -> sp.csr_array:
    """Return the (n, n) symmetric weights, and log their count. `weight` is a column's position."""
    table = edges.table
    weights = np.ones(len(table), np.float32)
    if weight is not None:
        weights = _read_weights(table, weight, options.decimal)
    listed = sp.csr_array((weights, tuple(nodes.edges)), (len(nodes.keys), len(nodes.keys)))
    adjacency = as_adjacency(listed)
    count = adjacency.nnz // 2
    became = f"{len(table):,} rows became {len(nodes.keys):,} nodes and {count:,} edges"
    arcs = listed.count_nonzero() - np.count_nonzero(listed.diagonal())
    directed = edges.directed or arcs > count  # some pair is listed both ways
    log.info(f"{table.name}: {became}" + ("; their direction is dropped" if directed else ""))
    return adjacency.sign() if options.unweighted else adjacency
