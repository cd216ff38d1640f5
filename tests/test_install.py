"""The installed package, and the vendored file, away from the repository."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_commands_work_beside_a_users_own_modules(tmp_path, graph, source):
    clone, home, work = (tmp_path / name for name in ("clone", "venv", "work"))
    for folder in (clone, work / "data"):
        folder.mkdir(parents=True)
    for path in [*ROOT.glob("*.py"), ROOT / "pyproject.toml", ROOT / "README.md"]:
        shutil.copy(path, clone)
    venv.create(home)  # it borrows this environment's libraries, so that nothing is downloaded
    paths = sysconfig.get_paths(vars={"base": home, "platbase": home})
    Path(paths["purelib"], "libraries.pth").write_text("\n".join(site.getsitepackages()))
    scripts, offline = Path(paths["scripts"]), ["--no-deps", "--no-index", "--no-build-isolation"]
    pip = [scripts / "python", "-m", "pip"]
    if source == "wheel":
        run(*pip, "wheel", *offline, clone, cwd=tmp_path)
        package = next(tmp_path.glob("*.whl"))
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init"], ["add", "."], [*author, "commit", "-m", "test"]):
            run("git", *step, cwd=clone)
        package = f"git+{clone.as_uri()}"
    run(*pip, "install", "--ignore-installed", *offline, package, cwd=tmp_path)

    assert {path.name for path in Path(paths["purelib"]).glob("*.py")} == {"ampgcl.py", "mvugrl.py"}
    assert not Path(paths["purelib"], "ampgcl_tools", "setup.py").exists()
    for name in ("data.py", "train.py", "eval.py", "tables.py"):
        (work / name).write_text("raise SystemExit('the wrong module')")
    np.savez(
        work / "g.npz",
        edges=graph.adjacency.nonzero(),
        node_features=graph.x,
        node_labels=graph.labels,
    )
    assert "wrote" in run(scripts / "ampgcl-train", "g.npz", "--out", "run", cwd=work)
    assert "raw features" in run(scripts / "ampgcl-eval", "run", cwd=work)
    assert "Adamic-Adar" in run(scripts / "ampgcl-eval", "run", "--links", "2", cwd=work)
    program = """
from ampgcl_tools.embedder import Embedder
print(*Embedder().fit([("a", "b"), ("b", "c"), ("c", "d")]).ids_)
"""
    assert run(scripts / "python", "-c", program, cwd=work) == "a b c d\n"


def test_the_vendored_file_stands_alone(tmp_path):
    shutil.copy(ROOT / "ampgcl.py", tmp_path)
    program = """
import sys, numpy, ampgcl
x, edges = numpy.random.rand(30, 4), numpy.random.randint(30, size=(2, 60))
z = ampgcl.AMPGCL().fit(x, edges).transform(x, edges)
print(len(z), {"data", "mvugrl", "sklearn"} & set(sys.modules))
"""
    assert run(sys.executable, "-c", program, cwd=tmp_path) == "30 set()\n"


def test_both_files_can_be_copied_into_a_package(tmp_path):
    (tmp_path / "app").mkdir()
    for name in ("ampgcl.py", "mvugrl.py"):
        shutil.copy(ROOT / name, tmp_path / "app")
    program = "import app.mvugrl; print(app.mvugrl.MVUGRL.__base__.__module__)"
    assert run(sys.executable, "-c", program, cwd=tmp_path) == "app.ampgcl\n"
