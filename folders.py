"""A run's folder, which holds a whole run or nothing of it."""

import contextlib
import itertools
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from ampgcl import log

OUTPUTS = ("embeddings.npy", "embeddings.csv", "model.pt", "nodes.json", "metrics.json")
SCRATCH = ".unfinished-"


def unused(name: str) -> Path:
    folders = (Path("runs", f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


def require_no_run(out: Path) -> None:
    for name in OUTPUTS:
        if (out / name).exists():
            raise ValueError(f"{out} holds an earlier run ({name}); choose another --out")


@contextlib.contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """Let a scheduler's SIGTERM tidy up, as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier or signal.SIG_DFL)


@contextlib.contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Make sure, before any work, that a run can go in `out`. If none does, no folder is left."""
    require_no_run(out)
    created = not out.exists()
    with sigterm_interrupts():
        try:
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            raise ValueError(f"cannot write to --out {out}: {error.strerror}") from error
        try:
            yield
        finally:
            if created and not any(out.iterdir()):
                out.rmdir()


@contextlib.contextmanager
def staged(out: Path) -> Iterator[Path]:
    """A scratch folder whose files all move into `out` at the end, or none of them."""
    names = []
    try:
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=out) as scratch:
            yield Path(scratch)
            require_no_run(out)
            names = [name for name in OUTPUTS if Path(scratch, name).exists()]
            for name in names:
                Path(scratch, name).replace(out / name)
    except BaseException:
        for name in names:
            (out / name).unlink(missing_ok=True)
        raise
    for stale in out.glob(f"{SCRATCH}*"):  # of a run that was killed outright
        shutil.rmtree(stale, ignore_errors=True)
    log.info(f"wrote {', '.join(names)} in {out}")
