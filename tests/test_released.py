"""Models and run folders that a released version wrote. Their files are never regenerated."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import eval as evaluation
from ampgcl import AMPGCL
from mvugrl import MVUGRL

FORMAT_1 = Path(__file__).parent / "models" / "format-1"
every_model = pytest.mark.parametrize("name", sorted(path.name for path in FORMAT_1.glob("*.pt")))


def load(path):
    return (MVUGRL if path.name.startswith("mvugrl") else AMPGCL).load(path, "cpu")


def assert_old_result(model):
    """Each file carries a graph other than the fitted one, and what its version made of it."""
    kept = model.metadata_
    edges = kept["edges"]
    if "weights" in kept:
        nodes = len(kept["z"])
        edges = sp.coo_array((kept["weights"].numpy(), tuple(edges.numpy())), (nodes, nodes))
    np.testing.assert_allclose(model.transform(kept["x"], edges), kept["z"], atol=1e-3)


@every_model
def test_a_released_model_gives_its_old_result(name, tmp_path):
    model = load(FORMAT_1 / name)
    assert_old_result(model)
    model.save(tmp_path / name)
    assert_old_result(load(tmp_path / name))


@pytest.mark.parametrize("name", ["auto.pt", "mvugrl.pt"])
def test_a_lost_statistic_is_never_measured_again(name, tmp_path):
    saved = torch.load(FORMAT_1 / name, weights_only=True)
    for lost in saved["frozen"]:
        rest = {key: value for key, value in saved["frozen"].items() if key != lost}
        torch.save(saved | {"frozen": rest}, tmp_path / name)
        # The first models of format 1 have no unit for their weights, so that loss is no error.
        failure = AssertionError if lost == "edge weight" else ValueError
        with pytest.raises(failure):
            assert_old_result(load(tmp_path / name))


def test_a_released_model_without_features_still_refuses_another_graph():
    model = load(FORMAT_1 / "no-features.pt")
    assert model.n_features_in_ == 0
    with pytest.raises(ValueError, match="only the graph that it was fitted on"):
        model.transform(None, 49 - model.metadata_["edges"])


def test_a_released_run_folder_opens_whole(cli):
    shutil.copytree(FORMAT_1 / "table", "table")
    for prefix, expected in (("", "run/embeddings.npy"), ("later-", "later-embeddings.npy")):
        files = [f"--{name}=table/{prefix}{name}.csv" for name in ("edges", "nodes")]
        cli(*files, "--model=table/run/model.pt", f"--out={prefix}again")
        z = np.load(f"{prefix}again/embeddings.npy")
        np.testing.assert_allclose(z, np.load(f"table/{expected}"), atol=1e-3)
    scores = cli("table/run", main=evaluation.main)
    assert "66.7" in scores and "2-hop features" in scores
    assert len(cli("table/run", "--similar=u3", main=evaluation.main).splitlines()) == 10
