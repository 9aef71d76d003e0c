"""What commands tell the user besides their results: notes, warnings, progress and errors, all on stderr."""

import io
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from recap.core.errors import RecapError

_SECONDS_BETWEEN_LOG_LINES = 30


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"Warning: {message}")


class Advance(Protocol):
    def __call__(self, amount: int = 1, status: str = "") -> None: ...


@contextmanager
def progress(description: str, total: int, *, done: int = 0) -> Iterator[Advance]:
    """A progress bar on a terminal, and an occasional line in a log."""
    if sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = (bars.TextColumn(description), bars.BarColumn(), bars.MofNCompleteColumn())
        tail = (bars.TimeRemainingColumn(), bars.TextColumn("{task.fields[status]}"))
        with bars.Progress(*columns, *tail, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(description, total=total, completed=done, status="")
            yield lambda amount=1, status="": bar.update(task, advance=amount, status=status)
        return

    last_line = time.monotonic()

    def advance(amount: int = 1, status: str = "") -> None:
        nonlocal done, last_line
        done += amount
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LOG_LINES:
            last_line = time.monotonic()
            note(f"{description}: {done:,}/{total:,} {status}".rstrip())

    yield advance


def run_command(app: Callable[[], object]) -> None:
    """Run a command line. A user's mistake ends in one message and exit status 2."""
    # Unwinding on SIGTERM lets atomic writes delete their scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An ASCII locale must not lose a result.
    try:
        app()
    except RecapError as error:
        note(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        sys.exit(2)
