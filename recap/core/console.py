"""What commands tell the user besides their results: notes, warnings, progress and errors, all on stderr."""

import errno
import io
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from recap.core.errors import RecapError
from recap.core.processes import is_main_process

_SECONDS_BETWEEN_LOG_LINES = 30


def note(message: str) -> None:
    if is_main_process():
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"Warning: {message}")


class Advance(Protocol):
    """Moves a progress bar on."""

    def __call__(self, amount: int = 1, status: str = "") -> None: ...


@contextmanager
def progress(description: str, total: int, *, done: int = 0) -> Iterator[Advance]:
    """A progress bar on a terminal, and an occasional line in a log. Both give the time left."""
    if sys.stderr.isatty() and is_main_process():
        from rich import progress as bars
        from rich.console import Console

        columns = (bars.TextColumn(description), bars.BarColumn(), bars.MofNCompleteColumn())
        tail = (bars.TimeRemainingColumn(), bars.TextColumn("{task.fields[status]}"))
        with bars.Progress(*columns, *tail, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(description, total=total, completed=done, status="")
            yield lambda amount=1, status="": bar.update(task, advance=amount, status=status)
        return

    started = last_line = time.monotonic()
    done_before = done

    def advance(amount: int = 1, status: str = "") -> None:
        nonlocal done, last_line
        done += amount
        if (now := time.monotonic()) - last_line >= _SECONDS_BETWEEN_LOG_LINES:
            last_line = now
            left = timedelta(seconds=round((now - started) * max(0, total - done) / max(1, done - done_before)))
            note(f"{description}: {done:,}/{total:,}, {left} left, {status}".removesuffix(", "))

    yield advance


def run_command(app: Callable[[], object]) -> None:
    """Run a command line. A user's mistake ends in one message and exit status 2."""
    # Unwinding on SIGTERM lets atomic writes delete their scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An ASCII locale must not lose a result.
    if not is_main_process():
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    try:
        app()
    except (RecapError, OSError, MemoryError, RuntimeError) as error:
        if (message := _explain(error)) is None:
            raise
        print(f"Error: {message}", file=sys.stderr, flush=True)
        sys.exit(2)


def _explain(error: Exception) -> str | None:
    """None for a fault of our own, which keeps its traceback."""
    if isinstance(error, RecapError):
        return str(error)
    if isinstance(error, MemoryError) or re.search(
        r"out of memory|(?:can't|cannot) allocate memory", str(error), re.IGNORECASE
    ):
        return (
            "Out of memory. Lower stage1.micro_batch_size, stage2.micro_batch_size or generation.batch_size and run "
            "again; training resumes from its last checkpoint."
        )
    if isinstance(error, RecursionError) and "JSON" in str(error):
        return "An input holds JSON that is nested too deeply to read. Check the files that you named."
    if not isinstance(error, OSError):
        return None
    cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return f"{cause} Free some disk space and run again; what was finished is intact." if full else cause
