"""When a stored run is served, and when it is made again."""

from unittest import mock

import numpy as np
import pytest
import torch

import ampgcl
from ampgcl_tools import scoring, train
from experiments import fingerprints, peers, store
from experiments.jobs import Job
from experiments.store import Store

DEFAULT = Job("cora")
PEER = Job("cora", "GCN")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Stores a run of the default and of a peer, and returns whether a new call serves a job."""
    folder = tmp_path_factory.mktemp("runs")
    for job in (DEFAULT, PEER):
        Store(folder).put(job, {"accuracy": 50})
    return lambda job: Store(folder).get(job)


def test_a_run_outlasts_its_commit_and_libraries_and_keeps_their_names(served):
    with mock.patch.object(store, "made_by", lambda: {"commit": "later", "versions": "torch 9"}):
        assert served(DEFAULT).items() >= {"accuracy": 50}.items()
        assert served(PEER)["commit"] != "later" and "numpy" in served(PEER)["versions"]
    assert not served(Job("cora", run=1)) and not served(Job("texas"))


def test_a_change_to_the_loss_drops_the_default_but_no_peer(served, monkeypatch):
    info_nce = ampgcl.info_nce
    monkeypatch.setattr(ampgcl, "info_nce", lambda a, b, tau: info_nce(a, b, 1.05 * tau))
    assert not served(DEFAULT) and served(PEER)


@pytest.mark.parametrize(
    "change", [{"lr": 0.02}, {"epochs": 50}, {"ELSEWHERE": {"pubmed": {"lr": 0.02}}}]
)
def test_a_change_to_a_peer_drops_it(served, change):
    with mock.patch.multiple(peers.SupervisedGCN, **change):
        assert not served(PEER)


def test_a_change_to_the_scoring_drops_every_method(served, monkeypatch):
    monkeypatch.setattr(fingerprints, "of_the_scoring", fingerprints.of_the_scoring.__wrapped__)
    monkeypatch.setattr(scoring, "unit_rows", lambda z, nodes: z[nodes, :8])
    assert not served(PEER)


def test_a_peer_that_cannot_run_here_is_served_until_the_scoring_changes(tmp_path, monkeypatch):
    job = Job("lastfm", "ProNE")
    with mock.patch.object(fingerprints, "of_a_method", lambda *_: [0.5]):
        Store(tmp_path, "its own python").put(job, {"accuracy": 50})
    assert Store(tmp_path).get(job)["accuracy"] == 50
    changed = [score + 0.1 for score in fingerprints.of_the_scoring()]
    monkeypatch.setattr(fingerprints, "of_the_scoring", lambda: changed)
    assert not Store(tmp_path).get(job)


def test_the_papers_fingerprint_has_the_steps_that_its_brief_fits_skip(monkeypatch):
    job = Job("cora", params={"preset": "paper"})
    before = fingerprints.take(job)
    make_model = train.make_model

    def longer(*args, **params):
        return make_model(*args, **{"steps": 999} | params)

    monkeypatch.setattr(train, "make_model", longer)
    assert not fingerprints.match(before, fingerprints.take(job))


def test_a_fingerprint_allows_for_rounding_only():
    numbers = np.random.default_rng(0).normal(size=50)
    assert fingerprints.match(numbers, numbers + 1e-5)
    assert not fingerprints.match(numbers, numbers + 0.05 * np.eye(50)[7])
    assert not fingerprints.match(numbers, numbers[1:])


def test_a_fingerprint_does_not_depend_on_the_threads(request):
    job = Job("cora", params={"columns": "none"})
    usual = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(usual))
    found = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        found.append(fingerprints.take(job))
    assert fingerprints.match(*found)
