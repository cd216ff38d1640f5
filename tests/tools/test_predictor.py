"""Predicted labels, from Python and from train.py."""

import csv
import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

from ampgcl import as_adjacency
from ampgcl_tools import answer_files, answers, data, predictor, run_folder, scoring


def noise(nodes, width=8, seed=0):
    return np.random.default_rng(seed).standard_normal((nodes, width), np.float32)


def first(count, labels):
    return np.where(np.arange(len(labels)) < count, labels, -1)


def accuracy(found, truth):
    return np.mean(found.labels == truth[found.nodes])


@pytest.mark.parametrize("with_graph", [False, True])
@pytest.mark.parametrize(("n_classes", "signal"), [(2, 0.2), (5, 0), (5, 0.3), (5, 1)])
def test_confidence_is_the_chance_of_being_right(n_classes, signal, with_graph):
    graph = data.generate(4000, features=16, n_classes=n_classes, signal=signal, homophily=0.5)
    labels = first(1000, graph.labels)
    found = answers.predict_labels(graph.x, labels, graph=graph if with_graph else None)
    assert found.nodes.tolist() == list(range(1000, 4000))
    surplus = found.confidence - (found.labels == graph.labels[1000:])
    assert np.abs(np.bincount((5 * found.confidence).astype(int), surplus)).sum() / 3000 < 0.05


@pytest.mark.parametrize("homophily", [0, 0.9])
def test_neighbours_labels_are_used_whether_alike_or_opposite(homophily):
    graph = data.generate(600, n_classes=2, homophily=homophily, degree=10)
    edges_only = data.Graph("", None, graph.adjacency)
    labels = first(300, graph.labels)
    assert accuracy(answers.predict_labels(noise(600), labels), graph.labels) < 0.6
    found = answers.predict_labels(noise(600), labels, graph=edges_only)
    assert accuracy(found, graph.labels) > 0.9


@pytest.mark.parametrize("words", [0, 300])
@pytest.mark.parametrize("unit", [1e-6, 1e25])
def test_a_band_of_one_column_is_found(words, unit):
    column = noise(800, 3, seed=1)
    x = sp.hstack([sp.csr_array(unit * column), sp.csr_array(noise(800, words, seed=2) > 2)])
    truth = (abs(column[:, 0]) < 0.7).astype(int)
    graph = data.Graph("", x, data.generate(800).adjacency)
    assert accuracy(answers.predict_labels(noise(800), first(400, truth), graph=graph), truth) > 0.9


def test_labels_that_nothing_explains_get_no_confidence():
    """A node's own label must not come back along the edges, or the weights would trust it."""
    ends = np.arange(1200).reshape(2, -1)  # pairs, so every second step leads home
    graph = data.Graph("", None, as_adjacency(ends, 1200), labels=np.arange(1200) % 2)
    labels = np.random.default_rng(0).integers(-1, 2, 1200)
    assert answers.predict_labels(noise(1200), labels, graph=graph).confidence.mean() < 0.58


@pytest.mark.parametrize("counts", [(8, 7, 7), (3, 2, 2), (12, 2, 1), (30, 29, 29)])
@pytest.mark.parametrize("shared", [0, 3])
def test_a_few_uneven_labels_are_enough(counts, shared):
    truth = np.arange(300) % 3
    z = shared + np.eye(3, 8)[truth] + 0.1 * noise(300)
    labels = np.where(np.arange(300) // 3 < np.array(counts)[truth], truth, -1)
    assert accuracy(answers.predict_labels(z, labels), truth) > 0.95


@pytest.mark.parametrize("edges", [None, [[0], [3]], [[], []]])
def test_one_label_a_class_is_enough_and_one_class_is_not(edges):
    z = np.eye(2)[[0, 1, 1, 0]]
    graph = edges and data.Graph("", None, as_adjacency(np.array(edges, int), 4))
    found = answers.predict_labels(z, np.array([4, 7, -1, -1]), graph=graph)
    assert found.labels.tolist() == [7, 4]
    assert not len(answers.predict_labels(z, np.array([4, 7, 7, 4]), graph=graph).nodes)
    with pytest.raises(ValueError, match="two classes"):
        answers.predict_labels(z, np.array([4, 4, -1, -1]), graph=graph)
    with pytest.raises(ValueError, match="the same nodes"):
        answers.predict_labels(z, np.array([4, 7, -1]), graph=graph)


def test_a_sample_of_the_labels_keeps_every_class(graph, monkeypatch):
    monkeypatch.setattr(predictor, "MOST_ROWS", 10)
    labels = first(60, graph.labels)
    labels[[3, 17, 41]] = [5, 6, 7]
    nodes, probabilities = answers.predict_probabilities(graph.x, labels, graph=graph)
    assert probabilities.shape == (len(nodes), 6)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def train_on(cli, graph, labels):
    np.savez("g.npz", edges=graph.adjacency.nonzero(), node_features=graph.x, node_labels=labels)
    return cli("g.npz", "--steps", 2, "--out", "run")


def test_test_labels_change_no_prediction_that_is_scored_on_them(cli, graph, monkeypatch):
    train_on(cli, graph, first(70, graph.labels))
    run = run_folder.read_run("run")
    changed = run.labels.copy()
    changed[run.split.test] = (changed[run.split.test] + 1) % 3
    scored = []
    written = []
    monkeypatch.setattr(scoring, "classifier_scores", lambda *given: scored.append(given))
    for labels in (run.labels, changed):
        answer_files.write_predictions(dataclasses.replace(run, labels=labels))
        written.append(rows("run/probabilities.csv"))
    np.testing.assert_array_equal(scored[0][0], scored[1][0])
    assert (scored[0][2] != scored[1][2]).all()
    assert written[0] != written[1]  # which do learn from every label


def test_a_rare_class_can_be_ranked(cli):
    graph = data.generate(3000, features=4, signal=0)
    fraud = graph.x[:, 0] + 3 * noise(3000, seed=1)[:, 0] > 6.2
    printed = train_on(cli, graph, first(2000, fraud.astype(int)))
    heading, *ranked = rows("run/probabilities.csv")
    assert heading == ["id", "0", "1"]
    assert [row[0] for row in ranked] == [row[0] for row in rows("run/predictions.csv")[1:]]
    chances = np.array(ranked, float)[:, 2]
    assert roc_auc_score(fraud[2000:], chances) > 0.6
    assert chances.mean() == pytest.approx(fraud.mean(), abs=0.015)
    assert "rank them by probabilities.csv" in printed
    assert "avg. precision" in printed
    scores = json.loads(Path("run/metrics.json").read_text())["scores"]
    rate = 100 * fraud[run_folder.read_run("run").split.test].mean()
    assert scores["largest class"][0]["accuracy"] == pytest.approx(100 - rate)
    assert scores["largest class"][0]["average_precision"] == pytest.approx(rate)
    assert scores["predictions"][0]["average_precision"] > rate


def test_ends_that_share_no_id_are_two_kinds(cli):
    rng = np.random.default_rng(0)
    edges = [f"u{user},p{2 * rng.integers(10) + user % 2}" for user in list(range(40)) * 4]
    Path("e.csv").write_text("\n".join(["source,target", *edges]))
    users = [f"u{user},{'fm'[user % 2] * (user > 3)}" for user in range(40)]
    Path("n.csv").write_text("\n".join(["id,sex", *users]))
    cli("--edges=e.csv", "--nodes=n.csv", "--label=sex", "--out=run")
    predicted = [row[:2] for row in rows("run/predictions.csv")[1:]]
    assert predicted == [[f"u{user}", "fm"[user % 2]] for user in range(4)]


@pytest.mark.parametrize("form", [list, lambda labels: pd.Series(labels, range(500, 560))])
def test_frames_and_lists_give_what_arrays_give(form):
    labels = first(30, np.arange(60) % 3)
    frame = pd.DataFrame(noise(60), index=range(60, 0, -1))
    found = answers.predict_labels(frame, form(labels))
    np.testing.assert_allclose(found, answers.predict_labels(noise(60), labels), 1e-4)


@pytest.mark.parametrize("labels", [["a", "b", ""], [0, 1, np.nan], [0, 1, None], [[0], [1], [-1]]])
def test_labels_that_are_not_class_numbers_are_refused(labels):
    with pytest.raises(ValueError, match="class number for each node, with -1"):
        answers.predict_labels(noise(60), labels * 20)
