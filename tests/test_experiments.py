import logging
import re

import numpy as np
import pytest

import ampgcl
import data
import eval as evaluation
import train
from ampgcl import AMPGCL
from experiments import jobs, measure, report, reproduce, store, tune
from experiments.peer_settings import PEERS
from experiments.sections import SECTIONS


@pytest.fixture(autouse=True)
def restore_the_log():
    yield
    logging.getLogger("ampgcl").setLevel(logging.NOTSET)


def test_the_tiny_reproduction_writes_every_section_and_resumes(tmp_path, capsys):
    flags = ["--tiny", f"--out={tmp_path}"]
    reproduce.main(flags)
    report = (tmp_path / "results.md").read_text("utf-8")
    assert report.count("\n## ") == len(SECTIONS) and "It held" in report
    assert {"ablations.png", "sweeps.png", "tsne.png"} <= {
        p.name for p in tmp_path.glob("figures/*")
    }
    links = re.findall(r"\]\(([^)#]+)", report)
    assert links and all((tmp_path / link).exists() for link in links)
    assert "min left" in capsys.readouterr().err
    reproduce.main(flags)
    assert "min left" not in capsys.readouterr().err
    assert (tmp_path / "results.md").read_text("utf-8") == report


def test_a_dataset_that_cannot_be_had_is_listed(tmp_path, monkeypatch):
    def offline(*_):
        raise ValueError("no network")

    monkeypatch.setattr(data, "download", offline)
    reproduce.main(
        ["statistics", "accuracy", "texas", f"--out={tmp_path}", f"--data-dir={tmp_path}"]
    )
    assert "Not measured, for lack of files: texas" in (tmp_path / "results.md").read_text("utf-8")


def only_for_measurements(graph):
    return ampgcl.choose_settings(graph) | ({} if graph.counts else {"k": 3})


@pytest.mark.parametrize(
    ("params", "change"),
    [
        (
            {},
            lambda patch: patch.setattr(
                AMPGCL, "choose_settings", staticmethod(only_for_measurements)
            ),
        ),
        ({}, lambda patch: patch.setitem(train.TUNED["ampgcl", "cora"], "gcn_pace", 0.05)),
        ({}, lambda patch: patch.setattr(evaluation, "STRENGTHS", (1,))),
        ({"preset": "paper"}, lambda patch: patch.setitem(ampgcl.PAPER, "tau", 2.0)),
        ({"ablation": "v6"}, lambda patch: patch.setitem(ampgcl.ABLATIONS["v6"], "dim", 384)),
    ],
)
def test_a_changed_setting_is_never_served_from_an_old_result(
    tmp_path, monkeypatch, params, change
):
    job = jobs.Job("cora", "ampgcl", 1, params)
    store.Store(tmp_path, tmp_path).put(job, {"main": 50})
    results = store.Store(tmp_path, tmp_path)
    assert results.get(job)["main"] == 50
    change(monkeypatch)
    assert results.get(job) is None


@pytest.mark.parametrize(
    ("margins", "outcome"),
    [
        ([1, 2, np.nan], "It held."),
        ([1, 2, -1], "It held in part: true in 2 of 3 cases."),
        ([1, 0, -1], "It mostly failed: true in 1 of 3 cases."),
        ([-1], "It did not hold."),
        ([np.nan], "Not measured."),
    ],
)
def test_verdicts(margins, outcome):
    assert outcome in report.verdict("it is so", margins, "")


def test_gains_pair_runs_by_seed():
    scores = ({0: 10, 2: 31}, {1: 20, 2: 30})
    after, before = (report.Cell({r: {"main": v} for r, v in s.items()}, 3) for s in scores)
    assert after.over(before) == "+1.0 (1)"


@pytest.mark.parametrize("method", tune.SPACES)
def test_tuning_runs_never_score_test_nodes(tmp_path, monkeypatch, method):
    monkeypatch.setattr(evaluation, "score", None)
    params = {name: values[0] for name, values in tune.SPACES[method].items()} | {"steps": 1}
    record = jobs.execute(jobs.Job(reproduce.TINY, method, jobs.TUNING_SEEDS, params), tmp_path)
    assert set(record) == {"validation", "width"}


@pytest.mark.parametrize("name", PEERS)
def test_each_peer_lowers_its_loss(graph, name):
    pytest.importorskip("torch_geometric")
    from experiments import peers

    fit = peers.fit(name, graph, graph.split(0), epochs=15)
    assert len(fit.z) == 90 and min(fit.losses[-5:]) < fit.losses[0]


@pytest.mark.parametrize("method", ["AMPGCL", "MVUGRL", "paper"])
def test_the_benchmark_measures_every_stage(tmp_path, method):
    record = measure.measure(measure.Case("200d3", method, whole=False), "cpu", tmp_path)
    assert {"features", "kNN", "hops", "steps", "encode", "epoch", "memory"} <= set(record)
    assert measure.make_graph("200d3", tmp_path).adjacency.sum(axis=1).max() == 3
