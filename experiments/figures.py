"""The report's pictures. Each function saves one, and returns the Markdown that shows it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from experiments.report import Cell, Plan

Curves = Mapping[str, tuple[Any, Any]]  # label -> x, y


def save(plan: Plan, name: str, panels: Mapping[str, Any], draw: Callable[[Any, Any], None]) -> str:
    """A panel for each title, at most four in a row, drawn by draw(axes, contents)."""
    if not (plan.drawing and panels):
        return ""
    from matplotlib.figure import Figure

    columns, rows = min(4, len(panels)), math.ceil(len(panels) / 4)
    figure = Figure(figsize=(max(6, 4 * columns), 3.8 * rows), layout="constrained")
    for place, (title, contents) in enumerate(panels.items(), start=1):
        draw(figure.add_subplot(rows, columns, place, title=title), contents)
    keys = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    if named := [line for label, line in keys.items() if not str(label).startswith("_")]:
        figure.legend(handles=named, loc="outside lower center", ncols=len(named), frameon=False)
    plan.figures.mkdir(parents=True, exist_ok=True)
    figure.savefig(plan.figures / f"{name}.png", dpi=90)
    return f"![{'; '.join(panels)}]({plan.figures.name}/{name}.png)"


def lines(plan: Plan, name: str, panels: Mapping[str, tuple[Curves, dict[str, Any]]]) -> str:
    """Each panel has its curves, and its axes' properties. Named x values are not joined."""

    labels = list(dict.fromkeys(label for curves, _ in panels.values() for label in curves))

    def draw(axes: Any, panel: tuple[Curves, dict[str, Any]]) -> None:
        from matplotlib.ticker import LogLocator

        for label, (x, y) in panel[0].items():
            style = "o" if isinstance(x[0], str) else "o-" if len(x) < 12 else "-"
            axes.plot(x, y, style, label=label, color=f"C{labels.index(label)}")
        axes.set(**panel[1])
        axes.grid(alpha=0.3)
        if axes.get_yscale() == "log":  # 0.2, not 2 x 10^-1
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")

    def measured(curves: Curves) -> bool:
        return any(np.isfinite(y).any() for _, y in curves.values())

    return save(plan, name, {t: panel for t, panel in panels.items() if measured(panel[0])}, draw)


def points(plan: Plan, name: str, panels: Mapping[str, Mapping[str, Cell]]) -> str:
    """Each cell's mean and deviation, with a line through the first."""

    def draw(axes: Any, cells: Mapping[str, Cell]) -> None:
        means = [cell.mean() for cell in cells.values()]
        deviations = [np.std(cell.values()) for cell in cells.values()]
        axes.errorbar(list(cells), means, deviations, fmt="o", capsize=3)
        axes.axhline(means[0], color="grey", linestyle=":")
        axes.set(ylabel="accuracy, %")

    whole = {t: cells for t, cells in panels.items() if all(c.records for c in cells.values())}
    return save(plan, name, whole, draw)


def maps(plan: Plan, name: str, panels: Mapping[str, Sequence[Sequence[int]]]) -> str:
    """Each panel has its points' x, y and class."""

    def draw(axes: Any, columns: Sequence[Sequence[int]]) -> None:
        x, y, labels = columns
        axes.scatter(x, y, c=labels, cmap="tab10", vmin=0, vmax=9, s=5, linewidths=0)
        axes.set(xticks=[], yticks=[])

    return save(plan, name, panels, draw)
