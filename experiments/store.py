"""Finished runs on disk, so that a long reproduction can be stopped and resumed."""

import functools
import hashlib
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path

import torch

from ampgcl import write_whole
from ampgcl_tools import train
from experiments import fingerprints, graphs
from experiments.jobs import Job, Record

ROOT = Path(__file__).parent.parent


def digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:12]


def read_json(path: Path) -> dict[str, Record]:
    return json.loads(path.read_text()) if path.exists() else {}


def rounded(record: Record) -> Record:
    """Return the record with its floats to five digits."""
    return json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.5g}"))


def write_json(path: Path, records: dict[str, Record]) -> None:
    """Write a line a record."""
    compact = functools.partial(json.dumps, separators=(",", ":"))
    lines = (f"{compact(key)}: {compact(records[key])}" for key in sorted(records))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


@functools.cache
def made_by() -> Record:
    """Return the commit and the libraries' versions of this process."""
    describe = ["git", "describe", "--always", "--exclude=*", "--dirty=+changes"]
    try:
        commit = subprocess.check_output(describe, cwd=ROOT, text=True, stderr=subprocess.DEVNULL)
    except OSError, subprocess.CalledProcessError:
        commit = "unknown"
    versions = ", ".join(f"{name} {version}" for name, version in train.versions().items())
    return {"commit": commit.strip(), "versions": versions}


class Store:
    """Serves a run for as long as its method still gives the fingerprint that it had then.

    runs.json has a record for each run. Each names its entry in origins.json, which holds the
    fingerprint, the commit, the versions and the device. A fingerprint is always taken on the CPU.
    """

    def __init__(self, folder: Path, peer_python: str | None = None):
        self.folder = folder
        self.peer_python = peer_python
        self.runs = read_json(folder / "runs.json")
        self.origins = read_json(folder / "origins.json")
        self.fingerprints: dict[str, list[float]] = {}  # today's, by variant
        self.served: dict[str, Record] = {}
        self.file_digest = functools.cache(lambda path: digest(Path(path).read_bytes()))

    def key(self, job: Job) -> str:
        """Return the run's name. A user's file is known by its contents."""
        graph = self.file_digest(job.graph) if graphs.is_own(job.graph) else job.graph
        return f"{graph}: {job.variant}, run {job.run}"

    def fingerprint(self, job: Job) -> list[float]:
        if job.variant not in self.fingerprints:
            self.fingerprints[job.variant] = fingerprints.take(job, self.peer_python)
        return self.fingerprints[job.variant]

    def get(self, job: Job) -> Record:
        """Return the run's record with its commit and versions, or an empty one."""
        record = self.runs.get(self.key(job), {})
        origin = self.origins.get(record.get("origin", ""))
        if not origin:
            return {}
        today = self.fingerprint(job)
        compared = None if job.can_run(self.peer_python) else len(today)
        if not fingerprints.match(origin["fingerprint"][:compared], today):
            return {}
        self.served[self.key(job)] = record | origin
        return record | origin

    def put(self, job: Job, record: Record, device: str = "cpu") -> None:
        hardware = torch.cuda.get_device_name(device) if "cuda" in device else device.upper()
        origin = made_by() | rounded({"device": hardware, "fingerprint": self.fingerprint(job)})
        name = digest(json.dumps(origin).encode())
        if name not in self.origins:
            self.origins[name] = origin
            write_json(self.folder / "origins.json", self.origins)
        self.runs[self.key(job)] = rounded(record) | {"origin": name}
        write_json(self.folder / "runs.json", self.runs)

    def forget(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self.runs.pop(self.key(job), None)
        write_json(self.folder / "runs.json", self.runs)
