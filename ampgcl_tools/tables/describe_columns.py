"""Stage 4: what each node column is (numbers, vectors, categories, tags or text), as plain data.

A saved model carries these descriptions, so that later tables are encoded alike.
"""

import collections
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Required, TypedDict

import numpy as np

from ampgcl import log
from ampgcl_tools import tokens
from ampgcl_tools.tables import parse_cells
from ampgcl_tools.tables.parse_columns import ColumnParser, Tokenizer, merge_tokens
from ampgcl_tools.tables.records import TextColumn, listing

MOST_VALUES = 5000  # categories or words kept from one column
ID_HEADING = re.compile(r"(?i:(.*[\W_])?(id\d?|uuid)|index|row|unnamed: 0)|.*[a-z](Id|ID)")
RULES = 2  # the version of TOKENIZERS: a saved vocabulary fits only the rules that made it
TOKENIZERS: dict[str, Tokenizer] = {
    "categorical": tokens.split_category,
    "tags": tokens.split_tags,
    "text": tokens.split_words,
}


class Description(TypedDict, total=False):
    name: str
    kind: Required[str]  # "numeric", "vector", a key of TOKENIZERS, or why it is ignored
    fill: float | list[float]  # for a missing number or vector
    mean: float
    scale: float
    day_first: bool | None
    values: list[str]  # the vocabulary
    rules: int


def _describe_numbers(name: str, numbers: np.ndarray) -> Description:
    present = numbers[~np.isnan(numbers)]
    ordered = np.sort(present)
    steps = np.diff(ordered)
    if not steps.any():
        return {"kind": "ignored as constant"}
    consecutive = ordered[0].is_integer() and (steps == 1).all()
    row_numbers = consecutive and len(ordered) > (3 if ordered[0] in (0, 1) else 20)
    if row_numbers or ID_HEADING.fullmatch(name) and steps.all():
        return {"kind": "ignored as an id"}
    # Zero stays zero in a column of counts or flags, which keeps it sparse.
    measurement = 2 * np.count_nonzero(present) > len(present) and np.count_nonzero(steps) > 1
    return {
        "kind": "numeric",
        "fill": float(np.median(ordered)),
        "mean": float(present.mean()) if measurement else 0.0,
        "scale": float(present.std() if measurement else abs(present).max()),
    }


def _vector_length(sample: list[np.ndarray | None]) -> int:
    """Return how many numbers the sampled cells hold if they are vectors, else 0."""
    vectors = [vector for vector in sample if vector is not None]
    if 2 * len(vectors) <= len(sample):
        return 0
    length, count = collections.Counter(map(len, vectors)).most_common(1)[0]
    if length < 2 or count < 0.8 * len(vectors):
        return 0
    # Whole numbers that never repeat within a cell are tags.
    measured = any((vector % 1 > 0).any() or len(set(vector)) < len(vector) for vector in vectors)
    return length if measured else 0


def _describe_vectors(vectors: np.ndarray) -> Description:
    present = (column[~np.isnan(column)] for column in vectors.T)
    medians = [float(np.median(column)) if len(column) else 0.0 for column in present]
    return {"kind": "vector", "fill": medians}


def _count_nodes(parser: ColumnParser, kind: str) -> dict[str, int]:
    """Return how many nodes have each category, tag or word."""
    spellings, counts = parser.count_tokens(TOKENIZERS[kind])
    merged = TextColumn.of(list(map(tokens.without_point_zero, spellings)))
    nodes = merge_tokens(counts, merged.codes, len(merged.values)).count_nonzero(axis=0)
    return dict(zip(merged.values, nodes.tolist(), strict=True))


def _kind_of_text(parser: ColumnParser) -> str:
    """Return whether a column holds tags, text, categories or ids."""
    values = _count_nodes(parser, "categorical")
    filled = sum(values.values())
    sample = sorted(values)[:: len(values) // MOST_VALUES + 1]
    if np.mean([bool(tokens.BRACKETS.fullmatch(value)) for value in sample]) > 1 / 2:
        return "tags"
    if np.mean([len(tokens.split_tags(value)) > 1 for value in sample]) > 1 / 4:
        tags = _count_nodes(parser, "tags").values()
        if sum(count for count in tags if count > 1) > 0.75 * sum(tags):
            return "tags"  # unlike a sentence's clauses, they recur
    gaps = np.array([tokens.count_word_gaps(value) for value in sample])
    if np.mean(gaps > 0) > 1 / 4 and (len(values) > filled / 2 or gaps.mean() > 3):
        return "text"
    return "ignored as an id" if len(values) > 0.9 * filled else "categorical"


def _describe_tokens(parser: ColumnParser, kind: str) -> Description:
    if kind not in TOKENIZERS:
        return {"kind": kind}
    counts = _count_nodes(parser, kind)
    if list(counts.values()) == [len(parser.table)]:
        return {"kind": "ignored as constant"}
    # A value that one node alone has says nothing about any other.
    shared = [value for value, nodes in counts.items() if nodes > 1]
    if not shared:
        return {"kind": "ignored, as no value repeats"}
    shared.sort(key=lambda value: (-counts[value], value))
    return {"kind": kind, "values": sorted(shared[:MOST_VALUES]), "rules": RULES}


def _is_mostly_numbers(counts: Mapping[str, int], have_unit: bool) -> bool:
    """Tell whether the cells are numbers. A few values, as in 1, 2, 3+, are categories."""
    total = sum(counts.values())
    numeric = sum(count for cell, count in counts.items() if parse_cells.looks_numeric(cell))
    if len(counts) > min(20, total / 2):
        return have_unit or numeric / total > 0.5
    return numeric / total > 0.9


def _describe_text(parser: ColumnParser, ids: list[str], categorical: bool) -> Description:
    text = parser.column.text
    every_count = zip(text.values, np.bincount(text.codes).tolist(), strict=True)
    counts = {cell: count for cell, count in every_count if not tokens.is_missing(cell)}
    if not counts:
        return {"kind": "ignored as empty"}
    if sum(map(str.__eq__, text.cells(), ids, strict=True)) > 0.9 * len(ids):
        return {"kind": "ignored as an id"}
    repeated_id = ID_HEADING.fullmatch(parser.name) and max(counts.values()) > 1
    is_flag = len(counts) == 1  # one value, or blank
    if categorical or text.is_categorical or repeated_id or is_flag:
        return _describe_tokens(parser, "categorical")
    if parse_cells.plain_numbers(text.values) is not None:
        return _describe_numbers(parser.name, parser.numbers())
    if _is_mostly_numbers(counts, have_unit=text.amounts != text.values):
        description = _describe_numbers(parser.name, parser.numbers())
        description["day_first"] = parser.date_order()
        return description
    length = _vector_length([parse_cells.parse_vector(cell) for cell in sorted(counts)[:200]])
    if length:
        return _describe_vectors(parser.vectors(length))
    return _describe_tokens(parser, _kind_of_text(parser))


def _describe_typed(parser: ColumnParser, id_numbers: np.ndarray | None) -> Description | None:
    """Return the description of typed numbers or vectors, or None if they only name things."""
    numbers = parser.typed
    if numbers is None or ID_HEADING.fullmatch(parser.name):
        return None
    present = numbers[~parser.column.equals("")]
    if (present == present[:1]).all():
        return None
    if numbers.ndim == 2:
        return _describe_vectors(numbers) if _vector_length(list(present[:200])) else None
    if id_numbers is not None and np.mean(numbers == id_numbers) > 0.9:
        return None
    return _describe_numbers(parser.name, parser.numbers())


def describe_columns(
    parsers: Iterable[ColumnParser], ids: list[str], categorical: Collection[int]
) -> list[Description]:
    """Return what it takes to encode each useful column, and log what every column is."""
    id_numbers = parse_cells.plain_numbers(ids)
    descriptions = []
    names_by_kind = collections.defaultdict(list)
    for parser in parsers:
        told = parser.place in categorical
        description = None if told else _describe_typed(parser, id_numbers)
        description = description or _describe_text(parser, ids, told)
        description["name"] = parser.name
        features = description.get("values", description.get("fill"))
        width = f" ({len(features):,})" if isinstance(features, list) else ""
        names_by_kind[description["kind"]].append(parser.name + width)
        if not description["kind"].startswith("ignored"):
            descriptions.append(description)
    for kind, names in names_by_kind.items():
        log.info(f"{kind}: {listing(names)}")
    return descriptions
