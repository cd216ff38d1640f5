"""Labels become classes by one rule, in node tables and .npz files."""

from pathlib import Path

import numpy as np
import pytest

from ampgcl import AMPGCL
from ampgcl_tools import train
from ampgcl_tools.embedder import Embedder


@pytest.fixture(params=["table", "npz"])
def read(request, tmp_path, monkeypatch):
    """Reads a path of nodes that have these labels."""
    monkeypatch.chdir(tmp_path)

    def read(labels, *flags):
        path = np.arange(len(labels) - 1)
        np.savez("g.npz", edges=[path, path + 1], node_labels=labels)
        Path("e.csv").write_text("from,to\n" + "".join(f"n{i},n{i + 1}\n" for i in path))
        rows = (f'n{i},"{label}"\n' for i, label in enumerate(labels))
        Path("n.csv").write_text("id,y\n" + "".join(rows))
        files = {"npz": "g.npz", "table": "--edges e.csv --nodes n.csv --label y"}[request.param]
        return train.read_graph(train.parse([*files.split(), *flags]))

    read.form = request.param
    return read


@pytest.mark.parametrize(
    "pair", [(1e-7, 2e-7), (2**53, 2**53 + 1), (-3, -2), (-1, 1), (-1.0, 1.0), ("1_0", "2_0")]
)
def test_two_values_are_two_classes(read, pair, caplog):
    assert read([*pair, *pair]).labels.tolist() == [0, 1, 0, 1]
    assert "unlabelled" not in caplog.text


def test_spellings_and_gaps(read):
    assert read([1, np.nan, 2.5, 1]).labels.tolist() == [0, -1, 1, 0]
    assert read(["10", "9", "NA", "9.0"]).labels.tolist() == [1, 0, -1, 0]
    graph = read(["Red", "red", "", "blue", "red"])
    assert graph.labels.tolist() == [1, 1, -1, 0, 1] and graph.class_names == ["blue", "red"]


@pytest.mark.parametrize(
    "labels", [[0, -1, 1], [0.0, -999.0, 1.0], ["a", "Unknown", "b"], ["a", "unlabeled", "b"]]
)
def test_a_mark_for_no_label_is_never_a_class_unremarked(read, labels, caplog):
    graph = read(labels * 2)
    if (read.form, labels[1]) != ("npz", -1):  # which that format defines
        assert len(graph.class_names) == 3
        graph = read(labels * 2, *caplog.messages[-1].split()[-2:])
    assert graph.labels.tolist() == [0, -1, 1] * 2


PRICES = np.random.default_rng(0).integers(100, 5000, 60)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (PRICES, "different numbers.* regressor"),
        (np.tile(PRICES[:15] / 7, 40), "15 different numbers"),
        ([f"${price:,}" for price in PRICES], "different numbers"),
        (["art;jazz", "jazz", "art;golf", "golf"], "several labels, as in 'art;"),
        (["a|b", "b|c", "a|c", "c|d"], "several labels"),
        (["['a', 'b']", "['b']", "[]"], "several labels"),
        (["1,2", "2", "3,1", "3"], "several labels"),
    ],
)
def test_what_is_not_classes_is_refused(read, labels, message):
    with pytest.raises(ValueError, match=message):
        read(labels)
    if read.form == "table":
        assert len(read(labels, "--categorical", "y").class_names) == len(set(labels))
        assert Embedder(AMPGCL(steps=1), label="y").fit("e.csv", "n.csv").table()["columns"] == []


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(40),
        np.tile(PRICES[:12], 20),
        np.arange(1, 11) / 2,
        ["Salem, OR", "Portland, OR", "Portland, ME", "New York, New York"],
        ["Sales", "Sales, EMEA", "Legal"],
    ],
)
def test_classes_that_only_look_otherwise(read, labels):
    assert len(read(labels).class_names) == len(set(labels))


def test_a_whole_number_among_words_is_one_class_however_it_is_written(read):
    assert read(["1", "1", "1.0", "2", "other"]).class_names == ["1", "2", "other"]
