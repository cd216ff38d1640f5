"""A user's edge list and node table as a `Graph`, and embeddings back out under their own ids."""

import argparse
import array
import collections
import csv
import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from ampgcl import as_adjacency, log

if TYPE_CHECKING or not __package__:
    import columns
    import data
    from delimited import DELIMITERS, ID, ROW_NUMBER, Table, headings_of_edges, matching
else:
    from . import columns, data
    from .delimited import DELIMITERS, ID, ROW_NUMBER, Table, headings_of_edges, matching

SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
SEVERAL: dict[str, Any] = {"metavar": "COLUMN", "nargs": "+", "action": "extend"}
FLAGS: dict[str, dict[str, Any]] = {
    "edges": dict(type=Path, help="an edge list; it may be gzipped"),
    "nodes": dict(type=Path, help="a node table; its columns become features"),
    "id": dict(metavar="COLUMN", help="the node column that edges name: a heading, or 1, 2... -1"),
    "label": dict(metavar="COLUMN", help="a node column to score against; it is never trained on"),
    "ignore": dict(SEVERAL, help="node columns to leave out"),
    "categorical": dict(SEVERAL, help="node columns to read as categories, whatever they hold"),
    "source": dict(metavar="COLUMN", help="where edges start (default: by heading, or the first)"),
    "target": dict(metavar="COLUMN", help="where edges end (default: by heading, or the second)"),
    "weight": dict(metavar="COLUMN", help="edge weights (default: a column called weight)"),
    "edges-header": dict(SWITCH, help="whether the edge list starts with headings"),
    "nodes-header": dict(SWITCH, help="whether the node table starts with headings"),
    "comments": dict(SWITCH, help="whether every line that starts with # is a comment"),
    "delimiter": dict(choices=DELIMITERS, help="default: the one that gives even rows"),
    "decimal": dict(choices=columns.NUMBER, help="the decimal mark, where 1,234 is ambiguous"),
    "encoding": dict(help="default: utf-8"),
}
REMEMBERED = ("source", "target", "weight")  # flags that a saved model applies again


def add_arguments(parser: Any) -> None:
    for name, form in FLAGS.items():
        parser.add_argument(f"--{name}", **form)


def given_flags(args: argparse.Namespace) -> list[str]:
    return [f"--{name}" for name in FLAGS if getattr(args, name.replace("-", "_")) is not None]


def same_id(node: str) -> str:
    """One key for ids that look the same: composed or split accents, and no-break spaces."""
    return node if node.isascii() else unicodedata.normalize("NFC", node).replace("\xa0", " ")


def end_columns(table: Table, args: argparse.Namespace) -> list[int]:
    ends, first = headings_of_edges(table.headings), table.headings[0]
    if not ends:
        ends = [1, 2] if table.width > 2 and matching(ROW_NUMBER, [first]) else [0, 1]
        unsure = table.width > 2 and re.fullmatch(r"(edge|link)?_?id", first, re.I)
        if unsure and not (args.source and args.target):
            cause = f"{table.path}: {first!r} may name edges or nodes"
            raise ValueError(f"{cause}; pass --source and --target")
    for place, flag in enumerate(("source", "target")):
        if name := getattr(args, flag):
            ends[place] = table.column(f"--{flag}", name)
    if ends[0] == ends[1]:
        raise ValueError(f"{table.path}: --source and --target are both {table.headings[ends[0]]}")
    return ends


def read_weights(cells: Sequence[str], origin: columns.Origin) -> np.ndarray:
    weights, path = columns.to_numbers(cells, origin), origin.path
    if (bad := np.flatnonzero((weights < 0) | (weights > 1e38))).size:
        raise ValueError(f"{path}, line {origin.lines[bad[0]]}: a weight cannot be {cells[bad[0]]}")
    if (empty := np.isnan(weights)).any():
        weights[empty] = 1 if empty.all() else np.nanmedian(weights)
        log.info(f"{path}: {empty.sum():,} edges without a weight got the median")
    return weights


def read_edges(table: Table, args: argparse.Namespace) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The ids in order of appearance, (2, E) positions among them, and E weights."""
    source, target = end_columns(table, args)
    weight = table.column("--weight", args.weight) if args.weight else None
    if weight in (source, target):
        raise ValueError(f"{table.path} needs two columns of ids beside its weights")
    unused = [h for i, h in enumerate(table.headings) if h and i not in (source, target, weight)]
    if unused:
        ends_named = f"{table.headings[source]} to {table.headings[target]}"
        log.info(f"{table.path}: edges join {ends_named}; not using {columns.listing(unused)}")
    positions: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    ends, lines, cells_of_weight = array.array("i"), array.array("i"), []
    for number, cells in table:
        if not cells[source] or not cells[target]:
            raise table.fault(number, "an edge needs two ids")
        ends.append(positions[cells[source]])
        ends.append(positions[cells[target]])
        if weight is not None:
            lines.append(number)
            cells_of_weight.append(cells[weight])
    if broken := next((node for node in positions if "\n" in node), None):
        raise ValueError(f"{table.path}: a stray quote joins lines into the id {broken[:40]!r}")
    weights = np.ones(len(ends) // 2)
    if weight is not None:
        mark = args.decimal or columns.decimal_mark([cells_of_weight], table.path, table.delimiter)
        weights = read_weights(cells_of_weight, columns.Origin(table.path, lines, mark))
    spellings: dict[str, tuple[int, str]] = {}  # the first of each id's, and its position
    merged = [spellings.setdefault(same_id(node), (len(spellings), node))[0] for node in positions]
    ids = [node for _, node in spellings.values()]
    return ids, np.array(merged, dtype=np.int32)[np.asarray(ends).reshape(-1, 2).T], weights


def edges_have_headings(edges: Table, nodes: Table | None, args: argparse.Namespace) -> bool | None:
    """A first row is data if its ids turn up elsewhere, in either file. None: no evidence."""
    if edges.names_any(args.source, args.target, args.weight, "weight"):
        return True
    first = set(filter(None, edges.first[:2]))
    below = {cell for _, cells in edges.sample[1:] for cell in cells[:2]}
    if first & below or nodes and any(cells[0] in first for _, cells in nodes.sample[1:]):
        return False
    if not edges.header_in_doubt() or any(map(columns.looks_numeric, below)):
        return None  # which spares a reading of the whole files
    uses = sum(cell in first for _, cells in edges.records() for cell in cells[:2])
    if uses > 2 or nodes and any(cells[0] in first for _, cells in nodes.records()):
        return False
    return True if nodes else None


def nodes_have_headings(nodes: Table, edges: Table, *named: str | None) -> bool | None:
    if nodes.names_any(*named):
        return True
    if nodes.header_in_doubt() and any(nodes.first[0] in row[:2] for _, row in edges.records()):
        return False
    return None


def id_column(
    table: Table, cells: Sequence[Sequence[str]], wanted: str | None, edge_ids: list[str]
) -> int:
    """The column that --id names, else the likely one that knows most of the edges' ids."""

    def known(column: int) -> int:
        return len(set(map(same_id, cells[column])).intersection(map(same_id, edge_ids)))

    if wanted:
        column = table.column("--id", wanted)
    else:
        numbered = table.width > 1 and matching(ROW_NUMBER, table.headings[:1])
        likely = [*matching(ID, table.headings), 1 if numbered else 0, 0]
        column = max(likely, key=known)
    if 2 * known(column) < len(edge_ids):
        best = max(range(table.width), key=known)
        name = table.headings[best] if table.has_header else best + 1
        hint = f"try --id {name}" if known(best) > known(column) else "check --id"
        raise ValueError(
            f"{len(edge_ids) - known(column):,} of the edges' {len(edge_ids):,} ids are not in "
            f"{table.headings[column]!r} of {table.path}; {hint}"
        )
    return column


def read_graph(args: argparse.Namespace, saved: dict[str, Any] | None = None) -> data.Graph:
    """The graph in --edges and --nodes. `saved` is the column handling of a fitted model."""
    saved = saved or {}
    remembered = {flag: getattr(args, flag) or saved.get(flag) for flag in REMEMBERED}
    args = argparse.Namespace(**vars(args) | remembered)
    edges = Table(args.edges, args, "edges")
    nodes = Table(args.nodes, args, "nodes") if args.nodes else None
    of_nodes = args.id or args.label or args.ignore or args.categorical or saved.get("columns")
    if of_nodes and not nodes:
        raise ValueError("--nodes is missing: ids, labels and feature columns come from it")
    if edges.width < 2:
        raise ValueError(f"{edges.path} needs two columns of ids; --delimiter says what parts them")
    edges.settle_header(edges_have_headings(edges, nodes, args))
    if not args.weight and "weight" in map(str.casefold, edges.headings):
        args.weight = "weight"
    ids, ends, weights = read_edges(edges, args)
    name = args.edges.name.split(".")[0] or "graph"
    graph = data.Graph(name, None, sp.csr_array((0, 0)), ids=ids)
    graph.table = {flag: getattr(args, flag) for flag in REMEMBERED}
    if nodes:
        named = args.id, args.label, saved.get("id"), *(args.ignore or ())
        nodes.settle_header(nodes_have_headings(nodes, edges, *named))
        ends = add_nodes(graph, nodes, args, saved)[ends]
    if not graph.ids:
        raise ValueError(f"{edges.path} has no edges")
    graph.adjacency = as_adjacency(sp.coo_array((weights, tuple(ends)), (len(graph.ids),) * 2))
    return graph


def number_classes(cells: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The classes' names, and each node's class. An empty cell is no class."""
    counts = collections.Counter(filter(None, cells))
    missing = {cell for cell in counts if cell.lower() in columns.MISSING}
    if columns.plain_numbers(list(counts.keys() - missing)) is not None:
        keys = {cell: f"{float(cell):024.6f}" for cell in counts.keys() - missing}  # 1 is 1.0
    else:
        keys = {cell: columns.fold(cell) for cell in counts}
    names: dict[str, str] = {}
    for cell in sorted(keys, key=lambda cell: (-counts[cell], cell)):
        if (name := names.setdefault(keys[cell], cell)) != cell:
            log.info(f"the label {cell!r} is read as {name!r}")
        elif cell in missing:
            log.info(f"the label {cell!r} is read as a class; an empty cell would be none")
    places = {key: i for i, key in enumerate(sorted(names))}
    labels = [places[keys[cell]] if cell in keys else data.UNLABELLED for cell in cells]
    return [names[key] for key in places], np.array(labels)


def row_of_each_id(table: Table, ids: Sequence[str], lines: Sequence[int]) -> dict[str, int]:
    rows: dict[str, int] = {}
    for line, node in zip(lines, map(same_id, ids), strict=True):
        if not node:
            raise table.fault(line, "the id is empty")
        if node in rows:
            raise table.fault(line, f"the id {node!r} is also on line {lines[rows[node]]}")
        rows[node] = len(rows)
    return rows


def add_nodes(
    graph: data.Graph, table: Table, args: argparse.Namespace, saved: dict[str, Any]
) -> np.ndarray:
    """Give the graph the table's ids, labels and features. Returns where its former ids moved."""
    rows = list(table)
    if not rows:
        raise ValueError(f"{table.path} has no rows below its headings")
    lines, cells = [row[0] for row in rows], list(zip(*(row[1] for row in rows), strict=False))
    key = id_column(table, cells, args.id or saved.get("id"), graph.ids)
    if cells[key][-1].casefold() in ("total", "sum") and cells[key][-1] not in graph.ids:
        raise table.fault(lines[-1], "this looks like a row of totals; delete it")
    places = row_of_each_id(table, cells[key], lines)
    moved = np.array([places.setdefault(same_id(node), len(places)) for node in graph.ids], int)
    unknown = list(itertools.compress(graph.ids, moved >= len(rows)))
    graph.ids = [*cells[key], *unknown]
    if unknown:
        lacking = f"{len(unknown):,} ids of the edges are not in {table.path}"
        log.info(f"{lacking}, and are kept without features: {columns.listing(unknown)}")

    left_out = {key, *(table.column("--ignore", name) for name in args.ignore or ())}
    if args.label:
        left_out.add(label := table.column("--label", args.label))
        graph.class_names, graph.labels = number_classes(cells[label] + ("",) * len(unknown))
    features = {}
    for i, heading in enumerate(table.headings):
        # Without a heading, the first column is row numbers, and an empty one is padding.
        if i not in left_out and (heading or saved or i and any(cells[i])):
            if (name := heading or f"column {i + 1}") in features:
                raise ValueError(f"{table.path} has two columns called {name!r}; rename one")
            features[name] = cells[i]

    path, usual = table.path, saved.get("decimal")
    mark = args.decimal or columns.decimal_mark(features.values(), path, table.delimiter, usual)
    origin, kinds = columns.Origin(path, lines, mark), saved.get("columns")
    if not saved:
        forced = [table.headings[table.column("--categorical", c)] for c in args.categorical or ()]
        kinds = columns.describe(features, cells[key], forced, origin)
    graph.table |= {"id": table.headings[key], "decimal": mark, "columns": kinds}
    if kinds:
        graph.x = columns.apply(kinds, features, origin)
        graph.x.resize((len(graph.ids), graph.x.shape[1]))
    return moved


def write_embeddings(path: Path, ids: Sequence[str], z: np.ndarray) -> None:
    """An id that a spreadsheet would run as a formula gets an apostrophe in front."""
    numbers = ",%.7g" * z.shape[1] + "\n"
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(",".join(["id", *(f"z{i}" for i in range(z.shape[1]))]) + "\n")
        id_cell = csv.writer(file, lineterminator="", quoting=csv.QUOTE_ALL)
        for node, row in zip(ids, z, strict=True):
            formula = re.match(r"'*[=+\-@]", node) and not re.fullmatch(r"-\d+(\.\d+)?", node)
            id_cell.writerow(["'" + node if formula else node])
            file.write(numbers % tuple(row.tolist()))
