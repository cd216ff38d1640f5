import argparse
import contextlib
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import ampgcl
from ampgcl_tools import console, run_folder, scoring, train
from ampgcl_tools import eval as evaluation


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


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        """The lines as they end up, once each carriage return has had its effect."""
        lines = []
        for written in self.getvalue().split("\n"):
            line = ""
            for part in written.split("\r"):
                line = part + line[len(part) :]
            lines.append(line.rstrip())
        return lines


def test_a_terminal_shows_each_stage_and_keeps_none(cli, npz, graph):
    terminal = Terminal()
    with contextlib.redirect_stdout(terminal), contextlib.redirect_stderr(terminal):
        cli(npz(node_labels=graph.labels), "--steps", 2, "--out", "run")
        cli("run", "--clusters", 2, main=evaluation.main)
    screen = "\n".join(terminal.screen())
    for stage in ("reading the", "writing the run", "scoring the 2-hop", "finding the clusters"):
        assert stage in terminal.getvalue()
        assert stage not in screen
    assert re.search(r"^step 2/2, loss [\d.]+, 0 s left$", screen, re.MULTILINE)
    assert screen.endswith("clusters.csv\n")


def test_a_log_shows_only_the_stages_that_last(capsys, monkeypatch):
    with console.log_to_console(verbose=True):
        monkeypatch.setattr(console, "LOG_SECONDS", 3600)
        ampgcl.stage("brief")
        brief = console.status.timer
        monkeypatch.setattr(console, "LOG_SECONDS", 0)
        ampgcl.stage("lasting")
        console.status.timer.join()
        console.log.debug("no stage")
    brief.join()
    assert capsys.readouterr() == ("", "lasting\n")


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
    assert train.make_model("ampgcl", "cora").preset == "auto"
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
        (["--preset", "tuned"], "invalid choice"),
        (["--k", 0], "k must be"),
        (["--stepz", 3], "--stepz"),
        (["--runs", 0], "--runs must be at least 1"),
        (["--seed", -1], "--seed must be at least 0"),
        (["--nodes", "n.csv"], "--nodes needs --edges"),
        (["--day-first"], "--day-first needs --edges"),
        (["g.graphml"], "write --edges g.graphml"),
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
    message = refusal(npz(), "--out", "run")
    assert re.match("interrupted|error: No space left on device while writing the run", message)
    assert list(Path("run").iterdir()) == [Path("run/notes.txt")]


def test_evaluation_refusals(cli, refusal, npz, monkeypatch):
    assert "no finished run" in refusal("run", main=evaluation.main)
    cli(npz(), "--out", "run")
    assert "no node has the id 'x'" in refusal("run", "--similar", "x", main=evaluation.main)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in refusal("run", "--plot", main=evaluation.main)


def test_help_lists_the_table_options(cli, capsys):
    with pytest.raises(SystemExit):
        cli("--help")
    said = " ".join(capsys.readouterr().out.split())
    assert "--no-bipartite" in said and re.search(r"--steps STEPS [^\[]*\[chosen by auto\]", said)


def test_a_notebook_can_run_both_commands(cli, npz, graph):
    notebook = io.StringIO()  # like Jupyter's streams, it is no file
    with contextlib.redirect_stdout(notebook), contextlib.redirect_stderr(notebook):
        cli(npz(node_labels=graph.labels), "--steps", 2, "--out", "run")
        cli("run", main=evaluation.main)
    assert notebook.getvalue().count("raw features") == 2


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX pipe")
def test_a_reader_that_leaves_stops_nothing(npz, graph, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    commands = [
        [train.__file__, npz(node_labels=graph.labels), "--steps=2", "--out=run"],
        [evaluation.__file__, "run", "--similar=1"],
    ]
    for command in commands:
        streams = {"stdout": writer, "stderr": subprocess.PIPE, "text": True}
        done = subprocess.run([sys.executable, *command], cwd=tmp_path, **streams)
        assert done.returncode == 0
        assert "BrokenPipe" not in done.stderr
    os.close(writer)
    assert "accuracy" in json.loads((tmp_path / "run/metrics.json").read_text())


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.mark.parametrize("stage", ["score", "score_controls"])
def test_ctrl_c_while_scoring_keeps_the_run(cli, refusal, npz, graph, monkeypatch, stage):
    with monkeypatch.context() as patch:
        patch.setattr(scoring, stage, raising(KeyboardInterrupt))
        assert refusal(npz(node_labels=graph.labels), "--out", "run") == "interrupted"
    assert len(np.load("run/embeddings.npy")) == 90
    assert "accuracy" in cli("run", main=evaluation.main)


@pytest.mark.parametrize("stage", ["make_model", "describe_run", "save"])
def test_sigterm_leaves_nothing(refusal, npz, monkeypatch, stage):
    earlier = signal.getsignal(signal.SIGTERM)
    owner = train.Embedder if stage == "save" else train
    monkeypatch.setattr(owner, stage, lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    assert refusal(npz(), "--out", "run") == "interrupted"
    assert not Path("run").exists()
    assert signal.getsignal(signal.SIGTERM) == earlier


def test_the_next_run_clears_what_a_killed_one_left(cli, npz):
    Path("run", run_folder.SCRATCH).mkdir(parents=True)
    Path("run", run_folder.SCRATCH, "embeddings.csv").touch()
    Path("run", run_folder.LOCK).touch()
    cli(npz(), "--out", "run")
    assert not list(Path("run").glob(".*"))
    assert not Path("run/embeddings.csv").exists()


def test_a_second_run_into_a_folder_is_refused_before_training(refusal, npz, monkeypatch):
    monkeypatch.setattr(train, "make_model", None)
    with run_folder.claimed(Path("run"), "") as out, run_folder.staged(out) as scratch:
        (scratch / "nodes.json").write_text("the first run's")
        for _ in range(2):  # a refusal must not free the folder
            assert "another run is writing to run" in refusal(npz(), "--out", "run")
    assert Path("run/nodes.json").read_text() == "the first run's"


def test_runs_at_once_get_a_folder_each(cli):
    with run_folder.claimed(None, "g") as first, run_folder.claimed(None, "g") as second:
        assert first != second


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
def test_files_are_made_under_the_folders_own_permissions(tmp_path):
    """On Windows a file keeps those of the folder that it was made in."""
    (tmp_path / "run").mkdir()
    with run_folder.staged(tmp_path / "run") as scratch:
        assert scratch.stat().st_mode == (tmp_path / "run").stat().st_mode


@pytest.mark.parametrize("name", run_folder.CHECKED)
def test_another_runs_file_is_refused(cli, refusal, graph, name):
    for out, order in (("run", np.arange(90)), ("other", np.arange(90)[::-1])):
        arrays = dict(node_features=graph.x[order], node_labels=graph.labels[order])
        np.savez("g.npz", edges=graph.adjacency.nonzero(), **arrays)
        cli("g.npz", "--steps", 2, "--out", out)
    Path("other", name).replace(Path("run", name))
    message = refusal("run", "--links", 1, main=evaluation.main)
    assert f"{name} was changed, or is from another run" in message


def test_an_older_run_refuses_nodes_of_another_count(refusal):
    models = Path(__file__).parent / "models"
    shutil.copytree(models / "format-3/table/run", "run")
    shutil.copy(models / "format-1/table/run/nodes.json", "run")
    assert "nodes.json has 36 rows, but the run had 60" in refusal("run", main=evaluation.main)


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: np.empty(2**60, np.int8),
        lambda: torch.empty(2**60, dtype=torch.int8),
        lambda: bytearray(2**60),
        raising(RuntimeError("std::bad_alloc")),
        raising(ImportError("libx.so: failed to map segment from shared object")),
    ],
)
def test_a_failed_allocation_names_its_stage(refusal, npz, monkeypatch, allocate):
    monkeypatch.setattr(train.Embedder, "save", lambda *_: allocate())
    assert "out of memory while writing the run" in refusal(npz(), "--steps", 2, "--out", "run")
    assert not Path("run").exists()


def test_a_fault_of_ours_keeps_its_traceback(cli, npz, monkeypatch):
    monkeypatch.setattr(train, "make_model", raising(RuntimeError("shapes differ")))
    with pytest.raises(RuntimeError, match="shapes differ"):
        cli(npz())


def test_a_file_size_limit_is_named(refusal, npz):
    resource = pytest.importorskip("resource")
    path = npz()
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
    try:
        message = refusal(path, "--steps", 2, "--out", "run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "File too large while writing the run" in message
    assert not Path("run").exists()


def test_a_failed_plot_keeps_the_earlier_one(cli, refusal, npz, monkeypatch):
    def write_half(canvas, target, **options):
        with contextlib.ExitStack() as stack:
            file = target if hasattr(target, "write") else stack.enter_context(open(target, "wb"))
            file.write(b"half")
        raise OSError(28, "No space left on device")

    cli(npz(), "--out", "run")
    Path("run/plot.png").write_bytes(b"earlier")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", write_half)
    assert "No space left" in refusal("run", "--plot", main=evaluation.main)
    assert Path("run/plot.png").read_bytes() == b"earlier"


@pytest.mark.parametrize("name", ["metrics.json", "nodes.json", "embeddings.npy"])
def test_a_cut_off_file_is_named(cli, refusal, npz, name):
    cli(npz(), "--out", "run")
    path = Path("run", name)
    path.write_bytes(path.read_bytes()[:30])
    assert f"{name} is cut off" in refusal("run", main=evaluation.main)


def test_one_dimensional_features_are_named(refusal, graph):
    np.savez("g.npz", edges=graph.adjacency.nonzero(), node_features=graph.x[:, 0])
    assert "node_features must have a row for each node, got shape (90,)" in refusal("g.npz")


def test_escape_codes_stay_text(cli, refusal):
    red = "\x1b[31mbob\x9b"
    Path("e.csv").write_text(f"from,to,\x1b[2J\nann,{red},1\nann,cy,1\n", "utf-8")
    Path("n.csv").write_text("id\nann\ncy\n")
    printed = cli("--edges", "e.csv", "--nodes", "n.csv", "--out", "run")
    printed += cli("run", "--similar", "ann", main=evaluation.main)
    printed += refusal("--edges", "e.csv", "--weight", "absent")
    assert printed.count(r"\x1b[31mbob\x9b") == 2
    assert "\x1b" not in printed
    assert red in Path("run/embeddings.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("cards", "flags", "message"),
    [
        (1, [], "this machine has 1: pass --nproc-per-node 1 or --device cpu"),
        (0, ["--device", "cuda"], "this machine has 0: pass --device cpu"),
        (2, ["--device", "cuda:1"], "cannot share --device cuda:1.*CUDA_VISIBLE_DEVICES"),
    ],
)
def test_workers_need_a_card_each(refusal, monkeypatch, cards, flags, message):
    for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "2")
    monkeypatch.setattr(ampgcl, "as_device", lambda name: torch.device("cuda"))
    monkeypatch.setattr("torch.cuda.device_count", lambda: cards)
    assert re.search(message, refusal(*flags))


def test_each_worker_takes_its_own_card(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert train.own_gpu("cuda") == "cuda:1"
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    assert train.own_gpu("cuda:3") == "cuda:3"


@pytest.mark.parametrize(("usable", "backend"), [("cuda", "nccl"), ("cpu", "gloo")])
def test_workers_take_the_usable_device_and_wait_for_the_first(monkeypatch, usable, backend):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setattr(ampgcl, "as_device", lambda name: torch.device(usable))
    monkeypatch.setattr(torch, "cuda", mock.Mock(device_count=lambda: 2, is_available=lambda: True))
    monkeypatch.setattr(train, "dist", mock.Mock())
    args = argparse.Namespace(device=None)
    with train.workers(args):
        call = train.dist.init_process_group.call_args
    assert args.device.startswith(usable)
    assert call.args == (backend,)
    assert call.kwargs["timeout"] >= timedelta(days=1)


def test_help_and_a_run_without_labels_load_no_scikit_learn(npz, tmp_path):
    script = f"""
import contextlib, runpy, sys
for arguments in (["--help"], [{str(npz())!r}, "--steps=2"]):
    sys.argv[1:] = arguments
    with contextlib.suppress(SystemExit):
        runpy.run_path({train.__file__!r}, run_name="__main__")
print("loaded:", {{"sklearn", "scipy.stats"}} & sys.modules.keys())
"""
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": str(Path(ampgcl.__file__).parent)},
    }
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, **options)
    assert "wrote embeddings.npy" in printed
    assert printed.endswith("loaded: set()\n")
