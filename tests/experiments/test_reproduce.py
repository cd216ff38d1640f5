import collections
import dataclasses
import logging
import os
import re

import numpy as np
import pytest

from ampgcl_tools import data, train
from experiments import benchmark, claims, fingerprints, graphs, jobs, plan, report, reproduce
from experiments.cells import Cell, Gain
from experiments.jobs import Job
from experiments.plan import PAPER
from experiments.store import Store


@pytest.fixture(autouse=True)
def offline_and_unchanged(monkeypatch):
    def download(*_):
        raise ValueError("no network")

    monkeypatch.setattr(data, "download", download)
    monkeypatch.setattr(fingerprints, "take", lambda *_: [1.0])


@pytest.fixture
def run(tmp_path, capsys):
    """Runs the command in a folder without datasets, and returns its page and its messages."""

    def main(*arguments):
        reproduce.main([*arguments, f"--out={tmp_path}", f"--data-dir={tmp_path}", "--workers=1"])
        return (tmp_path / "results.md").read_text("utf-8"), capsys.readouterr().err

    return main


@pytest.fixture
def stand_in(graph, monkeypatch):
    """One small graph takes the place of every dataset."""
    bare = dataclasses.replace(graph, x=None)
    monkeypatch.setattr(graphs, "load", lambda name, *_: bare if name == "lastfm" else graph)


def test_every_section_fills_its_part_of_the_page(run, stand_in, tmp_path, monkeypatch):
    def brief(job, graph, python, device):
        """Run the first job of each kind for two steps, and let it stand for the others."""
        kind = (job.method in jobs.CONTROLS, job.method if job.method in special else "")
        kind += (job.params.get("card"), job.params.get("figures"), job.variant == default_card)
        if kind not in made:
            steps = {"steps": 2} if "preset" in job.params else {}
            made[kind] = measure(Job(job.graph, job.method, 0, job.params | steps), graph, python)
        return made[kind]

    special, default_card = ("statistics", "answers"), "ampgcl card=True"
    made, measure, choose = {}, jobs.measure, plan.choose
    monkeypatch.setattr(jobs, "measure", brief)
    monkeypatch.setattr(plan, "choose", lambda *a: [j for j in choose(*a) if j.run % 100 == 0])
    monkeypatch.setattr("experiments.store.write_json", lambda *_: None)
    page, said = run("lastfm", "generated-0.6", "computers", "texas", *plan.UNDONE_ON)
    for figure in ("Table 1", "Tables 2", "Table 4", "Figures 7", "Figure 8", "Figures 9"):
        assert figure in " ".join(page.split())
    for row in ("`v4`", "`r-da`", "200 epochs", "shuffled", "FastRP", "`noise=0.0`", "suggested"):
        assert re.search(rf"^\|.*{re.escape(row)}.*\|$", page, re.M), row
    links = re.findall(r"\]\(([^)#]+)", page)
    assert len([link for link in links if link.endswith(".png")]) == 5
    assert all((tmp_path / link).exists() for link in links) and not re.search(r"\bnan\b", page)
    assert "not measured: Cleora and ProNE" in said and "ProNE" not in page


def test_the_command_resumes_and_a_flag_reruns_one_method(run, stand_in):
    chosen = ("controls", "cora", "--quick")
    page, said = run(*chosen)
    assert "| cora (3) |" in page and "ampgcl" in said and "raw features" in said
    assert run(*chosen) == (page, "")
    _, said = run(*chosen, "--rerun", "raw features")
    assert "raw features" in said and "ampgcl" not in said


def test_graphs_that_cannot_be_had_are_not_measured(run):
    page, said = run("headline", "scorecard", "texas", "flickr", "lastfm")
    assert "|" not in page
    assert all(f"not measured: {name}: " in said for name in ("texas", "flickr", "lastfm"))


def test_a_users_file_is_run_again_when_it_changes(run, graph, tmp_path):
    def with_labels(labels):
        edges = np.transpose(graph.adjacency.nonzero())
        np.savez(tmp_path / "mine.npz", edges=edges, node_features=graph.x, node_labels=labels)
        graphs.load.cache_clear()
        return run(str(tmp_path / "mine.npz"), "statistics", "baselines", "--quick")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "QUICK_PEERS", ["GCN"])
        patch.setattr(plan, "FEW", 1)
        assert "| GCN |" in with_labels(graph.labels)[0]
        assert not with_labels(graph.labels)[1]
        page, said = with_labels(graph.labels // 2)
    assert "ROC AUC" in page and "GCN" in said
    with pytest.raises(SystemExit, match="cannot be scored: the labels have only one class"):
        with_labels(0 * graph.labels)


def test_a_job_that_fails_loses_no_other_and_the_page_is_written(
    run, stand_in, tmp_path, monkeypatch
):
    chosen = [Job("cora", params={"k": 0}), Job("cora", "raw features")]
    monkeypatch.setattr(plan, "choose", lambda *_: chosen)
    with pytest.raises(SystemExit, match="1 failed, the first being cora: ampgcl k=0"):
        run("headline")
    assert "| raw features |" in (tmp_path / "results.md").read_text("utf-8")


def test_a_worker_that_is_killed_loses_only_the_jobs_that_had_started(monkeypatch):
    def attempt(job, *_):
        return (job, {}) if job else os._exit(1)

    monkeypatch.setattr(reproduce, "attempt", attempt)
    records = dict(reproduce.finished(range(20), reproduce.parse([])))
    assert len(records) == 20 and "killed" in records[0]["error"] and not records[19]


@pytest.mark.parametrize(
    ("arguments", "runs"),
    [("", True), ("speed", True), ("--quick", False), ("cora", False), ("--without speed", False)],
)
def test_when_the_benchmark_runs(run, monkeypatch, arguments, runs):
    calls = []
    monkeypatch.setattr(benchmark, "run", lambda *_: calls.append(1) or [])
    run(*arguments.split(), "--report-only")
    assert bool(calls) == runs


def test_every_claim_has_its_runs_in_the_usual_plan(tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.store.write_json", lambda *_: None)
    args = reproduce.parse([])
    store = Store(tmp_path)
    for job in plan.choose(args.sections, args.graphs):
        assert job.graph not in graphs.ON_REQUEST
        store.put(job, {"accuracy": 50, "validation": 50})
    for title, claim in claims.judge(store).items():
        assert min(claim[graph].runs for graph in (*graphs.CITATIONS, "texas")) >= plan.FEW, title
    for method, parts in claims.PARTS.items():
        assert parts.keys() == train.METHODS[method].ABLATIONS.keys()


@pytest.mark.parametrize(
    ("gain", "expected"),
    [
        (Gain(0.4, 0.1, 0.7, 3), claims.HELPS),
        (Gain(-5, -9, -1, 10), claims.HURTS),
        (Gain(0.1, -0.7, 0.9, 10), claims.SAME),
        (Gain(-0.5, -1.2, 0.2, 10), claims.UNDECIDED),
        (Gain(5, 5, 5, 2), claims.UNDECIDED),
    ],
)
def test_verdicts(gain, expected):
    assert claims.verdict(gain) == expected


def test_a_part_helps_where_its_ablation_scores_less(tmp_path):
    store = Store(tmp_path)
    for run in range(3):
        for graph, gain in (("cora", 3), ("citeseer", -3)):
            store.put(Job(graph, run=run, params=PAPER), {"accuracy": 60 + gain + run / 9})
            store.put(Job(graph, run=run, params=PAPER | {"ablation": "v1"}), {"accuracy": 60})
    rows = "\n".join(claims.section(claims.judge(store)))
    assert re.search(r"`v1`\) \| \*\*helps\*\*<br>\+3.1 .* \| \*\*hurts\*\*<br>-2.9", rows)


def test_the_summary_gives_the_verdict_of_most_graphs_that_decide():
    helps, hurts, unsure = Gain(2, 1, 3, 3), Gain(-2, -3, -1, 3), Gain(0, -5, 5, 3)
    judged = collections.defaultdict(dict)
    judged[claims.PRINTED] = dict(cs=helps, cora=hurts, texas=unsure)
    judged["the feature view"] = dict(cora=helps, cs=helps, actor=hurts, texas=unsure)
    judged["the topology view"] = dict(cora=helps, cs=hurts)
    printed, parts = claims.summary(judged)
    assert "is ahead on CS; behind on Cora; undecided on Texas." in printed
    assert "a gain from the feature view (2 of 3); no one verdict on the topology view." in parts


def test_a_sweep_is_compared_with_its_own_seeds(tmp_path, monkeypatch):
    store = Store(tmp_path)
    monkeypatch.setattr(store, "fingerprint", lambda job: [])
    store.put(Job("wisconsin", params=PAPER), {"accuracy": 60})
    store.put(Job("wisconsin", run=10, params=PAPER), {"accuracy": 80})
    store.put(Job("wisconsin", params=PAPER | {"k": 30}), {"accuracy": 61})
    monkeypatch.setattr(report.markdown, "lines", lambda path, panels: panels)
    *_, panels = report.Report(store, [], tmp_path).sweeps()
    curves, _ = panels["Accuracy against k"]
    assert dict(zip(*curves["wisconsin"], strict=True))[30] == 1


def test_seeds_on_one_split_are_averaged_and_never_counted_as_runs():
    ours = Cell("texas", {run: {"accuracy": run} for run in (0, 1, 2, 10, 11, 12, 23)})
    theirs = Cell("texas", {run: {"accuracy": 2 * run} for run in (0, 1, 2, 4)})
    gain = ours.minus(theirs)  # 5, 4 and 3
    assert (gain.mean, gain.runs) == (4, 3)
    on_one_split = dataclasses.replace(ours, graph="cora").minus(theirs)
    assert gain.high - 4 == pytest.approx((on_one_split.high - 4) * 2**0.5)


def test_runs_on_validation_nodes_are_never_mixed_with_test_runs(tmp_path):
    store = Store(tmp_path)
    store.put(Job("cora"), {"accuracy": 60})
    store.put(Job("cora", run=jobs.TUNING_RUNS), {"accuracy": 90})
    assert Cell.read(store, "cora").mean() == 60
    assert Cell.read(store, "cora", first=jobs.TUNING_RUNS).mean() == 90


def test_the_best_baseline_needs_them_all_and_is_chosen_on_validation_nodes(tmp_path):
    store = Store(tmp_path)
    for place, name in enumerate(claims.BASELINES):
        assert not claims.best_baseline(store, "texas").records
        store.put(Job("texas", name), {"accuracy": 60 - place, "validation": place})
    assert claims.best_baseline(store, "texas").mean() == 60 - place


@pytest.mark.parametrize("method", ["ampgcl", "GCN"])
def test_tuning_runs_never_read_a_test_label(graph, method):
    job = Job("generated", method, jobs.TUNING_RUNS, {"card": True, "epochs": 2})
    split = graph.split(job.run)
    blanked = dataclasses.replace(graph, labels=graph.labels.copy(), fixed_splits=[split])
    blanked.labels[split.test] = 0
    assert jobs.measure(job, blanked) == jobs.measure(job, graph)


@pytest.mark.parametrize("kind", graphs.SPOILED)
def test_spoiled_features_say_less_and_leave_the_graph_alone(kind):
    graph = data.generate(300, features=40, signal=1)
    before = graph.x.copy()
    spoiled = dataclasses.replace(graph, x=graphs.spoil(graph, kind, 0))
    whole, left = (jobs.measure(Job("", "raw features", 0, plan.CARD), g) for g in (graph, spoiled))
    assert left["many"] < whole["many"] - 10 and np.array_equal(graph.x, before)


@pytest.mark.parametrize("method", ["ampgcl", "GCN", "answers"])
def test_the_device_reaches_every_network(graph, method):
    with pytest.raises((ValueError, RuntimeError), match="abacus"):
        jobs.measure(Job("generated", method), graph, device="abacus")


def test_a_job_sets_the_logs_level_back(stand_in, tmp_path):
    log = logging.getLogger("ampgcl")
    log.setLevel(logging.INFO)
    assert jobs.execute(Job("cora", "statistics"), tmp_path)["nodes"] == 90
    assert log.level == logging.INFO
