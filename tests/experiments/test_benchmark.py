import itertools
import logging
import re
import time

import pytest

from experiments import benchmark, timing


def test_a_stage_lasts_until_the_next_one_starts(monkeypatch):
    log = logging.getLogger("ampgcl")
    log.setLevel(logging.WARNING)
    now = 0
    monkeypatch.setattr(time, "time", lambda: now)
    monkeypatch.setattr(time, "time_ns", lambda: now * 10**9)
    with timing.stage_times() as stages:
        for name, seconds in (("one", 2), ("two", 3), ("one", 4)):
            log.debug(name, extra={"stage": True})
            now += seconds
            log.info("no stage")
    assert stages == {"one": 6, "two": 3} and log.level == logging.WARNING


def test_methods_side_by_side_have_their_times_and_accuracies(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "SEEDS", 1)
    monkeypatch.setattr(timing, "WARM_UP_NODES", 50)
    monkeypatch.setattr(timing.Timer, "graph", lambda *_: timing.data.generate(90, signal=1))
    record = timing.Timer(tmp_path).side_by_side("", {"ampgcl": {"dim": 16}, "GGD": {"epochs": 2}})
    assert all(0 < fit["epoch"] < fit["fit"] and fit["accuracy"] > 50 for fit in record.values())
    assert len(record["ampgcl"]["stages"]) > 2


def test_every_answer_is_timed(tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    monkeypatch.setattr(timing, "WARM_UP_NODES", 50)
    monkeypatch.setattr(timing.Timer, "graph", lambda *_: timing.data.generate(200, n_classes=3))
    assert timing.Timer(tmp_path).answers("", 4).keys() == benchmark.ANSWERS.keys()


@pytest.fixture
def taken(monkeypatch):
    """Stands in for each process, and lists what was measured. Ours takes 2 s, and GGD 3 s."""
    calls = []

    def process(call):
        calls.append(call.args)
        fit = {"fit": 2, "accuracy": 80, "seconds": 1, "memory": 1, "stages": {"thinking": 1}}
        if call.func.__name__ == "side_by_side":
            times = {"ampgcl": 2, "GGD": 3}
            return [{name: fit | {"fit": times.get(name, 9)} for name in call.args[1]}]
        if call.func.__name__ == "command":
            return [{"seconds": 1, "memory": 1}]
        if call.func.__name__ == "sweep":
            return [dict(zip(call.args[0], itertools.count(1)))]
        return [dict.fromkeys(benchmark.ANSWERS, 1) | fit]

    monkeypatch.setattr(timing, "in_fresh_processes", process)
    monkeypatch.setattr(benchmark, "code_digest", lambda: "first")
    return calls


@pytest.fixture
def run(tmp_path):
    def main(*arguments):
        benchmark.main([*arguments, f"--out={tmp_path}"])
        return (tmp_path / "benchmark.md").read_text("utf-8")

    return main


def test_the_page_opens_with_our_fit_against_the_fastest_peers(run, taken, tmp_path):
    page = run()
    first_row = re.findall(r"^\|.*", page, re.M)[2]
    assert first_row == "| cora | 2 s, 80.0% | GGD: 3 s, 80.0% | 1.50x |"
    assert "thinking" in page and "Not measured: `streams`." in page and "| ProNE" not in page
    links = re.findall(r"\]\(([^)#]+)", page)
    assert "figures/scale.png" in links and all((tmp_path / link).exists() for link in links)


def test_no_measurement_takes_the_place_of_another(run, taken):
    page = run()
    count = len(taken)
    assert run("--report-only") == page == run() and len(taken) == count
    assert "| cora | 1.00 |" in page and "| wordnet | 1.00 |" in page  # both are commands too


def test_names_choose_sections_and_only_other_code_measures_again(run, taken, monkeypatch):
    assert "Two workers" not in run("million", "--report-only") and not taken
    run("million")
    page = run("million", "workers")
    assert len(taken) == 3 and "A million" in page and "Two workers" in page
    monkeypatch.setattr(benchmark, "code_digest", lambda: "second")
    assert run("million") == page and len(taken) == 4


def test_what_cannot_be_had_is_not_measured_and_a_fault_is_an_error(run, monkeypatch):
    monkeypatch.setattr(timing, "in_fresh_processes", lambda _: open("absent.csv"))  # noqa: SIM115
    assert "|" not in run("wordnet")
    monkeypatch.setattr(timing, "in_fresh_processes", lambda _: 1 / 0)
    with pytest.raises(SystemExit, match="1 failed"):
        run("million")
