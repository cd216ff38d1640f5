"""A delimited text file as people save it: its delimiter, comments, title and headings."""

import argparse
import collections
import csv
import gzip
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ampgcl import log

if TYPE_CHECKING or not __package__:
    import columns
else:
    from . import columns

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
# Usual headings, in lower case and without punctuation.
SOURCE = r"(source|src|from|origin)(node)?(id)?|start(node|id)|(node|id|user)(id)?[1a]"
TARGET = r"(target|dst|dest(ination)?|to)(node)?(id)?|end(node|id)|(node|id|user)(id)?[2b]"
ID, NODE_ID, ROW_NUMBER = r"(node)?id", r"(node)?id|node|name", r"|unnamed0|index|row"

Row = tuple[int, list[str]]  # line number, cells
Merit = collections.namedtuple("Merit", "familiar even_rows width")  # of a delimiter


def matching(pattern: str, headings: Iterable[str]) -> list[int]:
    """The positions of the headings that match, whatever their case and punctuation."""
    plain = (re.sub(r"[\W_]", "", name).lower() for name in headings)
    return [i for i, name in enumerate(plain) if re.fullmatch(pattern, name)]


def headings_of_edges(cells: Sequence[str]) -> list[int]:
    """The source and target columns, if these cells are headings that name both."""
    sources, targets = matching(SOURCE, cells), matching(TARGET, cells)
    return [sources[0], targets[0]] if sources and targets else []


class Table:
    """A delimited text file. Iterating gives its rows below any title and headings."""

    def __init__(self, path: Path, args: argparse.Namespace, kind: str):
        csv.field_size_limit(2**31 - 1)
        self.path, self.kind, self.comments = path, kind, args.comments
        self.encoding, self.has_header = args.encoding or "utf-8", getattr(args, f"{kind}_header")
        lines = list(itertools.islice((line for line in self.lines() if line.strip()), 500))
        lines = [line for line in lines if not line.startswith("#")] or lines
        if not lines:
            raise ValueError(f"{path} is empty")
        if self.kind == "edges" and re.fullmatch(r"\S+ \S+ \{.+\}\s*", lines[0]):
            raise ValueError(f"{path} has NetworkX's attributes: use write_weighted_edgelist")
        self.delimiter, self.width = self.evenest_split(lines, args.delimiter)
        rows = list(itertools.islice(self.records(), 500))
        if not rows:
            raise ValueError(f"{path} has no rows")
        start = self.title_length([cells for _, cells in rows[:20]])
        self.title, self.sample = rows[:start], rows[start:]
        self.start, self.first = self.sample[0]  # the line where rows start, and its cells
        self.headings = [f"column {i + 1}" for i in range(self.width)]

    def fault(self, line: int, problem: object) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {problem}")

    def lines(self) -> Iterator[str]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding=self.encoding, newline="") as file:
                yield file.readline().removeprefix("\ufeff")
                yield from file
        except (UnicodeError, LookupError) as error:
            cause = f"{self.path} is not {self.encoding} text"
            raise ValueError(f"{cause}: name its encoding, as in --encoding cp1252") from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{self.path} is not a whole gzip file: {error}") from error

    def evenest_split(self, lines: list[str], wanted: str | None) -> tuple[str, int]:
        """The delimiter that gives familiar headings, or most lines one width; and that width."""
        if "\0" in "".join(lines):
            raise ValueError(f"{self.path} is not {self.encoding} text: try --encoding utf-16")
        if self.kind == "nodes" and matching(NODE_ID, lines[:1]):
            return "\t", 1
        best, winner = Merit(False, len(lines) / 3, 1), ","  # failing all, it has one column
        for delimiter in [DELIMITERS[wanted]] if wanted else DELIMITERS.values():
            stripped = (line.strip() if delimiter == " " else line for line in lines)
            rows = list(csv.reader(stripped, delimiter=delimiter, skipinitialspace=True))
            for width, count in collections.Counter(len(r) for r in rows if r[1:]).most_common(1):
                self.width = width  # which `is_familiar` reads
                merit = Merit(any(map(self.is_familiar, rows[:20])), count, width)
                # Spaces also stand inside cells, so they need more than even rows.
                eligible = delimiter != " " or merit.familiar > best.familiar or best.width == 1
                if eligible and merit > best:
                    best, winner = merit, delimiter
        return winner, best.width

    def records(self) -> Iterator[Row]:
        """Every row that is not empty or a comment."""
        number = 0
        spanned: list[str] = []  # the current row's lines: a quoted cell may have several
        self.comments_skipped = 0

        def uncommented() -> Iterator[str]:
            nonlocal number
            for count, line in enumerate(self.lines(), start=1):
                if not spanned:
                    number, line = count, self.uncomment(count, line) if line[:1] == "#" else line
                spanned.append(line)
                yield line.strip() + "\n" if self.delimiter == " " else line
            if spanned:
                raise csv.Error("a quote is never closed")

        try:
            for cells in csv.reader(uncommented(), delimiter=self.delimiter, skipinitialspace=True):
                if spanned[1:] and all(s.count(self.delimiter) == self.width - 1 for s in spanned):
                    raise csv.Error(f"a stray quote joins {len(spanned)} rows into one")
                spanned.clear()
                if any(cells := [cell.strip() for cell in cells]):
                    yield number, cells
        except csv.Error as error:
            raise self.fault(number, error) from error

    def uncomment(self, number: int, line: str) -> str:
        """What to read of a line that starts with #: nothing, all of it, or its headings."""
        rest = line.lstrip("# ")
        cells = next(csv.reader([rest.strip()], delimiter=self.delimiter, skipinitialspace=True))
        if self.comments is not True and self.is_familiar(cells):
            return rest
        if self.comments is False:
            return line
        if self.comments or len(cells) != self.width or re.match(r"#+\s", line):
            self.comments_skipped += 1
            return "\n"
        doubt = f"line {number} could be a comment or a row whose id starts with #"
        raise ValueError(f"{self.path}, {doubt}: pass --comments or --no-comments")

    def title_length(self, rows: list[list[str]]) -> int:
        """A title fills at most two cells; a fuller row is the headings, or data."""
        start = next((i for i, cells in enumerate(rows) if self.could_start(cells)), 0)
        for i, cells in enumerate(rows[start : start + 4], start):
            if self.has_header is not False and self.is_familiar(cells):
                return i
            if len(cells) == self.width and sum(map(bool, cells)) > 2:
                break
        return start

    def could_start(self, cells: list[str]) -> bool:
        """Whether this is more than a title, which a spreadsheet pads with empty cells."""
        return len(cells) == self.width and (any(cells[1:]) or self.width == 1)

    def is_familiar(self, cells: list[str]) -> bool:
        """Whether these are the usual headings of such a table."""
        if self.kind == "edges":
            return len(cells) == self.width and bool(headings_of_edges(cells))
        names_ids = matching(NODE_ID, cells[:1]) or matching(ID, cells[:2])
        return self.could_start(cells) and bool(names_ids)

    def header_in_doubt(self) -> bool:
        return self.has_header is None and not self.is_familiar(self.first)

    def starts_with_headings(self, evidence: bool | None) -> bool:
        if self.is_familiar(self.first) or not self.first[0]:
            return True
        if evidence is not None:
            return evidence
        below = [cells for _, cells in self.sample[1:] if len(cells) == self.width]
        pairs = list(zip(self.first, zip(*below, strict=True), strict=False))  # a cell, its column
        if any(columns.is_heading(cell, column) for cell, column in pairs):
            return True
        ids = self.first[:2] if self.kind == "edges" else self.first[:1]
        if any(cell in column for cell, column in pairs) or all(map(columns.marks_of, ids)):
            return False
        doubt = f"{self.path}, line {self.start} could be headings or data"
        raise ValueError(f"{doubt}: pass --{self.kind}-header or --no-{self.kind}-header")

    def settle_header(self, evidence: bool | None) -> None:
        """Decide whether the first row is headings: by flag, by `evidence`, or by its cells."""
        if self.has_header is None:
            self.has_header = self.starts_with_headings(evidence)
        for number, _ in self.title:
            if not self.has_header:
                raise self.fault(number, "this is not a row; if it is a title, start it with #")
            log.info(f"{self.path}: skipped line {number}, above the headings")
        if self.has_header:
            self.headings, self.start = self.first, self.start + 1

    def column(self, flag: str, name: str) -> int:
        """A column by its heading in any case, else by its position from 1 (-1 is the last)."""
        for fold in (str.strip, lambda text: text.strip().casefold()):
            found = [i for i, heading in enumerate(self.headings) if fold(heading) == fold(name)]
            if len(found) > 1:
                raise ValueError(f"{flag} {name}: {self.path} has {len(found)} such columns")
            if found:
                return found[0]
        if re.fullmatch(r"-?\d+", name) and 0 < abs(int(name)) <= self.width:
            return int(name) - 1 if int(name) > 0 else self.width + int(name)
        raise ValueError(f"{flag} {name}: {self.path} has only {columns.listing(self.headings)}")

    def names_any(self, *wanted: str | None) -> bool:
        """Whether the first row holds a heading that a flag asked for."""
        names = {name.casefold() for name in wanted if name and not columns.looks_numeric(name)}
        return any(cell.casefold() in names for cell in self.first)

    def __iter__(self) -> Iterator[Row]:
        for number, cells in self.records():
            if number < self.start or cells == self.headings:  # joined exports repeat them
                continue
            if len(cells) != self.width and (len(cells) < self.width or any(cells[self.width :])):
                raise self.fault(number, f"{len(cells)} cells where other rows have {self.width}")
            yield number, cells
        if self.comments_skipped:
            log.info(f"{self.path}: skipped {self.comments_skipped:,} lines that start with #")
