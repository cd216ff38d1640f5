"""The typed columns and the tables that every stage works on."""

import collections
import dataclasses
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ampgcl_tools import tokens
from ampgcl_tools.tables import parse_cells
from ampgcl_tools.tables.options import Name

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Return the text with its escape codes spelt out, so that a terminal does not obey them."""
    return CONTROL_CHARACTER.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def listing(names: Sequence[str], most: int = 12) -> str:
    """Return the first few names, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(", ".join(names[:most])) + rest


def pick[T](items: Sequence[T], places: np.ndarray) -> list[T]:
    return list(map(items.__getitem__, places.tolist()))


def numbering() -> dict[str, int]:
    """Return a mapping that gives each new key the next number."""
    return collections.defaultdict(itertools.count().__next__)


def look_up(numbers: dict[str, int], keys: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(numbers.__getitem__, keys), np.int32, len(keys))


@dataclasses.dataclass
class TextColumn:
    """Each distinct cell is held once, so the work on a long edge list is done on integers."""

    values: list[str]  # distinct, in any order; "" is an empty cell
    codes: np.ndarray  # (rows,) positions in `values`
    objects: dict[str, object] = dataclasses.field(default_factory=dict)  # as Python gave them
    is_categorical: bool = False  # by its own type

    @classmethod
    def of(cls, cells: Sequence[str]) -> Self:
        numbers = numbering()
        codes = look_up(numbers, cells)
        return cls(list(numbers), codes)

    @property
    def text(self) -> Self:
        return self

    @functools.cached_property
    def ids(self) -> list[str]:
        """Return the values, with 2 for 2.0 if the column writes all its whole numbers so."""
        as_floats = any(map(tokens.WHOLE_AS_FLOAT.fullmatch, self.values))
        if as_floats and not any(map(tokens.WHOLE.fullmatch, self.values)):
            return list(map(tokens.without_point_zero, self.values))
        return self.values

    @functools.cached_property
    def keys(self) -> list[str]:
        """Return the ids in one spelling: composed accents, and plain spaces."""
        if all(map(str.isascii, self.ids)):
            return self.ids
        return [unicodedata.normalize("NFC", id).replace("\xa0", " ") for id in self.ids]

    @functools.cached_property
    def amounts(self) -> list[str]:
        """Return the values, less a unit such as kg that they share."""
        return parse_cells.without_unit(self.values)

    @functools.cached_property
    def floats(self) -> dict[str, float]:
        """Return the cells that came as floats, among text, and so have no decimal mark."""
        return {cell: each for cell, each in self.objects.items() if isinstance(each, float)}

    def cells(self, most: int | None = None) -> list[str]:
        return pick(self.values, self.codes[:most])

    def equals(self, cell: str) -> np.ndarray:
        """Return a (rows,) mask of the cells that are this one."""
        return self.codes == (self.values.index(cell) if cell in self.values else -1)

    def take(self, rows: np.ndarray) -> Self:
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        values = list(itertools.compress(self.values, used.tolist()))
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        return dataclasses.replace(self, values=values, codes=renumbered[codes])


@dataclasses.dataclass
class NumberColumn:
    """Numbers, dates or vectors that came with their type, and are never parsed."""

    numbers: np.ndarray  # (rows,) or (rows, length), NaN where missing; a date is in seconds
    spell: Callable[[], TextColumn]
    is_date: bool = False

    @functools.cached_property
    def text(self) -> TextColumn:
        """Return the column as text, which only ids, labels and categories need."""
        return self.spell()

    def equals(self, cell: str) -> np.ndarray:
        """Return a (rows,) mask of the cells that are this one."""
        if cell:
            return self.text.equals(cell)
        return np.isnan(self.numbers).all(axis=tuple(range(1, self.numbers.ndim)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.numbers[rows], lambda: self.text.take(rows), self.is_date)


type Column = TextColumn | NumberColumn


@dataclasses.dataclass
class Table:
    name: str  # what messages call it
    columns: list[Column]
    lines: np.ndarray  # (rows,) where each row stood
    headings: list[str] = dataclasses.field(default_factory=list)  # by default "column 1"...
    has_headings: bool = True
    unit: str = "row"  # what `lines` counts
    indexed: bool = False  # the first column is an index, which positions do not count
    lists_nodes: bool = False  # the index is a whole graph's list of its nodes
    delimiter: str = ""  # of a text file

    def __post_init__(self) -> None:
        if not self.headings:
            self.headings = [f"column {i + 1}" for i in range(len(self.columns))]
            self.has_headings = False

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, place: int) -> TextColumn:
        return self.columns[place].text

    def is_distinct(self, place: int) -> bool:
        """Tell whether a column could be ids: each row differs, and typed numbers are whole."""
        column = self.columns[place]
        if isinstance(column, NumberColumn) and np.any(column.numbers != column.numbers.round()):
            return False
        return len(column.text.values) == len(self)

    def flag_name(self, place: int) -> str:
        """Return what a flag should call the column."""
        by_heading = self.headings[place] and self.headings[place] != f"column {place + 1}"
        return printable(self.headings[place]) if by_heading else str(place + 1 - self.indexed)

    def error(self, row: int, problem: str) -> ValueError:
        """Return an error that says where the row stood."""
        return ValueError(f"{self.name}, {self.unit} {self.lines[row]}: {problem}")

    def without(self, cells: Sequence[str]) -> Self:
        """Return the table less the rows that consist of these cells, whatever their index."""
        same = np.ones(len(self), bool)
        for column, cell in zip(self.columns[self.indexed :], cells, strict=False):
            same &= column.equals(cell)
            if not same.any():
                return self
        columns = [column.take(~same) for column in self.columns]
        return dataclasses.replace(self, columns=columns, lines=self.lines[~same])

    def matches(self, name: Name) -> list[int]:
        """Return the columns with this heading, in any case, else at this position (1... or -1)."""
        wanted = str(name).strip()
        for spell in (str, str.casefold):
            found = [i for i, text in enumerate(self.headings) if spell(text) == spell(wanted)]
            if found:
                return found
        counted = range(self.indexed, len(self.columns))
        position = int(wanted) if tokens.WHOLE.fullmatch(wanted) else 0
        if 0 < abs(position) <= len(counted):
            return [counted[position - 1 if position > 0 else position]]
        return []

    def find(self, flag: str, name: Name) -> int:
        """Return the position of the one column that a flag names."""
        found = self.matches(name)
        if len(found) > 1:
            raise ValueError(f"{flag} {name}: {self.name} has {len(found)} such columns")
        if not found:
            present = listing(self.headings[self.indexed :])
            hint = "; give several names one by one, without commas" if "," in str(name) else ""
            raise ValueError(f"{flag} {name}: {self.name} has only {present}{hint}")
        return found[0]


class Row(NamedTuple):
    line: int
    cells: list[str]


class Loaded(NamedTuple):
    """What one file or object holds."""

    table: Table
    first_row: Row | None = None  # of text: set apart until it is known to be headings or data
    title: Sequence[Row] = ()  # the rows above that
    nodes: Table | None = None  # of a whole graph: every node, and then any attributes
    two_kinds: bool | None = None  # of node, where the format says
    directed: bool = False  # where the format says
