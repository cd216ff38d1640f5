"""A node table's columns as features.

`describe` decides what each column is, in plain data that a saved model can carry. `apply` turns
that description and a table into a matrix, for training and for new nodes alike.
"""

import collections
import contextlib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from ampgcl import log

Cells = Sequence[str]
MOST_VALUES = 5000  # categories or words kept from one column
# What stands for no value in a column of numbers.
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?", "-", "\\n"}
# Currency and % signs, and the separators of 1 000 or 1'000.
DECORATION = re.compile(r"\s*[$¢£¥\u20a0-\u20cf%]\s*|(?<=\d)[ '](?=\d{3}(?!\d))")
DATE = re.compile(r"(\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?)(\.\d+)?(Z|[+-]\d\d:?\d\d)?")
NUMBER = {
    "point": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.I),
    "comma": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?", re.I),
}
ID_HEADING = re.compile(r"(?i:(.*[\W_])?(id\d?|uuid)|index|row|unnamed: 0)|.*[a-z](Id|ID)")


class Origin(NamedTuple):
    """The file that some cells came from."""

    path: Path
    lines: Sequence[int]  # of each cell in a column
    mark: str  # its decimal mark, "point" or "comma"


def listing(names: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def fold(value: str) -> str:
    """One spelling, whatever the case, spacing, Unicode form or last full stop."""
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".") or value


SPLIT: dict[str, Callable[[str], list[str]]] = {  # a cell's values, by its column's kind
    "categorical": lambda cell: [fold(cell)] if cell else [],
    "tags": lambda cell: [fold(tag) for tag in re.split(r"[|;,]", cell) if tag.strip()],
    "text": lambda cell: re.findall(r"\w\w+", fold(cell)),
}


def bare(cell: str) -> str:
    return DECORATION.sub("", unicodedata.normalize("NFKC", cell).replace("\u2212", "-"))


def marks_of(cell: str) -> list[str]:
    """The decimal marks under which the cell is a number."""
    return [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(bare(cell))]


def looks_numeric(cell: str) -> bool:
    return bool(marks_of(cell) or DATE.fullmatch(cell)) or cell.lower().strip("+-") == "inf"


def plain_numbers(cells: Cells) -> np.ndarray | None:
    """The usual column, of nothing but numbers as Python writes them, read at NumPy's speed."""
    with contextlib.suppress(ValueError):
        numbers = np.array([cell or "nan" for cell in cells], dtype=float)
        if not np.isinf(numbers).any() and "_" not in "".join(cells):
            return numbers
    return None


def is_heading(cell: str, below: Cells) -> bool:
    """Whether `cell` is a word above a column of numbers."""
    filled = [other for other in below if other.lower() not in MISSING]
    word = cell.lower() not in MISSING and not looks_numeric(cell)
    return word and bool(filled) and all(map(looks_numeric, filled))


def decimal_mark(
    table: Iterable[Cells], path: Path, delimiter: str, usual: str | None = None
) -> str:
    """The one decimal mark under which the file's numeric columns all read."""
    certain, doubtful = {}, None
    for cells in table:
        values = [cell for cell in dict.fromkeys(cells) if cell.lower() not in MISSING]
        if plain_numbers(values) is None and not all(map(looks_numeric, values)):
            continue
        for value in (value for value in values if "," in value or "." in value):
            if len(marks := marks_of(value)) == 1:
                certain[marks[0]] = value
                break
            if marks and ("," in value or delimiter == ";"):
                doubtful = value
    if len(certain) == 2 or doubtful and not certain and not usual:
        examples = " and ".join(certain.values()) or doubtful
        raise ValueError(f"{path} has {examples}: pass --decimal point or --decimal comma")
    return next(iter(certain), usual or "point")


def to_numbers(cells: Cells, origin: Origin) -> np.ndarray:
    """NaN stands for a missing value, and seconds for a date."""
    path, lines, mark = origin
    if mark == "point" and (plain := plain_numbers(cells)) is not None:
        return plain
    marks = str.maketrans(",", ".", ".") if mark == "comma" else str.maketrans("", "", ",")

    def number(cell: str) -> float:
        if cell.lower() in MISSING:
            return np.nan
        with contextlib.suppress(ValueError):
            if date := DATE.fullmatch(cell):
                return float(np.datetime64(date[1], "s").astype(float))
        if mark in marks_of(cell) and np.isfinite(value := float(bare(cell).translate(marks))):
            return value
        raise ValueError(
            f"{path}, line {lines[cells.index(cell)]}: {cell!r} is not a finite number, unlike "
            "most of its column; mend it, or see --categorical, --ignore and --decimal"
        )

    numbers = {cell: number(cell) for cell in dict.fromkeys(cells)}
    return np.fromiter(map(numbers.__getitem__, cells), float, len(cells))


def describe_numbers(name: str, numbers: np.ndarray) -> dict[str, Any]:
    present = numbers[~np.isnan(numbers)]
    if present.min() == present.max():
        return {"kind": "ignored as constant"}
    ordered = np.sort(present)
    consecutive = ordered[0].is_integer() and (np.diff(ordered) == 1).all()
    row_numbers = consecutive and len(ordered) > (3 if ordered[0] in (0, 1) else 20)
    if row_numbers or ID_HEADING.fullmatch(name) and np.diff(ordered).all():
        return {"kind": "ignored as an id"}
    # Zero stays zero in a column of counts or flags, which keeps it sparse.
    measurement = 2 * np.count_nonzero(present) > len(present) and len(np.unique(present)) > 2
    return {
        "kind": "numeric",
        "fill": float(np.median(present)),
        "mean": float(present.mean()) if measurement else 0.0,
        "scale": float(present.std() if measurement else abs(present).max()),
    }


def kind_of_strings(cells: Cells) -> str:
    values = count_values(cells, "categorical")
    if np.mean([len(SPLIT["tags"](value)) > 1 for value in values]) > 1 / 4:
        tags = count_values(cells, "tags")
        if sum(count for count in tags.values() if count > 1) > 0.75 * tags.total():
            return "tags"  # unlike a sentence's clauses, they recur
    gaps = np.array([len(re.findall(r"[ |;,]+", value)) for value in values])
    if np.mean(gaps > 0) > 1 / 4 and (len(values) > values.total() / 2 or gaps.mean() > 3):
        return "text"
    return "ignored as an id" if len(values) > 0.9 * values.total() else "categorical"


def count_values(cells: Cells, kind: str) -> collections.Counter[str]:
    """How many nodes have each value."""
    return collections.Counter(value for cell in cells for value in set(SPLIT[kind](cell)))


def describe_strings(cells: Cells, kind: str) -> dict[str, Any]:
    if kind not in SPLIT:
        return {"kind": kind}
    counts = count_values(cells, kind)
    if len(counts) == 1 and all(cells):
        return {"kind": "ignored as constant"}
    # A value that one node alone has says nothing about any other.
    shared = sorted((value for value in counts if counts[value] > 1), key=lambda v: (-counts[v], v))
    if not shared:
        return {"kind": "ignored, as no value repeats"}
    return {"kind": kind, "values": sorted(shared[:MOST_VALUES])}


def mostly_numbers(counts: collections.Counter[str]) -> bool:
    """Then a word in the column is a mistake. Among a few values, as in 1, 2, 3+, it is not."""
    share = sum(count for cell, count in counts.items() if looks_numeric(cell)) / counts.total()
    return share > (0.5 if len(counts) > min(20, counts.total() / 2) else 0.9)


def describe(
    table: Mapping[str, Cells], ids: Cells, categorical: Collection[str], origin: Origin
) -> list[dict[str, Any]]:
    """What each useful column is, and what it takes to encode it."""
    description, kinds = [], collections.defaultdict(list)
    for name, cells in table.items():
        counts = collections.Counter(cell for cell in cells if cell.lower() not in MISSING)
        repeated_id = ID_HEADING.fullmatch(name) and len(counts) < counts.total()
        if not counts or sum(map(str.__eq__, cells, ids)) > 0.9 * len(ids):
            column: dict[str, Any] = {"kind": "ignored as an id" if counts else "ignored as empty"}
        elif name in categorical or repeated_id or len(counts) == 1:  # one value or blank: a flag
            column = describe_strings(cells, "categorical")
        elif plain_numbers(cells) is not None or mostly_numbers(counts):
            column = describe_numbers(name, to_numbers(cells, origin))
        else:
            column = describe_strings(cells, kind_of_strings(cells))
        size = f" ({len(column['values']):,})" if "values" in column else ""
        kinds[column["kind"]].append(name + size)
        if not column["kind"].startswith("ignored"):
            description.append({"name": name, **column})
    for kind, names in kinds.items():
        log.info(f"{kind}: {listing(names)}")
    return description


def apply(
    description: Sequence[Mapping[str, Any]], table: Mapping[str, Cells], origin: Origin
) -> sp.csr_array:
    """(rows, F) features. A category or word that the description lacks adds nothing."""
    table = {name.casefold(): cells for name, cells in table.items()} | dict(table)
    blocks = []
    for column in description:
        cells = table.get(column["name"], table.get(column["name"].casefold()))
        if cells is None:
            raise ValueError(
                f"{origin.path} lacks the column {column['name']!r}, which the model uses, or "
                "--label or --ignore leaves it out"
            )
        if column["kind"] == "numeric":
            numbers = np.nan_to_num(to_numbers(cells, origin), nan=column["fill"])
            block = (numbers[:, None] - column["mean"]) / column["scale"]
        else:
            counter = CountVectorizer(analyzer=SPLIT[column["kind"]], vocabulary=column["values"])
            block = counter.transform(cells)
        blocks.append(sp.coo_array(block, dtype=np.float32))
    return sp.csr_array(sp.hstack(blocks))
