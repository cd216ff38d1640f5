"""The number, date or vector that the text of a cell spells."""

import contextlib
import datetime
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from ampgcl_tools import tokens

DIGIT = re.compile(r"\d")
# Currency and % signs, and the separators of 1 000 or 1'000.
DECORATION = re.compile(r"\s*[$¢£¥\u20a0-\u20cf%]\s*|(?<=\d)[ '](?=\d{3}(?!\d))")
WITH_UNIT = re.compile(  # a currency such as USD or R$ before a number, or any unit after it
    r"(?P<before>[^\W\d]{1,3}(?:[.$]?\s|\$))?(?P<number>[\W\d]{0,30}\d)\s?"
    r"(?P<after>(?:[^\W\d]|°)\D{0,11}[23]?)?"
)
GROUPED = r"[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3}"  # 1,000,000, or India's 10,00,000
NUMBER = {
    "point": re.compile(rf"[+-]?((\d+|{GROUPED})(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.I),
    "comma": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?", re.I),
}
TO_POINT = {"point": str.maketrans("", "", ","), "comma": str.maketrans(",", ".", ".")}

DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/. ]) ?"
    r"(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ] ?(?P<c>\d{1,4})"
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?"
    r" ?(?P<half>[ap]m)? ?[a-z]{0,4}(?:[+-]\d\d?(?::?\d\d)?)?)?"
)
MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
EPOCH = datetime.datetime(1970, 1, 1)


def _undecorated(cell: str) -> str:
    plain = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    return DECORATION.sub("", plain)


def decimal_marks(cell: str) -> list[str]:
    """Return the decimal marks under which the cell is a number."""
    digits = _undecorated(cell)
    return [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(digits)]


def looks_numeric(cell: str) -> bool:
    """Tell whether the cell is a number or a date."""
    if not DIGIT.search(cell):
        return cell.lower().strip("+-") == "inf"
    return bool(decimal_marks(cell) or date_readings(cell))


def _split_unit(cell: str) -> tuple[str, str]:
    """Return 12 and kg for 12 kg, or else the whole cell and no unit."""
    found = WITH_UNIT.fullmatch(cell)
    if not found or looks_numeric(cell) or not decimal_marks(found["number"]):  # 1e3, 1.2.3 beta
        return cell, ""
    unit = (found["before"] or "") + (found["after"] or "")
    return found["number"], unit.removesuffix("s") or unit  # 1 day, 2 days


def without_unit(cells: list[str]) -> list[str]:
    """Return the cells less a unit, such as kg or USD, that nine in ten of them have, if any."""
    sample = cells[:: len(cells) // 200 + 1]
    units = [_split_unit(cell)[1] for cell in sample if not tokens.is_missing(cell)]
    usual = max(set(units), key=units.count, default="")
    if not usual or units.count(usual) < 0.9 * len(units):
        return cells
    parts = zip(cells, map(_split_unit, cells), strict=True)
    return [number if unit == usual else cell for cell, (number, unit) in parts]


def plain_numbers(cells: Sequence[str]) -> np.ndarray | None:
    """Return the numbers, NaN for an empty cell, or None unless all are as Python writes them."""
    with contextlib.suppress(ValueError):
        numbers = np.array([cell or "nan" for cell in cells], dtype=float)
        if not np.isinf(numbers).any() and "_" not in "".join(cells):
            return numbers
    return None


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return [name.startswith(month) for name in MONTHS].index(True) + 1


def _full_year(year: str) -> int:
    if len(year) == 4:
        return int(year)
    return datetime.datetime.strptime(year, "%y").year


def date_readings(cell: str) -> dict[bool, float]:
    """Return the seconds since 1970 with the day first (True) and second (False), where valid."""
    date = DATE.fullmatch(cell.lower().replace("\u202f", " "))
    if not date:
        return {}
    a, b, c = date.group("a", "b", "c")
    if date["gap"] in ". " and (a + b).isdigit() and 4 not in (len(a), len(c)):
        return {}  # a version such as 1.2.10, or a list
    if a.isalpha():
        orders = {True: (c, a, b), False: (c, a, b)}
    elif len(a) == 4:
        orders = {True: (a, b, c), False: (a, b, c)}
    elif b.isalpha() or date["gap"] == ".":  # nobody writes the month first with dots
        orders = {True: (c, b, a), False: (c, b, a)}
    else:
        orders = {True: (c, b, a), False: (c, a, b)}
    hour, minute, second = (int(date[part] or 0) for part in ("hour", "minute", "second"))
    if date["half"]:
        hour = hour % 12 + 12 * (date["half"] == "pm")
    readings = {}
    for day_first, (year, month, day) in orders.items():
        with contextlib.suppress(ValueError):
            midnight = datetime.datetime(_full_year(year), _month_number(month), int(day))
            seconds = (midnight - EPOCH).total_seconds()
            readings[day_first] = seconds + 3600 * hour + 60 * minute + second
    return readings


def parse_number(cell: str, mark: str, day_first: bool) -> float | None:
    """Return the number, a date's seconds, NaN if it is missing, or None for anything else."""
    if tokens.is_missing(cell):
        return np.nan
    if mark not in decimal_marks(cell):
        return date_readings(cell).get(day_first)
    value = float(_undecorated(cell).translate(TO_POINT[mark]))
    return value if np.isfinite(value) else None


def parse_vector(cell: str) -> np.ndarray | None:
    """Return the numbers in [0.1, 0.2] or 0.1 0.2, or None if the cell holds anything else."""
    inside = tokens.BRACKETS.fullmatch(cell)
    parts = re.findall(r"[^\s,;|\[\]]+", inside[1] if inside else cell)
    return plain_numbers(parts)
