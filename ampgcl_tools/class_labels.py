"""Labels as class numbers, by one rule for node tables and .npz files."""

import contextlib
import decimal
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ampgcl import log
from ampgcl_tools import tokens

UNLABELLED = -1
FEW_CLASSES = 10  # so few numbers are never taken for measurements
NO_LABEL = re.compile(r"-(1|99+)(\.0+)?|unlabell?ed|missing", re.I)  # or so people often mean


def _as_number(label: str) -> decimal.Decimal | None:
    """Return the label's exact value, or None unless it is a finite number."""
    with contextlib.suppress(decimal.InvalidOperation):
        number = decimal.Decimal(label)
        if number.is_finite() and "_" not in label:
            return number
    return None


def _as_word(label: str) -> str:
    return tokens.without_point_zero(tokens.fold(label))


def _are_measurements(counts: Mapping[str, int]) -> bool:
    """Tell whether the labels are many fractions, or scattered numbers that few nodes share."""
    parsed = (_as_number(re.sub(r"[^\w.+-]", "", label)) for label in counts)  # as in $1,200
    numbers = {number for number in parsed if number is not None}
    if len(numbers) <= max(FEW_CLASSES, len(counts) / 2):
        return False
    fractions = any(number != number.to_integral_value() for number in numbers)
    scattered = max(numbers) - min(numbers) > 2 * len(numbers)
    return fractions or scattered and len(numbers) ** 2 > sum(counts.values())


def _find_several_labels(labels: Sequence[str]) -> str | None:
    """Return a label such as art;jazz, or None. Unlike in "Salem, OR", tags come in any place."""
    lists = {label: tokens.split_tags(label) for label in labels}
    first = {tags[0] for tags in lists.values() if tags}
    later = {tag for tags in lists.values() for tag in tags[1:] if tag != tags[0]}
    if 4 * len(first & later) <= len(later):
        return None
    return next(label for label, tags in lists.items() if tags[1:])


def require_classes(labels: Sequence[str], codes: np.ndarray, name: str, way_on: str) -> None:
    """Refuse measurements, and several labels a node. `way_on` says how to insist on classes."""
    nodes = np.bincount(codes, minlength=len(labels)).tolist()
    counts = {label: count for label, count in zip(labels, nodes, strict=True) if label}
    if _are_measurements(counts):
        raise ValueError(
            f"{name} holds {len(counts):,} different numbers, and only classes are predicted: "
            "embed without it, and fit a regressor on the embeddings beside the other columns. "
            f"If they are classes, {way_on}"
        )
    if several := _find_several_labels(labels):
        raise ValueError(
            f"{name} gives a node several labels, as in {several!r}: keep one a node, or run "
            f"with a yes-or-no column for each. If each of these is one class, {way_on}"
        )


def number_labels(
    labels: Sequence[str], codes: np.ndarray, unlabelled: str | None
) -> tuple[list[str], np.ndarray]:
    """Return the classes' names, and each node's class or UNLABELLED.

    Node i has labels[codes[i]]. "" and `unlabelled` are no class, nor is NA among numbers.
    """
    filled = [label for label in labels if _as_word(label) not in ("", _as_word(unlabelled or ""))]
    keys: dict = {label: _as_number(label) for label in filled if not tokens.is_missing(label)}
    if None in keys.values():
        keys = {label: _as_word(label) for label in filled}

    counts = dict(zip(labels, np.bincount(codes, minlength=len(labels)).tolist(), strict=True))
    names: dict = {}  # each class goes by its commonest spelling
    for label in sorted(keys, key=lambda label: (-counts[label], label)):
        name = names.setdefault(keys[label], label)
        if name != label:
            log.info(f"the label {label!r} is read as {name!r}")
    places = {key: place for place, key in enumerate(sorted(names))}
    classes = [names[key] for key in places]

    if set(names) != {-1, 1}:
        for name in classes:
            if tokens.is_missing(name) or NO_LABEL.fullmatch(name):
                doubt = f"the label {name!r} is read as a class"
                log.warning(f"{doubt}; if it stands for none, pass --unlabelled {name}")
    numbers = [places[keys[label]] if label in keys else UNLABELLED for label in labels]
    return classes, np.array(numbers)[codes]
