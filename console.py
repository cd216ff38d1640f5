"""What the commands print: the log, progress and refusals."""

import contextlib
import errno
import logging
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn, TextIO

import torch

from ampgcl import log

if TYPE_CHECKING or not __package__:
    from sheets import printable
else:
    from .sheets import printable

REDRAW_SECONDS = 0.2
LOG_SECONDS = 5


def say(text: str, stream: TextIO | None = None, end: str = "\n") -> None:
    """Print, with escape codes as text. If the reader has left, as `head` does, work goes on."""
    stream = stream or sys.stdout
    try:
        print(printable(text), end=end, file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows' broken pipe
            raise
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def refuse(message: str) -> NoReturn:
    sys.exit(f"error: {printable(message)}")


class Progress:
    """One line that rewrites itself on a terminal, and a line every few seconds in a log."""

    def __init__(self, title: str):
        self.title = title
        self.live = sys.stderr.isatty()
        self.started = time.perf_counter()
        self.shown = self.started

    def __call__(self, step: int, steps: int, loss: torch.Tensor) -> None:
        now = time.perf_counter()
        if step == 1:
            self.started = now
        due = step > 1 and now - self.shown > (REDRAW_SECONDS if self.live else LOG_SECONDS)
        if step < steps and not due:
            return
        self.shown = now
        left = (now - self.started) / max(step - 1, 1) * (steps - step)
        line = f"{self.title}step {step}/{steps}, loss {loss.item():.3f}, {left:.0f} s left"
        end = "\r" if self.live and step < steps else "\n"
        say(line.ljust(60 * self.live), sys.stderr, end)


class SayOnce(logging.Handler):
    """Every run chooses the same settings, so a line is not repeated."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if line not in self.said:
            self.said.add(line)
            say(line)


@contextlib.contextmanager
def talking(aloud: bool) -> Iterator[None]:
    """Print the log, or silence it."""
    handler = SayOnce()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO if aloud else logging.ERROR)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """On a command line, a refusal is one line and a non-zero exit."""
    if hasattr(sys.stdout, "reconfigure"):  # a notebook's has none, and takes any character
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except (ValueError, OSError, EOFError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error):  # torch's MemoryError
            raise
        refuse(" ".join(str(error).splitlines()))
    except KeyboardInterrupt:
        sys.exit("interrupted")
