import copy
import logging
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import data
from experiments import jobs, measure, report, reproduce, source, store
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


@pytest.mark.parametrize(
    ("file", "old", "new", "served"),
    [
        ("ampgcl.py", "(a_picks_b + b_picks_a) / 2", "a_picks_b", False),
        ("scoring.py", "max_iter=500", "max_iter=5", False),
        ("experiments/peers.py", "Adam", "SGD", False),
        ("ampgcl.py", "# Eq. 9", "# Equation 9", True),
    ],
)
def test_a_run_is_never_served_from_other_code(tmp_path, monkeypatch, file, old, new, served):
    job = jobs.Job("cora", "ampgcl", 1)
    results = store.Store(tmp_path, tmp_path)
    results.put(job, {"main": 50} | store.stamp())
    assert results.get(job)["main"] == 50
    (tmp_path / "experiments").mkdir()
    for path in [*source.ROOT.glob("*.py"), *source.ROOT.glob("experiments/*.py")]:
        shutil.copy(path, tmp_path / path.relative_to(source.ROOT))
    text = (tmp_path / file).read_text("utf-8")
    assert old in text
    (tmp_path / file).write_text(text.replace(old, new), "utf-8")
    monkeypatch.setattr(source, "CODE", source.code_digest(tmp_path))
    assert (store.Store(tmp_path, tmp_path).get(job) is not None) == served


def test_the_experiments_start_without_the_resource_module():
    program = "import sys; sys.modules['resource'] = None; import experiments.reproduce"
    subprocess.run([sys.executable, "-c", program], cwd=source.ROOT, check=True)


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


@pytest.mark.parametrize("params", [{}, {"card": True}])
def test_tuning_runs_never_read_a_test_label(tmp_path, monkeypatch, params):
    job = jobs.Job(reproduce.TINY, "ampgcl", jobs.TUNING_SEEDS, params | {"steps": 1})
    honest = jobs.execute(job, tmp_path)
    graph = copy.deepcopy(jobs.load(reproduce.TINY, tmp_path))
    graph.fixed_splits = [graph.split(job.run)]
    graph.labels[graph.fixed_splits[0].test] = 0
    monkeypatch.setattr(jobs, "load", lambda *_: graph)
    assert jobs.execute(job, tmp_path) == honest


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
