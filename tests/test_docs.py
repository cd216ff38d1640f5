"""The docs' examples run, and what they name exists."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ampgcl

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
PAGES |= {path.parent.name: path for path in ROOT.glob("tests/models/*/examples.md")}


def text(page):
    return PAGES[page].read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples(page, cli):
    names = {  # which the README leaves to its reader
        "edge_frame": pd.DataFrame({"source": ["ann", "bob"], "target": ["bob", "cy"]}),
        "node_frame": pd.DataFrame({"user": ["ann", "bob", "cy"], "age": [3, 9, 4], "zip": 4051}),
    }
    for block in blocks(page, "python"):
        exec(block, names)
        assert np.isfinite(names.get("z", 0)).all()
    assert names["z"].dtype == np.float32


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_tests_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", text(page)):
        path = PAGES[page].parent / target
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/*.py"))
    assert all(f"def {name}(" in tests for name in re.findall(r"`(test_\w+)`", text(page)))


def test_the_settings_page_is_true(method):
    section = text("settings.md").split(f"## {method.__name__}")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| (\S+) \| (\S+)[^|]*\| (.*) \|$", section, re.M)
    chosen = method.choose_settings(ampgcl.Measures(1000, 100, 5))
    paper = vars(method(preset="paper").resolve_settings())
    for row, field in zip(rows, dataclasses.fields(method.Settings), strict=True):
        default = "`auto`" if field.name in chosen else str(field.default)
        assert row[:3] == (field.name, default, str(paper[field.name]))
        assert row[3].startswith(field.metadata["help"])


def test_the_readmes_accuracies_are_those_of_the_results():
    def row(page, title):
        cells = re.search(rf"^\| {re.escape(title)}[^|]*(.*)", text(page), re.M)[1]
        return re.findall(r"\| (\d+\.\d)", cells)

    assert row("README.md", "the default") == row("results.md", "**AMPGCL**") != []
    assert row("README.md", "`--preset paper`") == row("results.md", "AMPGCL, `paper`") != []
