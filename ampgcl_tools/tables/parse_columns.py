"""A whole column as numbers, vectors or counts of tokens. Typed columns pass through unparsed."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable

import numpy as np
import scipy.sparse as sp

from ampgcl_tools import tokens
from ampgcl_tools.tables import parse_cells
from ampgcl_tools.tables.records import Column, NumberColumn, Table, TextColumn

SAMPLE = 500  # cells that show what a column holds

type Tokenizer = Callable[[str], list[str]]


def holds_numbers(column: Column) -> bool:
    """Tell whether the column holds numbers or dates, and nothing else."""
    if isinstance(column, NumberColumn):
        return column.numbers.ndim == 1
    filled = {cell for cell in column.cells(SAMPLE) if not tokens.is_missing(cell)}
    return bool(filled) and all(map(parse_cells.looks_numeric, filled))


def holds_dates(column: Column) -> bool:
    """Tell whether most of the column's values are dates."""
    if isinstance(column, NumberColumn):
        return column.is_date
    filled = set(column.cells(SAMPLE)) - {""}
    return 2 * sum(bool(parse_cells.date_readings(cell)) for cell in filled) > len(filled)


def find_decimal_mark(table: Table, places: Iterable[int], usual: str | None = None) -> str:
    """Return the one decimal mark, "point" or "comma", under which these columns all read."""
    certain = {}
    doubtful = None
    for column in (table.columns[place] for place in places):
        if isinstance(column, NumberColumn) or column.is_categorical:
            continue
        filled = [v for v in column.amounts if not tokens.is_missing(v) and v not in column.floats]
        marked = [value for value in filled if "," in value or "." in value]
        plain = not marked or parse_cells.plain_numbers(filled) is not None
        if not plain and not all(map(parse_cells.looks_numeric, filled)):
            continue
        for value in marked:
            marks = parse_cells.decimal_marks(value)
            if len(marks) == 1:
                certain[marks[0]] = value
                break
            if marks and ("," in value or table.delimiter == ";"):
                doubtful = value
    if len(certain) == 2 or doubtful and not certain and not usual:
        examples = " and ".join(certain.values()) or doubtful
        raise ValueError(f"{table.name} has {examples}: pass --decimal point or --decimal comma")
    return next(iter(certain), usual or "point")


@dataclasses.dataclass
class ColumnParser:
    """One column of a table, and how that table writes numbers and dates."""

    table: Table
    place: int
    decimal: str
    day_first: bool | None = None
    way_on: str = ""  # from a cell that cannot be read, other than to mend it

    def __post_init__(self) -> None:
        self.column = self.table.columns[self.place]
        self.name = self.table.headings[self.place] or f"column {self.place + 1}"
        self.typed = self.column.numbers if isinstance(self.column, NumberColumn) else None
        self.count_tokens = functools.cache(functools.partial(_count_tokens, self.column))

    def error(self, cell: str, problem: str) -> ValueError:
        """Return an error that names the cell, its column and its first row."""
        shown = cell if len(cell) <= 40 else cell[:40] + "..."
        row = int(self.column.equals(cell).argmax())
        return self.table.error(row, f"{shown!r} in {self.name!r} {problem}")

    def date_order(self, usual: bool | None = None) -> bool | None:
        """Tell whether dates put the day before the month, or return None if it is all one."""
        if self.day_first is not None:
            return self.day_first
        doubtful = None
        for cell in self.column.text.values:
            readings = parse_cells.date_readings(cell)
            if len(readings) == 1:
                return next(iter(readings))
            if readings and readings[True] != readings[False]:
                doubtful = cell
        if doubtful and usual is None:
            problem = "could start with the day or the month: pass --day-first or --no-day-first"
            raise self.error(doubtful, problem)
        return usual

    def numbers(self, usual_order: bool | None = None) -> np.ndarray:
        """Return (rows,) numbers, with NaN for a missing value, and seconds for a date."""
        if self.typed is not None and self.typed.ndim == 1 and not np.isinf(self.typed).any():
            return self.typed
        text = self.column.text
        plain = parse_cells.plain_numbers(text.values) if self.decimal == "point" else None
        if plain is not None:
            return plain[text.codes]
        day_first = bool(self.date_order(usual_order))
        numbers = []
        for cell in text.amounts:
            decimal = "point" if cell in text.floats else self.decimal
            numbers.append(parse_cells.parse_number(cell, decimal, day_first))
        if None in numbers:
            cell = text.values[next(code for code in text.codes if numbers[code] is None)]
            if parse_cells.date_readings(cell):
                raise self.error(cell, "has its day and month the other way round")
            cause = "is not a finite number, unlike most of its column"
            raise self.error(cell, f"{cause}; mend it{self.way_on}")
        return np.array(numbers, float)[text.codes]

    def vectors(self, length: int) -> np.ndarray:
        """Return (rows, length) numbers, with NaN where they are missing."""
        if self.typed is not None and self.typed.shape[1:] == (length,):
            return self.typed
        text = self.column.text
        vectors = np.full((len(text.values), length), np.nan)
        for i, cell in enumerate(text.values):
            vector = np.empty(0) if tokens.is_missing(cell) else parse_cells.parse_vector(cell)
            if vector is None or len(vector) not in (0, length):
                cause = f"is not {length} numbers, unlike most of its column"
                raise self.error(cell, f"{cause}; mend it{self.way_on}")
            vectors[i, : len(vector)] = vector
        return vectors[text.codes]


def _count_tokens(column: Column, tokenize: Tokenizer) -> tuple[list[str], sp.csr_array]:
    """Return the column's distinct tokens, and their (rows, tokens) counts."""
    lists = list(map(tokenize, column.text.values))
    found = TextColumn.of(list(itertools.chain.from_iterable(lists)))
    starts = np.cumsum([0, *map(len, lists)])
    ones = np.ones(len(found.codes), np.float32)
    counts = sp.csr_array((ones, found.codes, starts), (len(lists), len(found.values)))
    return found.values, counts[column.text.codes]


def merge_tokens(counts: sp.csr_array, targets: np.ndarray, width: int) -> sp.csr_array:
    """Return (rows, width) counts, in which token i adds to column targets[i], or -1 for none."""
    kept = np.flatnonzero(targets >= 0)
    ones = np.ones(len(kept), np.float32)
    return counts @ sp.csr_array((ones, (kept, targets[kept])), (len(targets), width))
