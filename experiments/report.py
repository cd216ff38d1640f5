"""What a report's sections are made of: stored runs, Markdown tables and verdicts."""

import dataclasses
import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import eval as evaluation
import train
from experiments.jobs import CONTROLS, TUNING_SEEDS, Job, Record
from experiments.peer_settings import PEERS
from experiments.store import Store

FIXED_SPLIT = ("cora", "citeseer", "pubmed")
PAPER: dict[str, Any] = {"preset": "paper"}

Paragraphs = Iterator[str]


def save(path: Path, paragraphs: Iterable[str]) -> None:
    """Prose is wrapped, whatever its indentation; links to the docs work from any folder."""
    wrap = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False).fill
    blocks = [p if p[0] in "|!" else wrap(" ".join(p.split())) for p in paragraphs if p]
    path.parent.mkdir(parents=True, exist_ok=True)
    docs = Path(os.path.relpath(Path(__file__).parent.parent / "docs", path.parent))
    text = re.sub(
        r"(?<=\]\()\w+\.md", lambda page: (docs / page[0]).as_posix(), "\n\n".join(blocks)
    )
    path.write_text(text + "\n", encoding="utf-8")
    print(f"wrote {path}")


def table(headings: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """A float gets one decimal, or a dash if it is NaN."""
    lines = [map(str, headings), ["---", *["--:"] * (len(headings) - 1)]]
    lines += [[number(v) if isinstance(v, float) else str(v) for v in row] for row in rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def number(value: float, form: str = ".1f") -> str:
    return "–" if np.isnan(value) else format(value, form)


def signed(difference: float) -> str:
    return number(round(difference, 1) + 0, "+.1f")  # adding 0 drops the sign of -0.0


def mean(values: Sequence[float] | np.ndarray) -> float:
    return float(np.mean(values)) if len(values) else np.nan


def outcomes(margins: Iterable[float]) -> list[bool]:
    """A case holds if its margin is positive. NaN is no case."""
    return [margin > 0 for margin in margins if not np.isnan(margin)]


def share(margins: Iterable[float]) -> str:
    held = outcomes(margins)
    return f"{sum(held)} of {len(held)}"


def verdict(claim: str, margins: Iterable[float], test: str) -> str:
    """A paper's claim, and in how many of its cases it held."""
    held = outcomes(margins)
    if not held:
        return f"**Claim: {claim}. Not measured.**"
    outcome = "It held" if all(held) else "It did not hold"
    if any(held) and not all(held):
        outcome = "It held in part" if mean(held) >= 0.5 else "It mostly failed"
        outcome += f": true in {share(held)} cases"
    return f"**Claim: {claim}. {outcome}.** {test}"


@dataclasses.dataclass
class Cell:
    """The finished runs of one method on one graph."""

    records: dict[int, Record]  # by run
    usual: int  # a table's usual number of runs

    def values(self, metric: str = "main") -> list[float]:
        return [record[metric] for record in self.records.values()]

    def mean(self, metric: str = "main") -> float:
        return mean(self.values(metric))

    def first(self, name: str) -> Any:
        return self.records.get(0, {}).get(name)

    def note(self, runs: int) -> str:
        return f" ({runs})" if 0 < runs < self.usual else ""

    def text(self, metric: str = "main") -> str:
        values = self.values(metric)
        return evaluation.mean_and_spread(values) + self.note(len(values)) if values else "–"

    def gain(self, other: "Cell", metric: str = "main") -> float:
        """The mean gain over another cell, on the seeds and splits that both have."""
        runs = self.records.keys() & other.records.keys()
        return mean([self.records[run][metric] - other.records[run][metric] for run in runs])

    def over(self, other: "Cell", metric: str = "main") -> str:
        runs = self.records.keys() & other.records.keys()
        return signed(self.gain(other, metric)) + self.note(len(runs))


@dataclasses.dataclass
class Plan:
    """What the sections draw on.

    They are written twice: once to learn which jobs they ask for, and again when those have run.
    """

    store: Store
    figures: Path
    graphs: Sequence[str]  # the only ones to run
    peers: Sequence[str]  # likewise
    most_runs: int = 10
    stand_in: str | None = None  # for a test: a graph to use for every dataset, with two steps
    asked: list[Job] = dataclasses.field(default_factory=list)
    versions: set[str] = dataclasses.field(default_factory=set)  # of the runs that were read
    drawing: bool = False

    @property
    def brief(self) -> bool:
        """Whether to leave out the runs that train for hundreds of epochs."""
        return self.most_runs < 10

    def wants(self, graph: str) -> bool:
        return graph.removeprefix("more/").split("-")[0] in self.graphs or graph in self.graphs

    def cell(
        self, graph: str, method: str = "ampgcl", runs: int = 10, usual: int = 10, **params: Any
    ) -> Cell:
        """With `tuning=True`, the runs have validation scores only."""
        if method in CONTROLS and graph in FIXED_SPLIT and "card" not in params:  # one score
            runs = usual = 1
        if self.stand_in and method in train.METHODS:
            params["steps"] = min(params.get("steps", 2), 2)
        first = TUNING_SEEDS if params.pop("tuning", False) else 0
        seeds = range(first, first + min(runs, self.most_runs))
        jobs = [Job(self.stand_in or graph, method, seed, params) for seed in seeds]
        if self.wants(graph) and (method in self.peers or method not in PEERS):
            self.asked += jobs
        records = {run: found for run, found in enumerate(map(self.store.get, jobs)) if found}
        self.versions |= {record["versions"] for record in records.values()}
        return Cell(records, min(usual, self.most_runs))

    def few(self, graph: str, method: str = "ampgcl", **params: Any) -> Cell:
        """A cell of a table that has 3 runs throughout."""
        return self.cell(graph, method, 3, 3, **params)
