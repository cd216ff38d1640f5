import json
import sys
from pathlib import Path

import numpy as np
import pytest

import eval as evaluation
import train


@pytest.fixture
def npz(graph, tmp_path):
    def write(name="graph.npz", **labels):
        np.savez(tmp_path / name, edges=graph.adjacency.nonzero(), node_features=graph.x, **labels)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", train.METHODS)
def test_a_run_and_its_evaluation(cli, npz, graph, name):
    printed = cli(
        npz(node_labels=graph.labels), "--method", name, "--runs", 2, "--steps", 4, "--out", "run"
    )
    for part in (
        "90 nodes",
        "neighbours agree",
        "steps=4",
        "raw features",
        "2-hop features",
        "wrote embeddings.npy",
    ):
        assert printed.count(part) == 1
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert len(metrics["accuracy"]) == len(metrics["fit_seconds"]) == 2
    assert metrics["settings"]["steps"] == 4 and "torch" in metrics["versions"]
    model = train.METHODS[name].load("run/model.pt")
    np.testing.assert_allclose(
        model.transform(graph.x, graph.adjacency), np.load("run/embeddings.npy"), atol=1e-5
    )
    assert (
        f"{metrics['accuracy'][0]:.1f}"
        in cli("run", "--plot", main=evaluation.main).split(name.upper())[1]
    )
    assert Path("run/plot.png").read_bytes().startswith(b"\x89PNG")
    assert len(cli("run", "--similar", 7, main=evaluation.main).splitlines()) == 10


def test_labels_cannot_change_an_embedding(cli, npz, graph):
    labellings = [dict(node_labels=graph.labels), dict(node_labels=np.arange(90) // 45), {}]
    for i, labels in enumerate(labellings):
        cli(npz(**labels), "--out", i, "--device", "cpu")
    assert len({Path(f"{i}/embeddings.npy").read_bytes() for i in range(3)}) == 1


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (np.zeros(90), "only one class"),
        (np.arange(90), "too few nodes"),
        (np.full(90, -1), "no labels"),
    ],
)
def test_unscorable_labels_still_give_embeddings(cli, npz, labels, reason):
    assert reason in cli(npz(node_labels=labels), "--out", "run")
    assert reason in cli("run", main=evaluation.main)
    assert len(np.load("run/embeddings.npy")) == 90


def test_presets_by_dataset():
    paper = train.make_model("ampgcl", "texas", "paper", k=5).resolve_settings()
    assert (paper.k, paper.hops) == (5, 10)
    assert train.make_model("ampgcl", "cora", "paper").resolve_settings().hops == 6
    assert train.make_model("ampgcl", "cora").preset == train.TUNED["ampgcl", "cora"]
    assert (
        train.make_model("ampgcl", "cora", "auto").preset
        == train.make_model("ampgcl", "cs").preset
        == "auto"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["coraa"], "'coraa' is not an .npz file or one of demo, cora"),
        (["absent.npz"], "absent.npz"),
        (["--preset", "tuned"], "exists only for cora"),
        (["--k", 0], "k must be"),
        (["--stepz", 3], "--stepz"),
        (["--runs", 0], "--runs must be at least 1"),
        (["--seed", -1], "--seed must be at least 0"),
        (["--nodes", "n.csv"], "--nodes needs --edges"),
        (["--device", "cuda:99"], "is absent"),
        (["--model", "m.pt", "--k", 3], "does not train"),
    ],
)
def test_refusals(refusal, arguments, message):
    assert message in refusal(*arguments)
    assert not list(Path().glob("runs/*"))


def test_an_unwritable_out_is_refused_before_training(refusal, npz, monkeypatch):
    monkeypatch.setattr(train, "make_model", None)
    assert "cannot write to --out" in refusal(npz(), "--out", npz() / "run")


def test_an_earlier_run_is_kept(cli, refusal, npz):
    cli(npz(), "--out", "run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "holds an earlier run" in refusal(npz(), "--out", "run", "--seed", 1)
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before
    cli(npz())
    assert "graph-2" in cli(npz())


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize("step", ["write_text", "replace"])
def test_a_failed_write_leaves_no_half_run(refusal, npz, monkeypatch, error, step):
    real = getattr(Path, step)

    def fail_on_metrics(path, *arguments):
        if path.name == "metrics.json":
            raise error
        return real(path, *arguments)

    Path("run").mkdir()
    Path("run/notes.txt").touch()
    monkeypatch.setattr(Path, step, fail_on_metrics)
    assert refusal(npz(), "--out", "run") in (
        "interrupted",
        "error: [Errno 28] No space left on device",
    )
    assert list(Path("run").iterdir()) == [Path("run/notes.txt")]


def test_evaluation_refusals(cli, refusal, npz, monkeypatch):
    assert "no finished run" in refusal("run", main=evaluation.main)
    cli(npz(), "--out", "run")
    assert "no node has the id 'x'" in refusal("run", "--similar", "x", main=evaluation.main)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "pip install matplotlib" in refusal("run", "--plot", main=evaluation.main)
